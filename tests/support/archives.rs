//! Tars, zips and debs, built in memory from lines such as these:
//!
//! ```text
//! lib/                    a directory
//! lib/a.so                an empty file
//! lib/b.so = contents     a file
//! bin/run* = contents     an executable file
//! lib64 -> lib            a symlink
//! bin/cc => bin/gcc       a hard link (tars only)
//! ```
//!
//! Names are written as given, so a test can make an archive that forge must refuse.

use std::io::{Cursor, Write};

use tar::EntryType;

/// One entry, for contents that a line cannot hold.
#[derive(Clone, Debug)]
pub struct Item {
    pub name: String,
    pub kind: EntryType,
    pub mode: u32,
    /// A file's contents, or a link's target.
    pub bytes: Vec<u8>,
}

impl Item {
    /// A name that ends in `*` makes an executable.
    pub fn file(name: &str, bytes: impl Into<Vec<u8>>) -> Self {
        let (name, mode) = name.strip_suffix('*').map_or((name, 0o644), |name| (name, 0o755));
        Self { name: name.to_owned(), kind: EntryType::Regular, mode, bytes: bytes.into() }
    }

    pub fn parse(line: &str) -> Self {
        let other = |name, kind, target: &str| Self { kind, mode: 0o755, ..Self::file(name, target) };
        match (line.split_once(" = "), line.split_once(" -> "), line.split_once(" => ")) {
            (Some((name, contents)), ..) => Self::file(name, contents),
            (_, Some((name, target)), _) => other(name, EntryType::Symlink, target),
            (.., Some((name, target))) => other(name, EntryType::Link, target),
            _ if line.ends_with('/') => other(line, EntryType::Directory, ""),
            _ => Self::file(line, ""),
        }
    }
}

pub fn items(lines: &[&str]) -> Vec<Item> {
    lines.iter().map(|line| Item::parse(line)).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Gzip,
    Xz,
    Zstd,
    Bzip2,
}

impl Compression {
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Xz, Self::Zstd, Self::Bzip2];

    pub fn extension(self) -> &'static str {
        ["", ".gz", ".xz", ".zst", ".bz2"][self as usize]
    }

    pub fn compress(self, bytes: &[u8]) -> Vec<u8> {
        let mut encoder: Box<dyn std::io::Read> = match self {
            Self::None => Box::new(bytes),
            Self::Gzip => Box::new(flate2::read::GzEncoder::new(bytes, flate2::Compression::fast())),
            Self::Xz => Box::new(liblzma::read::XzEncoder::new(bytes, 0)),
            Self::Zstd => {
                let mut encoder = zstd::stream::read::Encoder::new(bytes, 1).unwrap();
                encoder.include_checksum(true).unwrap();
                Box::new(encoder)
            }
            Self::Bzip2 => Box::new(bzip2::read::BzEncoder::new(bytes, bzip2::Compression::fast())),
        };
        let mut compressed = vec![];
        encoder.read_to_end(&mut compressed).unwrap();
        compressed
    }
}

pub fn tar(lines: &[&str]) -> Vec<u8> {
    tar_of(&items(lines))
}

pub fn tar_gz(lines: &[&str]) -> Vec<u8> {
    Compression::Gzip.compress(&tar(lines))
}

pub fn tar_of(items: &[Item]) -> Vec<u8> {
    let mut builder = tar::Builder::new(vec![]);
    let mut append = |kind, mode, name: &[u8], link: &[u8], data: &[u8]| {
        let mut header = tar::Header::new_gnu();
        let fields = header.as_old_mut();
        fields.name.iter_mut().zip(name).chain(fields.linkname.iter_mut().zip(link)).for_each(|(to, from)| *to = *from);
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_size(data.len() as u64);
        header.set_cksum();
        builder.append(&header, data).unwrap();
    };
    for Item { name, kind, mode, bytes } in items {
        let is_link = matches!(kind, EntryType::Symlink | EntryType::Link);
        let (link, data): (&[u8], &[u8]) = if is_link { (bytes, &[]) } else { (&[], bytes) };
        for (extension, text) in [(EntryType::GNULongName, name.as_bytes()), (EntryType::GNULongLink, link)] {
            if text.len() > 100 {
                append(extension, 0o644, b"././@LongLink", b"", &[text, b"\0"].concat());
            }
        }
        append(*kind, *mode, name.as_bytes(), link, data);
    }
    builder.into_inner().unwrap()
}

pub fn zip(lines: &[&str]) -> Vec<u8> {
    zip_of(&items(lines), 6)
}

/// Deflates at `level`, from 1 to 9.
pub fn zip_of(items: &[Item], level: i64) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(vec![]));
    for Item { name, kind, mode, bytes } in items {
        let options = zip::write::SimpleFileOptions::default().unix_permissions(*mode);
        match kind {
            EntryType::Directory => writer.add_directory(name, options).unwrap(),
            EntryType::Symlink => writer.add_symlink(name, str::from_utf8(bytes).unwrap(), options).unwrap(),
            EntryType::Regular => {
                let options = options.compression_method(zip::CompressionMethod::Deflated);
                writer.start_file(name, options.compression_level(Some(level))).unwrap();
                writer.write_all(bytes).unwrap();
            }
            other => panic!("a zip holds no {other:?}"),
        }
    }
    writer.finish().unwrap().into_inner()
}

/// A deb from its `control` file's text and its payload.
pub fn deb(control: &str, payload: &[&str]) -> Vec<u8> {
    deb_of(&[Item::file("./control", control)], &items(payload), Compression::Gzip)
}

pub fn deb_of(control: &[Item], payload: &[Item], compression: Compression) -> Vec<u8> {
    let extension = compression.extension();
    ar(&[
        ("debian-binary", b"2.0\n"),
        (&format!("control.tar{extension}"), &compression.compress(&tar_of(control))),
        (&format!("data.tar{extension}"), &compression.compress(&tar_of(payload))),
    ])
}

pub fn ar(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut bytes = b"!<arch>\n".to_vec();
    for (name, data) in members {
        writeln!(bytes, "{name:<16}{:<12}{:<6}{:<6}{:<8}{:<10}`", 0, 0, 0, 100644, data.len()).unwrap();
        bytes.extend(*data);
        bytes.resize(bytes.len().next_multiple_of(2), b'\n');
    }
    bytes
}
