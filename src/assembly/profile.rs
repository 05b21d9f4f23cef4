//! A profile, as CMake and the variables of other build systems get it, in jobs and in a user's project.

use std::collections::BTreeMap;

use super::Exports;
use super::toolchain::Location;
use crate::platform::{Os, Platform};
use crate::recipe::{BuildType, ProfileFlags, RELEASE};

/// CMake goes on reading a build directory's first toolchain file, whichever it is given later, and
/// its cache keeps the build type and the packages that it found.
const GUARD: &str = r#"function(forge_check_directory profile)
  get_property(is_trial GLOBAL PROPERTY IN_TRY_COMPILE)
  get_property(is_checked GLOBAL PROPERTY FORGE_DIRECTORY_IS_CHECKED)
  if(is_trial OR is_checked)
    return()
  endif()
  # A project may include another prefix's file after this one.
  set_property(GLOBAL PROPERTY FORGE_DIRECTORY_IS_CHECKED TRUE)
  set(way_out "Use another build directory, or configure this one with --fresh.")
  get_filename_component(own "${FORGE_PREFIX}/forge" REALPATH)
  foreach(base IN ITEMS "${CMAKE_BINARY_DIR}" "${CMAKE_SOURCE_DIR}")
    get_filename_component(given "$CACHE{CMAKE_TOOLCHAIN_FILE}" REALPATH BASE_DIR "${base}")
    get_filename_component(given "${given}" DIRECTORY)
    if("$CACHE{CMAKE_TOOLCHAIN_FILE}" MATCHES "toolchain.cmake$" AND EXISTS "${given}/prefix.json")
      if(NOT given STREQUAL own)
        message(FATAL_ERROR "forge: this build directory keeps the prefix ${FORGE_PREFIX}. ${way_out}")
      endif()
      break()
    endif()
  endforeach()
  if(DEFINED CACHE{FORGE_CONFIGURED_IN} AND NOT "$CACHE{FORGE_CONFIGURED_IN}" STREQUAL "${profile}")
    message(FATAL_ERROR "forge: this build directory keeps the profile $CACHE{FORGE_CONFIGURED_IN}. ${way_out}")
  endif()
  set(FORGE_CONFIGURED_IN "${profile}" CACHE INTERNAL "")
endfunction()"#;

/// The flags are options of the directory, and not `CMAKE_<LANG>_FLAGS`. So they are never cached, they
/// come after the build type's, and they survive a project that sets those variables.
const ON_LANGUAGE: &str = r#"function(forge_apply_profile variable access)
  if(NOT access MATCHES "^MODIFIED")
    return()
  endif()
@BODY@
endfunction()

# For a target whose options the project has replaced.
function(forge_restore_profile directory)
  get_property(targets DIRECTORY "${directory}" PROPERTY BUILDSYSTEM_TARGETS)
  get_property(children DIRECTORY "${directory}" PROPERTY SUBDIRECTORIES)
  foreach(target IN LISTS targets)
    get_property(type TARGET ${target} PROPERTY TYPE)
    if(type MATCHES "^(EXECUTABLE|(STATIC|SHARED|MODULE|OBJECT)_LIBRARY)$")
      set_property(TARGET ${target} APPEND PROPERTY COMPILE_OPTIONS @OPTIONS@)
    endif()
  endforeach()
  list(REMOVE_ITEM children "${directory}")
  foreach(child IN LISTS children)
    forge_restore_profile("${child}")
  endforeach()
endfunction()

get_property(FORGE_HAS_PROFILE GLOBAL PROPERTY FORGE_HAS_PROFILE)
if(NOT FORGE_HAS_PROFILE)
  set_property(GLOBAL PROPERTY FORGE_HAS_PROFILE TRUE)
  foreach(language C CXX CUDA HIP)
    variable_watch(CMAKE_${language}_INFORMATION_LOADED forge_apply_profile)
  endforeach()
  if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.19 AND NOT CMAKE_SCRIPT_MODE_FILE)
    cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL forge_restore_profile "${CMAKE_SOURCE_DIR}")
  endif()
endif()"#;

