//! What choosing a bundle's files must know of each recipe. A prefix keeps a copy, so that a project
//! can install itself from it with no store, as another user too.

use std::io;

use serde::{Deserialize, Serialize};

use crate::assembly::is_licence;
use crate::prefix::Members;
use crate::recipe::Globs;
use crate::tree::{Entry, Links, Tree, TreeError, TreePath};

pub const SUPPLIERS: &str = "forge/suppliers.json";

pub(super) struct Supplier<'a> {
    pub name: &'a str,
    pub tree: &'a Tree,
    pub loaded: &'a Globs,
    pub build_needs: Vec<&'a str>,
}

impl<'a> Supplier<'a> {
    /// The prefix's own recipe comes last.
    pub fn all(members: &Members<'a>) -> Vec<Self> {
        let mut suppliers = Vec::new();
        for &(step, outcome) in members {
            let build_needs = step.stage().into_iter().flat_map(|stage| &stage.build_needs);
            suppliers.push(Self {
                name: step.name(),
                tree: &outcome.tree,
                loaded: &step.recipe.bundle.loaded,
                build_needs: build_needs.map(|need| need.name()).collect(),
            });
        }
        suppliers
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Described {
    name: String,
    /// Less its headers, which are most of an SDK's files.
    paths: Vec<TreePath>,
    has_headers: bool,
    build_needs: Vec<String>,
    loaded: Globs,
    pub files: Vec<String>,
    pub exclude: Globs,
}

/// The text of [`SUPPLIERS`].
pub fn describe_suppliers(members: &Members) -> io::Result<String> {
    let mut described = Vec::new();
    for (supplier, (step, _)) in Supplier::all(members).into_iter().zip(members) {
        let paths = supplier.tree.files().map(|(path, _)| path);
        described.push(Described {
            name: supplier.name.to_owned(),
            paths: paths.filter(|path| !path.as_str().starts_with("include/") || is_licence(path)).cloned().collect(),
            has_headers: supplier.tree.get("include").is_some(),
            build_needs: supplier.build_needs.into_iter().map(str::to_owned).collect(),
            loaded: supplier.loaded.clone(),
            files: step.recipe.bundle.files.iter().map(|glob| glob.get_ref().clone()).collect(),
            exclude: step.recipe.bundle.exclude.clone(),
        });
    }
    Ok(serde_json::to_string(&described)?)
}

impl Described {
    /// Its part of `prefix`.
    pub fn tree_in(&self, prefix: &Tree) -> Result<Tree, TreeError> {
        let mut tree = Tree::default();
        if self.has_headers {
            tree.insert(TreePath::new("include")?, Entry::Directory)?;
        }
        for path in &self.paths {
            if let Some(file) = prefix.follow_file(path, Links::Contained) {
                tree.insert(path.clone(), Entry::File(*file))?;
            }
        }
        Ok(tree)
    }

    pub fn supplier<'a>(&'a self, tree: &'a Tree) -> Supplier<'a> {
        let build_needs = self.build_needs.iter().map(String::as_str).collect();
        Supplier { name: &self.name, tree, loaded: &self.loaded, build_needs }
    }
}
