//! The surroundings of a build, a test or a shell: its directory, root, tools and mounts.
//!
//! In the sandbox the directory is always `/forge`. Without one it is where it really is, and the
//! paths that templates rendered are rewritten to match.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use super::{
    ExecError, Hardware, LocalExecutor, Resources, Visit, base, downloads, fence, flags, pinned, script, tools,
};
use crate::action::{Action, PLACES};
use crate::assembly::{Exports, merge_members, patched_for};
use crate::platform::{Platform, with_slashes};
use crate::recipe::Compiler;
use crate::relocate::{self, PREFIX};
use crate::sandbox::{Gpu, Job, Mount, Network, RootFs, Sandbox, User, can_confine};
use crate::source::fetch_content;
use crate::store::{self, FIXED_MTIME, Sharing, Store};

const INSIDE: &str = "/forge";

/// Whether a person is there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Attendance {
    Unattended,
    /// With this machine's network, and the user's terminal settings.
    Interactive,
}

#[derive(Clone)]
pub(super) struct JobSetup {
    /// On this machine.
    pub directory: PathBuf,
    /// The same directory, as the job sees it.
    pub inside: String,
    /// `$PREFIX`.
    pub prefix: String,
    pub env: BTreeMap<String, String>,
    pub sandbox: Option<Sandbox>,
    pub tools: Exports,
    /// The cross compiler that the job would use, if it has none.
    pub missing_compiler: Option<String>,
    /// The one that a recipe exports, if the job compiles with it.
    pub compiler: Option<Compiler>,
    /// Whether it is on this machine, and [kept from the machine's own software](pinned).
    pub is_pinned: bool,
    /// Whether its prefix is for another platform.
    pub is_cross: bool,
    pub kept: flags::Kept,
}

impl JobSetup {
    /// Sets up all but the prefix and the sources. `directory` may hold what an earlier job left.
    pub fn new(
        local: &LocalExecutor,
        action: &Action,
        resources: &Resources,
        directory: &Path,
        attendance: Attendance,
    ) -> Result<Self, ExecError> {
        let is_pinned = pinned::applies_to(action);
        let (root, mut env) = match &action.inputs.base {
            Some(base) => {
                local.namespaces.require(resources.name)?;
                (Some(RootFs::Base(base::checkout(&local.store, base)?)), base::variables(base))
            }
            None => {
                let warns = (!is_pinned || !can_confine()).then_some(&*local.reporter);
                (local.namespaces.prefer(warns)?.then_some(RootFs::Host), local.host.variables().clone())
            }
        };
        let (inside, prefix) = match root {
            Some(_) => (INSIDE.to_owned(), PREFIX.to_owned()),
            None => (with_slashes(&directory.to_string_lossy()), relocate::build_prefix(directory)?),
        };
        for name in ["src", "build", "tmp"] {
            store::make_for_job(&directory.join(name))?;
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
            ("JOBS", resources.jobs.to_string()),
        ];
        env.extend(fixed.map(|(name, value)| (name.to_owned(), value)));
        let terminal = ["TERM", "COLORTERM", "NO_COLOR"].into_iter().filter(|_| attendance == Attendance::Interactive);
        env.extend(terminal.filter_map(|name| Some((name.to_owned(), local.host.env().get(name)?.to_owned()))));

        let sandbox = root.map(|root| {
            let own = [(directory.to_owned(), INSIDE), (directory.join("tmp"), "/tmp")];
            let mut mounts = Vec::from(own.map(|(from, to)| Mount::Writable { from, to: to.into() }));
            if matches!(root, RootFs::Host) {
                mounts.extend(host_mounts(local, action));
            }
            let network = if attendance == Attendance::Interactive { Network::Host } else { Network::None };
            Sandbox { root, mounts, user: User::Builder, network }
        });
        let mut setup = Self {
            directory: directory.to_owned(),
            inside,
            prefix,
            env,
            sandbox,
            tools: Exports::default(),
            missing_compiler: None,
            compiler: None,
            is_pinned,
            is_cross: action.declared.platform != action.declared.build_platform,
            kept: flags::Kept::default(),
        };
        #[cfg(unix)]
        setup.add_alias()?;
        if is_pinned {
            pinned::check_glibc(&local.store, action, resources.name)?;
            pinned::set_up(&mut setup, attendance)?;
        }
        setup.add_tools(local, action, resources)?;
        if setup.sandbox.is_none() {
            fence::set_up(local, &mut setup, action, resources.name)?;
        }
        Ok(setup)
    }

    /// A shorter way to the prefix, for binaries that have no room for its path.
    #[cfg(unix)]
    fn add_alias(&self) -> std::io::Result<()> {
        let Some(alias) = relocate::alias(&self.prefix) else { return Ok(()) };
        let [link, target] = [&alias, &self.prefix].map(|path| &path[self.inside.len() + 1..]);
        store::optional(fs_err::remove_file(self.directory.join(link)))?;
        fs_err::os::unix::fs::symlink(target, self.directory.join(link))
    }

    fn add_tools(&mut self, local: &LocalExecutor, action: &Action, resources: &Resources) -> Result<(), ExecError> {
        let (store, recipe) = (&*local.store, resources.name);
        let (path, place, tools) =
            (format!("{}/tools", self.inside), self.directory.join("tools"), &action.inputs.tools);
        let empty = || store::remove_all(&place).and_then(|()| store::make_for_job(&place));
        if tools.is_empty() {
            return Ok(empty()?);
        }
        let import = store.import()?;
        let tree = patched_for(&import, merge_members(store, tools)?, Path::new(&path))?;
        let exports = Exports::gather(tools, &tree, Platform::HOST)?;
        tools::without_programs(store, recipe, tools, &tree, &exports)?.iter().for_each(|it| local.reporter.warn(it));
        self.tools = exports.at(&path);
        if self.sandbox.is_some() {
            empty()?;
            self.mount(Mount::View { view: local.namespaces.view(&import, &tree)?, overlay: None, to: path.into() });
        } else if resources.keeping.is_none() || !store::is_placed(&tree, &place, &BTreeMap::new(), &[]) {
            empty()?;
            // Nothing would keep the job from writing through a hard link.
            import.place(&tree, &place, Sharing::WritableCopies)?;
        }
        Ok(())
    }

