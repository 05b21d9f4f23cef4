//! Trust, damage and repair, which are the same on every back end.

use std::os::unix::fs::{FileExt, PermissionsExt};

use super::*;

#[test]
fn a_small_result_is_one_pack_and_comes_back_whole() {
    let shelf = Shelf::new();
    let (first, second) = (shelf.runner(), shelf.runner());
    let built = first.small("zlib");
    assert!(!second.gets(&built) && !second.caches.holds(built.tree.id()));
    first.upload(&built);
    assert_eq!((shelf.count("pack-"), shelf.count("record-")), (1, 1));
    assert_eq!(
        second.caches.lookup(built.key),
        [Record::from_json(&built.record.to_json())
            .map(|mut record| {
                record.maker = Maker::Cache;
                record
            })
            .unwrap()]
    );
    assert!(second.caches.holds(built.tree.id()) && second.gets(&built));
    assert!(matches!(first.push(&built), Pushed::Present));
    first.assert_quiet();
    second.assert_quiet();
}

#[test]
fn files_of_every_size_and_mode_come_back() {
    let shelf = Shelf::new();
    let first = shelf.runner();
    let bytes = noise("block", 4099).repeat(6200);
    let sizes = [0, 1, 8 * MIB - 1, 8 * MIB, 8 * MIB + 1, 16 * MIB, 24 * MIB + 5];
    let mut files: Vec<_> = sizes.iter().map(|&size| (format!("lib/{size}"), &bytes[..size])).collect();
    files.extend([("bin/split".into(), &bytes[..8 * MIB + 1]), ("bin/one".into(), &bytes[..1])]);
    files.push(("twin".into(), &bytes[..16 * MIB]));
    for built in [first.result("sizes", store_files(&first.store, &files)), first.result("none", first.store.add(&[]))]
    {
        first.upload(&built);
        assert!(shelf.runner().gets(&built));
    }
}

#[test]
fn a_damaged_or_half_evicted_entry_is_a_miss_and_a_later_push_repairs_it() {
    let shelf = Shelf::new();
    let first = shelf.runner();
    let (small, large) = (first.small("small"), first.large("large"));
    first.upload(&small);
    first.upload(&large);
    assert_eq!(shelf.count("pack-"), 4);
    for (built, index) in [(&small, 0), (&large, 0), (&large, 2)] {
        for (damage, words) in [(cut as fn(&Path), "cut short"), (alter, "its hash"), (delete, "is gone")] {
            damage(&shelf.part(built, index));
            let second = shelf.runner();
            assert!(!second.gets(built) && !second.gets(built));
            second.assert_warned_once(words);
            assert_eq!(second.store.stored_files(), 0);
            assert_eq!(second.caches.holds(built.tree.id()), words == "its hash");

            let repaired = first.upload(built);
            assert_eq!(repaired, fs_err::metadata(shelf.part(built, index)).unwrap().len());
            assert!(second.gets(built));
        }
    }
}

#[test]
fn the_next_cache_gives_what_the_first_has_lost() {
    let (near, far) = (Shelf::new(), Shelf::new());
    let both = near.place.clone().then(&far.place);
    let first = both.runner();
    let built = first.small("zlib");
    assert!(matches!(first.push_as(&built, &TEAM)[..], [Pushed::Uploaded { .. }, Pushed::Uploaded { .. }]));
    cut(&near.part(&built, 0));
    let second = both.runner();
    assert_eq!(second.caches.lookup(built.key).len(), 1);
    assert!(second.gets(&built));
    second.assert_warned_once(near.root.path().to_str().unwrap());
}

