//! `[mirrors]`: servers that replace origins. A mirror never enters a pin or a key.

use std::collections::BTreeMap;

use serde::Deserialize;
use url::{Position, Url};

use super::public_url;
use crate::report::{message, through_serde};

/// From a URL prefix, or from a bare host, to what replaces it.
#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, String>")]
pub struct Mirrors(BTreeMap<String, String>);

impl Mirrors {
    /// The longest matching prefix wins, and any prefix beats a bare host. The origin's login is
    /// not passed on.
    pub(super) fn apply(&self, url: &str) -> Option<String> {
        let public = public_url(url);
        let prefixes = self.0.iter().filter(|(origin, _)| origin.contains("://"));
        let matches = prefixes.filter_map(|(origin, mirror)| Some((mirror, rest_after(origin, &public)?)));
        if let Some((mirror, rest)) = matches.min_by_key(|(_, rest)| rest.len()) {
            return Some(format!("{mirror}{rest}"));
        }
        let parsed = Url::parse(&public).ok()?;
        let mirror = self.of_host(&parsed[Position::BeforeHost..Position::AfterPort])?;
        Some(format!("{mirror}{}", &parsed[Position::BeforePath..]))
    }

    pub(super) fn without_logins(&self) -> Self {
        Self(self.0.iter().map(|(origin, mirror)| (origin.clone(), public_url(mirror))).collect())
    }

    pub(super) fn of_host(&self, host: &str) -> Option<&str> {
        let whole_host = || self.0.get(&format!("https://{host}/")).or_else(|| self.0.get(&format!("https://{host}")));
        self.0.get(&host.to_ascii_lowercase()).or_else(whole_host).map(|mirror| mirror.trim_end_matches('/'))
    }
}

/// A prefix may end anywhere in a path, but not inside a host's name or port.
fn rest_after<'a>(origin: &str, url: &'a str) -> Option<&'a str> {
    let rest = url.strip_prefix(origin)?;
    let has_path = origin.split_once("://").is_some_and(|(_, after)| after.contains('/'));
    (has_path || rest.is_empty() || rest.starts_with(['/', '?'])).then_some(rest)
}

impl TryFrom<BTreeMap<String, String>> for Mirrors {
    type Error = String;

    fn try_from(table: BTreeMap<String, String>) -> Result<Self, String> {
        let entry = |(origin, mirror): (&String, &String)| {
            let (origin, mirror) = (public_url(origin.trim()), mirror.trim());
            if !mirror.contains("://") || Url::parse(mirror).is_err() {
                return Err(message!("the mirror of `{origin}` is not a URL")
                    .hint("begin it with https://, http:// or file://"));
            }
            let host = origin.trim_end_matches('/');
            if origin.contains("://") {
                // Whether each side was written with its last slash must not matter.
                let slash = if origin.ends_with('/') { "/" } else { "" };
                let mirror = format!("{}{slash}", mirror.strip_suffix('/').unwrap_or(mirror));
                Ok((origin, mirror))
            } else if host.is_empty() || host.contains('/') {
                Err(message!("`{origin}` is neither a host nor a URL").hint("begin a URL prefix with https://"))
            } else {
                Ok((host.to_ascii_lowercase(), mirror.to_owned()))
            }
        };
        table.iter().map(entry).collect::<Result<_, _>>().map(Self).map_err(through_serde)
    }
}

impl std::fmt::Debug for Mirrors {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(self.0.iter().map(|(origin, mirror)| (origin, public_url(mirror)))).finish()
    }
}
