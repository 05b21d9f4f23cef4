//! `subdir`, `include` and `exclude`: cutting a part out of a source.

use std::collections::{BTreeSet, HashMap, VecDeque};

use globset::GlobMatcher;

use super::pattern::{self, Matches};
use super::{Fault, ReshapeError, rule};
use crate::source::Reshape;
use crate::tree::{Entry, Links, Tree, TreePath};

/// The part of a source that the later rules see.
pub struct Selected {
    pub tree: Tree,
    /// The names of its root in the source.
    pub roots: Vec<TreePath>,
}

pub(super) fn select(source: &Tree, reshape: &Reshape, links: Links) -> Result<Selected, ReshapeError> {
    if reshape.subdir.is_none() && reshape.include.is_empty() && reshape.exclude.is_empty() && links == Links::Contained
    {
        return Ok(Selected { tree: source.clone(), roots: vec![] });
    }
    Ok(select_and_trace(source, reshape, links)?.0)
}

/// Also gives the paths in the source of all that was taken.
pub(super) fn select_and_trace(
    source: &Tree,
    reshape: &Reshape,
    links: Links,
) -> Result<(Selected, Vec<TreePath>), ReshapeError> {
    let blamed = reshape.subdir.iter().chain(&reshape.include).chain(&reshape.exclude).next();
    let (root, roots) = match &reshape.subdir {
        Some(subdir) => rule(subdir, |glob| find_root(source, glob, links))?,
        None => (TreePath::ROOT, vec![]),
    };
    let mut included = Matches::new();
    for include in &reshape.include {
        let follow = (links == Links::Rooted).then_some(links);
        included.extend(rule(include, |glob| pattern::find(source, &root, glob, follow))?);
    }
    if included.is_empty() {
        included.insert(TreePath::ROOT, root.clone());
    }
    let compile =
        |exclude| rule(exclude, |glob: &String| Ok((pattern::matcher(pattern::tidy(glob)?.as_str())?, false)));
    let excludes = reshape.exclude.iter().map(compile).collect::<Result<_, _>>()?;
    let places = HashMap::from([(root.clone(), TreePath::ROOT)]);
    let mut selection = Selection { source, tree: Tree::default(), excludes, places, links: VecDeque::new() };
    selection.fill(&included, links).map_err(|fault| ReshapeError {
        span: blamed.map(toml::Spanned::span).unwrap_or_default(),
        fault: Box::new(fault),
    })?;
    if let Some((exclude, _)) = reshape.exclude.iter().zip(&selection.excludes).find(|(_, (_, used))| !used) {
        rule(exclude, |glob| Err(pattern::no_match(&selection.tree, &pattern::tidy(glob)?.parent(), glob, "path")))?;
    }
    Ok((Selected { tree: selection.tree, roots }, selection.places.into_keys().collect()))
}

/// Several names for one directory, such as `cuda-12` and `cuda-12.8`, are one match.
pub(super) fn find_root(source: &Tree, glob: &str, links: Links) -> Result<(TreePath, Vec<TreePath>), Fault> {
    let found = pattern::find(source, &TreePath::ROOT, glob, Some(links))?;
    let resolved = found.iter().filter_map(|(named, real)| Some((named.clone(), source.resolve(real, links)?)));
    let (mut names, directories): (Vec<_>, BTreeSet<_>) =
        resolved.filter(|(_, real)| source.get(real) == Some(&Entry::Directory)).unzip();
    match Vec::from_iter(directories).as_slice() {
        [] => Err(pattern::no_match(source, &pattern::tidy(glob)?.parent(), glob, "directory")),
        [root] => {
            if !names.contains(root) {
                names.push(root.clone());
            }
            Ok((root.clone(), names))
        }
        _ => Err(Fault::Ambiguous(names.iter().take(20).map(TreePath::as_str).collect::<Vec<_>>().join(", "))),
    }
}

struct Selection<'a> {
    source: &'a Tree,
    tree: Tree,
    /// Each with whether it has matched.
    excludes: Vec<(GlobMatcher, bool)>,
    /// From a path of the source to its first place in the selection.
    places: HashMap<TreePath, TreePath>,
    /// Symlinks yet to be settled: in the selection, and in the source.
    links: VecDeque<(TreePath, TreePath)>,
}

impl Selection<'_> {
    fn fill(&mut self, included: &Matches, links: Links) -> Result<(), Fault> {
        pattern::outermost(included).try_for_each(|(named, real)| self.take(named, real))?;
        while let Some((named, real)) = self.links.pop_front().filter(|_| links == Links::Rooted) {
            self.settle(named, &real)?;
        }
        Ok(())
    }

    /// Takes an entry and all that is inside it.
    fn take(&mut self, named: &TreePath, real: &TreePath) -> Result<(), Fault> {
        let source = self.source;
        for (path, entry) in source.get(real).map(|entry| (real, entry)).into_iter().chain(source.below(real)) {
            let place = named.join(path.within(real).expect("it was found below"))?;
            if self.is_excluded(&place) {
                continue;
            }
            if matches!(entry, Entry::Symlink(_)) {
                self.links.push_back((place.clone(), path.clone()));
            }
            self.places.entry(path.clone()).or_insert_with(|| place.clone());
            self.tree.insert(place, entry.clone())?;
        }
        Ok(())
    }

    fn is_excluded(&mut self, place: &TreePath) -> bool {
        let place = place.as_str();
        let mut excluded = false;
        for (glob, used) in self.excludes.iter_mut().filter(|_| !place.is_empty()) {
            let matched = glob.is_match(place) || place.match_indices('/').any(|(end, _)| glob.is_match(&place[..end]));
            *used |= matched;
            excluded |= matched;
        }
        excluded
    }

    /// Makes a root file system's link relative if its way leads through the selection, and
    /// otherwise puts what it pointed at in its place. A dangling link stays as it is.
    fn settle(&mut self, named: TreePath, real: &TreePath) -> Result<(), Fault> {
        let source = self.source;
        let Some(end) = source.resolve(real, Links::Rooted).filter(|end| source.get(end).is_some()) else {
            return Ok(());
        };
        let hops = std::iter::successors(Some(real.clone()), |link| pattern::next_hop(source, link, Links::Rooted));
        match hops.skip(1).find_map(|hop| self.places.get(&hop)) {
            Some(place) => {
                let target = place.relative_from(&named.parent());
                Ok(self.tree.insert(named, Entry::Symlink(target))?)
            }
            None => self.take(&named, &end),
        }
    }
}
