//! A recipe's sources: where files come from, and how they are reshaped.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use toml::Spanned;

use crate::digest::Checksum;
use crate::document::Span;

#[derive(Clone, Debug)]
pub struct Source {
    pub origin: Origin,
    pub reshape: Reshape,
    pub prefetch: Option<Prefetch>,
    /// The key that names the origin.
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Origin {
    Url(UrlSource),
    Git(GitSource),
    Apt(AptSource),
    /// An image reference, such as `nvcr.io/nvidia/tensorrt:25.03-py3`.
    Image(String),
    Pip(PipSource),
    Recipe(String),
    Path(PathSource),
}

#[derive(Clone, Debug)]
pub struct UrlSource {
    /// Alternates that serve the same bytes. There is at least one, and the first names the pin.
    pub urls: Vec<String>,
    /// The hashes that the recipe states, weakest first.
    pub stated: Vec<Checksum>,
    pub handling: Handling,
}

/// What becomes of a downloaded or local file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handling {
    Unpack,
    Keep,
    KeepExecutable,
}

#[derive(Clone, Debug)]
pub struct GitSource {
    /// As written.
    pub url: String,
    /// The recipe's directory, where a relative path starts.
    pub directory: PathBuf,
    /// A commit, tag or branch; `HEAD` if the recipe names none.
    pub rev: String,
    pub submodules: bool,
    pub lfs: bool,
}

#[derive(Clone, Debug)]
pub struct AptSource {
    /// Each is a name or `name=version`.
    pub packages: Vec<String>,
    pub without: Vec<String>,
    pub repository: Repository,
}

/// An apt repository. In a loaded recipe, the path of its key is absolute.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "repository"))]
pub struct Repository {
    /// Where the repository is. With none, the mirror that this machine's apt is set up for.
    pub url: Option<String>,
    /// A directory of `dists/`. One that ends in `/`, usually `./`, is a flat repository.
    pub suite: String,
    /// The parts of the suite to read.
    #[serde(default = "main_component")]
    pub components: Vec<String>,
    /// The URL or path of the signing keys.
    pub key: Option<String>,
    /// Whether to check no signature and no date.
    #[serde(default)]
    pub trusted: bool,
    /// A URL that still serves what the repository has dropped. `{date}` in it is the index's date.
    pub snapshot: Option<String>,
}

fn main_component() -> Vec<String> {
    vec!["main".to_owned()]
}

#[derive(Clone, Debug)]
pub struct PipSource {
    pub requirements: Vec<String>,
    /// The Python version to resolve for, such as `3.12`.
    pub python: String,
    /// Whether the requirements' own dependencies are taken too.
    pub dependencies: bool,
}

#[derive(Clone, Debug)]
pub struct PathSource {
    /// Absolute.
    pub path: PathBuf,
    /// Applies if the path is a file.
    pub handling: Handling,
}

/// The reshaping keys, in the order that they apply.
#[derive(Clone, Debug, Default)]
pub struct Reshape {
    pub subdir: Option<Spanned<String>>,
    pub include: Vec<Spanned<String>>,
    pub exclude: Vec<Spanned<String>>,
    /// Absolute paths.
    pub patches: Vec<Spanned<PathBuf>>,
    pub substitute: Vec<Substitution>,
    /// From a glob to a path.
    pub moves: BTreeMap<Spanned<String>, String>,
    pub copies: BTreeMap<Spanned<String>, String>,
    /// From a name to its target.
    pub links: BTreeMap<Spanned<String>, String>,
    pub into: Option<Spanned<String>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "substitution"))]
pub struct Substitution {
    /// A glob of the files to change.
    #[cfg_attr(test, schemars(with = "String"))]
    pub file: Spanned<String>,
    /// The literal text to replace, wherever it occurs.
    pub from: String,
    /// What replaces it.
    pub to: String,
}

/// Downloads that the source itself lists, to be pinned and laid out inside it.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "prefetch"))]
pub struct Prefetch {
    /// How the list is written.
    pub format: ListFormat,
    /// The list's path inside the source.
    #[cfg_attr(test, schemars(with = "String"))]
    pub list: Spanned<String>,
    /// Globs of the names in the list to leave out.
    #[serde(default)]
    pub skip: Vec<String>,
    /// The directory of the source that gets the downloads.
    #[cfg_attr(test, schemars(with = "String"))]
    pub into: Spanned<String>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(inline))]
pub enum ListFormat {
    /// ONNX Runtime's `name;url;sha1` lines.
    OrtDeps,
}
