//! A recipe's `[[source]]` tables: where files come from, and how they are reshaped.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use toml::Spanned;

use super::values::{List, Text};
use crate::digest::{Algorithm, Checksum};
use crate::document::{Diagnostic, Document, Span};

/// The keys that name a source's origin.
pub(super) const ORIGINS: [&str; 7] = ["url", "git", "apt", "image", "pip", "recipe", "path"];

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

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Repository {
    /// With none, the mirror that this machine's apt is set up for.
    pub url: Option<String>,
    /// Ends in `/` for a flat repository.
    pub suite: String,
    #[serde(default = "main_component")]
    pub components: Vec<String>,
    /// A URL, or a path, which is absolute once the recipe is loaded.
    pub key: Option<String>,
    #[serde(default)]
    pub trusted: bool,
    /// Where packages that the repository has dropped are still served.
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
pub struct Substitution {
    /// A glob.
    pub file: Spanned<String>,
    pub from: String,
    pub to: String,
}

/// Downloads that the source itself lists, to be pinned and laid out inside it.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prefetch {
    pub format: ListFormat,
    pub list: Spanned<String>,
    /// Globs over the names in the list.
    #[serde(default)]
    pub skip: Vec<String>,
    pub into: Spanned<String>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ListFormat {
    /// ONNX Runtime's `name;url;sha1` lines.
    OrtDeps,
}

type Given<T> = Option<Spanned<T>>;

/// A `[[source]]` table as written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SourceTable {
    url: Given<List>,
    git: Given<String>,
    apt: Given<List>,
    image: Given<String>,
    pip: Given<List>,
    recipe: Given<String>,
    path: Given<String>,
    sha1: Given<String>,
    sha256: Given<String>,
    sha512: Given<String>,
    unpack: Given<bool>,
    executable: Given<bool>,
    rev: Given<String>,
    submodules: Given<bool>,
    lfs: Given<bool>,
    repository: Given<Repository>,
    without: Given<List>,
    python: Given<String>,
    dependencies: Given<bool>,
    prefetch: Option<Prefetch>,
    subdir: Given<String>,
    #[serde(default)]
    include: List,
    #[serde(default)]
    exclude: List,
    #[serde(default)]
    patches: List,
    #[serde(default)]
    substitute: Vec<Substitution>,
    #[serde(default, rename = "move")]
    moves: BTreeMap<Spanned<String>, Text>,
    #[serde(default)]
    copy: BTreeMap<Spanned<String>, Text>,
    #[serde(default)]
    link: BTreeMap<Spanned<String>, Text>,
    into: Given<String>,
}

fn span<T>(given: &Given<T>) -> Option<Span> {
    given.as_ref().map(Spanned::span)
}

fn trimmed(given: &Given<String>) -> Option<String> {
    given.as_ref().map(|text| text.get_ref().trim().to_owned())
}

fn strings(given: &Given<List>) -> Vec<String> {
    given.iter().flat_map(|list| list.get_ref().trimmed()).collect()
}

fn unless_false(given: &Given<bool>) -> bool {
    given.as_ref().is_none_or(|flag| *flag.get_ref())
}

impl SourceTable {
    pub(super) fn validate(table: Spanned<Self>, document: &Document) -> Result<Source, Diagnostic> {
        let (whole, table) = (table.span(), table.into_inner());
        let (kind, span) = table.kind(whole, document)?;
        let origin = table.origin(kind, &span, document)?;
        let in_directory = |path: &Spanned<String>| {
            Spanned::new(path.span(), document.directory_at(&path.span()).join(path.get_ref()))
        };
        let texts = |map: BTreeMap<_, Text>| map.into_iter().map(|(from, to)| (from, to.0)).collect();
        let reshape = Reshape {
            subdir: table.subdir,
            include: table.include.0,
            exclude: table.exclude.0,
            patches: table.patches.0.iter().map(in_directory).collect(),
            substitute: table.substitute,
            moves: texts(table.moves),
            copies: texts(table.copy),
            links: texts(table.link),
            into: table.into,
        };
        Ok(Source { origin, reshape, prefetch: table.prefetch, span })
    }

