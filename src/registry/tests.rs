use std::io::Cursor;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use proptest::prelude::*;
use serde_json::json;

use super::challenge::{Challenge, TokenService};
use super::*;
use crate::net::{Connectivity, Mirrors};
use crate::report::describe;
use crate::support::registry::{Contents, PASSWORD, Registry, USER, with_tokens};
use crate::support::server::{Response, Server};
use crate::tree::tests::seeded;

fn open_with(host: &str, environment: &Environment) -> Repository {
    let net = Net::new(environment, Mirrors::default(), Connectivity::Online);
    Repository::new(&net, environment, &format!("{host}/team/sdk").parse().unwrap())
}

fn open(server: &Server) -> Repository {
    open_with(&server.host(), &Environment::default())
}

fn put(repository: &Repository, bytes: &'static [u8]) -> Result<Descriptor, RegistryError> {
    let digest = Algorithm::Sha256.hash(bytes);
    repository.put_blob(&digest, bytes.len() as u64, || Cursor::new(bytes))?;
    Ok(Descriptor::new("application/octet-stream", digest, bytes.len() as u64))
}

fn get(repository: &Repository, digest: &Checksum) -> Vec<u8> {
    let mut bytes = Vec::new();
    repository.blob(digest).unwrap().unwrap().read_to_end(&mut bytes).unwrap();
    bytes
}

fn round_trip(repository: &Repository) {
    assert!(repository.manifest(Selector::Tag("v1")).unwrap().is_none());
    assert!(!repository.has_blob(&Algorithm::Sha256.hash(b"layer")).unwrap());
    let (config, layer) = (put(repository, b"{}").unwrap(), put(repository, b"layer").unwrap());
    let digest = repository.put_manifest("v1", &Manifest::new(config, vec![layer.clone()])).unwrap();
    let raw = repository.manifest(Selector::Tag("v1")).unwrap().unwrap();
    assert_eq!((&raw.digest, &repository.parse(&raw).unwrap().layers[0].digest), (&digest, &layer.digest));
    assert!(repository.has_blob(&layer.digest).unwrap());
    assert_eq!(get(repository, &layer.digest), b"layer");
}

/// An environment whose Docker configuration and `PATH` are in `directory`.
fn docker(directory: &tempfile::TempDir, config: &str) -> Environment {
    fs_err::write(directory.path().join("config.json"), config).unwrap();
    [("DOCKER_CONFIG", directory.path()), ("PATH", directory.path()), ("SSL_CERT_FILE", &Server::ca_file())]
        .into_iter()
        .collect()
}

fn password(user: &str, password: &str) -> Credentials {
    Credentials::Password { user: user.into(), password: password.into() }
}

