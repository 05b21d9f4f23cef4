//! How a source tree is built, told from the files at its top.

use std::collections::BTreeSet;

use super::cmake_project::CMakeProject;
use super::contents::{Files, is_plain};
use super::names::extension;
use super::packages::{self, Package};
use crate::report::{Message, message};
use crate::tree::{Links, Mode};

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

const CONFIGURE: &str = r#"./configure --prefix="$PREFIX"
make -j"$JOBS"
make install
"#;
const MESON: &str = r#"meson setup "$BUILD" --prefix="$PREFIX" --libdir=lib --buildtype=release
meson compile -C "$BUILD" -j "$JOBS"
meson install -C "$BUILD"
"#;
const MAKE: &str = r#"make -j"$JOBS" PREFIX="$PREFIX" prefix="$PREFIX"
"#;
const MAKE_INSTALL: &str = r#"make install PREFIX="$PREFIX" prefix="$PREFIX"
"#;

/// A recipe's `[build]`.
pub(super) struct Build {
    pub tools: Vec<&'static str>,
    pub command: Command,
}

pub(super) enum Command {
    CMake { dir: &'static str, options_off: BTreeSet<String> },
    Script(String),
}

#[derive(Default)]
pub(super) struct Plan {
    pub build: Option<Build>,
    /// Those that the build is expected to install.
    pub packages: Vec<Package>,
    pub warning: Option<Message>,
}

/// `None` for files that need no build. An SDK may have a build file for its samples.
pub(super) fn recognise(files: &Files, recipe: &str) -> Option<Plan> {
    if is_prebuilt(files) {
        return None;
    }
    let mut plan = with_cmake(files, recipe)
        .or_else(|| with_other_system(files, recipe))
        .or_else(|| with_script(files, recipe))?;
    plan.build.iter_mut().for_each(|build| build.tools.retain(|tool| *tool != recipe));
    if plan.packages.is_empty() && plan.build.is_some() {
        let names = files.own().filter_map(|path| path.file_name().strip_suffix(".pc.in"));
        let names = names.filter(|name| is_plain(name) && !name.ends_with("-uninstalled"));
        plan.packages = names.map(|name| Package::of_pkg_config(name, None)).collect();
    }
    Some(Plan { packages: packages::ranked(plan.packages, recipe), ..plan })
}

/// A source may carry some system's binaries deep inside it, but then has no finished package.
fn is_prebuilt(files: &Files) -> bool {
    let has_package = files.own().any(|path| packages::configured_by(path.file_name()).is_some());
    let is_library = |name| matches!(extension(name).as_deref(), Some("so" | "a" | "lib" | "dll"));
    let mut libraries = files.own().filter(|path| is_library(path.file_name()));
    libraries.any(|path| has_package || matches!(path.names().next(), Some("lib" | "lib64" | "bin")))
}

fn with_cmake(files: &Files, recipe: &str) -> Option<Plan> {
    let lists = |dir: &str| format!("{dir}/CMakeLists.txt").trim_start_matches('/').to_owned();
    let is_top = |dir: &&str| match *dir {
        "" => files.has(&lists(dir)),
        _ => files.calls(&lists(dir)).iter().any(|call| call.name == "project"),
    };
    let dir = CMAKE_DIRECTORIES.into_iter().find(is_top)?;
    let project = CMakeProject::read(files, &lists(dir));
    Some(Plan {
        packages: project.packages(),
        warning: (!project.installs).then(|| installs_nothing(recipe, "`after` in [build.cmake]")),
        build: Some(Build {
            tools: vec!["cmake", "ninja"],
            command: Command::CMake { dir, options_off: project.extras },
        }),
    })
}

/// Such a project's `configure` or Makefile is usually a convenience, unless it can install.
fn with_other_system(files: &Files, recipe: &str) -> Option<Plan> {
    let is_native = ["configure.ac", "Makefile.in", "meson.build"].iter().any(|name| files.has(name));
    let (_, system) = OTHERS.iter().find(|(file, _)| files.has(file) && !is_native && !make_installs(files))?;
    let warning = message!("`{recipe}` is built with {system}, so its recipe only brings the sources")
        .hint(format!("give recipes/{recipe}.toml a [build] whose `script` installs into $PREFIX"));
    Some(Plan { warning: Some(warning), ..Plan::default() })
}

fn makefile(files: &Files) -> Option<&'static str> {
    ["GNUmakefile", "makefile", "Makefile"].into_iter().find(|name| files.has(name))
}

fn make_installs(files: &Files) -> bool {
    let is_rule = |line: &str| {
        let targets = line.split_once(':').filter(|_| !line.starts_with(['\t', '#'])).map(|(targets, _)| targets);
        targets.is_some_and(|targets| targets.split_whitespace().any(|target| target == "install"))
    };
    makefile(files).is_some_and(|name| files.text(name).lines().any(is_rule))
}

fn with_script(files: &Files, recipe: &str) -> Option<Plan> {
    let needs = |programs: &str| {
        Some(
            message!("the build of `{recipe}` needs {programs} on this machine")
                .hint("or give its [build] a `base`, and list them in `apt`"),
        )
    };
    let configure = files.tree.follow_file("configure", Links::Contained);
    let (tools, script, warning) = if let Some(configure) = configure {
        // A zip may have lost the bit.
        let chmod = if configure.mode == Mode::Executable { "" } else { "chmod +x configure\n" };
        (vec![], format!("{chmod}{CONFIGURE}"), None)
    } else if files.has("meson.build") {
        (vec!["ninja"], MESON.to_owned(), needs("meson"))
    } else if files.has("configure.ac") {
        (vec![], format!("autoreconf --install\n{CONFIGURE}"), needs("autoconf, automake and libtool"))
    } else if make_installs(files) {
        (vec![], format!("{MAKE}{MAKE_INSTALL}"), None)
    } else {
        makefile(files)?;
        (vec![], MAKE.to_owned(), Some(installs_nothing(recipe, "the end of its `script`")))
    };
    let for_sh = cfg!(windows).then(|| {
        message!("the script of `{recipe}` is written for sh, and on Windows cmd runs it")
            .hint(format!("rewrite `script` in recipes/{recipe}.toml, or build on Linux with --platform"))
    });
    let warning = for_sh.or(warning);
    Some(Plan { build: Some(Build { tools, command: Command::Script(script) }), packages: Vec::new(), warning })
}

fn installs_nothing(recipe: &str, place: &str) -> Message {
    message!("`{recipe}` has no rule to install anything, so its prefix will be empty")
        .hint(format!("in recipes/{recipe}.toml, copy what you need to $PREFIX with {place}"))
}
