//! ccache knows the headers that a compile read, and not those that it looked for in vain.

use super::read;
use crate::world::World;

/// `shadowed` includes a header that the system has too, `probed` asks for one, and `apart` has no
/// use for either. Each installs the word that it was compiled with.
fn world() -> World {
    let world = World::new();
    let main = "#ifndef WORD\n#define WORD \"old\"\n#endif\nint puts(const char*);\nint main(void) { puts(WORD); }\n";
    world.write("code/shadowed.c", format!("#include <elf.h>\n{main}"));
    world.write("code/probed.c", format!("#if __has_include(<extra.h>)\n#include <extra.h>\n#endif\n{main}"));
    world.write("code/apart.c", main).write("code/include/unused.h", "");
    let script = "for name in shadowed probed apart; do\n\
                  cc -Iinclude -c $name.c; cc $name.o -o $name; ./$name >$PREFIX/$name\ndone";
    world.recipe("app", format!("source.path = '../code'\n[build]\nccache = true\nscript = '''\n{script}'''\n"));
    world
}

fn write_headers(world: &World, directory: &str) {
    for name in ["elf.h", "extra.h"] {
        world.write(format!("{directory}/include/{name}"), "#define WORD \"new\"\n");
    }
}

fn assert_new_headers_are_used(add_headers: impl Fn(&World)) {
    for flags in ["", "--no-sandbox"] {
        let (world, build) = (world(), format!("build app {flags}"));
        let words = || ["shadowed", "probed", "apart"].map(|name| read(&world.project.join(".forge/app"), name));
        world.forge(&build).success().says("0 hits, 3 misses");
        assert_eq!(words(), ["old", "old", "old"]);
        add_headers(&world);
        let ran = world.forge(&build).success();
        assert_eq!(words(), ["new", "new", "old"], "{flags}");
        ran.says("1 hit, 2 misses");
    }
}

#[test]
#[ignore = "needs ccache; run scripts/test"]
fn a_new_need_s_headers_are_used() {
    assert_new_headers_are_used(|world| {
        write_headers(world, "sdk");
        world.recipe("sdk", "source.path = '../sdk'").edit("recipes/app.toml", "[build]", "needs = 'sdk'\n[build]");
    });
}

#[test]
#[ignore = "needs ccache; run scripts/test"]
fn new_headers_in_the_sources_are_used() {
    assert_new_headers_are_used(|world| write_headers(world, "code"));
}

#[test]
#[ignore = "needs ccache; run scripts/test"]
fn new_headers_that_the_script_writes_are_used() {
    assert_new_headers_are_used(|world| {
        let write = "echo '#define WORD \"new\"' | tee include/elf.h >include/extra.h";
        world.edit("recipes/app.toml", "for name", &format!("{write}\nfor name"));
    });
}
