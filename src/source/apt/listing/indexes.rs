//! Finding, checking and keeping a suite's indexes.
//!
//! An index is kept in the store as a memo, and is downloaded again only when its hash changes.

use std::io::Read;

use super::{NamedBy, Suite};
use crate::archive::decompress;
use crate::digest::{Algorithm, Checksum, ChecksumReader, Fields, Key};
use crate::net::NetError;
use crate::report::message;
use crate::source::Fetcher;
use crate::source::apt::AptError;
use crate::source::apt::index::Index;
use crate::source::apt::release::{Listed, Release};
use crate::source::apt::transport::absent_if_forbidden;

/// For an index that no Release gives the size of.
const MAX_UNLISTED_BYTES: u64 = 1 << 30;
/// In order of preference.
const COMPRESSIONS: [&str; 5] = [".xz", ".zst", ".gz", ".bz2", ""];

/// A file's hash and what it holds. Damage matters only once the hash is known to be right.
type Downloaded = (Checksum, Result<Index, AptError>);

impl Suite {
    /// The indexes to read, below the suite's directory and without a compression's ending.
    pub(super) fn index_paths(
        &self,
        fetcher: &Fetcher<'_>,
        release: Option<&Release>,
        architecture: &str,
    ) -> Result<Vec<String>, AptError> {
        let of = |component, architecture| format!("{component}/binary-{architecture}/Packages");
        // Each index that is expected, with the one for all architectures that may stand beside it.
        let pairs: Vec<_> = match self.is_flat() {
            true => vec![("Packages".to_owned(), None)],
            false => self.components.iter().map(|it| (of(it, architecture), Some(of(it, "all")))).collect(),
        };
        let Some(release) = release else { return Ok(pairs.into_iter().map(|(own, _)| own).collect()) };
        let mut paths = Vec::new();
        for (own, all) in pairs {
            let mut listed: Vec<_> = [own.clone()].into_iter().chain(all.filter(|_| !release.repeats_all)).collect();
            listed.retain(|path| variants(release, path).next().is_some());
            if listed.is_empty() {
                let url = self.transport.show(&self.path("Release"));
                if self.named_by == NamedBy::Recipe {
                    return Err(AptError::NoIndex { url, index: own, hint: hint_at_indexes(release) });
                }
                fetcher.reporter.warn(&message!("{url} lists no {own}, so the base's packages are chosen without it"));
            }
            paths.extend(listed);
        }
        Ok(paths)
    }

    pub(super) fn listed_index(
        &self,
        fetcher: &Fetcher<'_>,
        release: &Release,
        path: &str,
    ) -> Result<(String, Index), AptError> {
        let seal: String = variants(release, path).map(|(_, listed)| listed.hash.to_string()).collect();
        if let Some(index) = self.recall(fetcher, path, &seal) {
            return Ok((seal, index));
        }
        let mut at_fault = None;
        for (name, Listed { hash, size }) in variants(release, path) {
            let directory = path.trim_end_matches("Packages");
            let by_hash = format!("{directory}by-hash/{}/{}", hash.algorithm().name().to_uppercase(), hash.hex());
            for place in release.by_hash.then_some(&by_hash).into_iter().chain([&name]) {
                match self.download_index(fetcher, place, hash.algorithm(), *size)? {
                    Some((found, index)) if found == *hash => return self.remember(fetcher, path, seal, index?),
                    Some(_) => at_fault = Some(name.clone()),
                    None => {}
                }
            }
            if at_fault.is_some() {
                break;
            }
        }
        Err(AptError::IndexMismatch(self.transport.show(&self.path(at_fault.as_deref().unwrap_or(path)))))
    }

    pub(super) fn unlisted_index(&self, fetcher: &Fetcher<'_>, path: &str) -> Result<(String, Index), AptError> {
        for ending in COMPRESSIONS {
            let found =
                self.download_index(fetcher, &format!("{path}{ending}"), Algorithm::Sha256, MAX_UNLISTED_BYTES)?;
            if let Some((hash, index)) = found {
                return self.remember(fetcher, path, hash.to_string(), index?);
            }
        }
        Err(AptError::NoRepository(self.transport.show(&self.path(""))))
    }

    fn download_index(
        &self,
        fetcher: &Fetcher<'_>,
        name: &str,
        algorithm: Algorithm,
        size: u64,
    ) -> Result<Option<Downloaded>, AptError> {
        let path = self.path(name);
        let Some(input) = absent_if_forbidden(self.transport.open(fetcher, &path))? else { return Ok(None) };
        let mut input = ChecksumReader::new(input.take(size.saturating_add(1)), [algorithm]);
        let malformed =
            |why: std::io::Error| AptError::Malformed { url: self.transport.show(&path), why: why.to_string() };
        let index = Index::read(decompress(&mut input)).map_err(malformed);
        Ok(Some((input.finish().map_err(NetError::from_read)?.remove(0), index)))
    }

    pub(super) fn recall(&self, fetcher: &Fetcher<'_>, path: &str, seal: &str) -> Option<Index> {
        Index::from_memo(fetcher.store.memo(self.memo_key(path))?, seal)
    }

    fn remember(
        &self,
        fetcher: &Fetcher<'_>,
        path: &str,
        seal: String,
        index: Index,
    ) -> Result<(String, Index), AptError> {
        fetcher.store.set_memo(self.memo_key(path), &index.to_memo(&seal))?;
        Ok((seal, index))
    }

    /// By place rather than by hash, so that each publication replaces the last.
    fn memo_key(&self, path: &str) -> Key {
        Fields::default().with("url", self.transport.show(&self.path(path))).key("apt index")
    }
}

fn hint_at_indexes(release: &Release) -> String {
    let mut offered: Vec<_> = release.indexes.keys().filter_map(|it| Some(it.split_once("/Packages")?.0)).collect();
    offered.dedup();
    offered.truncate(20);
    match &offered[..] {
        [] => "check `suite`, which ends in a slash for a flat repository".to_owned(),
        _ => format!("check `components` and the platform; it has {}", offered.join(", ")),
    }
}

/// The compressions in which the Release lists an index.
fn variants<'a>(release: &'a Release, path: &str) -> impl Iterator<Item = (String, &'a Listed)> {
    let names = COMPRESSIONS.map(|ending| format!("{path}{ending}"));
    names.into_iter().filter_map(|name| release.indexes.get(&name).map(|listed| (name, listed)))
}