    /// The one key that names the origin, once no other key belongs to another kind of source.
    fn kind(&self, whole: Span, document: &Document) -> Result<(&'static str, Span), Diagnostic> {
        let places = [
            span(&self.url),
            span(&self.git),
            span(&self.apt),
            span(&self.image),
            span(&self.pip),
            span(&self.recipe),
            span(&self.path),
        ];
        let mut given = ORIGINS.into_iter().zip(places).filter_map(|(kind, span)| Some((kind, span?)));
        let Some((kind, place)) = given.next() else {
            let message = "this source has no origin\nhint: give it url, git, apt, image, pip, recipe or path";
            return Err(document.error(whole, message));
        };
        if let Some((second, place)) = given.next() {
            let message = format!("this source has both `{kind}` and `{second}`\nhint: give each its own [[source]]");
            return Err(document.error(place, message));
        }
        let particular: [(_, _, &[_]); 12] = [
            ("sha1", span(&self.sha1), &["url"]),
            ("sha256", span(&self.sha256), &["url"]),
            ("sha512", span(&self.sha512), &["url"]),
            ("unpack", span(&self.unpack), &["url", "path"]),
            ("executable", span(&self.executable), &["url", "path"]),
            ("rev", span(&self.rev), &["git"]),
            ("submodules", span(&self.submodules), &["git"]),
            ("lfs", span(&self.lfs), &["git"]),
            ("repository", span(&self.repository), &["apt"]),
            ("without", span(&self.without), &["apt"]),
            ("python", span(&self.python), &["pip"]),
            ("dependencies", span(&self.dependencies), &["pip"]),
        ];
        for (key, span, kinds) in particular {
            if let Some(span) = span.filter(|_| !kinds.contains(&kind)) {
                let message = format!("`{key}` belongs to `{}` sources, not `{kind}`\nhint: remove it", kinds[0]);
                return Err(document.error(span, message));
            }
        }
        Ok((kind, place))
    }

    fn origin(&self, kind: &str, span: &Span, document: &Document) -> Result<Origin, Diagnostic> {
        let directory = document.directory_at(span);
        let texts = [&self.git, &self.image, &self.recipe, &self.path].into_iter().filter_map(trimmed);
        let values: Vec<_> = [&self.url, &self.apt, &self.pip].into_iter().flat_map(strings).chain(texts).collect();
        let Some(first) = values.first().filter(|_| !values.contains(&String::new())).cloned() else {
            return Err(document.error(span.clone(), format!("`{kind}` is empty")));
        };
        Ok(match kind {
            "url" => Origin::Url(UrlSource {
                urls: values,
                stated: self.stated(document)?,
                handling: self.handling(document)?,
            }),
            "git" => Origin::Git(GitSource {
                url: first,
                directory: directory.to_owned(),
                rev: trimmed(&self.rev).unwrap_or_else(|| "HEAD".to_owned()),
                submodules: unless_false(&self.submodules),
                lfs: unless_false(&self.lfs),
            }),
            "apt" => {
                let message = "`apt` needs a repository\nhint: add [source.repository] with its url, suite and key";
                let repository = self.repository.clone().ok_or_else(|| document.error(span.clone(), message))?;
                let repository = Repository::validate(repository, document)?;
                Origin::Apt(AptSource { packages: values, without: strings(&self.without), repository })
            }
            "image" => Origin::Image(first),
            "pip" => Origin::Pip(PipSource {
                requirements: values,
                python: trimmed(&self.python).unwrap_or_else(|| "3.12".to_owned()),
                dependencies: unless_false(&self.dependencies),
            }),
            "recipe" => Origin::Recipe(first),
            _ => Origin::Path(PathSource { path: directory.join(first), handling: self.handling(document)? }),
        })
    }

    fn stated(&self, document: &Document) -> Result<Vec<Checksum>, Diagnostic> {
        let hashes =
            [(Algorithm::Sha1, &self.sha1), (Algorithm::Sha256, &self.sha256), (Algorithm::Sha512, &self.sha512)];
        let given = hashes.into_iter().filter_map(|(algorithm, text)| Some((algorithm, text.as_ref()?)));
        // An empty hash lets a template say that this version has no published one.
        let given = given.filter(|(_, text)| !text.get_ref().trim().is_empty());
        given
            .map(|(algorithm, text)| {
                algorithm.parse(text.get_ref()).map_err(|error| document.error(text.span(), error))
            })
            .collect()
    }

    fn handling(&self, document: &Document) -> Result<Handling, Diagnostic> {
        match (unless_false(&self.unpack), self.executable.as_ref().filter(|flag| *flag.get_ref())) {
            (true, None) => Ok(Handling::Unpack),
            (false, None) => Ok(Handling::Keep),
            (false, Some(_)) => Ok(Handling::KeepExecutable),
            (true, Some(flag)) => {
                Err(document.error(flag.span(), "`executable` is for a file kept whole\nhint: add `unpack = false`"))
            }
        }
    }
}

impl Repository {
    pub(super) fn validate(given: Spanned<Self>, document: &Document) -> Result<Self, Diagnostic> {
        let (span, mut repository) = (given.span(), given.into_inner());
        if repository.url.is_some() && repository.key.is_none() && !repository.trusted {
            let message = "this repository has no `key`\n\
                           hint: give the URL or path of its signing key, or say `trusted = true` to check none";
            return Err(document.error(span, message));
        }
        if let Some(key) = repository.key.as_mut().filter(|key| !key.contains("://")) {
            *key = document.directory_at(&span).join(&key).to_string_lossy().into_owned();
        }
        Ok(repository)
    }
}
