//! The lines before a file's hunks: its names, and what git says of it.

use crate::tree::Mode;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operation<'a> {
    Edit,
    Create,
    Delete,
    Rename { from: &'a [u8], to: &'a [u8] },
    Copy { from: &'a [u8], to: &'a [u8] },
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    File(Mode),
    Symlink,
    Submodule,
}

#[derive(Default)]
pub(super) struct Header {
    pub old: Option<Label>,
    pub new: Option<Label>,
    /// From `diff --git` or `Index:`, for when there are no labels.
    other_name: Option<Vec<u8>>,
    pub is_git: bool,
    pub is_binary: bool,
    /// What the file becomes, if git says.
    pub kind: Option<Kind>,
    creates: bool,
    deletes: bool,
    renames: bool,
    from: Option<Vec<u8>>,
    to: Option<Vec<u8>>,
}

/// What follows `---`, `+++` or `***`.
pub(super) struct Label {
    /// `None` for `/dev/null`.
    name: Option<Vec<u8>>,
    /// With no tab or quotes to end it, the name may be only its first word.
    is_loose: bool,
    /// `diff -N` dates a file that is not there at the start of 1970, in any time zone.
    is_dated_absent: bool,
}

impl Header {
    /// `names` follow `diff --git`. With spaces in them, they can be told apart only if they are the same.
    pub fn of_git(names: &[u8]) -> Self {
        let names = names.trim_ascii();
        let spaces = memchr::memchr_iter(b' ', names);
        let mut halves = spaces.map(|space| (unquoted(&names[..space]), unquoted(&names[space + 1..])));
        let other_name = halves.find(|(old, new)| stripped(old) == stripped(new)).map(|(_, new)| new);
        Self { is_git: true, other_name, ..Self::default() }
    }

    pub fn set_index(&mut self, name: &[u8]) {
        self.other_name = Some(unquoted(name.trim_ascii()));
    }

    /// Whether `line` is one of those that git puts after `diff --git`.
    pub fn read_git_line(&mut self, line: &[u8]) -> bool {
        let after = |start: &str| line.strip_prefix(start.as_bytes());
        if let Some(mode) = after("new mode ").or(after("new file mode ")) {
            self.creates |= line.starts_with(b"new file");
            let bits = str::from_utf8(mode.trim_ascii()).ok().and_then(|mode| u32::from_str_radix(mode, 8).ok());
            self.kind = bits.map(|bits| match bits & 0o170_000 {
                0o120_000 => Kind::Symlink,
                0o160_000 => Kind::Submodule,
                _ => Kind::File(Mode::from_unix(bits)),
            });
        } else if let Some(name) = after("rename from ").or(after("copy from ")) {
            (self.renames, self.from) = (line.starts_with(b"rename"), Some(unquoted(name.trim_ascii_end())));
        } else if let Some(name) = after("rename to ").or(after("copy to ")) {
            self.to = Some(unquoted(name.trim_ascii_end()));
        } else if after("deleted file mode ").is_some() {
            self.deletes = true;
        } else if after("GIT binary patch").or(after("Binary files ")).is_some() {
            self.is_binary = true;
        } else {
            return ["old mode ", "index ", "similarity ", "dissimilarity "].into_iter().any(|it| after(it).is_some());
        }
        true
    }

    /// Whether it changes a file even with no hunk.
    pub fn acts_alone(&self) -> bool {
        self.kind.is_some() || self.deletes || self.to.is_some() || self.is_binary
    }

    pub fn is_empty(&self) -> bool {
        !self.is_git && self.old.is_none() && self.new.is_none() && self.other_name.is_none()
    }

