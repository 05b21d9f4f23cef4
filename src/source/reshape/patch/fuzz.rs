//! The fuzzer's target for a patch and the file that it edits, with a NUL between them; see [`crate::fuzz`].

use bstr::ByteSlice;

use super::{place, read};

pub fn run(input: &[u8]) -> bool {
    let (patch, old) = input.split_once_str(b"\0").unwrap_or((input, b""));
    let Ok(changes) = read::changes(patch) else { return false };
    let fits = |change: &&read::Change| {
        change.can_create();
        // Every line of the result is the file's or the patch's, at most with a line ending added.
        place::edited(old, change).is_ok_and(|new| {
            assert!(new.len() <= 2 * input.len());
            true
        })
    };
    changes.iter().filter(fits).count() > 0
}

#[cfg(test)]
pub fn seeds() -> Vec<Vec<u8>> {
    let directory = tempfile::tempdir().unwrap();
    let script = "seq 30 >old; { seq 3; echo é; seq 5 29; printf end; } >'n w'; chmod +x 'n w'
        git diff --no-index old 'n w' >git || true; diff -u old 'n w' >unified || true; sed 's/$/\\r/' git >crlf";
    crate::support::material::bash(directory.path(), script);
    let read = |name: &str| fs_err::read(directory.path().join(name)).unwrap();
    ["git", "unified", "crlf"].map(|name| [read(name), vec![0], read("old")].concat()).into()
}
