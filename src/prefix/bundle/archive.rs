//! A tree as an archive with one top directory. The same tree and name give the same bytes.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use super::BundleError;
use crate::store::{Contents, FIXED_MTIME, hand_over};
use crate::tree::{Entry, Mode, Tree};

#[derive(Clone, Copy)]
enum Kind {
    Tar,
    TarGzip,
    TarZstd,
    Zip,
}

const ENDINGS: [(&str, Kind); 5] = [
    (".tar", Kind::Tar),
    (".tar.gz", Kind::TarGzip),
    (".tgz", Kind::TarGzip),
    (".tar.zst", Kind::TarZstd),
    (".zip", Kind::Zip),
];

/// The extensions of archives, packages and compressed files. Any other may be a directory's, as in `app-1.2`.
const ARCHIVES: &str = "7z aar apk appimage br bz2 cab conda cpio deb dmg gz iso jar lz lz4 lzma msi nupkg rar rpm \
    squashfs tar tbz tbz2 tgz tlz txz tzst war whl xz z zip zst zstd";

/// Refuses a name that promises an archive which forge does not write.
pub fn check_output(path: &Path) -> Result<(), BundleError> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let Some((stem, extension)) = name.rsplit_once('.').filter(|_| Format::of(path).is_none()) else { return Ok(()) };
    let ending = match stem.ends_with(".tar") {
        true => format!(".tar.{extension}"),
        false if ARCHIVES.split(' ').any(|it| it == extension) => format!(".{extension}"),
        false => return Ok(()),
    };
    Err(BundleError::UnknownArchive { path: path.to_owned(), ending })
}

pub(super) struct Format<'a> {
    kind: Kind,
    /// The archive's name, less its ending.
    top: &'a str,
}

impl<'a> Format<'a> {
    pub fn of(path: &'a Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        ENDINGS.into_iter().find_map(|(ending, kind)| {
            let (top, own) = name.split_at_checked(name.len().checked_sub(ending.len())?)?;
            (own.eq_ignore_ascii_case(ending) && !top.is_empty()).then_some(Self { kind, top })
        })
    }

    /// An archive that is there already is replaced only by a whole one.
    pub fn write(&self, contents: &dyn Contents, tree: &Tree, path: &Path) -> io::Result<()> {
        let draft = tempfile::TempPath::try_from_path(path.with_added_extension("partial"))?;
        let file = BufWriter::new(fs_err::File::create(&draft)?);
        hand_over(&draft);
        let mut file = match self.kind {
            Kind::Tar => self.tar(contents, tree, file)?,
            Kind::TarGzip => self
                .tar(contents, tree, flate2::write::GzEncoder::new(file, flate2::Compression::default()))?
                .finish()?,
            Kind::TarZstd => self.tar(contents, tree, zstd::Encoder::new(file, 0)?)?.finish()?,
            Kind::Zip => self.zip(contents, tree, file)?,
        };
        file.flush()?;
        drop(file);
        fs_err::rename(&draft, path)
    }

    fn entries<'t>(&self, tree: &'t Tree) -> impl Iterator<Item = (String, &'t Entry)> {
        let inside = tree.iter().map(|(path, entry)| (format!("{}/{path}", self.top), entry));
        std::iter::once((self.top.to_owned(), &Entry::Directory)).chain(inside)
    }

    fn tar<W: Write>(&self, contents: &dyn Contents, tree: &Tree, output: W) -> io::Result<W> {
        let mut archive = tar::Builder::new(output);
        for (name, entry) in self.entries(tree) {
            let mut header = tar::Header::new_gnu();
            header.set_mtime(FIXED_MTIME);
            header.set_uid(0);
            header.set_gid(0);
            header.set_mode(permissions(entry));
            header.set_size(entry.as_file().map_or(0, |file| file.size));
            match entry {
                Entry::File(file) => {
                    archive.append_data(&mut header, name, fs_err::File::open(contents.path_of(file))?)?
                }
                Entry::Directory => {
                    header.set_entry_type(tar::EntryType::Directory);
                    archive.append_data(&mut header, name, io::empty())?;
                }
                Entry::Symlink(target) => {
                    header.set_entry_type(tar::EntryType::Symlink);
                    archive.append_link(&mut header, name, target)?;
                }
            }
        }
        archive.into_inner()
    }

    fn zip<W: Write + io::Seek>(&self, contents: &dyn Contents, tree: &Tree, output: W) -> io::Result<W> {
        let mut archive = zip::ZipWriter::new(output);
        for (name, entry) in self.entries(tree) {
            let options = zip::write::SimpleFileOptions::default()
                .last_modified_time(zip::DateTime::default())
                .unix_permissions(permissions(entry));
            match entry {
                Entry::Directory => archive.add_directory(name, options)?,
                Entry::Symlink(target) => archive.add_symlink(name, target, options)?,
                Entry::File(file) => {
                    archive.start_file(name, options.large_file(file.size >= 1 << 31))?;
                    io::copy(&mut fs_err::File::open(contents.path_of(file))?, &mut archive)?;
                }
            }
        }
        Ok(archive.finish()?)
    }
}

fn permissions(entry: &Entry) -> u32 {
    if entry.as_file().is_some_and(|file| file.mode == Mode::Plain) { 0o644 } else { 0o755 }
}
