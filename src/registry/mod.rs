//! A client for the OCI distribution protocol, for images and for caches.
//!
//! A manifest is hashed as it was received, and checked if it was asked for by digest. A blob is a
//! stream, which its reader checks. Credentials go to the registry and to the token service that
//! the registry itself names, never to where it redirects.

mod challenge;
mod credentials;
mod endpoint;
mod error;
mod github;
mod manifest;
mod reference;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::io::Read;
use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, LOCATION};

pub use credentials::Credentials;
pub use error::RegistryError;
pub use github::Package;
pub use manifest::{Descriptor, ImagePlatform, MAX_MANIFEST_BYTES, Manifest, OCI_INDEX, OCI_MANIFEST, RawManifest};
pub use reference::{BadReference, Reference};

use crate::digest::{Algorithm, Checksum};
use crate::environment::Environment;
use crate::net::{Body, Client, Net, NetError, Response, header_text, upload_body};
use endpoint::{Access, Endpoint};
use error::Complaint;

/// An upload that breaks leaves its session unusable, so it begins again.
const UPLOAD_ATTEMPTS: usize = 3;
/// For a token or a complaint.
const MAX_ANSWER_BYTES: u64 = 1 << 20;
/// For a page of a listing. Some registries put every tag on one.
const MAX_PAGE_BYTES: u64 = 128 << 20;

/// Which manifest of a repository.
#[derive(Clone, Copy, Debug)]
pub enum Selector<'a> {
    Tag(&'a str),
    Digest(&'a Checksum),
}

impl Selector<'_> {
    fn path(self) -> Result<String, RegistryError> {
        match self {
            Self::Tag(tag) if !reference::is_tag(tag) => Err(RegistryError::BadTag(tag.to_owned())),
            Self::Tag(tag) => Ok(format!("manifests/{tag}")),
            Self::Digest(digest) => Ok(format!("manifests/{digest}")),
        }
    }
}

/// One repository of one registry. Making it sends nothing, and any number of threads may use it.
pub struct Repository {
    endpoint: Endpoint,
}

impl Repository {
    /// The repository that `reference` names; its tag and digest play no part.
    pub fn new(net: &Net, environment: &Environment, reference: &Reference) -> Self {
        Self { endpoint: Endpoint::direct(net, environment, reference) }
    }

    /// The same, but at the registry's mirror if it has one. For pulling only.
    pub fn mirrored(net: &Net, environment: &Environment, reference: &Reference) -> Result<Self, RegistryError> {
        Ok(match reference.host_names().into_iter().find_map(|host| net.registry_mirror(host)) {
            Some(mirror) => Self { endpoint: Endpoint::at_mirror(net, environment, reference, mirror)? },
            None => Self::new(net, environment, reference),
        })
    }

    /// Uses these in place of whatever Docker has saved.
    #[must_use]
    pub fn with_credentials(mut self, credentials: Credentials) -> Self {
        self.endpoint.credentials = Some(credentials);
        self
    }

    /// `None` if the registry has no such manifest or repository.
    pub fn manifest(&self, selector: Selector) -> Result<Option<RawManifest>, RegistryError> {
        let path = selector.path()?;
        let request =
            |client: &Client| client.get(self.endpoint.url(&path)).header(ACCEPT, manifest::ACCEPTED.join(", "));
        let Some(response) = self.found(self.endpoint.send(Access::Pull, request)?)? else { return Ok(None) };
        let mut bytes = Vec::new();
        let mut body = self.endpoint.resuming(response, request).take(MAX_MANIFEST_BYTES + 1);
        body.read_to_end(&mut bytes).map_err(NetError::from_read)?;
        if bytes.len() as u64 > MAX_MANIFEST_BYTES {
            return Err(self.endpoint.protocol("sent a manifest of more than 4 MiB"));
        }
        let Selector::Digest(asked) = selector else {
            return Ok(Some(RawManifest { digest: Algorithm::Sha256.hash(&bytes), bytes }));
        };
        match asked.algorithm().hash(&bytes) {
            digest if digest == *asked => Ok(Some(RawManifest { digest, bytes })),
            found => Err(RegistryError::WrongManifest { repository: self.to_string(), asked: asked.clone(), found }),
        }
    }

