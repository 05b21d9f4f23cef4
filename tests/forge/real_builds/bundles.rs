//! Bundles are whole: they have what their libraries open by name, and each recipe's licence.

use serde_json::json;

use crate::support::material::{CUDNN_WHEELS, bash, cudnn_wheels};
use crate::world::World;

/// A front that opens its siblings in the ways that vendors' libraries do, beside some that it must not bring.
const NET: &str = r#"build.script = '''
mkdir -p "$PREFIX/lib/stubs"; cd "$PREFIX/lib"
library() { echo "int part(void) { return $2; }" | cc -shared -fPIC -xc - -o "$1" -Wl,-soname,"${1##*/}" "${@:3}"; }
library libnet_exact.so.9 1; library libnet_exact.so.8 0; library libnet_exact.so.90 0
library libgraph.so.9 20; library libother.so 0; library libcuda.so.1 0; library stubs/libgraph.so.9 0
library libdeep.so 0; library libengine_gpu.so.9.1 300 $LDFLAGS -Wl,--no-as-needed -ldeep
ln -s libengine_gpu.so.9.1 libengine_gpu.so.9
cc -shared -fPIC -xc - -o libnet.so $LDFLAGS -ldl <<'C'
#include <dlfcn.h>
#include <stdio.h>
static int call(const char *format, const char *word) {
    char name[99];
    snprintf(name, sizeof name, format, word, 9);
    void *library = dlopen(name, RTLD_NOW);
    return library ? ((int (*)(void))dlsym(library, "part"))() : 0;
}
int sum(void) {
    call("lib%s.so", "absent"), call("%s", "libcuda.so.1");
    return call("%s", "libnet_exact.so.9") + call("%s.%d", "libgraph.so") + call("libengine_%s.so.%d", "gpu");
}
C
'''"#;

fn app(world: &World, recipe: &str, flags: &str) {
    let script = format!("mkdir -p $PREFIX/bin; ${{CC:-cc}} main.c -o $PREFIX/bin/app $LDFLAGS {flags}");
    world.recipe("app", format!("{recipe}\nsource.path = 'app'\nbuild.script = '{script}'"));
    world.write(
        "recipes/app/main.c",
        "#include <stdio.h>\nint sum(void);\nint main(void) { printf(\"%d\\n\", sum()); }",
    );
}

#[test]
fn a_bundle_takes_the_libraries_that_its_binaries_name_and_no_others() {
    let world = World::new();
    app(world.recipe("net", NET), "needs = 'net'", "-lnet");
    let ran = world.forge("bundle app --json -o release").success();
    let ran = ran.says("its binaries name them: libengine_gpu.so.9, libgraph.so.9, libnet_exact.so.9");
    let libraries = ["deep.so", "engine_gpu.so.9.1", "graph.so.9", "net.so", "net_exact.so.9"];
    let files = [&["bin/app".to_owned()][..], &libraries.map(|name| format!("lib/lib{name}"))].concat();
    assert_eq!(ran.json()["files"], json!(files));
    assert_eq!(ran.json()["named"]["lib/libgraph.so.9"], "lib/libnet.so");

    world.forge("bundle app -o less --exclude 'lib/libengine*'").success();
    let script = "rm -rf .forge ../store; mv release moved; env -i moved/bin/app; env -i less/bin/app";
    assert_eq!(bash(&world.project, script), "321\n21\n");
}

#[test]
fn a_bundle_keeps_a_directory_that_a_run_path_passes_through() {
    let world = World::new();
    // A relocatable `.pc` file gives such a path.
    let script = "mkdir -p $PREFIX/{bin,lib/pkgconfig}; touch $PREFIX/lib/pkgconfig/x.pc
        cc -shared -xc /dev/null -o $PREFIX/lib/libx.so
        cc -xc - -o $PREFIX/bin/app -Wl,--no-as-needed,-rpath,$PREFIX/lib/pkgconfig/../../lib -lx <<<'int main() {}'";
    world.recipe("app", format!("build.script = \"\"\"{script}\"\"\""));
    let run = "forge bundle app -o app.tar; tar -xf app.tar; env -i app/bin/app; test ! -e app/lib/pkgconfig/x.pc";
    world.shell(run).success();
}

/// GCC turns each of these into instructions, in another way for each length.
const SPELLED: [&str; 5] =
    ["libab.so", "libfour.so.1", "libfourier.so.2", "libnet_graph_part.so.9", "libnet_builder_resource_ptx.so.10.9"];

#[test]
fn a_bundle_takes_a_library_whose_name_the_compiler_has_cut_up() {
    let world = World::new();
    let (names, others) = (SPELLED.join(" "), "libfour.so.3 libfouriel.so.2 libnet_graph_other.so.9");
    let calls = SPELLED.map(|name| format!("opens(\"{name}\")")).join(" + ");
    let net = format!(
        r#"build.script = '''
