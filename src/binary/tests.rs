use std::io::{Cursor, Write};
use std::sync::LazyLock;

use proptest::prelude::*;

use super::*;
use crate::support::material::bash;
use crate::tree::tests::seeded;

/// An offload bundle with four bytes of code for each target.
pub fn bundle(targets: &[&str]) -> Vec<u8> {
    let ids = targets.iter().map(|target| format!("hipv4-amdgcn-amd-amdhsa--{target}"));
    let ids: Vec<_> = ["host-x86_64-unknown-linux--".to_owned()].into_iter().chain(ids).collect();
    let mut bytes = [amd::BUNDLE, &(ids.len() as u64).to_le_bytes()].concat();
    for id in ids {
        bytes.extend([1024, 4, id.len() as u64].map(u64::to_le_bytes).concat());
        bytes.extend(id.bytes());
    }
    bytes.resize(1028, 0);
    bytes
}

fn compressed(version: u8, method: u8, bundle: &[u8]) -> Vec<u8> {
    let mut zlib = flate2::write::ZlibEncoder::new(vec![], Default::default());
    zlib.write_all(bundle).unwrap();
    let body = if method == 0 { zlib.finish().unwrap() } else { zstd::encode_all(bundle, 1).unwrap() };
    let header = [20, 24, 32][usize::from(version) - 1];
    let mut bytes = [&b"CCOB"[..], &[version, 0, method, 0], &((header + body.len()) as u64).to_le_bytes()].concat();
    bytes.resize(header, 0);
    [bytes, body].concat()
}

fn fat_binary(kind: u8, number: u8) -> Vec<u8> {
    let mut bytes = [cuda::FAT_BINARY, &[16, 0, 64]].concat();
    bytes.resize(80, 0);
    (bytes[16], bytes[20], bytes[44]) = (kind, 64, number);
    bytes
}

/// A library with versions, a run path and GPU code of every form, and the same as a static archive.
static SAMPLES: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
    let directory = tempfile::tempdir().unwrap();
    let hip = [
        compressed(1, 0, &bundle(&["gfx900"])),
        compressed(2, 1, &bundle(&["gfx1030"])),
        vec![0; 4000],
        bundle(&["gfx90a:xnack-", "gfx11-generic"]),
        compressed(3, 1, &bundle(&["gfx1201"])),
    ];
    fs_err::write(directory.path().join("hip"), hip.concat()).unwrap();
    fs_err::write(directory.path().join("nv"), [fat_binary(2, 89), fat_binary(1, 90)].concat()).unwrap();
    bash(
        directory.path(),
        r#"
        echo 'int puts(const char *); int f() { return puts(""); }' > a.c; echo 'A_1 { f; };' > versions
        echo 'asm(".section .hip_fatbin; .incbin \"hip\"; .section .nv_fatbin; .incbin \"nv\"; .text");' >> a.c
        cc -c -fPIC a.c; ar rcs a.a a.o
        cc -shared -s a.o -o a.so -Wl,-soname,liba.so.1,-rpath,'$ORIGIN:/x',--enable-new-dtags,--version-script=versions"#,
    );
    ["a.so", "a.a"].map(|name| fs_err::read(directory.path().join(name)).unwrap())
});

/// The compiler's flags for a library without padding.
pub const SMALL_LIBRARY: &str = "-shared -fPIC -s -nostartfiles -Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=16";

/// A DLL that imports `a.dll` at its start and on first use, with a fat binary in its only section.
fn dll() -> Vec<u8> {
    let mut bytes = vec![0; 512];
    let words = |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
    for (at, part) in [
        (0, b"MZ".to_vec()),
        (60, b"\x40\0\0\0PE\0\0\x64\x86\x01".to_vec()),
        (84, b"\xf0\0\0\x20\x0b\x02".to_vec()),
        (208, words(&[0x1000])),
        (304, words(&[0x1028])),
        (328, [b".nv_fatb".to_vec(), words(&[208, 0x1000, 208, 384])].concat()),
        (384 + 12, words(&[0x1070])),
        (384 + 44, words(&[0x1070])),
        (384 + 112, b"a.dll".to_vec()),
    ] {
        bytes[at..at + part.len()].copy_from_slice(&part);
    }
    [bytes, fat_binary(2, 89)].concat()
}

/// One small file of each kind that is read.
pub fn small_samples() -> Vec<Vec<u8>> {
    let directory = tempfile::tempdir().unwrap();
    let script = r#"
        echo 'int puts(const char *); int f() { return puts(""); }' > a.c; echo 'A_1 { f; };' > versions
        echo 'asm(".section .nv.compat; .byte 2, 9, 1; .section .interp, \"a\"; .asciz \"/ld\"; .text");' >> a.c
        cc a.c -o a.so -Wl,-soname,a,-rpath,/x,--build-id,--version-script=versions"#;
    bash(directory.path(), &format!("{script} {SMALL_LIBRARY}"));
    let library = fs_err::read(directory.path().join("a.so")).unwrap();
    let for_machine = |machine: u8| [&library[..18], &[machine], &library[19..]].concat();
    let mut samples = vec![for_machine(190), for_machine(224), dll(), fat_binary(1, 90), bundle(&["gfx90a:xnack-"])];
    samples.extend([(1, 0), (2, 1), (3, 1)].map(|(version, method)| compressed(version, method, &bundle(&["gfx900"]))));
    samples.extend([SAMPLES[1].clone(), library]);
    samples
}

