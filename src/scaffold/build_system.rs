//! Which build file a source is built by, and the commands for it.

use std::collections::BTreeSet;

use super::contents::Files;
use super::layout;
use super::names::extension;
use super::packages::{self, distance};
use super::switches::Switches;
use crate::exec::quote;
use crate::report::{Message, message};
use crate::tree::{Links, Mode, TreePath};

/// Where projects keep their top `CMakeLists.txt`, as ONNX Runtime, zstd and KataGo do.
const CMAKE_DIRECTORIES: [&str; 5] = ["", "cmake", "build/cmake", "cpp", "src"];
/// Files of the build systems that get no script, with each system's name.
const OTHERS: [(&str, &str); 7] = [
    ("Cargo.toml", "Cargo"),
    ("MODULE.bazel", "Bazel"),
    ("WORKSPACE", "Bazel"),
    ("SConstruct", "SCons"),
    ("pyproject.toml", "Python's tools"),
    ("setup.py", "Python's tools"),
    ("go.mod", "Go"),
];
/// How far below the top a build file is looked for.
const MAX_DEPTH: usize = 3;
/// A build file in one of these is for something beside the library.
const BESIDE: [&str; 9] = ["bench", "bindings", "contrib", "demo", "fuzz", "scripts", "share", "tools", "utils"];

/// In order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum System {
    CMake,
    /// With the command that makes `./configure` runnable.
    Configure(&'static str),
    Meson,
    Autoconf,
    Make,
}

/// A recipe's `[build]`.
#[derive(Clone, Debug)]
pub(super) struct Build {
    pub system: System,
    /// Where the build file is.
    pub directory: TreePath,
    pub tools: Vec<&'static str>,
    pub switches: Switches,
}

pub(super) enum Recognised {
    Build(Build),
    /// By a build system that gets no script.
    Other(&'static str),
}

impl Build {
    fn new(system: System, directory: TreePath, recipe: &str) -> Self {
        let tools: &[_] = match system {
            System::CMake => &["cmake", "ninja"],
            System::Meson => &["meson", "ninja"],
            System::Configure(_) | System::Autoconf | System::Make => &[],
        };
        let tools = tools.iter().copied().filter(|tool| *tool != recipe).collect();
        Self { system, directory, tools, switches: Switches::new() }
    }

    /// What a script does before it configures.
    pub fn preparation(&self) -> String {
        let prepare = match self.system {
            System::Configure(command) => command,
            System::Autoconf => "autoreconf --install\n",
            System::CMake | System::Meson | System::Make => "",
        };
        match self.directory.as_str() {
            "" => prepare.to_owned(),
            directory => format!("cd {}\n{prepare}", quote(&format!("./{directory}"))),
        }
    }

    /// `None` for CMake, which has a table of its own.
    pub fn script(&self) -> Option<String> {
        let flags = |flag: fn((&String, &&str)) -> String| String::from_iter(self.switches.iter().map(flag));
        let commands = match self.system {
            System::CMake => return None,
            System::Configure(_) | System::Autoconf => format!(
                "./configure --prefix=\"$PREFIX\"{}\nmake -j\"$JOBS\"\nmake install\n",
                flags(|(name, _)| format!(" --disable-{name}"))
            ),
            System::Meson => format!(
                "meson setup \"$BUILD\" ${{MESON_CROSS_FILE:+--cross-file \"$MESON_CROSS_FILE\"}} \\\n  \
                 --prefix=\"$PREFIX\" --libdir=lib --buildtype=\"$MESON_BUILD_TYPE\" --wrap-mode=nodownload{}\n\
                 meson compile -C \"$BUILD\" -j \"$JOBS\"\nmeson install -C \"$BUILD\"\n",
                flags(|(name, value)| format!(" -D{name}={value}"))
            ),
            System::Make => "make -j\"$JOBS\" PREFIX=\"$PREFIX\" prefix=\"$PREFIX\"\n\
                             make install PREFIX=\"$PREFIX\" prefix=\"$PREFIX\"\n"
                .to_owned(),
        };
        Some(self.preparation() + &commands)
    }

