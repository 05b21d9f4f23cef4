//! `forge init`.

use std::process::ExitCode;

use clap::Args;

use super::Result;
use super::context::{Context, Variants};
use super::lock::every_form;
use crate::lock::inherit_pins;
use crate::project::NewRecipes;
use crate::recipe::{Kind, RecipeError, Shelf};
use crate::report::{Reporter, message};
use crate::scaffold::{Preset, Setup};

/// Write forge.cmake and a preset, so that CMake runs forge by itself
#[derive(Args)]
#[command(after_help = "Examples:
  forge init openvino
  forge init sdk --needs cuda,cudnn
  forge init sdk --profile debug
  forge init sdk --preset forge-13 --with cuda=13.0")]
pub struct Init {
    /// The recipe that the project is built against
    name: String,
    /// Write that recipe, with these as its needs
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    needs: Vec<String>,
    /// Call the preset this [default: forge, or forge-PROFILE]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    preset: Option<String>,
    /// Take the settings and the toolchain file of this preset
    #[arg(long, value_name = "PRESET")]
    inherits: Option<String>,
    /// Replace a forge.cmake that differs
    #[arg(long)]
    force: bool,
}

impl Init {
    pub fn run(self, context: &Context) -> Result {
        let (name, terminal) = (&self.name, &context.terminal);
        let places = || context.directory.ancestors().take_while(|it| it.starts_with(context.project.root()));
        let top = places().filter(|it| it.join("CMakeLists.txt").is_file()).last();
        let preset = self.preset(context);
        let setup = Setup::prepare(top.unwrap_or(context.project.root()), &preset, self.force)?;

        let new_recipe = self.write_recipe(context)?;
        let chosen = context.select(std::slice::from_ref(name), Variants::Default)?;
        if chosen.iter().any(|it| matches!(it.graph.nodes[it.graph.root].recipe.kind, Kind::Base(_))) {
            return Err(message!("`{name}` is a base, and has no prefix").hint("name a recipe with libraries").into());
        }
        let (pins, forms) = (context.pins()?, every_form(context, std::slice::from_ref(name))?);
        for selections in [&forms, &chosen] {
            context.adopt(selections)?;
            selections.iter().for_each(|selection| inherit_pins(&pins, &selection.graph));
        }
        pins.save(&[])?;
        if let Some(recipe) = new_recipe {
            recipe.keep();
            terminal.status("Adding", &format!("recipes/{name}.toml; list the project's dependencies in its `needs`"));
        }

        let build = setup.write(&**terminal)?;
        if top.is_none() {
            let warning = message!("{} has no CMakeLists.txt", context.project.root().display());
            terminal.warn(&warning.hint("write one there, or run `forge init` in the directory that has it"));
        }
        let preset = shlex::try_quote(&preset.name).unwrap_or_default();
        terminal.status("Next", &format!("cmake --preset {preset} && cmake --build {build}"));
        Ok(ExitCode::SUCCESS)
    }

    /// The flags that choose what is built go into the preset.
    fn preset(&self, context: &Context) -> Preset {
        let global = &context.global;
        let mut arguments = Vec::from_iter(global.with.iter().map(|(name, value)| format!("--with={name}={value}")));
        arguments.extend(global.platform.map(|platform| format!("--platform={platform}")));
        arguments.extend(global.base.as_ref().map(|base| format!("--base={base}")));
        let profile = context.profile_name().map(str::to_owned);
        let usual = || profile.as_ref().map_or("forge".to_owned(), |profile| format!("forge-{profile}"));
        Preset {
            name: self.preset.clone().unwrap_or_else(usual),
            recipe: self.name.clone(),
            profile,
            arguments,
            inherits: self.inherits.clone(),
        }
    }

    /// With `--needs`, or for a project that has no recipe yet.
    fn write_recipe<'a>(&self, context: &'a Context) -> Result<Option<NewRecipes<'a>>> {
        let (name, project) = (&self.name, &context.project);
        let needs = toml::Value::from(self.needs.clone());
        let text = format!("# What this project is built against. `forge add` brings more recipes.\nneeds = {needs}\n");
        if std::fs::read_to_string(project.recipe_path(name)).is_ok_and(|old| old.replace('\r', "") == text) {
            return Ok(None);
        }
        if self.needs.is_empty() {
            match project.template(name) {
                Err(RecipeError::Unknown { hint, .. })
                    if project.own_names()?.is_empty() && !hint.starts_with("did you") => {}
                Err(error @ RecipeError::Unknown { .. }) => {
                    let hint = format!("`forge init {name} --needs NAME,NAME` writes it");
                    return Err(crate::report::Message::of(&error).hint(hint).into());
                }
                _ => return Ok(None),
            }
        } else if project.recipe_path(name).exists() {
            let hint = "edit its `needs`, and leave out --needs";
            return Err(message!("recipes/{name}.toml exists already").hint(hint).into());
        }
        let mut files = NewRecipes::of(project)?;
        files.write(name, &text)?;
        Ok(Some(files))
    }
}
