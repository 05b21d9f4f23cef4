//! Reads a pack into the store. Parts are fetched ahead, side by side, and read in order, those
//! of large files beside those of small ones; their frames decode on all cores.
//! Nothing is committed unless every file has matched the manifest.

use std::collections::{HashSet, VecDeque};
use std::io::{self, Read, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{Scope, ScopedJoinHandle};

use super::TRANSFERS;
use super::layout::{FRAME_BYTES, Frame, Layout};
use super::part::{MAX_MANIFEST_SECTION, PartId, PartReader};
use super::workers::{self, Relay, Turn, Workers, Workspace};
use crate::cache::CacheError;
use crate::cache::backend::Body;
use crate::digest::TreeId;
use crate::parallel;
use crate::report::Progress;
use crate::store::{FileWriter, Import, Store, StoredTree};
use crate::tree::{File, MAX_MANIFEST_BYTES, Tree, TreeError};

const WRONG_CONTENTS: &str = "its contents are not those that the manifest names";

/// Where a pack's later parts come from.
pub trait Source: Sync {
    /// A part that can be read with no wait for the network. Once `abandoned` is set, nobody
    /// looks at the result.
    fn fetch(&self, id: PartId, abandoned: &AtomicBool) -> Result<Body<'_>, CacheError>;
}

/// Restores the tree whose part 0 is `head`, fetching only parts with files that the store lacks.
pub fn decode<'a>(
    store: &Store,
    mut head: PartReader<Body<'a>>,
    source: &'a dyn Source,
    workers: &Workers,
    progress: &dyn Progress,
) -> Result<StoredTree, CacheError> {
    let tree = read_manifest(&mut head, workers)?;
    let layout = Layout::of(&tree)?;
    head.expect_parts(layout.part_count())?;

    let import = store.import()?;
    let missing = missing_files(&import, &layout);
    let bytes: u64 = missing.iter().map(|file| file.size).sum();
    let _room = store.require_room(format_args!("the cached result {}", head.id.tree.short()), bytes)?;
    let is_needed = |frame: &Frame| frame.files().iter().any(|file| missing.contains(file));
    progress.set_total(layout.frames.iter().filter(|frame| is_needed(frame)).map(Frame::bytes).sum());
    let later = (1..layout.part_count()).filter(|&index| layout.frames_of(index).iter().any(is_needed));

    let (of_large, of_small): (Vec<_>, Vec<_>) =
        later.partition(|&index| matches!(layout.frames_of(index), [Frame::Piece { .. }, ..]));

    let (id, abandoned, failure) = (head.id.tree, AtomicBool::new(false), OnceLock::new());
    let read = |first: Option<PartReader<Body<'a>>>, later: &[u32]| {
        let frames = first.as_ref().map_or(&[][..], |part| layout.frames_of(part.id.index));
        let all = frames.iter().chain(later.iter().flat_map(|&index| layout.frames_of(index)));
        let width = all.filter(|frame| is_needed(frame)).count().clamp(1, workers.width());
        std::thread::scope(|scope| {
            let waiting = later.iter().map(|&index| PartId { tree: id, index }).collect();
            let ahead = Ahead { scope, source, abandoned: &abandoned, waiting, started: VecDeque::new() };
            let (mut feed, mut relay) =
                (Feed { ahead, layout: &layout, frames: frames.iter(), part: first }, Relay::new(None));
            let next = || {
                let job = if abandoned.load(Ordering::Relaxed) { None } else { feed.next(&is_needed, workers)? };
                Ok(job.map(|job| (matches!(job.frame, Frame::Piece { .. }).then(|| relay.next_turn()), job)))
            };
            let work = |(turn, job)| write_frame(&import, &missing, job, turn, progress);
            if let Err(error) = workers::drain(width, next, work) {
                // The first is the cause, and any other may come of giving up.
                failure.get_or_init(|| error);
                abandoned.store(true, Ordering::Relaxed);
            }
        });
    };
    read(Some(head), &[]);
    // One thread at a time writes a large file, so small ones keep the other cores busy meanwhile.
    let lanes = Vec::from_iter([of_large, of_small].into_iter().filter(|lane| !lane.is_empty()));
    parallel::map(&lanes, lanes.len(), |lane| read(None, lane));
    failure.into_inner().map_or(Ok(()), Err)?;
    Ok(import.commit(tree)?)
}

