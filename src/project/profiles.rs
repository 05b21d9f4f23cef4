//! The `[profile.NAME]` tables, and the profiles that are built in.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;

use crate::recipe::{BuildType, Profile, ProfileFlags, RELEASE, Value};
use crate::report::{Message, listed, message, suggestion, through_serde};

const DEBUG: &str = "debug";

/// All but [`RELEASE`].
#[derive(Deserialize)]
#[serde(from = "BTreeMap<Name, ProfileTable>")]
pub struct Profiles(BTreeMap<String, Arc<Profile>>);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "profile"))]
pub(super) struct ProfileTable {
    /// It replaces that of every recipe. By default each keeps its own, but in `debug`.
    build_type: Option<BuildType>,
    /// For compiling C and C++, and for linking.
    cflags: Flags,
    /// For C++ alone, after `cflags`.
    cxxflags: Flags,
    /// For compiling CUDA.
    cudaflags: Flags,
    /// For compiling HIP.
    hipflags: Flags,
    /// For linking.
    ldflags: Flags,
    /// Values for the recipes' options, which beat those of `[options]`.
    options: BTreeMap<String, Value>,
    /// Whether results keep the sources that their debug information names; by default they do.
    debug_sources: Option<bool>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
struct Name(String);

#[derive(Default, Deserialize)]
#[serde(try_from = "Value")]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(inline, with = "crate::document::List"))]
struct Flags(Vec<String>);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let is_plain = name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let refusal = match name.as_str() {
            RELEASE => message!("the profile `{RELEASE}` cannot be changed, because every tool is built in it")
                .hint("give this one another name; FORGE_PROFILE makes it your default"),
            _ if is_plain => return Ok(Self(name)),
            _ => message!("`{name}` cannot name a profile").hint("use letters, digits, `-` and `_`"),
        };
        Err(through_serde(refusal))
    }
}

impl TryFrom<Value> for Flags {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let items = if let Value::List(items) = value { items } else { vec![value] };
        let mut flags = Vec::new();
        for item in items {
            let Value::Text(text) = item else {
                return Err(through_serde(message!("`{item}` is not a flag").hint("write a list of strings")));
            };
            if let Some(character) = text.chars().find(|c| !c.is_whitespace() && !ProfileFlags::may_hold(*c)) {
                let hint = "build systems do not agree on how to quote it; give this flag in a recipe";
                return Err(through_serde(message!("the flag `{text}` cannot hold `{character}`").hint(hint)));
            }
            flags.extend(text.split_whitespace().map(str::to_owned));
        }
        Ok(Self(flags))
    }
}

impl From<BTreeMap<Name, ProfileTable>> for Profiles {
    fn from(mut tables: BTreeMap<Name, ProfileTable>) -> Self {
        let has_debug_table = tables.contains_key(&Name(DEBUG.to_owned()));
        tables.entry(Name(DEBUG.to_owned())).or_default().build_type.get_or_insert(BuildType::Debug);
        let profile = |(Name(name), table): (Name, ProfileTable)| {
            let is_declared = name != DEBUG || has_debug_table;
            (name.clone(), Arc::new(Profile { is_declared, ..table.named(name) }))
        };
        Self(tables.into_iter().map(profile).collect())
    }
}

impl Default for Profiles {
    fn default() -> Self {
        BTreeMap::new().into()
    }
}

impl ProfileTable {
    fn named(self, name: String) -> Profile {
        let Self { build_type, cflags, cxxflags, cudaflags, hipflags, ldflags, options, debug_sources } = self;
        let [cflags, cxxflags, cudaflags, hipflags, ldflags] =
            [cflags, cxxflags, cudaflags, hipflags, ldflags].map(|flags| flags.0);
        let flags = ProfileFlags { build_type, cflags, cxxflags, cudaflags, hipflags, ldflags };
        let flags = (flags != ProfileFlags::default()).then(|| Arc::new(flags));
        Profile { name, flags, options, keeps_sources: debug_sources.unwrap_or(true), is_declared: true }
    }
}

impl Profiles {
    /// `None` for [`RELEASE`].
    pub fn get(&self, name: &str) -> Result<Option<Arc<Profile>>, Message> {
        let found = self.0.get(name).cloned();
        if found.is_some() || name == RELEASE {
            return Ok(found);
        }
        let names = || std::iter::once(RELEASE).chain(self.0.keys().map(String::as_str));
        let hint = suggestion(name, names())
            .unwrap_or_else(|| format!("choose among {}, or add [profile.{name}] to forge.toml", listed(names())));
        Err(message!("there is no profile `{name}`").hint(hint))
    }

    pub(super) fn declared(&self) -> impl Iterator<Item = &Arc<Profile>> {
        self.0.values().filter(|profile| profile.is_declared)
    }

    pub(super) fn add(&mut self, more: Vec<Arc<Profile>>) {
        self.0.extend(more.into_iter().map(|profile| (profile.name.clone(), profile)));
    }

    /// [`RELEASE`] first.
    pub fn all(&self) -> impl Iterator<Item = Option<Arc<Profile>>> {
        std::iter::once(None).chain(self.0.values().cloned().map(Some))
    }
}
