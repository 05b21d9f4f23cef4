mod dialects;

use proptest::prelude::*;

use super::*;
use crate::report::describe;
use crate::store::tests::TestStore;
use crate::support::archives::{self as make, Compression as Packing, Item};
use crate::support::material::bash;
use crate::tree::tests::{file, path, seeded, tree};
use crate::tree::{Entry, Mode};

const SDK: &[&str] =
    &["p/", "p/lib/libx.so -> libx.so.1", "p/lib/libx.so.1 = elf", "p/xt_MARK.h = A", "p/xt_mark.h = a"];

fn open(bytes: &[u8], name: &str) -> Result<Tree, String> {
    let store = TestStore::default();
    let mut rest = bytes;
    let unpacked = unpack(&store.import().unwrap(), rest.by_ref(), name).map_err(|error| describe(&error))?;
    assert!(rest.is_empty(), "the input is read to its end");
    Ok(unpacked.tree)
}

#[track_caller]
fn assert_refused(bytes: &[u8], words: &str) {
    let error = open(bytes, "x.tar.gz").unwrap_err();
    assert!(error.contains(words) && error.contains("\nhint: "), "{error}");
}

/// The file `out` that a script makes.
fn made_by(script: &str) -> Vec<u8> {
    let directory = tempfile::tempdir().unwrap();
    bash(directory.path(), script);
    fs_err::read(directory.path().join("out")).unwrap()
}

fn python_zip(body: &str) -> Vec<u8> {
    made_by(&format!(
        "python3 - <<'END'\nfrom zipfile import *\nimport struct\nz = ZipFile('out', 'w')\n{body}\nz.close()\nEND"
    ))
}

fn mode(tree: &Tree, path: &str) -> Mode {
    tree.get(path).and_then(Entry::as_file).unwrap().mode
}

fn every_format(lines: &[&str]) -> Vec<Vec<u8>> {
    let tars = Packing::ALL.map(|packing| packing.compress(&make::tar(lines)));
    let debs = Packing::ALL.map(|packing| make::deb_of(&make::items(&["control"]), &make::items(lines), packing));
    tars.into_iter().chain(debs).chain([make::zip(lines)]).collect()
}

#[test]
fn every_format_gives_one_tree_whatever_its_name() {
    every_format(SDK).iter().for_each(|bytes| assert_eq!(open(bytes, "x.tar.gz"), Ok(tree(SDK))));
}

#[test]
fn a_cut_archive_is_refused() {
    for bytes in every_format(&["a = x"]) {
        // A plain tar is whole once its first end block is.
        let padding = usize::from(bytes.starts_with(deb::MAGIC) && bytes.ends_with(b"\n"));
        let whole = if tar::begins(&bytes) { 1536 } else { bytes.len() - padding };
        for length in (0..whole).step_by(if whole > 1000 { 256 } else { 19 }).chain([whole - 1]) {
            assert!(open(&bytes[..length], "x").is_err(), "{length} of {}", bytes.escape_ascii());
        }
    }
}

#[test]
fn a_bad_crc_is_refused() {
    let mut gzip = make::tar_gz(SDK);
    *gzip.iter_mut().nth_back(5).unwrap() ^= 1;
    assert_refused(&gzip, "damaged");
    let mut zip = make::zip(&["a = x"]);
    let central = memchr::memmem::find(&zip, b"PK\x01\x02").unwrap();
    zip[14] ^= 1;
    zip[central + 16] ^= 1;
    assert_refused(&zip, "damaged at `a`");
}

#[test]
fn what_is_no_archive_is_named() {
    assert_refused(b"", "empty");
    assert_refused(b"\xef\xbb\xbf\n<!DOCTYPE html><p>Sign in", "HTML");
    assert_refused(b"\x7fELF", "not a zip, a tar or a deb");
}

#[test]
fn entries_that_leave_the_tree_are_refused_by_name() {
    assert_refused(&make::tar(&["/abs"]), "`/abs`");
    assert_refused(&make::tar(&["a/../../b"]), "`a/../../b`");
    assert_refused(&make::tar(&["out -> ..", "out/b"]), "`out/b` would be written through `out`");
    assert_refused(&make::tar(&["a => missing"]), "hard link to `missing`");
    assert_eq!(open(&make::tar(&["d/", "in -> d", "in/b"]), "x"), Ok(tree(&["in -> d", "d/b"])));
}

