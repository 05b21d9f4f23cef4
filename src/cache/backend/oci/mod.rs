//! A cache in one repository of an OCI registry. An object is a manifest, tagged with its name.
//!
//! The manifest's annotations hold the object's length and its first bytes. For a small object
//! those are all of it, so it costs one request each way; a larger one is also the only layer.
//!
//! GitLab takes only the types on its list, so a manifest has an image's types and no `artifactType`.
//! Those of the first release have other types and the same annotations, and either reads both.

mod inventory;

use std::io::{Cursor, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use base64::prelude::*;
use parking_lot::{Mutex, RwLock};

use super::transfer::{by_status, file_size};
use super::{Backend, Body, Inventory, Peek};
use crate::cache::CacheError;
use crate::cache::warnings::{Cause, Warnings};
use crate::digest::{Algorithm, Checksum, ChecksumReader};
use crate::environment::Environment;
use crate::net::{Net, Upload};
use crate::registry::{
    Credentials, Descriptor, Manifest, Reference, RegistryError, Repository, Selector, despite_races,
};
use crate::report::{Message, message};

const LAYER_TYPE: &str = "application/octet-stream";
const CONFIG_TYPE: &str = "application/vnd.oci.image.config.v1+json";
/// Some registries parse an image's config. A manifest needs a layer, so a small object's is this too.
const CONFIG: &[u8] =
    br#"{"architecture":"unknown","os":"unknown","config":{},"rootfs":{"type":"layers","diff_ids":[]}}"#;

const SIZE: &str = "sdk-forge.size";
const START: &str = "sdk-forge.start";
/// The protocol has no other way to tell when a manifest was pushed.
const CREATED: &str = "org.opencontainers.image.created";

/// An object up to this long lies in its manifest alone.
const INLINE_BYTES: u64 = 64 << 10;
/// How much of a longer one does: enough for a part's header.
const START_BYTES: u64 = 96;

pub struct Oci {
    repository: Repository,
    warnings: Arc<Warnings>,
    /// Whether the blob that every manifest names as its config is known to be there.
    has_config: Mutex<bool>,
    caution: Option<Message>,
    listing: RwLock<inventory::Listing>,
}

struct Artifact {
    size: u64,
    start: Vec<u8>,
    /// `None` if `start` is the whole object.
    layer: Option<Checksum>,
    written: Option<SystemTime>,
}

impl Artifact {
    /// `None` if forge did not write the manifest.
    fn of(manifest: Manifest) -> Option<Self> {
        let size = manifest.annotations.get(SIZE)?.parse().ok()?;
        let start = BASE64_STANDARD.decode(manifest.annotations.get(START)?).ok()?;
        let written = manifest.annotations.get(CREATED).and_then(|time| humantime::parse_rfc3339(time).ok());
        let layer = (start.len() as u64 != size).then_some(manifest.layers.into_iter().next()?.digest);
        Some(Self { size, start, layer, written })
    }
}

/// What makes a registry a poor cache, going on from its name.
pub(in crate::cache) fn caution(reference: &Reference) -> Option<Message> {
    reference.is_at_docker_hub().then(|| {
        message!("is on Docker Hub, which counts each object read as a pull, and allows as few as 100 in six hours")
            .hint("use another registry, a bucket or a directory; one build can ask for more objects than that")
    })
}

impl Oci {
    pub(in crate::cache) fn new(
        reference: &Reference,
        token: Option<&str>,
        net: &Net,
        env: &Environment,
        warnings: &Arc<Warnings>,
    ) -> Self {
        let mut repository = Repository::new(net, env, reference);
        if let Some((user, token)) = env.get("FORGE_CACHE_USERNAME").zip(token) {
            repository =
                repository.with_credentials(Credentials::Password { user: user.trim().into(), password: token.into() });
        }
        let (warnings, caution) = (warnings.clone(), caution(reference));
        Self { repository, warnings, has_config: Mutex::new(false), caution, listing: RwLock::default() }
    }

    fn caution(&self) {
        if let Some(caution) = &self.caution {
            self.warnings.tell(Cause::Unfit, caution.clone());
        }
    }

    fn artifact(&self, name: &str) -> Result<Option<Artifact>, CacheError> {
        self.caution();
        let raw = match self.repository.manifest(Selector::Tag(name)) {
            // Some registries say this of a repository that the first push has yet to make.
            Err(error @ RegistryError::Denied { .. }) => {
                let predicate = Message::of(&CacheError::from(error)).after("cannot be read, or is not there yet: ");
                self.warnings.tell(Cause::Forbidden, predicate);
                None
            }
            other => other?,
        };
        let foreign = || CacheError::damaged(name, "its manifest is not one that forge wrote");
        raw.map(|raw| self.repository.parse(&raw).ok().and_then(Artifact::of).ok_or_else(foreign)).transpose()
    }

    fn put_config(&self) -> Result<Descriptor, CacheError> {
        let digest = Algorithm::Sha256.hash(CONFIG);
        let mut is_there = self.has_config.lock();
        if !*is_there {
            despite_races(|| match self.repository.has_blob(&digest) {
                Ok(true) => Ok(()),
                Ok(false) | Err(RegistryError::Denied { .. }) => {
                    self.repository.put_blob(&digest, CONFIG.len() as u64, || CONFIG)
                }
                Err(error) => Err(error),
            })?;
        }
        *is_there = true;
        Ok(Descriptor::new(CONFIG_TYPE, digest, CONFIG.len() as u64))
    }

    /// The layer ends in random bytes. A registry never rewrites a blob that it has, so without
    /// them a damaged one could not be repaired.
    fn put_layer(&self, source: &Path, size: u64) -> Result<Descriptor, CacheError> {
        let random = ring::rand::generate::<[u8; 16]>(&ring::rand::SystemRandom::new());
        let padding = random.expect("the system has a source of random numbers").expose();
        let open = || Upload::open(source, &(0..size)).chain(Cursor::new(padding));
        let digest = ChecksumReader::new(open(), [Algorithm::Sha256]).finish().map_err(CacheError::in_store)?.remove(0);
        let length = size + padding.len() as u64;
        self.repository.put_blob(&digest, length, open)?;
        Ok(Descriptor::new(LAYER_TYPE, digest, length))
    }
}

impl Backend for Oci {
    fn get(&self, name: &str) -> Result<Option<Body<'_>>, CacheError> {
        Ok(match self.artifact(name)? {
            None => None,
            Some(Artifact { start, layer: None, .. }) => Some(Box::new(Cursor::new(start))),
            Some(Artifact { size, layer: Some(layer), .. }) => {
                self.repository.blob(&layer)?.map(|blob| Box::new(blob.take(size)) as Body)
            }
        })
    }

    fn peek(&self, name: &str, count: u64) -> Result<Option<Peek>, CacheError> {
        let Some(Artifact { mut size, mut start, layer, .. }) = self.artifact(name)? else { return Ok(None) };
        match layer {
            Some(layer) if count > start.len() as u64 => {
                let Some(blob) = self.repository.blob(&layer)? else { return Ok(None) };
                size = size.min(blob.length().unwrap_or(size));
                start.clear();
                blob.take(count.min(size)).read_to_end(&mut start).map_err(CacheError::unreachable)?;
            }
            Some(layer) if !self.repository.has_blob(&layer)? => return Ok(None),
            _ => start.truncate(count as usize),
        }
        Ok(Some(Peek { size, start }))
    }

    fn put(&self, name: &str, source: &Path) -> Result<(), CacheError> {
        let size = file_size(source)?;
        let config = self.put_config()?;
        let (layer, inline) = match size {
            ..=INLINE_BYTES => (Descriptor::new(LAYER_TYPE, config.digest.clone(), config.size), size),
            _ => (self.put_layer(source, size)?, START_BYTES),
        };
        let mut start = Vec::new();
        Upload::open(source, &(0..inline)).read_to_end(&mut start).map_err(CacheError::in_store)?;
        let now = humantime::format_rfc3339_millis(SystemTime::now());
        let annotations =
            [(SIZE, size.to_string()), (START, BASE64_STANDARD.encode(start)), (CREATED, now.to_string())];
        let annotations = annotations.map(|(name, value)| (name.to_owned(), value)).into();
        let manifest = Manifest { annotations, ..Manifest::new(config, vec![layer]) };
        Ok(despite_races(|| self.repository.put_manifest(name, &manifest)).map(drop)?)
    }

    fn inventory(&self) -> Option<&dyn Inventory> {
        Some(self)
    }
}

impl From<RegistryError> for CacheError {
    fn from(error: RegistryError) -> Self {
        match error {
            RegistryError::Net(error) => error.into(),
            RegistryError::Refused { ref said, .. } => by_status(said.status, Message::of(&error)),
            RegistryError::Denied { .. } | RegistryError::NoGithubToken { .. } => {
                Self::Refused(Message::of(&error).hint("or set both FORGE_CACHE_USERNAME and FORGE_CACHE_TOKEN"))
            }
            _ => Self::refused(error),
        }
    }
}
