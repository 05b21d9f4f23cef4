//! Debian's versions, and its relations between packages: `libc6 (>= 2.34) | libc6.1`.

use std::cmp::Ordering;
use std::fmt;

/// A version, ordered as dpkg orders them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version(debversion::Version);

impl Version {
    pub fn parse(text: &str) -> Option<Self> {
        let mut version: debversion::Version = text.parse().ok()?;
        // dpkg reads a missing last number as zero, where the library puts it below zero.
        for part in std::iter::once(&mut version.upstream_version).chain(&mut version.debian_revision) {
            if !part.ends_with(|last: char| last.is_ascii_digit()) {
                part.push('0');
            }
        }
        Some(Self(version))
    }
}

/// Each operator, longest first, and the orderings that it accepts. The lone `<` and `>` are old
/// spellings of `<=` and `>=`.
const OPERATORS: [(&str, &[Ordering]); 7] = [
    ("<<", &[Ordering::Less]),
    ("<=", &[Ordering::Less, Ordering::Equal]),
    (">>", &[Ordering::Greater]),
    (">=", &[Ordering::Greater, Ordering::Equal]),
    ("=", &[Ordering::Equal]),
    ("<", &[Ordering::Less, Ordering::Equal]),
    (">", &[Ordering::Greater, Ordering::Equal]),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Bound<'a> {
    operator: &'static str,
    accepted: &'static [Ordering],
    text: &'a str,
    pub version: Version,
}

impl<'a> Bound<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (operator, accepted) = OPERATORS.into_iter().find(|(operator, _)| text.starts_with(operator))?;
        let text = text[operator.len()..].trim();
        Some(Self { operator, accepted, text, version: Version::parse(text)? })
    }

    pub fn admits(&self, version: &Version) -> bool {
        self.accepted.contains(&version.cmp(&self.version))
    }
}

/// One name, and the versions of it that are meant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Atom<'a> {
    pub name: &'a str,
    /// An architecture that the relation insists on.
    pub architecture: Option<&'a str>,
    pub bound: Option<Bound<'a>>,
}

impl<'a> Atom<'a> {
    /// Reads `name`, `name:any (>= 1)`, and the command line's `name=1`.
    fn parse(text: &'a str) -> Option<Self> {
        let (name, rest) = text.split_at(text.find([' ', '(', '=', '<', '>']).unwrap_or(text.len()));
        let (name, architecture) = name.split_once(':').map_or((name, None), |(name, rest)| (name, Some(rest)));
        let bound = match rest.trim() {
            "" => None,
            rest if rest.starts_with('(') => Some(Bound::parse(rest[1..].strip_suffix(')')?.trim())?),
            rest => Some(Bound::parse(rest)?),
        };
        let sound = is_package_name(name) && architecture.is_none_or(is_package_name);
        sound.then_some(Self { name, architecture: architecture.filter(|it| !matches!(*it, "any" | "native")), bound })
    }
}

/// Policy's rule, widened by the capitals and underscores that vendors use.
pub(super) fn is_package_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-._".contains(&byte))
}

impl fmt::Display for Atom<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)?;
        self.architecture.iter().try_for_each(|architecture| write!(f, ":{architecture}"))?;
        self.bound.iter().try_for_each(|bound| write!(f, " ({} {})", bound.operator, bound.text))
    }
}

/// Alternatives, of which any one will do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Relation<'a>(pub Vec<Atom<'a>>);

impl<'a> Relation<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        text.split('|').map(|atom| Atom::parse(atom.trim())).collect::<Option<_>>().map(Self)
    }

    /// A field such as `Depends`. The error is the part that is not a relation.
    pub fn parse_list(field: &'a str) -> Result<Vec<Self>, &'a str> {
        let parts = field.split(',').map(str::trim).filter(|part| !part.is_empty());
        parts.map(|part| Self::parse(part).ok_or(part)).collect()
    }
}

impl fmt::Display for Relation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Atom::to_string).collect::<Vec<_>>().join(" | "))
    }
}
