//! A compiler cache as the caches hold it: batches of entries, each a tree that is sent once, and a
//! record that lists them.
//!
//! The record's own tree has the timings, and its `needs` are the batches, so that pruning keeps
//! them. A record of the first release has no `journal` field, and its tree is its one batch.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::Slice;
use crate::digest::{Fields, TreeId};
use crate::store::{Record, StepKind};
use crate::tree::Tree;

const FORMAT: &str = "1";

/// An entry that was used within this time is sent, and its batch is listed whatever its size.
pub const RECENT: Duration = Duration::from_secs(24 * 3600);
/// Other batches are listed while they were used within this time, and fit in ccache's usual limit.
const MAX_IDLE: Duration = Duration::from_secs(14 * 24 * 3600);
const MAX_BYTES: u64 = 5 << 30;
/// Each costs a cold runner a request.
const MAX_BATCHES: usize = 512;
/// More would not fit in a record.
const MAX_RECENT_BATCHES: usize = 8192;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Journal {
    pub batches: BTreeMap<TreeId, Batch>,
    pub timings: Option<TreeId>,
    /// The slice that wrote it, and whether that had compiled all of its share.
    pub slice: Option<Slice>,
    pub is_finished: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    pub bytes: u64,
    /// When a build last used one of its entries.
    pub used: SystemTime,
    /// The build and the slice that compiled it, if a slice did. That build's other slices need not fetch it.
    pub source: Option<(String, Slice)>,
}

impl Journal {
    /// One of a later format is empty.
    pub fn from_record(record: &Record) -> Self {
        let fields = &record.fields;
        match fields.get("journal") {
            None => {
                let whole = Batch { bytes: 0, used: SystemTime::now() - RECENT, source: None };
                Self { batches: [(record.tree, whole)].into(), ..Self::default() }
            }
            Some(FORMAT) => {
                let batch = |(name, tree): (&String, &TreeId)| Some((*tree, Batch::parse(fields.get(name)?)?));
                Self {
                    batches: record.needs.iter().filter_map(batch).collect(),
                    timings: Some(record.tree).filter(|tree| *tree != Tree::default().id()),
                    slice: fields.get("slice").and_then(|slice| slice.parse().ok()),
                    is_finished: fields.get("finished").is_some(),
                }
            }
            Some(_) => Self::default(),
        }
    }

    pub fn to_record(&self, label: &str) -> Record {
        let tree = self.timings.unwrap_or_else(|| Tree::default().id());
        let mut record = Record::new(StepKind::CompilerCache, label, tree, Fields::default().with("journal", FORMAT));
        for (index, (tree, batch)) in self.by_use().into_iter().take(MAX_RECENT_BATCHES).enumerate() {
            let name = format!("batch {index:04}");
            record.fields.set(&name, batch.describe());
            record.needs.insert(name, tree);
        }
        self.slice.iter().for_each(|slice| record.fields.set("slice", slice));
        self.is_finished.then(|| record.fields.set("finished", true));
        record
    }

    /// Lists the batches of `other` too.
    pub fn add(&mut self, other: &Self) {
        for (tree, batch) in &other.batches {
            let known = self.batches.entry(*tree).or_insert_with(|| batch.clone());
            known.used = known.used.max(batch.used);
        }
    }

    /// Drops the batches that are least worth a cold runner's time.
    pub fn trim(&mut self, now: SystemTime) {
        let (mut bytes, mut count) = (0u64, 0);
        let is_kept = |(_, batch): &(TreeId, Batch)| {
            (bytes, count) = (bytes.saturating_add(batch.bytes), count + 1);
            let idle = now.duration_since(batch.used).unwrap_or_default();
            idle <= RECENT || (idle <= MAX_IDLE && bytes <= MAX_BYTES && count <= MAX_BATCHES)
        };
        self.batches = self.by_use().into_iter().take_while(is_kept).collect();
    }

