//! What a recipe is made from: debs, wheels, images, commits, downloads and local files.
//!
//! A pin records no licence. The recipe's goes to what the recipe names itself, and what only comes
//! along with that, as a dependency or a listed download, is given none rather than a wrong one.

use super::component::Component;
use crate::plan::{PinnedSource, Step};
use crate::recipe::Recipe;
use crate::source::{Package, Pinned};

pub(super) fn of(step: &Step) -> Vec<Component> {
    let recipe = &step.recipe;
    let layers = std::iter::successors(step.layer(), |layer| layer.below()?.layer());
    let in_base = layers.flat_map(|layer| layer.pin().packages(None)).map(|it| component(it, recipe));
    in_base.chain(step.sources.iter().flat_map(|source| of_source(source, recipe))).collect()
}

fn of_source(source: &PinnedSource, recipe: &Recipe) -> Vec<Component> {
    let pinned = source.pin().into_iter().flat_map(|pin| pin.packages(recipe.version.as_deref()));
    let own = pinned.chain(source.loaded.package(&recipe.name)).map(|it| component(it, recipe));
    let patches = || source.source.reshape.patches.iter().filter_map(|patch| patch.get_ref().file_name());
    let patched = own.map(|it| patches().fold(it, |it, name| it.property("patch", name.display())));
    patched.chain(source.prefetch.iter().flat_map(|pin| pin.packages(None)).map(|it| component(it, recipe))).collect()
}

fn component(package: Package, recipe: &Recipe) -> Component {
    let Package { kind, name, version, purl, hashes, is_named, properties } = package;
    let licence = recipe.license.as_deref().filter(|_| is_named);
    let component = Component::new(kind, &name, version.as_deref()).located(purl).licensed(licence);
    let component = hashes.iter().fold(component, Component::hashed);
    properties.into_iter().fold(component, |component, (name, value)| component.property(name, value))
}
