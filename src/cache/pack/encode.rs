//! Writes a pack's parts from the store. No byte enters a part before it has been hashed and
//! found to be what the manifest names.

use std::collections::HashMap;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use blake3::hazmat::{self, ChainingValue, HasherExt};

use super::layout::{FRAME_BYTES, Frame, Layout};
use super::part::{MAX_MANIFEST_SECTION, PartId, PartWriter};
use super::workers::{self, Relay, Turn, Workers, Workspace};
use crate::cache::CacheError;
use crate::digest::FileId;
use crate::parallel;
use crate::store::{Contents, Store, StoreError, StoredTree};
use crate::tree::File;

pub struct Encoder<'a> {
    store: &'a Store,
    tree: &'a StoredTree,
    layout: &'a Layout,
    workers: &'a Workers,
    /// The hashes of each split file's pieces, which together were found to give its id.
    pieces: HashMap<File, Vec<ChainingValue>>,
    threads_per_part: usize,
}

impl<'a> Encoder<'a> {
    /// Prepares to write the parts `wanted`. Their split files are hashed now: a part is uploaded
    /// before the rest of its file is encoded, and must be known to be right by then.
    pub fn new(
        store: &'a Store,
        tree: &'a StoredTree,
        layout: &'a Layout,
        wanted: &[u32],
        workers: &'a Workers,
    ) -> Result<Self, CacheError> {
        let with_frames = wanted.iter().filter(|&&index| !layout.frames_of(index).is_empty()).count();
        let threads_per_part = workers.width().div_ceil(with_frames.max(1));
        let mut encoder = Self { store, tree, layout, workers, pieces: HashMap::new(), threads_per_part };
        for frame in wanted.iter().flat_map(|&index| layout.frames_of(index)) {
            if let Frame::Piece { file, .. } = frame
                && !encoder.pieces.contains_key(file)
            {
                encoder.pieces.insert(*file, encoder.hash_pieces(file)?);
            }
        }
        Ok(encoder)
    }

    /// Writes one of the wanted parts to a new file, and gives its length.
    pub fn write(&self, index: u32, path: &Path) -> Result<u64, CacheError> {
        let mut part = fs_err::File::create(path).and_then(PartWriter::new).map_err(CacheError::in_store)?;
        if index == 0 {
            let _memory = self.workers.workspace();
            let manifest = workers::compressor().and_then(|mut zstd| zstd.compress(&self.tree.to_manifest()));
            let manifest = manifest.map_err(CacheError::in_store)?;
            if manifest.len() as u64 > MAX_MANIFEST_SECTION {
                return Err(CacheError::TooLarge);
            }
            part.section(&manifest).map_err(CacheError::in_store)?;
        }
        let mut relay = Relay::new(part);
        let mut frames = self.layout.frames_of(index).iter();
        let width = self.threads_per_part.min(frames.len());
        let next = || Ok(frames.next().map(|frame| (frame, self.workers.workspace(), relay.next_turn())));
        workers::drain(width, next, |(frame, workspace, turn)| self.encode(frame, workspace, turn))?;
        let part = relay.finish().expect("no frame failed");
        part.finish(PartId { tree: self.tree.id(), index }, self.layout.part_count()).map_err(CacheError::in_store)
    }

    fn encode(
        &self,
        frame: &Frame,
        mut workspace: Workspace<'_>,
        turn: Turn<PartWriter<fs_err::File>>,
    ) -> Result<(), CacheError> {
        let buffers = &mut workspace.buffers;
        // What an earlier frame left is overwritten, which spares zeroing it.
        buffers.plain.reserve_exact((frame.bytes() as usize).saturating_sub(buffers.plain.len()));
        buffers.plain.resize(frame.bytes() as usize, 0);
        let mut rest = &mut buffers.plain[..];
        match frame {
            Frame::Group(files) => {
                for file in files {
                    let contents = rest.split_off_mut(..file.size as usize).expect("a group is as long as its files");
                    self.read_exactly(file, &mut self.open(file, 0)?, contents)?;
                    self.require(file, FileId::from(blake3::hash(contents)) == file.id)?;
                }
            }
            Frame::Piece { file, offset } => {
                self.read_exactly(file, &mut self.open(file, *offset)?, rest)?;
                let hash = blake3::Hasher::new().set_input_offset(*offset).update(rest).finalize_non_root();
                self.require(file, hash == self.pieces[file][(offset / FRAME_BYTES) as usize])?;
            }
        }
        buffers.compress().map_err(CacheError::in_store)?;
        turn.take(|part| part.section(&buffers.packed).map_err(CacheError::in_store))
    }

    fn hash_pieces(&self, file: &File) -> Result<Vec<ChainingValue>, CacheError> {
        let offsets: Vec<_> = (0..file.size).step_by(FRAME_BYTES as usize).collect();
        let pieces = parallel::try_map(&offsets, self.workers.width(), |&offset| {
            let mut hasher = blake3::Hasher::new();
            let piece = self.open(file, offset)?.take(FRAME_BYTES.min(file.size - offset));
            hasher.set_input_offset(offset).update_reader(piece).map_err(CacheError::in_store)?;
            self.require(file, hasher.count() > 0).map(|()| hasher.finalize_non_root())
        })?;
        let (left, right) = subtrees(&pieces);
        let id = FileId::from(hazmat::merge_subtrees_root(&left, &right, hazmat::Mode::Hash));
        self.require(file, id == file.id).map(|()| pieces)
    }

    fn open(&self, file: &File, offset: u64) -> Result<fs_err::File, CacheError> {
        let mut opened = self.store.open(file)?;
        self.require(file, opened.metadata().map_err(CacheError::in_store)?.len() == file.size)?;
        if offset > 0 {
            opened.seek(SeekFrom::Start(offset)).map_err(CacheError::in_store)?;
        }
        Ok(opened)
    }

    fn read_exactly(&self, file: &File, opened: &mut fs_err::File, into: &mut [u8]) -> Result<(), CacheError> {
        match opened.read_exact(into) {
            Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => self.require(file, false),
            other => other.map_err(CacheError::in_store),
        }
    }

    fn require(&self, file: &File, unchanged: bool) -> Result<(), CacheError> {
        if unchanged { Ok(()) } else { Err(StoreError::Damaged(self.store.path_of(file)).into()) }
    }
}

/// The two halves of the BLAKE3 tree over two or more pieces.
fn subtrees(pieces: &[ChainingValue]) -> (ChainingValue, ChainingValue) {
    let merged = |pieces: &[ChainingValue]| match pieces {
        [only] => *only,
        _ => {
            let (left, right) = subtrees(pieces);
            hazmat::merge_subtrees_non_root(&left, &right, hazmat::Mode::Hash)
        }
    };
    let (left, right) = pieces.split_at(pieces.len().next_power_of_two() / 2);
    (merged(left), merged(right))
}
