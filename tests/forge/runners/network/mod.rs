//! Servers as they really are: busy, slow, particular about what they take, and oddly certified.

mod certificates;
mod outages;
mod pruning;
mod registries;
mod slowness;

use std::path::PathBuf;

use crate::support::archives::{Item, tar_of};
use crate::support::server::{Request, Response};
use crate::world::World;

/// A project, and a key to push its results with.
struct Team {
    source: World,
    secret: String,
}

impl Team {
    /// Each recipe gives `bytes` random bytes, so a result that is built again differs.
    fn new(names: &[&str], bytes: usize) -> Self {
        let source = World::new();
        for name in names {
            source.recipe(name, format!("build.script = 'head -c {bytes} /dev/urandom >$PREFIX/{name}'"));
        }
        let secret = source.forge("key new --json").success().json()["secret"].as_str().unwrap().to_owned();
        Self { source, secret }
    }

    /// A machine with an empty store.
    fn runner(&self, cache: &str) -> World {
        let mut world = self.source.second_machine("checkout");
        world.set("FORGE_CACHE", cache).set("FORGE_SIGNING_KEY", &self.secret).set("FORGE_HOST_ID", "fleet");
        world
    }

    /// Pushes every recipe to a directory, for a server to serve.
    fn stock(&self, names: &str) -> PathBuf {
        let shelf = self.source.beside("shelf");
        self.runner(shelf.to_str().unwrap()).build(&format!("{names} --push"));
        shelf
    }

    /// The recipes that a cold runner has to build.
    #[track_caller]
    fn missing(&self, cache: &str, names: &str) -> Vec<String> {
        let ran = self.runner(cache).forge(&format!("build {names}")).success();
        assert!(!ran.stderr.contains("warning: the cache"), "{}", ran.stderr);
        ran.subjects("Building").into_iter().map(str::to_owned).collect()
    }
}

fn is_for_pack(request: &Request) -> bool {
    request.target.contains("/pack-")
}

/// An archive with one file, `file`, of this length.
fn archive(request: &Request, bytes: usize) -> Response {
    Response::file(request, &tar_of(&[Item::file("file", vec![b'x'; bytes])]))
}

/// A project whose recipe `sdk` is the archive at `url`.
fn downloader(url: &str) -> World {
    let world = World::new();
    world.recipe("sdk", format!("source.url = '{url}'"));
    world
}
