//! `forge add`: a new recipe, from the catalog or for an address.

use std::process::ExitCode;

use clap::Args;
use clap::error::ErrorKind;
use serde_json::{Value, json};

use super::context::{Context, Selection, Variants};
use super::lock::{every_form, plan_all};
use super::{Result, print, print_json};
use crate::engine::{AfterFailure, Engine, Services, Settings};
use crate::lock::{Refresh, inherit_pins};
use crate::lockfile::Pins;
use crate::platform::Platform;
use crate::project::{NewRecipes, Project};
use crate::recipe::{Shelf, Variant};
use crate::report::{Reporter, message};
use crate::scaffold::{Draft, Kind, Scaffolder, Trials, Wish};
use crate::source::Fetcher;

/// Write a pinned recipe for a URL, a repository, an image, a wheel or a conda package, or copy one from the catalog
#[derive(Args)]
#[command(after_help = "Examples:
  forge add openvino
  forge add https://example.com/sdk-1.2.3-linux-x86_64.tar.gz
  forge add https://github.com/fmtlib/fmt@11.1.4
  forge add pip:nvidia-cudnn-cu12
  forge add conda:onnxruntime-cpp=1.24
  forge add nvcr.io/nvidia/tensorrt:25.03-py3 --subdir usr/local/cuda")]
pub struct Add {
    /// A name in the catalog; the URL or path of an archive, a deb, a file or a repository; an image; pip:REQUIREMENT; or conda:SPEC
    #[arg(required = true, value_name = "NAME|URL")]
    addresses: Vec<String>,
    /// Call the recipe this [default: what the source is called]
    #[arg(long)]
    name: Option<String>,
    /// Take this tag, branch or commit of a git repository [default: HEAD]
    #[arg(long)]
    rev: Option<String>,
    /// Take only this directory; an image is then a source, and no base
    #[arg(long, value_name = "GLOB")]
    subdir: Option<String>,
    /// Say what the address is, where forge guesses wrong
    #[arg(long)]
    kind: Option<Kind>,
    /// Only configure a source; the lines to link it are then not known
    #[arg(long)]
    no_build: bool,
    /// Print each recipe's name, version and packages as JSON
    #[arg(long)]
    json: bool,
}

