//! Finding the files that a recipe `extends`.

use std::path::{Component, Path, PathBuf};

use crate::document::{Diagnostic, Document};
use crate::report::{Message, message};

const MAX_FILES: usize = 32;

/// Gives the file that is meant by a path, if there is one. The second path is that of the file which asks.
pub type Reader<'a> = &'a dyn Fn(&Path, &Path) -> Result<Option<Document>, Diagnostic>;

/// `recipe` with every file that it extends, each once and after those that it extends in turn.
pub(super) fn gather(recipe: &Document, read: Reader) -> Result<Document, Diagnostic> {
    let mut gathering = Gathering { read, trail: Vec::new(), files: Vec::new() };
    gathering.follow(recipe)?;
    Ok(recipe.extending(gathering.files))
}

struct Gathering<'a> {
    read: Reader<'a>,
    trail: Vec<PathBuf>,
    files: Vec<Document>,
}

impl Gathering<'_> {
    fn follow(&mut self, file: &Document) -> Result<(), Diagnostic> {
        let table = file.table()?;
        let names = match table.get_ref().get("extends") {
            Some(given) => given.get_ref().as_array().map_or(vec![given], |items| items.iter().collect()),
            None => return Ok(()),
        };
        self.trail.push(file.path().to_owned());
        for name in names {
            let fail = |message: Message| file.error(name.span(), message);
            let text = name.get_ref().as_str().map(str::trim).filter(|text| !text.is_empty() && !text.contains("{{"));
            let text =
                text.ok_or_else(|| fail(message!("expected a file's path").hint("write it out, with no template")))?;
            let path = collapsed(&file.path().with_file_name(text));
            let absent = || fail(message!("there is no file {}", path.display()).hint("the path starts at this file"));
            let extended = (self.read)(&path, file.path())?.ok_or_else(absent)?;
            if self.trail.iter().any(|above| above == extended.path()) {
                return Err(fail(
                    message!("`{text}` extends itself by way of this line").hint("remove one of the links"),
                ));
            }
            if self.files.iter().any(|known| known.path() == extended.path()) {
                continue;
            }
            if self.trail.len() + self.files.len() > MAX_FILES {
                return Err(fail(message!("a recipe can extend at most {MAX_FILES} files").hint("join some of them")));
            }
            self.follow(&extended)?;
            self.files.push(extended);
        }
        self.trail.pop();
        Ok(())
    }
}

/// Without `.` and `..`, so that a file has one name.
fn collapsed(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components().filter(|component| *component != Component::CurDir) {
        if component != Component::ParentDir || plain.file_name().is_none() || !plain.pop() {
            plain.push(component);
        }
    }
    plain
}
