//! One file's way from the first address that serves it into the store, checked as it passes.
//!
//! A download's tree has one directory at its top, whose name says what it came from. So that
//! fact stays with the files, in the store and in every cache. A deb's control file lies beside it.

use std::io::Read;

use super::{Authority, Fetched, UrlError};
use crate::archive::{self, ArchiveError, Fault, Format};
use crate::digest::{Algorithm, Checksum, ChecksumReader, Fields};
use crate::net::{NetError, public_url};
use crate::report::{Message, ProgressReader, Unit, message};
use crate::source::{Download, Fetcher, Handling};
use crate::store::{Contents, Import, Need, StoreError};
use crate::tree::{Entry, File, Links, Mode, Tree, TreePath};

const CONTROL: &str = "control";
const DEB: &str = "deb";
const FILES: &str = "files";

pub(in crate::source) struct Transfer<'a> {
    /// At least one. The first names the download.
    pub urls: &'a [String],
    pub handling: Handling,
    /// The recipe's hashes. They are in the key, so an edited one is checked again.
    pub stated: &'a [Checksum],
    /// The hash that a source's own list gives, checked when pinning.
    pub listed: Option<&'a Checksum>,
}

/// What one address gave.
struct Received {
    tree: Tree,
    is_web_page: bool,
}