    fn by_use(&self) -> Vec<(TreeId, Batch)> {
        let mut batches = Vec::from_iter(self.batches.clone());
        batches.sort_by_key(|(_, batch)| Reverse(batch.used));
        batches
    }
}

impl Batch {
    /// `BYTES SECONDS`, and `BUILD I/N` if a slice made it.
    fn describe(&self) -> String {
        let seconds = self.used.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let source = self.source.as_ref().map(|(build, slice)| format!(" {build} {slice}"));
        format!("{} {seconds}{}", self.bytes, source.unwrap_or_default())
    }

    fn parse(text: &str) -> Option<Self> {
        let mut words = text.split(' ');
        let (bytes, seconds) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
        let source = words.next().zip(words.next()).and_then(|(build, it)| Some((build.to_owned(), it.parse().ok()?)));
        Some(Self { bytes, used: UNIX_EPOCH.checked_add(Duration::from_secs(seconds))?, source })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: u64 = 24 * 3600;

    fn day(number: u64) -> SystemTime {
        UNIX_EPOCH + Duration::from_secs(number * DAY)
    }

    /// Each batch is its gibibytes and the day of its last use.
    fn journal(batches: &[(u64, u64)]) -> Journal {
        let batch = |(index, &(size, used)): (usize, &(u64, u64))| {
            (TreeId::from_bytes([index as u8; 32]), Batch { bytes: size << 30, used: day(used), source: None })
        };
        Journal { batches: batches.iter().enumerate().map(batch).collect(), ..Journal::default() }
    }

    #[test]
    fn a_journal_comes_back_from_its_record() {
        let slice = Slice { number: 2, count: 3 };
        let mut written = journal(&[(1, 5), (2, 9)]);
        written.batches.values_mut().next().unwrap().source = Some(("abc".to_owned(), slice));
        (written.timings, written.slice, written.is_finished) = (Some(TreeId::from_bytes([9; 32])), Some(slice), true);
        let record = Record::from_json(&written.to_record("cache").to_json()).unwrap();
        assert_eq!(Journal::from_record(&record), written);
    }

    /// Caches hold these texts, so they must always be read.
    #[test]
    fn format_1_is_read() {
        let fields =
            [("journal", "1"), ("batch 0000", "1073741824 432000 abc 2/3"), ("slice", "2/3"), ("finished", "true")];
        let fields = fields.into_iter().fold(Fields::default(), |all, (name, value)| all.with(name, value));
        let mut record = Record::new(StepKind::CompilerCache, "cache", Tree::default().id(), fields);
        record.needs.insert("batch 0000".to_owned(), TreeId::from_bytes([0; 32]));
        let (mut expected, slice) = (journal(&[(1, 5)]), Slice { number: 2, count: 3 });
        expected.batches.values_mut().for_each(|batch| batch.source = Some(("abc".to_owned(), slice)));
        assert_eq!(Journal::from_record(&record), Journal { slice: Some(slice), is_finished: true, ..expected });
    }

    #[test]
    fn the_first_releases_whole_copy_is_one_batch() {
        let copy = TreeId::from_bytes([7; 32]);
        let journal = Journal::from_record(&Record::new(StepKind::CompilerCache, "cache", copy, Fields::default()));
        assert_eq!((Vec::from_iter(journal.batches.into_keys()), journal.timings), (vec![copy], None));
    }

    #[test]
    fn what_is_old_or_does_not_fit_goes_and_what_is_in_use_stays() {
        let left = |batches: &[(u64, u64)]| {
            let mut journal = journal(batches);
            journal.trim(day(100));
            Vec::from_iter(journal.batches.keys().map(|tree| tree.as_bytes()[0]))
        };
        assert_eq!(left(&[(1, 100), (1, 90), (1, 80)]), [0, 1]);
        assert_eq!(left(&[(3, 95), (3, 97), (1, 100)]), [1, 2]);
        assert_eq!(left(&[(4, 100), (4, 100), (1, 97)]), [0, 1]);
    }
}
