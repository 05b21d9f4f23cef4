//! The action and the examples, against the ways of GitHub's and Azure's runners.

use std::path::Path;

use serde_json::Value;

use super::job::{Job, TOP, yaml};
use super::pushing::assert_kept;
use crate::support::material::bash;
use crate::support::server::{Response, Server};
use crate::world::World;

/// A project with the host build `sdk`, and the public and the secret half of a key.
fn project() -> (World, String, String) {
    let world = World::new();
    world.recipe("sdk", "build.script = 'touch $PREFIX/sdk'");
    let pair = world.forge("key new --json").success().json();
    let half = |name: &str| pair[name].as_str().unwrap().to_owned();
    (world, half("public"), half("secret"))
}

#[test]
fn every_action_of_others_is_pinned_by_a_commit() {
    let lines = bash(Path::new(TOP), "grep -rh 'uses: ' action.yml .github examples | grep -v '^ *#'");
    let used = lines.lines().map(|line| line.split_once("uses: ").unwrap().1);
    let others = Vec::from_iter(used.filter(|name| !name.starts_with("./") && !name.starts_with("OWNER/forge@")));
    for name in &others {
        let commit =
            name.split_once('@').and_then(|(_, rest)| rest.split_once(" # v")).map_or("", |(commit, _)| commit);
        assert!(commit.len() == 40 && commit.bytes().all(|byte| byte.is_ascii_hexdigit()), "{name}");
    }
    assert!(others.len() > 10, "{others:?}");
}

#[test]
#[ignore = "needs curl and python3-yaml; run scripts/test"]
fn at_any_commit_the_action_downloads_the_release_that_its_cargo_toml_names() {
    let mut world = World::new();
    let (name, step) = ("forge-7.8.9-linux-x86_64", yaml("action.yml")["runs"]["steps"][0]["run"].clone());
    world.write("step.sh", step.as_str().unwrap()).write(format!("{name}/bin/forge"), "released");
    world.write("action/Cargo.toml", "[package]\r\nversion = \"7.8.9\"\r\nrust-version = \"1.95\"\r\n");
    let release = "acme/forge/releases/download/v7.8.9";
    let pack = format!(
        "mkdir -p temp tools {release}; tar -czf {release}/{name}.tar.gz {name}
         for tool in curl gzip sed sha256sum tar tr; do ln -s $(command -v $tool) tools; done
         cd {release}; sha256sum {name}.tar.gz >{name}.tar.gz.sha256"
    );
    bash(&world.project, &pack);
    let (server, temp) = (Server::directory(&world.project), world.project.join("temp"));
    world.set("GITHUB_SERVER_URL", server.url("").trim_end_matches('/')).set("REPOSITORY", "acme/forge");
    world.set("RUNNER_OS", "Linux").set("RUNNER_ARCH", "X64").set("RUNNER_TEMP", &temp).set("GITHUB_PATH", "path");
    // This machine has no cargo.
    let install = "GITHUB_ACTION_PATH=$PWD/action PATH=$PWD/tools $BASH -eo pipefail step.sh >&2";
    assert_eq!(world.shell(&format!("{install}; cat \"$(<temp/path)/forge\"")).success().stdout, "released");

    let requests = server.requests();
    world.shell(&format!("COMPILE=true {install}")).failure().says("::error::compiling forge takes cargo");
    assert_eq!(server.requests(), requests);
    world
        .edit("action/Cargo.toml", "7.8.9", "7.9.0")
        .shell(install)
        .failure()
        .says("could not download")
        .says("v7.9.0");
}

