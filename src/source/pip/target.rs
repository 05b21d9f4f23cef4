//! The Python and the platform that wheels are chosen for, in pip's terms.

use super::PipError;
use crate::platform::{Arch, Os, Platform};

/// Wheels for this glibc 2.x are preferred: they run on every supported distribution, and are the
/// oldest that use the C++11 ABI, without which a C++ SDK does not link.
const PREFERRED_GLIBC: u32 = 28;
const NEWEST_GLIBC: u32 = 39;

/// The C library of a base.
#[derive(Clone, Copy, Debug)]
pub enum Libc {
    /// With the number after `2.`.
    Gnu(u32),
    Musl,
}

pub(super) struct Target {
    minor: u8,
    patch: u8,
    platform: Platform,
    /// With none, the wheels may be run on any distribution.
    pub libc: Option<Libc>,
}

impl Target {
    pub fn new(python: &str, platform: Platform) -> Result<Self, PipError> {
        if platform.os == Os::Android {
            return Err(PipError::Unsupported(platform));
        }
        match python.split('.').map(|number| number.parse().ok()).collect::<Vec<_>>()[..] {
            [Some(3), Some(minor)] => Ok(Self { minor, patch: 0, platform, libc: None }),
            [Some(3), Some(minor), Some(patch)] => Ok(Self { minor, patch, platform, libc: None }),
            _ => Err(PipError::BadPython(python.to_owned())),
        }
    }

    pub fn interpreter_options(&self) -> [String; 3] {
        let abi = format!("--abi=cp3{}{}", self.minor, if self.minor < 8 { "m" } else { "" });
        ["--implementation=cp".to_owned(), format!("--python-version={}", self.full_version()), abi]
    }

    /// Best first.
    pub fn platform_tags(&self) -> Vec<String> {
        let arch = self.platform.arch.name();
        if self.platform.os == Os::Windows {
            return vec![format!("win_{}", self.platform.arch.debian_name())];
        }
        let mut tags = Vec::new();
        let (best, newest) = match self.libc {
            None => (PREFERRED_GLIBC, NEWEST_GLIBC),
            Some(Libc::Gnu(minor)) => (minor, minor),
            Some(Libc::Musl) => {
                return ["musllinux_1_2", "musllinux_1_1", "linux"].map(|it| format!("{it}_{arch}")).into();
            }
        };
        for glibc in (5..=best).rev().chain(best + 1..=newest) {
            tags.push(format!("manylinux_2_{glibc}_{arch}"));
            let aliases = [(17, "manylinux2014"), (12, "manylinux2010"), (5, "manylinux1")];
            tags.extend(aliases.iter().filter(|(of, _)| *of == glibc).map(|(_, alias)| format!("{alias}_{arch}")));
        }
        tags.push(format!("linux_{arch}"));
        tags
    }

    /// Every variable that an environment marker can test, as JSON.
    pub fn markers(&self) -> String {
        let (os_name, sys_platform, system, machine) = match (self.platform.os, self.platform.arch) {
            (Os::Windows, Arch::X86_64) => ("nt", "win32", "Windows", "AMD64"),
            (Os::Windows, Arch::Aarch64) => ("nt", "win32", "Windows", "ARM64"),
            (_, arch) => ("posix", "linux", "Linux", arch.name()),
        };
        let markers = serde_json::json!({
            "implementation_name": "cpython",
            "implementation_version": self.full_version(),
            "os_name": os_name,
            "platform_machine": machine,
            "platform_python_implementation": "CPython",
            // Some versions of pip fail to compare a release that is not a version.
            "platform_release": "0",
            "platform_system": system,
            "platform_version": "0",
            "python_full_version": self.full_version(),
            "python_version": format!("3.{}", self.minor),
            "sys_platform": sys_platform,
        });
        markers.to_string()
    }

    fn full_version(&self) -> String {
        format!("3.{}.{}", self.minor, self.patch)
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Python 3.{} on {}", self.minor, self.platform)
    }
}
