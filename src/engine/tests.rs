//! The engine's choices, with an executor that runs nothing and never gives the same files twice.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::action::PLACES;
use crate::cache::{CacheConfig, Caches, SigningKey};
use crate::digest::TreeId;
use crate::environment::Environment;
use crate::exec::Product;
use crate::host::Host;
use crate::lock::{Locker, Refresh};
use crate::lockfile::Locking;
use crate::net::{Connectivity, Net};
use crate::project::Project;
use crate::publish::{Publisher, Resumed};
use crate::recipe::{Choices, Graph, Target};
use crate::report::Silent;
use crate::store::{Maker, Record, StepKind, Store};
use crate::tree::{Entry, Mode, Tree};

const BUILD: &str = "build.script = ':'\n";

/// A project and a cache, for any number of machines.
pub struct Team {
    directory: tempfile::TempDir,
    key: String,
}

/// What one run on one machine came to.
pub struct Run {
    pub services: Arc<Services>,
    plans: Vec<Plan>,
    report: Report,
    /// The recipes that were built, sorted.
    built: Vec<String>,
}

/// Installs a file with the recipe's name, and another for cuts to take.
struct Fake {
    store: Arc<Store>,
    built: Arc<Mutex<Vec<String>>>,
}

impl Executor for Fake {
    fn admit(&self, _: &Declaration, _: &str) -> Result<(), ExecError> {
        Ok(())
    }

    fn run(&self, _: &Action, resources: Resources) -> Result<Product, ExecError> {
        static RUNS: AtomicUsize = AtomicUsize::new(0);
        self.built.lock().push(resources.name.to_owned());
        let (import, mut tree) = (self.store.import()?, Tree::default());
        let mark = import.add_bytes(RUNS.fetch_add(1, Ordering::Relaxed).to_string().as_bytes(), Mode::Plain)?;
        for name in [resources.name.to_owned(), format!("{}.h", resources.name)] {
            tree.insert(TreePath::new(&name)?, Entry::File(mark))?;
        }
        Ok(Product { resumed: resources.name == "resumed", ..import.commit(tree)?.into() })
    }

    fn enter(&self, _: &Action, _: Resources, _: &Visit) -> Result<ExitStatus, ExecError> {
        panic!("no test here opens a shell")
    }

    fn has_stopped_build(&self, _: Key) -> bool {
        false
    }
}

impl Team {
    pub fn new(recipes: &[(&str, &str)]) -> Self {
        let team = Self { directory: tempfile::tempdir().unwrap(), key: SigningKey::generate().expose() };
        team.write("lockfile.toml", "builder = 2");
        recipes.iter().for_each(|(name, text)| team.write(&format!("recipes/{name}.toml"), text));
        team
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs_err::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs_err::write(self.path(name), text).unwrap();
    }

    pub fn signer(&self) -> SigningKey {
        self.key.parse().unwrap()
    }

    /// A machine whose name begins with `lone` has no cache.
    pub fn services(&self, machine: &str) -> Arc<Services> {
        let cache =
            CacheConfig::new(self.path("cache").to_str().unwrap().parse().unwrap(), vec![self.signer().public()]);
        services(&self.path(machine), (!machine.starts_with("lone")).then_some(cache))
    }

    pub fn plan(&self, engine: &Engine, names: &[&str]) -> Vec<Plan> {
        let project = Project::find(self.directory.path()).unwrap();
        let load = |name: &&str| {
            let (platform, choices) = (crate::platform::Platform::HOST, Choices::default());
            let target = Target {
                profile: None,
                name: name.to_string(),
                platform,
                build_platform: platform,
                choices,
                base: None,
                places: PLACES,
            };
            Graph::load(&project, &target).unwrap()
        };
        let (graphs, pins) = (Vec::from_iter(names.iter().map(load)), project.pins(Locking::Frozen).unwrap());
        Locker { engine, pins: &pins, refresh: Refresh::Nothing }.plan(&Vec::from_iter(&graphs)).unwrap()
    }

    fn build(&self, machine: &str, names: &[&str]) -> Run {
        let (services, built) = (self.services(machine), Arc::<Mutex<Vec<String>>>::default());
        let engine = engine(&services, Fake { store: services.store.clone(), built: built.clone() });
        let plans = self.plan(&engine, names);
        let report = engine.realize(&Vec::from_iter(plans.iter().map(|plan| &plan.root))).unwrap();
        plans.iter().for_each(|plan| drop(report.members([&plan.root]).unwrap()));
        let mut built = built.lock().clone();
        built.sort();
        Run { services, plans, report, built }
    }

