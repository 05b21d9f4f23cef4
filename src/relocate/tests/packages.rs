use super::*;
use crate::support::material::material;

const ORT: &str = r#"
    mkdir -p lib/cmake/o include; echo 'int o(void);' > include/o.h
    echo 'int o() { return 0; }' | cc -shared -x c - -o lib/libo.so.1
    cat > lib/cmake/o/oConfig.cmake <<'END'
get_filename_component(_IMPORT_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
add_library(o SHARED IMPORTED)
set_target_properties(o PROPERTIES
  IMPORTED_LOCATION "${_IMPORT_PREFIX}/lib64/libo.so.1"
  INTERFACE_INCLUDE_DIRECTORIES "${_IMPORT_PREFIX}/include/o;/usr/include/drm;$<$<BOOL:1>:/x>;${unknown}/y")
if(WIN32)
  set_property(TARGET o PROPERTY IMPORTED_IMPLIB "${_IMPORT_PREFIX}/lib/o.lib")
endif()
END"#;

const CUDA_PC: &str = "pkg-config/c.pc = cudaroot=/usr/local/cuda-11.7\r\nlibdir=${cudaroot}/targets/x86_64-linux/lib\r\n\
    Name: c\r\nDescription: c\r\nVersion: 1\r\nLibs: -L${libdir} -lc1\r\n";

fn consume(bench: &Bench, prefix: &str) {
    bench.run(&format!(
        r#"rm -rf b; printf '#include <o.h>\nint main() {{ return o(); }}' > m.c
        printf '%s\n' 'cmake_minimum_required(VERSION 3.17)' 'project(m C)' 'find_package(o REQUIRED)' \
            'add_executable(m m.c)' 'target_link_libraries(m o)' > CMakeLists.txt
        cmake -B b -G Ninja '-DCMAKE_PREFIX_PATH={prefix}'; cmake --build b; b/m"#
    ));
}

#[test]
fn paths_that_a_cmake_package_lacks_are_named() {
    let bench = Bench::default();
    assert_eq!(
        bench.dangling(&bench.files(ORT)),
        [
            "`lib/cmake/o/oConfig.cmake` names `include/o`, which is not in the prefix",
            "`lib/cmake/o/oConfig.cmake` names `lib64/libo.so.1`, which is not in the prefix",
        ]
    );
}

#[test]
#[ignore = "needs cmake and ninja; run scripts/test"]
fn links_mend_a_cmake_package() {
    let bench = Bench::default();
    let tree =
        bench.files(&format!("{ORT}\nln -s lib lib64; ln -s . include/o; sed -i 's|;/usr[^\"]*||' lib/cmake/o/*"));
    assert_eq!(bench.dangling(&tree), [""; 0]);
    consume(&bench, &bench.compose(&tree, "prefix"));
}

#[test]
#[ignore = "needs cmake and ninja; run scripts/test"]
fn a_package_that_cmake_exported_with_absolute_paths_moves() {
    let bench = Bench::default();
    let mut tree = Tree::clone(&bench.build(
        "build",
        r#"
        mkdir o; cd o; echo 'int o(void);' > o.h; echo 'int o() { return 0; }' > o.c
        cat > CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.17)
project(o C)
add_library(o SHARED o.c)
install(FILES o.h DESTINATION include)
install(TARGETS o EXPORT oConfig DESTINATION lib INCLUDES DESTINATION $PREFIX/include)
install(EXPORT oConfig DESTINATION $PREFIX/lib/cmake/o)
END
        cmake -B b -G Ninja -DCMAKE_INSTALL_PREFIX=$PREFIX; ninja -C b install"#,
    ));
    assert_eq!((mentions(&tree), bench.dangling(&tree)), (vec![], vec![]));
    consume(&bench, &bench.compose(&tree, "a prefix"));
    tree.remove(&path("lib/libo.so"));
    assert_eq!(
        bench.dangling(&tree),
        ["`lib/cmake/o/oConfig-noconfig.cmake` names `lib/libo.so`, which is not in the prefix"]
    );
}

#[test]
#[ignore = "needs cmake; run scripts/test"]
fn cmake_finds_the_prefix_from_functions_macros_and_linked_files() {
    let bench = Bench::default();
    let tree = bench.build(
        "build",
        r#"
        mkdir -p $PREFIX/lib/cmake; cd $PREFIX/lib/cmake
        cat > a.cmake <<END
# function( $PREFIX
function(show path)
  get_filename_component(path "\${path}" ABSOLUTE)
  message("\${path} \${ARGC}")
endfunction()
FUNCTION (f)
  show($PREFIX/function)
ENDFUNCTION()
#[[ macro(
]]
show($PREFIX/top)
END
        printf 'macro(m)\nshow(%s/bare)\nshow("%s/quoted")\nendmacro()\nshow([=[%s/brackets]=])' $PREFIX{,,} > b.cmake
        echo "show($PREFIX/linked)" > c.cmake; ln -s cmake/c.cmake ../c.cmake"#,
    );
    assert_eq!(mentions(&tree), [("lib/cmake/b.cmake", Mention::Text), ("lib/cmake/c.cmake", Mention::Text)]);
    let prefix = bench.compose(&tree, "a (prefix) #1");
    let shown = bench.run(&format!(
        r#"printf 'include("{prefix}/lib/%s.cmake")\n' cmake/a cmake/b c > s.cmake
        printf 'f()\nm()' >> s.cmake; cmake -P s.cmake 2>&1"#
    ));
    let expected =
        ["top", "brackets", "linked", "function", "bare", "quoted"].map(|name| format!("{prefix}/{name} 1\n"));
    assert_eq!(shown, expected.concat());
}

