//! Images that stand in for Ubuntu's and NVIDIA's, made once from real packages by the scripts in
//! `tests/stand-ins/images`.

use std::path::{Path, PathBuf};

use super::material::{bash, cudnn_wheels, material};
use super::registry::{Registry, sha256};

/// The one apt source of these images. A mirror of it serves [`distribution`].
pub const DISTRIBUTION: &str = "http://distribution.example/";

/// One tag of an OCI layout.
pub struct Image {
    pub layout: PathBuf,
    pub tag: &'static str,
}

impl Image {
    /// This machine's Debian with gcc, g++, make, patch, python3 and dpkg, and no CMake or Ninja.
    pub fn debian() -> Self {
        let directory = staged("images/debian.sh", &[], &[("DISTRIBUTION", DISTRIBUTION)]);
        Self { layout: directory.join("layout"), tag: "debian" }
    }

    /// [`Self::debian`] in the layout of NGC's TensorRT 25.03, with the real nvcc 12.8 and cudart.
    pub fn ngc() -> Self {
        let below = Self::debian().layout;
        let directory = staged("images/ngc.sh", &["images/nvidia"], &[("BELOW", below.to_str().unwrap())]);
        Self { layout: directory.join("layout"), tag: "ngc" }
    }

    /// [`Self::ngc`] in over 60 layers, with two of cuDNN's real libraries and other bulk.
    pub fn ngc_in_many_layers() -> Self {
        let [below, wheel] = [Self::ngc().layout, cudnn_wheel()].map(|path| path.display().to_string());
        let directory =
            staged("images/ngc-layers.sh", &[], &[("BELOW", &below), ("CUDNN", &wheel), ("PARTS", "cnn ops")]);
        Self { layout: directory.join("layout"), tag: "ngc" }
    }

    /// Copies it to `name` (`repository:tag`), and gives the whole reference.
    pub fn push(&self, registry: &Registry, name: &str) -> String {
        registry.push(&self.layout, self.tag, name)
    }
}

fn cudnn_wheel() -> PathBuf {
    bash(&cudnn_wheels(), "echo -n $PWD/nvidia_cudnn*.whl").into()
}

/// A flat repository of these real packages, and of what they need beyond [`Image::debian`].
pub fn distribution(packages: &str) -> PathBuf {
    let status = Image::debian().layout.with_file_name("status");
    staged("images/distribution.sh", &[], &[("PACKAGES", packages), ("STATUS", status.to_str().unwrap())])
}

/// A path in `tests/stand-ins`.
pub fn stand_in(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stand-ins").join(path)
}

/// What a stand-in's script makes. It runs again when it, the paths that it `reads` or `env` change.
pub fn staged(script: &str, reads: &[&str], env: &[(&str, &str)]) -> PathBuf {
    let list = format!("find {script} {} -type f -exec sha256sum {{}} + | sort", reads.join(" "));
    let inputs = sha256(format!("{}{env:?}", bash(&stand_in(""), &list)).as_bytes());
    let name = format!("{}-{}", script.trim_end_matches(".sh").replace('/', "-"), &inputs[inputs.len() - 12..]);
    material(&name, |directory| {
        let quote = |text: &str| shlex::try_quote(text).unwrap().into_owned();
        let env: String = env.iter().map(|(name, value)| format!("{name}={} ", quote(value))).collect();
        bash(directory, &format!("{env}bash {}; chmod -R a+rX .", quote(stand_in(script).to_str().unwrap())));
    })
}
