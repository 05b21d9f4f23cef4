//! Giving a project that CMake has just installed what it loads from a prefix.
//!
//! The installed files join the prefix's tree at [`OWN`], and a bundle's selection starts from them.
//! The chosen files keep the prefix's layout and their bytes. Only the project's own run paths change.

mod disk;
mod layout;
mod run_paths;
mod ties;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use disk::OnDisk;
use run_paths::OwnBinary;

use super::suppliers::{Described, SUPPLIERS};
use super::{Bundle, BundleError, Selection, licences, select, windows};
use crate::digest::TreeId;
use crate::inspect::InspectError;
use crate::inspect::loader::{self, Supply};
use crate::platform::{Os, real_path, with_slashes};
use crate::prefix::previous::Previous;
use crate::recipe::Globs;
use crate::relocate::{PREFIX, inside};
use crate::report::{Reporter, errors, message};
use crate::tree::{Tree, TreeError, TreePath};

/// No recipe has files there.
const OWN: &str = "forge/installed";

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum InstallError {
        #[error("the prefix {} is gone, or has changed since this project was built", .0.display())]
        #[hint("run `cmake --build` first")]
        Changed(PathBuf),
        #[error("{} lies in the prefix, which forge replaces as a whole", .0.display())]
        #[hint("give `cmake --install` another --prefix")]
        InPrefix(PathBuf),
        #[error("the project installs `{0}`, and needs another file of that name from the prefix")]
        #[hint("give forge_install_runtime another DESTINATION, or EXCLUDE the prefix's file")]
        Clash(TreePath),
        #[error("{} has no room for the run path `{run_path}`", path.display())]
        #[hint("install it with install(TARGETS), for which forge makes room")]
        NoRoom { path: PathBuf, run_path: String },
        #[error("the installed files would not load:{}", indented(.0))]
        #[hint("install each with install(TARGETS) and without CMAKE_SKIP_INSTALL_RPATH, or name it after ALLOW")]
        Unloadable(Vec<String>),
        #[error("`{binary}` needs the project's own {library}, which is not installed with it")]
        #[hint(
            "install the two in one component, or give `{binary}` an INSTALL_RPATH that leads to the library; \
                ALLOW in forge_install_runtime leaves a file unchecked"
        )]
        Apart { binary: TreePath, library: String },
        #[error("installed files still name the prefix:{}", indented(.0))]
        #[hint(
            "install binaries to relative destinations, and find data from the program's own path; \
                if a file does not need the path, name it after ALLOW in forge_install_runtime"
        )]
        Tied(Vec<String>),
        #[error(transparent)]
        Bundle(#[from] BundleError),
        #[error(transparent)]
        Inspect(#[from] InspectError),
        #[error(transparent)]
        Tree(#[from] TreeError),
        #[error(transparent)]
        Io(#[from] io::Error),
    }
);

fn indented(lines: &[String]) -> String {
    lines.iter().map(|line| format!("\n  {line}")).collect()
}

/// What CMake has installed, and the arguments of `forge_install_runtime`.
pub struct Installation {
    pub prefix: PathBuf,
    /// The id of the prefix's files when the project was configured.
    pub placed: TreeId,
    /// The install prefix, with any `DESTDIR`.
    pub top: PathBuf,
    pub installed: Vec<PathBuf>,
    /// The sonames of the shared libraries that the project builds.
    pub own_libraries: Vec<String>,
    /// Where in `top` the prefix's files go.
    pub destination: TreePath,
    pub has_symlinks: bool,
    pub files: Vec<String>,
    pub exclude: Globs,
    /// The files in `top` that are not checked.
    pub allow: Globs,
}

/// Gives what it added, by paths in the install prefix.
pub fn install_runtime(job: &Installation, reporter: &dyn Reporter) -> Result<Bundle, InstallError> {
    let is_as_built = |it: &Previous| it.composition.placed == job.placed;
    let prefix = Previous::read(&job.prefix).filter(is_as_built);
    let Previous { composition, mut tree, .. } = prefix.ok_or_else(|| InstallError::Changed(job.prefix.clone()))?;
    let spellings = [job.prefix.clone(), real_path(&job.prefix)?];
    if spellings.iter().any(|prefix| job.top.starts_with(prefix)) {
        return Err(InstallError::InPrefix(job.top.clone()));
    }
    let spellings = spellings.map(|path| with_slashes(&path.to_string_lossy()));
    let described: Vec<Described> =
        serde_json::from_slice(&fs_err::read(job.prefix.join(SUPPLIERS))?).map_err(io::Error::other)?;

    let (own_top, mut disk) = (TreePath::new(OWN)?, OnDisk::of(&tree, &job.prefix));
    let own = disk.add_installed(&job.top, &job.installed)?;
    tree.remove(&own_top.parent());
    tree.graft(&own_top, &own)?;
    let sysroot = composition.exports.compiler.as_ref().and_then(|it| TreePath::new(inside(&it.sysroot, PREFIX)?).ok());
    let mut load = loader::check_outside(&disk, &tree, sysroot.as_slice())?;
    let libraries = composition.exports.libraries.iter().filter_map(|directory| inside(directory, PREFIX));
    let binaries = OwnBinary::all(&job.top, &tree, &mut load, &spellings, &Vec::from_iter(libraries))?;
    binaries.iter().try_for_each(|binary| binary.check_company(job))?;

    let root = described.last();
    let excluded = |path: &TreePath| {
        path.within(&own_top).is_none()
            && (job.exclude.matches(path) || root.is_some_and(|it| it.exclude.matches(path)))
    };
    let own_binaries = Vec::from_iter(load.files.iter().filter_map(|file| file.path.within(&own_top)));
    let mut wanted = own_binaries.iter().map(|path| own_top.join(path)).collect::<Result<Vec<_>, _>>()?;
    // A component of headers or data gets nothing.
    let described = if wanted.is_empty() && job.files.is_empty() { &[] } else { &described[..] };
    for glob in described.last().into_iter().flat_map(|root| &root.files).chain(&job.files) {
        wanted.extend(select::matching_some(&tree, glob)?);
    }
    let trees = described.iter().map(|recipe| recipe.tree_in(&tree)).collect::<Result<Vec<_>, _>>()?;
    let suppliers = Vec::from_iter(described.iter().zip(&trees).map(|(recipe, tree)| recipe.supplier(tree)));
    let selection = select::select(&disk, &tree, &load, &suppliers, [Vec::new(), wanted], excluded)?;

    let is_windows = composition.platform.os == Os::Windows;
    let mut chosen = match select::in_place(&tree, &selection, excluded)? {
        _ if is_windows => windows::beside_programs(&tree, &load, &selection)?,
        linked if job.has_symlinks => linked,
        linked => layout::without_links(&tree, &load, &selection, &linked)?,
    };
    chosen.remove(&own_top.parent());
    licences::add(&mut chosen, &tree, &load, &suppliers, &selection, excluded)?.inspect(|it| reporter.warn(it));
    let homes = is_windows.then(|| BTreeSet::from_iter(own_binaries.iter().map(TreePath::parent)));
    let added = layout::at_destination(&chosen, &job.destination, homes)?;
    let added = disk.copy(&added, &own, &job.top)?;
    binaries.iter().try_for_each(|binary| binary.point_at(&job.top, &job.destination, &added))?;

    let mut whole = added.clone();
    whole.graft(&TreePath::ROOT, &own)?;
    let load = check_loading(&disk, &whole, &own, job, reporter)?;
    let paths = job.installed.iter().cloned().chain(added.files().map(|(path, _)| job.top.join(path.as_str())));
    let is_allowed = |path: &PathBuf| within(path, &job.top).is_some_and(|path| job.allow.matches(&path));
    ties::refuse(paths.filter(|path| !is_allowed(path)), &spellings)?;

    let from_host = load.unexpected_from_host().into_keys().map(str::to_owned).collect();
    let Selection { programs, mut named, recipes, .. } = selection;
    named.retain(|path, _| path.within(&own_top).is_none());
    Ok(Bundle { tree: added, programs, recipes, named, from_host, dlls: load.dlls_from_host() })
}

fn within(path: &Path, top: &Path) -> Option<TreePath> {
    TreePath::from_native(path.strip_prefix(top).ok()?).ok()
}

/// Fails if one of the project's `own` files misses a library that is there. The rest are warnings, as for a bundle.
fn check_loading(
    disk: &OnDisk,
    whole: &Tree,
    own: &Tree,
    job: &Installation,
    reporter: &dyn Reporter,
) -> Result<loader::LoadReport, InstallError> {
    // One level down, so that no library is taken to have `lib/` on its run path already.
    let (level, mut lowered) = (TreePath::new("installed")?, Tree::default());
    lowered.graft(&level, whole)?;
    let load = loader::check(disk, &lowered)?;
    let mut missed = Vec::new();
    for (file, need) in load.needs() {
        let Supply::Unreachable { from, .. } = &need.supply else { continue };
        let from = from.within(&level).filter(|from| own.get(from).is_some() && !job.allow.matches(from));
        let by = file.path.within(&level).filter(|by| Some(by) != from.as_ref());
        let by = by.map(|by| format!(" for `{by}`")).unwrap_or_default();
        missed.extend(from.map(|from| format!("`{from}` does not find {}{by}", need.name)));
    }
    if !missed.is_empty() {
        return Err(InstallError::Unloadable(missed));
    }
    let problems = loader::check(disk, &whole.subtree(&job.destination))?.problems();
    problems.iter().for_each(|problem| reporter.warn(&message!("once installed, {problem}")));
    Ok(load)
}
