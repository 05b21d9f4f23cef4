//! An action holds all that its job needs.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::*;
use crate::cache::CacheConfig;
use crate::digest::{Fields, TreeId};
use crate::engine::Services;
use crate::engine::tests::{Team, engine, services};
use crate::store::{Record, StepKind};

/// Set for the second process: the directory with the action and the cache.
const FROM: &str = "FORGE_TEST_ACTION_FROM";

/// Keeps each action that it passes on.
struct Recorder(LocalExecutor, Arc<Mutex<Vec<Action>>>);

impl Executor for Recorder {
    fn admit(&self, declared: &Declaration, name: &str) -> Result<(), ExecError> {
        self.0.admit(declared, name)
    }

    fn run(&self, action: &Action, resources: Resources) -> Result<Product, ExecError> {
        self.1.lock().push(action.clone());
        self.0.run(action, resources)
    }

    fn enter(&self, action: &Action, resources: Resources, visit: &Visit) -> Result<ExitStatus, ExecError> {
        self.0.enter(action, resources, visit)
    }

    fn has_stopped_build(&self, workspace: Key) -> bool {
        self.0.has_stopped_build(workspace)
    }
}

fn executor(services: &Services) -> LocalExecutor {
    LocalExecutor::new(
        services.store.clone(),
        services.host.clone(),
        services.reporter.clone(),
        Isolation::WherePossible,
    )
}

fn trees_of(action: &Action) -> impl Iterator<Item = TreeId> {
    let members = action.inputs.needs.iter().chain(&action.inputs.tools);
    members.map(|member| member.tree).chain([action.inputs.sources])
}

fn run(services: &Services, action: &Action, jobs: usize) -> Result<StoredTree, ExecError> {
    executor(services).run(action, Resources::new("app", "app".to_owned(), action.key(), jobs)).map(|it| it.tree)
}

/// Builds a recipe that writes down all it sees, and gives its action and its tree.
fn first_build() -> (Team, Arc<Services>, Action, StoredTree) {
    let app = r#"needs = "lib"
        options.level = 3
        source.path = "../src"
        overrides = ["lib"]
        relocate = ["/opt/app"]
        [build]
        tools = "tool"
        needs = "headers"
        env.GREETING = "a 'b' {{ prefix }}"
        script = '''
        seen=$(env | grep -Ev '^(JOBS|CMAKE_BUILD_PARALLEL_LEVEL)=' | sort; greet; cat input $CMAKE_TOOLCHAIN_FILE; ls $PREFIX)
        rm $PREFIX/lib; echo "$seen /opt/app/x" >$PREFIX/lib
        '''"#;
    let team = Team::new(&[
        ("lib", "build.script = 'echo lib >$PREFIX/lib'\nexport.env.LIB_ROOT = '{{ prefix }}'"),
        ("headers", "build.script = 'echo h >$PREFIX/header'\nexport.cmake.HEADERS = true"),
        ("tool", "build.script = 'mkdir $PREFIX/bin; echo echo hello >$PREFIX/bin/greet; chmod +x $PREFIX/bin/greet'"),
        ("app", app),
    ]);
    team.write("src/input", "from the source\n");
    let (services, actions) = (team.services("first"), Arc::<Mutex<Vec<Action>>>::default());
    let engine = engine(&services, Recorder(executor(&services), actions.clone()));
    let root = team.plan(&engine, &["app"]).remove(0).root;
    let tree = engine.realize(&[&root]).unwrap().get(&root).unwrap().tree.clone();
    let action = actions.lock().pop().unwrap();
    (team, services, action, tree)
}

#[test]
fn an_action_sent_as_json_gives_the_same_tree_in_another_process_and_store() {
    crate::needs_namespaces!();
    if let Some(from) = std::env::var_os(FROM).map(PathBuf::from) {
        let cache = CacheConfig::new(
            from.join("cache").to_str().unwrap().parse().unwrap(),
            vec![crate::cache::SigningKey::generate().public()],
        );
        let services = services(&from.join("second"), Some(cache));
        let action: Action = serde_json::from_slice(&fs_err::read(from.join("action.json")).unwrap()).unwrap();
        trees_of(&action)
            .for_each(|tree| drop(services.caches.restore(&services.store, tree, "input").unwrap().unwrap()));
        let answer = format!("{} {}", action.key(), run(&services, &action, 7).unwrap().id());
        return fs_err::write(from.join("answer"), answer).unwrap();
    }
    let (team, services, action, tree) = first_build();
    let seen = crate::store::Contents::read(&*services.store, tree.get("lib").unwrap().as_file().unwrap()).unwrap();
    let seen = String::from_utf8(seen).unwrap();
    for sign in ["LEVEL=3", "GREETING=a 'b' /forge/", "LIB_ROOT=", "hello", "from the source", "HEADERS", "\nheader\n"]
    {
        assert!(seen.contains(sign), "no {sign} in {seen}");
    }
    for id in trees_of(&action) {
        let (record, key) =
            (Record::new(StepKind::Download, "input", id, Fields::default()), Key::from_bytes(*id.as_bytes()));
        services.caches.push(&services.store, &[key], &record, &services.store.require(id).unwrap(), &team.signer());
    }
    team.write("action.json", &serde_json::to_string(&action).unwrap());
    // The second process has no recipe and no source to read.
    ["recipes", "src"].into_iter().for_each(|name| fs_err::remove_dir_all(team.path(name)).unwrap());
    let this_test = std::thread::current().name().unwrap().to_owned();
    duct::cmd!(std::env::current_exe().unwrap(), "--exact", this_test)
        .env(FROM, team.path(""))
        .stdout_null()
        .run()
        .unwrap();
    assert_eq!(fs_err::read_to_string(team.path("answer")).unwrap(), format!("{} {}", action.key(), tree.id()));
}

#[test]
fn an_action_is_refused_where_it_could_give_another_result() {
    let (team, services, action, _) = first_build();
    let changed = |change: &dyn Fn(&mut Declaration)| {
        let mut declared = Declaration::clone(&action.declared);
        change(&mut declared);
        run(&services, &Action { declared: declared.into(), ..action.clone() }, 1).map(drop)
    };
    let other_compiler =
        |it: &mut Declaration| Arc::make_mut(it.host.as_mut().unwrap()).compilers.set("gcc", "gcc 1.0");
    assert!(matches!(changed(&other_compiler), Err(ExecError::OtherHost { .. })));
    assert!(matches!(changed(&|it| it.revision += 1), Err(ExecError::OtherRevision { .. })));
    let without_inputs = run(&team.services("empty"), &action, 1);
    assert!(without_inputs.unwrap_err().to_string().starts_with("the store lacks the tree"));
}

#[test]
fn a_test_that_is_given_no_composed_prefix_lays_out_its_own() {
    let (_team, services, action, _) = first_build();
    let test = |script: &str| {
        let declared =
            Declaration { task: crate::action::Task::Test(script.to_owned()), ..Declaration::clone(&action.declared) };
        run(&services, &Action { declared: declared.into(), ..action.clone() }, 1)
    };
    assert!(test("grep -x lib $LIB_ROOT/lib").unwrap().is_empty());
    assert!(matches!(test("grep other $PREFIX/lib"), Err(ExecError::Failed { what: "test", .. })));
}
