//! One face for every kind of source: pinning it, naming it in a key, and fetching its tree.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::notices::number_notices;
use super::{BuildError, Builder, Member, Step, Work, merge};
use crate::digest::{Fields, Key};
use crate::lockfile::{Freshness, Pin, Pins, PrefetchPin};
use crate::net::public_url;
use crate::platform::Platform;
use crate::recipe::{Handling, Origin, Recipe, Source};
use crate::relocate::Root;
use crate::source::{Fetcher, apt, git, image, path, pip, prefetch, reshape, url};
use crate::store::{Import, StoredTree};
use crate::tree::{Links, Tree, TreePath};

#[derive(Clone)]
pub struct PinnedSource {
    pub source: Source,
    pub material: Material,
    pub prefetch: Option<PrefetchPin>,
    /// `origin` is what the recipe asks for, and those that begin with `pin` are what it got.
    pub(super) fields: Fields,
}

#[derive(Clone)]
pub enum Material {
    Pinned(Arc<Pin>),
    Recipe(Arc<Step>),
    /// A `path` source, as it is now.
    Local(StoredTree, Links),
}

/// A recipe's sources as one tree, and the directories of a root file system that it was cut from.
pub(super) struct Gathered {
    pub tree: StoredTree,
    pub roots: Vec<Root>,
}

/// What the lockfile is asked for, unless the source has no pin.
pub(super) fn request(origin: &Origin, platform: Platform) -> Option<Fields> {
    Some(match origin {
        Origin::Url(source) => url::request(source),
        Origin::Git(source) => git::request(source),
        Origin::Apt(source) => apt::request(source, platform),
        Origin::Image(reference) => image::request(reference, platform),
        Origin::Pip(source) => pip::request(source, platform),
        Origin::Recipe(_) | Origin::Path(_) => return None,
    })
}

/// The origin in words, with no credential and all that decides its files.
pub(super) fn describe(origin: &Origin) -> String {
    describe_at(origin, public_url)
}

/// The same for a key, without the directories of this machine. The pin stands for what is there.
fn identify(origin: &Origin) -> String {
    let local = match origin {
        Origin::Url(source) => url::local_path(source).and_then(|path| Some(path.file_name()?.display().to_string())),
        Origin::Git(source) => git::is_local(source).then(|| "a local repository".to_owned()),
        _ => None,
    };
    describe_at(origin, |url| local.clone().unwrap_or_else(|| public_url(url)))
}

fn describe_at(origin: &Origin, place: impl Fn(&str) -> String) -> String {
    let handled = |handling| match handling {
        Handling::Unpack => "",
        Handling::Keep => ", kept whole",
        Handling::KeepExecutable => ", kept as a program",
    };
    let unless = |taken, what| if taken { "" } else { what };
    match origin {
        Origin::Url(source) => format!("{}{}", place(&source.urls[0]), handled(source.handling)),
        Origin::Git(source) => {
            let left_out = [unless(source.submodules, ", no submodules"), unless(source.lfs, ", no LFS")].concat();
            format!("{} at {}{left_out}", place(&source.url), source.rev)
        }
        Origin::Apt(source) => format!("apt {}", source.packages.join(", ")),
        Origin::Image(reference) => format!("image {reference}"),
        Origin::Pip(source) => format!("pip {}", source.requirements.join(", ")),
        Origin::Recipe(name) => format!("recipe {name}"),
        Origin::Path(_) => "path".to_owned(),
    }
}

/// What a pin fixes, without dates or file names that can change while the bytes do not.
pub(super) fn pin_fields(pin: &Pin) -> Fields {
    let mut fields = Fields::default();
    match pin {
        Pin::Url(pin) => fields.set("pin", &pin.hash),
        Pin::Git(pin) => fields.set("pin", &pin.commit),
        Pin::Image(pin) => fields.set("pin", &pin.digest),
        Pin::Apt(pin) => pin
            .packages
            .iter()
            .for_each(|deb| fields.set(format!("pin.{}", deb.name), format!("{} {}", deb.version, deb.hash))),
        Pin::Pip(pin) => {
            pin.files().for_each(|(name, it)| fields.set(format!("pin.{name}"), format!("{} {}", it.version, it.hash)))
        }
        Pin::Prefetch(pin) => {
            pin.files.iter().for_each(|it| fields.set(format!("pin.{}", it.name), format!("{} {}", it.url, it.hash)))
        }
    }
    fields
}

