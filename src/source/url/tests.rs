use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::*;
use crate::environment::Environment;
use crate::net::{Connectivity, Net};
use crate::report::{Progress, Reporter, Silent, Unit, describe};
use crate::source::{Handling, Pinned};
use crate::store::tests::TestStore;
use crate::support::archives::{self, Compression, Item, tar_gz};
use crate::support::server::{Response, Server};
use crate::tree::Mode;
use crate::tree::tests::tree;

/// An empty store, and all else that a [`Fetcher`] borrows.
pub struct Machine {
    pub store: TestStore,
    pub net: Net,
    pub env: Environment,
    warnings: Mutex<Vec<String>>,
}

impl Machine {
    pub fn new(env: Environment, mirrors: &[(&str, &str)]) -> Self {
        let mirrors: BTreeMap<_, _> = mirrors.iter().map(|(a, b)| (a.to_string(), b.to_string())).collect();
        let net = Net::new(&env, mirrors.try_into().unwrap(), Connectivity::Online);
        Self { store: TestStore::default(), net, env, warnings: Mutex::default() }
    }

    pub fn fetcher(&self) -> Fetcher<'_> {
        Fetcher::new(&self.store, &self.net, &self.env, self)
    }
}

impl Reporter for Machine {
    fn status(&self, _: &str, _: &str) {}

    fn warn(&self, message: &crate::report::Message) {
        self.warnings.lock().push(describe(message));
    }

    fn start(&self, _: &str, _: &str, _: Unit) -> Box<dyn Progress> {
        Box::new(Silent)
    }
}

fn machine() -> Machine {
    Machine::new(Environment::default(), &[])
}

fn source(urls: &[String], stated: &[Checksum]) -> UrlSource {
    UrlSource { urls: urls.to_vec(), stated: stated.to_vec(), handling: Handling::Unpack }
}

fn realize(machine: &Machine, source: &UrlSource) -> Result<Fetched, UrlError> {
    fetch(&machine.fetcher(), source, &pin(&machine.fetcher(), source)?)
}

fn refusal(source: &UrlSource) -> String {
    let machine = machine();
    let error = realize(&machine, source).unwrap_err();
    assert_eq!(machine.store.stored_files(), 0);
    describe(&error)
}

fn sha256(bytes: &[u8]) -> Checksum {
    Algorithm::Sha256.hash(bytes)
}

#[test]
fn pinning_downloads_once_and_keeps_no_secret() {
    let (machine, bytes) = (machine(), tar_gz(&["lib/a = 1"]));
    let server = Server::files([("x.tar.gz", bytes.clone())]);
    let source = source(&[format!("http://ann:hunter2@{}/x.tar.gz?token=hunter2", server.host())], &[]);
    let fetcher = machine.fetcher();
    let pinned = pin(&fetcher, &source).unwrap();
    assert_eq!(pinned, UrlPin { url: server.url("x.tar.gz"), hash: sha256(&bytes), stated: false });
    assert_eq!(pinned.request(), request(&source));
    assert_eq!(fetch(&fetcher, &source, &pinned).unwrap().tree, tree(&["lib/a = 1"]));
    assert_eq!((server.requests(), server.log()[0].query("token").as_deref()), (1, Some("hunter2")));
    let [key] = fetcher.used()[..] else { panic!("one download was used") };
    assert!(!format!("{:?}", machine.store.record(key).unwrap().unwrap()).contains("hunter2"));
}

#[test]
fn a_strong_hash_pins_with_no_download_and_threads_share_one() {
    let (machine, bytes) = (machine(), tar_gz(&["a"]));
    let server = Server::files([("x.tgz", bytes.clone())]);
    let source = source(&[server.url("x.tgz")], &[Algorithm::Sha1.hash(&bytes), Algorithm::Sha512.hash(&bytes)]);
    let pinned = pin(&machine.fetcher(), &source).unwrap();
    assert_eq!((server.requests(), pinned.request()), (0, request(&source)));
    crate::parallel::try_map(&[(); 4], 4, |()| fetch(&machine.fetcher(), &source, &pinned)).unwrap();
    assert_eq!(server.requests(), 1);
}

#[test]
fn a_changed_url_or_weak_hash_is_checked_again() {
    let (machine, old, new) = (machine(), tar_gz(&["old"]), tar_gz(&["new"]));
    let server = Server::files([("1.tgz", old.clone()), ("2.tgz", new.clone())]);
    realize(&machine, &source(&[server.url("1.tgz")], &[sha256(&old)])).unwrap();
    let text = describe(&realize(&machine, &source(&[server.url("2.tgz")], &[sha256(&old)])).unwrap_err());
    assert!([sha256(&old).hex(), sha256(&new).hex(), "correct the hash".into()].iter().all(|it| text.contains(it)));
    let wrong_sha1 = source(&[server.url("1.tgz")], &[Algorithm::Sha1.hash(b""), sha256(&old)]);
    assert!(matches!(realize(&machine, &wrong_sha1), Err(UrlError::Mismatch { .. })));
}

#[test]
fn content_encoding_never_changes_the_hashed_bytes() {
    let mislabelled = Server::new(|_| Response::ok(tar_gz(&["a"])).header("Content-Encoding", "gzip"));
    let obliging = Server::new(|request| match request.header("accept-encoding") {
        Some("identity") => Response::ok(tar_gz(&["a"])),
        _ => Response::ok(Compression::Gzip.compress(&tar_gz(&["a"]))).header("Content-Encoding", "gzip"),
    });
    for server in [mislabelled, obliging] {
        let pinned = pin(&machine().fetcher(), &source(&[server.url("x.tar.gz")], &[])).unwrap();
        assert_eq!(pinned.hash, sha256(&tar_gz(&["a"])));
    }
}

