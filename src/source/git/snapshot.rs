//! One commit's committed bytes, read from the object database with no checkout and no filter.
//!
//! Its stored tree has the files below `files/`, and in `links` what they refer to elsewhere.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use git2::{AttrCheckFlags, Oid, Repository};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Failure;
use super::lfs::Pointer;
use crate::store::{Contents, Import, StoredTree};
use crate::tree::{Entry, MAX_ENTRIES, Mode, Tree, TreeError, TreePath};

/// libgit2 holds a whole blob in memory, so larger ones are read one at a time.
const PARALLEL_BLOB_BYTES: usize = 4 << 20;
const MAX_BLOB_BYTES: usize = 2 << 30;
const MAX_SETTINGS_BYTES: u64 = 1 << 20;
const MAX_LINKS_BYTES: u64 = 128 << 20;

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

struct Blob {
    path: TreePath,
    id: Oid,
    mode: i32,
}

pub(super) fn open(stored: &StoredTree, contents: &impl Contents) -> Result<(Tree, Links), Failure> {
    let file = stored.get(LINKS).and_then(Entry::as_file).filter(|file| file.size <= MAX_LINKS_BYTES);
    let links = serde_json::from_slice(&contents.read(file.ok_or(Failure::Damaged)?)?).map_err(|_| Failure::Damaged)?;
    Ok((stored.subtree(&TreePath::new(FILES)?), links))
}

/// `repository` is bare and temporary, so only the commit's own attributes are seen.
pub(super) fn import(repository: &Repository, commit: Oid, import: &Import) -> Result<Tree, Failure> {
    let root = repository.find_object(commit, None)?.peel_to_commit()?.tree()?;
    let (mut files, mut blobs, mut gitlinks) = (Tree::default(), Vec::new(), Vec::new());
    let mut pending = vec![(TreePath::ROOT, root.id())];
    let mut seen = 0;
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
            match entry.filemode() {
                0o040000 => pending.push((path.clone(), entry.id())),
                0o160000 => gitlinks.push((path.clone(), entry.id())),
                mode => {
                    blobs.push(Blob { path, id: entry.id(), mode });
                    continue;
                }
            }
            files.insert(path, Entry::Directory)?;
        }
    }

    let mut links = Links::default();
    for (blob, (entry, pointer)) in blobs.iter().zip(import_blobs(repository, &blobs, import)?) {
        links.pointers.extend(pointer.map(|pointer| (blob.path.clone(), pointer)));
        files.insert(blob.path.clone(), entry)?;
    }
    links.pointers = tracked_by_lfs(repository, &root, links.pointers)?;
    links.submodules = submodules(&files, gitlinks, import)?;

    let mut tree = Tree::default();
    tree.graft(&TreePath::new(FILES)?, &files)?;
    let links = serde_json::to_vec(&links).expect("links are plain data");
    tree.insert(TreePath::new(LINKS)?, Entry::File(import.add_bytes(&links, Mode::Plain)?))?;
    Ok(tree)
}

type Imported = (Entry, Option<Pointer>);

fn import_blobs(repository: &Repository, blobs: &[Blob], import: &Import) -> Result<Vec<Imported>, Failure> {
    // An object database reads under one lock, so each share of the work opens its own.
    let path = repository.path();
    let import_small = |blobs: &[Blob]| {
        let repository = Repository::open_bare(path)?;
        let objects = repository.odb()?;
        let small = |blob: &Blob| match objects.read_header(blob.id)?.0 {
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

fn import_blob(objects: &git2::Odb, blob: &Blob, import: &Import) -> Result<Imported, Failure> {
    let object = objects.read(blob.id)?;
    if blob.mode == 0o120000 {
        let target = str::from_utf8(object.data())
            .map_err(|_| TreeError::BadPath { path: blob.path.to_string(), why: "its target is not UTF-8" })?;
        return Ok((Entry::Symlink(target.to_owned()), None));
    }
    let file = import.add_bytes(object.data(), Mode::from_unix(blob.mode.unsigned_abs()))?;
    Ok((Entry::File(file), Pointer::parse(object.data())))
}

/// A file that only looks like a pointer, such as a test's fixture, stays as it is.
fn tracked_by_lfs(
    repository: &Repository,
    root: &git2::Tree,
    candidates: Vec<(TreePath, Pointer)>,
) -> Result<Vec<(TreePath, Pointer)>, Failure> {
    if !candidates.is_empty() {
        repository.index()?.read_tree(root)?;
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

/// As with git, a gitlink that `.gitmodules` omits or marks `update = none` is an empty directory.
fn submodules(files: &Tree, gitlinks: Vec<(TreePath, Oid)>, import: &Import) -> Result<Vec<Submodule>, Failure> {
    if gitlinks.is_empty() {
        return Ok(Vec::new());
    }
    let settings = settings(files, ".gitmodules", import)?;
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
    let described = |(path, id): (TreePath, Oid)| {
        Some(Submodule { url: (*urls.get(&path)?).clone(), path, commit: id.to_string() })
    };
    Ok(gitlinks.into_iter().filter_map(described).collect())
}

/// The settings in a committed file of git's configuration format, if there is one.
pub(super) fn settings(
    files: &Tree,
    name: &'static str,
    contents: &impl Contents,
) -> Result<BTreeMap<String, String>, Failure> {
    let mut settings = BTreeMap::new();
    let Some(file) = files.get(name).and_then(Entry::as_file) else { return Ok(settings) };
    let refuse = |why: &str| Failure::Settings { name, why: why.to_owned() };
    if file.size > MAX_SETTINGS_BYTES {
        return Err(refuse("it is larger than 1 MiB"));
    }
    // Git ignores includes here, and libgit2 would follow them to this machine's files.
    let squeezed: String = String::from_utf8_lossy(&contents.read(file)?).split_whitespace().collect();
    if squeezed.to_ascii_lowercase().contains("[include") {
        return Err(refuse("it includes another file"));
    }
    let config = git2::Config::open(&contents.path_of(file)).map_err(|error| refuse(error.message()))?;
    config.entries(None)?.for_each(|entry| {
        if entry.has_value() {
            let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
            settings.insert(text(entry.name_bytes()), text(entry.value_bytes()));
        }
    })?;
    Ok(settings)
}