impl PinnedSource {
    pub(super) fn new(recipe: &Recipe, source: &Source, material: Material) -> Result<Self, BuildError> {
        let mut fields = reshape::fields(&source.reshape).map_err(|error| reshape_error(recipe, &error))?;
        fields.set("origin", identify(&source.origin));
        match &material {
            Material::Pinned(pin) => fields.nest("", &pin_fields(pin)),
            Material::Local(tree, links) => {
                fields.set("files", format!("{}{}", tree.id(), if *links == Links::Rooted { " rooted" } else { "" }))
            }
            Material::Recipe(_) => {}
        }
        Ok(Self { source: source.clone(), material, prefetch: None, fields })
    }

    pub fn pin(&self) -> Option<&Pin> {
        if let Material::Pinned(pin) = &self.material { Some(pin) } else { None }
    }

    /// The packages that its debs expect of the system.
    pub fn system_needs(&self) -> &[String] {
        if let Some(Pin::Apt(pin)) = self.pin() { &pin.system_needs } else { &[] }
    }

    pub(super) fn is_redistributable(&self) -> bool {
        match (&self.material, self.pin()) {
            (Material::Recipe(step), _) => step.redistributable,
            (_, Some(Pin::Image(_))) => false,
            (_, Some(Pin::Apt(pin))) => pin.url.is_none(),
            _ => true,
        }
    }
}

fn reshape_error(recipe: &Recipe, error: &reshape::ReshapeError) -> BuildError {
    recipe.error(error.span(), crate::report::describe(error)).into()
}

impl Builder {
    /// Gives `work` a fetcher that asks the caches first. Also gives the keys of its downloads.
    pub(super) fn fetching<T>(&self, work: impl FnOnce(&Fetcher) -> T) -> (T, Vec<Key>) {
        self.fetching_relocated(&[], work)
    }

    fn fetching_relocated<T>(&self, roots: &[String], work: impl FnOnce(&Fetcher) -> T) -> (T, Vec<Key>) {
        let services = &self.services;
        let from_caches = |key| self.restore_download(key);
        let fetcher = Fetcher::new(&services.store, &services.net, &services.env, &*services.reporter)
            .with_fallback(&from_caches)
            .relocating(roots);
        (work(&fetcher), fetcher.used())
    }

    /// The pin of a source that has one, from the lockfile or else from its origin.
    pub(super) fn pin(
        &self,
        pins: &Pins,
        recipe: &str,
        origin: &Origin,
        platform: Platform,
        freshness: Freshness,
    ) -> Result<Option<Pin>, BuildError> {
        let resolve = |fetcher: &Fetcher| -> Result<Pin, Box<dyn std::error::Error + Send + Sync>> {
            Ok(match origin {
                Origin::Url(source) => url::pin(fetcher, source)?.into(),
                Origin::Git(source) => git::pin(fetcher, source)?.into(),
                Origin::Apt(source) => apt::pin(fetcher, source, platform)?.into(),
                Origin::Image(reference) => image::pin(fetcher, reference, platform)?.into(),
                Origin::Pip(source) => pip::pin(fetcher, source, platform)?.into(),
                Origin::Recipe(_) | Origin::Path(_) => unreachable!("these have no request"),
            })
        };
        let resolve = || self.fetching(resolve).0.map_err(BuildError::of_source("pin a source", recipe));
        let get = |request| pins.get(request, &format!("{} of `{recipe}`", describe(origin)), freshness, resolve);
        request(origin, platform).map(get).transpose()
    }

    pub(super) fn read_path(
        &self,
        recipe: &Recipe,
        source: &Source,
        local: &crate::recipe::PathSource,
    ) -> Result<Material, BuildError> {
        let imported = path::import(self.store(), local)
            .map_err(|error| recipe.error(source.span.clone(), crate::report::describe(&error)))?;
        let is_deb = local.handling == Handling::Unpack && crate::archive::is_deb(&local.path);
        Ok(Material::Local(imported, if is_deb { Links::Rooted } else { Links::Contained }))
    }

    /// Pins the downloads that the source lists, which takes its files the first time.
    pub(super) fn pin_prefetch(
        &self,
        pins: &Pins,
        recipe: &Recipe,
        source: &mut PinnedSource,
        freshness: Freshness,
    ) -> Result<(), BuildError> {
        let Some(wanted) = &source.source.prefetch else { return Ok(()) };
        let of_recipe =
            if let Material::Recipe(step) = &source.material { step.key.to_string() } else { String::new() };
        let identity = format!(
            "{} ({})",
            identify(&source.source.origin),
            source.fields.clone().with("recipe", of_recipe).key("source").short()
        );
        let resolve = || {
            let tree = self.gather(recipe, std::slice::from_ref(source))?.tree;
            let pinned = self.fetching(|fetcher| prefetch::pin(fetcher, wanted, &identity, &tree)).0;
            pinned.map_err(BuildError::of_source("pin the listed downloads", &recipe.name))
        };
        let what = format!("{} of `{}`", wanted.list, recipe.name);
        let pin: PrefetchPin = pins.get(prefetch::request(wanted, &identity), &what, freshness, resolve)?;
        source.fields.nest("prefetch.", &pin_fields(&pin.clone().into()).with("into", &wanted.into));
        source.prefetch = Some(pin);
        Ok(())
    }

