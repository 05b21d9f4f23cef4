//! `forge lock`: pinning without building.

use std::collections::BTreeSet;
use std::process::ExitCode;

use clap::Args;
use serde_json::{Value, json};

use super::context::{Context, Selection, Variants};
use super::image::declared_base;
use super::update::rebuilds;
use super::{Result, print, print_json};
use crate::engine::Engine;
use crate::lock::{Locker, Refresh};
use crate::lockfile::{BUILDER, Pins};
use crate::plan::Plan;
use crate::platform::{Os, Platform};
use crate::recipe::{Graph, Profile, RecipeError, Shelf, Variant};
use crate::report::{Reporter, count, listed};
use crate::source::Pin;

/// Pin the sources of every variant and platform, without building
#[derive(Args)]
#[command(after_help = "Example:\n  forge lock --locked    # in CI: fail if lockfile.toml is out of date")]
pub struct Lock {
    /// The recipes to pin [default: all, and pins that none uses are removed]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Stop using the results of forge's first release, and list what may be rebuilt; no pin moves
    #[arg(long, conflicts_with = "names")]
    upgrade: bool,
    /// Print the pins that were added and removed as JSON
    #[arg(long)]
    json: bool,
}

/// Each recipe in its default form and every variant, for each of the project's platforms and each
/// of them that could build it. A recipe that serves none of those is taken for its own first.
/// The base that its images lie on comes with each.
///
/// That is in each profile, but for the built-in `debug` where no recipe reads it, and so its pins are the same.
pub(super) fn every_form(context: &Context, names: &[String]) -> Result<Vec<Selection>> {
    let mut selections = every_form_in_every_profile(context, names)?;
    selections.retain(|Selection { target, graph }| {
        target.profile.as_ref().is_none_or(|profile| profile.is_declared)
            || graph.nodes.iter().any(|node| node.recipe.reads_profile)
    });
    Ok(selections)
}

pub(super) fn every_form_in_every_profile(context: &Context, names: &[String]) -> Result<Vec<Selection>> {
    context.profile()?;
    let configured = &context.project.config.platforms;
    let listed = if configured.is_empty() { vec![Platform::HOST] } else { configured.clone() };
    let mut selections = Vec::new();
    for name in names {
        let template = context.project.template(name)?;
        let mut targets = context.global.platform.map_or_else(|| listed.clone(), |platform| vec![platform]);
        if context.global.platform.is_none() && !targets.iter().any(|platform| template.serves(*platform)) {
            targets = template.platforms[..1].to_vec();
        }
        let pairs = with_machines(&targets, &listed);
        let variants = BTreeSet::from_iter(context.variants(name, None)?.into_iter().chain([(Variant::new(), None)]));
        for profile in context.project.config.profiles.all() {
            let is_in_it = |listed: &str| listed == Profile::name_of(profile.as_deref());
            let variants = variants.iter().filter(|(_, listed)| listed.as_deref().is_none_or(is_in_it));
            let variants = BTreeSet::from_iter(variants.map(|(variant, _)| variant));
            for (variant, pair) in variants.into_iter().flat_map(|it| pairs.iter().map(move |pair| (it, pair))) {
                let target = context.target_in(profile.clone(), name, variant.clone(), *pair);
                match Graph::load(&context.project, &target) {
                    Err(RecipeError::Unsupported(_)) => {}
                    graph => {
                        let selection = Selection { graph: graph?, target };
                        let image_base = match declared_base(context, &selection) {
                            Err(error) if matches!(error.downcast_ref(), Some(RecipeError::Unsupported(_))) => None,
                            base => base?,
                        };
                        selections.extend([selection].into_iter().chain(image_base));
                    }
                }
            }
        }
    }
    context.check_option_names(&selections)?;
    Ok(selections)
}

