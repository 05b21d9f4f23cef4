//! One hunk, in any of diff's three formats.

/// A line of a file or of a hunk. A carriage return is part of its text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Line<'a> {
    pub text: &'a [u8],
    pub has_newline: bool,
}

#[derive(Clone)]
pub(super) struct Hunk<'a> {
    /// Where it is in the patch.
    pub line: usize,
    /// How many lines of the old file, and of the new one, it expects before it.
    pub start: (usize, usize),
    pub old: Vec<Line<'a>>,
    pub new: Vec<Line<'a>>,
    /// How many lines at each end are only context.
    pub before: usize,
    pub after: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Unified,
    Context,
    Normal,
}

/// The lines of a patch, without their newlines.
pub(super) struct Cursor<'a> {
    lines: Vec<&'a [u8]>,
    /// How many have been taken, and so the number of the last.
    pub taken: usize,
    /// What each line of an indented patch begins with.
    pub indent: &'a [u8],
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        let lines = text.split_inclusive(|byte| *byte == b'\n').map(|line| line.strip_suffix(b"\n").unwrap_or(line));
        Self { lines: lines.collect(), taken: 0, indent: b"" }
    }

    pub fn peek(&self, ahead: usize) -> Option<&'a [u8]> {
        let line = *self.lines.get(self.taken + ahead)?;
        Some(&line[line.iter().zip(self.indent).take_while(|(a, b)| a == b).count()..])
    }

    pub fn take(&mut self) -> Option<&'a [u8]> {
        self.peek(0).inspect(|_| self.taken += 1)
    }

    /// The text of the line just taken, with any `\ No newline at end of file` that follows it.
    fn finish(&mut self, text: &'a [u8]) -> Line<'a> {
        let is_cut = self.peek(0).is_some_and(|next| next.starts_with(b"\\"));
        self.taken += usize::from(is_cut);
        Line { text, has_newline: !is_cut }
    }
}

/// Its lines with the marks before them, which are spaces for context.
type Side<'a> = Vec<(u8, Line<'a>)>;

/// `12,3` or `12`.
type Range = (usize, Option<usize>);

impl Format {
    /// That of the hunk which begins at the cursor, if one does.
    pub fn at(cursor: &Cursor) -> Option<Self> {
        let (line, next) = (cursor.peek(0)?.trim_ascii(), cursor.peek(1).unwrap_or_default().trim_ascii_start());
        if line.starts_with(b"@@ -") {
            Some(Self::Unified)
        } else if line.starts_with(b"********") && context_range(next, "*** ").is_some() {
            Some(Self::Context)
        } else {
            (normal_ranges(line).is_some() && matches!(next, [b'<' | b'>', ..])).then_some(Self::Normal)
        }
    }

    /// `None` if the hunk is malformed, at or before the last line taken.
    pub fn read<'a>(self, cursor: &mut Cursor<'a>) -> Option<Hunk<'a>> {
        let (first, line) = (cursor.take()?.trim_ascii(), cursor.taken);
        let ((old_first, old), (new_first, new)) = match self {
            Self::Unified => unified(first, cursor)?,
            Self::Context => context(cursor)?,
            Self::Normal => normal(first, cursor)?,
        };
        // An empty side is numbered by the line before it.
        let start = |first: usize, side: &Side| first.saturating_sub(usize::from(!side.is_empty()));
        let are_context = |(old, new): &(&(u8, Line), &(u8, Line))| old.0 == b' ' && new.0 == b' ';
        let before = old.iter().zip(&new).take_while(are_context).count();
        let after = old[before..].iter().rev().zip(new[before..].iter().rev()).take_while(are_context).count();
        let start = (start(old_first, &old), start(new_first, &new));
        let [old, new] = [old, new].map(|side| side.into_iter().map(|(_, line)| line).collect());
        Some(Hunk { line, start, old, new, before, after })
    }
}

