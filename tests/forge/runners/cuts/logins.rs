//! A list shows file names, so only what anybody can download gets one.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::*;
use crate::support::registry::with_tokens;

const REFUSAL: &str = "no file list was pushed for sdk: a list shows file names";
const NETRC: &str = "machine 127.0.0.1 login alice password sesame\n";
const DEBS: &[(&str, &str, &[&str])] = &[("sdk", "", &["opt/sdk/secret-name = x"])];

fn login() -> String {
    BASE64_STANDARD.encode("alice:sesame")
}

/// A server that gives `refusal` to strangers.
fn guarded(refusal: fn() -> Response, handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Server {
    Server::new(move |request| match request.header("authorization") {
        Some(given) if given == format!("Basic {}", login()) => handler(request),
        _ => refusal(),
    })
}

fn unauthorized() -> Response {
    Response::status(401).header("WWW-Authenticate", "Basic realm=\"vendor\"")
}

fn docker_login(world: &World, server: &Server) {
    world.write("../home/.docker/config.json", json!({"auths": {server.host(): {"auth": login()}}}).to_string());
}

fn cut_of(host: &str) -> World {
    let world = World::new();
    world.recipe("sdk", format!("source = {{ image = '{host}/sdk:1.5', subdir = 'usr/include' }}"));
    world
}

#[track_caller]
fn assert_unlisted(world: World) {
    let world = with_public_cache(world);
    world.forge("build sdk --push").success().says(REFUSAL);
    // The store's files were had with a login, whatever the machine has now.
    world.shell("rm -rf ../home/.docker ../home/.netrc").success();
    let pushed = world.forge("push sdk --json").success().says(REFUSAL).json();
    assert_eq!((&pushed["unlisted"][0]["results"], lists(&world).len()), (&json!(["sdk"]), 0));
}

#[test]
fn an_image_behind_a_login_gets_no_list_however_the_login_is_given() {
    let contents = Vendor::sdk().contents;
    let server = guarded(unauthorized, move |request| contents.answer(request));
    let [by_docker, by_netrc] = [(); 2].map(|()| cut_of(&server.host()));
    docker_login(&by_docker, &server);
    by_netrc.write("../home/.netrc", NETRC);
    let by_mirror = cut_of("vendor.example");
    by_mirror.write("forge.toml", format!("[mirrors]\n'vendor.example' = 'http://alice:sesame@{}'\n", server.host()));
    [by_docker, by_netrc, by_mirror].into_iter().for_each(assert_unlisted);
}

#[test]
fn debs_behind_a_login_get_no_list_however_it_is_given_or_asked_for() {
    let login_page = || Response::ok("<html>Please log in");
    for refusal in [unauthorized, || Response::status(404), login_page] {
        let server = guarded(refusal, repository(DEBS));
        let with_login = format!("http://alice:sesame@{}/", server.host());
        let [by_url, by_netrc, by_mirror] = [&*with_login, &server.url("/"), "https://vendor.example/"].map(|url| {
            let world = World::new();
            world.recipe("sdk", apt_source(url, ""));
            world
        });
        by_netrc.write("../home/.netrc", NETRC);
        by_mirror.write("forge.toml", format!("[mirrors]\n'https://vendor.example/' = '{with_login}'\n"));
        [by_url, by_netrc, by_mirror].into_iter().for_each(assert_unlisted);
    }
}

#[test]
fn a_token_that_anybody_gets_and_a_login_that_is_not_needed_do_not_stand_in_the_way() {
    let contents = Vendor::sdk().contents;
    let server = with_tokens(100, move |request| contents.answer(request));
    let world = with_public_cache(cut_of(&server.host()));
    docker_login(&world, &server);
    world.forge("build sdk --push").success();
    assert_eq!(lists(&world).len(), 1);
}

#[test]
fn an_offline_push_cannot_show_that_no_login_is_needed() {
    let vendor = Vendor::sdk();
    let world = with_public_cache(vendor.project());
    world.build("sdk");
    world.forge("push sdk --offline").success().says(REFUSAL).says("forge is offline");
    assert_eq!(lists(&world).len(), 0);
}

#[test]
fn nothing_is_listed_of_a_recipe_that_forbids_redistribution_or_of_what_is_cut_from_it() {
    let vendor = Vendor::sdk();
    for name in ["sdk", "image"] {
        let (world, path) = (with_public_cache(vendor.project()), format!("recipes/{name}.toml"));
        world.write(&path, format!("redistributable = false\n{}", world.read(&path)));
        world.recipe("tool", "source = { recipe = 'sdk', include = 'bin' }");
        world.forge("build tool --push").success().says("held back sdk, tool");
        assert_eq!(lists(&world).len(), 0);
    }
}

#[test]
#[ignore = "needs curl; run scripts/test"]
fn an_open_manifest_with_guarded_layers_gets_no_list_and_nor_do_debs_on_this_machine() {
    let Vendor { contents, layers, .. } = Vendor::sdk();
    let digests = Vec::from_iter(layers.iter().map(|layer| sha256(layer)));
    let server = Server::new(move |request| {
        let is_layer = digests.iter().any(|digest| request.path().ends_with(digest));
        if is_layer && request.header("authorization").is_none() { unauthorized() } else { contents.answer(request) }
    });
    let world = cut_of(&server.host());
    docker_login(&world, &server);
    assert_unlisted(world);

    let (world, debs) = (World::new(), Server::new(repository(DEBS)));
    let copy = format!(
        "mkdir debs; cd debs; curl -sO {0}Packages; sed -n 's|^Filename: |{0}|p' Packages | xargs -n1 curl -sO",
        debs.url("/")
    );
    world.shell(&copy).success();
    world.recipe("sdk", apt_source(&format!("file://{}/debs/", world.project.display()), ""));
    assert_unlisted(world);
}
