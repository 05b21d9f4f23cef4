//! The names of repositories and images, with Docker's defaults filled in.

use std::fmt;
use std::str::FromStr;

use url::{Host, Url};

use crate::digest::{Algorithm, Checksum};
use crate::report::errors;

pub(super) const DOCKER_HUB: &str = "docker.io";
pub(super) const DOCKER_HUB_API: &str = "registry-1.docker.io";
const DOCKER_HUB_NAMES: [&str; 3] = [DOCKER_HUB, DOCKER_HUB_API, "index.docker.io"];
const MAX_NAME_BYTES: usize = 255;
const MAX_TAG_BYTES: usize = 128;

errors!(
    #[derive(Debug, thiserror::Error)]
    #[error("`{text}` is not an image reference: {why}")]
    #[hint("write [HOST[:PORT]/]NAME[:TAG][@sha256:DIGEST], such as `nvcr.io/nvidia/tensorrt:25.03-py3`")]
    pub struct BadReference {
        text: String,
        why: &'static str,
    }
);

/// `host[:port]/name`, with a tag, a digest, both or neither.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    host: String,
    name: String,
    tag: Option<String>,
    digest: Option<Checksum>,
}

impl Reference {
    /// With its port, if it has one.
    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn tag(&self) -> Option<&str> {
        self.tag.as_deref()
    }

    pub fn digest(&self) -> Option<&Checksum> {
        self.digest.as_ref()
    }

    pub fn is_at_docker_hub(&self) -> bool {
        self.host == DOCKER_HUB
    }

    /// Every name that the registry goes by.
    pub(super) fn host_names(&self) -> Vec<&str> {
        if self.is_at_docker_hub() { DOCKER_HUB_NAMES.into() } else { vec![&self.host] }
    }

    /// Whether the registry is on this machine, where plain HTTP exposes nothing.
    pub(super) fn is_loopback(&self) -> bool {
        Url::parse(&format!("http://{}", self.host)).is_ok_and(|url| is_loopback(&url))
    }
}

pub(super) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

pub(super) fn canonical_host(host: &str) -> String {
    match host.to_ascii_lowercase() {
        host if DOCKER_HUB_NAMES.contains(&&*host) => DOCKER_HUB.to_owned(),
        host => host,
    }
}

pub(super) fn is_tag(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
    (1..=MAX_TAG_BYTES).contains(&text.len()) && !text.starts_with(['.', '-']) && text.bytes().all(allowed)
}

fn is_name(text: &str) -> bool {
    let plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    let is_part = |part: &str| {
        part.starts_with(plain) && part.ends_with(plain) && part.chars().all(|it| plain(it) || "._-".contains(it))
    };
    text.len() <= MAX_NAME_BYTES && text.split('/').all(is_part)
}

fn is_host(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:[]".contains(&byte))
        && Url::parse(&format!("https://{text}")).is_ok()
}

impl FromStr for Reference {
    type Err = BadReference;

    fn from_str(text: &str) -> Result<Self, BadReference> {
        let text = text.trim();
        let refuse = |why| BadReference { text: text.chars().take(400).collect(), why };
        if let Some((_, rest)) = text.rsplit_once('@').filter(|(_, rest)| rest.contains('/')) {
            let why = "it holds credentials, which belong in Docker's config.json";
            return Err(BadReference { text: format!("***@{rest}"), why });
        }
        if text.contains("://") {
            return Err(refuse("it begins with a scheme"));
        }
        let (rest, digest) = text.split_once('@').map_or((text, None), |(rest, digest)| (rest, Some(digest)));
        let strong = |digest: &str| digest.parse().ok().filter(|it: &Checksum| it.algorithm() != Algorithm::Sha1);
        let digest = digest.map(|it| strong(it).ok_or_else(|| refuse("its digest is not a whole SHA-256 or SHA-512")));
        let (host, rest) = match rest.split_once('/') {
            Some((first, rest)) if first.contains(['.', ':']) || first.eq_ignore_ascii_case("localhost") => {
                (canonical_host(first), rest)
            }
            _ => (DOCKER_HUB.to_owned(), rest),
        };
        let (name, tag) = rest.split_once(':').map_or((rest, None), |(name, tag)| (name, Some(tag)));
        if !is_host(&host) {
            return Err(refuse("its host or port is malformed"));
        }
        if !is_name(name) {
            return Err(refuse("a name has lower-case letters and digits, with `.`, `_`, `-` or `/` between them"));
        }
        if !tag.is_none_or(is_tag) {
            return Err(refuse("a tag has 1 to 128 letters, digits, `_`, `.` and `-`"));
        }
        let official = host == DOCKER_HUB && !name.contains('/');
        let name = if official { format!("library/{name}") } else { name.to_owned() };
        Ok(Self { host, name, tag: tag.map(str::to_owned), digest: digest.transpose()? })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.host, self.name)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}
