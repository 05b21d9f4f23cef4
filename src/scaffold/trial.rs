//! Configuring and building a draft, to learn its options, its dependencies and what it installs.
//!
//! The source is a stranger's, so this happens in the sandbox or not at all. Whatever goes wrong
//! becomes a warning that says what is not known.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::build_system::System;
use super::contents::Files;
use super::outline::Form;
use super::{Draft, Scaffolder, fetch_content, probe};
use crate::document::Document;
use crate::engine::Engine;
use crate::exec::Dependency;
use crate::host::check_compilers;
use crate::lock::{Locker, Refresh};
use crate::plan::Step;
use crate::project::Project;
use crate::recipe::{Graph, RecipeError, Shelf, Target, Template};
use crate::report::{AnyError, Message, listed, message};

/// Each but the last sets an option or pins a dependency, and a project could make up new ones for ever.
const MAX_ROUNDS: usize = 64;

/// Whose build tools a draft is tried with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tools {
    Pinned,
    /// Where the pinned ones cannot be fetched.
    OfThisMachine,
}

pub struct Trials<'a> {
    scaffolder: &'a Scaffolder<'a>,
    /// It must go on after a failure.
    engine: &'a Engine,
    /// What `forge build NAME` would ask for.
    target: &'a dyn Fn(&str) -> Target,
    /// One draft may be another's tool.
    texts: BTreeMap<String, String>,
}

/// The project's recipes, and some that it does not have yet.
struct WithDrafts<'a> {
    project: &'a Project,
    texts: BTreeMap<String, String>,
}

impl Shelf for WithDrafts<'_> {
    fn template(&self, name: &str) -> Result<Arc<Template>, RecipeError> {
        let Some(text) = self.texts.get(name) else { return self.project.template(name) };
        let document = Document::from_bytes(&self.project.recipe_path(name), text.as_bytes())?;
        Ok(Arc::new(Template::parse(name, document, &|_, _| Ok(None))?))
    }
}

impl<'a> Trials<'a> {
    pub fn new(
        scaffolder: &'a Scaffolder<'a>,
        engine: &'a Engine,
        target: &'a dyn Fn(&str) -> Target,
        drafts: &[Draft],
    ) -> Self {
        Self { scaffolder, engine, target, texts: drafts.iter().map(|it| (it.name.clone(), it.text())).collect() }
    }

    /// Turns off the draft's tests and examples, and pins what CMake would download.
    pub fn configure(&self, draft: &mut Draft) {
        let Some(system) = draft.outline.build.as_ref().map(|build| build.system) else { return };
        let tried = match self.engine.has_sandbox() {
            true => self.settle(draft).map_err(|error| Message::of(&*error)),
            false => Err(message!("forge runs a new source only in the sandbox, and has none here")),
        };
        match tried {
            Ok(tools) => draft.tools = Some(tools),
            Err(why) => {
                let name = &draft.name;
                let start =
                    format!("the options of `{name}`, its dependencies and the lines to link it are not known: ");
                let hint = format!(
                    "check [build] in recipes/{name}.toml, then run `forge build {name}` and look in its prefix"
                );
                draft.warnings.push(why.after(start).hint(hint));
                // The one switch that CMake itself defines.
                let with_cmake = draft.outline.build.iter_mut().filter(|_| system == System::CMake);
                with_cmake.for_each(|build| build.switches.extend([("BUILD_TESTING".to_owned(), "false")]));
            }
        }
    }

    /// Builds a draft that was configured, as `forge build` would, and reads how its result is used.
    pub fn build(&self, draft: &mut Draft) {
        let Some(tools) = draft.tools else { return };
        let built = self.plan(draft, Form::Recipe, tools).and_then(|step| {
            let report = self.engine.realize(&[&step])?;
            Ok((*report.get(&step)?.tree).clone())
        });
        match built {
            Ok(tree) => draft.describe_installed(&Files { store: &self.engine.services.store, tree }),
            Err(error) => {
                let start = format!("the lines to link `{}` are not known: ", draft.name);
                draft.warnings.push(Message::of(&*error).after(start));
            }
        }
    }

