//! Builds on Windows, where a padded prefix would be longer than compilers take.
//!
//! In a text file, each spelling of the build's prefix becomes [`PREFIX`] with the same separators,
//! and is patched back in that spelling. A binary file has no room for another path, and stays.

use memchr::memmem;
use rayon::prelude::*;

use super::pieces::{Pieces, contains};
use super::{InstallRoot, MAX_PARSED_BYTES, PREFIX, RelocateError, build_result, cmake, pkgconfig};
use crate::store::{Contents, Import};
use crate::tree::{Entry, File, Mention, Tree, TreePath};

/// As CMake, as cmd, and as a string in C or JSON has them.
pub(super) const SEPARATORS: [&str; 3] = ["/", r"\", r"\\"];

/// Relocates what a build added to the prefix `built_at`, which is written with slashes. Also gives
/// the files that go on naming it.
pub fn unpadded_result(
    import: &Import,
    tree: &Tree,
    built_at: &str,
    needs: &Tree,
    roots: &[InstallRoot],
) -> Result<(Tree, Vec<TreePath>), RelocateError> {
    let files: Vec<_> = tree.files().collect();
    let found = files.par_iter().map(|(path, file)| examine(import, path, file, built_at));
    let (mut padded, mut backslashed, mut tied) = (tree.clone(), Vec::new(), Vec::new());
    for ((path, _), found) in files.iter().zip(found.collect::<Result<Vec<_>, _>>()?) {
        match found {
            Found::Nothing => {}
            Found::Tied => tied.push((*path).clone()),
            Found::Rewritten { file, has_backslashes } => {
                padded.insert((*path).clone(), Entry::File(file))?;
                backslashed.extend(has_backslashes.then_some(*path));
            }
        }
    }
    let mut relocated = build_result(import, &padded, PREFIX, needs, roots)?;
    for path in backslashed {
        if let Some(&Entry::File(file)) = relocated.get(path) {
            relocated.insert(path.clone(), Entry::File(File { mention: Some(Mention::Text), ..file }))?;
        }
    }
    Ok((relocated, tied))
}

enum Found {
    Nothing,
    Rewritten { file: File, has_backslashes: bool },
    Tied,
}

fn examine(import: &Import, path: &TreePath, file: &File, built_at: &str) -> Result<Found, RelocateError> {
    let spellings = SEPARATORS.map(|separator| built_at.replace('/', separator).to_ascii_lowercase());
    let wide = spellings.clone().map(|it| it.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let mut pieces = Pieces::new(import.open(file)?, file.size, built_at);
    let (mut names_it, mut is_binary) = (false, false);
    while let Some(piece) = pieces.next().map_err(RelocateError::io(path))? {
        piece.make_ascii_lowercase();
        is_binary = is_binary || piece.contains(&0);
        names_it = names_it
            || spellings.iter().any(|it| contains(piece, it))
            || wide.iter().any(|it| memmem::find(piece, it).is_some());
    }
    if !names_it || is_binary || file.size > MAX_PARSED_BYTES {
        return Ok(if names_it { Found::Tied } else { Found::Nothing });
    }
    // These take slashes everywhere, and can then be made relative.
    let wants_slashes = cmake::is_one(path) || pkgconfig::is_one(path);
    let (mut text, mut has_backslashes) = (import.read(file)?, false);
    for (spelling, separator) in spellings.iter().zip(SEPARATORS) {
        let marker = PREFIX.replace('/', if wants_slashes { "/" } else { separator });
        let (mut marked, mut copied) = (Vec::new(), 0);
        for start in memmem::find_iter(&text.to_ascii_lowercase(), spelling) {
            marked.extend([&text[copied..start], marker.as_bytes()].concat());
            copied = start + spelling.len();
        }
        has_backslashes |= copied > 0 && marker != PREFIX;
        text.splice(..copied, marked);
    }
    Ok(Found::Rewritten { file: import.add_bytes(&text, file.mode)?, has_backslashes })
}
