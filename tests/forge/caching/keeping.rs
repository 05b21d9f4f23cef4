//! Caches that outlast the origins, and pruning them.

use super::*;
use crate::support::archives::tar_gz;
use crate::support::git::Repositories;
use crate::support::registry::{Registry, debian_image};
use crate::support::repository::{Deb, Repository};

#[test]
fn pruning_keeps_results_tests_content_keys_sources_and_other_platforms() {
    let files = ["app", "old", "sdk"].map(|name| (name.to_owned() + ".tar.gz", tar_gz(&[&format!("{name}.txt = 1")])));
    let (team, origin) = (Team::new(), Server::files(files));
    team.source.write("forge.toml", "platforms = ['linux-x86_64', 'linux-aarch64']");
    team.recipe("lib", "platforms = ['linux-x86_64']\nbuild.script = 'echo 1 >$PREFIX/lib.txt'");
    let app =
        "platforms = ['linux-x86_64']\nneeds = ['lib']\nbuild.script = 'cp app.txt $PREFIX/a'\ntest.script = 'true'";
    team.recipe("app", source(&origin, "app.tar.gz") + app);
    team.recipe("old", source(&origin, "old.tar.gz") + "build.script = 'cp old.txt $PREFIX/b'\ntest.script = ':'");
    team.recipe("sdk", format!("source = [{{ url = '{}', into = '{{{{ platform }}}}' }}]", origin.url("sdk.tar.gz")));
    team.source.forge("lock").success();
    let writer = team.writer();
    for command in ["build app old --push", "build sdk --platform linux-aarch64 --push", "push app old --sources"] {
        writer.forge(command).success();
    }
    drop(origin);
    fs_err::remove_file(team.source.project.join("recipes/old.toml")).unwrap();

    let (mut pruner, before) = (team.reader(), team.objects("").len());
    pruner.unset("FORGE_CACHE").unset("FORGE_CACHE_KEYS");
    let prune = |flags: &str| pruner.forge(&format!("cache prune {:?} --json {flags}", team.cache)).success().json();
    assert_eq!(prune("--older-than 1d")["records"], 0);
    let expected = prune("--max-size 0 --dry-run");
    assert_eq!(team.objects("").len(), before);
    assert_eq!(prune("--max-size 0"), expected);
    // Its result under two keys, its test, its download and the list of that.
    assert_eq!((expected["records"].as_u64(), expected["packs"].as_u64()), (Some(5), Some(2)));

    assert!(cached(&team.reader(), "build app").subjects("Testing").is_empty());
    cached(&team.reader(), "build sdk --platform linux-aarch64");
    team.source.edit("recipes/lib.toml", "echo 1", "echo  1");
    assert_eq!(built(&team.reader(), "build app"), ["lib"]);
    team.source.edit("recipes/app.toml", "cp app", "cp -p app");
    prune("--max-size 0");
    assert_eq!(built(&team.reader(), "build app --offline"), ["app", "lib"]);
}

#[test]
fn a_cache_that_cannot_be_pruned_is_named() {
    let (team, server) = (Team::new(), Server::new(|_| Response::status(404)));
    let ran = team.reader().set("FORGE_CACHE", server.url("cache")).forge("cache prune --older-than 1d").failure();
    ran.says(&format!("could not prune {}", server.url("cache"))).says("retention rules");
}

#[test]
#[ignore = "needs docker-registry, skopeo, apt-utils and namespaces; run scripts/test"]
fn an_empty_offline_machine_rebuilds_an_edited_project_from_pushed_sources() {
    let (team, registry, repositories) = (Team::new(), Registry::plain(), Repositories::default());
    let image = registry.push(&debian_image().join("gzip"), "base", "base:1");
    repositories.commit("app", "echo git >from-git");
    let debs = Repository::flat(&[Deb::rocm_core("7.2.1").field("Depends", "")]);
    let (git, apt) = (repositories.serve(), Server::directory(debs.path()));
    let web = Server::files([("tool.tar.gz", tar_gz(&["from-url = url"])), ("check.tar.gz", tar_gz(&["check = 1"]))]);
    team.recipe("base", format!("base.image = '{image}'")).recipe("tool", source(&web, "tool.tar.gz"));
    let repository = format!("{{ url = '{}', suite = './', trusted = true }}", apt.url(""));
    team.recipe("rocm", format!("[[source]]\napt = ['rocm-core']\nsubdir = 'opt/rocm-*'\nrepository = {repository}"));
    team.recipe(
        "app",
        format!(
            "needs = ['rocm']\nsource = [{{ git = '{}', rev = 'main' }}]\n\
             [build]\nbase = 'base'\ntools = ['tool']\n\
             script = 'cat from-git $TOOLS/from-url $PREFIX/.info/version >$PREFIX/app.txt'\n\
             [test]\nscript = 'test -s check'\n{}",
            git.url("app"),
            source(&web, "check.tar.gz")
        ),
    );
    team.source.forge("lock").success();
    let mut writer = team.writer();
    writer.forge("push --sources").success().says("held back base").says("rocm-core");
    assert!(team.records("base").is_empty());
    writer.set("FORGE_CACHE_PRIVATE", "1").forge("push --sources").success();
    drop((registry, git, apt, web));

    team.source.edit("recipes/app.toml", "cat from-git", "echo edited | cat - from-git");
    team.reader().forge("cache prune --max-size 0 --offline --locked").success();
    let island = team.reader().unprivileged();
    let ran = island.forge("build app --offline --locked").success();
    assert_eq!((ran.subjects("Building"), ran.subjects("Testing")), (vec!["app"], vec!["app"]));
    assert_eq!(island.read(".forge/app/app.txt"), "edited\ngit\nurl7.2.1-1\n");
}
