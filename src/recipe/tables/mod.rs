//! A recipe's tables as written, and the checks that make a [`Recipe`] of them. The comment on
//! each field is what editors show for its key, by way of `schemas/recipe.json`.

mod steps;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::values::{VariableName, texts, variables};
use super::{Base, Bundle, Compiler, Evidence, Export, Globs, Kind, Recipe, Requirement, Value};
use crate::document::{Diagnostic, Document, Given, List, Text};
use crate::report::{Message, message};
use crate::source::{Repository, SourceTable, fetch_content};
use steps::{BuildTable, TestTable};

/// A recipe for forge: sources, a build or a base, and what it needs.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "forge recipe"))]
pub(super) struct RecipeTable {
    // `Template` has read the first six. They are here for the schema, and to be suggested for a misspelling.
    /// The version of this file's format: 1, the default.
    #[serde(rename = "format")]
    #[cfg_attr(test, schemars(with = "u32"))]
    _format: IgnoredAny,
    /// Files that this recipe is merged over, relative to this file.
    #[serde(rename = "extends")]
    #[cfg_attr(test, schemars(with = "crate::recipe::schema::OneOrMany<String>"))]
    _extends: IgnoredAny,
    /// Each option's default. Options are shared by name, and scripts see them in capitals.
    #[serde(rename = "options")]
    #[cfg_attr(test, schemars(with = "BTreeMap<String, Value>"))]
    _options: IgnoredAny,
    /// Options, each with the values that `--matrix` builds.
    #[serde(rename = "matrix")]
    #[cfg_attr(test, schemars(with = "crate::recipe::schema::Matrix"))]
    _matrix: IgnoredAny,
    /// From a condition, such as `platform == "linux-x86_64"`, to what is merged over the recipe if it
    /// holds.
    #[serde(rename = "when")]
    #[cfg_attr(test, schemars(with = "BTreeMap<String, crate::recipe::schema::Conditional>"))]
    _when: IgnoredAny,
    /// The platforms that it serves, if not all.
    #[serde(rename = "platforms")]
    #[cfg_attr(test, schemars(with = "Vec<crate::platform::Platform>"))]
    _platforms: IgnoredAny,
    /// What it is, in a line.
    description: Option<String>,
    /// Its version, in quotes. Templates know it as `version`.
    version: Option<Text>,
    /// Its licence, as an SPDX expression.
    license: Option<String>,
    /// Recipes that are in the prefix, during the build and after it.
    needs: List,
    /// From a name to the bounds on its version, such as ">=10.2, <11".
    #[cfg_attr(test, schemars(with = "BTreeMap<String, Text>"))]
    requires: BTreeMap<Spanned<String>, Requirement>,
    /// From a name to the version of it that this recipe holds, besides its own.
    provides: BTreeMap<String, Text>,
    /// From a name that it provides to where its files show the real version.
    #[cfg_attr(test, schemars(with = "BTreeMap<String, EvidenceTable>"))]
    confirm: BTreeMap<Spanned<String>, EvidenceTable>,
    /// Where its files come from. With no `[build]`, they are the result.
    #[serde(rename = "source")]
    #[cfg_attr(test, schemars(with = "Vec<SourceTable>"))]
    _source: IgnoredAny,
    /// How it is built. The result is what the build adds to `$PREFIX`.
    build: Given<BuildTable>,
    /// Makes this recipe a root file system, for builds to run in.
    base: Given<BaseTable>,
    /// What it sets for the builds and the users of its prefix.
    export: ExportTable,
    /// A check of the composed prefix.
    test: Given<TestTable>,
    /// What `forge bundle` takes, besides the libraries that programs link to.
    bundle: BundleTable,
    /// Globs of the paths at which its files win over other recipes', and which its build may change.
    overrides: Globs,
    /// Install roots, such as `/opt/rocm`, whose mentions count as the prefix.
    relocate: List,
    /// Globs of the names of libraries that its files are meant to find on the host.
    #[serde(rename = "from-host")]
    from_host: Globs,
    /// Whether a cache that is not private may hold it.
    redistributable: Option<bool>,
    /// Under `[when]`: why the recipe does not serve in that case.
    unsupported: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "base"))]
