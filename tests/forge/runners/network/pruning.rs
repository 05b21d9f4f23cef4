//! Pruning a registry: by the protocol's DELETE, and on GitHub through its packages API.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::*;
use crate::support::material::bash;
use crate::support::registry::{Contents, Registry, sha256};
use crate::support::server::Server;

const TOKEN: &str = "may-delete";
const PAGE: usize = 3;

/// One manifest of a package.
struct Version {
    id: usize,
    digest: String,
    tags: Vec<String>,
    updated: SystemTime,
}

/// GitHub's registry and its API, with one package: `team/cache` of the owner `acme`.
struct Github {
    versions: Arc<Mutex<Vec<Version>>>,
    contents: Contents,
    registry: Server,
    api: Server,
}

impl Github {
    /// `owners` is `orgs` or `users`. `refusal` may answer a DELETE in the API's place.
    fn new(owners: &'static str, refusal: impl Fn() -> Option<Response> + Send + Sync + 'static) -> Self {
        let (versions, contents) = (Arc::<Mutex<Vec<Version>>>::default(), Contents::default());
        let (known, stored) = (versions.clone(), contents.clone());
        let registry = Server::new(move |request| {
            let path = request.path();
            let Some((_, name)) = path.split_once("/manifests/") else { return stored.answer(request) };
            match &*request.method {
                "DELETE" => Response::status(405),
                "PUT" => {
                    publish(&mut known.lock(), &stored, name, &request.body);
                    Response::status(201)
                }
                _ if known.lock().iter().any(|it| it.digest == name || it.tags.iter().any(|tag| tag == name)) => {
                    stored.answer(request)
                }
                _ => Response::status(404),
            }
        });
        let known = versions.clone();
        let api = Server::new(move |request| {
            let refused = (request.method == "DELETE").then(&refusal).flatten();
            refused.unwrap_or_else(|| answer_api(request, owners, &mut known.lock()))
        });
        Self { versions, contents, registry, api }
    }

    fn url(&self) -> String {
        format!("oci://{}/Acme/team/cache", self.registry.host())
    }

    fn pruner(&self, team: &Team) -> World {
        let mut world = team.runner(&self.url());
        world.set("GITHUB_API_URL", self.api.url("api/v3"));
        world.set("FORGE_CACHE_USERNAME", "ann").set("FORGE_CACHE_TOKEN", TOKEN);
        world
    }

    /// A team that pushed `old` and `used` a while ago, and has since dropped `old`.
    fn stocked(&self) -> Team {
        let team = Team::new(&["old", "used"], 100_000);
        team.runner(&self.url()).build("old used --push");
        self.age();
        fs_err::remove_file(team.source.project.join("recipes/old.toml")).unwrap();
        team
    }

    fn age(&self) {
        self.versions.lock().iter_mut().for_each(|version| version.updated -= Duration::from_secs(40 * 86_400));
    }

    fn tags(&self, start: &str) -> usize {
        self.versions.lock().iter().flat_map(|version| &version.tags).filter(|tag| tag.starts_with(start)).count()
    }
}

/// A tag leaves the version that had it, which stays.
fn publish(versions: &mut Vec<Version>, contents: &Contents, tag: &str, manifest: &[u8]) {
    let digest = sha256(manifest);
    [tag, &digest].iter().for_each(|name| contents.set(name, manifest));
    versions.iter_mut().for_each(|version| version.tags.retain(|other| other != tag));
    let id = versions.last().map_or(1, |last| last.id + 1);
    versions.push(Version { id, digest, tags: vec![tag.to_owned()], updated: SystemTime::now() });
}

fn complaint(status: u16, message: &str) -> Response {
    Response::new(status, json!({"message": message, "status": status.to_string()}).to_string())
}

fn answer_api(request: &Request, owners: &str, versions: &mut Vec<Version>) -> Response {
    if request.header("authorization") != Some(&format!("Bearer {TOKEN}")) {
        return complaint(401, "Bad credentials");
    }
    let list = format!("/api/v3/{owners}/acme/packages/container/team%2Fcache/versions");
    let Some(rest) = request.target.strip_prefix(&list) else { return complaint(404, "Package not found.") };
    let describe = |version: &Version| {
        let time = humantime::format_rfc3339_seconds(version.updated).to_string();
        let metadata = json!({"package_type": "container", "container": {"tags": version.tags}});
        json!({"id": version.id, "name": version.digest, "created_at": time, "updated_at": time, "metadata": metadata})
    };
    if let Some(id) = rest.strip_prefix('/') {
        return match versions.iter().position(|version| version.id.to_string() == id) {
            None => complaint(404, "Package version not found."),
            Some(place) if request.method == "GET" => Response::ok(describe(&versions[place]).to_string()),
            Some(place) => {
                versions.remove(place);
                Response::status(204)
            }
        };
    }
    let page: usize = request.query("page").map_or(1, |page| page.parse().unwrap());
    let entries: Vec<_> = versions.iter().rev().skip((page - 1) * PAGE).take(PAGE).map(describe).collect();
    let link =
        |page, relation| format!("<http://{}{list}?page={page}>; rel=\"{relation}\"", request.header("host").unwrap());
    let next = (page * PAGE < versions.len()).then(|| link(page + 1, "next"));
    let links: Vec<_> = [link(1, "first")].into_iter().chain(next).collect();
    Response::ok(Value::from(entries).to_string()).header("Link", links.join(", "))
}

