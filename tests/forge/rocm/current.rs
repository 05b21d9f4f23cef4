//! ROCm 7.14 and 10.x, whose packages have other hosts, names and directories.

use super::{Hosts, compile_a_kernel, load_migraphx_from_a_bundle, names, read};
use crate::support::amd;
use crate::world::World;

#[test]
#[ignore = "needs docker-registry and apt-get; run scripts/test"]
fn each_release_comes_from_its_own_repository_and_packages() {
    let hosts = Hosts::shared();
    let world = hosts.world();
    for release in ["7.14.0", "10.0.0", "10.1.0"] {
        let prefix = world.build(&format!("aqlprofile --with rocm={release}"));
        assert_eq!(read(prefix.join(".info/version")), format!("{release}\n"));
        assert_eq!(names(&prefix.join("lib")), "libhsa-amd-aqlprofile64.so libhsa-amd-aqlprofile64.so.1");
    }
    assert!(!world.read("lockfile.toml").contains("llvm"));
}

#[test]
#[ignore = "needs docker-registry and apt-get; run scripts/test"]
fn a_release_that_is_not_out_is_refused_by_name_from_the_index_alone() {
    let (world, apt) = (World::new(), amd::apt());
    world.write("forge.toml", format!("[mirrors]\n{}", amd::mirrors(&apt)));
    for (recipe, release) in [("rocm", "10.1.1"), ("rocm-core", "10.9.0"), ("aqlprofile", "7.14.9")] {
        world.forge(&format!("build {recipe} --with rocm={release}")).failure().says(&release[..4]);
    }
    assert!(apt.log().iter().all(|request| !request.path().ends_with(".deb")));
}

#[test]
#[ignore = "needs docker-registry and apt-get; run scripts/test"]
fn only_the_chosen_cards_kernels_are_taken() {
    let hosts = Hosts::shared();
    let world = hosts.world();
    let kernels = |packages: &str, targets: &str| {
        let options = format!("--with rocm=10.0.0 --with rocm_packages={packages} --with gpu_targets={targets}");
        let built = world.forge(&format!("build rocm {options}")).success();
        assert!(!built.stderr.contains("warning"), "{built:?}");
        let directory = std::path::Path::new(built.stdout.trim_end()).join(".kpack");
        names(&directory).replace("_lib_gfx", "").replace(".kpack", "")
    };
    assert_eq!(kernels("blas", "gfx1151"), "blas1151");
    assert_eq!(kernels("hip-dev,rocblas-dev", "gfx110X,gfx94X"), "blas1100 blas1101 blas1102 blas1103 blas942");
    assert_eq!(kernels("runtime-dev,dnn-dev", "gfx942"), "blas942 dnn942");
    assert_eq!(kernels("core", "gfx1151"), "blas1151 dnn1151");
    assert_eq!(kernels("blas", ""), "blas1100 blas1101 blas1102 blas1103 blas1151 blas942");

    let unknown = "build rocm --with rocm=10.0.0 --with rocm_packages=blas --with gpu_targets=gfx803";
    world.forge(unknown).failure().says("amdrocm-blas10.0-gfx803");
}

#[test]
#[ignore = "needs docker-registry, apt-get and cmake; run scripts/test"]
fn the_default_packages_of_10_1_compile_a_kernel() {
    let hosts = Hosts::shared();
    compile_a_kernel(&hosts.world(), "--with rocm=10.1.0");
}

#[test]
#[ignore = "needs namespaces, docker-registry and real packages; run scripts/test"]
fn onnx_runtime_takes_the_migraphx_that_is_made_for_10_1() {
    let world = load_migraphx_from_a_bundle("10.1.0");
    let pins = world.read("lockfile.toml");
    assert!(pins.contains("amdrocm10-migraphx-dev_2.18.0") && !pins.contains("_2.19.0"), "{pins}");
    assert_eq!(names(&world.project.join("bundle/.kpack")), "blas_lib_gfx1151.kpack dnn_lib_gfx1151.kpack");
}

#[test]
fn a_release_that_a_recipe_cannot_serve_is_refused_by_name_before_any_download() {
    for (recipe, release, reason) in [
        ("rocm", "5.7.1", "none of the repositories"),
        ("rocm", "7.2", "in three parts"),
        ("rocm", "10.1", "in three parts"),
        ("rocm", "latest", "in three parts"),
        ("rocm", "10.x.y", "in three parts"),
        ("rocm", "10...", "in three parts"),
        ("rocm-core", "7.14.x", "in three parts"),
        ("aqlprofile", "10.1.x", "in three parts"),
        ("likwid", "7.2.x", "in three parts"),
        ("rocblas", "7.2.x", "in three parts"),
        ("rocprofiler", "6.1.x", "in three parts"),
        ("ort-migraphx", "10.x.y", "in three parts"),
        ("ort-migraphx", "10.", "in three parts"),
        ("rocm", "7.1.2", "the last of each series"),
        ("rocblas", "7.2.5", "the last of each series"),
        ("likwid", "6.1.5", "has no rocprofiler-sdk"),
        ("rocprofiler", "6.0.2", "has no rocprofiler-register"),
        ("rocm-core", "7.13.0", "none of the repositories"),
        ("aqlprofile", "11.0.0", "none of the repositories"),
        ("likwid", "10.1.0", "rocprofiler v1"),
        ("likwid", "7.14.0", "rocprofiler v1"),
        ("rocprofiler", "10.1.0", "only rocprofiler-sdk"),
        ("rocblas", "10.1.0", "take AMD's own"),
        ("rocblas", "7.1.1", "requires rocm >=7.2"),
        ("ort-migraphx", "6.4.3", "requires rocm >=7.0"),
        ("ort-migraphx", "7.14.0", "MIGraphX for ROCm"),
        ("ort-migraphx", "10.3.0", "--with migraphx="),
    ] {
        // Offline, a request would have failed with another message.
        for command in ["build", "lock"] {
            let refused = World::new().forge(&format!("{command} {recipe} --offline --with rocm={release}")).failure();
            refused.says(reason).says(release);
        }
    }
}

#[test]
fn the_first_and_last_releases_that_a_recipe_serves_are_not_refused() {
    let world = World::new();
    for (recipe, releases) in [
        ("rocm", "6.0.0 6.0.3 6.1.5 6.2.4 6.3.4 6.4.4 7.0.3 7.1.1 7.2.4 7.14.0 7.14.1 10.0.0 10.9.9"),
        ("likwid", "6.2.0 7.2.4"),
        ("ort-migraphx", "7.0.0 7.2.4 10.1.0 10.2.0"),
        ("rocblas", "7.2.0 7.2.4"),
        ("rocprofiler", "6.1.0 7.2.4"),
    ] {
        for release in releases.split(' ') {
            world.forge(&format!("build {recipe} --offline --with rocm={release}")).failure().says("forge is offline");
        }
    }
}
