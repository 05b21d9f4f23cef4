//! The forgiving shapes that a file's values may take.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, SeqAccess, Visitor};
use toml::Spanned;

use crate::report::{message, through_serde};

/// A key that may be absent, with its place in the file.
#[derive(serde::Deserialize)]
#[serde(transparent)]
pub struct Given<T>(pub Option<Spanned<T>>);

impl<T> Default for Given<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl Given<String> {
    pub fn trimmed(&self) -> Option<String> {
        self.0.as_ref().map(|text| text.get_ref().trim().to_owned())
    }
}

impl Given<List> {
    pub fn strings(&self) -> Vec<String> {
        self.0.iter().flat_map(|list| list.get_ref().trimmed()).collect()
    }
}

impl Given<bool> {
    pub fn unless_false(&self) -> bool {
        self.0.as_ref().is_none_or(|flag| *flag.get_ref())
    }
}

/// A list of strings. Reading has already turned a lone string into a list of one.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(transparent)]
pub struct List(pub Vec<Spanned<String>>);

impl List {
    pub fn trimmed(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|text| text.get_ref().trim().to_owned())
    }

    /// Trimmed, and each with its place.
    pub fn names(&self) -> Vec<Spanned<String>> {
        self.0.iter().zip(self.trimmed()).map(|(given, name)| Spanned::new(given.span(), name)).collect()
    }
}

/// A value on its way to a variable: a string, a whole number, a boolean, or a list joined by `;`.
#[derive(Clone, Debug)]
pub struct Text(pub String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(|value| Self(value.to_string()))
    }
}

/// An option's value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(untagged)]
pub enum Value {
    Boolean(bool),
    Integer(i64),
    Text(String),
    List(Vec<Value>),
}

impl Value {
    /// As `--with` takes it.
    pub fn as_typed(&self) -> String {
        match self {
            Self::List(items) => items.iter().map(Self::to_string).collect::<Vec<_>>().join(","),
            other => other.to_string(),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean(flag) => flag.fmt(f),
            Self::Integer(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
            Self::List(items) => items.iter().map(Self::to_string).collect::<Vec<_>>().join(";").fmt(f),
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string, a whole number, a boolean or a list")
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(Value::Boolean(flag))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(Value::Integer(number))
    }

    fn visit_f64<E: Error>(self, _: f64) -> Result<Value, E> {
        Err(E::custom(through_serde(
            message!("a number with a point loses digits: 1.10 is 1.1").hint("put it in quotes"),
        )))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Value, E> {
        if text.contains('\0') {
            return Err(E::custom(through_serde(message!("a value cannot hold a NUL character").hint("remove it"))));
        }
        Ok(Value::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Value::List)
    }
}
