//! Running a person's command where a recipe builds: in its base, with its tools.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use super::test::{find_gpu, scene_around};
use super::{Prefix, PrefixError};
use crate::build::{Attendance, BuildError, Builder, Plan, Scene, Stage};
use crate::sandbox::Mount;

/// What to run, and where.
pub struct Session<'a> {
    /// If empty, an interactive bash, or cmd.
    pub command: &'a [OsString],
    /// Shown at its own path, and writable.
    pub directory: &'a Path,
    pub hardware: Hardware,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hardware {
    ProcessorsOnly,
    WithGpu,
}

/// With no prefix, the plan's recipe is itself a base.
pub fn enter(
    builder: &Builder,
    plan: &Plan,
    prefix: Option<&Prefix>,
    session: &Session,
) -> Result<ExitStatus, PrefixError> {
    let stage = stage_of(plan);
    if stage.base.is_some() {
        builder.require_sandbox(plan.root.name())?;
    }
    builder.realize_all(&stage.inputs().map(|(_, input)| input).collect::<Vec<_>>())?;
    let scratch = builder.store().scratch()?;
    let mut scene = scene_around(builder, plan, &stage, prefix, scratch.path(), Attendance::Interactive)?;
    let directory = crate::platform::real_path(session.directory)?;
    if let Some(sandbox) = scene.sandbox.as_mut().filter(|_| directory.parent().is_some()) {
        // Before the prefix, which may lie inside it.
        let place = sandbox.mounts.len() - usize::from(prefix.is_some());
        sandbox.mounts.insert(place, Mount::Writable { from: directory.clone(), to: directory.clone() });
    }
    attach(builder, scene, plan, session, directory)
}

/// In `$SRC` of the recipe's build that failed, as it was left.
pub fn enter_failed(builder: &Builder, plan: &Plan, session: &Session) -> Result<ExitStatus, PrefixError> {
    let workspace = builder.failed_workspace(&plan.root)?;
    attach(builder, workspace.scene.clone(), plan, session, workspace.scene.env["SRC"].clone().into())
}

/// The recipe's own stage: its build's, or else its test's. One with neither borrows the base of the
/// nearest need that has one.
fn stage_of(plan: &Plan) -> Stage {
    let own = plan.root.stage().or(plan.test.as_ref().map(|test| &test.stage));
    let mut stage = own.cloned().unwrap_or_default();
    stage.needs.clear();
    if plan.root.layer().is_some() {
        stage.base = Some(plan.root.clone());
    } else if own.is_none() {
        stage.base = plan
            .chosen_base
            .clone()
            .or_else(|| plan.members().into_iter().rev().find_map(|member| member.stage()?.base.clone()));
    }
    stage
}

fn attach(
    builder: &Builder,
    mut scene: Scene,
    plan: &Plan,
    session: &Session,
    directory: PathBuf,
) -> Result<ExitStatus, PrefixError> {
    if session.hardware == Hardware::WithGpu {
        scene.add_gpu(find_gpu(builder).ok_or(PrefixError::NoGpu)?);
    }
    let mut job = match session.command {
        [program, args @ ..] => scene.job(program.clone(), args.to_vec(), directory),
        [] if cfg!(windows) => scene.job("cmd".into(), vec!["/d".into()], directory),
        [] => scene.job("bash".into(), vec!["--norc".into()], directory),
    };
    job.env.insert("PS1".to_owned(), format!("({}) \\w\\$ ", plan.root.name()));
    Ok(job.attach().map_err(BuildError::from)?)
}
