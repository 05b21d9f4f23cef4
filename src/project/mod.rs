//! A project: a directory with `recipes/`, `lockfile.toml` and an optional `forge.toml`.

mod catalog;
mod config;
mod copies;
mod new_recipes;
mod profiles;
mod remotes;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

pub use catalog::Tested;
pub use config::Config;
pub use copies::{CatalogCopy, Change, Corrections, Standing, related};
pub use new_recipes::NewRecipes;
pub use profiles::Profiles;
pub use remotes::{Launcher, RemoteConfig};

use crate::document::{Diagnostic, Document};
use crate::lockfile::{LockfileError, Locking, Pins};
use crate::recipe::{Graph, HOST, RecipeError, Shelf, Template};
use crate::report::{errors, suggestion};
use crate::tree::TreePath;

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum ProjectError {
        #[error(transparent)]
        Invalid(#[from] Diagnostic),
        #[error(transparent)]
        Io(#[from] io::Error),
        #[error("`{0}` cannot name a recipe")]
        #[hint("use letters, digits and `-_.+`; `{HOST}` means this machine")]
        BadName(String),
        #[error("recipes/{0}.toml exists already")]
        #[hint("choose another name with --name, or edit that recipe")]
        Taken(String),
    }
);

pub struct Project {
    root: PathBuf,
    pub config: Config,
    has_files: bool,
    templates: Mutex<BTreeMap<String, Arc<Template>>>,
    /// The files that were read from the catalog and are not in the project yet, with their names there.
    borrowed: Mutex<BTreeMap<PathBuf, String>>,
    /// Texts that are read in place of these files.
    drafts: BTreeMap<PathBuf, String>,
}

impl Project {
    /// The project that `directory` is in. If it is in none, it becomes one.
    pub fn find(directory: &Path) -> Result<Self, ProjectError> {
        let is_root = |root: &&Path| {
            root.join("forge.toml").is_file() || root.join("lockfile.toml").is_file() || root.join("recipes").is_dir()
        };
        let root = directory.ancestors().find(is_root).unwrap_or(directory).to_owned();
        Ok(Self {
            config: Config::read(&root)?,
            root,
            has_files: true,
            templates: Mutex::default(),
            borrowed: Mutex::default(),
            drafts: BTreeMap::new(),
        })
    }

    /// The catalog alone, whatever a project has copied from it or set.
    pub fn catalog() -> Self {
        let (templates, borrowed, drafts) = Default::default();
        Self { root: "catalog".into(), config: Config::default(), has_files: false, templates, borrowed, drafts }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Where the recipes are, and their relative paths start. It need not exist.
    pub fn recipes(&self) -> PathBuf {
        self.root.join("recipes")
    }

    pub fn recipe_path(&self, name: &str) -> PathBuf {
        self.recipes().join(format!("{name}.toml"))
    }

    /// `.forge`, where prefixes go. It is made if need be.
    pub fn state_directory(&self) -> io::Result<PathBuf> {
        crate::lockfile::state_directory(&self.root)
    }

    pub fn pins(&self, locking: Locking) -> Result<Pins, LockfileError> {
        Pins::open(&self.root.join("lockfile.toml"), locking, catalog::lockfile)
    }

    /// The project's own recipes, in order.
    pub fn names(&self) -> Result<Vec<String>, ProjectError> {
        let mut names = Vec::new();
        for entry in crate::store::optional(fs_err::read_dir(self.recipes()))?.into_iter().flatten() {
            let file = entry?.file_name();
            names.extend(
                file.to_str()
                    .and_then(|file| file.strip_suffix(".toml"))
                    .filter(|name| is_name(name))
                    .map(str::to_owned),
            );
        }
        names.sort();
        Ok(names)
    }

    /// The recipes that are compiled into forge, in order.
    pub fn catalog_names() -> Vec<String> {
        catalog::names()
    }

    /// Whether `graph` uses a file of the catalog's that the project lacks.
    pub fn borrows_for(&self, graph: &Graph) -> bool {
        let borrowed = self.borrowed.lock();
        graph.nodes.iter().flat_map(|node| node.recipe.document.files()).any(|file| borrowed.contains_key(file.path()))
    }

    /// Copies into the project the catalog's files that `graph` uses, and gives their names.
    pub fn adopt(&self, graph: &Graph) -> Result<Vec<String>, ProjectError> {
        let mut borrowed = self.borrowed.lock();
        let files = graph.nodes.iter().flat_map(|node| node.recipe.document.files());
        let names: Vec<_> = files.filter_map(|file| borrowed.remove(file.path())).collect();
        names.iter().try_for_each(|name| catalog::copy(name, &self.recipes()))?;
        Ok(names)
    }

    /// Whether it has read files of the catalog that it lacks.
    pub fn is_borrowing(&self) -> bool {
        self.has_files && !self.borrowed.lock().is_empty()
    }

    /// From now on it reads these texts in place of their files.
    pub fn try_drafts(&mut self, drafts: BTreeMap<PathBuf, String>) {
        (self.drafts, self.templates, self.borrowed) = (drafts, Mutex::default(), Mutex::default());
    }

    /// The project's file or, with none, the one that the catalog has for its place.
    fn read(&self, path: &Path) -> Result<Option<Document>, Diagnostic> {
        if let Some(draft) = self.drafts.get(path) {
            return Document::from_bytes(path, draft.as_bytes()).map(Some);
        }
        if self.has_files
            && let Some(document) = Document::read(path)?
        {
            return Ok(Some(document));
        }
        let inside = path.strip_prefix(self.recipes()).ok().and_then(|it| TreePath::from_native(it).ok());
        let name = inside.as_ref().and_then(|inside| inside.as_str().strip_suffix(".toml"));
        let Some((name, text)) = name.and_then(|name| Some((name, catalog::recipe(name)?))) else { return Ok(None) };
        self.borrowed.lock().insert(path.to_owned(), name.to_owned());
        Document::from_bytes(path, text).map(Some)
    }

    fn document(&self, name: &str) -> Result<Document, RecipeError> {
        let unknown = |hint| RecipeError::Unknown { name: name.to_owned(), hint };
        if !is_name(name) {
            let rule = "a recipe is named by its file in recipes/, less `.toml`, in letters, digits and `-_.+`";
            return Err(unknown(format!("{rule}; `{HOST}` means this machine")));
        }
        let path = self.recipe_path(name);
        if let Some(document) = self.read(&path)? {
            return Ok(document);
        }
        let near = suggestion(name, self.names().unwrap_or_default().into_iter().chain(catalog::names()));
        let elsewhere = || format!("write {}, run `forge add URL`, or see `forge list --catalog`", path.display());
        Err(unknown(near.unwrap_or_else(elsewhere)))
    }
}

impl Shelf for Project {
    fn template(&self, name: &str) -> Result<Arc<Template>, RecipeError> {
        if let Some(template) = self.templates.lock().get(name) {
            return Ok(template.clone());
        }
        let template = Template::parse(name, self.document(name)?, &|path| self.read(path))?;
        let template = Arc::new(template.with_profile_axis(|name| self.config.profiles.get(name).map(drop))?);
        self.templates.lock().insert(name.to_owned(), template.clone());
        Ok(template)
    }
}

/// Whether a recipe may be called this.
pub fn is_name(name: &str) -> bool {
    name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "-_.+".contains(c))
        && !name.ends_with(".toml")
        && name != HOST
}
