//! A TOML file as people save it, and errors that point into it.

mod values;

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub use values::{Given, List, Text, Value};

use crate::report::{Message, errors, message, suggestion};

const MAX_BYTES: u64 = 64 << 20;

/// A range of bytes in a [`Document`]. Those of the files that it extends follow its own.
pub type Span = Range<usize>;

#[derive(Debug)]
pub struct Document {
    path: PathBuf,
    /// With no byte-order mark and with LF line endings, however the file was saved.
    text: String,
    /// Where its spans begin.
    start: usize,
    extended: Vec<Document>,
}

errors!(
    /// A fault in a file, ready to print: the cause, the place, and any hints.
    #[derive(Clone, Debug, thiserror::Error)]
    #[error("{message}")]
    pub struct Diagnostic {
        message: Message,
    }
);

/// For a fault that lies between files, and at no place in one.
impl From<Message> for Diagnostic {
    fn from(message: Message) -> Self {
        Self { message }
    }
}

impl Diagnostic {
    #[must_use]
    pub fn hint(self, hint: impl fmt::Display) -> Self {
        Self { message: self.message.hint(hint) }
    }
}

impl Document {
    /// `None` if there is no such file.
    pub fn read(path: &Path) -> Result<Option<Self>, Diagnostic> {
        use std::io::Read;
        let mut bytes = Vec::with_capacity(8 << 10);
        match fs_err::File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)) {
            Ok(size) if size as u64 > MAX_BYTES => {
                let message = message!("{} is larger than 64 MiB, which is the limit for a TOML file", path.display());
                Err(Diagnostic { message })
            }
            Ok(_) => Self::from_bytes(path, &bytes).map(Some),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Diagnostic { message: Message::of(&error) }),
        }
    }

    pub fn from_bytes(path: &Path, bytes: &[u8]) -> Result<Self, Diagnostic> {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        let document = Self { path: path.to_owned(), text: text.replace("\r\n", "\n"), start: 0, extended: Vec::new() };
        match document.text.find(char::REPLACEMENT_CHARACTER) {
            Some(at) if malformed => {
                Err(document
                    .error(at..at + 3, message!("this is not UTF-8").hint("save the file with the UTF-8 encoding")))
            }
            _ => Ok(document),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Takes in `files`, which are sound TOML, so that one span says both a file and a place in it.
    #[must_use]
    pub fn extending(&self, mut files: Vec<Self>) -> Self {
        let mut end = self.text.len();
        for file in &mut files {
            file.start = end + 1;
            end = file.start + file.text.len();
        }
        Self { path: self.path.clone(), text: self.text.clone(), start: 0, extended: files }
    }

    /// The files that it extends, and then itself.
    pub fn files(&self) -> impl Iterator<Item = &Self> {
        self.extended.iter().chain([self])
    }

    fn file_of(&self, span: &Span) -> &Self {
        self.extended.iter().rfind(|file| file.start <= span.start).unwrap_or(self)
    }

    /// Where a relative path that is written at `span` starts.
    pub fn directory_at(&self, span: &Span) -> &Path {
        self.file_of(span).path.parent().unwrap_or(Path::new(""))
    }

    /// What this one file holds.
    pub fn table(&self) -> Result<Spanned<DeTable<'_>>, Diagnostic> {
        let shift = |table: Spanned<_>| match self.start {
            0 => table,
            start => shifted(table, start, |table| shifted_table(table, start)),
        };
        DeTable::parse(&self.text).map(shift).map_err(|error| match self.conflict_marker() {
            Some(span) => self
                .error(span, message!("this file has a merge conflict").hint("keep one side and delete the markers")),
            None => self.lookalike(error.span().unwrap_or_default()).unwrap_or_else(|| self.explain(&error)),
        })
    }

    /// A character that came from a web page or a word processor, where the syntax broke.
    fn lookalike(&self, span: Span) -> Option<Diagnostic> {
        let found = self.text.get(span.start..)?.chars().next()?;
        let plain = match found {
            '\u{2018}'..='\u{201f}' => "quote",
            _ if !found.is_ascii() && found.is_whitespace() => "space",
            _ => return None,
        };
        let code = u32::from(found);
        Some(self.error(
            span,
            message!("this only looks like a {plain}: it is U+{code:04X}").hint(format!("type a plain {plain}")),
        ))
    }

    /// Reads `table`, which came from this document but may have been changed since.
    pub fn deserialize<T: DeserializeOwned>(&self, table: Spanned<DeTable<'_>>) -> Result<T, Diagnostic> {
        T::deserialize(toml::de::Deserializer::from(table)).map_err(|error| self.explain(&error))
    }

    /// Refuses a `format` newer than `known`, before unknown keys can be blamed instead.
    pub fn check_format(&self, table: &DeTable<'_>, known: u32) -> Result<(), Diagnostic> {
        let Some(format) = table.get("format") else { return Ok(()) };
        match format.get_ref().as_integer().and_then(|number| number.as_str().parse::<u32>().ok()) {
            Some(found) if found > known => Err(self.error(
                format.span(),
                message!("this file has format {found}, and this forge reads up to {known}").hint("upgrade forge"),
            )),
            Some(1..) => Ok(()),
            _ => Err(self
                .error(format.span(), message!("`format` must be a number").hint(format!("write `format = {known}`")))),
        }
    }

    /// The hints of `message` are shown below the excerpt.
    pub fn error(&self, span: Span, message: impl Into<Message>) -> Diagnostic {
        let file = self.file_of(&span);
        if file.start != self.start {
            return file.error(span, message).hint(format!("{} extends this file", self.path.display()));
        }
        let span = span.start.saturating_sub(self.start)..span.end.saturating_sub(self.start);
        let message = message.into();
        let text = mask_passwords(&self.text);
        let start = text.floor_char_boundary(span.start);
        let line_end = text[start..].find('\n').map_or(text.len(), |length| start + length);
        let span = start..text.floor_char_boundary(span.end.clamp(start, line_end));
        let snippet =
            Snippet::source(&text).path(self.path.to_string_lossy()).annotation(AnnotationKind::Primary.span(span));
        let excerpt = Renderer::plain().render(&[Level::ERROR.primary_title("").element(snippet)]);
        let below_title = excerpt.split_once('\n').map_or("", |(_, rest)| rest);
        Diagnostic {
            message: message!("{}\n{below_title}", mask_passwords(message.text())).with_hints(message.hints()),
        }
    }

    fn conflict_marker(&self) -> Option<Span> {
        let starts_line = |&(at, _): &(usize, &str)| at == 0 || self.text[..at].ends_with('\n');
        self.text.match_indices("<<<<<<<").find(starts_line).map(|(at, marker)| at..at + marker.len())
    }

    fn explain(&self, error: &toml::de::Error) -> Diagnostic {
        let span = error.span().unwrap_or_default();
        let Some(rest) = error.message().strip_prefix("unknown field ") else {
            return self
                .error(span, Message::from_serde(error.message()).unwrap_or_else(|| in_toml_s_words(error.message())));
        };
        let mut quoted = rest.split('`').skip(1).step_by(2);
        let wrong = quoted.next().unwrap_or_default();
        self.unknown_key(span, wrong, &Vec::from_iter(quoted))
    }

    pub fn unknown_key(&self, span: Span, wrong: &str, known: &[&str]) -> Diagnostic {
        let synonyms = ELSEWHERE.iter().filter(|(names, _)| names.contains(&&*wrong.to_lowercase().replace('_', "-")));
        let meant = synonyms.map(|(_, key)| *key).find(|key| known.contains(key)).unwrap_or(wrong);
        let hint = suggestion(meant, known).unwrap_or_else(|| format!("the keys here are {}", known.join(", ")));
        self.error(span, message!("unknown key `{wrong}`").hint(hint))
    }
}

