//! A `[[cache]]` table: where a cache is, whom it trusts and what it may hold.

use std::fmt;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, de};
use url::Url;

use super::container::{Container, Sas};
use super::{ConfigError, PublicKey};
use crate::registry::Reference;
use crate::report::through_serde;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "cache"))]
pub struct CacheConfig {
    /// A path, or a `file`, `http`, `https`, `s3` or `oci` URL. An Azure container's may end in a SAS.
    #[cfg_attr(test, schemars(with = "String"))]
    pub url: CacheUrl,
    /// The signers whose records are believed, in order of preference.
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    pub keys: Vec<PublicKey>,
    /// Whether it may hold what is not redistributable.
    #[serde(default)]
    pub private: bool,
    /// `false` for a cache that is only read.
    #[serde(default = "yes")]
    pub push: bool,
}

fn yes() -> bool {
    true
}

impl CacheConfig {
    /// A cache that is pushed to, and is not private.
    pub fn new(url: CacheUrl, keys: Vec<PublicKey>) -> Self {
        Self { url, keys, private: false, push: true }
    }

    /// Makes a relative path start at `directory`.
    #[must_use]
    pub fn relative_to(self, directory: &Path) -> Self {
        Self { url: self.url.relative_to(directory), ..self }
    }
}

/// A path, or a `file`, `http`, `https`, `s3` or `oci` URL. It is shown without credentials.
#[derive(Clone, PartialEq, Eq)]
pub struct CacheUrl(pub(super) Location);

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Location {
    Directory(PathBuf),
    /// Its path ends in a slash.
    Http(Url),
    S3 {
        bucket: String,
        /// With no slash at either end.
        prefix: String,
    },
    Azure(Container),
    Oci(Reference),
}

impl CacheUrl {
    /// Makes a relative path start at `directory`.
    #[must_use]
    pub fn relative_to(self, directory: &Path) -> Self {
        match self.0 {
            Location::Directory(path) => Self(Location::Directory(directory.join(path).components().collect())),
            other => Self(other),
        }
    }

    /// Takes the SAS of `other`, which is the same cache, unless it has its own.
    #[must_use]
    pub fn with_login_of(mut self, other: &Self) -> Self {
        if let (Location::Azure(own), Location::Azure(other)) = (&mut self.0, &other.0) {
            own.sas = own.sas.take().or_else(|| other.sas.clone());
        }
        self
    }

    /// The URLs in a list, between commas or on lines. The comma in a SAS's `spr=https,http` separates nothing.
    pub fn split_list(list: &str) -> Vec<String> {
        let mut urls: Vec<String> = Vec::new();
        for item in list.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty()) {
            match urls.last_mut() {
                Some(url) if url.ends_with("spr=https") && item.split('&').next() == Some("http") => {
                    *url = format!("{url},{item}");
                }
                _ => urls.push(item.to_owned()),
            }
        }
        urls
    }

    pub fn as_directory(&self) -> Option<&Path> {
        match &self.0 {
            Location::Directory(path) => Some(path),
            _ => None,
        }
    }
}

impl FromStr for CacheUrl {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        match text.trim() {
            "" => Err("it is empty".to_owned()),
            url if url.contains("://") => locate(url),
            // As a path it would be shown, and become a directory's name.
            secret if secret.contains("AccountKey=") || secret.split('?').any(|part| Sas::parse(part).is_some()) => {
                Err("it is an Azure login with no https:// address before it".to_owned())
            }
            path => Ok(Location::Directory(path.into())),
        }
        .map(Self)
        .map_err(ConfigError::Url)
    }
}

fn locate(text: &str) -> Result<Location, String> {
    let said_to_be_azure = text.strip_prefix("azure+").filter(|rest| rest.starts_with("http"));
    let mut url = Url::parse(said_to_be_azure.unwrap_or(text)).map_err(|error| error.to_string())?;
    if matches!(url.scheme(), "http" | "https") && (said_to_be_azure.is_some() || Container::is_named_by(&url)) {
        return Ok(Location::Azure(Container::parse(url)?));
    }
    if url.query().is_some() || url.fragment().is_some() {
        return Err("it has a `?` or a `#`".to_owned());
    }
    let path = url.path().trim_matches('/').to_owned();
    let host = url.host_str().unwrap_or_default().to_owned();
    match url.scheme() {
        "file" => url.to_file_path().map(Location::Directory).map_err(|()| "it names no absolute path".to_owned()),
        "http" | "https" => {
            url.set_path(&format!("{path}/"));
            Ok(Location::Http(url))
        }
        "s3" | "oci" if host.is_empty() => Err("it has nothing before its path".to_owned()),
        "s3" | "oci" if url.authority().contains('@') => Err("its credentials belong in the environment".to_owned()),
        "s3" if url.port().is_some() => Err("it begins with a bucket; AWS_ENDPOINT_URL names the server".to_owned()),
        "s3" => key_prefix(&path).map(|prefix| Location::S3 { bucket: host, prefix }),
        // A reference would take such a host for a user of Docker Hub.
        "oci" if !url.authority().contains(['.', ':']) && host != "localhost" => {
            Err("a registry's host has a dot or a port".to_owned())
        }
        // GitHub's owners have capitals, and their repositories in its registry do not.
        "oci" => match format!("{}/{path}", url.authority()).to_ascii_lowercase().parse::<Reference>() {
            Ok(reference) if reference.tag().is_none() && reference.digest().is_none() => Ok(Location::Oci(reference)),
            _ => Err("a registry's host is followed by a repository, with no tag".to_owned()),
        },
        other => Err(format!("forge has no `{other}` caches")),
    }
}

impl fmt::Display for CacheUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Location::Directory(path) => path.display().fmt(f),
            Location::Http(url) => {
                write!(f, "{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
            }
            Location::S3 { bucket, prefix } => f.write_str(format!("s3://{bucket}/{prefix}").trim_end_matches('/')),
            Location::Azure(Container { url, prefix, .. }) => {
                f.write_str(format!("{url}/{prefix}").trim_end_matches('/'))
            }
            Location::Oci(reference) => write!(f, "oci://{}/{}", reference.host(), reference.name()),
        }
    }
}

impl fmt::Debug for CacheUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<'de> Deserialize<'de> for CacheUrl {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_text(deserializer)
    }
}

/// Fails while the string is being read, so that the error points at it and not at its array.
pub(super) fn parse_text<'de, D: Deserializer<'de>, T: FromStr<Err = ConfigError>>(input: D) -> Result<T, D::Error> {
    struct Text<T>(PhantomData<T>);

    impl<T: FromStr<Err = ConfigError>> de::Visitor<'_> for Text<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            text.parse().map_err(through_serde).map_err(E::custom)
        }
    }
    input.deserialize_str(Text(PhantomData))
}

fn key_prefix(path: &str) -> Result<String, String> {
    let decoded = percent_encoding::percent_decode_str(path).decode_utf8().map_err(|_| "its path is not UTF-8")?;
    let prefix = decoded.trim_matches('/');
    let is_plain = |name: &str| !["", ".", ".."].contains(&name) && !name.contains(|c: char| c.is_ascii_control());
    let refusal = "its path has an empty name, a dot for a name, or a control character";
    (prefix.is_empty() || prefix.split('/').all(is_plain)).then(|| prefix.to_owned()).ok_or(refusal.to_owned())
}
