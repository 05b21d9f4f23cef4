use proptest::prelude::*;

use super::address::Address;
use super::build_system::{self, Recognised, System};
use super::contents::Files;
use super::identity::Identity;
use super::template::{glob, versioned};
use super::{Kind, Wish, fetch_content, layout, libraries, packages, switches, usage};
use crate::exec::Dependency;
use crate::project::Project;
use crate::report::describe;
use crate::store::tests::TestStore;
use crate::tree::Links;
use crate::tree::tests::{seeded, tree};

fn readings(address: &str) -> Result<Vec<Address>, String> {
    let directory = tempfile::tempdir().unwrap();
    let wish = Wish { address: address.to_owned(), ..Wish::default() };
    wish.readings(directory.path(), &Project::find(directory.path()).unwrap()).map_err(|error| describe(&error))
}

#[test]
fn an_address_is_read_in_the_likeliest_way_first() {
    use Kind::{Archive, File, Git, Image, Pip};
    for (address, kinds) in [
        ("https://h.invalid/sdk@1/sdk-1.2.TAR.GZ?x=1", &[Archive][..]),
        ("https://h.invalid/o/r", &[Git, Archive, File]),
        ("https://h.invalid/o/llama.cpp", &[File, Git]),
        ("https://h.invalid/get.php?id=3", &[Git, Archive, File]),
        ("https://h.invalid/o/r.git/", &[Git]),
        ("git+https://h.invalid/o/r.zip", &[Git]),
        ("git@h.invalid:r", &[Git]),
        ("h.invalid:o/r", &[Git]),
        ("ubuntu:24.04", &[Image]),
        ("localhost:5000/sdk", &[Image]),
        ("nvcr.io/nvidia/tensorrt", &[Image]),
        ("docker://debian", &[Image]),
        ("pip:numpy>=2", &[Pip]),
        (&format!("ubuntu@sha256:{}", "0".repeat(64)), &[Image]),
        (&format!("h.invalid:5000/a:1@sha256:{}", "0".repeat(64)), &[Image]),
    ] {
        assert_eq!(Vec::from_iter(readings(address).unwrap().iter().map(Address::kind)), kinds, "{address}");
    }
    assert!(readings("Ubuntu:24.04").unwrap_err().contains("is not an image reference"));
    for address in ["owner/name", "./sdk", "h.invalid/sdk-1.0.zip"] {
        assert!(readings(address).unwrap_err().starts_with("there is no file"), "{address}");
    }
}

#[test]
fn a_revision_is_told_from_a_login() {
    for (address, url, rev) in [
        ("https://me:pw@h.invalid/o/r.git", "https://h.invalid/o/r.git", None),
        ("git+ssh://git@h.invalid/o/r@v1#egg=r", "ssh://git@h.invalid/o/r", Some("v1")),
        ("git@h.invalid:o/r.git@release/1.x", "git@h.invalid:o/r.git", Some("release/1.x")),
        ("github.com/o/r/releases/tag/v1%2B2", "https://github.com/o/r", Some("v1+2")),
        ("https://h.invalid/a/b/r/-/tree/dev?ref_type=heads", "https://h.invalid/a/b/r", Some("dev")),
        ("https://h.invalid/o/tree/", "https://h.invalid/o/tree", None),
    ] {
        let Address::Git { written, rev: found, .. } = readings(address).unwrap().remove(0) else {
            panic!("{address}")
        };
        assert_eq!((&*written, found.as_deref()), (url, rev));
    }
}

#[test]
fn a_repository_s_token_serves_its_download_and_a_page_s_query_is_dropped() {
    for (query, kept) in [("?token=secret", "?token=secret"), ("?tab=readme", "")] {
        let address = readings(&format!("https://h.invalid/r.git@v1{query}")).unwrap().remove(0);
        let Address::Git { url, written, .. } = address else { panic!("{query}") };
        assert_eq!((url, &*written), (format!("https://h.invalid/r.git{kept}"), "https://h.invalid/r.git"));
    }
}

