//! What a `rev` means among the refs that a repository lists.

use std::collections::BTreeMap;

use git2::{ObjectType, Oid, Repository};

use super::Failure;
use crate::report::suggestion;

/// Each ref's commit, with annotated tags peeled.
#[derive(Debug, Default)]
pub(super) struct Refs(BTreeMap<String, Oid>);

/// `text` as a commit id, if it is a whole one.
pub(super) fn full_commit(text: &str) -> Option<Oid> {
    hex::decode(text).ok().filter(|bytes| bytes.len() == 20).and_then(|bytes| Oid::from_bytes(&bytes).ok())
}

/// What `id` is once tags are followed. Here and in [`root_tree`] only an object's first line is
/// read, because libgit2 refuses the malformed authors of old commits, which git takes.
pub(super) fn peel(repository: &Repository, mut id: Oid) -> Result<Oid, git2::Error> {
    let objects = repository.odb()?;
    while objects.read_header(id)?.1 == ObjectType::Tag {
        id = first_line(&objects, id, "object ")?;
    }
    Ok(id)
}

pub(super) fn root_tree(repository: &Repository, commit: Oid) -> Result<Oid, git2::Error> {
    first_line(&repository.odb()?, peel(repository, commit)?, "tree ")
}

fn first_line(objects: &git2::Odb, id: Oid, key: &str) -> Result<Oid, git2::Error> {
    let object = objects.read(id)?;
    let digits = object.data().strip_prefix(key.as_bytes()).and_then(|rest| str::from_utf8(rest.get(..40)?).ok());
    digits.and_then(full_commit).ok_or_else(|| git2::Error::from_str(&format!("{id} is not a commit")))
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

    /// Each ref below `space`, such as `refs/tags/`, by its name there.
    pub fn below<'a>(&'a self, space: &'a str) -> impl Iterator<Item = (&'a str, Oid)> {
        self.0.iter().filter_map(move |(name, id)| Some((name.strip_prefix(space)?, *id)))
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
                Err(Failure::Abbreviated { rev })
            }
            None if rev.contains(['~', '^']) || rev.contains("@{") => Err(Failure::Expression(rev)),
            None => {
                let short =
                    self.0.keys().filter_map(|it| it.strip_prefix("refs/tags/").or(it.strip_prefix("refs/heads/")));
                Err(Failure::UnknownRev { near: suggestion(&rev, short), rev })
            }
        }
    }
}
