//! What a `rev` means among the refs that a repository lists.

use std::collections::BTreeMap;

use git2::Oid;

use super::Failure;
use crate::report::did_you_mean;

/// Each ref's commit, with annotated tags peeled.
#[derive(Debug, Default)]
pub(super) struct Refs(BTreeMap<String, Oid>);

/// `text` as a commit id, if it is a whole one.
pub(super) fn full_commit(text: &str) -> Option<Oid> {
    hex::decode(text).ok().filter(|bytes| bytes.len() == 20).and_then(|bytes| Oid::from_bytes(&bytes).ok())
}

impl Refs {
    /// From a listing, in which `NAME^{}` gives what the tag `NAME` points at.
    pub fn from_listing<'a>(listing: impl IntoIterator<Item = (&'a str, Oid)>) -> Self {
        let mut refs = BTreeMap::new();
        for (name, id) in listing {
            match name.strip_suffix("^{}") {
                Some(tag) => drop(refs.insert(tag.to_owned(), id)),
                None => drop(refs.entry(name.to_owned()).or_insert(id)),
            }
        }
        Self(refs)
    }

    /// A ref that is at `commit`, and so can be fetched without history from any server.
    pub fn tip(&self, commit: Oid) -> Option<&str> {
        self.0.iter().find(|(name, id)| **id == commit && name.starts_with("refs/")).map(|(name, _)| name.as_str())
    }

    pub fn resolve(&self, rev: &str) -> Result<Oid, Failure> {
        if let Some(id) = self.0.get(rev) {
            return Ok(*id);
        }
        let named = |space| self.0.get_key_value(&format!("{space}{rev}"));
        let found: Vec<_> = ["refs/", "refs/tags/", "refs/heads/"].into_iter().filter_map(named).collect();
        let rev = rev.to_owned();
        match found.first() {
            Some((_, id)) if found.iter().all(|(_, other)| other == id) => Ok(**id),
            Some(_) => {
                let names: Vec<_> = found.iter().map(|(name, _)| format!("`{name}`")).collect();
                Err(Failure::Ambiguous { rev, names: names.join(" or ") })
            }
            None if (7..40).contains(&rev.len()) && rev.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                Err(Failure::Abbreviated(rev))
            }
            None => {
                let short =
                    self.0.keys().filter_map(|it| it.strip_prefix("refs/tags/").or(it.strip_prefix("refs/heads/")));
                Err(Failure::UnknownRev { near: did_you_mean(&rev, short), rev })
            }
        }
    }
}
