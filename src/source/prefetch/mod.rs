//! `prefetch`: the downloads that a source lists for its own build, pinned and laid out inside it,
//! so that the build needs no network.
//!
//! ONNX Runtime lists them in `cmake/deps.txt`, and looks for `https://HOST/PATH` at
//! `MIRROR/HOST/PATH`. The archives stay packed: it checks, unpacks and patches them itself.

mod pin;
mod table;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use globset::{Glob, GlobSet};

use super::Fetcher;
use super::url::{Transfer, UrlError};
use super::{Handling, Pinned};
use crate::digest::{Algorithm, Checksum, ChecksumReader, Fields};
use crate::net::{DOWNLOADS, public_url};
use crate::parallel;
use crate::report::{errors, suggestion};
use crate::store::{Contents, StoreError};
use crate::tree::{Links, Tree, TreeError, TreePath};
pub use pin::{PrefetchFile, PrefetchPin};
pub use table::{ListFormat, Prefetch};

/// ONNX Runtime's list has about 10 KiB.
const MAX_LIST_BYTES: u64 = 1 << 20;

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum PrefetchError {
        #[error("the source has no file `{list}` for `prefetch` to read")]
        #[hints(near)]
        #[hint("`list` is a path in the source after `subdir` and the other reshaping keys")]
        NoList { list: String, near: Option<String> },
        #[error("`{0}` is larger than 1 MiB, which is forge's limit for a list")]
        #[hint("check that `list` names the list")]
        ListTooLarge(String),
        #[error("line {line} of `{list}` {why}")]
        #[hint("each line is `name;url;sha1`; `substitute` can correct one")]
        BadLine { list: String, line: usize, why: String },
        #[error("{error}")]
        #[hint("correct the pattern in `{key}`")]
        BadPattern { key: &'static str, error: globset::Error },
        #[error("cannot lay out the prefetched files: {0}")]
        #[hint("check `into`, and the addresses in the list")]
        Layout(#[from] TreeError),
        #[error("`{first}` and `{second}` are different files, and both would lie at `{place}`")]
        #[hint("name one of them in `skip`")]
        Clash { first: String, second: String, place: TreePath },
        #[error("cannot prefetch `{name}`")]
        Download { name: String, source: Box<UrlError> },
        #[error(transparent)]
        Store(#[from] StoreError),
    }
);

/// One line of the list.
#[derive(Debug, PartialEq, Eq)]
struct Listed {
    name: String,
    url: String,
    sha1: Checksum,
}

/// What the lockfile is asked for. `identity` names the pinned and reshaped source, and must
/// change whenever its list may have.
pub fn request(prefetch: &Prefetch, identity: &str) -> Fields {
    unanswered(prefetch, identity).request()
}

/// Reads the list from `tree`, whose files are in the store, and downloads all that it names.
pub fn pin(fetcher: &Fetcher, prefetch: &Prefetch, identity: &str, tree: &Tree) -> Result<PrefetchPin, PrefetchError> {
    pin_each(fetcher, prefetch, identity, tree, |Listed { url, sha1, .. }| transfer(url, Some(sha1)).pin(fetcher))
}

/// The same for a checkout, whose list no lockfile pins. A file is taken from the store or the caches if it was
/// listed before, or is among the `pinned` ones.
pub fn pin_for_checkout(
    fetcher: &Fetcher,
    prefetch: &Prefetch,
    tree: &Tree,
    pinned: &[PrefetchFile],
) -> Result<PrefetchPin, PrefetchError> {
    pin_each(fetcher, prefetch, "a checkout", tree, |Listed { url, sha1, .. }| {
        let (store, public) = (fetcher.store, public_url(url));
        let key = Fields::default().with("url", &public).with("sha1", sha1).key("listed download");
        if let Some(hash) = store.memo(key).and_then(|json| serde_json::from_slice(&json).ok()) {
            return Ok(hash);
        }
        let sha1_of = |hash: &Checksum| {
            let fetched = transfer(url, None).fetch(fetcher, hash).ok()?;
            let file = store.open(fetched.tree.files().next()?.1).ok()?;
            ChecksumReader::new(file, [Algorithm::Sha1]).finish().ok()?.pop()
        };
        let same = pinned.iter().find(|file| file.url == public && sha1_of(&file.hash).as_ref() == Some(sha1));
        let hash = same.map_or_else(|| transfer(url, Some(sha1)).pin(fetcher), |file| Ok(file.hash.clone()))?;
        store.set_memo(key, serde_json::json!(hash).to_string().as_bytes())?;
        Ok(hash)
    })
}

fn pin_each(
    fetcher: &Fetcher,
    prefetch: &Prefetch,
    identity: &str,
    tree: &Tree,
    hash_of: impl Fn(&Listed) -> Result<Checksum, UrlError> + Sync,
) -> Result<PrefetchPin, PrefetchError> {
    let pin = unanswered(prefetch, identity);
    let (only, skip) = (globs("only", &pin.only)?, globs("skip", &pin.skip)?);
    let is_wanted = |name: &str| (only.is_empty() || only.is_match(name)) && !skip.is_match(name);
    let text = read_list(fetcher, &pin.list, tree)?;
    let listed = match prefetch.format {
        ListFormat::OrtDeps => parse_ort_deps(&text, is_wanted),
    };
    let listed = listed.map_err(|(line, why)| PrefetchError::BadLine { list: pin.list.clone(), line, why })?;
    let files = parallel::try_map(&listed, DOWNLOADS, |listed @ Listed { name, url, .. }| {
        let hash = hash_of(listed).map_err(|error| failed(name, error))?;
        Ok::<_, PrefetchError>(PrefetchFile { name: name.clone(), url: public_url(url), hash })
    })?;
    check_places(&files)?;
    Ok(PrefetchPin { files, ..pin })
}

/// The pinned files, laid out under `into`. They are in the store, and the tree is to be grafted
/// on the source's.
pub fn fetch(fetcher: &Fetcher, prefetch: &Prefetch, pin: &PrefetchPin) -> Result<Tree, PrefetchError> {
    check_places(&pin.files)?;
    let into = TreePath::new(prefetch.into.get_ref().trim())?;
    let fetched = parallel::try_map(&pin.files, DOWNLOADS, |file| {
        transfer(&file.url, None).fetch(fetcher, &file.hash).map_err(|error| failed(&file.name, error))
    })?;
    let mut tree = Tree::default();
    for (file, fetched) in pin.files.iter().zip(fetched) {
        for (_, entry) in fetched.tree.iter() {
            tree.insert(into.join(place(&file.url)?)?, entry.clone())?;
        }
    }
    Ok(tree)
}

/// Addresses that differ only in a token or the scheme have one place, which can hold one file.
fn check_places(files: &[PrefetchFile]) -> Result<(), PrefetchError> {
    let mut taken = BTreeMap::new();
    for file in files {
        let place = place(&file.url)?;
        if let Some(other) = taken.insert(place.clone(), file).filter(|other| other.hash != file.hash) {
            return Err(PrefetchError::Clash { first: other.name.clone(), second: file.name.clone(), place });
        }
    }
    Ok(())
}

fn unanswered(prefetch: &Prefetch, identity: &str) -> PrefetchPin {
    let [only, skip] = [&prefetch.only, &prefetch.skip]
        .map(|patterns| Vec::from_iter(BTreeSet::from_iter(patterns.iter().map(|it| it.trim().to_owned()))));
    let list = prefetch.list.get_ref().trim().to_owned();
    PrefetchPin { source: identity.to_owned(), list, only, skip, files: vec![] }
}

fn globs(key: &'static str, patterns: &[String]) -> Result<GlobSet, PrefetchError> {
    let globs = patterns.iter().map(|pattern| Glob::new(pattern)).collect::<Result<Vec<_>, _>>();
    globs.and_then(GlobSet::new).map_err(|error| PrefetchError::BadPattern { key, error })
}

fn transfer<'a>(url: &'a String, listed: Option<&'a Checksum>) -> Transfer<'a> {
    Transfer { urls: std::slice::from_ref(url), handling: Handling::Keep, stated: &[], listed }
}

fn failed(name: &str, error: UrlError) -> PrefetchError {
    PrefetchError::Download { name: name.to_owned(), source: Box::new(error) }
}

/// The build replaces the scheme and nothing else, so the rest is kept as it is spelled.
fn place(url: &str) -> Result<TreePath, TreeError> {
    TreePath::new(url.split_once("://").map_or(url, |(_, rest)| rest))
}

fn read_list(fetcher: &Fetcher, list: &str, tree: &Tree) -> Result<String, PrefetchError> {
    let Some(file) = tree.follow_file(list, Links::Contained) else {
        let name = list.rsplit('/').next().unwrap_or(list);
        let namesake = tree.files().map(|(path, _)| path).find(|path| path.file_name() == name);
        let near = match namesake {
            Some(path) => Some(format!("did you mean `{path}`?")),
            None => suggestion(list, tree.files().map(|(path, _)| path)),
        };
        return Err(PrefetchError::NoList { list: list.to_owned(), near });
    };
    if file.size > MAX_LIST_BYTES {
        return Err(PrefetchError::ListTooLarge(list.to_owned()));
    }
    Ok(encoding_rs::UTF_8.decode(&fetcher.store.read(file)?).0.into_owned())
}

/// The records to download, by name, or a line's number and what is wrong with it.
fn parse_ort_deps(text: &str, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<Listed>, (usize, String)> {
    let mut records = BTreeMap::new();
    for (line, number) in text.lines().map(str::trim).zip(1..) {
        let fields: Vec<_> = line.split(';').map(str::trim).collect();
        if line.is_empty() || line.starts_with('#') || !is_wanted(fields[0]) {
            continue;
        }
        let [name, url, sha1, ..] = fields[..] else { return Err((number, "has fewer than three fields".to_owned())) };
        // A record may name a path, which the build reads for itself.
        if !url.starts_with("https://") && !url.starts_with("http://") {
            continue;
        }
        let sha1 = Algorithm::Sha1.parse(sha1).map_err(|error| (number, format!("has a bad hash: {error}")))?;
        place(&public_url(url)).map_err(|error| (number, format!("has a bad address: {error}")))?;
        // The build sets a variable for each name, so a later record replaces an earlier one.
        records.insert(name, Listed { name: name.to_owned(), url: url.to_owned(), sha1 });
    }
    Ok(records.into_values().collect())
}
