//! A source in words, for messages, and as fields, for keys. Neither holds a credential.

use crate::digest::Fields;
use crate::lockfile::Pin;
use crate::net::public_url;
use crate::recipe::{Handling, Origin};
use crate::source::{git, url};

/// The origin in words, with no credential and all that decides its files.
pub(in crate::build) fn describe(origin: &Origin) -> String {
    describe_at(origin, public_url)
}

/// The same for a key, without the directories of this machine. The pin stands for what is there.
pub(super) fn identify(origin: &Origin) -> String {
    let local = match origin {
        Origin::Url(source) => url::local_path(source).and_then(|path| Some(path.file_name()?.display().to_string())),
        Origin::Git(source) => git::is_local(source).then(|| "a local repository".to_owned()),
        _ => None,
    };
    describe_at(origin, |url| local.clone().unwrap_or_else(|| public_url(url)))
}

fn describe_at(origin: &Origin, place: impl Fn(&str) -> String) -> String {
    let handled = |handling| match handling {
        Handling::Unpack => "",
        Handling::Keep => ", kept whole",
        Handling::KeepExecutable => ", kept as a program",
    };
    let unless = |taken, what| if taken { "" } else { what };
    match origin {
        Origin::Url(source) => format!("{}{}", place(&source.urls[0]), handled(source.handling)),
        Origin::Git(source) => {
            let left_out = [unless(source.submodules, ", no submodules"), unless(source.lfs, ", no LFS")].concat();
            format!("{} at {}{left_out}", place(&source.url), source.rev)
        }
        Origin::Apt(source) => format!("apt {}", source.packages.join(", ")),
        Origin::Image(reference) => format!("image {reference}"),
        Origin::Pip(source) => format!("pip {}", source.requirements.join(", ")),
        Origin::Recipe(name) => format!("recipe {name}"),
        Origin::Path(_) => "path".to_owned(),
    }
}

/// What a pin fixes, without dates or file names that can change while the bytes do not.
pub(in crate::build) fn pin_fields(pin: &Pin) -> Fields {
    let mut fields = Fields::default();
    match pin {
        Pin::Url(pin) => fields.set("pin", &pin.hash),
        Pin::Git(pin) => fields.set("pin", &pin.commit),
        Pin::Image(pin) => fields.set("pin", &pin.digest),
        Pin::Apt(pin) => pin
            .packages
            .iter()
            .for_each(|deb| fields.set(format!("pin.{}", deb.name), format!("{} {}", deb.version, deb.hash))),
        Pin::Pip(pin) => {
            pin.files().for_each(|(name, it)| fields.set(format!("pin.{name}"), format!("{} {}", it.version, it.hash)))
        }
        Pin::Prefetch(pin) => {
            pin.files.iter().for_each(|it| fields.set(format!("pin.{}", it.name), format!("{} {}", it.url, it.hash)))
        }
    }
    fields
}
