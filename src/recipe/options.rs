//! Options: declaring them, and choosing their values from outside.

use std::collections::BTreeMap;

use toml::Spanned;

use super::matrix::{Matrix, MatrixTable, PROFILE_AXIS, Variant};
use super::values::is_identifier;
use super::{RecipeError, Value};
use crate::document::{Diagnostic, Document};
use crate::report::{Message, message, suggestion};

const MAX_OPTIONS: usize = 1000;

/// Templates and `[matrix]` have their own uses for these.
const TAKEN: [&str; 4] = ["build_platform", "exclude", "platform", "version"];
/// In capitals, these are variables that forge, the shell or the loader relies on.
const RESERVED: [&str; 20] = [
    "build",
    "cpath",
    "env",
    "euid",
    "home",
    "ifs",
    "jobs",
    "lang",
    "library_path",
    "path",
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
];
/// The same for cmd and MSVC. They are refused everywhere, so that a recipe serves both systems.
const RESERVED_BY_WINDOWS: [&str; 11] =
    ["cl", "comspec", "errorlevel", "include", "lib", "libpath", "link", "pathext", "systemroot", "temp", "tmp"];
const RESERVED_STARTS: [&str; 3] = ["bash", "lc_", "ld_"];

/// Option values from outside the recipes. A variant beats `forge.toml` and its profile, and `--with` beats both.
#[derive(Clone, Debug, Default)]
pub struct Choices {
    pub project: BTreeMap<String, Value>,
    pub variant: Variant,
    /// As typed.
    pub with: BTreeMap<String, String>,
}

impl Choices {
    /// The chosen value of the option `name`, typed like its default.
    pub fn get(&self, name: &str, default: &Value) -> Result<Option<Value>, RecipeError> {
        let mistyped = |given: &dyn std::fmt::Display, place| {
            let wanted = if matches!(default, Value::Boolean(_)) { "true or false" } else { "a whole number" };
            RecipeError::Option(
                message!("`{given}` is no value for the option `{name}`").hint(format!("give {wanted} in {place}")),
            )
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
        let hint = suggestion(unknown, declared)
            .unwrap_or_else(|| "`forge list --options` shows each recipe's options".into());
        Err(RecipeError::Option(message!("no recipe here has the option `{unknown}`").hint(hint)))
    }
}

fn same_type(a: &Value, b: &Value) -> bool {
    std::mem::discriminant(a) == std::mem::discriminant(b)
}

pub(super) fn typed_like(default: &Value, text: &str) -> Option<Value> {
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

/// A recipe's options and its matrix. An option that only the matrix names defaults to the value
/// that it has in the first variant.
pub(super) fn declare(
    mut options: BTreeMap<Spanned<String>, Spanned<Value>>,
    table: MatrixTable,
    document: &Document,
) -> Result<(BTreeMap<String, Spanned<Value>>, Matrix), Diagnostic> {
    let mut matrix = table.expand(document)?;
    let profiles = table.axes.iter().find(|(name, _)| name.get_ref() == PROFILE_AXIS && !options.contains_key(name));
    matrix.profile_axis = profiles.map(|(_, values)| values.span());
    for (name, values) in table.axes {
        let message = message!("the matrix has no variant").hint("give each option a value, and exclude less");
        let first = matrix.variants().first().ok_or_else(|| document.error(values.span(), message))?;
        let default = Spanned::new(values.span(), first[name.get_ref()].clone());
        options.entry(name).or_insert(default);
    }
    if let Some(name) = options.keys().nth(MAX_OPTIONS) {
        let message = message!("a recipe can have at most {MAX_OPTIONS} options").hint("join some of them in a list");
        return Err(document.error(name.span(), message));
    }
    for name in options.keys() {
        check_name(name.get_ref()).map_err(|message| document.error(name.span(), message))?;
    }
    Ok((options.into_iter().map(|(name, value)| (name.into_inner(), value)).collect(), matrix))
}

fn check_name(name: &str) -> Result<(), Message> {
    if !is_identifier(name) || name != name.to_ascii_lowercase() {
        return Err(message!("`{name}` cannot name an option").hint("use lower-case letters, digits and `_`"));
    }
    if TAKEN.contains(&name) {
        return Err(message!("`{name}` has a meaning of its own in a recipe").hint("give the option another name"));
    }
    let is_listed = RESERVED.contains(&name) || RESERVED_BY_WINDOWS.contains(&name);
    if is_listed || RESERVED_STARTS.iter().any(|start| name.starts_with(start)) {
        let variable = name.to_ascii_uppercase();
        return Err(message!("the option `{name}` would replace ${variable} in scripts").hint("give it another name"));
    }
    Ok(())
}
