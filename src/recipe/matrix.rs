//! `[matrix]`: the variants of a recipe.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::{MapAccess, Visitor};
use toml::Spanned;

use super::Value;
use super::options::typed_like;
use crate::document::{Diagnostic, Document, Span};
use crate::report::message;

/// The axis whose values are profiles.
pub const PROFILE_AXIS: &str = "profile";

const MAX_VARIANTS: usize = 4096;
const MAX_AXES: usize = 64;
/// Each variant is a copy of the recipe.
const MAX_MIB: usize = 256;

/// One value for each option of a matrix.
pub type Variant = BTreeMap<String, Value>;

/// Every combination of some options' values, less the exclusions.
#[derive(Clone, Debug)]
pub struct Matrix {
    variants: Vec<Variant>,
    exclusions: Vec<Variant>,
    /// Where it has a [`PROFILE_AXIS`] that `[options]` does not declare.
    pub profile_axis: Option<Span>,
}

impl Matrix {
    /// With no `[matrix]`, there is one variant, which sets nothing.
    pub fn variants(&self) -> &[Variant] {
        &self.variants
    }

    /// Whether `variant` is excluded once the values in `typed`, from the command line, replace its own.
    pub fn excludes(&self, variant: &Variant, typed: &BTreeMap<String, String>) -> bool {
        let has = |(name, value): (&String, &Value)| match typed.get(name) {
            Some(text) => typed_like(value, text).as_ref() == Some(value),
            None => variant.get(name) == Some(value),
        };
        self.exclusions.iter().any(|exclusion| exclusion.iter().all(has))
    }
}

/// `[matrix]` as written.
#[derive(Default)]
pub(super) struct MatrixTable {
    pub axes: Vec<(Spanned<String>, Spanned<Vec<Value>>)>,
    exclude: Vec<BTreeMap<Spanned<String>, Value>>,
}

impl<'de> Deserialize<'de> for MatrixTable {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for MatrixTable {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a table of options, each with a list of values")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some(key) = entries.next_key::<Spanned<String>>()? {
            match key.get_ref().as_str() {
                "exclude" => self.exclude = entries.next_value()?,
                _ => self.axes.push((key, entries.next_value()?)),
            }
        }
        Ok(self)
    }
}

impl MatrixTable {
    pub fn expand(&self, document: &Document) -> Result<Matrix, Diagnostic> {
        self.check_size(document)?;
        let mut variants = vec![Variant::new()];
        for (name, values) in &self.axes {
            variants = variants.into_iter().flat_map(|it| with_each(it, name.get_ref(), values.get_ref())).collect();
        }
        for (name, value) in self.exclude.iter().flatten() {
            if !self.axes.iter().any(|(axis, values)| axis == name && values.get_ref().contains(value)) {
                let message = message!("the matrix has no `{name}` of `{value}` to exclude")
                    .hint("correct or remove the exclusion");
                return Err(document.error(name.span(), message));
            }
        }
        let unplaced = |rule: &BTreeMap<Spanned<String>, Value>| {
            rule.iter().map(|(name, value)| (name.get_ref().clone(), value.clone())).collect()
        };
        let exclusions = self.exclude.iter().map(unplaced).collect();
        let matrix = Matrix { variants: Vec::new(), exclusions, profile_axis: None };
        variants.retain(|variant| !matrix.excludes(variant, &BTreeMap::new()));
        Ok(Matrix { variants, ..matrix })
    }

    fn check_size(&self, document: &Document) -> Result<(), Diagnostic> {
        let (mut count, bytes) = (1, document.files().map(|file| file.text().len()).sum::<usize>());
        for (number, (_, values)) in self.axes.iter().enumerate() {
            count *= values.get_ref().len().max(1);
            let message = if number == MAX_AXES {
                message!("a matrix can have at most {MAX_AXES} options").hint("move those with one value to [options]")
            } else if count > MAX_VARIANTS {
                message!("the matrix has more than {MAX_VARIANTS} variants").hint("split it among recipes")
            } else if count * bytes > MAX_MIB << 20 {
                message!("{count} variants of a recipe of {bytes} bytes pass the limit of {MAX_MIB} MiB")
                    .hint("move long text to a file of its own, or split the matrix among recipes")
            } else {
                continue;
            };
            return Err(document.error(values.span(), message));
        }
        Ok(())
    }
}

fn with_each(variant: Variant, name: &str, values: &[Value]) -> impl Iterator<Item = Variant> {
    std::iter::repeat_n(variant, values.len()).zip(values).map(move |(mut variant, value)| {
        variant.insert(name.to_owned(), value.clone());
        variant
    })
}
