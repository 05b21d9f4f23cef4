//! From flags, variables and `forge.toml` to the library's values.

mod caches;
mod selection;

use std::path::PathBuf;
use std::sync::Arc;

pub use selection::{Selection, Variants};

use super::{Global, Result, Terminal};
use crate::build::{AfterFailure, Builder, Isolation, Plan, Planner, Refresh, Services, Settings};
use crate::cache::Caches;
use crate::environment::Environment;
use crate::lockfile::{Locking, Pins};
use crate::net::{Connectivity, Net};
use crate::project::Project;
use crate::recipe::{RecipeError, check_compatibility};
use crate::report::Reporter;
use crate::store::Store;

pub struct Context {
    pub global: Global,
    pub terminal: Arc<Terminal>,
    pub env: Environment,
    pub directory: PathBuf,
    pub project: Project,
}

impl Context {
    pub fn new(global: Global, terminal: Arc<Terminal>) -> Result<Self> {
        if let Some(directory) = &global.directory {
            std::env::set_current_dir(directory)
                .map_err(|error| format!("could not enter {}: {error}", directory.display()))?;
        }
        let directory =
            std::env::current_dir().map_err(|error| format!("could not read the working directory: {error}"))?;
        Ok(Self {
            project: Project::find(&directory)?,
            env: std::env::vars_os().collect(),
            directory,
            global,
            terminal,
        })
    }

    pub fn store_path(&self) -> Result<PathBuf> {
        let users = || {
            let cache = self.env.path(if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_CACHE_HOME" });
            Some(cache.or_else(|| Some(self.env.home()?.join(".cache")))?.join("forge"))
        };
        let path = match self.env.path("FORGE_STORE").or_else(|| self.project.config.store.clone()) {
            // Neither TOML nor a CI system's YAML expands it.
            Some(path) => path.strip_prefix("~").map_or(Some(path.clone()), |rest| Some(self.env.home()?.join(rest))),
            None => users(),
        };
        Ok(path.ok_or("there is no home directory to keep the store in\nhint: set FORGE_STORE")?)
    }

    pub fn store(&self) -> Result<Store> {
        Ok(Store::open(&self.store_path()?)?)
    }

    pub fn settings(&self) -> Settings {
        let processors = || std::thread::available_parallelism().map_or(1, usize::from);
        Settings {
            jobs: self.global.jobs.map_or_else(processors, usize::from),
            isolation: if self.global.no_sandbox { Isolation::None } else { Isolation::WherePossible },
            after_failure: AfterFailure::Stop,
            resume: false,
            signer: None,
            host_id: self.env.get("FORGE_HOST_ID").map(|id| id.trim().to_owned()),
        }
    }

    pub fn builder(&self, settings: Settings) -> Result<Builder> {
        let connectivity = if self.global.offline { Connectivity::Offline } else { Connectivity::Online };
        let net = Net::new(&self.env, self.project.config.mirrors.clone(), connectivity);
        let caches = Caches::new(self.caches()?, &net, &self.env, self.terminal.clone());
        let services =
            Services { store: self.store()?, net, env: self.env.clone(), caches, reporter: self.terminal.clone() };
        Ok(Builder::new(services, settings))
    }

    pub fn pins(&self) -> Result<Pins> {
        Ok(self.project.pins(if self.global.locked { Locking::Frozen } else { Locking::AddMissing })?)
    }

    /// Checks the selections, before any download, and copies in the catalog's recipes that they use.
    pub fn admit(&self, builder: &Builder, selections: &[Selection]) -> Result<()> {
        for Selection { target, graph } in selections {
            check_compatibility(&self.project, target, graph, &|name| builder.host().provides(name))?;
        }
        self.adopt(selections)
    }

    /// Like [`Context::admit`], but the pins are for every machine, so this one's compilers do not count.
    pub fn admit_for_pinning(&self, builder: &Builder, selections: &[Selection]) -> Result<()> {
        for Selection { target, graph } in selections {
            match check_compatibility(&self.project, target, graph, &|name| builder.host().provides(name)) {
                Err(RecipeError::HostClash(_)) => {}
                checked => checked?,
            }
        }
        self.adopt(selections)
    }

    pub fn adopt(&self, selections: &[Selection]) -> Result<()> {
        for selection in selections {
            for name in self.project.adopt(&selection.graph)? {
                self.terminal.status("Adding", &format!("recipes/{name}.toml from the catalog"));
            }
        }
        Ok(())
    }

    /// Pins what is unpinned. The caller saves the pins that only repeat a recipe, once they hold.
    pub fn plan(&self, builder: &Builder, pins: &Pins, selections: &[Selection]) -> Result<Vec<Plan>> {
        self.admit(builder, selections)?;
        let graphs: Vec<_> = selections.iter().map(|selection| &selection.graph).collect();
        let plans = Planner { builder, pins, refresh: Refresh::Nothing }.plan(&graphs)?;
        let length = || std::fs::metadata(self.project.root().join("lockfile.toml")).map_or(0, |file| file.len());
        let before = length();
        pins.save_resolved()?;
        if length() > before {
            self.terminal.status("Updated", "lockfile.toml with new pins");
        }
        Ok(plans)
    }

    /// For a command that looks at one recipe and builds nothing.
    pub fn plan_one(&self, name: &str) -> Result<(Builder, Plan)> {
        let selections = self.select(&[name.to_owned()], Variants::Default)?;
        let builder = self.builder(self.settings())?;
        let plan = self.plan(&builder, &self.pins()?, &selections)?.remove(0);
        Ok((builder, plan))
    }
}
