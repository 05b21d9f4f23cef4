//! The CMake toolchain file, for builds and for a prefix's users alike.

use super::Exports;
use crate::platform::{Arch, Os, Platform};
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

/// Decided when CMake runs, since a prefix may be copied to Windows. A user's own compilers stay.
const MINGW: &str = r#"if(NOT CMAKE_HOST_WIN32)
  set(CMAKE_SYSTEM_NAME Windows)
  set(CMAKE_SYSTEM_PROCESSOR @PROCESSOR@)
  function(forge_compiler language variable program)
    if(NOT DEFINED CMAKE_${language}_COMPILER AND NOT DEFINED ENV{${variable}})
      set(CMAKE_${language}_COMPILER @TRIPLE@-${program} PARENT_SCOPE)
    endif()
  endfunction()
  forge_compiler(C CC gcc)
  forge_compiler(CXX CXX g++)
  # This machine's own libraries and headers are of no use, and its programs are.
  forge_prepend(CMAKE_FIND_ROOT_PATH /usr/@TRIPLE@)
  foreach(kind LIBRARY INCLUDE PACKAGE)
    if(NOT DEFINED CMAKE_FIND_ROOT_PATH_MODE_${kind})
      set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
    endif()
  endforeach()
  set(ENV{PKG_CONFIG_LIBDIR} /usr/@TRIPLE@/lib/pkgconfig)
endif()"#;

/// What the names of MinGW's programs begin with.
fn mingw_triple(platform: Platform) -> String {
    format!("{}-w64-mingw32", platform.arch.name())
}

/// What the toolchain file tells CMake about MinGW, for scripts and Makefiles. It is nothing
/// unless the build is for Windows on another system, and no recipe exports a toolchain of its own.
pub fn mingw_variables(exports: &Exports, platform: Platform) -> Vec<(&'static str, String)> {
    if platform.os != Os::Windows || Platform::HOST.os == Os::Windows || exports.toolchain.is_some() {
        return Vec::new();
    }
    let triple = mingw_triple(platform);
    let programs = [("CC", "gcc"), ("CXX", "g++"), ("AR", "ar"), ("RANLIB", "ranlib"), ("STRIP", "strip")];
    let programs = programs.map(|(name, program)| (name, format!("{triple}-{program}")));
    programs.into_iter().chain([("PKG_CONFIG_LIBDIR", format!("/usr/{triple}/lib/pkgconfig"))]).collect()
}

pub fn toolchain_file(exports: &Exports, platform: Platform, location: Location) -> String {
    let list = |paths: &[String]| paths.iter().map(|path| quoted(path)).collect::<Vec<_>>().join(" ");
    let mut lines = vec!["# Written by forge: points CMake at the prefix.".to_owned()];
    lines.push(match location {
        Location::InPrefix => {
            r#"get_filename_component(FORGE_PREFIX "${CMAKE_CURRENT_LIST_DIR}" DIRECTORY)"#.to_owned()
        }
        Location::Building(prefix) | Location::Using(prefix) => format!("set(FORGE_PREFIX \"{}\")", escaped(prefix)),
    });
    lines.push(FUNCTIONS.to_owned());
    if let Location::Building(_) = location {
        lines.push(r#"set(CMAKE_INSTALL_PREFIX "${FORGE_PREFIX}" CACHE PATH "")"#.to_owned());
        lines.push(r#"set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "")"#.to_owned());
        // Or the length of the build's directory decides the room that binaries keep for a run path.
        lines.push(r#"set(CMAKE_BUILD_RPATH_USE_ORIGIN ON CACHE BOOL "")"#.to_owned());
    }
    lines.extend(exports.env.iter().map(|(name, value)| format!("set(ENV{{{name}}} {})", quoted(value))));
    let search_paths = exports.prepend.iter().filter(|(_, paths)| !paths.is_empty());
    lines.extend(search_paths.map(|(name, paths)| match name.as_str() {
        "CMAKE_PREFIX_PATH" | "CMAKE_MODULE_PATH" => format!("forge_prepend({name} {})", list(paths)),
        _ => format!("forge_prepend_env({name} {})", list(paths)),
    }));
    lines.extend(exports.cmake.iter().map(|(name, value)| format!("forge_export({name} {})", quoted(value))));
    lines.extend(exports.toolchain.iter().map(|path| format!("include({})", quoted(path))));
    if platform.os == Os::Windows && exports.toolchain.is_none() {
        let processor = if platform.arch == Arch::X86_64 { "AMD64" } else { "ARM64" };
        lines.push(MINGW.replace("@PROCESSOR@", processor).replace("@TRIPLE@", &mingw_triple(platform)));
    }
    if platform != Platform::HOST {
        lines.push(format!("forge_prepend(CMAKE_FIND_ROOT_PATH {})", quoted(PREFIX)));
    }
    if platform.os == Os::Linux {
        lines.push(format!("forge_prepend(CMAKE_BUILD_RPATH {})", list(&exports.libraries)));
        lines.push(format!("forge_prepend(CMAKE_INSTALL_RPATH {})", list(&exports.libraries)));
        lines.push(INHERITED_RUN_PATHS.to_owned());
    }
    lines.join("\n") + "\n"
}

/// One CMake argument that means exactly `text`, but for its mentions of the prefix.
fn quoted(text: &str) -> String {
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
