//! Running `pip download` in the user's environment, so that their index, proxy and logins apply.

use std::cell::LazyCell;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Output;
use std::time::Duration;

use super::placeholder::Placeholder;
use super::target::Target;
use super::{FileName, NOT_FOUND, PipError, check_requirement, hash_of, uv, without_secrets};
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
const ONLY_ARCHIVES: &str = "--no-binary=:all:";
const SHOWN_LINES: usize = 20;

pub(super) struct Pip<'a> {
    pub fetcher: &'a Fetcher<'a>,
    pub target: &'a Target,
    /// An empty directory, which receives the files.
    pub directory: &'a Path,
    /// What is known of a base, as `run_pip.py` describes. With none, only wheels are taken.
    pub facts: Option<&'a Path>,
}

/// A program, and the arguments that make it a Python.
type Python = (PathBuf, &'static [&'static str]);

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
        let wanted = format!("{} for {}", requirements.join(", "), self.target);
        self.download(self.pythons(), &wanted, arguments, hint).map_err(|error| match error {
            PipError::NoPython | PipError::NoPip(_) if self.fetcher.env.which("uv").is_some() => {
                PipError::OnlyUv(wanted)
            }
            other => self.as_source_only(other),
        })
    }

    /// The names of the wheels that satisfy the requirements.
    pub fn choose(&self, requirements: &[String], dependencies: bool) -> Result<Vec<String>, PipError> {
        fs_err::write(self.facts.unwrap_or(self.directory).join("names-only"), "").map_err(StoreError::from)?;
        let paths = self.resolve(requirements, dependencies)?.into_paths();
        Ok(paths.iter().filter_map(|path| Some(path.file_name()?.to_string_lossy().into_owned())).collect())
    }

    /// The pinned file, checked. Its own platforms and its hash keep pip from choosing a sibling.
    pub fn get(&self, package: &PipFile) -> Result<PathBuf, PipError> {
        let name = FileName::parse(&package.file)?;
        // pip takes hashes from a file only.
        let list = self.directory.join("requirements.txt");
        let line = format!("{}=={} --hash={}\n", name.project(), name.version, package.hash);
        fs_err::write(&list, line).map_err(StoreError::from)?;
        let mut arguments = platform_options(name.platforms.iter().flat_map(|platforms| platforms.split('.')));
        let kind = if name.platforms.is_some() { ONLY_WHEELS } else { ONLY_ARCHIVES };
        arguments.extend([kind.into(), "--no-deps".into(), "--requirement".into(), list.into()]);
        let hint = "check that pip reaches its index; if the index has dropped the file, run `forge update`";
        let download = |pythons| self.download(pythons, &package.file, arguments.clone(), hint);
        let saved = match (download(self.pythons()), self.fetcher.env.which("uv")) {
            (Err(error), Some(uv)) if error.is_for_want_of_pip() => {
                if let Some(path) = uv::get(self.fetcher, package, self.directory)? {
                    return Ok(path);
                }
                download(vec![(uv, &uv::AS_PYTHON)]).map_err(|error| match error {
                    PipError::Start { error, .. } => PipError::NoPipFromUv { file: package.file.clone(), error },
                    other => other,
                })
            }
            (saved, _) => saved,
        };
        let saved = saved.map_err(|error| self.as_source_only(as_mismatch(error, package)))?;
        let nothing = || PipError::Failed { wanted: package.file.clone(), output: "  it saved no file".into(), hint };
        let path = saved.into_paths().into_iter().next().ok_or_else(nothing)?;
        let found = hash_of(&path, package.hash.algorithm())?;
        if found != package.hash {
            return Err(PipError::Mismatch { file: package.file.clone(), expected: package.hash.clone(), found });
        }
        Ok(path)
    }

    /// All of them, since the first may be that of an environment that uv made, which has no pip.
    fn pythons(&self) -> Vec<Python> {
        // On Windows, `python3` is usually a stub that opens the app store.
        let names = if cfg!(windows) { ["python", "python3"] } else { ["python3", "python"] };
        names.iter().flat_map(|name| self.fetcher.env.which_all(name)).map(|path| (path, &[][..])).collect()
    }

    /// Where pip found no wheel, it says no more than that it found nothing. So it is asked for a source archive.
    fn as_source_only(&self, error: PipError) -> PipError {
        let explained = || {
            let PipError::Failed { output, .. } = &error else { return None };
            let (_, rest) = output.split_once(NOT_FOUND)?;
            let wanted = rest.split([';', '\n']).next().map(str::trim).filter(|it| check_requirement(it).is_ok())?;
            let directory = self.fetcher.store.scratch().ok()?;
            let pip = Pip { directory: directory.path(), facts: None, ..*self };
            let arguments = [ONLY_ARCHIVES, "--no-deps", "--", wanted].map(OsString::from);
            let Saved::Archive(path) = pip.download(self.pythons(), wanted, arguments.into(), "").ok()? else {
                return None;
            };
            Some(Placeholder::of(self.fetcher.store, &path).refusal(&format!("{wanted} for {}", self.target)))
        };
        explained().unwrap_or(error)
    }

    /// With the first of `pythons` that can start pip.
    fn download(
        &self,
        pythons: Vec<Python>,
        wanted: &str,
        particular: Vec<OsString>,
        hint: &'static str,
    ) -> Result<Saved, PipError> {
        if self.fetcher.net.is_offline() {
            return Err(PipError::Offline(wanted.to_owned()));
        }
        let (files, archives) = (self.directory.join("files"), self.directory.join("archives"));
        let temporary = self.directory.join("tmp");
        [&files, &temporary].into_iter().try_for_each(fs_err::create_dir_all).map_err(StoreError::from)?;

        let mut arguments = Vec::from(["-c", RUN_PIP, &self.target.markers()].map(OsString::from));
        arguments.extend([self.facts.unwrap_or(self.directory), &archives].map(OsString::from));
        arguments.extend(["download", "--progress-bar=off", "--no-input"].map(OsString::from));
        arguments.extend(["--no-color".into(), "--disable-pip-version-check".into()]);
        arguments.extend(self.target.interpreter_options().map(OsString::from));
        arguments.extend(["--dest".into(), files.clone().into()]);
        arguments.extend(particular);

        let progress = LazyCell::new(|| self.fetcher.reporter.start("Fetching", wanted, Unit::Bytes));
        let mut first_refusal = None;
        for (python, first_arguments) in pythons {
            // Nothing is installed, so a rule that pip needs a virtual environment has no point here.
            let command = duct::cmd(&python, first_arguments.iter().map(OsString::from).chain(arguments.clone()))
                .env("PIP_REQUIRE_VIRTUALENV", "0")
                .env("PYTHONUTF8", "1")
                .env("TMPDIR", &temporary);
            let command = command.full_env(self.fetcher.env.iter()).stdin_null().stderr_to_stdout().stdout_capture();
            match run_watching(&command.unchecked(), &temporary, &**progress) {
                Ok(ran) if archives.exists() => {
                    return match (ran.status.success(), paths_in(&archives)?.pop()) {
                        (_, Some(archive)) => Ok(Saved::Archive(archive)),
                        (true, None) => Ok(Saved::All(paths_in(&files)?)),
                        _ => Err(PipError::Failed { wanted: wanted.to_owned(), output: last_lines(&ran.stdout), hint }),
                    };
                }
                unstarted => first_refusal = first_refusal.or(Some(refusal(&python, unstarted))),
            }
        }
        Err(first_refusal.unwrap_or(PipError::NoPython))
    }
}

/// Why a Python did not start pip.
fn refusal(python: &Path, ran: io::Result<Output>) -> PipError {
    let python = python.display().to_string();
    match ran.map(|ran| (ran.status.code(), last_lines(&ran.stdout).trim().to_owned())) {
        Ok((Some(NO_PIP), _)) => PipError::NoPip(python),
        Ok((Some(UNFIT_PIP), why)) => PipError::UnfitPip { python, why },
        Ok((_, output)) => PipError::Start { python, error: io::Error::other(output) },
        Err(error) => PipError::Start { python, error },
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
