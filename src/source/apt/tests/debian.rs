//! forge against apt-get, on the real index of trixie.

use std::collections::BTreeSet;

use super::*;
use crate::source::apt::machine::MachineMirror;
use crate::support::material::bash;

const REQUESTS: [&str; 30] = [
    "hipcc",
    "hipcc libamdhip64-dev rocm-cmake cmake ninja-build",
    "librocblas-dev",
    "libonnxruntime-dev",
    "g++ make",
    "build-essential",
    "clang lld",
    "likwid",
    "python3-numpy python3-pip",
    "python3-torch",
    "libopencv-dev",
    "libboost-all-dev",
    "libopenblas-dev liblapack-dev",
    "libopenmpi-dev",
    "gfortran libhdf5-mpich-dev",
    "g++-aarch64-linux-gnu qemu-user",
    "gcc-mingw-w64-x86-64 wine64",
    "default-jdk maven",
    "rustc cargo",
    "git git-lfs curl",
    "libcurl4-gnutls-dev librtmp-dev",
    "postfix mailutils",
    "bsd-mailx",
    "gawk",
    "sysvinit-core openssh-server",
    "qt6-base-dev",
    "ffmpeg libavcodec-extra",
    "texlive-latex-extra",
    "ocl-icd-opencl-dev pocl-opencl-icd",
    "gnome-core",
];

/// With `--nocapture`, this prints how long hipcc takes, and where the choices differ.
#[test]
#[ignore = "needs apt and a Debian mirror; run scripts/test"]
fn apt_get_finds_forges_sets_complete_and_free_of_conflicts() {
    let (world, state) = (World::real(), tempfile::tempdir().unwrap());
    let (fetcher, trixie) = (world.fetcher(), mirrored("trixie"));
    let mirror = MachineMirror::find(&fetcher, "trixie", ARCHITECTURE).unwrap();
    let top = state.path().display();
    let keys = "signed-by=/usr/share/keyrings/debian-archive-keyring.gpg";
    fs_err::write(state.path().join("sources.list"), format!("deb [{keys}] {} trixie main\n", mirror.url())).unwrap();
    let settings = format!(
        "Dir::Etc {{ sourcelist \"{top}/sources.list\"; sourceparts \"{top}/none\"; \
         preferencesparts \"{top}/none\"; }};\n\
         Dir::State \"{top}\"; Dir::State::status \"{top}/status\"; Dir::Cache \"{top}\"; \
         Dir::Cache::pkgcache \"cache.bin\";\n\
         APT::Install-Recommends \"false\"; Acquire::Languages \"none\"; Acquire::GzipIndexes \"false\";\n\
         pkgCacheGen::ForceEssential \"dpkg\"; // and not apt itself\n\
         #clear APT::Update;\n#clear Acquire::IndexTargets::deb::DEP-11;\n"
    );
    fs_err::write(state.path().join("apt.conf"), settings).unwrap();
    bash(state.path(), "mkdir -p none lists/partial archives/partial; touch status; apt-get -c apt.conf -qq update");
    // This resolves as `-s` does, and is much quicker for not ordering the installation.
    let simulate = |packages: &str| {
        let output = bash(state.path(), &format!("apt-get -c apt.conf -qq --print-uris install {packages}"));
        let name = |line: &str| line.split(' ').nth(1).unwrap().split('_').next().unwrap().to_owned();
        output.lines().map(name).collect::<BTreeSet<_>>()
    };
    let hipcc = source(&["hipcc"], trixie.clone());
    let time = |what: &str, work: &dyn Fn()| {
        let start = std::time::Instant::now();
        work();
        println!("{what}: {:.2?}", start.elapsed());
    };
    time("forge, downloading the index", &|| drop(world.pin(&hipcc).unwrap()));
    time("forge, with the index in the store", &|| drop(world.pin(&hipcc).unwrap()));
    let uncached = "apt-get -c apt.conf -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= -s install hipcc";
    time("apt-get, with no binary cache", &|| drop(bash(state.path(), uncached)));
    crate::parallel::map(&REQUESTS, 2, |request| {
        let packages = strings(&request.split(' ').collect::<Vec<_>>());
        let wanted =
            RootPackages { packages: &packages, repository: Some(&trixie), below: None, platform: Platform::HOST };
        let pin = pin_root(&fetcher, &wanted, None).unwrap();
        let exact: Vec<_> = pin.packages.iter().map(|deb| format!("{}={}", deb.name, deb.version)).collect();
        let ours: BTreeSet<_> = pin.versions().into_keys().collect();
        assert_eq!(simulate(&format!("{} '?essential'", exact.join(" "))), ours, "{request}");
        let theirs = simulate(&format!("{request} '?essential'"));
        let (more, fewer): (Vec<_>, Vec<_>) = (ours.difference(&theirs).collect(), theirs.difference(&ours).collect());
        println!("{request}: {} packages; only forge {more:?}; only apt-get {fewer:?}", ours.len());
    });
}
