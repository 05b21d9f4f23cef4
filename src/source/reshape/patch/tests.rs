//! Patches that real `diff` and `git` write, damaged as people's tools do, against the real `patch`.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use proptest::prelude::*;

use crate::report::describe;
use crate::store::tests::TestStore;
use crate::support::material::bash;
use crate::tree::Tree;
use crate::tree::tests::{seeded, tree};

fn patched(files: &[&str], patch: impl AsRef<[u8]>) -> Result<Tree, String> {
    thread_local!(static STORE: TestStore = TestStore::default());
    STORE.with(|store| {
        let (mut tree, import) = (Tree::clone(&store.add(files)), store.import().unwrap());
        super::apply(&import, &mut tree, Path::new("fix.patch"), patch.as_ref()).map_err(|error| describe(&error))?;
        Ok(tree)
    })
}

const HEAD: &str = "--- a/f\n+++ b/f\n";

#[test]
fn a_patch_that_cannot_be_applied_whole_is_refused_with_the_reason() {
    for (file, hunks, reason) in [
        ("a\nb\nc\n", "@@ -1,3 +1,3 @@\n a\n-b\n+B\n other\n", "the hunk at its line 3 does not match `f`"),
        ("a\nB\n", "@@ -1,2 +1,2 @@\n a\n-b\n+B\n", "has this change already"),
        ("x\r\n", "@@ -1 +1 @@\n-x\n+y\n", "line endings of `f` are CRLF"),
        ("x\n", "@@ -1 +1 @@\n-x\r\n+y\r\n", "line endings of `f` are LF"),
        ("x\n", "@@ -1 +1 @@\n-x\n+y\n+z\n", "more lines than its first line counts"),
        ("x\nm\nz\n", "@@ -1 +1 @@\n-x\n+y\n m\n-z\n+w\n", "more lines than its first line counts"),
        ("x\n", "@@ -1 +1,2 @@\n-x\n+y\n", "is malformed at line 5"),
        ("x\nz\n", "@@ -1 +1 @@\n-x\n+y\nremark\n@@ -2 +2 @@\n-z\n+w\n", "at its line 7 has no file's name"),
        ("x\n", "@@ -1 +1 @@\n-x\n+y\n@@ -1 +1 @@\n-x\n+z\n", "at its line 6 does not match"),
        ("x\n", "", "holds no diff"),
    ] {
        let error = patched(&[&format!("f = {file}")], format!("{HEAD}{hunks}")).unwrap_err();
        assert!(error.contains(reason), "{hunks}: {error}");
    }
    let refusal = |patch: &str| patched(&["f = x\ny\n"], patch).unwrap_err();
    assert!(refusal("--- /dev/null\n+++ b/../x\n@@ -0,0 +1 @@\n+n\n").contains("leave the tree"));
    assert!(refusal("--- /dev/null\n+++ b/f\n@@ -0,0 +1 @@\n+n\n").contains("already there"));
    assert!(refusal("--- a/f\n+++ /dev/null\n@@ -1 +0,0 @@\n-x\n").contains("holds more than"));
    assert!(refusal("diff --git a/f b/f\nGIT binary patch\nliteral 0\n").contains("is binary"));
}

#[test]
fn hunks_that_were_edited_by_hand_still_apply() {
    let swapped = format!("{HEAD}@@ -3 +3 @@\n-c\n+C\n\n@@ -1 +1 @@\n# why\n-a\n+A");
    assert_eq!(patched(&["f = a\nb\nc\n"], swapped), Ok(tree(&["f = A\nb\nC\n"])));
    let remarked = "--- f.orig\n+++ ./f the fix\n@@ -1 +1 @@\n-a\n+A\n";
    assert_eq!(patched(&["f = a\n", "f.orig = a\n"], remarked), Ok(tree(&["f = A\n", "f.orig = a\n"])));
    let all_crlf = format!("{HEAD}@@ -1 +1 @@\n-a\n+A\n").replace('\n', "\r\n");
    assert_eq!(patched(&["f = a\r\n"], all_crlf), Ok(tree(&["f = A\r\n"])));
}

