//! `ccache = true`: running a build's compilers through ccache, so that a hit is always right.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::sync::Arc;

use super::script::{MAIN, runnable};
use super::setup::JobSetup;
use super::{ExecError, SLICE_COMMAND, slice};
use crate::action::{Action, BuildTask, Task, key_of};
use crate::digest::Key;
use crate::recipe::Command;
use crate::report::count;
use crate::sandbox::{Job, Mount};
use crate::store::{self, Store};
use crate::tree::TreePath;

/// Beside the scripts. It prepares ccache, and then runs the script that it is given.
const LAUNCHER: &str = if cfg!(windows) { "ccache.cmd" } else { "ccache.sh" };

/// In the build's directory: links, the compilers' identity and the log of hits.
const OWN: &str = "ccache";

/// A link named like a compiler makes ccache run the next one of that name on `PATH`. nvcc and hipcc
/// get none, because scripts find their toolkits by where they are. The cleanup counts the entries
/// that came from a cache, and applies the size limit.
const LAUNCH: &str = r#"links=${0%/*}/ccache/bin
program=$(type -P ccache) || exit 127
for name in $1; do
  if type -P "$name" >/dev/null; then ln -s "$program" "$links/$name"; fi
done
ln -s "$program" "$links/ccache"
ccache --cleanup >/dev/null
exec bash -euo pipefail "$2"
"#;
/// Links take a privilege on Windows, so only CMake's builds go through ccache there.
const LAUNCH_BY_CMD: &str = r"ccache --cleanup >nul
echo found>..\ccache\bin\ccache
call ..\script.cmd";
const LINKED_COMPILERS: &str = "cc c++ gcc g++ clang clang++";

const CMAKE_PROBES: [&str; 3] = ["CMakeFiles/CMakeScratch/", "CMakeFiles/CMakeTmp/", "CompilerABI."];

/// ccache can skip the preprocessor by checking the headers that a file read last time, and so misses
/// a new header that would now be found first. It hashes this variable for that shortcut alone. With
/// the action's key in it, only the same action takes the shortcut, and any other still hits by the
/// preprocessor's output. Only Objective-C++ compilers read it.
const SCOPE_OF_SHORTCUT: &str = "OBJCPLUS_INCLUDE_PATH";

/// Whether a job's compilers find the very headers that they do in a clean, whole build of its action.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Headers {
    AsInWholeBuild,
    /// It neither takes the shortcut nor leaves one.
    MayDiffer,
}

/// What the recipe's `env` sets stays as it is.
pub(super) fn set_up(
    store: &Store,
    setup: &mut JobSetup,
    action: &Action,
    cache: Option<PathBuf>,
    headers: Headers,
) -> Result<(), ExecError> {
    let (own, inside) = (setup.directory.join(OWN), format!("{}/{OWN}", setup.inside));
    fs_err::create_dir_all(&own)?;
    fs_err::write(own.join("compilers"), compilers_identity(store, action)?.to_string())?;
    let mut entries = format!("{inside}/entries");
    match cache {
        Some(cache) if setup.sandbox.is_none() => entries = cache.to_string_lossy().into_owned(),
        Some(cache) => setup.mount(Mount::Writable { from: cache, to: entries.clone().into() }),
        None => {}
    }
    let mut settings = vec![
        ("CCACHE_DIR", entries),
        ("CCACHE_CONFIGPATH", format!("{inside}/ccache.conf")),
        ("CCACHE_TEMPDIR", format!("{inside}/tmp")),
        ("CCACHE_STATSLOG", format!("{inside}/log")),
        ("CCACHE_COMPILERCHECK", "content".to_owned()),
        ("CCACHE_EXTRAFILES", format!("{inside}/compilers")),
        // Sources were copied a moment ago, and nobody is editing them.
        ("CCACHE_SLOPPINESS", "include_file_ctime,include_file_mtime".to_owned()),
    ];
    if setup.sandbox.is_none() {
        // The directory's name then changes with the sources.
        settings.extend([("CCACHE_BASEDIR", setup.inside.clone()), ("CCACHE_NOHASHDIR", "1".to_owned())]);
    }
    if headers == Headers::MayDiffer {
        settings.push(("CCACHE_NODIRECT", "1".to_owned()));
    }
    let launchers = ["C", "CXX", "CUDA", "HIP"].map(|language| format!("CMAKE_{language}_COMPILER_LAUNCHER"));
    let launchers = launchers.into_iter().map(|name| (name, "ccache".to_owned()));
    for (name, value) in settings.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(launchers) {
        setup.env.entry(name).or_insert(value);
    }
    let scope =
        setup.env.remove(SCOPE_OF_SHORTCUT).into_iter().chain([format!("/forge/{}", key_up_to_install(action))]);
    setup
        .env
        .insert(SCOPE_OF_SHORTCUT.to_owned(), scope.collect::<Vec<_>>().join(if cfg!(windows) { ";" } else { ":" }));
    if cfg!(unix) {
        setup.env.entry("PATH".to_owned()).and_modify(|path| *path = format!("{inside}/bin:{path}"));
    }
    Ok(())
}

