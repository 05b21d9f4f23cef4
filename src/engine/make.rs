//! Making one step's tree from its inputs' results, unless a content key finds it, and filing it.

use std::sync::Arc;

use super::compiling::{self, Purpose};
use super::gather::{self, Fetched, Gathered};
use super::{Engine, EngineError, Outcome, Provenance, Remains, Report, inputs, marks, wanted};
use crate::action::{Action, Declaration, Trees};
use crate::digest::Key;
use crate::exec::Product;
use crate::explain::{BORROWS_FROM, CONTENT_KEY, EARLY_KEY, explanation};
use crate::plan::{Layer, Stage, Step, Work};
use crate::relocate::{self, InstallRoot};
use crate::report::{AnyError, message};
use crate::source::parts::Sifted;
use crate::source::{apt, image, pip};
use crate::store::{Lock, Maker, Record, StoredTree};

/// A tree, before it is filed under its step's recipe key.
struct Made {
    tree: StoredTree,
    maker: Maker,
    provenance: Provenance,
    /// Its other keys, each with the field that names it in the record.
    keys: Vec<(&'static str, Key)>,
    is_unkeyed: bool,
}

/// Refuses a build that cannot run, and otherwise fetches the sources that wait for no other step.
pub(super) fn prepare(engine: &Engine, step: &Step) -> Result<Vec<Fetched>, EngineError> {
    check_worth_trying(engine, step)?;
    if let Some((stage, build)) = step.stage().zip(step.recipe.build()) {
        engine.executor.admit(&stage.declared, step.name())?;
        let packages = [&build.setting.apt[..], &build.setting.pip].concat().join(", ");
        if stage.base.is_none() && !packages.is_empty() {
            let name = step.name();
            let warning = if stage.is_host_bound() {
                message!("`{name}` builds on this machine, which must have its packages: {packages}")
            } else {
                message!("`{name}` builds with a pinned compiler and no base, and so without its packages: {packages}")
                    .hint("add recipes that have them to `tools` or `needs`")
            };
            engine.services.reporter.warn(&warning);
        }
    }
    gather::fetch(engine, &step.recipe, &step.sources)
}

fn check_worth_trying(engine: &Engine, step: &Step) -> Result<(), EngineError> {
    match engine.failures.lock().get(&step.key) {
        Some(earlier) => Err(earlier.clone().into()),
        None => engine.check_not_cancelled(step),
    }
}

/// `report` has the step's inputs, and `fetched` is what [`prepare`] gave.
pub(super) fn run(
    engine: &Engine,
    step: &Step,
    report: &Report,
    fetched: Vec<Fetched>,
) -> Result<Outcome, EngineError> {
    let make = || {
        check_worth_trying(engine, step)?;
        let sources = || gather::merge(engine, &step.recipe, &step.sources, fetched, report);
        match &step.work {
            // The downloads have locks of their own, and the rest is too quick to wait for.
            Work::Sources => file(engine, step, report, Made::here(relocated(engine, step, sources()?)?)),
            Work::Layer(layer) => make_layer(engine, step, layer),
            Work::Build(stage) => {
                let inputs = inputs::of_build(step, stage, sources()?.tree.id(), report)?;
                build(engine, step, stage, report, inputs)
            }
        }
    };
    engine.alone(step.key, || {
        let made = make().map_err(|error| engine.note_failure(error));
        Ok(made.inspect_err(|error| drop(engine.failures.lock().insert(step.key, error.clone())))?)
    })
}

/// Makes the tree with no look at any key, and files nothing.
pub(super) fn again(engine: &Engine, step: &Step, report: &Report) -> Result<StoredTree, EngineError> {
    match &step.work {
        Work::Sources => relocated(engine, step, gather::all(engine, &step.recipe, &step.sources, report)?),
        Work::Layer(layer) => match layer_action(engine, step, layer)? {
            (files, None) => Ok(files),
            (_, Some(action)) => install(engine, step, layer, &action),
        },
        Work::Build(stage) => {
            let product = compiling::whole(engine, step, stage, &action(engine, step, stage, report)?, Purpose::Check);
            engine.budget.finish(step.key);
            Ok(product?.tree)
        }
    }
}

/// The whole action of a build, whose sources and base are fetched for it.
pub(super) fn action(engine: &Engine, step: &Step, stage: &Stage, report: &Report) -> Result<Action, EngineError> {
    let sources = gather::all(engine, &step.recipe, &step.sources, report)?.tree.id();
    with_base(engine, stage, inputs::of_build(step, stage, sources, report)?)
}

pub(super) fn with_base(engine: &Engine, stage: &Stage, inputs: Trees<Key>) -> Result<Action, EngineError> {
    let base = stage.base.as_ref().map(|base| inputs::base(engine, base)).transpose()?;
    Ok(Action { declared: stage.declared.clone(), inputs: inputs.with_base(base) })
}

impl Made {
    fn here(tree: StoredTree) -> Self {
        Self { tree, maker: Maker::ThisMachine, provenance: Provenance::Fetched, keys: Vec::new(), is_unkeyed: false }
    }
}

fn file(engine: &Engine, step: &Step, report: &Report, made: Made) -> Result<Outcome, EngineError> {
    let Made { tree, maker, provenance, mut keys, is_unkeyed } = made;
    keys.retain(|_| !is_unkeyed);
    let mut record = Record::new(step.kind(), step.name(), tree.id(), explanation(step));
    (record.redistributable, record.maker) = (step.redistributable, maker);
    keys.iter().for_each(|(field, key)| record.fields.set(field, key));
    inputs::note_in(&mut record, step, report)?;
    let seen = inputs::seen(step.inputs(), report)?;
    marks::lender(step, &tree, &seen).into_iter().for_each(|name| record.fields.set(BORROWS_FROM, name));
    let key = marks::inherit(&mut record, step.key, is_unkeyed, &seen).unwrap_or(step.key);
    engine.services.store.publish(&Vec::from_iter(keys.iter().map(|(_, key)| *key).chain([key])), &record)?;
    Ok(Outcome::new(tree, Arc::new(record), key, provenance))
}

/// A second process waits here, and then finds the first one's record.
fn claim(engine: &Engine, step: &Step, key: Key) -> Result<Lock, EngineError> {
    let waiting = || engine.services.reporter.status("Waiting", &format!("for another build of {}", step.job_label()));
    Ok(engine.services.store.lock(key, waiting)?)
}

/// The result of an action with this key, which another recipe key led to.
fn recall(engine: &Engine, step: &Step, key: Key) -> Result<Option<Made>, EngineError> {
    let services = &engine.services;
    let found =
        if step.is_local() { services.store.result(key) } else { services.recall(key, step.host_bound, &|_| true) };
    let is_wanted = |record: &Record| {
        let is_discarded = || engine.discarded.lock().contains(&(step.key, record.tree));
        engine.settings.remains != Remains::Discard || !(is_discarded() || record.maker == Maker::Resumed)
    };
    let Some((earlier, tree)) = found?.filter(|(record, _)| is_wanted(record)) else { return Ok(None) };
    if services.store.record(step.key)?.is_none() {
        services
            .reporter
            .status("Reusing", &format!("{} (its inputs have the same files as before)", step.job_label()));
    }
    let provenance = if earlier.maker == Maker::Cache { Provenance::Restored } else { Provenance::Stored };
    let content_key = earlier.fields.get(CONTENT_KEY).and_then(|key| key.parse().ok()).unwrap_or(key);
    Ok(Some(Made { tree, maker: earlier.maker, provenance, keys: vec![(CONTENT_KEY, content_key)], is_unkeyed: false }))
}

pub(super) fn relocated(
    engine: &Engine,
    step: &Step,
    Gathered { tree, mut roots }: Gathered,
) -> Result<StoredTree, EngineError> {
    roots.extend(InstallRoot::declared(&step.recipe.relocate));
    let import = engine.services.store.import()?;
    let relocated = relocate::vendor(&import, &tree, &roots)?;
    Ok(import.commit(relocated)?)
}

fn build(
    engine: &Engine,
    step: &Step,
    stage: &Stage,
    report: &Report,
    inputs: Trees<Key>,
) -> Result<Outcome, EngineError> {
    let early = Action { declared: stage.declared.clone(), inputs };
    let early_key = early.key();
    let _open = engine.open_steps.acquire();
    let _claim = claim(engine, step, early_key)?;
    let mut made = match recall(engine, step, early_key)? {
        Some(made) => made,
        None => {
            let action = with_base(engine, stage, early.inputs)?;
            // With no base, the two keys are one.
            let key = if stage.base.is_some() { action.key() } else { early_key };
            match (key != early_key).then(|| recall(engine, step, key)).transpose()?.flatten() {
                Some(made) => made,
                None => {
                    let Product { tree, resumed, is_unkeyed, .. } =
                        compiling::whole(engine, step, stage, &action, Purpose::Result)?;
                    // Without the link, `forge log` only has no log for a recipe key that later reuses this result.
                    let store = &engine.services.store;
                    std::fs::hard_link(store.log_path(step.key), store.log_path(key)).ok();
                    let maker = if resumed { Maker::Resumed } else { Maker::ThisMachine };
                    Made { tree, maker, provenance: Provenance::Built, keys: vec![(CONTENT_KEY, key)], is_unkeyed }
                }
            }
        }
    };
    made.keys.extend(stage.base.as_ref().map(|_| (EARLY_KEY, early_key)));
    file(engine, step, report, made)
}

fn make_layer(engine: &Engine, step: &Step, layer: &Layer) -> Result<Outcome, EngineError> {
    let _claim = claim(engine, step, step.key)?;
    if let Some((record, tree)) = engine.services.store.result(step.key)? {
        return Ok(Outcome::new(tree, Arc::new(record), step.key, Provenance::Stored));
    }
    if let Layer::Image(pin) = layer
        && let Some(Sifted { outline, kept }) = wanted::sift(engine, pin, "fetch the base", step.name())?
    {
        let record = Arc::new(Record::new(step.kind(), step.name(), outline.id(), explanation(step)));
        return Ok(Outcome {
            outline: Some(outline.into()),
            ..Outcome::new(kept, record, step.key, Provenance::Fetched)
        });
    }
    let made = match layer_action(engine, step, layer)? {
        (files, None) => Made::here(files),
        (_, Some(action)) => match recall(engine, step, action.key())? {
            Some(made) => made,
            None => {
                Made { keys: vec![(CONTENT_KEY, action.key())], ..Made::here(install(engine, step, layer, &action)?) }
            }
        },
    };
    file(engine, step, &Report::default(), made)
}

/// The files that the layer is made from, and the action that installs them unless they are the root.
fn layer_action(engine: &Engine, step: &Step, layer: &Layer) -> Result<(StoredTree, Option<Action>), EngineError> {
    let declared: Option<Arc<Declaration>> = layer.declaration(step.platform);
    let admitted = declared.iter().try_for_each(|declared| engine.executor.admit(declared, step.name()));
    admitted.map_err(|error| EngineError::from(error).of_installer(installing(layer), step.name()))?;
    let completed = match layer {
        Layer::Debs { below: Some(below), pin, .. } if pin.may_lack_archives() => {
            Some(pin.with_archives_of(&engine.services.store, &engine.base(below)?.tree))
        }
        _ => None,
    };
    let (files, _) = engine.services.fetching(|fetcher| -> Result<_, AnyError> {
        Ok(match layer {
            Layer::Image(pin) => image::fetch(fetcher, pin)?,
            Layer::Debs { repository, pin, .. } => {
                apt::fetch_debs(fetcher, repository.as_ref(), completed.as_ref().unwrap_or(pin))?
            }
            Layer::Python { pin, .. } => pip::fetch_files(fetcher, pin)?,
        })
    });
    let files = files.map_err(EngineError::of_source("fetch the base", step.name()))?;
    let below = layer.below().map(|below| inputs::base(engine, below)).transpose()?;
    let action = declared.map(|declared| Action { declared, inputs: Trees::new(below, files.id()) });
    Ok((files, action))
}

fn install(engine: &Engine, step: &Step, layer: &Layer, action: &Action) -> Result<StoredTree, EngineError> {
    let product = engine.executor.run(action, engine.resources(step));
    Ok(product.map_err(|error| EngineError::from(error).of_installer(installing(layer), step.name()))?.tree)
}

fn installing(layer: &Layer) -> &'static str {
    match layer {
        Layer::Image(_) | Layer::Debs { .. } => "install the base's packages",
        Layer::Python { .. } => "install the base's Python packages",
    }
}
