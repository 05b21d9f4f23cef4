//! The keys of builder revision 1. They find what the first release filed, and lockfiles of every
//! revision name a base or a source by them. So what they hash must never change.

use super::{PinnedSource, Plan, Stage, Step, TestStep, Work, reachable};
use crate::action::Task;
use crate::digest::{Fields, Key, TreeId};
use crate::recipe::Command;

pub(super) struct Keys {
    recipe: Key,
    closure: Key,
}

pub fn key(step: &Step) -> Key {
    keys(step).recipe
}

/// How a pin names the root that it was made for. Upgrading the lockfile so moves no pin.
pub fn name_in_pins(root: &Step) -> String {
    format!("{} ({})", root.name(), key(root).short())
}

/// How the pin of a list of downloads names the source that holds it.
pub fn source_in_pins(source: &PinnedSource) -> String {
    let cut = source.cut().map(|step| key(step).to_string()).unwrap_or_default();
    format!("{} ({})", source.source.origin.identify(), source.fields.clone().with("recipe", cut).key("source").short())
}

/// `members` are the steps of the prefix, with their trees.
pub fn test_key<'a>(test: &TestStep, members: impl Iterator<Item = (&'a Step, TreeId)>) -> Key {
    let mut fields = test_fields(test);
    for (step, tree) in members {
        let needs = step.needs.iter().map(|need| need.name()).collect::<Vec<_>>().join(" ");
        let member = exports(step).with("tree", tree).with("needs", needs).with("platform", step.platform);
        fields.nest(&format!("prefix {} ", step.name()), &member);
    }
    fields.key("test")
}

pub fn test_log_key(step: &Step) -> Key {
    Fields::default().with("recipe", key(step)).key("test log")
}

/// A plan's part in `forge cache key`.
pub fn plan_fields(plan: &Plan) -> Fields {
    let test = plan.test.as_ref().map_or_else(|| Fields::default().with("script", ""), test_fields);
    test.with("recipe", keys(&plan.root).closure)
}

/// The step's fields besides its sources and inputs.
pub fn own_fields(step: &Step) -> Fields {
    let (mut fields, recipe) = (Fields::default().with("builder", 1), &step.recipe);
    if let Work::Layer(layer) = &step.work {
        fields.nest("", &layer.pin().fields());
        return fields.with("platform", step.platform);
    }
    for (name, items) in [("overrides", recipe.overrides.patterns()), ("relocate", &recipe.relocate)] {
        if !items.is_empty() {
            fields.set(name, list(items));
        }
    }
    if let Some((stage, build)) = step.stage().zip(recipe.build()) {
        fields.nest("", &stage_fields(stage));
        fields.nest("", &command_fields(&build.command).with("platform", step.platform));
        if build.ccache {
            fields.set("ccache", true);
        }
    }
    fields.with("name", &recipe.name)
}

pub fn source_fields(sources: &[PinnedSource]) -> Fields {
    let mut fields = Fields::default();
    (1..).zip(sources).for_each(|(number, source)| fields.nest(&format!("source.{number}."), &source.fields));
    fields
}

/// What the recipe brings to a prefix besides files.
pub fn exports(step: &Step) -> Fields {
    let (mut fields, export) = (Fields::default(), &step.recipe.export);
    export.cmake.iter().for_each(|(name, value)| fields.set(format!("export.cmake.{name}"), value));
    export.env.iter().for_each(|(name, value)| fields.set(format!("export.env.{name}"), value));
    export.prepend.iter().for_each(|(name, paths)| fields.set(format!("export.prepend.{name}"), list(paths)));
    export.toolchain.iter().for_each(|path| fields.set("export.toolchain", path));
    if let patterns @ [_, ..] = step.recipe.overrides.patterns() {
        fields.set("overrides", list(patterns));
    }
    fields
}

/// Worked out when first wanted, from the bottom up, since a graph may be too deep to recurse into.
fn keys(step: &Step) -> &Keys {
    step.revision1.get().unwrap_or_else(|| {
        let is_new = |step: &&std::sync::Arc<Step>| step.revision1.get().is_none();
        for below in reachable(step.edges().filter(is_new), |step| step.edges().filter(is_new).collect()) {
            below.revision1.get_or_init(|| work_out(below));
        }
        step.revision1.get_or_init(|| work_out(step))
    })
}

fn work_out(step: &Step) -> Keys {
    let mut fields = own_fields(step);
    fields.nest("", &source_fields(&step.sources));
    step.inputs().for_each(|(edge, it)| fields.set(format!("{}.{}", edge.name(), it.name()), keys(it).closure));
    let recipe = fields.key("recipe");
    let mut brought = exports(step).with("key", recipe);
    step.needs.iter().for_each(|need| brought.set(format!("need.{}", need.name()), keys(need).closure));
    Keys { recipe, closure: brought.key("closure") }
}

fn test_fields(test: &TestStep) -> Fields {
    let mut fields = source_fields(&test.sources);
    fields.nest("", &stage_fields(&test.stage));
    test.inputs().for_each(|(edge, it)| fields.set(format!("{}.{}", edge.name(), it.name()), keys(it).closure));
    if let Task::Test(script) = &test.stage.declared.task {
        fields.set("script", script);
    }
    fields
}

fn stage_fields(stage: &Stage) -> Fields {
    let declared = &stage.declared;
    let mut fields = Fields::default().with("build-platform", declared.build_platform);
    declared.options.iter().for_each(|(name, value)| fields.set(format!("option.{name}"), value));
    declared.env.iter().for_each(|(name, value)| fields.set(format!("env.{name}"), value));
    for (name, value) in declared.passed.iter().filter(|(_, value)| !value.is_empty()) {
        fields.set(format!("pass-env.{name}"), blake3::hash(value.as_bytes()));
    }
    declared.host.iter().for_each(|host| fields.nest("host.", &host.compilers));
    fields
}

fn command_fields(command: &Command) -> Fields {
    let cmake = match command {
        Command::Script(script) => return Fields::default().with("script", script),
        Command::CMake(cmake) => cmake,
    };
    let mut fields = Fields::default().with("cmake.dir", &cmake.dir).with("cmake.args", list(&cmake.args));
    cmake.defines.iter().for_each(|(name, value)| fields.set(format!("cmake.defines.{name}"), value));
    cmake.before.iter().for_each(|script| fields.set("cmake.before", script));
    cmake.after.iter().for_each(|script| fields.set("cmake.after", script));
    fields
}

fn list(items: &[String]) -> String {
    serde_json::Value::from(items).to_string()
}
