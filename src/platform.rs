//! An operating system and a processor, written `linux-x86_64`; and how this one writes paths.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::report::{errors, through_serde};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Os {
    Linux,
    Windows,
    Android,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Arch {
    X86_64,
    Aarch64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Platform {
    pub os: Os,
    pub arch: Arch,
}

errors!(
    #[derive(Debug, thiserror::Error)]
    #[error("`{text}` is not a platform")]
    #[hint("write linux, windows or android, then `-x86_64` or `-aarch64`")]
    pub struct UnknownPlatform {
        text: String,
    }
);

impl Os {
    pub const ALL: [Self; 3] = [Self::Linux, Self::Windows, Self::Android];

    pub fn name(self) -> &'static str {
        match self {
            Self::Linux => "linux",
            Self::Windows => "windows",
            Self::Android => "android",
        }
    }
}

impl Arch {
    pub const ALL: [Self; 2] = [Self::X86_64, Self::Aarch64];

    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }

    /// The name that Debian and container images use.
    pub fn debian_name(self) -> &'static str {
        match self {
            Self::X86_64 => "amd64",
            Self::Aarch64 => "arm64",
        }
    }
}

impl Platform {
    /// The platform that forge is running on.
    pub const HOST: Self = Self {
        os: if cfg!(windows) { Os::Windows } else { Os::Linux },
        arch: if cfg!(target_arch = "aarch64") { Arch::Aarch64 } else { Arch::X86_64 },
    };
}

/// A path of this machine as CMake, templates and trees write it.
pub fn with_slashes(path: &str) -> String {
    path.replace(std::path::MAIN_SEPARATOR, "/")
}

/// A path of this machine as its shell and its search paths want it.
pub fn with_own_separators(path: &str) -> String {
    path.replace('/', std::path::MAIN_SEPARATOR_STR)
}

/// With no symlink in it, and on Windows without the `\\?\` that few programs take.
pub fn real_path(path: &std::path::Path) -> std::io::Result<std::path::PathBuf> {
    Ok(dunce::simplified(&fs_err::canonicalize(path)?).to_owned())
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.os.name(), self.arch.name())
    }
}

impl FromStr for Platform {
    type Err = UnknownPlatform;

    fn from_str(text: &str) -> Result<Self, UnknownPlatform> {
        let known = || {
            let lower = text.trim().to_ascii_lowercase();
            let (os, arch) = lower.split_once('-')?;
            Some(Self {
                os: Os::ALL.into_iter().find(|it| it.name() == os)?,
                arch: Arch::ALL.into_iter().find(|it| it.name() == arch || it.debian_name() == arch)?,
            })
        };
        known().ok_or_else(|| UnknownPlatform { text: text.to_owned() })
    }
}

impl TryFrom<String> for Platform {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map_err(through_serde)
    }
}

impl From<Platform> for String {
    fn from(platform: Platform) -> Self {
        platform.to_string()
    }
}
