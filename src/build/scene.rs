//! The surroundings of a build, a test or a shell: its directory, base, tools and environment.
//!
//! In the sandbox the directory is always `/forge`. Without one it is where it really is, and the
//! paths that templates rendered are rewritten to match.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::host::SYSTEM_PATH;
use super::{BuildError, Builder, Exports, Location, PinnedSource, Stage, Step, closure, script, toolchain_file};
use crate::platform::{Os, Platform, with_slashes};
use crate::recipe::Places;
use crate::relocate::{self, PREFIX};
use crate::sandbox::{Gpu, Job, Mount, Network, RootFs, Sandbox, User};
use crate::store::{FIXED_MTIME, Sharing};

const INSIDE: &str = "/forge";
pub const PLACES: Places = Places { prefix: PREFIX, src: "/forge/src", tools: "/forge/tools" };

/// Of an image's variables, these run code at start-up or belong to the container's user.
const NOT_INHERITED: [&str; 9] =
    ["ENV", "BASH_ENV", "PROMPT_COMMAND", "LD_PRELOAD", "LD_AUDIT", "PYTHONSTARTUP", "SHELLOPTS", "HOME", "HOSTNAME"];

/// Whether a person is there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Attendance {
    Unattended,
    /// With this machine's network, and the user's terminal settings.
    Interactive,
}

/// What a job does with its prefix.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Install,
    Read,
}

#[derive(Clone)]
pub struct Scene {
    /// On this machine.
    pub directory: PathBuf,
    /// The same directory, as the job sees it.
    pub inside: String,
    /// `$PREFIX`.
    pub prefix: String,
    pub env: BTreeMap<String, String>,
    pub sandbox: Option<Sandbox>,
    tools: Exports,
    /// The recipe's and the user's variables, which beat all others.
    last_word: BTreeMap<String, String>,
}

impl Builder {
    /// Sets up all but the prefix. `directory` may hold what an earlier scene left.
    pub fn scene(
        &self,
        step: &Step,
        stage: &Stage,
        directory: &Path,
        attendance: Attendance,
    ) -> Result<Scene, BuildError> {
        let (root, mut env) = self.root_and_env(step, stage)?;
        let (inside, prefix) = match root {
            Some(_) => (INSIDE.to_owned(), PREFIX.to_owned()),
            None => (with_slashes(&directory.to_string_lossy()), relocate::build_prefix(directory)?),
        };
        for name in ["src", "build", "tmp"] {
            fs_err::create_dir_all(directory.join(name))?;
        }
        let temporary = if root.is_some() { "/tmp".to_owned() } else { format!("{inside}/tmp") };
        let fixed = [
            ("SRC", format!("{inside}/src")),
            ("BUILD", format!("{inside}/build")),
            ("TOOLS", format!("{inside}/tools")),
            ("HOME", temporary.clone()),
            ("TMPDIR", temporary),
            ("USER", "builder".to_owned()),
            ("LC_ALL", "C.UTF-8".to_owned()),
            ("TZ", "UTC".to_owned()),
            ("SOURCE_DATE_EPOCH", FIXED_MTIME.to_string()),
            ("JOBS", self.settings.jobs.to_string()),
        ];
        env.extend(fixed.map(|(name, value)| (name.to_owned(), value)));
        let terminal = ["TERM", "COLORTERM", "NO_COLOR"].into_iter().filter(|_| attendance == Attendance::Interactive);
        env.extend(terminal.filter_map(|name| Some((name.to_owned(), self.services.env.get(name)?.to_owned()))));

        let sandbox = root.map(|root| {
            let own = [(directory.to_owned(), INSIDE), (directory.join("tmp"), "/tmp")];
            let mut mounts = Vec::from(own.map(|(from, to)| Mount::Writable { from, to: to.into() }));
            if matches!(root, RootFs::Host) {
                mounts.extend(self.host_mounts(stage));
            }
            let network = if attendance == Attendance::Interactive { Network::Host } else { Network::None };
            Sandbox { root, mounts, user: User::Builder, network }
        });
        let options = step.recipe.options.iter().map(|(name, value)| (name.to_ascii_uppercase(), value.to_string()));
        let last_word = options.chain(stage.env.clone()).chain(stage.passed.clone()).collect();
        let mut scene = Scene {
            directory: directory.to_owned(),
            inside,
            prefix,
            env,
            sandbox,
            tools: Exports::default(),
            last_word,
        };
        self.add_tools(&mut scene, stage)?;
        Ok(scene)
    }

