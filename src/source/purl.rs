//! Package URLs.

use std::collections::BTreeMap;
use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'~').remove(b':');

pub struct Purl {
    /// All before the qualifiers.
    start: String,
    qualifiers: BTreeMap<&'static str, String>,
}

fn encode(text: &str) -> String {
    utf8_percent_encode(text, ENCODED).to_string()
}

impl Purl {
    /// `path` is any namespace, and then the name.
    pub fn new<'a>(kind: &str, path: impl IntoIterator<Item = &'a str>, version: Option<&str>) -> Self {
        let path = path.into_iter().map(encode).collect::<Vec<_>>().join("/");
        let version = version.map_or(String::new(), |version| format!("@{}", encode(version)));
        Self { start: format!("pkg:{kind}/{path}{version}"), qualifiers: BTreeMap::new() }
    }

    pub fn with(mut self, qualifier: &'static str, value: Option<impl ToString>) -> Self {
        let value = value.map(|value| encode(&value.to_string())).filter(|value| !value.is_empty());
        self.qualifiers.extend(value.map(|value| (qualifier, value)));
        self
    }
}

impl fmt::Display for Purl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.start)?;
        let marks = std::iter::once('?').chain(std::iter::repeat('&'));
        marks.zip(&self.qualifiers).try_for_each(|(mark, (name, value))| write!(f, "{mark}{name}={value}"))
    }
}