struct BaseTable {
    /// The container image to start from, such as `ubuntu:24.04`.
    image: Given<String>,
    /// Debs to install.
    apt: List,
    /// Where the debs come from; by default the image's own sources.
    repository: Given<Repository>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "export"))]
struct ExportTable {
    /// CMake cache variables. A user's own `-D` wins.
    cmake: BTreeMap<VariableName, Text>,
    /// Environment variables.
    env: BTreeMap<VariableName, Text>,
    /// From a variable to the directories to put first in it. A relative one starts at the prefix.
    prepend: BTreeMap<VariableName, Vec<Text>>,
    /// A CMake toolchain file for forge's to include, as for a cross compiler.
    toolchain: Option<Text>,
    /// Makes this recipe the C and C++ compiler of the builds and projects that have it.
    compiler: Option<CompilerTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "compiler"))]
struct CompilerTable {
    /// The directory with `cc`, `c++` and the binutils.
    bin: Text,
    /// The directory with the C library that it compiles against.
    sysroot: Text,
    /// Recipes that it needs, and that become needs of all that it builds.
    #[serde(default)]
    runtime: List,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "bundle"))]
struct BundleTable {
    /// Globs of the programs to start from; by default `bin/NAME`.
    programs: List,
    /// Globs of what this recipe's libraries open at run time, beyond the libraries that they name.
    loaded: Globs,
    /// Globs of other files, such as configuration.
    files: List,
    /// Globs of what to leave out, with what only it needs.
    exclude: Globs,
    /// The base recipe that its container images lie on, or "scratch" for none; by default the build's.
    base: Given<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "evidence"))]
struct EvidenceTable {
    /// A file whose first dotted number is the version.
    file: Option<String>,
    /// With `file`: the macros in it whose values, joined by dots, are the version.
    macros: Vec<String>,
    /// For a base: the variable of its image that holds the version.
    env: Option<String>,
    /// For a base: a script that prints the version.
    script: Option<String>,
}

/// The sources of a recipe and of its test. They are read apart, since their keys depend on their kinds.
pub(super) struct SourceTables<'i> {
    own: Vec<SourceTable<'i>>,
    of_test: Option<Vec<SourceTable<'i>>>,
}

impl<'i> SourceTables<'i> {
    pub(super) fn take(recipe: &mut DeTable<'i>, document: &Document) -> Result<Self, Diagnostic> {
        let take = |table: &mut DeTable<'i>| table.remove("source").map(|list| SourceTable::all(list, document));
        let of_test = match recipe.get_mut("test").map(Spanned::get_mut) {
            Some(DeValue::Table(test)) => take(test).transpose()?,
            _ => None,
        };
        Ok(Self { own: take(recipe).transpose()?.unwrap_or_default(), of_test })
    }

    /// For tables that may lack their origin.
    pub(super) fn check_types(self, document: &Document) -> Result<(), Diagnostic> {
        self.own.into_iter().chain(self.of_test.into_iter().flatten()).try_for_each(|it| it.check_types(document))
    }
}

