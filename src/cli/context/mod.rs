//! From flags, variables and `forge.toml` to the library's values.

mod caches;
pub mod checkouts;
mod imports;
mod selection;

use std::path::PathBuf;
use std::sync::{Arc, Once};

pub use imports::import_as_json;
pub use selection::{Selection, Variants};

use super::corrections::old_copies;
use super::lock::chosen_versions;
use super::{Global, Result, Terminal};
use crate::cache::Caches;
use crate::engine::{AfterFailure, Engine, Remains, Services, Settings};
use crate::environment::Environment;
use crate::exec::{Executor, Isolation, LocalExecutor};
use crate::explain::History;
use crate::host::Host;
use crate::lock::{Locker, Refresh};
use crate::lockfile::{Freshness, Inquiry, Locking, Pins};
use crate::net::{Connectivity, Net};
use crate::plan::Plan;
use crate::project::{Project, RemoteConfig};
use crate::recipe::{RecipeError, check_compatibility};
use crate::remote::RemoteExecutor;
use crate::report::{Message, Reporter, message};
use crate::source::{LocalFiles, Origin};
use crate::store::Store;

pub struct Context {
    pub global: Global,
    pub terminal: Arc<Terminal>,
    pub env: Environment,
    pub directory: PathBuf,
    pub project: Project,
    pub commits: imports::Commits,
    old_copies_told: Once,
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
            commits: imports::Commits::default(),
            old_copies_told: Once::new(),
        })
    }

    /// For a command that reads recipes.
    pub fn with_imports(mut self) -> Result<Self> {
        if !self.project.config.imports.is_empty() {
            self.import(self.locking(), Freshness::Pinned)?;
        }
        Ok(self)
    }

    /// Reads the project again, with its imports.
    pub fn import(&mut self, locking: Locking, freshness: Freshness) -> Result<()> {
        let mut commits = std::mem::take(&mut self.commits);
        let mut check_out = |pins: &Pins, origin: &Origin, inquiry: &Inquiry| {
            commits.check_out(self, pins, origin, inquiry).map_err(|error| Message::of(&*error))
        };
        self.project = Project::find(&self.directory)?.with_imports(locking, freshness, &mut check_out)?;
        self.commits = commits;
        Ok(())
    }

    pub fn store_path(&self) -> Result<PathBuf> {
        store_path(&self.env, self.env.path("FORGE_STORE").or_else(|| self.project.config.store.clone()))
    }

    pub fn store(&self) -> Result<Store> {
        Ok(Store::open(&self.store_path()?)?.warning_to(self.terminal.clone()))
    }

    pub fn settings(&self) -> Settings {
        let processors = crate::parallel::cores;
        Settings {
            jobs: self.global.jobs.map_or_else(processors, usize::from),
            after_failure: AfterFailure::Stop,
            remains: Remains::KeepResults,
            slices: None,
            observer: None,
        }
    }

    pub fn services(&self) -> Result<Arc<Services>> {
        let connectivity = if self.global.offline { Connectivity::Offline } else { Connectivity::Online };
        let net =
            Net::new(&self.env, self.project.config.mirrors.clone(), connectivity).reporting_to(self.terminal.clone());
        let caches = Caches::new(self.caches()?, &net, &self.env, self.terminal.clone());
        let (store, reporter) = (Arc::new(self.store()?), self.terminal.clone());
        let host = Arc::new(Host::new(self.env.clone(), self.project.root().into(), store.clone(), reporter.clone()));
        let history = History::of(self.project.root());
        Ok(Arc::new(Services {
            store,
            host,
            history,
            local_files: LocalFiles::default(),
            conda_indexes: Default::default(),
            net,
            caches,
            reporter,
        }))
    }

    pub fn engine(&self) -> Result<Engine> {
        Ok(self.engine_with(self.services()?, self.settings()))
    }

    pub fn engine_with(&self, services: Arc<Services>, settings: Settings) -> Engine {
        self.engine_on(Vec::new(), services, settings)
    }

    pub fn engine_on(&self, remotes: Vec<RemoteConfig>, services: Arc<Services>, settings: Settings) -> Engine {
        let isolation = if self.global.no_sandbox { Isolation::None } else { Isolation::WherePossible };
        let local = LocalExecutor::new(services.store.clone(), services.host.clone(), self.terminal.clone(), isolation);
        let executor: Box<dyn Executor> =
            if remotes.is_empty() { Box::new(local) } else { Box::new(RemoteExecutor::new(local, remotes)) };
        Engine::new(services, executor, settings)
    }

    fn locking(&self) -> Locking {
        let unless_locked = if self.global.source.is_empty() { Locking::AddMissing } else { Locking::Unsaved };
        if self.global.locked { Locking::Frozen } else { unless_locked }
    }

    pub fn pins(&self) -> Result<Pins> {
        Ok(self.project.pins(self.locking())?)
    }

    /// Checks the selections, before any download, and copies in the catalog's recipes that they use.
    pub fn admit(&self, engine: &Engine, selections: &[Selection]) -> Result<()> {
        for Selection { target, graph } in selections {
            check_compatibility(&self.project, target, graph, &|name| engine.services.host.provides(name))?;
        }
        self.adopt(selections)
    }

    /// Like [`Context::admit`], but the pins are for every machine, so this one's compilers do not count.
    pub fn admit_for_pinning(&self, engine: &Engine, selections: &[Selection]) -> Result<()> {
        for Selection { target, graph } in selections {
            match check_compatibility(&self.project, target, graph, &|name| engine.services.host.provides(name)) {
                Err(RecipeError::HostClash(_)) => {}
                checked => checked?,
            }
        }
        self.adopt(selections)
    }

    /// For a command that takes from the catalog, whose recipes may build the wrong thing on old copies.
    pub fn warn_of_old_copies(&self) {
        self.old_copies_told.call_once(|| old_copies(self).iter().for_each(|warning| self.terminal.warn(warning)));
    }

    fn warn_if_mixing(&self) {
        if self.project.is_borrowing() {
            self.warn_of_old_copies();
        }
    }

    pub fn adopt(&self, selections: &[Selection]) -> Result<()> {
        self.warn_if_mixing();
        for selection in selections {
            if !self.global.source.is_empty() && self.project.borrows_for(&selection.graph) {
                let name = &selection.target.name;
                return Err(message!("`{name}` uses recipes that only the catalog has, and --source writes no recipe")
                    .hint(format!("`forge lock {name}` copies them into the project"))
                    .into());
            }
            for name in self.project.adopt(&selection.graph)? {
                self.terminal.status("Adding", &format!("recipes/{name}.toml from the catalog"));
            }
        }
        Ok(())
    }

    /// Pins what is unpinned. The caller saves the pins that only repeat a recipe, once they hold.
    pub fn plan(&self, engine: &Engine, pins: &Pins, selections: &[Selection]) -> Result<Vec<Plan>> {
        self.admit(engine, selections)?;
        engine.services.local_files.replace_with(checkouts::find(self, selections)?);
        let graphs: Vec<_> = selections.iter().map(|selection| &selection.graph).collect();
        let plans = Locker { engine, pins, refresh: Refresh::Nothing }.plan(&graphs)?;
        let length = || std::fs::metadata(self.project.root().join("lockfile.toml")).map_or(0, |file| file.len());
        let before = length();
        pins.save_resolved()?;
        if length() > before {
            let chosen = pins.changes().into_iter().filter_map(|(_, pin)| chosen_versions(&pin));
            chosen.for_each(|versions| self.terminal.status("Chose", &versions));
            self.terminal.status("Updated", "lockfile.toml with new pins");
        }
        Ok(plans)
    }

    /// For a command that looks at one recipe and builds nothing.
    pub fn plan_one(&self, name: &str) -> Result<(Engine, Plan)> {
        let selections = self.select(&[name.to_owned()], Variants::Default)?;
        let engine = self.engine()?;
        let plan = self.plan(&engine, &self.pins()?, &selections)?.remove(0);
        Ok((engine, plan))
    }
}

pub fn store_path(env: &Environment, configured: Option<PathBuf>) -> Result<PathBuf> {
    let users = || {
        let cache = env.path(if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_CACHE_HOME" });
        Some(cache.or_else(|| Some(env.home()?.join(".cache")))?.join("forge"))
    };
    let path = match configured {
        // Neither TOML nor a CI system's YAML expands it.
        Some(path) => path.strip_prefix("~").map_or(Some(path.clone()), |rest| Some(env.home()?.join(rest))),
        None => users(),
    };
    Ok(path.ok_or(message!("there is no home directory to keep the store in").hint("set FORGE_STORE"))?)
}
