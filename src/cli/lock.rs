//! `forge lock`, `update` and `add`: changing what a project pins.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use clap::Args;
use serde::Serialize;
use serde_json::json;

use super::context::{Context, Selection, Variants};
use super::{Result, print, print_json};
use crate::build::{Builder, Plan, Planner, Refresh};
use crate::lockfile::{Locking, Pin, Pins};
use crate::platform::{Os, Platform};
use crate::recipe::{Graph, RecipeError, Shelf, Variant};
use crate::report::{Reporter, count};

/// Pin the sources of every variant and platform, without building
#[derive(Args)]
#[command(after_help = "Example:\n  forge lock --locked    # in CI: fail if lockfile.toml is out of date")]
pub struct Lock {
    /// The recipes to pin [default: all, and pins that none uses are removed]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
}

/// Move pins to what their origins have now, and show what moved
#[derive(Args)]
#[command(after_help = "Example:\n  forge update rocprofiler --dry-run")]
pub struct Update {
    /// The recipes whose own pins move [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Leave lockfile.toml as it is
    #[arg(long)]
    dry_run: bool,
    #[arg(long)]
    json: bool,
}

/// Copy recipes, and all they need, from the catalog into the project
#[derive(Args)]
#[command(after_help = "Example:\n  forge add openvino")]
pub struct Add {
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
}

/// Each recipe in its default form and every variant, for each of the project's platforms and each
/// of them that could build it. A recipe that serves none of those is taken for its own first.
fn every_form(context: &Context, names: &[String]) -> Result<Vec<Selection>> {
    let configured = &context.project.config.platforms;
    let listed = if configured.is_empty() { vec![Platform::HOST] } else { configured.clone() };
    let mut machines: Vec<_> = listed.iter().copied().filter(|platform| platform.os != Os::Android).collect();
    if machines.is_empty() {
        machines.push(Platform::HOST);
    }
    let mut selections = Vec::new();
    for name in names {
        let template = context.project.template(name)?;
        let mut targets = context.global.platform.map_or_else(|| listed.clone(), |platform| vec![platform]);
        if context.global.platform.is_none() && !targets.iter().any(|platform| template.serves(*platform)) {
            targets = template.platforms[..1].to_vec();
        }
        // Only Linux builds for other systems.
        let builds = |target: &Platform, machine: &Platform| {
            machine == target || (machine.os == Os::Linux && (target.os != Os::Linux || !machines.contains(target)))
        };
        let pairs: Vec<_> = targets
            .iter()
            .flat_map(|target| {
                machines.iter().filter(|machine| builds(target, machine)).map(|machine| [*target, *machine])
            })
            .collect();
        for variant in BTreeSet::from_iter(context.variants(name)?.into_iter().chain([Variant::new()])) {
            for pair in &pairs {
                let target = context.target(name, variant.clone(), *pair);
                match Graph::load(&context.project, &target) {
                    Err(RecipeError::Unsupported(_)) => {}
                    graph => selections.push(Selection { graph: graph?, target }),
                }
            }
        }
    }
    context.check_option_names(&selections)?;
    Ok(selections)
}

fn plan_all(builder: &Builder, pins: &Pins, selections: &[Selection], refresh: Refresh) -> Result<Vec<Plan>> {
    Ok(Planner { builder, pins, refresh }
        .plan(&selections.iter().map(|selection| &selection.graph).collect::<Vec<_>>())?)
}

/// The pins that no recipe uses. Those of a platform that was not looked at may be a teammate's.
fn stale(context: &Context, pins: &Pins, selections: &[Selection]) -> Vec<Pin> {
    let global = &context.global;
    if !global.with.is_empty() || global.platform.is_some() || global.base.is_some() {
        return Vec::new();
    }
    let is_listed = !context.project.config.platforms.is_empty();
    let looked_at = |platform| is_listed || selections.iter().any(|selection| selection.target.platform == platform);
    pins.unused().into_iter().filter(|pin| pin.platform().is_none_or(looked_at)).collect()
}

