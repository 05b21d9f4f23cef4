//! From a tag to one platform's manifest, and from that to its layers and configuration.
//! The stored tree has `manifest.json` and `config.json`, exactly as they were received.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use serde::Deserialize;

use super::{Failure, Pull};
use crate::digest::{Checksum, Fields};
use crate::net::NetError;
use crate::platform::Platform;
use crate::registry::{Descriptor, ImagePlatform, Manifest, RawManifest, Selector};
use crate::source::Download;
use crate::store::{Contents, Import};
use crate::tree::{Entry, Mode, Tree, TreePath};

const MANIFEST: &str = "manifest.json";
const CONFIG: &str = "config.json";

const MAX_CONFIG_BYTES: u64 = 16 << 20;
/// Docker itself runs no image of more than 127.
const MAX_LAYERS: usize = 1000;
/// How many manifests are read in search of a platform.
const MAX_VISITS: usize = 32;

/// What an image says of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ImageConfig {
    pub env: BTreeMap<String, String>,
    pub labels: BTreeMap<String, String>,
    pub platform: ImagePlatform,
}

pub(super) struct Metadata {
    pub layers: Vec<Descriptor>,
    pub config: ImageConfig,
    pub config_bytes: Vec<u8>,
}

#[derive(Deserialize)]
struct ConfigBlob {
    #[serde(flatten)]
    platform: ImagePlatform,
    config: Option<Settings>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Settings {
    env: Option<Vec<String>>,
    labels: Option<BTreeMap<String, String>>,
}

impl ImageConfig {
    fn parse(bytes: &[u8]) -> Result<Self, Failure> {
        let blob: ConfigBlob = serde_json::from_slice(bytes)
            .map_err(|error| Failure::NotAnImage(format!("its configuration is malformed: {error}")))?;
        let Settings { env, labels } = blob.config.unwrap_or_default();
        let variables = env.iter().flatten().filter(|it| !it.contains('\0')).filter_map(|it| it.split_once('='));
        let env = variables.filter(|(name, _)| !name.is_empty()).map(|(name, value)| (name.into(), value.into()));
        Ok(Self { env: env.collect(), labels: labels.unwrap_or_default(), platform: blob.platform })
    }
}

fn is_attestation(entry: &Descriptor) -> bool {
    entry.annotations.contains_key("vnd.docker.reference.type")
        || entry.platform.as_ref().is_some_and(|platform| platform.os == "unknown")
}

/// The descriptor of the configuration, if `manifest` is that of an image.
fn check(manifest: &Manifest) -> Result<&Descriptor, Failure> {
    let refuse = |why: String| Err(Failure::NotAnImage(why));
    let is_tar = |kind: &str| kind.contains(".image.") && kind.contains(".tar") && !kind.ends_with("+encrypted");
    if let Some(layer) = manifest.layers.iter().find(|layer| !is_tar(&layer.media_type)) {
        return refuse(format!("it has a layer of type `{}`", layer.media_type.escape_debug()));
    }
    match &manifest.config {
        None => refuse("its manifest names no configuration".into()),
        Some(config) if config.size > MAX_CONFIG_BYTES => refuse("its configuration is larger than 16 MiB".into()),
        Some(_) if manifest.layers.len() > MAX_LAYERS => refuse(format!("it has more than {MAX_LAYERS} layers")),
        Some(config) => Ok(config),
    }
}

impl Pull<'_> {
    pub(super) fn resolve(&self, platform: Platform) -> Result<Checksum, Failure> {
        self.fetcher.reporter.status("Resolving", &self.reference.to_string());
        let (os, architecture) = (platform.os.name(), platform.arch.debian_name());
        let fits = |stated: &ImagePlatform| stated.os == os && stated.architecture == architecture;
        let tag = Selector::Tag(self.reference.tag().unwrap_or("latest"));
        let top = self.repository.manifest(self.reference.digest().map_or(tag, Selector::Digest))?;
        // With each manifest goes whether an index vouched for its platform.
        let mut next = Some((top.ok_or(Failure::Unknown)?, false));
        let (mut pending, mut others, mut unfit) = (Vec::new(), BTreeSet::new(), None);
        for visit in 0..MAX_VISITS {
            let Some((raw, vouched)) = next.take() else { break };
            let mut manifest = self.repository.parse(&raw)?;
            if let Some(mut entries) = manifest.manifests.take() {
                entries.retain(|entry| entry.is_manifest() && !is_attestation(entry));
                others.extend(entries.iter().filter_map(|entry| Some(entry.platform.as_ref()?.to_string())));
                entries.retain(|entry| entry.platform.as_ref().is_none_or(fits));
                // The lowest variant runs on the most processors.
                entries.sort_by_key(|it| (it.platform.is_none(), it.platform.as_ref().map(|it| it.variant.clone())));
                pending.extend(entries.into_iter().rev());
            } else if let Err(why) = check(&manifest) {
                // An index may list signatures and other artifacts beside its images.
                unfit = unfit.or(Some(why).filter(|_| vouched || visit == 0));
            } else {
                let stated = self.metadata(&raw.digest, Some(&raw))?.config.platform;
                if vouched || fits(&stated) {
                    return Ok(raw.digest);
                }
                others.extend((!stated.os.is_empty()).then(|| stated.to_string()));
            }
            if let Some(entry) = pending.pop() {
                next = Some((self.manifest(&entry.digest)?, entry.platform.is_some()));
            }
        }
        let found = if others.is_empty() { "none".to_owned() } else { Vec::from_iter(others).join(", ") };
        Err(unfit.unwrap_or(Failure::NoPlatform { wanted: format!("{os}/{architecture}"), found }))
    }

