//! What a CMake project will install, read from its sources without running them.
//!
//! A condition on one option is weighed by its default. Every other branch counts as taken, and a
//! variable keeps the first value that can be worked out for it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::contents::{Call, Files, is_plain};
use super::packages::{Package, configured_by};
use crate::cmake::expand;
use crate::tree::TreePath;

/// The rules for installing are near the top, also in a project with thousands of such files.
const MAX_FILES: usize = 200;
/// Options that end so build what is not installed, and often download it too.
const EXTRAS: [&str; 11] = [
    "TEST",
    "TESTS",
    "TESTING",
    "EXAMPLE",
    "EXAMPLES",
    "SAMPLES",
    "BENCHMARK",
    "BENCHMARKS",
    "DOC",
    "DOCS",
    "DOCUMENTATION",
];
/// As GNUInstallDirs sets them in a build.
const INSTALL_DIRECTORIES: [(&str, &str); 4] = [
    ("CMAKE_INSTALL_LIBDIR", "lib"),
    ("CMAKE_INSTALL_DATADIR", "share"),
    ("CMAKE_INSTALL_DATAROOTDIR", "share"),
    ("CMAKE_INSTALL_PREFIX", "."),
];

#[derive(Default)]
pub(super) struct CMakeProject {
    variables: HashMap<String, String>,
    options: HashMap<String, bool>,
    /// For each open `if`.
    branches: Vec<Branch>,
    pub installs: bool,
    /// The options for tests, examples and documents that are on by default.
    pub extras: BTreeSet<String>,
    /// Each package, with where it is installed if that is known.
    packages: BTreeMap<String, Option<TreePath>>,
    programs: BTreeSet<String>,
    exported: Vec<String>,
    export_names: HashMap<String, String>,
    namespace: String,
    aliases: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Branch {
    Taken,
    Possible,
    Skipped,
    /// Skipped, as all that follow it are, since an earlier one was taken.
    Past,
}

impl CMakeProject {
    /// `top` is the path of the top `CMakeLists.txt`.
    pub fn read(files: &Files, top: &str) -> Self {
        let variables = INSTALL_DIRECTORIES.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let mut project = Self { variables: variables.into(), ..Self::default() };
        let is_cmake = |path: &&TreePath| path.file_name() == "CMakeLists.txt" || path.as_str().ends_with(".cmake");
        let mut paths: Vec<_> = files.own().filter(is_cmake).collect();
        paths.sort_by_key(|path| (path.as_str() != top, path.names().count()));
        paths.iter().take(MAX_FILES).flat_map(|path| files.calls(path.as_str())).for_each(|call| project.follow(&call));
        if project.packages.is_empty() {
            let templates = files.own().filter_map(|path| configured_by(path.file_name().strip_suffix(".in")?));
            project.packages.extend(templates.map(|name| (name.to_owned(), None)));
        }
        project
    }

    pub fn packages(&self) -> Vec<Package> {
        let libraries = self.exported.iter().filter(|target| !self.programs.contains(*target));
        let named = |target| format!("{}{}", self.namespace, self.export_names.get(target).unwrap_or(target));
        let targets = if self.exported.is_empty() { self.aliases.clone() } else { libraries.map(named).collect() };
        // Which of several packages exports a target is not worked out.
        let targets = if self.packages.len() == 1 { targets } else { Vec::new() };
        let package =
            |(name, directory): (&String, &Option<_>)| Package::of_cmake(name, directory.clone(), targets.clone());
        self.packages.iter().map(package).collect()
    }

    fn follow(&mut self, call: &Call) {
        match call.name.as_str() {
            "if" => self.branches.push(self.weigh(&call.words)),
            "else" | "elseif" => {
                let next = match self.branches.pop() {
                    Some(Branch::Taken | Branch::Past) => Branch::Past,
                    _ => Branch::Possible,
                };
                self.branches.push(next);
            }
            "endif" => drop(self.branches.pop()),
            _ if self.branches.iter().any(|branch| matches!(branch, Branch::Skipped | Branch::Past)) => {}
            _ => self.run(call),
        }
    }

