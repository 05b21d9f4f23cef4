//! Input that is past a limit is refused in words, under a cap on memory and on CPU time.

use super::image_of;
use super::planted::Planted;
use crate::support::archives::{Compression, Item, tar, tar_of, zip};
use crate::support::registry::Contents;
use crate::support::server::Server;
use crate::world::World;

/// 512 MiB, and time enough for a build that is not optimised.
const CAPS: &str = "ulimit -d 524288 -t 20";
const MIB: usize = 1 << 20;

#[track_caller]
fn assert_refused(world: &World, recipe: &str, words: &str) {
    world.recipe("sdk", recipe).shell(&format!("{CAPS}; forge build sdk")).failure().says(words);
}

#[track_caller]
fn assert_archive_is_refused(archive: Vec<u8>, words: &str) {
    assert_refused(World::new().write("recipes/archive", archive), "source.path = 'archive'", words);
}

/// `bytes` over and over, in few bytes.
fn repeated(bytes: &[u8], times: usize) -> Vec<u8> {
    Compression::Zstd.compress(bytes).repeat(times)
}

/// The header of a member that says it has `size` bytes.
fn header(kind: ::tar::EntryType, size: u64) -> ::tar::Header {
    let mut header = ::tar::Header::new_gnu();
    header.set_path("large").unwrap();
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_cksum();
    header
}

#[test]
fn too_many_entries_are_refused_from_a_zip_s_count() {
    let (count, start) = (50_000_000_u64, 64 * MIB as u64);
    let mut archive = zip(&["a"]);
    archive.resize(start as usize, 0);
    let numbers = |numbers: &[u64]| numbers.iter().flat_map(|number| number.to_le_bytes()).collect::<Vec<_>>();
    let end = [&b"PK\x06\x06"[..], &numbers(&[44]), &[45, 0, 45, 0], &numbers(&[0, count, count, 46 * count, start])];
    let locator = [&b"PK\x06\x07\0\0\0\0"[..], &numbers(&[start]), &[1, 0, 0, 0]];
    archive.extend([&end[..], &locator, &[b"PK\x05\x06\0\0\0\0", &[255; 12], &[0; 2]]].concat().concat());
    assert_archive_is_refused(archive, "more than 2000000 entries");
}

#[test]
fn names_that_would_fill_the_memory_are_refused() {
    let long = vec!["n".repeat(250); 16].join("/");
    let member = tar(&[&format!("{long} -> {long}")]);
    assert_archive_is_refused(repeated(&member[..member.len() - 1024].repeat(100), 20_000), "256 MiB");

    // Each of these implies half a megabyte of parents' names.
    let deep = |number| Item::file(&format!("{number}/{}", ["fifteen-letters"; 254].join("/")), "");
    assert_archive_is_refused(tar_of(&(0..2000).map(deep).collect::<Vec<_>>()), "256 MiB");
}

#[test]
fn what_expands_too_far_is_refused_from_its_header() {
    let zeros = repeated(&vec![0; 16 * MIB], 1000);
    let before_zeros = |header: ::tar::Header| [repeated(header.as_bytes(), 1), zeros.clone()].concat();
    assert_archive_is_refused(before_zeros(header(::tar::EntryType::Regular, 257 << 30)), "more than 256 GiB");
    assert_archive_is_refused(before_zeros(header(::tar::EntryType::XHeader, 8 << 30)), "larger than 16 MiB");

    let mut sparse = header(::tar::EntryType::GNUSparse, 0);
    sparse.as_gnu_mut().unwrap().set_real_size(1 << 50);
    sparse.set_cksum();
    assert_archive_is_refused(before_zeros(sparse), "more than 256 GiB");

    let names: Vec<_> = (0..70).map(|number| number.to_string()).collect();
    let mut archive = zip(&names.iter().map(String::as_str).collect::<Vec<_>>());
    for entry in memchr::memmem::find_iter(&archive.clone(), b"PK\x01\x02") {
        archive[entry + 27] = 0xf0;
    }
    assert_archive_is_refused(archive, "more than 256 GiB");
}

#[test]
fn what_nests_too_deeply_is_refused() {
    assert_archive_is_refused(tar(&[&"d/".repeat(257)]), "more than 256 levels");
    assert_archive_is_refused(tar(&[&"n".repeat(256)]), "longer than 255 bytes");
    assert_archive_is_refused(tar(&["a -> b", "b -> a", "a/c"]), "`a/c`");
    let world = World::new();
    assert_refused(&world, &format!("options.a = {}{}", "[\n".repeat(100_000), "]".repeat(100_000)), "sdk.toml");
    assert_refused(&world, &format!("version = '{{{{ {}1{} }}}}'", "(".repeat(10_000), ")".repeat(10_000)), "sdk.toml");
}

#[test]
fn an_index_that_is_too_large_is_refused() {
    let field = |name| format!("Package: a\n{name}: {}\n\n", "x".repeat(MIB)).into_bytes();
    for (name, bytes, words) in [
        ("Packages.zst", repeated(&field("Description"), 4000), "larger than 1 GiB"),
        ("Packages.zst", repeated(&field("Depends"), 4000), "more than 128 MiB"),
        ("Packages.zst", repeated(&vec![b'x'; MIB], 4000), "longer than 4 MiB"),
        ("Release", vec![b'x'; 17 * MIB], "limit"),
    ] {
        let repository = Server::files([(name, bytes)]);
        let repository_table = format!("{{ url = '{}', suite = './', trusted = true }}", repository.url(""));
        assert_refused(&World::new(), &format!("source = {{ apt = 'a', repository = {repository_table} }}"), words);
    }
}

#[test]
fn an_image_that_describes_too_much_is_refused() {
    let (world, contents) = (World::new(), Contents::default());
    contents.set("1", &vec![b' '; 5 * MIB]);
    let registry = contents.serve();
    assert_refused(&world, &format!("source.image = '{}/sdk:1'", registry.host()), "4 MiB");
    let (image, _registry) = image_of(&[&b""[..]; 1001]);
    assert_refused(&world, &format!("source.image = '{image}'"), "1000 layers");
}

#[test]
fn a_cached_manifest_or_record_that_is_too_large_is_a_miss() {
    let cache = Planted::new();
    cache.plant_frame(blake3::hash(b""), &repeated(&vec![0; MIB], 100_000));
    cache.assert_missed(CAPS).says("its manifest is larger than 256 MiB");
    cache.records().iter().for_each(|path| fs_err::File::create(path).unwrap().set_len(8 << 30).unwrap());
    cache.assert_missed(CAPS).says("record-");
}

#[test]
fn a_lockfile_that_is_too_large_is_refused() {
    let world = World::new();
    world.shell("truncate -s 8G lockfile.toml").success();
    assert_refused(&world, "version = '1'", "larger than 64 MiB");
}
