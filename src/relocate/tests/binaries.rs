use super::*;
use crate::binary::Elf;

const MAIN: &str = r#"echo 'int f(void); int printf(const char *, ...); int main() { printf("%d", f()); }' > m.c"#;

fn run_path(bench: &Bench, tree: &Tree, path: &str) -> String {
    let file = tree.get(path).unwrap().as_file().unwrap();
    let elf = Elf::read(bench.store.open(file).unwrap()).unwrap().unwrap();
    String::from_utf8(elf.runpath.or(elf.rpath).unwrap().bytes).unwrap()
}

#[test]
fn a_symbol_whose_name_is_the_tail_of_a_run_path_keeps_it() {
    let bench = Bench::default();
    let link = "echo 'int b() { return 0; }' | cc -shared -fPIC -xc - -Wl,-rpath,/a::/usr/lib -o $PREFIX/b.so";
    let prefix = bench.compose(&bench.build("build", link), "built");
    assert!(bench.run(&format!("nm -D {prefix}/b.so")).lines().any(|line| line.ends_with(" T b")));
}

fn a_large_library_loads(linker: &str) {
    let bench = Bench::default();
    let link = format!("cc -shared -fPIC -fuse-ld={linker} -Wl,-z,max-page-size=0x200000 f.o");
    let built = bench.build(
        "build",
        &format!(
            r#"echo 'char big[64 << 20]; int f() {{ return 42; }}
            asm(".section .hip_fatbin, \"a\"; .zero 64 << 20; .text");' | cc -x c -c -fPIC - -o f.o
        mkdir -p vendor/lib; {link} -o vendor/lib/libf.so
        {link} -Wl,-rpath,$PREFIX/lib -o $PREFIX/lib/libf.so
        {{ stat -c %s $PREFIX/lib/libf.so; readelf -lW $PREFIX/lib/libf.so; }} > layout"#
        ),
    );
    let import = bench.store.import().unwrap();
    let shipped = import.add_directory(&bench.store.beside("work/vendor")).unwrap();
    let shipped = import.commit(shipped).unwrap();
    let vendored = bench.vendor(&shipped, &[("/", "")]);
    assert_eq!(vendored.id(), shipped.id());
    assert_eq!(run_path(&bench, &built, "lib/libf.so"), "$ORIGIN");

    let (built, vendored) = (bench.compose(&built, "built"), bench.compose(&vendored, "vendored"));
    bench.run(&format!("{{ stat -c %s {built}/lib/libf.so; readelf -lW {built}/lib/libf.so; }} | cmp - layout"));
    for prefix in [built, vendored] {
        assert_eq!(
            bench.run(&format!("{MAIN}; cc m.c -L{prefix}/lib -lf -Wl,-rpath,{prefix}/lib; env -i ./a.out")),
            "42"
        );
    }
}

/// The linker stores the name `lib` as the tail of the run path.
fn a_shared_string_tail_survives(linker: &str) {
    let bench = Bench::default();
    let tree = bench.build(
        "build",
        &format!(
            "echo 'int lib() {{ return 42; }} int f() {{ return lib(); }}' > f.c; {MAIN}
        link='cc -fuse-ld={linker} -Wl,-O2,-rpath,'$PREFIX/lib64:$PREFIX/lib
        $link -shared -fPIC f.c -o $PREFIX/lib/libf.so
        $link m.c -L$PREFIX/lib -lf -Wl,--disable-new-dtags -o $PREFIX/bin/m"
        ),
    );
    assert_eq!(mentions(&tree), []);
    assert_eq!(run_path(&bench, &tree, "bin/m"), "$ORIGIN/../lib64:$ORIGIN/../lib");
    let prefix = bench.compose(&tree, "a prefix");
    assert_eq!(bench.run(&format!("env -i '{prefix}/bin/m'")), "42");
    bench.run(&format!("nm -D '{prefix}/lib/libf.so' | grep ' lib$'"));
}

