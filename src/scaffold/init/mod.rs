//! The files that have CMake run forge: `forge.cmake`, and presets that name it.

mod json;
mod presets;

use std::io;
use std::path::{Path, PathBuf};

pub use presets::Preset;

use crate::report::{Reporter, errors, message};
use crate::store::{hand_over, optional};

const TOOLCHAIN: &str = "forge.cmake";
const PRESETS: &str = "CMakePresets.json";
/// Projects keep their copies, so all that may change is in what forge writes when CMake runs.
const TEMPLATE: &str = include_str!("forge.cmake");

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum InitError {
        #[error("{} exists, and forge did not write it", .0.display())]
        #[hint("rename it, or replace it with --force")]
        Foreign(PathBuf),
        #[error("{} is not a file of CMake presets: {why}", path.display())]
        #[hint("`cmake --list-presets` checks it")]
        Invalid { path: PathBuf, why: String },
        #[error("there is a preset `{0}` already, with other settings")]
        #[hint("edit it, or name a new one with --preset")]
        Taken(String),
        #[error("{PRESETS} has no configure preset `{0}` to inherit from")]
        #[hint("`cmake --list-presets` shows them")]
        NoParent(String),
        #[error("a preset cannot hold `{0}`, which CMake would split or expand")]
        #[hint("leave out `;`, `$` and brackets; an option's value can be set in forge.toml instead")]
        Unwritable(String),
        #[error(transparent)]
        Io(#[from] io::Error),
    }
);

/// The new texts, none of which is written until all is known to be sound.
pub struct Setup {
    directory: PathBuf,
    toolchain: Option<String>,
    is_edited: bool,
    presets: presets::Added,
    name: String,
}

impl Setup {
    pub fn prepare(directory: &Path, preset: &Preset, replaces: bool) -> Result<Self, InitError> {
        let path = directory.join(TOOLCHAIN);
        let old = optional(fs_err::read(&path))?.map(|bytes| String::from_utf8_lossy(&bytes).replace('\r', ""));
        let (start, end) = TEMPLATE.split_once("@RECIPE@").unwrap_or_default();
        // Another preset may have put another recipe there.
        let recipe_in =
            |text: &str| text.trim_start_matches('\u{feff}').strip_prefix(start)?.strip_suffix(end).map(str::to_owned);
        let is_edited = old.as_ref().is_some_and(|old| recipe_in(old).is_none_or(|name| name.contains('\n')));
        if !replaces && old.as_ref().is_some_and(|old| !old.contains("FORGE_RECIPE")) {
            return Err(InitError::Foreign(path));
        }
        let toolchain = (old.is_none() || (is_edited && replaces)).then(|| format!("{start}{}{end}", preset.recipe));
        let presets = presets::add(directory, preset)?;
        Ok(Self { directory: directory.to_owned(), toolchain, is_edited, presets, name: preset.name.clone() })
    }

    /// Gives the arguments for `cmake --build`.
    pub fn write(self, reporter: &dyn Reporter) -> Result<String, InitError> {
        let write = |name: &str, text: &str| {
            let path = self.directory.join(name);
            fs_err::write(&path, text).map(|()| hand_over(&path))
        };
        match &self.toolchain {
            Some(text) => write(TOOLCHAIN, text).map(|()| reporter.status("Adding", TOOLCHAIN))?,
            None if self.is_edited => reporter.warn(
                &message!("{TOOLCHAIN} differs from the one that this forge writes, and stays as it is")
                    .hint("--force replaces it"),
            ),
            None => reporter.status("Keeping", TOOLCHAIN),
        }
        match &self.presets.text {
            Some(text) => {
                write(PRESETS, text)?;
                reporter.status("Adding", &format!("the preset `{}` to {PRESETS}", self.name));
            }
            None => reporter.status("Keeping", &format!("the preset `{}`", self.name)),
        }
        for setting in &self.presets.unasked {
            let warning = message!("the preset `{}` also sets {setting}", self.name);
            reporter.warn(&warning.hint("edit it, or name a new one with --preset"));
        }
        let name = shlex::try_quote(&self.name).unwrap_or_default();
        Ok(if self.presets.has_build_preset { format!("--preset {name}") } else { format!("build/{name}") })
    }
}
