//! Where an image goes: into an OCI archive, or to a registry. Both get the same blobs, and the manifest last.

use std::collections::HashSet;
use std::io::{self, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use serde_json::json;

use super::ImageError;
use super::layer::header;
use crate::action::key_of;
use crate::digest::{Algorithm, Checksum, ChecksumReader, Key};
use crate::engine::Services;
use crate::net::Upload;
use crate::prefix::replace::{key_of_path, settle_path};
use crate::registry::{
    Descriptor, ImagePlatform, Manifest, OCI_INDEX, OCI_MANIFEST, Reference, RegistryError, Repository, despite_races,
};
use crate::report::Unit;
use crate::store::{Lock, hand_over};

/// How many layers are compressed or on their way to a registry at once.
const UPLOADS: usize = 3;

pub(super) trait Destination: Sync {
    /// How many blobs it takes at once.
    fn width(&self) -> usize;

    /// Whether it has the blob, or could take it from another of its repositories, such as that of `origin`.
    fn has(&self, digest: &Checksum, origin: Option<&Reference>) -> Result<bool, ImageError>;

    /// `what` names the blob to the user.
    fn put(&self, blob: &Descriptor, file: &Path, what: &str) -> Result<(), ImageError>;

    /// Makes the image appear, and gives its digest and where it is.
    fn finish(self: Box<Self>, manifest: &Manifest, platform: ImagePlatform) -> Result<(Checksum, String), ImageError>;
}

pub(super) struct Registry<'a> {
    services: &'a Services,
    reference: &'a Reference,
    repository: Repository,
}

impl<'a> Registry<'a> {
    pub fn new(services: &'a Services, reference: &'a Reference) -> Self {
        Self { services, reference, repository: Repository::new(&services.net, services.host.env(), reference) }
    }

    /// For a memo of the repository that last got the blob, so that another program's can mount it.
    fn holder_key(&self, digest: &Checksum) -> Key {
        key_of("blob holder", &(self.reference.host(), digest))
    }
}

impl Destination for Registry<'_> {
    fn width(&self) -> usize {
        UPLOADS
    }

    fn has(&self, digest: &Checksum, origin: Option<&Reference>) -> Result<bool, ImageError> {
        match despite_races(|| self.repository.has_blob(digest)) {
            Ok(true) => return Ok(true),
            // Some registries deny a repository that the first push has yet to make.
            Ok(false) | Err(RegistryError::Denied { .. }) => {}
            Err(error) => return Err(error.into()),
        }
        let origin = origin.filter(|origin| origin.host() == self.reference.host()).map(|it| it.name().to_owned());
        let last = self.services.store.memo(self.holder_key(digest)).and_then(|name| String::from_utf8(name).ok());
        for from in origin.iter().chain(&last).filter(|from| *from != self.reference.name()) {
            if self.repository.mount_blob(digest, from)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn put(&self, blob: &Descriptor, file: &Path, what: &str) -> Result<(), ImageError> {
        let subject = format!("{what} ({})", bytesize::ByteSize(blob.size).display().iec());
        let _progress = self.services.reporter.start("Pushing", &subject, Unit::Steps);
        Ok(despite_races(|| self.repository.put_blob(&blob.digest, blob.size, || Upload::open(file, &(0..blob.size))))?)
    }

    fn finish(self: Box<Self>, manifest: &Manifest, _: ImagePlatform) -> Result<(Checksum, String), ImageError> {
        let tag = tag_of(self.reference);
        let digest = despite_races(|| self.repository.put_manifest(tag, manifest))?;
        for layer in &manifest.layers {
            // The image is there, and a memo is only a shortcut.
            self.services.store.set_memo(self.holder_key(&layer.digest), self.reference.name().as_bytes()).ok();
        }
        let place = format!("{}:{tag}@{digest}", self.repository);
        Ok((digest, place))
    }
}

/// An OCI image layout in a tar. One that is there already is replaced only by a whole one.
pub(super) struct Archive<'a> {
    path: PathBuf,
    name: &'a Reference,
    /// The tar, and the blobs in it. It is closed before the draft is removed, which Windows asks for.
    written: Mutex<(tar::Builder<BufWriter<fs_err::File>>, HashSet<Checksum>)>,
    draft: tempfile::TempPath,
    _writer: Lock,
}