    fn settle(&self, draft: &mut Draft) -> Result<Tools, AnyError> {
        let (tools, mut seen) = (self.choose_tools(draft)?, BTreeSet::new());
        for _ in 0..MAX_ROUNDS {
            let Some(script) = draft.outline.build.as_ref().and_then(probe::script) else { return Ok(tools) };
            let result = self.engine.configure(&*self.plan(draft, Form::Probe(&script), tools)?)?;
            let Some(build) = &mut draft.outline.build else { break };
            let answers = probe::answers(build, &Files { store: &self.engine.services.store, tree: (*result).clone() });
            let wanted =
                Vec::from_iter(answers.dependencies.iter().filter(|it| !seen.contains(&it.name.to_lowercase())));
            let has_switched = !answers.switches.is_empty();
            build.switches.extend(answers.switches);
            // Many a dependency is only for the tests, and is gone with them.
            if has_switched && (answers.failed || !wanted.is_empty()) {
                continue;
            }
            seen.extend(wanted.iter().map(|it| it.name.to_lowercase()));
            let pinned = wanted.iter().filter(|dependency| self.depend_on(draft, dependency)).count();
            if !answers.failed {
                return Ok(tools);
            }
            if pinned == 0 {
                break;
            }
        }
        let name = &draft.name;
        let warning = message!("`{name}` fails to configure, so its recipe may lack options or dependencies");
        draft.warnings.push(warning.hint(format!("`forge build {name}` shows why")));
        Ok(tools)
    }

    fn choose_tools(&self, draft: &Draft) -> Result<Tools, AnyError> {
        let step = self.plan(draft, Form::Recipe, Tools::Pinned)?;
        let tools = Vec::from_iter(step.stage().into_iter().flat_map(|stage| &stage.tools));
        let report = self.engine.realize(&tools)?;
        let missing = Vec::from_iter(tools.iter().filter(|tool| report.get(tool).is_err()).map(|tool| tool.name()));
        if missing.is_empty() {
            return Ok(Tools::Pinned);
        }
        let note =
            format!("{} cannot be fetched now, so `{}` is tried with this machine's", listed(missing), draft.name);
        self.engine.services.reporter.status("Note", &note);
        Ok(Tools::OfThisMachine)
    }

    /// Whether the draft has gained a source.
    fn depend_on(&self, draft: &mut Draft, dependency: &Dependency) -> bool {
        let (recipe, name) = (&draft.name, dependency.name.escape_debug());
        let obtain = |address| self.scaffolder.obtain(vec![address]).map_err(|error| Message::of(&error));
        let address = match fetch_content::address(dependency).and_then(obtain) {
            Ok(obtained) => obtained.address,
            Err(why) => {
                let hint = format!("pin it in recipes/{recipe}.toml:\n{}", dependency.source());
                draft.warnings.push(why.after(format!("`{recipe}` downloads `{name}`, which has no pin: ")).hint(hint));
                return false;
            }
        };
        if fetch_content::has_unchecked_hash(dependency) {
            let warning = message!("forge cannot check the kind of hash that `{recipe}` states for `{name}`");
            draft.warnings.push(warning.hint("compare the SHA-256 in lockfile.toml with one that you trust"));
        }
        draft.warnings.extend(address.login_warning());
        draft.outline.dependencies.push((dependency.name.clone(), address));
        true
    }

    fn plan(&self, draft: &Draft, form: Form, tools: Tools) -> Result<Arc<Step>, AnyError> {
        let mut shelf = WithDrafts { project: self.scaffolder.project, texts: self.texts.clone() };
        shelf.texts.insert(draft.name.clone(), draft.outline.of_source(form, tools));
        let graph = Graph::load(&shelf, &(self.target)(&draft.name))?;
        check_compilers(&self.engine.services.host, &graph)?;
        let locker = Locker { engine: self.engine, pins: self.scaffolder.pins, refresh: Refresh::Nothing };
        Ok(locker.plan(&[&graph])?.remove(0).root)
    }
}
