//! Finding where a file's hunks go, and editing it.

use std::ops::Range;

use super::hunk::{Hunk, Line};
use super::read::Change;

pub(super) enum Misfit {
    /// The hunk at this line of the patch matches nowhere.
    Context(usize),
    Applied,
    LineEndings {
        file: &'static str,
        patch: &'static str,
    },
}

pub(super) fn edited(old: &[u8], change: &Change) -> Result<Vec<u8>, Misfit> {
    let lines = Vec::from_iter(old.split_inclusive(|byte| *byte == b'\n').map(|line| {
        let text = line.strip_suffix(b"\n");
        Line { text: text.unwrap_or(line), has_newline: text.is_some() }
    }));
    let (written, stripped) = (&change.hunks, Vec::from_iter(change.hunks.iter().map(hunk_without_cr)));
    let hunks = if change.is_saved_with_crlf { &stripped } else { written };
    let line = match apply(&lines, hunks) {
        Ok(new) => return Ok(new),
        Err(line) => line,
    };
    // A patch for a CRLF file may have been saved with CRLF too, which adds none to its hunks.
    if let Some(new) = change.is_saved_with_crlf.then(|| apply(&lines, written).ok()).flatten() {
        return Ok(new);
    }
    let is_crlf = lines.first().is_some_and(|line| line.text.ends_with(b"\r"));
    let is_there = |hunk: &Hunk| !hunk.new.is_empty() && lines.windows(hunk.new.len()).any(|it| it == hunk.new);
    Err(if apply(&without_cr(&lines), &stripped).is_ok() {
        let (file, patch) = if is_crlf { ("CRLF", "LF") } else { ("LF", "CRLF") };
        Misfit::LineEndings { file, patch }
    } else if hunks.iter().all(is_there) {
        Misfit::Applied
    } else {
        Misfit::Context(line)
    })
}

fn without_cr<'a>(lines: &[Line<'a>]) -> Vec<Line<'a>> {
    lines.iter().map(|line| Line { text: line.text.strip_suffix(b"\r").unwrap_or(line.text), ..*line }).collect()
}

fn hunk_without_cr<'a>(hunk: &Hunk<'a>) -> Hunk<'a> {
    Hunk { old: without_cr(&hunk.old), new: without_cr(&hunk.new), ..*hunk }
}

/// The new bytes, or the patch's line of the first hunk that matches nowhere. Each hunk is looked for
/// in the file as it was, so its context may be another's too.
fn apply(lines: &[Line], hunks: &[Hunk]) -> Result<Vec<u8>, usize> {
    let (mut edits, mut last) = (Vec::<(Range<usize>, &[Line])>::new(), (0, 0));
    for hunk in hunks {
        let changed = |at: usize| at + hunk.before..at + hunk.old.len() - hunk.after;
        let fits = |at: &usize| lines[*at..].starts_with(&hunk.old);
        let follows = |at: &usize| edits.last().is_none_or(|(earlier, _)| earlier.end <= changed(*at).start);
        let is_free =
            |at: &usize| edits.iter().all(|(it, _)| it.end <= changed(*at).start || changed(*at).end <= it.start);
        // The file is taken to have moved as far as it had at the hunk before.
        let (stated, found) = last;
        let guess = hunk.start.0.saturating_add(found).saturating_sub(stated).min(lines.len());
        let places =
            || edge(hunk, lines.len()).into_iter().chain(around(guess, lines.len())).filter(fits).filter(is_free);
        let at = places().find(follows).or_else(|| places().next()).ok_or(hunk.line)?;
        last = (hunk.start.0, at);
        edits.push((changed(at), &hunk.new[hunk.before..hunk.new.len() - hunk.after]));
    }
    edits.sort_by_key(|(replaced, _)| (replaced.start, replaced.end));
    let (mut new, mut done) = (Vec::<&Line>::new(), 0);
    for (replaced, replacement) in edits {
        new.extend(lines[done..replaced.start].iter().chain(replacement));
        done = replaced.end;
    }
    new.extend(&lines[done..]);
    let mut bytes = new.iter().map(|line| line.text).collect::<Vec<_>>().join(&b'\n');
    bytes.extend(new.last().filter(|line| line.has_newline).map(|_| b'\n'));
    Ok(bytes)
}

/// A hunk with less context on one side was made at that end of its file, and is tried there first.
fn edge(hunk: &Hunk, length: usize) -> Option<usize> {
    if hunk.before < hunk.after && hunk.start.0 == 0 {
        Some(0)
    } else {
        length.checked_sub(hunk.old.len()).filter(|_| hunk.after < hunk.before)
    }
}

/// All places up to `last`, the nearest to `guess` first, and of two the later.
fn around(guess: usize, last: usize) -> impl Iterator<Item = usize> {
    let pair = move |distance| [Some(guess + distance).filter(|later| *later <= last), guess.checked_sub(distance)];
    std::iter::once(guess).chain((1..=last).flat_map(pair).flatten())
}