    /// The root, unless there is no sandbox, and the variables that come with it.
    fn root_and_env(
        &self,
        step: &Step,
        stage: &Stage,
    ) -> Result<(Option<RootFs>, BTreeMap<String, String>), BuildError> {
        let Some(base) = &stage.base else {
            self.prefer_sandbox()?;
            let path = std::env::join_paths(&self.host().path).unwrap_or_default().to_string_lossy().into_owned();
            let env = self.host().variables.clone().into_iter().chain([("PATH".to_owned(), path)]);
            return Ok((self.has_sandbox().then_some(RootFs::Host), env.collect()));
        };
        self.require_sandbox(step.name())?;
        let root = self.store().checkout(&self.realize(base)?.tree, &base.recipe.label())?;
        Ok((Some(RootFs::Base(root)), self.base_env(base)?))
    }

    pub(super) fn base_env(&self, base: &Step) -> Result<BTreeMap<String, String>, BuildError> {
        let (mut env, _) = self.image_env(base)?;
        env.retain(|name, _| !NOT_INHERITED.contains(&name.as_str()));
        env.entry("PATH".to_owned()).or_insert_with(|| SYSTEM_PATH.join(":"));
        Ok(env)
    }

    /// The user's compilers, and the paths that passed variables name.
    fn host_mounts(&self, stage: &Stage) -> impl Iterator<Item = Mount> {
        let named = stage
            .passed
            .values()
            .flat_map(std::env::split_paths)
            .filter(|path| path.is_absolute() && path.parent().is_some());
        let paths = self.host().installations(self.services.env.home().as_deref()).into_iter().chain(named);
        paths.filter(|path| path.exists()).map(|path| Mount::ReadOnly { from: path.clone(), to: path })
    }

    fn add_tools(&self, scene: &mut Scene, stage: &Stage) -> Result<(), BuildError> {
        let (path, place) = (format!("{}/tools", scene.inside), scene.directory.join("tools"));
        crate::store::remove_all(&place)?;
        fs_err::create_dir(&place)?;
        if stage.tools.is_empty() {
            return Ok(());
        }
        let tools = self.realize_closure(&stage.tools)?;
        let tree = self.merged_at(&tools, Path::new(&path))?;
        scene.tools = Exports::gather(&closure(&stage.tools), &tree, Platform::HOST)?.at(&path);
        match &mut scene.sandbox {
            Some(sandbox) => {
                sandbox.mounts.push(Mount::ReadOnly { from: self.store().checkout(&tree, "tools")?, to: path.into() })
            }
            None => self.store().place(&tree, &place, Sharing::ReflinksElseHardLinks, &|_| false)?,
        }
        Ok(())
    }

    /// Fills `$SRC` with writable copies.
    pub fn add_sources(&self, scene: &Scene, step: &Step, sources: &[PinnedSource]) -> Result<(), BuildError> {
        let tree = self.gather(&step.recipe, sources)?.tree;
        Ok(self.store().place(&tree, &scene.directory.join("src"), Sharing::WritableCopies, &|_| false)?)
    }
}

impl Scene {
    /// `text` from a template, with its paths as this scene's job sees them.
    pub fn localize(&self, text: &str) -> String {
        let around_prefix = text.split(PREFIX).map(|part| match self.sandbox {
            Some(_) => part.to_owned(),
            None => part
                .replace(PLACES.src, &format!("{}/src", self.inside))
                .replace(PLACES.tools, &format!("{}/tools", self.inside)),
        });
        around_prefix.collect::<Vec<_>>().join(&self.prefix)
    }

    /// Shows a file or directory of this machine at its own path.
    pub fn show(&mut self, mount: Mount) {
        self.sandbox.iter_mut().for_each(|sandbox| sandbox.mounts.push(mount.clone()));
    }

