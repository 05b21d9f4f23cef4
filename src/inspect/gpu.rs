//! Which files of a tree hold GPU code.
//!
//! A library holds all its targets, but loose kernels come one target to a file, and a runtime picks
//! among them. So loose kernels count by directory.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use rayon::prelude::*;
use serde::Serialize;

use super::InspectError;
use crate::binary::{GpuCode, gpu_code};
use crate::store::Contents;
use crate::tree::{File, Tree, TreePath};

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct GpuFile {
    /// A file, or a directory of loose kernels.
    pub path: TreePath,
    pub code: BTreeSet<GpuCode>,
}

/// Whether a prefix serves one card.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Answer {
    pub target: String,
    /// There is code for cards of the target's maker, and every file of it has some for this one.
    pub served: bool,
    pub files: Vec<Served>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Served {
    pub path: TreePath,
    #[serde(flatten)]
    pub service: Service,
}

/// How a file serves a card, and by the code for which target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case", tag = "service", content = "by")]
pub enum Service {
    Native(String),
    /// From PTX or SPIR-V, which makes the first start slow.
    CompiledOnLoad(String),
    Unserved,
}

impl fmt::Display for Served {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.service {
            Service::Native(target) => write!(f, "{}: served by {target}", self.path),
            Service::CompiledOnLoad(target) => write!(f, "{}: served by {target}, compiled when loaded", self.path),
            Service::Unserved => write!(f, "{}: not served", self.path),
        }
    }
}

pub(super) fn files(contents: &dyn Contents, tree: &Tree) -> Result<Vec<GpuFile>, InspectError> {
    let read = |&(path, file): &(&TreePath, &File)| -> Result<_, InspectError> {
        gpu_code(contents.open(file)?).map_err(InspectError::io(path))
    };
    let files: Vec<_> = tree.files().collect();
    let code = files.par_iter().map(read).collect::<Result<Vec<_>, _>>()?;

    let mut places = BTreeMap::<_, BTreeSet<_>>::new();
    let mut indexed = BTreeMap::<_, BTreeSet<_>>::new();
    for ((path, _), code) in files.into_iter().zip(code) {
        if let Some(processor) = tensile_index(path.file_name()) {
            indexed.entry(kernel_directory(path)).or_default().insert(processor);
        } else if !code.is_empty() {
            places.entry(if is_loose(path) { kernel_directory(path) } else { path.clone() }).or_default().extend(code);
        }
    }
    // Tensile finds kernels through an index for each processor, and aborts without it.
    for (directory, processors) in indexed {
        let code = places.entry(directory).or_default();
        code.retain(|code| code.target.split(':').next().is_some_and(|name| processors.contains(name)));
    }
    Ok(places.into_iter().filter(|(_, code)| !code.is_empty()).map(|(path, code)| GpuFile { path, code }).collect())
}

fn is_loose(path: &TreePath) -> bool {
    [".co", ".hsaco", ".cubin"].iter().any(|extension| path.as_str().ends_with(extension))
}

/// The file's directory, or the one above if that is named for a processor.
fn kernel_directory(path: &TreePath) -> TreePath {
    let directory = path.parent();
    if directory.file_name().starts_with("gfx") { directory.parent() } else { directory }
}

/// The processor of `TensileLibrary_lazy_gfx1030.dat` or `TensileLibrary_gfx90a-xnack-.yaml`.
fn tensile_index(name: &str) -> Option<&str> {
    let rest = name.strip_prefix("TensileLibrary_")?;
    let (stem, extension) = rest.strip_prefix("lazy_").unwrap_or(rest).split_once('.')?;
    let is_index = stem.starts_with("gfx") && (extension.starts_with("dat") || extension == "yaml");
    is_index.then(|| stem.split_once("-xnack").map_or(stem, |(processor, _)| processor))
}
