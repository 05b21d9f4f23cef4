//! Running `pip download` in the user's environment, so that their index, proxy and logins apply.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::target::Target;
use super::{PipError, WheelName, without_secrets};
use crate::digest::Algorithm;
use crate::lockfile::{Pinned, PipFile, PipPin};
use crate::source::Fetcher;
use crate::store::StoreError;

const RUN_PIP: &str = include_str!("run_pip.py");
/// What `run_pip.py` exits with when there is no pip.
const NO_PIP: i32 = 77;
const SHOWN_LINES: usize = 20;

pub(super) struct Pip<'a> {
    pub fetcher: &'a Fetcher<'a>,
    pub target: &'a Target,
    /// An empty directory, which receives the wheels.
    pub directory: &'a Path,
}

impl Pip<'_> {
    /// The wheels that satisfy the pin's requirements.
    pub fn resolve(&self, pin: &PipPin) -> Result<Vec<PathBuf>, PipError> {
        let mut arguments: Vec<OsString> = platform_options(self.target.platform_tags());
        arguments.extend((!pin.dependencies).then(|| "--no-deps".into()));
        arguments.push("--".into());
        arguments.extend(pin.requirements.iter().map(OsString::from));
        let hint =
            "forge takes wheels only; check the names, the versions and `python`, and that pip reaches its index";
        self.download(&format!("{} with Python {}", pin.label(), pin.python), arguments, hint)
    }

    /// The pinned wheel. Its own platforms and its hash keep pip from choosing a sibling.
    pub fn get(&self, package: &PipFile) -> Result<PathBuf, PipError> {
        let wheel = WheelName::parse(&package.file)?;
        // pip takes hashes from a file only.
        let list = self.directory.join("requirements.txt");
        let line = format!("{}=={} --hash={}\n", wheel.project(), wheel.version, package.hash);
        fs_err::write(&list, line).map_err(StoreError::from)?;
        let mut arguments = platform_options(wheel.platforms.split('.'));
        arguments.extend(["--no-deps".into(), "--requirement".into(), list.into()]);
        let hint = "check that pip reaches its index; if the index has dropped the file, run `forge update`";
        let paths = self.download(&package.file, arguments, hint).map_err(|error| as_mismatch(error, package))?;
        let nothing = || PipError::Failed { wanted: package.file.clone(), output: "  it saved no file".into(), hint };
        paths.into_iter().next().ok_or_else(nothing)
    }

    fn download(&self, wanted: &str, particular: Vec<OsString>, hint: &'static str) -> Result<Vec<PathBuf>, PipError> {
        if self.fetcher.net.is_offline() {
            return Err(PipError::Offline(wanted.to_owned()));
        }
        // On Windows, `python3` is usually a stub that opens the app store.
        let names = if cfg!(windows) { ["python", "python3"] } else { ["python3", "python"] };
        let python = names.iter().find_map(|name| self.fetcher.env.which(name)).ok_or(PipError::NoPython)?;
        let wheels = self.directory.join("wheels");
        fs_err::create_dir(&wheels).map_err(StoreError::from)?;

        let markers = self.target.markers();
        let fixed = ["-c", RUN_PIP, &markers, "download", "--only-binary=:all:", "--progress-bar=off", "--no-input"];
        let mut arguments = Vec::from(fixed.map(OsString::from));
        arguments.extend(["--no-color".into(), "--disable-pip-version-check".into()]);
        arguments.extend(self.target.interpreter_options().map(OsString::from));
        arguments.extend(["--dest".into(), wheels.clone().into()]);
        arguments.extend(particular);
        // Nothing is installed, so a rule that pip needs a virtual environment has no point here.
        let command = duct::cmd(&python, arguments).env("PIP_REQUIRE_VIRTUALENV", "0").env("PYTHONUTF8", "1");
        let command = command.full_env(self.fetcher.env.iter()).stdin_null().stderr_to_stdout().stdout_capture();

        let python = python.display().to_string();
        let ran = command.unchecked().run().map_err(|error| PipError::Start { python: python.clone(), error })?;
        match ran.status.code() {
            Some(0) => {}
            Some(NO_PIP) => return Err(PipError::NoPip(python)),
            _ => return Err(PipError::Failed { wanted: wanted.to_owned(), output: last_lines(&ran.stdout), hint }),
        }
        let paths = fs_err::read_dir(&wheels).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        Ok(paths.map_err(StoreError::from)?)
    }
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
