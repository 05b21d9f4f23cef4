//! Taking only some files of a source that comes in parts: an image's layers, or a pin's debs.
//!
//! A part is still read to its end and checked against its pin, before any file of it is stored.
//! Files are known by their hashes, so whiteouts and links matter only in working out which are wanted.
//!
//! As in a whole download, a key's lock comes first, then a slot of the network, then the import.

mod listing;
mod trace;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

pub use trace::trace;

use super::{Download, Fetcher, Wish};
use crate::archive::{Member, Sieve};
use crate::digest::{Fields, Key};
use crate::net::DOWNLOADS;
use crate::parallel;
use crate::report::{AnyError, Message, Progress, Silent, Unit, count, message};
use crate::store::{Import, StoreError, StoredTree};
use crate::tree::{Entry, File, Links, Tree, TreePath};

/// One download of a source, which can be had without the others.
pub trait Part: Send + Sync {
    fn download(&self) -> Download;

    /// In bytes, as its origin holds it.
    fn size(&self) -> u64;

    /// Its members, with the whole download in the store.
    fn fetch(&self, progress: &dyn Progress) -> Result<Vec<Member>, AnyError>;

    /// Its members, with only the files that `sieve` keeps in `import`. It fails unless its bytes are the pinned ones.
    fn sift(&self, import: &Import, sieve: &Sieve, progress: &dyn Progress) -> Result<Vec<Member>, AnyError>;

    /// Asks its origin for it, with no login of the recipe's, and downloads next to nothing.
    fn probe(&self) -> Result<(), Message>;
}

/// In the order in which they are laid over each other.
pub type Parts<'a> = Vec<Box<dyn Part + 'a>>;

/// Which files are wanted of each download.
pub type Orders = BTreeMap<Key, BTreeSet<File>>;

/// A root file system of which only some files are here.
pub struct Sifted {
    /// All its entries.
    pub outline: Tree,
    /// The files that were wished for.
    pub kept: StoredTree,
}

/// The parts of one or more sources.
pub struct Supply<'a> {
    pub fetcher: &'a Fetcher<'a>,
    /// What to call them in a status line.
    pub label: String,
    pub parts: Parts<'a>,
}