impl Transfer<'_> {
    /// Downloads the file to learn its SHA-256, and files its tree under that.
    pub fn pin(&self, fetcher: &Fetcher) -> Result<Checksum, UrlError> {
        let slot = fetcher.net.slot();
        let import = fetcher.store.import()?;
        let (tree, hash) = self.try_each(fetcher, &import, None)?;
        drop(slot);
        fetcher.file(&self.download(&hash), &import.commit(tree)?)?;
        Ok(hash)
    }

    pub fn fetch(&self, fetcher: &Fetcher, pinned: &Checksum) -> Result<Fetched, UrlError> {
        let fetch = |import: &Import| self.try_each(fetcher, import, Some(pinned)).map(|(tree, _)| tree);
        let download = self.download(pinned);
        let stored = fetcher.download(&download, fetch)?;
        fetcher.note_skipped_links(&download.name, &stored)?;
        let (name, links) = if stored.get(DEB).is_some() { (DEB, Links::Rooted) } else { (FILES, Links::Contained) };
        let control = stored.get(CONTROL).and_then(Entry::as_file).copied();
        Ok(Fetched { tree: stored.subtree(&top(name)), links, control })
    }

    fn download(&self, hash: &Checksum) -> Download {
        let mut fields =
            Fields::default().with("url", public_url(&self.urls[0])).with("handling", self.handling.name());
        fields.set("hash", hash);
        for stated in self.stated.iter().filter(|stated| *stated != hash) {
            fields.set(stated.algorithm().name(), stated.hex());
        }
        let name = self.file_name().map_or_else(|| public_url(&self.urls[0]), |name| name.to_string());
        Download { name, fields, redistributable: true }
    }

    fn file_name(&self) -> Option<TreePath> {
        let url = url::Url::parse(&self.urls[0]).ok()?;
        let name = percent_encoding::percent_decode_str(url.path_segments()?.next_back()?).decode_utf8().ok()?;
        TreePath::new(&name).ok().filter(|path| path.names().count() == 1)
    }

    fn try_each(
        &self,
        fetcher: &Fetcher,
        import: &Import,
        pinned: Option<&Checksum>,
    ) -> Result<(Tree, Checksum), UrlError> {
        let mut failures = Vec::<UrlError>::new();
        for url in self.urls {
            match self.try_one(fetcher, import, url, pinned) {
                Ok(outcome) => {
                    for failure in &failures {
                        fetcher.reporter.warn(&message!(
                            "used {}, as {}",
                            public_url(url),
                            Message::of(failure).text()
                        ));
                    }
                    return Ok(outcome);
                }
                // No other address can mend these.
                Err(error @ (UrlError::Store(_) | UrlError::Nameless(_))) => return Err(error),
                Err(error) => failures.push(error),
            }
        }
        Err(if failures.len() == 1 { failures.remove(0) } else { UrlError::Alternates(failures) })
    }

    /// The tree, and the file's hash in the pin's algorithm.
    fn try_one(
        &self,
        fetcher: &Fetcher,
        import: &Import,
        url: &str,
        pinned: Option<&Checksum>,
    ) -> Result<(Tree, Checksum), UrlError> {
        let _turn = fetcher.net.local_slot(url);
        let body = fetcher.net.open(url)?;
        let url = public_url(url);
        let name = self.file_name().map_or_else(|| url.clone(), |name| name.to_string());
        let progress = fetcher.reporter.start("Fetching", &name, Unit::Bytes);
        body.length().inspect(|length| progress.set_total(*length));
        let is_compressed = self.handling == Handling::Unpack && !name.ends_with(".tar");
        let need = body.length().map_or_else(Need::default, if is_compressed { Need::compressed } else { Need::from });
        // By the archive's name, under which a zip or a deb gives a better figure.
        let _room = fetcher.store.require_room(public_url(&self.urls[0]), need)?;
        let stated = self.stated.iter().rev().map(|hash| (hash, Authority::Recipe));
        let expected: Vec<_> = stated
            .chain(self.listed.map(|hash| (hash, Authority::List)))
            .chain(pinned.map(|hash| (hash, Authority::Lockfile)))
            .collect();
        let mut algorithms = vec![pinned.map_or(Algorithm::Sha256, Checksum::algorithm)];
        for (hash, _) in &expected {
            if !algorithms.contains(&hash.algorithm()) {
                algorithms.push(hash.algorithm());
            }
        }
        let mut reader = ChecksumReader::new(ProgressReader::new(body, &*progress), algorithms);
        let received = match self.receive(import, &mut reader, &url) {
            // Damage is better told as the wrong hash that it most likely has. A web page is not.
            Err(UrlError::Archive(error)) if !expected.is_empty() && !matches!(error.fault, Fault::Html) => Err(error),
            other => Ok(other?),
        };
        let mut found = reader.finish().map_err(NetError::from_read)?;
        let mismatch = expected.iter().find_map(|&(expected, authority)| {
            let found = found.iter().find(|found| found.algorithm() == expected.algorithm() && *found != expected)?;
            Some(UrlError::Mismatch { url: url.clone(), expected: expected.clone(), found: found.clone(), authority })
        });
        // A hash that matches vouches for the file, whatever it looks like.
        if received.as_ref().is_ok_and(|it| it.is_web_page) && (mismatch.is_some() || expected.is_empty()) {
            return Err(UrlError::Html(url));
        }
        mismatch.map_or(Ok(()), Err)?;
        let received = received.map_err(UrlError::Archive)?;
        Ok((received.tree, found.swap_remove(0)))
    }

    fn receive(&self, import: &Import, reader: impl Read + Send, url: &str) -> Result<Received, UrlError> {
        let mut tree = Tree::default();
        if self.handling == Handling::Unpack {
            // The first URL decides how names are read, so that every alternate gives one tree.
            let unpacked =
                archive::unpack(import, reader, &public_url(&self.urls[0])).map_err(|error| match error.fault {
                    Fault::Input(error) => NetError::from_read(error).into(),
                    Fault::Store(error) => error.into(),
                    fault => UrlError::Archive(ArchiveError { name: url.to_owned(), fault }),
                })?;
            let directory = top(if unpacked.format == Format::Deb { DEB } else { FILES });
            tree.graft(&directory, &unpacked.tree).map_err(StoreError::from)?;
            for name in [CONTROL, archive::POSTINST] {
                if let Some(file) = unpacked.control.follow_file(name, Links::Contained) {
                    tree.insert(top(name), Entry::File(*file)).map_err(StoreError::from)?;
                }
            }
            return Ok(Received { tree, is_web_page: false });
        }
        let name = self.file_name().ok_or_else(|| UrlError::Nameless(public_url(&self.urls[0])))?;
        let mode = if self.handling == Handling::KeepExecutable { Mode::Executable } else { Mode::Plain };
        let file = import.add(reader, mode).map_err(|error| match error {
            StoreError::Input(error) => UrlError::Net(NetError::from_read(error)),
            other => other.into(),
        })?;
        let is_web_page = !name.as_str().to_ascii_lowercase().contains(".htm") && is_html(import, &file)?;
        top(FILES).join(name).and_then(|path| tree.insert(path, Entry::File(file))).map_err(StoreError::from)?;
        Ok(Received { tree, is_web_page })
    }
}

fn top(name: &str) -> TreePath {
    TreePath::new(name).expect("a plain word is a path")
}

fn is_html(import: &Import, file: &File) -> Result<bool, StoreError> {
    let mut head = Vec::new();
    import.open(file)?.take(512).read_to_end(&mut head)?;
    let text = encoding_rs::UTF_8.decode(&head).0.trim_start().to_ascii_lowercase();
    Ok(text.starts_with("<!doctype html") || text.starts_with("<html"))
}