/// A recipe that was named, and that refuses every form on a platform of its own, gives its reason as for a build.
fn refuse_unserved(context: &Context, names: &[String], selections: &[Selection]) -> Result<()> {
    for name in names.iter().filter(|name| selections.iter().all(|selection| selection.target.name != **name)) {
        let template = context.project.template(name)?;
        if context.global.platform.is_none_or(|platform| template.serves(platform)) {
            context.select(std::slice::from_ref(name), Variants::Default)?;
        }
    }
    Ok(())
}

/// Each target with each of the `listed` platforms that could build it.
fn with_machines(targets: &[Platform], listed: &[Platform]) -> Vec<[Platform; 2]> {
    let mut machines: Vec<_> = listed.iter().copied().filter(|platform| platform.os != Os::Android).collect();
    if machines.is_empty() {
        machines.push(Platform::HOST);
    }
    // Only Linux builds for other systems.
    let builds = |[target, machine]: &[Platform; 2]| {
        machine == target || (machine.os == Os::Linux && (target.os != Os::Linux || !machines.contains(target)))
    };
    targets.iter().flat_map(|target| machines.iter().map(|machine| [*target, *machine])).filter(builds).collect()
}

pub(super) fn plan_all(engine: &Engine, pins: &Pins, selections: &[Selection], refresh: Refresh) -> Result<Vec<Plan>> {
    Ok(Locker { engine, pins, refresh }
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
        refuse_unserved(context, &self.names, &selections)?;
        let (engine, mut pins) = (context.engine()?, context.pins()?);
        let upgrades = self.upgrade && pins.upgrade()?;
        context.admit_for_pinning(&engine, &selections)?;
        let plans = match plan_all(&engine, &pins, &selections, Refresh::Nothing) {
            Ok(plans) => plans,
            // The other pins may have taken long downloads.
            Err(error) => return pins.save_resolved().map_err(Into::into).and(Err(error)),
        };
        let dropped = if self.names.is_empty() { stale(context, &pins, &selections) } else { Vec::new() };
        pins.save(&dropped)?;
        let added = pins.changes();
        for (_, pin) in &added {
            context.terminal.status("Pinned", &pin.label());
            chosen_versions(pin).iter().for_each(|versions| context.terminal.status("Chose", versions));
        }
        dropped.iter().for_each(|pin| context.terminal.status("Removed", &pin.label()));
        let rebuilds = if upgrades { rebuilds(&selections, &plans, &BTreeSet::new()) } else { BTreeSet::new() };
        if upgrades {
            context.terminal.status("Upgraded", &format!("lockfile.toml to builder {BUILDER}"));
        } else if added.is_empty() && dropped.is_empty() {
            context.terminal.status("Locked", "lockfile.toml is up to date");
        }
        if self.json {
            let added = Value::from_iter(added.iter().map(|(_, pin)| json_of(pin)));
            let mut changes = json!({ "added": added, "removed": Value::from_iter(dropped.iter().map(json_of)) });
            if self.upgrade {
                changes["rebuilds"] = json!(rebuilds);
            }
            print_json(&changes)?;
        } else if !rebuilds.is_empty() {
            let lines: String = rebuilds.iter().map(|rebuild| format!("  {rebuild}\n")).collect();
            print(format!("will rebuild, unless this forge has built them from the same files:\n{lines}"))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// What a package manager chose for the packages that were asked for: `cmake 3.31.6 (and 2 more packages)`.
pub(super) fn chosen_versions(pin: &Pin) -> Option<String> {
    // Only such a pin lists packages, each with a hash of its own.
    let packages = Some(pin.packages(None)).filter(|_| !pin.hashes().is_empty())?;
    let (named, others): (Vec<_>, Vec<_>) = packages.iter().partition(|package| package.is_named);
    let named = listed(named.iter().map(|it| format!("{} {}", it.name, it.version.as_deref().unwrap_or_default())));
    Some(match others.len() {
        0 => named,
        all if named.is_empty() => count(all, "package"),
        more => format!("{named} (and {})", count(more, "more package")),
    })
}

fn json_of(pin: &Pin) -> Value {
    json!({ "kind": pin.section(), "source": pin.label(), "versions": pin.versions() })
}