impl RecipeTable {
    pub(super) fn validate(
        self,
        tables: SourceTables,
        name: &str,
        document: &Arc<Document>,
        options: BTreeMap<String, Value>,
        wording: String,
    ) -> Result<Recipe, Diagnostic> {
        let read = |tables: Vec<SourceTable>| tables.into_iter().map(|table| table.read(document)).collect();
        let sources: Result<Vec<_>, _> = read(tables.own);
        let (sources, test_sources) = (sources?, tables.of_test.map(read).transpose()?);
        let kind = match (self.build.0, self.base.0) {
            (None, None) => Kind::Sources,
            (Some(build), None) => Kind::Build(Box::new(BuildTable::validate(build, document)?)),
            (None, Some(base)) if sources.is_empty() && self.needs.0.is_empty() => {
                Kind::Base(BaseTable::validate(base, document)?)
            }
            (_, Some(base)) => {
                let message =
                    message!("a recipe with [base] is a root file system, and has no sources, needs or [build]")
                        .hint("to build in a base, name its recipe as `base` in [build]");
                return Err(document.error(base.span(), message));
            }
        };
        if let Some(key) = sources.iter().find_map(fetch_content::key_of).filter(|_| matches!(kind, Kind::Sources)) {
            let message = message!("`fetch-content` gives a source to a build, and this recipe has none")
                .hint("add [build.cmake], or move this source to the recipe that builds the project");
            return Err(document.error(key, message));
        }
        let version = self.version.map(|version| version.0.trim().to_owned());
        let mut provides = BTreeMap::from([(name.to_owned(), version.clone().unwrap_or_default())]);
        provides.extend(self.provides.into_iter().map(|(name, version)| (name, version.0)));
        let evidence = |(claim, table): (Spanned<String>, EvidenceTable)| match table.validate(&kind) {
            _ if provides.get(claim.get_ref()).is_none_or(String::is_empty) => Err(document.error(
                claim.span(),
                message!("this recipe gives no version for `{claim}`").hint("add it to `provides`"),
            )),
            Ok(evidence) => Ok((claim, evidence)),
            Err(message) => Err(document.error(claim.span(), message)),
        };
        let ExportTable { cmake, env, prepend, toolchain, compiler } = self.export;
        let directory = |path: Text| path.0.trim().trim_end_matches('/').to_owned();
        let (compiler, runtime) = compiler
            .map(|it| (Compiler { bin: directory(it.bin), sysroot: directory(it.sysroot) }, it.runtime.names()))
            .unzip();
        let runtime = runtime.unwrap_or_default();
        let BundleTable { programs, loaded, files, exclude, base } = self.bundle;
        let base = base.0.map(|name| Spanned::new(name.span(), name.get_ref().trim().to_owned()));
        Ok(Recipe {
            name: name.to_owned(),
            document: document.clone(),
            description: self.description,
            license: self.license,
            needs: [self.needs.names(), runtime.clone()].concat(),
            runtime,
            reads_profile: false,
            profile: None,
            requires: self.requires,
            confirm: self.confirm.into_iter().map(evidence).collect::<Result<_, _>>()?,
            test: self
                .test
                .0
                .map(|test| TestTable::validate(test, &kind, &sources, test_sources, document))
                .transpose()?,
            export: Export {
                cmake: variables(cmake),
                env: variables(env),
                prepend: prepend.into_iter().map(|(name, paths)| (name.0, texts(paths))).collect(),
                toolchain: toolchain.map(|path| path.0),
                compiler,
            },
            bundle: Bundle { programs: programs.0, loaded, files: files.0, exclude, base },
            overrides: self.overrides,
            from_host: self.from_host,
            relocate: self.relocate.trimmed().collect(),
            redistributable: self.redistributable,
            unsupported: self.unsupported,
            version,
            options,
            wording,
            provides,
            sources,
            kind,
        })
    }
}

impl BaseTable {
    fn validate(table: Spanned<Self>, document: &Document) -> Result<Base, Diagnostic> {
        let (span, table) = (table.span(), table.into_inner());
        if table.image.0.is_none() && table.repository.0.is_none() {
            let message = message!("this base has no origin").hint("give it an `image`, or `apt` with a `repository`");
            return Err(document.error(span, message));
        }
        let repository = table.repository.0.map(|given| Repository::validate(given, document)).transpose()?;
        let image = table.image.0.map(|image| Spanned::new(image.span(), image.get_ref().trim().to_owned()));
        Ok(Base { image, apt: table.apt.trimmed().collect(), repository })
    }
}

impl EvidenceTable {
    fn validate(self, kind: &Kind) -> Result<Evidence, Message> {
        match (self.file, self.env, self.script) {
            (Some(file), None, None) if self.macros.is_empty() => Ok(Evidence::File(file)),
            (Some(file), None, None) => Ok(Evidence::Macros { file, names: self.macros }),
            (None, ..) if !self.macros.is_empty() => {
                Err(message!("`macros` are read from a header").hint("name it as `file`"))
            }
            (None, Some(_), None) | (None, None, Some(_)) if !matches!(kind, Kind::Base(_)) => {
                Err(message!("only a base can be confirmed by `env` or `script`")
                    .hint("name a `file` that shows the version"))
            }
            (None, Some(name), None) => Ok(Evidence::Variable(name)),
            (None, None, Some(script)) => Ok(Evidence::Script(script)),
            _ => Err(message!("a version is confirmed in one way")
                .hint("give `file` (with any `macros`), `env` or `script`")),
        }
    }
}
