//! How the library tells its caller what it is doing. The library itself never prints.

mod failure;
mod message;

use std::io::{self, Read};
use std::time::Duration;

pub(crate) use failure::errors;
pub use failure::{AnyError, Failure, field};
pub(crate) use message::message;
pub use message::{Message, through_serde};

/// Receives status, warnings and progress, from any thread.
pub trait Reporter: Send + Sync {
    /// One line of status, such as `Fetching` and `zlib 1.3.1`.
    fn status(&self, verb: &str, subject: &str);

    /// Something the user should know that does not stop the work.
    fn warn(&self, message: &Message);

    /// Announces long work, which lasts until the result is dropped.
    fn start(&self, verb: &str, subject: &str, unit: Unit) -> Box<dyn Progress>;

    /// One line that a build or a test printed.
    fn output(&self, _subject: &str, _line: &str) {}
}

/// What a [`Progress`] counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Bytes,
    Steps,
}

/// One piece of work under way.
pub trait Progress: Send + Sync {
    fn set_total(&self, total: u64);
    fn advance(&self, amount: u64);
}

/// A reporter that drops everything.
pub struct Silent;

impl Reporter for Silent {
    fn status(&self, _: &str, _: &str) {}
    fn warn(&self, _: &Message) {}
    fn start(&self, _: &str, _: &str, _: Unit) -> Box<dyn Progress> {
        Box::new(Silent)
    }
}

impl Progress for Silent {
    fn set_total(&self, _: u64) {}
    fn advance(&self, _: u64) {}
}

/// Counts the bytes read through it as progress.
pub struct ProgressReader<'a, R> {
    inner: R,
    progress: &'a dyn Progress,
}

impl<'a, R> ProgressReader<'a, R> {
    pub fn new(inner: R, progress: &'a dyn Progress) -> Self {
        Self { inner, progress }
    }
}

impl<R: Read> Read for ProgressReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.progress.advance(count as u64);
        Ok(count)
    }
}

/// An error and its causes on one line, with their hints below, for where only text can be shown.
pub fn describe(error: &dyn Failure) -> String {
    let message = Message::of(error);
    message.hints().iter().fold(message.to_string(), |text, hint| format!("{text}\nhint: {hint}"))
}

/// The messages of an error and its causes, outermost first.
pub fn causes(error: &dyn std::error::Error) -> Vec<String> {
    let mut causes: Vec<_> =
        std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect();
    causes.dedup();
    causes
}

/// "a, b, c".
pub fn listed<S: AsRef<str>>(items: impl IntoIterator<Item = S>) -> String {
    items.into_iter().map(|item| item.as_ref().to_owned()).collect::<Vec<_>>().join(", ")
}

/// "4.25s", "1m 30s".
pub fn duration(time: Duration) -> String {
    match time.as_secs() {
        0..10 => format!("{:.2}s", time.as_secs_f64()),
        seconds => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
    }
}

/// "1 file", "2 files".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A hint that names the candidate that `wrong` is most likely a misspelling of.
pub fn suggestion<S: AsRef<str>>(wrong: &str, candidates: impl IntoIterator<Item = S>) -> Option<String> {
    let likeness = |name: &str| strsim::jaro_winkler(&wrong.to_lowercase(), &name.to_lowercase());
    let scored = candidates.into_iter().map(|name| (likeness(name.as_ref()), name));
    let (_, near) = scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0))?;
    Some(format!("did you mean `{}`?", near.as_ref()))
}
