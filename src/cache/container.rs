//! The URL of a cache in Azure Blob Storage, and the shared access signature that it may end in.

use percent_encoding::percent_decode_str;
use url::{Url, form_urlencoded};

const DOMAINS: [&str; 4] = [
    ".blob.core.windows.net",
    ".blob.storage.azure.net",
    ".blob.core.chinacloudapi.cn",
    ".blob.core.usgovcloudapi.net",
];

const EMULATOR_PORT: u16 = 10000;

/// A shared access signature, as a URL's query. It is a secret, so it cannot be displayed.
#[derive(Clone)]
pub(super) struct Sas(String);

impl Sas {
    /// `None` if the text has no signature.
    pub fn parse(text: &str) -> Option<Self> {
        // A `+` is base64's or a time zone's, and a server would read it as a space.
        let sas = Self(text.trim().trim_start_matches(['\u{feff}', '?']).replace('+', "%2B"));
        sas.field("sig").map(|_| sas)
    }

    pub fn field(&self, name: &str) -> Option<String> {
        form_urlencoded::parse(self.0.as_bytes()).find(|(other, _)| other == name).map(|(_, value)| value.into_owned())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

#[derive(Clone)]
pub(super) struct Container {
    /// The container's own, with no prefix and no query.
    pub url: Url,
    pub account: String,
    pub name: String,
    /// Empty, or with a slash at its end.
    pub prefix: String,
    pub sas: Option<Sas>,
}

/// It is the same cache, whoever signs for it.
impl PartialEq for Container {
    fn eq(&self, other: &Self) -> bool {
        (&self.url, &self.prefix) == (&other.url, &other.prefix)
    }
}

impl Eq for Container {}

impl Container {
    /// Whether an `http` or `https` URL shows by itself that it is Azure's.
    pub fn is_named_by(url: &Url) -> bool {
        let is_at_azure = url.domain().is_some_and(|host| DOMAINS.iter().any(|domain| host.ends_with(domain)));
        url.query().and_then(Sas::parse).is_some() || (is_at_azure && url.path() != "/")
    }

    pub fn parse(mut url: Url) -> Result<Self, &'static str> {
        let sas = url.query().map(|query| Sas::parse(query).ok_or("its SAS has no `sig`; quote it in a shell"));
        let sas = sas.transpose()?;
        if sas.as_ref().and_then(|sas| sas.field("sr")).is_some_and(|resource| resource.starts_with('b')) {
            return Err("its SAS is for one blob, and a cache needs one for the container");
        }
        if url.authority().contains('@') || url.fragment().is_some() {
            return Err("a container's URL has no `@` and no `#`");
        }
        let path = url.path().to_owned();
        let mut segments = path.split('/').filter(|segment| !segment.is_empty());
        // An emulator has no domain to put the account in.
        let domain = url.domain().filter(|_| url.port() != Some(EMULATOR_PORT));
        let in_host = domain.and_then(|host| host.split_once('.')).map(|(account, _)| account.to_owned());
        let account = in_host.clone().or_else(|| segments.next().map(str::to_owned));
        let (account, name) = account.zip(segments.next()).ok_or("it names no container")?;
        let prefix =
            segments.map(|segment| percent_decode_str(segment).decode_utf8_lossy().into_owned() + "/").collect();
        url.set_query(None);
        url.set_path(&if in_host.is_some() { name.to_owned() } else { format!("{account}/{name}") });
        Ok(Self { url, account, name: name.to_owned(), prefix, sas })
    }
}
