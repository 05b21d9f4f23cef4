//! Pruning a cache that can be listed. Records go before packs, so a prune that is cut short leaves
//! only orphans, and a file that is not forge's is never touched.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime};

use super::backend::{Inventory, Listed, UNFINISHED};
use super::pack::PartId;
use super::record::{self, SignedRecord};
use super::remote::Remote;
use super::warnings::Cause;
use super::{CacheError, file_list};
use crate::digest::{Key, TreeId};
use crate::parallel;
use crate::report::message;
use crate::store::StepKind;

/// What has no record and is younger than this may belong to a push that is under way.
const GRACE: Duration = Duration::from_secs(6 * 3600);

const REQUESTS: usize = 16;

/// What a prune keeps. With no age and no size, it removes only what nothing can use.
#[derive(Clone, Debug, Default)]
pub struct Retention {
    /// Results that were pushed longer ago go.
    pub older_than: Option<Duration>,
    /// The oldest results go until the rest fit in this many bytes.
    pub max_size: Option<u64>,
    /// These keys' records stay in any case, with their packs and their needs' packs. So does any
    /// record that names only those packs, such as the same result under its content key.
    pub keep: HashSet<Key>,
    /// The records that these recipes' tests passed stay too. Each is a few hundred bytes.
    pub keep_tests: HashSet<String>,
    /// These keys' file lists go in any case, since their recipes now forbid showing file names.
    pub withdrawn: HashSet<Key>,
    /// Counts, and removes nothing.
    pub dry_run: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Pruned {
    pub records: usize,
    pub packs: usize,
    pub freed_bytes: u64,
    pub kept_bytes: u64,
}

struct Entry<'a> {
    object: &'a Listed,
    key: Key,
    /// Its own tree and then its needs', or nothing if it is damaged.
    trees: Vec<TreeId>,
    /// The recipe, if it records a test.
    tested: Option<String>,
    /// Whether it is a file list, which needs no pack.
    is_list: bool,
}

impl Entry<'_> {
    fn is_withdrawn(&self, retention: &Retention) -> bool {
        self.is_list && retention.withdrawn.contains(&self.key)
    }
}

#[derive(Default)]
struct Pack<'a> {
    parts: Vec<&'a Listed>,
    /// How many of the records that are left name it.
    users: usize,
}

pub(super) fn prune(remote: &Remote, retention: &Retention) -> Result<Pruned, CacheError> {
    let inventory = remote.backend.inventory().ok_or(CacheError::NotPrunable)?;
    remote.check_reachable()?;
    let objects = inventory.list()?;
    let entries = parallel::try_map(&objects.iter().collect::<Vec<_>>(), REQUESTS, |object| entry(remote, object))?;
    let (mut pruned, rounds) = choose(&objects, entries.into_iter().flatten().collect(), retention);
    if !retention.dry_run {
        let [records, rest] = rounds;
        let (records, rest) = (delete(remote, inventory, records)?, delete(remote, inventory, rest)?);
        let packs: HashSet<_> = rest.iter().filter_map(|part| Some(PartId::from_name(&part.name)?.tree)).collect();
        let bytes = records.iter().chain(&rest).map(|object| object.size).sum::<u64>();
        (pruned.records, pruned.packs) = (pruned.records - records.len(), pruned.packs - packs.len());
        (pruned.freed_bytes, pruned.kept_bytes) = (pruned.freed_bytes - bytes, pruned.kept_bytes + bytes);
    }
    Ok(pruned)
}

/// Gives the objects that the cache would not let go.
fn delete<'a>(
    remote: &Remote,
    inventory: &dyn Inventory,
    doomed: Vec<&'a Listed>,
) -> Result<Vec<&'a Listed>, CacheError> {
    let left = parallel::try_map(&doomed, REQUESTS, |&object| match inventory.delete(&object.name) {
        Err(CacheError::Undeletable(why)) => {
            let predicate = why.after(format!("keeps `{}`, and any others like it: ", object.name));
            remote.warnings.tell(Cause::Undeletable, predicate);
            Ok(Some(object))
        }
        outcome => outcome.map(|()| None),
    })?;
    Ok(left.into_iter().flatten().collect())
}

