//! `forge why`, the status line's short form, and `forge graph`.

use crate::support::git::Repositories;
use crate::support::material::bash;
use crate::support::registry::{Contents, shell_layer};
use crate::support::repository::ARCHITECTURE;
use crate::world::World;

/// `why` prints these lines and no others, and the build of `app` then gives `short` as its reason.
#[track_caller]
fn explains(world: &World, flags: &str, lines: &[&str], short: &str) {
    let why = world.forge(&format!("why app {flags}")).success();
    assert_eq!(why.stdout.lines().collect::<Vec<_>>(), lines);
    world.forge(&format!("build app {flags}")).success().says(&format!("Building app ({short})"));
    assert_eq!(world.forge(&format!("why app {flags}")).stdout, "app is built, and nothing differs\n");
}

/// `app` needs `mid`, which needs `low`. Each copies what it is given, so every change reaches `app`.
fn chain(low: &str) -> World {
    let world = World::new();
    world.recipe("low", low);
    world.recipe("mid", "needs = ['low']\nbuild.script = 'cat $PREFIX/low* >$PREFIX/mid'");
    world.recipe("app", "needs = ['mid']\nbuild.script = 'cat $PREFIX/mid >$PREFIX/app'");
    world
}

#[test]
fn an_option_is_named_once_and_what_it_renders_is_not() {
    let world = chain(
        "options.cuda_archs = ['89']\nexport.env.ARCHS = '{{ cuda_archs }}'\n\
         [build]\nenv.A = '{{ cuda_archs }}'\nscript = 'echo $A >$PREFIX/low'",
    );
    let first = world.forge("why app").success();
    assert!(first.stdout.starts_with("app: no earlier result is known\n"), "{first:?}");
    world.build("app");
    let why = world.forge("why app --with cuda_archs=90 --json").success().json();
    assert_eq!(why["unbuilt"], serde_json::json!(["app", "mid", "low"]));
    assert_eq!([&why["causes"][0]["field"], &why["causes"][0]["new"]], ["option.cuda_archs", "90"]);
    explains(&world, "--with cuda_archs=90", &["low: `cuda_archs`: 89 to 90"], "`cuda_archs`: 89 to 90");
}

#[test]
fn an_option_does_not_hide_another_recipe_s_export() {
    let world = chain("export.env.MODE = 'a'\nbuild.script = 'echo >$PREFIX/low'");
    world.edit("recipes/app.toml", "needs", "options.fast = false\nneeds").build("app");
    world.edit("recipes/low.toml", "'a'", "'b'");
    let lines = ["app: `fast`: false to true", "low: `export.env.MODE`: a to b"];
    explains(&world, "--with fast=true", &lines, "`fast`: false to true, and 1 more");
}

#[test]
fn a_script_an_export_and_a_new_need_are_each_named_alone() {
    let world = chain("export.cmake.ROOT = '{{ prefix }}'\nbuild.script = 'echo 1 >$PREFIX/low'");
    world.build("app");
    world.edit("recipes/low.toml", "echo 1", "echo 2");
    explains(&world, "", &["low: `script` changed"], "low: `script` changed");

    world.edit("recipes/low.toml", "}}'", "}}/sdk'");
    let export = "low: `export.cmake.ROOT`: $PREFIX to $PREFIX/sdk";
    explains(&world, "", &[export], export);

    world.recipe("extra", "needs = ['deep']\nexport.env.X = '1'").recipe("deep", "").build("extra");
    world.edit("recipes/mid.toml", "['low']", "['low', 'extra']");
    explains(&world, "", &["mid: the need `extra` was added"], "mid: the need `extra` was added");
}

#[test]
fn a_pin_and_a_patch_are_each_named_alone() {
    let repositories = Repositories::default();
    let old = repositories.commit("low", "echo 1 >low; echo a >low-a; echo b >low-b");
    let world = chain(&format!("[[source]]\ngit = '{}/low'\npatches = ['b.patch']", repositories.root().display()));
    let patch = |file: &str, new: &str| format!("--- a/low-{file}\n+++ b/low-{file}\n@@ -1 +1 @@\n-{file}\n+{new}\n");
    world.write("recipes/b.patch", patch("b", "x")).build("app");

    let new = repositories.commit("low", "echo 2 >low");
    world.forge("update low").success();
    let pin = format!("low: the pin of source 1: {} to {}", &old[..12], &new[..12]);
    explains(&world, "", &[&pin], &pin);

    world.write("recipes/b.patch", patch("b", "y"));
    explains(&world, "", &["low: the patch `b.patch` changed"], "low: the patch `b.patch` changed");

    world.write("recipes/a.patch", patch("a", "z")).edit("recipes/low.toml", "['b", "['a.patch', 'b");
    explains(&world, "", &["low: the patch `a.patch` was added"], "low: the patch `a.patch` was added");
}

#[test]
fn a_tool_is_followed_to_its_own_cause() {
    let world = World::new();
    let tool = "options.gen = '1.0'\n[[source]]\npath = 'gen'\nsubdir = '{{ gen }}'";
    world.recipe("gen", tool).recipe("other", "").write("recipes/gen/1.0/v", "1").write("recipes/gen/2.0/v", "2");
    world.recipe("app", "[build]\ntools = ['gen']\nscript = 'cp $TOOLS/v $PREFIX'").build("app");
    world.edit("recipes/gen.toml", "1.0", "2.0");
    explains(&world, "", &["gen: `gen`: 1.0 to 2.0"], "`gen`: 1.0 to 2.0");
    world.write("recipes/gen/2.0/v", "3");
    explains(&world, "", &["gen: the files of source 1 changed"], "gen: the files of source 1 changed");
    world.edit("recipes/app.toml", "['gen']", "['gen', 'other']");
    explains(&world, "", &["app: the tool `other` was added"], "the tool `other` was added");
}

