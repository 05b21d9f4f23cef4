//! What Windows' file systems forbid.

use std::process::Stdio;

use super::{Windows, wait_until};
use crate::support::archives::tar;
use crate::support::material::bash;
use crate::support::wine::windows_path;

fn archive(windows: &Windows, name: &str, lines: &[&str], keys: &str) {
    windows.world.write(format!("recipes/{name}.tar"), tar(lines));
    windows.world.recipe(name, format!("[[source]]\npath = '{name}.tar'\n{keys}"));
}

#[test]
#[ignore = "needs Wine, MinGW and forge.exe; run scripts/test"]
fn links_and_long_paths_are_placed_and_bad_names_are_named() {
    let windows = Windows::new();
    let deep = ["a-directory-with-a-long-name"; 12].join("/");
    let file = format!("{deep}/file = deep");
    archive(&windows, "sdk", &["lib/a.1 = a", "lib/a -> a.1", "lib64 -> lib", "Lib/b = b", "gone -> x", &file], "");
    windows.world.recipe("app", "needs = 'sdk'\nbuild.script = 'copy \"%PREFIX%\\lib64\\a\" \"%PREFIX%\\copy\"'");
    windows.forge("build app").success();
    let listed = format!("find . -type l; cat copy lib64/a lib/b {deep}/file; ls -d [Ll]ib; stat -c %i .");
    let before = bash(&windows.world.project.join(".forge/app"), &listed);
    assert!(before.starts_with("aabdeeplib\n"), "{before}");
    windows.forge("build app").success();
    assert_eq!(bash(&windows.world.project.join(".forge/app"), &listed), before);

    // Where a hard link is refused, as on another drive or past NTFS's limit, the file is copied.
    let drive = tempfile::tempdir_in("/dev/shm").unwrap();
    windows.forge(&format!("build app --prefix '{}'", windows_path(drive.path().join("app")))).success();
    assert_eq!(bash(drive.path(), "cat app/lib64/a; stat -c ' %h %Y' app/lib64/a"), "a 1 315619200\n");

    for (lines, says) in [
        (["xt_MARK.h = 1", "xt_mark.h = 2"], "both `xt_MARK.h` and `xt_mark.h`"),
        (["a = 1", "man/Foo::Bar.3 = 2"], "`man/Foo::Bar.3`, because its name holds"),
        (["a = 1", r"b\..\..\c = 2"], "because its name holds"),
        (["a = 1", "etc. = 2"], "ends in a dot"),
        (["a = 1", "src/aux.c = 2"], "`src/aux.c`, because its name is that of a device"),
    ] {
        archive(&windows, "bad", &lines, "");
        windows.forge("build bad").failure().says(says).says("`exclude` or `move`");
    }
    archive(&windows, "bad", &["src/aux.c = 2"], "move = { 'src/aux.c' = 'src/helper.c' }");
    windows.forge("build bad").success();
}

#[test]
#[ignore = "needs Wine, MinGW and forge.exe; run scripts/test"]
fn the_store_stays_read_only_through_replacing_and_can_be_repaired_and_collected() {
    let windows = Windows::new();
    let writable = || bash(&windows.store(), "find files -type f -perm -u+w | wc -l");
    for version in ["v = 1", "v = 2"] {
        archive(&windows, "sdk", &["bin/kept* = kept", version], "");
        windows.forge("build sdk").success();
    }
    assert_eq!((windows.read(".forge/sdk/v"), writable()), ("2".into(), "0\n".into()));
    assert_eq!(
        bash(&windows.world.project, "ls -A .forge | grep -c draft || true; stat -c %h .forge/sdk/bin/kept"),
        "0\n2\n"
    );

    // As Explorer does, before it deletes.
    bash(&windows.world.project, "chmod -R u+w .forge/sdk; rm -r .forge/sdk");
    windows.forge("build sdk").success();
    assert_eq!(writable(), "0\n");

    bash(
        &windows.world.project,
        "cd .forge/sdk/bin; chmod u+w kept; printf KEPT >kept; chmod u-w kept; touch -d @315619200 kept",
    );
    windows.forge("verify").failure();
    windows.forge("verify --repair").success();
    windows.forge("build sdk").success();
    assert_eq!(windows.read(".forge/sdk/bin/kept"), "kept");

    bash(&windows.world.project, "chmod -R u+w .forge; rm -r .forge");
    windows.forge("gc").success();
    assert_eq!(bash(&windows.store(), "find files tmp -type f"), "");
}

#[test]
#[ignore = "needs Wine, MinGW and forge.exe; run scripts/test"]
fn a_prefix_that_is_in_use_stays_whole_until_it_is_free() {
    let windows = Windows::new();
    archive(&windows, "sdk", &["v = 1"], "");
    windows.forge("build sdk").success();
    let mut user = windows.wine.command(super::probe());
    let user = user.args(["lock", r"C:\in"]).current_dir(windows.world.project.join(".forge/sdk"));
    let mut user = user.stdout(Stdio::null()).spawn().unwrap();
    wait_until(|| windows.wine.drive_c().join("in").exists());

    archive(&windows, "sdk", &["v = 2"], "");
    windows.forge("build sdk").failure().says("is in use, so it stays as it was").says("close the programs");
    assert_eq!(windows.read(".forge/sdk/v"), "1");
    user.kill().and_then(|()| user.wait()).unwrap();
    windows.forge("build sdk").success();
    assert_eq!(windows.read(".forge/sdk/v"), "2");
}

#[test]
#[ignore = "needs Wine, MinGW and forge.exe; run scripts/test"]
fn a_file_in_use_does_not_keep_gc_from_the_rest() {
    let windows = Windows::new();
    archive(&windows, "sdk", &["v = 1"], "");
    windows.forge("build sdk").success();
    bash(&windows.world.project, "chmod -R u+w .forge; rm -r .forge");
    let mut user = windows.wine.command(super::probe());
    let mut user = user.args(["lock", r"C:\forge store\memos\held"]).stdout(Stdio::null()).spawn().unwrap();
    wait_until(|| windows.store().join("memos/held").exists());
    windows.forge("gc").success();
    user.kill().and_then(|()| user.wait()).unwrap();
    assert_eq!(bash(&windows.store(), "find files memos -type f").trim(), "memos/held");
}

#[test]
#[ignore = "needs Wine, MinGW and forge.exe; run scripts/test"]
fn a_source_file_that_changes_and_keeps_its_size_and_mtime_is_read_again() {
    let windows = Windows::new();
    windows.world.recipe("sdk", "source.path = 'sdk'");
    for text in ["1", "2"] {
        bash(
            &windows.world.project,
            &format!("mkdir -p recipes/sdk; cd recipes/sdk; printf {text} >v; touch -d @1000000000 v"),
        );
        windows.forge("build sdk").success();
        assert_eq!(windows.read(".forge/sdk/v"), text);
    }
}