impl Add {
    pub fn run(self, context: &Context) -> Result {
        let (mut names, mut wishes) = (Vec::new(), Vec::new());
        for address in &self.addresses {
            let (name, rev, subdir) = (self.name.clone(), self.rev.clone(), self.subdir.clone());
            match (Wish { address: address.clone(), kind: self.kind, name, rev, subdir }) {
                wish if wish.is_for_catalog(&context.directory, &context.project)? => names.push(wish.address),
                wish => wishes.push(wish),
            }
        }
        self.check_usage(&names);
        if !names.is_empty() {
            context.warn_of_old_copies();
        }
        let (present, pins) = (context.project.names()?, context.pins()?);
        let defaults = context.select(&names, Variants::Default)?;
        let from_catalog = every_form(context, &names)?;
        let drafts = if wishes.is_empty() { Vec::new() } else { self.draft(context, &pins, &wishes)? };

        for name in names.iter().filter(|name| present.contains(name)) {
            let kept = match context.project.imports.holding(context.project.template(name)?.document.path()) {
                Some(import) => format!("`{name}` from {}", import.label()),
                None => format!("recipes/{name}.toml, which the project has already"),
            };
            context.terminal.status("Keeping", &kept);
        }
        for selections in [&from_catalog, &defaults] {
            context.adopt(selections)?;
            selections.iter().for_each(|selection| inherit_pins(&pins, &selection.graph));
        }
        pins.save(&[])?;

        drafts.iter().try_for_each(|draft| self.show(context, draft))?;
        if self.json {
            print_json(&Vec::from_iter(defaults.iter().map(json_of_copy).chain(drafts.iter().map(json_of_draft))))?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn check_usage(&self, from_catalog: &[String]) {
        let flags = [("--name", &self.name), ("--rev", &self.rev), ("--subdir", &self.subdir)];
        let Some((flag, _)) = flags.iter().find(|(_, given)| given.is_some()) else { return };
        let message = match from_catalog {
            _ if self.addresses.len() > 1 => format!("{flag} takes one address\n"),
            [name] => {
                format!("{flag} is for an address, and `{name}` is taken for a name in the catalog; see --kind\n")
            }
            _ if self.rev.is_some() && self.kind.is_some_and(|kind| kind != Kind::Git) => {
                "--rev is for a git repository\n".to_owned()
            }
            _ => return,
        };
        clap::Error::raw(ErrorKind::ArgumentConflict, message).exit();
    }

    /// The recipes are written before they are built, so that a long build can be interrupted.
    fn draft(&self, context: &Context, pins: &Pins, wishes: &[Wish]) -> Result<Vec<Draft>> {
        let (global, settings) =
            (&context.global, Settings { after_failure: AfterFailure::KeepGoing, ..context.settings() });
        let engine = context.engine_with(context.services()?, settings);
        let Services { store, net, reporter, .. } = &*engine.services;
        let scaffolder = Scaffolder {
            project: &context.project,
            fetcher: &Fetcher::new(store, net, &context.env, &**reporter),
            pins,
            directory: &context.directory,
            platform: global.platform,
        };
        let mut drafts = wishes.iter().map(|wish| Ok(scaffolder.draft(wish)?)).collect::<Result<Vec<_>>>()?;
        let platforms = [global.platform, global.build_platform].map(|platform| platform.unwrap_or(Platform::HOST));
        let target = |name: &str| context.target(name, Variant::new(), platforms);
        let trials = Trials::new(&scaffolder, &engine, &target, &drafts);
        let files = NewRecipes::of(&context.project)?;
        drafts.iter_mut().for_each(|draft| trials.configure(draft));
        write(context, &engine, pins, files, &drafts)?;
        for draft in drafts.iter_mut().filter(|_| !self.no_build) {
            let written = draft.text();
            trials.build(draft);
            let (name, text) = (&draft.name, draft.text());
            if text != written && !context.project.revise(name, &written, &text)? {
                let exports = text.strip_prefix(&written).unwrap_or(&text).trim_end();
                draft
                    .warnings
                    .push(message!("recipes/{name}.toml was edited during the build, so add this to it:{exports}"));
            }
        }
        Ok(drafts)
    }

    fn show(&self, context: &Context, draft: &Draft) -> Result<()> {
        let (name, terminal) = (&draft.name, &context.terminal);
        draft.warnings.iter().for_each(|warning| terminal.warn(warning));
        if context.project.imports.names()?.contains(name) {
            terminal.status("Note", &format!("this `{name}` takes the place of the imported one in this project"));
        } else if Project::catalog_names().contains(name) {
            terminal.status("Note", &format!("this `{name}` takes the place of the catalog's in this project"));
        }
        let program = draft.programs.iter().find(|program| *program == name).or(draft.programs.first());
        let lines = draft.cmake.as_deref().unwrap_or_default();
        let next = match program {
            _ if draft.is_base => format!("forge shell {name}, or `base = \"{name}\"` in a recipe's [build]"),
            _ if !lines.is_empty() => {
                format!("cmake -B build --toolchain \"$(forge build {name})/forge/toolchain.cmake\"")
            }
            Some(program) if program == name => format!("forge run {name}"),
            Some(program) => format!("forge run {name} -- {program}"),
            None => format!("forge build {name}"),
        };
        terminal.status("Next", &next);
        if self.no_build && draft.cmake.is_none() {
            terminal.status("Note", &format!("`{name}` was not built, so the lines to link it are not known"));
        }
        if draft.is_base && !lines.is_empty() {
            terminal.status("Note", "to use a package outside the base, add the image with --subdir");
        }
        if self.json { Ok(()) } else { print(lines) }
    }
}

/// Writes the recipes and all their pins, or nothing.
fn write(context: &Context, engine: &Engine, pins: &Pins, mut files: NewRecipes, drafts: &[Draft]) -> Result<()> {
    drafts.iter().try_for_each(|draft| files.write(&draft.name, &draft.text()))?;
    let selections = every_form(context, &Vec::from_iter(drafts.iter().map(|draft| draft.name.clone())))?;
    plan_all(engine, pins, &selections, Refresh::Nothing)?;
    pins.save(&[])?;
    files.keep();
    for Draft { name, version, .. } in drafts {
        let version = version.as_ref().map(|version| format!(" at {version}")).unwrap_or_default();
        context.terminal.status("Adding", &format!("recipes/{name}.toml{version}"));
    }
    context.adopt(&selections)
}

fn json_of_draft(draft: &Draft) -> Value {
    let Draft { name, version, kind, packages, cmake, .. } = draft;
    let file = format!("recipes/{name}.toml");
    json!({ "name": name, "version": version, "kind": kind, "file": file, "packages": packages, "cmake": cmake })
}

/// Nothing is downloaded for a recipe of the catalog, so its packages are not known.
fn json_of_copy(selection: &Selection) -> Value {
    let recipe = &selection.graph.nodes[selection.graph.root].recipe;
    let (name, version, file) = (&recipe.name, &recipe.version, format!("recipes/{}.toml", recipe.name));
    json!({ "name": name, "version": version, "kind": Kind::Catalog, "file": file, "packages": null, "cmake": null })
}
