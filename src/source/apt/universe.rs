//! Every package that a request may choose from, found by name or by what it provides.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::index::{Field, Index, Stanza};
use super::relation::{Atom, Relation, Version};

/// A package's place in a [`Universe`].
pub(super) type Id = usize;

/// Where a package is listed. The order is that of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    Installed,
    Available,
    /// In a `NotAutomatic` suite, such as backports: taken only where nothing else will do.
    Reserve,
    /// In an image's own sources, behind the repository that the recipe names.
    Second,
    SecondReserve,
}

impl Standing {
    pub fn of_suite(is_second: bool, not_automatic: bool) -> Self {
        match (is_second, not_automatic) {
            (false, false) => Self::Available,
            (false, true) => Self::Reserve,
            (true, false) => Self::Second,
            (true, true) => Self::SecondReserve,
        }
    }
}

pub(super) struct Package<'a> {
    pub name: &'a str,
    pub stanza: Stanza<'a>,
    pub standing: Standing,
    /// The number of the repository that lists it.
    pub repository: usize,
}

impl Package<'_> {
    pub fn version(&self) -> Option<Version> {
        Version::parse(self.stanza.get(Field::Version))
    }

    pub fn label(&self) -> String {
        let installed = if self.is_installed() { " (installed)" } else { "" };
        format!("{} {}{installed}", self.name, self.stanza.get(Field::Version))
    }

    pub fn is_installed(&self) -> bool {
        self.standing == Standing::Installed
    }

    /// Whether `apt-mark hold` keeps it at its version.
    pub fn is_held(&self) -> bool {
        self.is_installed() && self.stanza.get(Field::Status).starts_with("hold")
    }

    fn provides(&self, wanted: &Atom<'_>) -> bool {
        let mut provided = self.stanza.get(Field::Provides).split(',').filter(|it| provided_name(it) == wanted.name);
        // A name provided with no version satisfies no relation that has one.
        let Some(bound) = &wanted.bound else { return provided.next().is_some() };
        let atoms = provided.filter_map(Relation::parse).flat_map(|relation| relation.0);
        atoms.filter_map(|atom| atom.bound).any(|provided| bound.admits(&provided.version))
    }

    fn priority(&self) -> usize {
        let ranks = ["required", "important", "standard"];
        ranks.iter().position(|rank| *rank == self.stanza.get(Field::Priority)).unwrap_or(ranks.len())
    }
}

fn provided_name(item: &str) -> &str {
    item.trim_start().split([' ', '(', ':']).next().unwrap_or_default()
}

pub(super) struct Universe<'a> {
    architecture: &'a str,
    packages: Vec<Package<'a>>,
    by_name: HashMap<&'a str, Vec<Id>>,
    providers: HashMap<&'a str, Vec<Id>>,
}

impl<'a> std::ops::Index<Id> for Universe<'a> {
    type Output = Package<'a>;

    fn index(&self, id: Id) -> &Package<'a> {
        &self.packages[id]
    }
}

impl<'a> Universe<'a> {
    pub fn new(architecture: &'a str) -> Self {
        Self { architecture, packages: Vec::new(), by_name: HashMap::new(), providers: HashMap::new() }
    }

    pub fn add(&mut self, index: &'a Index, standing: Standing, repository: usize) {
        for stanza in index.stanzas() {
            let name = stanza.get(Field::Package);
            let native = [self.architecture, "all"].contains(&stanza.get(Field::Architecture));
            // The status file also remembers packages that were removed.
            let gone = || ["not-installed", "config-files"].iter().any(|it| stanza.get(Field::Status).ends_with(it));
            if name.is_empty() || !native || (standing == Standing::Installed && gone()) {
                continue;
            }
            let id = self.packages.len();
            self.packages.push(Package { name, stanza, standing, repository });
            self.by_name.entry(name).or_default().push(id);
            for provided in stanza.get(Field::Provides).split_terminator(',') {
                self.providers.entry(provided_name(provided)).or_default().push(id);
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Id, &Package<'a>)> {
        self.packages.iter().enumerate()
    }

    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        self.by_name.keys().copied()
    }

    /// Each version of `name` once, the preferred first.
    pub fn versions(&self, name: &str) -> Vec<Id> {
        let mut ids = self.by_name.get(name).cloned().unwrap_or_default();
        if ids.len() > 1 {
            ids.sort_by_cached_key(|&id| (self[id].standing, Reverse(self[id].version())));
            let mut seen = std::collections::HashSet::new();
            ids.retain(|&id| seen.insert(self[id].stanza.get(Field::Version)));
        }
        ids
    }

    /// The packages of that very name which satisfy `atom`, the preferred first.
    pub fn named(&self, atom: &Atom<'_>) -> Vec<Id> {
        let mut ids = if self.is_native(atom) { self.versions(atom.name) } else { Vec::new() };
        if let Some(bound) = &atom.bound {
            ids.retain(|&id| self[id].version().is_some_and(|version| bound.admits(&version)));
        }
        ids
    }

    /// All that satisfy `atom`: packages of that name, then providers by priority and name.
    pub fn satisfying(&self, atom: &Atom<'_>) -> Vec<Id> {
        let providers = self.providers.get(atom.name).filter(|_| self.is_native(atom)).into_iter().flatten();
        let mut providers: Vec<_> = providers.map(|&id| &self[id]).collect();
        providers.sort_by_cached_key(|package| (package.standing, package.priority(), package.name));
        providers.dedup_by_key(|package| package.name);
        let mut ids = self.named(atom);
        for id in providers.iter().flat_map(|package| self.versions(package.name)) {
            if !ids.contains(&id) && self[id].provides(atom) {
                ids.push(id);
            }
        }
        ids
    }

    /// Whether some package has the name, at whatever version.
    pub fn holds(&self, atom: &Atom<'_>) -> bool {
        self.is_native(atom) && self.by_name.contains_key(atom.name)
    }

    fn is_native(&self, atom: &Atom<'_>) -> bool {
        atom.architecture.is_none_or(|architecture| architecture == self.architecture)
    }
}