/// `cmake.after` cannot change what was compiled before it, and bash runs it with the shortcut off.
fn key_up_to_install(action: &Action) -> Key {
    let mut action = action.clone();
    if let Task::Build(BuildTask { command: Command::CMake(cmake), .. }) = &mut Arc::make_mut(&mut action.declared).task
        && cfg!(unix)
    {
        cmake.after = None;
    }
    action.key()
}

/// Stands for what lies behind a compiler's driver, such as `cc1plus`, `as`, `ptxas` and their
/// libraries. ccache hashes the driver itself: its usual test, by size and mtime, is blind where all
/// mtimes are one.
fn compilers_identity(store: &Store, action: &Action) -> Result<Key, ExecError> {
    let is_program = |path: &TreePath| path.parent_str().split('/').any(|name| name == "bin" || name == "libexec");
    let mut trees = BTreeSet::new();
    for members in [&action.inputs.tools, &action.inputs.needs] {
        for member in members {
            if store.require(member.tree)?.files().any(|(path, _)| is_program(path)) {
                trees.extend(member.all_needs(members).into_iter().map(|need| members[need].tree).chain([member.tree]));
            }
        }
    }
    let base = action.inputs.base.as_ref().map(|base| base.tree);
    Ok(key_of("compilers", &(&action.declared.host, base, trees)))
}

/// Runs the build's script with ccache. CMake has launchers, and needs no links.
pub(super) fn job(setup: &JobSetup, command: &Command) -> Result<Job, ExecError> {
    let own = setup.directory.join(OWN);
    store::optional(fs_err::remove_file(own.join("log")))?;
    store::remove_all(&own.join("bin"))?;
    fs_err::create_dir(own.join("bin"))?;
    if cfg!(windows) {
        fs_err::write(setup.directory.join(LAUNCHER), runnable(LAUNCH_BY_CMD))?;
        return Ok(setup.script_job(LAUNCHER));
    }
    fs_err::write(setup.directory.join(LAUNCHER), format!("{}export -f {SLICE_COMMAND}\n{LAUNCH}", slice::FUNCTION))?;
    let linked = if matches!(command, Command::Script(_)) { LINKED_COMPILERS } else { "" };
    let mut job = setup.script_job(LAUNCHER);
    job.args.extend([linked.into(), format!("{}/{MAIN}", setup.inside).into()]);
    Ok(job)
}

/// Whether that job found the program.
pub(super) fn was_found(setup: &JobSetup) -> bool {
    setup.directory.join(OWN).join("bin/ccache").symlink_metadata().is_ok()
}

/// The hits and misses of the job that has just run.
pub(super) fn counts(setup: &JobSetup) -> (usize, usize) {
    let log = fs_err::File::open(setup.directory.join(OWN).join("log"));
    log.map(|log| hits_and_misses(BufReader::new(log))).unwrap_or_default()
}

/// "3 hits, 1 miss".
pub(super) fn summary((hits, misses): (usize, usize)) -> String {
    format!("{}, {misses} {}", count(hits, "hit"), if misses == 1 { "miss" } else { "misses" })
}

/// The log has `# SOURCE` and then its counters. CMake's probes have random names and always miss,
/// so they are left out.
fn hits_and_misses(log: impl BufRead) -> (usize, usize) {
    let (mut hits, mut misses, mut is_probe) = (0, 0, false);
    for line in log.split(b'\n').map_while(Result::ok) {
        match &*String::from_utf8_lossy(&line) {
            source if source.starts_with('#') => is_probe = CMAKE_PROBES.iter().any(|sign| source.contains(sign)),
            _ if is_probe => {}
            "direct_cache_hit" | "preprocessed_cache_hit" => hits += 1,
            "cache_miss" => misses += 1,
            _ => {}
        }
    }
    (hits, misses)
}
