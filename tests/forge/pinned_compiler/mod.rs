//! Builds with a recipe that is a compiler. These tests take one that compiles nothing, and `gcc.rs` the real one.

mod gcc;

use std::net::TcpListener;
use std::path::Path;

use crate::support::material::bash;
use crate::world::{Ran, World};

const KIT: &str =
    "source.path = 'kit'\nexport.compiler = { bin = 'kit/bin', sysroot = 'kit/root', runtime = 'kit-runtime' }";

/// A project with the compiler `kit`, and `app`, which it builds by `script`.
fn world_with(script: &str) -> World {
    let world = World::new();
    world.recipe("kit", KIT).recipe("kit-runtime", "source.path = 'runtime'").write("recipes/runtime/lib/runtime", "");
    world.write("recipes/kit/kit/bin/cc", "#!/bin/sh\necho pinned\n").write("recipes/kit/kit/root/lib/libm.so", "");
    world.shell("cd recipes/kit/kit/bin; chmod +x cc; ln -s cc c++").success();
    world.recipe("app", format!("[build]\ntools = 'kit'\nscript = '''\n{script}'''"));
    world
}

/// Gives the compiler a C library that says it is this release of glibc.
fn set_glibc(world: &World, version: &str) {
    world.write("versions", format!("GLIBC_{version} {{ global: *; }};"));
    world
        .shell("cc -shared -xc /dev/null -Wl,--version-script=versions -o recipes/kit/kit/root/lib/libc.so.6")
        .success();
}

fn read(path: impl AsRef<Path>) -> String {
    fs_err::read_to_string(path.as_ref()).unwrap()
}

/// Another machine, whose own compilers are others.
fn with_other_compilers(first: &World) -> World {
    let mut other = first.second_machine("other");
    let script = r#"mkdir other-bin; cd other-bin; printf '#!/bin/sh\necho cc 99.1\n' >cc; chmod +x cc
        for name in c++ gcc g++ ld as; do ln -s cc $name; done"#;
    bash(other.project.parent().unwrap(), script);
    other.set("PATH", format!("{}:/usr/bin:/bin", other.beside("other-bin").display()));
    other
}

fn share_a_cache(machines: [&mut World; 2]) {
    let (key, cache) = (machines[0].forge("key new --json").success().json(), machines[0].beside("cache"));
    for machine in machines {
        machine.set("FORGE_CACHE", &cache).set("FORGE_SIGNING_KEY", key["secret"].as_str().unwrap());
    }
}

/// Whether this Linux has at least that version of Landlock.
fn has_landlock(version: i64) -> bool {
    // SAFETY: with this flag, the call reads no memory.
    let has = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, 1u32) } >= version;
    if !has {
        eprintln!("CANNOT RUN {}: it needs Landlock {version}", std::thread::current().name().unwrap_or_default());
    }
    has
}

/// Runs forge where user namespaces are refused. Each has a limit of its own, so the machine's stays.
fn without_namespaces(world: &World, command: &str) -> Ran {
    world.shell(&format!("unshare -Ur sh -ec 'echo 0 >/proc/sys/user/max_user_namespaces; forge {command}'"))
}

#[test]
fn machines_with_other_compilers_and_ids_share_a_build_and_its_test() {
    let mut first = world_with("$CC >$PREFIX/out");
    first.edit("recipes/app.toml", "[build]", "test.script = 'test $(c++) = pinned'\n[build]");
    first.recipe("plain", "build.script = 'touch $PREFIX/out'");
    let mut second = with_other_compilers(&first);
    share_a_cache([&mut first, &mut second]);
    second.set("FORGE_HOST_ID", "another");
    assert_ne!(first.identity("plain")[0], second.identity("plain")[0]);

    let built = first.forge("build app --push --json").success();
    let restored = second.forge("build app --json").success();
    assert_eq!(built.identity(), restored.identity());
    assert!(restored.subjects("Building").is_empty() && restored.subjects("Testing").is_empty(), "{restored:?}");
    assert_eq!(second.read(".forge/app/out"), "pinned\n");
}

#[test]
fn what_leads_to_the_machines_programs_binds_the_build_to_it_again() {
    let mut first = world_with("touch $PREFIX/out");
    first.edit("recipes/app.toml", "[build]", "[build]\npass-env = ['CXX', 'FLAVOUR']");
    first.recipe("plain", "build.script = 'touch $PREFIX/plain'");
    first.recipe("mixed", "needs = 'plain'\n[build]\ntools = 'kit'\nscript = 'touch $PREFIX/out'");
    let mut second = with_other_compilers(&first);
    assert_ne!(first.identity("mixed")[0], second.identity("mixed")[0]);
    for (variable, is_shared) in [("FLAVOUR", true), ("CXX", false)] {
        let [one, other] = [&mut first, &mut second].map(|world| world.set(variable, "g++").identity("app"));
        assert_eq!(one == other, is_shared, "{variable}");
    }
}

