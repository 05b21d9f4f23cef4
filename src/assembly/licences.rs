//! Which files are licences, and which of them a build's result must carry.

use std::collections::BTreeSet;

use crate::relocate::is_source_code;
use crate::source::fetch_content;
use crate::tree::{Entry, File, Links, Tree, TreeError, TreePath};

/// On a recipe's shelf, the directory for what was built into it.
pub const DEPENDENCY_LICENCES: &str = "dependencies";

/// Where a result keeps the licences that forge added. On the shelf they would give the builds that need
/// it a `share`, which changes what `cp -r data $PREFIX/share` does.
pub const CARRIED_LICENCES: &str = ".forge-licenses";

/// Where a prefix or a bundle has the licence files of the recipe `name`.
pub fn licence_shelf(name: &str) -> Result<TreePath, TreeError> {
    TreePath::new("share/licenses")?.join(name)
}

/// Whether a file is named like a licence, as `COPYING.LIB` and `MIT-LICENSE` are, or lies in a directory of them.
pub fn is_licence(path: &TreePath) -> bool {
    const WORDS: &str = "license licence licenses licences unlicense copying copyright notice notices eula patents \
        thirdpartynotices";
    // A product's licence key has such a name too, and must not be passed on.
    const SECRETS: &str = "key keys secret token server private lic dat pem env";
    const ENDINGS: &str = "txt md markdown rst adoc html htm pdf rtf mit bsd apache gpl lgpl lesser lib old";
    let name = path.file_name().to_ascii_lowercase();
    let has = |list: &str| {
        name.split(|character: char| !character.is_ascii_alphabetic()).any(|word| list.split(' ').any(|it| it == word))
    };
    // `LICENSE.APACHE2` and `LICENSE-2.0` end in no type of file.
    let is_text = path.file_name().rsplit_once('.').is_none_or(|(_, ending)| {
        !ending.starts_with(|first: char| first.is_ascii_lowercase()) || ENDINGS.split(' ').any(|it| it == ending)
    });
    let is_program = name.contains(".so.") || name.ends_with(".dll") || name.ends_with(".exe");
    (has(WORDS) || path.parent().names().any(is_directory_of_licences))
        && is_text
        && !has(SECRETS)
        && !is_source_code(&name)
        && !is_program
}

/// A vendor may give its terms any name, so every other file on a shelf counts as a licence.
pub fn is_read_me(path: &TreePath) -> bool {
    path.file_name().to_ascii_lowercase().starts_with("readme")
}

fn is_directory_of_licences(name: &str) -> bool {
    ["license", "licence", "licenses", "licences"].iter().any(|it| it.eq_ignore_ascii_case(name))
}

/// Adds to a result its sources' licences, and those of the downloads and build needs that may be linked into it.
pub fn carry_licences(
    result: &mut Tree,
    sources: &Tree,
    needs: &Tree,
    build_only: &BTreeSet<String>,
) -> Result<(), TreeError> {
    let (own, downloads) = fetch_content::split(sources);
    let mut licences = of_source(&own);
    // These are shelved when the prefix is composed.
    licences.retain(|(path, file)| result.get(path).and_then(Entry::as_file).is_none_or(|own| own.id != file.id));
    let dependencies = TreePath::new(DEPENDENCY_LICENCES)?;
    for (download, _) in downloads.children(&TreePath::ROOT) {
        for (path, file) in of_source(&downloads.subtree(download)) {
            licences.push((dependencies.join(download)?.join(path)?, file));
        }
    }
    for need in build_only {
        let shelf = needs.subtree(&licence_shelf(need)?);
        for (path, file) in shelf.files().filter(|(path, _)| !is_read_me(path)) {
            licences.push((dependencies.join(need)?.join(path)?, *file));
        }
    }
    let carried = TreePath::new(CARRIED_LICENCES)?;
    licences.into_iter().try_for_each(|(path, file)| result.insert(carried.join(path)?, Entry::File(file)).map(drop))
}

/// Moves what [`carry_licences`] added to the shelf of the recipe `name`. What its build installed stays as it is.
pub(super) fn shelve_carried(name: &str, tree: &mut Tree) -> Result<(), TreeError> {
    let carried = without_carried(tree)?;
    for (path, file) in carried.files() {
        let place = tree.resolve(licence_shelf(name)?.join(path)?, Links::Contained);
        if let Some(place) = place.filter(|it| tree.get(it).is_none()) {
            tree.insert(place, Entry::File(*file))?;
        }
    }
    Ok(())
}

/// Takes out what [`carry_licences`] added, and gives it.
pub(super) fn without_carried(tree: &mut Tree) -> Result<Tree, TreeError> {
    let place = TreePath::new(CARRIED_LICENCES)?;
    let carried = tree.subtree(&place);
    tree.remove(&place);
    Ok(carried)
}

fn of_source(source: &Tree) -> Vec<(TreePath, File)> {
    let mut licences = at_top(source, &TreePath::ROOT);
    if licences.is_empty() {
        // An archive's one directory, or each source's `into`.
        licences.extend(source.children(&TreePath::ROOT).flat_map(|(directory, _)| at_top(source, directory)));
    }
    licences
}

/// The licences directly in `directory`, and in its `LICENSES`.
fn at_top(sources: &Tree, directory: &TreePath) -> Vec<(TreePath, File)> {
    let children = || sources.children(directory).map(|(path, _)| path);
    let gathered = children().filter(|path| is_directory_of_licences(path.file_name()));
    let paths = children().chain(gathered.flat_map(|path| sources.below(path).map(|(path, _)| path)));
    let file = |path: &TreePath| Some((path.clone(), *sources.follow_file(path, Links::Contained)?));
    paths.filter(|path| is_licence(path)).filter_map(file).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tree::tests::tree;

    fn carried(installed: &[&str], sources: &[&str]) -> Tree {
        let mut result = tree(installed);
        carry_licences(&mut result, &tree(sources), &Tree::default(), &BTreeSet::new()).unwrap();
        shelve_carried("x", &mut result).unwrap();
        result
    }

    #[test]
    fn licences_are_told_from_code_and_found_one_level_down() {
        let sources =
            ["MIT-LICENSE = m", "COPYING -> doc/gpl", "doc/gpl = g", "LICENSES/0BSD.txt = b", "license.c = c"];
        let expected = ["MIT-LICENSE = m", "COPYING = g", "LICENSES/0BSD.txt = b"];
        assert_eq!(carried(&[], &sources).subtree(&licence_shelf("x").unwrap()), tree(&expected));
        let nested = ["x-1/LICENSE = l", "x-1/vendored/LICENSE = v", "README = r"];
        assert_eq!(carried(&[], &nested), tree(&["share/licenses/x/x-1/LICENSE = l"]));
    }

    #[test]
    fn a_product_s_licence_key_is_not_carried() {
        let secrets = ["license.key", "license-server.env", "license/customer.pem", "LICENSE_KEY.txt", "license.json"];
        assert_eq!(carried(&[], &secrets), Tree::default());
    }

    #[test]
    fn a_pinned_download_brings_its_licence() {
        let expected = tree(&["share/licenses/x/dependencies/fmt/LICENSE = f"]);
        assert_eq!(carried(&[], &[".forge-fetch-content/fmt/LICENSE = f"]), expected);
    }

    #[test]
    fn what_a_build_installed_stays() {
        for installed in [["LICENSE = l"], ["share/licenses/x/LICENSE = own"], ["share = a file"]] {
            assert_eq!(carried(&installed, &["LICENSE = l"]), tree(&installed));
        }
    }
}
