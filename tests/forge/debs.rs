//! Vendors' debs as sources: by URL, and from signed repositories.

use crate::support::material::bash;
use crate::support::repository::{Deb, Repository, Signer};
use crate::support::server::Server;
use crate::world::World;

fn rocm() -> [Deb; 2] {
    let config = "set(hip_INCLUDE_DIR \"/opt/rocm-7.2.1/include\")\n";
    let hip = Deb::rocm("hip-dev", "7.2.0", "7.2.1")
        .field("Depends", "rocm-core, libnuma1")
        .file("lib/cmake/hip/hip-config.cmake", config)
        .file(
            "lib/pkgconfig/hip.pc",
            "prefix=/opt/rocm-7.2.1\nName: hip\nDescription: x\nVersion: 7\nCflags: -I${prefix}/include\n",
        )
        .executable("libexec/hipconfig", "#!/bin/sh\ncat \"/opt/rocm-7.2.1/.info/version\"\n")
        .link("bin/hipconfig", "/opt/rocm-7.2.1/libexec/hipconfig");
    [Deb::rocm_core("7.2.1"), hip]
}

fn project(server: &Server) -> World {
    let (url, key) = (server.url(""), server.url("key.asc"));
    let source = "[[source]]\napt = ['hip-dev']\nsubdir = 'opt/rocm-*'";
    let world = World::named("my project");
    world.recipe("rocm", format!("{source}\nrepository = {{ url = '{url}', suite = 'noble', key = '{key}' }}"));
    world
}

#[test]
#[ignore = "needs gpg, reprepro, cmake and pkgconf; run scripts/test"]
fn a_vendors_root_becomes_the_prefix_and_its_files_follow() {
    let repository = Repository::pooled("noble", &rocm(), &Signer::default());
    let server = Server::directory(repository.path());
    let world = project(&server);
    let built = world.forge("build rocm").success().says("packages from the host: libc6, libnuma1");
    // The link that rocm-core's script would make, /opt/rocm, lies outside `subdir`.
    assert!(!built.stderr.contains("warning"), "{built:?}");
    let prefix = built.stdout.trim_end().to_owned();
    assert_eq!(world.forge("run rocm -- hipconfig").success().stdout, "7.2.1-1\n");

    world.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.21)\nproject(a NONE)\nfind_package(hip REQUIRED)\nfile(WRITE found ${hip_INCLUDE_DIR})");
    let consumers = r#"cmake -B build --toolchain "$(forge build rocm)/forge/toolchain.cmake" >&2; realpath "$(<found)"
        eval "set -- $(forge run rocm -- pkg-config --cflags hip)"; realpath "${1#-I}""#;
    assert_eq!(world.shell(consumers).success().stdout, format!("{prefix}/include\n").repeat(2));

    repository.bash("rm -r dists key.asc");
    let other = world.second_machine("other");
    assert_eq!(other.forge("run rocm --locked -- hipconfig").success().stdout, "7.2.1-1\n");

    // With the whole payload it is missed, unless it is a root that the recipe takes care of.
    other.edit("recipes/rocm.toml", "subdir = 'opt/rocm-*'", "");
    other.forge("build rocm").success().says("/opt/rocm -> /opt/rocm-7.2.1");
    other.write("recipes/rocm.toml", format!("relocate = ['/opt/rocm']\n{}", other.read("recipes/rocm.toml")));
    let quiet = other.forge("build rocm").success();
    assert!(!quiet.stderr.contains("postinst"), "{quiet:?}");
}

#[test]
#[ignore = "needs dpkg-deb; run scripts/test"]
fn a_deb_by_url_is_read_in_every_compression() {
    let directory = tempfile::tempdir().unwrap();
    let deb = rocm()[1].clone().file(".info/version", "7.2.1\n").build(directory.path());
    let (server, world) = (Server::directory(directory.path()), World::new());
    bash(directory.path(), &format!("dpkg-deb -R '{}' root", deb.display()));
    for compression in ["none", "gzip", "xz", "zstd"] {
        bash(directory.path(), &format!("dpkg-deb -Z{compression} -b root {compression}.deb"));
        let url = server.url(&format!("{compression}.deb"));
        world.recipe("hip", format!("[[source]]\nurl = '{url}'\nsubdir = 'opt/rocm-*'"));
        assert_eq!(world.forge("run hip -- hipconfig").success().stdout, "7.2.1\n");
    }
}

#[test]
#[ignore = "needs gpg and reprepro; run scripts/test"]
fn what_the_vendor_did_not_sign_is_refused_by_name_and_leaves_nothing() {
    let (repository, stranger) = (Repository::pooled("noble", &rocm(), &Signer::default()), Signer::default());
    repository.write("stranger.asc", stranger.public_key());
    let swap_deb = "deb=$(find pool -name 'hip-dev*.deb'); dpkg-deb -R $deb r; echo tampered >r/opt/rocm-7.2.1/x; dpkg-deb -b r $deb";
    for (damage, name, cause) in [
        ("rm dists/noble/{InRelease,Release.gpg}", "noble/Release", "not signed"),
        ("sed -i s/Vendor/Vandal/ dists/noble/InRelease", "noble/InRelease", "was altered"),
        ("cp stranger.asc key.asc", "noble/InRelease", "unknown key"),
        ("cd dists/noble/main/binary-*; echo >>Packages; gzip -kf Packages", "Packages", "is not the file that"),
        (swap_deb, "hip-dev_7.2.0", "does not match"),
    ] {
        let copy = tempfile::tempdir().unwrap();
        bash(copy.path(), &format!("cp -r '{}'/. .; {damage}", repository.path().display()));
        let server = Server::directory(copy.path());
        let world = project(&server);
        world.forge("build rocm").failure().says(name).says(cause).says("hint: ");
        assert!(!world.project.join(".forge/rocm").exists());
        assert_eq!(world.project.join("lockfile.toml").exists(), damage == swap_deb, "{damage}");
        bash(&world.store, "! grep -rq tampered .");
    }
}
