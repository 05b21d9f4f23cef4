//! The building that every command which uses a prefix begins with.

use std::path::Path;
use std::time::Instant;

use crate::build::{Builder, Plan, Provenance};
use crate::cli::Result;
use crate::cli::context::{Context, Selection, Variants};
use crate::prefix::{self, Prefix};
use crate::report::{Reporter, duration};

/// One recipe, built and composed.
pub struct Built {
    pub builder: Builder,
    pub plan: Plan,
    /// A base has none.
    pub prefix: Option<Prefix>,
}

impl Built {
    /// Builds `name` for a command that goes on to use it.
    pub fn new(context: &Context, name: &str) -> Result<Self> {
        Self::finished_by(context, name, |builder, plan, prefix| Ok(prefix::test(builder, plan, prefix)?))
    }

    /// Leaves out the recipe's `[test]`, for a command that helps to find why it fails.
    pub fn untested(context: &Context, name: &str) -> Result<Self> {
        Self::finished_by(context, name, |_, _, _| Ok(()))
    }

    fn finished_by(context: &Context, name: &str, test: fn(&Builder, &Plan, &Prefix) -> Result<()>) -> Result<Self> {
        let started = Instant::now();
        let selections = context.select(&[name.to_owned()], Variants::Default)?;
        let (builder, pins) = (context.builder(context.settings())?, context.pins()?);
        builder.check_compilers(&selections[0].graph)?;
        let plan = context.plan(&builder, &pins, &selections)?.remove(0);
        builder.realize_all(&[&plan.root])?;
        let prefix = compose(context, &builder, &selections[0], &plan, None)?;
        pins.save(&[])?;
        prefix.iter().try_for_each(|prefix| test(&builder, &plan, prefix))?;
        if builder.tally().keys().any(|provenance| *provenance != Provenance::Stored) {
            report_finished(context, &builder, started);
            explain_host_builds(context, &builder, std::slice::from_ref(&plan));
        }
        Ok(Self { builder, plan, prefix })
    }

    pub fn prefix(&self) -> Result<&Prefix> {
        let name = self.plan.root.name();
        Ok(self
            .prefix
            .as_ref()
            .ok_or_else(|| format!("`{name}` is a base, and has no prefix\nhint: `forge shell {name}` enters it"))?)
    }
}

pub(super) fn compose(
    context: &Context,
    builder: &Builder,
    selection: &Selection,
    plan: &Plan,
    directory: Option<&Path>,
) -> Result<Option<Prefix>> {
    builder.realize_closure([&plan.root])?;
    if plan.root.layer().is_some() {
        return Ok(None);
    }
    let usual = || Ok::<_, std::io::Error>(context.project.state_directory()?.join(selection.directory_name()));
    let prefix = prefix::compose(builder, plan, &directory.map_or_else(usual, |directory| Ok(directory.to_owned()))?)?;
    prefix::warn_if_unloadable(builder, plan, &prefix)?;
    Ok(Some(prefix))
}

pub(super) fn report_finished(context: &Context, builder: &Builder, started: Instant) {
    let counts = builder.tally().into_iter().map(|(provenance, number)| match provenance {
        Provenance::Stored => format!("{number} up to date"),
        Provenance::Restored => format!("{number} from a cache"),
        other => format!("{number} {}", other.name()),
    });
    let time = duration(started.elapsed());
    context.terminal.status("Finished", &format!("{} in {time}", counts.collect::<Vec<_>>().join(", ")));
}

/// Otherwise a runner that lacks the host id would look as if its cache were empty.
pub(super) fn explain_host_builds(context: &Context, builder: &Builder, plans: &[Plan]) {
    if builder.services.caches.is_empty() || context.settings().host_id.is_some() {
        return;
    }
    let members = builder.realize_closure(plans.iter().map(|plan| &plan.root)).unwrap_or_default();
    if members.iter().any(|(step, outcome)| step.host_bound && outcome.provenance == Provenance::Built) {
        context.terminal.status("Note", "host builds come from a cache only if FORGE_HOST_ID is set");
    }
}
