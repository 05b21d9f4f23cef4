//! A pack restores to the tree that it names, with the right contents, or not at all.
//!
//! An input that begins as a part does is taken as it is. No mutation would get past a part's
//! hashes, so any other input is cut at each [`SEPARATOR`] into a manifest and frames, and is
//! given the header and hashes that fit. Frames that are not zstd's are compressed first.

use std::io::Cursor;
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;

use super::part::PartWriter;
use super::{Layout, PartId, PartReader, Source, Workers, decode};
use crate::cache::CacheError;
use crate::cache::backend::Body;
use crate::digest::{FileId, TreeId};
use crate::report::Silent;
use crate::store::{Contents, Store};
use crate::tree::Tree;

const SEPARATOR: &[u8] = b"\xfe|\xfe";
const MAGIC: &[u8] = b"forge-pack";
const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";

/// The first parts of a pack.
struct Parts(Vec<Vec<u8>>);

impl Source for Parts {
    fn fetch(&self, id: PartId, _: &AtomicBool) -> Result<Body<'_>, CacheError> {
        let part = self.0.get(id.index as usize).ok_or_else(|| CacheError::Evicted(id.to_string()))?;
        Ok(Box::new(&part[..]))
    }
}

pub fn run(input: &[u8]) -> bool {
    static WORKERS: LazyLock<Workers> = LazyLock::new(Workers::default);
    let (tree, parts) = match input.strip_prefix(MAGIC).and_then(|rest| rest.get(1..)?.first_chunk()) {
        Some(tree) => (TreeId::from_bytes(*tree), Parts(vec![input.to_vec()])),
        None => sealed(input),
    };
    let open = || PartReader::new(Box::new(&parts.0[0][..]) as Body, PartId { tree, index: 0 });
    let Ok(head) = open() else { return false };
    let is_whole = head.check().is_ok();
    let restore = |store: &Store| {
        let Ok(restored) = decode(store, open().unwrap(), &parts, &WORKERS, &Silent) else { return false };
        assert!(is_whole && restored.id() == tree);
        for (_, file) in restored.files() {
            let contents = store.read(file).unwrap();
            assert_eq!((FileId::from(blake3::hash(&contents)), contents.len() as u64), (file.id, file.size));
        }
        // Or later inputs would find their files there, and their frames would go unread.
        restored.files().for_each(|(_, file)| drop(fs_err::remove_file(store.path_of(file))));
        true
    };
    crate::fuzz::with_store(restore)
}

fn sealed(input: &[u8]) -> (TreeId, Parts) {
    let mut start = 0;
    let ends = memchr::memmem::find_iter(input, SEPARATOR).chain([input.len()]);
    let mut sections = ends.map(|end| &input[std::mem::replace(&mut start, end + SEPARATOR.len())..end]).peekable();
    let manifest = sections.peek().expect("the input's end closes a section");
    let tree = blake3::hash(manifest).into();
    let layout = Tree::from_manifest(manifest).ok().and_then(|tree| Layout::of(&tree).ok());
    let count = layout.as_ref().map_or(1, Layout::part_count);
    let part = |index: u32| {
        let frames = layout.as_ref().map_or(0, |layout| layout.frames_of(index).len());
        let mut bytes = Cursor::new(vec![]);
        let mut part = PartWriter::new(&mut bytes).unwrap();
        for section in
            sections.by_ref().take(if index + 1 == count { usize::MAX } else { frames + usize::from(index == 0) })
        {
            let frame =
                if section.starts_with(ZSTD) { section.to_vec() } else { zstd::bulk::compress(section, 1).unwrap() };
            part.section(&frame).unwrap();
        }
        part.finish(PartId { tree, index }, count).unwrap();
        bytes.into_inner()
    };
    (tree, Parts((0..count.min(4)).map(part).collect()))
}

#[cfg(test)]
pub fn seeds() -> Vec<Vec<u8>> {
    use super::layout::FRAME_BYTES;
    use crate::tree::tests::tree;

    let small = tree(&["a = first", "b/c = second", "b/d = first", "e", "l -> a"]).to_manifest();
    let zeros = "0".repeat(FRAME_BYTES as usize);
    let split = tree(&["a = x", &format!("large = {zeros}0")]).to_manifest();
    let [first, piece] = ["firstsecond", &zeros].map(|text| zstd::bulk::compress(text.as_bytes(), 1).unwrap());
    let inputs: [&[&[u8]]; 3] = [&[&small, b"firstsecond"], &[&small, &first], &[&split, &piece, b"0", b"x"]];
    let mut seeds = inputs.map(|sections| sections.join(SEPARATOR)).to_vec();
    seeds.append(&mut sealed(&seeds[0]).1.0);
    seeds
}