    /// Reads what [`Repository::manifest`] gave.
    pub fn parse(&self, raw: &RawManifest) -> Result<Manifest, RegistryError> {
        match serde_json::from_slice::<Manifest>(&raw.bytes) {
            Ok(manifest) if manifest.schema_version == 2 => Ok(manifest),
            Ok(old) => Err(self.endpoint.protocol(format!("sent a manifest of schema {}, not 2", old.schema_version))),
            Err(error) => Err(self.endpoint.protocol(format!("sent something that is not a manifest: {error}"))),
        }
    }

    /// Files the manifest under `tag` and gives its digest. Its blobs must be there already.
    pub fn put_manifest(&self, tag: &str, manifest: &Manifest) -> Result<Checksum, RegistryError> {
        let path = Selector::Tag(tag).path()?;
        let bytes = manifest.to_bytes();
        if bytes.len() as u64 > MAX_MANIFEST_BYTES {
            return Err(self.endpoint.protocol("cannot hold a manifest of more than 4 MiB"));
        }
        let media_type = manifest.media_type.as_deref().unwrap_or(OCI_MANIFEST);
        let response = self.endpoint.send(Access::Push, |client| {
            client.put(self.endpoint.url(&path)).header(CONTENT_TYPE, media_type).body(bytes.clone())
        })?;
        self.endpoint.accepted(response).map(|_| Algorithm::Sha256.hash(&bytes))
    }

    /// Every tag, or none if there is no such repository.
    pub fn tags(&self) -> Result<Vec<String>, RegistryError> {
        #[derive(serde::Deserialize)]
        struct Page {
            tags: Option<Vec<String>>,
        }
        let (mut tags, mut next) = (BTreeSet::new(), None::<url::Url>);
        loop {
            let url = || next.as_ref().map_or_else(|| self.endpoint.url("tags/list"), url::Url::to_string);
            let response = self.endpoint.send(Access::Pull, |client| client.get(url()))?;
            let response = match next {
                None if response.status() == StatusCode::NOT_FOUND => return Ok(Vec::new()),
                _ => self.endpoint.accepted(response)?,
            };
            next = response.next_page();
            let page: Page = serde_json::from_slice(&response.read_all(MAX_PAGE_BYTES)?)
                .map_err(|_| self.endpoint.protocol("sent something that is not a list of tags"))?;
            let (before, page) = (tags.len(), page.tags.unwrap_or_default());
            let is_empty = page.is_empty();
            tags.extend(page);
            if next.is_none() || is_empty {
                return Ok(tags.into_iter().collect());
            }
            if tags.len() == before {
                return Err(self.endpoint.protocol("lists the same tags again and again"));
            }
        }
    }

    /// Deletes a manifest with all its tags. Deleting what is absent succeeds.
    pub fn delete_manifest(&self, digest: &Checksum) -> Result<(), RegistryError> {
        let path = Selector::Digest(digest).path()?;
        let response = self.endpoint.send(Access::Delete, |client| client.delete(self.endpoint.url(&path)))?;
        if response.status() == StatusCode::METHOD_NOT_ALLOWED {
            return Err(RegistryError::NoDeletion { repository: self.to_string(), said: Complaint::of(response) });
        }
        self.found(response).map(drop)
    }

    /// The repository in GitHub's API, if the registry is GitHub's.
    pub fn github_package(&self) -> Result<Option<Package>, RegistryError> {
        let Endpoint { net, environment, reference, .. } = &self.endpoint;
        let api = github::api_for(reference, environment);
        api.map(|api| Package::new(net, api, reference, self.endpoint.login()?)).transpose()
    }

