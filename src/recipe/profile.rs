//! Profiles: a build type, flags and options for a whole stack.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Value;

/// The default profile, which changes nothing. Where a [`Profile`] is optional, it is `None`.
pub const RELEASE: &str = "release";

/// Any but [`RELEASE`].
#[derive(Debug, PartialEq)]
pub struct Profile {
    pub name: String,
    /// With none, it only sets options.
    pub flags: Option<Arc<ProfileFlags>>,
    pub options: BTreeMap<String, Value>,
    /// Whether results keep the sources that their debug information names.
    pub keeps_sources: bool,
    /// Whether `forge.toml` has a table for it.
    pub is_declared: bool,
}

/// All that a job sees of a profile. No flag holds a character that a shell, Make or CMake would read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ProfileFlags {
    /// With none, each recipe keeps its own.
    pub build_type: Option<BuildType>,
    /// For C and C++, and for linking them.
    pub cflags: Vec<String>,
    pub cxxflags: Vec<String>,
    pub cudaflags: Vec<String>,
    pub hipflags: Vec<String>,
    pub ldflags: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(inline))]
pub enum BuildType {
    Release,
    RelWithDebInfo,
    MinSizeRel,
    Debug,
}

impl BuildType {
    pub const ALL: [Self; 4] = [Self::Release, Self::RelWithDebInfo, Self::MinSizeRel, Self::Debug];

    pub fn of(flags: Option<&ProfileFlags>) -> Self {
        flags.and_then(|flags| flags.build_type).unwrap_or(Self::Release)
    }

    /// As CMake has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Release => "Release",
            Self::RelWithDebInfo => "RelWithDebInfo",
            Self::MinSizeRel => "MinSizeRel",
            Self::Debug => "Debug",
        }
    }

    pub fn name_in_meson(self) -> &'static str {
        match self {
            Self::Release => "release",
            Self::RelWithDebInfo => "debugoptimized",
            Self::MinSizeRel => "minsize",
            Self::Debug => "debug",
        }
    }

    /// What stands for it where a build system has no build types.
    pub fn gnu_flags(self) -> &'static str {
        match self {
            Self::Release => "-O3",
            Self::RelWithDebInfo => "-O2 -g",
            Self::MinSizeRel => "-Os",
            Self::Debug => "-O0 -g",
        }
    }
}

impl Profile {
    pub fn name_of(profile: Option<&Self>) -> &str {
        profile.map_or(RELEASE, |profile| &profile.name)
    }

    /// What templates see of it.
    pub(super) fn in_templates(profile: Option<&Self>) -> [(&'static str, String); 3] {
        let flags = profile.and_then(|profile| profile.flags.as_deref());
        [
            ("profile", Self::name_of(profile).to_owned()),
            ("build_type", BuildType::of(flags).name().to_owned()),
            ("profile_flags", flags.map(ProfileFlags::joined).unwrap_or_default()),
        ]
    }
}

impl ProfileFlags {
    /// Each list, by its key in `forge.toml`.
    pub fn lists(&self) -> [(&'static str, &[String]); 5] {
        [
            ("cflags", &self.cflags),
            ("cxxflags", &self.cxxflags),
            ("cudaflags", &self.cudaflags),
            ("hipflags", &self.hipflags),
            ("ldflags", &self.ldflags),
        ]
    }

    fn all(&self) -> impl Iterator<Item = &str> {
        self.lists().into_iter().flat_map(|(_, flags)| flags).map(String::as_str)
    }

    pub fn joined(&self) -> String {
        Vec::from_iter(self.all()).join(" ")
    }

    pub fn may_give_debug_info(&self) -> bool {
        matches!(self.build_type, Some(BuildType::Debug | BuildType::RelWithDebInfo))
            || self.all().any(|flag| flag.starts_with("-g") && flag != "-g0" && !flag.starts_with("-gencode"))
    }

    /// Flags pass through variables, which each build system splits and unquotes in its own way.
    pub fn may_hold(character: char) -> bool {
        character.is_alphanumeric() || "-_=+,./:".contains(character)
    }
}
