//! Running one build, and taking its result: what it added to the prefix.
//!
//! A build's directory is named by its sources, inputs and options but not by its commands, so a
//! failed build can be resumed after its script is mended. It is removed on success.

use std::path::{Path, PathBuf};

use super::realize::{Ingredients, declared_roots};
use super::script::{self, JOBSERVER, MAIN};
use super::step::source_fields;
use super::{Access, Attendance, BuildError, Builder, Exports, Logged, Scene, Stage, Step, host};
use crate::digest::Key;
use crate::recipe::{Build, Command};
use crate::relocate;
use crate::sandbox::{Layer, Mount};
use crate::store::{self, Lock, Maker, Sharing, StoredTree};
use crate::tree::{Entry, Tree, TreePath};

/// A file in the directory that says it is whole, and names the trees that it was made from.
const READY: &str = "ready";

/// Where a build's changes to its prefix end up.
enum Changes {
    Layer(Layer),
    /// In a copy of the needs, which is compared with them afterwards.
    Directory(PathBuf),
}

/// A build's directory, locked and ready to run in.
pub struct Workspace {
    pub scene: Scene,
    needs: StoredTree,
    changes: Changes,
    resumed: bool,
    _lock: Lock,
}

impl Builder {
    /// Refuses, before anything is downloaded for it, a build that this machine cannot run.
    pub(super) fn check_can_build(&self, step: &Step, stage: &Stage) -> Result<(), BuildError> {
        if stage.base.is_some() {
            return self.require_sandbox(step.name());
        }
        let setting = &build_of(step).setting;
        if !setting.apt.is_empty() || !setting.pip.is_empty() {
            let packages = [&setting.apt[..], &setting.pip].concat().join(", ");
            self.reporter()
                .warn(&format!("`{}` builds on this machine, which must have its packages: {packages}", step.name()));
        }
        Ok(())
    }

    pub(super) fn execute(
        &self,
        step: &Step,
        stage: &Stage,
        ingredients: &Ingredients,
        reason: &str,
    ) -> Result<(StoredTree, Maker), BuildError> {
        // Fetching a base needs no jobs, and may take long.
        stage.base.as_ref().map(|base| self.realize(base)).transpose()?;
        let build = build_of(step);
        let by_memory = build.memory_per_job.zip(host::memory(Path::new("/"))).map(|(each, all)| (all / each).max(1));
        let share =
            self.budget.acquire(step.key, by_memory.and_then(|jobs| jobs.try_into().ok()).unwrap_or(usize::MAX));
        self.check_not_cancelled(step)?;

        let workspace = self.workspace(step, stage, ingredients, Attendance::Unattended, share.jobs)?;
        let scene = &workspace.scene;
        if matches!(build.command, Command::CMake(_)) {
            share.serve(jobserver(&scene.directory.join(JOBSERVER))?);
        }
        let verb = if workspace.resumed { "Resuming" } else { "Building" };
        let subject = if reason.is_empty() { step.label() } else { format!("{} ({reason})", step.label()) };
        let ran = self.run_logged(Logged {
            what: "build",
            verb,
            subject: &subject,
            step,
            key: step.key,
            scene,
            job: scene.script_job(MAIN),
        });
        drop(share);
        ran.map_err(|error| self.blame_missing_compiler(step, stage, error))?;

        let result = self.take_result(step, &workspace)?;
        store::remove_all(&scene.directory)?;
        Ok((result, if workspace.resumed { Maker::Resumed } else { Maker::ThisMachine }))
    }

    /// The directory of the step's build that failed or was stopped, for a person to work in.
    pub fn failed_workspace(&self, step: &Step) -> Result<Workspace, BuildError> {
        let none = || BuildError::NoFailedBuild { recipe: step.name().to_owned() };
        let stage = step
            .stage()
            .filter(|_| self.store().build_directory(self.workspace_key(step)).join(READY).exists())
            .ok_or_else(none)?;
        self.workspace(step, stage, &self.ingredients(step, stage)?, Attendance::Interactive, self.settings.jobs)
    }

    fn workspace_key(&self, step: &Step) -> Key {
        let mut fields = source_fields(&step.sources).with("name", step.name()).with("platform", step.platform);
        step.recipe.options.iter().for_each(|(name, value)| fields.set(format!("option.{name}"), value));
        step.inputs().for_each(|(part, input)| fields.set(format!("{part}.{}", input.name()), input.closure_key));
        fields.with("sandbox", self.has_sandbox()).key("workspace")
    }

