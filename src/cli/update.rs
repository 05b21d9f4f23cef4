//! `forge update`: moving pins, and showing what that does.

use std::collections::BTreeSet;
use std::fmt;
use std::process::ExitCode;

use clap::Args;
use serde::Serialize;
use serde_json::json;

use super::context::{Context, Selection};
use super::lock::{every_form, plan_all};
use super::{Result, print, print_json};
use crate::digest::Key;
use crate::lock::Refresh;
use crate::lockfile::{Freshness, Locking};
use crate::plan::{Plan, Step};
use crate::platform::Platform;
use crate::recipe::{Shelf, Variant};
use crate::report::{Reporter, count, message};
use crate::source::Pin;

/// Move pins to what their origins have now, and show what moved
#[derive(Args)]
#[command(after_help = "Examples:\n  forge update rocprofiler --dry-run\n  forge update --catalog --dry-run")]
pub struct Update {
    /// The recipes whose own pins move; those of their needs stay [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Leave lockfile.toml as it is
    #[arg(long)]
    dry_run: bool,
    /// Print what moved and what will rebuild as JSON
    #[arg(long)]
    json: bool,
    /// Move only the commits of the imports in forge.toml, and so take their recipes and pins as they are now
    #[arg(long, conflicts_with_all = ["names", "catalog"])]
    imports: bool,
    /// Move no pin, but merge the catalog's corrections into the recipes copied from it; --dry-run prints the diff
    #[arg(long)]
    pub(super) catalog: bool,
}

/// How one pin moved.
#[derive(Serialize)]
struct Movement {
    /// Its table in the lockfile.
    kind: &'static str,
    source: String,
    changes: Vec<Change>,
}

/// The two versions are equal for a package that was published again with other bytes.
#[derive(Serialize)]
struct Change {
    name: String,
    old: Option<String>,
    new: Option<String>,
}

/// A build whose key changes.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Rebuild {
    #[serde(skip)]
    label: String,
    name: String,
    /// The options of a matrix that bear on it.
    variant: Variant,
    platform: Platform,
    #[serde(skip_serializing_if = "Option::is_none")]
    profile: Option<String>,
}

impl Update {
    pub fn run(self, mut context: Context) -> Result {
        if self.catalog {
            return super::corrections::take(context, &self.names, self.dry_run, self.json);
        }
        if context.global.locked && !self.dry_run {
            return Err(message!("--locked forbids moving pins").hint("add --dry-run to see what would move").into());
        }
        let has_imports = !context.project.config.imports.is_empty();
        if self.imports && !has_imports {
            return Err(message!("forge.toml has no [[import]]").hint("leave out --imports").into());
        }
        let moves_imports = has_imports && self.names.is_empty();
        let forms = match self.forms(&mut context, Freshness::Pinned) {
            // The old commit may be gone, or have the fault that the new one mends.
            Err(_) if moves_imports => Vec::new(),
            forms => forms?,
        };
        let engine = context.engine()?;
        let frozen = context.project.pins(Locking::Frozen)?;
        let (mut selections, mut known) = (Vec::new(), BTreeSet::new());
        for selection in forms {
            let before = plan_all(&engine, &frozen, std::slice::from_ref(&selection), Refresh::Nothing);
            known.extend(before.iter().flatten().flat_map(Plan::steps).map(|step| step.key));
            // Recipes share pins, so any that is pinned may rebuild; the others are not this command's to pin.
            if before.is_ok() || self.concerns(&selection) {
                selections.push(selection);
            }
        }
        if moves_imports {
            selections = self.forms(&mut context, Freshness::Imported)?;
        }
        if !self.dry_run {
            context.admit_for_pinning(&engine, &selections)?;
        }

        let pins = context.project.pins(Locking::AddMissing)?;
        let refresh = match &self.names[..] {
            _ if self.imports => Refresh::Nothing,
            [] => Refresh::Everything,
            names => Refresh::Recipes(names.iter().cloned().collect()),
        };
        let after = plan_all(&engine, &pins, &selections, refresh)?;
        // What only the moved pins led to goes with them. A recipe that was passed over may use the rest.
        let (unused_before, changes) = (frozen.unused(), pins.changes());
        let is_replaced = |pin: &Pin| changes.iter().any(|(old, new)| old.is_none() && pin.succeeded_by(new));
        let is_dropped = |pin: &Pin| !unused_before.contains(pin) && (self.names.is_empty() || is_replaced(pin));
        let dropped: Vec<_> = pins.unused().into_iter().filter(is_dropped).collect();
        let moved = changes.iter().filter(|(old, new)| old.as_ref().map(Pin::undated) != Some(new.undated()));
        let movements: Vec<_> = moved.map(|(old, new)| movement(old.as_ref(), new, &dropped)).collect();
        if !self.dry_run && !movements.is_empty() {
            pins.save(&dropped)?;
        }
        self.print(&context, &movements, &rebuilds(&selections, &after, &known))?;
        Ok(ExitCode::SUCCESS)
    }

