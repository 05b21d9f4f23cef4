//! `action.yml` and the examples. A small stand-in for GitHub's runner runs the action's scripts.

use std::collections::BTreeMap;

use serde_json::Value;

use super::*;
use crate::support::material::{bash, material};

const TOP: &str = env!("CARGO_MANIFEST_DIR");

/// Stand-ins that only note how they were called. That of cargo then installs the forge under test.
const PROGRAMS: [(&str, &str); 3] = [
    ("sysctl", "echo 1"),
    ("sudo", r#"echo "sudo $*" >>"$RUNNER_TEMP/calls""#),
    ("cargo", r#"echo "cargo $*" >>"$RUNNER_TEMP/calls"; mkdir -p "$6/bin"; ln -s "$BUILT" "$6/bin/forge""#),
];

fn yaml(path: &str) -> Value {
    let convert = "import json, sys, yaml; json.dump(yaml.safe_load(sys.stdin), sys.stdout)";
    serde_json::from_str(&bash(Path::new(TOP), &format!("/usr/bin/python3 -c '{convert}' <{path}"))).unwrap()
}

/// The `NAME=VALUE` and `NAME<<END` entries of one of the runner's files, which is then emptied.
fn take_entries(file: &Path) -> Vec<(String, String)> {
    let text = fs_err::read_to_string(file).unwrap_or_default();
    fs_err::write(file, "").unwrap();
    let (mut lines, mut entries) = (text.lines(), Vec::new());
    while let Some(line) = lines.next() {
        entries.push(match (line.split_once('='), line.split_once("<<")) {
            (Some((name, value)), _) => (name.to_owned(), value.to_owned()),
            (_, Some((name, end))) => {
                (name.to_owned(), Vec::from_iter(lines.by_ref().take_while(|line| *line != end)).join("\n"))
            }
            _ => panic!("GitHub would refuse `{line}`"),
        });
    }
    entries
}

struct Job {
    world: World,
    /// What `${{ NAME }}` stands for.
    context: BTreeMap<String, String>,
    /// Each `uses` step that would run, with its key.
    used: Vec<String>,
    log: String,
}

impl Job {
    fn run(team: &Team, inputs: &[(&str, &str)]) -> Self {
        let (action, mut world) = (yaml("action.yml"), team.source.second_machine("a checkout"));
        let temp = world.beside("temp");
        fs_err::create_dir(&temp).unwrap();
        for (name, script) in PROGRAMS {
            bash(&temp, &format!("cat >{name} <<'END'\n#!/bin/sh\n{script}\nEND\nchmod +x {name}"));
        }
        let mut path = format!("{}:/usr/bin:/bin", temp.display());
        world.set("RUNNER_TEMP", &temp).set("GITHUB_ACTION_PATH", TOP).set("BUILT", env!("CARGO_BIN_EXE_forge"));
        world.set("GITHUB_RUN_ID", "7").set("GITHUB_RUN_ATTEMPT", "1");
        ["GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_PATH"].iter().for_each(|name| _ = world.set(name, temp.join(name)));

        let mut job = Self { world, context: BTreeMap::new(), used: Vec::new(), log: String::new() };
        for (name, input) in action["inputs"].as_object().unwrap() {
            job.context.insert(format!("inputs.{name}"), job.expand(&input["default"]));
        }
        inputs
            .iter()
            .for_each(|(name, value)| *job.context.get_mut(&format!("inputs.{name}")).unwrap() = (*value).into());
        let mut has_failed = false;
        for step in action["runs"]["steps"].as_array().unwrap() {
            let condition = step["if"].as_str().unwrap_or_default();
            if (has_failed && !condition.starts_with("always()")) || !job.holds(condition) {
                continue;
            }
            let Some(script) = step["run"].as_str() else {
                job.used.push(format!("{} {}", step["uses"].as_str().unwrap(), job.expand(&step["with"]["key"])));
                continue;
            };
            assert!(!script.contains("${{"), "an expression would be run as code in:\n{script}");
            let mut command = std::process::Command::new("/bin/bash");
            let model = job.world.command("");
            command.env_clear().envs(model.get_envs().filter_map(|(name, value)| Some((name, value?))));
            command.envs(step["env"].as_object().into_iter().flatten().map(|(name, value)| (name, job.expand(value))));
            command.env("PATH", &path).current_dir(job.world.project.join(job.expand(&step["working-directory"])));
            let ran = Ran::of(command.args(["-eo", "pipefail", "-c", script]).output().unwrap());
            job.log += &ran.stderr;
            has_failed |= ran.code != Some(0);

            let id = step["id"].as_str().unwrap_or_default();
            job.context.insert(format!("steps.{id}.outcome"), if has_failed { "failure" } else { "success" }.into());
            for (name, value) in take_entries(&temp.join("GITHUB_OUTPUT")) {
                job.context.insert(format!("steps.{id}.outputs.{name}"), value);
            }
            take_entries(&temp.join("GITHUB_ENV"))
                .into_iter()
                .for_each(|(name, value)| _ = job.world.set(&name, value));
            if let Ok(added) = fs_err::read_to_string(temp.join("GITHUB_PATH")) {
                path = format!("{}:{path}", added.trim());
                fs_err::remove_file(temp.join("GITHUB_PATH")).unwrap();
            }
        }
        for (name, output) in action["outputs"].as_object().unwrap() {
            job.context.insert(name.clone(), job.expand(&output["value"]));
        }
        job
    }

    fn get(&self, name: &str) -> &str {
        self.context.get(name.trim()).map_or("", String::as_str)
    }

    fn expand(&self, text: &Value) -> String {
        let mut parts = text.as_str().unwrap_or_default().split("${{");
        let first = parts.next().unwrap().to_owned();
        parts.map(|part| part.split_once("}}").unwrap()).fold(first, |text, (name, rest)| text + self.get(name) + rest)
    }

    /// The action's conditions are all `NAME != 'TEXT'`, joined by `&&`.
    fn holds(&self, condition: &str) -> bool {
        let terms = condition.split(" && ").filter(|term| !["", "always()"].contains(term));
        terms.map(|term| term.split_once(" != ").unwrap()).all(|(name, text)| self.get(name) != text.trim_matches('\''))
    }
}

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
    let job = |more: &[(&str, &str)]| Job::run(&team, &[&common, more].concat());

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
        let job = Job::run(&team, &inputs);
        let key = job.world.forge(&format!("cache key {name}")).success().stdout.trim().to_owned();
        let expected = [format!("actions/cache/restore@v4 {key}-whole"), format!("actions/cache/save@v4 {key}-{part}")];
        assert_eq!(job.used, expected, "{}", job.log);
        cached(team.reader().set("FORGE_CACHE", job.get("steps.cache.outputs.directory")), "build lib");
    }
}

#[test]
#[ignore = "needs python3-yaml; run scripts/test"]
fn on_windows_the_action_adds_only_the_prefix_to_the_path() {
    let action = yaml("action.yml");
    let build = action["runs"]["steps"].as_array().unwrap().iter().find(|step| step["id"] == "build").unwrap();
    let forge = r#"#!/bin/sh
        if [ "$1" = build ]; then printf '%s\n' 'D:\p'; else printf '%s\n' A=b 'PATH=D:\p\bin;D:\p\lib;C:\Git\usr\bin'; fi"#;
    let world = World::new();
    world.write("bin/forge", forge).write("step.sh", build["run"].as_str().unwrap());
    let run = "chmod +x bin/forge; PATH=$PWD/bin:$PATH RUNNER_OS=Windows BUILD=p EXPORT=true \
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
