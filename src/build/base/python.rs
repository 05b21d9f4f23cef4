//! Pins and installs Python packages in a root file system, for that root's own Python.
//!
//! The user's pip chooses and downloads. A source archive's code runs only in the sandbox, with no
//! network: when pinning, to say what it requires, and when installing, to become a wheel.

use std::collections::BTreeMap;
use std::io;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::installer::{self, Failure};
use crate::platform::Platform;
use crate::report::{Reporter, Unit, count};
use crate::sandbox::{Job, Mount, Network, Overlay, RootFs, Sandbox, SandboxError, User};
use crate::source::pip::{self, Choice, Chooser, Libc, PipError};
use crate::source::{Fetcher, PipFile, PipPin};
use crate::store::{Scratch, Store, StoreError, StoredTree};
use crate::tree::{Links, Tree};

const IN_BASE: &str = include_str!("in_base.py");

/// How many source archives one pin may examine. pip tries release after release when they clash.
const MAX_ARCHIVES: usize = 100;

const ENVIRONMENT: [(&str, &str); 8] = [
    ("HOME", "/tmp"),
    ("TMPDIR", "/tmp"),
    ("LC_ALL", "C.UTF-8"),
    ("PYTHONDONTWRITEBYTECODE", "1"),
    ("PYTHONNOUSERSITE", "1"),
    ("PIP_CONFIG_FILE", "/dev/null"),
    // PEP 668 guards a system that its package manager goes on to upgrade, and a base is never upgraded.
    ("PIP_BREAK_SYSTEM_PACKAGES", "1"),
    ("PIP_ROOT_USER_ACTION", "ignore"),
];

#[derive(Debug, thiserror::Error)]
pub enum PythonError {
    #[error("the base has no python3 on its PATH\nhint: add \"python3\" to `apt`")]
    NoPython,
    #[error(
        "the base's Python could not {action} {failure}\
         hint: a source archive is built with no network; add the compilers and headers it needs to `apt`, \
         or ask for a version that has a wheel"
    )]
    Failed { action: String, failure: Failure },
    #[error("the base is for {0}, and its Python cannot run on this machine\nhint: prepare it on a {0} machine")]
    Foreign(Platform),
    #[error("pip tried {MAX_ARCHIVES} source archives, the last being {0}\nhint: give the requirements exact versions")]
    TooManyArchives(String),
    #[error(transparent)]
    Pip(#[from] PipError),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl From<io::Error> for PythonError {
    fn from(error: io::Error) -> Self {
        Self::Store(error.into())
    }
}

#[derive(Deserialize)]
struct Survey {
    python: String,
    glibc: Option<u32>,
}

/// Answers `question` for the root `lower`, whose variables are `env`.
pub fn pin(
    fetcher: &Fetcher,
    lower: &StoredTree,
    env: &BTreeMap<String, String>,
    mut question: PipPin,
) -> Result<PipPin, PythonError> {
    let root = RootFs::Base(fetcher.store.checkout(lower, "base")?);
    let python = Python::new(fetcher.store, root, lower, env, question.platform)?;
    let survey: Survey = python.run("list its packages", "survey", &question, None)?;
    let chooser = Chooser::new(fetcher, &survey.python, survey.glibc.map_or(Libc::Musl, Libc::Gnu), question.platform)?;
    question.python = survey.python;
    question.tools = chooser.wheels(&["pip".to_owned()])?;

    let mut examined: Vec<PipPin> = Vec::new();
    question.packages = loop {
        match chooser.packages(&question.requirements, python.facts.path())? {
            Choice::Complete(packages) => break packages,
            Choice::Unexamined(it) if examined.len() == MAX_ARCHIVES => {
                return Err(PythonError::TooManyArchives(it.file));
            }
            Choice::Unexamined(archive) => examined.push(examine(fetcher, &python, &chooser, &question, archive)?),
        }
    };
    examined.retain(|it| question.packages.contains(&it.packages[0]));
    question.tools.extend(examined.into_iter().flat_map(|it| it.tools).filter(|tool| tool.builds.is_some()));
    question.tools.sort_by(|a, b| (&a.builds, &a.name).cmp(&(&b.builds, &b.name)));
    Ok(question)
}