#[test]
fn references_take_dockers_defaults() {
    let digest = Algorithm::Sha256.hash(b"");
    for (text, whole) in [
        (" debian ", "docker.io/library/debian"),
        ("rocm/dev:7.2", "docker.io/rocm/dev:7.2"),
        ("index.docker.io/debian:12", "docker.io/library/debian:12"),
        ("NVCR.io/nvidia/tensorrt:25.03-py3", "nvcr.io/nvidia/tensorrt:25.03-py3"),
        ("localhost/a", "localhost/a"),
        (&format!("[::1]:5000/a:b@{digest}"), &format!("[::1]:5000/a:b@{digest}")),
    ] {
        assert_eq!(text.parse::<Reference>().unwrap().to_string(), whole);
    }
    for text in ["", "Debian", "a/../b", "a:", "a@sha256:12", "https://a.b/c", "a.b:x/c", "a:b?c", "u:secret@a.b/c"] {
        assert!(!text.parse::<Reference>().unwrap_err().to_string().contains("secret"));
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_reference_reads_back_as_it_prints(text in "([ab.:1]{1,4}/)?[ab/.é]{1,4}(:[ab-]{0,2})?") {
        if let Ok(reference) = text.parse::<Reference>() {
            prop_assert_eq!(reference.to_string().parse::<Reference>().unwrap(), reference);
        }
    }
}

#[test]
fn bearer_is_preferred_and_its_realm_may_hold_commas() {
    let headers = ["Basic realm=\"x\", bearer Realm=\"https://a.test/t?x=1,y=2\",scope=\"repository:a:pull,push\""];
    let (realm, scope) = ("https://a.test/t?x=1,y=2".parse().unwrap(), Some("repository:a:pull,push".to_owned()));
    assert_eq!(
        Challenge::best(headers.into_iter()),
        Some(Challenge::Bearer(TokenService { realm, service: None, scope }))
    );
    assert_eq!(Challenge::best(["Negotiate", "Bearer \""].into_iter()), None);
}

#[test]
fn tokens_that_expire_are_renewed_for_pulls_and_pushes() {
    let contents = Contents::default();
    let server = with_tokens(1, move |request| contents.answer(request));
    round_trip(&open(&server).with_credentials(password("u", "p")));
    let grants: Vec<_> = server.log().into_iter().filter(|request| request.path() == "/token").collect();
    assert!(grants.iter().all(|it| it.query("a").unwrap() == "b,c" && it.query("service").unwrap() == "mock"));
    assert!(grants.iter().all(|it| it.header("authorization") == Some("Basic dTpw")));
    assert_eq!(grants[0].query("scope").unwrap(), "repository:team/sdk:pull");
    assert_eq!(grants[2].query("scope").unwrap(), "repository:team/sdk:pull,push");
}

#[test]
fn a_permanent_401_ends_after_bounded_retries() {
    let server = with_tokens(0, |_| unreachable!());
    let error = describe(&put(&open(&server), b"x").unwrap_err());
    assert!(error.contains("denied") && error.contains("docker login 127.0.0.1:"), "{error}");
    assert_eq!(server.requests(), 5);
}

#[test]
fn a_blob_resumes_after_its_token_has_expired() {
    let bytes = vec![7; 100_000];
    let server = with_tokens(1, |request| Response::file(request, &[7; 100_000]).cut_after(60_000));
    assert_eq!(get(&open(&server), &Algorithm::Sha256.hash(&bytes)), bytes);
    assert!(server.log().last().unwrap().header("range").is_some());
}

#[test]
fn storage_on_another_host_never_sees_the_token() {
    let storage = Server::new(|it| Response::new(if it.header("authorization").is_some() { 400 } else { 200 }, "x"));
    let url = storage.url("signed");
    let server = with_tokens(9, move |request| match request.method.as_str() {
        "POST" => Response::status(202).header("Location", &url),
        _ => Response::redirect(&url),
    });
    let repository = open(&server);
    assert_eq!(get(&repository, &put(&repository, b"x").unwrap().digest), b"x");
}

#[test]
fn a_challenge_from_another_host_is_not_answered() {
    let other = with_tokens(9, |_| Response::ok("x"));
    let url = other.url("blob");
    let server = Server::new(move |_| Response::redirect(&url));
    assert!(open(&server).with_credentials(password("u", "p")).has_blob(&Algorithm::Sha256.hash(b"x")).is_err());
    assert_eq!(other.requests(), 1);
}

#[test]
fn a_download_host_that_is_blocked_is_named_and_no_login_is_blamed() {
    let blocked = Server::new(|_| Response::status(403));
    let url = blocked.url("layer?X-Amz-Signature=secret");
    let server = with_tokens(9, move |_| Response::redirect(&url));
    let error = describe(&open(&server).blob(&Algorithm::Sha256.hash(b"x")).err().unwrap());
    assert!(error.contains(&format!("on to {}, which answered 403", blocked.host())), "{error}");
    assert!(!error.contains("docker login") && !error.contains("secret"), "{error}");
}

#[test]
fn a_refusal_is_given_in_the_registrys_words_with_a_hint_for_its_code() {
    for (status, answer, words) in [
        (404, json!({"errors": [{"code": "NAME_UNKNOWN"}]}), "(NAME_UNKNOWN)\nhint: make the repository"),
        (400, json!({"errors": [{"code": "TAG_INVALID", "message": "it is fixed"}]}), "(it is fixed)\nhint: let the"),
        (401, json!({"details": "wrong password"}), "(wrong password)"),
    ] {
        let refusal = Response::new(status, answer.to_string()).header("Content-Type", "application/json");
        let server = Server::new(move |_| refusal.clone());
        let error = describe(&put(&open(&server), b"x").unwrap_err());
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn only_githubs_own_registries_are_pruned_through_its_api() {
    for (host, api, expected) in [
        ("ghcr.io", "", Some("https://api.github.com/")),
        ("ghcr.io", "https://git.test/api/v3", Some("https://api.github.com/")),
        ("containers.git.test", "http://git.test/api/v3", None),
        ("containers.git.test", "https://git.test/api/v3", Some("https://git.test/api/v3")),
        ("containers.acme.test", "https://api.acme.test", Some("https://api.acme.test/")),
        ("registry.test", "https://api.github.com", None),
        ("git.test", "https://git.test/api/v1", None),
        ("127.0.0.1:1", "https://api.github.com", None),
    ] {
        let environment = [("GITHUB_API_URL", api)].into_iter().collect();
        let found = github::api_for(&format!("{host}/a/b").parse().unwrap(), &environment);
        assert_eq!(found.as_ref().map(url::Url::as_str), expected, "{host}");
    }
}

#[test]
fn a_deletion_asks_for_the_scope_that_the_registry_names() {
    let server = Server::new(|request| match (&*request.path(), request.header("authorization")) {
        ("/token", _) => Response::ok(json!({"token": request.target.contains("%3A*").to_string()}).to_string()),
        (_, Some("Bearer true")) => Response::status(202),
        _ => {
            let realm = format!("http://{}/token", request.header("host").unwrap());
            Response::status(401)
                .header("WWW-Authenticate", format!("Bearer realm=\"{realm}\",scope=\"repository:team/sdk:*\""))
        }
    });
    open(&server).delete_manifest(&Algorithm::Sha256.hash(b"")).unwrap();
    assert_eq!(server.log()[1].query("scope").unwrap(), "repository:team/sdk:pull,delete");
}

#[test]
fn docker_hubs_mirror_may_be_filed_under_any_of_its_names() {
    for name in ["docker.io", "index.docker.io", "https://registry-1.docker.io"] {
        let mirrors = Mirrors::try_from(std::collections::BTreeMap::from([(name.into(), "http://127.0.0.1:1".into())]));
        let net = Net::new(&Environment::default(), mirrors.unwrap(), Connectivity::Offline);
        let repository = Repository::mirrored(&net, &Environment::default(), &"debian".parse().unwrap());
        assert_eq!(repository.unwrap().to_string(), "127.0.0.1:1/library/debian");
    }
}

#[test]
fn an_upload_whose_session_is_lost_begins_again() {
    let (contents, lost) = (Contents::default(), AtomicBool::new(false));
    round_trip(&open(&Server::new(move |request| match request.method.as_str() {
        "PUT" if !lost.swap(true, Ordering::Relaxed) => Response::status(404),
        _ => contents.answer(request),
    })));
}

#[test]
fn a_manifest_that_is_changed_or_endless_is_refused() {
    let digest = Algorithm::Sha256.hash(b"{}");
    let error = open(&Server::new(|_| Response::ok("{ }"))).manifest(Selector::Digest(&digest)).unwrap_err();
    assert!(matches!(error, RegistryError::WrongManifest { .. }), "{error}");
    let error = open(&Server::new(|_| Response::ok(vec![b' '; 5 << 20]))).manifest(Selector::Tag("a")).unwrap_err();
    assert!(error.to_string().contains("4 MiB"), "{error}");
}

#[test]
fn a_mirror_takes_the_requests_and_its_path_is_a_namespace() {
    let server = Server::new(|_| Response::status(404));
    for (path, asked) in [("", "/v2/a/manifests/t"), ("p", "/v2/p/a/manifests/t"), ("x/v2", "/x/v2/a/manifests/t")] {
        let mirrors = Mirrors::try_from(std::collections::BTreeMap::from([("localhost:1".into(), server.url(path))]));
        let net = Net::new(&Environment::default(), mirrors.unwrap(), Connectivity::Online);
        let repository = Repository::mirrored(&net, &Environment::default(), &"localhost:1/a".parse().unwrap());
        assert!(repository.unwrap().manifest(Selector::Tag("t")).unwrap().is_none());
        assert_eq!(server.log().last().unwrap().path(), asked);
    }
}

#[test]
fn logins_come_from_dockers_file_and_helpers() {
    let directory = tempfile::tempdir().unwrap();
    let helper = directory.path().join("docker-credential-test");
    let script = r#"#!/bin/sh
        read -r host
        case $host in
        b.test) echo '{"Username": "<token>", "Secret": "refresh"}' ;;
        c.test) echo '{"Username": "c", "Secret": "3"}' ;;
        *) echo 'credentials not found in native keychain'; exit 1 ;;
        esac"#;
    // Written by a child, so that no other test's fork holds it open when it is run.
    duct::cmd!("tee", &helper).stdin_bytes(script).stdout_null().run().unwrap();
    fs_err::set_permissions(helper, std::fs::Permissions::from_mode(0o755)).unwrap();
    let auths = json!({"https://index.docker.io/v1/": {"auth": BASE64_STANDARD.encode("a:1:2")}, "c.test": {"auth": BASE64_STANDARD.encode("stale:0")}});
    let config = json!({"auths": auths, "credHelpers": {"b.test": "test", "e.test": "gone"}, "credsStore": "test"});
    let environment = docker(&directory, &format!("\u{feff}{config}\r\n"));
    let saved = |host| Credentials::saved_for(host, &environment);
    assert!(saved("docker.io").unwrap() == Some(password("a", "1:2")));
    assert!(saved("b.test").unwrap() == Some(Credentials::IdentityToken("refresh".into())));
    assert!(saved("c.test").unwrap() == Some(password("c", "3")));
    assert!(saved("d.test").unwrap().is_none());
    assert!(saved("e.test").err().unwrap().to_string().contains("docker-credential-gone"));
}

