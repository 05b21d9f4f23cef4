//! Several recipes as one prefix: their merged files, their exports, and the toolchain file. Jobs
//! and users get their prefixes by the same rules.

mod compiler;
pub mod cross;
mod exports;
mod indexes;
mod licences;
mod merge;
mod notices;
mod profile;
mod search;
mod toolchain;

use std::path::Path;

pub use compiler::only_below;
pub use exports::Exports;
pub use indexes::{Index, undo_side_effects};
pub use licences::{CARRIED_LICENCES, DEPENDENCY_LICENCES, carry_licences, is_licence, is_read_me, licence_shelf};
pub use merge::{Part, merge};
pub use notices::number_notices;
pub use search::{HEADER_VARIABLES, LinkFlags, search_paths};
pub use toolchain::{Location, quoted, toolchain_file};

use crate::action::Member;
use crate::relocate::{self, RelocateError};
use crate::report::{Message, errors};
use crate::store::{Import, Store, StoreError, as_placed};
use crate::tree::{Entry, Mention, Tree, TreeError, TreePath};

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum AssemblyError {
        #[error("`{}` and `{}` both have `{path}`, and the two differ",
            owners[0], owners[1])]
        #[hint("`exclude` it from one, or add overrides = [\"{path}\"] to the recipe whose file is to win")]
        Conflict { path: TreePath, owners: [String; 2] },
        #[error("`{}` and `{}` export different values of {what}: `{}` and `{}`", recipes[0], recipes[1], values[0], values[1])]
        #[hint("export the right one from a recipe that needs both")]
        ExportClash { what: String, recipes: [String; 2], values: [String; 2] },
        #[error("`{recipe}` exports a compiler, and has no `{path}`")]
        #[hint("in [export.compiler], `bin` is a directory of its own with `cc` and `c++`, and `sysroot` is another")]
        NoCompiler { recipe: String, path: String },
        #[error("{what} cannot hold `{text}`, because it contains {character:?}")]
        #[hint("use a path without that character")]
        Unwritable { what: String, text: String, character: char },
        #[error(transparent)]
        Relocate(#[from] RelocateError),
        #[error(transparent)]
        Store(#[from] StoreError),
        #[error(transparent)]
        Tree(#[from] TreeError),
    }
);

/// The trees of `members`, each of which comes after its needs, as one.
pub fn merge_members(store: &Store, members: &[Member]) -> Result<Tree, AssemblyError> {
    Ok(merge_with_warnings(store, members)?.0)
}

/// The same as a build sees it, without the licences that forge added.
pub fn merge_for_build(store: &Store, members: &[Member]) -> Result<Tree, AssemblyError> {
    Ok(merge_each(store, members, |_, tree| licences::without_carried(tree).map(drop))?.0)
}

/// Also gives what the user of that prefix should hear.
pub fn merge_with_warnings(store: &Store, members: &[Member]) -> Result<(Tree, Vec<Message>), AssemblyError> {
    merge_each(store, members, licences::shelve_carried)
}

fn merge_each(
    store: &Store,
    members: &[Member],
    place_carried: fn(&str, &mut Tree) -> Result<(), TreeError>,
) -> Result<(Tree, Vec<Message>), AssemblyError> {
    let mut trees = Vec::new();
    for member in members {
        let tree = store.require(member.tree)?;
        let mut changed = notices::shelve_licences(&member.name, &tree)?;
        if tree.get(CARRIED_LICENCES).is_some() {
            place_carried(&member.name, changed.get_or_insert_with(|| Tree::clone(&tree)))?;
        }
        trees.push((changed, tree));
    }
    let settled = indexes::settle(members, &Vec::from_iter(trees.iter().map(|(_, tree)| &**tree)));
    for (place, paths) in &settled.dropped {
        let (changed, tree) = &mut trees[*place];
        let changed = changed.get_or_insert_with(|| Tree::clone(tree));
        for path in paths {
            changed.remove(path);
        }
    }
    let parts = members.iter().zip(&trees).map(|(member, (changed, tree))| Part {
        name: &member.name,
        tree: changed.as_ref().unwrap_or(tree),
        overrides: &member.overrides,
        above: if member.overrides.patterns().is_empty() { Default::default() } else { member.all_needs(members) },
    });
    Ok((merge(&parts.collect::<Vec<_>>())?, settled.warnings))
}

/// `tree` as this system holds it, with every file that names the prefix patched to name `path`.
pub fn patched_for(import: &Import, mut tree: Tree, path: &Path) -> Result<Tree, AssemblyError> {
    if let std::borrow::Cow::Owned(placed) = as_placed(&tree)? {
        tree = placed;
    }
    let is_stale = |mention| mention == Mention::Placeholder || path.as_os_str() != relocate::PREFIX;
    let stale = tree.files().filter(|(_, file)| file.mention.is_some_and(is_stale));
    for (name, file) in stale.map(|(name, file)| (name.clone(), *file)).collect::<Vec<_>>() {
        let mut writer = import.writer()?;
        relocate::patch(import, &name, &file, path, &mut writer)?;
        tree.insert(name, Entry::File(writer.finish(file.mode)?))?;
    }
    Ok(tree)
}
