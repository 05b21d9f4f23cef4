//! Running one build, and taking its result: what it added to the prefix.

use super::ccache::CompilerCache;
use super::ingredients::Ingredients;
use super::realize::declared_roots;
use super::script::{JOBSERVER, MAIN};
use super::workspace::{self, Purpose, Workspace};
use super::{BuildError, Builder, Logged, Stage, Step, host};
use crate::platform::Platform;
use crate::recipe::{Build, Command};
use crate::relocate;
use crate::report::count;
use crate::store::{Maker, StoredTree};
use crate::tree::{Entry, Tree, TreePath};

impl Builder {
    /// Refuses, before anything is downloaded for it, a build that this machine cannot run.
    pub(super) fn check_can_build(&self, step: &Step, stage: &Stage) -> Result<(), BuildError> {
        if let Some(platform) = stage.other_machine() {
            return Err(BuildError::OtherMachine { recipe: step.name().to_owned(), platform: platform.to_owned() });
        }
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
        let purpose = if self.settings.resume { Purpose::Resume } else { Purpose::Build };
        self.run_build(step, stage, ingredients, purpose, reason)
    }

    /// Builds with nothing that an earlier build left.
    pub(super) fn execute_again(&self, step: &Step, stage: &Stage) -> Result<StoredTree, BuildError> {
        Ok(self.run_build(step, stage, &self.ingredients(step, stage)?, Purpose::Check, "to check it")?.0)
    }

    fn run_build(
        &self,
        step: &Step,
        stage: &Stage,
        ingredients: &Ingredients,
        purpose: Purpose,
        reason: &str,
    ) -> Result<(StoredTree, Maker), BuildError> {
        // Fetching needs no jobs, and may take long.
        stage.base.as_ref().map(|base| self.realize(base)).transpose()?;
        let build = build_of(step);
        let ccache = self.compiler_cache_for(step, purpose)?;
        ccache.iter().try_for_each(|cache| self.fetch_compiler_cache(step, cache))?;
        let share = self.budget.acquire(step.key, build.memory_per_job);
        self.check_not_cancelled(step)?;

        let workspace = self.workspace(step, stage, ingredients, purpose, share.jobs, ccache)?;
        let scene = &workspace.scene;
        if matches!(build.command, Command::CMake(_))
            && let Some(pipe) = host::jobserver(&scene.directory.join(JOBSERVER))?
        {
            share.serve(pipe);
        }
        let (verb, reason) = match purpose {
            _ if workspace.resumed => ("Resuming", ""),
            Purpose::Resume => ("Building", "no stopped build has these sources, inputs and options"),
            _ => ("Building", reason),
        };
        let subject = if reason.is_empty() { step.label() } else { format!("{} ({reason})", step.label()) };
        let job = if build.ccache { scene.ccache_job(MAIN, &build.command)? } else { scene.script_job(MAIN) };
        let ran = self.run_logged(Logged { what: "build", verb, subject: &subject, step, key: step.key, scene, job });
        drop(share);
        if build.ccache && matches!(ran, Err(BuildError::Failed { .. })) && !scene.found_ccache() {
            return Err(BuildError::NoCcache { recipe: step.name().to_owned() });
        }
        // What a failed build compiled is as good as any.
        if let Some(cache) = &workspace.ccache {
            self.report_compiler_cache(step, scene);
            self.push_compiler_cache(step, cache);
        }
        ran.map_err(|error| self.blame_missing_compiler(step, stage, error))?;

        let result = self.take_result(step, &workspace)?;
        workspace::remove(&scene.directory)?;
        Ok((result, if workspace.resumed { Maker::Resumed } else { Maker::ThisMachine }))
    }

    /// The directory of the step's build that failed or was stopped, for a person to work in.
    pub fn failed_workspace(&self, step: &Step) -> Result<Workspace, BuildError> {
        let stage = step.stage().filter(|stage| self.has_workspace(step, stage));
        let stage = stage.ok_or_else(|| BuildError::NoFailedBuild { recipe: step.name().to_owned() })?;
        let jobs = self.settings.jobs.min(self.budget.jobs_in_memory(build_of(step).memory_per_job, 0));
        let ccache = self.compiler_cache_for(step, Purpose::Visit)?;
        self.workspace(step, stage, &self.ingredients(step, stage)?, Purpose::Visit, jobs, ccache)
    }

    fn compiler_cache_for(&self, step: &Step, purpose: Purpose) -> Result<Option<CompilerCache>, BuildError> {
        (build_of(step).ccache && purpose != Purpose::Check).then(|| self.open_compiler_cache(step)).transpose()
    }

    fn take_result(&self, step: &Step, workspace: &Workspace) -> Result<StoredTree, BuildError> {
        let import = self.store().import()?;
        let added = additions(step, &workspace.needs, &workspace.import_prefix(&import)?)?;
        if added.is_empty() {
            self.reporter().warn(&format!(
                "the build of `{}` installed nothing\nhint: a build's result is what it adds to $PREFIX",
                step.name()
            ));
        }
        let roots: Vec<_> = declared_roots(step).collect();
        let (prefix, needs) = (&workspace.scene.prefix, &workspace.needs);
        let (relocated, tied) = if cfg!(windows) {
            relocate::unpadded_result(&import, &added, prefix, needs, &roots)?
        } else {
            (relocate::build_result(&import, &added, prefix, needs, &roots)?, Vec::new())
        };
        if let [first, ..] = &tied[..] {
            self.reporter().warn(&format!(
                "the build of `{}` wrote its %PREFIX% into {} that forge cannot patch, such as `{first}`\n\
                 hint: have the program find its files from its own path, or from a variable in [export]",
                step.name(),
                count(tied.len(), "file"),
            ));
        }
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

impl Stage {
    /// The platform that it runs on, if `--build-platform` made that another than this machine's.
    pub fn other_machine(&self) -> Option<&str> {
        self.fields.get("build-platform").filter(|platform| *platform != Platform::HOST.to_string())
    }
}

pub(super) fn build_of(step: &Step) -> &Build {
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
