//! From a step's inputs, once they have results, to what its action and its record say of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::slots::{built_against, cuts};
use super::{Engine, EngineError, Outcome, Report, checkouts};
use crate::action::{Base, Edge, Trees, key_of};
use crate::digest::{Key, TreeId};
use crate::plan::{Layer, Stage, Step, closure};
use crate::source::image;
use crate::store::Record;

/// The inputs of a build, with its base still named by its key.
pub(super) fn of_build(
    step: &Step,
    stage: &Stage,
    sources: TreeId,
    report: &Report,
) -> Result<Trees<Key>, EngineError> {
    let needs = report.prefix(step.needs.iter().chain(&stage.build_needs))?;
    let mut build_only = BTreeSet::from_iter(closure(&stage.build_needs).iter().map(|it| it.name().to_owned()));
    if !build_only.is_empty() {
        closure(&step.needs).iter().for_each(|need| _ = build_only.remove(need.name()));
    }
    let base = stage.base.as_ref().map(|base| base.key);
    Ok(Trees { base, sources, needs, build_only, tools: report.prefix(&stage.tools)? })
}

/// Fetches or prepares the base.
pub(super) fn base(engine: &Engine, base: &Arc<Step>) -> Result<Base, EngineError> {
    Ok(Base { tree: engine.base(base)?.tree.id(), env: image_env(engine, base)?.0 })
}

/// The variables that the base's image sets, if it has one, and the keys of what was read for them.
pub(super) fn image_env(engine: &Engine, base: &Step) -> Result<(BTreeMap<String, String>, Vec<Key>), EngineError> {
    let Some(pin) = base.layer().and_then(Layer::image) else { return Ok(Default::default()) };
    let (config, keys) = engine.services.fetching(|fetcher| image::config(fetcher, pin));
    Ok((config.map_err(EngineError::of_source("read the base's image", base.name()))?.env, keys))
}

/// Names a build's directory by all but its commands and variables, which may be mended before it is resumed.
pub(super) fn workspace(step: &Step, stage: &Stage) -> Key {
    if step.is_local() {
        return checkouts::directory(step, stage);
    }
    let declared = &stage.declared;
    let sources = Vec::from_iter(step.sources.iter().map(|source| &source.fields));
    let inputs = Vec::from_iter(step.inputs().map(|(edge, input)| (edge, input.closure_key)));
    let host = declared.host.as_ref().map(|host| (&host.id, &host.compilers, &host.cross_compilers));
    let key = key_of("build directory", &(step.name(), step.platform, &declared.options, host, sources, inputs));
    declared.profile.iter().fold(key, |key, flags| key_of("build directory in a profile", &(key, flags)))
}

/// The results that a job with these inputs sees. A base is never resumed, and need not be here.
pub(super) fn seen<'a, 'r>(
    inputs: impl Iterator<Item = (Edge, &'a Arc<Step>)>,
    report: &'r Report,
) -> Result<Vec<(&'a Arc<Step>, &'r Outcome)>, EngineError> {
    let (with_needs, alone): (Vec<_>, Vec<_>) = inputs.partition(|(edge, _)| edge.brings_needs());
    let mut seen = report.members(with_needs.into_iter().map(|(_, input)| input))?;
    for (_, cut) in alone.into_iter().filter(|(edge, _)| *edge != Edge::Base) {
        seen.push((cut, report.get(cut)?));
    }
    Ok(seen)
}

/// Writes into the step's `record` the trees that it is bound to.
pub(super) fn note_in(record: &mut Record, step: &Step, report: &Report) -> Result<(), EngineError> {
    for need in built_against(step) {
        let need = (need.name().to_owned(), &report.get(need)?.record);
        record.cuts.extend(need.1.cuts.clone());
        record.needs.insert(need.0, need.1.tree);
    }
    for cut in cuts(step) {
        let whole = &report.get(cut)?.record;
        record.cuts.extend(whole.needs.clone().into_iter().chain(whole.cuts.clone()));
        record.cuts.insert(cut.name().to_owned(), whole.tree);
    }
    record.cuts.retain(|name, _| !record.needs.contains_key(name));
    Ok(())
}
