//! Choosing a bundle's files: the programs, what they link to or name, and what those recipes load.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use toml::Spanned;

use super::{BundleError, Supplier, Wishes};
use crate::inspect::Libraries;
use crate::inspect::loader::{LoadReport, Supply};
use crate::recipe::{Globs, Recipe};
use crate::report::Message;
use crate::store::Contents;
use crate::tree::{Entry, Links, Tree, TreePath};

/// What a bundle takes, by its paths in the prefix.
pub(super) struct Selection {
    pub programs: Vec<TreePath>,
    /// The programs, and all that is opened or asked for. A link among them stands for its target.
    pub paths: BTreeSet<TreePath>,
    /// The libraries that are there only because a binary names them, each with that binary.
    pub named: BTreeMap<TreePath, TreePath>,
    /// The recipes that the files come from.
    pub recipes: BTreeSet<String>,
}

/// Starts from `programs` and `others`.
pub(super) fn select(
    contents: &dyn Contents,
    prefix: &Tree,
    load: &LoadReport,
    suppliers: &[Supplier],
    [programs, others]: [Vec<TreePath>; 2],
    excluded: impl Fn(&TreePath) -> bool,
) -> Result<Selection, BundleError> {
    let binaries: HashMap<_, _> = load.files.iter().map(|file| (&file.path, file)).collect();
    let libraries = Libraries::of(prefix, load);

    let own = suppliers.last().map(|root| matching(prefix, root.loaded)).unwrap_or_default();
    let mut pending = [programs.clone(), others, own].concat();
    let (mut paths, mut unused) = (BTreeSet::new(), Vec::from_iter(suppliers));
    let (mut named, mut recipes, mut read) = (BTreeMap::new(), BTreeSet::new(), BTreeSet::new());
    // Taken last, so that only what nothing else brings is put down to its name.
    let mut mentions = Vec::<(TreePath, Option<TreePath>)>::new();
    while let Some((name, by)) = pending.pop().map(|name| (name, None)).or_else(|| mentions.pop()) {
        let path = prefix.resolve(&name, Links::Contained).unwrap_or_else(|| name.clone());
        if excluded(&name) || excluded(&path) || !paths.insert(name.clone()) {
            continue;
        }
        // A link to a directory stands for its files, as the directory would.
        for (file, _) in prefix.below(&path).filter(|(_, entry)| name != path && entry.as_file().is_some()) {
            pending.push(name.join(file.within(&path).expect("it was found below"))?);
        }
        if let Some(binary) = binaries.get(&path).filter(|_| read.insert(path.clone())) {
            named.extend(by.map(|by| (name, by)));
            paths.extend(binary.detours.iter().cloned());
            pending.extend(binary.needs.iter().filter_map(|need| match &need.supply {
                Supply::Prefix { file } | Supply::Unreachable { file, .. } => Some(file.clone()),
                _ => None,
            }));
            let found = libraries.named_by(contents, binary)?;
            mentions.extend(found.into_iter().rev().map(|library| (library.clone(), Some(path.clone()))));
        }
        // A recipe's first file brings what its libraries load at run time.
        let is_theirs = |it: &mut &Supplier| it.tree.get(&path).is_some_and(|entry| entry.as_file().is_some());
        for supplier in unused.extract_if(.., is_theirs) {
            pending.extend(matching(prefix, supplier.loaded));
            recipes.insert(supplier.name.to_owned());
        }
    }
    Ok(Selection { programs, paths, named, recipes })
}

/// The selection in the prefix's own layout, so that the run paths in its files hold.
pub(super) fn in_place(
    prefix: &Tree,
    selection: &Selection,
    excluded: impl Fn(&TreePath) -> bool,
) -> Result<Tree, BundleError> {
    let (mut bundle, chosen) = (Tree::default(), &selection.paths);
    for path in chosen.iter().filter_map(|path| prefix.resolve(path, Links::Contained)) {
        if let (Some(entry), None) = (prefix.get(&path), bundle.get(&path)) {
            bundle.insert(path, entry.clone())?;
        }
    }
    // A library is opened by one of its links' names, and perhaps through a linked directory.
    for (path, _) in prefix.iter().filter(|(path, entry)| matches!(entry, Entry::Symlink(_)) && !excluded(path)) {
        let Some(target) = prefix.resolve(path, Links::Contained) else { continue };
        let wanted = match bundle.get(&target) {
            Some(Entry::Directory) => chosen.contains(path) || bundle.get(path.parent()).is_some(),
            other => other.is_some(),
        };
        if wanted {
            bundle.insert(path.clone(), Entry::Symlink(target.relative_from(&path.parent())))?;
        }
    }
    Ok(bundle)
}

/// The programs and the chosen files. A glob that matches nothing is an error.
pub(super) fn asked_for(prefix: &Tree, root: &Recipe, wishes: &Wishes) -> Result<[Vec<TreePath>; 2], BundleError> {
    let expand = |pattern: &String| matching_some(prefix, pattern);
    let of_recipe = |pattern: &Spanned<String>| {
        expand(pattern.get_ref()).map_err(|error| root.error(pattern.span(), Message::of(&error)).into())
    };
    let all = |declared: &[Spanned<String>], wished: &[String]| -> Result<_, BundleError> {
        Ok(declared.iter().map(of_recipe).chain(wished.iter().map(expand)).collect::<Result<Vec<_>, _>>()?.concat())
    };
    let mut programs = all(if wishes.programs.is_empty() { &root.bundle.programs } else { &[] }, &wishes.programs)?;
    let files = all(&root.bundle.files, &wishes.files)?;
    if wishes.programs.is_empty() && root.bundle.programs.is_empty() {
        let usual =
            ["", ".exe"].into_iter().filter_map(|ending| TreePath::new(&format!("bin/{}{ending}", root.name)).ok());
        programs.push(
            usual
                .into_iter()
                .find(|path| prefix.get(path).is_some())
                .ok_or_else(|| BundleError::NoProgram(root.name.clone()))?,
        );
    }
    Ok([programs, files])
}

pub(super) fn matching_some(prefix: &Tree, pattern: &str) -> Result<Vec<TreePath>, BundleError> {
    match matching(prefix, &Globs::try_from(vec![pattern.to_owned()])?) {
        none if none.is_empty() => Err(BundleError::NoMatch(pattern.to_owned())),
        paths => Ok(paths),
    }
}

fn matching(prefix: &Tree, globs: &Globs) -> Vec<TreePath> {
    prefix.iter().map(|(path, _)| path).filter(|path| globs.matches(path)).cloned().collect()
}
