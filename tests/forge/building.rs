//! Builds on this machine, with and without namespaces.

use crate::support::archives::zip;
use crate::support::material::bash;
use crate::support::server::Server;
use crate::world::World;

#[test]
fn a_change_that_leaves_a_need_s_files_the_same_stops_there() {
    let world = World::new();
    world.recipe("lib", "build.script = 'echo 1 >$PREFIX/lib.txt'");
    world.recipe("app", "needs = ['lib']\nbuild.script = 'cp $PREFIX/lib.txt $PREFIX/app.txt'");
    assert_eq!(world.forge("build app").success().subjects("Building"), ["app", "lib"]);
    assert!(world.forge("build app").success().subjects("Building").is_empty());

    world.edit("recipes/lib.toml", "echo 1", "echo  1");
    assert_eq!(world.forge("build app").success().subjects("Building"), ["lib"]);
    world.edit("recipes/lib.toml", "echo  1", "echo 2");
    assert_eq!(world.forge("build app").success().subjects("Building"), ["app", "lib"]);
    assert_eq!(world.read(".forge/app/app.txt"), "2\n");
}

const ISOLATIONS: [&str; 2] = ["", "--no-sandbox"];

/// A library that reads a file of its prefix, a program that calls it, and what else names a prefix.
fn greeter(world: &World) {
    let library = "#include <stdio.h>\nvoid greet(void) { char text[9] = \"\"; \
                   fgets(text, 9, fopen(DATA \"/share/greeting\", \"r\")); printf(\"%s\", text); }";
    world
        .write("recipes/src/greet.c", library)
        .write("recipes/src/main.c", "void greet(void); int main() { greet(); }");
    let script = r#"mkdir -p $PREFIX/{lib/pkgconfig,share}
        cc -O2 -shared -fPIC -DDATA="\"$PREFIX\"" greet.c -o $PREFIX/lib/libgreet.so.1
        ln -s $PREFIX/lib/libgreet.so.1 $PREFIX/lib/libgreet.so
        echo "prefix=$PREFIX" >$PREFIX/lib/pkgconfig/greet.pc
        echo hello >$PREFIX/share/greeting"#;
    world.recipe("greet", format!("source.path = 'src'\nbuild.script = '''{script}'''"));
    let script = "mkdir $PREFIX/bin; cc main.c -lgreet -o $PREFIX/bin/app";
    world.recipe("app", format!("needs = 'greet'\nsource.path = 'src'\nbuild.script = '{script}'"));
}

#[test]
fn a_compiled_in_prefix_works_from_two_prefixes_after_the_store_is_deleted() {
    for isolation in ISOLATIONS {
        let world = World::new();
        greeter(&world);
        let prefixes = ["p", "a much longer/directory/for the prefix"]
            .map(|path| world.build(&format!("app {isolation} --prefix '{path}'")));
        fs_err::remove_dir_all(&world.store).unwrap();
        assert_eq!(bash(&prefixes[0], "rm share/greeting; echo short >share/greeting; env -i bin/app"), "short\n");
        assert_eq!(bash(&prefixes[1], "env -i bin/app"), "hello\n");
    }
}

#[test]
fn stores_users_and_umasks_change_no_key_and_no_tree() {
    crate::needs_namespaces!();
    let (first, mut second) = (World::new(), World::named("another place").unprivileged());
    second.set("FORGE_STORE", second.beside("home/a store with a longer path"));
    let built = [(&first, "022"), (&second, "077")].map(|(world, umask)| {
        greeter(world);
        world.write("recipes/sdk.zip", zip(&["d/plain = p", "d/run* = r"]));
        let script = "{ umask; id -u; stat -c %a d d/* $PREFIX/lib $PREFIX/bin/app; } >$PREFIX/seen";
        world.recipe("top", format!("needs = 'app'\nsource.path = 'sdk.zip'\nbuild.script = '{script}'"));
        let ran = world.shell(&format!("umask {umask}; forge build top --json")).success();
        (world.read(".forge/top/seen"), ran.json()[0]["recipes"].clone())
    });
    assert_eq!(built[0], built[1]);
}

