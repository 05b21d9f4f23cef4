//! Origins that can give different files share no pin and no key, and a key holds what was really read.

use crate::support::archives::tar;
use crate::support::git::Repositories;
use crate::support::material::bash;
use crate::support::registry::sha256;
use crate::support::repository::{Deb, Repository};
use crate::support::server::{Request, Response, Server};
use crate::world::World;

/// Serves `first` unless the query or the login asks for `second`.
fn choosing() -> Server {
    Server::new(|request| Response::ok(if wants_second(request) { "second" } else { "first" }))
}

fn wants_second(request: &Request) -> bool {
    // `second:` in base64.
    request.target.contains("=second") || request.header("authorization").is_some_and(|it| it.contains("c2Vjb25kO"))
}

fn kept(url: &str) -> String {
    format!("[[source]]\nurl = '{url}'\nunpack = false\n")
}

/// What `file` holds in the recipe's prefix.
fn file_of(world: &World, arguments: &str) -> String {
    fs_err::read_to_string(world.build(arguments).join("file")).unwrap()
}

#[test]
fn urls_that_differ_in_what_a_pin_leaves_out_never_give_each_other_s_file() {
    let server = choosing();
    for (pattern, part) in [
        ("HOST/file?fileToken=WHICH", "`fileToken`"),
        ("HOST/file?os=linux&token=WHICH", "`token`"),
        ("HOST/file?Policy=WHICH", "`Policy`"),
        ("WHICH:pw@HOST/file", "login"),
    ] {
        let url = |which| format!("http://{}", pattern.replace("HOST", &server.host()).replace("WHICH", which));
        let world = World::new();
        world.recipe("a", kept(&url("first"))).recipe("b", kept(&url("second")));
        world.forge("build a b").failure().says(part).says("state the file's `sha256`");

        let world = World::new();
        assert_eq!(file_of(world.recipe("a", kept(&url("first"))), "a"), "first");
        world.recipe("b", kept(&url("second"))).forge("build b").failure().says(part);
        let hash = sha256(b"second").replace("sha256:", "");
        assert_eq!(file_of(world.recipe("b", format!("{}sha256 = '{hash}'", kept(&url("second")))), "b"), "second");
        assert_eq!(file_of(&world, "a"), "first");

        world.recipe("a", kept(&url("second"))).forge("gc").success();
        world.forge("build a --locked").failure().says(part).says("forge update");
        world.forge("update a").success();
        assert_eq!(file_of(&world, "a"), "second");
        assert!(!world.read("lockfile.toml").contains("second"));
    }
}

#[test]
fn adding_or_dropping_a_parameter_is_a_change_too() {
    let server = choosing();
    let (plain, chosen) = (kept(&server.url("file")), kept(&server.url("file?token=second")));
    for (before, after) in [(&plain, &chosen), (&chosen, &plain)] {
        let world = World::new();
        world.recipe("sdk", before).build("sdk");
        let teammate = world.second_machine("teammate");
        teammate.build("sdk --locked");
        for world in [world, teammate] {
            world.recipe("sdk", after).forge("build sdk").failure().says("`token`");
        }
    }
}

#[test]
fn a_rotated_token_costs_one_download_and_moves_nothing() {
    let (server, world) = (choosing(), World::new());
    let with = |query: &str| world.recipe("sdk", kept(&server.url(&format!("file?{query}"))));
    let (identity, lockfile) = (with("token=hunter1").identity("sdk"), world.read("lockfile.toml"));
    with("token=hunter2")
        .forge("build sdk --locked --offline")
        .success()
        .says("another `token`, which was not checked");
    for query in ["token=hunter2", "token=hunter1", "token=hunter2", "token=hunter2&X-Amz-Signature=hunter3"] {
        assert_eq!((with(query).identity("sdk --locked"), server.requests()), (identity.clone(), 2), "{query}");
    }
    assert_eq!(world.read("lockfile.toml"), lockfile);
    assert_eq!(world.shell("grep -r hunter lockfile.toml .forge \"$FORGE_STORE\"").code, Some(1));

    // A new machine needs no download to plan, or to find a result in a cache.
    world.second_machine("runner").forge("lock --locked").success();
    assert_eq!(server.requests(), 2);
}

