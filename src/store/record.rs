//! Records: which tree a step gave, filed under the step's keys as JSON.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::garbage::{Item, Kind};
use super::{CollectionPaused, Layout, Store, StoreError, StoredTree, disk};
use crate::digest::{Fields, Key, TreeId};
use crate::parallel;

const FORMAT: u32 = 1;

/// A record's mtime says when it was last used, to within this, so that most runs write nothing.
const USE_RESOLUTION: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Record {
    format: u32,
    pub step: StepKind,
    /// The recipe, or what was downloaded.
    pub name: String,
    pub tree: TreeId,
    /// The trees of the needs that this was built against, by recipe.
    pub needs: BTreeMap<String, TreeId>,
    /// The trees of the recipes that it or its needs were cut from, and of all that those were made from
    /// along needs and cuts. A cache need not hold them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub cuts: BTreeMap<String, TreeId>,
    /// A recipe that it was made from in any way, and whose build was resumed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resumed_input: Option<String>,
    /// What went into the key, for `forge why`.
    pub fields: Fields,
    /// Whether a cache that is not private may hold it.
    pub redistributable: bool,
    pub maker: Maker,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StepKind {
    /// An archive, a commit, a deb or a layer, as its origin has it.
    Download,
    /// A root file system.
    Base,
    /// A recipe's tree: its build's result or, with no build, its sources.
    Recipe,
    /// A test that passed. Its tree is empty.
    Test,
    /// The journal of a compiler cache. In a cache, a later one replaces it.
    CompilerCache,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Maker {
    ThisMachine,
    /// This machine, from the directory of a build that had stopped.
    Resumed,
    /// Another machine. forge signs only what this one made.
    Cache,
}

impl Record {
    /// A redistributable record made here, with no needs.
    pub fn new(step: StepKind, name: impl Into<String>, tree: TreeId, fields: Fields) -> Self {
        let needs = BTreeMap::new();
        Self {
            format: FORMAT,
            step,
            name: name.into(),
            tree,
            needs,
            cuts: BTreeMap::new(),
            resumed_input: None,
            fields,
            redistributable: true,
            maker: Maker::ThisMachine,
        }
    }

    /// The tree that it was made from, of a recipe along its needs and cuts.
    pub fn tree_of(&self, recipe: &str) -> Option<TreeId> {
        self.needs.get(recipe).or_else(|| self.cuts.get(recipe)).copied()
    }

    /// Its own recipe if that build was resumed, or else such a recipe that it was made from.
    pub fn resumed_build(&self) -> Option<&str> {
        if self.maker == Maker::Resumed { Some(&self.name) } else { self.resumed_input.as_deref() }
    }

    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec_pretty(self).expect("a record's keys are strings")
    }

    /// `None` for a damaged record, or one of a newer format.
    pub fn from_json(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok().filter(|record: &Self| record.format == FORMAT)
    }

    /// The format that a later forge's record states.
    pub(crate) fn newer_format(bytes: &[u8]) -> Option<u32> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        serde_json::from_slice(bytes).ok().map(|Versioned { format }| format).filter(|&format| format > FORMAT)
    }
}

impl Store {
    /// The record filed under `key`, whether or not its tree is still here.
    pub fn record(&self, key: Key) -> Result<Option<Record>, StoreError> {
        let Some(mut file) = disk::optional(fs_err::File::open(self.layout.keyed("records", key)))? else {
            return Ok(None);
        };
        let metadata = file.metadata()?;
        if metadata.modified()?.elapsed().is_ok_and(|idle| idle > USE_RESOLUTION) {
            // Another user's record cannot be touched, and then only looks older to `gc`.
            disk::touch(file.path());
        }
        let mut bytes = Vec::with_capacity(metadata.len().min(1 << 20) as usize + 1);
        file.by_ref().take(metadata.len()).read_to_end(&mut bytes)?;
        Ok(Record::from_json(&bytes))
    }

    /// The same, without counting as a use that keeps it from `gc`.
    pub fn peek_record(&self, key: Key) -> Option<Record> {
        Record::from_json(&std::fs::read(self.layout.keyed("records", key)).ok()?)
    }

    /// The record filed under each key. Their trees are checked meanwhile, side by side, so that
    /// [`Store::tree`] has those that are whole at hand.
    pub fn load_results(&self, keys: &[Key]) -> Result<Vec<Option<Record>>, StoreError> {
        let records = parallel::compute(keys, |key| self.record(*key)).into_iter().collect::<Result<Vec<_>, _>>()?;
        let mut ids: Vec<_> = records.iter().flatten().map(|record| record.tree).collect();
        ids.retain(|id| !self.held.lock().contains_key(id));
        if !ids.is_empty() {
            self.presence.protect(&ids, &CollectionPaused::begin(&self.layout)?)?;
            parallel::compute(&ids, |id| self.load_protected(*id)).into_iter().try_for_each(|tree| tree.map(drop))?;
        }
        Ok(records)
    }

    /// Every record that can be read, the most recently used first.
    pub fn records(&self) -> Result<Vec<Record>, StoreError> {
        Ok(by_last_use(&self.layout)?.into_iter().filter_map(|(_, record)| record).collect())
    }

    /// The record filed under `key` and its tree, if both are whole.
    pub fn result(&self, key: Key) -> Result<Option<(Record, StoredTree)>, StoreError> {
        let Some(record) = self.record(key)? else { return Ok(None) };
        Ok(self.tree(record.tree)?.map(|tree| (record, tree)))
    }

    /// Removes each record that `is_stale` under its key. Its tree stays until `gc` runs.
    pub fn forget(&self, is_stale: impl Fn(Key, &Record) -> bool) -> Result<(), StoreError> {
        for (item, record) in by_last_use(&self.layout)? {
            if item.name().parse().ok().zip(record).is_some_and(|(key, record)| is_stale(key, &record)) {
                disk::optional(disk::remove_file(&item.path))?;
            }
        }
        Ok(())
    }

    /// Files `record` under each key, once it and its committed tree are on the disk.
    pub fn publish(&self, keys: &[Key], record: &Record) -> Result<(), StoreError> {
        keys.iter().try_for_each(|key| self.claim(*key))?;
        let json = record.to_json();
        let drafts: Vec<_> =
            keys.iter().map(|key| (self.presence.fresh_path(), self.layout.keyed("records", *key))).collect();
        drafts.iter().try_for_each(|(draft, _)| fs_err::write(draft, &json))?;
        self.writeback.sync()?;
        Ok(drafts.iter().try_for_each(|(draft, path)| disk::rename(draft, path))?)
    }
}

/// Every record's file, with the record if it can be read, the most recently used first.
pub(super) fn by_last_use(layout: &Layout) -> io::Result<Vec<(Item, Option<Record>)>> {
    let mut records = Vec::new();
    for item in layout.listing("records")?.into_iter().filter_map(|(name, path)| Item::of(Kind::Record, &name, path)) {
        let json = disk::optional(fs_err::read(&item.path))?;
        records.extend(json.map(|json| (item, Record::from_json(&json))));
    }
    records.sort_by_key(|(item, _)| std::cmp::Reverse(item.modified));
    Ok(records)
}