impl Lock {
    pub fn run(self, context: &Context) -> Result {
        let selections = every_form(context, &context.or_all(&self.names)?)?;
        let (builder, pins) = (context.builder(context.settings())?, context.pins()?);
        context.admit_for_pinning(&builder, &selections)?;
        plan_all(&builder, &pins, &selections, Refresh::Nothing)?;
        let dropped = if self.names.is_empty() { stale(context, &pins, &selections) } else { Vec::new() };
        pins.save(&dropped)?;
        let added = pins.changes();
        added.iter().for_each(|(_, pin)| context.terminal.status("Pinned", &pin.label()));
        dropped.iter().for_each(|pin| context.terminal.status("Removed", &pin.label()));
        if added.is_empty() && dropped.is_empty() {
            context.terminal.status("Locked", "lockfile.toml is up to date");
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Add {
    pub fn run(self, context: &Context) -> Result {
        let present = context.project.names()?;
        for name in self.names.iter().filter(|name| present.contains(name)) {
            context.terminal.status("Keeping", &format!("recipes/{name}.toml, which the project has already"));
        }
        let mut selections = every_form(context, &self.names)?;
        selections.extend(context.select(&self.names, Variants::Default)?);
        context.adopt(&selections)?;
        let pins = context.pins()?;
        for Selection { graph, .. } in &selections {
            crate::build::inherit_pins(&pins, graph);
        }
        pins.save(&[])?;
        Ok(ExitCode::SUCCESS)
    }
}

/// How one pin moved.
#[derive(Serialize)]
struct Movement {
    source: String,
    changes: Vec<Change>,
}

#[derive(Serialize)]
struct Change {
    name: String,
    old: Option<String>,
    new: Option<String>,
}

impl Update {
    pub fn run(self, context: &Context) -> Result {
        if context.global.locked && !self.dry_run {
            return Err("--locked forbids moving pins\nhint: add --dry-run to see what would move".into());
        }
        self.names.iter().try_for_each(|name| context.project.template(name).map(drop))?;
        let selections = every_form(context, &context.or_all(&[])?)?;
        let builder = context.builder(context.settings())?;
        if !self.dry_run {
            context.admit_for_pinning(&builder, &selections)?;
        }
        let frozen = context.project.pins(Locking::Frozen)?;
        let before: Vec<_> = selections
            .chunks(1)
            .filter_map(|one| plan_all(&builder, &frozen, one, Refresh::Nothing).ok())
            .flatten()
            .collect();

        let pins = context.project.pins(Locking::AddMissing)?;
        let refresh = if self.names.is_empty() {
            Refresh::Everything
        } else {
            Refresh::Recipes(self.names.iter().cloned().collect())
        };
        let after = plan_all(&builder, &pins, &selections, refresh)?;
        // What only the moved pins led to goes with them.
        let unused_before = frozen.unused();
        let dropped: Vec<_> = pins.unused().into_iter().filter(|pin| !unused_before.contains(pin)).collect();
        let movements: Vec<_> = pins.changes().into_iter().map(|(old, new)| movement(old, &new, &dropped)).collect();
        if !self.dry_run {
            pins.save(&dropped)?;
        }
        self.print(context, &movements, &rebuilds(&selections, &before, &after))?;
        Ok(ExitCode::SUCCESS)
    }

    fn print(&self, context: &Context, movements: &[Movement], rebuilds: &BTreeSet<String>) -> Result<()> {
        if self.json {
            return print_json(&json!({ "moved": movements, "rebuilds": rebuilds }));
        }
        for Movement { source, changes } in movements {
            print(format!("{source}\n"))?;
            for Change { name, old, new } in changes {
                print(match (old, new) {
                    (Some(old), Some(new)) => format!("  {name} {old} -> {new}\n"),
                    (None, Some(new)) => format!("  added {name} {new}\n"),
                    (old, None) => format!("  dropped {name} {}\n", old.as_deref().unwrap_or_default()),
                })?;
            }
        }
        if !rebuilds.is_empty() {
            let lines: String = rebuilds.iter().map(|label| format!("  {label}\n")).collect();
            print(format!("will rebuild, unless the files turn out the same:\n{lines}"))?;
        }
        let verb = if self.dry_run { "Would move" } else { "Moved" };
        context.terminal.status(verb, &count(movements.len(), "pin"));
        Ok(())
    }
}

/// A pin on top of a moved base is filed anew; what it replaces is then among the `dropped`.
fn movement(old: Option<Pin>, new: &Pin, dropped: &[Pin]) -> Movement {
    let old = old.or_else(|| dropped.iter().find(|pin| pin.succeeded_by(new)).cloned());
    let (before, after) = (old.map(|pin| pin.versions()).unwrap_or_default(), new.versions());
    let names: BTreeSet<_> =
        before.keys().chain(after.keys()).filter(|name| before.get(*name) != after.get(*name)).collect();
    let change =
        |name: &String| Change { name: name.clone(), old: before.get(name).cloned(), new: after.get(name).cloned() };
    Movement { source: new.label(), changes: names.into_iter().map(change).collect() }
}

/// The builds whose keys are new.
fn rebuilds(selections: &[Selection], before: &[Plan], after: &[Plan]) -> BTreeSet<String> {
    let known: BTreeSet<_> = before.iter().flat_map(Plan::steps).map(|step| step.key).collect();
    let mut labels = BTreeMap::new();
    for (selection, plan) in selections.iter().zip(after) {
        for step in plan.steps().into_iter().filter(|step| step.stage().is_some() && !known.contains(&step.key)) {
            let label = format!("{} {}", step.label(), selection.variant_label());
            let present: &mut String = labels.entry(step.key).or_default();
            if present.len() < label.trim_end().len() {
                label.trim_end().clone_into(present);
            }
        }
    }
    labels.into_values().collect()
}
