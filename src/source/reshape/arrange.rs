//! `move` and `copy`. Every rule reads the tree as it was before any of them, so their order does
//! not matter and two names can be swapped.

use std::collections::BTreeMap;

use toml::Spanned;

use super::pattern::{self, Matches};
use super::{Fault, ReshapeError, rule};
use crate::source::Reshape;
use crate::tree::{Entry, Links, Tree, TreePath};

/// From the path of a match to its destination.
pub(super) type Routes = BTreeMap<TreePath, TreePath>;

/// Also gives what has moved.
pub(super) fn move_and_copy(old: Tree, reshape: &Reshape) -> Result<(Tree, Routes), ReshapeError> {
    let Some(first) = reshape.moves.keys().chain(reshape.copies.keys()).next() else { return Ok((old, Routes::new())) };
    let (moves, copies) = (plan(&old, &reshape.moves)?, plan(&old, &reshape.copies)?);
    let moved: Routes = moves.iter().flat_map(|(_, routes)| routes.clone()).collect();
    let mut new = Tree::default();
    rule(first, |_| {
        for (path, entry) in old.iter().filter(|(path, _)| nearest(&moved, path).is_none()) {
            new.insert(path.clone(), repointed(&old, path, path, entry, &[&moved]))?;
        }
        Ok(())
    })?;
    let staying = new.clone();
    let rules = moves.iter().map(|rule| (rule, true)).chain(copies.iter().map(|rule| (rule, false)));
    for ((glob, routes), moving) in rules {
        rule(glob, |_| {
            for (from, to) in routes {
                for (path, entry) in old.get(from).map(|entry| (from, entry)).into_iter().chain(old.below(from)) {
                    // What has a move of its own does not go along with its directory.
                    if moving && nearest(&moved, path).is_some_and(|(nearest, _)| nearest != from) {
                        continue;
                    }
                    let place = through_links(&staying, to.join(path.within(from).expect("it was found below"))?)?;
                    let precedence: &[_] = if moving { &[&moved] } else { &[routes, &moved] };
                    let entry = repointed(&old, path, &place, entry, precedence);
                    put(&mut new, place, entry)?;
                }
            }
            Ok(())
        })?;
    }
    Ok((new, moved))
}

type Planned<'a> = Vec<(&'a Spanned<String>, Routes)>;

fn plan<'a>(tree: &Tree, rules: &'a BTreeMap<Spanned<String>, String>) -> Result<Planned<'a>, ReshapeError> {
    let routes = |glob: &String, to: &str| {
        let matches: Matches = pattern::find(tree, &TreePath::ROOT, glob, None)?;
        let sources: Vec<_> = pattern::outermost(&matches).map(|(path, _)| path).collect();
        let inside = sources.len() > 1 || matches!(to.rsplit('/').next(), Some("" | "."));
        let to = TreePath::new(to)?;
        let route = |from: &TreePath| Ok((from.clone(), if inside { to.join(from.file_name())? } else { to.clone() }));
        sources.into_iter().map(route).collect()
    };
    rules.iter().map(|(glob, to)| Ok((glob, rule(glob, |glob| routes(glob, to))?))).collect()
}

/// The route of `path`, or of the nearest directory around it that has one.
fn nearest<'a>(routes: &'a Routes, path: &TreePath) -> Option<(&'a TreePath, &'a TreePath)> {
    routes.get_key_value(path).or_else(|| pattern::parents(path).find_map(|parent| routes.get_key_value(&parent)))
}

/// `entry` for its new place: a relative symlink keeps pointing at what it pointed at.
fn repointed(old: &Tree, path: &TreePath, place: &TreePath, entry: &Entry, routes: &[&Routes]) -> Entry {
    let target = || {
        matches!(entry, Entry::Symlink(target) if !target.starts_with('/')).then_some(())?;
        let hop = pattern::next_hop(old, path, Links::Contained)?;
        let target = match routes.iter().find_map(|routes| nearest(routes, &hop)) {
            Some((from, to)) => to.join(hop.within(from)?).ok()?,
            None => hop,
        };
        Some(target.relative_from(&place.parent()))
    };
    target().map_or_else(|| entry.clone(), Entry::Symlink)
}

/// `path` with the symlinks among its parents followed, where they stay in the tree.
pub(super) fn through_links(tree: &Tree, path: TreePath) -> Result<TreePath, Fault> {
    Ok(tree.locate(&path, Links::Contained).transpose()?.unwrap_or(path))
}

/// Adds an entry. Directories and equal entries merge.
pub(super) fn put(tree: &mut Tree, place: TreePath, entry: Entry) -> Result<(), Fault> {
    match tree.get(&place) {
        None => Ok(tree.insert(place, entry)?),
        Some(present) if *present == entry => Ok(()),
        Some(_) if entry == Entry::Directory && tree.follow(&place, Links::Contained) == Some(&entry) => Ok(()),
        Some(_) => Err(Fault::Clash(place)),
    }
}
