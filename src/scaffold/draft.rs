//! A new recipe, and what its files say about using them.

use super::address::Address;
use super::contents::Files;
use super::outline::{Form, Outline};
use super::packages::{self, Package};
use super::trial::Tools;
use super::{Kind, ScaffoldError, layout, libraries, usage};
use crate::relocate::{self, RelocateError};
use crate::report::{Message, message};
use crate::source::Handling;
use crate::tree::{Entry, TreePath};

pub struct Draft {
    pub name: String,
    pub version: Option<String>,
    pub kind: Kind,
    pub is_base: bool,
    /// The one that the recipe is about comes first. Those of a build are not known until it has run.
    pub packages: Option<Vec<Package>>,
    /// Lines for a `CMakeLists.txt`, known when the packages are. Empty if there is nothing to link.
    pub cmake: Option<String>,
    /// What the recipe puts on `PATH`.
    pub programs: Vec<String>,
    /// What the user may have to do about it.
    pub warnings: Vec<Message>,
    pub(super) outline: Outline,
    /// What it was configured with.
    pub(super) tools: Option<Tools>,
}

impl Draft {
    pub fn text(&self) -> String {
        if self.is_base { self.outline.of_base() } else { self.outline.of_source(Form::Recipe, Tools::Pinned) }
    }

    /// What the user and the source call it.
    pub(super) fn names(&self) -> Vec<&str> {
        [&self.name].into_iter().chain(&self.outline.identity.name).map(String::as_str).collect()
    }

    pub(super) fn describe_base(&mut self, files: &Files) {
        let packages = packages::of_cmake(files, &self.names());
        (self.cmake, self.packages) = (Some(usage::in_base(&packages)), Some(packages));
    }

    pub(super) fn describe_prebuilt(&mut self, mut files: Files, address: &Address) -> Result<(), ScaffoldError> {
        self.outline.moves = match address.handling() {
            Handling::Unpack => layout::wheel_scripts(&mut files.tree),
            handling => layout::place_file(&mut files.tree, handling, &self.name),
        };
        self.outline.links = layout::mend_packages(&mut files)?;
        self.outline.gathered = libraries::out_of_reach(&files)?;
        self.warnings.extend(missing_files(&files, address)?);
        let plain = usage::of_plain_library(&files.tree, &self.name, &self.names());
        let mut packages = packages::of_prebuilt(&files, &self.names());
        if let Some(main) = packages.first().filter(|_| !plain.is_empty())
            && names_other_places(&files, main)?
        {
            packages.clear();
        }
        self.describe(&files, packages, plain);
        Ok(())
    }

    pub(super) fn describe_installed(&mut self, files: &Files) {
        let names = self.names();
        let (mut packages, plain) =
            (packages::of_cmake(files, &names), usage::of_plain_library(&files.tree, &self.name, &names));
        // An older CMake package sets only variables, whose names are its own affair.
        if packages.first().is_none_or(|main| main.targets.is_empty()) {
            let others = packages::of_pkg_config(files, &names);
            if !others.is_empty() || !plain.is_empty() {
                packages = others;
            }
        }
        self.describe(files, packages, plain);
    }

    /// `plain` are the lines that serve with no package.
    fn describe(&mut self, files: &Files, packages: Vec<Package>, plain: String) {
        let (directory, programs) = layout::programs(&files.tree);
        self.outline.program_directories = directory.into_iter().chain(libraries::dll_directories(files)).collect();
        self.outline.export(&packages, files.tree.get("usr").is_some());
        self.cmake = Some(if packages.is_empty() { plain } else { usage::in_prefix(&packages) });
        (self.packages, self.programs) = (Some(packages), programs);
    }
}

/// Whether it is a `.pc` file for another layout than it came in, as those of NVIDIA's tarballs are.
fn names_other_places(files: &Files, package: &Package) -> Result<bool, ScaffoldError> {
    if package.kind != packages::Finder::PkgConfig {
        return Ok(false);
    }
    let import = files.store.import()?;
    let findings = relocate::dangling(&import, &relocate::vendor(&import, &files.tree, &[])?)?;
    Ok(findings.iter().any(|finding| finding.file.file_name().strip_suffix(".pc") == Some(&package.name)))
}

/// A warning that linking may fail, which is usual for a `-dev` deb on its own.
fn missing_files(files: &Files, address: &Address) -> Result<Option<Message>, RelocateError> {
    let findings = relocate::dangling(files.store, &files.tree)?;
    let named = findings.iter().find(|finding| finding.problem == relocate::Problem::Missing).map(ToString::to_string);
    let is_broken = |path: &&TreePath| path.as_str().ends_with(".so") && !files.has(path.as_str());
    let mut links = files.tree.iter().filter(|(_, entry)| matches!(entry, Entry::Symlink(_))).map(|(path, _)| path);
    let linked = links.find(is_broken).map(|path| format!("`{path}` links to a library that is not there"));
    Ok(named.or(linked).map(|missing| {
        message!("{address} is not complete: {missing}")
            .hint("add a [[source]] that has the rest; an `apt` source brings a deb with its dependencies")
    }))
}
