//! With a file list in a public cache.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::signature::Ed25519KeyPair;
use serde_json::{Value, json};

use super::*;
use crate::support::registry::shell_layer;

const FALLBACK: &str = "the file list of dnn did not serve, so all its downloads are read: ";

fn pushed(vendor: &Vendor, name: &str) -> World {
    let world = with_public_cache(vendor.project());
    world.forge(&format!("build {name} --push")).success().says("held back").says("Listed the files of dnn");
    world
}

fn body(list: &Path) -> Value {
    let bytes = fs_err::read(list).unwrap();
    serde_json::from_slice(&zstd::decode_all(bytes.splitn(3, |byte| *byte == b'\n').last().unwrap()).unwrap()).unwrap()
}

#[test]
fn a_cold_runner_asks_once_for_each_layer_that_the_prefix_takes_from() {
    let vendor = Vendor::sdk();
    let world = pushed(&vendor, "all");
    let cold = world.second_machine("cold");
    let (ran, read) = vendor.read_by(&cold, "build all --locked");
    assert_eq!(read, Vendor::NEEDED, "{}", ran.stderr);
    assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);

    let prefix = Path::new(ran.stdout.trim_end());
    assert_eq!(contents(prefix), from_whole_pull(&world, "all"));
    assert!(fs_err::read_to_string(prefix.join("lib/pkgconfig/sdk.pc")).unwrap().contains("${pcfiledir}"));
    assert!(fs_err::read_to_string(prefix.join("include/dnn.h")).unwrap().contains("DNN 10"));
    assert!(prefix.join("bin/tool").is_file() && !prefix.join("gone.a").exists() && !prefix.join("stale/x").exists());

    cold.forge("verify").success();
    cold.forge("build all --offline").success().says("3 up to date");
    assert_eq!(cold.forge("why all").success().stdout, "all is built, and nothing differs\n");
    cold.edit("recipes/dnn.toml", "libdnn*", "libdnn.*");
    assert!(cold.forge("why all").success().stdout.contains("libdnn.*"));
}

#[test]
fn a_cold_runner_needs_a_disk_of_a_fifth_more_than_the_prefix() {
    crate::needs_namespaces!();
    let vendor = Vendor::sdk();
    let world = pushed(&vendor, "all");
    let (room, cold) = (disk_usage(&world.build("all")) * 6 / 5, world.second_machine("cold"));
    build_on_disk(&cold, room, "all").success();
    build_on_disk(&cold, room, "image").failure();
}

#[test]
fn a_list_holds_no_byte_of_a_file_and_no_text_of_the_recipe() {
    let world = pushed(&Vendor::sdk(), "all");
    assert_eq!(lists(&world).len(), 2);
    for list in lists(&world).iter().map(|list| body(list)) {
        let manifests = list["sources"].as_array().unwrap().iter().map(|source| source["tree"].as_str().unwrap());
        let manifests = Vec::from_iter(manifests.flat_map(|text| BASE64_STANDARD.decode(text).unwrap()));
        let all = format!("{list}{}", String::from_utf8_lossy(&manifests));
        assert!(all.contains(".so.") && !all.contains(VENDORS_TEXT) && !all.contains("DNN 9"), "{all}");
    }
    assert!(bash(&world.beside("cache"), "cat * | wc -c").trim().parse::<usize>().unwrap() < 8000);
}

#[test]
fn a_cached_build_in_the_image_is_had_without_the_image_and_a_new_one_pulls_no_layer_twice() {
    crate::needs_namespaces!();
    let vendor = Vendor::of([&Vendor::sdk().layers[..], &[shell_layer()]].concat());
    let world = with_public_cache(vendor.project());
    world.recipe(
        "app",
        "needs = ['all']\ntest.script = ':'\nbuild = { base = 'image', script = 'echo 1 >$PREFIX/app' }",
    );
    assert_eq!(vendor.read_by(&world, "build app --push").1, vendor.every_layer());
    let (ran, read) = vendor.read_by(&world.second_machine("cold"), "build app --locked");
    assert_eq!((ran.subjects("Building"), &read[..]), (vec![], &Vendor::NEEDED[..]));

    world.edit("recipes/app.toml", "echo 1", "echo 2");
    let (ran, read) = vendor.read_by(&world.second_machine("cold"), "build app --locked");
    assert_eq!((ran.subjects("Building"), read), (vec!["app"], vendor.every_layer()));
}

