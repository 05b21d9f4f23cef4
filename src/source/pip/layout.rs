//! Merges wheels into one tree. What a wheel keeps in `NAME.data/` goes where an installer would
//! put it if `site-packages` were the prefix.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};

use super::PipError;
use crate::source::PipFile;
use crate::store::{Contents, Import, Store, StoreError, StoredTree};
use crate::tree::{Entry, File, Mode, Tree, TreeError, TreePath};

const SHEBANG: &[u8] = b"#!/usr/bin/env python3\n";

pub(super) fn merge<'a>(
    store: &Store,
    wheels: impl Iterator<Item = (&'a PipFile, &'a StoredTree)>,
) -> Result<StoredTree, PipError> {
    let import = store.import()?;
    let mut merged = Tree::default();
    let mut owners = BTreeMap::<TreePath, &str>::new();
    for (package, tree) in wheels {
        for (path, entry) in lay_out(&import, &package.name, tree)?.iter() {
            match merged.get(path) {
                None => {
                    merged.insert(path.clone(), entry.clone()).map_err(StoreError::from)?;
                    owners.insert(path.clone(), &package.file);
                }
                Some(present) if is_same(present, entry) => {}
                Some(_) => {
                    let (first, second) = (owners[path].to_owned(), package.file.clone());
                    return Err(PipError::Clash { path: path.clone(), first, second });
                }
            }
        }
    }
    Ok(import.commit(merged)?)
}

/// Wheels that share a file, such as a namespace's `__init__.py`, often differ in its mode.
fn is_same(a: &Entry, b: &Entry) -> bool {
    a == b || a.as_file().zip(b.as_file()).is_some_and(|(a, b)| a.id == b.id)
}

fn lay_out(import: &Import, project: &str, wheel: &Tree) -> Result<Tree, StoreError> {
    let mut tree = Tree::default();
    for (path, entry) in wheel.iter() {
        let (top, inside) = path.as_str().split_once('/').unwrap_or((path.as_str(), ""));
        // A package may be called `x.data` too, but has no version in its name.
        if !(top.ends_with(".data") && top.contains('-') && wheel.get(top) == Some(&Entry::Directory)) {
            tree.insert(path.clone(), entry.clone())?;
        } else if let Some((scheme, rest)) = inside.split_once('/') {
            let entry = match entry {
                Entry::File(file) if scheme == "scripts" => Entry::File(script(import, file)?),
                other => other.clone(),
            };
            tree.insert(directory_of(scheme, project)?.join(rest)?, entry)?;
        }
    }
    Ok(tree)
}

fn directory_of(scheme: &str, project: &str) -> Result<TreePath, TreeError> {
    match scheme {
        "scripts" => TreePath::new("bin"),
        "headers" => TreePath::new("include")?.join(project),
        _ => Ok(TreePath::ROOT),
    }
}

/// The script as an executable. `#!python` is a wheel's way to ask the installer for a shebang.
fn script(import: &Import, file: &File) -> Result<File, StoreError> {
    let mut reader = BufReader::new(import.open(file)?);
    if reader.fill_buf()?.starts_with(b"#!python") {
        reader.skip_until(b'\n')?;
        return import.add(SHEBANG.chain(reader), Mode::Executable);
    }
    let executable = File { mode: Mode::Executable, ..*file };
    if import.has(&executable) { Ok(executable) } else { import.add(reader, Mode::Executable) }
}
