//! The project's own ELF files, whose run paths lead into the prefix until they are overwritten.

use std::collections::HashMap;
use std::io::{Seek, SeekFrom, Write};
use std::path::Path;

use super::{InstallError, Installation, OWN};
use crate::binary::{Elf, RunPath};
use crate::inspect::loader::{LoadReport, Supply, is_expected_from_host};
use crate::relocate::inside;
use crate::tree::{Entry, Links, Tree, TreePath};

pub(super) struct OwnBinary {
    /// In the install prefix.
    path: TreePath,
    /// Only if it leads into the prefix: a vendor's file that the project installs stays as it is.
    old: Option<RunPath>,
    /// The entries that have nothing to do with the prefix.
    kept: Vec<String>,
    /// Where the project installs the libraries of its own that this one needs.
    own_directories: Vec<TreePath>,
    prefix_directories: Vec<TreePath>,
    /// The needs that neither the prefix nor this install has.
    unmet: Vec<String>,
}

impl OwnBinary {
    /// Also corrects what `load` says of their needs, since it cannot follow a run path by the prefix's real name.
    /// `spellings` are the prefix's paths, and `libraries` its directories of libraries.
    pub fn all(
        top: &Path,
        tree: &Tree,
        load: &mut LoadReport,
        spellings: &[String],
        libraries: &[&str],
    ) -> Result<Vec<Self>, InstallError> {
        let own_top = TreePath::new(OWN)?;
        let machines: HashMap<_, _> = load.files.iter().map(|file| (file.path.clone(), file.machine)).collect();
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for (path, _) in tree.iter().filter(|(path, _)| path.parent().file_name() != "stubs") {
            by_name.entry(path.file_name()).or_default().push(path);
        }
        let mut binaries = Vec::new();
        for linked in &mut load.files {
            let Some(path) = linked.path.within(&own_top) else { continue };
            let Some(elf) = Elf::read(fs_err::File::open(top.join(path.as_str()))?)? else { continue };
            let (mut kept, mut places) = (Vec::new(), Vec::new());
            for entry in elf.run_path() {
                match spellings.iter().find_map(|prefix| inside(entry, prefix)) {
                    Some(place) => places.push(place),
                    None => kept.push(entry.to_owned()),
                }
            }
            let old = elf.runpath.as_ref().or(elf.rpath.as_ref()).filter(|_| !places.is_empty()).cloned();
            let directories = places.iter().chain(libraries).filter_map(|it| tree.resolve(it, Links::Contained));
            let mut prefix_directories = Vec::from_iter(directories.filter(|it| it.file_name() != "stubs"));

            let (mut own_directories, mut unmet, machine) = (Vec::new(), Vec::new(), Some(&linked.machine));
            let library =
                |name: &TreePath| tree.resolve(name, Links::Contained).filter(|it| machines.get(it) == machine);
            for need in &mut linked.needs {
                let named = by_name.get(need.name.as_str()).into_iter().flatten().copied();
                let (own, others): (Vec<_>, Vec<_>) =
                    named.filter(|it| library(it).is_some()).partition(|it| it.within(&own_top).is_some());
                let in_directory = |directory: &TreePath| others.iter().find(|it| it.parent() == *directory);
                let mut found = own.first().or_else(|| prefix_directories.iter().find_map(in_directory)).copied();
                own_directories.extend(own.first().and_then(|it| it.parent().within(&own_top)));
                // CMake drops the directory of an imported library when it installs. Among several, forge does not guess.
                if let (None, [only], false) = (found, &others[..], is_expected_from_host(&need.name)) {
                    prefix_directories.push(only.parent());
                    found = Some(*only);
                }
                match found.and_then(library) {
                    Some(file) => need.supply = Supply::Prefix { file },
                    None => unmet.push(need.name.clone()),
                }
            }
            binaries.push(Self { path, old, kept, own_directories, prefix_directories, unmet });
        }
        Ok(binaries)
    }

    /// Fails if it needs a library of the project's that is in another component or in none, and has no way there.
    pub fn check_company(&self, job: &Installation) -> Result<(), InstallError> {
        let library = self.unmet.iter().find(|name| job.own_libraries.contains(name));
        match library.filter(|_| self.kept.is_empty() && !job.allow.matches(&self.path)) {
            Some(library) => Err(InstallError::Apart { binary: self.path.clone(), library: library.clone() }),
            None => Ok(()),
        }
    }

    /// Overwrites its run path with one that leads to the files `added` at `destination`.
    pub fn point_at(&self, top: &Path, destination: &TreePath, added: &Tree) -> Result<(), InstallError> {
        let Some(old) = &self.old else { return Ok(()) };
        let copies = self.prefix_directories.iter().filter_map(|directory| destination.join(directory).ok());
        let copies = copies.filter(|directory| added.get(directory) == Some(&Entry::Directory));
        let mut entries = self.kept.clone();
        // Older loaders take an empty run path for the working directory.
        let mut directories = Vec::from_iter(self.own_directories.iter().cloned().chain(copies));
        directories.extend((directories.is_empty() && entries.is_empty()).then(|| self.path.parent()));
        for directory in directories {
            let entry = match directory.relative_from(&self.path.parent()) {
                way if way == "." => "$ORIGIN".to_owned(),
                way => format!("$ORIGIN/{way}"),
            };
            if !entries.contains(&entry) {
                entries.push(entry);
            }
        }

        // The linker may have pointed a symbol's name at the string's tail, and no such name holds a slash.
        let room = memchr::memrchr(b'/', &old.bytes).unwrap_or(0);
        let (path, run_path) = (top.join(self.path.as_str()), entries.join(":"));
        if run_path.len() > room {
            return Err(InstallError::NoRoom { path, run_path });
        }
        let mut bytes = run_path.into_bytes();
        bytes.resize(room + 1, 0);
        let mut file = fs_err::OpenOptions::new().write(true).open(path)?;
        file.seek(SeekFrom::Start(old.offset))?;
        Ok(file.write_all(&bytes)?)
    }
}