    /// Fills `$SRC` with writable copies. What CMake would download lies apart, where no glob finds it.
    pub fn add_sources(&self, store: &Store, action: &Action) -> Result<(), ExecError> {
        let import = store.import()?;
        let (own, pinned) = fetch_content::split(&*store.require(action.inputs.sources)?);
        for (tree, place) in [(own, self.directory.join("src")), (pinned, downloads::pinned_directory(self))] {
            store::make_for_job(&place)?;
            import.place(&patched_for(&import, tree, Path::new(&self.prefix))?, &place, Sharing::WritableCopies)?;
        }
        Ok(())
    }

    /// Where `$PREFIX` is on this machine, if nothing is mounted there.
    pub fn own_prefix(&self) -> PathBuf {
        self.directory.join(&self.prefix[self.inside.len() + 1..])
    }

    /// `text` from a template, with its paths as the job sees them.
    pub fn localize(&self, text: &str) -> String {
        let around_prefix = text.split(PREFIX).map(|part| match self.sandbox {
            Some(_) => part.to_owned(),
            None => [(PLACES.src, "src"), (PLACES.tools, "tools")]
                .into_iter()
                .fold(part.to_owned(), |text, (place, name)| {
                    replace_place(&text, place, &format!("{}/{name}", self.inside))
                }),
        });
        around_prefix.collect::<Vec<_>>().join(&self.prefix)
    }

    /// Does nothing without a sandbox, where the job sees everything at its own path.
    pub fn mount(&mut self, mount: Mount) {
        self.sandbox.iter_mut().for_each(|sandbox| sandbox.mounts.push(mount.clone()));
    }

    /// Gives the job the devices, and puts the driver before any that its base has.
    pub fn add_gpu(&mut self, gpu: Gpu) {
        gpu.devices.into_iter().for_each(|device| self.mount(Mount::Writable { from: device.clone(), to: device }));
        gpu.driver_store.into_iter().for_each(|store| self.mount(Mount::ReadOnly { from: store.clone(), to: store }));
        for (variable, name, files) in [("LD_LIBRARY_PATH", "lib", gpu.libraries), ("PATH", "bin", gpu.programs)] {
            let directory = Path::new(&self.inside).join("driver").join(name);
            for file in &files {
                let to = directory.join(file.file_name().unwrap_or_default());
                self.mount(Mount::ReadOnly { from: file.clone(), to });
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

    /// Runs `script`, a file in the job's directory, in `$SRC`.
    pub fn script_job(&self, script: &str) -> Job {
        let (shell, args) = script::invocation(&self.inside, script);
        self.job(shell, args, format!("{}/src", self.inside).into())
    }

    /// Asks `program` a question before the job itself. An overlay can be mounted only once, so the
    /// prefix is left out.
    pub fn question(&self, program: &str, argument: &str) -> Job {
        let mut job = self.job(program.into(), vec![argument.into()], self.inside.clone().into());
        let is_overlay = |mount: &Mount| matches!(mount, Mount::View { overlay: Some(_), .. });
        job.sandbox.iter_mut().for_each(|sandbox| sandbox.mounts.retain(|mount| !is_overlay(mount)));
        job
    }

    /// Runs a person's command in `directory`, with forge's own input and output.
    pub fn attach(
        mut self,
        local: &LocalExecutor,
        name: &str,
        visit: &Visit,
        directory: PathBuf,
    ) -> Result<ExitStatus, ExecError> {
        if visit.hardware == Hardware::WithGpu {
            self.add_gpu(local.gpu()?);
        }
        self.env.insert("PS1".to_owned(), format!("({name}) \\w\\$ "));
        let job = match visit.command {
            [program, args @ ..] => self.job(program.clone(), args.to_vec(), directory),
            [] if cfg!(windows) => self.job("cmd".into(), vec!["/d".into()], directory),
            [] => self.job("bash".into(), vec!["--norc".into()], directory),
        };
        Ok(job.attach()?)
    }

    fn job(&self, program: OsString, args: Vec<OsString>, directory: PathBuf) -> Job {
        Job { program, args, env: self.env.clone(), directory, sandbox: self.sandbox.clone(), readable: None }
    }
}

/// The user's compilers, and the paths that passed variables name.
fn host_mounts(local: &LocalExecutor, action: &Action) -> impl Iterator<Item = Mount> {
    let installations = local.host.installations().into_iter().filter(|path| path.exists());
    let passed = action.declared.host.iter().flat_map(|host| &host.paths);
    let passed = passed.map(|path| Mount::ReadOnly { from: path.real.clone().into(), to: path.named.clone().into() });
    installations.map(|path| Mount::ReadOnly { from: path.clone(), to: path }).chain(passed)
}

/// Not where `place` only continues a path, as in `/home/me/forge/src`.
fn replace_place(text: &str, place: &str, new: &str) -> String {
    let mut parts = text.split(place);
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |before, rest| {
        let word = before.rsplit(|c: char| !c.is_alphanumeric() && !"/._-+~".contains(c)).next().unwrap_or_default();
        let continues_path = word.contains('/') && !before.ends_with("://");
        before + if continues_path { place } else { new } + rest
    })
}
