//! An image's layers, each to be had alone.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use super::{Failure, ImageError, ImagePin, Pull, flattened};
use crate::archive::{Member, Sieve};
use crate::digest::Checksum;
use crate::registry::{Descriptor, Selector};
use crate::report::{AnyError, Message, Progress};
use crate::source::parts::{Part, Parts, Sifted, Supply};
use crate::source::{Download, Fetcher, Wish};
use crate::store::Import;

struct Image<'a> {
    pull: Pull<'a>,
    digest: Checksum,
    layers: Vec<Descriptor>,
    /// A registry grants a whole repository, so one answer serves every layer.
    probed: OnceLock<Result<(), Message>>,
}

struct Layer<'a> {
    image: Arc<Image<'a>>,
    descriptor: Descriptor,
}

/// No layer is fetched.
pub fn parts<'a>(fetcher: &'a Fetcher<'a>, pin: &ImagePin) -> Result<Parts<'a>, ImageError> {
    Ok(Image::open(fetcher, pin)?.parts())
}

/// The image's root file system, with only the files that `wishes` take.
pub fn sift(fetcher: &Fetcher, pin: &ImagePin, wishes: &[Wish]) -> Result<Sifted, AnyError> {
    let image = Image::open(fetcher, pin)?;
    let supply = Supply { fetcher, label: image.pull.reference.to_string(), parts: image.parts() };
    supply.sift(wishes, |listings| {
        let listed: HashMap<_, _> = image.distinct().map(|it| &it.digest).zip(listings).collect();
        flattened(&image.layers, |digest| Ok(listed[digest])).map_err(|failure| image.failed(failure))
    })
}

impl<'a> Image<'a> {
    fn open(fetcher: &'a Fetcher<'a>, pin: &ImagePin) -> Result<Arc<Self>, ImageError> {
        let pull = Pull::new(fetcher, &pin.image)?;
        let layers = pull.metadata(&pin.digest, None).map_err(|failure| pull.failed(failure))?.layers;
        Ok(Arc::new(Self { pull, digest: pin.digest.clone(), layers, probed: OnceLock::new() }))
    }

    /// Each layer once, where it comes last.
    fn distinct(&self) -> impl Iterator<Item = &Descriptor> {
        let is_last = |(index, layer): &(usize, &Descriptor)| {
            self.layers[index + 1..].iter().all(|later| later.digest != layer.digest)
        };
        self.layers.iter().enumerate().filter(is_last).map(|(_, layer)| layer)
    }

    fn parts(self: &Arc<Self>) -> Parts<'a> {
        let part = |layer: &Descriptor| Box::new(Layer { image: self.clone(), descriptor: layer.clone() }) as _;
        self.distinct().map(part).collect()
    }

    fn failed(&self, failure: Failure) -> AnyError {
        self.pull.failed(failure).into()
    }
}

impl Part for Layer<'_> {
    fn download(&self) -> Download {
        self.image.pull.layer_download(&self.descriptor)
    }

    fn size(&self) -> u64 {
        self.descriptor.size
    }

    fn fetch(&self, progress: &dyn Progress) -> Result<Vec<Member>, AnyError> {
        let Self { image, descriptor } = self;
        let stored = image.pull.layer(descriptor, progress);
        stored.and_then(|tree| image.pull.members(&descriptor.digest, &tree)).map_err(|failure| image.failed(failure))
    }

    fn sift(&self, import: &Import, sieve: &Sieve, progress: &dyn Progress) -> Result<Vec<Member>, AnyError> {
        self.image.pull.read(&self.descriptor, import, sieve, progress).map_err(|failure| self.image.failed(failure))
    }

    fn probe(&self) -> Result<(), Message> {
        let Image { pull, digest, probed, .. } = &*self.image;
        let found = |is_there: bool| is_there.then_some(()).ok_or_else(|| Message::of(&Failure::Gone(digest.clone())));
        // Some show their manifests to anybody, and guard only the layers.
        let probe = || {
            found(pull.repository.manifest(Selector::Digest(digest)).map_err(|it| Message::of(&it))?.is_some())?;
            found(pull.repository.has_blob(&self.descriptor.digest).map_err(|it| Message::of(&it))?)
        };
        probed.get_or_init(probe).clone()
    }
}