mkdir "$PREFIX/lib"; cd "$PREFIX/lib"
for name in {names} {others}; do cc -shared -xc /dev/null -o $name; done
c++ -std=c++20 -O2 -shared -fPIC -xc++ - -o libnet.so $LDFLAGS -ldl <<'C'
#include <dlfcn.h>
#include <string>
[[gnu::noinline]] int open(const std::string& name) {{ return !!dlopen(name.c_str(), RTLD_NOW); }}
#define opens(name) []() __attribute__((flatten, noinline)) {{ return open(name); }}()
extern "C" int sum() {{ return {calls}; }}
C
'''"#
    );
    app(world.recipe("net", net), "needs = 'net'", "-lnet");
    world.forge("bundle app -o release").success();
    assert_eq!(bash(&world.project, "env -i release/bin/app; ls release/lib | wc -l"), "5\n6\n");
}

#[test]
#[ignore = "needs real wheels; run scripts/test"]
fn a_program_on_the_real_cudnn_runs_from_a_bundle_with_nothing_declared() {
    let ([cudnn, headers], wheels) = (CUDNN_WHEELS, cudnn_wheels());
    let mut world = World::new();
    world.set("PIP_NO_INDEX", "1").set("PIP_FIND_LINKS", wheels);
    let source = |pip: &str| format!("[[source]]\npip = {:?}\ndependencies = false\n", Vec::from_iter(pip.split(' ')));
    world.recipe("cudnn", source(cudnn) + "move = { 'nvidia/cudnn/lib' = 'lib', 'nvidia/cudnn/include' = 'include' }");
    world.recipe("headers", source(headers) + "subdir = 'nvidia/cu13'\ninclude = 'include'");
    app(&world, "needs = 'cudnn'\nbuild.needs = 'headers'", "-l:libcudnn.so.9");
    // Descriptors need no GPU, and libcudnn.so.9 opens a sibling for them.
    let program = r#"#include <cudnn.h>
        #include <stdio.h>
        int main(void) {
            cudnnTensorDescriptor_t tensor;
            size_t bytes = 0;
            int failed = cudnnCreateTensorDescriptor(&tensor)
                || cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 2, 3, 5, 7)
                || cudnnGetTensorSizeInBytes(tensor, &bytes);
            printf("%zu: %zu bytes\n", cudnnGetVersion(), bytes);
            return failed;
        }"#;
    let ran = world.write("recipes/app/main.c", program).forge("bundle app --json -o release").success();
    let ran = ran.says("no licence file was found for `app`, `headers`, so");
    assert_eq!(ran.json()["named"]["lib/libcudnn_heuristic.so.9"], "lib/libcudnn_graph.so.9");
    assert_eq!(bash(&world.project, "ls release/lib"), bash(&world.project, "ls .forge/app/lib"));
    assert!(bash(&world.project, "cat release/share/licenses/cudnn/*/licenses/License.txt").contains("NVIDIA"));
    let moved = world.shell("rm -rf .forge ../store; mv release moved; env -i moved/bin/app").success();
    assert_eq!(moved.stdout, "91200: 840 bytes\n");
    assert_ne!(world.shell("rm moved/lib/libcudnn_ops.so.9; env -i moved/bin/app").code, Some(0));
}

#[test]
fn a_bundle_has_the_licence_of_each_library_that_is_linked_in_and_names_the_recipes_with_none() {
    let world = World::new();
    let shared = "cc -shared -fPIC code.c -o $PREFIX/lib/libNAME.so";
    let archive = "cc -c code.c; ar rc $PREFIX/lib/libNAME.a code.o";
    for (name, licence, script) in [
        ("dynamic", "LICENSE", shared),
        ("static", "COPYING.txt", archive),
        ("hidden", "LICENSES/MIT.txt", archive),
        ("unused", "LICENSE", shared),
        ("bare", "license.c", shared),
    ] {
        let script = script.replace("NAME", name);
        world.recipe(name, format!("source.path = '{name}'\nbuild.script = 'mkdir -p $PREFIX/lib; {script}'"));
        world.write(format!("recipes/{name}/code.c"), "int sum(void) { return 0; }");
        world.write(format!("recipes/{name}/{licence}"), name);
    }
    let needs = "needs = ['dynamic', 'static', 'unused', 'bare', 'deb']\nbuild.needs = 'hidden'";
    app(&world, needs, "-lstatic -lhidden -Wl,--no-as-needed -ldynamic -lbare");
    world.write("recipes/app/NOTICE", "app");
    world.recipe("deb", "source.path = 'deb'").write("recipes/deb/include/deb.h", "");
    world.write("recipes/deb/share/doc/libdeb/copyright", "deb");

    world.forge("bundle app -o release").success().says("warning: no licence file was found for `bare`, so");
    let expected = [
        "app/NOTICE:app",
        "app/dependencies/hidden/LICENSES/MIT.txt:hidden",
        "deb/share/doc/libdeb/copyright:deb",
        "dynamic/LICENSE:dynamic",
        "static/COPYING.txt:static",
    ];
    let found = bash(&world.project, "cd release/share/licenses; grep -r . * | LC_ALL=C sort");
    assert_eq!(Vec::from_iter(found.lines()), expected);
}

#[test]
fn an_output_that_is_named_like_another_archive_is_refused_before_anything_is_built() {
    let world = World::new();
    world.recipe("app", "build.script = 'mkdir -p $PREFIX/bin; echo >$PREFIX/bin/app'");
    for ending in [".tar.xz", ".whl", ".tar.gzz", ".7z", ".gz"] {
        let ran = world.forge(&format!("bundle app -o app{ending}")).failure();
        assert!(ran.says(&format!("named like a {ending} archive")).subjects("Building").is_empty());
        assert!(!world.project.join(format!("app{ending}")).exists());
    }
    for (name, is_directory) in [("app-1.2", true), ("app.linux", true), ("APP.ZIP", false)] {
        world.forge(&format!("bundle app -o {name}")).success();
        assert_eq!(world.project.join(name).is_dir(), is_directory, "{name}");
    }
}

#[test]
fn a_program_is_tied_to_its_prefix_by_a_data_path_and_not_by_an_assertion_in_a_header() {
    let world = World::new();
    world.recipe("sum", "source = { path = 'sum', into = 'include' }");
    world.write("recipes/sum/sum.h", "#include <assert.h>\nvolatile int n;\nint sum(void) { assert(!n); return 0; }");
    let warning = "prefix written in them, and will not find it once unpacked: bin/app";
    app(&world, "needs = 'sum'", "-include sum.h");
    assert!(!world.forge("bundle app -o app.tar").success().stderr.contains(warning));
    world.shell("grep -q /include/sum.h .forge/app/bin/app").success();
    world.write("recipes/sum/sum.h", "const char *data = DATA;\nint sum(void) { return 0; }");
    app(&world, "needs = 'sum'", r#"-include sum.h -DDATA=\"$PREFIX/share\""#);
    world.forge("bundle app -o app.tar").success().says(warning);
}

#[test]
fn a_need_s_licence_gives_a_build_no_share_directory() {
    let world = World::new();
    world.write("lib/LICENSE", "terms").write("app/data/model", "");
    world.recipe("lib", "source.path = '../lib'\nbuild.script = 'touch $PREFIX/lib.h'");
    world.recipe("app", "needs = 'lib'\nsource.path = '../app'\nbuild.script = 'cp -r data $PREFIX/share'");
    assert_eq!(
        bash(&world.build("app"), "find share -type f | sort | xargs").trim(),
        "share/licenses/lib/LICENSE share/model"
    );
}