#[test]
fn a_refused_address_shows_no_password() {
    for address in [
        "me:hunter2@h.invalid/sdk:1",
        "me:hunter2@h.invalid/sdk",
        "me:hunter2@h.invalid:o/r.git",
        "me:hunter2@h.invalid/o/r.git",
        "me:hunter2@h.invalid/sdk.zip",
        "https://me:hunter2/@h.invalid/a",
        "ftp://me:hunter2@h.invalid/a",
    ] {
        assert!(!readings(address).unwrap_err().contains("hunter2"), "{address}");
    }
}

#[test]
fn names_and_versions_are_read_from_addresses() {
    for (path, name, version, platform) in [
        ("onnxruntime-linux-x64-gpu-1.28.0.tgz", "onnxruntime-gpu", "1.28.0", "linux-x86_64"),
        ("onnxruntime-win-arm64-1.28.0.zip", "onnxruntime", "1.28.0", "windows-aarch64"),
        (
            "openvino_toolkit_ubuntu22_2026.2.1.21919.ede283a88e3_x86_64.tgz",
            "openvino-toolkit",
            "2026.2.1.21919",
            "linux-x86_64",
        ),
        ("TensorRT-10.9.0.34.Linux.x86_64-gnu.cuda-12.8.tar.gz", "tensorrt", "10.9.0.34", "linux-x86_64"),
        ("cudnn-linux-x86_64-9.8.0.87_cuda12-archive.tar.xz", "cudnn", "9.8.0.87", "linux-x86_64"),
        ("sdk-ubuntu-22.04-v1.2-rc1.zip", "sdk", "1.2-rc1", ""),
        ("Microsoft.ML.OnnxRuntime.1.20.0.nupkg", "microsoft-ml-onnxruntime", "1.20.0", ""),
        ("fmtlib/fmt/archive/refs/tags/v11.1.4.tar.gz", "fmt", "11.1.4", ""),
        ("ROCm/rocBLAS/archive/refs/tags/rocm-6.4.0.tar.gz", "rocblas", "6.4.0", ""),
        ("o/r/archive/refs/heads/develop.zip", "r", "", ""),
        ("a/b/archive/sdk-1.0.zip", "sdk", "1.0", ""),
        ("o/r/archive/7e76a52398ebf966bcbe4a10e552f438059edfce.zip", "r", "", ""),
        ("release/1.85.0/source/boost_1_85_0.tar.bz2", "boost", "1.85.0", ""),
        ("o/r/releases/download/v3.12.0/json.hpp", "json", "3.12.0", ""),
        ("abseil-20240116.zip", "abseil", "20240116", ""),
        ("My%20SDK%202.0.zip", "my-sdk", "2.0", ""),
        ("download.zip", "", "", ""),
    ] {
        let found = Identity::of_address(&readings(&format!("https://h.invalid/{path}")).unwrap()[0], None);
        let found = [found.name, found.version, found.platform.map(String::from)].map(Option::unwrap_or_default);
        assert_eq!(found, [name, version, platform], "{path}");
    }
}

#[test]
fn only_the_whole_version_becomes_a_template() {
    let template = versioned("/v1.2.3/11.2.3/1.2.3.4/a%201.2.3_1_2_3.zip", Some("1.2.3"));
    assert_eq!(template, "/v{{ version }}/11.2.3/1.2.3.4/a%20{{ version }}_{{ version | replace('.', '_') }}.zip");
}

#[test]
fn the_top_directory_is_the_one_that_holds_all_that_matters() {
    let top = |links, lines: &[&str]| layout::top_directory(&tree(lines), links, Some("1.0")).map(|top| top.template);
    for (links, lines, expected) in [
        (Links::Contained, &["sdk-1.0/sdk/a = ", "__MACOSX/._sdk = "][..], Some("sdk-*")),
        (Links::Contained, &["sdk-1.0/usr/local/lib/a = "], Some("sdk-*/usr/local")),
        (Links::Contained, &["r-7e76a52/a = "], Some("r-*")),
        (Links::Contained, &["7zip/a = "], Some("7zip")),
        (Links::Contained, &["sdk-1.0/a = ", "sdk-empty/"], Some("sdk-{{ version }}")),
        (Links::Contained, &["include/sdk/a.h = "], None),
        (Links::Contained, &["sdk/a = ", "README = "], None),
        (Links::Rooted, &["opt/rocm-7.2.1/.info/version = ", "usr/share/doc/r/copyright = "], Some("opt/rocm-*")),
        (Links::Rooted, &["usr/lib/x86_64-linux-gnu/a = ", "etc/a = "], Some("usr")),
        (Links::Rooted, &["usr/include/a = ", "lib/a = "], None),
    ] {
        assert_eq!(top(links, lines).as_deref(), expected, "{lines:?}");
    }
}