impl Supply<'_> {
    /// The members of each part. One that the store knows nothing of is read, and none of its files is kept.
    pub fn listings(&self) -> Result<Vec<Vec<Member>>, AnyError> {
        let known = self.known_listings()?;
        let _slot = self.fetcher.net.slot();
        self.complete("Reading", known, &self.fetcher.store.import()?, &Sieve::of_files([]))
    }

    /// Keeps the files that `wishes` take from the root that `assemble` makes of the listings.
    ///
    /// Which those are shows only once every part is read. So the likely ones are kept meanwhile,
    /// and a part is read again for any that a link has brought in from elsewhere.
    pub fn sift(
        &self,
        wishes: &[Wish],
        assemble: impl FnOnce(&[Vec<Member>]) -> Result<Tree, AnyError>,
    ) -> Result<Sifted, AnyError> {
        let Self { fetcher, label, parts } = self;
        let waiting = || fetcher.reporter.status("Waiting", &format!("for another download of {label}"));
        let _claim = fetcher.store.lock(Fields::default().with("source", label).key("sifting"), waiting)?;
        let known = self.known_listings()?;
        // One import for all the parts, so that a file which a later one removes is never stored.
        let (_slot, import) = (fetcher.net.slot(), fetcher.store.import()?);
        let is_likely = |path: &TreePath, size| wishes.iter().any(|wish| wish.is_likely(path, size));
        let listings = self.complete("Pulling", known, &import, &Sieve::Paths(&is_likely))?;
        let outline = assemble(&listings)?;

        // A rule that matches nothing is reported when its source is reshaped.
        let selections = wishes.iter().filter_map(|wish| wish.select(&outline, Links::Rooted).ok());
        let taken = Vec::from_iter(selections.flat_map(|(_, files)| files));
        let missed = trace(&listings, &outline, taken.iter().filter(|(_, file)| !import.has(file)))?;
        let _room = fetcher.store.require_room(label, total_size(missed.values().flatten()))?;
        self.each("Pulling", missed.keys().copied(), |index, progress| {
            parts[index].sift(&import, &Sieve::of_files(missed[&index].iter().copied()), progress)
        })?;
        let kept = commit(import, taken.iter().map(|(_, file)| file))?;
        Ok(Sifted { outline, kept })
    }

    /// Puts the ordered files in the store. A part that has to be read also gives the files that `others`
    /// want of it, and one that `is_used_whole` is stored as any download is.
    pub fn take(
        &self,
        orders: &Orders,
        others: &Orders,
        is_used_whole: &(dyn Fn(Key) -> bool + Sync),
    ) -> Result<(), AnyError> {
        let Self { fetcher, label, parts } = self;
        let places = BTreeMap::from_iter(parts.iter().enumerate().map(|(index, part)| (part.download().key(), index)));
        let (mut due, mut lacking) = (Vec::new(), Vec::new());
        for (key, files) in orders {
            let index = places.get(key).ok_or("it names a download that lockfile.toml does not pin")?;
            let files = self.lacking(files)?;
            due.extend((!files.is_empty()).then_some(*index));
            lacking.extend(files);
        }
        let _room = fetcher.store.require_room(label, total_size(&lacking))?;
        let take = |index: usize, progress: &dyn Progress| {
            let (part, download) = (&parts[index], parts[index].download());
            let key = download.key();
            if is_used_whole(key) || fetcher.stored_or_cached(&download)?.is_some() {
                return part.fetch(progress).map(drop);
            }
            let _claim = fetcher.claim(&download)?;
            if self.lacking(&orders[&key])?.is_empty() {
                progress.advance(part.size());
                return Ok(());
            }
            let files = self.lacking(orders[&key].iter().chain(others.get(&key).into_iter().flatten()))?;
            let (slot, import) = (fetcher.net.slot(), fetcher.store.import()?);
            part.sift(&import, &Sieve::of_files(files.iter().copied()), progress)?;
            drop(slot);
            // Another's order may be wrong. That shows when it collects its own files.
            let found = Vec::from_iter(files.iter().filter(|file| import.has(file)));
            commit(import, found).map(drop)
        };
        self.each("Fetching", due, take).map(drop)
    }

    /// Fails unless every part can be had.
    pub fn probe(&self) -> Result<(), Message> {
        parallel::try_map(&self.parts, DOWNLOADS, |part| part.probe()).map(drop)
    }

    fn lacking<'f>(&self, files: impl IntoIterator<Item = &'f File>) -> Result<Vec<File>, StoreError> {
        let import = self.fetcher.store.import()?;
        Ok(files.into_iter().filter(|file| !import.has(file)).copied().collect())
    }

    /// The listings that take no request to an origin.
    fn known_listings(&self) -> Result<Vec<Option<Vec<Member>>>, AnyError> {
        parallel::try_map(&self.parts, DOWNLOADS, |part| match self.fetcher.stored_or_cached(&part.download())? {
            Some(_) => part.fetch(&Silent).map(Some),
            None => Ok(listing::recall(self.fetcher.store, part.download().key())),
        })
    }

    /// Reads the parts whose listings are not `known`.
    fn complete(
        &self,
        verb: &str,
        mut known: Vec<Option<Vec<Member>>>,
        import: &Import,
        sieve: &Sieve,
    ) -> Result<Vec<Vec<Member>>, AnyError> {
        let unknown = Vec::from_iter((0..known.len()).filter(|index| known[*index].is_none()));
        let read = self.each(verb, unknown, |index, progress| {
            let members = self.parts[index].sift(import, sieve, progress)?;
            listing::remember(self.fetcher.store, self.parts[index].download().key(), &members)?;
            Ok((index, members))
        })?;
        read.into_iter().for_each(|(index, members)| known[index] = Some(members));
        Ok(known.into_iter().flatten().collect())
    }

    /// Works on some parts side by side. The largest go first, so that none is left to finish alone.
    fn each<T: Send>(
        &self,
        verb: &str,
        indexes: impl IntoIterator<Item = usize>,
        work: impl Fn(usize, &dyn Progress) -> Result<T, AnyError> + Sync,
    ) -> Result<Vec<T>, AnyError> {
        let mut indexes = Vec::from_iter(indexes);
        if indexes.is_empty() {
            return Ok(Vec::new());
        }
        indexes.sort_by_key(|index| Reverse(self.parts[*index].size()));
        let subject = format!("{} ({} of {})", self.label, indexes.len(), count(self.parts.len(), "download"));
        let progress = self.fetcher.reporter.start(verb, &subject, Unit::Bytes);
        progress.set_total(indexes.iter().map(|index| self.parts[*index].size()).fold(0, u64::saturating_add));
        parallel::try_map(&indexes, DOWNLOADS, |index| work(*index, &*progress))
    }
}

/// Stores `files`, and keeps them from `gc` while this process lives. It fails if one was not taken.
pub fn commit<'f>(import: Import, files: impl IntoIterator<Item = &'f File>) -> Result<StoredTree, AnyError> {
    let mut tree = Tree::default();
    for (number, file) in BTreeSet::from_iter(files).into_iter().enumerate() {
        if file.size == 0 {
            import.add_bytes(&[], file.mode)?;
        }
        if !import.has(file) {
            return Err(message!("no download gave the file with the hash {}", file.id).into());
        }
        tree.insert(TreePath::new(&number.to_string())?, Entry::File(*file))?;
    }
    Ok(import.commit(tree)?)
}

fn total_size<'f>(files: impl IntoIterator<Item = &'f File>) -> u64 {
    files.into_iter().map(|file| file.size).fold(0, u64::saturating_add)
}