#[test]
fn a_machine_that_refuses_namespaces_says_so_and_gives_the_same_tree() {
    crate::needs_namespaces!();
    let refusing = "unshare -r bash -ec 'echo 0 >/proc/sys/user/max_user_namespaces; forge build app --json'";
    let ran = ["forge build app --json", "forge build app --json --no-sandbox", refusing].map(|command| {
        let world = World::new();
        greeter(&world);
        world.shell(command).success()
    });
    assert_eq!(ran.each_ref().map(|ran| ran.stderr.contains("without a sandbox")), [false, false, true]);
    assert_eq!([ran[1].identity(), ran[2].identity()], [ran[0].identity(), ran[0].identity()]);
}

#[test]
fn a_build_reaches_neither_loopback_nor_the_store() {
    crate::needs_namespaces!();
    let (world, server) = (World::new(), Server::files([("x", "x")]));
    let address = server.host().replace(':', "/");
    let script = format!("exec 3<>/dev/tcp/{address}; printf \"GET /x HTTP/1.1\\r\\n\\r\\n\" >&3; read -r <&3");
    world.recipe("caller", format!("build.script = '{script}'")).forge("build caller").failure().says("/dev/tcp");
    assert_eq!(server.requests(), 0);
    world.build("caller --no-sandbox");
    assert_eq!(server.requests(), 1);

    world.write("recipes/files/f", "stored").recipe("files", "source.path = 'files'");
    let script = format!(
        "for file in f $PREFIX/f $TOOLS/f '{}'/new; do chmod u+w $file || :; echo changed >$file || :; done",
        world.store.display()
    );
    let build = format!("build = {{ tools = 'files', script = \"{script}\" }}");
    world.recipe("writer", format!("needs = 'files'\noverrides = 'f'\nsource.path = 'files'\n{build}"));
    assert_eq!(bash(&world.build("writer"), "cat f"), "changed\n");
    world.forge("verify").success();
    assert!(!world.store.join("new").exists());
}

#[test]
fn tools_and_build_needs_are_there_for_the_build_only() {
    for isolation in ISOLATIONS {
        let world = World::new();
        let tool =
            "mkdir $PREFIX/bin; printf \"#!/bin/sh\\necho $PREFIX\" >$PREFIX/bin/where; chmod +x $PREFIX/bin/where";
        world.recipe("tool", format!("export.env.FROM_TOOL = '{{{{ prefix }}}}'\nbuild.script = '{tool}'"));
        world.recipe("headers", "build.script = 'echo h >$PREFIX/h'");
        let script = "test $(where) = $TOOLS -a $FROM_TOOL = $TOOLS -a ! -e $PREFIX/bin; cp $PREFIX/h $PREFIX/copy";
        world.recipe("app", format!("build = {{ tools = 'tool', needs = 'headers', script = '{script}' }}"));
        assert_eq!(bash(&world.build(&format!("app {isolation}")), "ls; cat copy"), "copy\nforge\nh\n");
    }
}

#[test]
fn a_need_s_file_may_be_changed_only_with_overrides() {
    for isolation in ISOLATIONS {
        let (world, build) = (World::new(), format!("build app {isolation}"));
        world.recipe("lib", "build.script = 'mkdir $PREFIX/etc; echo lib >$PREFIX/etc/f'");
        world.recipe("app", "needs = 'lib'\nbuild.script = 'rm $PREFIX/etc/f'");
        world.forge(&build).failure().says("removed `etc/f`");
        world.edit("recipes/app.toml", "rm", "echo app | tee $PREFIX/g >$PREFIX/f; mv -f $PREFIX/f");
        world.forge(&build).failure().says("changed `etc/f`").says("overrides = [\"etc/f\"]");
        world.edit("recipes/app.toml", "needs", "overrides = 'etc'\nneeds").forge(&build).success();
        assert_eq!(world.read(".forge/app/etc/f"), "app\n");
        assert_eq!(bash(&world.build(&format!("lib {isolation}")), "cat etc/f"), "lib\n");
    }
}

#[test]
fn a_test_runs_once_and_failing_or_editing_it_repeats_no_build() {
    let world = World::new();
    world.recipe("lib", "description = 'a'\nbuild.script = 'echo 1 >$PREFIX/v'\ntest.script = 'grep 2 $PREFIX/v'");
    assert_eq!(world.forge("build lib").failure().says("the test of `lib` failed").stdout, "");
    let ran = world.edit("recipes/lib.toml", "grep 2", "grep 1").forge("build lib").success();
    assert_eq!((ran.subjects("Building"), ran.subjects("Testing")), (vec![], vec!["lib"]));
    let ran = world.edit("recipes/lib.toml", "'a'", "'b' # c").forge("build lib").success();
    assert_eq!((ran.subjects("Building"), ran.subjects("Testing")), (vec![], vec![]));
}