#[test]
fn a_parameter_that_may_name_a_file_is_checked_on_a_new_machine_and_offline() {
    let (server, world) = (choosing(), World::new());
    world.recipe("sdk", kept(&server.url("file?fileToken=first"))).build("sdk");
    let old = world.second_machine("offline");
    old.forge("lock --locked --offline").success();
    for world in [&world, &old] {
        world.edit("recipes/sdk.toml", "=first", "=second");
        world.forge("lock --offline").failure().says("another `fileToken`").says("without --offline");
    }
    world.second_machine("runner").forge("lock --locked").failure().says("`fileToken`");
}

#[test]
fn an_alternate_that_gave_a_pin_does_not_speak_for_another() {
    let (gone, server, world) = (Server::new(|_| Response::status(404)), choosing(), World::new());
    let urls = [gone.url("file"), server.url("file?v=first")];
    assert_eq!(file_of(world.recipe("sdk", format!("source = {{ url = {urls:?}, unpack = false }}")), "sdk"), "first");
    world.edit("recipes/sdk.toml", "=first", "=second").forge("build sdk").failure().says("list of alternates");
}

#[test]
fn forge_add_takes_no_pin_of_another_token() {
    let server = Server::new(|request| Response::ok(tar(&[if wants_second(request) { "sdk/b" } else { "sdk/a" }])));
    let world = World::new();
    let add = |name, token| world.forge(&format!("add '{}?fileToken={token}' --name {name}", server.url("sdk.tar")));
    add("a", "first").success();
    add("b", "second").failure().says("does not match lockfile.toml");
    add("c", "rotated").success();
}

#[test]
fn a_token_that_chooses_a_git_repository_is_not_taken_for_a_login() {
    let both = [Repositories::default(), Repositories::default()];
    let commits = [both[0].commit("r", "printf first >file"), both[1].commit("r", "printf second >file")];
    let handlers = both.each_ref().map(|repositories| repositories.handler("http"));
    let (server, world) = (Server::new(move |it| handlers[usize::from(wants_second(it))](it)), World::new());
    let with = |token: &str| world.recipe("lib", format!("source.git = '{}?token={token}'\n", server.url("r")));
    assert_eq!(file_of(with("first"), "lib"), "first");
    both[0].commit("r", "printf later >file");
    assert_eq!(file_of(with("rotated"), "lib --locked"), "first");
    with("second").forge("build lib").failure().says("`token`").says("`rev` as a full commit");
    world.edit("recipes/lib.toml", "\n", &format!("\nsource.rev = '{}'", commits[1]));
    assert_eq!(file_of(&world, "lib"), "second");
}

#[test]
#[ignore = "needs dpkg-deb and apt-ftparchive; run scripts/test"]
fn a_token_that_chooses_an_apt_repository_is_not_taken_for_a_login() {
    let both = ["first", "second"]
        .map(|text| Repository::flat(&[Deb::new("dpkg", "1").field("Essential", "yes").file("file", text)]));
    let roots = both.each_ref().map(|repository| repository.path().to_owned());
    let server = Server::new(move |it| Response::from_directory(it, &roots[usize::from(wants_second(it))]));
    let repository = format!("repository = {{ url = '{}?token=first', suite = './', trusted = true }}", server.url(""));
    for table in ["[[source]]", "[base]"] {
        let world = World::new();
        world.recipe("sdk", format!("{table}\napt = 'dpkg'\n{repository}")).forge("lock").success();
        world.edit("recipes/sdk.toml", "=first", "=rotated").forge("lock --locked").success();
        world.edit("recipes/sdk.toml", "=rotated", "=second").forge("lock").failure().says("`token`");
    }
}

#[test]
fn two_listed_downloads_never_take_one_place() {
    let (server, world) = (choosing(), World::new());
    let line = |name: &str| {
        let sha1 = bash(&world.project, &format!("printf {name} | sha1sum"));
        format!("{name};{}?token={name};{}\n", server.url("file"), &sha1[..40])
    };
    let prefetch = "prefetch = { format = 'ort-deps', list = 'deps', into = 'mirror' }";
    world.write("recipes/app/deps", line("first") + &line("second"));
    world.recipe("app", format!("[[source]]\npath = 'app'\n{prefetch}"));
    world.forge("build app").failure().says("`first` and `second` are different files");
}

