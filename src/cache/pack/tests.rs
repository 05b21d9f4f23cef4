use std::io::Cursor;
use std::sync::atomic::AtomicBool;

use proptest::prelude::*;

use super::layout::{FRAME_BYTES, Frame, PART_BYTES};
use super::part::PartWriter;
use super::*;
use crate::cache::CacheError;
use crate::cache::backend::Body;
use crate::cache::tests::{MIB, store_files};
use crate::digest::{FileId, TreeId};
use crate::report::Silent;
use crate::store::StoredTree;
use crate::store::tests::TestStore;
use crate::tree::tests::{path, seeded};
use crate::tree::{Entry, File, Mode, Tree};

#[derive(Clone)]
struct Pack {
    tree: TreeId,
    parts: Vec<Vec<u8>>,
}

impl Source for Pack {
    fn fetch(&self, id: PartId, _: &AtomicBool) -> Result<Body<'_>, CacheError> {
        Ok(Box::new(&self.parts[id.index as usize][..]))
    }
}

impl Pack {
    fn of(files: &[(&str, &[u8])]) -> Self {
        let (store, workers) = (TestStore::default(), Workers::default());
        let tree = store_files(&store, files);
        let layout = Layout::of(&tree).unwrap();
        let all: Vec<_> = (0..layout.part_count()).collect();
        let encoder = Encoder::new(&store, &tree, &layout, &all, &workers).unwrap();
        let part = |&index: &u32| {
            encoder.write(index, &store.beside("part")).unwrap();
            fs_err::read(store.beside("part")).unwrap()
        };
        Self { tree: tree.id(), parts: all.iter().map(part).collect() }
    }

    /// Has `change` edit a part's sections, and writes it again with hashes and lengths that fit.
    fn rewrite(mut self, index: u32, level: i32, change: impl FnOnce(&mut Vec<Vec<u8>>)) -> Self {
        let id = PartId { tree: self.tree, index };
        let mut old = PartReader::new(&self.parts[index as usize][..], id).unwrap();
        let (mut sections, mut frame) = (Vec::new(), Vec::new());
        while old.section(u64::MAX, &mut frame).is_ok() {
            sections.push(zstd::decode_all(&frame[..]).unwrap());
        }
        change(&mut sections);
        let mut bytes = Cursor::new(Vec::new());
        let mut new = PartWriter::new(&mut bytes).unwrap();
        sections.iter().for_each(|section| new.section(&zstd::encode_all(&section[..], level).unwrap()).unwrap());
        new.finish(id, old.parts).unwrap();
        self.parts[index as usize] = bytes.into_inner();
        self
    }

    fn restore(&self, store: &TestStore) -> Result<StoredTree, CacheError> {
        let head = PartReader::new(Box::new(&self.parts[0][..]) as Body, PartId { tree: self.tree, index: 0 })?;
        decode(store, head, self, &Workers::default(), &Silent)
    }
}

fn of_sizes(sizes: &[u64]) -> Tree {
    let mut tree = Tree::default();
    for (number, &size) in sizes.iter().enumerate() {
        let file = File { id: FileId::from(blake3::hash(&size.to_le_bytes())), size, mode: Mode::Plain, mention: None };
        tree.insert(path(&number.to_string()), Entry::File(file)).unwrap();
    }
    tree
}

#[test]
fn parts_from_different_encoders_mix() {
    let pack = Pack::of(&[("a", b"a"), ("large", &vec![1; 41 * MIB])]);
    let mixed = pack.clone().rewrite(2, -5, |_| ());
    assert_ne!(mixed.parts[2], pack.parts[2]);
    assert_eq!(mixed.restore(&TestStore::default()).unwrap().id(), pack.tree);
}

#[test]
fn a_wrong_piece_under_hashes_that_fit_is_refused() {
    let (pack, store) = (Pack::of(&[("a", b"a"), ("large", &vec![1; 41 * MIB])]), TestStore::default());
    let changes: [fn(&mut Vec<Vec<u8>>); 3] =
        [|frames| frames[1][0] = 2, |frames| frames[1].truncate(9), |frames| frames[0] = vec![0; 20 * MIB]];
    for change in changes {
        assert!(matches!(pack.clone().rewrite(1, 1, change).restore(&store), Err(CacheError::Damaged { .. })));
    }
    assert_eq!(store.stored_files(), 0);
}

#[test]
fn a_manifest_that_claims_too_much_is_refused_at_once() {
    assert!(matches!(Layout::of(&of_sizes(&[u64::MAX, 5])), Err(CacheError::TooLarge)));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn each_distinct_byte_is_in_one_frame_of_one_bounded_part(
        sizes in prop::collection::vec(prop_oneof![0..3_u64, 0..FRAME_BYTES, 0..9 * FRAME_BYTES, Just(FRAME_BYTES)], 0..12),
    ) {
        let layout = Layout::of(&of_sizes(&sizes)).unwrap();
        let parts: Vec<_> = (0..layout.part_count()).map(|index| layout.part_bytes(index)).collect();
        let total: u64 = sizes.iter().collect::<std::collections::HashSet<_>>().into_iter().sum();
        prop_assert_eq!(parts.iter().sum::<u64>(), total);
        prop_assert_eq!(parts.len() == 1, total <= PART_BYTES);
        prop_assert!(parts.iter().all(|&bytes| bytes <= PART_BYTES));
        prop_assert!(layout.frames.iter().map(Frame::bytes).all(|bytes| bytes <= FRAME_BYTES));
    }

    #[test]
    fn an_edited_part_is_refused(
        place: prop::sample::Index,
        removed in 0..9_usize,
        added in prop::collection::vec(prop_oneof![Just(0), Just(255), any::<u8>()], 0..9),
    ) {
        let sound = Pack::of(&[("a", b"first"), ("bin/b", b"second")]);
        let (mut pack, length) = (sound.clone(), sound.parts[0].len());
        pack.parts[0].splice(place.index(length)..length.min(place.index(length) + removed), added);
        prop_assert_eq!(pack.restore(&TestStore::default()).is_ok(), pack.parts == sound.parts);
    }

    #[test]
    fn edited_contents_under_hashes_that_fit_are_refused(section in 0..2_usize, place: prop::sample::Index, flip in 1..=255_u8) {
        let pack = Pack::of(&[("a", b"first"), ("bin/b", b"second")]);
        let pack = pack.rewrite(0, 1, |sections| *place.get_mut(&mut sections[section]) ^= flip);
        let refused = matches!(pack.restore(&TestStore::default()), Err(CacheError::Damaged { .. }));
        prop_assert!(refused);
    }
}
