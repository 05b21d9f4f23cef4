//! What a run wants of each image and each download. It is noted before a round begins, so that
//! cuts which share a layer read it once, and an image that a job will run in is kept whole.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Engine, EngineError};
use crate::cache::FileList;
use crate::digest::{Checksum, Key};
use crate::plan::{Layer, PinnedSource, Step, reachable};
use crate::recipe::Evidence;
use crate::report::AnyError;
use crate::source::parts::{Orders, Sifted};
use crate::source::{Fetcher, ImagePin, Pinned, Wish, image};

#[derive(Default)]
pub(super) struct Wanted {
    /// By the image's digest. With `None`, all of it is wanted.
    images: Mutex<HashMap<Checksum, Option<Vec<Wish>>>>,
    /// The images that a test runs in, unless it has passed elsewhere.
    for_tests: Mutex<HashSet<Checksum>>,
    orders: Mutex<Orders>,
}

/// The image that a source is, or that it cuts as it is.
pub(super) fn image_of(source: &PinnedSource) -> Option<ImagePin> {
    match source.cut().and_then(|whole| whole.layer()) {
        Some(Layer::Image(pin)) => Some(pin.clone()),
        _ => source.pin()?.clone().try_into().ok(),
    }
}

impl Wanted {
    /// If `step` is a base, its whole root is wanted.
    pub fn note_root(&self, step: &Step) {
        if let Some(pin) = step.layer().and_then(Layer::image) {
            self.images.lock().insert(pin.digest.clone(), None);
        }
    }

    /// A test draws on `step`. A cut that has no list reads every layer anyway, and then keeps them for it.
    pub fn note_test(&self, step: &Step) {
        self.for_tests.lock().extend(step.layer().and_then(Layer::image).map(|pin| pin.digest.clone()));
    }

    /// `step` is going to be made.
    pub fn note_step(&self, step: &Step) {
        step.stage().iter().flat_map(|stage| &stage.base).for_each(|base| self.note_root(base));
        step.sources.iter().for_each(|source| self.note_source(source));
        let Some(Layer::Image(pin)) = step.layer() else { return self.note_root(step) };
        for evidence in step.recipe.confirm.values() {
            match evidence {
                Evidence::File(file) | Evidence::Macros { file, .. } => self.note_wish(pin, Wish::of_file(file)),
                Evidence::Variable(_) => {}
                Evidence::Script(_) => self.note_root(step),
            }
        }
    }

    pub fn note_source(&self, source: &PinnedSource) {
        image_of(source).inspect(|pin| self.note_wish(pin, Wish::of(&source.source.reshape)));
    }

    /// The list is going to be followed.
    pub fn note_list(&self, list: &FileList) {
        let mut orders = self.orders.lock();
        list.files().into_iter().for_each(|(key, file)| _ = orders.entry(key).or_default().insert(file));
    }

    pub fn orders(&self) -> Orders {
        self.orders.lock().clone()
    }

    /// The layers behind `step` that belong to an image which is wanted whole.
    pub fn whole_layers(&self, fetcher: &Fetcher, step: &Step) -> Result<HashSet<Key>, AnyError> {
        let behind = reachable(step.edges(), |step| step.edges().collect());
        let bases = behind.iter().filter_map(|step| step.layer()?.image().cloned());
        let sources = behind.iter().map(|step| Arc::as_ref(step)).chain([step]).flat_map(|step| &step.sources);
        let mut layers = HashSet::new();
        for pin in bases.chain(sources.filter_map(image_of)) {
            if matches!(self.images.lock().get(&pin.digest), Some(None)) {
                layers.extend(image::parts(fetcher, &pin)?.iter().map(|layer| layer.download().key()));
            }
        }
        Ok(layers)
    }

    fn note_wish(&self, pin: &ImagePin, wish: Wish) {
        let mut images = self.images.lock();
        match images.entry(pin.digest.clone()).or_insert(Some(Vec::new())) {
            wishes if wish.takes_everything() || self.for_tests.lock().contains(&pin.digest) => *wishes = None,
            Some(wishes) if !wishes.contains(&wish) => wishes.push(wish),
            _ => {}
        }
    }
}

/// The image with only the files that this run wants of it, or `None` if it wants them all.
pub(super) fn sift(
    engine: &Engine,
    pin: &ImagePin,
    action: &'static str,
    recipe: &str,
) -> Result<Option<Sifted>, EngineError> {
    let Some(wishes) = engine.wanted.images.lock().get(&pin.digest).cloned().flatten() else { return Ok(None) };
    let sift = || engine.services.fetching(|fetcher| image::sift(fetcher, pin, &wishes)).0;
    engine.alone(pin.fields().key("sifting"), sift).map(Some).map_err(EngineError::of_source(action, recipe))
}