#[test]
fn a_record_whose_need_was_evicted_is_replaced() {
    let shelf = Shelf::new();
    let build = |runner: &Runner, variant: &str| {
        let need = runner.result("need", runner.store.add(&[&format!("need = {variant}")]));
        let mut top = runner.result("top", runner.store.add(&[&format!("top = {variant}")]));
        top.record.needs.insert("need".into(), need.tree.id());
        runner.upload(&need);
        runner.upload(&top);
        (need, top)
    };
    let (need, top) = build(&shelf.runner(), "first build");
    delete(&shelf.part(&need, 0));
    delete(&shelf.record(&need));

    let second = shelf.runner();
    assert!(second.gets(&top));
    assert!(second.caches.restore(&second.store, need.tree.id(), "need").unwrap().is_none());
    second.assert_warned_once("is gone");
    let (need, top) = build(&second, "second build");
    let third = shelf.runner();
    assert!(third.gets(&top) && third.gets(&need));
}

#[test]
fn the_first_build_of_a_key_stays_until_its_pack_is_lost() {
    let shelf = Shelf::new();
    let (first, second) = (shelf.runner(), shelf.runner());
    let earlier = first.result("zlib", first.store.add(&["built = at noon"]));
    let later = second.result("zlib", second.store.add(&["built = at night"]));
    first.upload(&earlier);
    second.upload(&later);
    assert!(shelf.runner().gets(&earlier));
    alter(&shelf.part(&earlier, 0));
    second.upload(&later);
    assert!(shelf.runner().gets(&later));
    assert_eq!(shelf.count("record-"), 1);
}

#[test]
fn a_changed_byte_in_any_object_is_never_accepted() {
    let shelf = Shelf::new();
    let (first, second) = (shelf.runner(), shelf.runner());
    let built = first.small("zlib");
    first.upload(&built);
    for object in [shelf.record(&built), shelf.part(&built, 0)] {
        let sound = fs_err::read(&object).unwrap();
        let flipped = (0..sound.len()).map(|place| {
            let mut bytes = sound.clone();
            bytes[place] ^= 1 << (place % 8);
            bytes
        });
        for bytes in flipped.chain([[&sound[..], b"\n"].concat(), Vec::new()]) {
            fs_err::write(&object, &bytes).unwrap();
            assert!(!second.gets(&built), "{}", bytes.escape_ascii());
        }
        fs_err::write(&object, sound).unwrap();
    }
    assert_eq!(second.store.stored_files(), 0);
    assert!(second.gets(&built));
}

#[test]
fn an_object_under_another_name_is_refused() {
    let shelf = Shelf::new();
    let first = shelf.runner();
    let (wanted, other) = (first.small("wanted"), first.small("other"));
    first.upload(&other);
    for (from, to) in [(shelf.record(&other), shelf.record(&wanted)), (shelf.part(&other, 0), shelf.part(&wanted, 0))] {
        first.upload(&wanted);
        fs_err::copy(from, to).unwrap();
        let second = shelf.runner();
        assert!(!second.gets(&wanted));
        second.assert_warned_once("is damaged");
    }
}

#[test]
fn a_store_file_edited_in_place_is_never_pushed() {
    let shelf = Shelf::new();
    let first = shelf.runner();
    for (built, place) in [(first.small("small"), 0), (first.large("large"), 40 * MIB as u64)] {
        let stored = first.store.path_of(built.tree.get("lib/a.so").unwrap().as_file().unwrap());
        fs_err::set_permissions(&stored, PermissionsExt::from_mode(0o644)).unwrap();
        let file = std::fs::File::options().write(true).open(&stored).unwrap();
        let sealed = file.metadata().unwrap().modified().unwrap();
        file.write_all_at(b"!", place).unwrap();
        file.set_modified(sealed).unwrap();
        assert!(first.failure(&built).starts_with(&format!("{} changed after it was stored", stored.display())));
        assert_eq!(shelf.count(""), 0);
    }
}

#[test]
fn parts_whose_files_the_store_has_are_not_read() {
    let shelf = Shelf::new();
    let (first, second) = (shelf.runner(), shelf.runner());
    let built = first.large("sdk");
    first.upload(&built);
    delete(&shelf.part(&built, 1));
    let library = first.store.read(built.tree.get("lib/a.so").unwrap().as_file().unwrap()).unwrap();
    store_files(&second.store, &[("elsewhere", &library)]);
    assert!(second.gets(&built));
    second.assert_quiet();
}

