use proptest::prelude::*;

use super::*;
use crate::report::describe;
use crate::store::tests::TestStore;
use crate::tree::tests::{any_tree, path, seeded, tree};

fn given(text: &str) -> Spanned<String> {
    Spanned::new(3..7, text.to_owned())
}

fn pairs(pairs: &[(&str, &str)]) -> std::collections::BTreeMap<Spanned<String>, String> {
    pairs.iter().map(|(from, to)| (given(from), (*to).to_owned())).collect()
}

fn apply(import: &Import, tree: &Tree, reshape: &Reshape, links: Links) -> Result<Reshaped, ReshapeError> {
    Rules::load(reshape, read_patch)?.apply(import, tree, links)
}

fn reshaped(lines: &[&str], reshape: &Reshape, links: Links) -> Result<Reshaped, String> {
    let store = TestStore::default();
    let source = store.add(lines);
    apply(&store.import().unwrap(), &source, reshape, links).map_err(|error| describe(&error))
}

fn patched(lines: &[&str], patch: &str) -> Result<Tree, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs_err::write(file.path(), patch).unwrap();
    let reshape = Reshape { patches: vec![Spanned::new(0..0, file.path().to_owned())], ..Default::default() };
    Ok(reshaped(lines, &reshape, Links::Contained)?.tree)
}

#[test]
fn the_rules_apply_in_order() {
    let reshape = Reshape {
        subdir: Some(given("sdk-*")),
        include: vec![given("lib"), given("*.h")],
        exclude: vec![given("**/*.a")],
        substitute: vec![Substitution { file: given("*.h"), from: "old".into(), to: "new".into() }],
        moves: pairs(&[("*.h", "include/")]),
        links: pairs(&[("lib64", "lib")]),
        into: Some(given("opt")),
        ..Default::default()
    };
    let source = ["sdk-1/lib/a.so", "sdk-1/lib/a.a", "sdk-1/.x.h = old old", "sdk-1/doc/y.h"];
    let expected = tree(&["opt/lib/a.so", "opt/include/.x.h = new new", "opt/lib64 -> lib"]);
    assert_eq!(reshaped(&source, &reshape, Links::Contained).unwrap().tree, expected);
}

#[test]
fn an_sdk_is_cut_out_of_an_image_through_its_links() {
    let image =
        ["usr/cuda -> /etc/cuda", "etc/cuda -> /c", "c/a", "c/in -> /usr/cuda/a", "c/out -> /o", "c/no -> /n", "o/f"];
    let cut =
        reshaped(&image, &Reshape { subdir: Some(given("usr/cuda")), ..Default::default() }, Links::Rooted).unwrap();
    assert_eq!(cut.tree, tree(&["a", "in -> a", "out/f", "no -> /n"]));
    assert_eq!(cut.roots, [path("usr/cuda"), path("c")]);
}

#[test]
fn moves_happen_at_once_and_links_follow() {
    let reshape = Reshape { moves: pairs(&[("a", "b"), ("b", "a"), ("d/*", "x/y")]), ..Default::default() };
    let moved = reshaped(&["a = 1", "b = 2", "l -> a", "d/f", "d/m -> ../b"], &reshape, Links::Contained).unwrap();
    assert_eq!(moved.tree, tree(&["b = 1", "a = 2", "l -> b", "d/", "x/y/f", "x/y/m -> ../../a"]));
    let clash = Reshape { copies: pairs(&[("a", "b")]), ..Default::default() };
    assert!(reshaped(&["a = 1", "b = 2"], &clash, Links::Contained).unwrap_err().contains("would be at `b`"));
}

#[test]
fn a_rule_that_matches_nothing_shows_what_is_there() {
    let reshape = Reshape { subdir: Some(given("opt/rocm-*")), ..Default::default() };
    let error = reshaped(&["opt/amd/x"], &reshape, Links::Contained).unwrap_err();
    assert_eq!(error, "`opt/rocm-*` matches no path\nhint: `opt` holds amd/");
}

#[test]
fn a_git_patch_makes_renames_and_deletes_files() {
    let patch = "diff --git a/n b/n\nnew file mode 100644\n--- /dev/null\n+++ b/n\n@@ -0,0 +1 @@\n+n\n\
                 diff --git a/r b/d/s\nsimilarity index 100%\nrename from r\nrename to d/s\n\
                 diff --git a/g b/g\ndeleted file mode 100644\n--- a/g\n+++ /dev/null\n@@ -1 +0,0 @@\n-g\n";
    assert_eq!(patched(&["r = r\n", "g = g\n"], patch), Ok(tree(&["n = n\n", "d/s = r\n"])));
    assert!(patched(&[], "--- /dev/null\n+++ b/../x\n@@ -0,0 +1 @@\n+n\n").unwrap_err().contains("leave the tree"));
}

