//! A first recipe for an address: an archive, a deb, a file, a directory, a repository or an image.
//!
//! The source is pinned and fetched as a build would do it, so the build downloads nothing again.
//! Nothing is run and nothing is written to the project. Text from the address or the files stays
//! text in the recipe, and a login in the address serves this one download.

mod address;
mod build_system;
mod cmake_project;
mod contents;
mod identity;
mod layout;
mod libraries;
mod names;
mod obtain;
mod outline;
mod packages;
mod template;
#[cfg(test)]
mod tests;
mod usage;

use std::path::{Path, PathBuf};

pub use address::{Kind, Wish};
pub use packages::Package;

use crate::inspect::InspectError;
use crate::lockfile::{LockfileError, Pins};
use crate::platform::{Os, Platform};
use crate::project::{Project, ProjectError};
use crate::relocate::{self, RelocateError};
use crate::report::{AnyError, Message, errors, message};
use crate::source::reshape::ReshapeError;
use crate::source::{Fetcher, Handling};
use crate::store::StoreError;
use crate::tree::{Entry, TreePath};
use address::Address;
use contents::Files;
use identity::Identity;
use obtain::Obtained;
use outline::Outline;

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum ScaffoldError {
        #[error("`{url}` is not a URL that forge can add: {why}")]
        #[hint("write it with https://, http://, ssh:// or file://")]
        BadUrl { url: String, why: String },
        #[error("the address holds a password")]
        #[hint("leave it out; logins belong in ~/.netrc or Docker's config.json")]
        Password,
        #[error("there is no file or directory {}", .0.display())]
        #[hint("a URL begins with https://, and an image has a registry or a tag; --kind settles what is meant")]
        NoSuchPath(PathBuf),
        #[error("`{address}` is not {wanted}")]
        #[hint("choose another --kind, or none")]
        WrongKind { address: String, wanted: &'static str },
        #[error("--locked forbids pinning {0}")]
        #[hint("run the command without --locked or FORGE_LOCKED")]
        Locked(String),
        #[error("{address} is neither a download nor a git repository{failures}")]
        #[hint("--kind says which it should be")]
        Neither { address: String, failures: Message },
        #[error("{0} suggests no name for its recipe")]
        #[hint("choose one with --name")]
        Nameless(String),
        #[error("--subdir does not fit {address}")]
        Subdir { address: String, source: ReshapeError },
        /// The source's own error, from pinning or fetching it.
        #[error(transparent)]
        Source(AnyError),
        #[error(transparent)]
        Inspect(#[from] InspectError),
        #[error(transparent)]
        Lockfile(#[from] LockfileError),
        #[error(transparent)]
        Project(#[from] ProjectError),
        #[error(transparent)]
        Relocate(#[from] RelocateError),
        #[error(transparent)]
        Store(#[from] StoreError),
    }
);

/// A recipe that is ready to write, and how its result is used.
pub struct Draft {
    pub name: String,
    pub version: Option<String>,
    pub kind: Kind,
    pub text: String,
    pub is_base: bool,
    /// The one that the recipe is about comes first.
    pub packages: Vec<Package>,
    /// Lines for a `CMakeLists.txt`. Empty if there is nothing to link.
    pub cmake: String,
    /// What the recipe puts on `PATH`.
    pub programs: Vec<String>,
    /// What the user may have to do about it.
    pub warnings: Vec<Message>,
}

pub struct Scaffolder<'a> {
    pub project: &'a Project,
    pub fetcher: &'a Fetcher<'a>,
    pub pins: &'a Pins,
    /// Where a relative path starts.
    pub directory: &'a Path,
    /// `--platform`.
    pub platform: Option<Platform>,
}

impl Scaffolder<'_> {
    pub fn draft(&self, wish: &Wish) -> Result<Draft, ScaffoldError> {
        let readings = wish.readings(self.directory, self.project)?;
        // A name that is taken is better refused before a long download than after it.
        let early_name = wish.name.clone().or_else(|| Identity::certain_name(&readings, wish.subdir.as_deref()));
        early_name.map(|name| self.project.check_vacant(&name)).transpose()?;

        let obtained = self.obtain(readings)?;
        let mut identity = Identity::of(&obtained, self.fetcher.store, wish.subdir.as_deref());
        let name = wish.name.clone().or(identity.name.take());
        let name = name.ok_or_else(|| ScaffoldError::Nameless(obtained.address.to_string()))?;
        self.project.check_vacant(&name)?;

        let mut draft = Draft {
            name,
            version: identity.version.clone(),
            kind: obtained.address.kind(),
            text: String::new(),
            is_base: obtained.address.kind() == Kind::Image && wish.subdir.is_none(),
            packages: Vec::new(),
            cmake: String::new(),
            programs: Vec::new(),
            warnings: Vec::from_iter(obtained.address.login_warning()),
        };
        let mut outline = Outline::new(&obtained.address, identity);
        if draft.is_base {
            self.fill_for_base(&mut draft, &obtained);
        } else {
            self.fill_for_source(&mut draft, &mut outline, &obtained, wish.subdir.as_deref())?;
        }
        outline.identity.platform = self.platform.or(outline.identity.platform);
        draft.text = if draft.is_base { outline.of_base() } else { outline.of_source() };
        Ok(draft)
    }

    /// An image is Linux's, also where forge runs on Windows.
    fn image_platform(&self) -> Platform {
        self.platform.unwrap_or(Platform { os: Os::Linux, ..Platform::HOST })
    }

    fn fill_for_base(&self, draft: &mut Draft, obtained: &Obtained) {
        let files = Files { store: self.fetcher.store, tree: obtained.tree.clone() };
        draft.packages = packages::of_cmake(&files, &draft.name);
        draft.cmake = usage::in_base(&draft.packages);
    }

    fn fill_for_source(
        &self,
        draft: &mut Draft,
        outline: &mut Outline,
        obtained: &Obtained,
        subdir: Option<&str>,
    ) -> Result<(), ScaffoldError> {
        let version = draft.version.as_deref();
        let top = match (subdir, draft.kind) {
            (Some(chosen), _) => Some(layout::Subdir::chosen(chosen, version)),
            (None, Kind::Archive) => layout::top_directory(&obtained.tree, obtained.links, version),
            _ => None,
        };
        let tree = obtained.cut(self.fetcher.store, top.as_ref().map(|top| &*top.glob))?;
        let mut files = Files { store: self.fetcher.store, tree };
        outline.subdir = top.map(|top| top.template);
        if draft.kind == Kind::Image {
            outline.identity.platform = Some(self.image_platform());
        }

        if !obtained.is_package()
            && let Some(plan) = build_system::recognise(&files, &draft.name)
        {
            // Words such as `linux` in a source's name do not say where it builds.
            outline.identity.platform = None;
            outline.build = plan.build;
            draft.packages = plan.packages;
            draft.warnings.extend(plan.warning);
        } else {
            fill_for_prebuilt(draft, outline, &mut files, &obtained.address)?;
        }
        if !draft.packages.is_empty() {
            draft.cmake = usage::in_prefix(&draft.packages);
        }
        outline.export(&draft.packages, files.tree.get("usr").is_some());
        Ok(())
    }
}

fn fill_for_prebuilt(
    draft: &mut Draft,
    outline: &mut Outline,
    files: &mut Files,
    address: &Address,
) -> Result<(), ScaffoldError> {
    outline.moves = match address.handling() {
        Handling::Unpack => layout::wheel_scripts(&mut files.tree),
        handling => layout::place_file(&mut files.tree, handling, &draft.name),
    };
    outline.links = layout::mend_packages(files)?;
    outline.gathered = libraries::out_of_reach(files)?;
    let (directory, programs) = layout::programs(&files.tree);
    outline.program_directories = directory.into_iter().chain(libraries::dll_directories(files)).collect();
    draft.programs = programs;
    draft.warnings.extend(missing_files(files, address)?);
    draft.cmake = usage::of_plain_library(&files.tree, &draft.name);
    draft.packages = packages::of_prebuilt(files, &draft.name);
    if let Some(main) = draft.packages.first().filter(|_| !draft.cmake.is_empty())
        && names_other_places(files, main)?
    {
        draft.packages.clear();
    }
    Ok(())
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
