use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::report::describe;
use crate::tree::tests::path;
use crate::tree::{Entry, Links, Mode};

/// A store in a directory that goes with it.
pub struct TestStore {
    store: Store,
    directory: tempfile::TempDir,
}

impl std::ops::Deref for TestStore {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

impl Default for TestStore {
    fn default() -> Self {
        let directory = tempfile::tempdir().unwrap();
        Self { store: Store::open(&directory.path().join("store")).unwrap(), directory }
    }
}

impl TestStore {
    /// Stores a tree written as for [`crate::tree::tests::tree`], with its contents.
    pub fn add(&self, lines: &[&str]) -> StoredTree {
        let import = self.import().unwrap();
        for line in lines {
            let contents = line.split_once(" = ").map_or("", |(_, contents)| contents);
            import.add_bytes(contents.as_bytes(), Mode::Plain).unwrap();
        }
        import.commit(crate::tree::tests::tree(lines)).unwrap()
    }

    /// A path beside the store, for a test to use.
    pub fn beside(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// The same store, as another process would see it.
    pub fn reopen(&self) -> Store {
        Store::open(self.root()).unwrap()
    }

    pub fn stored_files(&self) -> usize {
        let walk = walkdir::WalkDir::new(self.root().join("files")).into_iter();
        walk.filter(|entry| entry.as_ref().unwrap().file_type().is_file()).count()
    }
}

/// The text of the file at `path`.
pub fn text(contents: &dyn Contents, tree: &Tree, path: &str) -> String {
    let file = tree.follow_file(path, Links::Contained).unwrap_or_else(|| panic!("no file {path} in {tree:#?}"));
    String::from_utf8(contents.read(file).unwrap()).unwrap()
}

/// Writes to a stored file, as root can through a hard link.
pub fn overwrite(path: &Path, contents: &str) {
    fs_err::set_permissions(path, PermissionsExt::from_mode(0o644)).unwrap();
    fs_err::write(path, contents).unwrap();
}

#[test]
fn equal_files_are_stored_once() {
    let store = TestStore::default();
    store.add(&["a = same", "b = same"]);
    store.add(&["c = same", "d = other"]);
    assert_eq!(store.stored_files(), 2);
}

#[test]
fn a_large_file_is_hashed_like_a_small_one() {
    let store = TestStore::default();
    let bytes = vec![7; 3 << 20];
    let import = store.import().unwrap();
    let file = import.add(&bytes[..], Mode::Executable).unwrap();
    assert_eq!((file.id, file.size), (blake3::hash(&bytes).into(), 3 << 20));
    let mut tree = Tree::default();
    tree.insert(path("big"), Entry::File(file)).unwrap();
    import.commit(tree).unwrap();
    assert_eq!(store.read(&file).unwrap(), bytes);
}

#[test]
fn a_dropped_import_leaves_nothing() {
    let store = TestStore::default();
    store.import().unwrap().add_bytes(b"unverified", Mode::Plain).unwrap();
    assert_eq!(store.stored_files(), 0);
}

#[test]
fn an_edited_file_is_a_miss_and_the_next_import_mends_it() {
    let store = TestStore::default();
    let tree = store.add(&["a = good"]);
    overwrite(&store.path_of(tree.files().next().unwrap().1), "evil");
    assert!(store.reopen().tree(tree.id()).unwrap().is_none());
    store.add(&["a = good"]);
    assert_eq!(text(&*store, &store.reopen().tree(tree.id()).unwrap().unwrap(), "a"), "good");
}

#[test]
fn a_touched_file_is_still_good() {
    let store = TestStore::default();
    let tree = store.add(&["a = good"]);
    overwrite(&store.path_of(tree.files().next().unwrap().1), "good");
    assert!(store.reopen().tree(tree.id()).unwrap().is_some());
}

#[test]
fn a_dead_process_s_files_are_reclaimed_and_a_live_one_s_are_not() {
    let store = TestStore::default();
    let live = store.scratch().unwrap();
    let dead = store.root().join("tmp/dead");
    fs_err::create_dir_all(dead.join("1")).unwrap();
    store.reopen();
    assert!(live.path().exists() && !dead.exists());
}

#[test]
fn a_newer_store_is_refused() {
    let store = TestStore::default();
    fs_err::write(store.root().join("format"), "2\n").unwrap();
    let error = describe(&Store::open(store.root()).err().unwrap());
    assert!(error.contains("has format 2") && error.contains("upgrade forge"), "{error}");
}

#[test]
fn a_directory_is_imported_with_its_links_and_empty_directories() {
    let store = TestStore::default();
    let directory = store.beside("input");
    fs_err::create_dir_all(directory.join("empty")).unwrap();
    fs_err::write(directory.join("a"), "text").unwrap();
    std::os::unix::fs::symlink("a", directory.join("b")).unwrap();
    let tree = store.import().unwrap().add_directory(&directory).unwrap();
    assert_eq!(tree, crate::tree::tests::tree(&["a = text", "b -> a", "empty/"]));
}

#[test]
fn an_import_places_its_own_copy_of_a_file_that_is_damaged_in_the_store() {
    let store = TestStore::default();
    let tree = store.add(&["a = right"]);
    let stored = store.path_of(tree.files().next().unwrap().1);
    disk::remove_file(&stored).unwrap();
    fs_err::write(stored, "wrong").unwrap();
    let (import, directory) = (store.import().unwrap(), store.scratch().unwrap());
    import.add_bytes(b"right", Mode::Plain).unwrap();
    import.place(&tree, directory.path(), Sharing::HardLinks).unwrap();
    assert_eq!(fs_err::read_to_string(directory.path().join("a")).unwrap(), "right");
}

pub(super) fn publish(store: &TestStore, name: &str, lines: &[&str]) -> (Key, TreeId) {
    let fields = crate::digest::Fields::default().with("name", name);
    let (key, tree) = (fields.key("test"), store.add(lines).id());
    store.publish(&[key], &Record::new(StepKind::Recipe, name, tree, fields)).unwrap();
    (key, tree)
}

/// Ends the process that made the store, which lets go of its trees.
pub(super) fn restart(store: TestStore) -> TestStore {
    TestStore { store: store.reopen(), directory: store.directory }
}

#[test]
fn a_damaged_checkout_is_made_again() {
    let store = TestStore::default();
    let tree = store.add(&["lib/a = text", "lib64 -> lib"]);
    let checkout = store.checkout(&tree, "a 1/2").unwrap();
    for damage in ["rm lib/a", "touch lib/extra", "ln -sfn other lib64"] {
        crate::support::material::bash(&checkout, damage);
        assert!(!is_placed(&tree, &checkout, &Default::default(), &[]), "{damage}");
        assert!(is_placed(&tree, &store.reopen().checkout(&tree, "a 1/2").unwrap(), &Default::default(), &[]));
    }
}

#[test]
fn collection_keeps_what_prefixes_and_processes_use() {
    let store = TestStore::default();
    let [(_, rooted), (_, in_use), (unused, _)] =
        ["rooted", "in use", "unused"].map(|name| publish(&store, name, &[&format!("a = {name}")]));
    fs_err::write(store.beside("prefix"), "").unwrap();
    store.add_root(&store.beside("prefix"), vec![rooted]).unwrap();
    let store = restart(store);
    let builder = store.reopen();
    builder.tree(in_use).unwrap().unwrap();

    let collect = || Garbage::find(&store, Retention::default()).unwrap().remove(|| ()).unwrap();
    let freed = collect();
    assert_eq!((freed.results, freed.files, store.stored_files()), (vec!["unused".to_owned()], 1, 2));
    assert_eq!(store.record(unused).unwrap(), None);
    drop(builder);
    fs_err::remove_file(store.beside("prefix")).unwrap();
    assert_eq!(collect().results, ["in use", "rooted"]);
}

#[test]
fn a_budget_spares_the_most_recently_used() {
    let store = TestStore::default();
    let (old, _) = publish(&store, "old", &[&format!("a = {}", "1".repeat(5000))]);
    publish(&store, "new", &[&format!("a = {}", "2".repeat(5000))]);
    let day = std::time::Duration::from_secs(86_400);
    std::fs::File::open(store.layout.keyed("records", old))
        .unwrap()
        .set_modified(std::time::SystemTime::now() - 2 * day)
        .unwrap();
    let store = restart(store);
    for retention in
        [Retention { max_size: Some(7000), max_age: None }, Retention { max_size: None, max_age: Some(day) }]
    {
        assert_eq!(Garbage::find(&store, retention).unwrap().summary().results, ["old"]);
    }
}

#[test]
fn verification_finds_a_flipped_bit() {
    let store = TestStore::default();
    let (key, tree) = publish(&store, "zlib", &["lib/z = good"]);
    let path = store.path_of(store.tree(tree).unwrap().unwrap().files().next().unwrap().1);
    overwrite(&path, "goof");
    disk::seal(&fs_err::File::open(&path).unwrap(), Mode::Plain).unwrap();
    let audit = Audit::of(&store).unwrap();
    assert_eq!(audit.damaged, [("zlib".to_owned(), ["lib/z is changed or missing".to_owned()].into())].into());
    audit.repair().unwrap();
    assert!(Audit::of(&store).unwrap().damaged.is_empty() && store.record(key).unwrap().is_none());
}
