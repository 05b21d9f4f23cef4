use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::report::describe;
use crate::store::tests::text;
use crate::support::repository::{Deb, Repository, Signer, rocm_version};
use crate::support::server::{Response, Server};

fn two_debs() -> [Deb; 2] {
    [Deb::new("a", "1+x~y").field("Depends", "b").file("usr/a", "A"), Deb::new("b", "1").file("usr/b", "B")]
}

fn count(server: &Server, part: &str) -> usize {
    server.log().iter().filter(|request| request.target.contains(part)).count()
}

#[test]
#[ignore = "needs gpg and apt-utils; run scripts/test"]
fn a_flat_repository_works_with_either_signature_and_either_kind_of_filename() {
    let repository = Repository::flat(&two_debs());
    repository.bash("gunzip Packages.gz; sed -i 's|Filename: ./b|Filename: b|' Packages; gzip Packages");
    repository.release("").sign(&Signer::default());
    let server = Server::directory(repository.path());
    for (suite, next) in [("./", "rm InRelease"), ("/", "")] {
        let (world, source) = (World::default(), source(&["a"], signed(&server.url(""), suite)));
        let tree = world.fetch(&source, &world.pin(&source).unwrap()).unwrap();
        assert_eq!(text(&*world.store, &tree, "usr/a") + &text(&*world.store, &tree, "usr/b"), "AB");
        repository.bash(next);
    }
    assert_eq!((count(&server, "/Release.gpg"), count(&server, "/a_1%2Bx~y_")), (1, 2));
}

#[test]
#[ignore = "needs gpg and reprepro; run scripts/test"]
fn a_repository_in_amds_layout_is_fetched_once_and_kept_private() {
    let core = format!("rocm-core (= {}), libstdc++6", rocm_version("7.2.1", "7.2.1"));
    let profile =
        Deb::rocm("hsa-amd-aqlprofile", "1.0.0", "7.2.1").field("Depends", &core).file("lib/libaql.so.1", "x");
    let repository = Repository::pooled("noble", &[Deb::rocm_core("7.2.1"), profile], &Signer::default());
    let server = Server::directory(repository.path());
    let url = server.url("").replace("//", "//user:secret@");
    let (world, source) = (World::default(), source(&["hsa-amd-aqlprofile"], signed(&url, "noble")));
    let pin = world.pin(&source).unwrap();
    assert_eq!((&pin.system_needs, pin.distribution.as_deref()), (&strings(&["libc6", "libstdc++6"]), Some("Vendor")));
    assert!(pin.date.is_some() && !format!("{pin:?}").contains("secret"));

    let fetcher = world.fetcher();
    let tree = fetch(&fetcher, &source, &pin).unwrap();
    assert_eq!(text(&*world.store, &tree, "opt/rocm-7.2.1/.info/version"), "7.2.1-1\n");
    let shareable: Vec<_> =
        fetcher.used().iter().map(|key| world.store.record(*key).unwrap().unwrap().redistributable).collect();
    assert_eq!(shareable, [false, false]);
    assert_eq!(world.fetch(&source, &pin).unwrap().id(), tree.id());
    assert_eq!(count(&server, ".deb"), 2);

    let mut other = source.clone();
    other.repository.components = strings(&["proprietary"]);
    assert_says(&world.pin(&other).unwrap_err(), &["lists no proprietary/binary-", "it has main/binary-"]);
    other.repository.suite = "jammy".to_owned();
    assert_says(&world.pin(&other).unwrap_err(), &[&format!("no repository at {}", server.url("dists/jammy/"))]);
}

