//! Rehashing the whole store, which finds what size and mtime cannot show.
//!
//! Builds and `gc` go on meanwhile, so whatever seems damaged is looked at a second time.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::Serialize;

use super::{CollectionPaused, Contents, Record, Store, StoreError, blob_name, disk, is_placed};
use crate::digest::{FileId, TreeId};
use crate::tree::{File, Mode, Tree, TreePath};

type Blob = (FileId, Mode);

/// What a verification found.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Audit {
    pub files: usize,
    pub bytes: u64,
    /// For each result, checkout or prefix that is not whole, what is wrong with it.
    pub damaged: BTreeMap<String, BTreeSet<String>>,
    /// The files and records that a repair removes.
    #[serde(skip)]
    unsound: Vec<PathBuf>,
    #[serde(skip)]
    sound: HashMap<Blob, Option<disk::Inode>>,
}

impl Audit {
    pub fn of(store: &Store) -> Result<Self, StoreError> {
        // Records first: a process that is running adds files before the record that names them.
        let records = store.layout.listing("records")?;
        let blobs = store.layout.blobs()?;
        let hashed: Vec<_> = blobs.par_iter().with_max_len(16).map(|(name, path)| if_sound(name, path)).collect();
        let mut audit = Audit { files: blobs.len(), sound: HashMap::with_capacity(blobs.len()), ..Audit::default() };
        let mut unclaimed = BTreeSet::new();
        for ((name, path), hashed) in blobs.into_iter().zip(hashed) {
            if let Some((blob, size, inode)) = hashed.or_else(|| if_sound(&name, &path)) {
                audit.sound.insert(blob, inode);
                audit.bytes += size;
            } else if path.symlink_metadata().is_ok() {
                unclaimed.insert(name);
                audit.unsound.push(path);
            }
        }
        let mut readable = Vec::new();
        for (key, path) in records {
            let Some(json) = disk::optional(fs_err::read(&path))? else { continue };
            let Some(record) = Record::from_json(&json) else {
                let newer = |format| format!("it has format {format}, which is newer than this forge reads");
                let fault = Record::newer_format(&json).map_or("it cannot be read".to_owned(), newer);
                audit.damaged.insert(format!("record {key}"), [fault].into());
                audit.unsound.push(path);
                continue;
            };
            readable.push((record, path));
        }
        let trees: BTreeSet<_> = readable.iter().map(|(record, _)| record.tree).collect();
        let faults_of = trees.into_par_iter().map(|id| Ok((id, audit.faults(store, id)?)));
        let faults_of = faults_of.collect::<Result<BTreeMap<_, _>, StoreError>>()?;
        for (record, path) in readable.into_iter().filter(|(record, _)| !faults_of[&record.tree].is_empty()) {
            let faults = &faults_of[&record.tree];
            if std::fs::read(&path).ok().and_then(|json| Record::from_json(&json)).as_ref() != Some(&record) {
                continue;
            }
            for name in faults.values().flatten() {
                unclaimed.remove(name);
            }
            audit.damaged.insert(record.name, faults.keys().cloned().collect());
            audit.unsound.push(path);
        }
        if !unclaimed.is_empty() {
            audit.damaged.insert("files of no result".to_owned(), unclaimed);
        }
        let ids = store.layout.listing("trees")?.into_iter().filter_map(|(name, _)| name.parse::<TreeId>().ok());
        let ids: BTreeMap<_, _> = ids.map(|id| (id.short(), id)).collect();
        for (name, directory) in store.layout.listing("checkouts")? {
            let id = name.split('-').next().and_then(|short| ids.get(short));
            let tree = id.map(|&id| store.manifest(id)).transpose()?.flatten();
            // One that differs by size or mtime is made anew before it is used.
            if let Some(tree) = tree.filter(|tree| is_placed(tree, &directory, &BTreeMap::new(), &[])) {
                audit.check_placed(&tree, &directory);
            }
        }
        Ok(audit)
    }

    /// Adds the [`Audit::changed_files`] to what is damaged.
    pub fn check_placed(&mut self, tree: &Tree, directory: &Path) {
        for (path, place) in self.changed_files(tree, directory) {
            self.damaged.entry(directory.display().to_string()).or_default().insert(format!("{path} is changed"));
            self.unsound.push(place);
        }
    }

    /// Rehashes the files of `tree` in `directory` that are not links to the store's sound ones.
    /// One that is missing needs no hash to be noticed, and is left to the next build.
    pub fn changed_files(&self, tree: &Tree, directory: &Path) -> Vec<(TreePath, PathBuf)> {
        // A walk follows no symlink, so a repair stays inside the directory.
        let found = walkdir::WalkDir::new(directory).into_iter().flatten().filter(|found| found.file_type().is_file());
        let top = std::fs::metadata(directory).ok().and_then(|metadata| disk::inode(&metadata));
        let is_changed = |found: walkdir::DirEntry| {
            let path = TreePath::from_native(found.path().strip_prefix(directory).ok()?).ok()?;
            let file = tree.get(&path)?.as_file()?;
            let inode = top.map(|top| disk::inode_below(top, &found));
            let is_shared = inode.is_some() && self.sound.get(&(file.id, file.mode)) == Some(&inode);
            let hash = || fs_err::File::open(found.path()).and_then(|opened| disk::hash(&opened));
            let is_right = || disk::optional(hash()).is_ok_and(|id| id.is_none_or(|id| id == file.id));
            (!is_shared && !is_right()).then(|| (path, found.into_path()))
        };
        let found: Vec<_> = found.collect();
        found.into_par_iter().with_max_len(16).filter_map(is_changed).collect()
    }

    /// Removes what is damaged, so that the next build fetches or builds it again.
    pub fn repair(&self) -> Result<(), StoreError> {
        for path in &self.unsound {
            // Checkouts and prefixes share the file; a new mtime is how they learn of the damage.
            disk::touch(path);
            disk::optional(disk::remove_file(path))?;
        }
        Ok(())
    }

    /// What is wrong with a tree, each with the name of the stored file that it is about.
    fn faults(&self, store: &Store, id: TreeId) -> Result<BTreeMap<String, Option<String>>, StoreError> {
        let is_sound = |file: &File| self.sound.contains_key(&(file.id, file.mode));
        if store.manifest(id)?.is_some_and(|tree| tree.files().all(|(_, file)| is_sound(file))) {
            return Ok(BTreeMap::new());
        }
        // From here on, the tree of a record that still exists is whole unless it is damaged.
        store.presence.protect(&[id], &CollectionPaused::begin(&store.layout)?)?;
        let Some(tree) = store.manifest(id)? else {
            return Ok([("its manifest is changed or missing".to_owned(), None)].into());
        };
        let is_back = |file| if_sound(&blob_name(file), &store.path_of(file)).is_some();
        let unsound = tree.files().filter(|(_, file)| !is_sound(file) && !is_back(file));
        Ok(unsound.map(|(path, file)| (format!("{path} is changed or missing"), Some(blob_name(file)))).collect())
    }
}

/// Also gives its size and where it lies.
fn if_sound(name: &str, path: &Path) -> Option<(Blob, u64, Option<disk::Inode>)> {
    let opened = fs_err::File::open(path).ok()?;
    let (id, metadata) = (disk::hash(&opened).ok()?, opened.metadata().ok()?);
    let mode = if name.ends_with('x') { Mode::Executable } else { Mode::Plain };
    let file = File { id, mode, size: metadata.len(), mention: None };
    (blob_name(&file) == name).then(|| ((id, mode), file.size, disk::inode(&metadata)))
}
