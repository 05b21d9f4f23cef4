//! From pinned sources to one tree: fetching, reshaping and merging.

use std::collections::BTreeMap;

use super::{Material, PinnedSource, reshape_error};
use crate::build::notices::number_notices;
use crate::build::{BuildError, Builder, Member, Work, merge};
use crate::digest::Key;
use crate::recipe::Recipe;
use crate::relocate::InstallRoot;
use crate::source::{Fetcher, Reshaped, SourceError, prefetch};
use crate::store::{Import, StoredTree};
use crate::tree::{Links, Tree, TreePath};

/// A recipe's sources as one tree, and the directories of a root file system that it was cut from.
pub(in crate::build) struct Gathered {
    pub tree: StoredTree,
    pub roots: Vec<InstallRoot>,
}

impl Builder {
    /// Fetches, reshapes and merges.
    pub(in crate::build) fn gather(&self, recipe: &Recipe, sources: &[PinnedSource]) -> Result<Gathered, BuildError> {
        let originals = crate::parallel::try_map(sources, sources.len(), |source| self.original(recipe, source))?;
        let import = self.store().import()?;
        let (mut trees, mut roots) = (Vec::new(), Vec::new());
        for (source, original) in sources.iter().zip(originals) {
            trees.push(shape(&import, recipe, source, original, &mut roots)?);
        }
        let trees = number_notices(trees, &recipe.overrides)?;
        let labels: Vec<_> = (1..=trees.len()).map(|number| format!("source {number} of {}", recipe.name)).collect();
        let member =
            |(index, (name, tree))| Member { name, tree, overrides: &recipe.overrides, above: (0..index).collect() };
        let members: Vec<_> = labels.iter().map(String::as_str).zip(&trees).enumerate().map(member).collect();
        Ok(Gathered { tree: import.commit(merge(&members)?)?, roots })
    }

    /// A source's files before reshaping, and those that it lists.
    fn original(&self, recipe: &Recipe, source: &PinnedSource) -> Result<Original, BuildError> {
        let (tree, links) = match &source.material {
            Material::Local => {
                let (tree, links) = source.loaded.files().expect("a `path` source has files");
                ((**tree).clone(), *links)
            }
            Material::Recipe(step) => {
                let links = if matches!(step.work, Work::Root(_)) { Links::Rooted } else { Links::Contained };
                ((*self.realize(step)?.tree).clone(), links)
            }
            Material::Pinned(pin) => {
                let _open = self.open_steps.acquire();
                let fetched =
                    self.fetching_relocated(&recipe.relocate, |fetcher| source.source.origin.fetch(fetcher, pin)).0;
                fetched.map_err(BuildError::of_source("fetch a source", &recipe.name))?
            }
        };
        let listed = self.fetching(|fetcher| fetch_listed(fetcher, source)).0;
        let listed = listed.map_err(BuildError::of_source("fetch the listed downloads", &recipe.name))?;
        Ok(Original { tree, links, listed })
    }

    /// Fetches the sources' downloads, and gives for each key whether a public cache may hold it.
    pub(in crate::build) fn downloads(
        &self,
        recipe: &Recipe,
        sources: &[PinnedSource],
    ) -> Result<BTreeMap<Key, bool>, BuildError> {
        let mut keys = BTreeMap::new();
        for source in sources {
            let (fetched, used) = self.fetching_relocated(&recipe.relocate, |fetcher| {
                source.pin().map(|pin| source.source.origin.fetch(fetcher, pin)).transpose()?;
                Ok::<_, SourceError>(fetch_listed(fetcher, source)?)
            });
            fetched.map_err(BuildError::of_source("fetch a source", &recipe.name))?;
            let public = recipe.redistributable.unwrap_or(source.is_redistributable());
            keys.extend(used.into_iter().map(|key| (key, public)));
        }
        Ok(keys)
    }
}

struct Original {
    tree: Tree,
    links: Links,
    listed: Option<Tree>,
}

fn fetch_listed(fetcher: &Fetcher, source: &PinnedSource) -> Result<Option<Tree>, prefetch::PrefetchError> {
    let listed = source.source.prefetch.as_ref().zip(source.prefetch.as_ref());
    listed.map(|(wanted, pin)| prefetch::fetch(fetcher, wanted, pin)).transpose()
}

fn shape(
    import: &Import,
    recipe: &Recipe,
    source: &PinnedSource,
    original: Original,
    roots: &mut Vec<InstallRoot>,
) -> Result<Reshaped, BuildError> {
    let reshaped = source.loaded.reshape(import, &original.tree, original.links);
    let mut reshaped = reshaped.map_err(|error| reshape_error(recipe, &error))?;
    if original.links == Links::Rooted {
        let whole = reshaped.roots.is_empty().then_some(TreePath::ROOT);
        let root = |path: &TreePath| InstallRoot { path: format!("/{}", path.as_str()), into: reshaped.into.clone() };
        roots.extend(reshaped.roots.iter().chain(&whole).map(root));
    }
    if let Some(listed) = &original.listed {
        reshaped.tree.graft(&TreePath::ROOT, listed)?;
    }
    Ok(reshaped)
}
