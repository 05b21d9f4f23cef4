//! What one package demands of the others, worked out when the solver first considers it.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::Purpose;
use crate::source::apt::index::Field;
use crate::source::apt::relation::{Atom, Relation};
use crate::source::apt::universe::{Id, Universe};

/// One of the candidates must be chosen. The preferred come first.
#[derive(Clone)]
pub(super) struct Need {
    pub text: String,
    pub candidates: Vec<Id>,
    /// Whether it is a `Pre-Depends`.
    pub before_unpacking: bool,
}

impl Need {
    pub fn new(text: String, mut candidates: Vec<Id>) -> Self {
        let mut seen = HashSet::new();
        candidates.retain(|&id| seen.insert(id));
        Self { text, candidates, before_unpacking: false }
    }
}

/// None of the victims may be chosen.
pub(super) struct Clash {
    pub text: String,
    pub victims: Vec<Id>,
}

#[derive(Default)]
pub(super) struct Rules {
    pub needs: Vec<Need>,
    pub clashes: Vec<Clash>,
    pub system_needs: Vec<String>,
    pub used_patterns: Vec<usize>,
    /// Why the package cannot be chosen at all.
    pub defect: Option<String>,
}

pub(super) struct Rulebook<'a> {
    pub universe: &'a Universe<'a>,
    purpose: Purpose<'a>,
    known: RefCell<HashMap<Id, Rc<Rules>>>,
}

impl<'a> Rulebook<'a> {
    pub fn new(universe: &'a Universe<'a>, purpose: Purpose<'a>) -> Self {
        Self { universe, purpose, known: RefCell::default() }
    }

    /// `None` if nothing satisfies it. A request for a real package is never met by a mere provider.
    pub fn request(&self, relation: &Relation<'_>) -> Option<Need> {
        let candidates = |atom| match self.universe.named(atom) {
            named if named.is_empty() => self.universe.satisfying(atom),
            named => named,
        };
        let need = Need::new(relation.to_string(), relation.0.iter().flat_map(candidates).collect());
        (!need.candidates.is_empty()).then_some(need)
    }

    pub fn rules(&self, id: Id) -> Rc<Rules> {
        let work_out = || {
            let defective = |text| Rules { defect: Some(format!("`{text}` is not a relation")), ..Rules::default() };
            Rc::new(self.read(id).unwrap_or_else(defective))
        };
        self.known.borrow_mut().entry(id).or_insert_with(work_out).clone()
    }

    fn read(&self, id: Id) -> Result<Rules, &'a str> {
        let (universe, package) = (self.universe, &self.universe[id]);
        let mut rules = Rules::default();
        for (field, before_unpacking) in [(Field::PreDepends, true), (Field::Depends, false)] {
            for relation in Relation::parse_list(package.stanza.get(field))? {
                let Some(need) = self.dependency(relation, &mut rules) else { continue };
                // What was already broken in an image is not this request's to mend.
                if !package.is_installed() || need.candidates.iter().any(|&other| universe[other].is_installed()) {
                    rules.needs.push(Need { before_unpacking, ..need });
                }
            }
        }
        for (field, verb) in [(Field::Conflicts, "conflicts with"), (Field::Breaks, "breaks")] {
            for atom in Relation::parse_list(package.stanza.get(field))?.iter().flat_map(|relation| &relation.0) {
                let mut victims = universe.satisfying(atom);
                victims.retain(|&other| {
                    let other = &universe[other];
                    other.name != package.name && !(other.is_installed() && package.is_installed())
                });
                rules.clashes.push(Clash { text: format!("{verb} {atom}"), victims });
            }
        }
        Ok(rules)
    }

    /// `None` for a dependency that is left out or left to the system, which `rules` then records.
    fn dependency(&self, mut relation: Relation<'_>, rules: &mut Rules) -> Option<Need> {
        let universe = self.universe;
        if matches!(self.purpose, Purpose::NewRoot) {
            // A new root starts with /usr merged, so it does without `usrmerge` and the Perl behind it.
            relation.0.sort_by_key(|atom| atom.name != "usr-is-merged");
        }
        let need = Need::new(relation.to_string(), relation.0.iter().flat_map(|it| universe.satisfying(it)).collect());
        let Purpose::Source { without } = self.purpose else { return Some(need) };
        let names = relation.0.iter().map(|atom| atom.name).chain(need.candidates.iter().map(|&id| universe[id].name));
        let patterns: Vec<_> = names.flat_map(|name| without.matches(name)).collect();
        if !patterns.is_empty() {
            rules.used_patterns.extend(patterns);
            return None;
        }
        let elsewhere: Vec<Atom<'_>> = relation.0.into_iter().filter(|atom| !universe.holds(atom)).collect();
        if need.candidates.is_empty() && !elsewhere.is_empty() {
            rules.system_needs.push(Relation(elsewhere).to_string());
            return None;
        }
        Some(need)
    }
}
