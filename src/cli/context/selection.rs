//! From names and flags to the recipes, variants and platforms that a command is about.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::Context;
use crate::action::{PLACES, key_of};
use crate::cli::Result;
use crate::platform::Platform;
use crate::prefix::Place;
use crate::recipe::{Choices, Graph, HOST, RecipeError, Shelf, Target, Variant};
use crate::report::{Reporter, message, suggestion};

/// A recipe in one variant, for one platform.
pub struct Selection {
    pub target: Target,
    pub graph: Graph,
}

/// Which of a matrix's variants a command takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Variants {
    Default,
    All,
}

impl Variants {
    pub fn of_flag(matrix: bool) -> Self {
        if matrix { Self::All } else { Self::Default }
    }
}

impl Context {
    pub fn target(&self, name: &str, variant: Variant, [platform, build_platform]: [Platform; 2]) -> Target {
        let choices = Choices {
            project: self.project.config.options.clone(),
            variant,
            with: self.global.with.iter().cloned().collect(),
        };
        let base = self.global.base.clone().map(|base| (base != HOST).then_some(base));
        Target { name: name.to_owned(), platform, build_platform, choices, base, places: PLACES }
    }

    /// The variants of a recipe's matrix. Those that `--with` contradicts become the same as others.
    pub fn variants(&self, name: &str) -> Result<Vec<Variant>> {
        let (mut variants, mut seen) = (Vec::new(), BTreeSet::new());
        for mut variant in self.project.template(name)?.matrix.variants().iter().cloned() {
            variant.retain(|option, _| self.global.with.iter().all(|(chosen, _)| chosen != option));
            if seen.insert(variant.clone()) {
                variants.push(variant);
            }
        }
        Ok(variants)
    }

    /// Loads the named recipes, each for `--platform`, else this machine, else the first platform it serves.
    pub fn select(&self, names: &[String], variants: Variants) -> Result<Vec<Selection>> {
        let mut selections = Vec::new();
        for name in names {
            let template = self.project.template(name).map_err(|error| self.with_name_of_file(name, error))?;
            let usual = template.platforms.first().copied().filter(|_| !template.serves(Platform::HOST));
            let platform = self.global.platform.or(usual).unwrap_or(Platform::HOST);
            for variant in if variants == Variants::All { self.variants(name)? } else { vec![Variant::new()] } {
                let build_platform = self.global.build_platform.unwrap_or(Platform::HOST);
                let target = self.target(name, variant, [platform, build_platform]);
                selections.push(Selection { graph: Graph::load(&self.project, &target)?, target });
            }
        }
        self.check_option_names(&selections)?;
        Ok(selections)
    }

    /// The recipes in their default form and in every variant.
    pub fn select_with_variants(&self, names: &[String]) -> Result<Vec<Selection>> {
        let mut selections = self.select(names, Variants::All)?;
        let varied = selections.iter().map(|selection| &selection.target).filter(|it| !it.choices.variant.is_empty());
        let with_matrix: BTreeSet<_> = varied.map(|target| target.name.clone()).collect();
        selections.extend(self.select(&Vec::from_iter(with_matrix), Variants::Default)?);
        Ok(selections)
    }

    /// A shell completes a recipe's file, where forge takes its name.
    fn with_name_of_file(&self, given: &str, error: RecipeError) -> RecipeError {
        let stem = Path::new(given).file_name().and_then(|file| file.to_str()?.strip_suffix(".toml"));
        match stem.filter(|stem| self.project.template(stem).is_ok()) {
            Some(stem) => RecipeError::Unknown { name: given.to_owned(), hint: format!("did you mean `{stem}`?") },
            None => error,
        }
    }

