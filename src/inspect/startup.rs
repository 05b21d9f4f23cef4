//! Whether a program starts in a root file system: the kernel's work and glibc's, played out in a tree.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::io::Read;
use std::rc::Rc;

use super::InspectError;
use super::host::{cached, system_directories};
use super::loader::{is_driver, is_expected_from_host};
use crate::binary::{Elf, elf_machine};
use crate::platform::Arch;
use crate::relocate::{inside, relative_interpreter};
use crate::store::Contents;
use crate::tree::{File, Links, Mode, Tree, TreePath};

/// How much of a program the kernel looks at.
const HEAD_BYTES: u64 = 256;
/// How many interpreters may run one another.
const MAX_INTERPRETERS: usize = 8;
const MAX_CACHE_BYTES: u64 = 16 << 20;

/// What the root lacks, in words, each with its first user.
pub type Lacks = BTreeMap<String, Lack>;

pub struct Lack {
    pub user: String,
    /// A part of the C or C++ runtime, where other libraries may serve hardware that is not there.
    pub is_runtime: bool,
}

pub struct Startup<'a> {
    contents: &'a dyn Contents,
    root: &'a Tree,
    arch: Arch,
    env: &'a BTreeMap<String, String>,
    /// The contents of `ld.so.cache`.
    cache: Vec<u8>,
    binaries: HashMap<File, Option<Rc<Elf>>>,
    /// The GPU driver's libraries that were asked for. A container's runtime brings them.
    pub drivers: BTreeSet<String>,
}

/// A library, and the path by which it was opened.
type Loaded = (String, Rc<Elf>);

impl<'a> Startup<'a> {
    pub fn new(
        contents: &'a dyn Contents,
        root: &'a Tree,
        arch: Arch,
        env: &'a BTreeMap<String, String>,
    ) -> Result<Self, InspectError> {
        let cache = root.follow_file("etc/ld.so.cache", Links::Rooted).filter(|file| file.size <= MAX_CACHE_BYTES);
        let cache = cache.map(|file| contents.read(file)).transpose()?.unwrap_or_default();
        Ok(Self { contents, root, arch, env, cache, binaries: HashMap::new(), drivers: BTreeSet::new() })
    }

    /// What keeps `command`, a whole path or a name on `PATH`, from starting.
    pub fn program(&mut self, command: &str) -> Result<Lacks, InspectError> {
        let mut lacks = Lacks::new();
        self.run(command, "the image", 0, &mut lacks)?;
        Ok(lacks)
    }

    /// What keeps the library at `path` from being opened, by a program that has loaded those of `loaded_from`.
    pub fn library(&mut self, path: &str, loaded_from: &[String]) -> Result<Lacks, InspectError> {
        let mut lacks = Lacks::new();
        if let Some(elf) = self.binary(path)? {
            self.load((path.to_owned(), elf), loaded_from, HashMap::new(), &mut lacks)?;
        }
        Ok(lacks)
    }

    fn run(&mut self, command: &str, user: &str, depth: usize, lacks: &mut Lacks) -> Result<(), InspectError> {
        let mut lack = |what: String| drop(lacks.insert(what, Lack { user: user.to_owned(), is_runtime: false }));
        let Some((path, file)) = self.executable(command).filter(|_| depth < MAX_INTERPRETERS) else {
            lack(format!("the program `{}`", command.escape_debug()));
            return Ok(());
        };
        let (shown, mut head) = (format!("/{path}"), Vec::new());
        self.contents.open(file)?.take(HEAD_BYTES).read_to_end(&mut head).map_err(InspectError::io(&path))?;
        if let Some(line) = head.strip_prefix(b"#!") {
            let line = String::from_utf8_lossy(line.split(|byte| *byte == b'\n').next().unwrap_or_default());
            for interpreter in interpreters(&line, &path) {
                self.run(&interpreter, &shown, depth + 1, lacks)?;
            }
            return Ok(());
        }
        let machine =
            head.strip_prefix(b"\x7fELF").and_then(|rest| Some(u16::from_le_bytes(*rest.get(14..)?.first_chunk()?)));
        if machine.is_none() || machine != elf_machine(self.arch.name()) {
            lack(format!("`{shown}` as a program for {}, or with a `#!` line", self.arch.name()));
            return Ok(());
        }
        // A static program needs nothing.
        let Some(elf) = self.binary(&shown)? else { return Ok(()) };
        let mut names = HashMap::new();
        if let Some(path) = &elf.interpreter {
            match self.binary(path)?.filter(|it| elf.can_load(it) && self.executable(path).is_some()) {
                Some(loader) => names.extend(loader.soname.clone().map(|name| (name, loader.clone()))),
                None => {
                    drop(lacks.insert(format!("the loader {path}"), Lack { user: shown.clone(), is_runtime: true }))
                }
            }
        }
        self.load((shown, elf), &[], names, lacks)
    }

