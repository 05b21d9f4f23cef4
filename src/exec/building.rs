//! Running one build.

use std::process::ExitStatus;

use super::log::{self, Logged};
use super::script::{JOBSERVER, MAIN, Until};
use super::workspace::{self, Purpose, Workspace};
use super::{ExecError, LocalExecutor, Product, Resources, Visit, ccache, downloads, pinned, result, slice};
use crate::action::{Action, BuildTask};
use crate::host::{self, NoCompiler};
use crate::recipe::Command;
use crate::tree::Tree;

pub(super) fn run(
    local: &LocalExecutor,
    action: &Action,
    task: &BuildTask,
    mut resources: Resources,
) -> Result<Product, ExecError> {
    let purpose = if resources.resume && resources.keeping.is_none() { Purpose::Resume } else { Purpose::Build };
    let mut workspace = Workspace::prepare(local, action, task, &resources, purpose)?;
    let (setup, label, recipe) = (&workspace.setup, &resources.label, resources.name.to_owned());
    if let (Command::CMake(_), Some(share)) = (&task.command, &resources.share)
        && let Some(pipe) = host::jobserver(&setup.directory.join(JOBSERVER))?
    {
        share.serve(pipe);
    }
    let (verb, reason) = match purpose {
        _ if workspace.resumed => ("Resuming", ""),
        Purpose::Resume => ("Building", "no stopped build has these sources, inputs and options"),
        Purpose::Build | Purpose::Visit => (resources.verb, resources.reason.as_str()),
    };
    let subject = if reason.is_empty() { label.clone() } else { format!("{label} ({reason})") };
    let mut job = if task.ccache { ccache::job(setup, &task.command)? } else { setup.script_job(MAIN) };
    job.readable = setup.is_pinned.then(|| pinned::readable(setup, &action.declared));
    let what = match resources.until {
        Until::Configured => "configuration",
        Until::Installed if resources.slicing.is_some() => "slice",
        Until::Installed => "build",
    };
    let logged = || log::run(local, &resources, Logged { what, verb, subject: &subject, setup, job });
    let ran = match &mut workspace.kept {
        Some(kept) => kept.run(&task.command, logged),
        None => logged(),
    };
    if let Some(flaw) = workspace.kept.as_ref().map(|kept| kept.flaw(setup, &ran)).transpose()?.flatten() {
        drop(workspace);
        // A directory that is unsound twice is not tried a third time.
        resources
            .keeping
            .iter_mut()
            .for_each(|it| (it.is_clean, it.is_repeated) = (flaw.needs_clean || it.is_repeated, true));
        return run(local, action, task, Resources { reason: flaw.reason, ..resources });
    }
    drop(resources.share.take());
    // Also after a failure, which is when an editor's help is wanted.
    if let Some((kept, checkout)) = workspace.kept.as_ref().zip(resources.keeping.as_ref().and_then(|it| it.checkout))
        && kept.leave_commands(&local.store, setup, action, checkout)?
    {
        local.reporter.status("Wrote", &checkout.copy.compile_commands().to_string_lossy());
    }

    if task.ccache && matches!(ran, Err(ExecError::Failed { .. })) && !ccache::was_found(setup) {
        return Err(ExecError::NoCcache { recipe });
    }
    let counts = ccache::counts(setup);
    if resources.compiler_cache.is_some() {
        local.reporter.status("Compiled", &format!("{label} (ccache: {})", ccache::summary(counts)));
    }
    let on_host = action.inputs.base.is_none() && !setup.is_pinned;
    if let (Err(ExecError::Failed { tail, .. }), Some(compiler)) = (&ran, setup.missing_compiler.clone())
        && tail.contains(compiler.trim_end_matches("cc"))
    {
        return Err(ExecError::NoCrossCompiler { recipe, platform: action.declared.platform, compiler });
    }
    match ran {
        Err(ExecError::Failed { tail, .. }) if on_host && !local.host.has_compiler() && tail.contains("_COMPILER") => {
            return Err(NoCompiler { recipe }.into());
        }
        ran => ran?,
    }
    let timings = slice::timings(setup);
    let tree = if resources.slicing.is_some() {
        let objects = slice::share(setup, resources.name)?;
        slice::warning(label, objects, counts.0 + counts.1).iter().for_each(|it| local.reporter.warn(it));
        local.store.import()?.commit(Tree::default())?
    } else if resources.until == Until::Configured {
        local.store.import()?.commit(Tree::default())?
    } else {
        downloads::warnings(&local.store, setup, action, resources.name)?.iter().for_each(|it| local.reporter.warn(it));
        result::take(local, action, task, &workspace, &resources.from_host)?
    };
    workspace.kept.as_ref().map_or_else(|| workspace::remove(&setup.directory), |kept| kept.finish(tree.id()))?;
    Ok(Product { tree, resumed: workspace.resumed, is_unkeyed: false, timings })
}

/// In `$SRC` of the build that failed, as it was left.
pub(super) fn enter(
    local: &LocalExecutor,
    action: &Action,
    task: &BuildTask,
    resources: &Resources,
    visit: &Visit,
) -> Result<ExitStatus, ExecError> {
    let workspace = Workspace::prepare(local, action, task, resources, Purpose::Visit)?;
    workspace.setup.clone().attach(local, resources.name, visit, workspace.setup.env["SRC"].clone().into())
}
