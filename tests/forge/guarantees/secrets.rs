//! A build in a pinned base sees nothing of its user, and a login goes only where it was given for.

use base64::prelude::*;
use serde_json::json;

use super::image_of;
use super::planted::signing_key;
use crate::support::archives::{tar, tar_gz};
use crate::support::git::Repositories;
use crate::support::registry::{Contents, shell_layer};
use crate::support::repository::ARCHITECTURE;
use crate::support::server::{Request, Response, Server};
use crate::world::World;

const SECRET: &str = "hunter2";

/// Prints all that it can find of its user, with nothing but bash.
const PRY: &str = r#"
shopt -s globstar dotglob nullglob
show() { while IFS= read -r -d '' line || [[ $line ]]; do echo "$line"; done; }
export -p
for process in /proc/[0-9]*; do
  for file in "$process"/{environ,cmdline,fd/7,root"$TOP"/home/.netrc,cwd/recipes/private}; do
    { show <"$file"; } 2>/dev/null || :
  done
done
{ : </proc/1/mem; } 2>/dev/null && echo "found the memory of forge"
# A test is shown its prefix where that is, so the directories on the way there exist.
for place in "$TOP"/{home,store,cache,project/recipes}; do [[ -e $place ]] && echo "found $place"; done
for top in /*; do
  [[ $top == /proc || $top == /sys || $top == /dev ]] || for file in "$top"/**/@(.netrc|private); do echo "found $file"; done
done
echo "pried to the end"
"#;

#[test]
fn a_pinned_base_hides_the_home_directory_the_signing_key_and_the_environment() {
    crate::needs_namespaces!();
    let (image, _registry) = image_of(&[&shell_layer()]);
    for mut world in [World::new(), World::new().unprivileged()] {
        let cache = world.beside("cache");
        world.set("FORGE_SIGNING_KEY", signing_key()).set("FORGE_CACHE", cache).set("OF_THE_USER", SECRET);
        world
            .write("../home/.netrc", format!("machine vendor.test password {SECRET}"))
            .write("recipes/private", SECRET);
        let pry = format!("shopt -s extglob\nTOP={}\n{PRY}", world.beside("").display());
        let steps = format!("[build]\nbase = 'image'\nscript = {0}\n[test]\nscript = {0}", json!(pry));
        world.recipe("image", format!("base.image = '{image}'")).recipe("app", steps);
        let said = world.shell("forge build app --verbose --push 7<recipes/private").success().stderr;
        assert_eq!(said.matches("pried to the end").count(), 2, "{said}");
        for hidden in [SECRET, "ed25519-secret", "OF_THE_USER", "FORGE_CACHE", "found "] {
            assert!(!said.contains(hidden), "{hidden} in:\n{said}");
        }
    }
}

const TRACK: &str = "echo 'model filter=lfs' >.gitattributes";

fn login() -> String {
    BASE64_STANDARD.encode(format!("me:{SECRET}"))
}

fn with_login(url: String) -> String {
    url.replace("://", &format!("://me:{SECRET}@"))
}

fn has_secret(request: &Request) -> bool {
    let whole = format!("{} {:?} {}", request.target, request.headers, request.body.escape_ascii());
    whole.contains(SECRET) || whole.contains(&login())
}

/// `entrusted` was shown the secret, and `others` were asked for something without it.
#[track_caller]
fn assert_shown_only_to(entrusted: &Server, others: &[&Server]) {
    assert!(entrusted.log().iter().any(has_secret));
    for log in others.iter().map(|other| other.log()) {
        assert!(!log.is_empty() && !log.iter().any(has_secret), "{log:?}");
    }
}

fn redirecting_to(server: &Server) -> Server {
    let there = server.url("");
    Server::new(move |request| Response::redirect(&format!("{there}{}", &request.target[1..])))
}

#[test]
fn a_url_s_login_reaches_no_redirect_alternate_or_mirror() {
    let storage = Server::files([("a.tgz", tar_gz(&["a"]))]);
    let (world, origin) = (World::new(), redirecting_to(&storage));
    let urls = [with_login(origin.url("gone.tgz")), storage.url("a.tgz")];
    world.recipe("sdk", format!("source.url = {urls:?}")).build("sdk");

    let mirror = redirecting_to(&storage);
    world.write("forge.toml", format!("mirrors.'https://vendor.test/' = '{}'", mirror.url("")));
    world.recipe("sdk", format!("source.url = 'https://me:{SECRET}@vendor.test/a.tgz?token={SECRET}'")).build("sdk");
    assert_shown_only_to(&origin, &[&storage, &mirror]);
}

