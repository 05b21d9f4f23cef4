//! Globs over a tree. `*` matches dot files and never `/`; `**` matches any number of levels.

use std::collections::BTreeMap;

use globset::{GlobBuilder, GlobMatcher};

use super::Fault;
use crate::tree::{Entry, Links, Tree, TreePath};

const NAMES_SHOWN: usize = 20;

/// From each match, as the pattern names it, to where it really is in the tree.
pub(super) type Matches = BTreeMap<TreePath, TreePath>;

pub(super) fn matcher(pattern: &str) -> Result<GlobMatcher, Fault> {
    Ok(GlobBuilder::new(pattern).literal_separator(true).backslash_escape(true).build()?.compile_matcher())
}

/// Drops `./` and outer slashes, so that an image's paths can be written as its users know them.
pub(super) fn tidy(pattern: &str) -> Result<TreePath, Fault> {
    Ok(TreePath::new(pattern.trim().trim_start_matches('/'))?)
}

/// What `pattern` matches below `base`, which is never nothing. With `follow`, it goes through
/// symlinks to directories.
pub(super) fn find(tree: &Tree, base: &TreePath, pattern: &str, follow: Option<Links>) -> Result<Matches, Fault> {
    let tidy = tidy(pattern)?;
    let mut found = Matches::from([(TreePath::ROOT, base.clone())]);
    let mut rest = tidy.as_str();
    while !rest.is_empty() {
        let (step, after) = rest.split_once('/').unwrap_or((rest, ""));
        // What can span levels is matched against whole paths.
        let deep = step.contains("**") || step.matches('{').count() > step.matches('}').count();
        let glob = matcher(if deep { rest } else { step })?;
        let (mut next, mut searched) = (Matches::new(), None);
        for (named, real) in &found {
            let directory = follow.map_or(Some(real.clone()), |links| tree.resolve(real, links));
            let Some(directory) = directory.filter(|path| tree.get(path) == Some(&Entry::Directory)) else { continue };
            let skip = directory.as_str().len() + usize::from(!directory.is_root());
            for (path, _) in tree.below(&directory) {
                let inner = &path.as_str()[skip..];
                if (deep || !inner.contains('/')) && glob.is_match(inner) {
                    next.insert(named.join(inner)?, path.clone());
                }
            }
            searched.get_or_insert(directory);
        }
        if next.is_empty() {
            return Err(no_match(tree, searched.as_ref().unwrap_or(base), pattern, "path"));
        }
        (found, rest) = (next, if deep { "" } else { after });
    }
    Ok(found)
}

/// The matches that lie inside no other match.
pub(super) fn outermost(matches: &Matches) -> impl Iterator<Item = (&TreePath, &TreePath)> {
    matches.iter().filter(|(named, _)| !parents(named).any(|parent| matches.contains_key(&parent)))
}

/// Nearest first, ending with the root.
pub(super) fn parents(path: &TreePath) -> impl Iterator<Item = TreePath> + use<> {
    std::iter::successors(Some(path.clone()), |path| (!path.is_root()).then(|| path.parent())).skip(1)
}

pub(super) fn no_match(tree: &Tree, directory: &TreePath, pattern: &str, wanted: &'static str) -> Fault {
    Fault::NoMatch { pattern: pattern.to_owned(), wanted, there: listing(tree, directory) }
}

/// What the nearest existing directory holds.
pub(super) fn listing(tree: &Tree, directory: &TreePath) -> String {
    let exists = |path: &TreePath| tree.get(path) == Some(&Entry::Directory);
    let directory = std::iter::once(directory.clone()).chain(parents(directory)).find(exists).unwrap_or_default();
    let shown = |(path, _): (&TreePath, _)| format!("{}{}", path.file_name(), if exists(path) { "/" } else { "" });
    let names: Vec<_> = tree.children(&directory).map(shown).collect();
    let place = if directory.is_root() { "the top level".to_owned() } else { format!("`{directory}`") };
    match names.len() {
        0 => format!("{place} is empty"),
        1..=NAMES_SHOWN => format!("{place} holds {}", names.join(", ")),
        all => format!("{place} holds {} and {} more", names[..NAMES_SHOWN].join(", "), all - NAMES_SHOWN),
    }
}

/// What the symlink at `link` names, which may be a symlink in turn.
pub(super) fn next_hop(tree: &Tree, link: &TreePath, links: Links) -> Option<TreePath> {
    let Entry::Symlink(target) = tree.get(link)? else { return None };
    let route = if target.starts_with('/') { target.clone() } else { format!("{}/{target}", link.parent()) };
    let hop = match route.trim_end_matches('/').rsplit_once('/') {
        None | Some((_, "." | "..")) => tree.resolve(&route, links)?,
        Some((directory, name)) => tree.resolve(directory, links)?.join(name).ok()?,
    };
    tree.get(&hop).map(|_| hop)
}