#[test]
fn hard_links_are_copies() {
    let linked = open(&make::tar(&["tc/bin/gcc-11* = x", "tc/x/bin/gcc => tc/bin/gcc-11"]), "x").unwrap();
    assert_eq!(mode(&linked, "tc/x/bin/gcc"), Mode::Executable);
    assert_eq!(Ok(linked), open(&make::tar(&["tc/bin/gcc-11* = x", "tc/x/bin/gcc* = x"]), "x"));
}

#[test]
fn read_only_directories_and_long_names_are_read_and_fifos_skipped() {
    let long = format!("d/{} = x", "n".repeat(200));
    let read_only = Item { mode: 0o555, ..Item::parse("d/") };
    let fifo = Item { kind: ::tar::EntryType::Fifo, ..Item::parse("d/fifo") };
    assert_eq!(open(&make::tar_of(&[read_only, fifo, Item::parse(&long)]), "x"), Ok(tree(&[&long])));
}

#[test]
fn a_pax_global_header_is_no_file() {
    let script = "git init -q; echo -n x >a; git add a; git -c user.name=t -c user.email=t@t commit -qm a
                  git archive --format=tar --prefix=p/ HEAD >out";
    assert_eq!(open(&made_by(script), "x"), Ok(tree(&["p/a = x"])));
}

#[test]
fn streams_end_to_end_are_one_and_large_files_pass_whole() {
    let mut items: Vec<_> = (0..200).map(|n| Item::file(&format!("f{n}"), n.to_string())).collect();
    items.push(Item::file("large", "x".repeat(9 << 20)));
    let expected = open(&make::zip_of(&items, 1), "x").unwrap();
    assert_eq!((expected.get("large"), expected.get("f77")), (Some(&file(&"x".repeat(9 << 20))), Some(&file("77"))));
    assert_eq!(open(&make::tar_of(&items), "x"), Ok(expected));
    for packing in Packing::ALL {
        let parts: Vec<_> = make::tar(SDK).chunks(700).flat_map(|part| packing.compress(part)).collect();
        assert_eq!(open(&parts, "x"), Ok(tree(SDK)));
    }
}

#[test]
fn a_layer_needs_no_padding_and_keeps_its_order() {
    let store = TestStore::default();
    let layer = Packing::Gzip.compress(&make::tar(&["z => lower", "a/b = x"])[..1025]);
    let members = tar_members(&store.import().unwrap(), &Sieve::All, &layer[..], "layer").unwrap();
    let link = Member { path: path("z"), kind: MemberKind::HardLink(path("lower")) };
    assert_eq!(members, [link, Member { path: path("a/b"), kind: MemberKind::Entry(file("x")) }]);
}

#[test]
fn only_a_layer_may_name_its_members_from_the_root() {
    let (store, rooted) = (TestStore::default(), make::tar(&["/a = x", "//b => /a"]));
    let members = tar_members(&store.import().unwrap(), &Sieve::All, &rooted[..], "layer").unwrap();
    let link = Member { path: path("b"), kind: MemberKind::HardLink(path("a")) };
    assert_eq!(members, [Member { path: path("a"), kind: MemberKind::Entry(file("x")) }, link]);
    assert!(tar_members(&store.import().unwrap(), &Sieve::All, &make::tar(&["/../a"])[..], "layer").is_err());
    assert!(unpack(&store.import().unwrap(), &rooted[..], "x.tar").is_err());
}

#[test]
fn only_a_nupkg_is_percent_decoded() {
    let names = ["Third%20Party.txt", "lib/a%2Bb/x.dll", "include/c++/y.h", "z%2520.txt"];
    let decoded = tree(&["Third Party.txt", "lib/a+b/x.dll", "include/c++/y.h", "z%20.txt"]);
    assert_eq!(open(&make::zip(&names), "x.NUPKG"), Ok(decoded));
    assert_eq!(open(&make::zip(&names), "x.zip"), Ok(tree(&names)));
}

#[test]
fn a_payload_follows_directory_symlinks() {
    let mut root = tree(&["usr/lib/libc.so.6", "lib -> usr/lib"]);
    install(&mut root, &tree(&["lib/libn.so"])).unwrap();
    assert_eq!(root, tree(&["usr/lib/libc.so.6", "usr/lib/libn.so", "lib -> usr/lib"]));
}