#[test]
fn an_identity_token_is_exchanged_by_post() {
    let (server, directory) = (with_tokens(9, |_| Response::ok("")), tempfile::tempdir().unwrap());
    let environment = docker(&directory, &json!({"auths": {server.host(): {"identitytoken": "r"}}}).to_string());
    assert!(open_with(&server.host(), &environment).has_blob(&Algorithm::Sha256.hash(b"")).unwrap());
    assert!(String::from_utf8_lossy(&server.log()[1].body).contains("&refresh_token=r&"));
}

#[test]
fn a_broken_login_matters_only_when_access_is_denied() {
    let directory = tempfile::tempdir().unwrap();
    let environment = docker(&directory, r#"{"auths": "secret"}"#);
    let ask = |uses| {
        let server = with_tokens(uses, |_| Response::ok(""));
        open_with(&server.host(), &environment).has_blob(&Algorithm::Sha256.hash(b""))
    };
    assert!(ask(1).unwrap());
    let error = describe(&ask(0).unwrap_err());
    assert!(error.contains("config.json") && !error.contains("secret"), "{error}");
}

#[test]
#[ignore = "needs docker-registry; run scripts/test"]
fn a_real_registry_takes_a_push_and_gives_it_back() {
    let registry = Registry::plain();
    round_trip(&open_with(registry.host(), &Environment::default()));
    assert_eq!(registry.requests()[0], "GET /v2/team/sdk/manifests/v1");
}

#[test]
#[ignore = "needs docker-registry and htpasswd; run scripts/test"]
fn a_real_registry_with_tls_wants_the_right_password() {
    let (registry, directory) = (Registry::secure(), tempfile::tempdir().unwrap());
    let auth = BASE64_STANDARD.encode(format!("{USER}:{PASSWORD}"));
    let environment = docker(&directory, &json!({"auths": {registry.host(): {"auth": auth}}}).to_string());
    round_trip(&open_with(registry.host(), &environment));
    let wrong = open_with(registry.host(), &environment).with_credentials(password(USER, "guess"));
    assert!(matches!(wrong.manifest(Selector::Tag("v1")), Err(RegistryError::Denied { .. })));
}