#[test]
#[ignore = "needs gpg and apt-utils; run scripts/test"]
fn a_process_asks_for_an_index_once_and_the_next_only_if_it_changed() {
    let (repository, signer) = (Repository::flat(&two_debs()), Signer::default());
    let server = Server::directory(repository.sign(&signer).path());
    let world = World::default();
    let wanted = |name: &&str| source(&[name], signed(&server.url(""), "./"));
    crate::parallel::map(&["a", "b", "a"], 3, |name| world.pin(&wanted(name)).unwrap());
    assert_eq!((count(&server, "InRelease"), count(&server, "Packages.gz")), (1, 1));

    // What a process has seen is filed by the store's path, so another path to it starts afresh.
    let as_next_process = |name: &str| {
        fs_err::os::unix::fs::symlink(world.store.root(), world.store.beside(name)).unwrap();
        let store = Store::open(&world.store.beside(name)).unwrap();
        chosen(&pin(&world.fetcher_on(&store), &wanted(&"b"), Platform::HOST).unwrap())
    };
    assert_eq!(as_next_process("second"), "b 1");
    assert_eq!((count(&server, "InRelease"), count(&server, "Packages.gz")), (2, 1));
    Deb::new("b", "2").build(repository.path());
    repository.bash("apt-ftparchive packages . | gzip >Packages.gz");
    repository.release("").sign(&signer);
    assert_eq!(as_next_process("third"), "b 2");
}

#[test]
#[ignore = "needs gpg, reprepro and apt-utils; run scripts/test"]
fn a_package_listed_only_in_binary_all_resolves_and_a_stray_stanza_is_skipped() {
    let signer = Signer::default();
    let repository = Repository::pooled("stable", &two_debs()[..1], &signer);
    repository.write("dists/stable/main/binary-all/Packages", index(&["b 1; Architecture: all"]) + "Origin: stray\n");
    repository.release(&format!("Architectures: all {ARCHITECTURE}\n")).sign(&signer);
    let world = World::default();
    let pin = world.pin(&source(&["a"], signed(&file_url(repository.path()), "stable"))).unwrap();
    assert_eq!(chosen(&pin), "a 1+x~y, b 1");
    assert_says(&world.warnings(), &["binary-all/Packages: skipped 1 stanza with no `Package` field"]);
}

#[test]
#[ignore = "needs gpg and apt-utils; run scripts/test"]
fn an_index_of_another_publication_is_never_accepted() {
    let (repository, signer) = (Repository::flat(&two_debs()), Signer::default());
    repository.sign(&signer);
    let (root, wrong_answers) = (repository.path().to_owned(), std::sync::Arc::new(AtomicUsize::new(1)));
    let left = wrong_answers.clone();
    let server = Server::new(move |request| {
        let spend = || left.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |left| left.checked_sub(1)).is_ok();
        if request.path() == "/Packages.gz" && spend() {
            Response::ok(index(&["b 2"]))
        } else {
            Response::from_directory(request, &root)
        }
    });
    let lock = || World::default().pin(&source(&["b"], signed(&server.url(""), "./"))).map(|pin| chosen(&pin));
    assert_eq!((lock().unwrap(), count(&server, "InRelease")), ("b 1".to_owned(), 2));

    wrong_answers.store(100, Ordering::SeqCst);
    assert_says(&lock().unwrap_err(), &[&server.url("Packages.gz"), "not the file that its Release lists"]);
    assert_eq!(count(&server, "InRelease"), 2 + 3);

    repository.release("Acquire-By-Hash: yes\n").sign(&signer);
    repository.bash("mkdir -p by-hash/SHA256; cp Packages.gz by-hash/SHA256/$(sha256sum <Packages.gz | cut -c-64)");
    assert_eq!((lock().unwrap(), count(&server, "InRelease")), ("b 1".to_owned(), 2 + 3 + 1));
}

#[test]
#[ignore = "needs apt-utils; run scripts/test"]
fn a_changed_deb_is_refused_by_name_and_nothing_of_it_is_stored() {
    let repository = Repository::flat(&two_debs());
    let (world, source) = (World::default(), source(&["b"], trusted(&file_url(repository.path()))));
    let pin = world.pin(&source).unwrap();
    let path = Deb::new("b", "1").file("usr/b", "C").build(repository.path());
    for bytes in [fs_err::read(&path).unwrap(), b"<html>".to_vec(), vec![0; 1 << 20]] {
        fs_err::write(&path, bytes).unwrap();
        let parts = ["b_1_", "does not match lockfile.toml", &pin.packages[0].hash.to_string()];
        assert_says(&world.fetch(&source, &pin).unwrap_err(), &parts);
        assert_says(&describe(&fetch_debs(&world.fetcher(), Some(&source.repository), &pin).unwrap_err()), &parts);
        assert_eq!(world.store.stored_files(), 0);
    }
}

