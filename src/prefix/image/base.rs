//! What an image lies on. A base's own image keeps its layers, by their digests, and what forge
//! installed over that is one more.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::ImageError;
use super::division::{Share, difference};
use crate::digest::Checksum;
use crate::engine::{Report, Services};
use crate::plan::{Layer, Step};
use crate::registry::Descriptor;
use crate::source::{ImagePin, image};
use crate::store::Import;
use crate::tree::{Mode, Tree};

pub(super) const LAYER: &str = "application/vnd.oci.image.layer.v1.tar";

/// The default is no base at all.
#[derive(Default)]
pub(super) struct Base {
    pub name: Option<String>,
    pub root: Tree,
    pub image: Option<(ImagePin, Vec<Descriptor>)>,
    pub config: Inherited,
    pub env: BTreeMap<String, String>,
    pub added: Option<Share>,
}

/// The parts of an image's configuration that hold for one that is laid on it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Inherited {
    pub variant: Option<String>,
    pub config: Option<Map<String, Value>>,
    pub rootfs: RootFs,
    pub history: Option<Vec<Value>>,
}

#[derive(Default, Deserialize)]
pub(super) struct RootFs {
    pub diff_ids: Option<Vec<Checksum>>,
}

/// The steps whose trees an image on `base` takes: itself, and the image at its bottom.
pub fn base_steps(base: &Arc<Step>) -> Vec<&Arc<Step>> {
    let below = std::iter::successors(Some(base), |step| step.layer()?.below()).skip(1);
    std::iter::once(base).chain(below.filter(|step| matches!(step.layer(), Some(Layer::Image(_))))).collect()
}

impl Base {
    /// `report` has the results of [`base_steps`].
    pub fn of(services: &Services, import: &Import, top: &Arc<Step>, report: &Report) -> Result<Self, ImageError> {
        let name = top.name().to_owned();
        let mut base = Self { name: Some(name.clone()), root: Tree::clone(&report.get(top)?.tree), ..Self::default() };
        let mut below = Tree::default();
        for step in base_steps(top) {
            let Some(Layer::Image(pin)) = step.layer() else { continue };
            let read = services.fetching(|fetcher| (image::description(fetcher, pin), image::config(fetcher, pin))).0;
            let ((mut layers, config), settings) = (read.0?, read.1?);
            let unfit = |why: String| ImageError::BadBase { image: pin.image.clone(), why };
            base.config = serde_json::from_slice(&config).map_err(|error| unfit(error.to_string()))?;
            if base.config.rootfs.diff_ids.as_ref().map_or(0, Vec::len) != layers.len() {
                return Err(unfit("it does not list a digest for each layer".to_owned()));
            }
            layers.iter_mut().for_each(|layer| layer.media_type = oci_type(&layer.media_type));
            (base.image, base.env) = (Some((pin.clone(), layers)), settings.env);
            below = Tree::clone(&report.get(step)?.tree);
        }
        let tree = difference(&below, &base.root, import.add_bytes(b"", Mode::Plain)?)?;
        base.added = (!tree.is_empty()).then(|| Share { recipes: vec![name], tree });
        Ok(base)
    }

    pub fn layers(&self) -> &[Descriptor] {
        self.image.as_ref().map_or(&[], |(_, layers)| layers)
    }
}

/// Tools refuse an OCI manifest that has Docker's names for the same kinds of layer.
fn oci_type(media_type: &str) -> String {
    let compression = ["gzip", "zstd"].into_iter().find(|ending| media_type.ends_with(ending));
    compression.map_or_else(|| LAYER.to_owned(), |compression| format!("{LAYER}+{compression}"))
}
