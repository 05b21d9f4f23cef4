//! `ccache = true`: a compiler cache for each recipe and platform, which outlives its builds.
//!
//! ```text
//! entries/     ccache's own directory, and all of this that a build sees
//! taken/TREE   an empty file for each copy from a cache whose entries are here already
//! ```
//!
//! A copy travels as a tree, under a record that each push replaces. Entries are named by what was
//! compiled, so copies merge, and one that is old, partial or lost costs only misses.

use std::io::{BufRead, BufReader, ErrorKind};
use std::path::{Path, PathBuf};

use super::ingredients::Ingredients;
use super::{BuildError, Builder, Scene, Stage, Step};
use crate::cache::Pushed;
use crate::digest::{Fields, Key, TreeId};
use crate::recipe::Command;
use crate::report::{count, describe};
use crate::sandbox::Mount;
use crate::store::{self, Lock, Record, Sharing, StepKind, StoreError, StoredTree};
use crate::tree::{Mode, Tree, TreePath};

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

/// A recipe's compiler cache, kept from `gc` while this lives.
pub(super) struct CompilerCache {
    key: Key,
    directory: PathBuf,
    _lock: Lock,
}

impl CompilerCache {
    fn entries(&self) -> PathBuf {
        self.directory.join("entries")
    }

    fn mark_of(&self, tree: TreeId) -> PathBuf {
        self.directory.join("taken").join(tree.to_string())
    }
}

impl Builder {
    pub(super) fn open_compiler_cache(&self, step: &Step) -> Result<CompilerCache, BuildError> {
        let key = Fields::default().with("name", step.name()).with("platform", step.platform).key("compiler cache");
        let (directory, lock) = self.store().compiler_cache(key)?;
        for name in ["entries", "taken"] {
            fs_err::create_dir_all(directory.join(name))?;
        }
        Ok(CompilerCache { key, directory, _lock: lock })
    }

    /// Adds the entries of each trusted signer's latest copy.
    pub(super) fn fetch_compiler_cache(&self, step: &Step, cache: &CompilerCache) -> Result<(), BuildError> {
        let records = self.ask_caches(cache.key, step.host_bound);
        for record in records.iter().filter(|record| !cache.mark_of(record.tree).exists()) {
            let Some(tree) = self.services.caches.restore(self.store(), record.tree, &label(step))? else { continue };
            let (entries, scratch) = (cache.entries(), self.store().scratch()?);
            self.store().place(&tree, scratch.path(), Sharing::WritableCopies, &|_| false)?;
            for (path, _) in tree.files().filter(|(path, _)| is_entry(path) && !entries.join(path.as_str()).exists()) {
                fs_err::create_dir_all(entries.join(path.parent_str()))?;
                fs_err::rename(scratch.path().join(path.as_str()), entries.join(path.as_str()))?;
            }
            fs_err::write(cache.mark_of(record.tree), "")?;
        }
        Ok(())
    }

    /// Does nothing without a signing key. A failure is a warning: the build's result does not need it.
    pub(super) fn push_compiler_cache(&self, step: &Step, cache: &CompilerCache) {
        if let Err(error) = self.try_push_compiler_cache(step, cache) {
            self.reporter().warn(&format!("{} was not pushed: {}", label(step), describe(&error)));
        }
    }

    fn try_push_compiler_cache(&self, step: &Step, cache: &CompilerCache) -> Result<(), BuildError> {
        let Some((signer, key)) = self.settings.signer.as_ref().zip(self.shared_key(cache.key, step.host_bound)) else {
            return Ok(());
        };
        // Another runner may have pushed during the build, and its record is about to be replaced.
        self.fetch_compiler_cache(step, cache)?;
        let tree = self.import_entries(&cache.entries())?;
        if tree.is_empty() {
            return Ok(());
        }
        fs_err::write(cache.mark_of(tree.id()), "")?;
        let mut record = Record::new(StepKind::CompilerCache, label(step), tree.id(), Fields::default());
        record.redistributable = step.redistributable;
        for (name, pushed) in self.services.caches.push(self.store(), &[key], &record, &tree, signer) {
            if let Pushed::Failed(error) = pushed {
                self.reporter().warn(&format!("{} was not pushed to {name}: {}", label(step), describe(&error)));
            }
        }
        Ok(())
    }

    /// Another variant's build may be evicting entries meanwhile.
    fn import_entries(&self, entries: &Path) -> Result<StoredTree, StoreError> {
        let (import, mut tree) = (self.store().import()?, Tree::default());
        for found in walkdir::WalkDir::new(entries).into_iter().flatten().filter(|found| found.file_type().is_file()) {
            let path = found.path().strip_prefix(entries).ok().and_then(|path| TreePath::from_native(path).ok());
            let Some(path) = path.filter(is_entry) else { continue };
            match fs_err::File::open(found.path()) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                file => tree.insert(path, crate::tree::Entry::File(import.add(file?, Mode::Plain)?))?,
            }
        }
        import.commit(tree)
    }

    /// Shows the hits and misses of the build that has just run in `scene`.
    pub(super) fn report_compiler_cache(&self, step: &Step, scene: &Scene) {
        let log = fs_err::File::open(scene.directory.join(OWN).join("log"));
        let (hits, misses) = log.map(|log| hits_and_misses(BufReader::new(log))).unwrap_or_default();
        let misses = format!("{misses} {}", if misses == 1 { "miss" } else { "misses" });
        self.reporter().status("Compiled", &format!("{} (ccache: {}, {misses})", step.label(), count(hits, "hit")));
    }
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