    /// Every form of every recipe, with the imports at the commits that `freshness` gives.
    fn forms(&self, context: &mut Context, freshness: Freshness) -> Result<Vec<Selection>> {
        context.import(Locking::AddMissing, freshness)?;
        self.names.iter().try_for_each(|name| context.project.template(name).map(drop))?;
        every_form(context, &context.or_all(&[])?)
    }

    fn concerns(&self, selection: &Selection) -> bool {
        self.names.is_empty() || selection.graph.nodes.iter().any(|node| self.names.contains(&node.recipe.name))
    }

    fn print(&self, context: &Context, movements: &[Movement], rebuilds: &BTreeSet<Rebuild>) -> Result<()> {
        if self.json {
            return print_json(&json!({ "moved": movements, "rebuilds": rebuilds }));
        }
        for Movement { source, changes, .. } in movements {
            print(changes.iter().fold(format!("{source}\n"), |text, change| format!("{text}  {change}\n")))?;
        }
        if !rebuilds.is_empty() {
            let lines: String = rebuilds.iter().map(|rebuild| format!("  {rebuild}\n")).collect();
            print(format!("will rebuild, unless the files turn out the same:\n{lines}"))?;
        }
        let verb = if self.dry_run { "Would move" } else { "Moved" };
        context.terminal.status(verb, &count(movements.len(), "pin"));
        if movements.is_empty() && !self.names.is_empty() {
            context
                .terminal
                .status("Note", "the pins of needs, tools and bases move when they are named, or nothing is");
        }
        Ok(())
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.name;
        match (&self.old, &self.new) {
            (Some(old), Some(new)) if old == new => write!(f, "{name} {old} has other bytes"),
            (Some(old), Some(new)) => write!(f, "{name} {old} -> {new}"),
            (None, Some(new)) => write!(f, "added {name} {new}"),
            (old, None) => write!(f, "dropped {name} {}", old.as_deref().unwrap_or_default()),
        }
    }
}

impl fmt::Display for Rebuild {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)?;
        self.variant.iter().try_for_each(|(name, value)| write!(f, " {name}={}", value.as_typed()))
    }
}

/// A pin on top of a moved base is filed anew; what it replaces is then among the `dropped`.
fn movement(old: Option<&Pin>, new: &Pin, dropped: &[Pin]) -> Movement {
    let old = old.or_else(|| dropped.iter().find(|pin| pin.succeeded_by(new)));
    let (before, after) = (old.map(|pin| pin.versions()).unwrap_or_default(), new.versions());
    let (old_hashes, hashes) = (old.map(Pin::hashes).unwrap_or_default(), new.hashes());
    let differs = |name: &&String| {
        before.get(*name) != after.get(*name) || old_hashes.get(name.as_str()) != hashes.get(name.as_str())
    };
    let names: BTreeSet<_> = before.keys().chain(after.keys()).filter(differs).collect();
    let change =
        |name: &String| Change { name: name.clone(), old: before.get(name).cloned(), new: after.get(name).cloned() };
    Movement { kind: new.section(), source: new.label(), changes: names.into_iter().map(change).collect() }
}

/// The builds whose keys are not `known`.
pub(super) fn rebuilds(selections: &[Selection], plans: &[Plan], known: &BTreeSet<Key>) -> BTreeSet<Rebuild> {
    let varied: BTreeSet<_> = selections.iter().flat_map(|selection| selection.variant().into_keys()).collect();
    let rebuild = |step: &Step| {
        let options = step.options_below().into_iter().filter(|(name, _)| varied.contains(*name));
        let variant = options.map(|(name, value)| (name.to_owned(), value.clone())).collect();
        let profile = step.profile().map(|profile| profile.name.clone());
        Rebuild { label: step.label(), name: step.name().to_owned(), variant, platform: step.platform, profile }
    };
    // Most projects never build in `debug`.
    let is_listed = |plan: &&Plan| plan.profile.as_ref().is_none_or(|profile| profile.is_declared);
    let steps = plans.iter().filter(is_listed).flat_map(Plan::steps);
    steps.filter(|step| step.stage().is_some() && !known.contains(&step.key)).map(|step| rebuild(step)).collect()
}
