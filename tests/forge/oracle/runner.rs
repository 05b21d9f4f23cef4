//! Taking a sequence's steps with the real forge.

use std::collections::BTreeMap;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::checks::{self, Passes};
use super::model::Name;
use super::outcome::{Outcome, outcomes};
use super::rendering::{File, IMAGES, REGISTRY, Rendered, TOP, render};
use super::steps::{Chore, Step};
use crate::support::archives::{Item, tar_of};
use crate::support::registry::{Contents, sha256, shell_layer};
use crate::support::repository::ARCHITECTURE;
use crate::support::server::{Response, Server};
use crate::world::{Ran, World};

/// How often each thing happened, to show what a run has tried.
pub type Tally = BTreeMap<&'static str, usize>;

/// What all sequences share.
pub struct Rig {
    program: PathBuf,
    registry: Server,
    signing_key: String,
    pub has_sandbox: bool,
}

impl Rig {
    pub fn new() -> Self {
        let program = std::env::var_os("FORGE_TEST_PROGRAM").unwrap_or(env!("CARGO_BIN_EXE_forge").into());
        let program = fs_err::canonicalize(program).unwrap();
        let mut world = world_with(&program);
        // `doctor` would ask pip and git, which is slow.
        world.set("PATH", "");
        let signing_key = world.forge("key new --json").success().json()["secret"].as_str().unwrap().to_owned();
        let checks = world.forge("doctor --json").success().json();
        let sandbox = checks.as_array().unwrap().iter().find(|check| check["name"] == "sandbox").unwrap();
        // The second opinion keeps a fault in forge's sandbox from passing for the machine's.
        let has_sandbox = sandbox["status"] == "ok" || crate::support::namespaces::work();

        let (contents, shell) = (Contents::default(), shell_layer());
        // A need's file is read-only, so a build that overrides it must remove it first.
        let rm = Item::file("bin/rm*", fs_err::read("/bin/rm").unwrap());
        for (tag, marker) in IMAGES {
            let own = tar_of(&[rm.clone(), Item::file("base-marker", marker)]);
            contents.image(tag, &format!("linux/{ARCHITECTURE}"), &[&shell, &own]);
        }
        // `Contents` hashes all that it serves, which for this layer costs more than a build.
        let digest = sha256(&shell);
        let registry = Server::new(move |request| {
            if request.path().ends_with(&digest) { Response::ok(shell.clone()) } else { contents.answer(request) }
        });
        Self { program, registry, signing_key, has_sandbox }
    }
}

/// A world that finds its `bin/forge` there already, and so copies none.
fn world_with(program: &Path) -> World {
    let world = World::new();
    fs_err::create_dir(world.beside("bin")).unwrap();
    symlink(program, world.beside("bin/forge")).unwrap();
    world
}

pub struct Runner<'a> {
    rig: &'a Rig,
    world: World,
    on_disk: Rendered,
    store: PathBuf,
    /// What an empty store gave, which is the same each time.
    cold: BTreeMap<Rendered, BTreeMap<Name, Outcome>>,
    passes: Passes,
    pub tally: Tally,
}

impl<'a> Runner<'a> {
    pub fn new(rig: &'a Rig) -> Self {
        let mut world = world_with(&rig.program);
        world.set("FORGE_SIGNING_KEY", &rig.signing_key).set("FORGE_CACHE_PRIVATE", "true");
        // The sequences already keep every core busy.
        world.set("FORGE_JOBS", "2").set("RAYON_NUM_THREADS", "2");
        let store = world.beside("store-0");
        let (on_disk, cold, passes, tally) = Default::default();
        Self { rig, world, on_disk, store, cold, passes, tally }
    }

    /// Leaves the files for a person to look at.
    pub fn keep(self) -> PathBuf {
        let directory = self.world.beside("");
        std::mem::forget(self.world);
        directory
    }

    pub fn take(&mut self, step: &Step) -> Result<(), String> {
        self.write(render(&step.model));
        step.chores.iter().try_for_each(|chore| self.do_chore(*chore))?;
        let ran = self.warm(&(self.build_command() + if step.build_pushes { " --push" } else { "" }));
        self.check(step, &ran).map_err(|fault| with_log(&fault, &ran))?;
        for (what, verb) in [("builds", "Building"), ("found by content", "Reusing"), ("tests run", "Testing")] {
            self.count(what, ran.subjects(verb).len());
        }
        self.count("restored", ran.stdout.matches("\"restored\"").count());
        Ok(())
    }

    fn check(&mut self, step: &Step, ran: &Ran) -> Result<(), String> {
        let warm = outcomes(ran)?;
        for (name, cold) in &self.cold_outcomes()? {
            let (warm, of_root) = (&warm[name], |fault| format!("`{name}`: {fault}"));
            checks::same_as_cold(warm, cold).map_err(of_root)?;
            for files in [&warm.prefix, &cold.prefix].into_iter().flatten() {
                checks::one_build_of_each(&step.model, files).map_err(of_root)?;
                checks::variables_arrive(&step.model, files).map_err(of_root)?;
            }
            if step.model.recipe(*name).has_test && cold.prefix.is_ok() && cold.test_saw.is_none() {
                return Err(of_root("its test was not run with an empty store".to_owned()));
            }
            let reused = self.passes.check(warm, cold).map_err(of_root)?;
            self.count("passes reused", reused.into());
            self.count("prefixes", warm.prefix.is_ok().into());
            self.count("failures", warm.prefix.is_err().into());
        }
        Ok(())
    }

    fn count(&mut self, what: &'static str, more: usize) {
        *self.tally.entry(what).or_default() += more;
    }

