//! The address of a dependency that a CMake project would download.

use url::Url;

use super::address::Address;
use crate::digest::Algorithm;
use crate::exec::{Dependency, DependencyKind};
use crate::report::{Message, message};
use crate::source::Handling;

/// The project chooses the address, so it may name no file or repository of this machine.
pub(super) fn address(dependency: &Dependency) -> Result<Address, Message> {
    let Dependency { address: url, kind, version, .. } = dependency;
    let has_scheme = |schemes: &[&str]| Url::parse(url).is_ok_and(|url| schemes.contains(&url.scheme()));
    match kind {
        DependencyKind::Git if has_scheme(&["https", "http", "ssh", "git"]) || is_ssh_shorthand(url) => {
            Ok(Address::Git { url: url.clone(), written: dependency.public(), rev: Some(dependency.rev().to_owned()) })
        }
        DependencyKind::Archive | DependencyKind::File if has_scheme(&["https", "http"]) => {
            let hash = stated_hash(version).map(|(algorithm, hex)| algorithm.parse(hex)).transpose();
            let handling = if *kind == DependencyKind::File { Handling::Keep } else { Handling::Unpack };
            Ok(Address::Url { url: url.clone(), hash: hash.map_err(|error| message!("{error}"))?, handling })
        }
        _ => Err(message!("forge does not follow a project to `{}`", dependency.public().escape_debug())),
    }
}

/// Whether the project states a hash of a kind that forge does not know, such as MD5.
pub(super) fn has_unchecked_hash(dependency: &Dependency) -> bool {
    let is_stated = dependency.version.split_once('=').is_some_and(|(_, hex)| !hex.is_empty());
    dependency.kind != DependencyKind::Git && is_stated && stated_hash(&dependency.version).is_none()
}

fn stated_hash(text: &str) -> Option<(Algorithm, &str)> {
    let (name, hex) = text.split_once('=').filter(|(_, hex)| !hex.is_empty())?;
    let mut known = [Algorithm::Sha1, Algorithm::Sha256, Algorithm::Sha512].into_iter();
    Some((known.find(|algorithm| algorithm.name().eq_ignore_ascii_case(name))?, hex))
}

/// `git@host:path`.
fn is_ssh_shorthand(text: &str) -> bool {
    let is_word = |text: &str| text.starts_with(char::is_alphanumeric) && !text.contains(['/', ':']);
    let login = text.split_once(':').and_then(|(login, _)| login.split_once('@'));
    login.is_some_and(|(user, host)| is_word(user) && is_word(host))
}