    fn workspace(
        &self,
        step: &Step,
        stage: &Stage,
        ingredients: &Ingredients,
        attendance: Attendance,
        jobs: usize,
    ) -> Result<Workspace, BuildError> {
        let key = self.workspace_key(step);
        let lock = self
            .store()
            .lock(key, || self.reporter().status("Waiting", &format!("for the directory of {}", step.label())))?;
        let directory = self.store().build_directory(key);
        let inputs = ingredients.needs.iter().chain(&ingredients.tools).map(|(_, outcome)| outcome.tree.id());
        let made_from: String = inputs.chain([ingredients.sources.tree.id()]).map(|id| format!("{id}\n")).collect();
        let wanted = self.settings.resume || attendance == Attendance::Interactive;
        let resumed = wanted && fs_err::read_to_string(directory.join(READY)).is_ok_and(|found| found == made_from);
        if !resumed {
            store::remove_all(&directory)?;
        }

        let mut scene = self.scene(step, stage, &directory, attendance)?;
        scene.env.insert("JOBS".to_owned(), jobs.to_string());
        let needs = self.merged_at(&ingredients.needs, Path::new(&scene.prefix))?;
        let changes = if !needs.is_empty() && self.has_layers() {
            let layer = Layer::new(&directory.join("layer"))?;
            scene.show(Mount::Overlay {
                lower: self.store().checkout(&needs, "needs")?,
                layer: layer.clone(),
                to: scene.prefix.clone().into(),
            });
            Changes::Layer(layer)
        } else {
            let copy = directory.join(&scene.prefix[scene.inside.len() + 1..]);
            if !resumed {
                fs_err::create_dir_all(&copy)?;
                self.store().place(&needs, &copy, Sharing::WritableCopies, &|_| false)?;
            }
            Changes::Directory(copy)
        };
        let members: Vec<_> = ingredients.needs.iter().map(|(need, _)| *need).collect();
        scene.point_at_prefix(Exports::gather(&members, &needs, step.platform)?, step.platform, Access::Install)?;
        for (name, script) in script::files(&build_of(step).command, &|text| scene.localize(text)) {
            fs_err::write(directory.join(name), script)?;
        }
        if !resumed {
            self.store()
                .place(&ingredients.sources.tree, &directory.join("src"), Sharing::WritableCopies, &|_| false)?;
            fs_err::write(directory.join(READY), made_from)?;
        }
        Ok(Workspace { scene, needs, changes, resumed, _lock: lock })
    }

    fn take_result(&self, step: &Step, workspace: &Workspace) -> Result<StoredTree, BuildError> {
        let import = self.store().import()?;
        let after = match &workspace.changes {
            Changes::Layer(layer) => layer.over(&workspace.needs, &import)?,
            Changes::Directory(directory) => import.add_directory(directory)?,
        };
        let added = additions(step, &workspace.needs, &after)?;
        if added.is_empty() {
            self.reporter().warn(&format!(
                "the build of `{}` installed nothing\nhint: a build's result is what it adds to $PREFIX",
                step.name()
            ));
        }
        let roots: Vec<_> = declared_roots(step).collect();
        let relocated = relocate::build_result(&import, &added, &workspace.scene.prefix, &workspace.needs, &roots)?;
        Ok(import.commit(relocated)?)
    }

    fn blame_missing_compiler(&self, step: &Step, stage: &Stage, error: BuildError) -> BuildError {
        match &error {
            BuildError::Failed { tail, .. }
                if stage.base.is_none() && !self.host().has_compiler() && tail.contains("_COMPILER") =>
            {
                BuildError::NoCompiler { recipe: step.name().to_owned() }
            }
            _ => error,
        }
    }
}

fn build_of(step: &Step) -> &Build {
    step.recipe.build().expect("a step with a stage has a [build]")
}

/// What `after` has that `before` lacks. Any other difference must be among the recipe's overrides.
fn additions(step: &Step, before: &Tree, after: &Tree) -> Result<Tree, BuildError> {
    let same = |a: &Entry, b: &Entry| match (a, b) {
        (Entry::File(a), Entry::File(b)) => a.id == b.id,
        _ => a == b,
    };
    let refuse = |action, path: &TreePath| {
        Err(BuildError::ChangedNeed { recipe: step.name().to_owned(), action, path: path.clone() })
    };
    let allowed = |path| step.recipe.overrides.matches(path);
    if let Some((path, _)) = before.iter().find(|(path, _)| after.get(path).is_none() && !allowed(path)) {
        return refuse("removed", path);
    }
    let mut added = Tree::default();
    for (path, entry) in after.iter() {
        match before.get(path) {
            Some(old) if same(old, entry) => {}
            Some(_) if !allowed(path) => return refuse("changed", path),
            _ => added.insert(path.clone(), entry.clone())?,
        }
    }
    Ok(added)
}

/// Opened for reading too, so that it keeps its tokens while no build tool has it open.
fn jobserver(path: &Path) -> std::io::Result<fs_err::File> {
    store::optional(fs_err::remove_file(path))?;
    rustix::fs::mkfifoat(rustix::fs::CWD, path, rustix::fs::Mode::from_raw_mode(0o600))?;
    fs_err::OpenOptions::new().read(true).write(true).open(path)
}
