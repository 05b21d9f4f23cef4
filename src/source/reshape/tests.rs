use super::*;
use crate::recipe::Substitution;
use crate::store::tests::TestStore;
use crate::tree::tests::{path, tree};

fn given(text: &str) -> Spanned<String> {
    Spanned::new(3..7, text.to_owned())
}

fn pairs(pairs: &[(&str, &str)]) -> std::collections::BTreeMap<Spanned<String>, String> {
    pairs.iter().map(|(from, to)| (given(from), (*to).to_owned())).collect()
}

fn reshaped(lines: &[&str], reshape: &Reshape, links: Links) -> Result<Reshaped, String> {
    let store = TestStore::default();
    let source = store.add(lines);
    apply(&store.import().unwrap(), &source, reshape, links).map_err(|error| error.to_string())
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
fn line_endings_are_named_when_they_stop_a_patch() {
    let patch = "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-x\n+y\n";
    assert_eq!(patched(&["f = x\n"], patch), Ok(tree(&["f = y\n"])));
    assert!(patched(&["f = x\r\n"], patch).unwrap_err().contains("line endings of `f` are CRLF"));
    assert!(patched(&["f = x\n"], &patch.replace('\n', "\r\n")).unwrap_err().contains("its line endings are CRLF"));
}

#[test]
fn a_patch_is_keyed_by_name_and_contents() {
    let keyed = |text: &str| {
        let directory = tempfile::tempdir().unwrap();
        let patch = directory.path().join("fix.patch");
        fs_err::write(&patch, text).unwrap();
        fields(&Reshape { patches: vec![Spanned::new(0..0, patch)], ..Default::default() }).unwrap()
    };
    assert_eq!(keyed("a"), keyed("a"));
    assert_ne!(keyed("a").get("patch.0 fix.patch"), keyed("b").get("patch.0 fix.patch"));
}
