//! apt's lists of sources, in the one-line form and in deb822.

use super::release::paragraphs;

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
    pub removed_architectures: Vec<String>,
    /// Paths and fingerprints, or an armoured key.
    pub signed_by: Option<String>,
    pub trusted: bool,
    /// Whether its Release may be past its `Valid-Until`, as a snapshot's is.
    pub may_be_stale: bool,
}

impl SourceEntry {
    pub fn serves(&self, architecture: &str) -> bool {
        let is_listed = self.architectures.iter().any(|it| it == architecture || it == "all");
        (is_listed || self.architectures.is_empty()) && !self.removed_architectures.iter().any(|it| it == architecture)
    }

    /// An entry with only its options, which `get` finds by their one-line and their deb822 names.
    fn with_options<'a>(get: impl Fn(&str, &str) -> Option<&'a str>) -> Self {
        let list = |short, long| words(&get(short, long).unwrap_or_default().replace(',', " "));
        let switch = |name| get(name, name).and_then(boolean);
        let mut architectures = list("arch", "Architectures");
        if !architectures.is_empty() {
            architectures.extend(list("arch+", "Architectures-Add"));
        }
        Self {
            architectures,
            removed_architectures: list("arch-", "Architectures-Remove"),
            signed_by: get("signed-by", "Signed-By").map(unfold),
            trusted: switch("trusted") == Some(true),
            may_be_stale: [switch("check-valid-until"), switch("check-date")].contains(&Some(false)),
            ..Self::default()
        }
    }
}

/// The entries of the file at `path`. Files that apt would ignore have none.
pub(super) fn parse(path: &str, bytes: &[u8]) -> Result<Vec<SourceEntry>, String> {
    let name = path.rsplit('/').next().unwrap_or(path);
    let is_plain = !name.starts_with('.') && name.chars().all(|it| it.is_ascii_alphanumeric() || "_-.:".contains(it));
    match name.rsplit_once('.').filter(|_| is_plain) {
        Some((_, "list")) => Ok(String::from_utf8_lossy(bytes).lines().filter_map(one_line).collect()),
        Some((_, "sources")) => Ok(paragraphs(bytes)?.iter().flat_map(stanza).collect()),
        _ => Ok(Vec::new()),
    }
}

/// One entry for each suite. A later one adds its components, and the options that the first lacks.
pub(super) fn merged(entries: Vec<SourceEntry>) -> Vec<SourceEntry> {
    let mut suites: Vec<SourceEntry> = Vec::new();
    for mut entry in entries {
        let is_same = |it: &&mut SourceEntry| {
            it.suite == entry.suite && it.url.trim_end_matches('/') == entry.url.trim_end_matches('/')
        };
        let Some(first) = suites.iter_mut().find(is_same) else {
            suites.push(entry);
            continue;
        };
        entry.components.retain(|component| !first.components.contains(component));
        first.components.extend(entry.components);
        first.signed_by = first.signed_by.take().or(entry.signed_by);
        first.may_be_stale |= entry.may_be_stale;
    }
    suites
}

/// Fills in the one variable that a URL or a suite may hold.
pub(super) fn with_architecture(text: &str, architecture: &str) -> String {
    text.replace("$(ARCH)", architecture)
}

fn one_line(line: &str) -> Option<SourceEntry> {
    let line = line.trim_start_matches('\u{feff}').split('#').next()?.replace('"', "");
    let rest = line.trim().strip_prefix("deb")?.strip_prefix([' ', '\t'])?.trim_start();
    let (options, rest) = rest.strip_prefix('[').map_or(Some(("", rest)), |rest| rest.split_once(']'))?;
    let option =
        |name: &str, _: &str| options.split_whitespace().find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
    let mut words = words(rest).into_iter();
    let (url, suite) = (words.next()?, words.next()?);
    Some(SourceEntry { url, suite, components: words.collect(), ..SourceEntry::with_options(option) })
}

fn stanza(fields: &deb822_fast::Paragraph) -> Vec<SourceEntry> {
    let list = |name| words(fields.get(name).unwrap_or_default());
    if !list("Types").iter().any(|kind| kind == "deb") || fields.get("Enabled").and_then(boolean) == Some(false) {
        return Vec::new();
    }
    let shared =
        SourceEntry { components: list("Components"), ..SourceEntry::with_options(|_, name| fields.get(name)) };
    let entry = |url: &String, suite| SourceEntry { url: url.clone(), suite, ..shared.clone() };
    list("URIs").iter().flat_map(|url| list("Suites").into_iter().map(|suite| entry(url, suite))).collect()
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

/// In a field of several lines, a lone dot stands for an empty one.
fn unfold(text: &str) -> String {
    text.lines().map(|line| if line.trim() == "." { "" } else { line }).collect::<Vec<_>>().join("\n")
}

/// By any of the words that apt takes.
fn boolean(text: &str) -> Option<bool> {
    match &*text.trim().to_ascii_lowercase() {
        "yes" | "true" | "with" | "on" | "enable" | "1" => Some(true),
        "no" | "false" | "without" | "off" | "disable" | "0" => Some(false),
        _ => None,
    }
}