    /// Gives the job the devices, and puts the driver before any that its base has.
    pub fn add_gpu(&mut self, gpu: Gpu) {
        gpu.devices.into_iter().for_each(|device| self.show(Mount::Writable { from: device.clone(), to: device }));
        for (variable, name, files) in [("LD_LIBRARY_PATH", "lib", gpu.libraries), ("PATH", "bin", gpu.programs)] {
            let directory = Path::new(&self.inside).join("driver").join(name);
            for file in &files {
                let to = directory.join(file.file_name().unwrap_or_default());
                self.show(Mount::ReadOnly { from: file.clone(), to });
            }
            // Without a sandbox, the files serve from where they are.
            let first =
                files.first().and_then(|file| if self.sandbox.is_some() { Some(&*directory) } else { file.parent() });
            if let Some(first) = first.map(Path::to_string_lossy) {
                let path =
                    self.env.get(variable).iter().fold(first.into_owned(), |first, rest| format!("{first}:{rest}"));
                self.env.insert(variable.to_owned(), path);
            }
        }
        self.env.extend(gpu.variables);
    }

    /// Points CMake, pkg-config, the compiler and the linker at `self.prefix`, and completes the
    /// environment.
    pub fn point_at_prefix(&mut self, exports: Exports, platform: Platform, access: Access) -> Result<(), BuildError> {
        let mut exports = exports.over_tools(self.tools.clone()).map(|value| self.localize(value));
        let location =
            if access == Access::Install { Location::Building(&self.prefix) } else { Location::Using(&self.prefix) };
        fs_err::write(self.directory.join("toolchain.cmake"), toolchain_file(&exports, platform, location))?;

        let run_path = exports.libraries.join(":");
        for (name, paths) in
            [("CPATH", vec![format!("{}/include", self.prefix)]), ("LIBRARY_PATH", exports.libraries.clone())]
        {
            exports.prepend.entry(name.to_owned()).or_default().extend(paths);
        }
        let mut variables = exports.variables(|name| self.env.get(name).cloned())?;
        let mut set = |name: &str, value: String| {
            variables.entry(name.to_owned()).or_insert(value);
        };
        set("PREFIX", self.prefix.clone());
        // An image that is made for cross builds names its own compilers.
        let mingw = super::toolchain::mingw_variables(&exports, platform);
        mingw.into_iter().filter(|(name, _)| !self.env.contains_key(*name)).for_each(|(name, value)| set(name, value));
        set("CMAKE_TOOLCHAIN_FILE", format!("{}/toolchain.cmake", self.inside));
        // With fixed mtimes, CMake would call a differing file up to date.
        set("CMAKE_INSTALL_ALWAYS", "1".to_owned());
        set("CMAKE_BUILD_PARALLEL_LEVEL", self.env["JOBS"].clone());
        // Flags are split at spaces, so with one in the path only the variables above serve.
        let mut flags: Vec<_> = exports.libraries.iter().map(|directory| format!("-L{directory}")).collect();
        if platform.os == Os::Linux {
            set("LD_RUN_PATH", run_path.clone());
            flags.push(format!("-Wl,-rpath,{run_path} -Wl,--disable-new-dtags"));
        }
        // MSVC's linker knows none of them, and reads LIB.
        if !self.prefix.contains([' ', ',']) && !cfg!(windows) {
            set("LDFLAGS", flags.join(" "));
        }
        let last_word: Vec<_> =
            self.last_word.iter().map(|(name, value)| (name.clone(), self.localize(value))).collect();
        self.env.extend(variables);
        if cfg!(windows) {
            self.adapt_to_windows(&exports.libraries);
        }
        self.env.extend(last_word);
        Ok(())
    }

    /// Runs `script`, a file in the scene's directory, in `$SRC`.
    pub fn script_job(&self, script: &str) -> Job {
        let (shell, args) = script::invocation(&self.inside, script);
        self.job(shell, args, format!("{}/src", self.inside).into())
    }

    pub fn job(&self, program: OsString, args: Vec<OsString>, directory: PathBuf) -> Job {
        Job { program, args, env: self.env.clone(), directory, sandbox: self.sandbox.clone() }
    }
}