/// What other tools call a key, and what forge does. They beat a guess from the spelling.
const ELSEWHERE: [(&[&str], &str); 8] = [
    (&["depends", "depends-on", "dependencies", "deps", "inputs", "build-inputs", "run-depends"], "needs"),
    (&["build-depends", "build-dependencies", "build-requires", "tool-requires", "native-build-inputs"], "tools"),
    (&["src"], "source"),
    (&["run", "command", "commands", "steps"], "script"),
    (&["tag", "branch", "commit", "ref"], "rev"),
    (&["hash", "checksum"], "sha256"),
    (&["summary", "about"], "description"),
    (&["container", "docker"], "base"),
];

/// serde speaks of fields, maps and sequences, and names the Rust type that it wanted.
fn in_toml_s_words(message: &str) -> Message {
    let Some((found, wanted)) = message.strip_prefix("invalid type: ").and_then(|it| it.rsplit_once(", expected "))
    else {
        return message.replace("missing field", "missing key").into();
    };
    let found = match found {
        "map" => "a table",
        "sequence" => "a list",
        other => other,
    };
    let (wanted, hint) = match wanted {
        "a sequence" => ("a list", None),
        "a string" if !found.starts_with("a ") => (wanted, Some("put it in quotes")),
        "a boolean" => (wanted, Some("write true or false, with no quotes")),
        _ if wanted == "a map" || wanted.starts_with("struct ") => ("a table", None),
        _ => (wanted, None),
    };
    message!("expected {wanted}, and found {found}").with_hints(hint)
}

