//! `action.yml` and the examples.

use serde_json::Value;

use super::*;
use crate::runners::job::{Job, TOP, yaml};
use crate::support::material::{bash, material};

#[test]
#[ignore = "needs python3-yaml; run scripts/test"]
fn the_action_installs_plans_builds_pushes_and_exports() {
    let team = Team::new();
    team.recipe("lib", DICE).recipe(
        "sdk",
        "needs = ['lib']\nmatrix.note = ['$(touch ran) it is']\nexport.env.NOTE = '{{ note }}'\noptions.note = 'none'\n\
         build.script = 'touch $PREFIX/sdk'",
    );
    let keys = format!("{}\n{}\n", KeyPair::new(&team.source).public, team.key.public);
    let common = [("cache", team.cache.to_str().unwrap()), ("keys", &keys), ("host-id", "fleet")];
    let job = |more: &[(&str, &str)]| Job::run(&team.source, &[&common, more].concat());

    let plan = job(&[("plan", "sdk --stage 1")]);
    assert_eq!(plan.get("missing"), "true", "{}", plan.log);
    let temp = plan.world.beside("temp");
    let expected = format!(
        "cargo install --locked --path {TOP} --root {}/forge\nsudo -n sysctl -w kernel.apparmor_restrict_unprivileged_userns=0\n",
        temp.display()
    );
    assert_eq!(fs_err::read_to_string(temp.join("calls")).unwrap(), expected);

    let matrix: Value = serde_json::from_str(plan.get("matrix")).unwrap();
    let args = matrix["include"][0]["args"].as_str().unwrap();
    let writer = job(&[("build", args), ("signing-key", &team.key.secret)]);
    assert!(Path::new(writer.get("prefix")).join("sdk").exists(), "{}", writer.log);
    let later = writer.world.shell("echo \"$NOTE, ${FORGE_SIGNING_KEY-no secret}\"; test ! -e ran").success();
    assert_eq!(later.stdout, "$(touch ran) it is, no secret\n");

    assert_eq!(job(&[("plan", "sdk")]).get("missing"), "false");
    let reader = job(&[("build", args)]);
    assert!(reader.log.contains("2 from a cache") && reader.used.is_empty(), "{}", reader.log);
}

#[test]
#[ignore = "needs python3-yaml; run scripts/test"]
fn the_action_fills_a_directory_for_github_s_cache_even_when_a_build_fails() {
    let team = Team::new();
    team.recipe("lib", DICE).recipe("broken", "needs = ['lib']\nbuild.script = 'false'");
    for (name, part) in [("lib", "whole"), ("broken", "7-1")] {
        let inputs = [("build", name), ("cache", "github"), ("host-id", "fleet"), ("signing-key", &team.key.secret)];
        let mut job = Job::run(&team.source, &inputs);
        let key = job
            .world
            .set("FORGE_SIGNING_KEY", &team.key.secret)
            .forge(&format!("cache key {name}"))
            .success()
            .stdout
            .trim()
            .to_owned();
        let [(restore, wanted), (save, saved)] = &job.used[..] else { panic!("{:?}\n{}", job.used, job.log) };
        assert_eq!([restore, save], ["actions/cache/restore", "actions/cache/save"]);
        assert!(wanted.starts_with(&key) && *saved == wanted.replace("whole", part), "{wanted} {saved}");
        cached(team.reader().set("FORGE_CACHE", job.get("steps.cache.outputs.directory")), "build lib");
    }
}

#[test]
#[ignore = "needs python3-yaml; run scripts/test"]
fn on_windows_the_action_adds_only_the_prefix_to_the_path() {
    let action = yaml("action.yml");
    let export = action["runs"]["steps"].as_array().unwrap().iter().find(|step| step["id"] == "export").unwrap();
    let forge = r"#!/bin/sh
        printf '%s\n' A=b 'PATH=D:\p\bin;D:\p\lib;C:\Git\usr\bin'";
    let world = World::new();
    world
        .write("bin/forge", forge)
        .write("step.sh", export["run"].as_str().unwrap())
        .write("forge-prefixes", "D:\\p\n");
    let run = "chmod +x bin/forge; PATH=$PWD/bin:$PATH RUNNER_OS=Windows RUNNER_TEMP=. BUILD=p EXPORT=true \
               GITHUB_OUTPUT=output GITHUB_ENV=env GITHUB_PATH=path bash -eo pipefail step.sh; cat env path";
    assert_eq!(world.shell(run).success().stdout, "A=b\nD:\\p\\lib\nD:\\p\\bin\n");
}

#[test]
#[ignore = "needs actionlint from conda-forge, shellcheck and python3-yaml; run scripts/test"]
fn the_workflows_and_the_action_s_scripts_pass_their_linters() {
    let installed = material("actionlint", |directory| {
        bash(directory, "micromamba create -q -y -p \"$PWD/env\" --override-channels -c conda-forge actionlint");
    });
    // With the action as a local one, actionlint checks the inputs and outputs that the examples use.
    let directory = tempfile::tempdir().unwrap();
    let lint = format!(
        "git init -q; cp -r '{TOP}'/{{.github,action.yml}} .; cp '{TOP}'/examples/github/* .github/workflows
         sed -i 's|OWNER/forge@main|./|' .github/workflows/*; '{}'/env/bin/actionlint",
        installed.display()
    );
    bash(directory.path(), &lint);

    let (action, azure, gitlab) =
        (yaml("action.yml"), yaml("examples/azure-pipelines.yml"), yaml("examples/gitlab-ci.yml"));
    let scripts = |steps: &Value, key: &str| -> Vec<String> {
        steps.as_array().unwrap().iter().filter_map(|step| Some(step[key].as_str()?.to_owned())).collect()
    };
    let lines: Vec<_> =
        gitlab["build"]["script"].as_array().unwrap().iter().map(|line| line.as_str().unwrap()).collect();
    let all = [scripts(&action["runs"]["steps"], "run"), scripts(&azure["steps"], "bash"), vec![lines.join("\n")]];
    all.concat().iter().zip(0..).for_each(|(script, number)| {
        fs_err::write(directory.path().join(format!("{number}.sh")), script).unwrap();
    });
    bash(directory.path(), "shellcheck --shell=bash ./*.sh");
}
