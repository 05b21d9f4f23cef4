//! How a CMake file may name the prefix.

use super::pieces::{backslashed, replace_each};
use super::roots::Standard;
use super::{PREFIX, way_up};
use crate::cmake::{Commands, commands};
use crate::tree::TreePath;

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
    let escaped = backslashed(prefix, b" \t\"\\$#();");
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