#[test]
fn a_cubin_with_no_kernel_is_no_gpu_code() {
    for (cubin, targets) in [(&b"\x7fELF.symtab\0.nv.callgraph"[..], 0), (b"\x7fELF.symtab\0.text.kernel", 1)] {
        for mut payload in [cubin.to_vec(), zstd::encode_all(cubin, 1).unwrap()] {
            payload.resize(64, 0);
            let mut bytes = fat_binary(2, 75);
            (bytes[8], bytes[24]) = (128, 64);
            assert_eq!(gpu_code(Cursor::new([bytes, payload].concat())).unwrap().len(), targets);
        }
    }
}

#[test]
fn a_dlls_imports_and_gpu_code_are_read() {
    let imports = [false, true].map(|delayed| PeImport { name: "a.dll".into(), delayed }).into();
    assert_eq!(Pe::read(Cursor::new(dll())).unwrap(), Some(Pe { machine: 0x8664, is_dll: true, imports }));
    assert_eq!(gpu_code(Cursor::new(dll())).unwrap().first().unwrap().target, "sm_89");
}

/// Relocation writes there.
#[test]
fn a_section_that_ends_outside_the_file_holds_no_build_id() {
    let mut library = small_samples().pop().unwrap();
    let id = untied_build_id(Cursor::new(&library)).unwrap().unwrap();
    let place = [id.start - 16, id.end - id.start + 16].map(u64::to_le_bytes).concat();
    let (header, outside) = (memchr::memmem::rfind(&library, &place).unwrap(), library.len() as u64 - 20);
    library[header..header + 8].copy_from_slice(&outside.to_le_bytes());
    assert_eq!(untied_build_id(Cursor::new(&library)).unwrap(), None);
}

#[test]
fn a_file_whose_strings_lie_outside_it_has_no_facts() {
    let header: &[u64] = &[0x0001_0102_464c_457f, 0, 0x0001_003e_0003, 0, 64, 0, 0x0038_0040_0000_0000, 3];
    let segments: &[u64] = &[1, 0, 0, 0, 512, 0, 0, 1, u64::MAX, 4096, 0, 1, 0, 0, 2, 232, 0, 0, 32, 0, 0];
    // The strings are in the second segment, and the one needed library is named by their second byte.
    let dynamic: &[u64] = &[5, 4096, 0x6fff_fffe, 264, 1 << 32, 0];
    let bytes: Vec<u8> = [header, segments, dynamic].concat().into_iter().flat_map(u64::to_le_bytes).collect();
    assert_eq!(Elf::read(Cursor::new(bytes)).unwrap(), None);
}

#[test]
fn a_librarys_facts_are_those_it_was_linked_with() {
    let elf = Elf::read(Cursor::new(&SAMPLES[0])).unwrap().unwrap();
    assert_eq!((elf.soname.as_deref(), &elf.interpreter, &elf.rpath), (Some("liba.so.1"), &None, &None));
    assert_eq!(elf.run_path().collect::<Vec<_>>(), ["$ORIGIN", "/x"]);
    assert_eq!(elf.needed, ["libc.so.6"]);
    assert!(elf.needed_versions["libc.so.6"].iter().any(|version| version.starts_with("GLIBC_2.")));
    assert!(elf.defined_versions.contains("A_1"));
}

#[test]
fn every_container_in_a_section_is_read() {
    for sample in &*SAMPLES {
        let targets: Vec<_> = gpu_code(Cursor::new(sample)).unwrap().into_iter().map(|code| code.target).collect();
        assert_eq!(targets, ["sm_89", "compute_90", "gfx1030", "gfx11-generic", "gfx1201", "gfx900", "gfx90a:xnack-"]);
    }
}

#[test]
fn a_code_object_names_its_processor_and_features() {
    for (abi, flags, target) in [
        (2, 0x037, "gfx1031"),
        (2, 0xe3f, "gfx90a:sramecc+:xnack-"),
        (3, 0x54c, "gfx942"),
        (1, 0x12f, "gfx906:xnack+"),
        (4, 0x100_005f, "gfx9-4-generic"),
        (4, 0x0fe, "amdgcn-0xfe"),
    ] {
        assert_eq!(amd::code_object(abi, flags).target, target);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 512, ..seeded() })]

    #[test]
    fn a_damaged_file_is_never_an_error(
        sample in 0..2_usize,
        damage in prop::collection::vec((0..3_usize, 0..1600_usize, prop_oneof![Just(0), Just(u64::MAX), any::<u64>()]), 1..12),
        cut in prop::option::weighted(0.2, any::<prop::sample::Index>()),
    ) {
        let mut bytes = SAMPLES[sample].clone();
        let code = memchr::memmem::find(&bytes, b"CCOB").unwrap();
        for (part, at, value) in damage {
            let at = [at, code + at * 4, bytes.len() - 8 - at][part].min(bytes.len() - 8);
            bytes[at..at + 8].copy_from_slice(&value.to_le_bytes());
        }
        bytes.truncate(cut.map_or(bytes.len(), |cut| cut.index(bytes.len())));
        prop_assert!(Elf::read(Cursor::new(&bytes)).is_ok() && gpu_code(Cursor::new(&bytes)).is_ok());
        if bytes.len() > 200 {
            bytes[..2].copy_from_slice(b"MZ");
            bytes[60..68].copy_from_slice(b"\x40\0\0\0PE\0\0");
            prop_assert!(Pe::read(Cursor::new(&bytes)).is_ok() && gpu_code(Cursor::new(&bytes)).is_ok());
        }
    }
}
