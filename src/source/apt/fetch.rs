//! Fetching pinned debs: unpacked and merged for a source, or whole for dpkg.
//!
//! Each deb is a download of its own, named by its hash alone, so pins and repositories share it.

use std::io::Read;
use std::sync::OnceLock;

use super::merge::Merge;
use super::relation::is_package_name;
use super::servers::Servers;
use super::{AptError, links};
use crate::archive;
use crate::digest::{Algorithm, ChecksumReader, Fields};
use crate::net::{DOWNLOADS, NetError};
use crate::parallel;
use crate::report::{Progress, ProgressReader, Unit, count};
use crate::source::apt::AptSource;
use crate::source::{AptPin, DebPin, Download, Fetcher, Pinned, Repository};
use crate::store::{Import, Need, StoreError, StoredTree};
use crate::tree::{Entry, Mode, Tree, TreePath};

/// The two directories of an unpacked deb's tree.
const PAYLOAD: &str = "payload";
const CONTROL: &str = "control";

/// The packages' files, merged. No script runs.
pub fn fetch(fetcher: &Fetcher<'_>, source: &AptSource, pin: &AptPin) -> Result<StoredTree, AptError> {
    let debs = Downloads::new(fetcher, Some(&source.repository), pin).download_all(Form::Unpacked)?;
    let mut merge = Merge::new(fetcher);
    for (deb, tree) in pin.packages.iter().zip(&debs) {
        merge.add(deb, payload(tree), &tree.subtree(&constant(CONTROL)))?;
    }
    *fetcher.omissions.lock() = merge.omissions(pin)?;
    if source.scripted_links {
        let scripted = debs.iter().map(|deb| archive::scripted_links(fetcher.store, &deb.subtree(&constant(CONTROL))));
        links::make(&mut merge.tree, &scripted.collect::<Result<Vec<_>, _>>()?.concat());
    }
    Ok(fetcher.store.import()?.commit(merge.tree)?)
}

/// The debs of a root's pin as they are, each under its [`deb_file_name`]. `repository` is the one
/// that the pin was made with.
pub fn fetch_debs(
    fetcher: &Fetcher<'_>,
    repository: Option<&Repository>,
    pin: &AptPin,
) -> Result<StoredTree, AptError> {
    let debs = Downloads::new(fetcher, repository, pin).download_all(Form::Whole)?;
    let mut all = Tree::default();
    for (deb, tree) in pin.packages.iter().zip(&debs) {
        for (_, file) in tree.files() {
            let named = TreePath::new(&deb_file_name(deb)).and_then(|path| all.insert(path, Entry::File(*file)));
            named.map_err(StoreError::from)?;
        }
    }
    Ok(fetcher.store.import()?.commit(all)?)
}

pub fn deb_file_name(deb: &DebPin) -> String {
    format!("{}.deb", deb.name)
}

/// The files of an unpacked deb.
pub(super) fn payload(unpacked: &Tree) -> Tree {
    unpacked.subtree(&constant(PAYLOAD))
}

fn constant(path: &'static str) -> TreePath {
    TreePath::new(path).expect("the constants are plain names")
}

/// Makes something of a deb's bytes and its URL.
type Consume<'a, T> = &'a dyn Fn(&mut (dyn Read + Send), &str) -> Result<T, AptError>;

#[derive(Clone, Copy)]
pub(super) enum Form {
    Unpacked,
    Whole,
}

/// The downloads of a pin's debs.
pub(super) struct Downloads<'a> {
    pub fetcher: &'a Fetcher<'a>,
    pin: &'a AptPin,
    pub servers: Servers<'a>,
    /// One for all the debs, begun by the first that has to be fetched.
    progress: OnceLock<Box<dyn Progress>>,
}

impl<'a> Downloads<'a> {
    pub fn new(fetcher: &'a Fetcher<'a>, repository: Option<&'a Repository>, pin: &'a AptPin) -> Self {
        Self { fetcher, pin, servers: Servers::new(fetcher, repository, pin), progress: OnceLock::new() }
    }

