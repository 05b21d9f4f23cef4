//! CMake's syntax, as far as it decides how a path may be written.

use std::ops::Range;

use memchr::memmem;

use super::pieces::replace_each;
use super::roots::Standard;
use super::{PREFIX, way_up};
use crate::tree::TreePath;

pub(super) struct Command {
    /// In lower case.
    pub name: String,
    pub arguments: Vec<Argument>,
    end: usize,
}

pub(super) struct Argument {
    /// Inside the quotes or brackets.
    pub range: Range<usize>,
    /// `[[...]]`, where neither variables nor escapes are read.
    pub is_bracketed: bool,
}

pub(super) fn is_one(path: &TreePath) -> bool {
    path.as_str().ends_with(".cmake")
}

/// A package says where it is installed in these variables; any other `/usr` is the host's.
pub(super) fn standard(line: &[u8]) -> Standard {
    let own = ["_IMPORT_PREFIX \"", "PACKAGE_PREFIX_DIR \"", "_INSTALL_PREFIX \""];
    let line = line.trim_ascii_start();
    let sets = line.get(..3).is_some_and(|name| name.eq_ignore_ascii_case(b"set"));
    if sets && own.iter().any(|name| line.ends_with(name.as_bytes())) { Standard::Own } else { Standard::Host }
}

/// Writes the prefix from the file's own directory. Mentions stay in a macro, which knows only its
/// caller's directory, and in brackets.
pub(super) fn relative(text: &[u8], file: &TreePath) -> Vec<u8> {
    let from = |variable| format!("${{{variable}}}{}", way_up(file));
    let (in_file, in_function) = (from("CMAKE_CURRENT_LIST_DIR"), from("CMAKE_CURRENT_FUNCTION_LIST_DIR"));
    let mut places = Places::new(text);
    replace_each(text, PREFIX, |start| match places.at(start) {
        Place::File => in_file.as_bytes(),
        Place::Function => in_function.as_bytes(),
        Place::Macro | Place::Brackets => PREFIX.as_bytes(),
    })
}

/// Writes `prefix` so that it stays one piece of text, in quotes or out of them.
pub(super) fn patched(text: &[u8], prefix: &[u8]) -> Vec<u8> {
    let escape = |byte: &u8| b" \t\"\\$#();".contains(byte).then_some(b'\\').into_iter().chain([*byte]);
    let escaped: Vec<_> = prefix.iter().flat_map(escape).collect();
    let mut places = Places::new(text);
    replace_each(text, PREFIX, |start| if places.at(start) == Place::Brackets { prefix } else { &escaped })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    File,
    Function,
    Macro,
    Brackets,
}

/// Says what surrounds each of a rising series of offsets.
struct Places<'a> {
    commands: std::iter::Peekable<Commands<'a>>,
    functions: usize,
    macros: usize,
}

impl<'a> Places<'a> {
    fn new(text: &'a [u8]) -> Self {
        Self { commands: commands(text).peekable(), functions: 0, macros: 0 }
    }

    fn at(&mut self, offset: usize) -> Place {
        while let Some(command) = self.commands.next_if(|command| command.end <= offset) {
            match command.name.as_str() {
                "function" => self.functions += 1,
                "macro" => self.macros += 1,
                "endfunction" => self.functions = self.functions.saturating_sub(1),
                "endmacro" => self.macros = self.macros.saturating_sub(1),
                _ => {}
            }
        }
        let arguments = self.commands.peek().map_or(&[][..], |command| &command.arguments);
        let argument = arguments.get(arguments.partition_point(|argument| argument.range.end <= offset));
        match argument {
            Some(argument) if argument.is_bracketed && argument.range.contains(&offset) => Place::Brackets,
            _ if self.macros > 0 => Place::Macro,
            _ if self.functions > 0 => Place::Function,
            _ => Place::File,
        }
    }
}

/// The commands of a file. Whatever is not CMake is passed over.
pub(super) fn commands(text: &[u8]) -> Commands<'_> {
    Commands { text, at: 0 }
}

pub(super) struct Commands<'a> {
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
