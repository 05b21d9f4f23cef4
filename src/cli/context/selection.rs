//! From names and flags to the recipes, variants and platforms that a command is about.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use super::Context;
use crate::action::{PLACES, key_of};
use crate::cli::Result;
use crate::platform::Platform;
use crate::prefix::Place;
use crate::recipe::{Choices, Graph, HOST, PROFILE_AXIS, Profile, RELEASE, RecipeError, Shelf, Target, Variant};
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
    /// What `--profile` names, if it is given.
    pub fn profile_name(&self) -> Option<&str> {
        self.global.profile.as_deref().map(str::trim).filter(|name| !name.is_empty())
    }

    /// `None` for `release`.
    pub fn profile(&self) -> Result<Option<Arc<Profile>>> {
        Ok(self.profile_name().map(|name| self.project.config.profiles.get(name)).transpose()?.flatten())
    }

    /// In `release`.
    pub fn target(&self, name: &str, variant: Variant, platforms: [Platform; 2]) -> Target {
        self.target_in(None, name, variant, platforms)
    }

    pub fn target_in(
        &self,
        profile: Option<Arc<Profile>>,
        name: &str,
        variant: Variant,
        [platform, build_platform]: [Platform; 2],
    ) -> Target {
        let options = self.project.config.options.iter().chain(profile.iter().flat_map(|profile| &profile.options));
        let choices = Choices {
            project: options.map(|(name, value)| (name.clone(), value.clone())).collect(),
            variant,
            with: self.global.with.iter().cloned().collect(),
        };
        let base = self.global.base.clone().map(|base| (base != HOST).then_some(base));
        Target { name: name.to_owned(), platform, build_platform, choices, profile, base, places: PLACES }
    }

    /// The variants of a recipe's matrix, each with the profile that it names, unless that is `chosen`. Those that
    /// the command line contradicts become the same as others, or are left out if they become excluded ones.
    pub fn variants(&self, name: &str, chosen: Option<&str>) -> Result<Vec<(Variant, Option<String>)>> {
        let (template, mut variants, mut seen) = (self.project.template(name)?, Vec::new(), BTreeSet::new());
        if template.matrix.profile_axis.is_some() && !template.has_profile_axis() && chosen == self.profile_name() {
            self.terminal.warn(
                &message!("the matrix of `{name}` lists no known profile, so its `{PROFILE_AXIS}` is an option")
                    .hint("add the profiles to forge.toml, or declare the option in the recipe's [options]"),
            );
        }
        let mut typed = BTreeMap::from_iter(self.global.with.iter().cloned());
        typed.extend(chosen.filter(|_| template.has_profile_axis()).map(|name| (PROFILE_AXIS.into(), name.into())));
        for mut variant in template.matrix.variants().iter().filter(|it| !template.matrix.excludes(it, &typed)).cloned()
        {
            let listed = template.has_profile_axis().then(|| variant.remove(PROFILE_AXIS)).flatten();
            variant.retain(|option, _| self.global.with.iter().all(|(chosen, _)| chosen != option));
            let variant = (variant, chosen.map(str::to_owned).or(listed.map(|profile| profile.to_string())));
            if seen.insert(variant.clone()) {
                variants.push(variant);
            }
        }
        Ok(variants)
    }

    /// Loads the named recipes, each for `--platform`, else this machine, else the first platform it serves.
    pub fn select(&self, names: &[String], variants: Variants) -> Result<Vec<Selection>> {
        let selections = self.select_in(self.profile_name(), names, variants)?;
        let selected = BTreeSet::from_iter(selections.iter().map(|selection| &selection.target.name));
        for name in names.iter().filter(|name| !selected.contains(name)) {
            let nothing = message!("the matrix of `{name}` excludes every variant that is asked for")
                .hint("compare --with and --profile with its `exclude`");
            if selections.is_empty() {
                return Err(nothing.into());
            }
            self.terminal.warn(&nothing);
        }
        Ok(selections)
    }

    /// The same in the profile `chosen`, or else in each variant's own.
    pub fn select_in(&self, chosen: Option<&str>, names: &[String], variants: Variants) -> Result<Vec<Selection>> {
        let mut selections = Vec::new();
        for name in names {
            let template = self.project.template(name).map_err(|error| self.with_name_of_file(name, error))?;
            let usual = template.platforms.first().copied().filter(|_| !template.serves(Platform::HOST));
            let platform = self.global.platform.or(usual).unwrap_or(Platform::HOST);
            let default = vec![(Variant::new(), chosen.map(str::to_owned))];
            for (variant, profile) in if variants == Variants::All { self.variants(name, chosen)? } else { default } {
                let profile = self.project.config.profiles.get(profile.as_deref().unwrap_or(RELEASE))?;
                let build_platform = self.global.build_platform.unwrap_or(Platform::HOST);
                let target = self.target_in(profile, name, variant, [platform, build_platform]);
                let graph = Graph::load(&self.project, &target);
                self.warn_if_mixing();
                selections.push(Selection { graph: graph?, target });
            }
        }
        self.check_option_names(&selections)?;
        Ok(selections)
    }

    /// The recipes in their default form and in every variant.
    pub fn select_with_variants(&self, names: &[String]) -> Result<Vec<Selection>> {
        self.select_with_variants_in(self.profile_name(), names)
    }

    pub fn select_with_variants_in(&self, chosen: Option<&str>, names: &[String]) -> Result<Vec<Selection>> {
        let mut selections = self.select_in(chosen, names, Variants::All)?;
        let is_default = |it: &&Target| it.choices.variant.is_empty() && (chosen.is_some() || it.profile.is_none());
        let targets = selections.iter().map(|selection| &selection.target);
        let with_default: BTreeSet<_> = targets.filter(is_default).map(|target| &target.name).collect();
        let lacking: BTreeSet<_> = names.iter().filter(|name| !with_default.contains(name)).cloned().collect();
        selections.extend(self.select_in(chosen, &Vec::from_iter(lacking), Variants::Default)?);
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
        let configured = BTreeSet::from_iter(selections.iter().flat_map(|it| it.target.choices.project.keys()));
        let is_unset = self.global.with.is_empty() && configured.is_empty();
        let Some(first) = selections.first().filter(|_| !is_unset) else { return Ok(()) };
        let declared: Vec<_> = selections.iter().flat_map(|selection| selection.graph.options().into_keys()).collect();
        for name in configured.into_iter().filter(|name| !declared.contains(&name.as_str())) {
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
        let owner = target.profile.iter().fold(owner, |owner, it| key_of("owner in a profile", &(owner, &it.name)));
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

    pub fn profile_name(&self) -> &str {
        Profile::name_of(self.target.profile.as_deref())
    }

    /// `rocm=7.2.1 mode=a profile=debug`.
    pub fn variant_label(&self) -> String {
        let options = self.variant().into_iter().map(|(name, value)| format!("{name}={}", value.as_typed()));
        let profile = self.target.profile.iter().map(|profile| format!("{PROFILE_AXIS}={}", profile.name));
        Vec::from_iter(options.chain(profile)).join(" ")
    }

    /// The name, with a suffix for a variant, a profile or another platform.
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
        let profile = self.target.profile.as_ref().map(|profile| format!("-{}", profile.name)).unwrap_or_default();
        format!("{}{plain}{hash}{profile}{platform}", self.target.name)
    }
}