    pub fn has_blob(&self, digest: &Checksum) -> Result<bool, RegistryError> {
        let path = format!("blobs/{digest}");
        let response = self.endpoint.send(Access::Pull, |client| client.head(self.endpoint.url(&path)))?;
        Ok(self.found(response)?.is_some())
    }

    /// The blob's bytes, which resume if the connection breaks. The caller checks their digest.
    pub fn blob(&self, digest: &Checksum) -> Result<Option<Body<'_>>, RegistryError> {
        let path = format!("blobs/{digest}");
        let request = move |client: &Client| client.get(self.endpoint.url(&path));
        let response = self.found(self.endpoint.send(Access::Pull, &request)?)?;
        Ok(response.map(|response| self.endpoint.resuming(response, request)))
    }

    /// Uploads `size` bytes in one request, even if the registry has them. `open` gives them from
    /// their start, once for each attempt.
    pub fn put_blob<R: Read + Send + 'static>(
        &self,
        digest: &Checksum,
        size: u64,
        open: impl Fn() -> R,
    ) -> Result<(), RegistryError> {
        let mut attempt = 1;
        loop {
            let mut target = self.begin_upload()?;
            target.query_pairs_mut().append_pair("digest", &digest.to_string());
            let sent = self.endpoint.send(Access::Push, |client| {
                let body = upload_body(open(), size);
                client.put(target.clone()).header(CONTENT_TYPE, "application/octet-stream").body(body)
            });
            let broke = match &sent {
                Ok(response) => matches!(response.status().as_u16(), 404 | 416),
                Err(error) => matches!(error, RegistryError::Net(NetError::Unreachable { .. })),
            };
            if !broke || attempt == UPLOAD_ATTEMPTS {
                return self.endpoint.accepted(sent?).map(drop);
            }
            attempt += 1;
        }
    }

    /// Asks the registry to take a blob from its repository `from`. `false` if it will not.
    pub fn mount_blob(&self, digest: &Checksum, from: &str) -> Result<bool, RegistryError> {
        let query = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("mount", &*digest.to_string()), ("from", from)])
            .finish();
        let path = format!("blobs/uploads/?{query}");
        match self.endpoint.send(Access::Push, |client| client.post(self.endpoint.url(&path)).header(CONTENT_LENGTH, 0))
        {
            Err(RegistryError::Denied { .. }) => Ok(false),
            answer => Ok(answer?.status() == StatusCode::CREATED),
        }
    }

    fn begin_upload(&self) -> Result<url::Url, RegistryError> {
        let response = self.endpoint.accepted(self.endpoint.send(Access::Push, |client| {
            client.post(self.endpoint.url("blobs/uploads/")).header(CONTENT_LENGTH, 0)
        })?)?;
        let mut target = header_text(&response, LOCATION)
            .and_then(|location| response.url().join(location).ok())
            .ok_or_else(|| self.endpoint.protocol("did not say where to upload"))?;
        // A registry behind a proxy that ends TLS may not know that it is reached by HTTPS.
        if response.url().scheme() == "https" {
            target.set_scheme("https").map_err(|()| self.endpoint.protocol("asked for an upload that is not HTTP"))?;
        }
        Ok(target)
    }

    fn found(&self, response: Response) -> Result<Option<Response>, RegistryError> {
        if response.status() == StatusCode::NOT_FOUND { Ok(None) } else { self.endpoint.accepted(response).map(Some) }
    }
}

/// Docker's registry rewrites its links in place. While one runner uploads a blob or
/// moves a tag, another's sound request can be refused as a bad one.
pub fn despite_races<T>(request: impl Fn() -> Result<T, RegistryError>) -> Result<T, RegistryError> {
    for pause in [50, 200, 800].map(Duration::from_millis) {
        match request() {
            Err(RegistryError::Refused { said, .. }) if said.status == StatusCode::BAD_REQUEST => {
                std::thread::sleep(pause)
            }
            other => return other,
        }
    }
    request()
}

impl std::fmt::Display for Repository {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.endpoint.label())
    }
}
