//! `[matrix]`: the variants of a recipe.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::{MapAccess, Visitor};
use toml::Spanned;

use super::Value;
use crate::document::{Diagnostic, Document};
use crate::report::message;

const MAX_VARIANTS: usize = 4096;

/// One value for each option of a matrix.
pub type Variant = BTreeMap<String, Value>;

/// Every combination of some options' values, less the exclusions.
#[derive(Clone, Debug)]
pub struct Matrix {
    variants: Vec<Variant>,
}

impl Matrix {
    /// With no `[matrix]`, there is one variant, which sets nothing.
    pub fn variants(&self) -> &[Variant] {
        &self.variants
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
        let mut variants = vec![Variant::new()];
        for (name, values) in &self.axes {
            if variants.len() * values.get_ref().len() > MAX_VARIANTS {
                let message =
                    message!("the matrix has more than {MAX_VARIANTS} variants").hint("split it among recipes");
                return Err(document.error(values.span(), message));
            }
            variants =
                variants.iter().flat_map(|variant| with_each(variant, name.get_ref(), values.get_ref())).collect();
        }
        for (name, value) in self.exclude.iter().flatten() {
            if !self.axes.iter().any(|(axis, values)| axis == name && values.get_ref().contains(value)) {
                let message = message!("the matrix has no `{name}` of `{value}` to exclude")
                    .hint("correct or remove the exclusion");
                return Err(document.error(name.span(), message));
            }
        }
        let matches = |variant: &Variant, rule: &BTreeMap<Spanned<String>, Value>| {
            rule.iter().all(|(name, value)| variant.get(name.get_ref()) == Some(value))
        };
        variants.retain(|variant| !self.exclude.iter().any(|rule| matches(variant, rule)));
        Ok(Matrix { variants })
    }
}

fn with_each(variant: &Variant, name: &str, values: &[Value]) -> impl Iterator<Item = Variant> {
    values.iter().map(move |value| variant.clone().into_iter().chain([(name.to_owned(), value.clone())]).collect())
}
