//! A checkout that `--source` puts in place of a recipe's first source, and which of its files count.

use std::path::{Path, PathBuf};

use git2::Repository;

use crate::tree::TreePath;

const SUBMODULE: u32 = 0o160_000;
/// What clangd and file managers leave beside the sources.
const TOOLS_FILES: [&str; 4] = [".cache", ".clangd", "compile_commands.json", ".DS_Store"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WorkingCopy {
    /// The recipe whose source it replaces.
    pub recipe: String,
    /// Absolute, with no symlinks.
    pub directory: PathBuf,
    /// The project's directory for `compile_commands.json`, and the headers that it names.
    pub notes: PathBuf,
    /// With a new one, no earlier result or build directory is used.
    pub generation: String,
}

impl WorkingCopy {
    /// For keys.
    pub fn identify(&self) -> String {
        format!("the checkout {} ({})", self.directory.display(), self.generation)
    }

    pub fn compile_commands(&self) -> PathBuf {
        self.notes.join("compile_commands.json")
    }
}

/// Whether an editor or a build made this. Each new file would otherwise configure the build again.
pub(super) fn is_litter(entry: &ignore::DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    let is_swap = name.starts_with('.') && [".swp", ".swo"].iter().any(|end| name.ends_with(end));
    let is_backup = name.ends_with('~') || name.starts_with(".#") || (name.starts_with('#') && name.ends_with('#'));
    // A source directory that was configured in place has the cache too.
    let has = |file| entry.path().join(file).exists();
    let is_build =
        || entry.file_type().is_some_and(|kind| kind.is_dir()) && has("CMakeCache.txt") && !has("CMakeLists.txt");
    is_swap || is_backup || TOOLS_FILES.contains(&&*name) || is_build()
}

/// The files below `directory` that git tracks, with those of submodules. No ignore rule holds for them.
pub(super) fn tracked(directory: &Path) -> Vec<TreePath> {
    let in_index = || {
        crate::source::git::initialize().ok()?;
        let repository = Repository::discover(dunce::simplified(directory)).ok()?;
        let top = fs_err::canonicalize(repository.workdir()?).ok()?;
        let inside = TreePath::from_native(directory.strip_prefix(top).ok()?).ok()?;
        let mut paths = Vec::new();
        for entry in repository.index().ok()?.iter() {
            let path = TreePath::from_bytes(&entry.path).ok().and_then(|path| path.within(&inside));
            let Some(path) = path.filter(|path| !path.is_root()) else { continue };
            let place = || directory.join(path.as_str());
            if entry.mode != SUBMODULE {
                paths.push(path);
            } else if place().join(".git").exists() {
                paths.extend(tracked(&place()).iter().filter_map(|inner| path.join(inner).ok()));
            }
        }
        Some(paths)
    };
    in_index().unwrap_or_default()
}
