//! Wheels whose programs are only entry points.

use crate::support::archives::zip;
use crate::support::material::bash;
use crate::support::material::material;
use crate::world::World;

/// `recipes/tool-1-py3-none-any.whl`, whose `sed` is not the machine's.
fn world_with_wheel() -> World {
    let world = World::new();
    let code = "import sys\nclass Sed:\n  def run():\n    print('pinned', *sys.argv[1:])\n    return len(sys.argv) - 1";
    let points =
        "[other]\nplugin=tool:x\r\n[console_scripts]\r\nsed= tool.cli:Sed.run [colour]\n../up=tool:x\nbad=tool:x;y()";
    let files = [
        "tool/__init__.py".to_owned(),
        format!("tool/cli.py = {code}"),
        format!("tool-1.dist-info/entry_points.txt = {points}"),
    ];
    world.write("recipes/tool-1-py3-none-any.whl", zip(&files.each_ref().map(String::as_str)));
    world.recipe("tool", "[[source]]\npath = 'tool-1-py3-none-any.whl'\n");
    world
}

#[test]
#[ignore = "needs python3; run scripts/test"]
fn a_wheel_s_entry_point_runs_in_a_build_and_from_a_moved_prefix() {
    let mut world = world_with_wheel();
    world.recipe("app", "build = { tools = 'tool', script = 'sed >$PREFIX/said' }");
    assert_eq!(world.read(world.build("app").join("said")), "pinned\n");

    // The machine has a package of the same name.
    let machine = world.write("machine/tool/__init__.py", "").project.join("machine");
    let script = "mv \"$(forge build tool)\" 'moved here'; ln -s 'moved here/bin/sed' link
                  ./link 'a b' || echo $?; ls 'moved here/bin'; find . -name __pycache__";
    assert_eq!(world.set("PYTHONPATH", machine).shell(script).success().stdout, "pinned a b\n1\nsed\nsed.cmd\n");
}

#[test]
fn a_wheel_that_is_cut_down_gets_no_script_and_the_recipe_s_own_program_stays() {
    let world = world_with_wheel();
    let recipe = world.read("recipes/tool.toml");
    assert!(world.build("tool").join("bin/sed").exists());
    for rule in ["subdir = 'tool'", "exclude = 'tool'"] {
        assert!(!world.recipe("tool", format!("{recipe}{rule}")).build("tool").join("bin").exists(), "{rule}");
    }
    let prefix = world.recipe("tool", format!("{recipe}copy = {{ 'tool/__init__.py' = 'bin/sed' }}")).build("tool");
    assert_eq!(world.read(prefix.join("bin/sed")), "");
}

#[test]
#[ignore = "needs pip, ninja and Meson's real wheel; run scripts/test"]
fn the_catalog_s_meson_configures_builds_and_installs_a_project() {
    let wheels = material("meson-wheel", |directory| drop(bash(directory, "python3 -m pip download meson==1.13.1")));
    let mut world = World::new();
    world.set("PIP_NO_INDEX", "1").set("PIP_FIND_LINKS", wheels);
    // A command with `capture` makes Ninja start Meson again.
    let project = "project('app', 'c', meson_version: '>=1.13')\n\
                   main = custom_target(output: 'main.c', capture: true, command: ['echo', 'int main() {}'])\n\
                   executable('app-' + meson.version(), main, install: true)";
    let script = "meson setup $BUILD --prefix $PREFIX; meson install -C $BUILD";
    world.write("app/meson.build", project).forge("add meson --offline").success();
    world.recipe("app", format!("source.path = '../app'\nbuild = {{ tools = 'meson', script = '{script}' }}"));
    assert!(world.build("app").join("bin/app-1.13.1").is_file());
    let moved = world.shell("mv \"$(forge build meson)\" moved; moved/bin/meson --version").success();
    assert_eq!(moved.stdout, "1.13.1\n");
}

#[test]
fn a_script_yields_to_a_program_that_a_recipe_brings_and_clashes_with_no_other_wheel_s() {
    let world = world_with_wheel();
    world.recipe("built", "needs = 'tool'\nbuild.script = 'echo own >$PREFIX/bin/sed'");
    world.write("recipes/own/bin/sed", "own\n");
    world.recipe("merged", "source = [{ path = 'tool-1-py3-none-any.whl' }, { path = 'own' }]");
    for name in ["built", "merged"] {
        assert_eq!(world.read(world.build(name).join("bin/sed")), "own\n");
    }
    let rival = ["rival.py", "rival-1.dist-info/entry_points.txt = [console_scripts]\nsed=rival:main"];
    world.write("recipes/rival-1-py3-none-any.whl", zip(&rival));
    world.recipe("rival", "source.path = 'rival-1-py3-none-any.whl'").recipe("both", "needs = ['tool', 'rival']");
    assert!(world.read(world.build("both").join("bin/sed")).contains("from rival import main"));
}
