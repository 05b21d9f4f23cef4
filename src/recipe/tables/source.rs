//! A `[[source]]` table as written.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

use crate::digest::{Algorithm, Checksum};
use crate::document::{Diagnostic, Document, Span};
use crate::recipe::keys::ORIGINS;
use crate::recipe::values::{Given, List, Text};
use crate::recipe::{
    AptSource, GitSource, Handling, Origin, PathSource, PipSource, Prefetch, Repository, Reshape, Source, Substitution,
    UrlSource,
};

pub(super) fn sources(tables: Vec<Spanned<SourceTable>>, document: &Document) -> Result<Vec<Source>, Diagnostic> {
    tables.into_iter().map(|table| SourceTable::validate(table, document)).collect()
}

/// One origin, and any keys that reshape its files.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "source"))]
pub(super) struct SourceTable {
    /// The URL of an archive or a file. A list gives alternates that serve the same bytes.
    url: Given<List>,
    /// The URL or path of a git repository.
    git: Given<String>,
    /// Debs to take from `repository`, with what they depend on there.
    apt: Given<List>,
    /// A container image, such as `ubuntu:24.04`.
    image: Given<String>,
    /// Wheels to take, such as `cmake==3.31.6`.
    pip: Given<List>,
    /// Another recipe, whose own tree is taken.
    recipe: Given<String>,
    /// A directory or an archive, relative to this file.
    path: Given<String>,
    /// For `url`: a hash that is checked, and is never the pin.
    sha1: Given<String>,
    /// For `url`: the file's hash, which pins it with no download.
    sha256: Given<String>,
    /// For `url`: the file's hash, which pins it with no download.
    sha512: Given<String>,
    /// For `url` and `path`: `false` keeps the file whole.
    unpack: Given<bool>,
    /// With `unpack = false`: makes the file a program.
    executable: Given<bool>,
    /// For `git`: a full commit, a tag, a branch or a ref; by default `HEAD`.
    rev: Given<String>,
    /// For `git`: `false` leaves out submodules.
    submodules: Given<bool>,
    /// For `git`: `false` leaves LFS files as pointers.
    lfs: Given<bool>,
    /// For `apt`: where the debs come from.
    repository: Given<Repository>,
    /// For `apt`: dependencies to leave out.
    without: Given<List>,
    /// For `pip`: the Python version to resolve for; by default "3.12".
    python: Given<String>,
    /// For `pip`: `false` takes the named wheels alone.
    dependencies: Given<bool>,
    /// Downloads that the source itself lists, to be pinned and laid out inside it.
    prefetch: Option<Prefetch>,
    /// A glob that matches one directory, which becomes the top.
    subdir: Given<String>,
    /// Globs of what to keep.
    include: List,
    /// Globs of what to leave out.
    exclude: List,
    /// Unified diffs to apply as by `patch -p1`, relative to this file.
    patches: List,
    /// Literal text to replace in files.
    substitute: Vec<Substitution>,
    /// From a glob to the path that its matches move to.
    #[serde(rename = "move")]
    #[cfg_attr(test, schemars(with = "BTreeMap<String, Text>"))]
    moves: BTreeMap<Spanned<String>, Text>,
    /// From a glob to the path that its matches are copied to.
    #[cfg_attr(test, schemars(with = "BTreeMap<String, Text>"))]
    copy: BTreeMap<Spanned<String>, Text>,
    /// Symlinks to make, from a name to its target.
    #[cfg_attr(test, schemars(with = "BTreeMap<String, Text>"))]
    link: BTreeMap<Spanned<String>, Text>,
    /// A directory to put all of it in.
    into: Given<String>,
}