    fn weigh(&self, condition: &[String]) -> Branch {
        let holds = match condition {
            [option] => self.options.get(option).copied(),
            [not, option] if not == "NOT" => self.options.get(option).map(|is_on| !is_on),
            _ => None,
        };
        holds.map_or(Branch::Possible, |holds| if holds { Branch::Taken } else { Branch::Skipped })
    }

    fn declare(&mut self, option: &str, default: &str) {
        let is_off = ["OFF", "FALSE", "NO", "0"].contains(&&*default.to_uppercase());
        if !is_off && is_extra(option) {
            self.extras.insert(option.to_owned());
        }
        if !default.contains('$') || is_extra(option) {
            self.options.entry(option.to_owned()).or_insert(!is_off && !is_extra(option));
        }
    }

    fn run(&mut self, call: &Call) {
        let expanded: Vec<_> = call.words.iter().map(|word| self.expanded(word)).collect();
        let words: Vec<_> = expanded.iter().map(String::as_str).collect();
        let after = |keyword| words.iter().skip_while(|word| **word != keyword).nth(1).copied();
        match (call.name.as_str(), &words[..]) {
            ("project", [name, ..]) => {
                ["PROJECT_NAME", "CMAKE_PROJECT_NAME"].iter().for_each(|it| self.learn(it, name))
            }
            ("set", [name, value] | [name, value, "CACHE", ..]) => self.learn(name, value),
            ("string", ["TOLOWER", value, name]) => self.learn(name, &value.to_lowercase()),
            ("include", ["CTest"]) => self.declare("BUILD_TESTING", "ON"),
            ("option", [name, _]) => self.declare(name, "OFF"),
            ("option", [name, _, default]) => self.declare(name, default),
            ("add_executable", [name, ..]) => drop(self.programs.insert((*name).to_owned())),
            ("add_library", [name, "ALIAS", _]) if name.contains("::") => self.aliases.push((*name).to_owned()),
            ("set_target_properties", [target, ..]) | ("set_property", ["TARGET", target, ..]) => {
                self.export_names.extend(after("EXPORT_NAME").map(|name| ((*target).to_owned(), name.to_owned())));
            }
            ("install", ["TARGETS", rest @ ..]) if rest.contains(&"EXPORT") => {
                let targets = rest.iter().take_while(|word| **word != "EXPORT").flat_map(|list| list.split(';'));
                self.exported.extend(targets.map(str::to_owned));
            }
            ("install", ["EXPORT", set, ..]) => {
                self.namespace = after("NAMESPACE").unwrap_or_default().to_owned();
                self.install(&after("FILE").map_or(format!("{set}.cmake"), str::to_owned), after("DESTINATION"));
            }
            ("install", ["FILES", rest @ ..]) => match after("RENAME") {
                Some(name) => self.install(name, after("DESTINATION")),
                None => rest.iter().for_each(|file| self.install(file, after("DESTINATION"))),
            },
            ("configure_package_config_file", [_, output, ..]) => self.install(output, None),
            _ => {}
        }
        // Many projects install through a function, such as `rocm_install`.
        self.installs |= call.name.contains("install");
    }

    /// Each name in a path is filled in by itself, since the last one is often all that is known.
    fn expanded(&self, word: &str) -> String {
        let names = word.split('/').map(|name| expand(name, &self.variables).unwrap_or_else(|| name.to_owned()));
        names.collect::<Vec<_>>().join("/")
    }

    fn learn(&mut self, name: &str, value: &str) {
        self.options.remove(name);
        if value.len() < 4096 && self.variables.get(name).is_none_or(|known| known.contains('$')) {
            self.variables.insert(name.to_owned(), value.to_owned());
        }
    }

    fn install(&mut self, file: &str, destination: Option<&str>) {
        let Some(name) = file.rsplit('/').next().and_then(configured_by) else { return };
        let directory = destination.filter(|path| is_plain(path)).and_then(|path| TreePath::new(path).ok());
        let known = self.packages.entry(name.to_owned()).or_default();
        *known = known.take().or(directory);
    }
}

fn is_extra(option: &str) -> bool {
    let words: Vec<_> = option.split('_').map(str::to_uppercase).collect();
    let is_negative = words.iter().any(|word| ["NO", "DISABLE", "SKIP", "WITHOUT"].contains(&&**word));
    is_plain(option) && !is_negative && words.last().is_some_and(|last| EXTRAS.contains(&&**last))
}
