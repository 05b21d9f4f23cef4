//! Writing recipes that replace nothing, and that go again unless they are kept.

use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use super::{Project, ProjectError, is_name};
use crate::store::{hand_over, make_directories};

/// Recipes' files, removed when this is dropped.
pub struct NewRecipes<'a> {
    project: &'a Project,
    files: Vec<PathBuf>,
    /// `recipes/`, if it was not there before.
    directory: Option<PathBuf>,
}

impl Project {
    /// Fails unless a new recipe can take this name.
    pub fn check_vacant(&self, name: &str) -> Result<(), ProjectError> {
        if !is_name(name) {
            return Err(ProjectError::BadName(name.escape_debug().to_string()));
        }
        if self.recipe_path(name).symlink_metadata().is_ok() {
            return Err(ProjectError::Taken(name.to_owned()));
        }
        Ok(())
    }

    /// Gives a new recipe more text, and says whether it could. It cannot once someone has edited the recipe.
    pub fn revise(&self, name: &str, written: &str, revised: &str) -> Result<bool, ProjectError> {
        let path = self.recipe_path(name);
        let is_untouched = std::fs::read(&path).is_ok_and(|text| text == written.as_bytes());
        if is_untouched {
            fs_err::write(path, revised)?;
        }
        Ok(is_untouched)
    }
}

impl<'a> NewRecipes<'a> {
    /// Makes `recipes/` at once, since the relative paths of a recipe that is only tried start there too.
    pub fn of(project: &'a Project) -> Result<Self, ProjectError> {
        let directory = Some(project.recipes()).filter(|recipes| !recipes.exists());
        make_directories(&project.recipes())?;
        Ok(Self { project, files: Vec::new(), directory })
    }

    pub fn write(&mut self, name: &str, text: &str) -> Result<(), ProjectError> {
        self.project.check_vacant(name)?;
        make_directories(&self.project.recipes())?;
        let path = self.project.recipe_path(name);
        let mut file = fs_err::File::create_new(&path).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => ProjectError::Taken(name.to_owned()),
            _ => error.into(),
        })?;
        hand_over(&path);
        self.files.push(path);
        Ok(file.write_all(text.as_bytes())?)
    }

    pub fn keep(mut self) {
        (self.files, self.directory) = (Vec::new(), None);
    }
}

impl Drop for NewRecipes<'_> {
    fn drop(&mut self) {
        for file in &self.files {
            std::fs::remove_file(file).ok();
        }
        // This fails, as it should, if another process has added a recipe since.
        self.directory.as_ref().map(std::fs::remove_dir);
    }
}
