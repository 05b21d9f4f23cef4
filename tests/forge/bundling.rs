use crate::support::material::bash;
use crate::world::World;

/// A program, a library that it links to, a plug-in whose name that computes, and a library that nothing uses.
fn world() -> World {
    let world = World::new();
    world.recipe(
        "engine",
        r#"
        bundle.loaded = "lib/libplugin.so"
        build.script = '''
        mkdir -p "$PREFIX"/{lib,include}; cd "$PREFIX"; echo terms >LICENSE; echo 'int ask(void);' >include/engine.h
        library() { cc -shared -fPIC -xc - -Wl,-soname,"$1" -o "lib/$2" $LDFLAGS "${@:3}"; }
        echo 'int deep(void) { return 42; }' | library libdeep.so libdeep.so
        echo 'int unused;' | library libunused.so libunused.so
        echo 'int deep(void); int answer(void) { return deep(); }' | library libplugin.so libplugin.so -ldeep
        library libengine.so.1 libengine.so.1.0 -ldl <<C
        #include <dlfcn.h>
        int ask(void) { char name[] = "libplugin_so"; name[9] = 46; void *plugin = dlopen(name, RTLD_NOW); return plugin ? ((int (*)(void))dlsym(plugin, "answer"))() : -1; }
        C
        ln -s libengine.so.1.0 lib/libengine.so.1; ln -s libengine.so.1 lib/libengine.so
        '''"#
            .replace("\n        ", "\n"),
    );
    world.write(
        "recipes/app/main.c",
        "#include <engine.h>\n#include <stdio.h>\nint main(void) { printf(\"%d\\n\", ask()); }",
    );
    world.recipe(
        "app",
        r#"
        needs = ["engine"]
        source = { path = "app" }
        bundle.files = "app.cfg"
        build.script = 'mkdir "$PREFIX/bin"; cc main.c -o "$PREFIX/bin/app" $LDFLAGS -lengine; echo x >"$PREFIX/app.cfg"'"#,
    );
    world
}

fn files(world: &World, arguments: &str) -> Vec<String> {
    serde_json::from_value(world.forge(&format!("bundle app --json {arguments}")).success().json()["files"].take())
        .unwrap()
}

#[test]
fn a_bundle_holds_what_its_program_loads_and_runs_anywhere() {
    let world = world();
    let expected = [
        "app.cfg",
        "bin/app",
        "lib/libdeep.so",
        "lib/libengine.so.1.0",
        "lib/libplugin.so",
        "share/licenses/engine/LICENSE",
    ];
    assert_eq!(files(&world, "--output release"), expected);
    assert!(!files(&world, "--exclude 'lib/libplugin*'").contains(&"lib/libdeep.so".to_owned()));
    let script = "rm -rf .forge ../store; mv release '../else where'; env -i '../else where/bin/app'";
    assert_eq!(bash(&world.project, script), "42\n");
}

#[test]
fn two_machines_make_the_same_archive_and_it_runs() {
    let first = world();
    let second = first.second_machine("other");
    for name in ["app-1.tar.gz", "app-1.tar.zst", "app-1.zip"] {
        let [a, b] = [&first, &second].map(|world| {
            world.forge(&format!("bundle app -o {name}")).success();
            fs_err::read(world.project.join(name)).unwrap()
        });
        assert!(a == b, "{name} differs");
        first.recipe("unpacked", format!("source = {{ path = '../{name}', subdir = 'app-1' }}"));
        assert_eq!(first.forge("run unpacked -- app").success().stdout, "42\n");
    }
    assert_eq!(bash(&first.project, "tar -xf app-1.tar.gz; env -i app-1/bin/app"), "42\n");
}

#[test]
fn a_bundle_replaces_only_another_and_names_what_it_cannot_find() {
    let world = world();
    world.write("mine/notes.txt", "keep");
    for output in ["mine", ".forge/app"] {
        world.forge(&format!("bundle app -o {output}")).failure().says("is not a bundle that forge made");
    }
    assert_eq!(world.read("mine/notes.txt"), "keep");
    world.forge("bundle app -o shipped").success();
    world.forge("build app --prefix shipped").failure().says("is not a prefix that forge made");
    world.forge("bundle app --exclude '*'").failure().says("would have no file");
    world.forge("bundle app --file 'share/*.cfg'").failure().says("`share/*.cfg` matches nothing");
    world.forge("bundle engine").failure().says("has no `bin/engine`");
}