    /// Pushes what a machine built while it had no cache.
    fn push(&self, run: &Run) {
        let cached = self.services("any");
        let services = services(run.services.store.root(), cached.caches.configs().next().cloned());
        let publisher = Publisher::new(services, self.signer(), Resumed::HeldBack);
        run.plans.iter().for_each(|plan| assert!(publisher.push_stored(plan).unwrap().is_empty()));
        assert_eq!(publisher.log().failed, BTreeMap::new());
    }

    fn evict(&self, tree: TreeId) {
        fs_err::remove_file(self.path(&format!("cache/pack-{tree}-0"))).unwrap();
    }
}

pub fn services(store: &Path, cache: Option<CacheConfig>) -> Arc<Services> {
    let env = Environment::from_iter([("PATH", "/usr/bin:/bin"), ("FORGE_HOST_ID", "test")]);
    let (store, reporter) = (Arc::new(Store::open(store).unwrap()), Arc::new(Silent));
    let net = Net::new(&env, Default::default(), Connectivity::Offline);
    let caches = Caches::new(cache, &net, &env, reporter.clone());
    let host = Arc::new(Host::new(env, store.root().into(), store.clone(), reporter.clone()));
    Arc::new(Services {
        conda_indexes: Default::default(),
        history: crate::explain::History::of(Path::new("project")),
        store,
        host,
        local_files: Default::default(),
        net,
        caches,
        reporter,
    })
}

pub fn engine(services: &Arc<Services>, executor: impl Executor + 'static) -> Engine {
    let settings = Settings {
        jobs: 2,
        after_failure: AfterFailure::Stop,
        remains: Remains::KeepResults,
        slices: None,
        observer: None,
    };
    Engine::new(services.clone(), Box::new(executor), settings)
}

impl Run {
    fn step(&self, name: &str) -> &Arc<Step> {
        self.plans.iter().flat_map(Plan::steps).find(|step| step.name() == name).unwrap()
    }

    fn outcome(&self, name: &str) -> &Outcome {
        self.report.get(self.step(name)).unwrap()
    }

    fn tree(&self, name: &str) -> TreeId {
        self.outcome(name).tree.id()
    }

    /// Whether the result of `name` was neither made nor fetched.
    fn left_alone(&self, name: &str) -> bool {
        self.report.get(self.step(name)).is_err()
    }

    /// The build of `whole` that the cuts `runtime` and `dev` have.
    fn cut_marks(&self) -> [Option<&Entry>; 2] {
        [("runtime", "whole"), ("dev", "whole.h")].map(|(cut, file)| self.outcome(cut).tree.get(file))
    }
}

fn two_users_of_one_library() -> Team {
    let user = format!("needs = 'lib'\n{BUILD}");
    Team::new(&[("lib", BUILD), ("a", &user), ("b", &user), ("both", "needs = ['a', 'b']")])
}

fn two_cuts_of_one_build() -> Team {
    Team::new(&[
        ("whole", BUILD),
        ("runtime", "source = { recipe = 'whole', include = 'whole' }"),
        ("dev", "source = { recipe = 'whole', include = 'whole.h' }"),
        ("app", "needs = ['dev', 'runtime']"),
    ])
}

#[test]
fn each_step_is_made_once_and_then_found() {
    let team = two_users_of_one_library();
    assert_eq!(team.build("lone", &["both", "a"]).built, ["a", "b", "lib"]);
    let again = team.build("lone", &["both"]);
    assert_eq!((again.built.len(), again.outcome("a").provenance), (0, Provenance::Stored));
}

#[test]
fn a_cached_dependent_brings_its_own_build_of_a_need_though_the_store_has_another() {
    let team = two_users_of_one_library();
    let (first, own) = (team.build("lone", &["a"]), team.build("second", &["lib"]).tree("lib"));
    team.push(&first);
    let run = team.build("second", &["a"]);
    assert_eq!((run.built.len(), run.tree("lib")), (0, first.tree("lib")));
    assert_eq!(team.build("second", &["lib"]).tree("lib"), own);
}

#[test]
fn of_two_dependents_that_disagree_one_is_built_again() {
    let team = two_users_of_one_library();
    [team.build("lone 1", &["a"]), team.build("lone 2", &["b"])].iter().for_each(|run| team.push(run));
    let run = team.build("cold", &["both"]);
    assert_eq!(run.built.len(), 1, "{:?}", run.built);
    assert_eq!(["a", "b"].map(|user| run.outcome(user).record.needs["lib"]), [run.tree("lib"); 2]);
}

#[test]
fn a_lost_need_takes_its_dependents_with_it() {
    let team = two_users_of_one_library();
    let first = team.build("lone", &["both"]);
    team.push(&first);
    team.evict(first.tree("lib"));
    let run = team.build("cold", &["both"]);
    assert_eq!(run.built, ["a", "b", "lib"]);
    assert_eq!(run.outcome("b").record.needs["lib"], run.tree("lib"));
}

