//! `.gitmodules` and `.lfsconfig`: committed files in git's configuration format.

use std::collections::BTreeMap;

use super::Failure;
use crate::store::Contents;
use crate::tree::{Entry, Tree};

const MAX_SETTINGS_BYTES: u64 = 1 << 20;

/// By dotted key. A file that is not there has none.
pub(super) fn read(
    files: &Tree,
    name: &'static str,
    contents: &impl Contents,
) -> Result<BTreeMap<String, String>, Failure> {
    let mut settings = BTreeMap::new();
    let Some(file) = files.get(name).and_then(Entry::as_file) else { return Ok(settings) };
    let refuse = |why: &str| Failure::Settings { name, why: why.to_owned() };
    if file.size > MAX_SETTINGS_BYTES {
        return Err(refuse("it is larger than 1 MiB"));
    }
    // Git ignores includes here, and libgit2 would follow them to this machine's files.
    let squeezed: String = String::from_utf8_lossy(&contents.read(file)?).split_whitespace().collect();
    if squeezed.to_ascii_lowercase().contains("[include") {
        return Err(refuse("it includes another file"));
    }
    let config = git2::Config::open(&contents.path_of(file)).map_err(|error| refuse(error.message()))?;
    config.entries(None)?.for_each(|entry| {
        if entry.has_value() {
            let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
            settings.insert(text(entry.name_bytes()), text(entry.value_bytes()));
        }
    })?;
    Ok(settings)
}