#[test]
#[ignore = "needs python3-yaml; run scripts/test"]
fn later_steps_of_a_container_job_find_the_prefix_s_programs_and_values_of_several_lines() {
    let (project, ..) = project();
    project.recipe(
        "sdk",
        r#"export.env.NOTE = "a\nPATH=/b\nc"
        export.prepend.PATH = ["/opt/other tools"]
        build.script = 'mkdir $PREFIX/bin; echo "echo from the prefix" >$PREFIX/bin/date; chmod +x $PREFIX/bin/date'"#,
    );
    let job = Job::run(&project, &[("build", "sdk")]);
    let later =
        job.world.shell(r#"date; echo "$NOTE"; tr : '\n' <<<"$PATH" | grep -cx -e /usr/bin -e '/opt/other tools'"#);
    assert_eq!(later.success().stdout, "from the prefix\na\nPATH=/b\nc\n2\n", "{}", job.log);
}

#[test]
#[ignore = "needs python3-yaml; run scripts/test"]
fn github_s_entries_differ_by_what_is_pushed_and_a_public_job_restores_no_private_one() {
    let (project, public, _) = project();
    let common = [("build", "sdk"), ("cache", "github"), ("keys", &*public)];
    let jobs = [("private", "false"), ("private", "true"), ("build-flags", "--matrix")]
        .map(|input| Job::run(&project, &[&common[..], &[input]].concat()));
    let [plain, private, flagged] = jobs.each_ref().map(|job| job.used[0].1.as_str());
    assert!(plain != private && plain != flagged, "{plain}");
    let restores = |job: &Job, key: &str| job.get("steps.cache.outputs.others").lines().any(|it| key.starts_with(it));
    assert!(!restores(&jobs[0], private) && restores(&jobs[1], plain) && restores(&jobs[2], plain));

    // None had a signing key.
    assert!(jobs[0].used.len() == 1 && jobs[0].log.contains("::warning::nothing is saved"), "{}", jobs[0].log);
}

#[test]
#[ignore = "needs python3-yaml; run scripts/test"]
fn github_s_entry_is_pruned_to_its_size_and_one_past_the_quota_is_warned_of() {
    let (project, _, secret) = project();
    let inputs = [("build", "sdk"), ("cache", "github"), ("host-id", "fleet"), ("signing-key", &*secret)];
    project.recipe("old", "build.script = 'head -c 1M /dev/urandom >$PREFIX/old'");
    // It runs before the build, and leaves what a restored entry would: the result of a recipe that is gone.
    let restored = format!(
        "FORGE_CACHE=$RUNNER_TEMP/forge-cache FORGE_HOST_ID=fleet FORGE_SIGNING_KEY={secret} \
         forge build old --push >/dev/null && rm recipes/old.toml"
    );
    let run = |size, programs: &[(&str, &str)]| {
        let programs = [&[("sudo", &*restored)], programs].concat();
        Job::run_with(&project, &[&inputs[..], &[("cache-size", size)]].concat(), &programs).log
    };
    let small = run("500KiB", &[]);
    assert!(small.contains("Removed 1 result") && !small.contains("::warning::"), "{small}");
    let large = run("3GiB", &[("du", r#"printf '11000\t%s\n' "$2""#)]);
    assert!(large.contains("Removed 0 results") && large.contains("quota of 10 GB"), "{large}");
}

#[test]
#[ignore = "needs python3-yaml; run scripts/test"]
fn the_action_keeps_a_sas_from_later_steps_and_names_the_host_s_limit_on_namespaces() {
    let (project, public, _) = project();
    let server = Server::new(|_| Response::status(404));
    let [first, second] = ["acme/first", "acme/second"].map(|path| server.url(path));
    let caches = format!("{first}?spr=https,http&sig=hunter2,{second}?sig=hunter2&spr=https,http");
    let inputs = [("build", "sdk"), ("plan", "sdk"), ("cache", &caches), ("keys", &public), ("host-id", "fleet")];
    let job = Job::run_with(&project, &inputs, &[("sudo", "exit 127")]);
    assert!(server.requests() > 0 && server.log().iter().all(|it| it.query("sig").is_some_and(|sig| sig == "hunter2")));
    let later = job.world.shell("env").success();
    assert!(later.stdout.contains(&format!("FORGE_CACHE={first},{second}\n")), "{}", later.stdout);
    assert_kept("hunter2", &job.world, &later);
    assert!(!job.log.contains("hunter2") && job.log.contains("_userns=0', on the host"), "{}", job.log);
}

#[test]
#[ignore = "needs python3-yaml; run scripts/test"]
fn what_a_round_of_github_s_example_builds_is_not_built_again() {
    let (project, public, secret) = project();
    let (round, cache) = (yaml("examples/github/round.yml"), project.beside("cache"));
    let run = |job: &Value, build: &str| {
        let step = job["steps"].as_array().unwrap().iter().find(|step| step["uses"] == "OWNER/forge@main").unwrap();
        let given = step["with"].as_object().unwrap().iter().map(|(name, value)| match &**name {
            "build" => (&**name, build),
            "cache" => (&**name, cache.to_str().unwrap()),
            "keys" => (&**name, &*public),
            "signing-key" => (&**name, &*secret),
            _ => (&**name, value.as_str().unwrap_or_default()),
        });
        Job::run(&project, &Vec::from_iter(given))
    };
    assert_eq!(run(&round["jobs"]["plan"], "").get("missing"), "true");
    run(&round["jobs"]["build"], "sdk");
    assert_eq!(run(&round["jobs"]["plan"], "").get("missing"), "false");
    let last = run(&yaml("examples/github/build.yml")["jobs"]["app"], "sdk").log;
    assert!(last.contains("1 from a cache"), "{last}");
    assert!(yaml("examples/gitlab-ci.yml")["build"]["variables"]["FORGE_HOST_ID"].is_string());
}

#[test]
#[ignore = "needs python3-yaml; run scripts/test"]
fn azure_s_example_leaves_a_directory_to_save_with_or_without_its_secret_and_shares_host_builds() {
    let (project, public, secret) = project();
    let (example, cache) = (yaml("examples/azure-pipelines.yml"), project.beside("cache"));
    let run = |signing_key: &str| {
        let mut agent = project.second_machine("agent");
        agent.set("FORGE_CACHE", &cache).set("FORGE_CACHE_KEYS", &public).set("FORGE_SIGNING_KEY", signing_key);
        agent.set("FORGE_HOST_ID", example["variables"]["FORGE_HOST_ID"].as_str().unwrap());
        let steps = example["steps"].as_array().unwrap().iter().filter_map(|step| step["bash"].as_str());
        steps.map(|script| agent.shell(&format!("cmake() {{ :; }}\n{script}")).success().stderr).collect::<String>()
    };
    run("$(signingKey)");
    assert!(cache.is_dir());
    run(&secret);
    assert!(run("$(signingKey)").contains("1 from a cache"));
}
