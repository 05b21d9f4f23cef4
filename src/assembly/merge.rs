//! Merging trees into one. The order of the parts has no effect on the result.

use std::collections::{BTreeMap, BTreeSet};

use super::AssemblyError;
use crate::recipe::Globs;
use crate::source::is_entry_script;
use crate::tree::{Entry, Links, Tree, TreePath};

pub struct Part<'a> {
    pub name: &'a str,
    pub tree: &'a Tree,
    pub overrides: &'a Globs,
    /// The indexes of the parts that this one beats where both override a path.
    pub above: BTreeSet<usize>,
}

/// What one part has at a path.
type Claim = (usize, Entry);

pub fn merge(parts: &[Part]) -> Result<Tree, AssemblyError> {
    if let [only] = parts {
        return Ok(only.tree.clone());
    }
    let mut claims = BTreeMap::<TreePath, Vec<Claim>>::new();
    for (owner, part) in parts.iter().enumerate() {
        part.tree.iter().for_each(|(path, entry)| claims.entry(path.clone()).or_default().push((owner, entry.clone())));
    }
    let mut merged = Tree::default();
    while let Some((path, mut rivals)) = claims.pop_first() {
        // Its directory lost to an overriding file.
        if merged.get(path.parent_str()) != Some(&Entry::Directory) {
            continue;
        }
        let entry = if rivals.iter().all(|(_, entry)| *entry == rivals[0].1) {
            rivals.swap_remove(0).1
        } else {
            settle(parts, &path, &rivals, &mut claims)?
        };
        merged.insert(path, entry)?;
    }
    Ok(merged)
}

fn settle(
    parts: &[Part],
    path: &TreePath,
    rivals: &[Claim],
    claims: &mut BTreeMap<TreePath, Vec<Claim>>,
) -> Result<Entry, AssemblyError> {
    let reached: Vec<_> = rivals.iter().map(|claim| reach(parts, path, claim)).collect();
    let is_link = |(_, entry): &&Claim| matches!(entry, Entry::Symlink(_));
    let all_reach = |test: &dyn Fn(&Reached) -> bool| reached.iter().all(|it| it.as_ref().is_some_and(test));
    if let Some(first) = &reached[0]
        && all_reach(&|it| it.entry == first.entry && (it.path == first.path || *it.entry != Entry::Directory))
    {
        // One file or directory, under several spellings. A real one beats a link to it.
        let spelling = |claim: &&Claim| (is_link(claim), format!("{:?}", claim.1));
        return Ok(rivals.iter().min_by_key(spelling).expect("there are rivals").1.clone());
    }
    if all_reach(&|it| *it.entry == Entry::Directory) {
        // Each link becomes a directory of links, which can then take the others' files.
        for ((owner, _), target) in rivals.iter().zip(reached.iter().flatten()).filter(|(claim, _)| is_link(claim)) {
            for (child, _) in target.tree.children(&target.path) {
                let link = Entry::Symlink(child.relative_from(path));
                claims.entry(path.join(child.file_name())?).or_default().push((*owner, link));
            }
        }
        return Ok(Entry::Directory);
    }
    let overriding: Vec<_> = rivals.iter().filter(|(owner, _)| parts[*owner].overrides.matches(path)).collect();
    let beats_the_rest = |(owner, entry): &&&Claim| {
        overriding.iter().all(|(other, theirs)| theirs == entry || parts[*owner].above.contains(other))
    };
    if let Some((_, winner)) = overriding.iter().find(beats_the_rest) {
        return Ok(winner.clone());
    }
    let mut named: Vec<_> = rivals.iter().map(|(owner, entry)| (parts[*owner].name, entry)).collect();
    named.sort_by_key(|(name, _)| *name);
    let brought: Vec<_> = rivals.iter().filter(|(owner, _)| !is_entry_script(parts[*owner].tree, path)).collect();
    match brought[..] {
        [] => return Ok(named[0].1.clone()),
        [(_, first), ..] if brought.iter().all(|(_, entry)| entry == first) => return Ok(first.clone()),
        _ => {}
    }
    let (second, _) = named.iter().find(|(_, entry)| *entry != named[0].1).expect("the rivals differ");
    Err(AssemblyError::Conflict { path: path.clone(), owners: [named[0].0.to_owned(), (*second).to_owned()] })
}

