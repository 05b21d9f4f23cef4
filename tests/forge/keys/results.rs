//! A result is exactly what the build did to `$PREFIX`. What cannot be recorded is refused.

use std::os::unix::fs::PermissionsExt;

use super::{read, with_and_without_sandbox};
use crate::world::{Ran, World};

with_and_without_sandbox!(
    a_file_that_a_build_need_also_has_is_not_lost,
    removing_a_need_s_file_is_refused_even_with_overrides,
    changing_the_executable_bit_of_a_need_s_file_takes_overrides,
    the_user_s_umask_and_ignored_signals_reach_no_build,
    a_write_to_a_tool_reaches_no_other_build,
    a_fifo_or_a_socket_is_refused,
    a_prefix_that_became_a_symlink_is_refused,
);

/// `lib` has the files `plain.txt` and `program.sh`.
fn world(keys: &str, script: &str) -> World {
    let world = World::new();
    world.shell("mkdir lib; echo 1 >lib/plain.txt; echo 2 >lib/program.sh; chmod +x lib/program.sh").success();
    world.recipe("lib", "source.path = '../lib'").recipe("app", format!("{keys}\nbuild.script = '''{script}'''"));
    world
}

/// By forge, after the script has passed.
#[track_caller]
fn assert_refused(ran: Ran, text: &str) {
    let ran = ran.failure().says(text);
    assert!(!ran.stderr.contains("exit status"), "{}", ran.stderr);
}

#[track_caller]
fn assert_is_installed_or_refused(world: &World, flags: &str) {
    let ran = world.forge(&format!("build app {flags}"));
    if ran.code != Some(0) {
        return assert_refused(ran, "plain.txt");
    }
    let prefix = world.project.join(".forge/app");
    assert_eq!(read(&prefix, "plain.txt"), "1");
    assert!(!prefix.join("program.sh").exists());
}

fn a_file_that_a_build_need_also_has_is_not_lost(flags: &str) {
    // With `-p`, even its mtime is that of the file that it replaces.
    for copy in ["cp -f", "cp -fp", "install -p -m 644"] {
        let world = world("source.path = '../lib'\nbuild.needs = 'lib'", &format!("{copy} plain.txt $PREFIX"));
        assert_is_installed_or_refused(&world, flags);
    }
}

#[test]
#[ignore = "needs cmake; run scripts/test"]
fn a_file_that_cmake_installs_and_a_build_need_also_has_is_not_lost() {
    for flags in ["", "--no-sandbox"] {
        let world = world("", "");
        world.recipe(
            "app",
            "source = [{ path = '../lib' }, { path = '../code' }]\nbuild = { needs = 'lib', cmake = {} }",
        );
        let project = "project(app NONE)\ninstall(FILES plain.txt DESTINATION .)";
        world.write("code/CMakeLists.txt", format!("cmake_minimum_required(VERSION 3.20)\n{project}"));
        assert_is_installed_or_refused(&world, flags);
    }
}

fn removing_a_need_s_file_is_refused_even_with_overrides(flags: &str) {
    for overrides in ["", "overrides = 'plain.txt'"] {
        let world = world(&format!("needs = 'lib'\n{overrides}"), "rm -f $PREFIX/plain.txt; touch $PREFIX/app");
        assert_refused(world.forge(&format!("build app {flags}")), "plain.txt");
    }
}

fn changing_the_executable_bit_of_a_need_s_file_takes_overrides(flags: &str) {
    for (change, file, is_executable) in [("+x", "plain.txt", true), ("-x", "program.sh", false)] {
        let world = world("needs = 'lib'", &format!("chmod {change} $PREFIX/{file}"));
        assert_refused(world.forge(&format!("build app {flags}")), file);

        world.edit("recipes/app.toml", "needs", &format!("overrides = '{file}'\nneeds"));
        let mode = |name: &str| {
            fs_err::metadata(world.build(&format!("{name} {flags}")).join(file)).unwrap().permissions().mode()
        };
        assert_eq!(["app", "lib"].map(|name| mode(name) & 0o100 != 0), [is_executable, !is_executable]);
    }
}

fn a_fifo_or_a_socket_is_refused(flags: &str) {
    let socket = "perl -MSocket -e 'socket(S, AF_UNIX, SOCK_STREAM, 0); bind(S, pack_sockaddr_un(shift)) or die $!'";
    // Needs bring an overlay.
    for needs in ["", "needs = 'lib'"] {
        for make in ["mkfifo", socket] {
            let world = world(needs, &format!("cd $PREFIX; touch app; mkdir run; {make} run/special"));
            assert_refused(world.forge(&format!("build app {flags}")), "run/special");
        }
    }
}

fn a_prefix_that_became_a_symlink_is_refused(flags: &str) {
    for target in ["$BUILD", "nowhere"] {
        let world = world("", &format!("touch $BUILD/app; rmdir $PREFIX; ln -s {target} $PREFIX"));
        assert_refused(world.forge(&format!("build app {flags}")), "link");
    }
}

fn the_user_s_umask_and_ignored_signals_reach_no_build(flags: &str) {
    let look = "{ stat -c %a $SRC $BUILD $PREFIX $TMPDIR $TOOLS; trap; } >$PREFIX/seen";
    for needs in ["", "needs = 'lib'"] {
        let world = world(needs, look);
        world.shell(&format!("umask 077; trap '' HUP INT; forge build app {flags}")).success();
        assert_eq!(read(&world.project.join(".forge/app"), "seen"), ["755"; 5].join("\n"));
    }
}

fn a_write_to_a_tool_reaches_no_other_build(flags: &str) {
    let write = "(chmod u+w $TOOLS/plain.txt; echo 2 >>$TOOLS/plain.txt) || true; touch $PREFIX/app";
    let world = world("build.tools = 'lib'", write);
    world.recipe("next", "needs = 'app'\nbuild = { tools = 'lib', script = 'cp $TOOLS/plain.txt $PREFIX/seen' }");
    assert_eq!(read(&world.build(&format!("next {flags}")), "seen"), "1");
}
