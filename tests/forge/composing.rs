//! Merging trees into a prefix, mending it, and replacing it.

use std::time::SystemTime;

use crate::support::archives::tar;
use crate::support::material::bash;
use crate::world::World;

fn package(world: &World, name: &str, lines: &[&str]) {
    world.write(format!("recipes/{name}.tar"), tar(lines)).recipe(name, format!("source.path = '{name}.tar'\n"));
}

fn modified(world: &World, path: &str) -> SystemTime {
    fs_err::metadata(world.project.join(path)).unwrap().modified().unwrap()
}

#[test]
fn identical_files_merge_and_differing_ones_need_a_winner() {
    let world = World::new().unprivileged();
    package(&world, "cpu", &["LICENSE = l", "doc/LICENSE = l", "lib/libort.so = cpu"]);
    package(&world, "gpu", &["LICENSE = l", "doc/LICENSE = l", "lib/libort.so = gpu"]);
    let orders = ["needs = ['cpu', 'gpu']", "needs = ['gpu', 'cpu']"];
    for needs in orders {
        world.recipe("both", needs).forge("build both").failure().says("`cpu` and `gpu` both have `lib/libort.so`");
        assert_eq!(bash(&world.project, "ls -A .forge"), ".gitignore\n");
    }
    world.edit("recipes/gpu.toml", "source", "overrides = 'lib/libort.*'\nsource");
    for needs in orders {
        world.recipe("both", needs).build("both");
        assert_eq!(bash(&world.project, "cd .forge/both; cat lib/libort.so doc/* share/licenses/?pu/*"), "gpulll");
    }
    world.forge("verify").success();
}

#[test]
fn a_link_in_one_package_meets_a_directory_in_another_in_either_order() {
    let (cuda, zlib) = (["targets/x/include/cuda.h = c", "include -> targets/x/include"], ["include/z.h = z"]);
    let trees = [["a", "b"], ["b", "a"]].map(|[first, second]| {
        let world = World::new();
        package(&world, first, &cuda);
        package(&world, second, &zlib);
        let prefix = world.recipe("both", "needs = ['a', 'b']").build("both");
        assert_eq!(bash(&prefix, "cat include/{cuda,z}.h"), "cz");
        assert_eq!(bash(&world.build(first), "ls include/"), "cuda.h\n");
        world.forge("verify").success();
        serde_json::from_str::<serde_json::Value>(&world.read(".forge/both/forge/prefix.json")).unwrap()["tree"].clone()
    });
    assert_eq!(trees[0], trees[1]);
}

#[test]
fn sources_of_one_recipe_keep_each_licence_that_differs() {
    let world = World::new();
    package(&world, "nvcc", &["nvcc/LICENSE = one", "nvcc/bin/nvcc"]);
    package(&world, "cudart", &["cudart/LICENSE = one", "cudart/lib/libcudart.so"]);
    package(&world, "cudnn", &["cudnn/LICENSE = two", "cudnn/lib/libcudnn.so"]);
    for (into, shelf) in [(".", "share/licenses/cuda"), ("opt", "opt")] {
        let source = |name| format!("[[source]]\npath = '{name}.tar'\nsubdir = '*'\ninto = '{into}'\n");
        let prefix = world.recipe("cuda", ["nvcc", "cudart", "cudnn"].map(source).concat()).build("cuda");
        assert_eq!(bash(&prefix.join(shelf), "grep . LICENSE*"), "LICENSE:one\nLICENSE.3:two\n");
    }
}

#[test]
fn an_edited_prefix_is_mended_and_an_intact_one_is_left_alone() {
    let world = World::new();
    package(&world, "sdk", &["include/a.h = a", "bin/tool* = t", "lib64 -> lib", "lib/"]);
    let prefix = world.build("sdk");
    let state = || bash(&prefix, "find . -printf '%p %M %l\\n' | sort; cat include/a.h forge/env.sh");
    let (whole, inode) = (state(), bash(&prefix, "stat -c %i ."));
    world.build("sdk");
    assert_eq!(bash(&prefix, "stat -c %i ."), inode);
    for edit in [
        "chmod u+w include/a.h; printf b >include/a.h",
        "rm -r include",
        "chmod a-x bin/tool",
        "ln -sfn bin lib64",
        "touch lib/stray",
        "rm forge/env.sh",
        "echo { >forge/prefix.json",
    ] {
        bash(&prefix, edit);
        world.build("sdk");
        assert_eq!(state(), whole, "{edit}");
    }
    world.forge("verify").success();
}

#[test]
fn a_directory_that_forge_did_not_make_is_never_replaced() {
    let world = World::new();
    world.recipe("sdk", "build.script = 'echo >$PREFIX/made'").write("mine/notes", "kept").write("file", "kept");
    bash(&world.project, "ln -s mine link; mkdir empty");
    for path in ["mine", "link", "file", "."] {
        let ran = world.forge(&format!("build sdk --prefix {path}")).failure().says("not a prefix that forge made");
        assert!(ran.subjects("Building").is_empty());
    }
    world.write(".forge/sdk/notes", "kept").forge("build sdk").failure().says("not a prefix that forge made");
    assert_eq!(bash(&world.project, "cat mine/* file .forge/sdk/*"), "keptkeptkept");
    assert_eq!(world.build("sdk --prefix empty"), world.project.join("empty"));
}

#[test]
fn only_what_changed_is_newer_even_after_the_prefix_is_deleted() {
    let world = World::new();
    let version = |changing: &str, target: &str| {
        package(
            &world,
            "sdk",
            &["same", &format!("changing = {changing}"), "1/h = 1", "2/h = 2", &format!("v -> {target}")],
        );
        world.build("sdk");
        ["same", "changing", "v/h"].map(|name| modified(&world, &format!(".forge/sdk/{name}")))
    };
    let first = version("1", "1");
    let second = version("2", "1");
    assert!(second[0] == first[0] && second[1] > first[1] && second[2] == first[2]);

    world.shell("rm -r .forge; forge gc").success();
    assert_eq!(version("2", "1"), second);
    world.shell("rm -r .forge").success();
    let third = version("1", "2");
    assert!(third[0] == first[0] && third[1] > second[1] && third[2] > second[1]);
}
