//! `[[import]]`: another project's recipes and pins.

use serde_json::json;

use crate::support::git::Repositories;
use crate::support::material::bash;
use crate::support::stack;
use crate::world::World;

const GIT: &str = "git -c user.name=a -c user.email=a@example.com";

/// A recipe whose result has the file `NAME`, with this text in it.
fn writing(name: &str, text: &str) -> String {
    format!("build.script = 'echo {text} >$PREFIX/{name}'\n")
}

fn importing(world: &World, paths: &[&str]) {
    world.write("forge.toml", String::from_iter(paths.iter().map(|path| format!("[[import]]\npath = '{path}'\n"))));
}

/// The text of a file in the prefix that `arguments` build.
fn built(world: &World, arguments: &str, file: &str) -> String {
    world.read(world.build(arguments).join(file)).trim_end().to_owned()
}

fn commit(world: &World, name: &str) -> String {
    let script = format!("git init -qb main; git add -A; {GIT} commit -qm change; git rev-parse HEAD");
    bash(&world.beside(name), &script).trim().to_owned()
}

/// The project `team` beside the world's, whose recipe `lib` has the branch of a repository as it is now.
fn with_team(world: &World, team: &str, repositories: &Repositories) {
    let source = format!("source = {{ git = '{}/lib', rev = 'main' }}", repositories.root().display());
    world.write(format!("../{team}/recipes/lib.toml"), source);
    world.forge(&format!("-C ../{team} lock")).success();
}

#[test]
#[ignore = "needs a Debian mirror, cmake and ninja; run scripts/test"]
fn a_second_repository_restores_the_real_stack_with_one_import_and_pins_nothing_again() {
    let (mut team, mut other) = (World::named("team"), World::named("other"));
    stack::write(&team.project);
    let key = team.forge("key new --json").success().json();
    let cache = team.beside("cache");
    for world in [&mut team, &mut other] {
        world.set("FORGE_CACHE", &cache).set("FORGE_HOST_ID", "one kind");
        world.set("FORGE_CACHE_KEYS", key["public"].as_str().unwrap());
    }
    let identity = team.set("FORGE_SIGNING_KEY", key["secret"].as_str().unwrap()).identity("app --push");
    let head = commit(&team, "team");

    other.write("forge.toml", format!("[[import]]\ngit = '{}'\nrev = 'main'\n", team.project.display()));
    let restored = other.forge("build --json app").success();
    assert_eq!((restored.identity(), restored.subjects("Building")), (identity, vec![]));
    assert!(other.forge("run app --locked").success().stdout.contains(stack::GREETING));
    other.forge("lock --locked").success();
    let lockfile = other.read("lockfile.toml");
    assert!(lockfile.contains(&head) && lockfile.matches("[[").count() == 1, "{lockfile}");
}

#[test]
fn an_import_s_pins_are_used_where_they_are_and_move_with_it() {
    let (world, repositories) = (World::new(), Repositories::default());
    repositories.commit("lib", "echo 1 >file");
    with_team(&world, "team", &repositories);
    repositories.commit("lib", "echo 2 >file");
    importing(&world, &["../team"]);
    world.recipe("app", "needs = 'lib'").recipe("twin", world.read("../team/recipes/lib.toml"));
    for name in ["app", "twin"] {
        assert_eq!(built(&world, &format!("{name} --locked"), "file"), "1");
    }
    world.forge("lock").success();
    fs_err::remove_file(world.project.join("recipes/twin.toml")).unwrap();
    world.forge("update").success().says("0 pins");
    assert!(!world.project.join("lockfile.toml").exists());

    world.forge("-C ../team update").success();
    assert_eq!(built(&world, "app", "file"), "2");
    world.forge("update lib").success().says("0 pins");

    let (theirs, newest) = (world.read("../team/lockfile.toml"), repositories.commit("lib", "echo 3 >file"));
    assert!(world.forge("update lib").success().stdout.contains(&format!(" -> {newest}")));
    world.forge("lock --locked").success();
    assert_eq!((built(&world, "app", "file"), world.read("../team/lockfile.toml")), ("3".into(), theirs));

    fs_err::remove_file(world.project.join("lockfile.toml")).unwrap();
    world.recipe("twin", world.read("../team/recipes/lib.toml")).forge("update").success();
    assert_eq!(built(&world, "twin", "file"), "3");
}