#[test]
fn on_github_old_and_overwritten_versions_go_and_those_of_others_stay() {
    for owners in ["orgs", "users"] {
        let github = Github::new(owners, || None);
        let team = github.stocked();
        // A push with another key leaves the old signer untagged, as somebody's second `latest` does the first.
        Team::new(&["other"], 10).runner(&github.url()).build("other --push");
        for (number, tag) in ["latest", "latest", &format!("pack-{}-0", "0".repeat(64))].into_iter().enumerate() {
            let image = json!({"schemaVersion": 2, "layers": [], "annotations": {"build": number.to_string()}});
            publish(&mut github.versions.lock(), &github.contents, tag, image.to_string().as_bytes());
        }
        github.age();
        Team::new(&["young"], 10).runner(&github.url()).build("young --push");

        let prune = |flags| github.pruner(&team).forge(&format!("cache prune --older-than 30d --json {flags}"));
        let before = github.versions.lock().len();
        let expected = prune("--dry-run").success().json();
        assert_eq!((github.versions.lock().len(), &expected["packs"]), (before, &json!(2)));
        assert_eq!(prune("").success().json(), expected);
        assert_eq!([github.tags("pack-"), github.tags("latest"), github.tags("signer")], [3, 1, 1]);
        assert_eq!(github.versions.lock().iter().filter(|version| version.tags.is_empty()).count(), 1);
        assert!(github.registry.log().iter().all(|request| request.method != "DELETE"));
        assert!(!team.runner(&github.url()).forge("build used").success().stderr.contains("Building"));
    }
}

#[test]
fn githubs_secondary_rate_limit_is_waited_for() {
    let limit = Mutex::new(Some(complaint(403, "You have exceeded a secondary rate limit.").header("Retry-After", 1)));
    let github = Github::new("orgs", move || limit.lock().take());
    github.pruner(&github.stocked()).forge("cache prune --older-than 30d").success().says("answered 403");
    assert_eq!(github.tags("pack-"), 1);
}

#[test]
fn what_github_will_not_delete_is_told_in_its_words() {
    let refusal = Arc::new(Mutex::new(None));
    let current = refusal.clone();
    let github = Github::new("orgs", move || current.lock().clone());
    let mut pruner = github.pruner(&github.stocked());
    for (status, words, code, advice) in [
        (404, "Package not found.", 1, "delete:packages"),
        (403, "API rate limit exceeded", 1, "prune again later"),
        (
            400,
            "Publicly visible package versions with more than 5000 downloads cannot be deleted.",
            0,
            "Removed 0 results",
        ),
    ] {
        *refusal.lock() = Some(complaint(status, words));
        let ran = pruner.forge("cache prune --older-than 30d").says(words).says(advice);
        assert_eq!(ran.code, Some(code), "{}", ran.stderr);
    }
    pruner.unset("FORGE_CACHE_TOKEN").forge("cache prune --older-than 30d").failure().says("FORGE_CACHE_TOKEN");
}

#[test]
fn a_registry_that_forbids_deleting_says_so() {
    let github = Github::new("orgs", || None);
    let ran = github.stocked().runner(&github.url()).forge("cache prune --max-size 0");
    ran.failure().says("does not let forge delete: 405").says("retention rules");
}

#[test]
#[ignore = "needs docker-registry and skopeo; run scripts/test"]
fn a_real_registry_is_pruned_of_nothing_but_forges_own_manifests() {
    let (team, registry) = (Team::new(&["old", "tagged", "used"], 100_000), Registry::plain());
    let repository = format!("{}/team/cache", registry.host());
    let cache = format!("oci://{repository}");
    let [_, tree] = team.runner(&cache).identity("tagged --push");
    team.runner(&cache).build("old used --push");
    let skopeo = |arguments: &str| bash(&team.source.project, &format!("skopeo --insecure-policy {arguments}"));
    let copy = "copy -q --preserve-digests --src-tls-verify=false --dest-tls-verify=false";
    skopeo(&format!("{copy} docker://{repository}:pack-{tree}-0 docker://{repository}:mine"));
    let layout = team.source.beside("layout");
    bash(&team.source.project, &format!("umoci init --layout {layout:?} && umoci new --image {layout:?}:1"));
    let lookalike = format!("pack-{}-0", "0".repeat(64));
    registry.push(&layout, "1", &format!("team/cache:{lookalike}"));

    let pruner = team.runner(&cache);
    ["old", "tagged"]
        .iter()
        .for_each(|name| fs_err::remove_file(pruner.project.join(format!("recipes/{name}.toml"))).unwrap());
    assert_eq!(pruner.forge("cache prune --older-than 1h --json").success().json()["records"], 0);
    pruner.forge("cache prune --max-size 0").success().says("also tagged `mine`").says("Removed 1 result ");
    for tag in ["mine", &lookalike] {
        skopeo(&format!("inspect --raw --tls-verify=false docker://{repository}:{tag}"));
    }
    assert_eq!(team.missing(&cache, "old tagged used"), ["old", "tagged"]);
}
