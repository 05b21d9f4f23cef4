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
    let (abandoned, failure) = Default::default();
    let restore =
        Restore { tree: head.id.tree, layout, import: &import, missing, source, workers, progress, abandoned, failure };
    restore.read_all(head)?;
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

/// What the threads that read one pack share.
struct Restore<'r, 'a> {
    tree: TreeId,
    layout: Layout,
    import: &'r Import<'r>,
    missing: HashSet<File>,
    source: &'a dyn Source,
    workers: &'r Workers,
    progress: &'r dyn Progress,
    abandoned: AtomicBool,
    /// The first is the cause, and any other may come of giving up.
    failure: OnceLock<CacheError>,
}

impl<'r, 'a> Restore<'r, 'a> {
    fn is_needed(&self, frame: &Frame) -> bool {
        frame.files().iter().any(|file| self.missing.contains(file))
    }

    fn needed_in(&self, part: u32) -> impl Iterator<Item = &Frame> {
        self.layout.frames_of(part).iter().filter(|frame| self.is_needed(frame))
    }

    fn read_all(self, head: PartReader<Body<'a>>) -> Result<(), CacheError> {
        let parts = 0..self.layout.part_count();
        self.progress.set_total(parts.clone().flat_map(|part| self.needed_in(part)).map(Frame::bytes).sum());
        self.read_lane(&[0], Some(head));
        // One thread at a time writes a large file, so small ones keep the other cores busy meanwhile.
        let (of_large, of_small): (Vec<_>, Vec<_>) = parts
            .skip(1)
            .filter(|&part| self.needed_in(part).next().is_some())
            .partition(|&part| matches!(self.layout.frames_of(part), [Frame::Piece { .. }, ..]));
        let lanes = Vec::from_iter([of_large, of_small].into_iter().filter(|lane| !lane.is_empty()));
        parallel::map(&lanes, lanes.len(), |lane| self.read_lane(lane, None));
        self.failure.into_inner().map_or(Ok(()), Err)
    }

    /// Reads `parts` in order. The first may be `open` already.
    fn read_lane(&self, parts: &[u32], open: Option<PartReader<Body<'a>>>) {
        let width = parts.iter().flat_map(|&part| self.needed_in(part)).take(self.workers.width()).count().max(1);
        let unopened = parts.iter().skip(open.iter().len());
        let waiting = unopened.map(|&index| PartId { tree: self.tree, index }).collect();
        std::thread::scope(|scope| {
            let (source, abandoned, layout) = (self.source, &self.abandoned, &self.layout);
            let ahead = Ahead { scope, source, abandoned, waiting, started: VecDeque::new() };
            let frames = open.as_ref().map_or(&[][..], |part| layout.frames_of(part.id.index)).iter();
            let (mut feed, mut relay) = (Feed { ahead, layout, frames, part: open }, Relay::new(None));
            let next = || {
                if abandoned.load(Ordering::Relaxed) {
                    return Ok(None);
                }
                let job = feed.next(&|frame| self.is_needed(frame), self.workers)?;
                Ok(job.map(|job| (matches!(job.frame, Frame::Piece { .. }).then(|| relay.next_turn()), job)))
            };
            if let Err(error) = workers::drain(width, next, |(turn, job)| self.write_frame(job, turn)) {
                self.failure.get_or_init(|| error);
                abandoned.store(true, Ordering::Relaxed);
            }
        });
    }

    /// A split file's pieces have a `turn`, in which they pass its writer on.
    fn write_frame(&self, job: Job<'_>, turn: Option<Turn<Option<FileWriter<'r>>>>) -> Result<(), CacheError> {
        let Job { part, frame, mut workspace } = job;
        let require = |right: bool| if right { Ok(()) } else { Err(part.damaged(WRONG_CONTENTS)) };
        require(workspace.buffers.decompress(frame.bytes()))?;
        let mut rest = &workspace.buffers.plain[..];
        if let (Frame::Piece { file, offset }, Some(turn)) = (frame, turn) {
            turn.take(|slot| {
                let mut writer = slot.take().map_or_else(|| self.import.writer(), Ok)?;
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
                if self.missing.contains(file) {
                    require(self.import.add_bytes(contents, file.mode)? == *file)?;
                }
            }
        }
        self.progress.advance(frame.bytes());
        Ok(())
    }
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