#[test]
fn a_repository_is_pinned_until_it_is_updated_and_serves_offline_after_gc() {
    let (world, repositories) = (World::new(), Repositories::default());
    let write = |text: &str| {
        let recipe = "echo \"source.path = '../../files'\" >sdk/recipes/lib.toml";
        repositories.commit("team", &format!("mkdir -p sdk/recipes files; {recipe}; echo {text} >files/file"))
    };
    let (first, server) = (write("1"), repositories.serve());
    let mirror = format!("mirrors.'https://code.invalid/' = '{}'\n", server.url("/"));
    world.write("forge.toml", mirror + "[[import]]\ngit = 'https://code.invalid/team'\nrev = 'main'\nsubdir = 'sdk'");
    world.forge("build lib --locked").failure().says("no pin for the import https://code.invalid/team at main");
    let label = "sdk of https://code.invalid/team at main";
    assert_eq!(world.forge("list").success().stdout, format!("lib    from {label}\n"));
    assert!(!world.project.join("lockfile.toml").exists());

    assert_eq!(built(&world, "lib", "file"), "1");
    let second = write("2");
    world.forge("gc").success();
    assert_eq!(built(&world, "lib --offline --locked", "file"), "1");
    let import = json!({ "source": label, "commit": first });
    assert_eq!(world.forge("list --json").success().json()[0]["import"], import);
    assert_eq!(world.forge("graph lib --json").success().json()["nodes"][0]["import"], import);
    assert_eq!(world.forge("why lib --json").success().json()["imports"]["lib"], import);
    assert_eq!(world.forge("graph lib").success().stdout, format!("lib (from {label})\n"));
    assert!(world.forge("why lib").success().stdout.starts_with(&format!("lib comes from {label}\n")));
    assert!(world.forge("outdated").success().stdout.contains("forge update --imports"));

    world.forge("update --imports --dry-run").success();
    world.forge("update lib").success();
    assert_eq!(built(&world, "lib", "file"), "1");
    assert!(world.forge("update --imports").success().stdout.contains(&format!("{first} -> {second}")));
    assert_eq!(built(&world, "lib --locked", "file"), "2");

    // An edit of the store's copy is never built.
    let copy = "f=$(grep -l 2 checkouts/*-import/files/file); rm $f; echo 9 >$f";
    bash(&world.store, copy);
    assert_eq!(built(&world, "lib", "file"), "2");
    world.write("forge.toml", "").recipe("own", "source.path = '.'").forge("lock").success().says("Removed");
}

#[test]
fn update_gets_past_a_commit_that_is_gone() {
    let (world, repositories) = (World::new(), Repositories::default());
    repositories.commit("team", "mkdir recipes; echo \"source.path = '.'\" >recipes/lib.toml");
    world.write("forge.toml", format!("[[import]]\ngit = '{}/team'", repositories.root().display()));
    world.forge("lock").success();
    repositories
        .run("team", "git commit -q --amend -m other; git reflog expire --expire=now --all; git gc -q --prune=now");
    let other = world.second_machine("other");
    other.forge("build lib").failure().says("forge.toml:1:1");
    for command in ["gc", "du", "list --catalog", "update", "build lib --locked"] {
        other.forge(command).success();
    }
}

#[test]
fn own_recipes_win_and_may_extend_what_they_hide_and_imports_beat_the_catalog() {
    let world = World::new();
    importing(&world, &["../team"]);
    world
        .write("../team/recipes/top.toml", "needs = ['zlib', 'lib']")
        .write("../team/recipes/zlib.toml", writing("z", "team"));
    let lib = "source.path = 'lib'\noptions.word = 'team'\nbuild.script = 'echo $WORD $(cat file) >$PREFIX/lib.txt'";
    world.write("../team/recipes/lib.toml", lib).write("../team/recipes/lib/file", "theirs");
    assert_eq!([built(&world, "top", "z"), built(&world, "top", "lib.txt")], ["team", "team theirs"]);
    world.forge("add zlib").success().says("`zlib` from ../team");
    assert!(!world.project.join("recipes").exists());

    world.recipe("zlib", writing("z", "own")).recipe("lib", "extends = 'lib.toml'\noptions.word = 'own'");
    assert_eq!([built(&world, "top", "z"), built(&world, "top", "lib.txt")], ["own", "own theirs"]);
    assert_eq!(world.forge("graph top").success().stdout, "top (from ../team)\n├── lib\n└── zlib\n");
    world.recipe("alone", "extends = 'alone.toml'").forge("graph alone").failure().says("extends itself");
}

#[test]
fn two_imports_clash_on_a_recipe_or_a_pin_until_the_project_settles_it() {
    let (world, repositories) = (World::new(), Repositories::default());
    for (team, text) in [("a", "1"), ("b", "2")] {
        repositories.commit("lib", &format!("echo {text} >file"));
        with_team(&world, team, &repositories);
    }
    importing(&world, &["../a", "../b"]);
    for command in ["build lib", "list", "lock"] {
        world
            .forge(command)
            .failure()
            .says("two imports have recipes/lib.toml: ../a, and ../b")
            .says("except = [\"lib\"]");
    }
    world.edit("forge.toml", "'../b'", "'../b'\nexcept = ['libb']").forge("list").failure().says("did you mean `lib`?");
    world.edit("forge.toml", "libb", "lib");
    assert_eq!(built(&world, "lib", "file"), "1");

    repositories.commit("lib", "echo 3 >file");
    world.recipe("twin", world.read("../a/recipes/lib.toml"));
    world.forge("build twin").failure().says("at main differently: ../a, and ../b");
    world.forge("update twin").success();
    assert_eq!(built(&world, "twin --locked", "file"), "3");
}

