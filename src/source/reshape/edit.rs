//! `substitute`, and the editing of a file's bytes that `patches` shares.

use std::collections::BTreeSet;

use bstr::ByteSlice;

use super::{Fault, pattern};
use crate::source::reshape::Substitution;
use crate::store::{Contents, Import};
use crate::tree::{Entry, File, Links, Tree, TreePath};

pub(super) const MAX_EDITED_BYTES: u64 = 64 << 20;

pub(super) fn substitute(import: &Import, tree: &mut Tree, rule: &Substitution) -> Result<(), Fault> {
    let Substitution { file: glob, from, to } = rule;
    if from.is_empty() {
        return Err(Fault::EmptyFrom);
    }
    let matches = pattern::find(tree, &TreePath::ROOT, glob.get_ref(), Some(Links::Contained))?;
    // A file that is matched under two names is edited once.
    let paths: BTreeSet<_> = matches.values().filter_map(|path| tree.resolve(path, Links::Contained)).collect();
    let (mut found, mut hint) = (false, "`from` is literal text; compare it with this version's file");
    for path in paths {
        let Some(&Entry::File(file)) = tree.get(&path) else { continue };
        let bytes = read(import, &path, &file)?;
        if bytes.contains_str(from) {
            found = true;
            let edited = import.add_bytes(&bytes.replace(from, to), file.mode)?;
            tree.insert(path, Entry::File(File { mention: file.mention, ..edited }))?;
        } else if with_lf(&bytes).contains_str(with_lf(from.as_bytes())) {
            hint = "only the line endings differ (CRLF against LF); spell them in `from` as the file has them";
        }
    }
    if found { Ok(()) } else { Err(Fault::NotFound { pattern: glob.get_ref().clone(), from: from.clone(), hint }) }
}

pub(super) fn read(import: &Import, path: &TreePath, file: &File) -> Result<Vec<u8>, Fault> {
    if file.size > MAX_EDITED_BYTES { Err(Fault::TooLarge(path.to_string())) } else { Ok(import.read(file)?) }
}

fn with_lf(bytes: &[u8]) -> Vec<u8> {
    bytes.replace("\r\n", "\n")
}
