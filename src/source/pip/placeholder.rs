//! Source archives that stand in for wheels which their maker keeps on an index of its own.

use std::path::Path;

use super::{OWN_INDEX, PipError, own_index_hint};
use crate::archive;
use crate::net::public_url;
use crate::store::{Contents, Store};

const MAX_BYTES: u64 = 1 << 20;
/// Where an archive says how it is to be built or installed.
const INSTRUCTIONS: [&str; 3] = ["pyproject.toml", "setup.py", "PKG-INFO"];

/// What a small source archive says of where its wheels are. Nothing in it is run.
#[derive(Default)]
pub(super) struct Placeholder {
    /// Whether building it would only download the wheel.
    pub only_downloads: bool,
    index: Option<String>,
}

impl Placeholder {
    pub fn of(store: &Store, archive: &Path) -> Self {
        let text = instructions(store, archive).unwrap_or_default();
        Self { only_downloads: text.contains("[tool.wheel_stub]"), index: text.lines().find_map(named_index) }
    }

    /// The error for `wanted`, of which the indexes have only this.
    pub fn refusal(self, wanted: &str) -> PipError {
        let hints = match self.index {
            Some(index) => vec![format!("{OWN_INDEX}; this one names {index}, so if you trust that, set PIP_EXTRA_INDEX_URL={index}")],
            None => vec![
                "choose a version or a Python that has a wheel, or build it: with a `url` source, or with `pip` in a base".to_owned(),
                own_index_hint(),
            ],
        };
        PipError::SourceOnly { wanted: wanted.to_owned(), hints }
    }
}

fn instructions(store: &Store, path: &Path) -> Option<String> {
    fs_err::metadata(path).ok().filter(|metadata| metadata.len() <= MAX_BYTES)?;
    let import = store.import().ok()?;
    let tree = archive::unpack_file(&import, path, "the source archive").ok()?.tree;
    let text = |name: &str| {
        let (_, file) =
            tree.files().find(|(path, _)| path.as_str().split_once('/').is_some_and(|(_, it)| it == name))?;
        let bytes = (file.size <= MAX_BYTES).then(|| import.read(file))?.ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned() + "\n")
    };
    Some(INSTRUCTIONS.into_iter().filter_map(text).collect())
}

/// The URL after `index_url` or `--extra-index-url`.
fn named_index(line: &str) -> Option<String> {
    let rest = &line[line.to_ascii_lowercase().replace('-', "_").find("index_url")?..];
    let url =
        rest[rest.find("http")?..].split(|it: char| !it.is_ascii_alphanumeric() && !":/._-".contains(it)).next()?;
    url.contains("://").then(|| public_url(url))
}
