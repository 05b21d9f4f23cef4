//! `forge outdated`, for each kind of source.

use serde_json::json;

use crate::support::archives::{Item, tar, tar_gz, zip_of};
use crate::support::conda::publish;
use crate::support::git::Repositories;
use crate::support::registry::{Contents, with_tokens};
use crate::support::repository::{Deb, Repository};
use crate::support::server::{Response, Server};
use crate::world::World;

/// Each row as `RECIPE NAME PINNED AVAILABLE BY`. The project must stay as it is.
fn newer(world: &World, names: &str) -> Vec<String> {
    let lockfile = world.read("lockfile.toml");
    let all = world.forge(&format!("outdated --json {names}")).success().json();
    assert_eq!(world.read("lockfile.toml"), lockfile);
    let mut rows = Vec::new();
    for source in all["sources"].as_array().unwrap() {
        for it in source["newer"].as_array().unwrap() {
            let cells = [&source["recipe"], &it["name"], &it["pinned"], &it["available"], &it["by"]];
            rows.push(cells.map(|cell| cell.as_str().unwrap_or("-")).join(" "));
        }
    }
    rows
}

/// `forge update` takes what was said of it, and no more.
fn update_leaves(world: &World, rows: &[&str]) {
    world.forge("update").success();
    assert_eq!(newer(world, ""), rows);
}

#[test]
fn git_has_later_tags_and_moved_branches_and_so_has_the_url_of_a_release() {
    let (world, repositories) = (World::new(), Repositories::default());
    let first = repositories.commit("acme/lib", "echo 1 >file");
    repositories.run("acme/lib", "git tag -a -m one v1.9.0; git tag v1.9.0-rc1");
    let (git, archive) = (repositories.handler("http"), tar_gz(&["file"]));
    let server =
        Server::new(move |it| if it.path().ends_with(".tar.gz") { Response::ok(archive.clone()) } else { git(it) });
    world.write("forge.toml", format!("mirrors.'https://code.invalid/' = '{}'", server.url("/")));
    let source = |rev: &str| format!("source = {{ git = 'https://code.invalid/acme/lib', rev = '{rev}' }}");
    world.recipe("tag", source("v{{ release }}") + "\noptions.release = '1.9.0'").recipe("branch", source("main"));
    world.recipe("commit", source(&first)).recipe("app", "needs = 'tag'");
    world.recipe("release", "source.url = 'https://code.invalid/acme/lib/archive/refs/tags/v1.9.0.tar.gz'");
    world.recipe("plain", "source.url = 'https://code.invalid/lib-1.9.0.tar.gz'");
    world.forge("lock").success();
    let nothing = world.forge("outdated").success().says("4 of 5 sources, 0 outdated").stdout;
    assert_eq!(nothing, "Recipe  Not checked\nplain   a URL has no list of versions\n");

    let second = repositories.commit("acme/lib", "echo 2 >file");
    repositories.run("acme/lib", "for tag in v1.10.0 v2.0.0-rc1 other-3.0; do git tag $tag; done");
    let tags = ["commit", "release", "tag"].map(|name| format!("{name} tag v1.9.0 v1.10.0 edit"));
    assert_eq!(newer(&world, ""), [&[format!("branch commit {first} {second} update")], &tags[..]].concat());
    let table = "Recipe  Source   Pinned  Available  Next step\ntag     git tag  v1.9.0  v1.10.0    change the option `release`\n";
    assert_eq!(world.forge("outdated app").success().stdout, table);
    let all = world.forge("outdated").success().stdout;
    assert!(all.contains("forge update branch\n") && all.contains("edit recipes/commit.toml\n"), "{all}");
    update_leaves(&world, &tags.each_ref().map(String::as_str));
}

#[test]
fn an_image_has_later_tags_on_any_page_and_a_tag_can_move() {
    let (world, contents, layer) = (World::new(), Contents::default(), tar(&["file"]));
    let push =
        |tag: &str, layers: &[&[u8]]| contents.image(tag, "linux/amd64", layers)["digest"].as_str().unwrap().to_owned();
    let (old, served) = (push("25.03-py3", &[&layer]), contents.clone());
    let server = with_tokens(100, move |request| served.answer(request));
    world.write("forge.toml", format!("platforms = ['linux-x86_64']\nmirrors.'nvcr.io' = '{}'", server.url("/")));
    world.forge("add cuda").success();
    assert!(world.forge("outdated cuda").success().says("0 of 1 source").stdout.contains("no pin yet"));
    world.forge("lock").success();
    for tag in ["24.12-py3", "25.06-py3", "25.10-py3", "26.01-py3-igpu", "latest"] {
        push(tag, &[&layer]);
    }
    let new = push("25.03-py3", &[&layer, &layer]);
    let later = "ngc-tensorrt tag 25.03-py3 25.10-py3 edit";
    assert_eq!(newer(&world, "cuda"), [&format!("ngc-tensorrt digest {old} {new} update"), later]);
    assert!(world.forge("outdated").success().stdout.contains("change the option `ngc`"));
    update_leaves(&world, &[later]);
}

