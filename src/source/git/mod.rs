//! Git sources. The tree is the committed bytes: no attribute, filter or user setting changes it.
//!
//! Each commit is one download, and its LFS files another. Both are keyed by the commit alone, so
//! forks and mirrors share them. Submodules and LFS files are then laid in, on manifests.

mod error;
mod lfs;
mod location;
mod newer;
mod origin;
mod pin;
mod program;
mod refs;
mod remote;
mod settings;
mod snapshot;
#[cfg(test)]
mod tests;
mod transport;

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Download, Fetcher};
use crate::digest::Fields;
use crate::net::{DOWNLOADS, public_url};
use crate::parallel;
use crate::platform::real_path;
use crate::report::{Silent, Unit};
use crate::store::StoredTree;
use crate::tree::{Tree, TreePath};
pub use error::{Failure, GitError};
use location::Location;
pub(super) use newer::newer_tag;
pub use origin::GitSource;
pub use pin::GitPin;
use remote::Remote;
pub(super) use remote::initialize;

/// PyTorch, which has more than most, has about a hundred submodules on four levels.
const MAX_SUBMODULES: usize = 2000;
const MAX_NESTING: usize = 16;

pub fn request(source: &GitSource) -> Fields {
    GitPin::request_for(&pinned_url(source), &source.rev)
}

/// The URL as a pin holds it.
fn pinned_url(source: &GitSource) -> String {
    let Some(path) = relative_path(source).filter(|_| source.directory != source.recipe_directory) else {
        return public_url(&source.url);
    };
    super::table::path_from(&source.recipe_directory, &source.directory, path)
}

fn relative_path(source: &GitSource) -> Option<PathBuf> {
    match Location::parse(&source.url) {
        Ok(Location::Local(path)) if path.is_relative() => Some(path),
        _ => None,
    }
}

/// The first release filed a relative path as written, whichever file gave it. Such a pin is this
/// source's unless its commit shows otherwise.
fn former_pin(fetcher: &Fetcher, source: &GitSource, find: &dyn Fn(&Fields) -> Option<GitPin>) -> Option<GitPin> {
    relative_path(source)?;
    let pin = find(&GitPin::request_for(&source.url, &source.rev))?;
    let commit = refs::full_commit(&pin.commit)?;
    let look_in = |url: &str| Remote::open(fetcher, url)?.fetch(commit, &Silent).map(drop);
    let own = address(source);
    let namesake = address(&GitSource { directory: source.recipe_directory.clone(), ..source.clone() });
    let is_another_s =
        matches!(look_in(&own), Err(Failure::MissingCommit(_))) || namesake != own && look_in(&namesake).is_ok();
    (!is_another_s).then_some(pin)
}

/// Whether the repository is on this machine.
pub fn is_local(source: &GitSource) -> bool {
    Location::parse(&source.url).is_ok_and(|location| location.is_local())
}

/// The URL to fetch from.
fn address(source: &GitSource) -> String {
    let Some(path) = relative_path(source).map(|path| source.directory.join(path)) else { return source.url.clone() };
    // Submodules' URLs climb from it by names, so it must not end in `..`.
    real_path(&path).unwrap_or(path).to_string_lossy().into_owned()
}

/// The commit that `rev` names now. A whole commit id needs no network.
pub fn pin(fetcher: &Fetcher, source: &GitSource) -> Result<GitPin, GitError> {
    let url = pinned_url(source);
    let resolve = || {
        Location::parse(&source.url)?;
        if let Some(commit) = refs::full_commit(&source.rev) {
            return Ok(commit);
        }
        fetcher.reporter.status("Resolving", &format!("{url} at {}", source.rev));
        Remote::open(fetcher, &address(source))?.list()?.resolve(&source.rev)
    };
    let commit = resolve().map_err(|failure| failure.at(&source.url))?;
    Ok(GitPin { url, rev: source.rev.clone(), commit: commit.to_string() })
}

pub fn fetch(fetcher: &Fetcher, source: &GitSource, pin: &GitPin) -> Result<StoredTree, GitError> {
    let assembly = Assembly { fetcher, source, submodules: AtomicUsize::new(0) };
    let tree = assembly.tree(&address(source), &pin.commit, 0)?;
    let stored = fetcher.store.import().and_then(|import| import.commit(tree));
    stored.map_err(|error| Failure::from(error).at(&source.url))
}

/// One source, on its way to being one tree.
struct Assembly<'a> {
    fetcher: &'a Fetcher<'a>,
    source: &'a GitSource,
    submodules: AtomicUsize,
}

impl Assembly<'_> {
    fn tree(&self, url: &str, commit: &str, nesting: usize) -> Result<Tree, GitError> {
        let (mut tree, submodules) = self.own_files(url, commit).map_err(|failure| failure.at(url))?;
        if !self.source.submodules {
            return Ok(tree);
        }
        let trees = parallel::try_map(&submodules, DOWNLOADS, |submodule| {
            let own_url = self.admit(url, submodule, nesting).map_err(|failure| failure.at(url))?;
            self.tree(&own_url, &submodule.commit, nesting + 1)
        })?;
        for (submodule, inner) in submodules.iter().zip(trees) {
            tree.graft(&submodule.path, &inner).map_err(|error| Failure::from(error).at(url))?;
        }
        Ok(tree)
    }

    fn own_files(&self, url: &str, commit: &str) -> Result<(Tree, Vec<snapshot::Submodule>), Failure> {
        let id = refs::full_commit(commit).ok_or_else(|| Failure::MissingCommit(commit.to_owned()))?;
        let name = format!("{} at {}", public_url(url), &commit[..12]);
        let download = |kind, name| Download { name, fields: Fields::default().with(kind, id), redistributable: true };
        let stored = self.fetcher.download(&download("git-commit", name.clone()), |import| {
            let progress = self.fetcher.reporter.start("Fetching", &name, Unit::Bytes);
            let remote = Remote::open(self.fetcher, url)?;
            snapshot::import(&remote.fetch(id, &*progress)?, id, import)
        })?;
        let (mut tree, links) = snapshot::open(&stored, self.fetcher.store)?;
        if self.source.lfs && !links.pointers.is_empty() {
            let download = download("git-lfs", format!("the LFS files of {name}"));
            let large = self.fetcher.download(&download, |import| {
                let progress = self.fetcher.reporter.start("Fetching", &download.name, Unit::Bytes);
                lfs::import(self.fetcher, url, &tree, &links.pointers, import, &*progress)
            })?;
            tree.graft(&TreePath::ROOT, &large)?;
        }
        Ok((tree, links.submodules))
    }

    /// The submodule's whole URL, if it may be fetched.
    fn admit(&self, parent: &str, submodule: &snapshot::Submodule, nesting: usize) -> Result<String, Failure> {
        let refuse = |why| Failure::Submodule { path: submodule.path.clone(), why };
        if nesting == MAX_NESTING || self.submodules.fetch_add(1, Ordering::Relaxed) >= MAX_SUBMODULES {
            return Err(refuse("forge's limit is 2000 submodules on 16 levels"));
        }
        let url = location::submodule_url(parent, &submodule.url).ok_or_else(|| refuse("its URL climbs too far"))?;
        if Location::parse(&url).is_ok_and(|it| it.is_local()) && !Location::parse(parent)?.is_local() {
            return Err(refuse("a remote repository may not name one on this machine"));
        }
        Ok(url)
    }
}
