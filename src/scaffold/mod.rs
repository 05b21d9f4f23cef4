//! A first recipe for an address: an archive, a deb, a file, a directory, a repository, an image or wheels.
//!
//! The source is pinned and fetched as a build would do it, so the build downloads nothing again.
//! Only [`Trials`] runs anything, and nothing here writes to the project. Text from the address or the
//! files stays text in the recipe, and a login in the address serves this one download.

mod address;
mod build_system;
mod contents;
mod draft;
mod fetch_content;
mod identity;
mod init;
mod layout;
mod libraries;
mod names;
mod obtain;
mod outline;
mod packages;
mod probe;
mod switches;
mod template;
#[cfg(test)]
mod tests;
mod trial;
mod usage;

use std::path::{Path, PathBuf};

pub use address::{Kind, Wish};
pub use draft::Draft;
pub use init::{Preset, Setup};
pub use trial::Trials;

use crate::inspect::InspectError;
use crate::lockfile::{LockfileError, Pins};
use crate::platform::{Os, Platform};
use crate::project::{Project, ProjectError};
use crate::relocate::RelocateError;
use crate::report::{AnyError, Message, errors, message};
use crate::source::Fetcher;
use crate::source::reshape::ReshapeError;
use crate::store::StoreError;
use build_system::Recognised;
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
        let identity = Identity::of(&obtained, self.fetcher.store, wish.subdir.as_deref());
        let name = wish.name.clone().or(identity.name.clone());
        let name = name.ok_or_else(|| ScaffoldError::Nameless(obtained.address.to_string()))?;
        self.project.check_vacant(&name)?;

        let mut draft = Draft {
            name,
            version: identity.version.clone(),
            kind: obtained.address.kind(),
            is_base: obtained.address.kind() == Kind::Image && wish.subdir.is_none(),
            packages: None,
            cmake: None,
            programs: Vec::new(),
            warnings: Vec::from_iter(obtained.address.login_warning()),
            outline: Outline::new(obtained.address.clone(), identity),
            tools: None,
        };
        if draft.is_base {
            draft.describe_base(&Files { store: self.fetcher.store, tree: obtained.tree });
        } else {
            self.fill_for_source(&mut draft, &obtained, wish.subdir.as_deref())?;
        }
        draft.outline.identity.platform = self.platform.or(draft.outline.identity.platform);
        Ok(draft)
    }

    /// An image is Linux's, also where forge runs on Windows.
    fn image_platform(&self) -> Platform {
        self.platform.unwrap_or(Platform { os: Os::Linux, ..Platform::HOST })
    }

    fn fill_for_source(
        &self,
        draft: &mut Draft,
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
        let files = Files { store: self.fetcher.store, tree };
        draft.outline.subdir = top.map(|top| top.template);
        if draft.kind == Kind::Image {
            draft.outline.identity.platform = Some(self.image_platform());
        }

        let recognised = (!obtained.is_package()).then(|| build_system::recognise(&files, &draft.name, &draft.names()));
        let Some(recognised) = recognised.flatten() else { return draft.describe_prebuilt(files, &obtained.address) };
        // Words such as `linux` in a source's name do not say where it builds.
        draft.outline.identity.platform = None;
        let name = &draft.name;
        match recognised {
            Recognised::Build(build) => {
                draft.warnings.extend(build.warning(name));
                draft.outline.build = Some(build);
            }
            Recognised::Other(system) => {
                let warning = message!("`{name}` is built with {system}, so its recipe only brings the sources");
                let hint = format!("give recipes/{name}.toml a [build] whose `script` installs into $PREFIX");
                draft.warnings.push(warning.hint(hint));
                (draft.packages, draft.cmake) = (Some(Vec::new()), Some(String::new()));
            }
        }
        Ok(())
    }
}
