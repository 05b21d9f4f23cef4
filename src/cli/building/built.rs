//! The building that every command which uses a prefix begins with.

use std::path::Path;
use std::time::Instant;

use crate::cli::Result;
use crate::cli::context::{Context, Selection, Variants};
use crate::engine::{Engine, Provenance, Report};
use crate::host::check_compilers;
use crate::plan::Plan;
use crate::prefix::{self, Place, Prefix};
use crate::report::{Reporter, duration, message};

/// One recipe, built and composed.
pub struct Built {
    pub engine: Engine,
    pub plan: Plan,
    pub report: Report,
    /// A base has none.
    pub prefix: Option<Prefix>,
}

impl Built {
    /// Builds `name` for a command that goes on to use it.
    pub fn new(context: &Context, name: &str) -> Result<Self> {
        Self::finished_by(context, name, test)
    }

    /// Leaves out the recipe's `[test]`, for a command that helps to find why it fails.
    pub fn untested(context: &Context, name: &str) -> Result<Self> {
        Self::finished_by(context, name, |_, _, _, _| Ok(()))
    }

    fn finished_by(
        context: &Context,
        name: &str,
        test: fn(&Engine, &Plan, &Report, &Prefix) -> Result<()>,
    ) -> Result<Self> {
        let started = Instant::now();
        let selections = context.select(&[name.to_owned()], Variants::Default)?;
        let (engine, pins) = (context.engine()?, context.pins()?);
        check_compilers(&engine.services.host, &selections[0].graph)?;
        let plan = context.plan(&engine, &pins, &selections)?.remove(0);
        engine.expect_test(&plan);
        let report = engine.realize(&[&plan.root])?;
        let mut prefix = compose(context, &engine, &selections[0], &plan, &report, None)?;
        pins.save(&[])?;
        if let Some(prefix) = &mut prefix {
            test(&engine, &plan, &report, prefix)?;
            prefix.release();
        }
        if engine.tally().keys().any(|provenance| *provenance != Provenance::Stored) {
            report_finished(context, &engine, started);
            explain_host_builds(context, &engine, std::slice::from_ref(&plan), &report);
        }
        Ok(Self { engine, plan, report, prefix })
    }

    pub fn prefix(&self) -> Result<&Prefix> {
        let name = self.plan.root.name();
        Ok(self.prefix.as_ref().ok_or_else(|| {
            message!("`{name}` is a base, and has no prefix").hint(format!("`forge shell {name}` enters it"))
        })?)
    }
}

pub(super) fn compose(
    context: &Context,
    engine: &Engine,
    selection: &Selection,
    plan: &Plan,
    report: &Report,
    directory: Option<&Path>,
) -> Result<Option<Prefix>> {
    report.members([&plan.root])?;
    if plan.root.layer().is_some() {
        return Ok(None);
    }
    let given = |directory: &Path| Ok(Place { directory: directory.to_owned(), owner: None, otherwise: None });
    let prefix = prefix::compose(
        &engine.services,
        plan,
        report,
        directory.map_or_else(|| context.usual_place(selection), given)?,
        &context.commits.trees,
    )?;
    prefix::warn_if_unloadable(&engine.services, plan, report, &prefix)?;
    Ok(Some(prefix))
}

/// The prefix is still held, so it has the trees that the pass is filed under.
pub(super) fn test(engine: &Engine, plan: &Plan, report: &Report, prefix: &Prefix) -> Result<()> {
    prefix::check_sizes(plan, prefix)?;
    Ok(engine.test(plan, report, prefix.path())?)
}

pub(super) fn report_finished(context: &Context, engine: &Engine, started: Instant) {
    let counts = engine.tally().into_iter().map(|(provenance, number)| match provenance {
        Provenance::Stored => format!("{number} up to date"),
        Provenance::Restored => format!("{number} from a cache"),
        other => format!("{number} {}", other.name()),
    });
    let time = duration(started.elapsed());
    context.terminal.status("Finished", &format!("{} in {time}", counts.collect::<Vec<_>>().join(", ")));
}

/// Otherwise a runner that lacks the host id would look as if its cache were empty.
pub(super) fn explain_host_builds(context: &Context, engine: &Engine, plans: &[Plan], report: &Report) {
    if engine.services.caches.is_empty() || engine.services.host.id().is_some() {
        return;
    }
    let members = report.members(plans.iter().map(|plan| &plan.root)).unwrap_or_default();
    if members
        .iter()
        .any(|(step, outcome)| step.host_bound && !step.is_local() && outcome.provenance == Provenance::Built)
    {
        context.terminal.status("Note", "host builds come from a cache only if FORGE_HOST_ID is set");
    }
}
