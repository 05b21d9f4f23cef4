//! The names of packages' files. One that parses is safe in a path and in a requirement.

use super::PipError;

const ARCHIVES: [&str; 6] = [".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar", ".zip"];

/// `NAME-VERSION[-BUILD]-PYTHON-ABI-PLATFORMS.whl`, or a source archive's `NAME-VERSION.tar.gz`.
pub(super) struct FileName<'a> {
    name: &'a str,
    pub version: &'a str,
    /// A wheel's, joined by dots.
    pub platforms: Option<&'a str>,
}

impl<'a> FileName<'a> {
    pub fn parse(file: &'a str) -> Result<Self, PipError> {
        let Some(stem) = ARCHIVES.iter().find_map(|ending| file.strip_suffix(ending)) else {
            return Self::of_wheel(file).map_err(|_| PipError::NotAPackage(file.to_owned()));
        };
        // An older archive may have dashes in either half.
        let dash = stem.match_indices('-').map(|(at, _)| at);
        match dash.rev().find(|at| stem[at + 1..].starts_with(|first: char| first.is_ascii_digit())) {
            Some(at) if stem.split('-').all(is_plain) => {
                Ok(Self { name: &stem[..at], version: &stem[at + 1..], platforms: None })
            }
            _ => Err(PipError::NotAPackage(file.to_owned())),
        }
    }

    pub fn of_wheel(file: &'a str) -> Result<Self, PipError> {
        let parts: Vec<_> = file.strip_suffix(".whl").unwrap_or_default().split('-').collect();
        match parts[..] {
            [name, version, _, _, platforms] | [name, version, _, _, _, platforms]
                if parts.iter().copied().all(is_plain) =>
            {
                Ok(Self { name, version, platforms: Some(platforms) })
            }
            _ => Err(PipError::NotAWheel(file.to_owned())),
        }
    }

    /// The project's name as indexes spell it.
    pub fn project(&self) -> String {
        project_name(self.name)
    }
}

/// The name that a requirement begins with, as it is spelled there.
pub(super) fn spelled_name(requirement: &str) -> &str {
    requirement.trim().split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c)).next().unwrap_or_default()
}

pub(super) fn project_name(name: &str) -> String {
    let words: Vec<_> = name.split(['_', '.', '-']).filter(|word| !word.is_empty()).collect();
    words.join("-").to_ascii_lowercase()
}

fn is_plain(part: &str) -> bool {
    part.starts_with(|first: char| first.is_ascii_alphanumeric())
        && part.chars().all(|it| it.is_ascii_alphanumeric() || "._+!".contains(it))
}
