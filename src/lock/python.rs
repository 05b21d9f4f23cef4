//! Pins Python packages for a base's own Python.
//!
//! The user's pip chooses and downloads. The base's Python says what it has and, in the sandbox,
//! what a source archive requires.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::action::{PythonStep, PythonTask, Task};
use crate::engine::{Engine, EngineError};
use crate::plan::Step;
use crate::report::errors;
use crate::source::pip::{self, Choice, Chooser, Libc, PipError};
use crate::source::{Fetcher, PipFile, PipPin};
use crate::store::{Contents, Scratch, Sharing, StoredTree};
use crate::tree::{Links, Tree, TreePath};

const ACTION: &str = "pin the base's Python packages";

/// How many source archives one pin may examine. pip tries release after release when they clash.
const MAX_ARCHIVES: usize = 100;

errors!(
    #[derive(Debug, thiserror::Error)]
    #[error("pip tried {MAX_ARCHIVES} source archives, the last being {last}")]
    #[hint("give the requirements exact versions")]
    struct TooManyArchives {
        last: String,
    }
);

#[derive(Deserialize)]
struct Version {
    python: String,
    glibc: Option<u32>,
}

struct BasePython<'a> {
    engine: &'a Engine,
    fetcher: &'a Fetcher<'a>,
    /// The recipe that asks.
    user: &'a str,
    base: &'a Arc<Step>,
    /// The metadata of its packages and of the archives examined, where pip can read it.
    facts: Tree,
}

/// Answers `question` for `base`.
pub(super) fn pin(engine: &Engine, user: &str, base: &Arc<Step>, question: PipPin) -> Result<PipPin, EngineError> {
    let pin = |fetcher: &Fetcher| BasePython { engine, fetcher, user, base, facts: Tree::default() }.pin(question);
    engine.services.fetching(pin).0
}

impl BasePython<'_> {
    fn pin(mut self, mut question: PipPin) -> Result<PipPin, EngineError> {
        let failed = EngineError::of_source::<PipError>(ACTION, self.user);
        let version: Version = self.run(PythonStep::Installed, &question, None)?;
        let libc = version.glibc.map_or(Libc::Musl, Libc::Gnu);
        let chooser = Chooser::new(self.fetcher, &version.python, libc, question.platform).map_err(&failed)?;
        question.python = version.python;
        question.tools = chooser.wheels(&["pip".to_owned()]).map_err(&failed)?;

        let mut examined: Vec<PipPin> = Vec::new();
        question.packages = loop {
            match chooser.packages(&question.requirements, self.lay_out_facts()?.path()).map_err(&failed)? {
                Choice::Complete(packages) => break packages,
                Choice::Unexamined(it) if examined.len() == MAX_ARCHIVES => {
                    return Err(EngineError::of_source(ACTION, self.user)(TooManyArchives { last: it.file }));
                }
                Choice::Unexamined(archive) => examined.push(self.examine(&chooser, &question, archive)?),
            }
        };
        examined.retain(|it| question.packages.contains(&it.packages[0]));
        question.tools.extend(examined.into_iter().flat_map(|it| it.tools).filter(|tool| tool.builds.is_some()));
        question.tools.sort_by(|a, b| (&a.builds, &a.name).cmp(&(&b.builds, &b.name)));
        Ok(question)
    }

    /// Adds the archive's metadata to the facts, and gives a pin of it alone, with the tools that build it.
    fn examine(&mut self, chooser: &Chooser, question: &PipPin, archive: PipFile) -> Result<PipPin, EngineError> {
        let failed = EngineError::of_source::<PipError>(ACTION, self.user);
        self.fetcher.reporter.status("Examining", &archive.file);
        let builds = Some(archive.name.clone());
        let (mut pin, mut requirements) = (PipPin { packages: vec![archive], ..question.clone() }, Vec::new());
        // Each step runs with the tools that those before it asked for.
        for step in [PythonStep::Declared, PythonStep::Requested, PythonStep::Describe] {
            let files = pip::fetch_files(self.fetcher, &pin).map_err(&failed)?;
            let more: Vec<String> = self.run(step, &pin, Some(&files))?;
            if !more.is_empty() {
                requirements.extend(more);
                let wheels = chooser.wheels(&requirements).map_err(&failed)?;
                let wheels = wheels.into_iter().map(|it| PipFile { builds: builds.clone(), ..it });
                pin.tools = question.tools.iter().cloned().chain(wheels).collect();
            }
        }
        Ok(pin)
    }

    fn run<T: DeserializeOwned>(
        &mut self,
        step: PythonStep,
        pin: &PipPin,
        files: Option<&StoredTree>,
    ) -> Result<T, EngineError> {
        let task = Task::Python(PythonTask { step, packages: pin.packages.clone(), tools: pin.tools.clone() });
        let found = self.engine.run_in_base(self.user, self.base, task, files);
        let found = found.map_err(|error| error.of_installer(ACTION, self.user))?;
        self.facts.graft(&TreePath::ROOT, &found)?;
        let answer = found.follow_file("answer.json", Links::Contained).map(|file| self.fetcher.store.read(file));
        serde_json::from_slice(&answer.transpose()?.unwrap_or_default())
            .map_err(EngineError::of_source(ACTION, self.user))
    }

    fn lay_out_facts(&self) -> Result<Scratch, EngineError> {
        let directory = self.fetcher.store.scratch()?;
        self.fetcher.store.place(&self.facts, directory.path(), Sharing::WritableCopies, &|_| false)?;
        Ok(directory)
    }
}
