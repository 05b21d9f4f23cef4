//! The values that only recipes have: sizes, variables and globs.

use std::collections::BTreeMap;

use crate::document::Text;
use crate::report::{message, through_serde};
use crate::tree::TreePath;

pub(super) fn texts(list: Vec<Text>) -> Vec<String> {
    list.into_iter().map(|text| text.0).collect()
}

pub(super) fn variables(table: BTreeMap<VariableName, Text>) -> BTreeMap<String, String> {
    table.into_iter().map(|(name, value)| (name.0, value.0)).collect()
}

/// A number of bytes: a whole number, or text such as `4GiB`.
#[derive(Clone, Copy, serde::Deserialize)]
#[serde(try_from = "Text")]
pub(super) struct Bytes(pub u64);

impl TryFrom<Text> for Bytes {
    type Error = String;

    fn try_from(Text(text): Text) -> Result<Self, String> {
        match text.trim().parse::<bytesize::ByteSize>() {
            Ok(size) if size.0 > 0 => Ok(Self(size.0)),
            _ => Err(through_serde(
                message!("`{text}` is not a size").hint("write a number of bytes, or text such as \"4GiB\""),
            )),
        }
    }
}

/// The name of an environment variable.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[serde(try_from = "String")]
pub(super) struct VariableName(pub String);

impl TryFrom<String> for VariableName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if is_identifier(&name) {
            return Ok(Self(name));
        }
        Err(through_serde(
            message!("`{name}` cannot name a variable").hint("use letters, digits and `_`, and start with a letter"),
        ))
    }
}

pub(super) fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Patterns over a tree's paths. `*` stops at `/`, and a directory stands for all that it holds.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Globs {
    patterns: Vec<String>,
    set: globset::GlobSet,
}

impl Globs {
    pub fn patterns(&self) -> &[String] {
        &self.patterns
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    pub fn matches(&self, path: &TreePath) -> bool {
        let path = path.as_str();
        let parents = path.match_indices('/').map(|(end, _)| &path[..end]);
        !self.patterns.is_empty() && parents.chain([path]).any(|path| self.set.is_match(path))
    }
}

impl serde::Serialize for Globs {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.patterns.serialize(serializer)
    }
}

impl TryFrom<Vec<String>> for Globs {
    type Error = globset::Error;

    fn try_from(patterns: Vec<String>) -> Result<Self, globset::Error> {
        let mut set = globset::GlobSetBuilder::new();
        for pattern in &patterns {
            let pattern = pattern.trim().trim_start_matches("./").trim_end_matches('/');
            set.add(globset::GlobBuilder::new(pattern).literal_separator(true).backslash_escape(true).build()?);
        }
        Ok(Self { set: set.build()?, patterns })
    }
}
