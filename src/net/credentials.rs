//! Logins from netrc, and URLs with their secrets taken out.

use std::path::PathBuf;
use std::sync::OnceLock;

use netrc::{Authenticator, Netrc};

use super::NetError;
use crate::environment::Environment;

/// A query parameter whose name ends in one of these, whatever its case and punctuation, is secret.
const SECRET_ENDINGS: [&str; 9] =
    ["token", "signature", "secret", "password", "credential", "apikey", "accesskey", "accesskeyid", "authorization"];

/// The parts of the signed URLs of S3, Google Cloud Storage, CloudFront and Akamai.
const SECRET_BEGINNINGS: [&str; 2] = ["xamz", "xgoog"];
const SECRET_NAMES: [&str; 10] =
    ["sig", "auth", "jwt", "passwd", "expires", "policy", "keypairid", "googleaccessid", "gda", "hdnts"];

/// Those that match an ending and are known as credentials. Others, such as `fileToken`, may name a file.
const KNOWN_CREDENTIALS: [&str; 8] = [
    "accesstoken",
    "apitoken",
    "authtoken",
    "jobtoken",
    "privatetoken",
    "securitytoken",
    "clientsecret",
    "awsaccesskeyid",
];

/// A part of a URL that is left out of pins and keys, and that a server could choose a file by.
pub struct Omitted {
    /// What to call it in a message.
    pub name: String,
    pub value: String,
    /// Whether it is likely to do more than grant access.
    pub is_doubtful: bool,
}

/// What [`public_url`] takes out, but for the signatures of S3 and Google Cloud Storage, which only sign the rest.
pub fn omitted_from(url: &str) -> Vec<Omitted> {
    let Ok(url) = url::Url::parse(url) else { return Vec::new() };
    let login = url.authority().rsplit_once('@').filter(|_| !url.scheme().contains("ssh"));
    let login =
        login.map(|(login, _)| Omitted { name: "login".to_owned(), value: login.to_owned(), is_doubtful: false });
    let parameters = url.query().unwrap_or_default().split('&').filter(|parameter| is_secret(parameter));
    let omitted = |parameter: &str| {
        let (name, plain) = (parameter.split('=').next()?, plain_name(parameter));
        let is_known = [&SECRET_NAMES[..], &SECRET_ENDINGS, &KNOWN_CREDENTIALS].concat().contains(&&*plain);
        let omitted = Omitted { name: format!("`{name}`"), value: parameter.to_owned(), is_doubtful: !is_known };
        (!is_signing(&plain)).then_some(omitted)
    };
    login.into_iter().chain(parameters.filter_map(omitted)).collect()
}

/// `url` without its user, its password and the query parameters that are known to be secret.
///
/// It works on the text, so that it leaves the rest as it was written and copes with a URL that
/// does not parse. The user of an SSH URL is an account's name and stays.
pub fn public_url(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    // A password with a raw `/`, `?` or `#` in it is the usual reason that a URL does not parse.
    let authority_end = rest.find(['/', '?', '#']).filter(|_| url::Url::parse(url).is_ok()).unwrap_or(rest.len());
    let (user, rest) = match rest[..authority_end].rfind('@') {
        Some(at) if scheme.contains("ssh") => {
            (format!("{}@", rest[..at].split(':').next().unwrap_or_default()), &rest[at + 1..])
        }
        Some(at) => (String::new(), &rest[at + 1..]),
        None => (String::new(), rest),
    };
    let (rest, fragment) = rest.split_at(rest.find('#').unwrap_or(rest.len()));
    let Some((place, query)) = rest.split_once('?') else { return format!("{scheme}://{user}{rest}{fragment}") };
    let kept: Vec<_> = query.split('&').filter(|parameter| !is_secret(parameter)).collect();
    let mark = if kept.is_empty() { "" } else { "?" };
    format!("{scheme}://{user}{place}{mark}{}{fragment}", kept.join("&"))
}

fn is_secret(parameter: &str) -> bool {
    let name = plain_name(parameter);
    SECRET_NAMES.contains(&&*name) || SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending)) || is_signing(&name)
}

fn is_signing(name: &str) -> bool {
    SECRET_BEGINNINGS.iter().any(|beginning| name.starts_with(beginning))
}

/// In small letters, with no punctuation.
fn plain_name(parameter: &str) -> String {
    let name = parameter.split('=').next().unwrap_or_default();
    let letters = percent_encoding::percent_decode_str(name).filter(u8::is_ascii_alphanumeric);
    letters.map(|letter| char::from(letter.to_ascii_lowercase())).collect()
}

/// The user's netrc file, read on first use.
pub(super) struct Logins {
    path: Option<PathBuf>,
    parsed: OnceLock<Result<Netrc, String>>,
}

impl Logins {
    pub(super) fn new(env: &Environment) -> Self {
        let in_home = || Some(env.home()?.join(if cfg!(windows) { "_netrc" } else { ".netrc" }));
        Self { path: env.path("NETRC").or_else(in_home), parsed: OnceLock::new() }
    }

    /// A `default` entry is never used: it would send a password to every host that a recipe names.
    pub(super) fn of_host(&self, host: &str) -> Result<Option<&Authenticator>, NetError> {
        let Some(path) = &self.path else { return Ok(None) };
        let parsed = self.parsed.get_or_init(|| match fs_err::read(path) {
            // The parser's own message quotes the word it stopped at, which may be a password.
            Ok(bytes) => {
                let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n");
                text.parse().map_err(|_| "it is not a netrc file".to_owned())
            }
            Err(_) if !path.is_file() => Ok(Netrc::default()),
            Err(error) => Err(error.to_string()),
        });
        let netrc = parsed.as_ref().map_err(|why| NetError::Setting {
            name: path.display().to_string(),
            why: why.clone(),
            hint: "write each entry as `machine HOST login USER password PASSWORD`",
        })?;
        let entry = netrc.hosts.iter().find(|(name, _)| *name != "default" && name.eq_ignore_ascii_case(host));
        Ok(entry.map(|(_, login)| login))
    }
}
