//! Rehashing the whole store, which finds what size and mtime cannot show.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::Serialize;

use super::{Record, Store, StoreError, blob_name, disk};
use crate::digest::TreeId;

/// What a verification found.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Audit {
    pub files: usize,
    pub bytes: u64,
    /// For each result that is not whole, what is wrong with it.
    pub damaged: BTreeMap<String, BTreeSet<String>>,
    /// The files and records that a repair removes.
    #[serde(skip)]
    unsound: Vec<PathBuf>,
}

impl Store {
    pub fn verify(&self) -> Result<Audit, StoreError> {
        let _paused = self.pause_collection()?;
        // Records first: a process that is running adds files before the record that names them.
        let records = self.listing("records")?;
        let blobs = self.blobs()?;
        let sizes: Vec<_> = blobs.par_iter().with_max_len(16).map(|(name, path)| size_if_sound(name, path)).collect();
        let mut audit = Audit { files: blobs.len(), bytes: sizes.iter().flatten().sum(), ..Audit::default() };
        let (mut sound, mut unclaimed) = (HashSet::new(), BTreeSet::new());
        for ((name, path), size) in blobs.into_iter().zip(sizes) {
            if size.is_some() {
                sound.insert(name);
            } else {
                unclaimed.insert(name);
                audit.unsound.push(path);
            }
        }
        let mut faults_of = BTreeMap::<TreeId, BTreeSet<String>>::new();
        for (key, path) in records {
            let Some(record) = Record::from_json(&fs_err::read(&path)?) else {
                audit.damaged.insert(format!("record {key}"), ["it cannot be read".to_owned()].into());
                audit.unsound.push(path);
                continue;
            };
            if let std::collections::btree_map::Entry::Vacant(place) = faults_of.entry(record.tree) {
                place.insert(self.faults(record.tree, &sound, &mut unclaimed)?);
            }
            if !faults_of[&record.tree].is_empty() {
                audit.damaged.insert(record.name, faults_of[&record.tree].clone());
                audit.unsound.push(path);
            }
        }
        if !unclaimed.is_empty() {
            audit.damaged.insert("files of no result".to_owned(), unclaimed);
        }
        Ok(audit)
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