    /// Fetches, reshapes and merges.
    pub(super) fn gather(&self, recipe: &Recipe, sources: &[PinnedSource]) -> Result<Gathered, BuildError> {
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
            Material::Local(tree, links) => ((**tree).clone(), *links),
            Material::Recipe(step) => {
                let links = if matches!(step.work, Work::Root(_)) { Links::Rooted } else { Links::Contained };
                ((*self.realize(step)?.tree).clone(), links)
            }
            Material::Pinned(pin) => {
                let _open = self.open_steps.acquire();
                let fetched =
                    self.fetching_relocated(&recipe.relocate, |fetcher| fetch(fetcher, &source.source.origin, pin)).0;
                fetched.map_err(BuildError::of_source("fetch a source", &recipe.name))?
            }
        };
        let listed = source.source.prefetch.as_ref().zip(source.prefetch.as_ref());
        let listed =
            listed.map(|(wanted, pin)| self.fetching(|fetcher| prefetch::fetch(fetcher, wanted, pin)).0).transpose();
        Ok(Original {
            tree,
            links,
            listed: listed.map_err(BuildError::of_source("fetch the listed downloads", &recipe.name))?,
        })
    }

    /// Fetches the sources' downloads, and gives for each key whether a public cache may hold it.
    pub(super) fn downloads(
        &self,
        recipe: &Recipe,
        sources: &[PinnedSource],
    ) -> Result<BTreeMap<Key, bool>, BuildError> {
        let mut keys = BTreeMap::new();
        for source in sources {
            let (fetched, used) = self.fetching_relocated(&recipe.relocate, |fetcher| {
                source.pin().map(|pin| fetch(fetcher, &source.source.origin, pin)).transpose()?;
                let listed = source.source.prefetch.as_ref().zip(source.prefetch.as_ref());
                listed.map(|(wanted, pin)| prefetch::fetch(fetcher, wanted, pin)).transpose().map_err(Into::into)
            });
            fetched.map_err(BuildError::of_source::<Box<dyn std::error::Error + Send + Sync>>(
                "fetch a source",
                &recipe.name,
            ))?;
            keys.extend(
                used.into_iter().map(|key| (key, recipe.redistributable.unwrap_or(source.is_redistributable()))),
            );
        }
        Ok(keys)
    }
}

struct Original {
    tree: Tree,
    links: Links,
    listed: Option<Tree>,
}

fn fetch(
    fetcher: &Fetcher,
    origin: &Origin,
    pin: &Pin,
) -> Result<(Tree, Links), Box<dyn std::error::Error + Send + Sync>> {
    let (tree, links) = match (origin, pin) {
        (Origin::Url(source), Pin::Url(pin)) => {
            return Ok(url::fetch(fetcher, source, pin).map(|it| (it.tree, it.links))?);
        }
        (Origin::Git(source), Pin::Git(pin)) => (git::fetch(fetcher, source, pin)?, Links::Contained),
        (Origin::Apt(source), Pin::Apt(pin)) => (apt::fetch(fetcher, source, pin)?, Links::Rooted),
        (_, Pin::Image(pin)) => (image::fetch(fetcher, pin)?, Links::Rooted),
        (_, Pin::Pip(pin)) => (pip::fetch(fetcher, pin)?, Links::Contained),
        _ => unreachable!("a source's pin is of its own kind"),
    };
    Ok(((*tree).clone(), links))
}

fn shape(
    import: &Import,
    recipe: &Recipe,
    source: &PinnedSource,
    original: Original,
    roots: &mut Vec<Root>,
) -> Result<reshape::Reshaped, BuildError> {
    let reshaped = reshape::apply(import, &original.tree, &source.source.reshape, original.links);
    let mut reshaped = reshaped.map_err(|error| reshape_error(recipe, &error))?;
    if original.links == Links::Rooted {
        let whole = reshaped.roots.is_empty().then_some(TreePath::ROOT);
        let root = |path: &TreePath| Root { path: format!("/{}", path.as_str()), into: reshaped.into.clone() };
        roots.extend(reshaped.roots.iter().chain(&whole).map(root));
    }
    if let Some(listed) = &original.listed {
        reshaped.tree.graft(&TreePath::ROOT, listed)?;
    }
    Ok(reshaped)
}
