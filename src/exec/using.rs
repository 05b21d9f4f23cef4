//! Jobs that only read their prefix: a recipe's `[test]`, and a person's shell.

use std::path::Path;
use std::process::ExitStatus;

use super::log::{self, Logged};
use super::script::runnable;
use super::setup::{Attendance, JobSetup};
use super::variables::Access;
use super::{ExecError, LocalExecutor, Resources, Visit, downloads, flags};
use crate::action::Action;
use crate::assembly::{Exports, merge_members, patched_for};
use crate::platform::{real_path, with_slashes};
use crate::sandbox::Mount;
use crate::store::{Sharing, StoredTree};
use crate::tree::Tree;

const SCRIPT: &str = if cfg!(windows) { "test.cmd" } else { "test.sh" };

pub(super) fn test(
    local: &LocalExecutor,
    action: &Action,
    script: &str,
    resources: &Resources,
) -> Result<StoredTree, ExecError> {
    let directory = local.store.scratch()?;
    let mut setup = JobSetup::new(local, action, resources, directory.path(), Attendance::Unattended)?;
    add_prefix(local, &mut setup, action, resources.prefix)?;
    if action.declared.gpu {
        setup.add_gpu(local.gpu()?);
    }
    downloads::set_up(&local.store, &mut setup, action)?;
    setup.add_sources(&local.store, action)?;
    fs_err::write(directory.path().join(SCRIPT), runnable(&flags::with_wrappers(&setup, script)?))?;
    let job = setup.script_job(SCRIPT);
    log::run(
        local,
        resources,
        Logged { what: "test", verb: "Testing", subject: &resources.label, setup: &setup, job },
    )?;
    Ok(local.store.import()?.commit(Tree::default())?)
}

pub(super) fn enter(
    local: &LocalExecutor,
    action: &Action,
    resources: &Resources,
    visit: &Visit,
) -> Result<ExitStatus, ExecError> {
    let scratch = local.store.scratch()?;
    let mut setup = JobSetup::new(local, action, resources, scratch.path(), Attendance::Interactive)?;
    let directory = real_path(visit.directory)?;
    // Before the prefix, which may lie inside it.
    if directory.parent().is_some() {
        setup.mount(Mount::Writable { from: directory.clone(), to: directory.clone() });
    }
    add_prefix(local, &mut setup, action, resources.prefix)?;
    setup.attach(local, resources.name, visit, directory)
}

/// Shows the needs, read-only: where they are `composed`, or else at the usual `$PREFIX`.
fn add_prefix(
    local: &LocalExecutor,
    setup: &mut JobSetup,
    action: &Action,
    composed: Option<&Path>,
) -> Result<(), ExecError> {
    let (store, members) = (&*local.store, &action.inputs.needs);
    // A shell in a base has none.
    if members.is_empty() {
        return Ok(());
    }
    let merged = merge_members(store, members)?;
    let exports = Exports::gather(members, &merged, action.declared.platform)?;
    let from = composed.map_or_else(|| setup.own_prefix(), Path::to_owned);
    if composed.is_some() {
        setup.prefix = with_slashes(&from.to_string_lossy());
    } else {
        fs_err::create_dir_all(&from)?;
        let import = store.import()?;
        let patched = patched_for(&import, merged, Path::new(&setup.prefix))?;
        let sharing = if setup.sandbox.is_some() { Sharing::ReflinksElseHardLinks } else { Sharing::WritableCopies };
        import.place(&patched, &from, sharing)?;
    }
    setup.mount(Mount::ReadOnly { from, to: setup.prefix.clone().into() });
    setup.point_at_prefix(exports, &action.declared, Access::Read)
}
