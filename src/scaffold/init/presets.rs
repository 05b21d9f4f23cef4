//! Adding a configure preset and a build preset to `CMakePresets.json`, in the version of the schema that it has.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{InitError, PRESETS, TOOLCHAIN, json};
use crate::store::optional;

/// Version 3, of CMake 3.21, is the first that needs no generator.
const NEW_FILE: &str = "{\n  \"version\": 3\n}\n";

pub struct Preset {
    pub name: String,
    pub recipe: String,
    pub profile: Option<String>,
    /// For forge.
    pub arguments: Vec<String>,
    pub inherits: Option<String>,
}

pub(super) struct Added {
    /// `None` if the file has it all.
    pub text: Option<String>,
    pub has_build_preset: bool,
    /// The settings of a preset that was there already, beyond those that were asked for.
    pub unasked: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Known {
    version: u32,
    #[serde(default)]
    include: Vec<String>,
    #[serde(default)]
    configure_presets: Vec<Value>,
    #[serde(default)]
    build_presets: Vec<Value>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Configure<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    inherits: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    generator: Option<&'a str>,
    binary_dir: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    toolchain_file: Option<&'a str>,
    cache_variables: BTreeMap<&'a str, &'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Build<'a> {
    name: &'a str,
    configure_preset: &'a str,
}

pub(super) fn add(directory: &Path, preset: &Preset) -> Result<Added, InitError> {
    if let Some(odd) = preset.arguments.iter().chain([&preset.name]).find(|it| it.contains([';', '$', '[', ']'])) {
        return Err(InitError::Unwritable(odd.clone()));
    }
    let path = directory.join(PRESETS);
    let old = optional(fs_err::read_to_string(&path))?.unwrap_or_else(|| NEW_FILE.to_owned());
    let mut seen = BTreeSet::new();
    let known = Known::read(&path, &mut seen)?.unwrap_or(Known { version: 3, ..Known::default() });
    // One name in two files makes CMake refuse them all.
    let users = Known::read(&directory.join("CMakeUserPresets.json"), &mut seen)?.unwrap_or_default();
    let (name, arguments) = (preset.name.as_str(), preset.arguments.join(";"));
    if [&users.configure_presets, &users.build_presets].iter().any(|presets| named(presets, name).is_some()) {
        return Err(InitError::Taken(name.to_owned()));
    }

    let mut variables = BTreeMap::from([("FORGE_RECIPE", preset.recipe.as_str())]);
    variables.extend(preset.profile.as_deref().map(|profile| ("FORGE_PROFILE", profile)));
    variables.extend((!arguments.is_empty()).then_some(("FORGE_ARGS", &*arguments)));
    let parent = preset.inherits.as_deref();
    if let Some(parent) = parent {
        named(&known.configure_presets, parent).ok_or_else(|| InitError::NoParent(parent.to_owned()))?;
        let own = known.toolchain(parent).filter(|file| !file.ends_with(&format!("/{TOOLCHAIN}")));
        variables.extend(own.map(|file| ("FORGE_TOOLCHAIN", file)));
    }

    let present = |key: &str| known.setting(name, &format!("/cacheVariables/{key}"), 0);
    let unasked = ["FORGE_PROFILE", "FORGE_ARGS"].into_iter().filter(|key| !variables.contains_key(key));
    let unasked =
        Vec::from_iter(unasked.filter_map(|key| Some(format!("{key}={}", present(key).filter(|it| !it.is_empty())?))));

    let invalid = |error: serde_json::Error| InitError::Invalid { path: path.clone(), why: error.to_string() };
    let (mut text, toolchain) = (old.clone(), format!("${{sourceDir}}/{TOOLCHAIN}"));
    if named(&known.configure_presets, name).is_none() {
        let is_old = known.version < 3;
        variables.extend(is_old.then_some(("CMAKE_TOOLCHAIN_FILE", &*toolchain)));
        let usual = known.configure_presets.iter().find_map(|it| it["generator"].as_str()).unwrap_or("Ninja");
        let inherited = parent.and_then(|parent| known.setting(parent, "/generator", 0));
        let configure = Configure {
            name,
            inherits: parent,
            generator: (is_old && inherited.is_none()).then_some(usual),
            binary_dir: "${sourceDir}/build/${presetName}",
            toolchain_file: (!is_old).then_some(&*toolchain),
            cache_variables: variables,
        };
        text = json::with_item(&text, "configurePresets", &configure).map_err(invalid)?;
    } else if variables.iter().any(|(key, value)| present(key) != Some(*value)) {
        return Err(InitError::Taken(name.to_owned()));
    }
    let has_build_preset = match named(&known.build_presets, name) {
        Some(build) => build["configurePreset"] == name,
        None if known.version < 2 => false,
        None => {
            text = json::with_item(&text, "buildPresets", &Build { name, configure_preset: name }).map_err(invalid)?;
            true
        }
    };
    Ok(Added { text: (text != old).then_some(text), has_build_preset, unasked })
}

fn named<'a>(presets: &'a [Value], name: &str) -> Option<&'a Value> {
    presets.iter().find(|preset| preset["name"] == name)
}

impl Known {
    /// With the presets of the files that it includes, but for those `seen`.
    fn read(path: &Path, seen: &mut BTreeSet<PathBuf>) -> Result<Option<Self>, InitError> {
        if !std::fs::canonicalize(path).is_ok_and(|real| seen.insert(real)) {
            return Ok(None);
        }
        let mut known: Self = serde_json::from_str(fs_err::read_to_string(path)?.trim_start_matches('\u{feff}'))
            .map_err(|error| InitError::Invalid { path: path.to_owned(), why: error.to_string() })?;
        for name in std::mem::take(&mut known.include) {
            let included = Self::read(&path.with_file_name("").join(name), seen)?.unwrap_or_default();
            known.configure_presets.extend(included.configure_presets);
            known.build_presets.extend(included.build_presets);
        }
        Ok(Some(known))
    }

    fn toolchain(&self, name: &str) -> Option<&str> {
        ["/toolchainFile", "/cacheVariables/CMAKE_TOOLCHAIN_FILE"].iter().find_map(|it| self.setting(name, it, 0))
    }

    /// The text at `pointer` in a configure preset, or else in the first that it inherits from.
    fn setting(&self, name: &str, pointer: &str, depth: usize) -> Option<&str> {
        let preset = named(&self.configure_presets, name).filter(|_| depth < self.configure_presets.len())?;
        if let Some(value) = preset.pointer(pointer) {
            return value.get("value").unwrap_or(value).as_str();
        }
        let parents = preset["inherits"].as_array().map_or(std::slice::from_ref(&preset["inherits"]), Vec::as_slice);
        parents.iter().find_map(|parent| self.setting(parent.as_str()?, pointer, depth + 1))
    }
}
