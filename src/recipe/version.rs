//! Versions as SDKs number them: any count of dotted numbers, so 7.14 is above 7.2.

use std::cmp::Ordering;
use std::fmt;

use serde::Deserialize;

use crate::report::{message, through_serde};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(Vec<u64>);

impl Version {
    /// The first run of dotted numbers in `text`: `6.1.0` in `v6.1.0-82`.
    pub fn find(text: &str) -> Option<Self> {
        let from_digit = &text[text.find(|c: char| c.is_ascii_digit())?..];
        let run = from_digit.split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
        let numbers: Vec<_> = run.split('.').map_while(|number| number.parse().ok()).collect();
        (!numbers.is_empty()).then_some(Self(numbers))
    }

    /// Compares only as many numbers as `bound` has, so 12.8.1 equals 12.8.
    pub fn compare_to(&self, bound: &Self) -> Ordering {
        self.0.iter().chain(std::iter::repeat(&0)).take(bound.0.len()).cmp(&bound.0)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(u64::to_string).collect::<Vec<_>>().join("."))
    }
}

/// Bounds that must all hold, such as `>=10, <11`. A bare `12.8` is any 12.8, and `*` is anything.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "crate::document::Text")]
pub struct Requirement {
    text: String,
    bounds: Vec<(&'static [Ordering], Version)>,
}

impl Requirement {
    pub fn allows(&self, version: &str) -> bool {
        let version = Version::find(version);
        self.bounds
            .iter()
            .all(|(allowed, bound)| version.as_ref().is_some_and(|it| allowed.contains(&it.compare_to(bound))))
    }
}

impl TryFrom<crate::document::Text> for Requirement {
    type Error = String;

    fn try_from(text: crate::document::Text) -> Result<Self, String> {
        use Ordering::{Equal, Greater, Less};
        let text = text.0.trim().to_owned();
        let bound = |part: &str| {
            let (operator, digits) = part.split_at(part.find(|c: char| c.is_ascii_digit())?);
            let allowed: &[_] = match operator.trim() {
                "" | "=" | "==" => &[Equal],
                "!=" => &[Less, Greater],
                "<" => &[Less],
                "<=" => &[Less, Equal],
                ">" => &[Greater],
                ">=" => &[Greater, Equal],
                _ => return None,
            };
            let numbers = digits.trim().trim_end_matches(".*").split('.').map(|number| number.parse().ok());
            Some((allowed, Version(numbers.collect::<Option<_>>()?)))
        };
        match text.split(',').filter(|part| part.trim() != "*").map(bound).collect() {
            Some(bounds) => Ok(Self { text, bounds }),
            None => Err(through_serde(
                message!("`{text}` is not a version requirement").hint("write bounds such as \">=10.2, <11\""),
            )),
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