    pub fn check_option_names(&self, selections: &[Selection]) -> Result<()> {
        let is_unset = self.global.with.is_empty() && self.project.config.options.is_empty();
        let Some(first) = selections.first().filter(|_| !is_unset) else { return Ok(()) };
        let declared: Vec<_> = selections.iter().flat_map(|selection| selection.graph.options().into_keys()).collect();
        for name in self.project.config.options.keys().filter(|name| !declared.contains(&name.as_str())) {
            self.warn_unless_declared(name);
        }
        if first.target.choices.with.contains_key("version") && !declared.contains(&"version") {
            return Err(message!("a recipe's `version` is not an option")
                .hint("edit it in the recipe, then run `forge lock`")
                .into());
        }
        Ok(first.target.choices.check_names(declared.iter().copied())?)
    }

    /// An option in `forge.toml` may be for other recipes than those selected, but not for none.
    fn warn_unless_declared(&self, option: &str) {
        let names = self.project.names().unwrap_or_default();
        let templates: Vec<_> = names.iter().filter_map(|name| self.project.template(name).ok()).collect();
        let declared = || templates.iter().flat_map(|template| template.options.keys());
        if declared().all(|name| name != option) {
            let hint = suggestion(option, declared());
            self.terminal
                .warn(&message!("forge.toml sets the option `{option}`, which no recipe here has").with_hints(hint));
        }
    }

    /// Where the selection's prefix goes in `.forge`. A variant whose name is taken gets a hash added.
    pub fn usual_place(&self, selection: &Selection) -> Result<Place> {
        let (target, name, state) = (&selection.target, selection.directory_name(), self.project.state_directory()?);
        let variant =
            BTreeMap::from_iter(selection.variant().into_iter().map(|(name, value)| (name, value.as_typed())));
        let owner = key_of("prefix owner", &(&target.name, variant, target.platform));
        let (usual, hashed) = (state.join(&name), state.join(format!("{name}-{}", &owner.short()[..8])));
        let (directory, otherwise) = if name == target.name {
            (usual, None)
        } else if hashed.exists() || self.project.template(&name).is_ok() {
            (hashed, None)
        } else {
            (usual, Some(hashed))
        };
        Ok(Place { directory, owner: Some(owner), otherwise })
    }

    /// The names given or, if none is, all of the project's.
    pub fn or_all(&self, names: &[String]) -> Result<Vec<String>> {
        match if names.is_empty() { self.project.names()? } else { names.to_vec() } {
            none if none.is_empty() => Err(message!("{} has no recipes", self.project.root().display())
                .hint("`forge list --catalog` shows what `forge add` can bring")
                .into()),
            names => Ok(names),
        }
    }
}

impl Selection {
    /// The options that make this variant: those of the matrix, and those of `--with` that it has.
    pub fn variant(&self) -> Variant {
        let choices = &self.target.choices;
        let chosen = self
            .graph
            .options()
            .into_iter()
            .filter(|(name, _)| choices.variant.contains_key(*name) || choices.with.contains_key(*name));
        chosen.map(|(name, value)| (name.to_owned(), value.clone())).collect()
    }

    /// `rocm=7.2.1 mode=a`.
    pub fn variant_label(&self) -> String {
        self.variant().iter().map(|(name, value)| format!("{name}={}", value.as_typed())).collect::<Vec<_>>().join(" ")
    }

    /// The name, with a suffix for a variant or another platform.
    fn directory_name(&self) -> String {
        let variant: String = self.variant().iter().map(|(name, value)| format!("-{name}-{value}")).collect();
        let plain: String = variant
            .chars()
            .take(60)
            .map(|c| if c.is_ascii_alphanumeric() || "-_.".contains(c) { c } else { '_' })
            .collect();
        // Values that look alike once made plain must not share a directory.
        let hash = if plain == variant {
            String::new()
        } else {
            format!("-{}", &blake3::hash(variant.as_bytes()).to_hex()[..8])
        };
        let platform =
            if self.target.platform == Platform::HOST { String::new() } else { format!("-{}", self.target.platform) };
        format!("{}{plain}{hash}{platform}", self.target.name)
    }
}
