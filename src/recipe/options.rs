//! Options: declaring them, choosing their values from outside, and matrices of them.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::{MapAccess, Visitor};
use toml::Spanned;

use super::values::is_identifier;
use super::{RecipeError, Value};
use crate::document::{Diagnostic, Document};
use crate::report::did_you_mean;

const MAX_VARIANTS: usize = 4096;

/// In capitals, these are variables that forge, the shell or the loader relies on.
const RESERVED: [&str; 24] = [
    "build",
    "build_platform",
    "cpath",
    "env",
    "euid",
    "exclude",
    "home",
    "ifs",
    "jobs",
    "lang",
    "library_path",
    "path",
    "platform",
    "ppid",
    "prefix",
    "pwd",
    "shell",
    "shellopts",
    "src",
    "tmpdir",
    "tools",
    "uid",
    "user",
    "version",
];
/// The same for cmd and MSVC. They are refused everywhere, so that a recipe serves both systems.
const RESERVED_BY_WINDOWS: [&str; 11] =
    ["cl", "comspec", "errorlevel", "include", "lib", "libpath", "link", "pathext", "systemroot", "temp", "tmp"];
const RESERVED_STARTS: [&str; 3] = ["bash", "lc_", "ld_"];

/// One value for each option of a matrix.
pub type Variant = BTreeMap<String, Value>;

/// Option values from outside the recipes. A variant beats `forge.toml`, and `--with` beats both.
#[derive(Clone, Debug, Default)]
pub struct Choices {
    pub project: BTreeMap<String, Value>,
    pub variant: Variant,
    /// As typed.
    pub with: BTreeMap<String, String>,
}

impl Choices {
    /// The chosen value of the option `name`, typed like its default.
    pub(super) fn get(&self, name: &str, default: &Value) -> Result<Option<Value>, RecipeError> {
        let mistyped = |given: &dyn std::fmt::Display, place| {
            let wanted = if matches!(default, Value::Boolean(_)) { "true or false" } else { "a whole number" };
            RecipeError::Option(format!(
                "`{given}` is no value for the option `{name}`\nhint: give {wanted} in {place}"
            ))
        };
        if let Some(text) = self.with.get(name) {
            return typed_like(default, text).map(Some).ok_or_else(|| mistyped(text, "--with"));
        }
        match (self.variant.get(name), self.project.get(name)) {
            (Some(value), _) => Ok(Some(value.clone())),
            (_, Some(value)) if same_type(value, default) => Ok(Some(value.clone())),
            (_, Some(value)) => {
                typed_like(default, &value.to_string()).map(Some).ok_or_else(|| mistyped(value, "forge.toml"))
            }
            (None, None) => Ok(None),
        }
    }

    /// Refuses a `--with` that names none of the `declared` options.
    pub fn check_names<'a>(&self, declared: impl Iterator<Item = &'a str> + Clone) -> Result<(), RecipeError> {
        let Some(unknown) = self.with.keys().find(|name| !declared.clone().any(|known| known == *name)) else {
            return Ok(());
        };
        let hint = match did_you_mean(unknown, declared) {
            none if none.is_empty() => "\nhint: `forge list --options` shows each recipe's options".to_owned(),
            near => near,
        };
        Err(RecipeError::Option(format!("no recipe here has the option `{unknown}`{hint}")))
    }
}

fn same_type(a: &Value, b: &Value) -> bool {
    std::mem::discriminant(a) == std::mem::discriminant(b)
}

fn typed_like(default: &Value, text: &str) -> Option<Value> {
    match default {
        Value::Text(_) => Some(Value::Text(text.to_owned())),
        Value::Integer(_) => text.trim().parse().ok().map(Value::Integer),
        Value::Boolean(_) => match text.trim().to_ascii_lowercase().as_str() {
            "true" | "on" | "yes" | "1" => Some(Value::Boolean(true)),
            "false" | "off" | "no" | "0" => Some(Value::Boolean(false)),
            _ => None,
        },
        Value::List(items) => {
            let any_text = Value::Text(String::new());
            let parts = text.split(',').map(str::trim).filter(|part| !part.is_empty());
            parts
                .map(|part| typed_like(items.first().unwrap_or(&any_text), part))
                .collect::<Option<_>>()
                .map(Value::List)
        }
    }
}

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
    axes: Vec<(Spanned<String>, Spanned<Vec<Value>>)>,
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

/// A recipe's options and its matrix. An option that only the matrix names defaults to the value
/// that it has in the first variant.
pub(super) fn declare(
    mut options: BTreeMap<Spanned<String>, Spanned<Value>>,
    table: MatrixTable,
    document: &Document,
) -> Result<(BTreeMap<String, Spanned<Value>>, Matrix), Diagnostic> {
    let variants = table.expand(document)?;
    for (name, values) in table.axes {
        let message = "the matrix has no variant\nhint: give each option a value, and exclude less";
        let first = variants.first().ok_or_else(|| document.error(values.span(), message))?;
        let default = Spanned::new(values.span(), first[name.get_ref()].clone());
        options.entry(name).or_insert(default);
    }
    for key in options.keys() {
        let name = key.get_ref().as_str();
        if !is_identifier(name) || name != name.to_ascii_lowercase() {
            let message = format!("`{name}` cannot name an option\nhint: use lower-case letters, digits and `_`");
            return Err(document.error(key.span(), message));
        }
        let is_listed = RESERVED.contains(&name) || RESERVED_BY_WINDOWS.contains(&name);
        if is_listed || RESERVED_STARTS.iter().any(|start| name.starts_with(start)) {
            let variable = name.to_ascii_uppercase();
            let message =
                format!("the option `{name}` would replace ${variable} in scripts\nhint: give it another name");
            return Err(document.error(key.span(), message));
        }
    }
    Ok((options.into_iter().map(|(name, value)| (name.into_inner(), value)).collect(), Matrix { variants }))
}

impl MatrixTable {
    fn expand(&self, document: &Document) -> Result<Vec<Variant>, Diagnostic> {
        let mut variants = vec![Variant::new()];
        for (name, values) in &self.axes {
            if variants.len() * values.get_ref().len() > MAX_VARIANTS {
                let message = format!("the matrix has more than {MAX_VARIANTS} variants\nhint: split it among recipes");
                return Err(document.error(values.span(), message));
            }
            let extend = |variant: Variant| {
                let with = move |value: &Value| {
                    variant.clone().into_iter().chain([(name.to_string(), value.clone())]).collect()
                };
                values.get_ref().iter().map(with)
            };
            variants = variants.into_iter().flat_map(extend).collect();
        }
        for (name, value) in self.exclude.iter().flatten() {
            if !self.axes.iter().any(|(axis, values)| axis == name && values.get_ref().contains(value)) {
                let message = format!(
                    "the matrix has no `{name}` of `{value}` to exclude\nhint: correct or remove the exclusion"
                );
                return Err(document.error(name.span(), message));
            }
        }
        let matches = |variant: &Variant, rule: &BTreeMap<Spanned<String>, Value>| {
            rule.iter().all(|(name, value)| variant.get(name.get_ref()) == Some(value))
        };
        variants.retain(|variant| !self.exclude.iter().any(|rule| matches(variant, rule)));
        Ok(variants)
    }
}