#[test]
fn a_cold_runner_asks_only_for_the_debs_that_the_prefix_takes_from() {
    let server = Server::new(repository(&[
        ("sdk", "core, docs, links", &["opt/sdk/lib/sdk.pc = prefix=/opt/sdk\n", "usr/share/doc/sdk = a"]),
        ("core", "", &["opt/sdk/lib/libcore.so.1 = core"]),
        ("docs", "", &["opt/sdk/doc/index = docs"]),
        ("links", "", &["opt/sdk/lib/libcore.so -> /opt/sdk/lib/libcore.so.1"]),
    ]));
    let world = with_public_cache(World::new());
    world.write("recipes/notes/notes", "ours");
    world
        .recipe("sdk", apt_source(&server.url("/"), "subdir = 'opt/sdk'\nexclude = 'doc'\n[[source]]\npath = 'notes'"));
    world.recipe("debs", apt_source(&server.url("/"), "subdir = 'opt/sdk'"));
    world.recipe("core", "source = { recipe = 'debs', include = 'lib/libcore*' }");
    world.forge("build sdk core --push").success();
    for (name, debs) in [("sdk", &["core.deb", "sdk.deb"][..]), ("core", &["core.deb"])] {
        let (cold, before) = (world.second_machine("cold"), server.requests());
        assert_eq!(contents(&cold.build(&format!("{name} --locked"))), contents(&world.build(name)));
        let mut asked = Vec::from_iter(server.log()[before..].iter().map(|it| it.path().replace('/', "")));
        asked.sort();
        assert_eq!(asked, debs);
    }
}

#[test]
fn a_list_that_cannot_be_believed_costs_a_warning_and_the_next_push_repairs_it() {
    let vendor = Vendor::sdk();
    let world = pushed(&vendor, "dnn");
    let (list, expected) = (lists(&world).pop_first().unwrap(), contents(&world.build("dnn")));
    let sound = fs_err::read(&list).unwrap();
    let newer = [b"forge-files 2", &sound[13..]].concat();
    for (bytes, why) in
        [(&sound[..sound.len() - 1], "signature does not match"), (&newer, "has format 2"), (b"", "damaged")]
    {
        fs_err::write(&list, bytes).unwrap();
        let cold = world.second_machine("cold");
        let (ran, read) = vendor.read_by(&cold, "build dnn");
        assert_eq!(
            (read, contents(Path::new(ran.says(why).stdout.trim_end()))),
            (vendor.every_layer(), expected.clone())
        );
        world.forge("push dnn").success();
        assert_eq!(fs_err::read(&list).unwrap(), sound);
    }
}

#[test]
fn a_signed_list_that_is_wrong_falls_back_to_every_layer() {
    let vendor = Vendor::sdk();
    let mut world = vendor.project();
    let secret = world.forge("key new --json").success().json();
    world.write(
        "forge.toml",
        format!("[[cache]]\nurl = '{}'\nkeys = [{}]", world.beside("cache").display(), secret["public"]),
    );
    let secret = secret["secret"].as_str().unwrap();
    world.set("FORGE_SIGNING_KEY", secret).forge("build dnn --push").success();
    let pair = Ed25519KeyPair::from_seed_unchecked(&BASE64_STANDARD.decode(secret.split_once(':').unwrap().1).unwrap());
    let (pair, list) = (pair.unwrap(), lists(&world).pop_first().unwrap());
    let key = hex::decode(list.file_name().unwrap().to_str().unwrap().split('-').nth(1).unwrap()).unwrap();

    let (sound, other) = (body(&list), "0".repeat(64));
    for (place, value, why) in [
        ("/tree", json!(other), "it names the tree 0000"),
        ("/sources/0/downloads", json!({}), "no download gave the file"),
        ("/sources/0/downloads", json!({ &other: [0] }), "it names a download that lockfile.toml does not pin"),
        ("/sources", json!([]), "it does not fit the recipe's sources"),
    ] {
        let mut wrong = sound.clone();
        *wrong.pointer_mut(place).unwrap() = value;
        let wrong = zstd::encode_all(wrong.to_string().as_bytes(), 1).unwrap();
        let signature = BASE64_STANDARD.encode(pair.sign(&[b"forge cache files 1\0", &key[..], &wrong].concat()));
        fs_err::write(&list, [format!("forge-files 1\n{signature}\n").into_bytes(), wrong].concat()).unwrap();
        let cold = world.second_machine("cold");
        let ran = cold.forge("build dnn").success().says(&format!("{FALLBACK}{why}"));
        assert_eq!(contents(Path::new(ran.stdout.trim_end())), contents(&world.build("dnn")));
    }
}