impl<'a> Archive<'a> {
    pub fn new(services: &Services, path: &Path, name: &'a Reference) -> Result<Self, ImageError> {
        let path = PathBuf::from(settle_path(path)?);
        let writer = services.store.lock(key_of_path(&path), || ())?;
        let draft = tempfile::TempPath::try_from_path(path.with_added_extension("partial"))?;
        let mut tar = tar::Builder::new(BufWriter::new(fs_err::File::create(&draft)?));
        hand_over(&draft);
        for directory in ["blobs", "blobs/sha256"] {
            tar.append_data(&mut header(tar::EntryType::Directory, 0o755, 0), directory, io::empty())?;
        }
        Ok(Self { path, name, written: Mutex::new((tar, HashSet::new())), draft, _writer: writer })
    }
}

impl Destination for Archive<'_> {
    /// In order, for the same bytes each time.
    fn width(&self) -> usize {
        1
    }

    fn has(&self, digest: &Checksum, _: Option<&Reference>) -> Result<bool, ImageError> {
        Ok(self.written.lock().1.contains(digest))
    }

    fn put(&self, blob: &Descriptor, file: &Path, what: &str) -> Result<(), ImageError> {
        let (tar, digests) = &mut *self.written.lock();
        let mut input = ChecksumReader::new(Upload::open(file, &(0..blob.size)), [blob.digest.algorithm()]);
        let mut header = header(tar::EntryType::Regular, 0o644, blob.size);
        tar.append_data(&mut header, blob_path(&blob.digest), BufReader::with_capacity(1 << 18, &mut input))?;
        if input.finish()?[0] != blob.digest {
            return Err(ImageError::Damaged(what.to_owned()));
        }
        digests.insert(blob.digest.clone());
        Ok(())
    }

    fn finish(self: Box<Self>, manifest: &Manifest, platform: ImagePlatform) -> Result<(Checksum, String), ImageError> {
        let (bytes, tag) = (manifest.to_bytes(), tag_of(self.name));
        let (digest, name) =
            (Algorithm::Sha256.hash(&bytes), format!("{}/{}:{tag}", self.name.host(), self.name.name()));
        let mut entry = Descriptor::new(OCI_MANIFEST, digest.clone(), bytes.len() as u64);
        entry.platform = Some(platform);
        // skopeo and umoci go by the first, and containerd and Podman by the second.
        entry.annotations.insert("org.opencontainers.image.ref.name".to_owned(), tag.to_owned());
        entry.annotations.insert("io.containerd.image.name".to_owned(), name.clone());
        let index = json!({ "schemaVersion": 2, "mediaType": OCI_INDEX, "manifests": [entry] });
        // Docker reads only this, unless it keeps its images in containerd.
        let for_docker = json!([{
            "Config": manifest.config.as_ref().map(|config| blob_path(&config.digest)),
            "RepoTags": [name],
            "Layers": Vec::from_iter(manifest.layers.iter().map(|layer| blob_path(&layer.digest))),
        }]);
        let layout = json!({ "imageLayoutVersion": "1.0.0" });
        let lists = [("index.json", index), ("manifest.json", for_docker), ("oci-layout", layout)];
        let lists = lists.map(|(name, value)| (name.to_owned(), value.to_string().into_bytes()));

        let (mut tar, _) = self.written.into_inner();
        for (name, bytes) in [(blob_path(&digest), bytes)].into_iter().chain(lists) {
            tar.append_data(&mut header(tar::EntryType::Regular, 0o644, bytes.len() as u64), name, &bytes[..])?;
        }
        tar.into_inner()?.flush()?;
        fs_err::rename(&self.draft, &self.path)?;
        Ok((digest, self.path.display().to_string()))
    }
}

fn blob_path(digest: &Checksum) -> String {
    format!("blobs/{}/{}", digest.algorithm().name(), digest.hex())
}

fn tag_of(reference: &Reference) -> &str {
    reference.tag().unwrap_or("latest")
}