#[test]
fn a_regenerated_archive_needs_a_cache_an_alternate_or_an_update() {
    let items = [Item::file("a", (0..9999).map(|it| format!("{it} ")).collect::<String>()), Item::parse("b = 2")];
    let (old, new) = (archives::zip_of(&items, 1), archives::zip_of(&items, 9));
    let served = Arc::new(Mutex::new(old.clone()));
    let current = served.clone();
    let host = Server::new(move |_| Response::ok(current.lock().clone()));
    let (first, alone) = (machine(), source(&[host.url("e.zip")], &[]));
    let pinned = pin(&first.fetcher(), &alone).unwrap();
    let files = fetch(&first.fetcher(), &alone, &pinned).unwrap().tree;
    served.lock().clone_from(&new);

    let text = describe(&fetch(&machine().fetcher(), &alone, &pinned).unwrap_err());
    assert!([sha256(&old).hex(), sha256(&new).hex(), "forge update".into()].iter().all(|it| text.contains(it)));

    let cache = |key| first.store.result(key).unwrap().map(|(_, tree)| tree);
    assert_eq!(fetch(&machine().fetcher().with_fallback(&cache), &alone, &pinned).unwrap().tree, files);

    let (second, backup) = (machine(), Server::files([("copy", old)]));
    let alternates = source(&[host.url("e.zip"), backup.url("gone"), backup.url("copy")], &[]);
    assert_eq!(fetch(&second.fetcher(), &alternates, &pinned).unwrap().tree, files);
    assert_eq!(second.warnings.lock().len(), 2);

    assert_eq!(realize(&machine(), &alone).unwrap().tree, files);
}

#[test]
fn a_web_page_is_called_one_and_never_pinned() {
    let server = Server::new(|_| Response::ok("\n<!DOCTYPE html><title>Sign in</title>"));
    for handling in [Handling::Unpack, Handling::Keep] {
        for stated in [&[][..], &[sha256(b"")]] {
            let text = refusal(&UrlSource { handling, ..source(&[server.url("x.tar.gz")], stated) });
            assert!(text.contains("HTML page"), "{text}");
        }
    }
    realize(&machine(), &UrlSource { handling: Handling::Keep, ..source(&[server.url("a.html")], &[]) }).unwrap();
}

#[test]
fn a_damaged_archive_is_a_mismatch_if_its_hash_is_known() {
    let whole = tar_gz(&["a = 1"]);
    let server = Server::files([("x.tgz", &whole[..whole.len() / 2])]);
    let urls = [server.url("x.tgz")];
    assert!(refusal(&source(&urls, &[sha256(&whole)])).contains("does not match"));
    assert!(refusal(&source(&urls, &[])).contains("cannot unpack"));
    let text = refusal(&source(&[server.url("gone"), server.url("x.tgz")], &[]));
    assert!(text.contains("404") && text.contains("cannot unpack"), "{text}");
}

#[test]
fn a_broken_connection_is_resumed_or_blamed() {
    let bytes = archives::tar(&["a = 1"]);
    let half = bytes.len() / 2 + 1;
    let flaky = Server::new(move |request| Response::file(request, &bytes).cut_after(half));
    assert_eq!(realize(&machine(), &source(&[flaky.url("x.tar")], &[])).unwrap().tree, tree(&["a = 1"]));
    let broken = Server::new(|_| Response::ok(tar_gz(&["a"])).cut_after(20));
    assert!(refusal(&source(&[broken.url("x.tgz")], &[sha256(b"")])).contains("broke off"));
}

#[test]
fn what_cannot_fit_is_refused_first() {
    let server = Server::new(|_| Response::ok("").header("Content-Length", 1_u64 << 60));
    assert!(refusal(&source(&[server.url("x.tgz")], &[])).contains("free some space"));
}

#[test]
fn a_deb_is_known_as_one_from_the_store_too() {
    let control = [Item::file("./control", "Package: a\n")];
    let server = Server::files([("a.deb", archives::deb_of(&control, &archives::items(&["a"]), Compression::Gzip))]);
    let machine = machine();
    let fetched = realize(&machine, &source(&[server.url("a.deb")], &[])).unwrap();
    assert_eq!((fetched.links, fetched.tree, server.requests()), (Links::Rooted, tree(&["a"]), 1));
}

#[test]
fn a_kept_file_is_named_by_its_url_and_not_its_mirror() {
    let server = Server::files([("m/my tool", "#!/bin/sh")]);
    let machine = Machine::new(Environment::default(), &[("https://vendor.test/", &server.url("m/"))]);
    let kept = |url: &str| UrlSource { handling: Handling::KeepExecutable, ..source(&[url.to_owned()], &[]) };
    let fetched = realize(&machine, &kept("https://vendor.test/my%20tool?v=1")).unwrap();
    assert_eq!(fetched.tree.follow_file("my tool", fetched.links).unwrap().mode, Mode::Executable);
    let any_path = Server::new(|_| Response::ok("x"));
    assert!(refusal(&kept(&any_path.url("files/"))).contains("file's name"));
}