    /// `at_hand` is the manifest, if it has just been received.
    pub(super) fn metadata(&self, digest: &Checksum, at_hand: Option<&RawManifest>) -> Result<Metadata, Failure> {
        let download = Download {
            name: format!("the manifest of {}", self.reference),
            fields: Fields::default().with("image-manifest", digest),
            redistributable: false,
        };
        let tree = self.fetcher.download(&download, |import| match at_hand {
            Some(raw) => self.import_metadata(raw, import),
            None => self.import_metadata(&self.manifest(digest)?, import),
        })?;
        let read = |name| match tree.get(name) {
            Some(Entry::File(file)) if file.size <= MAX_CONFIG_BYTES => Ok(self.fetcher.store.read(file)?),
            _ => Err(Failure::Damaged(digest.clone())),
        };
        let manifest = self.repository.parse(&RawManifest { digest: digest.clone(), bytes: read(MANIFEST)? })?;
        let config_bytes = read(CONFIG)?;
        Ok(Metadata { layers: manifest.layers, config: ImageConfig::parse(&config_bytes)?, config_bytes })
    }

    fn manifest(&self, digest: &Checksum) -> Result<RawManifest, Failure> {
        self.repository.manifest(Selector::Digest(digest))?.ok_or_else(|| Failure::Gone(digest.clone()))
    }

    fn import_metadata(&self, raw: &RawManifest, import: &Import) -> Result<Tree, Failure> {
        let manifest = self.repository.parse(raw)?;
        let Descriptor { digest, size, .. } = check(&manifest)?;
        let body = self.repository.blob(digest)?.ok_or_else(|| Failure::Gone(digest.clone()))?;
        let mut config = Vec::new();
        body.take(size + 1).read_to_end(&mut config).map_err(NetError::from_read)?;
        let found = digest.algorithm().hash(&config);
        if found != *digest {
            return Err(Failure::Changed { what: "configuration", stated: digest.clone(), found });
        }
        ImageConfig::parse(&config)?;
        let mut tree = Tree::default();
        for (name, bytes) in [(MANIFEST, &raw.bytes), (CONFIG, &config)] {
            tree.insert(TreePath::new(name)?, Entry::File(import.add_bytes(bytes, Mode::Plain)?))?;
        }
        Ok(tree)
    }
}
