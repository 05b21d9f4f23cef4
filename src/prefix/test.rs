//! A recipe's `[test]`, against the composed prefix at its real path. A pass is recorded under a
//! key of its own, so a test runs once, and editing it repeats no build.

use super::compose::content_fields;
use super::{Prefix, PrefixError};
use crate::build::{Access, Attendance, BuildError, Builder, Logged, Plan, Scene, Stage, TestStep, closure, runnable};
use crate::digest::{Fields, Key};
use crate::platform::with_slashes;
use crate::sandbox::{Gpu, Mount};
use crate::store::{Record, StepKind};
use crate::tree::Tree;

const SCRIPT: &str = if cfg!(windows) { "test.cmd" } else { "test.sh" };

pub fn test(builder: &Builder, plan: &Plan, prefix: &Prefix) -> Result<(), PrefixError> {
    check_sizes(plan, prefix)?;
    let (Some(test), Some(key)) = (&plan.test, test_key(builder, plan)?) else { return Ok(()) };
    let _tester = builder
        .store()
        .lock(key, || builder.reporter().status("Waiting", &format!("for another test of {}", plan.root.label())))?;
    if builder.recall(key, is_host_bound(test))?.is_none() {
        if let Some(platform) = test.stage.other_machine() {
            let name = plan.root.name();
            builder
                .reporter()
                .warn(&format!("the test of `{name}` was not run, because it is for a {platform} machine"));
            return Ok(());
        }
        let wants_gpu = plan.root.recipe.test.as_ref().is_some_and(|test| test.gpu);
        let gpu = wants_gpu.then(|| find_gpu(builder)).flatten();
        if wants_gpu && gpu.is_none() {
            let name = plan.root.name();
            builder.reporter().warn(&format!("the test of `{name}` was not run, because this machine has no GPU"));
            return Ok(());
        }
        run(builder, plan, test, prefix, gpu)?;
        let nothing = builder.store().import()?.commit(Tree::default())?;
        builder
            .store()
            .publish(&[key], &Record::new(StepKind::Test, plan.root.name(), nothing.id(), Fields::default()))?;
    }
    push_test(builder, plan)
}

/// Pushes the record that the plan's test passed, if there is one and the builder pushes.
pub fn push_test(builder: &Builder, plan: &Plan) -> Result<(), PrefixError> {
    if let (Some(test), Some(key)) = (&plan.test, test_key(builder, plan)?)
        && let Some((record, nothing)) = builder.store().result(key)?
    {
        builder.push(&format!("the test of {}", plan.root.label()), &[key], is_host_bound(test), &record, &nothing);
    }
    Ok(())
}

/// It names the prefix by its trees, so it takes them.
fn test_key(builder: &Builder, plan: &Plan) -> Result<Option<Key>, PrefixError> {
    let (Some(test), Some(script)) = (&plan.test, script(plan)) else { return Ok(None) };
    let mut fields = test.fields().with("script", script);
    fields.nest("prefix ", &content_fields(&builder.realize_closure([&plan.root])?));
    Ok(Some(fields.key("test")))
}

fn script(plan: &Plan) -> Option<&String> {
    plan.root.recipe.test.as_ref()?.script.as_ref()
}

fn is_host_bound(test: &TestStep) -> bool {
    test.stage.base.is_none() || closure(test.inputs().map(|(_, input)| input)).iter().any(|input| input.host_bound)
}

fn run(builder: &Builder, plan: &Plan, test: &TestStep, prefix: &Prefix, gpu: Option<Gpu>) -> Result<(), PrefixError> {
    // What is realized here is also pushed, and a base goes only with `push --sources`.
    builder.realize_all(
        &test.inputs().map(|(_, input)| input).filter(|input| input.layer().is_none()).collect::<Vec<_>>(),
    )?;
    let directory = builder.store().scratch()?;
    let mut scene = scene_around(builder, plan, &test.stage, Some(prefix), directory.path(), Attendance::Unattended)?;
    gpu.into_iter().for_each(|gpu| scene.add_gpu(gpu));
    builder.add_sources(&scene, &plan.root, &test.sources)?;
    fs_err::write(directory.path().join(SCRIPT), runnable(script(plan).map_or("", String::as_str)))?;
    let (subject, job) = (plan.root.label(), scene.script_job(SCRIPT));
    let key = plan.root.test_log_key();
    Ok(builder.run_logged(Logged {
        what: "test",
        verb: "Testing",
        subject: &subject,
        step: &plan.root,
        key,
        scene: &scene,
        job,
    })?)
}

pub(super) fn find_gpu(builder: &Builder) -> Option<Gpu> {
    Gpu::find(&builder.services.env, "/".as_ref())
}

/// A scene that has the prefix, read-only, at its real path.
pub(super) fn scene_around(
    builder: &Builder,
    plan: &Plan,
    stage: &Stage,
    prefix: Option<&Prefix>,
    directory: &std::path::Path,
    attendance: Attendance,
) -> Result<Scene, BuildError> {
    let mut scene = builder.scene(&plan.root, stage, directory, attendance)?;
    if let Some(prefix) = prefix {
        scene.prefix = with_slashes(&prefix.path);
        scene.show(Mount::ReadOnly { from: prefix.path().to_owned(), to: prefix.path().to_owned() });
        scene.point_at_prefix(prefix.composition.exports.clone(), plan.root.platform, Access::Read)?;
    }
    Ok(scene)
}

fn check_sizes(plan: &Plan, prefix: &Prefix) -> Result<(), BuildError> {
    let recipe = &plan.root.recipe;
    for (path, limit) in recipe.test.iter().flat_map(|test| &test.max_size) {
        let fault = match std::fs::metadata(prefix.path().join(path.get_ref().trim())) {
            Ok(file) if file.is_file() && file.len() <= *limit => continue,
            Ok(file) if file.is_file() => {
                format!(
                    "`{path}` is {} bytes, which is {} above its limit of {limit}\nhint: shrink it, or raise the limit",
                    file.len(),
                    file.len() - limit
                )
            }
            _ => format!("the prefix has no file `{path}`\nhint: name it from the top of the prefix"),
        };
        return Err(recipe.error(path.span(), format!("the test of `{}` failed: {fault}", recipe.name)).into());
    }
    Ok(())
}
