//! What stands in for AMD's apt repositories and for the sources that build on ROCm. The real
//! parts, and the scripts that arrange them, are in `tests/stand-ins/rocm`.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::git::Repositories;
use super::images::{staged, stand_in};
use super::material::bash;
use super::repository::{Deb, Repository, Signer, rocm_version};
use super::server::Server;

/// Each release, with its directory and the suite that is served.
const RELEASES: [(&str, &str, &str); 4] =
    [("6.1.0", "6.1", "jammy"), ("7.0.3", "7.0.3", "noble"), ("7.1.1", "7.1.1", "noble"), ("7.2.1", "7.2.1", "noble")];

/// Each package, with what it depends on besides `rocm-core`. `libnuma1` is the distribution's.
const PACKAGES: [(&str, &str); 26] = [
    ("amd-smi-lib", ""),
    ("comgr", ""),
    ("hip-dev", "hip-runtime-amd, hipcc, hsa-rocr-dev, rocm-llvm"),
    ("hip-runtime-amd", "comgr, hsa-rocr, rocminfo"),
    ("hipblaslt-dev", ""),
    ("hipcc", "rocm-llvm"),
    ("hsa-amd-aqlprofile", ""),
    ("hsa-rocr", "libnuma1"),
    ("hsa-rocr-dev", "hsa-rocr"),
    ("migraphx", "hip-runtime-amd"),
    ("migraphx-dev", "migraphx"),
    ("miopen-hip-dev", ""),
    ("rocblas-dev", ""),
    ("rocm-cmake", ""),
    ("rocm-dbgapi", ""),
    ("rocm-device-libs", ""),
    ("rocm-llvm", ""),
    ("rocm-smi-lib", ""),
    ("rocminfo", "hsa-rocr"),
    ("rocprofiler", "hsa-amd-aqlprofile, hsa-rocr"),
    ("rocprofiler-dev", "hsa-rocr-dev, rocprofiler"),
    ("rocprofiler-register", ""),
    ("rocprofiler-sdk", ""),
    ("roctracer", ""),
    ("roctracer-dev", "roctracer"),
    ("rocm", "hip-dev, migraphx-dev, rocblas-dev, rocprofiler-dev"),
];

/// `usr`, `likwid` and `navi21`, from Debian's packages.
pub fn real_parts() -> PathBuf {
    staged("rocm/debian.sh", &[], &[])
}

/// `https://repo.radeon.com/`: a signed repository for each release, and the key.
pub fn apt() -> Server {
    let debian = real_parts();
    let contents = staged("rocm/packages.sh", &["rocm/packages", "rocm/library.c"], &[("DEBIAN", text(&debian))]);
    let name = format!("{}{}", text(&contents), include_str!("amd.rs"));
    let name = format!("rocm-apt-{}", &super::registry::sha256(name.as_bytes())[59..]);
    Server::directory(super::material::material(&name, |top| {
        let signer = Signer::default();
        for (release, directory, suite) in RELEASES {
            let debs = PACKAGES.map(|(name, depends)| package(name, depends, release, &contents.join(name)));
            let repository = Repository::pooled(suite, &[&debs[..], &[Deb::rocm_core(release)]].concat(), &signer);
            let into = top.join("rocm/apt").join(directory);
            repository.bash(&format!("mkdir -p '{0}'; cp -r dists pool '{0}'", into.display()));
        }
        fs_err::write(top.join("rocm/rocm.gpg.key"), signer.public_key()).unwrap();
    }))
}

fn package(name: &str, depends: &str, release: &str, contents: &Path) -> Deb {
    let core = format!("rocm-core (= {})", rocm_version(release, release));
    let deb = Deb::rocm(name, "1.0.0", release)
        .field("Depends", format!("{core}, {depends}").trim_end_matches(", "))
        .file(&format!("share/doc/{name}/README"), name);
    let entries = walkdir::WalkDir::new(contents).into_iter().flatten().filter(|entry| !entry.file_type().is_dir());
    entries.fold(deb, |deb, entry| {
        let path = text(entry.path().strip_prefix(contents).unwrap());
        if entry.path_is_symlink() {
            return deb.link(path, text(&fs_err::read_link(entry.path()).unwrap()));
        }
        let bytes = fs_err::read(entry.path()).unwrap();
        let bytes = str::from_utf8(&bytes).map_or(bytes.clone(), |text| text.replace("@RELEASE@", release).into());
        match fs_err::metadata(entry.path()).unwrap().permissions().mode() & 0o100 {
            0 => deb.file(path, bytes),
            _ => deb.executable(path, bytes),
        }
    })
}

/// Adds `ROCm/rocprofiler`, with the tag `rocm-6.1.0` and the later branch `amd-staging`; and
/// `RRZE-HPC/likwid`, with the real source of 5.4.1 as `v5.5.1` and a small stand-in as `small`.
pub fn add_repositories(repositories: &Repositories) {
    let copy = |from: &Path| format!("cp -r '{}'/. .", from.display());
    let perfetto = "mkdir -p plugin/perfetto; touch plugin/perfetto/perfetto_sdk";
    let release = format!("{}; {perfetto}; echo -n tag >revision", copy(&stand_in("rocm/rocprofiler")));
    repositories.commit("ROCm/rocprofiler", &release);
    let later = "git tag rocm-6.1.0; git switch -qc amd-staging; rm -r plugin; echo -n branch >revision";
    repositories.commit("ROCm/rocprofiler", later);

    repositories.commit("RRZE-HPC/likwid", &format!("{}; git add -Af", copy(&real_parts().join("likwid"))));
    let small = format!("git tag v5.5.1; git switch -q --orphan small; {}", copy(&stand_in("rocm/likwid")));
    repositories.commit("RRZE-HPC/likwid", &small);
}

/// The downloads of one release of `ROCm/rocm-libraries`. rocBLAS has real logic files for navi21.
pub fn rocm_libraries() -> Server {
    let directory = tempfile::tempdir().unwrap();
    let script = format!(
        "cp -r '{}'/{{rocblas,tensile}} .
         logic=rocblas/library/src/blas3/Tensile/Logic/asm_full; mkdir -p $logic; cp -r '{}/navi21' $logic
         for name in rocblas tensile; do tar -czf $name.tar.gz $name; done",
        stand_in("rocm").display(),
        real_parts().display(),
    );
    bash(directory.path(), &script);
    let archives = ["rocblas.tar.gz", "tensile.tar.gz"];
    Server::files(archives.map(|name| (name, fs_err::read(directory.path().join(name)).unwrap())))
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}