/// Each configuration of a project must use the runtime that the prefix was built with, and the libraries that go with it.
const MSVC_RUNTIME: &str = r#"  if(MSVC OR CMAKE_C_SIMULATE_ID MATCHES "MSVC" OR CMAKE_CXX_SIMULATE_ID MATCHES "MSVC")
    if(NOT DEFINED CMAKE_MSVC_RUNTIME_LIBRARY)
      set(CMAKE_MSVC_RUNTIME_LIBRARY MultiThreaded@DEBUG@DLL PARENT_SCOPE)
    elseif(@IS_JOB@ AND CMAKE_MSVC_RUNTIME_LIBRARY MATCHES "^MultiThreaded(Debug)?(DLL)?$")
      set(CMAKE_MSVC_RUNTIME_LIBRARY MultiThreaded@DEBUG@${CMAKE_MATCH_2} PARENT_SCOPE)
    endif()
    foreach(type DEBUG RELEASE RELWITHDEBINFO MINSIZEREL)
      if(NOT DEFINED CMAKE_MAP_IMPORTED_CONFIG_${type})
        set(CMAKE_MAP_IMPORTED_CONFIG_${type} "@ORDER@;NoConfig;None;" PARENT_SCOPE)
      endif()
    endforeach()
  endif()"#;

/// A user's own build type stays, and a recipe's does not.
const BUILD_TYPE: &str = r#"get_property(FORGE_IS_TRIAL GLOBAL PROPERTY IN_TRY_COMPILE)
get_property(FORGE_IS_MULTI_CONFIG GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
if(FORGE_IS_TRIAL)
elseif(NOT FORGE_IS_MULTI_CONFIG AND (@IS_JOB@ OR NOT CMAKE_BUILD_TYPE))
  set(CMAKE_BUILD_TYPE @TYPE@ CACHE STRING "From forge's profile" FORCE)
elseif(CMAKE_GENERATOR MATCHES "Ninja Multi" AND ";${CMAKE_CONFIGURATION_TYPES};" MATCHES ";@TYPE@;")
  set(CMAKE_DEFAULT_BUILD_TYPE @TYPE@ CACHE STRING "From forge's profile")
endif()"#;

/// Nor does one that a recipe's `CMakeLists.txt` sets, as a variable or in the cache.
const HELD_BUILD_TYPE: &str = r#"function(forge_hold_build_type variable access value)
  string(TOLOWER "${value}" value)
  string(TOLOWER @TYPE@ wanted)
  if(access MATCHES "^MODIFIED" AND NOT value STREQUAL wanted)
    set(CMAKE_BUILD_TYPE @TYPE@ PARENT_SCOPE)
  endif()
endfunction()
get_property(FORGE_HAS_PROFILE GLOBAL PROPERTY FORGE_HAS_PROFILE)
if(NOT (FORGE_HAS_PROFILE OR FORGE_IS_TRIAL OR FORGE_IS_MULTI_CONFIG OR CMAKE_SCRIPT_MODE_FILE))
  variable_watch(CMAKE_BUILD_TYPE forge_hold_build_type)
  if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.19)
    cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL set CMAKE_BUILD_TYPE @TYPE@ CACHE STRING "From forge's profile" FORCE)
  endif()
endif()"#;

/// After `forge env`, CMake would cache the profile's flags, and so would `follow.cmake`. Both would keep them
/// when the profile is edited.
const WITHOUT_ADDED: &str = r#"string(REPLACE " @FLAGS@ " " " FORGE_REST " $ENV{@NAME@} ")
string(STRIP "${FORGE_REST}" FORGE_REST)
if(DEFINED FORGE_FIRST_@NAME@ AND "${FORGE_FIRST_@NAME@}" STREQUAL "$ENV{@NAME@}")
  set(FORGE_FIRST_@NAME@ "${FORGE_REST}" CACHE INTERNAL "")
endif()
set(ENV{@NAME@} "${FORGE_REST}")"#;

impl Exports {
    /// Whether the compilers are known to take gcc's flags.
    pub fn has_gnu_compilers(&self, platform: Platform) -> bool {
        platform.os != Os::Windows || (!cfg!(windows) && self.toolchain.is_none())
    }

    /// Makes these the exports of a prefix whose builds had `flags`.
    pub fn add_profile(&mut self, flags: ProfileFlags, platform: Platform) {
        let is_gnu = self.has_gnu_compilers(platform);
        let typed = Vec::from_iter(flags.build_type.filter(|_| is_gnu).map(|it| it.gnu_flags().to_owned()));
        let added = [
            ("CFLAGS", [&typed[..], &flags.cflags].concat()),
            ("CXXFLAGS", [&typed[..], &flags.cflags, &flags.cxxflags].concat()),
            ("CUDAFLAGS", flags.cudaflags.clone()),
            ("HIPFLAGS", flags.hipflags.clone()),
            // A sanitizer must be linked too, and not every Makefile links with CFLAGS.
            ("LDFLAGS", [if is_gnu { &flags.cflags[..] } else { &[] }, &flags.ldflags].concat()),
        ];
        let added = added.into_iter().filter(|(_, flags)| !flags.is_empty());
        self.added_flags = BTreeMap::from_iter(added.map(|(name, flags)| (name.to_owned(), flags.join(" "))));
        self.env.extend(flags.build_type.map(|it| ("CMAKE_BUILD_TYPE".to_owned(), it.name().to_owned())));
        self.profile_flags = Some(flags);
    }
}

