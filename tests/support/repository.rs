//! apt repositories, made as vendors make them: by dpkg-deb, reprepro, apt-ftparchive and gpg.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::material::bash;

/// The Debian name of this machine's architecture.
pub const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

#[derive(Clone)]
enum Item {
    File(Vec<u8>, u32),
    Link(String),
}

/// A package to be built.
#[derive(Clone)]
pub struct Deb {
    fields: BTreeMap<String, String>,
    /// Where the paths that are given go, ending in a slash unless it is the top.
    root: String,
    items: BTreeMap<String, Item>,
}

impl Deb {
    pub fn new(name: &str, version: &str) -> Self {
        Self { fields: BTreeMap::new(), root: String::new(), items: BTreeMap::new() }
            .field("Package", name)
            .field("Version", version)
            .field("Architecture", ARCHITECTURE)
            .field("Maintainer", "Tests <tests@example.invalid>")
            .field("Section", "devel")
            .field("Priority", "optional")
            .field("Description", "a test package")
    }

    /// A package of ROCm `release`, such as `7.2.1`, in AMD's layout: the paths that are given go
    /// below `/opt/rocm-7.2.1`, and the version is as [`rocm_version`] writes it.
    pub fn rocm(name: &str, version: &str, release: &str) -> Self {
        Self { root: format!("opt/rocm-{release}/"), ..Self::new(name, &rocm_version(version, release)) }
    }

    /// A stand-in for AMD's `rocm-core`, whose script makes `/opt/rocm`.
    pub fn rocm_core(release: &str) -> Self {
        let numbers = ["MAJOR", "MINOR", "PATCH"].iter().zip(release.split('.'));
        let header: String = numbers.map(|(part, number)| format!("#define ROCM_VERSION_{part} {number}\n")).collect();
        Self::rocm("rocm-core", release, release)
            .field("Depends", "libc6")
            .file(".info/version", format!("{release}-1\n"))
            .file("include/rocm-core/rocm_version.h", header)
            .script("postinst", &format!("update-alternatives --install /opt/rocm rocm /opt/rocm-{release} 100"))
    }

    pub fn field(mut self, name: &str, value: &str) -> Self {
        self.fields.insert(name.to_owned(), value.to_owned());
        self
    }

    pub fn file(self, path: &str, contents: impl Into<Vec<u8>>) -> Self {
        self.with(path, Item::File(contents.into(), 0o644))
    }

    pub fn executable(self, path: &str, contents: impl Into<Vec<u8>>) -> Self {
        self.with(path, Item::File(contents.into(), 0o755))
    }

    pub fn link(self, path: &str, target: &str) -> Self {
        self.with(path, Item::Link(target.to_owned()))
    }

    /// A maintainer script, such as `postinst`.
    pub fn script(mut self, name: &str, body: &str) -> Self {
        self.items.insert(format!("DEBIAN/{name}"), Item::File(format!("#!/bin/sh\nset -e\n{body}\n").into(), 0o755));
        self
    }

    fn with(mut self, path: &str, item: Item) -> Self {
        self.items.insert(format!("{}{path}", self.root), item);
        self
    }

    /// Builds `NAME_VERSION_ARCHITECTURE.deb` in `directory`, the same bytes each time.
    pub fn build(&self, directory: &Path) -> PathBuf {
        let stage = tempfile::tempdir().unwrap();
        let control: String = self.fields.iter().map(|(name, value)| format!("{name}: {value}\n")).collect();
        let control = ("DEBIAN/control".to_owned(), Item::File(control.into(), 0o644));
        for (path, item) in self.items.clone().into_iter().chain([control]) {
            let path = stage.path().join(path);
            fs_err::create_dir_all(path.parent().unwrap()).unwrap();
            match item {
                Item::Link(target) => fs_err::os::unix::fs::symlink(target, path).unwrap(),
                Item::File(contents, mode) => {
                    fs_err::write(&path, contents).unwrap();
                    fs_err::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
                }
            }
        }
        let name = ["Package", "Version", "Architecture"].map(|field| &*self.fields[field]).join("_");
        let deb = directory.join(format!("{name}.deb"));
        let build = "find . -type d -exec chmod 755 {} +; SOURCE_DATE_EPOCH=1 dpkg-deb --root-owner-group -Zgzip -b .";
        bash(stage.path(), &format!("{build} '{}'", deb.display()));
        deb
    }
}

/// `1.0.0` in ROCm 7.2.1 is `1.0.0.70201-1~24.04`.
pub fn rocm_version(version: &str, release: &str) -> String {
    let number = release.split('.').fold(0, |number, part| number * 100 + part.parse::<u32>().unwrap());
    format!("{version}.{number}-1~24.04")
}

