//! How long each of a build's objects took to compile, and dividing them fairly by that.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::store::{Contents, Store, StoreError, StoredTree};
use crate::tree::{Entry, Mode, Tree, TreePath};

/// The one file of their tree.
const FILE: &str = "timings";

/// A hit takes a small part of the time that compiling did, and says nothing of the next miss.
const HIT_SPEEDUP: u32 = 4;

/// Milliseconds, by the object's path in the build's directory. As text, a line of each for an object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timings(BTreeMap<String, u32>);

impl Timings {
    pub const MAX_BYTES: u64 = 64 << 20;

    /// Lines that cannot be read are left out.
    pub fn from_text(text: &str) -> Self {
        let lines = text.lines().filter_map(|line| line.split_once(' '));
        Self(lines.filter_map(|(time, object)| Some((object.to_owned(), time.parse().ok()?))).collect())
    }

    /// Ninja's log has a start, an end, an mtime and an output on each line. The last of an output counts.
    pub fn from_ninja_log(log: &str) -> Self {
        let timing = |line: &str| {
            let [start, end, _, output, ..] = line.split('\t').collect::<Vec<_>>()[..] else { return None };
            let time = end.parse::<u32>().ok()?.checked_sub(start.parse().ok()?)?;
            (output.ends_with(".o") || output.ends_with(".obj")).then(|| (output.to_owned(), time))
        };
        Self(log.lines().filter_map(timing).collect())
    }

    pub fn from_tree(store: &Store, tree: &Tree) -> Result<Self, StoreError> {
        let file = tree.get(FILE).and_then(Entry::as_file).filter(|file| file.size <= Self::MAX_BYTES);
        let bytes = file.map(|file| store.read(file)).transpose()?.unwrap_or_default();
        Ok(Self::from_text(&String::from_utf8_lossy(&bytes)))
    }

    pub fn to_tree(&self, store: &Store) -> Result<StoredTree, StoreError> {
        let (import, mut tree) = (store.import()?, Tree::default());
        if !self.0.is_empty() {
            tree.insert(
                TreePath::new(FILE)?,
                Entry::File(import.add_bytes(self.to_string().as_bytes(), Mode::Plain)?),
            )?;
        }
        import.commit(tree)
    }

    /// Takes the times of a later build, but for those that look like hits.
    pub fn update(&mut self, later: &Self) {
        for (object, &time) in &later.0 {
            let known = self.0.entry(object.clone()).or_default();
            if time.saturating_mul(HIT_SPEEDUP) > *known {
                *known = time;
            }
        }
    }

    /// Forgets the objects that a `whole` build no longer has.
    pub fn keep_those_of(&mut self, whole: &Self) {
        self.0.retain(|object, _| whole.0.contains_key(object));
    }

    /// Each object with the number of its slice. The longest go first, each to the slice with the least work.
    pub fn divide(&self, count: u16) -> Vec<(u16, &str)> {
        let mut objects = Vec::from_iter(&self.0);
        objects.sort_by_key(|(_, time)| Reverse(**time));
        let mut loads = BinaryHeap::from_iter((1..=count).map(|number| Reverse((0, number))));
        let mut division = Vec::new();
        for (object, &time) in objects {
            let Some(mut lightest) = loads.peek_mut() else { break };
            let Reverse((load, number)) = &mut *lightest;
            *load += u64::from(time) + 1;
            division.push((*number, object.as_str()));
        }
        division
    }
}

impl fmt::Display for Timings {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|(object, time)| writeln!(formatter, "{time} {object}"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn ninjas_log_gives_the_last_time_of_each_object() {
        let log = "# ninja log v5\n1\t901\t7\ta b.cc.o\tff\n5\t15\t7\tlib.so\tff\n0\t30\t8\ta b.cc.o\tff\n9\t2\t7\tc.o\tff\n3\t";
        assert_eq!(Timings::from_ninja_log(log).to_string(), "30 a b.cc.o\n");
    }

    #[test]
    fn a_hit_does_not_replace_the_time_of_a_miss() {
        let mut timings = Timings::from_text("9000 hit.o\n9000 faster.o\n5 gone.o\n");
        let later = Timings::from_text("20 hit.o\n6000 faster.o\n70 new.o\n");
        timings.update(&later);
        timings.keep_those_of(&later);
        assert_eq!(timings.to_string(), "6000 faster.o\n9000 hit.o\n70 new.o\n");
    }

    proptest! {
        #![proptest_config(crate::tree::tests::seeded())]

        #[test]
        fn each_object_has_one_slice_and_slices_differ_by_one_object_at_most(
            times in proptest::collection::btree_map("[a-z /]{1,8}\\.o", 0..100_000u32, 0..200),
            count in 1..20u16,
        ) {
            let timings = Timings(times);
            prop_assert_eq!(&Timings::from_text(&timings.to_string()), &timings);
            let (mut loads, mut objects) = (vec![0; count.into()], Vec::new());
            for (number, object) in timings.divide(count) {
                loads[usize::from(number) - 1] += timings.0[object] + 1;
                objects.push(object);
            }
            objects.sort();
            prop_assert!(objects.into_iter().eq(timings.0.keys()));
            let longest = timings.0.values().max().map_or(0, |time| time + 1);
            prop_assert!(loads.iter().max().unwrap() - loads.iter().min().unwrap() <= longest);
        }
    }
}
