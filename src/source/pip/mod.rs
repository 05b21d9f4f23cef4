//! `pip` sources: wheels, chosen and downloaded by the user's own pip, and merged as unpacked.
//!
//! The choice is made for the recipe's Python version and the target platform, never for this
//! machine's. A pin names files and hashes but no index, so any index that has them will do.

mod client;
mod layout;
mod name;
mod newer;
mod origin;
mod pin;
mod placeholder;
mod root;
mod target;
#[cfg(test)]
mod tests;
mod uv;

use std::io;
use std::path::Path;

use super::Pinned;
use super::{Download, Fetcher};
use crate::archive::{self, ArchiveError};
use crate::digest::{Algorithm, Checksum, ChecksumReader, Fields};
use crate::document::Diagnostic;
use crate::net::{NetError, public_url};
use crate::parallel;
use crate::platform::Platform;
use crate::report::errors;
use crate::store::{Import, StoreError, StoredTree};
use crate::tree::{Tree, TreePath};
use client::Pip;
use name::FileName;
pub use origin::PipSource;
pub use pin::{PipFile, PipPin};
pub use root::{Choice, Chooser, fetch_files, root_question};
pub use target::Libc;
use target::Target;

/// How many wheels are handled at once. Each pip is a Python process of about 80 MB.
const WIDTH: usize = 4;

