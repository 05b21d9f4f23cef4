//! A build meets what it would on an ordinary machine: modes, first lines, caches, and nothing above it.

use crate::support::material::bash;
use crate::world::World;

const ISOLATIONS: [&str; 2] = ["", "--no-sandbox"];

fn script(text: &str) -> String {
    format!("\nbuild.script = '''\n{text}\n'''")
}

/// Whether Linux is at least this version.
fn linux_from(version: [u32; 2]) -> bool {
    let release = fs_err::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let numbers = release.split(|c: char| !c.is_ascii_digit()).take(2).map(|number| number.parse().unwrap());
    numbers.collect::<Vec<u32>>()[..] >= version[..]
}

#[test]
fn files_of_needs_and_tools_have_ordinary_modes_and_writing_to_them_spares_the_store() {
    for isolation in ISOLATIONS {
        let world = World::new().unprivileged();
        let files = "cd $PREFIX; mkdir bin; echo one >small; seq 900000 >large; cp large bin/run; chmod +x bin/run";
        world.recipe("sdk", script(files));
        let copy = r#"for top in $PREFIX $TOOLS; do
              (cd $top; stat -c '%a %Y' small large bin/run)
              rm -f small large; cp $top/{small,large} .; echo two | tee -a small >>large; tail -qn2 small large
              for file in $top/{small,large}; do chmod u+w $file && echo changed >>$file || :; done
            done >$PREFIX/seen"#;
        world.recipe(
            "app",
            "needs = 'sdk'\noverrides = ['small', 'large']\nbuild.tools = 'sdk'".to_owned() + &script(copy),
        );
        let prefix = world.build(&format!("app {isolation}"));
        let once = "644 315619200\n644 315619200\n755 315619200\none\ntwo\n900000\ntwo\n";
        assert_eq!(world.read(prefix.join("seen")), once.repeat(2));
        assert_eq!(bash(&prefix, "tail -n2 large"), "900000\nchanged\n");
        world.forge("verify").success();
        assert_eq!(bash(&world.store, "find files -type f -perm /222"), "");
    }
}

#[test]
fn a_large_need_is_not_copied_and_reads_the_same_at_any_depth() {
    crate::needs_namespaces!();
    if !linux_from([6, 16]) {
        return eprintln!("CANNOT RUN: before Linux 6.16, needs are copied");
    }
    let world = World::new();
    let files = "cd $PREFIX; deep=$(printf 'a, b:%0200d/' 1 2); mkdir -p \"$deep\"; seq 900000 >\"$deep/f\"; ln -s \"$deep/f\" link; touch empty";
    world.recipe("sdk", script(files));
    let read = "seq 900000 | cmp - $PREFIX/link; cat $PREFIX/empty; grep -c ' /forge/prefix.*datadir\\| /forge/prefix.*::' /proc/mounts >$PREFIX/seen";
    world.recipe("app", "needs = 'sdk'".to_owned() + &script(read));
    assert_eq!(world.read(world.build("app").join("seen")), "1\n");
}

#[test]
fn a_first_line_that_names_the_prefix_works_in_the_build_and_after_a_move() {
    for isolation in ISOLATIONS {
        let world = World::named("it's a place").unprivileged();
        let interpreter = r#"mkdir $PREFIX/bin; cc -xc - -o $PREFIX/bin/show <<END
#include <stdio.h>
#include <string.h>
int main(int n, char **words) { while (*++words) printf("[%s]", strrchr(*words, '/') ?: *words); puts(""); }
END"#;
        let scripts = r##"cd $PREFIX/bin
            echo "#!$PREFIX/bin/show" >plain; echo "#! $PREFIX/bin/show -w  x " >spaced; chmod +x plain spaced
            { ./plain 'a b'; spaced c; } >../seen"##;
        world.recipe("show", script(interpreter)).recipe("app", "needs = 'show'".to_owned() + &script(scripts));
        world.build(&format!("app {isolation}"));
        let expected = "[/plain][a b]\n[-w  x][/spaced][c]\n";
        assert_eq!(world.read(".forge/app/seen"), expected);
        assert_eq!(
            world.shell("mv .forge/app moved; moved/bin/plain 'a b'; moved/bin/spaced c").success().stdout,
            expected
        );
    }
}

#[test]
#[ignore = "needs perl, make and user namespaces; run scripts/test"]
fn make_and_perl_start_a_script_for_the_prefix_s_perl() {
    if !linux_from([6, 7]) {
        return eprintln!("CANNOT RUN: before Linux 6.7, only bash starts such a script");
    }
    let world = World::new();
    world.recipe("perl", script("install -D /usr/bin/perl $PREFIX/bin/perl"));
    let scripts = r##"printf '#!%s -l\nprint "direct"\n' $PREFIX/bin/perl >direct
        printf '#!/usr/bin/env %s\nprint "by env"\n' $PREFIX/bin/perl >by-env; chmod +x direct by-env
        printf 'all:\n\t@./direct\n\t@perl -e "system q(./by-env)"' | make -f - >$PREFIX/seen"##;
    world.recipe("app", "needs = 'perl'".to_owned() + &script(scripts)).build("app");
    assert_eq!(world.read(".forge/app/seen"), "direct\nby env");
}

