//! Rehashing the whole store, which finds what size and mtime cannot show.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::Serialize;

use super::{Contents, Record, Store, StoreError, blob_name, disk, is_placed};
use crate::digest::TreeId;
use crate::tree::{Tree, TreePath};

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
    /// By their names below `files/`.
    #[serde(skip)]
    sound: HashSet<String>,
}

impl Store {
    pub fn verify(&self) -> Result<Audit, StoreError> {
        let _paused = self.pause_collection()?;
        // Records first: a process that is running adds files before the record that names them.
        let records = self.listing("records")?;
        let blobs = self.blobs()?;
        let sizes: Vec<_> = blobs.par_iter().with_max_len(16).map(|(name, path)| size_if_sound(name, path)).collect();
        let mut audit = Audit { files: blobs.len(), bytes: sizes.iter().flatten().sum(), ..Audit::default() };
        let mut unclaimed = BTreeSet::new();
        for ((name, path), size) in blobs.into_iter().zip(sizes) {
            if size.is_some() {
                audit.sound.insert(name);
            } else {
                unclaimed.insert(name);
                audit.unsound.push(path);
            }
        }
        let mut faults_of = BTreeMap::<TreeId, BTreeSet<String>>::new();
        for (key, path) in records {
            let json = fs_err::read(&path)?;
            let Some(record) = Record::from_json(&json) else {
                let newer = |format| format!("it has format {format}, which is newer than this forge reads");
                let fault = Record::newer_format(&json).map_or("it cannot be read".to_owned(), newer);
                audit.damaged.insert(format!("record {key}"), [fault].into());
                audit.unsound.push(path);
                continue;
            };
            if let std::collections::btree_map::Entry::Vacant(place) = faults_of.entry(record.tree) {
                place.insert(self.faults(record.tree, &audit.sound, &mut unclaimed)?);
            }
            if !faults_of[&record.tree].is_empty() {
                audit.damaged.insert(record.name, faults_of[&record.tree].clone());
                audit.unsound.push(path);
            }
        }
        if !unclaimed.is_empty() {
            audit.damaged.insert("files of no result".to_owned(), unclaimed);
        }
        let ids = self.listing("trees")?.into_iter().filter_map(|(name, _)| name.parse::<TreeId>().ok());
        let ids: BTreeMap<_, _> = ids.map(|id| (id.short(), id)).collect();
        for (name, directory) in self.listing("checkouts")? {
            let id = name.split('-').next().and_then(|short| ids.get(short));
            let tree = id.map(|&id| self.manifest(id)).transpose()?.flatten();
            // One that differs by size or mtime is made anew before it is used.
            if let Some(tree) = tree.filter(|tree| is_placed(tree, &directory, &BTreeMap::new(), &[])) {
                self.verify_placed(&tree, &directory, &mut audit);
            }
        }
        Ok(audit)
    }

    /// Rehashes the files of `tree` in `directory` that are not links to the store's sound ones.
    /// One that is missing needs no hash to be noticed, and is left to the next build.
    pub fn verify_placed(&self, tree: &Tree, directory: &Path, audit: &mut Audit) {
        // A walk follows no symlink, so a repair stays inside the directory.
        let found = walkdir::WalkDir::new(directory).into_iter().flatten().filter(|found| found.file_type().is_file());
        let is_changed = |place: PathBuf| {
            let path = TreePath::from_native(place.strip_prefix(directory).ok()?).ok()?;
            let file = tree.get(&path)?.as_file()?;
            let is_shared = audit.sound.contains(&blob_name(file))
                && same_file::is_same_file(&place, self.path_of(file)).unwrap_or(false);
            let hash = || fs_err::File::open(&place).and_then(|opened| disk::hash(&opened));
            (!is_shared && !hash().is_ok_and(|id| id == file.id)).then_some((path, place))
        };
        let places: Vec<_> = found.map(walkdir::DirEntry::into_path).collect();
        for (path, place) in places.into_par_iter().with_max_len(16).filter_map(is_changed).collect::<Vec<_>>() {
            audit.damaged.entry(directory.display().to_string()).or_default().insert(format!("{path} is changed"));
            audit.unsound.push(place);
        }
    }

    /// Removes what is damaged, so that the next build fetches or builds it again.
    pub fn repair(&self, audit: &Audit) -> Result<(), StoreError> {
        for path in &audit.unsound {
            // Checkouts and prefixes share the file; a new mtime is how they learn of the damage.
            disk::touch(path);
            disk::optional(disk::remove_file(path))?;
        }
        Ok(())
    }

    fn faults(
        &self,
        id: TreeId,
        sound: &HashSet<String>,
        unclaimed: &mut BTreeSet<String>,
    ) -> Result<BTreeSet<String>, StoreError> {
        let Some(tree) = self.manifest(id)? else {
            return Ok(["its manifest is changed or missing".to_owned()].into());
        };
        let unsound =
            tree.files().map(|(path, file)| (path, blob_name(file))).filter(|(_, name)| !sound.contains(name));
        let describe = |(path, name)| {
            unclaimed.remove(&name);
            format!("{path} is changed or missing")
        };
        Ok(unsound.map(describe).collect())
    }
}

fn size_if_sound(name: &str, path: &Path) -> Option<u64> {
    let file = fs_err::File::open(path).ok()?;
    let id = disk::hash(&file).ok()?;
    (name.trim_end_matches('x').replace('/', "") == id.to_string()).then_some(file.metadata().ok()?.len())
}