#[test]
fn a_tool_that_this_store_never_had_is_named_itself_or_by_its_option() {
    let mut first = World::new();
    first.recipe("gen", "options.g = 1\nbuild.script = 'echo $G >$PREFIX/g'");
    first.recipe("app", "build = { tools = ['gen'], script = 'cp $TOOLS/g $PREFIX' }");
    let (key, cache) = (first.forge("key new --json").success().json(), first.beside("cache"));
    let mut second = first.second_machine("cold");
    for (world, flags) in [(&mut first, "app --push"), (&mut second, "app")] {
        world.set("FORGE_SIGNING_KEY", key["secret"].as_str().unwrap()).set("FORGE_CACHE", &cache);
        world.set("FORGE_HOST_ID", "one").build(flags);
    }
    assert_eq!(second.forge("why app --with g=2").success().stdout, "gen: `g`: 1 to 2\n");
    second.edit("recipes/gen.toml", "echo", "printf");
    assert_eq!(second.forge("why app").success().stdout, "app: the tool `gen` changed\n");
}

#[test]
fn the_host_s_compiler_is_one_cause_for_all_its_builds() {
    let mut world = chain("build.script = 'echo >$PREFIX/low'");
    let install = |world: &World, version: &str| {
        bash(&world.project, &format!("mkdir -p cc; printf '#!/bin/sh\\necho cc {version}' >cc/cc; chmod +x cc/cc"))
    };
    install(&world, "12.2");
    let path = format!("{}/cc:/usr/bin:/bin", world.project.display());
    world.set("PATH", path).build("app");
    install(&world, "13.1.0");
    let compiler = "the host compiler `cc`: cc 12.2 to cc 13.1.0";
    explains(&world, "", &[&format!("app: {compiler}")], compiler);
}

#[test]
fn a_base_is_named_alone() {
    crate::needs_namespaces!();
    let (world, images, platform) = (World::new(), Contents::default(), format!("linux/{ARCHITECTURE}"));
    let (server, shell) = (images.serve(), shell_layer());
    let digest = |image: serde_json::Value| image["digest"].as_str().unwrap()["sha256:".len()..][..12].to_owned();
    let old = digest(images.image("1", &platform, &[&shell]));
    world.recipe("os", format!("base.image = '{}/os:1'", server.host()));
    world.recipe("app", "[build]\nbase = 'host'\nscript = 'echo >$PREFIX/app'").build("app");
    world.edit("recipes/app.toml", "host", "os");
    explains(&world, "", &["app: the base: host to os"], "the base: host to os");

    let new = digest(images.image("1", &platform, &[&shell, &crate::support::archives::tar(&["news = 1"])]));
    world.forge("update os").success();
    let pin = format!("os: the image's pin: {old} to {new}");
    explains(&world, "", &[&pin], &pin);
}

#[test]
fn a_comment_a_description_or_a_test_rebuilds_nothing() {
    let world = chain("description = 'Old'\noptions.n = 1\nbuild.script = 'echo $N >$PREFIX/low'");
    world.edit("recipes/app.toml", "needs", "test.script = 'true'\nneeds").build("app");
    world.edit("recipes/low.toml", "description = 'Old'", "# A comment.\ndescription = 'New'\nlicense = 'MIT'");
    world.edit("recipes/app.toml", "'true'", "'test -f $PREFIX/app'");
    assert_eq!(world.forge("why app").success().stdout, "app is built, and nothing differs\n");
    let again = world.forge("build app").success();
    assert_eq!((again.subjects("Building"), again.subjects("Testing")), (vec![], vec!["app"]));
    explains(&world, "--with n=2", &["low: `n`: 1 to 2"], "`n`: 1 to 2");
}

#[test]
fn a_graph_is_drawn_in_three_ways() {
    let world = chain("version = '1 \"b\"'");
    world.recipe("gen", "needs = ['mid']").edit("recipes/app.toml", "build.", "build.tools = ['gen']\nbuild.");
    let graph = |format: &str| world.forge(&format!("graph app {format}")).success();
    assert_eq!(graph("").stdout, "app\n├── mid\n│   └── low 1 \"b\"\n└── gen (tool)\n    └── mid (*)\n");
    let dot = graph("--format dot").stdout;
    assert!(dot.starts_with("digraph forge {\n  n0 [label=\"low 1 \\\"b\\\"\"];\n"), "{dot}");
    assert!(dot.ends_with("  n3 -> n1;\n  n3 -> n2 [label=\"tool\", style=dashed];\n}\n"), "{dot}");
    let mermaid = graph("--format mermaid").stdout;
    assert!(mermaid.starts_with("graph TD\n  n0[\"low 1 #34;b#34;\"]\n"), "{mermaid}");
    assert!(mermaid.ends_with("  n3 --> n1\n  n3 -. tool .-> n2\n"), "{mermaid}");
    assert_eq!(graph("--json").json()["edges"][3], serde_json::json!({ "from": 3, "to": 2, "kind": "tool" }));
    assert!(!world.project.join(".forge").exists());
}