    /// `names` has what is loaded already.
    fn load(
        &mut self,
        first: Loaded,
        preferred: &[String],
        mut names: HashMap<String, Rc<Elf>>,
        lacks: &mut Lacks,
    ) -> Result<(), InspectError> {
        let mut queue = VecDeque::from([(first, Vec::new())]);
        while let Some(((path, elf), inherited)) = queue.pop_front() {
            let own = Vec::from_iter(elf.run_path().map(|entry| with_origin(entry, &path)));
            let (handed_on, variable) = (
                if elf.runpath.is_some() { inherited } else { [own.clone(), inherited].concat() },
                self.search_path("LD_LIBRARY_PATH"),
            );
            let directories = match elf.runpath {
                Some(_) => [preferred, &variable, &own].concat(),
                None => [preferred, &handed_on, &variable].concat(),
            };
            for name in &elf.needed {
                if is_driver(name) {
                    self.drivers.insert(name.clone());
                    continue;
                }
                if !names.contains_key(name)
                    && let Some((found, library)) = self.find(&with_origin(name, &path), &elf, &directories)?
                {
                    names.extend(library.soname.iter().chain([name]).map(|name| (name.clone(), library.clone())));
                    queue.push_back(((found, library), handed_on.clone()));
                }
                let missing = match names.get(name) {
                    None => vec![name.clone()],
                    Some(library) => {
                        let versions = elf.needed_versions.get(name).into_iter().flat_map(|all| library.lacks(all));
                        versions.map(|version| format!("{version} in {name}")).collect()
                    }
                };
                for what in missing {
                    lacks.entry(what).or_insert(Lack { user: path.clone(), is_runtime: is_expected_from_host(name) });
                }
            }
        }
        Ok(())
    }

    fn find(&mut self, name: &str, by: &Elf, directories: &[String]) -> Result<Option<Loaded>, InspectError> {
        let within = |directory: &String| format!("{directory}/{name}");
        let paths: Vec<_> = if name.contains('/') {
            vec![name.to_owned()]
        } else {
            let known = cached(&self.cache, name).map(str::to_owned);
            let system = system_directories(self.arch.name());
            directories.iter().map(within).chain(known).chain(system.iter().map(within)).collect()
        };
        for path in paths.into_iter().filter(|path| path.starts_with('/')) {
            if let Some(library) = self.binary(&path)?.filter(|library| by.can_load(library)) {
                return Ok(Some((path, library)));
            }
        }
        Ok(None)
    }

    fn executable(&self, command: &str) -> Option<(TreePath, &'a File)> {
        let on_path = self.search_path("PATH").into_iter().map(|directory| format!("{directory}/{command}"));
        let paths = if command.contains('/') { vec![command.to_owned()] } else { on_path.collect() };
        paths.iter().find_map(|path| {
            let path = self.root.resolve(path, Links::Rooted)?;
            let file = self.root.get(&path)?.as_file().filter(|file| file.mode == Mode::Executable)?;
            Some((path, file))
        })
    }

    fn binary(&mut self, path: &str) -> Result<Option<Rc<Elf>>, InspectError> {
        let Some(path) = self.root.resolve(path, Links::Rooted) else { return Ok(None) };
        let Some(file) = self.root.follow_file(&path, Links::Rooted) else { return Ok(None) };
        if !self.binaries.contains_key(file) {
            let elf = Elf::read(self.contents.open(file)?).map_err(InspectError::io(&path))?;
            self.binaries.insert(*file, elf.map(Rc::new));
        }
        Ok(self.binaries[file].clone())
    }

    fn search_path(&self, variable: &str) -> Vec<String> {
        self.env.get(variable).into_iter().flat_map(|value| value.split(':')).map(str::to_owned).collect()
    }
}

fn with_origin(entry: &str, file: &str) -> String {
    let directory = file.rsplit_once('/').map_or("", |(directory, _)| directory);
    let rest = inside(entry, "$ORIGIN").or(inside(entry, "${ORIGIN}"));
    rest.map_or_else(|| entry.to_owned(), |rest| format!("{directory}/{rest}"))
}

/// The programs that a `#!` line starts. A carriage return is part of a name, as it is to the kernel.
fn interpreters(line: &str, script: &TreePath) -> Vec<String> {
    let mut words = line.split([' ', '\t']).filter(|word| !word.is_empty());
    let mut programs = vec![words.next().unwrap_or_default().to_owned()];
    if programs[0].ends_with("/env") {
        programs.extend(words.find(|word| !word.starts_with('-') && !word.contains('=')).map(str::to_owned));
    }
    if let Some(way) = relative_interpreter(line) {
        programs.extend(["readlink".to_owned(), format!("/{}/{way}", script.parent())]);
    }
    programs
}
