//! Text for the user, with its hints.

use std::fmt;

/// A warning, a reason, or an error that needs no type of its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, thiserror::Error)]
#[error("{text}")]
pub struct Message {
    text: String,
}

/// A [`Message`] from what `format!` takes.
macro_rules! message {
    ($($text:tt)*) => { $crate::report::Message::from(format!($($text)*)) };
}
pub(crate) use message;

impl Message {
    /// An error and its causes on one line, with their hints: for a warning, or to quote one error
    /// in another.
    pub fn of(error: &dyn std::error::Error) -> Self {
        super::describe(error).into()
    }

    /// Adds a next step.
    #[must_use]
    pub fn hint(self, hint: impl fmt::Display) -> Self {
        Self { text: format!("{self}\nhint: {hint}") }
    }

    #[must_use]
    pub fn with_hints(self, hints: impl IntoIterator<Item: fmt::Display>) -> Self {
        hints.into_iter().fold(self, Self::hint)
    }

    /// Puts `start` before the text.
    #[must_use]
    pub fn after(self, start: impl fmt::Display) -> Self {
        Self { text: format!("{start}{}", self.text) }
    }

    pub fn text(&self) -> &str {
        super::split_hints(&self.text).0
    }

    pub fn hints(&self) -> Vec<String> {
        super::split_hints(&self.text).1
    }
}

/// The text to give serde, when a value is refused with a hint.
pub fn through_serde(error: impl std::error::Error) -> String {
    error.to_string()
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self { text }
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

/// For `Reporter::warn`, while it takes text.
impl std::ops::Deref for Message {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}
