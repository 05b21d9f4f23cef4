//! The tables that make one recipe: the files that it `extends`, its own file, and the `[when]`
//! tables of them all. Each is laid over those before it by the same rules.

use std::path::{Component, Path, PathBuf};

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::source::ORIGINS;
use crate::document::{Diagnostic, Document};

const MAX_FILES: usize = 32;

/// Gives the file at a path, if there is one.
pub type Reader<'a> = &'a dyn Fn(&Path) -> Result<Option<Document>, Diagnostic>;

/// `recipe` with every file that it extends, each once and after those that it extends in turn.
pub(super) fn gather(recipe: Document, read: Reader) -> Result<Document, Diagnostic> {
    let mut gathering = Gathering { read, trail: Vec::new(), files: Vec::new() };
    gathering.follow(&recipe)?;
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
            let fail = |message: String| file.error(name.span(), message);
            let text = name.get_ref().as_str().map(str::trim).filter(|text| !text.is_empty() && !text.contains("{{"));
            let text =
                text.ok_or_else(|| fail("expected a file's path\nhint: write it out, with no template".into()))?;
            let path = collapsed(&file.path().with_file_name(text));
            if self.trail.contains(&path) {
                return Err(fail(format!(
                    "`{text}` extends itself by way of this line\nhint: remove one of the links"
                )));
            }
            if self.files.iter().any(|known| known.path() == path) {
                continue;
            }
            if self.trail.len() + self.files.len() > MAX_FILES {
                return Err(fail(format!("a recipe can extend at most {MAX_FILES} files\nhint: join some of them")));
            }
            let absent = || fail(format!("there is no file {}\nhint: the path starts at this file", path.display()));
            let extended = (self.read)(&path)?.ok_or_else(absent)?;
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

/// Tables merge, arrays append, and other values replace. An option's default always replaces, and
/// a source with no origin is part of the one that it meets.
pub(super) fn merge<'i>(table: &mut DeTable<'i>, changes: DeTable<'i>) {
    for (key, change) in changes {
        let (span, name) = (change.span(), key.get_ref().as_ref());
        match (table.get_mut(name).map(Spanned::get_mut), change.into_inner()) {
            (Some(DeValue::Table(present)), DeValue::Table(changes)) if ["options", "matrix"].contains(&name) => {
                present.extend(changes)
            }
            (Some(DeValue::Table(present)), DeValue::Table(changes)) => merge(present, changes),
            (Some(DeValue::Array(present)), DeValue::Array(more)) => {
                let mut more = more.into_iter().peekable();
                if let (Some(DeValue::Table(last)), "source") = (present.last_mut().map(Spanned::get_mut), name)
                    && let Some(DeValue::Table(first)) = more.peek().map(Spanned::get_ref)
                    && !(has_origin(last) && has_origin(first))
                {
                    merge(last, first.clone());
                    more.next();
                }
                more.for_each(|item| present.push(item))
            }
            (_, value) => drop(table.insert(key, Spanned::new(span, value))),
        }
    }
}

fn has_origin(source: &DeTable) -> bool {
    ORIGINS.iter().any(|origin| source.contains_key(*origin))
}
