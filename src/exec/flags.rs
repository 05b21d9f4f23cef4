//! The flags that a job must keep whatever its recipe sets: its profile's, and forge's own for the linker.
//!
//! They are added to the recipe's variables. A script or a Makefile can replace or ignore those, so a script
//! also gets wrappers for its compilers, which add what a command lacks.

use std::collections::BTreeMap;

use super::quote;
use super::setup::JobSetup;
use crate::action::Declaration;
use crate::assembly::Exports;
use crate::platform::Os;
use crate::recipe::BuildType;
use crate::store;

/// In the job's directory. Its `bin` has a wrapper for each compiler.
const WRAPPERS: &str = "wrappers";

/// The wrapper of `$real`, which lies in `$own`.
const WRAPPER: &str = r#"
while case $PATH in *"$own":*) ;; *) false ;; esac; do PATH=${PATH%%"$own":*}${PATH#*"$own":}; done
has_output= only_compiles=
for word; do
  case $word in
    -c | -S | -E | -M | -MM | -fsyntax-only | *.gch | *.pch | -r | -nostdlib | -static-pie) only_compiles=1 ;;
    -o*) has_output=1 ;;
  esac
done
if [ -z "$has_output" ] || [ -n "$only_compiles" ]; then link= run_paths=; fi
case " $* " in *" $compile "*-O*) set -- "$@" $compile ;; *" $compile "*) ;; *) set -- "$@" $compile ;; esac
case " $* " in *" $link "*) ;; *) set -- "$@" $link ;; esac
case " $* " in *" $run_paths "*) ;; *) set -- $run_paths "$@" ;; esac
exec "$real" "$@"
"#;

/// Wraps only the compilers that the job has, or a `configure` would choose one that is not there.
const ACTIVATE: &str = r#"forge_wrap() {
  local name own=${BASH_SOURCE%/*}/bin
  for name in "${@:2}"; do
    if [[ $name != */* ]] && type -P "$name" >/dev/null; then
      printf '#!/bin/sh\nreal=%q own=%q %s\n' "$name" "$own" "$(<"$own/../$1")" >"$own/$name"
      chmod +x "$own/$name"
    fi
  done
}
@CALLS@
unset -f forge_wrap
PATH=${BASH_SOURCE%/*}/bin:$PATH
"#;

/// What the job's wrappers add.
#[derive(Clone, Default)]
pub(super) struct Kept {
    /// The profile's, by variable.
    of_profile: BTreeMap<String, String>,
    /// forge's own `LDFLAGS`.
    own: Option<String>,
    is_cross: bool,
}

/// Completes variables in which the recipe has had its word. `own` is forge's `LDFLAGS`.
pub(super) fn keep(
    setup: &mut JobSetup,
    exports: &Exports,
    declared: &Declaration,
    of_profile: BTreeMap<String, String>,
    own: Option<String>,
) {
    let (env, build_type) = (&mut setup.env, BuildType::of(declared.profile.as_deref()));
    // An empty value is how a recipe goes without them.
    let own = own.filter(|_| env.get("LDFLAGS").is_none_or(|given| !given.is_empty()));
    if let Some(own) = &own {
        let flags = env.entry("LDFLAGS".to_owned()).or_insert_with(|| own.clone());
        if !flags.contains(own) {
            *flags = format!("{own} {flags}");
        }
    }
    // autoconf and Makefiles optimise only while these are unset.
    let needs_level = exports.has_gnu_compilers(declared.platform)
        && declared.profile.as_ref().is_some_and(|flags| flags.build_type.is_none());
    for (name, added) in &of_profile {
        let usual = (needs_level && ["CFLAGS", "CXXFLAGS"].contains(&name.as_str())).then(|| "-O2".to_owned());
        let before = env.remove(name).or(usual).filter(|flags| !flags.is_empty());
        env.insert(name.clone(), before.map_or_else(|| added.clone(), |before| format!("{before} {added}")));
    }
    let mut settings = vec![("FORGE_BUILD_TYPE", build_type.name()), ("MESON_BUILD_TYPE", build_type.name_in_meson())];
    // `cl` reads this before its command line, and would otherwise choose a runtime that is not for debugging.
    settings.extend((declared.platform.os == Os::Windows && build_type == BuildType::Debug).then_some(("CL", "-MDd")));
    for (name, value) in settings {
        env.entry(name.to_owned()).or_insert_with(|| value.to_owned());
    }
    setup.kept = Kept { of_profile, own, is_cross: declared.platform != declared.build_platform };
}

/// Gives a recipe's `script` its wrappers, if it could lose a flag. Its lines keep their numbers.
pub(super) fn with_wrappers(setup: &JobSetup, script: &str) -> std::io::Result<String> {
    let Kept { of_profile, own, is_cross } = &setup.kept;
    let own = own.as_deref().filter(|_| script.contains("LDFLAGS="));
    if cfg!(windows) || (of_profile.is_empty() && own.is_none()) {
        return Ok(script.to_owned());
    }
    let directory = setup.directory.join(WRAPPERS);
    store::remove_all(&directory)?;
    fs_err::create_dir_all(directory.join("bin"))?;
    let added = |variable: &str| quote(of_profile.get(variable).map_or("", String::as_str));
    let mut calls = String::new();
    for (variable, flags, usual) in [("CC", "CFLAGS", "cc gcc clang"), ("CXX", "CXXFLAGS", "c++ g++ clang++")] {
        let (compile, link, own) = (added(flags), added("LDFLAGS"), quote(own.unwrap_or_default()));
        fs_err::write(directory.join(variable), format!("compile={compile} link={link} run_paths={own}{WRAPPER}"))?;
        let named = setup.env.get(variable).and_then(|command| compiler_in(command)).map(quote);
        // In a cross build, the usual names compile the programs that the build itself runs.
        let usual = if *is_cross { "" } else { usual };
        calls += &format!("forge_wrap {variable} {usual} {}\n", named.unwrap_or_default());
    }
    fs_err::write(directory.join("activate"), ACTIVATE.replace("@CALLS@\n", &calls))?;
    Ok(format!("source {}; {script}", quote(&format!("{}/{WRAPPERS}/activate", setup.inside))))
}

/// `gcc` in `ccache gcc -m32`.
fn compiler_in(command: &str) -> Option<&str> {
    command.split_whitespace().find(|word| !word.ends_with("ccache") && !word.ends_with("distcc"))
}
