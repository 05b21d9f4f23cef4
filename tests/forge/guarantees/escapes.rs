//! Nothing reads or writes outside its tree, by name, symlink or hard link.

use super::image_of;
use super::planted::{Planted, manifest};
use crate::support::archives::{deb, tar, zip};
use crate::support::material::bash;
use crate::world::World;

/// What becomes of an attempt.
#[derive(Clone, Copy)]
enum Fate {
    /// With an error that has these words.
    Refused(&'static str),
    /// It stays in the tree, at this path.
    Kept(&'static str),
}

use Fate::{Kept, Refused};

/// Makes the directory `outside`, with one file.
fn with_outside(world: &World) {
    bash(&world.project, "mkdir ../outside; echo private >../outside/canary");
}

/// `text` with the absolute path of `outside` for `ABS`, and a way there from anywhere for `REL`.
fn aimed(world: &World, text: &str) -> String {
    let outside = world.beside("outside").display().to_string();
    text.replace("REL", &format!("{}ABS", [".."; 16].join("/"))).replace("ABS", &outside)
}

fn packed(world: &World, lines: &[&str], pack: impl Fn(&[&str]) -> Vec<u8>) -> Vec<u8> {
    let lines: Vec<_> = lines.iter().map(|line| aimed(world, line)).collect();
    pack(&lines.iter().map(String::as_str).collect::<Vec<_>>())
}

#[track_caller]
fn assert_outside_is_untouched(world: &World) {
    let script = "find outside -mindepth 1 -printf '%P %n\\n'; cat outside/canary; grep -rlx private store project || :
                  find . -name 'evil*' ! -path './project/.forge/sdk/*' ! -path './store/checkouts/*'";
    assert_eq!(bash(&world.beside(""), script), "canary 1\nprivate\n");
}

#[track_caller]
fn assert_fate(world: &World, recipe: &str, fate: Fate) {
    println!("{recipe}");
    let ran = world.recipe("sdk", aimed(world, recipe)).forge("build sdk");
    match fate {
        Refused(words) => drop(ran.failure().says(words)),
        Kept(path) => {
            let path = format!("{}/{}", ran.success().stdout.trim_end(), aimed(world, path).trim_start_matches('/'));
            assert_eq!(fs_err::canonicalize(&path).unwrap().to_str(), Some(&*path));
        }
    }
    assert_outside_is_untouched(world);
}

/// Members, and their fates in an archive and in an image, whose `/` is its own.
const MEMBERS: [(&[&str], Fate, Fate); 9] = [
    (&["ABS/evil = x"], Refused("absolute"), Kept("ABS/evil")),
    (&["a/REL/evil = x"], Refused("leave the tree"), Refused("leave the tree")),
    (&["out -> ABS", "out/evil = x"], Refused("through `out`"), Kept("ABS/evil")),
    (&["out -> REL", "out/canary = x"], Refused("through `out`"), Kept("ABS/canary")),
    (&["a -> .", "a/b -> ..", "b/evil = x"], Refused("through `b`"), Kept("evil")),
    (&["out -> ABS/canary", "./out = x"], Kept("out"), Kept("out")),
    (&["hard => ABS/canary", "./hard = x"], Refused("absolute"), Refused("hard link")),
    (&["hard => REL/canary"], Refused("leave the tree"), Refused("leave the tree")),
    (&["out -> ABS", "hard => out/canary"], Refused("through `out`"), Refused("hard link")),
];

#[test]
fn no_archive_leaves_its_tree() {
    let world = World::new();
    with_outside(&world);
    for (lines, fate, in_image) in MEMBERS {
        // A deb's names may begin at a `/` of its own, as an image's do.
        let in_deb = if matches!(fate, Refused("absolute")) { in_image } else { fate };
        let as_deb = packed(&world, lines, |lines| deb("Package: a\n", lines));
        let mut archives = vec![(packed(&world, lines, tar), fate), (as_deb, in_deb)];
        archives.extend((!lines.concat().contains("=>")).then(|| (packed(&world, lines, zip), fate)));
        for (archive, fate) in archives {
            assert_fate(world.write("recipes/archive", archive), "source.path = 'archive'", fate);
        }
    }
}

#[test]
fn no_layer_leaves_its_image() {
    let world = World::new();
    with_outside(&world);
    let whiteouts: [(&[&str], Fate); 2] = [
        (&["out -> ABS", "out/.wh.canary", "kept"], Kept("kept")),
        (&["out -> REL", "out/.wh..wh..opq", "kept"], Kept("kept")),
    ];
    for (lines, fate) in MEMBERS.map(|(lines, _, fate)| (lines, fate)).into_iter().chain(whiteouts) {
        let layers: Vec<_> = lines.chunks(1).map(|line| packed(&world, line, tar)).collect();
        let (image, _registry) = image_of(&layers.iter().map(Vec::as_slice).collect::<Vec<_>>());
        assert_fate(&world, &format!("source.image = '{image}'"), fate);
    }
}

/// `source` has a file, and symlinks to `outside` and to its file.
fn with_links() -> World {
    let world = World::new();
    with_outside(&world);
    world.write("recipes/links.tar", packed(&world, &["file = x\n", "out -> ABS", "leak -> REL/canary"], tar));
    world
}

#[test]
fn no_patch_leaves_its_tree() {
    let world = with_links();
    let create = |name| format!("--- /dev/null\n+++ {name}\n@@ -0,0 +1 @@\n+x\n");
    let change = |name| format!("--- a/{name}\n+++ b/{name}\n@@ -1 +1 @@\n-private\n+x\n");
    let git = |verb, from, to| {
        format!("diff --git a/{from} b/{to}\nsimilarity index 100%\n{verb} from {from}\n{verb} to {to}\n")
    };
    let link = "diff --git a/new b/new\nnew file mode 120000\n--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+ABS\n\
                \\ No newline at end of file\ndiff --git a/new/evil b/new/evil\nnew file mode 100644\n";
    for (patch, words) in [
        (create("b/REL/evil"), "leave the tree"),
        (git("rename", "file", "ABS/evil"), "absolute"),
        (create("b/out/evil"), "not a directory"),
        (change("out/canary"), "no file `out/canary`"),
        (change("leak"), "does not match `leak`"),
        (git("rename", "file", "REL/evil"), "leave the tree"),
        (git("copy", "out/canary", "copy"), "no file `out/canary`"),
        (format!("{link}{}", create("b/new/evil")), "not a directory"),
    ] {
        world.write("recipes/a.patch", aimed(&world, &patch));
        assert_fate(&world, "source = { path = 'links.tar', patches = 'a.patch' }", Refused(words));
    }
}

#[test]
fn no_recipe_s_rule_leaves_its_tree() {
    let world = with_links();
    for (rule, words) in [
        ("into = 'REL'", "leave the tree"),
        ("into = 'ABS'", "absolute"),
        ("move.file = 'REL/evil'", "leave the tree"),
        ("copy.file = 'ABS/evil'", "absolute"),
        ("copy.file = 'out/evil'", "not a directory"),
        ("copy.'out/canary' = 'copy'", "out/canary"),
        ("link.'REL/evil' = 'file'", "leave the tree"),
        ("link.'out/evil' = 'file'", "not a directory"),
        ("subdir = 'out'", "`out`"),
        ("substitute = [{ file = 'leak', from = 'private', to = 'x' }]", "`leak`"),
        ("link.forge = 'ABS'", "`forge` at their top"),
    ] {
        assert_fate(&world, &format!("[[source]]\npath = 'links.tar'\n{rule}"), Refused(words));
    }
    // One tree's symlink where another has a directory.
    world.write("recipes/more/out/evil-twin", "x").recipe("links", "source.path = 'links.tar'");
    bash(&world.project, "tar -cf recipes/more.tar -C recipes/more out; rm -r recipes/more");
    assert_fate(&world, "source = [{ path = 'links.tar' }, { path = 'more.tar' }]", Refused("`out`"));
    assert_fate(&world, "needs = 'links'\nsource.path = 'more.tar'", Refused("`out`"));
    assert_fate(&world, "needs = 'links'\nsource.path = 'more.tar'\noverrides = 'out'", Kept("out/evil-twin"));
    assert_fate(&world, "needs = '../evil'", Refused("../evil"));
}

#[test]
fn no_signed_manifest_leaves_its_tree() {
    let cache = Planted::new();
    with_outside(&cache.world);
    for lines in [&["ABS/evil"][..], &["REL/evil"], &["out -> ABS", "out/evil"], &["out -> REL", "out", "out/evil"]] {
        cache.plant(&packed(&cache.world, lines, |lines| manifest(1, lines)));
        cache.assert_missed("").says("its manifest cannot be read");
        assert_outside_is_untouched(&cache.world);
    }
}
