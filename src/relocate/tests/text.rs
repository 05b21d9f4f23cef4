use super::*;

#[test]
fn a_script_runs_with_the_prefixs_interpreter_wherever_that_is() {
    let bench = Bench::default();
    let tree = bench.build(
        "build",
        r#"
        echo 'int printf(const char *, ...); int main(int n, char **v) { while (*v) printf("%s|", *v++); }' > i.c
        cc i.c -o $PREFIX/bin/i; cd $PREFIX; mkdir -p libexec/deep
        printf '#!%s\n' "$PREFIX/bin/i" > bin/plain
        printf '#! %s -u\r\n' "$PREFIX/bin/i" > libexec/deep/flag
        printf '#!%s\n' "$PREFIX/bin/i it's \"\$x\" \\ $PREFIX" > bin/odd
        printf '#!/usr/bin/env %s\n' "$PREFIX/bin/i" > bin/env
        printf '#!%s\nPK\0\0' "$PREFIX/bin/i" > bin/zipped
        chmod +x bin/* libexec/deep/flag"#,
    );
    assert_eq!(mentions(&tree), []);
    assert_eq!(tree.get("bin/zipped").unwrap().as_file().unwrap().size, 2 + 320 + 6 + 5);
    let prefix = bench.compose(&tree, &format!("{0}/{0}", "a b".repeat(50)));
    let run = |script: &str| bench.run(&format!("P='{prefix}'; {script} 'x y'")).replace(&prefix, "P");
    assert_eq!(run(r#"env -i "$P/bin/plain""#), "P/bin/i|P/bin/plain|x y|");
    assert_eq!(run(r#"PATH=/none "$P/bin/env""#), "P/bin/i|P/bin/env|x y|");
    assert_eq!(run(r#""$P/bin/zipped""#), "P/bin/i|P/bin/zipped|x y|");
    assert_eq!(run(r#""$P/bin/odd""#), r#"P/bin/i|it's "$x" \ P/bin/..|P/bin/odd|x y|"#);
    assert_eq!(run(r#"ln -s "$P/libexec/deep/flag" link; ./link"#), "P/libexec/deep/../../bin/i|-u|./link|x y|");
}

#[test]
#[ignore = "needs perl and python3; run scripts/test"]
fn interpreters_that_read_the_first_line_accept_it() {
    let bench = Bench::default();
    let tree = bench.build(
        "build",
        r#"
        cd $PREFIX/bin; ln -s /usr/bin/perl /usr/bin/python3 .
        printf '#!%s\nprint $^W, __LINE__;' "$PREFIX/bin/perl -w" > a
        printf '#!%s\n"""doc"""\nfrom __future__ import annotations\nprint(__doc__)' "$PREFIX/bin/python3" > b
        chmod +x a b"#,
    );
    assert_eq!(bench.run(&format!("cd '{}'; bin/a; bin/b", bench.compose(&tree, "a b"))), "12doc\n");
}

#[test]
fn a_root_is_mapped_by_whole_names_only() {
    let bench = Bench::default();
    let cases = [
        ("/opt/rocm", "<P>/sdk"),
        ("x=/opt/rocm/lib:/opt/rocm-6.1.0/lib.", "x=<P>/sdk/lib:<P>/lib."),
        ("-I/opt/rocm/include ${R:-/opt/rocm} '/opt/rocm/$x'", "-I<P>/sdk/include ${R:-<P>/sdk} '<P>/sdk/$x'"),
    ];
    let untouched =
        r#"/opt/rocm-5 /opt/rocmx /opt/rocm* /x/opt/rocm ${D}/opt/rocm "$D"/opt/rocm $D/opt/rocm ./opt/rocm"#;
    for (old, new) in cases.into_iter().chain([(untouched, untouched)]) {
        let tree = bench.store.add(&[&format!("f = {old}")]);
        let tree = bench.vendor(&tree, &[("/opt/rocm/", "sdk"), ("/opt/rocm-6.1.0", "")]);
        assert_eq!(bench.text(&tree, "f"), new);
        assert_eq!(mentions(&tree).is_empty(), old == new);
        assert_eq!(bench.vendor(&tree, &[("/opt/rocm", "")]).id(), tree.id());
    }
}

#[test]
fn a_shared_root_is_mapped_only_where_the_tree_has_the_file() {
    let bench = Bench::default();
    let script =
        "#!/bin/sh\nPATH=/usr/bin:/bin /usr/lib/x/nvcc -I/usr/include /usr/bin/gcc /lib/x/nvcc >/dev/null // /";
    let lines =
        ["bin/sh", "dev/null", "usr/include/x.h", "usr/lib/x/nvcc", "etc/x.conf", "usr/lib/x/conf -> /usr/y/x.conf"];
    let more = ["usr/y -> /etc", "usr/cc -> /usr/bin/gcc", &format!("usr/bin/nvcc = {script}")];
    let tree = bench.vendor(&bench.store.add(&[&lines[..], &more].concat()), &[("/", "")]);
    assert_eq!(
        bench.text(&tree, "usr/bin/nvcc"),
        "#!/bin/sh\nPATH=/usr/bin:/bin <P>/usr/lib/x/nvcc -I/usr/include /usr/bin/gcc <P>/usr/lib/x/nvcc >/dev/null // /"
    );
    assert_eq!(tree.get("usr/lib/x/conf"), Some(&Entry::Symlink("../../y/x.conf".into())));
    assert_eq!(tree.get("usr/cc"), Some(&Entry::Symlink("/usr/bin/gcc".into())));
}

#[test]
fn a_root_must_be_absolute() {
    let store = TestStore::default();
    let error =
        vendor(&store.import().unwrap(), &Tree::default(), &[InstallRoot { path: "opt/x".into(), into: path("") }]);
    assert!(error.unwrap_err().to_string().starts_with("the install root `opt/x` is not an absolute path"));
}

#[test]
fn a_text_file_too_large_to_parse_is_still_patched() {
    let bench = Bench::default();
    let tree = bench.build("build", "for i in {1..30}; do printf '%s %300000s' $PREFIX x; done > $PREFIX/big.cmake");
    assert_eq!(mentions(&tree), [("big.cmake", Mention::Text)]);
    let prefix = bench.compose(&tree, "prefix");
    bench.run(&format!("for i in {{1..30}}; do printf '%s %300000s' {prefix} x; done | cmp - {prefix}/big.cmake"));
}

fn the_linker_opens_the_prefixs_copy(linker: &str) {
    let bench = Bench::default();
    let tree = bench.files(
        "mkdir -p lib usr/lib; echo 'int q;' | cc -shared -x c - -o lib/libq.so.1
        echo 'GROUP ( /lib/libq.so.1 )' > usr/lib/libq.so; ln -s /lib/libq.so.1 usr/lib/libr.so",
    );
    let tree = bench.vendor(&tree, &[("/", "")]);
    assert_eq!(bench.text(&tree, "usr/lib/libq.so"), "GROUP ( ../../lib/libq.so.1 )\n");
    assert_eq!(tree.get("usr/lib/libr.so"), Some(&Entry::Symlink("../../lib/libq.so.1".into())));
    let prefix = bench.compose(&tree, "a prefix");
    for flags in ["-lq", "-lr", "-lq --sysroot=\"$P\""] {
        let opened = bench.run(&format!(
            r#"P='{prefix}'; echo 'extern int q; int f() {{ return q; }}' > m.c
            cc -fuse-ld={linker} -shared -fPIC -nostdlib m.c -L"$P/usr/lib" {flags} -Wl,--trace,-z,defs > trace
            realpath "$(tail -1 trace)""#
        ));
        assert_eq!(opened, format!("{prefix}/lib/libq.so.1\n"));
    }
}

#[test]
fn bfd_follows_a_debs_linker_scripts_and_symlinks_into_the_prefix() {
    the_linker_opens_the_prefixs_copy("bfd");
}

#[test]
#[ignore = "needs lld; run scripts/test"]
fn lld_follows_a_debs_linker_scripts_and_symlinks_into_the_prefix() {
    the_linker_opens_the_prefixs_copy("lld");
}
