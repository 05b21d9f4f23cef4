//! The four back ends, on real servers.

use std::io::{self, Read};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::*;
use crate::support::images::{DISTRIBUTION, Image, distribution};
use crate::support::likwid;
use crate::support::material::{bash, material};
use crate::support::registry::Registry;
use crate::support::services::{Nginx, SeaweedFs};

struct Servers {
    nginx: Nginx,
    seaweed: SeaweedFs,
    registry: Registry,
}

impl Servers {
    fn start() -> Self {
        Self { nginx: Nginx::start(), seaweed: SeaweedFs::start(), registry: Registry::plain() }
    }

    /// The directory, the web server, the bucket and the registry.
    fn urls(&self, team: &Team) -> [String; 4] {
        let registry = format!("oci://{}/team/cache", self.registry.host());
        [team.cache.display().to_string(), self.nginx.writable_url(), self.seaweed.url("team"), registry]
    }

    fn connect(&self, mut world: World, caches: &str) -> World {
        self.seaweed.env().into_iter().for_each(|(name, value)| _ = world.set(&name, value));
        world.set("FORGE_CACHE", caches);
        world
    }

    /// What the server of one of [`Servers::urls`] has been asked.
    fn requests(&self, index: usize) -> Vec<String> {
        match index {
            0 => Vec::new(),
            1 => self.nginx.requests(),
            2 => self.seaweed.requests(),
            _ => self.registry.requests(),
        }
    }
}

/// Stands before the server in `url`, passes on the first MiB that it is sent, and then stalls and
/// says so. Gives the URL to use instead.
fn stalling(url: &str, stalled: mpsc::Sender<()>) -> String {
    let server = format!("127.0.0.1:{}", url::Url::parse(url).unwrap().port().unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let relayed = url.replace(&server, &listener.local_addr().unwrap().to_string());
    let sent = Arc::new(AtomicUsize::new(0));
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let Ok(mut server) = TcpStream::connect(&server) else { return };
            let (mut from, mut to) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            std::thread::spawn(move || io::copy(&mut from, &mut to));
            let (sent, stalled) = (sent.clone(), stalled.clone());
            std::thread::spawn(move || {
                let mut buffer = [0; 4096];
                while let Ok(count @ 1..) = client.read(&mut buffer) {
                    match sent.fetch_add(count, Ordering::SeqCst) {
                        before if before + count < 1 << 20 => _ = io::Write::write_all(&mut server, &buffer[..count]),
                        before if before < 1 << 20 => _ = stalled.send(()),
                        _ => {}
                    }
                }
                server.shutdown(std::net::Shutdown::Both)
            });
        }
    });
    relayed
}

