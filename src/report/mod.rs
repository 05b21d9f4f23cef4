//! How the library tells its caller what it is doing. The library itself never prints.

mod failure;
mod message;

use std::io::{self, Read};
use std::time::Duration;

pub use failure::AnyError;
pub(crate) use failure::errors;
pub(crate) use message::message;
pub use message::{Message, through_serde};

pub const HINT: &str = "\nhint: ";

/// Receives status, warnings and progress, from any thread.
pub trait Reporter: Send + Sync {
    /// One line of status, such as `Fetching` and `zlib 1.3.1`.
    fn status(&self, verb: &str, subject: &str);

    /// Something the user should know that does not stop the work. Lines that begin with
    /// `hint: ` give the next step, as they do in errors.
    fn warn(&self, message: &str);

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
    fn warn(&self, _: &str) {}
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

/// An error and its causes on one line, with their hints below: for a warning, or to quote one
/// error in another.
pub fn describe(error: &dyn std::error::Error) -> String {
    let (causes, hints) = causes_and_hints(error);
    let hints = hints.iter().map(|hint| format!("\nhint: {hint}"));
    causes.join(": ") + &hints.collect::<String>()
}

/// The messages of an error and its causes, outermost first.
pub fn causes(error: &dyn std::error::Error) -> Vec<String> {
    causes_and_hints(error).0
}

/// The messages of an error and its causes, outermost first, and the hints found in them.
pub fn causes_and_hints(error: &dyn std::error::Error) -> (Vec<String>, Vec<String>) {
    let (mut causes, mut hints) = (Vec::new(), Vec::new());
    for error in std::iter::successors(Some(error), |error| error.source()) {
        let text = error.to_string();
        let (cause, its_hints) = split_hints(&text);
        causes.push(cause.to_owned());
        hints.extend(its_hints);
    }
    causes.dedup();
    (causes, hints)
}

/// A message apart from its hints. A hint begins at a line that starts with `hint: `.
pub fn split_hints(text: &str) -> (&str, Vec<String>) {
    let mut parts = text.split("\nhint: ");
    (parts.next().unwrap_or_default(), parts.map(str::to_owned).collect())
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

/// [`suggestion`] as a line of text, or nothing.
pub fn did_you_mean<S: AsRef<str>>(wrong: &str, candidates: impl IntoIterator<Item = S>) -> String {
    suggestion(wrong, candidates).map(|hint| format!("\nhint: {hint}")).unwrap_or_default()
}

/// A hint that names the candidate that `wrong` is most likely a misspelling of.
pub fn suggestion<S: AsRef<str>>(wrong: &str, candidates: impl IntoIterator<Item = S>) -> Option<String> {
    let likeness = |name: &str| strsim::jaro_winkler(&wrong.to_lowercase(), &name.to_lowercase());
    let scored = candidates.into_iter().map(|name| (likeness(name.as_ref()), name));
    let (_, near) = scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0))?;
    Some(format!("did you mean `{}`?", near.as_ref()))
}
