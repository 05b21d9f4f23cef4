//! What `forge build` came to for one recipe.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::model::Name;
use crate::world::Ran;

/// The failures that a model can have, by what their errors mention.
const FAILURES: [(&str, Failure); 4] = [
    ("the test is poisoned", Failure::Test),
    ("the build is poisoned", Failure::BeforeTest),
    ("`shared`", Failure::BeforeTest),
    ("CONTESTED", Failure::BeforeTest),
];

/// No finer than this, because a project with two faults may be stopped by either.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    BeforeTest,
    Test,
}

/// By path: the text of a file, or what else is there.
pub type Files = BTreeMap<String, String>;

#[derive(Clone)]
pub struct Outcome {
    pub prefix: Result<Files, Failure>,
    /// What the test saw besides the prefix, if it ran.
    pub test_saw: Option<String>,
}

/// Of `forge build --json --verbose`.
pub fn outcomes(ran: &Ran) -> Result<BTreeMap<Name, Outcome>, String> {
    let entries: Vec<serde_json::Value> = serde_json::from_str(&ran.stdout).map_err(|_| "forge printed no results")?;
    let mut outcomes = BTreeMap::new();
    for entry in entries {
        let name: Name = entry["name"].as_str().unwrap().parse().unwrap();
        let prefix = match entry["error"].as_str() {
            None => Ok(files(entry["prefix"].as_str().unwrap())),
            Some(error) => match FAILURES.iter().find(|(text, _)| error.contains(text)) {
                Some((_, failure)) => Err(*failure),
                None => return Err(format!("nothing in the project should cause this: {error}")),
            },
        };
        let start = format!("{name} saw ");
        let saw = ran.stderr.lines().filter_map(|line| Some(format!("{}\n", line.split_once(&start)?.1)));
        outcomes.insert(name, Outcome { prefix, test_saw: Some(saw.collect::<String>()).filter(|it| !it.is_empty()) });
    }
    let code = i32::from(outcomes.values().any(|outcome| outcome.prefix.is_err()));
    if ran.code == Some(code) { Ok(outcomes) } else { Err(format!("forge exited with {:?}, not {code}", ran.code)) }
}

/// Less the two files that list keys and hashes, and with the prefix's own path replaced.
fn files(prefix: &str) -> Files {
    let mut files = Files::new();
    for entry in walkdir::WalkDir::new(prefix).min_depth(1).into_iter().map(Result::unwrap) {
        let text = if entry.file_type().is_file() {
            let is_program = fs_err::metadata(entry.path()).unwrap().permissions().mode() & 0o100 != 0;
            let text = fs_err::read(entry.path()).unwrap();
            String::from_utf8_lossy(&text).replace(prefix, "<here>") + if is_program { "(executable)\n" } else { "" }
        } else {
            if entry.file_type().is_dir() { "(directory)\n" } else { "(symlink)\n" }.to_owned()
        };
        files.insert(entry.path().strip_prefix(Path::new(prefix)).unwrap().display().to_string(), text);
    }
    files.retain(|path, _| !["forge/prefix.json", "forge/manifest"].contains(&path.as_str()));
    files
}