#[test]
fn a_debs_packages_mean_their_own_usr() {
    let bench = Bench::default();
    let cmake = "set(_IMPORT_PREFIX \"/usr\")\nfind_path(x PATHS \"/usr\" /usr/include)";
    let pc = "prefix=/usr\nlibdir=/usr/lib/x86_64-linux-gnu\nCflags: -I${prefix}/include/o -I/usr/include";
    let lines = [
        &format!("usr/lib/x86_64-linux-gnu/pkgconfig/o.pc = {pc}"),
        &format!("usr/o.cmake = {cmake}"),
        "usr/include/o/",
    ];
    let shipped = bench.store.add(&lines);
    assert!(bench.dangling(&shipped)[0].ends_with("names `/usr/include/o`, which could not be mapped into the prefix"));
    let tree = bench.vendor(&shipped, &[("/", "")]);
    assert_eq!(bench.text(&tree, "usr/o.cmake"), cmake.replacen("/usr", "${CMAKE_CURRENT_LIST_DIR}/../usr", 1));
    assert_eq!(
        bench.text(&tree, "usr/lib/x86_64-linux-gnu/pkgconfig/o.pc"),
        pc.replace("=/", "=${pcfiledir}/../../../../")
    );
    assert_eq!(bench.dangling(&tree), [""; 0]);
}

#[test]
fn a_root_variable_that_cannot_be_mapped_is_named() {
    let bench = Bench::default();
    assert_eq!(
        bench.dangling(&bench.vendor(&bench.store.add(&[CUDA_PC, "lib/libc1.so"]), &[])),
        [
            "`pkg-config/c.pc` names `/usr/local/cuda-11.7/targets/x86_64-linux/lib`, which could not be mapped into the prefix"
        ]
    );
}

#[test]
#[ignore = "needs pkg-config; run scripts/test"]
fn pkg_config_gives_directories_of_the_prefix() {
    let bench = Bench::default();
    let shipped = [CUDA_PC, "targets/x86_64-linux/lib/libc1.so"];
    for (name, alias) in [("a prefix", "other"), ("b prefix", "lib/pkgconfig/c.pc -> ../../pkg-config/c.pc")] {
        let tree = bench.vendor(&bench.store.add(&[&shipped[..], &[alias]].concat()), &[]);
        assert_eq!(bench.dangling(&tree), [""; 0]);
        let prefix = bench.compose(&tree, name);
        let directory = bench.run(&format!(
            r#"eval "set -- $(PKG_CONFIG_PATH='{prefix}/lib/pkgconfig:{prefix}/pkg-config' pkg-config --libs c)"
            realpath -e "${{1#-L}}""#
        ));
        assert_eq!(directory, format!("{prefix}/targets/x86_64-linux/lib\n"));
    }
}

#[test]
#[ignore = "needs pip, apt-get and their registries; run scripts/test"]
fn real_sdks_raise_no_alarm() {
    let directory = material("relocate-sdks", |directory| {
        bash(
            directory,
            "
            python3 -m pip download -q --no-deps --only-binary :all: openvino==2026.2.1 cmake==3.31.6
            for name in openvino cmake; do unzip -q $name-*.whl -d $name -x '*.py' '*.rst' 'cmake/data/bin/*'; done
            apt-get download -q libfmt-dev libfmt9 libabsl-dev 'libabsl2*' libeigen3-dev nlohmann-json3-dev \\
                zlib1g-dev zlib1g libzstd-dev libzstd1 libtbb-dev libtbb12 libtbbmalloc2 libtbbbind-2-5 libdrm-dev
            for deb in *.deb; do dpkg-deb -x $deb debs; done; rm *.whl *.deb",
        );
    });
    let bench = Bench::default();
    for (name, roots, location) in [
        ("openvino", &[][..], "openvino/libs/libopenvino.so.2621"),
        ("cmake", &[], ""),
        ("debs", &[("/", "")], "usr/include/eigen3"),
    ] {
        let import = bench.store.import().unwrap();
        let tree = import.add_directory(&directory.join(name)).unwrap();
        let mut tree = Tree::clone(&bench.vendor(&import.commit(tree).unwrap(), roots));
        assert_eq!(bench.dangling(&tree), [""; 0], "{name}");
        if !location.is_empty() {
            tree.remove(&path(location)).unwrap();
            let findings = bench.dangling(&tree);
            assert!(findings.iter().any(|it| it.contains(".cmake` names") && it.contains(location)), "{findings:?}");
        }
    }
}