#[test]
#[ignore = "needs apt-utils; run scripts/test"]
fn a_dropped_package_comes_from_the_snapshot() {
    let repository = Repository::flat(&two_debs());
    repository.bash("sed -i 's/^Date:.*/Date: Wed, 01 Jan 2025 08:00:00 UTC/' Release");
    let (world, mut source) = (World::default(), source(&["b"], trusted(&file_url(repository.path()))));
    let pin = world.pin(&source).unwrap();
    repository.bash("mkdir -p old/20250102T080000Z; mv b_*.deb old/20250102T080000Z");
    assert_says(&world.fetch(&source, &pin).unwrap_err(), &["b 1 is no longer at", "`snapshot`"]);
    for snapshot in ["old/{date}", "old/20250102T080000Z/"] {
        source.repository.snapshot = Some(file_url(repository.path()) + snapshot);
        assert!(World::default().fetch(&source, &pin).unwrap().get("usr/b").is_some());
    }
}

#[test]
#[ignore = "needs apt-utils; run scripts/test"]
fn a_source_runs_no_script_and_names_the_file_it_replaced() {
    let script = "update-alternatives \\\n --install /usr/lib/libb.so.3 libb \\\n /usr/lib/impl/libb.so.3 100";
    let blas = Deb::new("blas", "1").file("usr/lib/impl/libb.so.3", "x").script("postinst", script);
    let repository = Repository::flat(&[blas, Deb::new("twin", "1").file("usr/lib/impl/libb.so.3", "y")]);
    let (world, source) = (World::default(), source(&["blas", "twin"], trusted(&file_url(repository.path()))));
    let tree = world.fetch(&source, &world.pin(&source).unwrap()).unwrap();
    assert!(tree.get("usr/lib/libb.so.3").is_none());
    let parts = ["blas and twin differ at usr/lib/impl/libb.so.3"];
    assert_says(&world.warnings(), &parts);
}

#[test]
#[ignore = "needs gpg and apt-utils; run scripts/test"]
fn a_bucket_that_answers_403_for_what_it_lacks_is_read_all_the_same() {
    let repository = Repository::flat(&two_debs());
    repository.bash("zcat Packages.gz | xz >Packages.xz");
    repository.release("Acquire-By-Hash: yes\n").sign(&Signer::default()).bash("rm InRelease Packages.xz");
    let root = repository.path().to_owned();
    let server = Server::new(move |request| match Response::from_directory(request, &root) {
        missing if missing.status == 404 => Response::status(403),
        found => found,
    });
    assert_eq!(chosen(&World::default().pin(&source(&["b"], signed(&server.url(""), "./"))).unwrap()), "b 1");
}

#[test]
#[ignore = "needs apt-utils; run scripts/test"]
fn a_package_that_replaces_another_keeps_its_files_whatever_their_names() {
    let deb = |name: &str, replaces| Deb::new(name, "2").field("Replaces", replaces).file("shared", name);
    let repository = Repository::flat(&[deb("a", "b (<< 3), c (<< 2)"), deb("b", "x"), deb("c", "b")]);
    for (packages, kept, warns) in [(["a", "b"], "a", false), (["b", "c"], "c", false), (["a", "c"], "c", true)] {
        let (world, source) = (World::default(), source(&packages, trusted(&file_url(repository.path()))));
        let tree = world.fetch(&source, &world.pin(&source).unwrap()).unwrap();
        assert_eq!((&*text(&*world.store, &tree, "shared"), world.warnings().contains("differ")), (kept, warns));
    }
}

#[test]
#[ignore = "needs apt-utils; run scripts/test"]
fn a_url_may_hold_the_architecture_and_no_proxy_may_keep_an_index() {
    let repository = Repository::flat(&two_debs());
    repository.bash(&format!("ln -s . {ARCHITECTURE}"));
    let server = Server::directory(repository.path());
    let (world, source) = (World::default(), source(&["a"], trusted(&server.url("$(ARCH)"))));
    world.fetch(&source, &world.pin(&source).unwrap()).unwrap();
    for request in server.log() {
        let expected = (!request.target.ends_with(".deb")).then_some("max-age=0");
        assert_eq!(request.header("cache-control"), expected, "{}", request.target);
    }
}
