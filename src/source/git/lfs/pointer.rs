//! The pointers that a commit holds in place of its LFS files.

use std::path::Path;

use git2::{AttrCheckFlags, Index, Oid, Repository};
use serde::{Deserialize, Serialize};

use crate::digest::{Algorithm, Checksum};
use crate::source::git::Failure;
use crate::tree::TreePath;

const MAX_POINTER_BYTES: usize = 1024;
const MAX_ATTRIBUTES_BYTES: usize = 16 << 20;
/// The last two are from before git-lfs's first release, and it still reads them.
const VERSIONS: [&str; 3] =
    ["https://git-lfs.github.com/spec/v1", "https://hawser.github.com/spec/v1", "http://git-media.io/v/2"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(in crate::source::git) struct Pointer {
    pub(super) oid: Checksum,
    pub(super) size: u64,
    /// A program that changed the file before it was stored, and alone can change it back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) extension: Option<String>,
}

impl Pointer {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let text = str::from_utf8(Some(bytes).filter(|it| it.len() <= MAX_POINTER_BYTES)?).ok()?.trim_start();
        let version = text.strip_prefix("version ")?.lines().next()?;
        VERSIONS.contains(&version.trim()).then_some(())?;
        let value = |key: &str| text.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        Some(Self {
            oid: Algorithm::Sha256.parse(value("oid sha256:")?).ok()?,
            size: value("size ")?.parse().ok()?,
            extension: value("ext-").and_then(|rest| Some(rest.split_once(' ')?.0.split_once('-')?.1.to_owned())),
        })
    }
}

/// Those of `candidates` that the tree `root` gives to LFS. A file that only looks like a pointer,
/// such as a test's fixture, stays as it is.
pub(in crate::source::git) fn tracked(
    repository: &Repository,
    root: Oid,
    candidates: Vec<(TreePath, Pointer)>,
) -> Result<Vec<(TreePath, Pointer)>, Failure> {
    if !candidates.is_empty() {
        let mut index = repository.index()?;
        index.read_tree(&repository.find_tree(root)?)?;
        unquote_attributes(repository, &mut index)?;
    }
    let mut tracked = Vec::new();
    for (path, pointer) in candidates {
        let flags = AttrCheckFlags::INDEX_ONLY | AttrCheckFlags::NO_SYSTEM;
        if repository.get_attr_bytes(Path::new(path.as_str()), "filter", flags)? == Some(b"lfs") {
            tracked.push((path, pointer));
        }
    }
    Ok(tracked)
}

/// libgit2 knows no quoted patterns, so the index gets each `.gitattributes` without them.
fn unquote_attributes(repository: &Repository, index: &mut Index) -> Result<(), git2::Error> {
    let is_attributes = |path: &[u8]| path == b".gitattributes" || path.ends_with(b"/.gitattributes");
    for entry in index.iter().filter(|entry| is_attributes(&entry.path)).collect::<Vec<_>>() {
        let blob = repository.find_blob(entry.id)?;
        if blob.size() <= MAX_ATTRIBUTES_BYTES && blob.content().contains(&b'"') {
            let text = String::from_utf8_lossy(blob.content());
            let lines: Vec<_> = text.lines().map(|line| unquoted(line).unwrap_or_else(|| line.to_owned())).collect();
            index.add_frombuffer(&entry, lines.join("\n").as_bytes())?;
        }
    }
    Ok(())
}

fn unquoted(line: &str) -> Option<String> {
    let words = shlex::split(line).filter(|_| line.trim_start().starts_with('"'))?;
    let (pattern, attributes) = words.split_first()?;
    Some(format!("{} {}", pattern.replace([' ', '\t'], "[[:space:]]"), attributes.join(" ")))
}
