//! The links that a deb leaves to its `postinst`, found by reading the script, never by running it.

use crate::store::{Contents, StoreError};
use crate::tree::{Links, Tree};

const MAX_SCRIPT_BYTES: u64 = 4 << 20;

/// Both paths are as the script spells them, so they may hold its variables.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alternative {
    pub link: String,
    pub target: String,
}

/// The links that `update-alternatives --install` and its `--slave`s would make, given a deb's
/// control files.
pub fn alternatives(contents: &dyn Contents, control: &Tree) -> Result<Vec<Alternative>, StoreError> {
    match control.follow_file("postinst", Links::Contained).filter(|file| file.size <= MAX_SCRIPT_BYTES) {
        Some(file) => Ok(in_script(&String::from_utf8_lossy(&contents.read(file)?))),
        None => Ok(vec![]),
    }
}

fn in_script(script: &str) -> Vec<Alternative> {
    let mut found = vec![];
    for line in script.replace("\r\n", "\n").replace("\\\n", "").lines() {
        let is_command = |word: &String| word.ends_with("update-alternatives");
        let words: Vec<_> = shlex::Shlex::new(line).skip_while(|word| !is_command(word)).collect();
        for [option, link, _name, target] in words.array_windows() {
            if option == "--install" || option == "--slave" {
                found.push(Alternative { link: link.clone(), target: target.trim_end_matches(';').to_owned() });
            }
        }
    }
    let mut seen = std::collections::HashSet::new();
    found.retain(|alternative| seen.insert((alternative.link.clone(), alternative.target.clone())));
    found
}
