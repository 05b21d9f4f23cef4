use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::name::{project_name, spelled_name};
use crate::digest::{Checksum, Fields};
use crate::platform::Platform;
use crate::source::{Package, Pin, Pinned, Purl};

/// The files that pip chose for some requirements.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PipPin {
    /// Sorted.
    pub requirements: Vec<String>,
    /// Asked for by a source, and found in a base.
    pub python: String,
    pub platform: Platform,
    pub dependencies: bool,
    /// What the packages are installed on, unless they are a source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root: Option<String>,
    pub packages: Vec<PipFile>,
    /// Wheels that install or build the packages, and are not themselves installed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<PipFile>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PipFile {
    pub name: String,
    pub version: String,
    pub file: String,
    pub hash: Checksum,
    /// For a tool, the package whose source archive it builds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub builds: Option<String>,
}

impl PipPin {
    /// Each package and tool, under a name that is its alone.
    pub fn files(&self) -> impl Iterator<Item = (String, &PipFile)> {
        let tool = |it: &PipFile| format!("{} for {}", it.name, it.builds.as_deref().unwrap_or("installing"));
        self.packages.iter().map(|it| (it.name.clone(), it)).chain(self.tools.iter().map(move |it| (tool(it), it)))
    }
}

impl Pinned for PipPin {
    fn request(&self) -> Fields {
        let fields = Fields::default().with("pip", self.requirements.join("\n"));
        let fields = match &self.root {
            Some(root) => fields.with("root", root),
            None => fields.with("python", &self.python),
        };
        fields.with("platform", self.platform).with("dependencies", self.dependencies)
    }

    fn label(&self) -> String {
        format!("{} for {}", self.requirements.join(", "), self.platform)
    }

    fn versions(&self) -> BTreeMap<String, String> {
        self.files().map(|(name, file)| (name, file.version.clone())).collect()
    }

    fn subject(&self) -> Option<Fields> {
        Some(Fields::default().with("pip", self.requirements.join("\n")).with("platform", self.platform))
    }

    fn platform(&self) -> Option<Platform> {
        Some(self.platform)
    }

    fn fields(&self) -> Fields {
        let mut fields = Fields::default();
        for (name, PipFile { version, hash, name: _, file: _, builds: _ }) in self.files() {
            fields.set(format!("pin.{name}"), format!("{version} {hash}"));
        }
        fields
    }

    fn hashes(&self) -> BTreeMap<&str, &Checksum> {
        self.packages.iter().map(|package| (&*package.name, &package.hash)).collect()
    }

    fn undated(&self) -> Pin {
        self.clone().into()
    }

    fn repeats_recipe(&self) -> bool {
        false
    }

    fn is_redistributable(&self) -> bool {
        true
    }

    fn system_needs(&self) -> &[String] {
        &[]
    }

    fn packages(&self, _: Option<&str>) -> Vec<Package> {
        self.packages.iter().map(|package| entry(self, package)).collect()
    }
}

fn entry(pin: &PipPin, package: &PipFile) -> Package {
    let name = project_name(&package.name);
    let purl = Purl::new("pypi", [&*name], Some(&package.version)).with("file_name", Some(&package.file));
    let is_named = pin.requirements.iter().any(|wanted| project_name(spelled_name(wanted)) == name);
    Package { is_named, ..Package::new(&package.name, Some(&package.version), purl, Some(&package.hash)) }
}