    /// `from_nothing` and `to_nothing` say whether the hunks begin or end with an empty file.
    pub fn operation(&self, from_nothing: bool, to_nothing: bool) -> Operation<'_> {
        let is_absent = |label: &Option<Label>, is_empty: bool| {
            label.as_ref().is_some_and(|label| label.name.is_none() || (label.is_dated_absent && is_empty))
        };
        match (&self.from, &self.to) {
            (Some(from), Some(to)) if self.renames => Operation::Rename { from, to },
            (Some(from), Some(to)) => Operation::Copy { from, to },
            _ if self.creates || (from_nothing && is_absent(&self.old, true)) => Operation::Create,
            _ if self.deletes || is_absent(&self.new, to_nothing) => Operation::Delete,
            _ => Operation::Edit,
        }
    }

    /// The file's possible names, after `-p1`. One with no directory counts only if no other has one.
    pub fn names(&self) -> Vec<&[u8]> {
        let mut names = Vec::from_iter(self.labels().filter_map(|label| label.name.as_deref()));
        if names.iter().all(|name| !name.contains(&b'/')) {
            names.extend(self.other_name.as_deref());
        }
        if names.iter().any(|name| name.contains(&b'/')) {
            names.retain(|name| name.contains(&b'/'));
        }
        names.into_iter().map(stripped).collect()
    }

    /// The names, if all after a space in them is a remark.
    pub fn first_words(&self) -> Vec<&[u8]> {
        let names = self.names().into_iter().filter(|_| self.labels().any(|label| label.is_loose));
        names.filter_map(|name| name.split(|byte| *byte == b' ').next()).collect()
    }

    fn labels(&self) -> impl Iterator<Item = &Label> {
        self.old.iter().chain(&self.new)
    }
}

impl Label {
    pub fn read(text: &[u8]) -> Self {
        let text = text.trim_ascii_start();
        let tab = memchr::memchr(b'\t', text);
        // An editor may have made spaces of the tab before a date or a revision.
        let is_remark = |space: &usize| {
            let rest = text[*space..].trim_ascii();
            rest.starts_with(b"(") || rest.windows(3).any(|it| it[1] == b':' && it[0].is_ascii_digit())
        };
        let (name, rest) = quoted(text).unwrap_or_else(|| {
            let end = tab.or(memchr::memchr(b' ', text).filter(is_remark)).unwrap_or(text.len());
            (text[..end].trim_ascii_end().to_vec(), &text[end..])
        });
        let date = String::from_utf8_lossy(rest).split_whitespace().collect::<Vec<_>>().join(" ");
        let days = [("1970-01-01", ""), ("1969-12-31", ""), ("Jan 1 ", " 1970"), ("Dec 31 ", " 1969")];
        Self {
            is_dated_absent: days.iter().any(|(day, year)| date.contains(day) && date.contains(year)),
            is_loose: rest.is_empty() && !text.starts_with(b"\""),
            name: Some(name).filter(|name| name != b"/dev/null"),
        }
    }
}

/// `-p1`.
fn stripped(name: &[u8]) -> &[u8] {
    let Some(slash) = memchr::memchr(b'/', name) else { return name };
    &name[slash + name[slash..].iter().take_while(|byte| **byte == b'/').count()..]
}

fn unquoted(text: &[u8]) -> Vec<u8> {
    quoted(text).filter(|(_, rest)| rest.is_empty()).map_or_else(|| text.to_vec(), |(name, _)| name)
}

/// The string in C's notation that `text` begins with, and what follows it.
fn quoted(text: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    let (mut rest, mut name) = (text.strip_prefix(b"\"")?, Vec::new());
    loop {
        let (byte, length) = match *rest {
            [] => return None,
            [b'"', ..] => return Some((name, &rest[1..])),
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', ..] => {
                ([high, middle, low].iter().fold(0, |byte, digit| byte * 8 + (digit - b'0')), 4)
            }
            [b'\\', letter, ..] => {
                (memchr::memchr(letter, b"abtnvfr").map_or(letter, |place| b"\x07\x08\t\n\x0b\x0c\r"[place]), 2)
            }
            [byte, ..] => (byte, 1),
        };
        name.push(byte);
        rest = &rest[length..];
    }
}
