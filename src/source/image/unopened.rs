//! An image as its registry has it, for another image to be laid on.

use std::io::Read;

use super::{Failure, ImageError, ImagePin, pulling};
use crate::digest::{ChecksumReader, Fields};
use crate::net::NetError;
use crate::registry::Descriptor;
use crate::report::{ProgressReader, Unit};
use crate::source::{Download, Fetcher};
use crate::store::Import;
use crate::tree::{Entry, File, Mode, Tree, TreePath};

const BLOB: &str = "blob";

/// Its layers, and the bytes of its configuration. No layer is fetched.
pub fn description(fetcher: &Fetcher, pin: &ImagePin) -> Result<(Vec<Descriptor>, Vec<u8>), ImageError> {
    pulling(fetcher, &pin.image, |pull| pull.metadata(&pin.digest, None).map(|it| (it.layers, it.config_bytes)))
}

/// One of its layers, still compressed. Unpacking kept no copy, so this is a download of its own.
pub fn blob(fetcher: &Fetcher, pin: &ImagePin, layer: &Descriptor) -> Result<File, ImageError> {
    pulling(fetcher, &pin.image, |pull| {
        let Descriptor { digest, size, .. } = layer;
        let fields = Fields::default().with("image-blob", digest);
        let download = Download { fields, ..pull.layer_download(layer) };
        let fetch = |import: &Import| {
            let _room = fetcher.store.require_room(&download.name, *size)?;
            let progress = fetcher.reporter.start("Pulling", &download.name, Unit::Bytes);
            progress.set_total(*size);
            let body = pull.repository.blob(digest)?.ok_or_else(|| Failure::Gone(digest.clone()))?;
            let mut input =
                ChecksumReader::new(ProgressReader::new(body.take(*size), &*progress), [digest.algorithm()]);
            let mut writer = import.writer()?;
            std::io::copy(&mut input, &mut writer).map_err(NetError::from_read)?;
            let found = input.finish().map_err(NetError::from_read)?.remove(0);
            if found != *digest {
                return Err(Failure::Changed { what: "layer", stated: digest.clone(), found });
            }
            let mut tree = Tree::default();
            tree.insert(TreePath::new(BLOB)?, Entry::File(writer.finish(Mode::Plain)?))?;
            Ok(tree)
        };
        let tree = fetcher.download(&download, fetch)?;
        tree.get(BLOB).and_then(Entry::as_file).copied().ok_or_else(|| Failure::Damaged(digest.clone()))
    })
}
