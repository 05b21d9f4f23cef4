//! From flags, variables and `forge.toml` to the library's values.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Global, Result, Terminal};
use crate::build::{AfterFailure, Builder, Isolation, PLACES, Plan, Planner, Refresh, Services, Settings};
use crate::cache::{CacheConfig, Caches, PublicKey, SigningKey};
use crate::environment::Environment;
use crate::lockfile::{Locking, Pins};
use crate::net::{Connectivity, Net};
use crate::platform::Platform;
use crate::project::Project;
use crate::recipe::{Choices, Graph, HOST, RecipeError, Shelf, Target, Variant, check_compatibility};
use crate::report::{Reporter, describe, did_you_mean};
use crate::store::Store;

pub struct Context {
    pub global: Global,
    pub terminal: Arc<Terminal>,
    pub env: Environment,
    pub directory: PathBuf,
    pub project: Project,
}

/// A recipe in one variant, for one platform.
pub struct Selection {
    pub target: Target,
    pub graph: Graph,
}

/// Which of a matrix's variants a command takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Variants {
    Default,
    All,
}

impl Variants {
    pub fn of_flag(matrix: bool) -> Self {
        if matrix { Self::All } else { Self::Default }
    }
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

    /// The key to push with, once there is somewhere to push to.
    pub fn signer(&self) -> Result<SigningKey> {
        if !self.caches()?.iter().any(|cache| cache.push) {
            return Err("there is no cache to push to\nhint: add a [[cache]] to forge.toml, or set FORGE_CACHE".into());
        }
        let missing =
            "pushing takes a signing key\nhint: set FORGE_SIGNING_KEY to the secret that `forge key new` prints";
        parse("FORGE_SIGNING_KEY", self.env.get("FORGE_SIGNING_KEY").ok_or(missing)?)
    }

    /// Those of `FORGE_CACHE`, then those of `forge.toml`.
    pub fn caches(&self) -> Result<Vec<CacheConfig>> {
        let items = |name| {
            self.env.get(name).unwrap_or_default().split([',', '\n']).map(str::trim).filter(|item| !item.is_empty())
        };
        let keys = items("FORGE_CACHE_KEYS").flat_map(str::split_whitespace).map(|key| parse("FORGE_CACHE_KEYS", key));
        let keys = keys.collect::<Result<Vec<PublicKey>>>()?;
        let private = self
            .env
            .get("FORGE_CACHE_PRIVATE")
            .is_some_and(|flag| ["1", "true", "yes", "on"].contains(&&*flag.trim().to_lowercase()));
        let mut caches = Vec::new();
        for url in items("FORGE_CACHE") {
            let mut cache = CacheConfig::new(parse("FORGE_CACHE", url)?, Vec::new()).relative_to(&self.directory);
            if let Some(known) = self.project.config.caches.iter().find(|known| known.url == cache.url) {
                cache = known.clone();
            }
            cache.private |= private;
            caches.push(cache);
        }
        caches.extend(self.project.config.caches.iter().cloned());
        // Whoever holds the secret trusts it, unless told whom to trust.
        let own = self
            .env
            .get("FORGE_SIGNING_KEY")
            .and_then(|secret| secret.parse::<SigningKey>().ok())
            .map(|key| key.public());
        for cache in &mut caches {
            cache.keys.extend(keys.iter().filter(|key| !cache.keys.contains(key)).cloned().collect::<Vec<_>>());
            cache.keys.extend(own.filter(|_| cache.keys.is_empty()));
        }
        Ok(caches)
    }

    pub fn pins(&self) -> Result<Pins> {
        Ok(self.project.pins(if self.global.locked { Locking::Frozen } else { Locking::AddMissing })?)
    }

    pub fn target(&self, name: &str, variant: Variant, [platform, build_platform]: [Platform; 2]) -> Target {
        let choices = Choices {
            project: self.project.config.options.clone(),
            variant,
            with: self.global.with.iter().cloned().collect(),
        };
        let base = self.global.base.clone().map(|base| (base != HOST).then_some(base));
        Target { name: name.to_owned(), platform, build_platform, choices, base, places: PLACES }
    }

    /// The variants of a recipe's matrix. Those that `--with` contradicts become the same as others.
    pub fn variants(&self, name: &str) -> Result<Vec<Variant>> {
        let mut variants = Vec::new();
        for mut variant in self.project.template(name)?.matrix.variants().iter().cloned() {
            variant.retain(|option, _| self.global.with.iter().all(|(chosen, _)| chosen != option));
            if !variants.contains(&variant) {
                variants.push(variant);
            }
        }
        Ok(variants)
    }

