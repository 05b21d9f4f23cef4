//! From a file to a [`Recipe`], in two steps: what no option changes is read once, and the rest
//! for each choice of options and platforms.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use serde::Deserialize;
use toml::Spanned;
use toml::de::DeTable;

use super::extends::{self, Reader};
use super::keys::FIXED;
use super::layers::{self, Layers};
use super::matrix::{Matrix, MatrixTable};
use super::scope::{Places, Scope, may_have_templates};
use super::tables::{RecipeTable, SourceTables};
use super::{PROFILE_AXIS, Profile, Recipe, Value, options};
use crate::document::{Diagnostic, Document, Span};
use crate::platform::Platform;
use crate::report::{Message, message};

const MAX_CONDITIONS: usize = 1000;

/// A recipe file, read but not rendered.
pub struct Template {
    pub name: String,
    pub document: Arc<Document>,
    /// The default of each option that it declares, those of its matrix included.
    pub options: BTreeMap<String, Spanned<Value>>,
    pub matrix: Matrix,
    /// The platforms that it serves; if none is listed, all.
    pub platforms: Vec<Platform>,
    wording: String,
    /// With no template and no condition, what every rendering gives but for the options' values.
    /// Such a file is parsed once.
    plain: Option<Result<Arc<Recipe>, Diagnostic>>,
    /// What its renderings so far have taken beyond the ordinary.
    extra_steps: AtomicU64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fixed {
    options: BTreeMap<Spanned<String>, Spanned<Value>>,
    matrix: MatrixTable,
    platforms: Vec<Platform>,
}

impl Template {
    /// `read` gives the files that it extends.
    pub fn parse(name: &str, document: Document, read: Reader) -> Result<Self, Diagnostic> {
        let document = Arc::new(document);
        let table = document.table()?.into_inner();
        if table.contains_key("extends") {
            let whole = Arc::new(extends::gather(&document, read)?);
            return Self::of(name, &whole, Layers::of(&whole)?);
        }
        Self::of(name, &document, Layers::default().with(table, &document)?)
    }

    fn of(name: &str, document: &Arc<Document>, layers: Layers) -> Result<Self, Diagnostic> {
        let wording = layers.wording();
        let Layers { mut table, when } = layers;
        let fixed = FIXED.into_iter().filter_map(|key| table.remove_entry(key)).collect();
        let Fixed { options, matrix, platforms } = document.deserialize(Spanned::new(Span::default(), fixed))?;
        let (options, matrix) = options::declare(options, matrix, document)?;
        let mut template = Self {
            name: name.to_owned(),
            document: document.clone(),
            options,
            matrix,
            platforms,
            wording,
            plain: None,
            extra_steps: AtomicU64::new(0),
        };
        if when.is_empty() && !may_have_templates(&table) {
            template.plain = Some(template.recipe(table, BTreeMap::new()).map(Arc::new));
        }
        Ok(template)
    }

    /// Makes the matrix's `profile` choose profiles, which `check` knows. One that names none stays an option,
    /// as it was in the first release.
    pub fn with_profile_axis(mut self, check: impl Fn(&str) -> Result<(), Message>) -> Result<Self, Diagnostic> {
        let Some(span) = self.matrix.profile_axis.clone() else { return Ok(self) };
        let checked = || self.matrix.variants().iter().map(|variant| check(&variant[PROFILE_AXIS].to_string()));
        if checked().any(|it| it.is_ok()) {
            checked().collect::<Result<(), _>>().map_err(|message| self.document.error(span, message))?;
            self.options.remove(PROFILE_AXIS);
        }
        Ok(self)
    }

    pub fn has_profile_axis(&self) -> bool {
        self.matrix.profile_axis.is_some() && !self.options.contains_key(PROFILE_AXIS)
    }

    /// The keys whose values in its own file lose to a condition in a file that it extends, where that holds.
    pub fn overruled(&self) -> BTreeSet<String> {
        Layers::overruled(&self.document).unwrap_or_default()
    }

    /// The needs that are known with no rendering.
    pub(super) fn certain_needs(&self) -> impl Iterator<Item = &Spanned<String>> {
        self.plain.iter().flatten().flat_map(|recipe| &recipe.needs)
    }

    pub fn serves(&self, platform: Platform) -> bool {
        self.platforms.is_empty() || self.platforms.contains(&platform)
    }

    /// `platforms` are the target's and that of the machine that builds.
    pub(super) fn render(
        &self,
        options: BTreeMap<String, Value>,
        platforms: [Platform; 2],
        places: Places,
        profile: Option<&Profile>,
    ) -> Result<Arc<Recipe>, Diagnostic> {
        match self.plain.clone().transpose()? {
            Some(recipe) if options.is_empty() => Ok(recipe),
            Some(recipe) => Ok(Arc::new(Recipe { options, ..Recipe::clone(&recipe) })),
            None => {
                let mut scope = Scope::new(&self.document, &options, platforms, places, profile, &self.extra_steps);
                let recipe = self.recipe(self.rendered(&mut scope)?, options)?;
                Ok(Arc::new(Recipe { reads_profile: scope.reads_profile.get(), ..recipe }))
            }
        }
    }

    fn rendered(&self, scope: &mut Scope) -> Result<DeTable<'_>, Diagnostic> {
        let files = Layers::of_each(&self.document)?.into_iter();
        let (mut tables, when): (Vec<_>, Vec<_>) = files.map(|file| (file.table, file.when)).unzip();
        tables.iter().rfind(|table| table.contains_key("version")).map(|it| scope.learn_version(it)).transpose()?;
        let conditions: Result<Vec<_>, _> =
            when.iter().flatten().map(|when| layers::conditions(when, &self.document)).collect();
        let conditions = conditions?.concat();
        if let Some((condition, _)) = conditions.get(MAX_CONDITIONS) {
            let message = message!("a recipe can have at most {MAX_CONDITIONS} conditions").hint("join some of them");
            return Err(self.document.error(condition.span(), message));
        }
        for (condition, changes) in conditions {
            if scope.holds(condition)? {
                tables.push(changes.clone());
                scope.learn_version(changes)?;
            } else {
                self.check_keys(changes)?;
            }
        }
        tables.iter_mut().for_each(|table| FIXED.into_iter().for_each(|key| drop(table.remove(key))));
        scope.render_layers(tables)
    }

    /// A misspelt key is an error on every platform, not only where its condition holds.
    fn check_keys(&self, changes: &DeTable) -> Result<(), Diagnostic> {
        match self.typed(changes.clone()).and_then(|(_, sources)| sources.check_types(&self.document)) {
            Err(error) if error.to_string().starts_with("unknown key") => Err(error),
            _ => Ok(()),
        }
    }

    fn recipe(&self, table: DeTable, options: BTreeMap<String, Value>) -> Result<Recipe, Diagnostic> {
        let (table, sources) = self.typed(table)?;
        table.validate(sources, &self.name, &self.document, options, self.wording.clone())
    }

    fn typed<'i>(&self, mut table: DeTable<'i>) -> Result<(RecipeTable, SourceTables<'i>), Diagnostic> {
        let sources = SourceTables::take(&mut table, &self.document)?;
        Ok((self.document.deserialize(Spanned::new(Span::default(), table))?, sources))
    }
}
