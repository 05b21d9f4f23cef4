mod dialects;
mod lfs;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;

use super::*;
use crate::environment::Environment;
use crate::net::{Connectivity, Mirrors, Net};
use crate::report::{Silent, describe};
use crate::source::Pinned;
use crate::store::tests::TestStore;
use crate::support::git::{Repositories, Sshd};
use crate::support::server::{Response, Server};
use crate::tree::tests::{file, tree};
use crate::tree::{Entry, Mode};

const TRACK: &str = "echo '*.db filter=lfs diff=lfs merge=lfs -text' > .gitattributes";

/// A machine with an empty store.
#[derive(Default)]
struct Machine {
    store: TestStore,
    variables: Vec<(&'static str, String)>,
    mirrors: BTreeMap<String, String>,
    offline: bool,
}

impl Machine {
    fn with<T>(&self, work: impl FnOnce(&Fetcher) -> T) -> T {
        let environment: Environment = self.variables.iter().cloned().collect();
        let connectivity = if self.offline { Connectivity::Offline } else { Connectivity::Online };
        let net = Net::new(&environment, Mirrors::try_from(self.mirrors.clone()).unwrap(), connectivity);
        work(&Fetcher::new(&self.store, &net, &environment, &Silent))
    }

    fn pin(&self, url: &str, rev: &str) -> Result<GitPin, String> {
        self.with(|fetcher| pin(fetcher, &source(url, rev))).map_err(|error| describe(&error))
    }