/// Where a claim leads.
struct Reached<'a> {
    tree: &'a Tree,
    path: TreePath,
    entry: &'a Entry,
}

/// A link is followed in its own tree or, if it dangles there, in the first other by name.
fn reach<'a>(parts: &'a [Part], path: &TreePath, (owner, entry): &'a Claim) -> Option<Reached<'a>> {
    let Entry::Symlink(target) = entry else {
        return Some(Reached { tree: parts[*owner].tree, path: path.clone(), entry });
    };
    // The link's own directory may be an expansion, so only the target is looked up in the tree.
    let route = Tree::default()
        .resolve(format!("./{}/{target}", path.parent()), Links::Contained)
        .filter(|_| !target.starts_with('/'))?;
    let follow = |part: &'a Part| {
        let path = part.tree.resolve(&route, Links::Contained)?;
        Some((part.name, Reached { tree: part.tree, entry: part.tree.get(&path)?, path }))
    };
    follow(&parts[*owner])
        .or_else(|| parts.iter().filter_map(follow).min_by_key(|(name, _)| *name))
        .map(|(_, reached)| reached)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::tree::tests::{any_tree, file, seeded, tree};

    fn merged(trees: &[(&str, &Tree, &[&str])]) -> Result<Tree, String> {
        let globs =
            |patterns: &[&str]| Globs::try_from(patterns.iter().map(|it| it.to_string()).collect::<Vec<_>>()).unwrap();
        let globs: Vec<_> = trees.iter().map(|(_, _, patterns)| globs(patterns)).collect();
        let parts = trees.iter().zip(&globs).map(|((name, tree, _), overrides)| Part {
            name,
            tree,
            overrides,
            above: BTreeSet::new(),
        });
        merge(&parts.collect::<Vec<_>>()).map_err(|error| error.to_string())
    }

    #[test]
    fn differing_files_need_a_declared_winner() {
        let (cpu, gpu) = (tree(&["same = x", "lib/libort.so = cpu"]), tree(&["same = x", "lib/libort.so = gpu"]));
        let error = merged(&[("gpu", &gpu, &[]), ("cpu", &cpu, &[])]).unwrap_err();
        assert!(error.starts_with("`cpu` and `gpu` both have `lib/libort.so`"), "{error}");
        assert_eq!(merged(&[("gpu", &gpu, &["lib/*.so"]), ("cpu", &cpu, &[])]), Ok(gpu.clone()));
        assert!(merged(&[("gpu", &gpu, &["lib"]), ("cpu", &cpu, &["lib"])]).is_err());
    }

    #[test]
    fn a_link_that_meets_a_directory_is_expanded_at_every_depth() {
        let cuda =
            tree(&["targets/x/include/cuda.h = c", "targets/x/include/sub/a.h = a", "include -> targets/x/include"]);
        let zlib = tree(&["include/z.h = z", "include/sub/b.h = b", "include/cuda.h = c"]);
        let prefix = merged(&[("cuda", &cuda, &[]), ("zlib", &zlib, &[])]).unwrap();
        for (path, contents) in [("cuda.h", "c"), ("z.h", "z"), ("sub/a.h", "a"), ("sub/b.h", "b")] {
            assert_eq!(prefix.follow(format!("include/{path}"), Links::Contained), Some(&file(contents)), "{path}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn order_has_no_effect(a in any_tree(), b in any_tree(), c in any_tree()) {
            let (a, b, c) = (("a", &a, &[][..]), ("b", &b, &["a"][..]), ("c", &c, &[][..]));
            prop_assert_eq!(merged(&[a, b, c]).ok(), merged(&[c, b, a]).ok());
        }

        #[test]
        fn every_file_can_still_be_opened(a in any_tree(), b in any_tree()) {
            if let Ok(both) = merged(&[("a", &a, &[]), ("b", &b, &[])]) {
                for (path, file) in a.files().chain(b.files()) {
                    prop_assert_eq!(both.follow_file(path, Links::Contained), Some(file));
                }
            }
        }
    }
}
