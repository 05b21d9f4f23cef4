//! CMake's syntax, for reading its files without running them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use memchr::memmem;

/// Variables that repeat each other could otherwise grow without bound.
const MAX_VALUE_BYTES: usize = 64 << 10;

pub struct Command {
    /// In lower case.
    pub name: String,
    pub arguments: Vec<Argument>,
    /// The offset after its last parenthesis.
    pub end: usize,
}

pub struct Argument {
    /// Inside the quotes or brackets.
    pub range: Range<usize>,
    /// `[[...]]`, where neither variables nor escapes are read.
    pub is_bracketed: bool,
}

impl Command {
    /// Its arguments, in the `text` that it was read from.
    pub fn words<'a>(&self, text: &'a [u8]) -> Vec<Cow<'a, str>> {
        self.arguments.iter().map(|word| String::from_utf8_lossy(&text[word.range.clone()])).collect()
    }
}

/// For each open block, whether CMake may skip it.
#[derive(Default)]
pub struct Blocks(Vec<bool>);

impl Blocks {
    /// Whether a command here always runs.
    pub fn are_certain(&self) -> bool {
        !self.0.contains(&true)
    }

    /// Takes note of a command, and says whether it begins, divides or ends a block.
    pub fn follow(&mut self, command: &str, words: &[&str]) -> bool {
        match (command, words) {
            ("if", ["NOT", "TARGET", _]) => self.0.push(false),
            ("if" | "foreach" | "while" | "function" | "macro", _) => self.0.push(true),
            ("else" | "elseif", _) => self.0.last_mut().into_iter().for_each(|block| *block = true),
            ("endif" | "endforeach" | "endwhile" | "endfunction" | "endmacro", _) => drop(self.0.pop()),
            _ => return false,
        }
        true
    }
}

/// Fills in each `${name}`, which pkg-config writes the same way. `None` if one is unknown.
pub fn expand<K>(mut text: &str, variables: &HashMap<K, String>) -> Option<String>
where
    K: std::borrow::Borrow<str> + std::hash::Hash + Eq,
{
    let mut output = String::new();
    while let Some((before, rest)) = text.split_once("${") {
        let (name, after) = rest.split_once('}')?;
        output.extend([before, variables.get(name)?]);
        text = after;
        if output.len() > MAX_VALUE_BYTES {
            return None;
        }
    }
    Some(output + text)
}

/// The commands of a file. Whatever is not CMake is passed over.
pub fn commands(text: &[u8]) -> Commands<'_> {
    Commands { text, at: 0 }
}

pub struct Commands<'a> {
    text: &'a [u8],
    at: usize,
}

impl Iterator for Commands<'_> {
    type Item = Command;

    fn next(&mut self) -> Option<Command> {
        let mut name = 0..0;
        loop {
            match self.text.get(self.at)? {
                b'#' => self.comment(),
                b'(' => break,
                byte if byte.is_ascii_alphanumeric() || *byte == b'_' => {
                    name = self.until(|byte| !byte.is_ascii_alphanumeric() && byte != b'_');
                }
                _ => self.at += 1,
            }
        }
        let name = String::from_utf8_lossy(&self.text[name]).to_ascii_lowercase();
        let arguments = self.arguments();
        Some(Command { name, arguments, end: self.at })
    }
}

impl Commands<'_> {
    fn arguments(&mut self) -> Vec<Argument> {
        let mut arguments = vec![];
        let mut depth = 0_usize;
        while let Some(&byte) = self.text.get(self.at) {
            match byte {
                b'(' => (depth, self.at) = (depth + 1, self.at + 1),
                b')' => {
                    (depth, self.at) = (depth - 1, self.at + 1);
                    if depth == 0 {
                        break;
                    }
                }
                b'#' => self.comment(),
                b'"' => {
                    self.at += 1;
                    arguments.push(Argument { range: self.until(|byte| byte == b'"'), is_bracketed: false });
                    self.at += 1;
                }
                _ if byte.is_ascii_whitespace() => self.at += 1,
                _ => arguments.push(match self.brackets() {
                    Some(range) => Argument { range, is_bracketed: true },
                    None => {
                        let range = self.until(|byte| byte.is_ascii_whitespace() || b"()#\"".contains(&byte));
                        Argument { range, is_bracketed: false }
                    }
                }),
            }
        }
        arguments
    }

    /// Moves to the first byte that `ends` accepts and that no backslash escapes.
    fn until(&mut self, ends: impl Fn(u8) -> bool) -> Range<usize> {
        let start = self.at;
        while let Some(&byte) = self.text.get(self.at).filter(|&&byte| !ends(byte)) {
            self.at = (self.at + if byte == b'\\' { 2 } else { 1 }).min(self.text.len());
        }
        start..self.at
    }

    fn comment(&mut self) {
        self.at += 1;
        if self.brackets().is_none() {
            self.at = memchr::memchr(b'\n', &self.text[self.at..]).map_or(self.text.len(), |end| self.at + end);
        }
    }

    fn brackets(&mut self) -> Option<Range<usize>> {
        let rest = self.text[self.at..].strip_prefix(b"[")?;
        let level = rest.iter().take_while(|&&byte| byte == b'=').count();
        let body = rest[level..].strip_prefix(b"[")?;
        let closing = format!("]{}]", "=".repeat(level));
        let start = self.at + closing.len();
        let end = start + memmem::find(body, closing.as_bytes()).unwrap_or(body.len());
        self.at = (end + closing.len()).min(self.text.len());
        Some(start..end)
    }
}
