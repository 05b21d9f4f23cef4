//! Holding the versions that a recipe claims against what its tree really has.

use super::{Engine, EngineError, Outcome, inputs};
use crate::action::{Action, Base, Declaration, Task, Trees};
use crate::exec::ExecError;
use crate::plan::Step;
use crate::platform::Platform;
use crate::recipe::{Evidence, Version};
use crate::report::message;
use crate::store::{Contents, StoredTree};
use crate::tree::Links;

const MAX_FILE_BYTES: u64 = 16 << 20;

/// The text that should hold a version, or what is wrong with its place.
type Shown = Result<String, String>;

/// With no `outcome`, only the claims that need no file are checked.
pub(super) fn check(engine: &Engine, step: &Step, outcome: Option<&Outcome>) -> Result<(), EngineError> {
    // The layers of a base share its recipe, which speaks of the last that it declares.
    if step.layer().is_some_and(|layer| !layer.completes(&step.recipe)) {
        return Ok(());
    }
    for (name, evidence) in &step.recipe.confirm {
        let claim = &step.recipe.provides[name.get_ref()];
        let Some((place, shown)) = read_evidence(engine, step, outcome, evidence)? else { continue };
        let problem = match shown.map(|text| version_in(&text)) {
            Ok(Some(real)) if Version::find(claim).is_some_and(|claimed| agree(&claimed, &real)) => continue,
            Ok(Some(real)) => message!("{place} says {real}").hint("correct the recipe's version, or its source"),
            Ok(None) => message!("{place} shows no version").hint("correct where [confirm] looks"),
            Err(fault) => message!("{place} {fault}").hint("correct where [confirm] looks"),
        };
        return Err(step
            .recipe
            .error(name.span(), problem.after(format!("`{}` claims {name} {claim}, but ", step.name())))
            .into());
    }
    Ok(())
}

/// Where the version should be, and what is there.
fn read_evidence(
    engine: &Engine,
    step: &Step,
    outcome: Option<&Outcome>,
    evidence: &Evidence,
) -> Result<Option<(String, Shown)>, EngineError> {
    let read = |outcome: &Outcome, path: &str| -> Result<Shown, EngineError> {
        Ok(match outcome.entries().follow_file(path.trim().trim_start_matches('/'), Links::Rooted) {
            None => Err("is not among its files".to_owned()),
            Some(file) if file.size > MAX_FILE_BYTES => Err("is larger than 16 MiB".to_owned()),
            Some(file) => Ok(String::from_utf8_lossy(&engine.services.store.read(file)?).into_owned()),
        })
    };
    Ok(Some(match (evidence, outcome) {
        (Evidence::File(file), Some(outcome)) => (format!("`{file}`"), read(outcome, file)?),
        (Evidence::Macros { file, names }, Some(outcome)) => {
            let join = |text: String| {
                let values = names.iter().map(|it| macro_value(&text, it).ok_or(format!("gives {it} no number")));
                Ok(values.collect::<Result<Vec<_>, _>>()?.join("."))
            };
            (format!("`{file}`"), read(outcome, file)?.and_then(join))
        }
        (Evidence::Variable(name), _) => {
            let value = inputs::image_env(engine, step)?.0.remove(name);
            (format!("its image's {name}"), value.ok_or("is not set".to_owned()))
        }
        (Evidence::Script(script), Some(outcome)) => {
            (format!("`{}`", script.trim()), ask_base(engine, step, &outcome.tree, script)?)
        }
        (_, None) => return Ok(None),
    }))
}

fn ask_base(engine: &Engine, step: &Step, tree: &StoredTree, script: &str) -> Result<Shown, EngineError> {
    let (services, store) = (&engine.services, &engine.services.store);
    let base = Base { tree: tree.id(), env: inputs::image_env(engine, step)?.0 };
    let declared = Declaration::new(Task::Ask(script.to_owned()), Platform::HOST).into();
    let action = Action { declared, inputs: Trees::new(Some(base), services.nothing()?.id()) };
    let output = match store.memo(action.key()).filter(|memo| !memo.is_empty()) {
        Some(memo) => memo,
        None => match engine.executor.run(&action, engine.resources(step)) {
            Err(failed @ ExecError::NoAnswer(_)) => return Ok(Err(failed.to_string())),
            product => {
                let output = product?.tree.follow_file(Task::OUTPUT, Links::Contained).map(|file| store.read(file));
                let output = output.transpose()?.unwrap_or_default();
                store.set_memo(action.key(), &output)?;
                output
            }
        },
    };
    Ok(Ok(String::from_utf8_lossy(&output).into_owned()))
}

/// The first number that has a dot, so not the year in nvcc's banner; failing that, the first number.
fn version_in(text: &str) -> Option<Version> {
    let mut numbers = text.split(|c: char| !c.is_ascii_digit() && c != '.');
    Version::find(numbers.find(|number| number.trim_matches('.').contains('.')).unwrap_or(text))
}

/// Either may be the more exact: 12.8 agrees with 12.8.1.012.
fn agree(a: &Version, b: &Version) -> bool {
    a.compare_to(b).is_eq() || b.compare_to(a).is_eq()
}

/// The number that a header defines `name` as, directly or through other macros.
fn macro_value<'a>(header: &'a str, name: &'a str) -> Option<&'a str> {
    let definition = |name: &&str| {
        let words = header.lines().filter_map(|line| Some(line.trim_start().strip_prefix('#')?.split_whitespace()));
        words.into_iter().find_map(|mut words| {
            (words.next() == Some("define") && words.next() == Some(name)).then(|| words.next())?
        })
    };
    let values =
        std::iter::successors(Some(name), definition).take(16).map(|value| value.trim_matches(['(', ')', '"']));
    let number = values.into_iter().find(|value| value.starts_with(|c: char| c.is_ascii_digit()))?;
    number.split(|c: char| !c.is_ascii_digit() && c != '.').next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_macro_is_followed_to_its_number() {
        let header = "#define TRT_MAJOR_ENTERPRISE 10\r\n# define NV_TENSORRT_MAJOR TRT_MAJOR_ENTERPRISE //!< major\r\n#define A A\n";
        assert_eq!(["NV_TENSORRT_MAJOR", "A", "B"].map(|name| macro_value(header, name)), [Some("10"), None, None]);
    }
}
