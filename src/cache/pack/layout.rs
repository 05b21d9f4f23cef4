//! How a tree's files are dealt into frames and parts. Every rule and number here is part of the
//! format: changing one needs a new version.

use std::collections::HashSet;
use std::ops::Range;

use crate::cache::CacheError;
use crate::tree::{File, Tree};

/// The most that a frame holds, before compression. A power of two, so that a split file's
/// pieces are subtrees of its BLAKE3 hash.
pub(super) const FRAME_BYTES: u64 = 8 << 20;
const FRAME_FILES: usize = 4096;
pub(super) const PART_BYTES: u64 = 32 << 20;
const MAX_CONTENT_BYTES: u64 = 2 << 40;

/// More than any pack has, as two neighbouring parts hold more than [`PART_BYTES`] together.
pub(super) const MAX_PARTS: u32 = 1 << 18;

pub struct Layout {
    pub(super) frames: Vec<Frame>,
    /// The frames of each part. Part 0 begins with the manifest, and has frames only if it is alone.
    pub(super) parts: Vec<Range<usize>>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Frame {
    /// Whole files, end to end.
    Group(Vec<File>),
    /// Some of a file that is larger than a frame.
    Piece { file: File, offset: u64 },
}

impl Frame {
    pub(super) fn files(&self) -> &[File] {
        match self {
            Self::Group(files) => files,
            Self::Piece { file, .. } => std::slice::from_ref(file),
        }
    }

    pub(super) fn bytes(&self) -> u64 {
        match self {
            Self::Group(files) => files.iter().map(|file| file.size).sum(),
            Self::Piece { file, offset } => FRAME_BYTES.min(file.size - offset),
        }
    }
}

impl Layout {
    pub fn of(tree: &Tree) -> Result<Self, CacheError> {
        if tree.size() > MAX_CONTENT_BYTES {
            return Err(CacheError::TooLarge);
        }
        let mut seen = HashSet::new();
        let distinct = tree.files().map(|(_, file)| File { mention: None, ..*file }).filter(|file| seen.insert(*file));
        let (large, small): (Vec<_>, Vec<_>) = distinct.partition(|file| file.size > FRAME_BYTES);

        // Large files go first, so that the disk takes them while the processor makes the small ones.
        let pieces =
            |file: File| (0..file.size).step_by(FRAME_BYTES as usize).map(move |offset| Frame::Piece { file, offset });
        // The order of paths keeps like files together.
        let groups = runs(small.iter().map(|file| file.size), FRAME_BYTES, FRAME_FILES);
        let groups = groups.into_iter().map(|run| Frame::Group(small[run].to_vec()));
        let frames: Vec<_> = large.into_iter().flat_map(pieces).chain(groups).collect();
        let mut parts = runs(frames.iter().map(Frame::bytes), PART_BYTES, usize::MAX);
        if parts.len() != 1 {
            parts.insert(0, 0..0);
        }
        Ok(Self { frames, parts })
    }

    pub fn part_count(&self) -> u32 {
        self.parts.len() as u32
    }

    /// What a part holds, before compression.
    pub fn part_bytes(&self, index: u32) -> u64 {
        self.frames_of(index).iter().map(Frame::bytes).sum()
    }

    pub(super) fn frames_of(&self, index: u32) -> &[Frame] {
        &self.frames[self.parts[index as usize].clone()]
    }
}

/// Cuts a sequence into runs, each as long as the limits allow.
fn runs(sizes: impl Iterator<Item = u64>, max_bytes: u64, max_items: usize) -> Vec<Range<usize>> {
    let (mut runs, mut filled) = (Vec::<Range<usize>>::new(), 0);
    for (index, size) in sizes.enumerate() {
        match runs.last_mut() {
            Some(run) if filled + size <= max_bytes && run.len() < max_items => {
                run.end += 1;
                filled += size;
            }
            _ => {
                runs.push(index..index + 1);
                filled = size;
            }
        }
    }
    runs
}
