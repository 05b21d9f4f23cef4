//! Recipes: what is wanted, as data.
//!
//! A [`Template`] is a file as read. Given option values and platforms it renders to a [`Recipe`],
//! whose values still know their place in the file. A [`Graph`] is a recipe and all it draws on.

mod compatibility;
mod extends;
mod graph;
mod jinja;
mod keys;
mod layers;
mod loader;
mod matrix;
mod options;
mod profile;
#[cfg(test)]
pub mod schema;
mod scope;
mod tables;
mod template;
#[cfg(test)]
mod tests;
mod values;
mod version;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use toml::Spanned;

pub use compatibility::check_compatibility;
pub use graph::{Graph, Inputs, Node, NodeId, Shelf, Target};
pub use matrix::{PROFILE_AXIS, Variant};
pub use options::Choices;
pub use profile::{BuildType, Profile, ProfileFlags, RELEASE};
pub use scope::Places;
pub use template::Template;
pub use values::Globs;
pub use version::{Requirement, Version};

pub use crate::document::Value;
use crate::document::{Diagnostic, Document, Span};
use crate::report::{Message, errors};
use crate::source::{Repository, Source};

/// The base that means this machine.
pub const HOST: &str = "host";

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum RecipeError {
        #[error(transparent)]
        Invalid(#[from] Diagnostic),
        #[error("there is no recipe `{name}`")]
        #[hint("{hint}")]
        Unknown { name: String, hint: String },
        /// A recipe does not serve a platform. `forge lock` passes over these.
        #[error("{0}")]
        Unsupported(Message),
        #[error("{0}")]
        Option(Message),
        #[error("{0}")]
        Clash(Message),
        /// A clash with what this machine provides, which another might not have.
        #[error("{0}")]
        HostClash(Message),
    }
);

#[derive(Clone, Debug)]
pub struct Recipe {
    pub name: String,
    pub document: Arc<Document>,
    pub description: Option<String>,
    pub version: Option<String>,
    pub license: Option<String>,
    /// The value of each option that the recipe declares.
    pub options: BTreeMap<String, Value>,
    /// A hash of what the file says about the result, before rendering. With it `forge why` tells a
    /// changed option from an edit.
    pub wording: String,
    pub needs: Vec<Spanned<String>>,
    /// A compiler's: those of its needs that all which it builds needs too.
    pub runtime: Vec<Spanned<String>>,
    pub requires: BTreeMap<Spanned<String>, Requirement>,
    /// Includes the recipe's own name and version.
    pub provides: BTreeMap<String, String>,
    pub confirm: BTreeMap<Spanned<String>, Evidence>,
    pub sources: Vec<Source>,
    pub kind: Kind,
    pub export: Export,
    pub test: Option<Test>,
    pub bundle: Bundle,
    /// The paths at which this recipe's files win over others'.
    pub overrides: Globs,
    /// Install roots whose mentions count as mentions of the prefix.
    pub relocate: Vec<String>,
    /// The libraries that its files are meant to find on the host, by name.
    pub from_host: Globs,
    pub redistributable: Option<bool>,
    /// Why it cannot be had with these platforms and options.
    pub unsupported: Option<String>,
    /// Whether its templates read anything of a profile that `release` has otherwise.
    pub reads_profile: bool,
    /// The one that reaches it. None reaches a tool, or files that stay as they are.
    pub profile: Option<Arc<Profile>>,
}

/// How a recipe's tree is made.
#[derive(Clone, Debug)]
pub enum Kind {
    /// The sources are the result.
    Sources,
    Build(Box<Build>),
    Base(Base),
}

#[derive(Clone, Debug)]
pub struct Base {
    pub image: Option<Spanned<String>>,
    pub apt: Vec<String>,
    pub repository: Option<Repository>,
}

/// Where a build or a test runs.
#[derive(Clone, Debug, Default)]
pub struct Setting {
    /// With none, this machine.
    pub base: Option<Spanned<String>>,
    pub tools: Vec<Spanned<String>>,
    /// In the prefix for this step only.
    pub needs: Vec<Spanned<String>>,
    pub apt: Vec<String>,
    pub pip: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub pass_env: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Build {
    pub setting: Setting,
    pub command: Command,
    pub memory_per_job: Option<u64>,
    pub ccache: bool,
    /// The binaries that are meant for another platform.
    pub foreign: Globs,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Command {
    Script(String),
    CMake(CMake),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CMake {
    /// Of the top `CMakeLists.txt`, inside the source.
    pub dir: String,
    pub args: Vec<String>,
    pub defines: BTreeMap<String, String>,
    pub before: Option<String>,
    pub after: Option<String>,
}

/// What a recipe sets for whoever uses its prefix.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Export {
    pub cmake: BTreeMap<String, String>,
    pub env: BTreeMap<String, String>,
    /// Directories to put first in search paths.
    pub prepend: BTreeMap<String, Vec<String>>,
    pub toolchain: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compiler: Option<Compiler>,
}

/// Where a recipe that is a C and C++ compiler has its parts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compiler {
    /// Has `cc`, `c++` and the binutils.
    pub bin: String,
    /// Has the C library that it compiles against.
    pub sysroot: String,
}

#[derive(Clone, Debug)]
pub struct Test {
    pub setting: Setting,
    pub script: Option<String>,
    pub sources: Vec<Source>,
    pub gpu: bool,
    /// The most bytes that each named file of the prefix may have.
    pub max_size: BTreeMap<Spanned<String>, u64>,
}

/// What `forge bundle` takes beyond what programs link to.
#[derive(Clone, Debug, Default)]
pub struct Bundle {
    /// Globs of the programs to bundle; by default `bin/NAME`.
    pub programs: Vec<Spanned<String>>,
    /// Globs of libraries and data that this recipe's own libraries load at run time.
    pub loaded: Globs,
    pub files: Vec<Spanned<String>>,
    pub exclude: Globs,
    /// What its container images lie on.
    pub base: Option<Spanned<String>>,
}

/// Where a tree shows the real version of something that its recipe provides.
#[derive(Clone, Debug)]
pub enum Evidence {
    /// The first dotted number in a file.
    File(String),
    /// The values of these macros in a header, joined by dots.
    Macros { file: String, names: Vec<String> },
    /// A variable of a base's image.
    Variable(String),
    /// The first dotted number that a script prints in a base.
    Script(String),
}

impl Recipe {
    /// The name and any version: `zlib 1.3.1`.
    pub fn label(&self) -> String {
        self.version.iter().fold(self.name.clone(), |name, version| format!("{name} {version}"))
    }

    /// The `recipes/` that its file is in.
    pub fn directory(&self) -> &Path {
        self.document.path().parent().unwrap_or(Path::new(""))
    }

    pub fn build(&self) -> Option<&Build> {
        match &self.kind {
            Kind::Build(build) => Some(build),
            _ => None,
        }
    }

    /// An error that points into the recipe's file.
    pub fn error(&self, span: Span, message: impl Into<Message>) -> Diagnostic {
        self.document.error(span, message)
    }
}