/// Each of `directories` gets a clone of one repository with a commit of its own, and a file that names it.
fn with_repositories(directories: &[&str], repositories: &Repositories) -> World {
    let world = World::new();
    repositories.commit("repo", "printf shared >file");
    for (number, directory) in directories.iter().enumerate() {
        world.write(format!("{directory}/source.inc"), "source.git = './repo'");
        let clone = world.project.join(directory).join("repo");
        repositories.run("repo", &format!("git clone -q . '{}'", clone.display()));
        repositories.commit(clone.to_str().unwrap(), &format!("printf {number} >file"));
    }
    world
}

#[test]
fn a_relative_repository_is_the_one_beside_the_file_that_names_it() {
    let places = [("recipes", "source.inc"), ("recipes/a", "a/source.inc"), ("shared", "../shared/source.inc")];
    let mut lockfiles = Vec::new();
    for order in [&["r0 r1 r2"][..], &["r0", "r1", "r2"], &["r2", "r1", "r0"]] {
        let world = with_repositories(&places.map(|(directory, _)| directory), &Repositories::default());
        for (number, (_, file)) in places.iter().enumerate() {
            world.recipe(&format!("r{number}"), format!("extends = '{file}'"));
        }
        order.iter().for_each(|names| drop(world.forge(&format!("build {names}")).success()));
        let other = world.second_machine("elsewhere");
        for world in [&world, &other] {
            assert_eq!(["r0", "r1", "r2"].map(|name| file_of(world, &format!("{name} --locked"))), ["0", "1", "2"]);
        }
        lockfiles.push(bash(&world.project, "grep url lockfile.toml | xargs"));
        assert_eq!(file_of(world.recipe("r1", "extends = 'source.inc'"), "r1"), "0");
    }
    assert_eq!(lockfiles, ["url = ../shared/repo url = ./a/repo url = ./repo\n"; 3]);
}

#[test]
fn a_path_that_the_first_release_pinned_as_written_stays_with_its_own_repository() {
    let repositories = Repositories::default();
    let world = with_repositories(&["recipes/a", "recipes/b"], &repositories);
    world.recipe("a", "extends = 'a/source.inc'").build("a");
    let written = world.edit("lockfile.toml", "./a/repo", "./repo").read("lockfile.toml");
    repositories.commit(world.project.join("recipes/a/repo").to_str().unwrap(), "printf later >file");
    world.forge("lock --locked --offline").success();
    assert_eq!((file_of(&world, "a"), world.read("lockfile.toml")), ("0".to_owned(), written));

    assert_eq!(file_of(world.recipe("b", "extends = 'b/source.inc'"), "b"), "1");
    assert_eq!(file_of(&world, "a --locked"), "0");
    world.forge("update a").success();
    assert_eq!(file_of(&world, "a --locked"), "later");
    world.forge("lock --locked").success();
}

#[test]
fn what_is_edited_while_an_input_builds_is_not_filed_under_the_old_key() {
    let world = World::new();
    let write = |directory: &str, value: &str| {
        world.write(
            format!("{directory}/value.patch"),
            format!("--- a/value\n+++ b/value\n@@ -1 +1 @@\n-0\n+{value}\n"),
        );
        world.write(format!("{directory}/files/loose"), value);
        world.write(format!("{directory}/files.tar"), tar(&[&format!("packed = {value}")]));
    };
    write("recipes", "A");
    write("edited", "B");
    let edit = format!("cp -r {0}/edited/. {0}/recipes", world.project.display());
    world.recipe("slow", format!("build.script = '{edit}; echo 0 >$PREFIX/value'"));
    let sources = "[{ recipe = 'slow', patches = 'value.patch' }, { path = 'files' }, { path = 'files.tar' }]";
    world.recipe("app", format!("source = {sources}\nbuild.script = 'cat loose packed value >$PREFIX/file'"));
    assert_eq!(file_of(&world, "app --no-sandbox"), "AAA\n");
    assert_eq!(file_of(&world, "app --no-sandbox"), "BBB\n");
    write("recipes", "A");
    assert_eq!(file_of(&world, "app --no-sandbox"), "AAA\n");
}
