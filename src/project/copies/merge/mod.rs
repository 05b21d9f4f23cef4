//! Three-way merges. Each gives the merged text, or as its error the text with markers around the conflicts.
//!
//! A recipe is merged by its keys. Lines alone would put an added key into whichever table now lies
//! there, and would fail wherever the catalog has moved one.

mod items;
mod replay;

use toml_edit::DocumentMut;

use items::{entries, same};
use replay::Replay;

const MARKERS: [&str; 4] = ["<<<<<<< yours", "||||||| what you copied", "=======", ">>>>>>> the catalog's"];

pub fn by_lines(base: &str, mine: &str, theirs: &str) -> Result<String, String> {
    let named = [("<<<<<<< ours", MARKERS[0]), ("||||||| original", MARKERS[1]), (">>>>>>> theirs", MARKERS[3])];
    let whole =
        |text: &str| if text.is_empty() || text.ends_with('\n') { text.to_owned() } else { format!("{text}\n") };
    diffy::merge(base, &whole(mine), theirs).map_err(|text| named.iter().fold(text, |text, (a, b)| text.replace(a, b)))
}

/// `inherits` says whether the catalog's file has an option from one that it extends.
pub fn by_keys(base: &str, mine: &str, theirs: &str, inherits: &dyn Fn(&str) -> bool) -> Result<String, String> {
    let parse = |text: &str| text.parse::<DocumentMut>().ok();
    let lines = by_lines(base, mine, theirs);
    let give_up = || Err(lines.clone().err().unwrap_or_else(|| marked(mine, base, theirs)));
    let [Some(old), Some(own), Some(new)] = [base, mine, theirs].map(parse) else { return give_up() };
    let replay = Replay::run(old.as_item(), own.as_item(), &new, inherits);
    let is_right = |text: &str| parse(text).is_some_and(|it| same(Some(it.as_item()), Some(replay.result.as_item())));
    let text = with_comments(&replay.text(), base, mine);
    match &lines {
        // It keeps the user's layout too.
        Ok(lines) if replay.is_clean() && is_right(lines) => Ok(lines.clone()),
        _ if !keeps_order(&old, &own) => give_up(),
        _ if !replay.is_clean() => Err(text),
        _ if is_right(&text) => Ok(text),
        _ => give_up(),
    }
}

pub fn has_markers(text: &str) -> bool {
    text.lines().any(|line| MARKERS.iter().any(|marker| line.split(' ').next() == marker.split(' ').next()))
}

fn marked(mine: &str, base: &str, theirs: &str) -> String {
    let sides = MARKERS.iter().zip([mine, base, theirs, ""]);
    let lines = sides.flat_map(|(marker, text)| [*marker].into_iter().chain(text.trim().lines()));
    lines.flat_map(|line| [line, "\n"]).collect()
}

/// A later condition wins, and a replay has the catalog's in their order, and then the user's.
fn keeps_order(base: &DocumentMut, mine: &DocumentMut) -> bool {
    let [base, mine] =
        [base, mine].map(|it| Vec::from_iter(it.get("when").into_iter().flat_map(entries).map(|it| it.0)));
    mine.is_sorted_by_key(|condition| base.iter().position(|it| it == condition).unwrap_or(usize::MAX))
}

/// `text` with the comments that the user added, each by the line that it went with, or else at the end.
fn with_comments(text: &str, base: &str, mine: &str) -> String {
    let (own, mut lines) =
        (Vec::from_iter(mine.lines().map(split_comment)), Vec::from_iter(text.lines().map(String::from)));
    let is_known = |comment: &str| base.lines().chain(text.lines()).any(|line| split_comment(line).1 == comment);
    let mut at_top = 0;
    for (number, (code, comment)) in own.iter().enumerate().filter(|(_, (_, it))| !it.is_empty() && !is_known(it)) {
        let anchor = own[number..].iter().map(|(code, _)| *code).find(|code| !code.is_empty());
        match lines.iter().position(|line| Some(split_comment(line).0) == anchor) {
            _ if own[..=number].iter().all(|(code, _)| code.is_empty()) => {
                lines.insert(at_top, (*comment).to_owned());
                at_top += 1;
            }
            Some(at) if lines[at] == *code => lines[at] = format!("{code} {comment}"),
            found => lines.insert(found.unwrap_or(lines.len()), (*comment).to_owned()),
        }
    }
    lines.join("\n") + "\n"
}

/// A line's code and its comment.
fn split_comment(line: &str) -> (&str, &str) {
    let mut quote = None;
    let is_start = |c: char| {
        match quote {
            None if c == '"' || c == '\'' => quote = Some(c),
            Some(open) if c == open => quote = None,
            _ => {}
        }
        c == '#' && quote.is_none()
    };
    let (code, comment) = line.split_at(line.find(is_start).unwrap_or(line.len()));
    (code.trim(), comment.trim())
}
