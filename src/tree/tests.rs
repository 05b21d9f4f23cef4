use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// The settings of every property test: seeded, quick, and leaving no files.
pub fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 128, failure_persistence: None, ..Default::default() }
}

pub fn path(text: &str) -> TreePath {
    TreePath::new(text).unwrap()
}

pub fn file(contents: &str) -> Entry {
    let id = blake3::hash(contents.as_bytes()).into();
    Entry::File(File { id, size: contents.len() as u64, mode: Mode::Plain, mention: None })
}

/// From lines such as `lib/`, `lib64 -> lib`, `lib/a.so` and `lib/b.so = contents`.
/// No contents are stored.
pub fn tree(lines: &[&str]) -> Tree {
    let mut tree = Tree::default();
    for line in lines {
        let (name, entry) = match (line.split_once(" -> "), line.split_once(" = ")) {
            (Some((name, target)), _) => (name, Entry::Symlink(target.to_owned())),
            (_, Some((name, contents))) => (name, file(contents)),
            _ if line.ends_with('/') => (*line, Entry::Directory),
            _ => (*line, file("")),
        };
        tree.insert(path(name), entry).unwrap();
    }
    tree
}

/// Small trees whose names collide often, and sort on both sides of `/`.
pub fn any_tree() -> impl Strategy<Value = Tree> {
    let entry = prop_oneof![
        Just(Entry::Directory),
        "[xy]".prop_map(|contents| file(&contents)),
        "/?(a|b|\\.\\.)(/(a|b|\\.\\.))?".prop_map(Entry::Symlink),
    ];
    prop::collection::vec(("(a|b|a-|a0|é)(/(a|b|a-)){0,3}", entry), 0..12).prop_map(|entries| {
        let mut tree = Tree::default();
        for (name, entry) in entries {
            tree.insert(path(&name), entry).ok();
        }
        tree
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_manifest_reads_back(tree in any_tree()) {
        prop_assert_eq!(Tree::from_manifest(&tree.to_manifest()).unwrap(), tree);
    }

    #[test]
    fn a_tree_has_one_manifest(tree in any_tree(), place: prop::sample::Index, byte: u8) {
        let mut bytes = tree.to_manifest();
        *place.get_mut(&mut bytes) = byte;
        if let Ok(other) = Tree::from_manifest(&bytes) {
            prop_assert_eq!(other.to_manifest(), bytes);
        }
    }

    #[test]
    fn every_parent_is_a_directory(mut tree in any_tree(), other in any_tree()) {
        tree.graft(&path("a"), &other).unwrap();
        tree.remove(&path("a/b"));
        for (path, _) in tree.iter() {
            prop_assert_eq!(tree.get(path.parent()), Some(&Entry::Directory));
        }
    }

    #[test]
    fn a_graft_is_undone_by_subtree(tree in any_tree()) {
        let mut outer = self::tree(&["a-", "a0"]);
        outer.graft(&path("a"), &tree).unwrap();
        prop_assert_eq!(outer.subtree(&path("a")), tree);
    }

    #[test]
    fn a_relative_path_leads_back(from in "[ab](/[ab]){0,3}", to in "[ab](/[ab]){0,3}") {
        let route = format!("{from}/{}", path(&to).relative_from(&path(&from)));
        prop_assert_eq!(Tree::default().resolve(route, Links::Contained), Some(path(&to)));
    }
}

#[test]
fn names_that_leave_the_tree_are_refused() {
    for name in ["/etc/passwd", "../x", "a/../../x", "a\0b", &"x".repeat(256), &"a/".repeat(257)] {
        assert!(TreePath::new(name).is_err(), "{name}");
    }
    assert_eq!(path("./a//b/./").as_str(), "a/b");
}

#[test]
fn nothing_is_written_through_a_symlink() {
    let error = tree(&["out -> /tmp"]).insert(path("out/a/b"), file("")).unwrap_err();
    assert_eq!(error.to_string(), "`out/a/b` would lie inside `out`, which is not a directory");
}

#[test]
fn absolute_links_resolve_only_in_a_root_file_system() {
    let image = tree(&["usr/cuda -> /etc/cuda", "etc/cuda -> ../../usr/cuda-12", "usr/cuda-12/nvcc", "loop -> loop"]);
    assert_eq!(image.resolve("usr/cuda/nvcc", Links::Rooted), Some(path("usr/cuda-12/nvcc")));
    assert_eq!(image.resolve("usr/cuda/nvcc", Links::Contained), None);
    assert_eq!(image.locate(&path("usr/cuda/nvcc"), Links::Rooted).unwrap().unwrap(), path("usr/cuda-12/nvcc"));
    assert_eq!(image.locate(&path("usr/cuda"), Links::Rooted).unwrap().unwrap(), path("usr/cuda"));
    assert!(image.locate(&path("loop/file"), Links::Rooted).is_none());
    assert_eq!(image.resolve("etc/cuda", Links::Contained), None);
    assert_eq!(image.resolve("loop", Links::Rooted), None);
}
