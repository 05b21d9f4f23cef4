//! apt's lists of sources, in the one-line form and in deb822, and those that a root holds.

use super::AptError;
use super::keyring::Keyring;
use super::listing::{Suite, Trust};
use super::release::paragraphs;
use super::transport::Transport;
use crate::store::{Contents, Store};
use crate::tree::{File, Links, Tree};

/// For a list of sources or a keyring.
pub(super) const MAX_FILE_BYTES: u64 = 16 << 20;

/// One suite of binary packages at one URL.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct SourceEntry {
    pub url: String,
    pub suite: String,
    pub components: Vec<String>,
    /// Empty for every architecture.
    pub architectures: Vec<String>,
    /// Paths and fingerprints, or an armoured key.
    pub signed_by: Option<String>,
    pub trusted: bool,
}

/// The entries of the file called `name`. Files that apt would ignore have none.
pub(super) fn parse(name: &str, bytes: &[u8]) -> Result<Vec<SourceEntry>, String> {
    match name.rsplit_once('.') {
        Some((_, "list")) => Ok(String::from_utf8_lossy(bytes).lines().filter_map(one_line).collect()),
        Some((_, "sources")) => Ok(paragraphs(bytes)?.iter().flat_map(stanza).collect()),
        _ => Ok(Vec::new()),
    }
}

fn one_line(line: &str) -> Option<SourceEntry> {
    let line = line.trim_start_matches('\u{feff}').split('#').next()?;
    let rest = line.trim().strip_prefix("deb")?.strip_prefix([' ', '\t'])?.trim_start();
    let (options, rest) = rest.strip_prefix('[').map_or(Some(("", rest)), |rest| rest.split_once(']'))?;
    let option = |name: &str| options.split_whitespace().find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
    let mut words = rest.split_whitespace().map(str::to_owned);
    Some(SourceEntry {
        url: words.next()?,
        suite: words.next()?,
        components: words.collect(),
        architectures: option("arch").iter().flat_map(|list| list.split(',')).map(str::to_owned).collect(),
        signed_by: option("signed-by").map(str::to_owned),
        trusted: option("trusted") == Some("yes"),
    })
}

fn stanza(fields: &deb822_fast::Paragraph) -> Vec<SourceEntry> {
    let words = |name| fields.get(name).unwrap_or_default().split_whitespace().map(str::to_owned).collect::<Vec<_>>();
    if !words("Types").iter().any(|kind| kind == "deb") || words("Enabled") == ["no"] {
        return Vec::new();
    }
    let unfold =
        |text: &str| text.lines().map(|it| if it.trim() == "." { "" } else { it }).collect::<Vec<_>>().join("\n");
    let entry = |url: &String, suite| SourceEntry {
        url: url.clone(),
        suite,
        components: words("Components"),
        architectures: words("Architectures"),
        signed_by: fields.get("Signed-By").map(unfold),
        trusted: words("Trusted") == ["yes"],
    };
    words("URIs").iter().flat_map(|url| words("Suites").into_iter().map(|suite| entry(url, suite))).collect()
}

/// A root file system in the store.
pub(super) struct Root<'a> {
    pub store: &'a Store,
    pub tree: &'a Tree,
}

impl Root<'_> {
    /// The suites that its own apt would read, with its own keys.
    pub fn suites(&self, architecture: &str) -> Result<Vec<Suite>, AptError> {
        let mut suites = Vec::new();
        for (path, file) in self.file_and_parts("etc/apt/sources.list") {
            let unfit = |why| AptError::UnfitBase(format!("has a bad /{path}: {why}"));
            for entry in parse(&path, &self.read(&path, file)?).map_err(unfit)? {
                let is_remote = entry.url.starts_with("http://") || entry.url.starts_with("https://");
                if is_remote
                    && (entry.architectures.is_empty() || entry.architectures.iter().any(|it| it == architecture))
                {
                    let trust = if entry.trusted { Trust::Unchecked } else { self.keys(entry.signed_by.as_deref())? };
                    let name = entry.suite.replace("$(ARCH)", architecture);
                    let transport = Transport::direct(&entry.url.replace("$(ARCH)", architecture));
                    suites.push(Suite { transport, name, components: entry.components, trust });
                }
            }
        }
        if suites.is_empty() {
            return Err(AptError::UnfitBase(format!("lists no http or https repository for {architecture}")));
        }
        Ok(suites)
    }

    fn keys(&self, signed_by: Option<&str>) -> Result<Trust, AptError> {
        let mut keyring = Keyring::default();
        if let Some(key) = signed_by.filter(|text| text.contains("-----BEGIN")) {
            keyring.add(key.as_bytes());
            return Ok(Trust::Keys(keyring));
        }
        let words = signed_by.unwrap_or_default().split([',', ' ', '\n']).filter(|word| !word.is_empty());
        let (paths, fingerprints): (Vec<_>, Vec<_>) = words.partition(|word| word.starts_with('/'));
        let files = if paths.is_empty() {
            let mut files = self.file_and_parts("etc/apt/trusted.gpg");
            files.retain(|(path, _)| path.ends_with(".gpg") || path.ends_with(".asc"));
            files
        } else {
            paths.into_iter().filter_map(|path| self.file(path.to_owned())).collect()
        };
        for (path, file) in files {
            keyring.add(&self.read(&path, file)?);
        }
        if !fingerprints.is_empty() {
            keyring.keep_only(&fingerprints);
        }
        Ok(Trust::Keys(keyring))
    }

    fn file(&self, path: String) -> Option<(String, &File)> {
        self.tree.follow_file(&path, Links::Rooted).map(|file| (path, file))
    }

    /// The file at `path`, and those in `path.d`.
    fn file_and_parts(&self, path: &str) -> Vec<(String, &File)> {
        let directory = self.tree.resolve(format!("{path}.d"), Links::Rooted);
        let parts = directory.iter().flat_map(|it| self.tree.children(it)).map(|(path, _)| path.to_string());
        std::iter::once(path.to_owned()).chain(parts).filter_map(|path| self.file(path)).collect()
    }

    fn read(&self, path: &str, file: &File) -> Result<Vec<u8>, AptError> {
        if file.size > MAX_FILE_BYTES {
            return Err(AptError::UnfitBase(format!("has a {path} above 16 MiB, which is forge's limit")));
        }
        Ok(self.store.read(file)?)
    }
}
