//! Text for the user, with its hints.

use std::cell::Cell;
use std::fmt;

use super::{Failure, causes};

/// A warning, a reason, or an error that needs no type of its own. It displays its text alone.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, thiserror::Error, serde::Serialize, serde::Deserialize,
)]
#[error("{text}")]
pub struct Message {
    text: String,
    hints: Vec<String>,
}

/// A [`Message`] from what `format!` takes.
macro_rules! message {
    ($($text:tt)*) => { $crate::report::Message::from(format!($($text)*)) };
}
pub(crate) use message;

impl Message {
    /// An error and its causes on one line, with their hints: for a warning, or to quote one error
    /// in another.
    pub fn of(error: &dyn Failure) -> Self {
        Self::from(causes(error).join(": ")).with_hints(error.hints())
    }

    /// Adds a next step, unless it is there already.
    #[must_use]
    pub fn hint(mut self, hint: impl fmt::Display) -> Self {
        self.hints.extend(Some(hint.to_string()).filter(|hint| !self.hints.contains(hint)));
        self
    }

    #[must_use]
    pub fn with_hints(self, hints: impl IntoIterator<Item: fmt::Display>) -> Self {
        hints.into_iter().fold(self, Self::hint)
    }

    /// Puts `start` before the text.
    #[must_use]
    pub fn after(self, start: impl fmt::Display) -> Self {
        Self { text: format!("{start}{}", self.text), ..self }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn hints(&self) -> &[String] {
        &self.hints
    }

    /// What a deserializer reported, with the hints that [`through_serde`] kept for it.
    pub fn from_serde(text: &str) -> Option<Self> {
        REFUSAL.take().filter(|message| message.text == text)
    }
}

impl Failure for Message {
    fn hints(&self) -> Vec<String> {
        self.hints.clone()
    }
}

thread_local! {
    /// serde's errors hold only text, so the hints of this thread's latest wait here.
    static REFUSAL: Cell<Option<Message>> = const { Cell::new(None) };
}

/// The text to give serde, when a value is refused with a hint.
pub fn through_serde(error: impl Failure) -> String {
    let message = Message::of(&error);
    let text = message.text.clone();
    REFUSAL.set(Some(message));
    text
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self { text, hints: Vec::new() }
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}
