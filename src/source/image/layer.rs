//! One layer, from the registry to the store and back.
//!
//! A layer is an ordered list of changes, which a tree cannot say. So its stored tree has
//! `members`, one line of JSON for each, and `files/N`, the contents of the Nth if it is a file.

use std::io::{BufReader, BufWriter, Read, Write};

use serde::{Deserialize, Serialize};

use super::{Failure, Pull};
use crate::archive::{self, Fault, Member, MemberKind, Sieve};
use crate::digest::{Checksum, ChecksumReader, Fields};
use crate::net::NetError;
use crate::registry::Descriptor;
use crate::report::{Progress, ProgressReader};
use crate::source::Download;
use crate::store::{Contents, Import, Store, StoreError, StoredTree};
use crate::tree::{Entry, MAX_MANIFEST_BYTES, Mode, Tree, TreePath};

const MEMBERS: &str = "members";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Line {
    Directory(TreePath),
    File(TreePath),
    Symlink(TreePath, String),
    HardLink(TreePath, TreePath),
}

fn contents_path(index: usize) -> String {
    format!("files/{index}")
}

impl Pull<'_> {
    pub(super) fn layer_download(&self, layer: &Descriptor) -> Download {
        Download {
            name: format!("layer {} of {}", &layer.digest.hex()[..12], self.reference),
            fields: Fields::default().with("image-layer", &layer.digest),
            redistributable: false,
        }
    }

    pub(super) fn layer(&self, layer: &Descriptor, progress: &dyn Progress) -> Result<StoredTree, Failure> {
        let read = |import: &Import| to_tree(self.read(layer, import, &Sieve::All, progress)?, import);
        self.fetcher.download(&self.layer_download(layer), read)
    }

    /// From the registry, checked against its digest.
    pub(super) fn read(
        &self,
        layer: &Descriptor,
        import: &Import,
        sieve: &Sieve,
        progress: &dyn Progress,
    ) -> Result<Vec<Member>, Failure> {
        let (download, digest) = (self.layer_download(layer), &layer.digest);
        let body = self.repository.blob(digest)?.ok_or_else(|| Failure::Gone(digest.clone()))?;
        let body = ProgressReader::new(body.take(layer.size.saturating_add(1)), progress);
        let mut input = ChecksumReader::new(body, [digest.algorithm()]);
        let members = match archive::tar_members(import, sieve, &mut input, &download.name).map_err(|error| error.fault)
        {
            Err(Fault::Input(error)) => return Err(NetError::from_read(error).into()),
            Err(Fault::Store(error)) => return Err(error.into()),
            members => members,
        };
        // The digest comes first: a changed layer seldom unpacks, and the change is the cause.
        let found = input.finish().map_err(NetError::from_read)?.remove(0);
        if found != *digest {
            return Err(Failure::Changed { what: "layer", stated: digest.clone(), found });
        }
        members.map_err(|fault| Failure::Unpack { digest: digest.clone(), fault: Box::new(fault) })
    }

    /// The members of a layer that is stored as `tree`.
    pub(super) fn members(&self, digest: &Checksum, tree: &Tree) -> Result<Vec<Member>, Failure> {
        from_tree(tree, self.fetcher.store)?.ok_or_else(|| Failure::Damaged(digest.clone()))
    }
}

fn to_tree(members: Vec<Member>, import: &Import) -> Result<Tree, Failure> {
    let mut tree = Tree::default();
    let mut lines = BufWriter::new(import.writer()?);
    for (index, Member { path, kind }) in members.into_iter().enumerate() {
        let line = match kind {
            MemberKind::Entry(Entry::Directory) => Line::Directory(path),
            MemberKind::Entry(Entry::Symlink(target)) => Line::Symlink(path, target),
            MemberKind::HardLink(target) => Line::HardLink(path, target),
            MemberKind::Entry(file) => {
                tree.insert(TreePath::new(&contents_path(index))?, file)?;
                Line::File(path)
            }
        };
        writeln!(lines, "{}", serde_json::to_string(&line).expect("a line is plain data")).map_err(StoreError::Io)?;
    }
    let lines = lines.into_inner().map_err(|error| StoreError::Io(error.into_error()))?;
    tree.insert(TreePath::new(MEMBERS)?, Entry::File(lines.finish(Mode::Plain)?))?;
    Ok(tree)
}

/// `None` if the tree is no layer.
fn from_tree(tree: &Tree, store: &Store) -> Result<Option<Vec<Member>>, StoreError> {
    let Some(file) = tree.get(MEMBERS).and_then(Entry::as_file).filter(|file| file.size <= MAX_MANIFEST_BYTES) else {
        return Ok(None);
    };
    let member = |(index, line): (usize, serde_json::Result<Line>)| {
        let (path, kind) = match line.ok()? {
            Line::Directory(path) => (path, MemberKind::Entry(Entry::Directory)),
            Line::File(path) => (path, MemberKind::Entry(tree.get(contents_path(index))?.clone())),
            Line::Symlink(path, target) => (path, MemberKind::Entry(Entry::Symlink(target))),
            Line::HardLink(path, target) => (path, MemberKind::HardLink(target)),
        };
        Some(Member { path, kind })
    };
    Ok(serde_json::Deserializer::from_reader(BufReader::new(store.open(file)?))
        .into_iter()
        .enumerate()
        .map(member)
        .collect())
}