/// A signing key, in a gpg home of its own.
pub struct Signer {
    home: TempDir,
    pub fingerprint: String,
}

impl Default for Signer {
    fn default() -> Self {
        Self::generate("", "ed25519 sign never")
    }
}

impl Signer {
    /// `terms` are the algorithm, usage and expiry that `--quick-generate-key` takes.
    pub fn generate(options: &str, terms: &str) -> Self {
        let mut signer = Self { home: tempfile::tempdir().unwrap(), fingerprint: String::new() };
        signer.gpg(&format!("{options} --quick-generate-key tests@example.invalid {terms}"));
        signer.fingerprint = signer.fingerprints().remove(0);
        signer
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// The primary key's, then the subkeys'.
    pub fn fingerprints(&self) -> Vec<String> {
        let listing = self.gpg("--with-colons --list-keys");
        listing.lines().filter_map(|line| Some(line.strip_prefix("fpr:")?.trim_matches(':').to_owned())).collect()
    }

    pub fn gpg(&self, arguments: &str) -> String {
        bash(
            self.home(),
            &format!("gpg --homedir \"$PWD\" --batch --yes --pinentry-mode loopback --passphrase '' {arguments}"),
        )
    }

    /// The public key as it is now, armoured.
    pub fn public_key(&self) -> String {
        self.gpg("--armor --export")
    }
}

impl Drop for Signer {
    fn drop(&mut self) {
        duct::cmd!("gpgconf", "--homedir", self.home(), "--kill", "gpg-agent").run().ok();
    }
}

/// A directory to serve. A signed one holds its armoured key as `key.asc`.
pub struct Repository {
    directory: TempDir,
    /// The directory of the Release file, below the top.
    suite: String,
}

impl Repository {
    /// As AMD's: a pool, and `dists/SUITE` with the component `main`. One version of each name.
    pub fn pooled(suite: &str, debs: &[Deb], signer: &Signer) -> Self {
        let built = tempfile::tempdir().unwrap();
        Self::of_files(suite, &debs.iter().map(|deb| deb.build(built.path())).collect::<Vec<_>>(), signer)
    }

    /// Like [`Repository::pooled`], of debs that exist already.
    pub fn of_files(suite: &str, debs: &[PathBuf], signer: &Signer) -> Self {
        let repository = Self { directory: tempfile::tempdir().unwrap(), suite: format!("dists/{suite}") };
        let settings = format!(
            "Origin: Vendor\nCodename: {suite}\nArchitectures: {ARCHITECTURE}\nComponents: main\nSignWith: {}\n",
            signer.fingerprint
        );
        repository.write("conf/distributions", settings);
        repository.write("key.asc", signer.public_key());
        let debs: String = debs.iter().map(|deb| format!(" '{}'", deb.display())).collect();
        repository.bash(&format!("GNUPGHOME='{}' reprepro -b . includedeb {suite}{debs}", signer.home().display()));
        repository
    }

    /// As NVIDIA's: one directory, any number of versions, and only `Packages.gz`. It is not yet signed.
    pub fn flat(debs: &[Deb]) -> Self {
        let repository = Self { directory: tempfile::tempdir().unwrap(), suite: ".".to_owned() };
        debs.iter().for_each(|deb| drop(deb.build(repository.path())));
        repository.bash("apt-ftparchive packages . | gzip -n >Packages.gz");
        repository.release("");
        repository
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        let path = self.path().join(path);
        fs_err::create_dir_all(path.parent().unwrap()).unwrap();
        fs_err::write(path, contents).unwrap();
    }

    /// Runs a script at the top.
    pub fn bash(&self, script: &str) -> String {
        bash(self.path(), script)
    }

    /// Writes an unsigned Release for the indexes as they are, beginning with the lines `fields`.
    pub fn release(&self, fields: &str) -> &Self {
        let directory = self.path().join(&self.suite);
        let listing = bash(&directory, "rm -f Release InRelease Release.gpg; apt-ftparchive release .");
        fs_err::write(directory.join("Release"), format!("{fields}{listing}")).unwrap();
        self
    }

    /// Writes `InRelease`, `Release.gpg` and `key.asc`.
    pub fn sign(&self, signer: &Signer) -> &Self {
        self.sign_with(signer, "")
    }

    pub fn sign_with(&self, signer: &Signer, options: &str) -> &Self {
        let directory = self.path().join(&self.suite).display().to_string();
        signer.gpg(&format!("{options} -o '{directory}/InRelease' --clearsign '{directory}/Release'"));
        signer.gpg(&format!("{options} -o '{directory}/Release.gpg' --armor --detach-sign '{directory}/Release'"));
        self.write("key.asc", signer.public_key());
        self
    }
}