#[test]
#[ignore = "needs python3; run scripts/test"]
fn bytecode_of_a_need_s_modules_is_no_part_of_a_result() {
    for isolation in ISOLATIONS {
        let world = World::new();
        let module = |name: &str, then: &str| {
            script(&format!("mkdir -p $PREFIX/py; cd $PREFIX/py; echo 'N = 1' >{name}.py; {then}"))
        };
        world.recipe("compiled", module("compiled", "python3 -c 'import compiled'"));
        world.recipe("plain", module("plain", "")).recipe("passing", module("passing", ""));
        let app = module("own", "python3 -c 'import compiled, plain, passing, own'");
        world.recipe("app", "needs = ['compiled', 'plain']\nbuild.needs = 'passing'".to_owned() + &app);
        let ran = world.forge(&format!("build app {isolation}")).success();
        assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
        assert_eq!(bash(&world.project, "ls .forge/app/py/__pycache__ | cut -d. -f1"), "compiled\nown\n");
    }
}

#[test]
fn indexes_may_be_extended_or_removed_and_never_clash() {
    for isolation in ISOLATIONS {
        let world = World::new();
        let extend = |name: &str| {
            let paths = "share/info/dir lib/perl5/perllocal.pod share/glib-2.0/schemas/gschemas.compiled";
            script(&format!("cd $PREFIX; for index in {paths}; do mkdir -p ${{index%/*}}; echo {name} >>$index; done"))
        };
        world.recipe("a", extend("a")).recipe("b", "needs = 'a'".to_owned() + &extend("b")).recipe("c", extend("c"));
        world.recipe("tidy", "needs = 'b'".to_owned() + &script("rm $PREFIX/share/info/dir; touch $PREFIX/done"));
        let indexes = |name: &str| bash(&world.project.join(".forge").join(name), "find lib share -type f | xargs cat");
        let ran = world.forge(&format!("build tidy {isolation}")).success();
        assert_eq!((indexes("tidy"), ran.stderr.contains("warning")), ("a\nb\n".repeat(3), false));

        let ran = world.recipe("both", "needs = ['c', 'b']").forge(&format!("build both {isolation}")).success();
        ran.says("`b`, `c` each wrote the index `share/glib-2.0/schemas/gschemas.compiled`")
            .says("glib-compile-schemas");
        assert_eq!(indexes("both"), "a\nb\n");
        world.recipe("both", "needs = ['c', 'b']".to_owned() + &extend("both"));
        assert!(!world.forge(&format!("build both {isolation}")).success().stderr.contains("warning"));
    }
}

/// The store is in the project, as CI systems that cache only the checkout have it.
fn with_store_inside() -> World {
    let mut world = World::new();
    world.set("FORGE_STORE", world.project.join("store"));
    world
}

#[test]
fn with_no_sandbox_git_finds_a_build_s_own_repository_and_none_above_it() {
    let world = with_store_inside();
    let tag = |name: &str| {
        format!("git init -q; git -c user.name=a -c user.email=a@b commit -qm a --allow-empty; git tag {name}")
    };
    let ask = "for place in $SRC $BUILD $PREFIX $HOME $SRC/..; do git -C $place describe --tags || echo none; done";
    world.shell(&tag("outer")).success();
    world.recipe(
        "app",
        script(&format!("exec >$PREFIX/seen; {ask}; {}; mkdir d; git -C d describe --tags", tag("own"))),
    );
    assert_eq!(world.read(world.build("app --no-sandbox").join("seen")), "none\n".repeat(5) + "own\n");
}

#[test]
fn with_no_sandbox_cargo_finds_no_workspace_above_and_settings_that_it_will_find_are_named() {
    let world = with_store_inside();
    world.write("Cargo.toml", "[workspace]").write(".editorconfig", "[*]\nindent_size = 3");
    world.write("app/Cargo.toml", "[package]\nname = 'app'\nversion = '1.0.0'").write("app/src/lib.rs", "");
    let ask =
        format!("'{}' locate-project --workspace --offline >$PREFIX/top; cp ../.editorconfig $PREFIX", env!("CARGO"));
    world.recipe("app", "source.path = '../app'".to_owned() + &script(&ask));
    world.write(".cargo/config.toml", "").forge("build app --no-sandbox").success().says(".cargo/config.toml above it");
    assert!(world.read(".forge/app/top").contains("/src/Cargo.toml"));
    assert_eq!(world.read(".forge/app/.editorconfig"), "root = true\n");
}

#[test]
fn a_tool_that_brings_no_program_is_reported() {
    let world = World::new();
    world.recipe("helper", script("install -D /bin/true $PREFIX/bin/helper"));
    world.recipe("app", "build.tools = 'tool'".to_owned() + &script("touch $PREFIX/done"));
    let warning = "the tool `tool` of `app` brings no program";
    let hidden = script("install -D /bin/true $PREFIX/deep/run");
    world
        .recipe("tool", "needs = 'helper'".to_owned() + &hidden)
        .forge("build app")
        .success()
        .says(warning)
        .says("`deep/run`");
    world.recipe("tool", script("install -Dm644 /bin/true $PREFIX/bin/run")).forge("build app").success().says(warning);
    for serving in [
        "needs = 'helper'".to_owned(),
        "export.prepend.PATH = ['deep']".to_owned() + &hidden,
        "export.env.RUN = '{{ prefix }}/deep/run'".to_owned() + &hidden,
        script("install -D /bin/true $PREFIX/deep/run; ln -s deep $PREFIX/bin"),
    ] {
        let ran = world.recipe("tool", &serving).forge("build app").success().says("Building app");
        assert!(!ran.stderr.contains(warning), "{serving}");
    }
}
