//! First lines that find the interpreter from the script's own place.
//!
//! The kernel cuts the line at 255 bytes and the interpreter's path at a space, so no absolute
//! path serves every prefix. The new line is still one line: no language has to skip a preamble,
//! and line numbers hold.

use super::{PREFIX, inside, way_to, way_up};
use crate::tree::TreePath;

const MAX_LINE_BYTES: usize = 255;

/// The length of the first line of `text` and the line to put there, if it runs a file of the prefix.
pub(super) fn relative(text: &[u8], script: &TreePath) -> Option<(usize, String)> {
    let length = memchr::memchr(b'\n', text).unwrap_or(text.len());
    let line = str::from_utf8(text[..length].strip_prefix(b"#!")?).ok()?;
    let (interpreter, argument) = match first_word(line) {
        ("/usr/bin/env", rest) => first_word(rest),
        direct => direct,
    };
    let interpreter = quoted(&way_to(inside(interpreter, PREFIX)?, script));
    let argument = match argument {
        "" => String::new(),
        // Perl and Ruby read their switches from this line, and know no quotes.
        plain if plain.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') => format!(" {plain}"),
        other => format!(" \"{}\"", quoted(other).replace(PREFIX, &format!("${{_s%/*}}{}", way_up(script)))),
    };
    let command =
        format!(r#"_s=$(command -p readlink -f -- "$0");exec "${{_s%/*}}/{interpreter}"{argument} "$0" "$@""#);
    let line = format!("#!/usr/bin/env -S /bin/sh -c '{}'", command.replace('\\', r"\\").replace('\'', r"\'"));
    (line.len() <= MAX_LINE_BYTES).then_some((length, line))
}

/// The way from a script's directory to its interpreter, if [`relative`] wrote this line and escaped nothing in that.
pub fn relative_interpreter(line: &str) -> Option<&str> {
    let (way, _) = line.split_once(r#";exec "${_s%/*}/"#)?.1.split_once('"')?;
    (!way.contains('\\')).then_some(way)
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    text.split_once([' ', '\t']).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

/// For use between the shell's double quotes.
fn quoted(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$").replace('`', r"\`")
}
