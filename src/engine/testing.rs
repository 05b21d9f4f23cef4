//! A recipe's `[test]`. A pass is filed under keys of its own, so a test runs once, and editing it
//! repeats no build.
//!
//! A pass belongs to the very trees that it ran on. Its recipe key names those of the prefix, and its
//! record those of the tools, cuts and base, which a machine need not fetch in order to believe it.
//! A machine that has another build of one of them runs the test again.

use std::path::Path;
use std::sync::Arc;

use super::{Engine, EngineError, Outcome, Provenance, Report, Services, gather, inputs, make, marks};
use crate::action::{Edge, Trees};
use crate::digest::{Fields, Key, TreeId};
use crate::exec::{ExecError, Resources};
use crate::plan::{Plan, Step, TestStep, closure, revision1};
use crate::report::message;
use crate::store::{Maker, Record, StepKind, StoreError, StoredTree};

pub(super) fn test(engine: &Engine, plan: &Plan, report: &Report, prefix: &Path) -> Result<(), EngineError> {
    let (services, root) = (&engine.services, &plan.root);
    let (Some(test), keys @ [key, ..]) = (&plan.test, &keys(plan, report)?[..]) else { return Ok(()) };
    let waiting = || services.reporter.status("Waiting", &format!("for another test of {}", root.label()));
    let _tester = services.store.lock(*key, waiting)?;
    let pass = match find_pass(services, test, keys)? {
        Some(pass) => pass,
        None => {
            let obstacle = match engine.executor.admit(&test.stage.declared, root.name()) {
                Err(ExecError::OtherMachine { platform, .. }) => Some(format!("it is for a {platform} machine")),
                Err(ExecError::NoGpu) => Some("this machine has no GPU".to_owned()),
                admitted => admitted.map(|()| None)?,
            };
            if let Some(obstacle) = obstacle {
                services.reporter.warn(&message!("the test of `{}` was not run, because {obstacle}", root.name()));
                return Ok(());
            }
            run(engine, plan, test, report, prefix, *key)?
        }
    };
    engine.settings.observer.iter().for_each(|observer| observer.pass(plan, &pass));
    Ok(())
}

/// The pass of the plan's test on the prefix in `report`, if the store has one.
pub fn recorded_pass(services: &Services, plan: &Plan, report: &Report) -> Result<Option<Outcome>, EngineError> {
    for key in keys(plan, report)? {
        if let Some((record, tree)) = services.store.result(key)? {
            return Ok(Some(Outcome::new(tree, Arc::new(record), key, Provenance::Stored)));
        }
    }
    Ok(None)
}

/// The test's recipe key and, while the lockfile allows, the first release's.
fn keys(plan: &Plan, report: &Report) -> Result<Vec<Key>, EngineError> {
    let Some(test) = &plan.test else { return Ok(Vec::new()) };
    let members = report.members([&plan.root])?;
    let trees = members.iter().map(|(step, outcome)| (&***step, outcome.tree.id()));
    let former = plan.is_of_revision1().then(|| revision1::test_key(test, trees));
    Ok(plan.test_key(&report.prefix([&plan.root])?).into_iter().chain(former).collect())
}

fn find_pass(services: &Services, test: &TestStep, keys: &[Key]) -> Result<Option<Outcome>, StoreError> {
    let mut here = Vec::new();
    for (field, input) in surroundings(test) {
        let records = input.keys().map(|key| services.store.record(key));
        here.extend(records.filter_map(Result::transpose).next().transpose()?.map(|it| (field, it.tree.to_string())));
    }
    let is_for_these =
        |pass: &Record| here.iter().all(|(field, tree)| pass.fields.get(field).is_none_or(|ran_on| ran_on == tree));
    for &key in keys {
        if let Some((record, tree)) = recall(services, test, key, &is_for_these)? {
            return Ok(Some(Outcome::new(tree, Arc::new(record), key, Provenance::Stored)));
        }
    }
    Ok(None)
}

/// No cache is asked for a test that draws on a checkout.
fn recall(
    services: &Services,
    test: &TestStep,
    key: Key,
    serves: &dyn Fn(&Record) -> bool,
) -> Result<Option<(Record, StoredTree)>, StoreError> {
    if test.stage.declared.checkouts.is_empty() {
        return services.recall(key, test.is_host_bound(), serves);
    }
    Ok(services.store.result(key)?.filter(|(record, _)| serves(record)))
}

/// All that the test sees besides its prefix, each with its field in the record.
fn surroundings(test: &TestStep) -> Vec<(String, &Arc<Step>)> {
    let with_needs = |(edge, input): (Edge, _)| {
        let steps = if edge.brings_needs() { closure([input]) } else { vec![input] };
        steps.into_iter().map(move |step| (format!("{}.{}", edge.name(), step.name()), step))
    };
    test.inputs().flat_map(with_needs).collect()
}

fn run(
    engine: &Engine,
    plan: &Plan,
    test: &TestStep,
    report: &Report,
    prefix: &Path,
    key: Key,
) -> Result<Outcome, EngineError> {
    let (services, root, stage) = (&engine.services, &plan.root, &test.stage);
    let own = engine.realize_inputs(test.inputs())?;
    let sources = gather::all(engine, &root.recipe, &test.sources, &own)?.tree.id();
    let trees = Trees { needs: report.prefix([root])?, tools: own.prefix(&stage.tools)?, ..Trees::new(None, sources) };
    let action = make::with_base(engine, stage, trees)?;
    let content_key = action.key();
    let (maker, tree, is_unkeyed) = match recall(services, test, content_key, &|_| true)? {
        Some((earlier, tree)) => (earlier.maker, tree, false),
        None => {
            let resources = Resources { log: plan.test_log_key(), prefix: Some(prefix), ..engine.resources(root) };
            let product = engine.executor.run(&action, resources)?;
            (Maker::ThisMachine, product.tree, product.is_unkeyed)
        }
    };

    let mut record = Record::new(StepKind::Test, root.name(), tree.id(), Fields::default());
    let base: Option<TreeId> = action.inputs.base.map(|base| base.tree);
    for (field, input) in surroundings(test) {
        let is_base = stage.base.as_ref().is_some_and(|base| base.key == input.key);
        record.fields.set(field, base.filter(|_| is_base).map_or_else(|| own.get(input).map(|it| it.tree.id()), Ok)?);
    }
    record.maker = maker;
    let unkeyed = marks::inherit(&mut record, key, is_unkeyed, &inputs::seen(test.inputs(), &own)?);
    let keys = unkeyed.map_or_else(|| vec![key, content_key], |key| vec![key]);
    services.store.publish(&keys, &record)?;
    Ok(Outcome::new(tree, Arc::new(record), keys[0], Provenance::Built))
}
