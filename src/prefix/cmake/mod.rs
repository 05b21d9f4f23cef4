//! What CMake reads in a project that is built outside forge, beyond the toolchain file that builds have too.

use std::path::{Path, PathBuf};

use super::{Members, Prefix};
use crate::action::{Member, key_of};
use crate::assembly::quoted;
use crate::platform::with_slashes;
use crate::report::{Reporter, listed, message};
use crate::tree::{Entry, Mode, Tree, TreePath};

pub(super) const MODULES: [(&str, &str); 2] =
    [("forge/follow.cmake", include_str!("follow.cmake")), ("forge/install.cmake", include_str!("install.cmake"))];

/// The last word of a name such as `x86_64-linux-gnu-gcc-14`.
const COMPILERS: &str = "amdclang amdclang++ as c++ cc cc1 cc1plus cicc cl clang clang++ flang g++ gcc gfortran hipcc \
    icpx icx ifx ispc ld lld nasm nvc nvc++ nvcc nvfortran nvlink ptxas zig";

/// The prefix's toolchain file and what that includes. Its ids tell `follow.cmake` how much a change reaches.
pub(super) fn files(
    toolchain: &str,
    results: &Members,
    members: &[Member],
    merged: &Tree,
) -> Vec<(&'static str, String)> {
    let mut compilers = std::collections::BTreeSet::new();
    for (place, (member, (_, outcome))) in members.iter().zip(results).enumerate() {
        let exports_one = member.export.compiler.is_some() || member.export.toolchain.is_some();
        if exports_one || outcome.tree.iter().any(|(path, entry)| is_compiler(path, entry)) {
            compilers.extend(member.all_needs(members).into_iter().chain([place]));
        }
    }
    let compilers = Vec::from_iter(compilers.into_iter().map(|place| members[place].tree));
    let headers = merged.iter().map(|(path, _)| path).filter(|path| path.names().any(|name| name == "include"));
    let libraries = merged.iter().filter(|(path, _)| is_library(path)).map(|(path, entry)| match entry {
        Entry::Symlink(target) => (path, None, Some(target)),
        _ => (path, entry.as_file().map(|file| file.id), None),
    });
    let ids = [
        ("COMPILERS", key_of("compilers", &(toolchain, compilers))),
        ("HEADERS", key_of("headers", &Vec::from_iter(headers))),
        ("LIBRARIES", key_of("libraries", &Vec::from_iter(libraries))),
    ];
    let mut text = String::from(r#"get_filename_component(FORGE_PREFIX "${CMAKE_CURRENT_LIST_DIR}" DIRECTORY)"#) + "\n";
    text.extend(ids.map(|(name, id)| format!("set(FORGE_{name}_ID {id})\n")));
    text.extend(MODULES.map(|(path, _)| format!("include(\"${{FORGE_PREFIX}}/{path}\")\n")));
    text += &format!("forge_follow()\n\n{toolchain}forge_check_system()\n");
    MODULES.map(|(path, text)| (path, text.to_owned())).into_iter().chain([(super::TOOLCHAIN, text)]).collect()
}

fn is_compiler(path: &TreePath, entry: &Entry) -> bool {
    let name = path.file_name();
    let can_run = entry.as_file().map_or(*entry != Entry::Directory, |it| it.mode == Mode::Executable);
    let mut words = name.trim_end_matches(".exe").rsplit('-');
    (can_run || name.ends_with(".exe"))
        && words
            .find(|word| !word.starts_with(char::is_numeric))
            .is_some_and(|word| COMPILERS.split(' ').any(|it| it == word))
}

fn is_library(path: &TreePath) -> bool {
    path.file_name().split('.').skip(1).any(|ending| ["so", "a", "lib", "o", "obj", "ld"].contains(&ending))
}

/// Sub-builds, such as ExternalProject's and check_language's, get the prefix as it is and do not run forge.
/// CMake 4.5 would take an earlier change of the variable for the user's, and delete the cache.
const FOR_SUB_BUILDS: &str = r#"get_property(FORGE_IS_TRIAL GLOBAL PROPERTY IN_TRY_COMPILE)
if(FORGE_IS_TRIAL)
  return()
endif()
function(forge_hand_down variable access)
  if(access MATCHES "^MODIFIED" AND CMAKE_TOOLCHAIN_FILE MATCHES "/forge\\.cmake$")
    set(CMAKE_TOOLCHAIN_FILE "${FORGE_SCRIPT}" PARENT_SCOPE)
  endif()
endfunction()
variable_watch(CMAKE_SYSTEM_SPECIFIC_INFORMATION_LOADED forge_hand_down)
"#;

/// What `forge.cmake` includes once forge has run. CMake runs again when one of `inputs` changes or appears.
pub fn script_for_build_directory(
    prefix: &Prefix,
    own_toolchain: Option<&Path>,
    inputs: &[PathBuf],
    reporter: &dyn Reporter,
) -> String {
    let text = |path: &Path| with_slashes(&path.to_string_lossy());
    let mut script = String::from("# Written by forge for this build directory.\n");
    if let Some(path) = own_toolchain {
        // If it cannot be read, CMake says so.
        let id = key_of("own toolchain", &(text(path), std::fs::read(path).unwrap_or_default()));
        script += &format!("set(FORGE_OWN_TOOLCHAIN_ID {id})\n");
    }
    for toolchain in own_toolchain.into_iter().chain([&*prefix.path().join(super::TOOLCHAIN)]) {
        script += &format!("include({})\n", quoted(&text(toolchain)));
    }
    script += FOR_SUB_BUILDS;
    let mut unwatched = Vec::new();
    for input in inputs {
        let path = text(input);
        // CMake's lists, or the files that it writes for Ninja and Make, cannot hold these.
        let is_odd = path.contains([';', '|', '"', '\\', '\n', '\r']) || path.contains("${");
        if is_odd || path.matches('[').count() != path.matches(']').count() {
            unwatched.push(path);
        } else if input.exists() {
            script += &format!("set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS {})\n", quoted(&path));
        } else if !input.is_symlink() {
            let pattern = path.replace('[', "[[]").replace('*', "[*]").replace('?', "[?]");
            script += &format!("file(GLOB FORGE_ABSENT CONFIGURE_DEPENDS {})\n", quoted(&pattern));
        }
    }
    if !unwatched.is_empty() {
        let warning = message!("CMake cannot watch {}", listed(unwatched));
        reporter.warn(&warning.hint("rename it, or configure again by hand after you change it"));
    }
    script
}