#[test]
fn a_deb_names_the_links_left_to_its_postinst() {
    let script = "# update-alternatives --install /no no /no 1\n\
                  update-alternatives --install /l/b.so b \\\n /l/impl/b.so 100 \\\n --slave /l/c c /l/impl/c";
    let store = TestStore::default();
    let import = store.import().unwrap();
    let deb = make::deb_of(&[Item::file("./postinst*", script)], &make::items(SDK), Packing::Xz);
    let unpacked = unpack(&import, &deb[..], "x").unwrap();
    let links = scripted_links(&import, &unpacked.control).unwrap();
    let links: Vec<_> = links.iter().map(|found| (&*found.link, &*found.target)).collect();
    assert_eq!((unpacked.format, links), (Format::Deb, vec![("/l/b.so", "/l/impl/b.so"), ("/l/c", "/l/impl/c")]));
}

#[test]
#[ignore = "needs python3; run scripts/test"]
fn zips_without_modes_and_from_windows_are_read() {
    let zip = python_zip(
        "for n in ['p\\\\a.txt', 'p/b.txt', 'p/run.sh']: z.writestr(n, 'x')\n\
         for i, s, a in zip(z.infolist(), [0, 3, 3], [0, 0, 0o100755 << 16]): i.create_system, i.external_attr = s, a",
    );
    let tree = open(&zip, "x").unwrap();
    let modes = ["p/a.txt", "p/b.txt", "p/run.sh"].map(|path| mode(&tree, path));
    assert_eq!(modes, [Mode::Plain, Mode::Plain, Mode::Executable]);
}

#[test]
#[ignore = "needs python3; run scripts/test"]
fn zip64_counts_only_where_it_is_needed() {
    let zip = python_zip(
        "i = ZipInfo('a'); i.extra = struct.pack('<HHQ', 1, 8, 0x854347cf); z.writestr(i, 'x')\n\
         with z.open('b', 'w', force_zip64=True) as f: f.write(b'y')\n\
         for n in range(65536): z.writestr(f'e/{n}', '')",
    );
    let tree = open(&zip, "x").unwrap();
    assert_eq!((tree.len(), tree.get("a"), tree.get("b")), (65539, Some(&file("x")), Some(&file("y"))));
}

#[test]
#[ignore = "needs python3 and 7z; run scripts/test"]
fn other_zip_methods_are_read_or_named() {
    let expected = Ok(tree(&[&format!("f = {}", "0".repeat(5000))]));
    let by_7z = |method| made_by(&format!("printf %05000d 0 >f; 7z a -tzip -mm={method} t.zip f; mv t.zip out"));
    assert_eq!(open(&by_7z("Deflate64"), "x"), expected);
    assert_eq!(open(&python_zip("z.writestr('f', '0' * 5000, ZIP_LZMA)"), "x"), expected);
    assert_refused(&by_7z("PPMd"), "`f` is compressed by method 98");
}

#[test]
#[ignore = "needs GNU tar and xz; run scripts/test"]
fn sparse_files_and_xz_blocks_are_read() {
    let fill = "for n in 1 2 3 4 5 6; do truncate -s ${n}00K f; echo $n >>f; done; truncate -s 1M f";
    let dense = open(&made_by(&format!("{fill}; tar cf out f")), "x").unwrap();
    let pax = ["0.0", "0.1", "1.0"].map(|version| format!("-S --format=pax --sparse-version={version}"));
    for options in pax.iter().map(String::as_str).chain(["-S --format=gnu", "-I 'xz -T2 --block-size=64KiB'"]) {
        assert_eq!(open(&made_by(&format!("{fill}; tar {options} -cf out f")), "x").as_ref(), Ok(&dense), "{options}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn damage_never_panics(zip: bool, place: prop::sample::Index, byte: u8) {
        let mut bytes = if zip { make::zip(SDK) } else { make::deb("Package: p\n", SDK) };
        *place.get_mut(&mut bytes) = byte;
        if let Err(error) = open(&bytes, "x") {
            prop_assert!(error.contains("\nhint: "), "{}", error);
        }
    }
}

#[test]
fn a_zip_that_is_too_large_for_memory_gives_the_same_files() {
    let zip =
        python_zip("z.writestr('large', 'a' * (65 << 20))\nfor n in range(99): z.writestr(str(n), str(n) * 9999)");
    let tree = open(&zip, "x").unwrap();
    assert_eq!(tree.get("large"), Some(&file(&"a".repeat(65 << 20))));
    assert!((0..99).all(|n: u8| tree.get(n.to_string()) == Some(&file(&n.to_string().repeat(9999)))));
}
