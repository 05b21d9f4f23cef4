//! `forge.toml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::cache::CacheConfig;
use crate::document::{Diagnostic, Document};
use crate::net::Mirrors;
use crate::platform::Platform;
use crate::recipe::Value;

const FORMAT: u32 = 1;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    format: Option<u32>,
    /// Absolute once read, unless it starts at `~`.
    pub store: Option<PathBuf>,
    /// What `forge lock` pins; if none is listed, this machine's.
    pub platforms: Vec<Platform>,
    pub options: BTreeMap<String, Value>,
    pub mirrors: Mirrors,
    #[serde(rename = "cache")]
    pub caches: Vec<CacheConfig>,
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
            ..config
        })
    }
}