#[test]
fn a_compiler_serves_as_a_tool_a_need_or_a_base_and_brings_its_runtime() {
    let world = world_with("");
    let script = "script = 'cc >$PREFIX/out; type -P perl ld gcc git >>$PREFIX/out || true'";
    let ways = [
        ("[build]\ntools = 'kit'", ""),
        ("[build]\nneeds = 'kit'", ""),
        ("needs = 'kit'\n[build]", ""),
        ("[build]\nbase = 'kit'", ""),
        ("[build]", "--base kit"),
    ];
    for (start, flags) in ways {
        world.recipe("app", format!("{start}\n{script}"));
        let prefix = world.build(&format!("app {flags}"));
        assert_eq!(read(prefix.join("out")), "pinned\n", "{start}");
        assert!(prefix.join("lib/runtime").exists());
        assert_eq!(prefix.join("kit").exists(), start.starts_with("needs"));
    }
    world.forge("build app --base kit-runtime").failure().says("is not a base");
}

#[test]
fn a_changed_declaration_builds_again_and_a_wrong_one_is_named() {
    let world = world_with("cc >$PREFIX/out");
    world.shell("cd recipes/kit/kit; cp -a bin new; sed -i s/pinned/new/ new/cc").success();
    let before = world.identity("app");
    world.edit("recipes/kit.toml", "kit/bin", "kit/new");
    assert_ne!(world.identity("app")[0], before[0]);
    assert_eq!(world.read(".forge/app/out"), "new\n");
    world.edit("recipes/kit.toml", "kit/new", "/usr/bin");
    world.forge("build app").failure().says("`kit` exports a compiler, and has no `/usr/bin/cc`");
}

#[test]
fn a_build_can_neither_run_nor_read_the_machines_compiler_and_headers() {
    if !has_landlock(2) {
        return;
    }
    let script = "for try in '/usr/bin/cc --version' 'cat /usr/include/stdio.h' 'head -c1 /usr/bin/sed'; do
          $try >/dev/null && echo yes || echo no
        done >out
        mv out $PREFIX";
    for flag in ["", "--no-sandbox"] {
        let world = world_with(script);
        assert_eq!(read(world.build(&format!("app {flag}")).join("out")), "no\nno\nyes\n");
        world.edit("recipes/app.toml", "tools = 'kit'", "");
        assert_eq!(read(world.build(&format!("app {flag}")).join("out")), "yes\nyes\nyes\n");
    }
    world_with("perl -e1").forge("build app").failure().says("`perl` was not found; with a pinned compiler");
}

#[test]
fn a_build_with_no_sandbox_opens_no_connection() {
    if !has_landlock(4) {
        return;
    }
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let world = world_with(&format!(": </dev/tcp/127.0.0.1/{}", server.local_addr().unwrap().port()));
    world.forge("build app --no-sandbox").failure().says("Permission denied");
    world.edit("recipes/app.toml", "tools = 'kit'", "").build("app --no-sandbox");
}

#[test]
fn a_build_that_does_without_a_missing_utility_fails() {
    crate::needs_namespaces!();
    let world = world_with("cmp /dev/null /dev/null || true; touch $PREFIX/out");
    let lacking = "unshare -Urm sh -ec 'mount --bind /dev/null /usr/bin/cmp; forge build app --no-sandbox'";
    world.shell(lacking).failure().says("`app` ran `cmp`, which this machine lacks");
    world.build("app");
}

#[test]
fn libraries_in_the_declared_sysroot_need_not_load() {
    let world = world_with("true");
    let libraries =
        "cc -shared -xc /dev/null -o libb.so; cc -shared -xc /dev/null -L. -Wl,--no-as-needed -lb -o liba.so";
    world.shell(&format!("cd recipes/kit/kit/root/lib; {libraries}")).success();
    world.forge("inspect kit --strict").success();
    world.recipe("kit", "source.path = 'kit'").forge("inspect kit --strict").failure();
}

#[test]
fn the_paths_of_utilities_and_of_the_sysroot_do_not_stay_in_a_result() {
    let script = r#"cd $PREFIX
        printf '#!%s\necho Hi | %s H h\n' "$(type -P bash)" "$(type -P tr)" >script; chmod +x script
        printf '\0%s' "$(type -P sed)" >binary
        ln -s "$(type -P env)" link
        echo "Libs: $TOOLS/kit/root/lib/libm.so" >app.pc"#;
    for flag in ["", "--no-sandbox"] {
        let world = world_with(script);
        let prefix = world.build(&format!("app {flag}"));
        assert_eq!(read(prefix.join("script")), "#!/bin/bash\necho Hi | /usr/bin/tr H h\n");
        assert_eq!(read(prefix.join("binary")).trim_start_matches(['\0', '/']), "bin/sed");
        assert_eq!(fs_err::read_link(prefix.join("link")).unwrap(), Path::new("/usr/bin/env"));
        assert_eq!(read(prefix.join("app.pc")), "Libs: -lm\n");
    }
}

#[test]
fn a_binary_that_needs_a_newer_glibc_than_the_compilers_is_refused() {
    let world = world_with("cp /bin/sh $PREFIX/shell");
    set_glibc(&world, "2.3");
    world.forge("build app").failure().says("made `shell`, which needs glibc 2.").says("that compiler has 2.3");
    world.edit("recipes/app.toml", "[build]", "[build]\nforeign = 'shell'").build("app");
}

#[test]
fn a_machine_with_an_older_glibc_than_the_compilers_is_refused() {
    let world = world_with("touch $PREFIX/out");
    set_glibc(&world, "9.9");
    world.forge("build app").failure().says("`app` is compiled for glibc 9.9, and this machine has 2.");
}
