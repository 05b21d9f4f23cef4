//! Bundles: the part of a prefix that a program needs in order to run, with no forge and no store.
//!
//! A bundle keeps the prefix's layout, so the run paths in its files hold and none is rewritten.
//! Windows has no run paths, so there the libraries move to the program.

mod archive;
mod install;
mod licences;
mod select;
mod suppliers;
mod windows;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

pub use archive::check_output;
pub use install::{Installation, install_runtime};
use select::Selection;
use suppliers::Supplier;
pub(super) use suppliers::{SUPPLIERS, describe_suppliers};

use super::replace::{Kind, Replacement, key_of_path, settle_path};
use super::{MANIFEST, PrefixError};
use crate::assembly::{AssemblyError, merge_members, patched_for};
use crate::document::Diagnostic;
use crate::engine::{EngineError, Report, Services};
use crate::inspect::{DllOrigin, InspectError, loader};
use crate::plan::Plan;
use crate::platform::Os;
use crate::recipe::{Globs, Recipe};
use crate::relocate::{RelocateError, is_tied_to_prefix};
use crate::report::{errors, message};
use crate::store::{Sharing, Store, StoreError};
use crate::tree::{Tree, TreeError, TreePath};

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum BundleError {
        #[error("the prefix of `{0}` has no `bin/{0}`")]
        #[hint("name what to bundle with --program, or with `programs` in [bundle]")]
        NoProgram(String),
        #[error("`{0}` matches nothing in the prefix")]
        #[hint("name paths from the top of the prefix, such as `bin/NAME`")]
        NoMatch(String),
        #[error("the bundle would have no file")]
        #[hint("leave out less with --exclude, and with `exclude` in [bundle]")]
        Empty,
        #[error("{} exists, and is not a bundle that forge made", .0.display())]
        #[hint("give --output a new path")]
        NotOurs(PathBuf),
        #[error("`{}` and `{}` differ, and on Windows both would be `{place}`", paths[0], paths[1])]
        #[hint("leave one out with --exclude")]
        Clash { paths: [TreePath; 2], place: TreePath },
        #[error("{} is named like a {ending} archive, which forge does not write", path.display())]
        #[hint("name it NAME.tar.gz, NAME.tar.zst, NAME.tar or NAME.zip, or leave out the ending to get a directory")]
        UnknownArchive { path: PathBuf, ending: String },
        #[error("could not write {}", path.display())]
        Archive { path: PathBuf, source: io::Error },
        #[error(transparent)]
        Glob(#[from] globset::Error),
        #[error(transparent)]
        Invalid(#[from] Diagnostic),
        #[error(transparent)]
        Engine(#[from] EngineError),
        #[error(transparent)]
        Assembly(#[from] AssemblyError),
        #[error(transparent)]
        Inspect(#[from] InspectError),
        #[error(transparent)]
        Prefix(#[from] PrefixError),
        #[error(transparent)]
        Relocate(#[from] RelocateError),
        #[error(transparent)]
        Store(#[from] StoreError),
        #[error(transparent)]
        Tree(#[from] TreeError),
    }
);

/// Globs from the command line. `programs` replace the recipe's, and the others add to its.
#[derive(Default)]
pub struct Wishes {
    pub programs: Vec<String>,
    pub files: Vec<String>,
    pub exclude: Globs,
}

impl Wishes {
    fn excludes(&self, path: &TreePath, root: &Recipe) -> bool {
        self.exclude.matches(path) || root.bundle.exclude.matches(path)
    }
}

pub struct Bundle {
    pub tree: Tree,
    /// What it starts from, by their paths in the prefix.
    pub programs: Vec<TreePath>,
    /// The recipes that its files come from, licences aside.
    pub recipes: BTreeSet<String>,
    /// The libraries that it has only because a binary names them, each with that binary, by their paths in the prefix.
    pub named: BTreeMap<TreePath, TreePath>,
    /// The libraries that it leaves to the machine, beyond the C and C++ runtimes and the driver.
    pub from_host: Vec<String>,
    /// The DLLs that it leaves to the machine, where it is known who supplies them.
    pub dlls: BTreeMap<DllOrigin, BTreeSet<String>>,
}

/// Chooses the bundle's files, and writes nothing.
pub fn bundle(services: &Services, plan: &Plan, report: &Report, wishes: &Wishes) -> Result<Bundle, BundleError> {
    let (store, members) = (&*services.store, report.members([&plan.root])?);
    let merged = merge_members(store, &report.prefix([&plan.root])?)?;
    let load = loader::check_outside(store, &merged, &super::sysroots(&members))?;
    let (suppliers, wanted) = (Supplier::all(&members), select::asked_for(&merged, &plan.root.recipe, wishes)?);
    let excluded = |path: &TreePath| wishes.excludes(path, &plan.root.recipe);
    let selection = select::select(store, &merged, &load, &suppliers, wanted, excluded)?;
    let mut tree = match plan.root.platform.os {
        Os::Windows => windows::beside_programs(&merged, &load, &selection)?,
        _ => select::in_place(&merged, &selection, excluded)?,
    };
    if tree.files().next().is_none() {
        return Err(BundleError::Empty);
    }
    let unlicensed = licences::add(&mut tree, &merged, &load, &suppliers, &selection, excluded)?;
    if plan.root.platform.os == Os::Windows {
        tree = crate::tree::for_windows(&tree)?;
    }
    unlicensed.inspect(|warning| services.reporter.warn(warning));

    let load = loader::check(store, &tree)?;
    load.problems().iter().for_each(|problem| services.reporter.warn(&message!("in the bundle, {problem}")));
    let from_host = load.unexpected_from_host().into_keys().map(str::to_owned).collect();
    let Selection { programs, named, recipes, .. } = selection;
    Ok(Bundle { tree, programs, recipes, named, from_host, dlls: load.dlls_from_host() })
}

/// Writes `tree` to `output`: an archive if it is named like one, and otherwise a directory. Gives its whole path.
pub fn write_bundle(services: &Services, tree: &Tree, output: &Path) -> Result<PathBuf, BundleError> {
    let (store, path) = (&*services.store, PathBuf::from(settle_path(output)?));
    let format = archive::Format::of(&path);
    let mut tied = Vec::new();
    for (path, file) in tree.files() {
        tied.extend(is_tied_to_prefix(store, path, file)?.then_some(path.as_str()));
    }
    if !tied.is_empty() {
        let effect =
            if format.is_some() { "will not find it once unpacked" } else { "will not find it if the bundle moves" };
        services
            .reporter
            .warn(&message!("these files have their prefix written in them, and {effect}: {}", tied.join(", ")));
    }
    match format {
        Some(format) => {
            format.write(store, tree, &path).map_err(|source| BundleError::Archive { path: path.clone(), source })?
        }
        None => write_directory(store, tree, &path)?,
    }
    Ok(path)
}

fn write_directory(store: &Store, tree: &Tree, path: &Path) -> Result<(), BundleError> {
    let _writer = store.lock(key_of_path(path), || ())?;
    let replacement = match Replacement::begin(Kind::Bundle, path) {
        Err(PrefixError::NotOurs(path)) => return Err(BundleError::NotOurs(path)),
        begun => begun?,
    };
    let import = store.import()?;
    let patched = patched_for(&import, tree.clone(), path)?;
    let patched = import.commit(patched)?;
    // People sign, strip and edit a release, so its files are not the store's.
    store.place(&patched, replacement.path(), Sharing::WritableCopies, &|_| false)?;
    let finish = || {
        fs_err::create_dir_all(replacement.path().join("forge"))?;
        fs_err::write(replacement.path().join(MANIFEST), patched.to_manifest())?;
        replacement.commit()
    };
    Ok(finish()?)
}