#[test]
fn libraries_from_bfd_keep_their_layout_and_load() {
    a_large_library_loads("bfd");
    a_shared_string_tail_survives("bfd");
}

#[test]
#[ignore = "needs lld; run scripts/test"]
fn libraries_from_lld_keep_their_layout_and_load() {
    a_large_library_loads("lld");
    a_shared_string_tail_survives("lld");
}

#[test]
fn origin_is_kept_for_dlopen_and_the_builds_own_directories_go() {
    let bench = Bench::default();
    let beside = bench.store.beside("build");
    let tree = bench.build(
        "build",
        &format!(
            r#"echo 'void *dlopen(const char *, int); int f() {{ return dlopen("libb.so", 2) ? 42 : 0; }}' > a.c
        echo 'int b;' | cc -shared -x c - -o $PREFIX/lib/libb.so -Wl,-rpath,/forge/build/x
        cc -shared -fPIC a.c -ldl -o $PREFIX/lib/liba.so \
            -Wl,-rpath,/forge/src:'$ORIGIN'::$PREFIX/lib/stubs/:/forge/tools/lib:{}/build/x:/forge/builder:$PREFIX/lib
        {MAIN}; cc m.c -L$PREFIX/lib -la -Wl,-rpath,$PREFIX/lib -o $PREFIX/bin/m"#,
            beside.display()
        ),
    );
    assert_eq!(run_path(&bench, &tree, "lib/liba.so"), "$ORIGIN:/forge/builder");
    assert_eq!(run_path(&bench, &tree, "lib/libb.so"), "$ORIGIN");
    assert_eq!(bench.run(&format!("env -i {}/bin/m", bench.compose(&tree, "prefix"))), "42");
}

#[test]
fn a_run_path_of_many_entries_is_rewritten_whole() {
    let bench = Bench::default();
    let script =
        "echo 'int b;' | cc -shared -x c - -o $PREFIX/lib/b.so $(printf -- \"-Wl,-rpath,$PREFIX/lib/%s \" {1..30})";
    let tree = bench.build("build", script);
    assert!(run_path(&bench, &tree, "lib/b.so").ends_with(":$ORIGIN/29:$ORIGIN/30"));
    assert_eq!(mentions(&tree), []);
}

#[test]
fn a_compiled_in_prefix_moves_to_any_path_that_fits() {
    let bench = Bench::default();
    let tree = bench.build(
        "b",
        r#"
        echo found > $PREFIX/data
        cat > m.c <<END
#include <stdio.h>
#include <string.h>
int main() {
    char path[999], line[9];
    strcpy(path, "$PREFIX");
    strcat(path, "/data");
    fputs(fgets(line, 9, fopen(path, "r")), stdout);
}
END
        cc -O2 m.c -o $PREFIX/bin/m"#,
    );
    for name in ["p".to_owned(), format!("{0}/{0}", "long ".repeat(27))] {
        assert_eq!(bench.run(&format!("'{}/bin/m'", bench.compose(&tree, &name))), "found\n");
    }
    let (file, mut output) = (tree.get("bin/m").unwrap().as_file().unwrap(), vec![]);
    let error = patch(&*bench.store, &path("bin/m"), file, Path::new(&"/a".repeat(161)), &mut output).unwrap_err();
    assert!(error.to_string().starts_with("`bin/m` has its prefix compiled in, with room for 320 bytes"), "{error}");
    assert!(output.is_empty());
}

#[test]
fn a_vendors_binary_is_never_changed() {
    let bench = Bench::default();
    let tree = bench.files(
        r#"echo 'char *p = "/opt/rocm/share";' | cc -shared -x c - -o a.so -Wl,-rpath,/opt/rocm/lib
        { echo /opt/rocm; head -c 2000000 /dev/zero | tr '\0' x; printf '\0'; } > late-nul"#,
    );
    assert_eq!(bench.vendor(&tree, &[("/opt/rocm", "")]).id(), tree.id());
}