#[test]
fn a_build_sees_only_the_variables_that_are_passed_and_those_are_in_its_key() {
    let mut world = World::new();
    world.recipe("lib", "build = { pass-env = 'IN', script = 'echo $IN ${OUT-unset} >$PREFIX/v' }");
    assert_eq!(bash(&world.set("IN", "1").set("OUT", "1").build("lib"), "cat v"), "1 unset\n");
    assert!(world.set("OUT", "2").forge("build lib -j 7").success().subjects("Building").is_empty());
    assert_eq!(bash(&world.set("IN", "2").build("lib"), "cat v"), "2 unset\n");
}

#[test]
fn independent_builds_run_at_once_and_share_the_jobs() {
    let world = World::new();
    let meet = world.beside("meet");
    bash(&world.project, "mkfifo ../meet");
    for (name, side) in [("a", ">"), ("b", "<")] {
        let script = format!("timeout 100 bash -c \": {side}{}\"; echo $JOBS >$PREFIX/{name}", meet.display());
        world.recipe(name, format!("build.script = '{script}'"));
    }
    world.recipe("top", "needs = ['a', 'b']\nbuild.script = 'echo $JOBS >$PREFIX/top'");
    assert_eq!(bash(&world.build("top -j 6 --no-sandbox"), "cat a b top"), "3\n3\n6\n");

    let alone = format!("build.script = 'mkdir {0}.lock; sleep 0.1; rmdir {0}.lock'", meet.display());
    world.recipe("a", &alone).recipe("b", &alone).recipe("c", &alone).forge("build a b c -j 1 --no-sandbox").success();
}

#[test]
fn check_lists_the_files_that_differ_and_keeps_the_first_result() {
    let world = World::new();
    world.recipe("lib", "build.script = 'echo 1 >$PREFIX/same'").forge("build lib --check").success().says("Checked");
    let first = world.edit("recipes/lib.toml", "same", "same; date +%s%N >$PREFIX/stamp").identity("lib");
    world.forge("build lib --check").failure().says("differs in 1 file:\n  stamp\n");
    assert_eq!(world.identity("lib"), first);
}

#[test]
fn a_failed_build_shows_the_end_of_its_log_and_leaves_the_prefix() {
    let world = World::new();
    world.recipe("lib", "build.script = 'echo 1 >$PREFIX/v'").build("lib");
    world.recipe("lib", "build.script = 'echo 2 >$PREFIX/v; seq -f line%g. 500; echo in $PREFIX >&2; exit 3'");
    let ran = world.forge("build lib").failure().says("line500.\n  | in $PREFIX\n");
    assert!(!ran.stderr.contains("line1.") && !ran.stderr.contains(['\x1b', '\r']));
    let path = ran.stderr.split("the whole log is at ").nth(1).unwrap().lines().next().unwrap();
    assert!(world.read(path).contains("line1.\n"));
    assert_eq!(world.forge("log lib").success().stdout, world.read(path));
    assert_eq!(world.read(".forge/lib/v"), "1\n");
}

#[test]
fn a_build_id_follows_the_relocated_bytes_unless_debug_information_has_it() {
    let world = World::new();
    let script = r#"for value in 1 2; do echo "int v = $value;" >$value.c; done
        link() { cc -shared -Wl,--build-id=sha1 -o $PREFIX/$1 "${@:2}"; }
        link one 1.c; link two 2.c; link debug -g 1.c
        for file in one debug; do readelf -n $PREFIX/$file | grep "Build ID" >$PREFIX/$file.linked; done"#;
    let prefix = world.recipe("lib", format!("build.script = '''{script}'''")).build("lib");
    let [one, two, debug] =
        ["one", "two", "debug"].map(|file| bash(&prefix, &format!("readelf -n {file} | grep 'Build ID'")));
    assert!(one != two && one != world.read(prefix.join("one.linked")));
    assert_eq!(debug, world.read(prefix.join("debug.linked")));
}
