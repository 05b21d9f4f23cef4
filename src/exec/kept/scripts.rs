//! Judging a script's build by the files that it left, since forge does not know what it runs.

use std::io;
use std::path::{Path, PathBuf};

use memchr::memmem;

use super::ninja::{DEPENDENCIES, Dependencies};
use super::objects::quoted_names;
use super::remove;
use super::sources::{Survey, is_code, is_unit};
use crate::tree::{Tree, TreePath};

/// The ends of the names under which Ninja, compilers and Automake record the headers that were read.
const RECORDS: [&str; 4] = [DEPENDENCIES, ".d", ".Po", ".Plo"];

/// A larger source is data, and no rule of a build.
const MAX_RULE_BYTES: u64 = 1 << 20;

/// Whether running `script` again will make anew all that the `edited` files reach. Every makefile knows its
/// sources, but not every one what they include, and none that a file which it compiles is a copy.
pub(super) fn will_notice(script: &str, directory: &Path, survey: &Survey, edited: &[&TreePath]) -> bool {
    let (made, read) =
        (survey.generated(directory), |path: &str| std::fs::read(directory.join(path)).unwrap_or_default());
    let is_edited = |name: &str| edited.iter().any(|path| path.file_name() == name);
    if made.iter().any(|path| is_edited(path.rsplit('/').next().unwrap_or(path))) {
        return false;
    }
    // Rules that name a header may take a version from it, and not know that they have.
    let headers = Vec::from_iter(edited.iter().map(|path| path.file_name()).filter(|name| !is_unit(name)));
    let names_header = |text: &[u8]| headers.iter().any(|name| memmem::find(text, name.as_bytes()).is_some());
    let mut rules = survey.old.files().filter(|(path, file)| !is_code(path.file_name()) && file.size <= MAX_RULE_BYTES);
    if !headers.is_empty()
        && (names_header(script.as_bytes()) || rules.any(|(it, _)| names_header(&read(&format!("src/{it}")))))
    {
        return false;
    }
    let mut unrecorded = edited.to_vec();
    for path in made.iter().filter(|path| RECORDS.iter().any(|end| path.ends_with(end))) {
        let record = read(path);
        let words = Dependencies::parse(&record).map_or_else(|| words_of(&record), |log| log.paths);
        unrecorded.retain(|path| !words.iter().any(|word| means(word, path, survey.old)));
    }
    let unrecorded = Vec::from_iter(unrecorded.iter().map(|path| path.file_name()));
    let sources = survey.old.files().map(|(path, _)| format!("src/{path}"));
    let includes_one = |path: String| is_code(&path) && quoted_names(&read(&path)).any(|it| unrecorded.contains(&it));
    unrecorded.is_empty()
        || (unrecorded.iter().all(|name| is_unit(name)) && !sources.chain(made.iter().cloned()).any(includes_one))
}

fn words_of(rules: &[u8]) -> Vec<&str> {
    str::from_utf8(rules).unwrap_or_default().split_whitespace().collect()
}

/// Whether `word` of a record is `path` and no other of the `sources`. Where a relative one starts is not known.
fn means(word: &str, path: &TreePath, sources: &Tree) -> bool {
    if !word.ends_with(path.file_name()) {
        return false;
    }
    let word = PathBuf::from_iter(
        Path::new(word).components().skip_while(|it| it.as_os_str() == "." || it.as_os_str() == ".."),
    );
    let may_be = |path: &TreePath| word.ends_with(format!("src/{path}")) || Path::new(path.as_str()).ends_with(&word);
    may_be(path)
        && sources.files().filter(|(other, _)| other.file_name() == path.file_name() && may_be(other)).count() == 1
}

/// Makes the script's CMake configure from nothing, since a cached value may have come from an edited file.
pub(super) fn forget_configuration(directory: &Path, survey: &Survey) -> io::Result<()> {
    let mut caches = survey.generated(directory).into_iter().filter(|path| path.ends_with("/CMakeCache.txt"));
    caches.try_for_each(|path| remove(&directory.join(path)))
}