#[test]
#[ignore = "needs nginx, SeaweedFS and docker-registry; run scripts/test"]
fn eight_runners_push_at_once_and_one_is_killed_and_every_entry_is_whole_or_absent() {
    let (team, servers) = (Team::new(), Servers::start());
    let urls = servers.urls(&team);
    team.recipe("lib", DICE);
    let names: Vec<_> = (0..7).map(|number| format!("app{number}")).collect();
    names.iter().for_each(|name| _ = team.copier(name, &["lib"]));
    let large = "head -c 3M /dev/urandom >$PREFIX/large; truncate -s 40M $PREFIX/large";
    team.recipe("large", format!("needs = ['lib']\nbuild.script = '{large}'"));

    let (stalled, stalls) = mpsc::channel();
    let relay = |url: &str| stalling(url, stalled.clone());
    let relayed = [urls[0].clone(), relay(&urls[1]), urls[2].clone(), relay(&urls[3])];
    let mut doomed = servers.connect(team.writer(), &relayed.join(","));
    doomed.set("AWS_ENDPOINT_URL", relay(&servers.seaweed.env()[0].1));
    let mut runners: Vec<_> =
        names.iter().map(|name| (servers.connect(team.writer(), &urls.join(",")), &**name)).collect();
    runners.push((doomed, "large"));
    // Each has a build of `lib` of its own before any is pushed.
    std::thread::scope(|scope| runners.iter().for_each(|(world, name)| _ = scope.spawn(|| world.build(name))));
    let push = |(world, name): &(World, &str)| {
        world.command(&format!("push {name}")).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let mut pushes: Vec<_> = runners.iter().map(push).collect();
    let mut doomed = pushes.pop().unwrap();
    let are_stalled = (0..3).all(|_| stalls.recv_timeout(Duration::from_secs(120)).is_ok());
    doomed.kill().unwrap();
    let killed = Ran::of(doomed.wait_with_output().unwrap());
    assert!(are_stalled && killed.code.is_none(), "{killed:?}");
    pushes.into_iter().for_each(|push| _ = Ran::of(push.wait_with_output().unwrap()).success());

    for url in &urls {
        let cold = servers.connect(team.reader(), url);
        assert_eq!(planned(&cold, ""), ["large"], "{url}");
        for (runner, name) in &runners[..7] {
            cached(&cold, &format!("build {name}"));
            for file in ["lib", name].map(|file| format!(".forge/{name}/{file}.txt")) {
                assert_eq!(cold.read(&file), runner.read(&file));
            }
        }
    }
    let (survivor, _) = runners.pop().unwrap();
    let survivor = servers.connect(survivor, &urls.join(","));
    survivor.forge("push large").success();
    let large = |world: &World| fs_err::read(world.project.join(".forge/large/large")).unwrap();
    for url in &urls {
        let cold = servers.connect(team.reader(), url);
        cached(&cold, "build large");
        assert!(large(&cold) == large(&survivor));
    }
}

/// The real LIKWID in a pinned base, and `hello-openvino` with its real wheels, built once.
#[test]
#[ignore = "needs nginx, SeaweedFS, docker-registry, real packages and namespaces; run scripts/test"]
fn another_user_runs_likwid_and_hello_openvino_from_each_back_end_with_the_origins_gone() {
    let (team, servers, images) = (Team::new(), Servers::start(), Registry::plain());
    let urls = servers.urls(&team);
    let wheels = material("pip-source-wheels", |directory| {
        let target = "--python-version 3.12 --platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64";
        let wheels = "openvino==2026.2.1 cmake==3.31.6 ninja==1.13.2";
        bash(directory, &format!("python3 -m pip download -q --no-deps --only-binary :all: {target} {wheels}"));
    });
    let debs = Server::directory(distribution(&likwid::PACKAGES.join(" ")));
    let tarball = duct::cmd!("tar", "-c", ".").dir(likwid::source()).stdout_capture().run().unwrap().stdout;
    let web = Server::files([("likwid.tar", tarball)]);
    let path = format!("path = \"{}\"", likwid::source().display());
    team.recipe("likwid", likwid::recipe("base"));
    team.source.edit("recipes/likwid.toml", &path, &format!("url = '{}'", web.url("likwid.tar")));
    team.recipe("base", format!("base.image = '{}'", Image::debian().push(&images, "debian:1")));
    team.source.write("forge.toml", format!("mirrors = {{ '{DISTRIBUTION}' = '{}' }}", debs.url("")));
    team.source.forge("add hello-openvino").success();

    let mut first = servers.connect(team.writer(), &urls.join(","));
    first.set("PIP_NO_INDEX", "1").set("PIP_FIND_LINKS", wheels);
    let ran = first.forge("build likwid hello-openvino --push --json").success();
    assert_eq!(
        (ran.subjects("Building"), ran.subjects("Testing")),
        (vec!["hello-openvino", "likwid"], vec!["hello-openvino"])
    );
    team.source.write("lockfile.toml", first.read("lockfile.toml"));
    drop((images, debs, web, first));

    let prefixes = ran.json();
    let members = prefixes.as_array().unwrap().iter().flat_map(|prefix| prefix["recipes"].as_array().unwrap());
    let parts = |tree: &str| team.objects(&format!("pack-{tree}-")).len();
    let mut trees: Vec<_> = members.map(|recipe| recipe["tree"].as_str().unwrap().to_owned()).collect();
    let test =
        team.records("hello-openvino").into_iter().map(|path| read_record(&path)).find(|it| it["step"] == "test");
    trees.push(test.unwrap()["tree"].as_str().unwrap().to_owned());
    let wanted_parts: usize = trees.iter().map(|tree| parts(tree)).sum();
    assert!(!team.records("cmake").is_empty() && team.records("base").is_empty());

    for (index, url) in urls.iter().enumerate() {
        let read_only = if index == 1 { servers.nginx.url() } else { url.clone() };
        let mut second = servers.connect(team.reader().unprivileged(), &read_only);
        let before = servers.requests(index).len();
        let ran =
            cached(second.set("PIP_NO_INDEX", "1"), "build likwid hello-openvino --locked").says("3 from a cache");
        assert!(["Fetching", "Pulling", "Testing"].iter().all(|verb| ran.subjects(verb).is_empty()), "{}", ran.stderr);
        assert_eq!(ran.subjects("Restoring"), ["hello-openvino", "likwid", "openvino"]);
        second.forge("run hello-openvino --offline").success();
        let topology = second.forge("run likwid --offline -- likwid-topology").success().stdout;
        assert!(topology.contains("Hardware Thread Topology"), "{topology}");

        // The three recipes' records, the test's, the signer, and their packs. A registry takes a
        // second request for an object that is too long to lie in its manifest.
        let requests = servers.requests(index).split_off(before);
        let count = |name: &str| requests.iter().filter(|request| request.contains(name)).count();
        if index > 0 {
            assert_eq!((count("/record-"), count("/signer"), count("/pack-")), (4, 1, wanted_parts), "{requests:#?}");
            assert_eq!(trees.iter().map(|tree| count(tree)).sum::<usize>(), wanted_parts);
            assert!(count("/blobs/") <= wanted_parts && requests.len() == 5 + wanted_parts + count("/blobs/"));
        }
        eprintln!("{read_only}: {} requests, {wanted_parts} parts", requests.len());
    }
}
