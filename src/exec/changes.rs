//! Seeing what a build does to its prefix, even where it writes the bytes that were there.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::setup::JobSetup;
use super::{ExecError, LocalExecutor};
use crate::action::Action;
use crate::sandbox::{Mount, Overlay};
use crate::store::{Import, Sharing, StoreError, make_for_job, marks_of_change};
use crate::tree::{Entry, Tree, TreePath};

/// In the build's directory: the marks that the copies of its needs began with.
const MARKS: &str = "marks.json";
/// The coarsest clock of a file system.
const LONGEST_TICK: Duration = Duration::from_secs(3);

type Marks = BTreeMap<TreePath, Option<(Duration, u64, u32)>>;

pub(super) enum Changes {
    Overlay(Overlay),
    /// A copy of the needs, in a build's directory.
    Copy {
        prefix: PathBuf,
        directory: PathBuf,
    },
}

impl Changes {
    /// Lays `needs` out at the job's prefix. A `resumed` build finds it as it was left.
    pub fn watch(
        local: &LocalExecutor,
        setup: &mut JobSetup,
        action: &Action,
        import: &Import,
        needs: &Tree,
        resumed: bool,
    ) -> Result<Self, ExecError> {
        if !needs.is_empty() && local.namespaces.allow_overlays(&local.store) {
            let (overlay, view) =
                (Overlay::new(&setup.directory.join("layer"))?, local.namespaces.view(import, needs)?);
            setup.mount(Mount::View { view, overlay: Some(overlay.clone()), to: setup.prefix.clone().into() });
            return Ok(Self::Overlay(overlay));
        }
        let (prefix, directory) = (setup.own_prefix(), setup.directory.clone());
        if !resumed {
            // A kept directory may have them still.
            if !prefix.exists() {
                make_for_job(&prefix)?;
                import.place(needs, &prefix, Sharing::WritableCopies)?;
            }
            if !action.inputs.build_only.is_empty() {
                save_marks(&marks(&prefix, needs), &directory.join(MARKS))?;
            }
        }
        Ok(Self::Copy { prefix, directory })
    }

    /// Holds all that the build wrote.
    pub fn directory(&self) -> &Path {
        match self {
            Self::Overlay(overlay) => overlay.changes(),
            Self::Copy { prefix, .. } => prefix,
        }
    }

    /// Whether the way to the prefix is still of real directories. A link would lead forge elsewhere.
    pub fn is_in_place(&self, top: &Path) -> bool {
        let mut way = self.directory().ancestors().take_while(|path| *path != top);
        way.all(|path| path.symlink_metadata().is_ok_and(|found| found.is_dir()))
    }

    /// The prefix as the build has left it, needs and all.
    pub fn import(&self, import: &Import, needs: &Tree) -> Result<Tree, StoreError> {
        match self {
            Self::Overlay(overlay) => overlay.over(needs, import),
            Self::Copy { prefix, .. } => import.add_directory(prefix),
        }
    }

    /// The files and links of `needs` that the build wrote to or replaced. It must have build-only needs.
    pub fn touched<'a>(&self, needs: &'a Tree) -> io::Result<BTreeSet<&'a TreePath>> {
        let paths = needs.iter().filter(|(_, entry)| **entry != Entry::Directory).map(|(path, _)| path);
        Ok(match self {
            Self::Overlay(overlay) => {
                paths.filter(|path| overlay.changes().join(path.as_str()).symlink_metadata().is_ok()).collect()
            }
            Self::Copy { prefix, directory } => {
                let before: Marks = serde_json::from_slice(&fs_err::read(directory.join(MARKS))?)?;
                let now = marks(prefix, needs);
                paths.filter(|path| before.get(*path) != now.get(*path)).collect()
            }
        })
    }
}

fn marks(prefix: &Path, needs: &Tree) -> Marks {
    let files = needs.iter().filter(|(_, entry)| **entry != Entry::Directory);
    files.map(|(path, _)| (path.clone(), mark_of(&prefix.join(path.as_str())))).collect()
}

fn mark_of(path: &Path) -> Option<(Duration, u64, u32)> {
    marks_of_change(path, &path.symlink_metadata().ok()?)
}

/// Returns once the file system's clock has moved on, so that any later write shows.
fn save_marks(marks: &Marks, path: &Path) -> io::Result<()> {
    let (latest, started) = (marks.values().flatten().map(|(changed, ..)| *changed).max(), Instant::now());
    let json = serde_json::to_vec(marks)?;
    loop {
        fs_err::write(path, &json)?;
        if mark_of(path).is_none_or(|(changed, ..)| Some(changed) > latest) || started.elapsed() > LONGEST_TICK {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}