    /// In the pin's order. The largest start first, so that none is left to finish alone.
    fn download_all(&self, form: Form) -> Result<Vec<StoredTree>, AptError> {
        let bytes = self.missing_sizes(form).into_iter().fold(0, u64::saturating_add);
        let is_whole = matches!(form, Form::Whole);
        let need = if is_whole { bytes.into() } else { Need::compressed(bytes) };
        // A deb that is unpacked takes a room of its own, once its Installed-Size is read.
        let _room = is_whole.then_some(self.fetcher.store.require_room(self.pin.label(), need)?);
        let mut queue: Vec<_> = self.pin.packages.iter().enumerate().collect();
        queue.sort_by_key(|(_, deb)| std::cmp::Reverse(deb.size));
        let mut trees =
            parallel::try_map(&queue, DOWNLOADS, |&(place, deb)| self.download(deb, form).map(|it| (place, it)))?;
        trees.sort_by_key(|(place, _)| *place);
        Ok(trees.into_iter().map(|(_, tree)| tree).collect())
    }

    pub fn download(&self, deb: &DebPin, form: Form) -> Result<StoredTree, AptError> {
        check_pin(deb)?;
        self.fetcher.download(&self.download_of(deb, form), |import| {
            let progress = self.progress.get_or_init(|| self.start_progress(form));
            self.read(deb, &**progress, &|input, url| store(import, input, url, form))
        })
    }

    /// What `consume` makes of the deb, if it proves to be the pinned one.
    pub fn read<T>(&self, deb: &DebPin, progress: &dyn Progress, consume: Consume<'_, T>) -> Result<T, AptError> {
        self.servers.get(deb, &|url, input| {
            // One byte more than is due shows that the file is another, without reading all of it.
            let mut input = ProgressReader::new(input, progress).take(deb.size.saturating_add(1));
            let mut hashed = ChecksumReader::new(&mut input, [deb.hash.algorithm()]);
            let consumed = consume(&mut hashed, &url);
            let found = hashed.finish().map_err(NetError::from_read)?.remove(0);
            if found == deb.hash {
                return consumed;
            }
            let found = if input.limit() == 0 { format!("more than {} bytes", deb.size) } else { found.to_string() };
            Err(AptError::ChangedDeb { url, locked: deb.hash.clone(), found })
        })
    }

    pub fn download_of(&self, deb: &DebPin, form: Form) -> Download {
        let kind = match form {
            Form::Unpacked => "unpacked deb",
            Form::Whole => "deb",
        };
        Download {
            name: format!("{} {}", deb.name, deb.version),
            fields: Fields::default().with(kind, &deb.hash),
            redistributable: self.pin.url.is_none() && deb.url.is_none(),
        }
    }

    fn missing_sizes(&self, form: Form) -> Vec<u64> {
        let is_stored = |deb| matches!(self.fetcher.store.record(self.download_of(deb, form).key()), Ok(Some(_)));
        self.pin.packages.iter().filter(|deb| !is_stored(*deb)).map(|deb| deb.size).collect()
    }

    fn start_progress(&self, form: Form) -> Box<dyn Progress> {
        let sizes = self.missing_sizes(form);
        let subject = format!("{} ({})", self.pin.label(), count(sizes.len(), "package"));
        let progress = self.fetcher.reporter.start("Fetching", &subject, Unit::Bytes);
        progress.set_total(sizes.into_iter().fold(0, u64::saturating_add));
        progress
    }
}

pub(super) fn check_pin(deb: &DebPin) -> Result<(), AptError> {
    let is_bad =
        !is_package_name(&deb.name) || TreePath::new(&deb.file).is_err() || deb.hash.algorithm() == Algorithm::Sha1;
    if is_bad { Err(AptError::BadPin(deb.name.clone())) } else { Ok(()) }
}

fn store(import: &Import<'_>, input: impl Read + Send, url: &str, form: Form) -> Result<Tree, AptError> {
    let mut tree = Tree::default();
    let placed = match form {
        Form::Whole => tree.insert(constant("deb"), Entry::File(import.add(input, Mode::Plain)?)),
        Form::Unpacked => {
            let deb = archive::unpack(import, input, url)?;
            if deb.format != archive::Format::Deb {
                return Err(AptError::Malformed { url: url.to_owned(), why: "it is not a deb".to_owned() });
            }
            tree.graft(&constant(PAYLOAD), &deb.tree).and_then(|()| tree.graft(&constant(CONTROL), &deb.control))
        }
    };
    placed.map_err(StoreError::from)?;
    Ok(tree)
}
