//! The rules as resolvo wants them.
//!
//! resolvo knows names, and sets of versions of one name. A need is a union of such sets, in order
//! of preference, which covers alternatives and virtual packages alike. A clash is a constraint to
//! the versions that it spares.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::time::{Duration, Instant};

use resolvo::{
    Candidates, Condition, ConditionId, ConditionalRequirement, DenseIndex, Dependencies, DependencyProvider, Interner,
    KnownDependencies, NameId, Problem, Requirement, SolvableId, Solver, SolverCache, StringId, UnsolvableOrCancelled,
    VersionSetId, VersionSetUnionId,
};

use super::explain;
use super::rules::{Need, Rulebook};
use crate::source::apt::universe::Id;

/// Real requests take milliseconds, but the problem is NP-complete.
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// The packages chosen, or the reasons why there is no choice.
pub(super) fn choose(book: &Rulebook<'_>, needs: &[Need]) -> Result<BTreeSet<Id>, String> {
    let provider = Provider { book, tables: RefCell::default(), deadline: Instant::now() + TIME_LIMIT };
    let problem = Problem::new().requirements(needs.iter().map(|need| provider.requirement(need)).collect());
    let mut solver = Solver::new(provider);
    match solver.solve(problem) {
        Ok(chosen) => Ok(chosen.into_iter().map(DenseIndex::to_index).collect()),
        Err(UnsolvableOrCancelled::Unsolvable(conflict)) => {
            Err(explain::conflict(&conflict.graph(&solver), solver.provider()))
        }
        Err(UnsolvableOrCancelled::Cancelled(_)) => Err("  the search was given up after a minute".to_owned()),
    }
}

pub(super) struct Provider<'a> {
    pub book: &'a Rulebook<'a>,
    tables: RefCell<Tables>,
    deadline: Instant,
}

#[derive(Default)]
struct Tables {
    /// A name's number is its place here.
    names: Vec<String>,
    numbers: std::collections::HashMap<String, NameId>,
    sets: Vec<VersionSet>,
    unions: Vec<Vec<VersionSetId>>,
}

struct VersionSet {
    name: NameId,
    members: Vec<Id>,
    /// The whole relation that it comes from.
    text: String,
}

impl Provider<'_> {
    /// The relation behind a requirement, as its package wrote it.
    pub fn text(&self, requirement: Requirement) -> String {
        let tables = self.tables.borrow();
        let set = match requirement {
            Requirement::Single(set) => set,
            Requirement::Union(union) => tables.unions[union.to_index()][0],
        };
        tables.sets[set.to_index()].text.clone()
    }

    fn name(&self, name: &str) -> NameId {
        let Tables { names, numbers, .. } = &mut *self.tables.borrow_mut();
        numbers.get(name).copied().unwrap_or_else(|| {
            names.push(name.to_owned());
            *numbers.entry(name.to_owned()).or_insert(NameId::from_index(names.len() - 1))
        })
    }

    fn set(&self, name: &str, members: Vec<Id>, text: &str) -> VersionSetId {
        let set = VersionSet { name: self.name(name), members, text: text.to_owned() };
        let sets = &mut self.tables.borrow_mut().sets;
        sets.push(set);
        VersionSetId::from_index(sets.len() - 1)
    }

    fn by_name<'i>(&self, ids: &'i [Id]) -> impl Iterator<Item = (&str, &'i [Id])> {
        let universe = self.book.universe;
        ids.chunk_by(|&a, &b| universe[a].name == universe[b].name).map(|ids| (universe[ids[0]].name, ids))
    }

    fn requirement(&self, need: &Need) -> ConditionalRequirement {
        let sets = self.by_name(&need.candidates).map(|(name, ids)| self.set(name, ids.to_vec(), &need.text));
        match sets.collect::<Vec<_>>() {
            // No package has the empty name.
            sets if sets.is_empty() => self.set("", Vec::new(), &need.text).into(),
            sets if sets.len() == 1 => sets[0].into(),
            sets => {
                let unions = &mut self.tables.borrow_mut().unions;
                unions.push(sets);
                VersionSetUnionId::from_index(unions.len() - 1).into()
            }
        }
    }
}

impl Interner for Provider<'_> {
    type NameId = NameId;
    type SolvableId = SolvableId;

    fn display_solvable(&self, solvable: SolvableId) -> impl Display + '_ {
        self.book.universe[solvable.to_index()].label()
    }

    fn display_name(&self, name: NameId) -> impl Display + '_ {
        self.tables.borrow().names[name.to_index()].clone()
    }

    fn display_version_set(&self, set: VersionSetId) -> impl Display + '_ {
        self.text(set.into())
    }

    /// The only strings are defects, each numbered as its package is.
    fn display_string(&self, string: StringId) -> impl Display + '_ {
        self.book.rules(string.to_index()).defect.clone().unwrap_or_default()
    }

    fn version_set_name(&self, set: VersionSetId) -> NameId {
        self.tables.borrow().sets[set.to_index()].name
    }

    fn solvable_name(&self, solvable: SolvableId) -> NameId {
        self.name(self.book.universe[solvable.to_index()].name)
    }

    fn version_sets_in_union(&self, union: VersionSetUnionId) -> impl Iterator<Item = VersionSetId> {
        self.tables.borrow().unions[union.to_index()].clone().into_iter()
    }

    fn resolve_condition(&self, _: ConditionId) -> Condition {
        unreachable!("no requirement is given a condition")
    }
}

impl DependencyProvider for Provider<'_> {
    async fn filter_candidates(&self, candidates: &[SolvableId], set: VersionSetId, inverse: bool) -> Vec<SolvableId> {
        let members = &self.tables.borrow().sets[set.to_index()].members;
        candidates.iter().copied().filter(|id| members.contains(&id.to_index()) != inverse).collect()
    }

    async fn get_candidates(&self, name: NameId) -> Option<Candidates> {
        let versions = self.book.universe.versions(&self.tables.borrow().names[name.to_index()]);
        Some(Candidates {
            candidates: versions.into_iter().map(SolvableId::from_index).collect(),
            ..Default::default()
        })
    }

    /// Candidates are listed in order of preference, and filtering keeps that order.
    async fn sort_candidates(&self, _: &SolverCache<Self>, _: &mut [SolvableId]) {}

    async fn get_dependencies(&self, solvable: SolvableId) -> Dependencies {
        let rules = self.book.rules(solvable.to_index());
        if rules.defect.is_some() {
            return Dependencies::Unknown(StringId::from_index(solvable.to_index()));
        }
        let mut constrains = Vec::new();
        for clash in &rules.clashes {
            for (name, victims) in self.by_name(&clash.victims) {
                let mut spared = self.book.universe.versions(name);
                spared.retain(|id| !victims.contains(id));
                constrains.push(self.set(name, spared, &clash.text));
            }
        }
        let requirements = rules.needs.iter().map(|need| self.requirement(need)).collect();
        Dependencies::Known(KnownDependencies { requirements, constrains })
    }

    fn should_cancel_with_value(&self) -> Option<Box<dyn std::any::Any>> {
        (Instant::now() > self.deadline).then(|| Box::new(()) as _)
    }
}
