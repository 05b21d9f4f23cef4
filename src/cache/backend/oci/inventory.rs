//! Listing and deleting a registry's objects.
//!
//! A registry deletes a manifest with all its tags. So only manifests that forge wrote are listed,
//! and one that somebody has given a second tag is never deleted.

use std::collections::BTreeMap;
use std::time::SystemTime;

use super::{Artifact, Oci};
use crate::cache::CacheError;
use crate::cache::backend::{Inventory, Listed, UNFINISHED};
use crate::digest::Checksum;
use crate::parallel;
use crate::registry::{Package, RawManifest, RegistryError, Selector};
use crate::report::message;

const REQUESTS: usize = 16;

/// What the latest listing found, by each object's name.
#[derive(Default)]
pub(super) struct Listing {
    package: Option<Package>,
    manifests: BTreeMap<String, Found>,
}

#[derive(Clone)]
struct Found {
    digest: Checksum,
    tags: Vec<String>,
    /// GitHub's number for it.
    version: Option<u64>,
    size: u64,
    written: Option<SystemTime>,
}

impl Oci {
    /// `None` if the manifest is not forge's.
    fn recognise(&self, raw: RawManifest, tags: Vec<String>) -> Option<Found> {
        let Artifact { size, written, .. } = Artifact::of(self.repository.parse(&raw).ok()?)?;
        Some(Found { digest: raw.digest, tags, version: None, size, written })
    }

    fn find_by_tags(&self) -> Result<Vec<Found>, RegistryError> {
        let look = |tag: &String| {
            Ok::<_, RegistryError>(
                self.repository.manifest(Selector::Tag(tag))?.and_then(|raw| self.recognise(raw, vec![tag.clone()])),
            )
        };
        let mut by_digest = BTreeMap::<String, Found>::new();
        for found in parallel::try_map(&self.repository.tags()?, REQUESTS, look)?.into_iter().flatten() {
            let same = by_digest.entry(found.digest.to_string());
            same.and_modify(|first| first.tags.extend_from_slice(&found.tags)).or_insert(found);
        }
        Ok(by_digest.into_values().collect())
    }

    fn find_by_versions(&self, package: &Package) -> Result<Vec<Found>, RegistryError> {
        let found = parallel::try_map(&package.versions()?, REQUESTS, |version| {
            let raw = self.repository.manifest(Selector::Digest(&version.digest))?;
            let found = raw.and_then(|raw| self.recognise(raw, version.tags.clone()));
            let dated = |found: Found| Found { written: version.written.or(found.written), ..found };
            Ok::<_, RegistryError>(found.map(|found| Found { version: Some(version.id), ..dated(found) }))
        })?;
        Ok(found.into_iter().flatten().collect())
    }
}

impl Inventory for Oci {
    fn list(&self) -> Result<Vec<Listed>, CacheError> {
        self.caution();
        let package = self.repository.github_package()?;
        let all = package.as_ref().map_or_else(|| self.find_by_tags(), |package| self.find_by_versions(package))?;
        let mut manifests = BTreeMap::new();
        for found in all {
            // An object that was overwritten is as useless as one that was never finished.
            let untagged = found.tags.is_empty().then(|| format!("{UNFINISHED}{}", found.digest));
            manifests.extend(found.tags.iter().cloned().chain(untagged).map(|name| (name, found.clone())));
        }
        let listed = manifests.iter().map(|(name, found)| Listed {
            name: name.clone(),
            size: found.size,
            // The first release's manifests have no date, and are older than any that has.
            written: found.written.unwrap_or(SystemTime::UNIX_EPOCH),
        });
        let listed = listed.collect();
        *self.listing.write() = Listing { package, manifests };
        Ok(listed)
    }

    fn delete(&self, name: &str) -> Result<(), CacheError> {
        let listing = self.listing.read();
        let Some(found) = listing.manifests.get(name) else { return Ok(()) };
        if let Some(other) = found.tags.iter().find(|tag| *tag != name) {
            let why = message!("it is also tagged `{other}`").hint("remove that tag, and prune again");
            return Err(CacheError::Undeletable(why));
        }
        let Some((package, version)) = listing.package.as_ref().zip(found.version) else {
            return Ok(self.repository.delete_manifest(&found.digest)?);
        };
        package.delete(version).map_err(|error| match error {
            // It keeps a package's last tagged version, and a public one with over 5,000 downloads.
            RegistryError::Github { said } if said.status == 400 => {
                CacheError::Undeletable(message!("GitHub's API answered {said}"))
            }
            other => other.into(),
        })
    }
}
