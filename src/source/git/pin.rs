use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::digest::{Algorithm, Checksum, Fields};
use crate::platform::Platform;
use crate::source::package::{last_segment, remote};
use crate::source::{Package, Pin, Pinned, Purl};

/// A commit, which also fixes its submodules and LFS files.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GitPin {
    /// Without credentials.
    pub url: String,
    pub rev: String,
    pub commit: String,
}

impl GitPin {
    pub fn request_for(url: &str, rev: &str) -> Fields {
        Fields::default().with("git", url).with("rev", rev)
    }
}

impl Pinned for GitPin {
    fn request(&self) -> Fields {
        Self::request_for(&self.url, &self.rev)
    }

    fn label(&self) -> String {
        format!("{} at {}", self.url, self.rev)
    }

    fn versions(&self) -> BTreeMap<String, String> {
        [("commit".to_owned(), self.commit.clone())].into()
    }

    fn subject(&self) -> Option<Fields> {
        // The first release spelled some relative paths from another directory.
        let name = || Fields::default().with("name", last_segment(&self.url)).with("rev", &self.rev);
        remote(&self.url).is_none().then(name)
    }

    fn platform(&self) -> Option<Platform> {
        None
    }

    fn fields(&self) -> Fields {
        let Self { url: _, rev: _, commit } = self;
        Fields::default().with("pin", commit)
    }

    fn hashes(&self) -> BTreeMap<&str, &Checksum> {
        BTreeMap::new()
    }

    fn undated(&self) -> Pin {
        self.clone().into()
    }

    fn repeats_recipe(&self) -> bool {
        self.rev.eq_ignore_ascii_case(&self.commit)
    }

    fn is_redistributable(&self) -> bool {
        true
    }

    fn system_needs(&self) -> &[String] {
        &[]
    }

    fn packages(&self, _: Option<&str>) -> Vec<Package> {
        let (url, name) = (remote(&self.url), last_segment(&self.url));
        let name = name.strip_suffix(".git").unwrap_or(&name);
        let owner =
            url.as_ref().filter(|url| url.host_str() == Some("github.com")).and_then(|url| url.path_segments()?.next());
        let purl = match owner {
            Some(owner) => Purl::new("github", [&*owner.to_lowercase(), &*name.to_lowercase()], Some(&self.commit)),
            None => Purl::new("generic", [name], Some(&self.commit))
                .with("vcs_url", url.as_ref().map(|url| format!("git+{url}@{}", self.commit))),
        };
        let hashes = [Algorithm::Sha1, Algorithm::Sha256].into_iter().filter_map(|it| it.parse(&self.commit).ok());
        let package = Package::new(name, Some(&self.commit), purl, None);
        vec![Package { hashes: hashes.collect(), properties: vec![("rev", self.rev.clone())], ..package }]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_s_package_url_has_no_user_and_no_local_path() {
        let commit_id = Algorithm::Sha1.hash(b"").hex();
        for (url, start) in [
            ("https://github.com/Microsoft/onnxruntime.git", "pkg:github/microsoft/onnxruntime@ID"),
            ("git@github.com:ROCm/rocBLAS", "pkg:github/rocm/rocblas@ID"),
            ("ssh://me@host.invalid/a/b/", "pkg:generic/b@ID?vcs_url=git%2Bssh:%2F%2Fhost.invalid%2Fa%2Fb%2F%40ID"),
            ("/home/me/lib/.git", "pkg:generic/lib@ID"),
            ("file:///home/me/my%20lib", "pkg:generic/my%20lib@ID"),
            (r"C:\work\lib", "pkg:generic/lib@ID"),
        ] {
            let pin = GitPin { url: url.into(), rev: "main".into(), commit: commit_id.clone() };
            assert_eq!(pin.packages(None)[0].purl.to_string(), start.replace("ID", &commit_id));
        }
    }
}