impl SourceTable {
    fn validate(table: Spanned<Self>, document: &Document) -> Result<Source, Diagnostic> {
        let (whole, table) = (table.span(), table.into_inner());
        let (kind, span) = table.kind(whole, document)?;
        let origin = table.origin(kind, &span, document)?;
        let in_directory = |path: &Spanned<String>| {
            Spanned::new(path.span(), document.directory_at(&path.span()).join(path.get_ref()))
        };
        let texts = |map: BTreeMap<_, Text>| map.into_iter().map(|(from, to)| (from, to.0)).collect();
        let reshape = Reshape {
            subdir: table.subdir.0,
            include: table.include.0,
            exclude: table.exclude.0,
            patches: table.patches.0.iter().map(in_directory).collect(),
            substitute: table.substitute,
            moves: texts(table.moves),
            copies: texts(table.copy),
            links: texts(table.link),
            into: table.into.0,
        };
        Ok(Source { origin, reshape, prefetch: table.prefetch, span })
    }

    /// The one key that names the origin, once no other key belongs to another kind of source.
    fn kind(&self, whole: Span, document: &Document) -> Result<(&'static str, Span), Diagnostic> {
        let places = [
            self.url.span(),
            self.git.span(),
            self.apt.span(),
            self.image.span(),
            self.pip.span(),
            self.recipe.span(),
            self.path.span(),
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
            ("sha1", self.sha1.span(), &["url"]),
            ("sha256", self.sha256.span(), &["url"]),
            ("sha512", self.sha512.span(), &["url"]),
            ("unpack", self.unpack.span(), &["url", "path"]),
            ("executable", self.executable.span(), &["url", "path"]),
            ("rev", self.rev.span(), &["git"]),
            ("submodules", self.submodules.span(), &["git"]),
            ("lfs", self.lfs.span(), &["git"]),
            ("repository", self.repository.span(), &["apt"]),
            ("without", self.without.span(), &["apt"]),
            ("python", self.python.span(), &["pip"]),
            ("dependencies", self.dependencies.span(), &["pip"]),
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
        let texts = [&self.git, &self.image, &self.recipe, &self.path].into_iter().filter_map(Given::trimmed);
        let values: Vec<_> =
            [&self.url, &self.apt, &self.pip].into_iter().flat_map(Given::strings).chain(texts).collect();
        let Some(first) = values.first().filter(|_| !values.contains(&String::new())).cloned() else {
            return Err(
                document.error(span.clone(), format!("`{kind}` is empty\nhint: fill it in, or remove this source"))
            );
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
                rev: self.rev.trimmed().unwrap_or_else(|| "HEAD".to_owned()),
                submodules: self.submodules.unless_false(),
                lfs: self.lfs.unless_false(),
            }),
            "apt" => {
                let message = "`apt` needs a repository\nhint: add [source.repository] with its url, suite and key";
                let repository = self.repository.0.clone().ok_or_else(|| document.error(span.clone(), message))?;
                let repository = Repository::validate(repository, document)?;
                Origin::Apt(AptSource { packages: values, without: self.without.strings(), repository })
            }
            "image" => Origin::Image(first),
            "pip" => Origin::Pip(PipSource {
                requirements: values,
                python: self.python.trimmed().unwrap_or_else(|| "3.12".to_owned()),
                dependencies: self.dependencies.unless_false(),
            }),
            "recipe" => Origin::Recipe(first),
            _ => Origin::Path(PathSource { path: directory.join(first), handling: self.handling(document)? }),
        })
    }

    fn stated(&self, document: &Document) -> Result<Vec<Checksum>, Diagnostic> {
        let hashes =
            [(Algorithm::Sha1, &self.sha1), (Algorithm::Sha256, &self.sha256), (Algorithm::Sha512, &self.sha512)];
        let given = hashes.into_iter().filter_map(|(algorithm, text)| Some((algorithm, text.0.as_ref()?)));
        // An empty hash lets a template say that this version has no published one.
        let given = given.filter(|(_, text)| !text.get_ref().trim().is_empty());
        given
            .map(|(algorithm, text)| {
                algorithm.parse(text.get_ref()).map_err(|error| document.error(text.span(), error))
            })
            .collect()
    }

    fn handling(&self, document: &Document) -> Result<Handling, Diagnostic> {
        match (self.unpack.unless_false(), self.executable.0.as_ref().filter(|flag| *flag.get_ref())) {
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
