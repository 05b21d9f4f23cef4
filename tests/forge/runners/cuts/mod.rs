//! Taking only what a cut needs: by a public cache's file list, or with no cache at all.

mod alone;
mod listed;
mod logins;
mod random;
mod real;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::support::archives::{Compression, Item, deb_of, items, tar_of};
use crate::support::material::bash;
use crate::support::registry::{Contents, sha256};
use crate::support::server::{Request, Response, Server};
use crate::world::{Ran, World};

const MIB: usize = 1 << 20;
/// In files that forge takes as they are, and in those that it edits.
const VENDORS_TEXT: &str = "Copyright the vendor";

fn noise(seed: &str, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    blake3::Hasher::new().update(seed.as_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}

/// A layer of `lines`, as [`items`] reads them, and then of files of 1 MiB, each with the seed of its bytes.
fn layer(lines: &[&str], large: &[(&str, &str)]) -> Vec<u8> {
    let large = large.iter().map(|(name, seed)| Item::file(name, noise(seed, MIB)));
    tar_of(&Vec::from_iter(items(lines).into_iter().chain(large)))
}

/// An image in a registry.
struct Vendor {
    contents: Contents,
    server: Server,
    layers: Vec<Vec<u8>>,
}

impl Vendor {
    /// The layers that [`Vendor::project`] takes files from.
    const NEEDED: [usize; 4] = [0, 2, 4, 7];

    fn of(layers: Vec<Vec<u8>>) -> Self {
        let contents = Contents::default();
        contents.image("1.5", "linux/amd64", &Vec::from_iter(layers.iter().map(Vec::as_slice)));
        Self { server: contents.serve(), contents, layers }
    }

    fn sdk() -> Self {
        let pc =
            format!("opt/sdk-1/lib/pkgconfig/sdk.pc = # {VENDORS_TEXT}\nprefix=/opt/sdk-1\nLibs: -L${{prefix}}/lib\n");
        let header = format!("usr/include/arch/dnn_v9.h = // {VENDORS_TEXT}\n#define DNN 9\n");
        Self::of(vec![
            layer(
                &["lib -> usr/lib", "usr/lib/", "srv/tool* = a tool", "etc/release -> ../lib/os", "usr/lib/os = 3.1"],
                &[("usr/bin/cc", "cc")],
            ),
            layer(&["opt/sdk-1/stale/x = old"], &[("opt/sdk-1/lib/libsdk.so.1", "old"), ("opt/sdk-1/gone.a", "gone")]),
            layer(
                &[&pc, "opt/sdk-1/empty", "opt/sdk-1/lib/libsdk.so -> /opt/sdk/lib/libsdk.so.1"],
                &[("var/decoy", "decoy"), ("opt/sdk-1/lib/libsdk.so.1", "sdk"), ("lib/libdnn.so.9", "dnn")],
            ),
            layer(&["opt/sdk -> /etc/alternatives/sdk", "etc/alternatives/sdk -> /opt/sdk-1"], &[("var/a", "a")]),
            layer(&[&header, "usr/include/dnn.h -> /usr/include/arch/dnn_v9.h"], &[("var/b", "b"), ("var/c", "c")]),
            layer(&["opt/sdk-1/.wh.gone.a", "opt/sdk-1/stale/.wh..wh..opq"], &[("var/d", "d")]),
            layer(&["opt/sdk-1/bin/tool => srv/tool"], &[("var/e", "e")]),
            layer(&[], &[("usr/lib/libdnn_ops.so.9", "ops"), ("usr/lib/libdnn_adv.so.9", "adv"), ("var/f", "f")]),
            // Copies of files that are cut, at like paths.
            layer(
                &["site-packages/bin/tool* = a tool"],
                &[("site-packages/lib/libdnn.so.9", "dnn"), ("site-packages/lib/libsdk.so.1", "sdk")],
            ),
        ])
    }

    fn image(&self) -> String {
        format!("{}/sdk:1.5", self.server.host())
    }

    /// `all` needs `sdk` and `dnn`, which are cut from the base `image`.
    fn project(&self) -> World {
        let world = World::new();
        world.recipe("image", format!("base.image = '{}'", self.image()));
        world.recipe("sdk", "relocate = ['/opt/sdk-1']\nsource = { recipe = 'image', subdir = 'opt/sdk' }");
        world.recipe(
            "dnn",
            "[[source]]\nrecipe = 'image'\nsubdir = 'usr/lib'\ninclude = 'libdnn*'\ninto = 'lib'\n\
             [[source]]\nrecipe = 'image'\nsubdir = 'usr/include'\ninclude = 'dnn*.h'\ninto = 'include'\n\
             substitute = { file = 'dnn.h', from = 'DNN 9', to = 'DNN 10' }",
        );
        world.recipe("all", "needs = ['sdk', 'dnn']");
        world
    }

    /// Runs a command that must succeed, and gives the layer of each request that it made for one.
    #[track_caller]
    fn read_by(&self, world: &World, arguments: &str) -> (Ran, Vec<usize>) {
        let before = self.server.requests();
        let ran = world.forge(arguments).success();
        let digests = Vec::from_iter(self.layers.iter().map(|layer| sha256(layer)));
        let place = |request: &Request| {
            digests.iter().position(|digest| request.path().ends_with(digest)).filter(|_| request.method != "HEAD")
        };
        let mut read = Vec::from_iter(self.server.log()[before..].iter().filter_map(place));
        read.sort();
        (ran, read)
    }

    fn every_layer(&self) -> Vec<usize> {
        (0..self.layers.len()).collect()
    }
}

/// A flat repository with no signature. Each deb is its name, what it depends on, and its files.
fn repository(debs: &[(&str, &str, &[&str])]) -> impl Fn(&Request) -> Response + use<> {
    let (mut index, mut files) = (String::new(), Vec::new());
    for (name, depends, payload) in debs {
        let depends = if depends.is_empty() { String::new() } else { format!("Depends: {depends}\n") };
        let control = format!("Package: {name}\nVersion: 1\nArchitecture: all\n{depends}");
        let deb = deb_of(&[Item::file("./control", &*control)], &items(payload), Compression::Gzip);
        index += &format!("{control}Filename: {name}.deb\nSize: {}\nSHA256: {}\n\n", deb.len(), &sha256(&deb)[7..]);
        files.push((format!("/{name}.deb"), deb));
    }
    files.push(("/Packages".to_owned(), index.into_bytes()));
    move |request| match files.iter().find(|(name, _)| request.path().ends_with(name)) {
        Some((_, bytes)) => Response::file(request, bytes),
        None => Response::status(404),
    }
}

fn apt_source(url: &str, keys: &str) -> String {
    format!("[[source]]\napt = 'sdk'\nrepository = {{ url = '{url}', suite = './', trusted = true }}\n{keys}\n")
}

/// Gives the project a cache that is not private, and this machine its key.
fn with_public_cache(mut world: World) -> World {
    let key = world.forge("key new --json").success().json();
    let config = fs_err::read_to_string(world.project.join("forge.toml")).unwrap_or_default();
    let cache = world.beside("cache");
    world.write("forge.toml", format!("{config}[[cache]]\nurl = '{}'\nkeys = [{}]\n", cache.display(), key["public"]));
    world.set("FORGE_SIGNING_KEY", key["secret"].as_str().unwrap());
    world
}

/// The file lists in the world's cache.
fn lists(world: &World) -> BTreeSet<PathBuf> {
    let objects = fs_err::read_dir(world.beside("cache")).into_iter().flatten().map(|entry| entry.unwrap());
    objects.filter(|entry| entry.file_name().to_string_lossy().starts_with("files-")).map(|it| it.path()).collect()
}

/// Each entry of a prefix with its mode, target or hash, but for forge's own files.
fn contents(prefix: &Path) -> String {
    let find = "find . -path ./forge -prune -o";
    bash(prefix, &format!("({find} -printf '%p %M %l\\n'; {find} -type f -exec sha256sum {{}} +) | sort"))
}

/// What a machine that has pulled the whole image makes of `name`.
fn from_whole_pull(world: &World, name: &str) -> String {
    let whole = world.second_machine("whole");
    whole.shell("rm -f forge.toml").success();
    whole.build("image");
    contents(&whole.build(name))
}

fn disk_usage(path: &Path) -> usize {
    bash(path, "du -sB1 . | cut -f1").trim().parse().unwrap()
}

/// Builds with the project and the store on a disk of this size.
fn build_on_disk(world: &World, bytes: usize, name: &str) -> Ran {
    let script = format!(
        "set -eu; mount -t tmpfs -o size={bytes} small ../disk; cp -r . ../disk/project; cd ../disk/project
         FORGE_STORE=../store forge build --locked {name}"
    );
    world.write("../script", script).shell("mkdir -p ../disk; unshare --map-root-user --mount bash ../script")
}