fn shifted<T>(item: Spanned<T>, by: usize, shift_inside: impl FnOnce(T) -> T) -> Spanned<T> {
    let span = item.span();
    Spanned::new(span.start + by..span.end + by, shift_inside(item.into_inner()))
}

fn shifted_table(table: DeTable<'_>, by: usize) -> DeTable<'_> {
    table.into_iter().map(|(key, value)| (shifted(key, by, |key| key), shifted_value(value, by))).collect()
}

fn shifted_value(value: Spanned<DeValue<'_>>, by: usize) -> Spanned<DeValue<'_>> {
    shifted(value, by, |value| match value {
        DeValue::Table(table) => DeValue::Table(shifted_table(table, by)),
        DeValue::Array(items) => DeValue::Array(items.into_iter().map(|item| shifted_value(item, by)).collect()),
        other => other,
    })
}

/// Stars out the `user:password` of every URL, the values in its query, and Azure's logins, moving no byte.
pub fn mask_passwords(text: &str) -> String {
    let mut masked = text.to_owned();
    for (at, separator) in text.match_indices("://") {
        let start = at + separator.len();
        let authority = text[start..].split(['/', '"', '\'', ' ', '\n']).next().unwrap_or_default();
        if let Some(length) = authority.rfind('@') {
            masked.replace_range(start..start + length, &"*".repeat(length));
        }
        let url = text[start..].split(['"', '\'', '`', ' ', '\n']).next().unwrap_or_default();
        let query = url.find('?').unwrap_or(url.len());
        for value in url.match_indices('=').map(|(at, _)| at + 1).filter(|value| *value > query) {
            let length = url[value..].find(['&', '{']).unwrap_or(url.len() - value);
            masked.replace_range(start + value..start + value + length, &"*".repeat(length));
        }
    }
    for (at, name) in ["&sig=", "?sig=", "AccountKey="].iter().flat_map(|name| text.match_indices(name)) {
        let start = at + name.len();
        let length = text[start..].split(['"', '\'', '`', ' ', '\n', '&', ';']).next().unwrap_or_default().len();
        masked.replace_range(start..start + length, &"*".repeat(length));
    }
    masked
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Sample {
        script: String,
    }

    fn parse(bytes: &[u8]) -> Result<Sample, String> {
        let read = Document::from_bytes(Path::new("a.toml"), bytes).and_then(|it| it.deserialize(it.table()?));
        read.map_err(|error| crate::report::describe(&error))
    }

    #[test]
    fn line_endings_and_byte_order_marks_change_nothing() {
        let clean = "script = '''\né\nb\n'''\n";
        let utf16: Vec<_> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [format!("\u{feff}{}", clean.replace('\n', "\r\n")).as_bytes(), &utf16] {
            assert_eq!(parse(bytes), Ok(Sample { script: "é\nb\n".into() }));
        }
    }

    #[test]
    fn an_unknown_key_is_pointed_at_with_the_near_one() {
        let expected =
            "unknown key `scrpit`\n --> a.toml:2:1\n  |\n2 | scrpit = 'x'\n  | ^^^^^^\nhint: did you mean `script`?";
        assert_eq!(parse(b"\nscrpit = 'x'").unwrap_err(), expected);
    }

    #[test]
    fn a_wrong_type_is_told_in_toml_s_words() {
        assert!(parse(b"script = []").unwrap_err().starts_with("expected a string, and found a list\n"));
        assert!(parse(b"script = 3.12").unwrap_err().ends_with("hint: put it in quotes"));
    }

    #[test]
    fn other_encodings_and_merge_conflicts_are_named() {
        assert!(parse(b"script = 'caf\xe9'").unwrap_err().starts_with("this is not UTF-8\n --> a.toml:1:14"));
        assert!(parse(b"<<<<<<< HEAD\n=======\n>>>>>>> b\n").unwrap_err().contains("merge conflict"));
    }

    #[test]
    fn pasted_spaces_and_quotes_are_named() {
        assert!(parse("script =\u{a0}'x'".as_bytes()).unwrap_err().contains("like a space: it is U+00A0"));
        assert!(parse("script = “x”".as_bytes()).unwrap_err().contains("like a quote: it is U+201C"));
    }

    #[test]
    fn an_excerpt_shows_no_password() {
        let error = parse(b"ulr = 'https://me:hunter2@example.com/a?sig=s3cret'").unwrap_err();
        assert!(error.contains("https://**********@example.com/a?sig=******'"), "{error}");
    }
}
