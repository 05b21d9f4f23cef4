//! What a recipe exports arrives unchanged, whatever characters it holds.

use crate::world::World;

const VALUE: &str = "-a  'b' \"c\" $HOME ${d} $(e) `f` ;g\\;h\\n #i @j@ %k% [l é\n\nm\\";
const FOLDER: &str = "it's a $place";

/// `sdk` exports the value in every way, and the directory `odd dir` in a search path.
fn exporting() -> World {
    let (world, value) = (World::named(FOLDER), serde_json::Value::from(VALUE));
    let export = format!("env = {{ ODD = {value}, ROOT = '{{{{ prefix }}}}' }}\ncmake.ODD = {value}");
    world.recipe("sdk", format!("[export]\n{export}\nprepend.SEARCH = ['odd dir']"));
    world
}

/// Runs `command`, which prints `$ODD`, `$ROOT` and `$SEARCH` after loading the environment.
#[track_caller]
fn assert_arrives(world: &World, command: &str) {
    let prefix = world.build("sdk");
    for (before, after) in [("unset SEARCH", ""), ("export SEARCH=/old", ":/old")] {
        let printed = world.shell(&format!("{before}\n{command}")).success().stdout;
        assert_eq!(printed, format!("{VALUE}\n{0}\n{0}/odd dir{after}\n", prefix.display()), "{command}");
    }
}

#[test]
fn values_arrive_through_run_env_and_env_sh() {
    let world = exporting();
    assert_arrives(&world, "forge run sdk -- printenv ODD ROOT SEARCH");
    assert_arrives(&world, "eval \"$(forge env sdk)\"; printenv ODD ROOT SEARCH");
    assert_arrives(&world, "sh -euc '. .forge/sdk/forge/env.sh; printenv ODD ROOT SEARCH'");
    assert_eq!(world.forge("env sdk --json").success().json()["ODD"], VALUE);
}

#[test]
#[ignore = "needs fish; run scripts/test"]
fn values_arrive_in_fish() {
    assert_arrives(&exporting(), "fish --no-config -c 'forge env sdk --shell fish | source; printenv ODD ROOT SEARCH'");
}

#[test]
fn a_value_of_several_lines_is_delimited_in_github_s_file() {
    let world = exporting();
    let file = world.forge("env sdk --shell github").success().stdout;
    let (delimiter, rest) = file.split_once("ODD<<").unwrap().1.split_once('\n').unwrap();
    assert_eq!(rest.split_once(&format!("\n{delimiter}\n")).unwrap().0, VALUE);
    assert!(file.contains(&format!("\nROOT={}/.forge/sdk\n", world.project.display())));
}

#[test]
fn exports_options_and_variables_arrive_in_scripts() {
    for isolation in ["", "--no-sandbox"] {
        let (world, value) = (exporting(), serde_json::Value::from(VALUE));
        let script = "printf %s \"$ODD\" \"$CHOICE\" \"$OWN\" \"$LIST\" >$PREFIX/seen; test $ROOT = $PREFIX";
        let options = "options = { choice = '', list = [1] }";
        let build = format!("build = {{ env.OWN = {value}, script = '{script}' }}");
        world.recipe("app", format!("needs = 'sdk'\n{options}\n{build}"));
        let choice = shlex::try_quote(VALUE).unwrap();
        let prefix = world.build(&format!("app {isolation} --with list=2,3 --with choice={choice}"));
        assert_eq!(world.read(prefix.join("seen")), VALUE.repeat(3) + "2;3");
    }
}

#[test]
#[ignore = "needs cmake; run scripts/test"]
fn values_arrive_through_the_toolchain_file_and_a_define_beats_them() {
    let world = exporting();
    let lists = "cmake_minimum_required(VERSION 3.18)\nproject(p NONE)\n\
                 file(WRITE seen \"${ODD}|$ENV{ODD}|$ENV{ROOT}|$ENV{SEARCH}\")";
    let prefix = world.write("CMakeLists.txt", lists).build("sdk");
    let configure = "cmake -B build --toolchain \"$(forge build sdk)/forge/toolchain.cmake\"";
    for (define, expected) in [("", VALUE), ("", VALUE), ("-DODD=mine", "mine"), ("", "mine")] {
        world.shell(&format!("{configure} {define}")).success();
        assert_eq!(world.read("seen"), format!("{expected}|{VALUE}|{0}|{0}/odd dir", prefix.display()));
    }
}

#[test]
fn exports_that_disagree_are_settled_by_a_recipe_above_them() {
    let world = World::new();
    world.recipe("a", "export.env.V = 1").recipe("b", "export.env.V = 2").recipe("top", "needs = ['a', 'b']");
    world.forge("build top").failure().says("`a` and `b` export different values of V");
    world.recipe("top", "needs = ['a', 'b']\nexport.env.V = 3");
    assert_eq!(world.forge("run top -- printenv V").success().stdout, "3\n");
}

#[test]
fn a_prefix_that_cmake_or_a_line_would_split_is_refused_by_name() {
    let world = exporting();
    for path in ["a;b", "a\nb"] {
        world.forge(&format!("build sdk --prefix '{path}'")).failure().says(&format!("{path} cannot be a prefix"));
    }
}
