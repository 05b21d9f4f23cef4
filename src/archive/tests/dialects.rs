//! What the formats' specifications, or the usual tools, allow besides the usual spelling.

use ::tar::{EntryType, Header};

use super::*;

/// A tar of `lines`, with its first header changed.
fn edited_tar(lines: &[&str], edit: impl FnOnce(&mut Header)) -> Vec<u8> {
    let mut bytes = make::tar(lines);
    let mut header = Header::from_byte_slice(&bytes[..512]).clone();
    edit(&mut header);
    header.set_cksum();
    bytes[..512].copy_from_slice(header.as_bytes());
    bytes
}

#[test]
fn blank_fields_of_a_tar_header_read_as_in_gnu_tar() {
    let sizeless = edited_tar(&["a", "b = x"], |header| header.as_old_mut().size.fill(0));
    assert_eq!(open(&sizeless, "x"), Ok(tree(&["a", "b = x"])));
    let versionless = edited_tar(&["a = x"], |header| {
        header.as_mut_bytes()[257..265].copy_from_slice(b"ustar\0\0\0");
        header.as_mut_bytes()[345..348].copy_from_slice(b"top");
    });
    assert_eq!(open(&versionless, "x"), Ok(tree(&["top/a = x"])));
}

#[test]
fn an_unknown_tar_type_is_a_file() {
    let typed = |kind| edited_tar(&["a = x", "b"], |header| header.set_entry_type(EntryType::new(kind)));
    assert_eq!(open(&typed(b'Q'), "x"), Ok(tree(&["a = x", "b"])));
    assert_eq!(open(&typed(b'A'), "x"), Ok(tree(&["b"])));
    assert_refused(&typed(b'M'), "`a` is continued from another volume");
}

#[test]
fn zeros_may_follow_any_compressed_stream_and_nothing_else_may() {
    for packing in &Packing::ALL[1..] {
        let padded = |part| [packing.compress(part), vec![0; 1000]].concat();
        let bytes: Vec<_> = make::tar(SDK).chunks(700).flat_map(padded).collect();
        assert_eq!(open(&bytes, "x"), Ok(tree(SDK)), "{packing:?}");
        assert_refused(&[&bytes[..], b"these are no compressed data"].concat(), "damaged");
    }
}

#[test]
fn a_zstd_window_is_taken_up_to_the_limit_which_is_named() {
    let with_window = |log: u8| {
        let mut bytes = Packing::Zstd.compress(&make::tar(SDK));
        bytes[5] = (log - 10) << 3;
        bytes
    };
    assert_eq!(open(&with_window(30), "x"), Ok(tree(SDK)));
    assert_refused(&with_window(31), "a window of more than 1 GiB");
}

#[test]
#[ignore = "needs dpkg-deb; run scripts/test"]
fn a_deb_may_have_absolute_names_and_lack_its_last_padding() {
    let mut data = Packing::Gzip.compress(&make::tar(&["/opt/", "/opt/a = x"]));
    data.resize(data.len() | 1, 0);
    let control = make::tar(&["./control = Package: p\n"]);
    let mut deb = make::ar(&[("debian-binary", b"2.0\n"), ("control.tar", &control), ("data.tar.gz", &data)]);
    assert_eq!(deb.pop(), Some(b'\n'));
    let directory = tempfile::tempdir().unwrap();
    fs_err::write(directory.path().join("p.deb"), &deb).unwrap();
    assert_eq!(bash(directory.path(), "dpkg-deb -x p.deb out; cat out/opt/a"), "x");
    assert_eq!(open(&deb, "x"), Ok(tree(&["opt/a = x"])));
}

#[test]
fn a_zip_may_begin_with_the_mark_of_a_split_that_was_not_needed() {
    assert_eq!(open(&[&b"PK00"[..], &make::zip(SDK)].concat(), "x"), Ok(tree(SDK)));
}

#[test]
#[ignore = "needs python3; run scripts/test"]
fn no_file_of_a_zip_is_lost_to_its_mode() {
    let zip = python_zip(
        "for n, d in [('pipe', ''), ('full', 'x'), ('empty', '')]: z.writestr(n, d)\n\
         for i, m in zip(z.infolist(), [0o10644, 0o40644, 0o40755]): i.external_attr = m << 16",
    );
    assert_eq!(open(&zip, "x"), Ok(tree(&["pipe", "full = x", "empty/"])));
}

#[test]
#[ignore = "needs python3; run scripts/test"]
fn a_zip_s_name_comes_from_its_unicode_field_or_from_code_page_437() {
    let mut zip = python_zip(
        "import zlib\n\
         i = ZipInfo('_'); i.extra = struct.pack('<HHBI', 0x7075, 7, 1, zlib.crc32(b'_')) + b'\\xc3\\x9f'\n\
         z.writestr(i, ''); z.writestr('cafe', '')",
    );
    for at in memchr::memmem::find_iter(&zip, b"cafe").collect::<Vec<_>>() {
        zip[at + 3] = 0x82;
    }
    assert_eq!(open(&zip, "x"), Ok(tree(&["ß", "café"])));
}