/// Adds the archive's metadata to the facts, and gives a pin of it alone, with the tools that build it.
fn examine(
    fetcher: &Fetcher,
    python: &Python,
    chooser: &Chooser,
    question: &PipPin,
    archive: PipFile,
) -> Result<PipPin, PythonError> {
    fetcher.reporter.status("Examining", &archive.file);
    let (action, builds) = (format!("examine {}", archive.file), Some(archive.name.clone()));
    let mut pin = PipPin { packages: vec![archive], ..question.clone() };
    let mut requirements = Vec::new();
    // Each step runs with the tools that those before it asked for.
    for step in ["declared", "requested", "describe"] {
        let more: Vec<String> = python.run(&action, step, &pin, Some(&pip::fetch_files(fetcher, &pin)?))?;
        if !more.is_empty() {
            requirements.extend(more);
            let wheels = chooser.wheels(&requirements)?.into_iter().map(|it| PipFile { builds: builds.clone(), ..it });
            pin.tools = question.tools.iter().cloned().chain(wheels).collect();
        }
    }
    Ok(pin)
}

/// The root `lower` with the pin's packages installed. `files` is what `fetch_files` gave for the pin.
pub fn install(
    store: &Store,
    reporter: &dyn Reporter,
    lower: &StoredTree,
    env: &BTreeMap<String, String>,
    pin: &PipPin,
    files: &StoredTree,
) -> Result<StoredTree, PythonError> {
    let subject = count(pin.packages.len(), "Python package");
    let _progress = reporter.start("Installing", &subject, Unit::Steps);
    let changes = store.scratch()?;
    let layer = Overlay::new(changes.path())?;
    let root = RootFs::Changing { lower: store.checkout(lower, "base")?, overlay: layer.clone() };
    Python::new(store, root, lower, env, pin.platform)?.run::<()>("install them", "install", pin, Some(files))?;
    let import = store.import()?;
    let root = layer.over(lower, &import)?;
    Ok(import.commit(root)?)
}

/// A root's `python3`, ready to run `in_base.py`.
struct Python<'a> {
    store: &'a Store,
    root: RootFs,
    env: BTreeMap<String, String>,
    facts: Scratch,
}

impl<'a> Python<'a> {
    fn new(
        store: &'a Store,
        root: RootFs,
        tree: &Tree,
        env: &BTreeMap<String, String>,
        platform: Platform,
    ) -> Result<Self, PythonError> {
        if platform != Platform::HOST {
            return Err(PythonError::Foreign(platform));
        }
        let mut directories = env.get("PATH").into_iter().flat_map(|path| path.split(':'));
        let program = |directory: &str| format!("{}/python3", directory.trim_matches('/'));
        if !directories.any(|directory| tree.follow_file(program(directory), Links::Rooted).is_some()) {
            return Err(PythonError::NoPython);
        }
        // An image's settings for pip, such as a constraints file, would overrule the pin.
        let inherited = env.iter().filter(|(name, _)| !name.starts_with("PIP_"));
        let env = installer::environment(inherited.map(|(name, value)| (&**name, &**value)).chain(ENVIRONMENT));
        Ok(Self { store, root, env, facts: store.scratch()? })
    }

    fn run<T: DeserializeOwned>(
        &self,
        action: &str,
        step: &str,
        pin: &PipPin,
        files: Option<&StoredTree>,
    ) -> Result<T, PythonError> {
        let facts = self.facts.path();
        fs_err::write(facts.join("pin.json"), serde_json::to_vec(pin).map_err(io::Error::from)?)?;
        fs_err::write(facts.join("in_base.py"), IN_BASE)?;
        // Builds are too large for the sandbox's own /tmp, which is memory.
        let temporary = self.store.scratch()?;
        let mut mounts = vec![
            Mount::Writable { from: temporary.path().to_owned(), to: "/tmp".into() },
            Mount::Writable { from: facts.to_owned(), to: "/tmp/facts".into() },
        ];
        if let Some(files) = files {
            mounts.push(Mount::ReadOnly { from: self.store.checkout(files, "python")?, to: "/tmp/files".into() });
        }
        let job = Job {
            program: "python3".into(),
            args: vec!["/tmp/facts/in_base.py".into(), step.into()],
            env: self.env.clone(),
            directory: "/tmp".into(),
            sandbox: Some(Sandbox { root: self.root.clone(), mounts, user: User::Root, network: Network::None }),
        };
        installer::run(&job, |_| ())?.map_err(|failure| PythonError::Failed { action: action.to_owned(), failure })?;
        Ok(serde_json::from_slice(&fs_err::read(facts.join("answer.json"))?).map_err(io::Error::from)?)
    }
}
