//! The lockfile's text: one `[[kind]]` table for each pin, and one line for each package.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use serde::Deserialize;
use toml::Spanned;

use crate::digest::Fields;
use crate::document::{Diagnostic, Document};
use crate::report::message;
use crate::source::{Pin, PinTables};

const FORMAT: u32 = 1;

/// Stands for forge's own behaviour in every key. It rises when the same recipe would give
/// another result.
pub const BUILDER: u32 = 2;

/// What the file says besides its pins.
#[derive(Deserialize)]
struct Header {
    builder: Option<Spanned<u32>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lockfile {
    pub builder: u32,
    /// By request.
    pub pins: BTreeMap<Fields, Pin>,
}

impl Default for Lockfile {
    fn default() -> Self {
        Self { builder: BUILDER, pins: BTreeMap::new() }
    }
}

impl Lockfile {
    /// Empty if there is no such file.
    pub fn read(path: &Path) -> Result<Self, Diagnostic> {
        Document::read(path)?.map_or_else(|| Ok(Self::default()), |document| Self::parse(&document))
    }

    pub fn parse(document: &Document) -> Result<Self, Diagnostic> {
        let mut table = document.table().map_err(|error| error.hint("`forge lock` then pins whatever is missing"))?;
        document.check_format(table.get_ref(), FORMAT)?;
        let header = ["format", "builder"].into_iter().filter_map(|key| table.get_mut().remove_entry(key)).collect();
        let header: Header = document.deserialize(Spanned::new(table.span(), header))?;
        // The first release read a file with no number as its own.
        let mut lockfile = Self { builder: 1, ..Self::default() };
        if let Some(builder) = header.builder {
            if *builder.get_ref() > BUILDER {
                let message = message!("this lockfile is for builder {builder}, and this forge has {BUILDER}")
                    .hint("upgrade forge");
                return Err(document.error(builder.span(), message));
            }
            lockfile.builder = builder.into_inner();
        }
        for pin in document.deserialize::<PinTables>(table)?.into_pins() {
            let (span, pin) = (pin.span(), pin.into_inner());
            if lockfile.pins.insert(pin.request(), pin.clone()).is_some_and(|earlier| earlier != pin) {
                let message =
                    message!("{} is pinned twice, as a merge can leave it", pin.label()).hint("delete one of the two");
                return Err(document.error(span, message));
            }
        }
        Ok(lockfile)
    }

    pub fn to_text(&self) -> String {
        let mut pins: Vec<_> = self.pins.values().collect();
        pins.sort_by_cached_key(|pin| (pin.section(), pin.label()));
        let mut text = format!(
            "# Written by forge. Commit it; `forge update` moves its pins.\nformat = {FORMAT}\nbuilder = {}\n",
            self.builder
        );
        for pin in pins {
            let table = toml_edit::ser::to_document(pin).expect("a pin is a table of strings, numbers and lists");
            let mut entry = format!("\n[[{}]]\n", pin.section());
            for (key, item) in table.iter() {
                let value = match item.as_array() {
                    Some(items)
                        if items.iter().any(toml_edit::Value::is_inline_table) || item.to_string().len() > 100 =>
                    {
                        let lines = items.iter().map(|item| format!("    {},\n", item.to_string().trim()));
                        format!("[\n{}]", lines.collect::<String>())
                    }
                    _ => item.to_string(),
                };
                writeln!(entry, "{key} = {}", value.trim()).expect("writing to a string cannot fail");
            }
            text += &entry;
        }
        text
    }
}