#[test]
fn a_git_login_reaches_no_redirect_submodule_or_lfs_server() {
    let repositories = Repositories::default();
    let [origin, modules, lfs, moved] = [(); 4].map(|()| repositories.serve());
    repositories.link("top", "module", &modules.url("module"), &repositories.commit("module", "touch a"));
    repositories.point("top", "model", "weights");
    repositories.commit("top", &format!("{TRACK}; git config -f .lfsconfig lfs.url {}", lfs.url("top.git/info/lfs")));
    let old = redirecting_to(&moved);
    for server in [&origin, &old] {
        World::new().recipe("sdk", format!("source.git = '{}'", with_login(server.url("top")))).build("sdk");
        assert_shown_only_to(server, &[&modules, &lfs]);
    }
    assert_shown_only_to(&old, &[&moved]);
}

#[test]
fn what_an_lfs_server_grants_for_one_host_follows_no_redirect() {
    let (repositories, storage) = (Repositories::default(), Server::new(|_| Response::ok("weights")));
    let oid = repositories.point("r", "model", "weights").file_name().unwrap().to_str().unwrap().to_owned();
    repositories.commit("r", TRACK);
    let (gate, git) = (redirecting_to(&storage), repositories.handler("http"));
    let action = json!({"href": gate.url("object"), "header": {"X-Grant": SECRET}});
    let offer = json!({"objects": [{"oid": oid, "actions": {"download": action}}]}).to_string();
    let origin = Server::new(
        move |request| if request.path().ends_with("/batch") { Response::ok(&*offer) } else { git(request) },
    );
    World::new().recipe("sdk", format!("source.git = '{}'", with_login(origin.url("r")))).build("sdk");
    assert_shown_only_to(&gate, &[&storage]);
    assert!(gate.log().iter().all(|request| request.header("authorization").is_none()));
}

fn challenging(realm: &Server) -> Server {
    let challenge = format!("Bearer realm=\"{}\"", realm.url("token"));
    Server::new(move |_| Response::status(401).header("WWW-Authenticate", &challenge))
}

/// Tries to pull from `host`, for which Docker has this login.
fn pull(world: &World, host: &str, login: serde_json::Value) -> String {
    world.write("../home/.docker/config.json", json!({"auths": {host: login}}).to_string());
    world.recipe("sdk", format!("source.image = '{host}/sdk:1'")).forge("build sdk").failure().stderr
}

#[test]
fn a_registry_s_login_reaches_the_token_service_that_it_names_and_no_redirect_of_that() {
    let elsewhere = Server::new(|_| Response::status(401));
    let realms = [(); 2].map(|()| redirecting_to(&elsewhere));
    for (realm, login) in realms.iter().zip([json!({"auth": login()}), json!({"identitytoken": SECRET})]) {
        let registry = challenging(realm);
        pull(&World::new(), &registry.host(), login);
        assert_shown_only_to(realm, &[&elsewhere, &registry]);
    }
}

#[test]
fn a_registry_s_login_answers_no_challenge_of_its_storage_or_its_mirror() {
    let realm = Server::new(|_| Response::status(401));
    let (other, contents) = (challenging(&realm), Contents::default());
    contents.image("1", &format!("linux/{ARCHITECTURE}"), &[&tar(&["a"])]);
    let blob = other.url("blob");
    let registry = Server::new(move |request| match request.header("authorization") {
        None => Response::status(401).header("WWW-Authenticate", "Basic realm=\"registry\""),
        Some(_) if request.path().contains("/blobs/") => Response::redirect(&blob),
        Some(_) => contents.answer(request),
    });
    let world = World::new();
    pull(&world, &registry.host(), json!({"auth": login()}));
    world.write("forge.toml", format!("mirrors.'vendor.test' = '{}'", other.url("")));
    pull(&world, "vendor.test", json!({"auth": login()}));
    assert_shown_only_to(&registry, &[&other, &realm]);
}

#[test]
fn a_cache_s_token_and_a_bucket_s_session_follow_no_redirect() {
    let elsewhere = Server::new(|_| Response::status(404));
    let (web, bucket, mut world) = (redirecting_to(&elsewhere), redirecting_to(&elsewhere), World::new());
    world.set("FORGE_SIGNING_KEY", signing_key()).set("FORGE_HOST_ID", "test").set("FORGE_CACHE_TOKEN", SECRET);
    world.set("AWS_ENDPOINT_URL", bucket.url("")).set("AWS_REGION", "test").set("AWS_SESSION_TOKEN", SECRET);
    world.set("AWS_ACCESS_KEY_ID", "id").set("AWS_SECRET_ACCESS_KEY", "key");
    for (url, server) in [(web.url("cache"), &web), ("s3://bucket/cache".to_owned(), &bucket)] {
        world.set("FORGE_CACHE", &url).recipe("sdk", format!("build.script = 'echo {url} >$PREFIX/a'")).build("sdk");
        assert_shown_only_to(server, &[&elsewhere]);
    }
}
