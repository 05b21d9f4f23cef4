//! The CMake toolchain file, for builds and for a prefix's users alike.

use super::{Exports, compiler, cross, profile, search};
use crate::platform::{Os, Platform};
use crate::relocate::PREFIX;

/// How the file finds its prefix.
#[derive(Clone, Copy)]
pub enum Location<'a> {
    /// It is `forge/toolchain.cmake` in the prefix, and moves with it.
    InPrefix,
    /// It is for a build that installs into the prefix at this path.
    Building(&'a str),
    /// It is for a test or a shell that uses the prefix at this path.
    Using(&'a str),
}

/// CMake reads a toolchain file several times in one run, so nothing here may add up.
const FUNCTIONS: &str = r#"
function(forge_prepend name)
  set(items ${ARGN} ${${name}})
  list(REMOVE_DUPLICATES items)
  set(${name} "${items}" PARENT_SCOPE)
endfunction()

# What was given with -D comes first.
function(forge_append name)
  forge_prepend(${name} ${${name}} ${ARGN})
  set(${name} "${${name}}" PARENT_SCOPE)
endfunction()

function(forge_prepend_env name)
  file(TO_CMAKE_PATH "$ENV{${name}}" paths)
  forge_prepend(paths ${ARGN})
  if(NOT CMAKE_HOST_WIN32)
    string(REPLACE ";" ":" paths "${paths}")
  endif()
  set(ENV{${name}} "${paths}")
endfunction()

# A value given with -D stays; one that an earlier prefix exported is replaced.
function(forge_export name value)
  if(NOT DEFINED CACHE{${name}} OR "$CACHE{${name}}" STREQUAL "$CACHE{FORGE_EXPORTED_${name}}")
    set(${name} "${value}" CACHE STRING "Exported by a recipe" FORCE)
  endif()
  set(FORGE_EXPORTED_${name} "${value}" CACHE INTERNAL "")
endfunction()
"#;

/// Unlike a RUNPATH, an RPATH also serves the libraries that a program's libraries need.
const INHERITED_RUN_PATHS: &str = r#"foreach(kind EXE SHARED MODULE)
  if(NOT CMAKE_${kind}_LINKER_FLAGS_INIT MATCHES "-new-dtags")
    string(APPEND CMAKE_${kind}_LINKER_FLAGS_INIT " -Wl,--disable-new-dtags")
  endif()
endforeach()"#;

pub fn toolchain_file(exports: &Exports, platform: Platform, location: Location) -> String {
    let mut lines = vec!["# Written by forge: points CMake at the prefix.".to_owned()];
    lines.push(match location {
        Location::InPrefix => {
            r#"get_filename_component(FORGE_PREFIX "${CMAKE_CURRENT_LIST_DIR}" DIRECTORY)"#.to_owned()
        }
        Location::Building(prefix) | Location::Using(prefix) => format!("set(FORGE_PREFIX \"{}\")", escaped(prefix)),
    });
    lines.push(FUNCTIONS.to_owned());
    lines.extend((!matches!(location, Location::Building(_))).then(|| profile::guard(exports)));
    if let Location::Building(_) = location {
        lines.push(r#"set(CMAKE_INSTALL_PREFIX "${FORGE_PREFIX}" CACHE PATH "")"#.to_owned());
        lines.push(r#"set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "")"#.to_owned());
        // Or the length of the build's directory decides the room that binaries keep for a run path.
        lines.push(r#"set(CMAKE_BUILD_RPATH_USE_ORIGIN ON CACHE BOOL "")"#.to_owned());
    }
    let names_compiler = |name: &str| exports.compiler.is_some() && compiler::VARIABLES.contains(&name);
    let variables = exports.env.iter().filter(|(name, _)| !names_compiler(name));
    lines.extend(variables.map(|(name, value)| format!("set(ENV{{{name}}} {})", quoted(value))));
    let search_paths = exports.prepend.iter().filter(|(_, paths)| !paths.is_empty());
    lines.extend(search_paths.map(|(name, paths)| match name.as_str() {
        "CMAKE_PREFIX_PATH" | "CMAKE_MODULE_PATH" => format!("forge_append({name} {})", list(paths)),
        _ => format!("forge_prepend_env({name} {})", list(&compiler::unless_chosen(exports, location, paths))),
    }));
    lines.extend(exports.cmake.iter().map(|(name, value)| format!("forge_export({name} {})", quoted(value))));
    lines.extend(exports.toolchain.iter().map(|path| format!("include({})", quoted(path))));
    lines.extend(cross::for_cmake(exports, platform, location));
    lines.extend(compiler::for_cmake(exports, location));
    lines.push(search::for_cmake(exports, location));
    lines.extend(profile::for_cmake(exports, platform, location));
    if platform.os == Os::Linux {
        lines.push(format!("forge_append(CMAKE_BUILD_RPATH {})", list(&exports.libraries)));
        lines.push(format!("forge_append(CMAKE_INSTALL_RPATH {})", list(&exports.libraries)));
        lines.push(INHERITED_RUN_PATHS.to_owned());
    }
    lines.join("\n") + "\n"
}

/// CMake arguments, one for each of `paths`.
pub(super) fn list(paths: &[String]) -> String {
    paths.iter().map(|path| quoted(path)).collect::<Vec<_>>().join(" ")
}

/// One CMake argument that means exactly `text`, but for its mentions of the prefix.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", text.split(PREFIX).map(escaped).collect::<Vec<_>>().join("${FORGE_PREFIX}"))
}

fn escaped(text: &str) -> String {
    let escape = |c| match c {
        '\\' | '"' | '$' | '@' => format!("\\{c}"),
        '\n' => r"\n".to_owned(),
        '\r' => r"\r".to_owned(),
        _ => c.to_string(),
    };
    text.chars().map(escape).collect()
}