    /// Loads the named recipes, each for `--platform`, else this machine, else the first platform it serves.
    pub fn select(&self, names: &[String], variants: Variants) -> Result<Vec<Selection>> {
        let mut selections = Vec::new();
        for name in names {
            let template = self.project.template(name)?;
            let usual = template.platforms.first().copied().filter(|_| !template.serves(Platform::HOST));
            let platform = self.global.platform.or(usual).unwrap_or(Platform::HOST);
            for variant in if variants == Variants::All { self.variants(name)? } else { vec![Variant::new()] } {
                let build_platform = self.global.build_platform.unwrap_or(Platform::HOST);
                let target = self.target(name, variant, [platform, build_platform]);
                selections.push(Selection { graph: Graph::load(&self.project, &target)?, target });
            }
        }
        self.check_option_names(&selections)?;
        Ok(selections)
    }

    pub fn check_option_names(&self, selections: &[Selection]) -> Result<()> {
        let is_unset = self.global.with.is_empty() && self.project.config.options.is_empty();
        let Some(first) = selections.first().filter(|_| !is_unset) else { return Ok(()) };
        let declared: Vec<_> = selections.iter().flat_map(|selection| selection.graph.options().into_keys()).collect();
        for name in self.project.config.options.keys().filter(|name| !declared.contains(&name.as_str())) {
            self.warn_unless_declared(name);
        }
        Ok(first.target.choices.check_names(declared.iter().copied())?)
    }

    /// An option in `forge.toml` may be for other recipes than those selected, but not for none.
    fn warn_unless_declared(&self, option: &str) {
        let names = self.project.names().unwrap_or_default();
        let templates: Vec<_> = names.iter().filter_map(|name| self.project.template(name).ok()).collect();
        let declared = || templates.iter().flat_map(|template| template.options.keys());
        if declared().all(|name| name != option) {
            let hint = did_you_mean(option, declared());
            self.terminal.warn(&format!("forge.toml sets the option `{option}`, which no recipe here has{hint}"));
        }
    }

    /// The names given or, if none is, all of the project's.
    pub fn or_all(&self, names: &[String]) -> Result<Vec<String>> {
        match if names.is_empty() { self.project.names()? } else { names.to_vec() } {
            none if none.is_empty() => Err(format!(
                "{} has no recipes\nhint: `forge list --catalog` shows what `forge add` can bring",
                self.project.root().display()
            )
            .into()),
            names => Ok(names),
        }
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
        pins.save_resolved()?;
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

fn parse<T: std::str::FromStr<Err: std::error::Error>>(variable: &str, text: &str) -> Result<T> {
    Ok(text.parse().map_err(|error| format!("{variable} is not usable: {}", describe(&error)))?)
}

impl Selection {
    /// The options that make this variant: those of the matrix, and those of `--with` that it has.
    pub fn variant(&self) -> Variant {
        let choices = &self.target.choices;
        let chosen = self
            .graph
            .options()
            .into_iter()
            .filter(|(name, _)| choices.variant.contains_key(*name) || choices.with.contains_key(*name));
        chosen.map(|(name, value)| (name.to_owned(), value.clone())).collect()
    }

    /// `rocm=7.2.1 mode=a`.
    pub fn variant_label(&self) -> String {
        self.variant().iter().map(|(name, value)| format!("{name}={}", value.as_typed())).collect::<Vec<_>>().join(" ")
    }

    /// The name, with a suffix for a variant or another platform.
    pub fn directory_name(&self) -> String {
        let variant: String = self.variant().iter().map(|(name, value)| format!("-{name}-{value}")).collect();
        let plain: String = variant
            .chars()
            .take(60)
            .map(|c| if c.is_ascii_alphanumeric() || "-_.".contains(c) { c } else { '_' })
            .collect();
        // Values that look alike once made plain must not share a directory.
        let hash = if plain == variant {
            String::new()
        } else {
            format!("-{}", &blake3::hash(variant.as_bytes()).to_hex()[..8])
        };
        let platform =
            if self.target.platform == Platform::HOST { String::new() } else { format!("-{}", self.target.platform) };
        format!("{}{plain}{hash}{platform}", self.target.name)
    }
}
