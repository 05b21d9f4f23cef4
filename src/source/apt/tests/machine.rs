use super::*;
use crate::source::apt::machine::choose;
use crate::source::apt::sources;
use crate::support::repository::{Deb, Repository, Signer};
use crate::support::server::Server;

/// A machine that runs `old`, whose apt has this one line of sources, and a hook that leaves a mark.
fn machine(root: &Path, line: &str, connectivity: Connectivity) -> World {
    let top = root.display();
    fs_err::create_dir_all(root.join("etc/apt/apt.conf.d")).unwrap();
    fs_err::write(root.join("etc/os-release"), "NAME=\"A System\"\nVERSION_CODENAME=old\n").unwrap();
    fs_err::write(root.join("etc/apt/sources.list"), line).unwrap();
    let settings = format!("Dir \"{top}/\";\nAPT::Update::Post-Invoke {{ \"touch {top}/mark\"; }};\n");
    fs_err::write(root.join("apt.conf"), settings).unwrap();
    let variables = [("PATH", "/usr/bin:/bin".to_owned()), ("APT_CONFIG", format!("{top}/apt.conf"))];
    World::new(variables.into_iter().collect(), connectivity)
}

#[test]
fn the_mirror_is_the_distributions_and_never_a_vendors() {
    let list = "deb http://browser.invalid stable main\ndeb [signed-by=/k/rocm.gpg] http://vendor.invalid old main\n\
                deb http://security.invalid old-security main\ndeb http://tools.invalid old tools\n\
                deb [signed-by=/k/debian-archive-keyring.gpg] http://mirror.invalid old main";
    let mirror = |suite| {
        choose(sources::parse("a.list", list.as_bytes()).unwrap().into_iter(), "old", suite, "amd64").unwrap().url
    };
    assert_eq!([mirror("new"), mirror("new-security")], ["http://mirror.invalid", "http://security.invalid"]);
}

#[test]
fn the_mirror_is_one_that_has_the_architecture() {
    let list = "deb [arch=armhf] http://small.invalid old main\ndeb http://mirror.invalid old main\n\
                deb [arch=amd64,arm64] http://vendor.invalid old main\ndeb [arch=arm64] http://ports.invalid old main";
    let entries = sources::parse("a.list", list.as_bytes()).unwrap();
    let mirror = |architecture| choose(entries.iter().cloned(), "old", "new", architecture).unwrap().url;
    assert_eq!(["amd64", "arm64"].map(mirror), ["http://mirror.invalid", "http://ports.invalid"]);
}

#[test]
fn a_machine_with_no_apt_is_told_to_name_a_url() {
    let error = World::default().pin(&source(&["a"], mirrored("trixie"))).unwrap_err();
    assert_says(&error, &["this machine's apt is not installed", "`url`"]);
}

#[test]
#[ignore = "needs apt, gpg and reprepro; run scripts/test"]
fn the_machines_apt_does_the_transfers_and_the_pin_names_no_mirror() {
    let repository = Repository::pooled("new", &[Deb::new("a", "1+b~1").file("usr/a", "A")], &Signer::default());
    repository.bash("chmod 755 .");
    let (server, root) = (Server::directory(repository.path()), tempfile::tempdir().unwrap());
    repository.write("mirrors.txt", server.url(""));
    let (top, source) = (repository.path().display(), source(&["a"], mirrored("new")));
    let line = |url: &str| format!("deb [signed-by={top}/key.asc] {url} old main\n");
    let mut pins = Vec::new();
    for url in [server.url(""), format!("file:{top}"), format!("mirror+file:{top}/mirrors.txt")] {
        let world = machine(root.path(), &line(&url), Connectivity::Online);
        let (pin, fetcher) = (world.pin(&source).unwrap(), world.fetcher());
        assert!(fetch(&fetcher, &source, &pin).unwrap().get("usr/a").is_some());
        assert!(world.store.record(fetcher.used()[0]).unwrap().unwrap().redistributable);
        pins.push(pin);
    }
    assert!(pins.iter().all(|pin| *pin == pins[0] && pin.distribution.is_some() && pin.date.is_some()));
    assert!(server.log().iter().all(|request| request.header("user-agent").unwrap().contains("APT")));
    assert_eq!(server.log().iter().filter(|request| request.target.contains("Packages")).count(), 2);
    assert!(!root.path().join("mark").exists());

    let world = |connectivity| machine(root.path(), &line(&server.url("")), connectivity);
    assert_says(&world(Connectivity::Offline).fetch(&source, &pins[0]).unwrap_err(), &["offline"]);
    repository.write("key.asc", Signer::default().public_key());
    assert_says(&world(Connectivity::Online).pin(&source).unwrap_err(), &["apt-get", "is not signed"]);
    repository.bash("rm -r dists key.asc");
    assert!(world(Connectivity::Online).fetch(&source, &pins[0]).is_ok());
    repository.bash("rm -r pool");
    assert_says(&world(Connectivity::Online).fetch(&source, &pins[0]).unwrap_err(), &["a 1+b~1 is no longer at"]);
}
