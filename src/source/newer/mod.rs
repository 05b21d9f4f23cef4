//! What an origin has that its pin does not.

mod tags;

use std::collections::{BTreeMap, BTreeSet};

pub(super) use tags::{has_version, newest_tag};

use super::Pinned;

pub enum Outlook {
    /// Empty if the pin is the newest.
    Checked(Vec<Newer>),
    /// Why there is no way to know.
    Unchecked(String),
}

/// One thing of a pin, and what could take its place.
pub struct Newer {
    pub name: String,
    /// `None` for a package that would be added.
    pub pinned: Option<String>,
    /// `None` for one that would be dropped.
    pub available: Option<String>,
    /// Whether the source must ask for something else to get it. If not, `forge update` takes it.
    pub needs_edit: bool,
}

impl Newer {
    /// What `forge update` would move.
    pub(super) fn moves(old: &dyn Pinned, new: &dyn Pinned) -> Vec<Self> {
        let (old_hashes, new_hashes) = (old.hashes(), new.hashes());
        Self::moves_of(&old.versions(), &new.versions(), |name| old_hashes.get(name) != new_hashes.get(name))
    }

    /// The same from versions by name. A package can be published again as `another_file` of its version.
    pub(super) fn moves_of(
        old: &BTreeMap<String, String>,
        new: &BTreeMap<String, String>,
        another_file: impl Fn(&str) -> bool,
    ) -> Vec<Self> {
        let moved = |name: &String| {
            let (pinned, mut available) = (old.get(name).cloned(), new.get(name).cloned());
            if pinned == available {
                available = Some(format!("{} (another file)", available.filter(|_| another_file(name))?));
            }
            Some(Self { name: name.clone(), pinned, available, needs_edit: false })
        };
        BTreeSet::from_iter(old.keys().chain(new.keys())).into_iter().filter_map(moved).collect()
    }

    /// A version beyond what the source asks for.
    pub(super) fn beyond(name: &str, pinned: &str, available: &str) -> Self {
        Self { name: name.into(), pinned: Some(pinned.into()), available: Some(available.into()), needs_edit: true }
    }
}