#[test]
fn keys_rotate() {
    let shelf = Shelf::new();
    let (old, new) = (SigningKey::generate(), SigningKey::generate());
    let trusting = |keys: &[&SigningKey]| {
        shelf.place.clone().configured(|cache| cache.keys = keys.iter().map(|key| key.public()).collect()).runner()
    };
    let first = trusting(&[&old]);
    let (before, after) = (first.small("before"), first.small("after"));
    first.push_as(&before, &old);
    first.assert_quiet();

    let stale = trusting(&[&old]);
    let refused = stale.push_as(&stale.small("after"), &new);
    assert!(matches!(refused[..], [Pushed::Failed(CacheError::UntrustedSigner { signer })] if signer == new.public()));
    assert_eq!(shelf.count("pack-"), 1);
    let ahead = trusting(&[&old, &new]);
    ahead.push_as(&ahead.small("after"), &new);
    let reader = trusting(&[&old]);
    assert!(reader.gets(&before) && !reader.gets(&after));
    reader.assert_warned_once("not trusted");

    let during = trusting(&[&new, &old]);
    assert!(during.gets(&before) && during.gets(&after));
    assert!(!trusting(&[&new]).gets(&before));
    ahead.push_as(&ahead.small("before"), &new);
    assert!(trusting(&[&new]).gets(&before));
}

#[test]
fn what_came_from_a_cache_is_not_signed() {
    let shelf = Shelf::new();
    let first = shelf.runner();
    let mut built = first.small("zlib");
    built.record.maker = Maker::Cache;
    assert!(matches!(first.push(&built), Pushed::Unsigned));
    assert_eq!((shelf.count("pack-"), shelf.count("record-")), (1, 0));
}

#[test]
fn vendor_files_go_to_private_caches_only() {
    let (public, private, read_only) = (Shelf::new(), Shelf::new(), Shelf::new());
    let first = (public.place.clone())
        .then(&private.place.clone().configured(|cache| cache.private = true))
        .then(&read_only.place.clone().configured(|cache| (cache.private, cache.push) = (true, false)))
        .runner();
    let mut built = first.small("tensorrt");
    built.record.redistributable = false;
    assert!(matches!(first.push_as(&built, &TEAM)[..], [Pushed::HeldBack, Pushed::Uploaded { .. }]));
    assert_eq!((public.count(""), read_only.count("")), (0, 0));
}

#[test]
fn a_newer_format_gets_a_clear_warning() {
    let shelf = Shelf::new();
    let first = shelf.runner();
    let built = first.small("zlib");
    for (object, place) in [(shelf.record(&built), "forge-record ".len()), (shelf.part(&built, 0), "forge-pack".len())]
    {
        first.upload(&built);
        edit(&object, |bytes| bytes[place] += 1);
        let second = shelf.runner();
        assert!(!second.gets(&built));
        second.assert_warned_once("has format 2, which is newer than this forge reads\nhint: upgrade forge");
    }
}

#[test]
fn objects_can_be_read_by_whoever_can_read_the_directory() {
    for (directory, object) in [(0o777, 0o644), (0o770, 0o640), (0o700, 0o600)] {
        let shelf = Shelf::new();
        fs_err::set_permissions(shelf.root.path(), PermissionsExt::from_mode(directory)).unwrap();
        let first = shelf.runner();
        let built = first.small("zlib");
        first.upload(&built);
        assert_eq!(fs_err::metadata(shelf.record(&built)).unwrap().permissions().mode() & 0o777, object);
    }
}

#[test]
fn a_directory_that_is_not_there_yet_is_an_empty_cache() {
    let root = tempfile::tempdir().unwrap();
    let first = Place::directory(&root.path().join("a/b")).runner();
    let built = first.small("zlib");
    assert!(!first.gets(&built) && !root.path().join("a").exists());
    first.upload(&built);
    first.assert_quiet();
}
