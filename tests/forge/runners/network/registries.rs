//! GitLab's list of media types, nvcr.io's tokens, and Docker Hub's limit.

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::*;
use crate::support::registry::{Contents, sha256};
use crate::support::server::Server;

/// Takes a manifest only if all its types are in `known`, and refuses others in GitLab's words.
fn gitlab(known: &'static [&str]) -> Server {
    let contents = Contents::default();
    Server::new(move |request| {
        let manifest: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let places = ["/artifactType", "/config/mediaType", "/layers/0/mediaType"];
        let mut types = places.iter().filter_map(|place| manifest.pointer(place)?.as_str());
        let Some(unknown) = types.find(|kind| !known.contains(kind)) else { return contents.answer(request) };
        let detail = format!("unknown media type: {unknown}");
        let errors = json!({"errors": [{"code": "MANIFEST_INVALID", "message": "manifest invalid", "detail": detail}]});
        Response::new(400, errors.to_string()).header("Content-Type", "application/json")
    })
}

#[test]
fn a_registry_with_a_list_of_media_types_takes_small_and_large_results() {
    let server = gitlab(&["application/vnd.oci.image.config.v1+json", "application/octet-stream"]);
    let (team, cache) = (Team::new(&["app"], 100_000), format!("oci://{}/cache", server.host()));
    team.runner(&cache).build("app --push");
    assert_eq!(team.missing(&cache, "app"), [""; 0]);
}

#[test]
fn a_refused_push_shows_the_registrys_detail() {
    let server = gitlab(&[]);
    let ran = Team::new(&["app"], 10).runner(&format!("oci://{}/cache", server.host())).forge("build app --push");
    ran.failure().says("(manifest invalid: unknown media type: application/vnd.oci.image.config.v1+json)");
}

#[test]
fn manifests_in_the_first_releases_types_are_still_read() {
    let contents = Contents::default();
    let server = Server::new(move |request| {
        let mut request = request.clone();
        if request.method == "PUT" && request.target.contains("/manifests/") {
            request.body = as_first_release(&request.body, contents.add("application/vnd.oci.empty.v1+json", b"{}"));
        }
        contents.answer(&request)
    });
    let (team, cache) = (Team::new(&["app"], 100_000), format!("oci://{}/cache", server.host()));
    team.runner(&cache).build("app --push");
    assert_eq!(team.missing(&cache, "app"), [""; 0]);
    // They have no date, and count as the oldest.
    fs_err::remove_file(team.source.project.join("recipes/app.toml")).unwrap();
    assert_eq!(team.runner(&cache).forge("cache prune --older-than 30d --json").success().json()["packs"], 1);
}

fn as_first_release(manifest: &[u8], empty: Value) -> Vec<u8> {
    let mut manifest: Value = serde_json::from_slice(manifest).unwrap();
    if manifest["layers"][0]["digest"] == manifest["config"]["digest"] {
        manifest["layers"][0] = empty.clone();
    }
    manifest["config"] = empty;
    manifest["artifactType"] = "application/vnd.sdk-forge.cache.v1".into();
    manifest["annotations"].as_object_mut().unwrap().retain(|name, _| name.starts_with("sdk-forge."));
    manifest.to_string().into()
}

/// As nvcr.io does, this sends a request with no token to a service that serves anybody, and one
/// with an expired token to a service that does not. A token is good for one request.
fn nvcr(handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Server {
    let is_live = Mutex::new(Vec::new());
    Server::new(move |request| {
        let challenge = |path: &str, rest: &str| {
            let realm = format!("http://{}/{path}", request.header("host").unwrap());
            Response::status(401).header("WWW-Authenticate", format!("Bearer realm=\"{realm}\"{rest}"))
        };
        let token = request.header("authorization").and_then(|it| it.strip_prefix("Bearer ")?.parse::<usize>().ok());
        let mut is_live = is_live.lock();
        match (&*request.path(), token) {
            ("/proxy_auth", _) => {
                is_live.push(true);
                Response::ok(json!({"token": (is_live.len() - 1).to_string(), "expires_in": 600}).to_string())
            }
            ("/token", _) => Response::status(401),
            (_, None) => challenge("proxy_auth", ""),
            (_, Some(token)) if std::mem::take(&mut is_live[token]) => handler(request),
            _ => challenge("token", ",service=\"registry\",error=\"invalid_token\""),
        }
    })
}

#[test]
fn a_pull_outlasts_anonymous_tokens_between_layers_and_in_the_middle_of_one() {
    let contents = Contents::default();
    let layers = ["one", "two"].map(|name| tar_of(&[Item::file(name, name.repeat(100_000))]));
    contents.image("1", "linux/amd64", &[&layers[0], &layers[1]]);
    let server = nvcr(move |request| contents.answer(request).cut_after(200_000));
    let world = World::new();
    world.recipe("sdk", format!("source.image = '{}/sdk:1'", server.host()));
    let prefix = world.build("sdk");
    assert!(["one", "two"].iter().all(|name| world.read(prefix.join(name)) == name.repeat(100_000)));
    let resumes =
        |request: &Request| request.target.ends_with(&sha256(&layers[1])) && request.header("range").is_some();
    assert!(server.log().iter().any(resumes) && server.log().iter().all(|request| request.path() != "/token"));
}

#[test]
fn a_push_outlasts_tokens_that_are_sent_to_another_service_when_they_expire() {
    let contents = Contents::default();
    let server = nvcr(move |request| contents.answer(request));
    let (team, cache) = (Team::new(&["app"], 100_000), format!("oci://{}/cache", server.host()));
    team.runner(&cache).build("app --push");
    assert_eq!(team.missing(&cache, "app"), [""; 0]);
}

#[test]
fn doctor_warns_of_a_cache_on_docker_hub() {
    let team = Team::new(&[], 0);
    for (host, status) in [("docker.io", "warning"), ("index.docker.io", "warning"), ("127.0.0.1:1", "ok")] {
        let checks = team.runner(&format!("oci://{host}/team/cache")).forge("doctor --json --offline").json();
        let check = checks.as_array().unwrap().iter().find(|check| check["name"] == "cache").unwrap();
        assert_eq!(check["status"], status);
        assert_eq!(check["detail"].as_str().unwrap().contains("100 in six hours"), status == "warning");
    }
}
