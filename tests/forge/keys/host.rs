//! What a host build's key knows of the machine.

use super::{Cache, installation, read, use_store, write_program};
use crate::support::material::bash;
use crate::world::World;

/// `bin/gcc`, which `wrap` makes and which never changes, runs `real/gcc`.
fn assert_new_compiler_rebuilds(wrap: impl Fn(&std::path::Path)) {
    let mut world = World::new();
    let usr = installation(&mut world);
    wrap(&usr);
    world.recipe("app", "build.script = 'gcc --version >$PREFIX/compiler'");
    for banner in ["gcc (Test) 12.1.0", "gcc (Test) 13.1.0"] {
        write_program(&usr.join("real/gcc"), &format!("echo '{banner}'"));
        assert_eq!(read(&world.build("app"), "compiler"), banner);
        assert!(world.forge("build app").success().subjects("Building").is_empty());
    }
}

#[test]
fn a_new_compiler_behind_a_script_rebuilds() {
    assert_new_compiler_rebuilds(|usr| {
        write_program(&usr.join("bin/gcc"), &format!("exec {:?} \"$@\"", usr.join("real/gcc")));
    });
}

#[test]
fn a_new_compiler_behind_a_compiled_wrapper_rebuilds() {
    assert_new_compiler_rebuilds(|usr| {
        let main = format!("int main(int n, char** args) {{ return execv({:?}, args); }}", usr.join("real/gcc"));
        bash(usr, &format!("cc -include unistd.h -x c -o bin/gcc - <<<'{main}'"));
    });
}

#[test]
fn a_new_host_id_does_not_relabel_what_the_store_has() {
    let mut world = World::new();
    Cache::new(&mut world);
    let header = installation(&mut world).join("include/system.h");
    world.recipe("app", format!("build.script = 'cat {header:?} >$PREFIX/header'"));
    for image in ["image-1", "image-2"] {
        world.set("FORGE_HOST_ID", image).write(&header, image).build("app --push");
    }

    use_store(&mut world, "empty");
    assert_eq!(read(&world.build("app"), "header"), "image-2");
}

#[test]
fn a_compiler_that_is_replaced_during_the_run_gives_no_result() {
    let mut world = World::new();
    let usr = installation(&mut world);
    write_program(&usr.join("bin/gcc"), "echo 'gcc (Test) 12.1.0'");
    write_program(&usr.join("newer"), "echo 'gcc (Test) 13.1.0'");
    world.recipe(
        "app",
        format!("build.script = 'cd {usr:?}; test ! -e newer || mv newer bin/gcc; gcc >$PREFIX/compiler'"),
    );
    world.forge("build app --no-sandbox").failure().says("this machine's gcc changed");

    write_program(&usr.join("bin/gcc"), "echo 'gcc (Test) 12.1.0'");
    assert_eq!(read(&world.build("app --no-sandbox"), "compiler"), "gcc (Test) 12.1.0");
}