    /// What the recipe needs that it does not bring.
    pub fn warning(&self, recipe: &str) -> Option<Message> {
        match self.system {
            System::CMake => None,
            _ if cfg!(windows) => Some(
                message!("the script of `{recipe}` is written for sh, and on Windows cmd runs it")
                    .hint(format!("rewrite `script` in recipes/{recipe}.toml, or build on Linux with --platform")),
            ),
            System::Autoconf => Some(
                message!("the build of `{recipe}` needs autoconf, automake and libtool on this machine")
                    .hint("or give its [build] a `base`, and list them in `apt`"),
            ),
            System::Configure(_) | System::Meson | System::Make => None,
        }
    }
}

/// `None` for files that need no build. An SDK may have a build file for its samples.
pub(super) fn recognise(files: &Files, recipe: &str, names: &[&str]) -> Option<Recognised> {
    if is_prebuilt(files) {
        return None;
    }
    let mut usual = CMAKE_DIRECTORIES.into_iter().filter_map(|directory| TreePath::new(directory).ok());
    let with_cmake = usual.find(|directory| system_in(files, directory) == Some(System::CMake));
    let (system, directory) = match (with_cmake, other_system(files)) {
        (Some(directory), _) => (System::CMake, directory),
        (None, Some(other)) => return Some(Recognised::Other(other)),
        (None, None) => system_in(files, &TreePath::ROOT)
            .map(|system| (system, TreePath::ROOT))
            .or_else(|| below_top(files, names))
            .or_else(|| makefile(files, &TreePath::ROOT).map(|_| (System::Make, TreePath::ROOT)))?,
    };
    Some(Recognised::Build(Build::new(system, directory, recipe)))
}

/// A source may carry some system's binaries deep inside it, but then has no finished package.
fn is_prebuilt(files: &Files) -> bool {
    let has_package = files.own().any(|path| packages::configured_by(path.file_name()).is_some());
    let is_library = |name| matches!(extension(name).as_deref(), Some("so" | "a" | "lib" | "dll"));
    let mut libraries = files.own().filter(|path| is_library(path.file_name()));
    libraries.any(|path| has_package || matches!(path.names().next(), Some("lib" | "lib64" | "bin")))
}

/// The system whose project begins in `directory`.
fn system_in(files: &Files, directory: &TreePath) -> Option<System> {
    let has = |name: &str| files.has(&inside(directory, name));
    let calls_project = |name: &str| files.calls(&inside(directory, name)).iter().any(|call| call.name == "project");
    // Meson's `project(` reads as CMake's does.
    let is_top = |name: &str| has(name) && (directory.is_root() || calls_project(name));
    match files.tree.follow_file(inside(directory, "configure"), Links::Contained) {
        _ if is_top("CMakeLists.txt") => Some(System::CMake),
        Some(configure) if configure.mode == Mode::Executable => Some(System::Configure("")),
        // A zip may have lost the bit.
        Some(_) => Some(System::Configure("chmod +x configure\n")),
        None if is_top("meson.build") => Some(System::Meson),
        None if has("configure.ac") => Some(System::Autoconf),
        None => make_installs(files, directory).then_some(System::Make),
    }
}

/// The uppermost project, in a source of C or C++ that has none at its top.
fn below_top(files: &Files, names: &[&str]) -> Option<(System, TreePath)> {
    let is_central = |path: &&TreePath| !path.names().any(|name| BESIDE.contains(&name));
    let is_code =
        |path: &TreePath| matches!(extension(path.file_name()).as_deref(), Some("c" | "cc" | "cpp" | "cxx" | "cu"));
    let is_wheel = files.tree.children(&TreePath::ROOT).any(|(path, _)| path.as_str().ends_with(".dist-info"));
    if is_wheel || !files.own().filter(is_central).any(is_code) || !layout::programs(&files.tree).1.is_empty() {
        return None;
    }
    let directories = BTreeSet::from_iter(files.own().filter(is_central).map(TreePath::parent));
    let near = directories.into_iter().filter(|directory| directory.names().count() <= MAX_DEPTH);
    near.filter_map(|directory| Some((system_in(files, &directory)?, directory)))
        .min_by_key(|(system, directory)| (directory.names().count(), distance(directory.file_name(), names), *system))
}

/// Such a project's `configure` or Makefile is usually a convenience, unless it can install.
fn other_system(files: &Files) -> Option<&'static str> {
    let is_native = ["configure.ac", "Makefile.in", "meson.build"].iter().any(|name| files.has(name));
    let (_, system) = OTHERS.iter().find(|(file, _)| files.has(file))?;
    (!is_native && !make_installs(files, &TreePath::ROOT)).then_some(*system)
}

fn makefile(files: &Files, directory: &TreePath) -> Option<String> {
    ["GNUmakefile", "makefile", "Makefile"].into_iter().map(|name| inside(directory, name)).find(|path| files.has(path))
}

fn make_installs(files: &Files, directory: &TreePath) -> bool {
    let is_rule = |line: &str| {
        let targets = line.split_once(':').filter(|_| !line.starts_with(['\t', '#'])).map(|(targets, _)| targets);
        targets.is_some_and(|targets| targets.split_whitespace().any(|target| target == "install"))
    };
    makefile(files, directory).is_some_and(|path| files.text(&path).lines().any(is_rule))
}

fn inside(directory: &TreePath, name: &str) -> String {
    if directory.is_root() { name.to_owned() } else { format!("{}/{name}", directory.as_str()) }
}