    fn build_command(&self) -> String {
        let roots: String = self.on_disk.roots.iter().map(|name| format!(" {name}")).collect();
        format!("build --json --verbose --keep-going{roots}")
    }

    fn warm(&self, arguments: &str) -> Ran {
        let mut command = self.world.command(arguments);
        command.env("FORGE_STORE", &self.store).env("FORGE_CACHE", self.world.beside("cache"));
        Ran::of(command.output().unwrap())
    }

    /// In a project of its own that has the same recipes, so that it finds no prefix either.
    fn cold_outcomes(&mut self) -> Result<BTreeMap<Name, Outcome>, String> {
        if let Some(known) = self.cold.get(&self.on_disk) {
            return Ok(known.clone());
        }
        let directory = self.world.beside(&format!("cold-{}", self.cold.len()));
        for (path, file) in self.on_disk.files.iter().filter(|(path, _)| path.starts_with("project/")) {
            self.write_file(&directory.join(path), file);
        }
        let mut command = self.world.command(&self.build_command());
        command.current_dir(directory.join("project")).env("FORGE_STORE", directory.join("store"));
        let ran = Ran::of(command.output().unwrap());
        let found = outcomes(&ran).map_err(|fault| with_log(&format!("with an empty store, {fault}"), &ran))?;
        discard(&directory);
        self.cold.insert(self.on_disk.clone(), found.clone());
        Ok(found)
    }

    fn do_chore(&mut self, chore: Chore) -> Result<(), String> {
        let succeed =
            |ran: Ran| if ran.code == Some(0) { Ok(()) } else { Err(with_log(&format!("{chore:?} fails"), &ran)) };
        match chore {
            Chore::Collect => succeed(self.warm("gc"))?,
            Chore::Push => succeed(self.warm("push"))?,
            Chore::BuildAlone(name) => {
                let mut command = self.world.command(&format!("build {name} --json --no-test"));
                let ran = Ran::of(command.env("FORGE_STORE", &self.store).output().unwrap());
                outcomes(&ran).map_err(|fault| with_log(&format!("{chore:?}: {fault}"), &ran))?;
            }
            Chore::Evict { recipe, records, packs } => evict(&self.world.beside("cache"), recipe, records, packs),
            Chore::DeletePrefixes => discard(&self.world.project.join(".forge")),
            Chore::UseStore(number) => self.store = self.world.beside(&format!("store-{number}")),
            Chore::DeleteStore => discard(&self.store),
        }
        Ok(())
    }

    /// Touches only what has changed, as a person would.
    fn write(&mut self, wanted: Rendered) {
        for path in self.on_disk.files.keys().filter(|path| !wanted.files.contains_key(*path)) {
            fs_err::remove_file(self.world.beside(path)).unwrap();
        }
        for (path, file) in wanted.files.iter().filter(|(path, file)| self.on_disk.files.get(*path) != Some(file)) {
            self.write_file(&self.world.beside(path), file);
        }
        self.on_disk.variables.keys().for_each(|name| _ = self.world.unset(name));
        for (name, value) in &wanted.variables {
            let value = self.fill_in(value);
            self.world.set(name, value);
        }
        self.on_disk = wanted;
    }

    fn write_file(&self, path: &Path, file: &File) {
        fs_err::create_dir_all(path.parent().unwrap()).unwrap();
        let (text, mode) = match file {
            File::Text(text) => (self.fill_in(text), 0o644),
            File::Program(text) => (self.fill_in(text), 0o755),
            File::Link(target) => {
                fs_err::remove_file(path).ok();
                return symlink(target, path).unwrap();
            }
        };
        if path.ends_with("gcc") {
            // Another thread's child would hold the file open for writing, and make it "busy".
            duct::cmd!("tee", path).stdin_bytes(text).stdout_null().run().unwrap();
        } else {
            fs_err::write(path, text).unwrap();
        }
        fs_err::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
    }

    fn fill_in(&self, text: &str) -> String {
        let top = self.world.project.parent().unwrap();
        text.replace(TOP, top.to_str().unwrap()).replace(REGISTRY, &self.rig.registry.host())
    }
}

fn evict(cache: &Path, recipe: Name, records: usize, packs: usize) {
    let objects = fs_err::read_dir(cache).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut found = Vec::new();
    for path in objects.filter(|path| path.file_name().unwrap().to_string_lossy().starts_with("record-")) {
        let text = fs_err::read_to_string(&path).unwrap();
        let record: serde_json::Value = serde_json::from_str(text.splitn(3, '\n').last().unwrap()).unwrap();
        if record["name"] == recipe.to_string() {
            found.push([path, cache.join(format!("pack-{}-0", record["tree"].as_str().unwrap()))]);
        }
    }
    found.sort();
    for (index, objects) in found.iter().enumerate() {
        let chosen = objects.iter().zip([records, packs]).filter(|(_, bits)| bits >> (index % 8) & 1 == 1);
        // Several records may name one pack.
        chosen.filter(|(path, _)| path.exists()).for_each(|(path, _)| fs_err::remove_file(path).unwrap());
    }
}

fn discard(directory: &Path) {
    if directory.exists() && fs_err::remove_dir_all(directory).is_err() {
        // An overlay leaves a directory that only root can enter.
        duct::cmd!("chmod", "-R", "u+rwX", directory).run().unwrap();
        fs_err::remove_dir_all(directory).unwrap();
    }
}

fn with_log(fault: &str, ran: &Ran) -> String {
    let log: String =
        ran.stderr.lines().filter(|line| !line.contains(" saw ")).map(|line| format!("\n{line}")).collect();
    format!("{fault}\nforge said:{log}")
}