/// Each side, with the number of its first line.
type Sides<'a> = ((usize, Side<'a>), (usize, Side<'a>));

/// Editors drop blank lines from the end of a file, and `patch` allows for this many.
const MAX_DROPPED_LINES: usize = 3;

fn unified<'a>(first: &[u8], cursor: &mut Cursor<'a>) -> Option<Sides<'a>> {
    let mut words = first.split(|byte| *byte == b' ').skip(1);
    let mut side = |mark: &[u8]| range(words.next()?.strip_prefix(mark)?.split(|byte| *byte == b'@').next()?);
    let [(old_first, old_count), (new_first, new_count)] =
        [side(b"-")?, side(b"+")?].map(|it| (it.0, it.1.unwrap_or(1)));
    let (mut old, mut new) = (Side::new(), Side::new());
    while old.len() < old_count || new.len() < new_count {
        let (mark, text) = match cursor.take() {
            None if old_count.checked_sub(old.len())? <= MAX_DROPPED_LINES => (b' ', &b""[..]),
            Some([b'#', ..]) => continue,
            Some([mark @ (b' ' | b'-' | b'+'), text @ ..]) => (*mark, text),
            // Context that has lost its space.
            Some(text @ ([] | [b'\r'] | [b'\t', ..])) => (b' ', text),
            _ => return None,
        };
        let line = (mark, cursor.finish(text));
        old.extend((mark != b'+').then_some(line));
        new.extend((mark != b'-').then_some(line));
        if old.len() > old_count || new.len() > new_count {
            return None;
        }
    }
    Some(((old_first, old), (new_first, new)))
}

/// A side with no changes of its own is left out, and is the other's context.
fn context<'a>(cursor: &mut Cursor<'a>) -> Option<Sides<'a>> {
    let (old_first, _) = context_range(cursor.take()?, "*** ")?;
    let mut old = Side::new();
    while context_range(cursor.peek(0)?, "--- ").is_none() {
        old.push(marked(cursor, b" -!")?);
    }
    let (new_first, new_last) = context_range(cursor.take()?, "--- ")?;
    let context_of = |side: &Side<'a>| Side::from_iter(side.iter().filter(|(mark, _)| *mark == b' ').copied());
    let (kept, has_replaced) = (context_of(&old), old.iter().any(|(mark, _)| *mark == b'!'));
    let count = match new_last {
        Some(last) => last.saturating_add(1).checked_sub(new_first)?,
        None if has_replaced || old.is_empty() => 1,
        None => kept.len(),
    };
    if !has_replaced && !old.is_empty() && count == kept.len() {
        return Some(((old_first, old), (new_first, kept)));
    }
    let mut new = Side::new();
    while new.len() < count {
        let was_dropped = cursor.peek(0).is_none() && count - new.len() <= MAX_DROPPED_LINES;
        new.push(if was_dropped { (b' ', cursor.finish(b"")) } else { marked(cursor, b" +!")? });
    }
    Some(((old_first, if old.is_empty() { context_of(&new) } else { old }), (new_first, new)))
}

fn normal<'a>(first: &[u8], cursor: &mut Cursor<'a>) -> Option<Sides<'a>> {
    let (old, verb, new) = normal_ranges(first)?;
    let side = |cursor: &mut Cursor<'a>, (first, last): Range, mark: &[u8], is_there: bool| {
        let numbers = (first..=last.unwrap_or(first)).take_while(|_| is_there);
        Some((first, numbers.map(|_| marked(cursor, mark)).collect::<Option<Side>>()?))
    };
    let old = side(cursor, old, b"<", verb != b'a')?;
    if verb == b'c' && cursor.take()?.trim_ascii() != b"---" {
        return None;
    }
    Some((old, side(cursor, new, b">", verb != b'd')?))
}

/// A line whose mark is followed by a space, unless the line is blank.
fn marked<'a>(cursor: &mut Cursor<'a>, marks: &[u8]) -> Option<(u8, Line<'a>)> {
    let (mark, text) = match cursor.take()? {
        blank @ ([] | [b'\r']) => (b' ', blank),
        [mark, b' ' | b'\t', text @ ..] => (*mark, text),
        [mark, blank @ ..] if matches!(blank, [] | [b'\r']) => (*mark, blank),
        _ => return None,
    };
    marks.contains(&mark).then(|| (mark, cursor.finish(text)))
}

fn range(text: &[u8]) -> Option<Range> {
    let text = str::from_utf8(text).ok()?;
    match text.split_once(',') {
        Some((first, second)) => Some((first.parse().ok()?, Some(second.parse().ok()?))),
        None => Some((text.parse().ok()?, None)),
    }
}

/// `*** 1,3 ****` or `--- 1,3 ----`.
fn context_range(line: &[u8], start: &str) -> Option<Range> {
    range(line.strip_prefix(start.as_bytes())?.trim_ascii().split(|byte| *byte == b' ').next()?)
}

/// `1,3c4`.
fn normal_ranges(line: &[u8]) -> Option<(Range, u8, Range)> {
    let verb = memchr::memchr3(b'a', b'c', b'd', line)?;
    Some((range(&line[..verb])?, line[verb], range(&line[verb + 1..])?))
}