#[test]
fn a_layer_that_has_the_files_and_another_digest_is_refused() {
    let vendor = Vendor::sdk();
    let world = pushed(&vendor, "dnn");
    let cold = world.second_machine("cold");
    let changed = layer(&[], &[("usr/lib/libdnn_ops.so.9", "ops"), ("usr/lib/libdnn_adv.so.9", "adv")]);
    vendor.contents.set(&sha256(&vendor.layers[7]), &changed);
    cold.forge("build dnn").failure().says(FALLBACK).says("layer does not match its digest");
}

#[test]
fn the_variables_of_the_image_are_still_held_against_its_claims() {
    let vendor = Vendor::sdk();
    let world = pushed(&vendor, "dnn");
    let cold = world.second_machine("cold");
    cold.recipe("image", cold.read("recipes/image.toml") + "\nprovides.os = '2.0'\nconfirm.os.env = 'TAG'");
    cold.forge("build dnn").failure().says("TAG says 1.5");
    assert_eq!(vendor.read_by(cold.edit("recipes/image.toml", "2.0", "1.5"), "build dnn").1, [2, 4, 7]);
}

#[test]
fn push_reports_its_lists_and_asks_the_vendor_nothing_for_those_that_are_there() {
    let vendor = Vendor::sdk();
    let world = with_public_cache(vendor.project());
    world.build("all");
    world.forge("gc").success();
    assert_eq!(world.forge("push all --json").success().json()["listed"], json!(["dnn", "sdk"]));
    let before = vendor.server.requests();
    let again = world.forge("push all --json").success().json();
    assert_eq!((&again["listed"], &again["uploaded-bytes"]), (&json!(["dnn", "sdk"]), &json!(0)));
    assert_eq!(vendor.server.requests(), before);
    assert_eq!(vendor.read_by(&world.second_machine("cold"), "build all").1, Vendor::NEEDED);
}

#[test]
fn prune_keeps_the_lists_that_the_project_uses() {
    let vendor = Vendor::sdk();
    let world = pushed(&vendor, "all");
    let old = lists(&world);
    world.edit("recipes/dnn.toml", "libdnn*", "libdnn.*").forge("build all --push").success();
    world.forge("cache prune --older-than 1h").success();
    assert_eq!(lists(&world).len(), 3);
    world.forge("cache prune --older-than 0s").success();
    let kept = lists(&world);
    assert_eq!((kept.len(), kept.intersection(&old).count()), (2, 1));
    world.edit("recipes/sdk.toml", "relocate", "redistributable = false\nrelocate");
    world.forge("cache prune --older-than 1h").success();
    assert_eq!((lists(&world).len(), lists(&world).intersection(&old).count()), (1, 0));
}

#[test]
fn plan_counts_a_listed_result_as_held_and_a_private_cache_gets_no_list() {
    let vendor = Vendor::sdk();
    let mut world = pushed(&vendor, "dnn");
    let private = world.beside("private");
    world.set("FORGE_CACHE", &private).set("FORGE_CACHE_PRIVATE", "true");
    let (ran, read) = vendor.read_by(&world, "plan all");
    let planned = Vec::from_iter(ran.json()["include"].as_array().unwrap().iter().map(|it| it["name"].clone()));
    assert_eq!((planned, read), (vec![json!("sdk")], vec![]));
    world.forge("build all --push").success();
    assert!(!bash(&private, "ls").contains("files-"));
}

#[test]
fn whoever_signed_a_list_can_give_a_private_cache_the_result_that_it_makes() {
    let vendor = Vendor::sdk();
    let world = pushed(&vendor, "dnn");
    let private = world.beside("private");
    world.shell(r#"chmod -R u+w "$FORGE_STORE"; rm -r "$FORGE_STORE""#).success();
    let [reader, mut pusher] = [world.second_machine("reader"), world];
    pusher.set("FORGE_CACHE", &private).set("FORGE_CACHE_PRIVATE", "true").forge("build dnn --push").success();
    reader.edit("forge.toml", "/cache'", "/private'");
    assert_eq!(vendor.read_by(&reader, "build dnn").1, [0; 0]);
}
