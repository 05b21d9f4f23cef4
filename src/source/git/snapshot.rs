//! One commit's committed bytes, read from the object database with no checkout and no filter.
//!
//! Its stored tree has the files below `files/`, and in `links` what they refer to elsewhere.

use std::collections::HashMap;

use git2::{Oid, Repository};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::lfs::{self, Pointer};
use super::{Failure, refs, settings};
use crate::store::{Contents, Import, StoredTree};
use crate::tree::{Entry, MAX_ENTRIES, Mode, Tree, TreeError, TreePath};

/// libgit2 cannot stream a blob out of a pack, so larger ones are read one at a time.
const PARALLEL_BLOB_BYTES: usize = 4 << 20;
const MAX_BLOB_BYTES: usize = 2 << 30;
const MAX_LINKS_BYTES: u64 = 128 << 20;

const TYPE_BITS: u32 = 0o170_000;
const DIRECTORY: u32 = 0o040_000;
const SYMLINK: u32 = 0o120_000;
const GITLINK: u32 = 0o160_000;

const FILES: &str = "files";
const LINKS: &str = "links";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Links {
    pub submodules: Vec<Submodule>,
    pub pointers: Vec<(TreePath, Pointer)>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Submodule {
    pub path: TreePath,
    /// As `.gitmodules` has it.
    pub url: String,
    pub commit: String,
}

/// An entry of a commit that is not a directory.
struct Leaf {
    path: TreePath,
    id: Oid,
    mode: u32,
}

pub(super) fn open(stored: &StoredTree, contents: &impl Contents) -> Result<(Tree, Links), Failure> {
    let file = stored.get(LINKS).and_then(Entry::as_file).filter(|file| file.size <= MAX_LINKS_BYTES);
    let links = serde_json::from_slice(&contents.read(file.ok_or(Failure::Damaged)?)?).map_err(|_| Failure::Damaged)?;
    Ok((stored.subtree(&TreePath::new(FILES)?), links))
}

/// `repository` is bare and temporary, so only the commit's own attributes are seen.
pub(super) fn import(repository: &Repository, commit: Oid, import: &Import) -> Result<Tree, Failure> {
    let root = refs::root_tree(repository, commit)?;
    let (gitlinks, blobs): (Vec<_>, Vec<_>) =
        leaves(repository, root)?.into_iter().partition(|leaf| leaf.mode & TYPE_BITS == GITLINK);
    let mut files = Tree::default();
    gitlinks.iter().try_for_each(|gitlink| files.insert(gitlink.path.clone(), Entry::Directory))?;
    let mut links = Links::default();
    for (blob, (entry, pointer)) in blobs.iter().zip(import_blobs(repository, &blobs, import)?) {
        links.pointers.extend(pointer.map(|pointer| (blob.path.clone(), pointer)));
        files.insert(blob.path.clone(), entry)?;
    }
    links.pointers = lfs::tracked(repository, root, links.pointers)?;
    links.submodules = submodules(&files, gitlinks, import)?;

    let mut tree = Tree::default();
    tree.graft(&TreePath::new(FILES)?, &files)?;
    let links = serde_json::to_vec(&links).expect("links are plain data");
    tree.insert(TreePath::new(LINKS)?, Entry::File(import.add_bytes(&links, Mode::Plain)?))?;
    Ok(tree)
}

fn leaves(repository: &Repository, root: Oid) -> Result<Vec<Leaf>, Failure> {
    let (mut leaves, mut pending, mut seen) = (Vec::new(), vec![(TreePath::ROOT, root)], 0);
    while let Some((directory, id)) = pending.pop() {
        for entry in repository.find_tree(id)?.iter() {
            let name = TreePath::from_bytes(entry.name_bytes())?;
            let path = directory.join(&name)?;
            if name.names().count() != 1 || name.as_str().eq_ignore_ascii_case(".git") {
                return Err(TreeError::BadPath { path: path.to_string(), why: "git would not check it out" }.into());
            }
            seen += 1;
            if seen > MAX_ENTRIES {
                return Err(TreeError::TooManyEntries.into());
            }
            // libgit2's own reading of a mode takes a symlink with permission bits for a program.
            match entry.filemode_raw().unsigned_abs() {
                mode if mode & TYPE_BITS == DIRECTORY => pending.push((path, entry.id())),
                mode => leaves.push(Leaf { path, id: entry.id(), mode }),
            }
        }
    }
    Ok(leaves)
}

type Imported = (Entry, Option<Pointer>);

fn import_blobs(repository: &Repository, blobs: &[Leaf], import: &Import) -> Result<Vec<Imported>, Failure> {
    // An object database reads under one lock, so each share of the work opens its own.
    let path = repository.path();
    let import_small = |blobs: &[Leaf]| {
        let repository = Repository::open_bare(path)?;
        let objects = repository.odb()?;
        let small = |blob: &Leaf| match objects.read_header(blob.id)?.0 {
            size if size > MAX_BLOB_BYTES => Err(Failure::TooLarge(blob.path.clone())),
            size if size > PARALLEL_BLOB_BYTES => Ok(None),
            _ => import_blob(&objects, blob, import).map(Some),
        };
        blobs.iter().map(small).collect::<Result<Vec<_>, Failure>>()
    };
    let shares = blobs.par_chunks(512).map(import_small).collect::<Result<Vec<_>, _>>()?;
    let objects = repository.odb()?;
    let finish = |(done, blob): (Option<_>, _)| done.map_or_else(|| import_blob(&objects, blob, import), Ok);
    shares.into_iter().flatten().zip(blobs).map(finish).collect()
}

fn import_blob(objects: &git2::Odb, blob: &Leaf, import: &Import) -> Result<Imported, Failure> {
    let object = objects.read(blob.id)?;
    if blob.mode & TYPE_BITS == SYMLINK {
        let target = str::from_utf8(object.data())
            .map_err(|_| TreeError::BadPath { path: blob.path.to_string(), why: "its target is not UTF-8" })?;
        return Ok((Entry::Symlink(target.to_owned()), None));
    }
    let file = import.add_bytes(object.data(), Mode::from_unix(blob.mode))?;
    Ok((Entry::File(file), Pointer::parse(object.data())))
}

/// As with git, a gitlink that `.gitmodules` omits or marks `update = none` is an empty directory.
fn submodules(files: &Tree, gitlinks: Vec<Leaf>, import: &Import) -> Result<Vec<Submodule>, Failure> {
    if gitlinks.is_empty() {
        return Ok(Vec::new());
    }
    let settings = settings::read(files, ".gitmodules", import)?;
    let mut urls = HashMap::new();
    for (key, path) in &settings {
        let Some(section) = key.strip_suffix(".path").filter(|it| it.starts_with("submodule.")) else { continue };
        let setting = |name| settings.get(&format!("{section}.{name}"));
        if let (Ok(path), Some(url)) = (TreePath::new(path), setting("url"))
            && setting("update").is_none_or(|update| update != "none")
        {
            urls.insert(path, url);
        }
    }
    let described =
        |Leaf { path, id, .. }| Some(Submodule { url: (*urls.get(&path)?).clone(), path, commit: id.to_string() });
    Ok(gitlinks.into_iter().filter_map(described).collect())
}
