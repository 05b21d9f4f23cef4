//! A small stand-in for GitHub's runner, which runs the scripts of `action.yml`. Like a container job,
//! it takes `PATH` from `GITHUB_PATH` alone.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use crate::support::material::bash;
use crate::world::{Ran, World};

pub const TOP: &str = env!("CARGO_MANIFEST_DIR");

/// Stand-ins that only note how they were called. That of cargo then installs the forge under test.
const PROGRAMS: [(&str, &str); 3] = [
    ("sysctl", "echo 1"),
    ("sudo", r#"echo "sudo $*" >>"$RUNNER_TEMP/calls""#),
    ("cargo", r#"echo "cargo $*" >>"$RUNNER_TEMP/calls"; mkdir -p "$6/bin"; ln -s "$BUILT" "$6/bin/forge""#),
];

pub fn yaml(path: &str) -> Value {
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

pub struct Job {
    pub world: World,
    /// What `${{ NAME }}` stands for.
    context: BTreeMap<String, String>,
    /// Each action that would be used, without its version, and its key.
    pub used: Vec<(String, String)>,
    pub log: String,
}

impl Job {
    /// In a copy of `project`.
    pub fn run(project: &World, inputs: &[(&str, &str)]) -> Self {
        Self::run_with(project, inputs, &[])
    }

    /// `programs` are more stand-ins, as names and scripts.
    pub fn run_with(project: &World, inputs: &[(&str, &str)], programs: &[(&str, &str)]) -> Self {
        let (action, mut world) = (yaml("action.yml"), project.second_machine("a checkout"));
        let temp = world.beside("temp");
        fs_err::create_dir(&temp).unwrap();
        for (name, script) in PROGRAMS.iter().chain(programs) {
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
                let (used, _) = step["uses"].as_str().unwrap().split_once('@').unwrap();
                job.used.push((used.to_owned(), job.expand(&step["with"]["key"])));
                continue;
            };
            assert!(!script.contains("${{"), "an expression would be run as code in:\n{script}");
            let mut command = std::process::Command::new("/bin/bash");
            let model = job.world.command("");
            command.env_clear().envs(model.get_envs().filter_map(|(name, value)| Some((name, value?))));
            command.envs(step["env"].as_object().into_iter().flatten().map(|(name, value)| (name, job.expand(value))));
            command.env("PATH", &path).current_dir(job.world.project.join(job.expand(&step["working-directory"])));
            let ran = Ran::of(command.args(["-eo", "pipefail", "-c", script]).output().unwrap());
            job.log += &(ran.stdout + &ran.stderr);
            has_failed |= ran.code != Some(0);

            let id = step["id"].as_str().unwrap_or_default();
            job.context.insert(format!("steps.{id}.outcome"), if has_failed { "failure" } else { "success" }.into());
            for (name, value) in take_entries(&temp.join("GITHUB_OUTPUT")) {
                job.context.insert(format!("steps.{id}.outputs.{name}"), value);
            }
            take_entries(&temp.join("GITHUB_ENV"))
                .into_iter()
                .for_each(|(name, value)| _ = job.world.set(&name, value));
            let added = fs_err::read_to_string(temp.join("GITHUB_PATH")).unwrap_or_default();
            path = added.lines().fold(path, |path, entry| format!("{entry}:{path}"));
            fs_err::write(temp.join("GITHUB_PATH"), "").unwrap();
        }
        job.world.set("PATH", path);
        for (name, output) in action["outputs"].as_object().unwrap() {
            job.context.insert(name.clone(), job.expand(&output["value"]));
        }
        job
    }

    pub fn get(&self, name: &str) -> &str {
        self.context.get(name.trim()).map_or("", String::as_str)
    }

    fn expand(&self, text: &Value) -> String {
        let mut parts = text.as_str().unwrap_or_default().split("${{");
        let first = parts.next().unwrap().to_owned();
        let value = |it: &str| if it.contains("!=") { self.holds(it.trim()).to_string() } else { self.get(it).into() };
        parts.map(|part| part.split_once("}}").unwrap()).fold(first, |text, (name, rest)| text + &value(name) + rest)
    }

    /// The action's conditions are all `NAME != 'TEXT'`, joined by `&&`.
    fn holds(&self, condition: &str) -> bool {
        let terms = condition.split(" && ").filter(|term| !["", "always()"].contains(term));
        terms.map(|term| term.split_once(" != ").unwrap()).all(|(name, text)| self.get(name) != text.trim_matches('\''))
    }
}
