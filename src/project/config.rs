//! `forge.toml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::imports::ImportTable;
use super::{Profiles, RemoteConfig};
use crate::cache::CacheConfig;
use crate::document::{Diagnostic, Document};
use crate::net::Mirrors;
use crate::platform::Platform;
use crate::recipe::Value;

const FORMAT: u32 = 1;

/// The settings of a forge project.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "forge.toml"))]
pub struct Config {
    /// The version of this file's format: 1, the default.
    format: Option<u32>,
    /// The store's directory, from the project or from `~`; by default in the user's cache directory.
    pub store: Option<PathBuf>,
    /// What `forge lock` pins; if none is listed, this machine's.
    pub platforms: Vec<Platform>,
    /// Values for the recipes' options, which beat their defaults.
    pub options: BTreeMap<String, Value>,
    /// What `--profile` can name, besides `release` and `debug`.
    #[serde(rename = "profile")]
    #[cfg_attr(test, schemars(with = "BTreeMap<String, super::profiles::ProfileTable>"))]
    pub profiles: Profiles,
    /// From a URL prefix or a host to the URL that replaces it.
    #[cfg_attr(test, schemars(with = "BTreeMap<String, String>"))]
    pub mirrors: Mirrors,
    /// The caches to ask, in order.
    #[serde(rename = "cache")]
    pub caches: Vec<CacheConfig>,
    /// The machines that `--on` can name.
    #[serde(rename = "remote")]
    pub remotes: Vec<RemoteConfig>,
    /// Other projects whose recipes and pins this one uses. Its own win.
    #[serde(rename = "import")]
    #[cfg_attr(test, schemars(with = "Vec<ImportTable>"))]
    pub imports: Vec<toml::Spanned<ImportTable>>,
    #[serde(skip)]
    pub(super) document: Option<Document>,
}

impl Config {
    pub(super) fn read(root: &Path) -> Result<Self, Diagnostic> {
        let Some(document) = Document::read(&root.join("forge.toml"))? else { return Ok(Self::default()) };
        let table = document.table()?;
        document.check_format(table.get_ref(), FORMAT)?;
        let config: Self = document.deserialize(table)?;
        Ok(Self {
            store: config.store.map(|store| if store.starts_with("~") { store } else { root.join(store) }),
            caches: config.caches.into_iter().map(|cache| cache.relative_to(root)).collect(),
            document: Some(document),
            ..config
        })
    }
}

#[test]
fn the_project_schema_is_current() {
    crate::recipe::schema::check_current("project", &crate::recipe::schema::of::<Config>());
}