#[test]
fn only_options_for_what_is_not_installed_are_switched() {
    let cache = "FMT_TEST:BOOL=ON\nJSON_BuildTests:BOOL=1\nX_TESTS_ENABLED:BOOL=yes\nX_NO_DOCS:BOOL=OFF\nX_DOCS:BOOL=OFF
        \nX_FLOAT_SAMPLES:BOOL=ON
        \nX_DISABLE_TESTS:BOOL=ON\nINSTALL_GTEST:BOOL=ON\nBENCHMARK_INSTALL:BOOL=ON\nX_TEST:STRING=ON\n{{ x }}_TESTS:BOOL=ON";
    let found = Vec::from_iter(switches::of_cmake(cache).into_iter().map(|(name, value)| format!("{name}={value}")));
    assert_eq!(found, ["FMT_TEST=false", "JSON_BuildTests=false", "X_NO_DOCS=true", "X_TESTS_ENABLED=false"]);
    let help = "  --enable-unit-tests[=yes]\n  --disable-shared  for --disable-docs\n  --disable-$(x)-tests";
    assert_eq!(Vec::from_iter(switches::of_configure(help).into_keys()), ["unit-tests"]);
}

#[test]
fn a_project_s_dependency_is_never_a_place_on_this_machine() {
    let is_followed =
        |note: &str| Dependency::all_in(note).first().is_some_and(|it| fetch_content::address(it).is_ok());
    assert!(is_followed("git\ta\tgit@h.invalid:a\t") && is_followed("archive\ta\thttps://h.invalid/a.tgz\t"));
    for address in ["/home/a", "../a", "file:///a", "FILE:///a", "ext://a", "-a@b:c"] {
        assert!(!["git", "archive"].iter().any(|kind| is_followed(&format!("{kind}\ta\t{address}\t"))), "{address}");
    }
}

#[test]
fn a_build_file_below_the_top_is_found_unless_it_is_beside_the_library() {
    let store = TestStore::default();
    let found = |lines: &[&str]| {
        let files = Files { store: &store, tree: (*store.add(lines)).clone() };
        let Recognised::Build(build) = build_system::recognise(&files, "x", &["x"])? else { return None };
        Some((build.system, build.directory.as_str().to_owned()))
    };
    let make = ["libs/a/Makefile = install:", "libs/libx/Makefile = install:", "libs/libx/x.c = ", "Makefile = all:"];
    assert_eq!(found(&make), Some((System::Make, "libs/libx".to_owned())));
    let meson = ["a/meson.build = subdir('b')", "c/d/meson.build = project('x')", "x.c = "];
    assert_eq!(found(&meson), Some((System::Meson, "c/d".to_owned())));
    assert_eq!(found(&["include/x.h = ", "tools/Makefile = install:", "tools/t.c = "]), None);
    assert_eq!(found(&["bin/x.exe = ", "lib/x/Makefile = install:", "lib/x/t.c = "]), None);
}

#[test]
fn an_sdk_s_build_file_for_its_samples_makes_no_build() {
    let store = TestStore::default();
    let is_built = |lines: &[&str]| {
        let tree = (*store.add(&[&["CMakeLists.txt = "], lines].concat())).clone();
        build_system::recognise(&Files { store: &store, tree }, "x", &["x"]).is_some()
    };
    assert!(!is_built(&["lib/libx.so.1 = "]));
    assert!(!is_built(&["runtime/lib/libx.so = ", "runtime/cmake/xConfig.cmake = "]));
    assert!(is_built(&["windows/z.lib = "]) && is_built(&["cmake/xConfig.cmake = "]));
}

