//! Container images, flattened to one root file system.
//!
//! The manifest with its configuration is one download, and each layer another. All are keyed by
//! digest alone and checked against it before they are stored, so images share their layers and a
//! stored image needs no network.

mod flatten;
mod layer;
mod metadata;
mod newer;
mod origin;
mod part;
mod pin;
#[cfg(test)]
mod tests;
mod unopened;

use std::borrow::Borrow;
use std::cmp::Reverse;
use std::collections::HashMap;

pub use flatten::FlattenError;
pub use metadata::ImageConfig;

use super::Fetcher;
use crate::archive::{Fault, Member};
use crate::digest::{Checksum, Fields};
use crate::net::{DOWNLOADS, NetError};
use crate::parallel;
use crate::platform::Platform;
use crate::registry::{BadReference, Descriptor, Reference, RegistryError, Repository};
use crate::report::{Progress, Silent, Unit, errors};
use crate::store::{Need, StoreError, StoredTree};
use crate::tree::{Tree, TreeError};
pub use origin::ImageSource;
pub use part::{parts, sift};
pub use pin::ImagePin;
pub use unopened::{blob, description};

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum ImageError {
        #[error(transparent)]
        Reference(#[from] BadReference),
        #[error("cannot pull {image}: {failure}")]
        Pull { image: String, failure: Box<Failure> },
    }
);

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum Failure {
        #[error(transparent)]
        Registry(#[from] RegistryError),
        #[error(transparent)]
        Net(#[from] NetError),
        #[error(transparent)]
        Store(#[from] StoreError),
        #[error(transparent)]
        Tree(#[from] TreeError),
        #[error("the registry has no such image")]
        #[hint("check the name and the tag; a private image needs `docker login`")]
        Unknown,
        #[error("the registry no longer has {0}")]
        #[hint("run `forge update` to pin what the tag names now, or use a cache that holds the image")]
        Gone(Checksum),
        #[error("it is not published for {wanted}; its platforms are: {found}")]
        #[hint("choose another image or tag, or another --platform")]
        NoPlatform { wanted: String, found: String },
        #[error("it is not an image that forge can unpack: {0}")]
        #[hint("name an image that `docker run` would take")]
        NotAnImage(String),
        #[error("its {what} does not match its digest\n  stated: {stated}\n   found: {found}")]
        #[hint("the registry or its mirror is damaged; try another")]
        Changed { what: &'static str, stated: Checksum, found: Checksum },
        #[error("its layer {digest} cannot be unpacked: {fault}")]
        Unpack { digest: Checksum, fault: Box<Fault> },
        #[error("its layer {digest} does not fit on those below: {error}")]
        #[hint("choose another image or tag")]
        Flatten { digest: Checksum, error: FlattenError },
        #[error("the stored copy of {0} is damaged")]
        #[hint("run `forge verify --repair`")]
        Damaged(Checksum),
    }
);

pub fn request(reference: &str, platform: Platform) -> Fields {
    ImagePin::request_for(reference.trim(), platform)
}

/// The manifest that `reference` has for `platform` now. No layer is fetched.
pub fn pin(fetcher: &Fetcher, reference: &str, platform: Platform) -> Result<ImagePin, ImageError> {
    let digest = pulling(fetcher, reference, |pull| pull.resolve(platform))?;
    Ok(ImagePin { image: reference.trim().to_owned(), platform, digest })
}

/// What the image says of itself. No layer is fetched.
pub fn config(fetcher: &Fetcher, pin: &ImagePin) -> Result<ImageConfig, ImageError> {
    pulling(fetcher, &pin.image, |pull| Ok(pull.metadata(&pin.digest, None)?.config))
}

/// The image's root file system.
pub fn fetch(fetcher: &Fetcher, pin: &ImagePin) -> Result<StoredTree, ImageError> {
    pulling(fetcher, &pin.image, |pull| {
        let layers = pull.metadata(&pin.digest, None)?.layers;
        let stored = pull.layers(&layers)?;
        let root = flattened(&layers, |digest| pull.members(digest, &stored[digest]))?;
        Ok(fetcher.store.import()?.commit(root)?)
    })
}

fn flattened<M: Borrow<Vec<Member>>>(
    layers: &[Descriptor],
    members: impl Fn(&Checksum) -> Result<M, Failure>,
) -> Result<Tree, Failure> {
    let mut root = Tree::default();
    for Descriptor { digest, .. } in layers {
        let applied = flatten::apply(&mut root, members(digest)?.borrow());
        applied.map_err(|error| Failure::Flatten { digest: digest.clone(), error })?;
    }
    Ok(root)
}

/// One image, and the way to its registry.
struct Pull<'a> {
    fetcher: &'a Fetcher<'a>,
    /// As the recipe names it.
    image: String,
    reference: Reference,
    repository: Repository,
}

fn pulling<T>(fetcher: &Fetcher, image: &str, work: impl FnOnce(&Pull) -> Result<T, Failure>) -> Result<T, ImageError> {
    let pull = Pull::new(fetcher, image)?;
    work(&pull).map_err(|failure| pull.failed(failure))
}

impl<'a> Pull<'a> {
    fn new(fetcher: &'a Fetcher<'a>, image: &str) -> Result<Self, ImageError> {
        let (reference, image): (Reference, _) = (image.parse()?, image.trim().to_owned());
        match Repository::mirrored(fetcher.net, fetcher.env, &reference) {
            Ok(repository) => Ok(Self { fetcher, image, reference, repository }),
            Err(error) => Err(ImageError::Pull { image, failure: Box::new(error.into()) }),
        }
    }

    fn failed(&self, failure: Failure) -> ImageError {
        ImageError::Pull { image: self.image.clone(), failure: Box::new(failure) }
    }

    /// Largest first, since the largest layer decides when the pull ends.
    fn layers(&self, layers: &[Descriptor]) -> Result<HashMap<Checksum, StoredTree>, Failure> {
        let mut distinct: Vec<_> = layers.iter().collect();
        distinct.sort_by_key(|layer| (Reverse(layer.size), &layer.digest));
        distinct.dedup_by_key(|layer| &layer.digest);
        let mut needs = Vec::new();
        for layer in &distinct {
            if self.fetcher.store.result(self.layer_download(layer).key())?.is_none() {
                let is_plain = layer.media_type.ends_with(".tar");
                needs.push(if is_plain { layer.size.into() } else { Need::compressed(layer.size) });
            }
        }
        let need: Need = needs.into_iter().sum();
        let (_room, missing_bytes) = (self.fetcher.store.require_room(&self.reference, need)?, need.at_least);
        let progress: Box<dyn Progress> = match missing_bytes {
            0 => Box::new(Silent),
            _ => self.fetcher.reporter.start("Pulling", &self.reference.to_string(), Unit::Bytes),
        };
        progress.set_total(missing_bytes);
        let trees = parallel::try_map(&distinct, DOWNLOADS, |layer| self.layer(layer, &*progress))?;
        Ok(distinct.iter().map(|layer| layer.digest.clone()).zip(trees).collect())
    }
}
