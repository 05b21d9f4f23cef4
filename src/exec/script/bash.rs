//! Scripts for bash. A recipe's own are written out as they are.

use super::{MAIN, Until, arguments};
use crate::recipe::CMake;

/// Ninja takes tokens from 1.13. Older Makes, which its commands may start, stop at a jobserver
/// that is a FIFO, but pass over what follows `--`.
const BUILD_AND_INSTALL: &str = r#"
if declare -F forge_slice >/dev/null; then forge_slice "$BUILD"; fi
if [[ -f $BUILD/build.ninja && -p $scripts/jobs && $scripts != *[[:space:]]* && $(ninja --version) =~ ^(1\.(1[3-9]|[2-9][0-9])|[2-9]) ]]; then
  (unset CMAKE_BUILD_PARALLEL_LEVEL; MAKEFLAGS=" -- --jobserver-auth=fifo:$scripts/jobs" cmake --build "$BUILD")
else
  cmake --build "$BUILD" --parallel "$JOBS"
fi
cmake --install "$BUILD"
if declare -F forge_slice >/dev/null; then export CCACHE_NODIRECT=1; fi
source "$scripts/after.sh"
"#;

pub(super) fn for_cmake(cmake: &CMake, until: Until, localize: &dyn Fn(&str) -> String) -> Vec<(&'static str, String)> {
    let hooks = [("before.sh", &cmake.before), ("after.sh", &cmake.after)];
    let hooks = hooks.into_iter().map(|(name, script)| (name, script.clone().unwrap_or_default()));
    hooks.chain([(MAIN, cmake_script(cmake, until, localize))]).collect()
}

/// The hooks are sourced, so that what `before` exports reaches CMake. A [kept](crate::exec::kept) directory
/// may be configured already.
fn cmake_script(cmake: &CMake, until: Until, localize: &dyn Fn(&str) -> String) -> String {
    let arguments: String =
        arguments(cmake).map(|argument| format!(" \\\n  {}", quote(&localize(&argument)))).collect();
    let rest = if until == Until::Installed { BUILD_AND_INSTALL } else { "" };
    format!(
        r#"scripts=${{0%/*}}
source "$scripts/before.sh"
cd "$SRC"
if command -v ninja >/dev/null; then export CMAKE_GENERATOR=${{CMAKE_GENERATOR:-Ninja}}; fi
[[ -f $scripts/kept/configured ]] || cmake -S {} -B "$BUILD" -DCMAKE_TOOLCHAIN_FILE="$CMAKE_TOOLCHAIN_FILE" -DCMAKE_BUILD_TYPE=Release{arguments}
if [[ -d $scripts/kept ]]; then : >"$scripts/kept/configured"; fi
{rest}"#,
        quote(&localize(&cmake.dir)),
    )
}

/// One word of a POSIX shell that means exactly `text`.
pub fn quote(text: &str) -> String {
    // The quoter refuses only NUL, which no argument or variable can hold in any case.
    shlex::Quoter::new().allow_nul(true).quote(text).expect("NUL is allowed").into_owned()
}
