//! Each order in which `gc` and another process can meet. A second [`Store`] stands for that process.

use super::*;
use crate::store::tests::{TestStore, publish, restart, text};
use crate::store::{Audit, Garbage, Retention};
use crate::tree::Mode;
use crate::tree::tests::tree;

/// A store with one result, `a = old`, that nothing holds.
fn with_garbage() -> (TestStore, TreeId) {
    let store = TestStore::default();
    let (_, id) = publish(&store, "unused", &["a = old"]);
    (restart(store), id)
}

fn find(store: &Store) -> Garbage<'_> {
    Garbage::find(store, Retention::default()).unwrap()
}

fn remove(garbage: Garbage) {
    garbage.remove(|| panic!("gc had to wait")).unwrap();
}

#[track_caller]
fn assert_whole(store: &TestStore, id: TreeId, path: &str) {
    let store = store.reopen();
    assert_eq!(text(&store, &store.require(id).unwrap(), path), "old");
}

#[test]
fn a_tree_that_comes_into_use_after_it_was_found_is_spared() {
    let (store, id) = with_garbage();
    let (garbage, builder) = (find(&store), store.reopen());
    let checkout = builder.checkout(&builder.require(id).unwrap(), "base").unwrap();
    assert_eq!(garbage.remove(|| ()).unwrap().results, [""; 0]);
    assert_whole(&store, id, "a");
    assert!(checkout.join("a").exists());
}

#[test]
fn gc_ends_beside_an_import_and_leaves_the_files_that_it_counts_on() {
    let (store, _) = with_garbage();
    publish(&store, "other", &["b = unwanted"]);
    let store = restart(store);
    let (garbage, builder) = (find(&store), store.reopen());
    let import = builder.import().unwrap();
    import.add_bytes(b"old", Mode::Plain).unwrap();
    remove(garbage);
    assert_eq!(store.stored_files(), 1);
    assert_whole(&store, import.commit(tree(&["new = old"])).unwrap().id(), "new");
}

#[test]
fn what_a_process_leaves_that_comes_and_goes_meanwhile_is_whole() {
    for (lines, has_record) in [(["a = old"], true), (["a = old"], false), (["a/b = old"], true)] {
        let (store, _) = with_garbage();
        let (garbage, visitor) = (find(&store), store.reopen());
        let import = visitor.import().unwrap();
        import.add_bytes(b"old", Mode::Plain).unwrap();
        let id = import.commit(tree(&lines)).unwrap().id();
        if has_record {
            let fields = crate::digest::Fields::default();
            let key = fields.key("new");
            visitor.publish(&[key], &record::Record::new(record::StepKind::Recipe, "new", id, fields)).unwrap();
        } else {
            visitor.add_root(store.root(), vec![id]).unwrap();
        }
        drop(visitor);
        remove(garbage);
        assert_whole(&store, id, lines[0].split(' ').next().unwrap());
    }
}

#[test]
fn a_batch_holds_up_only_those_who_want_what_is_in_it() {
    let (store, _) = with_garbage();
    let (other, builder) = (store.add(&["b = other"]).id(), store.reopen());
    let file = *tree(&["a = old"]).files().next().unwrap().1;
    let batch = Batch::begin(&store.layout, &[Tag::of(file.id.as_bytes())], &mut || panic!("gc had to wait")).unwrap();
    store.reopen().require(other).unwrap();
    std::thread::scope(|scope| {
        let importer = scope.spawn(|| {
            let import = builder.import().unwrap();
            import.add_bytes(b"old", Mode::Plain).unwrap();
            import.commit(tree(&["new = old"])).unwrap().id()
        });
        // This claim comes too late for a `gc` that has read the claims already.
        let mut in_use = InUse::default();
        while !in_use.tags.contains(&Tag::of(file.id.as_bytes())) {
            in_use.read_claims(&store).unwrap();
        }
        store.reopen().require(other).unwrap();
        fs_err::remove_file(crate::store::Contents::path_of(&*store, &file)).unwrap();
        drop(batch);
        assert_whole(&store, importer.join().unwrap(), "new");
    });
}

#[test]
fn the_batch_of_a_killed_gc_holds_nobody_up() {
    let (store, id) = with_garbage();
    let batch = Batch::begin(&store.layout, &[Tag::of(id.as_bytes())], &mut || ()).unwrap();
    let announced = fs_err::read(store.layout.batch()).unwrap();
    drop(batch);
    fs_err::write(store.layout.batch(), announced).unwrap();
    assert_whole(&store, id, "a");
}

#[test]
fn a_gc_that_stops_after_any_item_leaves_nothing_half_there() {
    for done in 0..4 {
        let (store, id) = with_garbage();
        let mut garbage = find(&store);
        assert_eq!(garbage.items.len(), 3);
        garbage.items.truncate(done);
        remove(garbage);
        assert!(Audit::of(&store).unwrap().damaged.is_empty());
        assert_eq!(store.manifest(id).unwrap().is_some(), store.tree(id).unwrap().is_some());
    }
}

#[test]
fn gc_waits_for_an_import_of_the_first_release_which_claims_nothing() {
    let (store, _) = with_garbage();
    let garbage = find(&store);
    fs_err::create_dir(store.root().join("tmp/aB3dE6gH9j")).unwrap();
    let importing = Lock::shared(&store.layout.collection_lock()).unwrap();
    let new = tree(&["new = old"]);
    let commit = || {
        fs_err::write(store.root().join("tmp/aB3dE6gH9j/trees"), new.id().as_bytes()).unwrap();
        fs_err::write(store.layout.manifest(new.id()), new.to_manifest()).unwrap();
        drop(importing);
    };
    assert_eq!(garbage.remove(commit).unwrap().results, ["unused"]);
    assert_whole(&store, new.id(), "new");
}

#[test]
fn the_first_release_can_neither_enter_nor_collect_during_a_batch() {
    let store = TestStore::default();
    let _batch = Batch::begin(&store.layout, &[], &mut || ()).unwrap();
    for lock in ["locks/sessions", "locks/collection"] {
        assert!(Lock::try_exclusive(&store.root().join(lock)).unwrap().is_none());
    }
}

#[test]
fn an_old_lock_goes_unless_a_process_has_it() {
    let store = TestStore::default();
    let [idle, held] = ["idle", "held"].map(|name| crate::digest::Fields::default().key(name));
    for key in [idle, held] {
        let file = fs_err::File::create(store.layout.keyed("locks", key)).unwrap();
        file.file().set_modified(disk::fixed_mtime()).unwrap();
    }
    let (garbage, builder) = (find(&store), store.reopen());
    let _lock = builder.lock(held, || ()).unwrap();
    remove(garbage);
    assert_eq!([idle, held].map(|key| store.layout.keyed("locks", key).exists()), [false, true]);
}
