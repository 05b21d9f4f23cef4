//! Breaking lines between words, where a terminal would break them anywhere.

#[cfg(unix)]
use std::os::fd::AsFd as Stream;
#[cfg(windows)]
use std::os::windows::io::AsHandle as Stream;

use terminal_size::{Width, terminal_size_of};

/// Text is never wrapped to less than this.
const NARROWEST: usize = 20;

/// The columns of a terminal. A log or a pipe has no end, so that each message stays one line to search for.
pub fn columns(stream: impl Stream) -> usize {
    terminal_size_of(stream).map_or(usize::MAX, |(Width(columns), _)| columns.into())
}

/// The lines of `text`, at most `room` wide. A word is never broken, nor is a `command` that fits on a
/// line. Lines that quote a file or a log stay as they are.
pub fn wrap(text: &str, room: usize) -> Vec<String> {
    let (room, mut lines) = (room.max(NARROWEST), Vec::new());
    for line in text.split('\n') {
        if line.chars().count() <= room || is_quoted(line) {
            lines.push(line.to_owned());
            continue;
        }
        let indent = &line[..line.len() - line.trim_start_matches(' ').len()];
        let mut current = indent.to_owned();
        for word in words(&line[indent.len()..], room - indent.len().min(room)) {
            if current.len() > indent.len() && current.chars().count() + 1 + word.chars().count() > room {
                lines.push(std::mem::replace(&mut current, indent.to_owned()));
            }
            current += if current.len() > indent.len() { " " } else { "" };
            current += &word;
        }
        lines.push(current);
    }
    lines
}

/// `  | make: *** Error 1`, `12 | needs = 3` or ` --> recipes/app.toml`.
fn is_quoted(line: &str) -> bool {
    let rest = line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit());
    rest.starts_with('|') || rest.starts_with("-->")
}

fn words(line: &str, room: usize) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    for piece in line.split(' ') {
        match words.last_mut().filter(|open| open.matches('`').count() % 2 == 1) {
            Some(open) => *open += &format!(" {piece}"),
            None => words.push(piece.to_owned()),
        }
    }
    let if_it_fits = |word: String| match word.chars().count() <= room {
        true => vec![word],
        false => word.split(' ').map(str::to_owned).collect(),
    };
    words.into_iter().flat_map(if_it_fits).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::tree::tests::seeded;

    #[test]
    fn a_command_and_a_quoted_log_stay_whole() {
        let log = "  | a line of the log that is much too long";
        let lines = wrap(&format!("to go on, run `forge build --resume` on ort-tensorrt\n{log}"), 24);
        assert_eq!(lines, ["to go on, run", "`forge build --resume`", "on ort-tensorrt", log]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_word_is_lost_or_broken(words in prop::collection::vec("[a-cé`/-]{1,30}", 1..30), room in 20..60usize) {
            let lines = wrap(&words.join(" "), room);
            prop_assert_eq!(lines.join(" "), words.join(" "));
            prop_assert!(lines.iter().all(|line| line.chars().count() <= room || !line.contains(' ') || is_quoted(line)));
        }
    }
}