/// For the start of a toolchain file that a person uses. A shell knows its profile by the flags alone.
pub(super) fn guard(exports: &Exports) -> String {
    let build_type = exports.profile_flags.as_ref().and_then(|flags| flags.build_type);
    let build_type = build_type.map(|it| format!(" ({})", it.name())).unwrap_or_default();
    let name = exports.profile.clone().or_else(|| exports.profile_flags.as_ref().map(ProfileFlags::joined));
    format!("{GUARD}\nforge_check_directory(\"{}{build_type}\")", name.as_deref().unwrap_or(RELEASE))
}

/// For the toolchain file.
pub(super) fn for_cmake(exports: &Exports, platform: Platform, location: Location) -> Option<String> {
    let flags = exports.profile_flags.as_ref()?;
    let is_job = !matches!(location, Location::InPrefix);
    let (mut lines, mut body) = (Vec::new(), options(flags));
    if let Some(build_type) = flags.build_type {
        let others = BuildType::ALL.into_iter().filter(|other| *other != build_type);
        let order = Vec::from_iter([build_type].into_iter().chain(others).map(BuildType::name)).join(";");
        let filled = |text: &str| {
            text.replace("@IS_JOB@", if is_job { "1" } else { "0" })
                .replace("@TYPE@", build_type.name())
                .replace("@ORDER@", &order)
                .replace("@DEBUG@", if build_type == BuildType::Debug { "Debug" } else { "" })
        };
        lines.push(filled(BUILD_TYPE));
        lines.extend(is_job.then(|| filled(HELD_BUILD_TYPE)));
        body.extend((platform.os == Os::Windows).then(|| filled(MSVC_RUNTIME)));
    }
    lines.push(ON_LANGUAGE.replace("@OPTIONS@", &compile_options(flags).join(" ")).replace("@BODY@", &body.join("\n")));
    let added = exports.added_flags.iter().filter(|_| !is_job);
    lines.extend(added.map(|(name, flags)| WITHOUT_ADDED.replace("@NAME@", name).replace("@FLAGS@", flags)));
    Some(lines.join("\n"))
}

/// CMake drops a repeated option, so `SHELL:` keeps each list whole, and makes adding it again harmless.
fn option(around: &str, flags: &[String]) -> Option<String> {
    let list = format!("SHELL:{}", flags.join(" ").replace(',', "$<COMMA>"));
    (!flags.is_empty()).then(|| format!("\"{}\"", around.replace('@', &list)))
}

fn compile_options(flags: &ProfileFlags) -> Vec<String> {
    let cxxflags = [&flags.cflags[..], &flags.cxxflags].concat();
    let compiled = [("C", &flags.cflags), ("CXX", &cxxflags), ("CUDA", &flags.cudaflags), ("HIP", &flags.hipflags)];
    let of_language = |(language, flags): (_, &Vec<_>)| option(&format!("$<$<COMPILE_LANGUAGE:{language}>:@>"), flags);
    compiled.into_iter().filter_map(of_language).collect()
}

fn options(flags: &ProfileFlags) -> Vec<String> {
    let add = |command: &str, around: &str, flags: &[String]| Some(format!("  {command}({})", option(around, flags)?));
    let mut lines = Vec::from_iter(compile_options(flags).iter().map(|it| format!("  add_compile_options({it})")));
    // MSVC's linker is not run through the compiler.
    lines.push("  if(NOT MSVC)".to_owned());
    lines.extend(add("  add_link_options", "$<HOST_LINK:@>", &flags.cflags));
    lines.extend(add("  add_link_options", "$<HOST_LINK:$<$<LINK_LANGUAGE:CXX,CUDA,HIP>:@>>", &flags.cxxflags));
    lines.push("  endif()".to_owned());
    lines.extend(add("add_link_options", "$<HOST_LINK:@>", &flags.ldflags));
    lines
}
