//! Scripts for the entry points of wheels. They are made after the recipe's own rules, so a wheel
//! that is cut down to its native files gets none, and a program that the recipe puts in `bin` stays.
//!
//! A pure wheel has one key for every platform, so each script comes with a launcher for Windows.

use super::{Fault, edit};
use crate::store::Import;
use crate::tree::{Entry, Links, Mode, Tree, TreePath};

/// Runs the script of its own name.
const LAUNCHER: &str = "@python \"%~dpn0\" %*\r\n@exit /b %errorlevel%\r\n";

struct EntryPoint<'a> {
    name: &'a str,
    module: &'a str,
    function: &'a str,
}

pub(super) fn add_scripts(import: &Import, tree: &mut Tree) -> Result<(), Fault> {
    let mut lists = Vec::new();
    for (path, _) in tree.children(&TreePath::ROOT).filter(|(path, _)| path.as_str().ends_with(".dist-info")) {
        let list = path.join("entry_points.txt")?;
        if let Some(file) = tree.follow_file(&list, Links::Contained) {
            lists.push(encoding_rs::UTF_8.decode(&edit::read(import, &list, file)?).0.into_owned());
        }
    }
    // A script finds its package one level up, so a `bin` that leads elsewhere will not do.
    if tree.get("bin").is_some_and(|bin| *bin != Entry::Directory) {
        return Ok(());
    }
    for entry in lists.iter().flat_map(|list| programs(list)) {
        let [script, launcher, program] = ["", ".cmd", ".exe"].map(|ending| format!("bin/{}{ending}", entry.name));
        if has_module(tree, entry.module) && [&script, &launcher, &program].iter().all(|it| tree.get(it).is_none()) {
            let text = entry.script();
            tree.insert(TreePath::new(&script)?, Entry::File(import.add_bytes(text.as_bytes(), Mode::Executable)?))?;
            tree.insert(TreePath::new(&launcher)?, Entry::File(import.add_bytes(LAUNCHER.as_bytes(), Mode::Plain)?))?;
        }
    }
    Ok(())
}

/// Whether forge made the file for an entry point. Such a file yields to any that a recipe brings.
pub fn is_entry_script(tree: &Tree, path: &TreePath) -> bool {
    let is_launcher = |path: &str| {
        let file = tree.get(path).and_then(Entry::as_file);
        file.is_some_and(|file| file.id == blake3::hash(LAUNCHER.as_bytes()).into())
    };
    path.parent().file_name() == "bin" && (is_launcher(path.as_str()) || is_launcher(&format!("{path}.cmd")))
}

/// Lines such as `meson = mesonbuild.mesonmain:main [extra]`. No installer could use one that is left out.
fn programs(list: &str) -> Vec<EntryPoint<'_>> {
    let (mut section, mut found) = ("", Vec::new());
    for line in list.lines().map(str::trim) {
        match line.strip_prefix('[') {
            Some(name) => section = name.trim_end_matches(']').trim(),
            None if section == "console_scripts" || section == "gui_scripts" => found.extend(EntryPoint::read(line)),
            None => {}
        }
    }
    found
}

fn has_module(tree: &Tree, module: &str) -> bool {
    let top = module.split('.').next();
    tree.children(&TreePath::ROOT).any(|(path, _)| path.as_str().split('.').next() == top)
}

impl<'a> EntryPoint<'a> {
    fn read(line: &'a str) -> Option<Self> {
        let (name, object) = line.split_once('=')?;
        let (module, function) = object.split('[').next()?.split_once(':')?;
        let [name, module, function] = [name, module, function].map(str::trim);
        let is_identifier = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || c == '_');
        let is_file_name = !name.is_empty() && !name.starts_with(['#', ';', '.']) && !name.contains(['/', '\\', '\0']);
        let is_sound = is_file_name && module.split('.').chain(function.split('.')).all(is_identifier);
        is_sound.then_some(Self { name, module, function })
    }

    /// The prefix goes before the machine's own packages, and no bytecode is left in it.
    fn script(&self) -> String {
        let Self { name: _, module, function } = self;
        let object = function.split('.').next().unwrap_or(function);
        format!(
            "#!/usr/bin/env python3
import os
import sys

sys.dont_write_bytecode = True
sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.realpath(__file__))))
from {module} import {object}

if __name__ == \"__main__\":
    sys.exit({function}())
"
        )
    }
}