    fn fetch(&self, source: &GitSource) -> Result<Tree, String> {
        let stored = self.with(|fetcher| fetch(fetcher, source, &pin(fetcher, source)?));
        stored.map(|tree| Tree::clone(&tree)).map_err(|error| describe(&error))
    }
}

fn source(url: &str, rev: &str) -> GitSource {
    let (directory, recipe_directory) = Default::default();
    GitSource { url: url.into(), directory, recipe_directory, rev: rev.into(), submodules: true, lfs: true }
}

fn cold(url: &str, rev: &str) -> Result<Tree, String> {
    Machine::default().fetch(&source(url, rev))
}

fn local(repositories: &Repositories, name: &str) -> String {
    repositories.root().join(name).display().to_string()
}

#[track_caller]
fn assert_says<T: std::fmt::Debug>(result: Result<T, String>, parts: &[&str]) {
    let error = result.unwrap_err();
    assert!(parts.iter().all(|part| error.contains(part)), "{error}");
}

fn posts(server: &Server) -> Vec<String> {
    let posts = server.log().into_iter().filter(|request| request.method == "POST");
    posts.map(|request| String::from_utf8(request.body).unwrap()).collect()
}

#[test]
fn revs_pin_to_commits_and_annotated_tags_are_peeled() {
    let repositories = Repositories::default();
    let first = repositories.commit("r", "");
    repositories.run("r", "git tag -a v1.0 -m one; git tag both; git update-ref refs/pull/1/head HEAD");
    let second = repositories.commit("r", "");
    repositories.run("r", r"git branch both; git branch $'latin-\xe9'");
    let (server, machine) = (repositories.serve(), Machine::default());
    for url in [server.url("r"), local(&repositories, "r"), format!("file://{}", local(&repositories, "r"))] {
        for (rev, commit) in [("v1.0", &first), ("pull/1/head", &first), ("main", &second), ("HEAD", &second)] {
            assert_eq!(machine.pin(&url, rev).unwrap().commit, *commit, "{rev}");
        }
        assert_says(machine.pin(&url, "both"), &["`refs/tags/both` or `refs/heads/both`"]);
        assert_says(machine.pin(&url, &first[..9]), &["all 40 digits"]);
        assert_says(machine.pin(&url, "main~1"), &["`main~1` is an expression"]);
        assert_says(machine.pin(&url, "v1.00"), &[&url, "did you mean `v1.0`"]);
    }
    repositories.run("empty", "");
    assert_says(machine.pin(&server.url("empty"), "HEAD"), &["no tag or branch `HEAD`"]);
}

#[test]
fn a_whole_commit_pins_offline_and_without_credentials() {
    let (machine, rev) = (Machine { offline: true, ..Machine::default() }, "AB".repeat(20));
    let url = "https://user:secret@localhost:1/r";
    let pin = machine.pin(url, &rev).unwrap();
    assert_eq!((&*pin.url, &pin.commit), ("https://localhost:1/r", &rev.to_lowercase()));
    assert_eq!(pin.request(), request(&source(url, &rev)));
    assert_says(machine.fetch(&source("git@localhost:r", &rev)), &["offline"]);
}

#[test]
fn attributes_and_settings_never_change_the_tree() {
    let repositories = Repositories::default();
    let attributes = "*.bat text eol=crlf\nv.txt export-subst\nt.txt export-ignore\n";
    let script = "echo a > a.bat; echo t > t.txt; printf '$Format:%%d$' > v.txt; mkdir é; ln -s ../t.txt é/l";
    let commit = repositories.commit("r", &format!("printf '{attributes}' > .gitattributes; {script}"));
    let expected = tree(&[
        &format!(".gitattributes = {attributes}"),
        "a.bat = a\n",
        "t.txt = t\n",
        "v.txt = $Format:%d$",
        "é/l -> ../t.txt",
    ]);
    let server = repositories.serve();
    for change in ["git config core.autocrlf true", "git tag v1", "git config core.autocrlf false; echo dirty > t.txt"]
    {
        repositories.run("r", change);
        assert_eq!(cold(&server.url("r"), &commit).unwrap(), expected);
        assert_eq!(cold(&local(&repositories, "r"), &commit).unwrap(), expected);
    }
}

#[test]
fn many_files_large_files_and_modes_arrive() {
    let repositories = Repositories::default();
    repositories
        .commit("r", "for n in {1..600}; do printf $n > $n; done; head -c 5000000 /dev/zero > big; chmod +x big");
    let tree = cold(&local(&repositories, "r"), "HEAD").unwrap();
    assert!((1..=600).all(|number| tree.get(number.to_string()) == Some(&file(&number.to_string()))));
    let big = tree.get("big").and_then(Entry::as_file).unwrap();
    assert_eq!((big.id, big.mode), (blake3::hash(&vec![0; 5_000_000]).into(), Mode::Executable));
}

#[test]
fn a_commit_comes_without_history_where_the_server_allows() {
    let repositories = Repositories::default();
    let commits = ["1", "2", "3"].map(|text| repositories.commit("r", &format!("printf {text} > f")));
    for (setting, commit, text) in [("false", &commits[2], "f = 3"), ("true", &commits[1], "f = 2")] {
        repositories.run("r", &format!("git config uploadpack.allowAnySHA1InWant {setting}"));
        let server = repositories.serve();
        assert_eq!(cold(&server.url("r"), commit).unwrap(), tree(&[text]));
        assert!(posts(&server).iter().all(|wants| wants.contains("deepen 1")));
    }
}

#[test]
fn a_commit_that_is_no_branch_tip_is_found_through_all_refs() {
    let repositories = Repositories::default();
    let commits = ["1", "2", "3", "4", "5"].map(|text| repositories.commit("r", &format!("printf {text} > f")));
    repositories.run("r", "git update-ref refs/pull/1/head HEAD; git reset -q --hard HEAD~2");
    let server = repositories.serve();
    for index in [1, 3, 4] {
        assert_eq!(cold(&server.url("r"), &commits[index]).unwrap(), tree(&[&format!("f = {}", index + 1)]));
    }
    let absent = repositories.commit("other", "touch other");
    for setting in ["false", "true"] {
        repositories.run("r", &format!("git config uploadpack.allowAnySHA1InWant {setting}"));
        assert_says(cold(&server.url("r"), &absent), &[&server.url("r"), &absent, "has no commit"]);
    }
    assert_says(cold(&local(&repositories, "r"), &absent), &[&absent]);
}

#[test]
fn https_takes_a_company_authority_a_login_and_a_redirect() {
    let repositories = Repositories::default();
    repositories.commit("r", "touch f");
    let backend = repositories.handler("https");
    let server = Server::tls(move |request| match request.target.strip_prefix("/old/") {
        _ if request.header("authorization") != Some("Basic dTpzZWNyZXQ=") => Response::status(401),
        Some(rest) if request.method == "GET" => Response::redirect(&format!("/r/{rest}")),
        _ => backend(request),
    });
    let with_login = |login: &str| source(&server.url("old").replace("://", &format!("://{login}@")), "main");
    assert_says(Machine::default().fetch(&with_login("u:secret")), &["SSL_CERT_FILE"]);
    let variables = vec![("SSL_CERT_FILE", Server::ca_file().display().to_string())];
    let machine = Machine { variables, ..Machine::default() };
    let error = machine.fetch(&with_login("u:wrong-secret")).unwrap_err();
    assert!(error.contains("401") && !error.contains("secret"), "{error}");
    assert_eq!(machine.fetch(&with_login("u:secret")).unwrap(), tree(&["f"]));
}

#[test]
fn a_pack_that_breaks_off_is_asked_for_again() {
    let repositories = Repositories::default();
    repositories.commit("r", "touch f");
    let (backend, cut) = (repositories.handler("http"), AtomicBool::new(false));
    let server = Server::new(move |request| match backend(request) {
        pack if request.body.ends_with(b"done\n") && !cut.swap(true, Ordering::Relaxed) => pack.cut_after(100),
        other => other,
    });
    assert_eq!(cold(&server.url("r"), "main").unwrap(), tree(&["f"]));
    assert!(posts(&server).iter().all(|wants| wants.contains("deepen 1")));
}

#[test]
fn what_is_no_repository_is_refused_in_words() {
    let page = Server::new(|_| Response::ok("<html>"));
    assert_says(cold(&page.url("r"), "main"), &["smart protocol"]);
    assert_says(cold(&local(&Repositories::default(), "r"), "main"), &["no repository"]);
    for url in ["-oOption=x:r", "ssh://-x/r", "host:-r", "ext::true", "ftp://localhost/r"] {
        assert!(Location::parse(url).is_err(), "{url}");
    }
}

#[test]
fn relative_submodule_urls_resolve_as_in_git() {
    for (parent, url, whole) in [
        ("https://h/a/b.git/", "../c.git", Some("https://h/a/c.git")),
        ("https://h/a", "./c", Some("https://h/a/c")),
        ("git@h:a/b", "../../c/d", Some("git@h:c/d")),
        ("file:///a/b", "../c", Some("file:///a/c")),
        ("/a/b", "../c", Some("/a/c")),
        ("https://h/a", "../../other/c", None),
    ] {
        assert_eq!(location::submodule_url(parent, url).as_deref(), whole);
    }
}

#[test]
fn submodules_nest_follow_mirrors_and_are_fetched_once() {
    let repositories = Repositories::default();
    repositories.link("middle", "deep", "https://localhost:1/leaf", &repositories.commit("leaf", "printf leaf > f"));
    repositories.link("top", "third party/m", "../middle", &repositories.commit("middle", ""));
    let first = source("https://localhost:1/top", &repositories.commit("top", ""));
    let second = source(&first.url, &repositories.commit("top", "touch new"));
    let server = repositories.serve();
    let mut machine =
        Machine { mirrors: [("https://localhost:1/".into(), server.url(""))].into(), ..Machine::default() };
    let whole = machine.fetch(&first).unwrap();
    assert_eq!(whole.get("third party/m/deep/f"), Some(&file("leaf")));
    let before = server.requests();
    machine.fetch(&second).unwrap();
    assert!(server.log()[before..].iter().all(|request| request.path().starts_with("/top/")));
    machine.offline = true;
    assert_eq!(machine.fetch(&first).unwrap(), whole);
    let bare = machine.fetch(&GitSource { submodules: false, ..first }).unwrap();
    assert_eq!(bare.iter().next_back().unwrap().0.as_str(), "third party/m");
}

#[test]
fn only_a_local_repository_may_name_local_files() {
    let repositories = Repositories::default();
    repositories.link("top", "sub", &local(&repositories, "leaf"), &repositories.commit("leaf", "touch f"));
    repositories.commit("top", "");
    assert!(cold(&local(&repositories, "top"), "main").unwrap().get("sub/f").is_some());
    assert_says(cold(&repositories.serve().url("top"), "main"), &["`sub`", "may not name"]);
    repositories.commit("top", "git config -f .gitmodules submodule.sub.update none");
    assert_eq!(cold(&repositories.serve().url("top"), "main").unwrap().get("sub"), Some(&Entry::Directory));
    repositories.commit("top", "git config -f .gitmodules include.path other");
    assert_says(cold(&local(&repositories, "top"), "main"), &["includes another file"]);
}

#[test]
#[ignore = "needs openssh-server and openssh-client; run scripts/test"]
fn ssh_brings_commits_submodules_and_lfs_files() {
    let (repositories, sshd) = (Repositories::default(), Sshd::start());
    repositories.link("r", "sub", "../leaf", &repositories.commit("leaf", "echo leaf > f"));
    repositories.point("r", "a.db", "kernels");
    let pinned = repositories.commit("r", TRACK);
    repositories.run("r", "git tag -a v1 -m one");
    let middle = repositories.commit("r", "touch middle");
    repositories.commit("r", "touch last");
    let (path, server) = (local(&repositories, "r"), repositories.serve());
    let machine = |protocol| {
        let mut machine = Machine::default();
        let config = machine.store.beside("gitconfig");
        fs_err::write(&config, format!("[core]\nautocrlf = true\n[protocol]\nversion = {protocol}\n")).unwrap();
        machine.variables = vec![
            ("PATH", std::env::var("PATH").unwrap()),
            ("GIT_SSH_COMMAND", sshd.ssh_command()),
            ("GIT_CONFIG_GLOBAL", config.display().to_string()),
            ("GIT_OBJECT_DIRECTORY", local(&repositories, "absent")),
        ];
        machine.mirrors.insert(format!("https://127.0.0.1{path}"), server.url("r"));
        machine
    };
    let scp = source(&format!("127.0.0.1:{path}"), "v1");
    assert_eq!(machine(2).pin(&scp.url, "v1").unwrap().commit, pinned);
    assert_eq!(machine(2).fetch(&scp).unwrap(), cold(&path, "v1").unwrap());

    sshd.grant_lfs(&serde_json::json!({"href": server.url("r.git/info/lfs"), "header": {"Authorization": "Granted"}}));
    let url = format!("ssh://127.0.0.1:{}{path}", sshd.port);
    assert_eq!(machine(0).fetch(&source(&url, &middle)).unwrap(), cold(&path, &middle).unwrap());
    assert!(server.log().iter().any(|request| request.header("authorization") == Some("Granted")));
    sshd.grant_lfs(&serde_json::json!({"header": {"Authorization": "Without an address"}}));
    let bracketed = format!("[127.0.0.1:{}]:{path}", sshd.port);
    assert_eq!(machine(2).fetch(&source(&bracketed, &middle)).unwrap(), cold(&path, &middle).unwrap());
    let is_granted =
        |request: &crate::support::server::Request| request.header("authorization") == Some("Without an address");
    assert!(!server.log().iter().any(is_granted), "a mirror got the origin's grant");
    assert_says(machine(2).pin(&format!("{url}-absent"), "main"), &["`git` failed"]);
}