#[test]
fn one_relative_path_in_two_projects_is_two_repositories() {
    let world = World::new();
    let recipe = "source = { git = '../code', rev = 'main' }";
    for (project, name) in [("project", "own"), ("team", "lib")] {
        world
            .write(format!("../{project}/code/file"), project)
            .write(format!("../{project}/recipes/{name}.toml"), recipe);
        commit(&world, &format!("{project}/code"));
    }
    importing(&world, &["../team"]);
    world.forge("build lib").failure().says("run `forge lock` in that project");
    world.forge("-C ../team lock").success();
    world.forge("lock").success();
    world.forge("update").success();
    world.forge("update lib").failure().says("only that project can move its pin");
    assert_eq!([built(&world, "own --locked", "file"), built(&world, "lib --locked", "file")], ["project", "team"]);
}

#[test]
fn an_import_s_options_and_profiles_reach_its_recipes_and_the_project_s_own_win() {
    let world = World::new();
    let recipe = |name: &str| format!("options.word = 'default'\n{}", writing(name, "$WORD"));
    let settings = |word: &str| format!("options.word = '{word}'\nprofile.loud.options.word = 'loud-{word}'\n");
    world.write("../team/common.toml", recipe("lib.txt"));
    world.write("../team/recipes/lib.toml", "extends = '../common.toml'").write("../team/forge.toml", settings("team"));
    importing(world.recipe("own", recipe("own.txt")), &["../team"]);
    assert_eq!([built(&world, "lib", "lib.txt"), built(&world, "own", "own.txt")], ["team", "default"]);
    assert_eq!(world.identity("lib"), world.forge("-C ../team build --json lib").success().identity());
    assert_eq!(built(&world, "lib --profile loud", "lib.txt"), "loud-team");

    world.write("../outer/forge.toml", settings("outer") + "[[import]]\npath = '../team'");
    importing(&world, &["../outer"]);
    assert_eq!(
        [built(&world, "lib", "lib.txt"), built(&world, "lib --profile loud", "lib.txt")],
        ["outer", "loud-outer"]
    );
    assert_eq!(world.forge("graph lib").success().stdout, "lib (from ../team, by way of ../outer)\n");

    importing(&world, &["../outer", "../team"]);
    world.forge("build lib").failure().says("two imports disagree on the profile `loud`");
    world.write("forge.toml", format!("profile.loud = {{}}\n{}", world.read("forge.toml")));
    world.forge("build lib").failure().says("two imports disagree on the option `word`");
    world.write("forge.toml", format!("options.word = 'own'\n{}", world.read("forge.toml")));
    assert_eq!(built(&world, "lib", "lib.txt"), "own");
}

#[test]
fn an_import_s_own_import_has_its_pin_and_its_caches_are_not_trusted() {
    let (world, repositories) = (World::new(), Repositories::default());
    let write = |text| {
        repositories.commit(
            "base",
            &format!("mkdir -p recipes; echo \"{}\" >recipes/lib.toml", writing("file", text).replace('$', "\\$")),
        )
    };
    write("1");
    let import = format!("[[import]]\ngit = '{}/base'\n", repositories.root().display());
    world.write("../team/forge.toml", import).forge("-C ../team lock").success();
    write("2");
    world.write("../team/forge.toml", world.read("../team/forge.toml") + "[[cache]]\nurl = 'cache'\n");
    importing(&world, &["../team"]);
    assert_eq!(built(&world, "lib --locked", "file"), "1");
    world.forge("push").failure().says("there is no cache to push to");
}

#[test]
fn a_wrong_import_is_an_error_at_its_table() {
    let world = World::new();
    world.write("../loop/forge.toml", "[[import]]\npath = '../project'").write("../bare/lib.toml", "");
    world.write("../repository/recipes/lib.toml", "");
    commit(&world, "repository");
    for (table, message) in [
        ("", "needs exactly one of `git` and `path`"),
        ("git = 'a'\npath = 'b'", "needs exactly one of `git` and `path`"),
        ("path = '../bare'\nrev = 'v1'", "and so no `rev`"),
        ("path = ' '", "has an empty value"),
        ("git = 'a'\ntag = 'v1'", "did you mean `rev`?"),
        ("path = '../absent'", "../absent is not a forge project"),
        ("path = '../bare'", "the directory that holds recipes/"),
        ("path = '.'", "imports itself"),
        ("path = '../loop'", "imports itself"),
        ("git = '../repository'\nrev = 'v9'", "v9"),
        ("git = '../repository'\nsubdir = '../..'", "is not inside the repository"),
        ("git = '../repository'\nsubdir = 'absent'", "is not a forge project"),
    ] {
        world
            .write("forge.toml", format!("[[import]]\n{table}"))
            .forge("list")
            .failure()
            .says(message)
            .says("forge.toml:");
    }
}
