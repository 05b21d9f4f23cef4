//! An image's configuration: the base's, with the bundle's variables and program.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::base::Base;
use super::{ImageError, ImageLayer, ImageWishes, PLACE};
use crate::action::Member;
use crate::assembly::Exports;
use crate::binary::scan;
use crate::digest::Checksum;
use crate::host::SYSTEM_PATH;
use crate::inspect::loader::LoadReport;
use crate::platform::Platform;
use crate::relocate::{PREFIX, inside};
use crate::store::{Contents, FIXED_MTIME};
use crate::tree::{Links, Tree};

const FOR_BUILDS: [&str; 2] = ["CMAKE_PREFIX_PATH", "PKG_CONFIG_PATH"];

/// The parts of NVIDIA's driver beyond `compute` and `utility`, by how their libraries' names start.
const CAPABILITIES: [(&str, &str); 4] = [
    ("libnvcuvid", "video"),
    ("libnvidia-encode", "video"),
    ("libnvidia-opticalflow", "video"),
    ("libnvoptix", "graphics"),
];

/// The base's variables under the recipes' exports.
pub(super) fn variables(
    base: &Base,
    mut members: Vec<Member>,
    bundle: &Tree,
    platform: Platform,
) -> Result<BTreeMap<String, String>, ImageError> {
    members.iter_mut().for_each(|member| member.export.compiler = None);
    let Exports { env: exported, mut prepend, libraries, .. } = Exports::gather(&members, bundle, platform)?;
    let mut env = base.env.clone();
    env.entry("PATH".to_owned()).or_insert_with(|| SYSTEM_PATH.join(":"));
    // A prefix has these on its PATH only where its programs can run.
    prepend.entry("PATH".to_owned()).or_default().extend(["bin", "usr/bin"].map(|path| format!("{PREFIX}/{path}")));
    // It comes before a RUNPATH, so the base's copy of an SDK would be loaded in place of the bundle's.
    if env.contains_key("LD_LIBRARY_PATH") {
        prepend.entry("LD_LIBRARY_PATH".to_owned()).or_default().extend(libraries);
    }
    env.extend(exported.into_iter().map(|(name, value)| (name, value.replace(PREFIX, PLACE))));
    for (name, mut paths) in prepend.into_iter().filter(|(name, _)| !FOR_BUILDS.contains(&name.as_str())) {
        let mut seen = BTreeSet::new();
        paths.retain(|path| inside(path, PREFIX).is_none_or(|it| bundle.follow(it, Links::Contained).is_some()));
        paths.retain(|path| seen.insert(path.clone()));
        if !paths.is_empty() {
            paths.extend(env.remove(&name).filter(|rest| !rest.is_empty()));
            env.insert(name, paths.join(":").replace(PREFIX, PLACE));
        }
    }
    Ok(env)
}

/// Asks NVIDIA's container toolkit for the driver, if the bundle links to `drivers` or opens CUDA's.
pub(super) fn ask_for_driver(
    env: &mut BTreeMap<String, String>,
    contents: &dyn Contents,
    bundle: &Tree,
    load: &LoadReport,
    drivers: &BTreeSet<String>,
) -> Result<(), ImageError> {
    let mut is_wanted = !drivers.is_empty();
    // CUDA's runtime, which nvcc links statically, opens the driver by its name.
    let mut files = Vec::from_iter(load.files.iter().filter_map(|it| bundle.follow_file(&it.path, Links::Contained)));
    files.sort_by_key(|file| std::cmp::Reverse(file.size));
    while !is_wanted && let Some(file) = files.pop() {
        scan(contents.open(file)?, &["libcuda.so"], |_, _, _| is_wanted = true)?;
    }
    if !is_wanted {
        return Ok(());
    }
    env.entry("NVIDIA_VISIBLE_DEVICES".to_owned()).or_insert_with(|| "all".to_owned());
    let granted = env.entry("NVIDIA_DRIVER_CAPABILITIES".to_owned()).or_default();
    let linked = CAPABILITIES.iter().filter(|(start, _)| drivers.iter().any(|name| name.starts_with(start)));
    let wanted = linked.map(|(_, capability)| *capability).chain(["compute", "utility"]);
    let all: BTreeSet<_> = granted.split(',').filter(|it| !it.is_empty()).chain(wanted).collect();
    if !all.contains("all") {
        *granted = Vec::from_iter(all).join(",");
    }
    Ok(())
}

/// `added` are the layers that forge wrote, each with the digest of its tar.
pub(super) fn to_json(
    base: &Base,
    wishes: &ImageWishes,
    entrypoint: &[String],
    env: &BTreeMap<String, String>,
    platform: Platform,
    added: &[(ImageLayer, Checksum)],
) -> Vec<u8> {
    let mut settings = base.config.config.clone().unwrap_or_default();
    // The base's arguments were for its own program.
    settings.retain(|name, value| !value.is_null() && !["Cmd", "ArgsEscaped", "OnBuild"].contains(&name.as_str()));
    settings.insert("Entrypoint".to_owned(), json!(entrypoint));
    settings.extend((!wishes.arguments.is_empty()).then(|| ("Cmd".to_owned(), json!(wishes.arguments))));
    settings.insert("Env".to_owned(), env.iter().map(|(name, value)| format!("{name}={value}")).collect());
    let mut labels = settings.get("Labels").and_then(Value::as_object).cloned().unwrap_or_default();
    labels.extend(wishes.labels.iter().map(|(name, value)| (name.clone(), json!(value))));
    settings.extend((!labels.is_empty()).then(|| ("Labels".to_owned(), labels.into())));

    let created = humantime::format_rfc3339(SystemTime::UNIX_EPOCH + Duration::from_secs(FIXED_MTIME)).to_string();
    let mut history = base.config.history.clone().unwrap_or_default();
    // Docker refuses a history that does not account for each layer.
    if history.iter().filter(|entry| entry["empty_layer"] != true).count() != base.layers().len() {
        history = vec![json!({ "created": created }); base.layers().len()];
    }
    let entry = |layer: &ImageLayer| json!({ "created": created, "created_by": format!("forge: {}", layer.recipes.join(", ")) });
    history.extend(added.iter().map(|(layer, _)| entry(layer)));
    let diff_ids = base.config.rootfs.diff_ids.iter().flatten().chain(added.iter().map(|(_, diff_id)| diff_id));

    let mut config = json!({
        "created": created,
        "os": platform.os.name(),
        "architecture": platform.arch.debian_name(),
        "config": settings,
        "rootfs": { "type": "layers", "diff_ids": Vec::from_iter(diff_ids) },
        "history": history,
    });
    base.config.variant.iter().for_each(|variant| config["variant"] = json!(variant));
    config.to_string().into_bytes()
}
