//! The keys of a source with `git`.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{GitError, GitPin};
use crate::digest::Fields;
use crate::document::{Diagnostic, Given};
use crate::net::{omitted_from, public_url};
use crate::platform::Platform;
use crate::source::doubt::Doubt;
use crate::source::kind::{Kind, Packaging, Pinnable};
use crate::source::parts::Parts;
use crate::source::table::Place;
use crate::source::{Fetcher, Outlook};
use crate::tree::{Links, Tree};

#[derive(Clone, Debug)]
pub struct GitSource {
    /// As written.
    pub url: String,
    /// That of the file which gives `url`, where a relative path starts.
    pub directory: PathBuf,
    /// The recipe's, where the relative path of a pin starts. It differs for a file that the recipe extends.
    pub recipe_directory: PathBuf,
    /// A commit, tag or branch; `HEAD` if the recipe names none.
    pub rev: String,
    pub submodules: bool,
    pub lfs: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Table {
    /// The URL or path of a git repository.
    git: Given<String>,
    /// For `git`: a full commit, a tag, a branch or a ref; by default `HEAD`.
    rev: Given<String>,
    /// For `git`: `false` leaves out submodules.
    submodules: Given<bool>,
    /// For `git`: `false` leaves LFS files as pointers.
    lfs: Given<bool>,
}

impl Kind for GitSource {
    const NAME: &str = "git";
    const LISTS: &[&str] = &[];
    type Table = Table;

    fn read(table: Table, place: &Place) -> Result<Self, Diagnostic> {
        let Table { git, rev, submodules, lfs } = table;
        Ok(Self {
            url: place.text(&git)?,
            directory: place.directory().to_owned(),
            recipe_directory: place.document.path().parent().map(Path::to_owned).unwrap_or_default(),
            rev: rev.trimmed().unwrap_or_else(|| "HEAD".to_owned()),
            submodules: submodules.unless_false(),
            lfs: lfs.unless_false(),
        })
    }

    fn describe(&self) -> String {
        self.describe_at(&public_url(&self.url))
    }

    fn identify(&self) -> String {
        if super::is_local(self) { self.describe_at("a local repository") } else { self.describe() }
    }

    fn packaging(&self) -> Packaging {
        Packaging::Other
    }

    fn later_fields(&self) -> Fields {
        let Self { url: _, directory: _, recipe_directory: _, rev: _, submodules, lfs } = self;
        Fields::default().with("submodules", submodules).with("lfs", lfs)
    }
}

impl Pinnable for GitSource {
    type Pin = GitPin;
    type Error = GitError;

    fn request(&self, _: Platform) -> Fields {
        super::request(self)
    }

    fn former_pin(&self, fetcher: &Fetcher, find: &dyn Fn(&Fields) -> Option<GitPin>) -> Option<GitPin> {
        super::former_pin(fetcher, self, find)
    }

    fn is_relative(&self) -> bool {
        super::relative_path(self).is_some()
    }

    fn doubt(&self) -> Option<Doubt> {
        let way_out = "give its `rev` as a full commit, which has a pin of its own";
        super::refs::full_commit(&self.rev).is_none().then(|| Doubt { omitted: omitted_from(&self.url), way_out })
    }

    fn resolve(&self, fetcher: &Fetcher, _: Platform) -> Result<GitPin, GitError> {
        super::pin(fetcher, self)
    }

    fn outlook(&self, fetcher: &Fetcher, pin: &GitPin) -> Result<Outlook, GitError> {
        super::newer::outlook(fetcher, self, pin)
    }

    fn fetch(&self, fetcher: &Fetcher, pin: &GitPin) -> Result<(Tree, Links), GitError> {
        Ok((Tree::clone(&*super::fetch(fetcher, self, pin)?), Links::Contained))
    }

    fn parts<'a>(&'a self, _: &'a Fetcher<'a>, _: &'a GitPin) -> Result<Parts<'a>, GitError> {
        Ok(Vec::new())
    }
}

impl GitSource {
    fn describe_at(&self, place: &str) -> String {
        let unless = |taken, what| if taken { "" } else { what };
        format!("{place} at {}{}{}", self.rev, unless(self.submodules, ", no submodules"), unless(self.lfs, ", no LFS"))
    }
}