#[test]
fn git_s_renames_and_copies_read_the_files_before_their_commit() {
    let moved = |verb, from, to| format!("diff --git a/{from} b/{to}\n{verb} from {from}\n{verb} to {to}\n");
    let edit = format!("diff --git a/f b/f\n{HEAD}@@ -1 +1 @@\n-f\n+F\n");
    for (patch, expected) in [
        (moved("rename", "f", "g") + &moved("rename", "g", "f"), ["f = g\n", "g = f\n"]),
        (edit.clone() + &moved("copy", "f", "g"), ["f = F\n", "g = f\n"]),
        (format!("{edit}From x\n{}", moved("copy", "f", "g")), ["f = F\n", "g = F\n"]),
        (edit.clone() + &moved("rename", "f", "h") + &moved("rename", "h", "i"), ["i = F\n", "g = g\n"]),
    ] {
        assert_eq!(patched(&["f = f\n", "g = g\n"], &patch), Ok(tree(&expected)), "{patch}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, ..seeded() })]

    #[test]
    fn no_text_makes_it_panic(lines in prop::collection::vec(prop_oneof![
        r"@@ -[0-3](,[0-2])? \+[0-3](,[0-2])? @@", "[-+ !<>\\\\] ?[ab]?\r?", "[0-2](,[0-2])?[acd][0-2]", "---",
        r"\*{15}\n\*\*\* [0-2](,[0-3])?", "--- [0-2](,[0-3])?", "@@ -18446744073709551615 \\+1 @@\n-a\n\\+b",
        r#"(---|\+\+\+|diff --git|rename to|rename from) ["abf/\\ 0]{0,6}"#,
    ], 0..10)) {
        patched(&["f = a\nb\na"], format!("{HEAD}{}", lines.join("\n"))).ok();
    }
}

/// Random choices that a seed decides.
struct Dice(blake3::OutputReader);

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        let mut byte = [0];
        self.0.fill(&mut byte);
        usize::from(byte[0]) % limit
    }

    fn one_in(&mut self, number: usize) -> bool {
        self.below(number) == 0
    }

    fn pick<'a>(&mut self, items: &[&'a str]) -> &'a str {
        items[self.below(items.len())]
    }

    /// So few kinds that a hunk often matches in several places, and some that look like a patch's own.
    fn lines(&mut self, limit: usize) -> Vec<&'static str> {
        let kinds = ["a", "a", "a", "b", "b", "c", "", "", "\tt", "-- x", "++ y", "@@ -1 +1 @@", "# z", "\\ n", "! é"];
        let kinds = &kinds[..if self.one_in(3) { 4 } else { kinds.len() }];
        (0..self.below(limit)).map(|_| self.pick(kinds)).collect()
    }

    fn edit(&mut self, lines: &[&'static str], removing: usize) -> Vec<&'static str> {
        let mut lines = lines.to_vec();
        for _ in 0..self.below(5) {
            let at = self.below(lines.len() + 1);
            let end = lines.len().min(at + self.below(removing));
            lines.splice(at..end, self.lines(4));
        }
        lines
    }
}

/// Writes the versions `a` and `b` of some files, and `target`, which is `a` with lines added if it `drifts`.
fn write_versions(dice: &mut Dice, directory: &Path, drifts: bool) {
    bash(directory, "mkdir a b target");
    for name in ["f.c", "d/g", "d/e/with space", "naïve \"q\"", "only/one"] {
        let (ending, old) = (dice.pick(&["\n", "\n", "\n", "\r\n"]), dice.lines(40));
        let (new, drifted) = (dice.edit(&old, 3), if drifts { dice.edit(&old, 1) } else { old.clone() });
        let [was_cut, is_cut, was_program, is_program, is_new, is_gone, moves] = [6; 7].map(|it| dice.one_in(it));
        let write = |path: String, lines: &[&str], is_cut: bool, is_program: bool| {
            let path = directory.join(path);
            fs_err::create_dir_all(path.parent().unwrap()).unwrap();
            fs_err::write(&path, lines.join(ending) + if is_cut || lines.is_empty() { "" } else { ending }).unwrap();
            fs_err::set_permissions(path, PermissionsExt::from_mode(if is_program { 0o755 } else { 0o644 })).unwrap();
        };
        if !is_new {
            write(format!("a/{name}"), &old, was_cut, was_program);
            write(format!("target/{name}"), &drifted, was_cut, was_program);
        }
        if !is_gone {
            write(format!("b/{name}"), &new, is_cut, is_program);
        }
        if moves {
            write(format!("b/moved/{name}"), &new, is_cut, is_program);
        }
    }
    bash(directory, dice.pick(&[":", ":", ":", "ln -s f.c b/link", "ln -s d a/link; ln -s d target/link"]));
}

/// A script that prints the patch from `a` to `b`, and whether that says all there is to say.
fn differ(dice: &mut Dice) -> (String, bool) {
    let (context, zone) = (dice.pick(&["0", "1", "2", "3", "3", "3"]), dice.pick(&["UTC0", "PST8", "JST-9"]));
    let diff = format!("TZ={zone} LC_ALL={} diff -rN --no-dereference", dice.pick(&["C", "C.UTF-8"]));
    let commits = "export GIT_CONFIG_GLOBAL=/dev/null GIT_DIR=$PWD/git GIT_{AUTHOR,COMMITTER}_{NAME,EMAIL}=me
        git init -q --bare --template=
        for it in a b $more; do
          git --work-tree=$it add -A; git --work-tree=$it commit -q --allow-empty -m $'Mend\\n\\n--- not a name\\n+ x'
        done";
    let git = format!("-U{context} {}", dice.pick(&["-M", "-C", "--no-renames", "-C --find-copies-harder"]));
    match dice.below(8) {
        0 | 1 => (format!("{diff} -U{context} {} a b || :", dice.pick(&["", "-p", "--suppress-blank-empty"])), false),
        2 | 3 => (format!("{diff} -C{context} {} a b || :", dice.pick(&["", "-p", "--suppress-blank-empty"])), false),
        4 => ("for it in f.c d/g; do echo Index: a/$it; diff a/$it b/$it || :; done".to_owned(), false),
        5 => (format!("more=; {commits}; git diff {git} HEAD~ HEAD"), true),
        6 => (format!("more=; {commits}; git show {git}"), true),
        _ => (format!("more='a b'; {commits}; git format-patch --stdout {git} -3"), true),
    }
}

fn damage(dice: &mut Dice, patch: &str) -> String {
    let each_line = |edit: &dyn Fn(&str) -> String| patch.split_inclusive('\n').map(edit).collect::<String>();
    match dice.below(10) {
        0 | 1 => patch.replace('\n', "\r\n"),
        2 => each_line(&|line| if line == " \n" || line == "  \n" { "\n" } else { line }.to_owned()),
        3 => each_line(&|line| format!("    {line}")),
        4 => format!("Subject: fix\n\nSome words.\n---\n f.c | 2 +-\n\n{patch}-- \n2.39\n\n"),
        5 => patch.strip_suffix("\n \n").map_or_else(|| patch.to_owned(), |rest| format!("{rest}\n")),
        _ => patch.to_owned(),
    }
}

#[test]
#[ignore = "needs GNU patch and diff; run scripts/test"]
fn whatever_patch_applies_with_no_fuzz_gives_the_same_files() {
    let cases = std::env::var("FORGE_TEST_PATCHES").map_or(200, |number| number.parse::<u32>().unwrap());
    let (store, mut compared, mut wrong) = (TestStore::default(), 0, Vec::new());
    for seed in 0..cases {
        let mut dice = Dice(blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof());
        let (scratch, drifts, import) = (tempfile::tempdir().unwrap(), dice.one_in(2), store.import().unwrap());
        let directory = scratch.path();
        write_versions(&mut dice, directory, drifts);
        let (script, is_whole) = differ(&mut dice);
        let patch = damage(&mut dice, &bash(directory, &script));
        fs_err::write(directory.join("fix.patch"), &patch).unwrap();

        let mut ours = import.add_directory(&directory.join("target")).unwrap();
        let ours = super::apply(&import, &mut ours, Path::new("fix.patch"), patch.as_bytes()).map(|()| ours);
        let theirs =
            "cp -a target result; patch -d result -p1 -F0 -fs --no-backup-if-mismatch <fix.patch >log && echo ok || :";
        let expected = match bash(directory, theirs).trim() {
            _ if is_whole && !drifts && !patch.trim().is_empty() && patch.contains("diff --git") => "b",
            "ok" => "result",
            _ => continue,
        };
        compared += 1;
        if ours.as_ref().ok() != Some(&import.add_directory(&directory.join(expected)).unwrap()) {
            wrong.push(format!("seed {seed}, not as {}/{expected}: {:?}", scratch.keep().display(), ours.err()));
        }
    }
    assert!(wrong.is_empty() && compared > cases / 2, "of {compared}:\n{}", wrong.join("\n"));
    println!("{compared} of {cases} patches were compared");
}
