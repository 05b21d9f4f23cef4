use super::*;

/// The problems of the tree that `script` makes, once this machine's loader has agreed on whether `bin/m` starts.
fn problems(script: &str) -> Vec<String> {
    let bench = Bench::default();
    let tree = bench.files(&format!("{TOOLS}{script}"));
    let problems = loader::check(&*bench.store, &tree).unwrap().problems();
    let started = bench.run(&format!("env -i {}/bin/m && echo yes || true", bench.compose(&tree, "prefix")));
    assert_eq!(started == "yes\n", problems.is_empty(), "{problems:?}");
    problems
}

#[test]
fn an_rpath_is_inherited_and_a_runpath_is_not() {
    let script = |kind| format!("lib own/b.so; lib own/a.so own/b.so; program bin/m own/a.so ${kind},'$ORIGIN/../own'");
    assert_eq!(problems(&script("RPATH")), [""; 0]);
    assert_eq!(
        problems(&script("RUNPATH")),
        ["`own/a.so` needs b.so, but `own/b.so` is not on its run path when `bin/m` loads it"]
    );
}

#[test]
fn a_directory_that_is_only_called_sysroot_is_loaded_from() {
    let script =
        "lib sysroot/b.so; lib sysroot/a.so sysroot/b.so; program bin/m sysroot/a.so $RUNPATH,'$ORIGIN/../sysroot'";
    assert_eq!(problems(script).len(), 1);
    assert_eq!(problems(&script.replace("sysroot", "x86_64-linux-gnu/sysroot")).len(), 1);
}

#[test]
fn a_librarys_runpath_hides_the_programs_rpath() {
    let script = "lib lib/b.so; lib lib/a.so lib/b.so $RUNPATH,/none; program bin/m lib/a.so $RPATH,'${ORIGIN}/../lib'";
    assert_eq!(problems(script), ["`lib/a.so` needs b.so, but `lib/b.so` is not on its run path"]);
}

#[test]
fn what_is_already_loaded_needs_no_search() {
    let script =
        "lib own/b.so; lib own/a.so own/b.so $RUNPATH,/none; program bin/m own/{a,b}.so $RUNPATH,'$ORIGIN/../own'";
    assert_eq!(problems(script), [""; 0]);
}

#[test]
fn origin_is_where_the_symlink_is() {
    let script =
        "lib sdk/b.so; lib sdk/a.so sdk/b.so $RUNPATH,'$ORIGIN'; program bin/m sdk/a.so $RPATH,'$ORIGIN/../lib'
        mkdir lib; ln -s ../sdk/a.so lib/";
    assert_eq!(problems(script), ["`sdk/a.so` needs b.so, but `sdk/b.so` is not on its run path"]);
    assert_eq!(problems(&format!("{script}; ln -s ../sdk/b.so lib/")), [""; 0]);
}

#[test]
fn a_library_without_the_needed_version_is_named() {
    let script = "echo 'V_1 { f; };' > 1; echo 'V_2 { f; };' > 2; lib lib/a.so -Wl,--version-script=2
        link 'int f(); int main() { return f(); }' bin/m lib/a.so $RPATH,'$ORIGIN/../lib'
        lib lib/a.so -Wl,--version-script=1";
    assert_eq!(problems(script), ["`bin/m` needs V_2, which `lib/a.so` lacks"]);
}

#[test]
fn the_driver_comes_from_the_host_and_a_stub_must_not_hide_it() {
    let bench = Bench::default();
    let check = |more: &str| {
        let script = "lib lib/stubs/libcuda.so.1; lib lib/a.so lib/stubs/libcuda.so.1";
        loader::check(&*bench.store, &bench.files(&format!("{TOOLS}{script} {more}"))).unwrap()
    };
    let sound = check("");
    assert_eq!((sound.problems(), &sound.files[0].needs[0].supply), (vec![], &loader::Supply::Host { expected: true }));
    assert_eq!(
        check("$RUNPATH,'$ORIGIN/stubs'").problems(),
        ["the driver stub `lib/stubs/libcuda.so.1` is on the run path of `lib/a.so`"]
    );
    assert_eq!(
        check("; ln -s stubs/libcuda.so.1 lib/").problems(),
        ["the driver stub `lib/libcuda.so.1` is on the run path of every program"]
    );
}

#[test]
fn what_this_machine_lacks_is_said_in_one_line() {
    let bench = Bench::default();
    let tree = bench.files(&format!(
        "{TOOLS} echo 'GLIBC_2.99 {{ f; }}; GLIBC_2.100 {{ g; }};' > v
        link 'void f() {{}} void g() {{}}' new/libm.so.6 -shared -Wl,-soname,libm.so.6,--version-script=v; lib new/libgone.so.1
        link 'void f(), g(); void h() {{ f(); g(); }}' lib/a.so -shared -fPIC -Wl,-soname,a.so new/libm.so.6 new/libgone.so.1
        program bin/m lib/a.so $RPATH,'$ORIGIN/../lib'; program bin/fine -lm"
    ));
    let mut prefix = Tree::clone(&tree);
    prefix.remove(&path("new"));
    let report = loader::check(&*bench.store, &prefix).unwrap();
    let warning = |library_path, built: &str| {
        HostLibraries::this_machine(library_path).cannot_load(&report, |path| path.as_str() == built)
    };
    assert_eq!(warning(vec![], "bin/fine"), None);
    assert_eq!(
        warning(vec![], "bin/m").unwrap(),
        "this machine cannot load all that was built: it lacks GLIBC_2.100, libgone.so.1"
    );
    assert_eq!(warning(vec![format!("{}/new", bench.compose(&tree, "other")).into()], "bin/m"), None);
}

#[test]
fn the_loaders_cache_reads_as_ldconfig_lists_it() {
    let listed = Bench::default()
        .run("/sbin/ldconfig -p | while read -r name rest; do [ $name != libc.so.6 ] || echo ${rest##* }; done");
    let cache = fs_err::read("/etc/ld.so.cache").unwrap();
    assert_eq!(host::cached(&cache, "libc.so.6").collect::<Vec<_>>(), listed.lines().collect::<Vec<_>>());
    assert!(!listed.is_empty() && host::cached(&cache[..60], "libc.so.6").next().is_none());
}