#[test]
fn a_convenience_of_another_build_system_makes_no_script() {
    let store = TestStore::default();
    let has_build = |lines: &[&str]| {
        let files = Files { store: &store, tree: (*store.add(lines)).clone() };
        matches!(build_system::recognise(&files, "x", &["x"]).unwrap(), Recognised::Build(_))
    };
    assert!(!has_build(&["WORKSPACE = ", "configure = "]) && !has_build(&["go.mod = ", "Makefile = install-deps:"]));
    assert!(has_build(&["setup.py = ", "Makefile = install:"]) && has_build(&["setup.py = ", "configure.ac = "]));
}

#[test]
fn a_multiarch_header_is_included_by_its_own_name() {
    let lines = usage::of_plain_library(&tree(&["include/x86_64-linux-gnu/NvInfer.h = "]), "nv", &["nv"]);
    assert!(lines.starts_with("find_path(NV_INCLUDE_DIR NvInfer.h PATH_SUFFIXES include/x86_64-linux-gnu REQUIRED)"));
}

#[test]
fn the_library_that_is_called_most_like_the_header_is_linked_and_the_others_are_named() {
    let files = ["include/cuda.h = ", "lib/libcudadevrt.a = ", "lib/libcudart.so.12 = ", "lib/libos.a = "];
    let lines = usage::of_plain_library(&tree(&files), "a", &["nvidia-cuda-runtime"]);
    assert!(lines.contains("(A_LIBRARY libcudart.so.12 ") && lines.ends_with(": cudadevrt, os\n"), "{lines}");
}

#[test]
fn nested_dlls_go_on_the_path() {
    let store = TestStore::default();
    let lines = ["bin/a.dll = ", "rt/Release/b.dll = ", "rt/Debug/bd.dll = ", "samples/c.dll = "];
    let found = libraries::dll_directories(&Files { store: &store, tree: (*store.add(&lines)).clone() });
    assert_eq!(Vec::from_iter(found.iter().map(|path| path.as_str())), ["rt/Release"]);
    let both = (*store.add(&["x64/a.dll = ", "arm64/a.dll = "])).clone();
    assert!(libraries::dll_directories(&Files { store: &store, tree: both }).is_empty());
}

#[test]
fn modules_samples_and_names_that_are_no_words_are_no_packages() {
    let store = TestStore::default();
    let lines = [
        "share/cmake/Modules/CTestConfig.cmake = ",
        "samples/aConfig.cmake = ",
        "a) b(Config.cmake = ",
        "lib/cmake/benchmark/benchmarkConfig.cmake = ",
    ];
    let found = packages::of_prebuilt(&Files { store: &store, tree: (*store.add(&lines)).clone() }, &["x"]);
    assert_eq!(Vec::from_iter(found.iter().map(|package| &package.name)), ["benchmark"]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_template_renders_as_its_text(text in r#"([{}%#'"\\ é.-]|1\.2){0,12}"#) {
        let rendered = minijinja::Environment::new().render_str(&versioned(&text, Some("1.2")), minijinja::context!(version => "1.2"));
        prop_assert_eq!(rendered.unwrap(), text);
    }

    #[test]
    fn a_glob_matches_its_text(text in r"[\[\]{}*?\\,! a]{1,8}") {
        let glob = glob(&text);
        let matcher = globset::GlobBuilder::new(glob.trim()).backslash_escape(true).build().unwrap().compile_matcher();
        prop_assert!(matcher.is_match(&text) && !matcher.is_match("b"));
    }

    #[test]
    fn no_address_causes_a_panic(text in r"(https://h/|git@h:|pip:|)([İé@:/.#?%v1-]|rc|\.so\.|\.zip|/tree/){0,12}") {
        for address in readings(&text).unwrap_or_default() {
            prop_assert!(Identity::of_address(&address, None).name.is_none_or(|name| crate::project::is_name(&name)));
        }
    }
}
