//! Finding the changes in a patch, among mail headers, messages and signatures.

use super::header::{Header, Label, Operation};
use super::hunk::{Cursor, Format, Hunk};

/// What a patch does to one file.
pub(super) struct Change<'a> {
    /// Where it is in the patch.
    pub line: usize,
    pub header: Header,
    pub hunks: Vec<Hunk<'a>>,
    /// Whether its header has CRLF too. A diff of a CRLF file has those only in its hunks.
    pub is_saved_with_crlf: bool,
    /// Whether it is the first after the start of a mail or of a commit in git's log.
    pub begins_commit: bool,
    is_indented: bool,
}

impl Change<'_> {
    pub fn operation(&self) -> Operation<'_> {
        let to_nothing = matches!(&self.hunks[..], [hunk] if hunk.new.is_empty() && hunk.start.1 == 0);
        self.header.operation(self.is_from_nothing(), to_nothing)
    }

    pub fn can_create(&self) -> bool {
        self.operation() == Operation::Create || (self.operation() == Operation::Edit && self.is_from_nothing())
    }

    fn is_from_nothing(&self) -> bool {
        self.hunks.first().is_some_and(|hunk| hunk.old.is_empty() && hunk.start.0 == 0)
    }
}

/// The changes in order, or what is wrong with the patch.
pub(super) fn changes(text: &[u8]) -> Result<Vec<Change<'_>>, String> {
    let mut reader = Reader {
        cursor: Cursor::new(text),
        changes: Vec::new(),
        header: Header::default(),
        stars: None,
        header_line: b"",
        begins_commit: true,
    };
    while let Some(line) = reader.cursor.peek(0) {
        match Format::at(&reader.cursor) {
            Some(format) if !reader.header.is_empty() => reader.read_hunks(format, line)?,
            // `patch` would pass over it in silence. Before a commit's first change, its message may quote one.
            Some(Format::Unified | Format::Context) if !reader.begins_commit => {
                return Err(format!("the hunk at its line {} has no file's name before it", reader.cursor.taken + 1));
            }
            _ => reader.read_header(line),
        }
    }
    reader.end_git_header();
    let mut changes = reader.changes;
    if changes.iter().any(|change| change.header.is_git && !change.is_indented) {
        // Those are quoted in a commit's message.
        changes.retain(|change| !change.is_indented);
    }
    if changes.is_empty() && !text.trim_ascii().is_empty() {
        return Err("it holds no diff that names a file".to_owned());
    }
    Ok(changes)
}

struct Reader<'a> {
    cursor: Cursor<'a>,
    changes: Vec<Change<'a>>,
    header: Header,
    /// A context diff's old name, after which `---` gives the new one.
    stars: Option<Label>,
    /// The last line of the header.
    header_line: &'a [u8],
    begins_commit: bool,
}

impl<'a> Reader<'a> {
    fn read_header(&mut self, whole: &'a [u8]) {
        self.cursor.take();
        let line = whole.strip_suffix(b"\r").unwrap_or(whole).trim_ascii_start();
        if let Some(names) = line.strip_prefix(b"diff --git ") {
            self.end_git_header();
            self.header = Header::of_git(names);
        } else if let Some(label) = line.strip_prefix(b"--- ") {
            self.header.old = Some(Label::read(label));
        } else if let Some(label) = line.strip_prefix(b"+++ ") {
            self.header.new = Some(Label::read(label));
        } else if let Some(label) = line.strip_prefix(b"*** ") {
            self.stars = Some(Label::read(label));
        } else if let Some(name) = line.strip_prefix(b"Index:") {
            self.end_git_header();
            self.header.set_index(name);
        } else if !(self.header.is_git && self.header.read_git_line(line)) {
            if !line.is_empty() {
                self.end_git_header();
            }
            self.begins_commit |= whole.starts_with(b"From ") || whole.starts_with(b"commit ");
            return;
        }
        self.header_line = whole;
    }

    fn end_git_header(&mut self) {
        if self.header.acts_alone() {
            self.push(Vec::new());
        } else if self.header.is_git {
            self.header = Header::default();
        }
    }

    /// `first` is the line at the cursor.
    fn read_hunks(&mut self, format: Format, first: &'a [u8]) -> Result<(), String> {
        if format == Format::Context {
            self.header.new = std::mem::replace(&mut self.header.old, self.stars.take());
        }
        self.cursor.indent = &first[..first.len() - first.trim_ascii_start().len()];
        let (cursor, mut hunks) = (&mut self.cursor, Vec::new());
        while Format::at(cursor) == Some(format) {
            let begun = cursor.taken + 1;
            let hunk = format.read(cursor);
            hunks.push(
                hunk.ok_or_else(|| format!("the hunk at its line {begun} is malformed at line {}", cursor.taken))?,
            );
            // `patch` would drop the rest in silence. Two dashes begin a name or a mail's signature.
            let goes_on = |line: &[u8]| {
                matches!(line, [b'+' | b'-', ..]) && !line.starts_with(b"--") && !line.starts_with(b"+++ ")
            };
            let past_context = (0..).map_while(|ahead| cursor.peek(ahead)).find(|line| !line.starts_with(b" "));
            if format == Format::Unified && past_context.is_some_and(goes_on) {
                return Err(format!("the hunk at its line {begun} has more lines than its first line counts"));
            }
            while cursor.peek(0).is_some_and(|line| line.trim_ascii().is_empty()) {
                cursor.take();
            }
        }
        self.cursor.indent = b"";
        self.push(hunks);
        Ok(())
    }

    fn push(&mut self, hunks: Vec<Hunk<'a>>) {
        let is_saved_with_crlf = self.header_line.ends_with(b"\r");
        let is_indented = self.header_line.first().is_some_and(u8::is_ascii_whitespace);
        self.changes.push(Change {
            line: hunks.first().map_or(self.cursor.taken, |hunk| hunk.line),
            header: std::mem::take(&mut self.header),
            hunks,
            is_saved_with_crlf,
            begins_commit: self.begins_commit,
            is_indented,
        });
        self.begins_commit &= is_indented;
    }
}
