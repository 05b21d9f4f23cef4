//! Ways to a wrong result with no error: a key that misses what a job sees, a rule that misses a kind
//! of input, a result that is not what the build did, and two things under one name.

mod compiler_cache;
mod cuts;
mod host;
mod inputs;
mod names;
mod passes;
mod results;
mod variables;

use std::path::{Path, PathBuf};

use crate::support::material::bash;
use crate::support::server::Server;
use crate::world::World;

/// Prints a text that is never the same twice.
const DICE: &str = "od -An -N16 -tx1 /dev/urandom";

#[track_caller]
fn read(prefix: &Path, name: &str) -> String {
    fs_err::read_to_string(prefix.join(name)).unwrap().trim_end().to_owned()
}

/// A shell writes it, since another thread's child would hold our file open and make it "busy".
fn write_program(path: &Path, line: &str) {
    fs_err::create_dir_all(path.parent().unwrap()).unwrap();
    bash(Path::new("/"), &format!("cat >{path:?} <<'END'\n#!/bin/sh\n{line}\nEND\nchmod +x {path:?}"));
}

/// A directory that stands for `/usr`. Host builds see it, because it has a `make` that is on `PATH`.
fn installation(world: &mut World) -> PathBuf {
    let directory = world.beside("machine/usr");
    write_program(&directory.join("bin/make"), "echo 'GNU Make 4.3'");
    world.set("PATH", format!("{}/bin:/usr/bin:/bin", directory.display()));
    directory
}

fn use_store(world: &mut World, name: &str) {
    let store = world.beside(&format!("store-{name}"));
    world.set("FORGE_STORE", store);
}

/// A directory cache that a world reads and pushes to.
struct Cache(PathBuf);

impl Cache {
    fn new(world: &mut World) -> Self {
        let (directory, key) = (world.beside("cache"), world.forge("key new --json").success().json());
        world.set("FORGE_CACHE", &directory).set("FORGE_SIGNING_KEY", key["secret"].as_str().unwrap());
        world.set("FORGE_HOST_ID", "fleet");
        Self(directory)
    }

    /// From now on the world reads it through a server, which logs what is asked for.
    fn serve(&self, world: &mut World) -> Server {
        let server = Server::directory(&self.0);
        world.set("FORGE_CACHE", server.url(""));
        server
    }

    /// The files of a recipe's records, each with the name of the pack that it refers to.
    #[track_caller]
    fn records(&self, recipe: &str) -> Vec<(PathBuf, String)> {
        let mut records = Vec::new();
        for entry in fs_err::read_dir(&self.0).unwrap().map(Result::unwrap) {
            if entry.file_name().to_string_lossy().starts_with("record-") {
                let text = fs_err::read_to_string(entry.path()).unwrap();
                let record: serde_json::Value = serde_json::from_str(text.splitn(3, '\n').last().unwrap()).unwrap();
                if record["name"] == recipe {
                    records.push((entry.path(), format!("pack-{}-0", record["tree"].as_str().unwrap())));
                }
            }
        }
        assert!(!records.is_empty(), "the cache has no record of {recipe}");
        records
    }

    #[track_caller]
    fn pack(&self, recipe: &str) -> String {
        self.records(recipe).remove(0).1
    }

    fn delete_pack(&self, recipe: &str) {
        fs_err::remove_file(self.0.join(self.pack(recipe))).unwrap();
    }
}

fn was_asked_for(server: &Server, object: &str) -> bool {
    server.log().iter().any(|request| request.path().ends_with(object))
}

/// Makes two tests of a function that takes forge's flags.
macro_rules! with_and_without_sandbox {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn in_the_sandbox() {
                crate::needs_namespaces!();
                super::$test("");
            }

            #[test]
            fn with_no_sandbox() {
                super::$test("--no-sandbox");
            }
        }
    )+};
}
use with_and_without_sandbox;
