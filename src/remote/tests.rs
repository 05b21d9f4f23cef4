//! The two sides' transfers, through a pair of pipes.

use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicUsize, Ordering};

use proptest::prelude::*;

use super::transfer::Link;
use super::wire::{self, Frame, Receiver, Sender, as_broken};
use crate::digest::TreeId;
use crate::store::{Contents, Store, StoreError, StoredTree};
use crate::tree::{Entry, Mode, Tree, TreePath};

fn link(mut input: impl Read + Send + 'static, output: impl Write + Send + 'static, bytes: &AtomicUsize) -> Link<'_> {
    let count = |frame: &Frame| {
        if let Frame::Data(data) = frame {
            bytes.fetch_add(data.len(), Ordering::Relaxed);
        }
    };
    Link {
        sender: Sender::new(output),
        receiver: Receiver::new(move || Frame::read(&mut input).inspect(count), |_| Ok(())),
    }
}

/// Gives what arrived as the tree `id`, and how many bytes of data that took.
fn send(from: &Store, tree: &StoredTree, to: &Store, id: TreeId) -> (Result<StoredTree, StoreError>, usize) {
    let ((near_in, far_out), (far_in, near_out)) = (io::pipe().unwrap(), io::pipe().unwrap());
    let bytes = AtomicUsize::new(0);
    let arrived = std::thread::scope(|scope| {
        scope.spawn(|| link(near_in, near_out, &bytes).send_tree(from, tree).ok());
        link(far_in, far_out, &bytes).receive_tree(to, id)
    });
    (arrived, bytes.into_inner())
}

fn stores() -> (tempfile::TempDir, [Store; 2]) {
    let directory = tempfile::tempdir().unwrap();
    let stores = ["near", "far"].map(|name| Store::open(&directory.path().join(name)).unwrap());
    (directory, stores)
}

fn tree_of(store: &Store, files: &[Vec<u8>]) -> StoredTree {
    let (import, mut tree) = (store.import().unwrap(), Tree::default());
    for (index, bytes) in files.iter().enumerate() {
        let file = import.add_bytes(bytes, if index % 3 == 0 { Mode::Executable } else { Mode::Plain }).unwrap();
        tree.insert(TreePath::new(&format!("in/{index}")).unwrap(), Entry::File(file)).unwrap();
    }
    tree.insert(TreePath::new("link").unwrap(), Entry::Symlink("in".to_owned())).unwrap();
    import.commit(tree).unwrap()
}

#[test]
fn only_the_files_that_the_other_side_lacks_are_sent() {
    let ((_directory, [near, far]), large) = (stores(), vec![7; 3 << 20]);
    tree_of(&far, std::slice::from_ref(&large));
    let tree = tree_of(&near, &[large, vec![1; 100], vec![1; 100]]);
    let (arrived, bytes) = send(&near, &tree, &far, tree.id());
    assert_eq!((arrived.unwrap().id(), bytes), (tree.id(), tree.to_manifest().len() + 100));
}

#[test]
fn a_tree_that_is_not_what_its_id_says_is_refused() {
    let (_directory, [near, far]) = stores();
    let (tree, other) = (tree_of(&near, &[b"right".to_vec()]), tree_of(&near, &[b"other".to_vec()]));
    let stored = near.path_of(tree.files().next().unwrap().1);
    fs_err::remove_file(&stored).and_then(|()| fs_err::write(&stored, "wrong")).unwrap();
    for sent in [&other, &tree] {
        let Err(StoreError::Io(error)) = send(&near, sent, &far, tree.id()).0 else { panic!("it was taken") };
        assert!(as_broken(&error).unwrap().to_string().contains("did not arrive as its id says"));
    }
    assert!(far.tree(tree.id()).unwrap().is_none());
}

#[test]
fn what_a_login_script_prints_before_the_greeting_is_passed_over() {
    let greeting = |text: &str| wire::read_greeting(&mut text.as_bytes());
    assert_eq!(greeting("Welcome!\nno newline forge-remote-job 9.9\nP").unwrap(), "9.9");
    assert_eq!(greeting("Welcome!\n"), None);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, ..crate::tree::tests::seeded() })]

    #[test]
    fn a_tree_arrives_whole(sizes in proptest::collection::vec((0..3u8, prop_oneof![0..40usize, 1_048_570..1_048_580usize]), 0..6)) {
        let (_directory, [near, far]) = stores();
        let tree = tree_of(&near, &Vec::from_iter(sizes.iter().map(|&(byte, size)| vec![byte; size])));
        let arrived = send(&near, &tree, &far, tree.id()).0.unwrap();
        prop_assert_eq!(arrived.id(), tree.id());
        for (_, file) in arrived.files() {
            prop_assert_eq!(far.read(file).unwrap(), near.read(file).unwrap());
        }
    }
}

proptest! {
    #![proptest_config(crate::tree::tests::seeded())]

    #[test]
    fn noise_is_no_frame_and_no_panic(kind in b'A'..=b'Z', payload in proptest::collection::vec(any::<u8>(), 0..60)) {
        let bytes = [&[kind][..], &(payload.len() as u32).to_le_bytes(), &payload, b"\r\n"].concat();
        prop_assert!(Frame::read(&mut &bytes[..]).is_err());
    }
}