#[test]
#[ignore = "needs dpkg-deb and apt-ftparchive; run scripts/test"]
fn debs_are_newer_within_the_request_or_beyond_it_even_when_the_pinned_one_is_gone() {
    let (world, repository) = (World::new(), Repository::flat(&[Deb::new("sdk", "1.9-1")]));
    let source = |request: &str| {
        let url = repository.path().display();
        format!(
            "source = {{ apt = '{request}', repository = {{ url = 'file://{url}', suite = './', trusted = true }} }}"
        )
    };
    world.recipe("any", source("sdk")).recipe("exact", source("sdk=1.9-1")).forge("lock").success();
    assert_eq!(newer(&world, ""), [""; 0]);
    let index = |script: &str| {
        repository.bash(&format!("{script}apt-ftparchive packages . | gzip -n >Packages.gz"));
        repository.release("");
    };
    Deb::new("sdk", "1.10-1").field("Depends", "runtime").build(repository.path());
    Deb::new("runtime", "1").build(repository.path());
    index("");
    let beyond = "exact sdk 1.9-1 1.10-1 edit";
    assert_eq!(newer(&world, ""), ["any runtime - 1 update", "any sdk 1.9-1 1.10-1 update", beyond]);
    update_leaves(&world, &[beyond]);
    index("find . -name '*1.9-1*.deb' -delete; ");
    assert_eq!(newer(&world, ""), [beyond]);
}

#[test]
fn conda_packages_are_newer_within_the_request_or_beyond_it() {
    let world = World::new();
    let add = |version: &str| {
        publish(&world.beside("channel"), &format!("noarch/sdk-{version}-h0_0.conda"), json!({}), &[("a", "")])
    };
    add("1.9.0");
    world.recipe("sdk", format!("source = {{ conda = 'sdk=1.9', channel = '{}' }}", world.beside("channel").display()));
    world.forge("lock").success();
    assert_eq!(newer(&world, ""), [""; 0]);
    ["1.9.1", "1.10.0", "2.0.0rc1"].into_iter().for_each(add);
    assert_eq!(newer(&world, ""), ["sdk sdk 1.9.0 (h0_0) 1.9.1 (h0_0) update", "sdk sdk 1.9.0 1.10.0 edit"]);
    update_leaves(&world, &["sdk sdk 1.9.1 1.10.0 edit"]);
}

#[test]
#[ignore = "needs pip; run scripts/test"]
fn wheels_are_newer_for_the_target_and_none_is_downloaded_where_the_index_has_metadata() {
    let mut world = World::new();
    let add = |world: &World, version: &str, platform: &str| {
        let (file, page) = (format!("sdk_libs-{version}-py3-none-{platform}.whl"), "index/sdk-libs/index.html");
        let metadata = format!("Metadata-Version: 2.1\nName: SDK_libs\nVersion: {version}\n");
        let info = |name, text: &str| Item::file(&format!("sdk_libs-{version}.dist-info/{name}"), text);
        let wheel = zip_of(&[info("METADATA", &metadata), info("WHEEL", "Wheel-Version: 1.0\n")], 1);
        world.write(format!("index/{file}"), wheel).write(format!("index/{file}.metadata"), metadata);
        world.write(page, world.read(page) + &format!("<a href='../{file}' data-dist-info-metadata='true'>{file}</a>"));
    };
    world.write("index/sdk-libs/index.html", "<!DOCTYPE html>");
    let files = world.project.join("index");
    let server = Server::new(move |request| match request.path().ends_with('/') {
        true => {
            Response::ok(fs_err::read(files.join("sdk-libs/index.html")).unwrap()).header("Content-Type", "text/html")
        }
        false => Response::from_directory(request, &files),
    });
    world.unset("PIP_FIND_LINKS").unset("PIP_EXTRA_INDEX_URL").set("PIP_CONFIG_FILE", "/dev/null");
    world.set("PIP_INDEX_URL", server.url("/")).recipe("sdk", "source.pip = 'SDK_libs==1.9.*'");
    add(&world, "1.9.0", "any");
    world.forge("lock").success();
    for (version, platform) in [("1.9.1", "any"), ("1.10.0", "any"), ("2.0.0rc1", "any"), ("3.0", "win_amd64")] {
        add(&world, version, platform);
    }
    let asked = server.requests();
    assert_eq!(newer(&world, ""), ["sdk sdk-libs 1.9.0 1.9.1 update", "sdk sdk-libs 1.9.0 1.10.0 edit"]);
    assert!(server.log()[asked..].iter().all(|request| !request.path().ends_with(".whl")));
    update_leaves(&world, &["sdk sdk-libs 1.9.1 1.10.0 edit"]);
}

#[test]
fn an_origin_that_cannot_be_asked_fails_the_command_and_hides_no_other() {
    let (world, repositories) = (World::new(), Repositories::default());
    for name in ["gone", "here"] {
        repositories.run(name, "git commit -q --allow-empty -m one; git tag v1.0");
        world
            .recipe(name, format!("source = {{ git = '{}', rev = 'v1.0' }}", repositories.root().join(name).display()));
    }
    world.forge("lock").success();
    repositories.run("here", "git tag v1.1; rm -rf ../gone");
    let ran = world.forge("outdated --json").failure().says("could not check").says("of `gone`").says("1 of 2 sources");
    assert_eq!([0, 1].map(|number| ran.json()["sources"][number]["status"].clone()), ["failed", "outdated"]);
    world.recipe("gone", "needs = 'nothing'");
    assert!(world.forge("outdated").failure().says("no recipe `nothing`").stdout.contains("v1.1"));
    let offline = world.forge("outdated --offline --json").success().says("no source, since forge is offline");
    assert_eq!(offline.json(), json!({"sources": null, "catalog": []}));
}
