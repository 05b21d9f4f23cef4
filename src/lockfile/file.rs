//! The lockfile's text: one `[[kind]]` table for each pin, and one line for each package.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::{AptPin, GitPin, ImagePin, Pinned, PipPin, PrefetchPin, UrlPin};
use crate::digest::Fields;
use crate::document::{Diagnostic, Document};
use crate::platform::Platform;

const FORMAT: u32 = 1;

/// Stands for forge's own behaviour in every key. It rises when the same recipe would give
/// another result.
pub const BUILDER: u32 = 1;

macro_rules! kinds_of_pin {
    ($($variant:ident($pin:ty) in $section:ident),* $(,)?) => {
        /// A pin of any kind.
        #[derive(Clone, Debug, PartialEq, Eq, Serialize)]
        #[serde(untagged)]
        pub enum Pin {
            $($variant($pin)),*
        }

        impl Pin {
            pub fn section(&self) -> &'static str {
                match self { $(Self::$variant(_) => stringify!($section)),* }
            }
        }

        impl std::ops::Deref for Pin {
            type Target = dyn Pinned;

            fn deref(&self) -> &Self::Target {
                match self { $(Self::$variant(pin) => pin),* }
            }
        }

        $(impl From<$pin> for Pin {
            fn from(pin: $pin) -> Self {
                Self::$variant(pin)
            }
        }

        impl TryFrom<Pin> for $pin {
            type Error = ();

            fn try_from(pin: Pin) -> Result<Self, ()> {
                if let Pin::$variant(pin) = pin { Ok(pin) } else { Err(()) }
            }
        })*

        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Sections {
            #[serde(rename = "format")]
            _format: Option<u32>,
            builder: Option<Spanned<u32>>,
            $(#[serde(default)] $section: Vec<Spanned<$pin>>),*
        }

        impl Sections {
            fn into_pins(self) -> Vec<Spanned<Pin>> {
                let mut pins = Vec::new();
                $(pins.extend(self.$section.into_iter().map(|pin| Spanned::new(pin.span(), pin.into_inner().into())));)*
                pins
            }
        }
    };
}

kinds_of_pin! {
    Apt(AptPin) in apt,
    Git(GitPin) in git,
    Image(ImagePin) in image,
    Pip(PipPin) in pip,
    Prefetch(PrefetchPin) in prefetch,
    Url(UrlPin) in url,
}

impl Pin {
    /// The platform that the pin is for, unless it is the same for all.
    pub fn platform(&self) -> Option<Platform> {
        match self {
            Self::Apt(pin) => Some(pin.platform),
            Self::Image(pin) => Some(pin.platform),
            Self::Pip(pin) => Some(pin.platform),
            Self::Git(_) | Self::Prefetch(_) | Self::Url(_) => None,
        }
    }

    /// Whether `new` answers the same question about a source or a base that has since moved.
    pub fn succeeded_by(&self, new: &Self) -> bool {
        match (self, new) {
            (Self::Apt(old), Self::Apt(new)) => (&old.request, old.platform) == (&new.request, new.platform),
            (Self::Pip(old), Self::Pip(new)) => (&old.requirements, old.platform) == (&new.requirements, new.platform),
            (Self::Prefetch(old), Self::Prefetch(new)) => old.list == new.list,
            _ => false,
        }
    }

    /// Whether it only repeats a hash or commit from the recipe, which nothing has checked yet.
    pub(super) fn repeats_recipe(&self) -> bool {
        match self {
            Self::Url(pin) => pin.stated,
            Self::Git(pin) => pin.rev.eq_ignore_ascii_case(&pin.commit),
            _ => false,
        }
    }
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
        let table = document.table().map_err(|error| error.hint("`forge lock` then pins whatever is missing"))?;
        document.check_format(table.get_ref(), FORMAT)?;
        let mut sections: Sections = document.deserialize(table)?;
        let mut lockfile = Self::default();
        if let Some(builder) = sections.builder.take() {
            if *builder.get_ref() > BUILDER {
                let message = format!(
                    "this lockfile is for builder {builder}, and this forge has {BUILDER}\nhint: upgrade forge"
                );
                return Err(document.error(builder.span(), message));
            }
            lockfile.builder = builder.into_inner();
        }
        for pin in sections.into_pins() {
            let (span, pin) = (pin.span(), pin.into_inner());
            if lockfile.pins.insert(pin.request(), pin.clone()).is_some_and(|earlier| earlier != pin) {
                let message =
                    format!("{} is pinned twice, as a merge can leave it\nhint: delete one of the two", pin.label());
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
