//! `[build]` and `[test]` as written.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

use crate::document::{Diagnostic, Document, Given, List, Text};
use crate::recipe::values::{Bytes, VariableName, texts, variables};
use crate::recipe::{Build, CMake, Command, Globs, HOST, Kind, Setting, Test};
use crate::report::message;
use crate::source::Source;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "build"))]
pub(super) struct BuildTable {
    /// The base recipe to build in; a compiler's recipe; or "host", the default: this machine's compilers.
    base: Given<String>,
    /// Recipes for the machine that builds, merged at `$TOOLS` and first on `PATH`.
    tools: List,
    /// Recipes that are in `$PREFIX` during the build only.
    needs: List,
    /// Debs to add to the base.
    apt: List,
    /// Python packages to add to the base.
    pip: List,
    /// Variables, which beat all that forge sets, but for its `LDFLAGS` and a profile's flags.
    env: BTreeMap<VariableName, Text>,
    /// The names of the user's variables to let in.
    pass_env: Vec<VariableName>,
    /// The memory that one job takes, such as "4GiB". It limits `$JOBS`.
    memory_per_job: Option<Bytes>,
    /// Whether to keep a compiler cache between builds.
    ccache: bool,
    /// Globs of the binaries that it makes for another platform on purpose.
    foreign: Globs,
    /// Run in `$SRC` by bash, or on Windows by cmd. It is no template.
    script: Given<String>,
    /// In place of `script`: configures, builds and installs with CMake.
    cmake: Option<CMakeTable>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "cmake"))]
struct CMakeTable {
    /// Where the top `CMakeLists.txt` is, inside the source.
    dir: Option<String>,
    /// Other arguments for configuring.
    args: Vec<Text>,
    /// `-D` settings. A list is joined by `;`.
    defines: BTreeMap<String, Text>,
    /// A script to run first. What it exports reaches CMake.
    before: Option<String>,
    /// A script to run after installing.
    after: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "test"))]
pub(super) struct TestTable {
    /// Run like a build's script. It is no template.
    script: Option<String>,
    /// The base recipe to run in, or "host"; by default the build's.
    base: Given<String>,
    /// Recipes to put on `PATH`; by default the build's.
    tools: Option<List>,
    /// Debs to add to the base; by default the build's.
    apt: Option<List>,
    /// Python packages to add to the base; by default the build's.
    pip: Option<List>,
    /// Variables.
    env: BTreeMap<VariableName, Text>,
    /// The files to run among; by default the build's. `[]` gives none.
    #[serde(rename = "source")]
    #[cfg_attr(test, schemars(with = "Vec<crate::source::SourceTable>"))]
    _source: serde::de::IgnoredAny,
    /// Whether it takes this machine's GPUs. On a machine with none, it is not run.
    gpu: bool,
    /// From a file of the prefix to the most bytes that it may have.
    #[cfg_attr(test, schemars(with = "BTreeMap<String, Bytes>"))]
    max_size: BTreeMap<Spanned<String>, Bytes>,
}

fn unless_host(base: Spanned<String>) -> Option<Spanned<String>> {
    let name = base.get_ref().trim();
    (name != HOST).then(|| Spanned::new(base.span(), name.to_owned()))
}

impl BuildTable {
    pub(super) fn validate(table: Spanned<Self>, document: &Document) -> Result<Build, Diagnostic> {
        let (span, table) = (table.span(), table.into_inner());
        let command = match (table.script.0, table.cmake) {
            (Some(script), None) => Command::Script(script.into_inner()),
            (None, Some(CMakeTable { dir, args, defines, before, after })) => Command::CMake(CMake {
                dir: dir.unwrap_or_else(|| ".".to_owned()),
                args: texts(args),
                defines: defines.into_iter().map(|(name, value)| (name, value.0)).collect(),
                before,
                after,
            }),
            (Some(script), Some(_)) => {
                let message = message!("[build] has both a script and [build.cmake]")
                    .hint("make the script `before` or `after` in [build.cmake]");
                return Err(document.error(script.span(), message));
            }
            (None, None) => {
                return Err(document.error(
                    span,
                    message!("[build] has nothing to run").hint("give it a `script`, or add [build.cmake]"),
                ));
            }
        };
        let setting = Setting {
            base: table.base.0.and_then(unless_host),
            tools: table.tools.names(),
            needs: table.needs.names(),
            apt: table.apt.trimmed().collect(),
            pip: table.pip.trimmed().collect(),
            env: variables(table.env),
            pass_env: table.pass_env.into_iter().map(|name| name.0).collect(),
        };
        Ok(Build {
            setting,
            command,
            memory_per_job: table.memory_per_job.map(|bytes| bytes.0),
            ccache: table.ccache,
            foreign: table.foreign,
        })
    }
}

impl TestTable {
    /// What a test does not name, it takes from the build.
    pub(super) fn validate(
        table: Spanned<Self>,
        kind: &Kind,
        built_from: &[Source],
        own_sources: Option<Vec<Source>>,
        document: &Document,
    ) -> Result<Test, Diagnostic> {
        let (span, table) = (table.span(), table.into_inner());
        if table.script.is_none() && table.max_size.is_empty() {
            return Err(
                document.error(span, message!("[test] checks nothing").hint("give it a `script` or `max-size`"))
            );
        }
        let (mut setting, inherited) = match kind {
            Kind::Build(build) => {
                (Setting { needs: Vec::new(), env: BTreeMap::new(), ..build.setting.clone() }, built_from)
            }
            _ => (Setting::default(), &[][..]),
        };
        if let Some(base) = table.base.0 {
            setting = Setting { base: unless_host(base), apt: Vec::new(), pip: Vec::new(), ..setting };
        }
        let setting = Setting {
            tools: table.tools.map_or(setting.tools, |list| list.names()),
            apt: table.apt.map_or(setting.apt, |list| list.trimmed().collect()),
            pip: table.pip.map_or(setting.pip, |list| list.trimmed().collect()),
            env: variables(table.env),
            ..setting
        };
        Ok(Test {
            setting,
            script: table.script,
            sources: own_sources.unwrap_or_else(|| inherited.to_vec()),
            gpu: table.gpu,
            max_size: table.max_size.into_iter().map(|(path, bytes)| (path, bytes.0)).collect(),
        })
    }
}
