//! Running `pip download` in the user's environment, so that their index, proxy and logins apply.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Output;
use std::time::Duration;

use super::target::Target;
use super::{FileName, PipError, hash_of, without_secrets};
use crate::digest::Algorithm;
use crate::report::{Progress, Unit};
use crate::sandbox::start_tied;
use crate::source::{Fetcher, PipFile};
use crate::store::StoreError;

const RUN_PIP: &str = include_str!("run_pip.py");
/// What `run_pip.py` exits with when there is no pip.
const NO_PIP: i32 = 77;
/// And when pip is too old, or lacks a part that is to be replaced.
const UNFIT_PIP: i32 = 78;
const ONLY_WHEELS: &str = "--only-binary=:all:";
const SHOWN_LINES: usize = 20;

pub(super) struct Pip<'a> {
    pub fetcher: &'a Fetcher<'a>,
    pub target: &'a Target,
    /// An empty directory, which receives the files.
    pub directory: &'a Path,
    /// What is known of a base, as `run_pip.py` describes. With none, only wheels are taken.
    pub facts: Option<&'a Path>,
}

/// What a run of pip left.
pub(super) enum Saved {
    All(Vec<PathBuf>),
    /// It stopped at this source archive, whose metadata is not among the facts.
    Archive(PathBuf),
}

impl Saved {
    pub fn into_paths(self) -> Vec<PathBuf> {
        match self {
            Self::All(paths) => paths,
            Self::Archive(path) => vec![path],
        }
    }
}

impl Pip<'_> {
    /// The files that satisfy the requirements.
    pub fn resolve(&self, requirements: &[String], dependencies: bool) -> Result<Saved, PipError> {
        let mut arguments: Vec<OsString> = platform_options(self.target.platform_tags());
        let (kinds, hint) = match self.facts {
            Some(_) => ("--prefer-binary", "check the names and the versions, and that pip reaches its index"),
            None => (
                ONLY_WHEELS,
                "only wheels serve here; check the names, the versions and the Python, and that pip reaches its index",
            ),
        };
        arguments.extend((!dependencies).then(|| "--no-deps".into()));
        arguments.extend([kinds.into(), "--".into()]);
        arguments.extend(requirements.iter().map(OsString::from));
        self.download(&format!("{} for {}", requirements.join(", "), self.target), arguments, hint)
    }

    /// The pinned file, checked. Its own platforms and its hash keep pip from choosing a sibling.
    pub fn get(&self, package: &PipFile) -> Result<PathBuf, PipError> {
        let name = FileName::parse(&package.file)?;
        // pip takes hashes from a file only.
        let list = self.directory.join("requirements.txt");
        let line = format!("{}=={} --hash={}\n", name.project(), name.version, package.hash);
        fs_err::write(&list, line).map_err(StoreError::from)?;
        let mut arguments = platform_options(name.platforms.iter().flat_map(|platforms| platforms.split('.')));
        let kind = if name.platforms.is_some() { ONLY_WHEELS } else { "--no-binary=:all:" };
        arguments.extend([kind.into(), "--no-deps".into(), "--requirement".into(), list.into()]);
        let hint = "check that pip reaches its index; if the index has dropped the file, run `forge update`";
        let saved = self.download(&package.file, arguments, hint).map_err(|error| as_mismatch(error, package))?;
        let nothing = || PipError::Failed { wanted: package.file.clone(), output: "  it saved no file".into(), hint };
        let path = saved.into_paths().into_iter().next().ok_or_else(nothing)?;
        let found = hash_of(&path, package.hash.algorithm())?;
        if found != package.hash {
            return Err(PipError::Mismatch { file: package.file.clone(), expected: package.hash.clone(), found });
        }
        Ok(path)
    }

    fn download(&self, wanted: &str, particular: Vec<OsString>, hint: &'static str) -> Result<Saved, PipError> {
        if self.fetcher.net.is_offline() {
            return Err(PipError::Offline(wanted.to_owned()));
        }
        // On Windows, `python3` is usually a stub that opens the app store.
        let names = if cfg!(windows) { ["python", "python3"] } else { ["python3", "python"] };
        let python = names.iter().find_map(|name| self.fetcher.env.which(name)).ok_or(PipError::NoPython)?;
        let (files, archives) = (self.directory.join("files"), self.directory.join("archives"));
        let temporary = self.directory.join("tmp");
        [&files, &archives, &temporary].into_iter().try_for_each(fs_err::create_dir).map_err(StoreError::from)?;

        let mut arguments = Vec::from(["-c", RUN_PIP, &self.target.markers()].map(OsString::from));
        arguments.extend([self.facts.unwrap_or(self.directory), &archives].map(OsString::from));
        arguments.extend(["download", "--progress-bar=off", "--no-input"].map(OsString::from));
        arguments.extend(["--no-color".into(), "--disable-pip-version-check".into()]);
        arguments.extend(self.target.interpreter_options().map(OsString::from));
        arguments.extend(["--dest".into(), files.clone().into()]);
        arguments.extend(particular);
        // Nothing is installed, so a rule that pip needs a virtual environment has no point here.
        let command = duct::cmd(&python, arguments)
            .env("PIP_REQUIRE_VIRTUALENV", "0")
            .env("PYTHONUTF8", "1")
            .env("TMPDIR", &temporary);
        let command = command.full_env(self.fetcher.env.iter()).stdin_null().stderr_to_stdout().stdout_capture();

        let python = python.display().to_string();
        let progress = self.fetcher.reporter.start("Fetching", wanted, Unit::Bytes);
        let ran = run_watching(&command.unchecked(), &temporary, &*progress);
        let ran = ran.map_err(|error| PipError::Start { python: python.clone(), error })?;
        match (ran.status.code(), paths_in(&archives)?.pop()) {
            (_, Some(archive)) => Ok(Saved::Archive(archive)),
            (Some(0), _) => Ok(Saved::All(paths_in(&files)?)),
            (Some(NO_PIP), _) => Err(PipError::NoPip(python)),
            (Some(UNFIT_PIP), _) => Err(PipError::UnfitPip { python, why: last_lines(&ran.stdout).trim().to_owned() }),
            _ => Err(PipError::Failed { wanted: wanted.to_owned(), output: last_lines(&ran.stdout), hint }),
        }
    }
}

