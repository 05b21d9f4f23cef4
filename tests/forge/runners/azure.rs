//! Azure Blob Storage as a cache: against Azurite, and against mocks for what only Azure itself does.

use std::time::Duration;

use super::pushing::{assert_kept, is_restored, pusher};
use crate::support::azurite::Azurite;
use crate::support::identities::{Identities, SECRET, azure_token};
use crate::support::server::{Response, Server};
use crate::world::World;

const HOUR: Duration = Duration::from_secs(3600);

/// The part of a SAS's signature that reads the same however it is escaped.
fn signature(sas: &str) -> &str {
    let escaped = sas.split_once("sig=").unwrap().1;
    &escaped.split('%').max_by_key(|piece| piece.len()).unwrap()[2..]
}

#[test]
#[ignore = "needs micromamba, for Node.js and Azurite; run scripts/test"]
fn a_sas_pushes_restores_and_prunes_as_far_as_it_permits_and_is_shown_nowhere() {
    let (azurite, identities) = (Azurite::start(), Identities::start(HOUR));
    let (container, mut world) = (azurite.container("cache"), pusher(&identities));
    let run = |world: &mut World, sas: &str, arguments: &str| {
        let ran = world.set("FORGE_CACHE", format!("{container}/team?{sas}")).forge(arguments);
        assert_kept(signature(sas), world, &ran);
        ran
    };
    let (all, read) = (azurite.sas("rwdl"), azurite.sas("r"));
    run(&mut world, &read, "build sdk --push").failure().says("(AuthorizationPermissionMismatch)").says("w to push");
    run(&mut world, &azurite.sas_until("rw", "2020-01-01"), "push sdk").failure().says("its SAS has expired");
    run(&mut world, &all, "push sdk --verbose").success();
    assert!(run(&mut world, &read, "doctor").stdout.contains(&format!("{container}/team,")));
    assert!(is_restored(&world));

    world.recipe("sdk", "build.script = 'touch $PREFIX/other'");
    run(&mut world, &read, "cache prune --max-size 0").failure().says("l and d to prune");
    assert_eq!(run(&mut world, &all, "cache prune --max-size 0 --json").success().json()["packs"], 1);
    assert_eq!(run(&mut world, &all, "cache prune --max-size 0 --json").success().json()["kept-bytes"], 0);

    world.set("FORGE_CACHE", format!("{}?{all}", azurite.url("typo")));
    world.forge("build sdk --push").failure().says("make the container");
}

#[test]
#[ignore = "needs micromamba, for Node.js and Azurite; run scripts/test"]
fn each_login_in_the_environment_opens_a_container_and_a_wrong_one_still_reads_a_public_one() {
    let (azurite, identities) = (Azurite::start(), Identities::start(HOUR));
    let application = [("AZURE_CLIENT_ID", "application".to_owned()), ("AZURE_TENANT_ID", "tenant".to_owned())];
    let with = |name, value: String| [&application[..], &[(name, value)]].concat();
    let logins = [
        vec![("AZURE_STORAGE_SAS_TOKEN", format!("?{}\r\n", azurite.sas("rwdl")))],
        vec![("FORGE_CACHE_TOKEN", azurite.sas("rwdl"))],
        vec![("FORGE_CACHE_TOKEN", azure_token("https://storage.azure.com"))],
        vec![("AZURE_STORAGE_KEY", Azurite::key()), ("AZURE_STORAGE_ACCOUNT", "acme".to_owned())],
        with("AZURE_CLIENT_SECRET", format!("{SECRET}-client")),
        with("AZURE_FEDERATED_TOKEN_FILE", "../bin/token".to_owned()),
        application.to_vec(),
    ];
    for (number, login) in logins.iter().enumerate() {
        let mut world = pusher(&identities);
        world.write("../bin/token", format!("{SECRET}-file\n"));
        world.set("FORGE_CACHE", format!("azure+{}", azurite.container(&format!("cache{number}"))));
        world.forge("build sdk --push").failure().says("set AZURE_STORAGE_SAS_TOKEN");
        login.iter().for_each(|(name, value)| _ = world.set(name, value));
        assert_kept(SECRET, &world, &world.forge("push sdk").success());
        assert!(is_restored(&world), "{login:?}");
        world.forge("cache prune --older-than 1d").success().says("Removed 0 results");
    }

    let mut world = pusher(&identities);
    world.set("FORGE_CACHE", format!("azure+{}", azurite.public_container("public")));
    world.set("AZURE_STORAGE_KEY", Azurite::key()).forge("build sdk --push").success();
    assert!(is_restored(world.set("AZURE_STORAGE_KEY", "d3Jvbmc=")));
    with("AZURE_CLIENT_SECRET", format!("{SECRET}-old")).iter().for_each(|(name, value)| _ = world.set(name, value));
    assert!(is_restored(world.unset("AZURE_STORAGE_KEY")));
    let refused = world.forge("cache prune --older-than 1d").failure().says("(AADSTS7000215)");
    assert_kept(SECRET, &world, &refused);
}

