mod loading;
mod real;

use super::*;
use crate::binary::tests::bundle;
use crate::binary::{CodeKind, GpuCode};
use crate::relocate::tests::Bench;
use crate::tree::tests::path;
use crate::tree::{Entry, Mode, Tree};

/// `lib FILE FLAGS...` links a library, and `program FILE FLAGS...` a program, against all that the flags name.
const TOOLS: &str = r#"
    link() { mkdir -p "$(dirname "$2")"; echo "$1" | cc -x c - -x none -o "$2" -Wl,--no-as-needed,--allow-shlib-undefined "${@:3}"; }
    lib() { link 'int f() { return 0; }' "$@" -shared -fPIC -Wl,-soname,"$(basename "$1")"; }
    program() { link 'int main() { return 0; }' "$@"; }
    RPATH=-Wl,--disable-new-dtags,-rpath; RUNPATH=-Wl,--enable-new-dtags,-rpath
"#;

fn service(target: &str, code: &str) -> Option<Service> {
    let code = code.split(' ').map(|target| {
        let kinds =
            [("sm", CodeKind::Sass), ("compute", CodeKind::Ptx), ("lto", CodeKind::Lto), ("gfx", CodeKind::Amdgcn)];
        let kind = kinds.iter().find(|(start, _)| target.starts_with(start)).map_or(CodeKind::Spirv, |(_, kind)| *kind);
        GpuCode { kind, target: target.into() }
    });
    target.parse::<GpuTarget>().unwrap().service(&code.collect::<Vec<_>>())
}

#[test]
fn a_card_is_served_by_its_makers_rules() {
    let (native, jit) = (|by: &str| Service::Native(by.into()), |by: &str| Service::CompiledOnLoad(by.into()));
    for (target, code, expected) in [
        ("sm_89", "sm_80 sm_86 sm_90 compute_89", native("sm_86")),
        (" 8.6", "sm_75 sm_89 compute_89 lto_86", Service::Unserved),
        ("120", "sm_90 compute_80 compute_90a compute_100f", jit("compute_80")),
        ("SM_90a", "sm_90a", native("sm_90a")),
        ("sm_103", "sm_100a compute_100a", Service::Unserved),
        ("sm_103", "compute_100f", jit("compute_100f")),
        ("gfx1031", "gfx1030 gfx11-generic", Service::Unserved),
        ("gfx1031", "gfx10-3-generic amdgcnspirv", native("gfx10-3-generic")),
        ("gfx1031", "gfx10-3-generic gfx1031", native("gfx1031")),
        ("gfx1201", "gfx1200 amdgcnspirv", jit("amdgcnspirv")),
        ("gfx90a:sramecc+:xnack+", "gfx90a:xnack-", Service::Unserved),
        ("gfx90a:sramecc+:xnack+", "gfx90a:xnack- gfx90a:xnack+", native("gfx90a:xnack+")),
        ("gfx90a:xnack-", "gfx90a", native("gfx90a")),
        ("gfx90a", "gfx90a:xnack-", native("gfx90a:xnack-")),
    ] {
        assert_eq!(service(target, code), Some(expected), "{target} by {code}");
    }
    assert_eq!(service("sm_89", "gfx1030"), None);
    for text in ["", "sm_", "8", "rtx4090", "gfx", "gfx90a:xnack", "gfx11-generic"] {
        assert!(text.parse::<GpuTarget>().is_err(), "{text}");
    }
}

#[test]
fn tensiles_kernels_count_as_one_directory_and_need_their_index() {
    let bench = Bench::default();
    let import = bench.store.import().unwrap();
    let mut tree = Tree::default();
    for (name, bytes) in [
        ("Kernels.so-000-gfx1030.hsaco", bundle(&["gfx1030"])),
        ("Kernels.so-000-gfx1031.hsaco", bundle(&["gfx1031"])),
        ("gfx1100/TensileLibrary_Type_HH_gfx1100.co", bundle(&["gfx1100"])),
        ("gfx1100/TensileLibrary_lazy_gfx1100.dat", vec![]),
        ("TensileLibrary_lazy_gfx1030.dat", vec![]),
        ("TensileLibrary_lazy_gfx1032.dat", vec![]),
    ] {
        tree.insert(path(&format!("library/{name}")), Entry::File(import.add_bytes(&bytes, Mode::Plain).unwrap()))
            .unwrap();
    }
    let report = report(&import, &tree, &[], &[]).unwrap();
    assert!(report.to_string().ends_with("GPU targets\n  library: gfx1030 gfx1100\n"), "{report}");
    let served = serde_json::to_string(&report.answer(&"gfx1100".parse().unwrap()).files).unwrap();
    assert_eq!(served, r#"[{"path":"library","service":"native","by":"gfx1100"}]"#);
}

#[test]
fn a_report_names_suppliers_and_findings() {
    let bench = Bench::default();
    let tree = bench.files(&format!(
        r#"{TOOLS}
        lib gone/libcudart.so.13; lib lib/libcudart.so.12; lib lib/libtrt.so.10 gone/libcudart.so.13
        lib lib/libort.so lib/libcudart.so.12 lib/libtrt.so.10; rm -r gone
        echo 'CC=/forge/tools/bin/cc /home/forge/src /forge/builder' > flags; printf '\0/forge/src/a.c' > data
        ln -s /forge/build/x link"#
    ));
    let (mut cuda, mut ort) = (Tree::default(), Tree::clone(&tree));
    cuda.insert(path("lib/libcudart.so.12"), ort.remove(&path("lib/libcudart.so.12")).unwrap()).unwrap();
    let report = report(&*bench.store, &tree, &[("cuda", &cuda), ("ort", &ort)], &[]).unwrap();
    assert_eq!(
        report.findings(),
        [
            "no recipe supplies libcudart.so.13, which is needed by `lib/libtrt.so.10`",
            "libcudart comes in several major versions: libcudart.so.12, libcudart.so.13",
            "`flags` names `/forge/tools/bin/cc`, which existed only during its build",
            "`link` names `/forge/build/x`, which existed only during its build",
        ]
    );
    let text = report.to_string();
    assert!(text.contains("  lib/libort.so (ort)\n    libcudart.so.12: cuda\n    libtrt.so.10: ort\n"), "{text}");
    assert!(text.contains("Build paths in binaries\n  data: /forge/src/a.c\n"), "{text}");
    let json = serde_json::to_value(&report).unwrap();
    assert_eq!(json["sizes"][1], serde_json::json!({ "recipe": "cuda", "files": 1, "bytes": cuda.size() }));
    assert_eq!(json["from-host"], serde_json::json!({ "libc.so.6": true, "libcudart.so.13": false }));
    assert_eq!(json["files"][1]["needs"][0]["supply"], "prefix");
}
