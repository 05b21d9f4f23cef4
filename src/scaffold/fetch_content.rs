//! The dependencies that a CMake project takes by FetchContent, read from CMake's own trace.

use std::collections::BTreeMap;

use serde::Deserialize;
use url::Url;

use super::address::Address;
use crate::action::PLACES;
use crate::cmake::is_true;
use crate::digest::Algorithm;
use crate::net::public_url;
use crate::report::{Message, message};
use crate::source::Handling;

/// What `FetchContent_Declare` was given.
#[derive(Debug)]
pub(super) struct Declared {
    pub name: String,
    arguments: Vec<String>,
}

/// One that is pinned.
pub(super) struct Dependency {
    pub name: String,
    pub address: Address,
    /// A template.
    pub subdir: Option<String>,
}

/// Those that the project has declared and then asked for, from a trace in the format `json-v1`.
pub(super) fn wanted(trace: &str) -> Vec<Declared> {
    #[derive(Deserialize)]
    struct Traced {
        cmd: String,
        args: Vec<String>,
    }
    let (mut declared, mut wanted) = (BTreeMap::new(), Vec::new());
    for Traced { cmd, args } in trace.lines().filter_map(|line| serde_json::from_str(line).ok()) {
        let mut words = args.iter().flat_map(|list| list.split(';')).filter(|word| !word.is_empty());
        match &*cmd.to_lowercase() {
            "fetchcontent_declare" => {
                let Some(name) = words.next() else { continue };
                let arguments = words.take_while(|word| *word != "FIND_PACKAGE_ARGS").map(str::to_owned).collect();
                // The first counts, and names have no case.
                declared.entry(name.to_lowercase()).or_insert(Some(Declared { name: name.to_owned(), arguments }));
            }
            "fetchcontent_makeavailable" | "fetchcontent_populate" => {
                wanted.extend(words.filter_map(|name| declared.get_mut(&name.to_lowercase())?.take()));
            }
            _ => {}
        }
    }
    wanted
}

impl Declared {
    fn value(&self, keyword: &str) -> Option<&str> {
        self.arguments.iter().skip_while(|word| *word != keyword).nth(1).map(String::as_str)
    }

    /// `None` for what lies among the sources, which CMake reads for itself. The project chooses the
    /// address, so it may name no file or repository of this machine.
    pub fn address(&self) -> Result<Option<Address>, Message> {
        let has_scheme =
            |text: &str, schemes: &[&str]| Url::parse(text).is_ok_and(|url| schemes.contains(&url.scheme()));
        let address = match (self.value("GIT_REPOSITORY"), self.value("URL")) {
            (Some(url), _) if has_scheme(url, &["https", "http", "ssh", "git"]) || is_ssh_shorthand(url) => {
                let rev = self.value("GIT_TAG").unwrap_or("master");
                let rev = Some(rev.strip_prefix("origin/").unwrap_or(rev).to_owned());
                Address::Git { url: url.to_owned(), written: public_url(url), rev }
            }
            (None, Some(url)) if has_scheme(url, &["https", "http"]) => {
                let is_whole = self.value("DOWNLOAD_NO_EXTRACT").is_some_and(is_true);
                let handling = if is_whole { Handling::Keep } else { Handling::Unpack };
                let stated = self.stated_hash().map(|(algorithm, hex)| algorithm.parse(hex)).transpose();
                Address::Url { url: url.to_owned(), hash: stated.map_err(|error| Message::of(&error))?, handling }
            }
            (Some(place), _) | (_, Some(place)) if !place.starts_with(PLACES.src) => {
                return Err(message!("`{}` is no address on the network", public_url(place).escape_debug()));
            }
            _ => return Ok(None),
        };
        if self.value("PATCH_COMMAND").is_some() {
            return Err(message!("it has a PATCH_COMMAND, which CMake would not run on a pinned source")
                .hint("`patches` or `substitute` in its [[source]] can make the same changes"));
        }
        Ok(Some(address))
    }

    fn stated_hash(&self) -> Option<(Algorithm, &str)> {
        let (name, hex) = self.value("URL_HASH")?.split_once('=')?;
        let mut known = [Algorithm::Sha1, Algorithm::Sha256, Algorithm::Sha512].into_iter();
        Some((known.find(|algorithm| algorithm.name().eq_ignore_ascii_case(name))?, hex))
    }

    /// Whether it states a hash of a kind that forge does not know, such as MD5.
    pub fn has_unchecked_hash(&self) -> bool {
        self.value("URL_HASH").or(self.value("URL_MD5")).is_some() && self.stated_hash().is_none()
    }
}

/// `git@host:path`.
fn is_ssh_shorthand(text: &str) -> bool {
    let is_word = |text: &str| text.starts_with(char::is_alphanumeric) && !text.contains(['/', ':']);
    let login = text.split_once(':').and_then(|(login, _)| login.split_once('@'));
    login.is_some_and(|(user, host)| is_word(user) && is_word(host))
}