fn label(step: &Step) -> String {
    format!("the compiler cache of {}", step.name())
}

/// ccache's counters, locks, settings and unfinished files belong to one machine.
fn is_entry(path: &TreePath) -> bool {
    let in_shard = path.as_str().split_once('/').is_some_and(|(shard, _)| shard.len() == 1);
    in_shard && path.file_name() != "stats" && !path.as_str().contains('.')
}

/// This machine's fingerprint, if the stage has no base.
pub(super) fn host_compilers(stage: &Stage) -> Fields {
    let fingerprint = stage.fields.iter().filter(|(name, _)| name.starts_with("host."));
    fingerprint.fold(Fields::default(), |fields, (name, value)| fields.with(name, value))
}

/// Stands for the programs behind a compiler's driver, such as `cc1plus`, `as` and `ptxas`. ccache
/// hashes the driver itself: its usual test, by size and mtime, is blind where all mtimes are one.
fn compilers_identity(stage: &Stage, ingredients: &Ingredients) -> Key {
    let mut fields = host_compilers(stage);
    stage.base.iter().for_each(|base| fields.set("base", base.key));
    let is_program = |path: &TreePath| path.parent_str().split('/').any(|name| name == "bin" || name == "libexec");
    for (part, members) in [("tool", &ingredients.tools), ("need", &ingredients.needs)] {
        for (member, outcome) in members {
            if outcome.tree.files().any(|(path, _)| is_program(path)) {
                fields.set(format!("{part}.{}", member.name()), outcome.tree.id());
            }
        }
    }
    fields.key("compilers")
}

impl Scene {
    /// Has compilers run through ccache. With no `cache`, they get an empty one that is thrown away.
    /// What the recipe's `env` sets stays as it is.
    pub(super) fn use_ccache(
        &mut self,
        cache: Option<&CompilerCache>,
        stage: &Stage,
        ingredients: &Ingredients,
    ) -> Result<(), BuildError> {
        let (own, inside) = (self.directory.join(OWN), format!("{}/{OWN}", self.inside));
        fs_err::create_dir_all(&own)?;
        fs_err::write(own.join("compilers"), compilers_identity(stage, ingredients).to_string())?;
        let mut entries = format!("{inside}/entries");
        match cache {
            Some(cache) if self.sandbox.is_none() => entries = cache.entries().to_string_lossy().into_owned(),
            Some(cache) => self.show(Mount::Writable { from: cache.entries(), to: entries.clone().into() }),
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
        if self.sandbox.is_none() {
            // The directory's name then changes with the sources.
            settings.extend([("CCACHE_BASEDIR", self.inside.clone()), ("CCACHE_NOHASHDIR", "1".to_owned())]);
        }
        let launchers = ["C", "CXX", "CUDA", "HIP"].map(|language| format!("CMAKE_{language}_COMPILER_LAUNCHER"));
        let launchers = launchers.into_iter().map(|name| (name, "ccache".to_owned()));
        for (name, value) in settings.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(launchers) {
            self.env.entry(name).or_insert(value);
        }
        if cfg!(unix) {
            self.env.entry("PATH".to_owned()).and_modify(|path| *path = format!("{inside}/bin:{path}"));
        }
        Ok(())
    }

    /// Runs `script` as [`Scene::script_job`] does, with ccache. CMake has launchers, and needs no links.
    pub(super) fn ccache_job(&self, script: &str, command: &Command) -> Result<crate::sandbox::Job, BuildError> {
        let own = self.directory.join(OWN);
        store::optional(fs_err::remove_file(own.join("log")))?;
        store::remove_all(&own.join("bin"))?;
        fs_err::create_dir(own.join("bin"))?;
        if cfg!(windows) {
            fs_err::write(self.directory.join(LAUNCHER), super::runnable(LAUNCH_BY_CMD))?;
            return Ok(self.script_job(LAUNCHER));
        }
        fs_err::write(self.directory.join(LAUNCHER), LAUNCH)?;
        let linked = if matches!(command, Command::Script(_)) { LINKED_COMPILERS } else { "" };
        let mut job = self.script_job(LAUNCHER);
        job.args.extend([linked.into(), format!("{}/{script}", self.inside).into()]);
        Ok(job)
    }

    /// Whether the job of [`Scene::ccache_job`] found the program.
    pub(super) fn found_ccache(&self) -> bool {
        self.directory.join(OWN).join("bin/ccache").symlink_metadata().is_ok()
    }
}
