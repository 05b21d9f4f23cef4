//! Every version of the catalog's files that a project can have copied, and the line by which a copy names its own.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::LazyLock;

use include_dir::{Dir, include_dir};

use crate::project::catalog;

/// `scripts/keep-catalog` adds one for each release, as `NUMBER-TREE.tar.gz`.
static ARCHIVES: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/project/copies/released");

/// Oldest first, and this forge's last.
static CATALOGS: LazyLock<Vec<Files>> = LazyLock::new(|| {
    let mut archives = Vec::from_iter(ARCHIVES.files());
    archives.sort_by_key(|file| file.path().to_str().and_then(|name| name.split('-').next()?.parse::<u32>().ok()));
    let released = archives.iter().map(|file| unpack(file.contents()).expect("a test unpacks each"));
    released.chain([catalog::files()]).collect()
});

const LABEL: &str = "# From forge's catalog ";

/// Texts by their paths in `recipes/`.
pub type Files = BTreeMap<String, String>;

fn unpack(archive: &[u8]) -> io::Result<Files> {
    let mut files = Files::new();
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(archive)).entries()? {
        let (mut entry, mut text) = (entry?, String::new());
        if entry.header().entry_type().is_file() {
            entry.read_to_string(&mut text)?;
            files.insert(String::from_utf8_lossy(&entry.path_bytes()).into_owned(), text);
        }
    }
    Ok(files)
}

/// The catalog's recipes and the files that they extend, such as `shared/ort`.
pub fn names() -> impl Iterator<Item = &'static str> {
    let names = CATALOGS.last().into_iter().flat_map(Files::keys).filter_map(|path| path.strip_suffix(".toml"));
    names.filter(|name| !name.strip_prefix("shared/").unwrap_or(name).contains('/'))
}

/// `NAME.toml` with the files in `NAME/`, from each catalog that has it, oldest first.
pub fn all(name: &str) -> Vec<Files> {
    CATALOGS.iter().filter_map(|catalog| part(catalog, name)).collect()
}

/// The same from this forge's catalog.
pub fn current(name: &str) -> Option<Files> {
    part(CATALOGS.last()?, name)
}

fn part(catalog: &Files, name: &str) -> Option<Files> {
    let is_own = |path: &str| path.strip_prefix(name).is_some_and(|rest| rest == ".toml" || rest.starts_with('/'));
    let own = catalog.iter().filter(|(path, _)| is_own(path)).map(|(path, text)| (path.clone(), text.clone()));
    catalog.contains_key(&format!("{name}.toml")).then(|| own.collect())
}

pub fn short_hash<'a>(texts: impl IntoIterator<Item = &'a String>) -> String {
    blake3::hash(serde_json::Value::from_iter(texts.into_iter().cloned()).to_string().as_bytes()).to_hex()[..8]
        .to_owned()
}

/// Which version a copy was made from, or last merged with.
pub struct Label {
    catalog: usize,
    pub hash: String,
}

impl Label {
    /// Takes it out of a copy's text.
    pub fn take(text: &mut String) -> Option<Self> {
        let line = text.split_inclusive('\n').rfind(|line| line.trim_start().starts_with(LABEL))?;
        let mut words = line.trim_start()[LABEL.len()..].split(|c: char| !c.is_ascii_alphanumeric());
        let label = Self { catalog: words.next()?.parse().ok()?, hash: words.find(|it| it.len() == 8)?.to_owned() };
        let (before, after) = text.rsplit_once(line)?;
        *text = format!("{}{after}", before.strip_suffix('\n').filter(|it| it.ends_with('\n')).unwrap_or(before));
        Some(label)
    }

    pub fn is_of_later_forge(&self) -> bool {
        self.catalog > CATALOGS.len()
    }
}

/// `text` as the project's copy of `NAME.toml`. The first release wrote no label, so its versions need none.
pub fn labelled(name: &str, text: &str) -> String {
    let Some(files) = current(name).filter(|files| part(&CATALOGS[0], name).as_ref() != Some(files)) else {
        return text.to_owned();
    };
    let (number, hash) = (CATALOGS.len(), short_hash(files.values()));
    format!("{}\n\n{LABEL}{number}, version {hash}. `forge update --catalog` reads this line.\n", text.trim_end())
}