/// pip has no progress for a program to read in every version, but it downloads into `temporary`.
fn run_watching(command: &duct::Expression, temporary: &Path, progress: &dyn Progress) -> io::Result<Output> {
    let (pip, mut reported) = (start_tied(command)?, 0);
    while pip.wait_timeout(Duration::from_millis(200))?.is_none() {
        let files = walkdir::WalkDir::new(temporary).min_depth(2).max_depth(2).into_iter().flatten();
        let size: u64 = files.filter_map(|file| file.metadata().ok()).map(|metadata| metadata.len()).sum();
        progress.advance(size.saturating_sub(reported));
        reported = reported.max(size);
    }
    pip.into_output()
}

fn paths_in(directory: &Path) -> Result<Vec<PathBuf>, StoreError> {
    fs_err::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect()
}

fn platform_options(tags: impl IntoIterator<Item = impl std::fmt::Display>) -> Vec<OsString> {
    tags.into_iter().map(|tag| format!("--platform={tag}").into()).collect()
}

fn last_lines(output: &[u8]) -> String {
    let text = String::from_utf8_lossy(output);
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let shown = lines[lines.len().saturating_sub(SHOWN_LINES)..].iter();
    shown.map(|line| format!("  {}", without_secrets(line))).collect::<Vec<_>>().join("\n")
}

/// pip refuses a file with another hash, in words about a requirements file that the user never
/// wrote. They end in `Got HASH`.
fn as_mismatch(error: PipError, package: &PipFile) -> PipError {
    let PipError::Failed { output, .. } = &error else { return error };
    match output.lines().find_map(|line| Algorithm::Sha256.parse(line.trim().strip_prefix("Got ")?).ok()) {
        Some(found) => PipError::Mismatch { file: package.file.clone(), expected: package.hash.clone(), found },
        None => error,
    }
}
