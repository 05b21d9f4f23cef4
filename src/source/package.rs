//! What a source says of itself in a bill of materials.

use url::Url;

use super::Purl;
use crate::digest::Checksum;

/// A deb, a wheel, an image, a commit, a download or some local files.
pub struct Package {
    /// CycloneDX's type of component.
    pub kind: &'static str,
    pub name: String,
    pub version: Option<String>,
    pub purl: Purl,
    pub hashes: Vec<Checksum>,
    /// Whether the recipe names it, as against what only comes along with that.
    pub is_named: bool,
    pub properties: Vec<(&'static str, String)>,
}

impl Package {
    /// A library that the recipe names.
    pub(super) fn new(name: &str, version: Option<&str>, purl: Purl, hash: Option<&Checksum>) -> Self {
        Self {
            kind: "library",
            name: name.to_owned(),
            version: version.map(str::to_owned),
            purl,
            hashes: Vec::from_iter(hash.cloned()),
            is_named: true,
            properties: Vec::new(),
        }
    }

    pub(super) fn download(name: &str, version: Option<&str>, url: &str, hash: &Checksum) -> Self {
        let purl = Purl::new("generic", [name], version).with("checksum", Some(hash)).with("download_url", remote(url));
        Self::new(name, version, purl, Some(hash))
    }
}

/// The address with no user, unless it is a place on this machine's disk.
pub(super) fn remote(address: &str) -> Option<Url> {
    // git's `user@host:path`. One letter before the colon is a drive.
    let scp =
        address.split_once(':').filter(|(host, path)| host.len() > 1 && !host.contains('/') && !path.starts_with('/'));
    let mut url = Url::parse(&scp.map_or(address.to_owned(), |(host, path)| format!("ssh://{host}/{path}"))).ok()?;
    url.set_username("").ok()?;
    Some(url).filter(|url| url.scheme() != "file")
}

pub(super) fn last_segment(address: &str) -> String {
    let path = address.split(['?', '#']).next().unwrap_or(address);
    let segment = path.rsplit(['/', '\\', ':']).find(|it| !it.is_empty() && *it != ".git").unwrap_or("download");
    percent_encoding::percent_decode_str(segment).decode_utf8_lossy().into_owned()
}