#[test]
fn a_sas_is_shown_by_no_failure_and_follows_no_redirect() {
    let (identities, elsewhere) = (Identities::start(HOUR), Server::new(|_| Response::status(400)));
    let there = elsewhere.url("blob");
    let servers = [
        // Azure's refusals quote what was signed.
        Server::new(|request| Response::new(403, &*request.target).header("x-ms-error-code", "AuthenticationFailed")),
        Server::new(|_| Response::hang_up()),
        Server::new(|_| Response::status(503).header("x-ms-error-code", "ServerBusy")),
        Server::new(|_| Response::ok("record").cut_after(2)),
        Server::new(|request| Response::redirect(&request.target)),
        Server::new(move |_| Response::redirect(&there)),
    ];
    for server in &servers {
        let (mut world, url) = (pusher(&identities), server.url(&format!("acme/cache?spr=https,http&sig={SECRET}")));
        world.set("FORGE_HTTP_RETRIES", "1").set("FORGE_CACHE", &url);
        for arguments in ["build sdk --push --verbose", "cache prune --max-size 0"] {
            assert_kept(SECRET, &world, &world.forge(arguments).failure());
        }
        assert!(server.log().iter().all(|request| request.query("sig").is_some_and(|sig| sig == SECRET)));
    }
    assert!(elsewhere.requests() > 0 && elsewhere.log().iter().all(|request| !request.target.contains(SECRET)));
}

#[test]
fn a_sas_is_shown_by_no_mistake_in_an_argument_or_a_setting() {
    let url = format!("https://cache.test/?sp=r&sig={SECRET}");
    for text in [&url, &format!("sp=r&sig={SECRET}"), &format!("AccountName=acme;AccountKey={SECRET};")] {
        let mut world = World::new();
        let mut said = ["cache prune --max-size 0", "cache prune --max-size 0 one", "cache"]
            .map(|command| world.forge(&format!("--offline {command} '{text}'")))
            .into_iter()
            .collect::<Vec<_>>();
        said.push(world.set("FORGE_CACHE", text).forge("push --offline"));
        said.push(world.write("forge.toml", format!("[[cache]]\nurl = '{text}'")).forge("push --offline"));
        for ran in said {
            assert!(ran.code != Some(0) && !ran.stderr.contains(SECRET), "{}", ran.stderr);
        }
    }
}

#[test]
fn a_container_in_forge_toml_takes_the_sas_of_forge_cache_and_no_login_that_is_not_its_own() {
    let server = Server::new(|_| Response::status(404).header("x-ms-error-code", "BlobNotFound"));
    let (identities, url) = (Identities::start(HOUR), server.url("acme/cache"));
    let signatures = |setting: &str, variables: &[(&str, &str)]| {
        let (mut world, before) = (pusher(&identities), server.requests());
        world.write("forge.toml", format!("[[cache]]\nurl = 'azure+{url}'\n{setting}"));
        variables.iter().for_each(|(name, value)| _ = world.set(name, value));
        world.forge("plan sdk").success();
        let mut sent = Vec::from_iter(server.log()[before..].iter().map(|it| it.query("sig").unwrap_or_default()));
        sent.dedup();
        sent
    };
    let ambient = ("AZURE_STORAGE_SAS_TOKEN", "sig=a+b");
    assert_eq!(signatures("", &[ambient]), ["a+b"]);
    assert_eq!(signatures("", &[ambient, ("FORGE_CACHE", &format!("{url}/?sig=own"))]), ["own"]);
    assert_eq!(signatures("push = false", &[ambient]), [""]);
    assert_eq!(signatures("", &[ambient, ("AZURE_STORAGE_ACCOUNT", "other")]), [""]);
}

/// Azure begins its XML with a byte-order mark, and may give an empty page before the last.
#[test]
fn a_prune_reads_every_page_of_a_listing() {
    let server = Server::new(|request| {
        let blob = |digit: &str| {
            let properties =
                "<Last-Modified>Wed, 01 Jan 2020 00:00:00 GMT</Last-Modified><Content-Length>5</Content-Length>";
            let name = format!("a b/pack-{}-0", digit.repeat(64));
            format!(
                "<Blob><Name>{name}</Name><Properties>{properties}<Etag>0x1</Etag></Properties><OrMetadata /></Blob>"
            )
        };
        let (blobs, next) = match request.query("marker").as_deref() {
            _ if request.method == "DELETE" => return Response::status(202),
            None => (blob("1") + "<BlobPrefix><Name>a b/pack-2/</Name></BlobPrefix>" + &blob("3"), "2!a+b="),
            Some("2!a+b=") => (String::new(), "last"),
            Some(_) => (blob("4"), ""),
        };
        assert_eq!(request.query("prefix").unwrap(), "a b/");
        Response::ok(format!(
            "\u{feff}<?xml version=\"1.0\" encoding=\"utf-8\"?><EnumerationResults ContainerName=\"cache\">\
             <Delimiter>/</Delimiter><Blobs>{blobs}</Blobs><NextMarker>{next}</NextMarker></EnumerationResults>"
        ))
    });
    let prune = format!("cache prune --older-than 1d --json '{}'", server.url("acme/cache/a b?sig=s"));
    assert_eq!(World::new().forge(&prune).success().json()["freed-bytes"], 15);
    assert_eq!(server.log().iter().filter(|request| request.method == "DELETE").count(), 3);
}
