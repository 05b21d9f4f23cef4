//! Wheels on machines whose Python has no pip, or that have only uv, and wheels on their makers' own indexes.

use std::path::{Path, PathBuf};

use crate::bases::image_with;
use crate::support::archives::{Compression, Item, tar_of, zip_of};
use crate::support::material::{bash, material, wheels};
use crate::support::server::{Response, Server};
use crate::world::World;

const WHEEL: &str = "sdk_libs-1.0-py3-none-any.whl";
const NO_PYTHON: &str = "no Python on PATH has pip";

fn wheel(contents: &str) -> Vec<u8> {
    let info = |name, text| Item::file(&format!("sdk_libs-1.0.dist-info/{name}"), text);
    let metadata = info("METADATA", "Metadata-Version: 2.1\nName: sdk-libs\nVersion: 1.0\n");
    zip_of(&[Item::file("sdk.txt", contents), metadata, info("WHEEL", "Wheel-Version: 1.0\n")], 1)
}

/// An index at `/simple` that lists one file, and has it elsewhere on the server.
fn index(project: &str, file: &str, bytes: Vec<u8>, authorization: Option<&'static str>) -> Server {
    let (page, path) = (format!("/simple/{project}/"), format!("/packages/{file}"));
    let html = format!("<!DOCTYPE html><html><body><a href=\"../..{path}\">{file}</a></body></html>");
    Server::new(move |request| match request.path() {
        _ if request.header("authorization") != authorization => Response::status(401),
        asked if asked == page => Response::ok(&*html).header("Content-Type", "text/html"),
        asked if asked == path => Response::ok(&*bytes),
        _ => Response::status(404),
    })
}

fn sdk_index() -> Server {
    index("sdk-libs", WHEEL, wheel("pinned"), None)
}

fn project(index: &Server) -> World {
    let mut world = World::new();
    world.unset("PIP_FIND_LINKS").unset("PIP_EXTRA_INDEX_URL").set("PIP_CONFIG_FILE", "/dev/null");
    world.set("PIP_INDEX_URL", index.url("simple")).recipe("sdk", "source.pip = 'sdk-libs==1.0'");
    world
}

fn locked(index: &Server) -> World {
    let world = project(index);
    world.forge("lock").success();
    world
}

/// A machine with an empty store, and nothing on its `PATH` but uv.
fn with_only_uv(locked: &World) -> World {
    let mut runner = locked.second_machine("runner");
    for name in ["PIP_FIND_LINKS", "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"] {
        runner.unset(name);
    }
    runner.set("PATH", wheels("uv", "uv").join("bin")).set("UV_PYTHON_DOWNLOADS", "never");
    runner
}

fn real_pip() -> PathBuf {
    material("pip-wheel", |directory| drop(bash(directory, "python3 -m pip download -q pip")))
}

fn python_without_pip(world: &World) -> PathBuf {
    bash(&world.project, "/usr/bin/python3 -m venv --without-pip ../venv");
    world.beside("venv/bin")
}

fn path_of(directories: &[&Path]) -> std::ffi::OsString {
    std::env::join_paths(directories).unwrap()
}

#[track_caller]
fn assert_fetches(world: &World) {
    assert_eq!(world.read(world.build("sdk --locked").join("sdk.txt")), "pinned");
}

#[test]
#[ignore = "needs pip and python3-venv; run scripts/test"]
fn a_later_python_serves_when_the_first_has_no_pip_or_is_broken() {
    let index = sdk_index();
    let mut world = project(&index);
    world.shell("mkdir ../shims; printf '#!/bin/sh\nexit 127' >../shims/python3; chmod +x ../shims/*").success();
    let path = path_of(&[&python_without_pip(&world), &world.beside("shims"), Path::new("/usr/bin")]);
    world.set("PATH", path).forge("lock").success();
    world.shell("chmod -R u+w ../store; rm -r ../store").success();
    assert_fetches(&world);
}

#[test]
#[ignore = "needs pip and uv; run scripts/test"]
fn uv_alone_gives_the_same_tree_by_any_of_its_settings() {
    let (index, empty) = (sdk_index(), Server::new(|_| Response::status(404)));
    let (world, url) = (locked(&index), index.url("simple"));
    let identity = world.write(format!("wheels/{WHEEL}"), wheel("pinned")).identity("sdk");
    // With a default index, nothing is asked of the public one.
    let last = format!("index-url = '{}'\n", empty.url("simple"));
    for (name, value) in
        [("UV_DEFAULT_INDEX", &*url), ("UV_INDEX", &url), ("UV_INDEX_URL", &url), ("UV_FIND_LINKS", "wheels")]
    {
        let mut runner = with_only_uv(&world);
        runner.write("uv.toml", &last);
        assert_eq!(runner.set(name, value).identity("sdk --locked"), identity, "{name}");
    }
    let explicit = format!("[[tool.uv.index]]\nname = 'own'\nurl = '{url}'\nexplicit = true\n");
    for (file, text) in [
        ("uv.toml", format!("{last}[[index]]\nurl = '{url}'")),
        ("../home/.config/uv/uv.toml", format!("\u{feff}[pip]\r\nindex-url = '{url}'\r\n")),
        ("pyproject.toml", format!("[tool.uv]\n{last}sources.SDK_Libs.index = 'own'\n{explicit}")),
    ] {
        assert_fetches(with_only_uv(&world).write(file, text));
    }
}

