//! A Release file: who published a suite and when, and the hashes of its indexes.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::digest::{Algorithm, Checksum};

#[derive(Clone, Debug, Default)]
pub(super) struct Release {
    pub origin: Option<String>,
    pub date: Option<SystemTime>,
    pub valid_until: Option<SystemTime>,
    pub by_hash: bool,
    pub not_automatic: bool,
    /// Whether the index of each architecture repeats the packages for all of them.
    pub repeats_all: bool,
    /// The `Packages` files that have a strong hash, by path.
    pub indexes: BTreeMap<String, Listed>,
}

#[derive(Clone, Debug)]
pub(super) struct Listed {
    pub hash: Checksum,
    pub size: u64,
}

/// The paragraphs of a small control file, however it was saved.
pub(super) fn paragraphs(bytes: &[u8]) -> Result<deb822_fast::Deb822, String> {
    let text = String::from_utf8_lossy(bytes);
    let lines = text.trim_start_matches('\u{feff}').lines().filter(|line| !line.starts_with('#'));
    let clean = lines.fold(String::new(), |all, line| all + line.trim_end() + "\n");
    clean.trim_start().parse().map_err(|error: deb822_fast::Error| error.to_string())
}

impl Release {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let paragraphs = paragraphs(bytes)?;
        let fields = paragraphs.iter().next().ok_or("it is empty")?;
        let field = |name| fields.get(name).map(str::trim);
        let is_yes = |name| field(name).is_some_and(|value| value.eq_ignore_ascii_case("yes"));
        let mut indexes = BTreeMap::new();
        // SHA-256 comes last and so wins: every repository with by-hash files has those.
        for (name, algorithm) in [("SHA512", Algorithm::Sha512), ("SHA256", Algorithm::Sha256)] {
            for line in field(name).unwrap_or_default().lines().filter(|line| line.contains("Packages")) {
                let (path, listed) = listed(line, algorithm).ok_or_else(|| format!("its {name} has a bad line"))?;
                indexes.insert(path.trim_start_matches("./").to_owned(), listed);
            }
        }
        Ok(Self {
            origin: field("Origin").filter(|origin| !origin.is_empty()).map(str::to_owned),
            date: field("Date").and_then(date),
            valid_until: field("Valid-Until").map(|it| date(it).ok_or("its Valid-Until is no date")).transpose()?,
            by_hash: is_yes("Acquire-By-Hash"),
            not_automatic: is_yes("NotAutomatic"),
            repeats_all: field("No-Support-for-Architecture-all") == Some("Packages"),
            indexes,
        })
    }
}

fn listed(line: &str, algorithm: Algorithm) -> Option<(&str, Listed)> {
    let mut words = line.split_whitespace();
    let listed = Listed { hash: algorithm.parse(words.next()?).ok()?, size: words.next()?.parse().ok()? };
    Some((words.next()?, listed))
}

/// RFC 2822 as archives write it: the zone is usually `UTC`, Ubuntu pads the hour with a space, and
/// apt does not check the day's name.
fn date(text: &str) -> Option<SystemTime> {
    let (time, zone) = text.rsplit(',').next()?.trim().rsplit_once(' ')?;
    let zone = if ["UTC", "GMT", "Z"].contains(&zone) { "+0000" } else { zone };
    let seconds = chrono::DateTime::parse_from_str(&format!("{time} {zone}"), "%d %b %Y %T %z").ok()?.timestamp();
    // Formatting stops at the year 9999.
    Some(UNIX_EPOCH + Duration::from_secs(u64::try_from(seconds).ok()?.min(253_402_000_000)))
}