fn read_manifest(head: &mut PartReader<Body<'_>>, workers: &Workers) -> Result<Tree, CacheError> {
    let _memory = workers.workspace();
    let mut packed = Vec::new();
    head.section(MAX_MANIFEST_SECTION, &mut packed)?;
    let open = || {
        let mut decoder = zstd::Decoder::with_buffer(&packed[..])?;
        decoder.window_log_max(FRAME_BYTES.ilog2())?;
        Ok::<_, io::Error>(decoder.take(MAX_MANIFEST_BYTES))
    };
    // Anyone may have written it, so it is hashed as a stream before it is given any memory.
    let mut hasher = blake3::Hasher::new();
    let hashed = open().and_then(|manifest| hasher.update_reader(manifest).map(drop));
    if hasher.count() == MAX_MANIFEST_BYTES {
        return Err(head.id.damaged("its manifest is larger than 256 MiB, which is forge's limit"));
    }
    if hashed.is_err() || TreeId::from(hasher.finalize()) != head.id.tree {
        return Err(head.id.damaged("its manifest is not that of the tree"));
    }
    let mut manifest = Vec::with_capacity(hasher.count() as usize);
    open().and_then(|mut input| input.read_to_end(&mut manifest)).map_err(CacheError::refused)?;
    Tree::from_manifest(&manifest).map_err(|error| match error {
        TreeError::NewerManifest(format) => CacheError::Newer { object: head.id.to_string(), format: format.into() },
        _ => head.id.damaged("its manifest cannot be read"),
    })
}

fn missing_files(import: &Import<'_>, layout: &Layout) -> HashSet<File> {
    let mut files: Vec<_> = layout.frames.iter().flat_map(Frame::files).copied().collect();
    files.dedup();
    parallel::compute(&files, |file| (!import.has(file)).then_some(*file)).into_iter().flatten().collect()
}

/// A frame that has been read into its workspace.
struct Job<'a> {
    part: PartId,
    frame: &'a Frame,
    workspace: Workspace<'a>,
}

/// A split file's pieces have a `turn`, in which they pass its writer on.
fn write_frame<'a>(
    import: &'a Import<'a>,
    missing: &HashSet<File>,
    Job { part, frame, mut workspace }: Job<'_>,
    turn: Option<Turn<Option<FileWriter<'a>>>>,
    progress: &dyn Progress,
) -> Result<(), CacheError> {
    let require = |right: bool| if right { Ok(()) } else { Err(part.damaged(WRONG_CONTENTS)) };
    require(workspace.buffers.decompress(frame.bytes()))?;
    let mut rest = &workspace.buffers.plain[..];
    if let (Frame::Piece { file, offset }, Some(turn)) = (frame, turn) {
        turn.take(|slot| {
            let mut writer = slot.take().map_or_else(|| import.writer(), Ok)?;
            writer.write_all(rest).map_err(CacheError::in_store)?;
            if offset + frame.bytes() == file.size {
                return require(writer.finish(file.mode)? == *file);
            }
            *slot = Some(writer);
            Ok(())
        })?;
    } else {
        for file in frame.files() {
            let contents = rest.split_off(..file.size as usize).expect("a group is as long as its files");
            if missing.contains(file) {
                require(import.add_bytes(contents, file.mode)? == *file)?;
            }
        }
    }
    progress.advance(frame.bytes());
    Ok(())
}

/// The pack's frames, in order.
struct Feed<'scope, 'env, 'a> {
    ahead: Ahead<'scope, 'env, 'a>,
    layout: &'env Layout,
    part: Option<PartReader<Body<'a>>>,
    /// Those of `part` that are still to be read.
    frames: std::slice::Iter<'env, Frame>,
}

impl<'scope, 'env, 'a: 'scope> Feed<'scope, 'env, 'a> {
    fn next(
        &mut self,
        is_needed: &dyn Fn(&Frame) -> bool,
        workers: &'env Workers,
    ) -> Result<Option<Job<'env>>, CacheError> {
        loop {
            let Some(part) = &mut self.part else {
                let Some(part) = self.ahead.next()? else { return Ok(None) };
                part.expect_parts(self.layout.part_count())?;
                (self.frames, self.part) = (self.layout.frames_of(part.id.index).iter(), Some(part));
                continue;
            };
            match self.frames.next() {
                Some(frame) if is_needed(frame) => {
                    let mut workspace = workers.workspace();
                    part.section(workers::packed_limit(frame.bytes()), &mut workspace.buffers.packed)?;
                    return Ok(Some(Job { part: part.id, frame, workspace }));
                }
                Some(_) => part.skip_section()?,
                None => drop(self.part.take().map(PartReader::finish).transpose()?),
            }
        }
    }
}

/// Keeps the next few parts on their way.
struct Ahead<'scope, 'env, 'a> {
    scope: &'scope Scope<'scope, 'env>,
    source: &'a dyn Source,
    abandoned: &'env AtomicBool,
    waiting: VecDeque<PartId>,
    started: VecDeque<ScopedJoinHandle<'scope, Result<PartReader<Body<'a>>, CacheError>>>,
}

impl<'scope, 'a: 'scope> Ahead<'scope, '_, 'a> {
    fn next(&mut self) -> Result<Option<PartReader<Body<'a>>>, CacheError> {
        while self.started.len() < TRANSFERS
            && let Some(id) = self.waiting.pop_front()
        {
            let (source, abandoned) = (self.source, self.abandoned);
            let fetch = move || PartReader::new(source.fetch(id, abandoned)?, id);
            self.started
                .push_back(std::thread::Builder::new().spawn_scoped(self.scope, fetch).map_err(CacheError::refused)?);
        }
        let joined = self.started.pop_front().map(ScopedJoinHandle::join);
        joined.map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).transpose()
    }
}
