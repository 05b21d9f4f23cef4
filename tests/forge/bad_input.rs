//! Each kind of bad input gets a clear error, and leaves the store, the lockfile and the prefix alone.

use crate::support::archives::{tar, tar_gz, zip};
use crate::support::material::bash;
use crate::support::server::Server;
use crate::world::{Ran, World};

/// A world in which `sdk` has been pinned and built.
fn settled() -> World {
    let world = World::new();
    let url = format!("file://{}/good.tgz", world.write("good.tgz", tar_gz(&["good = 1"])).project.display());
    world.recipe("sdk", format!("source.url = '{url}'")).build("sdk");
    world
}

#[track_caller]
fn refused(world: &World, attempt: impl FnOnce() -> Ran) -> Ran {
    let list = "cat lockfile.toml; find .forge -mindepth 1 -printf '%p %i %T@\\n' | sort
                cd ../store; find files trees records builds tmp ! -type d | sort";
    let before = bash(&world.project, list);
    let ran = attempt().failure().says("error: ").says("\nhint: ");
    assert_eq!((bash(&world.project, list), &*ran.stdout), (before, ""), "{}", ran.stderr);
    ran
}

#[test]
fn a_bad_download_changes_nothing() {
    let whole = ["new/a = first", "new/b = second"];
    let cut = |bytes: Vec<u8>| bytes[..bytes.len() * 2 / 3].to_vec();
    let wrong = "0".repeat(64);
    let cases = [
        ("wrong.tgz", tar_gz(&whole), &*wrong, "does not match the hash in the recipe"),
        ("cut.tgz", cut(tar_gz(&whole)), "", "cut short"),
        ("cut.tar", cut(tar(&whole)), "", "cut short"),
        ("cut.zip", cut(zip(&whole)), "", "cut short"),
        ("text.tar.gz", b"no archive at all".to_vec(), "", "archive"),
        ("page.zip", b"<!DOCTYPE html><title>Sign in</title>".to_vec(), "", "HTML"),
        ("up.tgz", tar_gz(&["new = 2", "../evil = x"]), "", "`../evil`"),
        ("root.zip", zip(&["new = 2", "/evil = x"]), "", "`/evil`"),
        ("through.tgz", tar_gz(&["out -> ../..", "out/evil = x"]), "", "`out/evil`"),
    ];
    let (world, server) = (settled(), Server::files(cases.iter().map(|(name, bytes, ..)| (name, bytes.clone()))));
    for (name, _, hash, cause) in cases {
        world.recipe("sdk", format!("source = {{ url = '{}', sha256 = '{hash}' }}", server.url(name)));
        refused(&world, || world.forge("build sdk")).says(name).says(cause);
    }
}

#[test]
fn a_cycle_is_spelled_out() {
    let world = settled();
    world.recipe("sdk", "needs = 'a'").recipe("a", "build = { tools = 'b', script = '' }").recipe("b", "needs = 'sdk'");
    refused(&world, || world.forge("build sdk")).says("sdk -> a -> b -> sdk").says("b.toml:1:9");
}

#[test]
fn a_merge_conflict_in_the_lockfile_stops_every_command_that_would_write_it() {
    let world = settled();
    world.edit("lockfile.toml", "[[url]]", "<<<<<<< HEAD\n[[url]]\n=======\n>>>>>>> other");
    for command in ["build sdk", "lock", "update", "add ninja"] {
        refused(&world, || world.forge(command)).says("merge conflict").says("lockfile.toml:5:1");
    }
}

#[test]
fn a_missing_pip_is_named_with_its_package() {
    let mut world = settled();
    world.set("PATH", world.beside("nothing")).recipe("sdk", "source.pip = 'anything'");
    // The catalog has a pin for one, and the other has to be resolved.
    for name in ["ninja", "sdk"] {
        refused(&world, || world.forge(&format!("build {name}"))).says("no python3").says("python3-pip");
    }
}

#[test]
#[ignore = "needs python3-venv; run scripts/test"]
fn a_python_without_pip_is_named() {
    let mut world = settled();
    bash(&world.project, "/usr/bin/python3 -m venv --without-pip ../python");
    world.set("PATH", world.beside("python/bin"));
    refused(&world, || world.forge("build ninja")).says("has no pip").says("python3-pip");
}

#[test]
fn a_missing_compiler_is_found_before_any_download() {
    crate::needs_namespaces!();
    let world = settled();
    let without = |command: &str| {
        let hide = "for program in /usr{,/local}/bin/{cc,c++,gcc,g++,clang,clang++}; do
                        [ ! -f $program ] || mount --bind /dev/null $program
                    done";
        world.shell(&format!("unshare -rm bash -ec '{hide}; forge {command}'"))
    };
    refused(&world, || without("run hello-openvino")).says("compilers").says("build-essential");
    assert!(without("doctor").success().stdout.contains("no C++ compiler"));
}

#[test]
fn bad_usage_exits_with_2_and_a_failure_with_1() {
    let world = settled();
    for usage in ["", "bulid sdk", "build", "build sdk -j 0", "build sdk --with x", "build sdk other --prefix p"] {
        assert_eq!(world.forge(usage).code, Some(2), "{usage}");
    }
    refused(&world, || world.forge("build skd")).says("there is no recipe `skd`");
    refused(&world, || world.forge("build sdk --with x=1")).says("option `x`");
    assert_eq!(world.forge("run sdk -- sh -c 'exit 7'").code, Some(7));
}

#[test]
fn a_directory_of_somebody_else_s_is_never_taken_for_the_store() {
    let mut world = World::new();
    world.set("FORGE_STORE", "mine").write("mine/tmp/thesis/draft", "precious").recipe("sdk", "");
    world.forge("build sdk").failure().says("is not a store");
    assert_eq!(bash(&world.project, "find mine -type f"), "mine/tmp/thesis/draft\n");
}

#[test]
fn an_option_in_forge_toml_that_no_recipe_has_is_pointed_out() {
    let world = World::new();
    world
        .recipe("sdk", "version = '1'")
        .recipe("other", "options.cuda_archs = [89]")
        .write("forge.toml", "options.cuda_archs = [90]");
    assert!(!world.forge("build sdk").success().stderr.contains("warning"));
    world.edit("forge.toml", "archs", "arch").forge("build sdk").success().says("did you mean `cuda_archs`?");
}

#[test]
fn an_empty_recipe_file_is_pointed_out() {
    World::new().recipe("sdk", "\n").forge("build sdk").success().says("sdk.toml is empty");
}