#[test]
fn a_cached_result_needs_none_of_its_tools_build_needs_or_cuts() {
    let app = "source.recipe = 'whole'\nbuild = { tools = 'tool', needs = 'headers', script = ':' }";
    let team = Team::new(&[("tool", BUILD), ("headers", BUILD), ("whole", BUILD), ("app", app)]);
    team.push(&team.build("lone", &["app"]));
    let run = team.build("cold", &["app"]);
    assert_eq!((run.built.len(), run.outcome("app").provenance), (0, Provenance::Restored));
    assert_eq!(["tool", "headers", "whole"].map(|name| run.left_alone(name)), [true; 3]);
}

#[test]
fn cuts_from_two_builds_are_brought_to_one_with_no_build() {
    let team = two_cuts_of_one_build();
    [team.build("lone 1", &["dev"]), team.build("lone 2", &["runtime"])].iter().for_each(|run| team.push(run));
    let run = team.build("cold", &["app"]);
    let [runtime, dev] = run.cut_marks();
    assert!(runtime.is_some() && runtime == dev && run.built.is_empty(), "{:?}", run.built);
}

#[test]
fn a_cut_that_was_restored_is_made_again_when_its_sibling_and_their_origin_are_lost() {
    let team = two_cuts_of_one_build();
    let first = team.build("lone", &["app"]);
    team.push(&first);
    ["whole", "dev"].into_iter().for_each(|name| team.evict(first.tree(name)));
    let run = team.build("cold", &["app"]);
    let [runtime, dev] = run.cut_marks();
    assert!(runtime == dev && run.tree("runtime") != first.tree("runtime"));
    assert_eq!(run.built, ["whole"]);
}

#[test]
fn the_mark_of_a_resumed_build_passes_along_every_edge() {
    for edge in ["needs = 'resumed'", "build.needs = 'resumed'", "build.tools = 'resumed'", "source.recipe = 'resumed'"]
    {
        let (middle, top) = (format!("{edge}\n{BUILD}"), format!("build.tools = 'middle'\n{BUILD}"));
        let team = Team::new(&[("resumed", BUILD), ("middle", &middle), ("top", &top), ("other", BUILD)]);
        let run = team.build("lone", &["top", "other"]);
        assert_eq!(
            ["top", "other"].map(|name| run.outcome(name).record.resumed_build()),
            [Some("resumed"), None],
            "{edge}"
        );
    }
}

#[test]
fn what_the_first_release_built_on_a_resumed_need_is_marked() {
    let team = two_users_of_one_library();
    team.write("lockfile.toml", "builder = 1");
    let planned = team.build("lone scratch", &["a"]);
    let (services, [lib, a]) = (team.services("lone"), ["lib", "a"].map(|name| planned.step(name)));
    let tree = services.store.import().unwrap().commit(crate::tree::tests::tree(&["old/"])).unwrap().id();
    let [mut of_lib, mut of_a] = ["lib", "a"].map(|name| Record::new(StepKind::Recipe, name, tree, Default::default()));
    (of_lib.maker, of_a.needs) = (Maker::Resumed, [("lib".to_owned(), tree)].into());
    services.store.publish(&[lib.former_key().unwrap()], &of_lib).unwrap();
    services.store.publish(&[a.former_key().unwrap()], &of_a).unwrap();

    assert_eq!(team.build("lone", &["a"]).outcome("a").record.resumed_build(), Some("lib"));
    assert_eq!(stored(&services, &[a]).unwrap().report.get(a).unwrap().record.resumed_build(), Some("lib"));
}

#[test]
fn a_result_of_the_first_release_serves_until_the_upgrade_and_is_never_filed_again() {
    let team = two_users_of_one_library();
    team.write("lockfile.toml", "builder = 1");
    let planned = team.build("lone scratch", &["lib"]);
    let (lib, store) = (planned.step("lib"), team.services("lone").store.clone());
    let stale = store.import().unwrap().commit(crate::tree::tests::tree(&["stale/"])).unwrap().id();
    let record = Record::new(StepKind::Recipe, "lib", stale, Default::default());
    store.publish(&[lib.former_key().unwrap()], &record).unwrap();

    let run = team.build("lone", &["a"]);
    assert_eq!((run.tree("lib"), &run.built[..]), (stale, &["a".to_owned()][..]));
    assert_eq!(store.record(lib.key).unwrap(), None);
    assert_eq!(store.record(run.step("a").former_key().unwrap()).unwrap(), None);
    assert_eq!(run.outcome("a").record.maker, Maker::ThisMachine);

    team.write("lockfile.toml", "builder = 2");
    assert_eq!(team.build("lone", &["a"]).built, ["a", "lib"]);
    // What this forge built on nothing old is found by its content key.
    assert!(team.build("lone scratch", &["lib"]).built.is_empty());
}
