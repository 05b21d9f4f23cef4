//! A project: a directory with `recipes/`, `lockfile.toml` and an optional `forge.toml`.

mod catalog;
mod config;
mod copies;
mod imports;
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
pub use imports::{CheckOut, Import, Imports};
pub use new_recipes::NewRecipes;
pub use profiles::Profiles;
pub use remotes::{Launcher, RemoteConfig};

use crate::document::{Diagnostic, Document};
use crate::lockfile::{Freshness, LockfileError, Locking, Pins};
use crate::recipe::{Graph, HOST, RecipeError, Shelf, Template};
use crate::report::{Message, errors, suggestion};
use crate::tree::TreePath;

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum ProjectError {
        #[error(transparent)]
        Invalid(#[from] Diagnostic),
        #[error(transparent)]
        Io(#[from] io::Error),
        #[error(transparent)]
        Lockfile(#[from] LockfileError),
        #[error("{0}")]
        Clash(Message),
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
    /// Empty until [`Project::with_imports`].
    pub imports: Imports,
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
        Ok(Self { config: Config::read(&root)?, root, has_files: true, ..Self::catalog() })
    }

    /// Reads the projects that it imports. Their commits are saved with the other pins of the run.
    pub fn with_imports(
        mut self,
        locking: Locking,
        freshness: Freshness,
        check_out: CheckOut,
    ) -> Result<Self, ProjectError> {
        self.imports = imports::load(&self.root, &self.config, self.pins(locking)?, freshness, check_out)?;
        self.config.profiles.add(self.imports.profiles(&self.config.profiles).map_err(ProjectError::Clash)?);
        Ok(self)
    }

    /// The catalog alone, whatever a project has copied from it or set.
    pub fn catalog() -> Self {
        let (config, imports, templates, borrowed, drafts) = Default::default();
        Self { root: "catalog".into(), config, imports, has_files: false, templates, borrowed, drafts }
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
        let own = Pins::open(&self.root.join("lockfile.toml"), locking, catalog::lockfile)?;
        Ok(own.with_imports(self.imports.pins(), &self.imports.own_pins))
    }

    /// The recipes in its `recipes/`, in order.
    pub fn own_names(&self) -> Result<Vec<String>, ProjectError> {
        names_in(&self.recipes())
    }

    /// The same, with those that it imports.
    pub fn names(&self) -> Result<Vec<String>, ProjectError> {
        let mut names = self.imports.names()?;
        names.extend(self.own_names()?);
        Ok(names.into_iter().collect())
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

    /// The project's file or, with none, the one that an import or else the catalog has for its place. A file that
    /// asks for itself means the import's that it hides.
    fn read(&self, path: &Path, asker: Option<&Path>) -> Result<Option<Document>, Diagnostic> {
        let imported = || match self.imports.stand_in(path, &self.recipes())? {
            Some(path) => Document::read(&path),
            None => Ok(None),
        };
        if asker == Some(path)
            && let Some(hidden) = imported()?
        {
            return Ok(Some(hidden));
        }
        if let Some(draft) = self.drafts.get(path) {
            return Document::from_bytes(path, draft.as_bytes()).map(Some);
        }
        if self.has_files
            && let Some(document) = Document::read(path)?.map_or_else(imported, |own| Ok(Some(own)))?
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
        if let Some(document) = self.read(&path, None)? {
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
        let template = Template::parse(name, self.document(name)?, &|path, asker| self.read(path, Some(asker)))?;
        let mut template = template.with_profile_axis(|name| self.config.profiles.get(name).map(drop))?;
        self.imports.set_defaults(&mut template, &self.config.options)?;
        let template = Arc::new(template);
        self.templates.lock().insert(name.to_owned(), template.clone());
        Ok(template)
    }
}

/// The recipes in a `recipes/`, in order.
fn names_in(recipes: &Path) -> Result<Vec<String>, ProjectError> {
    let mut names = Vec::new();
    for entry in crate::store::optional(fs_err::read_dir(recipes))?.into_iter().flatten() {
        let file = entry?.file_name();
        let name = file.to_str().and_then(|file| file.strip_suffix(".toml"));
        names.extend(name.filter(|name| is_name(name)).map(str::to_owned));
    }
    names.sort();
    Ok(names)
}

/// Whether a recipe may be called this.
pub fn is_name(name: &str) -> bool {
    name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "-_.+".contains(c))
        && !name.ends_with(".toml")
        && name != HOST
}
