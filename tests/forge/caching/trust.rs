//! Whose results are believed, and what stays out of a cache.

use super::*;
use crate::support::archives::tar_gz;

#[test]
fn keys_rotate_and_a_reader_needs_no_secret() {
    let team = Team::new();
    team.recipe("lib", DICE).copier("app", &["lib"]);
    let mut maker = team.writer();
    maker.build("lib --push");
    let new = KeyPair::new(&team.source);
    let both = format!("{}, {}", new.public, team.key.public);
    let mut writer = team.reader();
    writer.set("FORGE_CACHE_KEYS", &both).set("FORGE_SIGNING_KEY", &new.secret);
    assert_eq!(built(&writer, "build app --push"), ["app"]);
    cached(team.reader().set("FORGE_CACHE_KEYS", &both), "build app");

    // The new key has not put its name to what the old one signed.
    assert_eq!(built(team.reader().set("FORGE_CACHE_KEYS", &new.public), "build lib"), ["lib"]);
    let behind = team.reader().forge("build app").success().says("not trusted").says(&new.public);
    assert_eq!(behind.subjects("Building"), ["app"]);
    team.reader().forge("build app --push").failure().says("FORGE_SIGNING_KEY");

    maker.set("FORGE_CACHE_KEYS", &both).set("FORGE_SIGNING_KEY", &new.secret).forge("push").success();
    cached(team.reader().set("FORGE_CACHE_KEYS", &new.public), "build lib app");
}

#[test]
fn a_push_with_a_key_that_the_cache_does_not_trust_fails_and_if_forced_is_not_believed() {
    let team = Team::new();
    team.recipe("lib", DICE);
    let (stranger, mut world) = (KeyPair::new(&team.source), team.reader());
    world.set("FORGE_SIGNING_KEY", &stranger.secret).build("lib");
    let ran = world.forge("push lib").failure().says("does not trust the signing key").says(&stranger.public);
    assert!(!ran.stderr.contains(&stranger.secret) && team.objects("").is_empty());
    world.set("FORGE_CACHE_KEYS", &stranger.public).forge("push lib").success();
    assert_eq!(built(&team.reader(), "build lib"), ["lib"]);
    assert_eq!(built(team.reader().unset("FORGE_CACHE_KEYS"), "build lib"), ["lib"]);
    cached(team.reader().unset("FORGE_CACHE_KEYS").set("FORGE_SIGNING_KEY", &stranger.secret), "build lib");
}

#[test]
fn a_cache_in_forge_toml_is_asked_after_those_of_the_environment() {
    let team = Team::new();
    team.recipe("lib", DICE);
    let (far, mut near) = (team.writer(), team.writer());
    far.build("lib --push");
    let nearby = near.beside("cache");
    near.set("FORGE_CACHE", &nearby).build("lib --push");
    team.source.write("forge.toml", format!("[[cache]]\nurl = {:?}\nkeys = ['{}']", team.cache, team.key.public));

    let (mut by_file, mut by_both) = (team.reader(), team.reader());
    cached(by_file.unset("FORGE_CACHE").unset("FORGE_CACHE_KEYS"), "build lib");
    cached(by_both.set("FORGE_CACHE", &nearby), "build lib");
    let lib = |world: &World| world.read(".forge/lib/lib.txt");
    assert_eq!([lib(&by_file), lib(&by_both)], [lib(&far), lib(&near)]);
}

#[test]
fn a_mistaken_variable_is_named_and_a_secret_is_not_repeated() {
    let team = Team::new();
    team.recipe("lib", DICE);
    let ran = team.reader().set("FORGE_CACHE_KEYS", &team.key.secret).forge("build lib").failure();
    assert!(!ran.says("FORGE_CACHE_KEYS").stderr.contains(&team.key.secret));
    team.reader().set("FORGE_CACHE", "ftp://127.0.0.1/x").forge("build lib").failure().says("FORGE_CACHE is not");
    team.writer().unset("FORGE_CACHE").forge("build lib --push").failure().says("no cache to push to");
}

#[test]
fn host_builds_are_shared_only_under_one_host_id() {
    let team = Team::new();
    team.recipe("lib", DICE);
    team.writer()
        .unset("FORGE_HOST_ID")
        .forge("build lib --push")
        .success()
        .says("held back lib")
        .says("FORGE_HOST_ID");
    assert!(team.objects("").is_empty());
    team.writer().build("lib --push");
    cached(&team.reader(), "build lib");
    assert_eq!(built(team.reader().set("FORGE_HOST_ID", "another fleet"), "build lib"), ["lib"]);
    assert_eq!(built(team.reader().unset("FORGE_HOST_ID"), "build lib"), ["lib"]);
    team.reader().unset("FORGE_HOST_ID").forge("plan lib").success().says("no cache is given lib");
}

#[test]
fn vendor_files_are_held_back_by_name_and_what_was_built_on_them_is_shared() {
    let (team, origin) = (Team::new(), Server::files([("sdk.tar.gz", tar_gz(&["lib.txt = the vendor's"]))]));
    team.recipe("vendor", source(&origin, "sdk.tar.gz") + "redistributable = false");
    team.recipe("app", "needs = ['vendor']\nbuild.script = 'wc -c <$PREFIX/lib.txt >$PREFIX/app.txt'");
    team.source.forge("lock").success();
    let mut writer = team.writer();
    writer.forge("build app --push").success().says("held back vendor: not redistributable");
    writer.forge("push app --sources").success().says("sdk.tar.gz");
    assert!(team.records("vendor").is_empty());
    // One is the app's, and the other is the empty tree of the list of downloads.
    assert_eq!(team.objects("pack-").len(), 2);
    assert!(planned(&team.reader(), "app").is_empty());

    let before = origin.requests();
    cached(&team.reader(), "build app");
    assert_eq!(origin.requests(), before + 1);
    writer.set("FORGE_CACHE_PRIVATE", "true").forge("push app").success();
    drop(origin);
    cached(&team.reader(), "build app");
}

#[test]
fn a_result_is_passed_on_to_another_cache_under_its_maker_s_signature() {
    let team = Team::new();
    team.recipe("lib", DICE);
    team.writer().build("lib --push");
    let (own, mut courier) = (KeyPair::new(&team.source), team.reader());
    courier.set("FORGE_SIGNING_KEY", &own.secret).build("lib");
    let disk = courier.beside("disk");
    courier.set("FORGE_CACHE", format!("{},{}", disk.display(), team.cache.display())).forge("push lib").success();

    cached(team.reader().set("FORGE_CACHE", &disk), "build lib");
    assert_eq!(
        built(team.reader().set("FORGE_CACHE", &disk).set("FORGE_CACHE_KEYS", &own.public), "build lib"),
        ["lib"]
    );
}