#[test]
#[ignore = "needs pip and uv; run scripts/test"]
fn uvs_login_goes_to_its_own_index_alone() {
    let (private, other) =
        (index("sdk-libs", WHEEL, wheel("pinned"), Some("Basic YW5uOnBAc3M=")), index("a", "a", vec![], None));
    let mut runner = with_only_uv(&locked(&sdk_index()));
    runner.set("UV_INDEX", other.url("simple")).set("UV_DEFAULT_INDEX", format!("my-own={}", private.url("simple")));
    runner.forge("build sdk --locked").failure().says("401");
    assert_fetches(runner.set("UV_INDEX_MY_OWN_USERNAME", "ann").set("UV_INDEX_MY_OWN_PASSWORD", "p@ss"));
    assert!(other.requests() > 0 && other.log().iter().all(|it| it.header("authorization").is_none()));
}

#[test]
#[ignore = "needs pip and uv; run scripts/test"]
fn uv_alone_takes_no_other_bytes_and_pins_nothing() {
    let (replaced, empty) = (index("sdk-libs", WHEEL, wheel("other"), None), Server::new(|_| Response::status(404)));
    let mut runner = with_only_uv(&locked(&sdk_index()));
    runner.set("UV_DEFAULT_INDEX", replaced.url("simple")).forge("build sdk --offline").failure().says("offline");
    assert_eq!(replaced.requests(), 0);
    runner.forge("build sdk").failure().says("does not match lockfile.toml");
    runner.set("UV_DEFAULT_INDEX", empty.url("simple"));
    runner.forge("build sdk").failure().says(&empty.url("simple")).says("TensorRT").says("UV_INDEX");
    runner.forge("update").failure().says("uv run --no-project --with pip forge lock");
    runner.write("uv.toml", "index = 1").forge("build sdk").failure().says("uv.toml:1");
}

#[test]
#[ignore = "needs pip, python3-venv and uv; run scripts/test"]
fn with_no_default_index_uv_provides_a_pip_that_asks_its_own() {
    let real = real_pip();
    let name = bash(&real, "printf %s pip-*.whl");
    let (pips, own) = (index("pip", &name, fs_err::read(real.join(&name)).unwrap(), None), sdk_index());
    let mut runner = with_only_uv(&locked(&own));
    // uv finds pip on the first, and pip is set to use the second, so neither asks the public index.
    runner.set("UV_INDEX", pips.url("simple")).set("PIP_CONFIG_FILE", "pip.conf");
    runner.write("pip.conf", format!("[global]\nindex-url = {}", own.url("simple")));
    runner.forge("build sdk --locked").failure().says(NO_PYTHON).says("UV_DEFAULT_INDEX");
    let path = path_of(&[&python_without_pip(&runner), &wheels("uv", "uv").join("bin")]);
    assert_fetches(runner.set("PATH", path));
}

/// A source archive of `sdk-libs` whose code fails if it is run.
fn source_archive(pyproject: &str) -> Server {
    let file = |name, text| Item::file(&format!("sdk_libs-1.0/{name}"), text);
    let metadata = file("PKG-INFO", "Metadata-Version: 2.1\nName: sdk-libs\nVersion: 1.0\n");
    let archive = tar_of(&[metadata, file("pyproject.toml", pyproject), file("setup.py", "raise SystemExit(1)")]);
    index("sdk-libs", "sdk_libs-1.0.tar.gz", Compression::Gzip.compress(&archive), None)
}

/// As NVIDIA publishes for TensorRT's libraries.
fn placeholder(makers: &Server) -> Server {
    let backend = "[build-system]\nrequires = ['wheel-stub']\nbuild-backend = 'wheel_stub.buildapi'";
    source_archive(&format!("{backend}\n[tool.wheel_stub]\nindex_url = \"{}\"\n", makers.url("simple")))
}

#[test]
#[ignore = "needs pip; run scripts/test"]
fn a_placeholder_is_refused_with_the_index_that_it_names() {
    let makers = sdk_index();
    let (public, url) = (placeholder(&makers), makers.url("simple"));
    let (mut world, hint) = (project(&public), format!("PIP_EXTRA_INDEX_URL={url}"));
    world.forge("lock").failure().says("no wheel of sdk-libs==1.0").says("TensorRT").says(&hint);
    assert_eq!(makers.requests(), 0);
    world.set("PIP_EXTRA_INDEX_URL", url).forge("lock").success();
    assert_fetches(&world);

    let runner = project(&public);
    runner.write("lockfile.toml", world.read("lockfile.toml")).forge("build sdk --locked").failure().says(&hint);
}

#[test]
#[ignore = "needs user namespaces, pip, docker-registry and umoci; run scripts/test"]
fn a_placeholder_is_not_built_in_a_base() {
    let (makers, (_registry, image)) = (sdk_index(), image_with(":", &[]));
    let public = placeholder(&makers);
    let mut world = project(&public).on_shared_store();
    world.set("PIP_FIND_LINKS", real_pip()).recipe("image", format!("base.image = '{image}'"));
    world.recipe("sdk", "[build]\nbase = 'image'\npip = ['sdk-libs']\nscript = ':'");
    world.forge("build sdk").failure().says(&format!("PIP_EXTRA_INDEX_URL={}", makers.url("simple")));
}

#[test]
#[ignore = "needs pip; run scripts/test"]
fn a_package_with_no_wheel_or_no_file_gets_a_word_on_makers_indexes() {
    let plain = source_archive("");
    let world = project(&plain);
    world.forge("lock").failure().says("only a source archive").says("`url` source").says("TensorRT");
    world.edit("recipes/sdk.toml", "1.0", "2.0");
    world.forge("lock").failure().says("No matching distribution").says("TensorRT");
}