#[test]
fn diff_n_makes_and_deletes_files_and_keeps_an_emptied_one() {
    let directory = tempfile::tempdir().unwrap();
    for zone in ["UTC0", "PST8"] {
        let script = "mkdir -p a b; echo g | tee a/gone 'a/gone too' a/emptied >b/new; : >b/emptied";
        let patch =
            crate::support::material::bash(directory.path(), &format!("{script}; TZ={zone} diff -ruN a b || :"));
        assert_eq!(
            patched(&["gone = g\n", "gone too = g\n", "emptied = g\n"], &patch),
            Ok(tree(&["emptied", "new = g\n"]))
        );
    }
}

#[test]
fn a_patch_is_keyed_by_name_and_contents() {
    let keyed = |text: &str| {
        let directory = tempfile::tempdir().unwrap();
        let patch = directory.path().join("fix.patch");
        fs_err::write(&patch, text).unwrap();
        let reshape = Reshape { patches: vec![Spanned::new(0..0, patch)], ..Default::default() };
        Rules::load(&reshape, read_patch).unwrap().fields()
    };
    assert_eq!(keyed("a"), keyed("a"));
    assert_ne!(keyed("a").get("patch.0 fix.patch"), keyed("b").get("patch.0 fix.patch"));
}

/// No rule here reads a file, so the trees need no contents.
fn rearranged(tree: &Tree, reshape: &Reshape, links: Links) -> Option<Tree> {
    thread_local!(static STORE: TestStore = TestStore::default());
    STORE.with(|store| Some(apply(&store.import().unwrap(), tree, reshape, links).ok()?.tree))
}

const GLOB: &str = r"(a|b|a-|a\*|\*|\*\*|\.\.|\{a,b\})(/(a|b|\*|\*\*))?";

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn include_and_exclude_split_the_files_between_them(source in any_tree(), glob in "(a|b|a.|[*])(/(a|[*]))?") {
        let taken = rearranged(&source, &Reshape { include: vec![given(&glob)], ..Default::default() }, Links::Contained);
        let left = rearranged(&source, &Reshape { exclude: vec![given(&glob)], ..Default::default() }, Links::Contained);
        prop_assert_eq!(taken.is_some(), left.is_some());
        if let Some((taken, left)) = taken.zip(left) {
            let mut both: Vec<_> = taken.files().chain(left.files()).collect();
            both.sort();
            prop_assert_eq!(both, source.files().collect::<Vec<_>>());
        }
    }

    #[test]
    fn subdir_undoes_into(source in any_tree()) {
        let inside = rearranged(&source, &Reshape { into: Some(given("x/y")), ..Default::default() }, Links::Contained);
        let back = Reshape { subdir: Some(given("x/*")), ..Default::default() };
        prop_assert_eq!(rearranged(&inside.unwrap(), &back, Links::Contained), Some(source));
    }

    #[test]
    fn a_move_leaves_every_name_with_the_file_that_it_had(source in any_tree()) {
        let reshape = Reshape { moves: pairs(&[("a", "x/y")]), ..Default::default() };
        if let Some(moved) = rearranged(&source, &reshape, Links::Contained) {
            for (name, _) in source.iter() {
                let now = name.within(&path("a")).map_or_else(|| name.clone(), |rest| path("x/y").join(rest).unwrap());
                if let Some(file) = source.follow_file(name, Links::Contained) {
                    prop_assert_eq!(moved.follow_file(now, Links::Contained), Some(file));
                }
            }
        }
    }

    #[test]
    fn no_rules_invent_a_file_or_panic(
        source in any_tree(),
        globs in prop::array::uniform5(prop::option::weighted(0.4, GLOB)),
        to in r"(a|b|x|\.|\.\.)(/(a|x)?)?",
        links in prop::sample::select(&[Links::Contained, Links::Rooted][..]),
    ) {
        let [subdir, include, exclude, moved, copied] = globs.map(|glob| glob.as_deref().map(given));
        let route = |glob: Option<Spanned<String>>| glob.map(|glob| (glob, to.clone())).into_iter().collect();
        let (include, exclude) = (Vec::from_iter(include), Vec::from_iter(exclude));
        let reshape = Reshape { subdir, include, exclude, moves: route(moved), copies: route(copied), ..Default::default() };
        for (_, file) in rearranged(&source, &reshape, links).unwrap_or_default().files() {
            prop_assert!(source.files().any(|(_, old)| old == file));
        }
    }
}