/// A record of a newer format is an error, as nothing then says which packs it needs.
fn entry<'a>(remote: &Remote, object: &'a Listed) -> Result<Option<Entry<'a>>, CacheError> {
    if let Some(key) = file_list::ENVELOPE.key_in(&object.name) {
        return Ok(Some(Entry { object, key, trees: Vec::new(), tested: None, is_list: true }));
    }
    let Some(key) = record::key_in(&object.name) else { return Ok(None) };
    // It was listed just now. If it is being withheld, its packs must not pass for orphans.
    let withheld = || CacheError::Refused(message!("`{}` cannot be read", object.name).hint("prune again"));
    let bytes = remote.read(&object.name, record::MAX_BYTES)?.ok_or_else(withheld)?;
    let mut entry = Entry { object, key, trees: Vec::new(), tested: None, is_list: false };
    match SignedRecord::parse(&object.name, &bytes).and_then(|signed| signed.unverified()) {
        Ok(record) => {
            entry.trees = [record.tree].into_iter().chain(record.needs.into_values()).collect();
            entry.tested = (record.step == StepKind::Test).then_some(record.name);
        }
        Err(CacheError::Damaged { .. }) => {}
        Err(error) => return Err(error),
    }
    Ok(Some(entry))
}

/// The entries that `retention` does not keep in any case.
fn dispensable<'a>(mut entries: Vec<Entry<'a>>, retention: &Retention) -> Vec<Entry<'a>> {
    let named = entries.extract_if(.., |entry| retention.keep.contains(&entry.key) && !entry.is_withdrawn(retention));
    let kept: HashSet<_> = named.flat_map(|entry| entry.trees).collect();
    entries.retain(|entry| match &entry.tested {
        Some(recipe) => !retention.keep_tests.contains(recipe),
        None => entry.trees.is_empty() || !entry.trees.iter().all(|tree| kept.contains(tree)),
    });
    entries
}

/// What is to go: first the records, then the rest.
fn choose<'a>(objects: &'a [Listed], entries: Vec<Entry<'a>>, retention: &Retention) -> (Pruned, [Vec<&'a Listed>; 2]) {
    let now = SystemTime::now();
    let age = |object: &Listed| now.duration_since(object.written).unwrap_or_default();
    let size = |objects: &[&Listed]| objects.iter().map(|object| object.size).sum::<u64>();

    let mut packs: HashMap<TreeId, Pack> = HashMap::new();
    for object in objects {
        if let Some(part) = PartId::from_name(&object.name) {
            packs.entry(part.tree).or_default().parts.push(object);
        }
    }
    for tree in entries.iter().flat_map(|entry| &entry.trees) {
        packs.entry(*tree).and_modify(|pack| pack.users += 1);
    }
    let mut pruned = Pruned::default();
    let mut records = Vec::new();
    let mut rest: Vec<_> =
        objects.iter().filter(|object| object.name.starts_with(UNFINISHED) && age(object) > GRACE).collect();
    let is_orphan = |pack: &Pack| pack.users == 0 && pack.parts.iter().all(|part| age(part) > GRACE);
    for (_, orphan) in packs.extract_if(|_, pack| is_orphan(pack)) {
        pruned.packs += 1;
        rest.extend(orphan.parts);
    }
    pruned.kept_bytes = packs.values().map(|pack| size(&pack.parts)).sum::<u64>()
        + entries.iter().map(|entry| entry.object.size).sum::<u64>();

    let lacks_pack = |entry: &Entry| !entry.is_list && entry.trees.first().is_none_or(|tree| !packs.contains_key(tree));
    let is_useless = |entry: &Entry| lacks_pack(entry) || entry.is_withdrawn(retention);
    let mut entries: Vec<_> =
        dispensable(entries, retention).into_iter().map(|entry| (is_useless(&entry), entry)).collect();
    entries.sort_by_key(|(useless, entry)| (!useless, entry.object.written, entry.trees.first().copied()));
    for (useless, entry) in entries {
        let expired = retention.older_than.is_some_and(|limit| age(entry.object) >= limit);
        if !useless && !expired && retention.max_size.is_none_or(|limit| pruned.kept_bytes <= limit) {
            break;
        }
        records.push(entry.object);
        pruned.kept_bytes -= entry.object.size;
        for tree in &entry.trees {
            let Some(pack) = packs.get_mut(tree) else { continue };
            pack.users -= 1;
            if pack.users == 0 {
                pruned.packs += 1;
                pruned.kept_bytes -= size(&pack.parts);
                rest.append(&mut pack.parts);
            }
        }
    }
    pruned.records = records.len();
    pruned.freed_bytes = size(&records) + size(&rest);
    (pruned, [records, rest])
}
