//! A build's directory. It is named by the build's sources, inputs and options but not by its
//! commands, so a failed build can be resumed after its script is mended. It is removed on success.

use std::path::{Path, PathBuf};

use super::ccache::{self, CompilerCache};
use super::execute::build_of;
use super::ingredients::Ingredients;
use super::script::{self, JOBSERVER};
use super::step::source_fields;
use super::{Access, Attendance, BuildError, Builder, Exports, Scene, Stage, Step};
use crate::digest::Key;
use crate::sandbox::{Mount, Overlay};
use crate::store::{self, Import, Lock, READY, Sharing, StoreError, StoredTree};
use crate::tree::Tree;

/// A file in the directory with the recipe key that it was last built for.
const LAST_KEY: &str = "key";

/// Why a build's directory is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Build,
    /// To go on in the one that is there, or else to build.
    Resume,
    /// To build again, with no compiler cache.
    Check,
    /// For a person to work in the one that is there.
    Visit,
}

/// Where a build's changes to its prefix end up.
enum Changes {
    Layer(Overlay),
    /// In a copy of the needs, which is compared with them afterwards.
    Directory(PathBuf),
}

/// A build's directory, locked and ready to run in.
pub struct Workspace {
    pub scene: Scene,
    pub(super) needs: StoredTree,
    changes: Changes,
    pub(super) ccache: Option<CompilerCache>,
    pub(super) resumed: bool,
    _lock: Lock,
}

impl Workspace {
    /// The prefix as the build has left it, needs and all.
    pub(super) fn import_prefix(&self, import: &Import) -> Result<Tree, StoreError> {
        match &self.changes {
            Changes::Layer(layer) => layer.over(&self.needs, import),
            Changes::Directory(directory) => import.add_directory(directory),
        }
    }
}

impl Builder {
    pub(super) fn has_workspace(&self, step: &Step, stage: &Stage) -> bool {
        self.store().build_directory(self.workspace_key(step, stage)).join(READY).exists()
    }

    fn workspace_key(&self, step: &Step, stage: &Stage) -> Key {
        let mut fields = source_fields(&step.sources).with("name", step.name()).with("platform", step.platform);
        step.recipe.options.iter().for_each(|(name, value)| fields.set(format!("option.{name}"), value));
        step.inputs().for_each(|(part, input)| fields.set(format!("{part}.{}", input.name()), input.closure_key));
        fields.nest("", &ccache::host_compilers(stage));
        fields.with("sandbox", self.has_sandbox()).key("workspace")
    }

    pub(super) fn workspace(
        &self,
        step: &Step,
        stage: &Stage,
        ingredients: &Ingredients,
        purpose: Purpose,
        jobs: usize,
        ccache: Option<CompilerCache>,
    ) -> Result<Workspace, BuildError> {
        let key = self.workspace_key(step, stage);
        let lock = self.store().lock_build_directory(key, || {
            self.reporter().status("Waiting", &format!("for the directory of {}", step.label()))
        })?;
        let directory = self.store().build_directory(key);
        let inputs = ingredients.needs.iter().chain(&ingredients.tools).map(|(_, outcome)| outcome.tree.id());
        let made_from: String = inputs.chain([ingredients.sources.tree.id()]).map(|id| format!("{id}\n")).collect();
        let resumed = matches!(purpose, Purpose::Resume | Purpose::Visit)
            && fs_err::read_to_string(directory.join(READY)).is_ok_and(|found| found == made_from);
        if !resumed {
            if purpose == Purpose::Visit {
                return Err(BuildError::NoFailedBuild { recipe: step.name().to_owned() });
            }
            remove(&directory)?;
            // Nothing of an earlier build may stay, whoever is using it.
            store::remove_all(&directory)?;
        }

        let attendance = if purpose == Purpose::Visit { Attendance::Interactive } else { Attendance::Unattended };
        let mut scene = self.scene(step, stage, &directory, attendance)?;
        scene.env.insert("JOBS".to_owned(), jobs.to_string());
        let needs = self.merged_at(&ingredients.needs, Path::new(&scene.prefix))?;
        let changes = self.lay_out_prefix(&mut scene, &needs, resumed)?;
        let members: Vec<_> = ingredients.needs.iter().map(|(need, _)| *need).collect();
        scene.point_at_prefix(Exports::gather(&members, &needs, step.platform)?, step.platform, Access::Install)?;
        if build_of(step).ccache {
            scene.use_ccache(ccache.as_ref(), stage, ingredients)?;
        }
        for (name, script) in script::files(&build_of(step).command, &|text| scene.localize(text)) {
            fs_err::write(directory.join(name), script)?;
        }
        // Nobody serves it any more.
        store::optional(fs_err::remove_file(directory.join(JOBSERVER)))?;
        if resumed && purpose == Purpose::Resume {
            clear_leftovers(step, &directory)?;
        }
        if purpose != Purpose::Visit {
            fs_err::write(directory.join(LAST_KEY), step.key.to_string())?;
        }
        if !resumed {
            self.store()
                .place(&ingredients.sources.tree, &directory.join("src"), Sharing::WritableCopies, &|_| false)?;
            fs_err::write(directory.join(READY), made_from)?;
        }
        Ok(Workspace { scene, needs, changes, ccache, resumed, _lock: lock })
    }

    fn lay_out_prefix(&self, scene: &mut Scene, needs: &StoredTree, resumed: bool) -> Result<Changes, BuildError> {
        if !needs.is_empty() && self.has_layers() {
            let layer = Overlay::new(&scene.directory.join("layer"))?;
            scene.show(Mount::Overlay {
                lower: self.store().checkout(needs, "needs")?,
                overlay: layer.clone(),
                to: scene.prefix.clone().into(),
            });
            return Ok(Changes::Layer(layer));
        }
        let copy = scene.directory.join(&scene.prefix[scene.inside.len() + 1..]);
        if !resumed {
            fs_err::create_dir_all(&copy)?;
            self.store().place(needs, &copy, Sharing::WritableCopies, &|_| false)?;
        }
        Ok(Changes::Directory(copy))
    }
}

/// A directory that is half removed must not pass for one to resume.
pub(super) fn remove(directory: &Path) -> std::io::Result<()> {
    store::optional(fs_err::remove_file(directory.join(READY)))?;
    store::remove_unless_in_use(directory)
}

/// Removes what would mislead a build that goes on in `directory`.
fn clear_leftovers(step: &Step, directory: &Path) -> std::io::Result<()> {
    let mut leftovers = Vec::new();
    if !fs_err::read_to_string(directory.join(LAST_KEY)).is_ok_and(|key| key == step.key.to_string()) {
        // It would keep a define that the recipe has dropped, and the flags of the old environment.
        leftovers.push(directory.join("build/CMakeCache.txt"));
    }
    // An assembler that was killed leaves its output empty, and Make would call that up to date.
    let is_empty_object = |found: &walkdir::DirEntry| {
        found.path().extension().is_some_and(|extension| extension == "o" || extension == "obj")
            && found.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() == 0)
    };
    let files = ["src", "build"].into_iter().flat_map(|name| walkdir::WalkDir::new(directory.join(name))).flatten();
    leftovers.extend(files.filter(is_empty_object).map(walkdir::DirEntry::into_path));
    leftovers.iter().try_for_each(|path| store::optional(fs_err::remove_file(path)).map(drop))
}
