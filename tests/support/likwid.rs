//! The real LIKWID, from Debian's source package.

use std::path::PathBuf;

use super::material::{bash, material};

/// What its build and its programs need of a trixie base, or of the host.
pub const PACKAGES: [&str; 7] = ["gcc", "libc6-dev", "libhwloc-dev", "liblua5.3-dev", "lua5.3", "make", "perl"];

/// The source tree of 5.4.1, with Debian's patches applied.
pub fn source() -> PathBuf {
    let fetch = r#"
        mkdir -p apt/lists/partial; cd apt
        mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
        echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >list
        apt=(apt-get -qq -o Dir::Etc::sourcelist="$PWD/list" -o Dir::Etc::sourceparts=-
            -o Dir::State::lists="$PWD/lists" -o Dir::Cache="$PWD")
        "${apt[@]}" update; "${apt[@]}" source likwid
        mv likwid-*/ ../source; cd ..
        # Its .gitignore also matches a file that the build reads.
        rm -r apt source/.gitignore"#;
    material("likwid", |directory| drop(bash(directory, fetch))).join("source")
}

/// A recipe that builds it in `base`, which may be `host`. It ends inside `[build]`, and
/// turns the optimizer off, which takes most of the time.
///
/// `bin/likwid-topology` needs no privileges, and loads `lib/liblikwid.so` by the prefix's path.
pub fn recipe(base: &str) -> String {
    format!(
        r#"version = "5.4.1"
license = "GPL-3.0-or-later"

[[source]]
path = "{}"

[build]
base = "{base}"
apt = {PACKAGES:?}
script = '''
sed -i s/-O2/-O0/ make/include_GCC.mk
settings=(PREFIX="$PREFIX" ACCESSMODE=perf_event FORTRAN_INTERFACE=false)
make -j"$JOBS" "${{settings[@]}}"
make "${{settings[@]}}" install
'''
"#,
        source().display()
    )
}