/// What pip says before a requirement that no index satisfies.
const NOT_FOUND: &str = "No matching distribution found for ";
const OWN_INDEX: &str = "some makers keep their wheels on an index of their own, as NVIDIA does TensorRT's";

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum PipError {
        #[error("`pip` sources need Python, and there is no python3 on PATH")]
        #[hint("install Python 3 and pip, as with `apt install python3-pip`")]
        NoPython,
        #[error("{0} has no pip")]
        #[hint("install it, as with `apt install python3-pip` or `python3 -m ensurepip`")]
        NoPip(String),
        #[error("pinning {0} needs pip, and no Python on PATH has one; with uv alone, forge only fetches pinned files")]
        #[hint("run `uv run --no-project --with pip forge lock`, where pip uses its own index settings")]
        OnlyUv(String),
        #[error("no Python on PATH has pip, and uv could not provide one to get {file}:\n  {error}")]
        #[hint("install pip, or name your index in UV_DEFAULT_INDEX, which forge can ask with no Python")]
        NoPipFromUv { file: String, error: io::Error },
        #[error("forge cannot drive the pip of {python}: {why}")]
        #[hint("put another first on PATH, as with `python3 -m venv v && v/bin/pip install pip==26.3.1`")]
        UnfitPip { python: String, why: String },
        #[error("cannot run {python}: {error}")]
        #[hint("check that it is a working Python")]
        Start { python: String, error: io::Error },
        #[error("pip is needed to get {0}, and forge is offline")]
        #[hint("run the command once without --offline")]
        Offline(String),
        #[error("pip could not get {wanted}:\n{output}")]
        #[hints(failure_hints(hint, output))]
        Failed { wanted: String, output: String, hint: &'static str },
        #[error("pip's indexes have no wheel of {wanted}, only a source archive or a placeholder")]
        #[hints(hints)]
        SourceOnly { wanted: String, hints: Vec<String> },
        #[error("no index in uv's settings has {file}{asked}")]
        #[hints([
            format!("{OWN_INDEX}; add such an index with UV_INDEX"),
            "if the index has dropped the file, run `forge update`".to_owned(),
        ])]
        NotListed { file: String, asked: String },
        #[error("`{0}` is not a requirement on a package by name")]
        #[hint(
            "write one such as `ninja==1.13.0`; a wheel's address is a `url` source, and pip's options belong in \
             pip's own configuration"
        )]
        BadRequirement(String),
        #[error("`{0}` is not a version of Python 3")]
        #[hint("write one such as `python = \"3.12\"`")]
        BadPython(String),
        #[error("forge knows no wheels for {0}")]
        #[hint("name the wheel in a `url` source")]
        Unsupported(Platform),
        #[error("`{0}` is not a wheel's name")]
        #[hint("`pip` sources take wheels only; `forge update` writes the pin afresh")]
        NotAWheel(String),
        #[error("`{0}` is not the name of a wheel or of a source archive")]
        #[hint("`forge update` writes the pin afresh; a `url` source takes a file of any name")]
        NotAPackage(String),
        #[error("{file} does not match lockfile.toml\n  expected: {expected}\n     found: {found}")]
        #[hint("if the index replaced the file on purpose, run `forge update` with the recipe's name")]
        Mismatch { file: String, expected: Checksum, found: Checksum },
        #[error("{first} and {second} both have `{path}`, and differ there")]
        #[hint("give each its own [[source]], with `dependencies = false`, and `exclude` the path from one")]
        Clash { path: TreePath, first: String, second: String },
        #[error(transparent)]
        Archive(#[from] ArchiveError),
        #[error(transparent)]
        Net(#[from] NetError),
        #[error(transparent)]
        Settings(#[from] Diagnostic),
        #[error(transparent)]
        Store(#[from] StoreError),
    }
);

impl PipError {
    fn is_for_want_of_pip(&self) -> bool {
        matches!(self, Self::NoPython | Self::NoPip(_) | Self::UnfitPip { .. } | Self::Start { .. })
    }
}

fn failure_hints(first: &str, output: &str) -> Vec<String> {
    [first.to_owned()].into_iter().chain(output.contains(NOT_FOUND).then(own_index_hint)).collect()
}

fn own_index_hint() -> String {
    format!("{OWN_INDEX}; add such an index with PIP_EXTRA_INDEX_URL")
}

/// What the lockfile is asked for.
pub fn request(source: &PipSource, platform: Platform) -> Fields {
    unanswered(source, platform).request()
}

/// Has pip resolve and download the requirements, and keeps the wheels' files for [`fetch`].
pub fn pin(fetcher: &Fetcher, source: &PipSource, platform: Platform) -> Result<PipPin, PipError> {
    let pin = unanswered(source, platform);
    check_requirements(&pin.requirements)?;
    let target = Target::new(&pin.python, platform)?;
    let directory = fetcher.store.scratch()?;
    let paths = {
        let _slot = fetcher.net.slot();
        let pip = Pip { fetcher, target: &target, directory: directory.path(), facts: None };
        pip.resolve(&pin.requirements, pin.dependencies)?.into_paths()
    };
    let mut packages = parallel::try_map(&paths, WIDTH, |path| {
        let package = pinned_file(path)?;
        FileName::of_wheel(&package.file)?;
        let import = fetcher.store.import()?;
        let tree = archive::unpack_file(&import, path, &package.file)?.tree;
        fetcher.file(&download(&package), &import.commit(tree)?)?;
        Ok::<_, PipError>(package)
    })?;
    packages.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(PipPin { packages, ..pin })
}

/// The pinned wheels, merged. pip is started only for those that no store or cache has.
pub fn fetch(fetcher: &Fetcher, pin: &PipPin) -> Result<StoredTree, PipError> {
    let target = Target::new(&pin.python, pin.platform)?;
    let trees = parallel::try_map(&pin.packages, WIDTH, |package| {
        fetcher.download(&download(package), |import| fetch_wheel(fetcher, import, &target, package))
    })?;
    layout::merge(fetcher.store, pin.packages.iter().zip(&trees))
}

fn fetch_wheel(fetcher: &Fetcher, import: &Import, target: &Target, package: &PipFile) -> Result<Tree, PipError> {
    let directory = fetcher.store.scratch()?;
    let path = Pip { fetcher, target, directory: directory.path(), facts: None }.get(package)?;
    Ok(archive::unpack_file(import, &path, &package.file)?.tree)
}

fn unanswered(source: &PipSource, platform: Platform) -> PipPin {
    let mut requirements = source.requirements.clone();
    requirements.sort();
    requirements.dedup();
    PipPin {
        requirements,
        python: source.python.clone(),
        platform,
        dependencies: source.dependencies,
        root: None,
        packages: vec![],
        tools: vec![],
    }
}

fn download(package: &PipFile) -> Download {
    let fields = Fields::default().with("wheel", &package.file).with("hash", &package.hash);
    Download { name: package.file.clone(), fields, redistributable: true }
}

/// The pin of a file that pip has saved.
fn pinned_file(path: &Path) -> Result<PipFile, PipError> {
    let file = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let parsed = FileName::parse(&file)?;
    let (name, version) = (parsed.project(), parsed.version.to_owned());
    Ok(PipFile { name, version, hash: hash_of(path, Algorithm::Sha256)?, file, builds: None })
}

fn hash_of(path: &Path, algorithm: Algorithm) -> Result<Checksum, StoreError> {
    let file = io::BufReader::with_capacity(256 << 10, fs_err::File::open(path)?);
    Ok(ChecksumReader::new(file, [algorithm]).finish()?.remove(0))
}

fn check_requirements(requirements: &[String]) -> Result<(), PipError> {
    requirements.iter().try_for_each(|requirement| check_requirement(requirement))
}

/// Refuses what pip would take for an option, a path or a URL. It would run such a package's
/// code, and no pin could find the package again.
pub fn check_requirement(requirement: &str) -> Result<(), PipError> {
    let package = requirement.split([';', '[']).next().unwrap_or_default().trim().to_ascii_lowercase();
    let archives = [".whl", ".zip", ".tar", ".gz", ".tgz", ".bz2", ".tbz", ".xz", ".txz", ".lz", ".tlz", ".lzma"];
    let by_name = requirement.starts_with(|first: char| first.is_ascii_alphanumeric())
        && !requirement.contains(['@', '/', '\\', ':'])
        && !requirement.contains(char::is_control)
        && !archives.iter().any(|ending| package.ends_with(ending));
    if by_name { Ok(()) } else { Err(PipError::BadRequirement(without_secrets(requirement))) }
}

/// `text` with each URL in it made public.
fn without_secrets(text: &str) -> String {
    text.split(' ').map(public_url).collect::<Vec<_>>().join(" ")
}
