//! Results shared between machines. Each runner is a world of its own, with an empty store.

mod action;
mod faults;
mod keeping;
mod needs;
mod planning;
mod pushing;
mod servers;
mod trust;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::support::server::{Request, Response, Server};
use crate::world::{Ran, World};

/// A build that never gives the same file twice.
const DICE: &str = "build.script = 'od -An -N16 -tx1 /dev/urandom >$PREFIX/lib.txt'";

#[derive(Clone)]
struct KeyPair {
    public: String,
    secret: String,
}

impl KeyPair {
    fn new(world: &World) -> Self {
        let pair = world.forge("key new --json").success().json();
        let half = |name: &str| pair[name].as_str().unwrap().to_owned();
        Self { public: half("public"), secret: half("secret") }
    }
}

/// A project, a signing key and a directory cache.
struct Team {
    /// The project that runners copy. It has no cache.
    source: World,
    key: KeyPair,
    cache: PathBuf,
    _shelf: tempfile::TempDir,
}

impl Team {
    fn new() -> Self {
        let (source, shelf) = (World::new(), tempfile::tempdir().unwrap());
        fs_err::set_permissions(shelf.path(), PermissionsExt::from_mode(0o755)).unwrap();
        Self { key: KeyPair::new(&source), source, cache: shelf.path().join("cache"), _shelf: shelf }
    }

    fn recipe(&self, name: &str, text: impl AsRef<[u8]>) -> &Self {
        self.source.recipe(name, text);
        self
    }

    /// A recipe whose `NAME.txt` is a copy of the `lib.txt` that it was built against.
    fn copier(&self, name: &str, needs: &[&str]) -> &Self {
        self.recipe(name, format!("needs = {needs:?}\nbuild.script = 'cp $PREFIX/lib.txt $PREFIX/{name}.txt'"))
    }

    /// A cold machine that reads the cache and holds no secret.
    fn reader(&self) -> World {
        let mut world = self.source.second_machine("a checkout");
        world.set("FORGE_CACHE", &self.cache).set("FORGE_CACHE_KEYS", &self.key.public).set("FORGE_HOST_ID", "fleet");
        world
    }

    fn writer(&self) -> World {
        let mut world = self.reader();
        world.set("FORGE_SIGNING_KEY", &self.key.secret);
        world
    }

    /// The cache's objects whose names begin with `start`.
    fn objects(&self, start: &str) -> Vec<PathBuf> {
        objects(&self.cache, start)
    }

    /// A recipe's records, under any key.
    fn records(&self, name: &str) -> Vec<PathBuf> {
        self.objects("record-").into_iter().filter(|path| read_record(path)["name"] == name).collect()
    }

    /// The first part of the pack that a recipe's record names.
    fn pack(&self, name: &str) -> PathBuf {
        self.cache.join(format!("pack-{}-0", read_record(&self.records(name)[0])["tree"].as_str().unwrap()))
    }

    /// Deletes a recipe's pack and its records.
    fn evict(&self, name: &str) {
        [self.pack(name)].into_iter().chain(self.records(name)).for_each(|path| fs_err::remove_file(path).unwrap());
    }
}

fn read_record(path: &Path) -> serde_json::Value {
    serde_json::from_str(fs_err::read_to_string(path).unwrap().splitn(3, '\n').last().unwrap()).unwrap()
}

/// A recipe's text for a source on `server`.
fn source(server: &Server, file: &str) -> String {
    format!("source = [{{ url = '{}' }}]\n", server.url(file))
}

/// A web cache whose objects are the files of `directory`.
fn shelf(directory: &Path, request: &Request) -> Response {
    if request.method != "PUT" {
        return Response::from_directory(request, directory);
    }
    fs_err::create_dir_all(directory).unwrap();
    fs_err::write(directory.join(&request.path()[1..]), &request.body).unwrap();
    Response::status(201)
}

fn objects(cache: &Path, start: &str) -> Vec<PathBuf> {
    let entries = fs_err::read_dir(cache).into_iter().flatten().map(Result::unwrap);
    entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(start)).map(|entry| entry.path()).collect()
}

/// The recipes that a command built.
#[track_caller]
fn built(world: &World, arguments: &str) -> Vec<String> {
    world.forge(arguments).success().subjects("Building").into_iter().map(str::to_owned).collect()
}

/// Runs a command that must build nothing, and have no complaint about a cache.
#[track_caller]
fn cached(world: &World, arguments: &str) -> Ran {
    let ran = world.forge(arguments).success();
    assert!(ran.subjects("Building").is_empty() && !ran.stderr.contains("warning: the cache"), "{}", ran.stderr);
    ran
}

/// The recipes that `forge plan` lists.
#[track_caller]
fn planned(world: &World, arguments: &str) -> Vec<String> {
    let plan = world.forge(&format!("plan {arguments}")).success().json();
    plan["include"].as_array().unwrap().iter().map(|entry| entry["name"].as_str().unwrap().to_owned()).collect()
}
