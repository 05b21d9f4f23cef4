//! A recipe's tables as written, and the checks that make a [`Recipe`] of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;

use super::source::SourceTable;
use super::values::{Bytes, List, Text, VariableName};
use super::{
    Base, Build, Bundle, CMake, Command, Evidence, Export, Globs, HOST, Kind, Recipe, Repository, Requirement, Setting,
    Source, Test, Value,
};
use crate::document::{Diagnostic, Document};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct RecipeTable {
    // `Template` has read these. They are here to be suggested for a misspelling.
    #[serde(rename = "format")]
    _format: IgnoredAny,
    #[serde(rename = "extends")]
    _extends: IgnoredAny,
    #[serde(rename = "options")]
    _options: IgnoredAny,
    #[serde(rename = "matrix")]
    _matrix: IgnoredAny,
    #[serde(rename = "when")]
    _when: IgnoredAny,
    #[serde(rename = "platforms")]
    _platforms: IgnoredAny,
    description: Option<String>,
    version: Option<Text>,
    license: Option<String>,
    needs: List,
    requires: BTreeMap<Spanned<String>, Requirement>,
    provides: BTreeMap<String, Text>,
    confirm: BTreeMap<Spanned<String>, EvidenceTable>,
    source: Vec<Spanned<SourceTable>>,
    build: Option<Spanned<BuildTable>>,
    base: Option<Spanned<BaseTable>>,
    export: ExportTable,
    test: Option<Spanned<TestTable>>,
    bundle: BundleTable,
    overrides: Globs,
    relocate: List,
    #[serde(rename = "from-host")]
    from_host: Globs,
    redistributable: Option<bool>,
    unsupported: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct BuildTable {
    base: Option<Spanned<String>>,
    tools: List,
    needs: List,
    apt: List,
    pip: List,
    env: BTreeMap<VariableName, Text>,
    pass_env: Vec<VariableName>,
    memory_per_job: Option<Bytes>,
    ccache: bool,
    script: Option<Spanned<String>>,
    cmake: Option<CMakeTable>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct CMakeTable {
    dir: Option<String>,
    args: Vec<Text>,
    defines: BTreeMap<String, Text>,
    before: Option<String>,
    after: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct BaseTable {
    image: Option<Spanned<String>>,
    apt: List,
    repository: Option<Spanned<Repository>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ExportTable {
    cmake: BTreeMap<VariableName, Text>,
    env: BTreeMap<VariableName, Text>,
    prepend: BTreeMap<VariableName, Vec<Text>>,
    toolchain: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct TestTable {
    script: Option<String>,
    base: Option<Spanned<String>>,
    tools: Option<List>,
    apt: Option<List>,
    pip: Option<List>,
    env: BTreeMap<VariableName, Text>,
    source: Option<Vec<Spanned<SourceTable>>>,
    gpu: bool,
    max_size: BTreeMap<Spanned<String>, Bytes>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct BundleTable {
    programs: List,
    loaded: Globs,
    files: List,
    exclude: Globs,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct EvidenceTable {
    file: Option<String>,
    macros: Vec<String>,
    env: Option<String>,
    script: Option<String>,
}

fn variables(table: BTreeMap<VariableName, Text>) -> BTreeMap<String, String> {
    table.into_iter().map(|(name, value)| (name.0, value.0)).collect()
}

fn texts(list: Vec<Text>) -> Vec<String> {
    list.into_iter().map(|text| text.0).collect()
}

fn names(list: List) -> Vec<Spanned<String>> {
    list.0.iter().map(|name| Spanned::new(name.span(), name.get_ref().trim().to_owned())).collect()
}

fn unless_host(base: Spanned<String>) -> Option<Spanned<String>> {
    let name = base.get_ref().trim();
    (name != HOST).then(|| Spanned::new(base.span(), name.to_owned()))
}

fn sources(tables: Vec<Spanned<SourceTable>>, document: &Document) -> Result<Vec<Source>, Diagnostic> {
    tables.into_iter().map(|table| SourceTable::validate(table, document)).collect()
}

impl RecipeTable {
    pub(super) fn validate(
        self,
        name: &str,
        document: &Arc<Document>,
        options: BTreeMap<String, Value>,
        wording: String,
    ) -> Result<Recipe, Diagnostic> {
        let sources = sources(self.source, document)?;
        let kind = match (self.build, self.base) {
            (None, None) => Kind::Sources,
            (Some(build), None) => Kind::Build(Box::new(BuildTable::validate(build, document)?)),
            (None, Some(base)) if sources.is_empty() && self.needs.0.is_empty() => {
                Kind::Base(BaseTable::validate(base, document)?)
            }
            (_, Some(base)) => {
                let message = "a recipe with [base] is a root file system, and has no sources, needs or [build]\n\
                               hint: to build in a base, name its recipe as `base` in [build]";
                return Err(document.error(base.span(), message));
            }
        };
        let version = self.version.map(|version| version.0.trim().to_owned());
        let mut provides = BTreeMap::from([(name.to_owned(), version.clone().unwrap_or_default())]);
        provides.extend(self.provides.into_iter().map(|(name, version)| (name, version.0)));
        let evidence = |(claim, table): (Spanned<String>, EvidenceTable)| match table.validate(&kind) {
            _ if provides.get(claim.get_ref()).is_none_or(String::is_empty) => Err(document.error(
                claim.span(),
                format!("this recipe gives no version for `{claim}`\nhint: add it to `provides`"),
            )),
            Ok(evidence) => Ok((claim, evidence)),
            Err(message) => Err(document.error(claim.span(), message)),
        };
        let ExportTable { cmake, env, prepend, toolchain } = self.export;
        let BundleTable { programs, loaded, files, exclude } = self.bundle;
        Ok(Recipe {
            name: name.to_owned(),
            document: document.clone(),
            description: self.description,
            license: self.license,
            needs: names(self.needs),
            requires: self.requires,
            confirm: self.confirm.into_iter().map(evidence).collect::<Result<_, _>>()?,
            test: self.test.map(|test| TestTable::validate(test, &kind, &sources, document)).transpose()?,
            export: Export {
                cmake: variables(cmake),
                env: variables(env),
                prepend: prepend.into_iter().map(|(name, paths)| (name.0, texts(paths))).collect(),
                toolchain: toolchain.map(|path| path.0),
            },
            bundle: Bundle { programs: programs.0, loaded, files: files.0, exclude },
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

impl BuildTable {
    fn validate(table: Spanned<Self>, document: &Document) -> Result<Build, Diagnostic> {
        let (span, table) = (table.span(), table.into_inner());
        let command = match (table.script, table.cmake) {
            (Some(script), None) => Command::Script(script.into_inner()),
            (None, Some(CMakeTable { dir, args, defines, before, after })) => Command::CMake(CMake {
                dir: dir.unwrap_or_else(|| ".".to_owned()),
                args: texts(args),
                defines: defines.into_iter().map(|(name, value)| (name, value.0)).collect(),
                before,
                after,
            }),
            (Some(script), Some(_)) => {
                let message = "[build] has both a script and [build.cmake]\n\
                               hint: make the script `before` or `after` in [build.cmake]";
                return Err(document.error(script.span(), message));
            }
            (None, None) => {
                return Err(
                    document.error(span, "[build] has nothing to run\nhint: give it a `script`, or add [build.cmake]")
                );
            }
        };
        let setting = Setting {
            base: table.base.and_then(unless_host),
            tools: names(table.tools),
            needs: names(table.needs),
            apt: table.apt.trimmed().collect(),
            pip: table.pip.trimmed().collect(),
            env: variables(table.env),
            pass_env: table.pass_env.into_iter().map(|name| name.0).collect(),
        };
        Ok(Build { setting, command, memory_per_job: table.memory_per_job.map(|bytes| bytes.0), ccache: table.ccache })
    }
}

impl BaseTable {
    fn validate(table: Spanned<Self>, document: &Document) -> Result<Base, Diagnostic> {
        let (span, table) = (table.span(), table.into_inner());
        if table.image.is_none() && table.repository.is_none() {
            let message = "this base has no origin\nhint: give it an `image`, or `apt` with a `repository`";
            return Err(document.error(span, message));
        }
        let repository = table.repository.map(|given| Repository::validate(given, document)).transpose()?;
        let image = table.image.map(|image| Spanned::new(image.span(), image.get_ref().trim().to_owned()));
        Ok(Base { image, apt: table.apt.trimmed().collect(), repository })
    }
}

impl TestTable {
    /// What a test does not name, it takes from the build.
    fn validate(
        table: Spanned<Self>,
        kind: &Kind,
        built_from: &[Source],
        document: &Document,
    ) -> Result<Test, Diagnostic> {
        let (span, table) = (table.span(), table.into_inner());
        if table.script.is_none() && table.max_size.is_empty() {
            return Err(document.error(span, "[test] checks nothing\nhint: give it a `script` or `max-size`"));
        }
        let (mut setting, inherited) = match kind {
            Kind::Build(build) => {
                (Setting { needs: Vec::new(), env: BTreeMap::new(), ..build.setting.clone() }, built_from)
            }
            _ => (Setting::default(), &[][..]),
        };
        if let Some(base) = table.base {
            setting = Setting { base: unless_host(base), apt: Vec::new(), pip: Vec::new(), ..setting };
        }
        let setting = Setting {
            tools: table.tools.map_or(setting.tools, names),
            apt: table.apt.map_or(setting.apt, |list| list.trimmed().collect()),
            pip: table.pip.map_or(setting.pip, |list| list.trimmed().collect()),
            env: variables(table.env),
            ..setting
        };
        Ok(Test {
            setting,
            script: table.script,
            sources: table.source.map_or_else(|| Ok(inherited.to_vec()), |tables| sources(tables, document))?,
            gpu: table.gpu,
            max_size: table.max_size.into_iter().map(|(path, bytes)| (path, bytes.0)).collect(),
        })
    }
}

impl EvidenceTable {
    fn validate(self, kind: &Kind) -> Result<Evidence, &'static str> {
        match (self.file, self.env, self.script) {
            (Some(file), None, None) if self.macros.is_empty() => Ok(Evidence::File(file)),
            (Some(file), None, None) => Ok(Evidence::Macros { file, names: self.macros }),
            (None, Some(_), None) | (None, None, Some(_)) if !matches!(kind, Kind::Base(_)) => {
                Err("only a base can be confirmed by `env` or `script`\nhint: name a `file` that shows the version")
            }
            (None, Some(name), None) => Ok(Evidence::Variable(name)),
            (None, None, Some(script)) => Ok(Evidence::Script(script)),
            _ => Err("a version is confirmed in one way\nhint: give `file` (with any `macros`), `env` or `script`"),
        }
    }
}
