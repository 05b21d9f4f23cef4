//! The part of `forge bundle` that writes a container image.

use std::path::Path;
use std::sync::Arc;

use clap::Args;

use super::building::Built;
use super::context::{Context, Selection, Variants, checkouts};
use super::lock::plan_all;
use super::{Result, bytes, usage};
use crate::lock::Refresh;
use crate::net::public_url;
use crate::plan::Step;
use crate::platform::Os;
use crate::prefix::{self, Bundle, Image, ImageOutput, ImageWishes};
use crate::recipe::{Graph, Kind, RecipeError, Target};
use crate::registry::Reference;
use crate::report::{Message, Reporter, count, message};

/// In place of a base's name: none.
const SCRATCH: &str = "scratch";

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "For an image")]
pub struct ImageFlags {
    /// The base recipe to put it on, or `scratch` [default: `base` in [bundle], else the build's]
    #[arg(long, value_name = "NAME")]
    image_base: Option<String>,
    /// What it starts, such as 'bin/app --serve' [default: the program]
    #[arg(long, value_name = "COMMAND")]
    entrypoint: Option<String>,
    /// The arguments that it gets when it is given none
    #[arg(long, value_name = "ARGUMENTS", allow_hyphen_values = true)]
    cmd: Option<String>,
    /// Set this label
    #[arg(long = "label", value_name = "NAME=VALUE")]
    labels: Vec<String>,
    /// Its name in an archive [default: the recipe's, with `latest`]
    #[arg(long, value_name = "NAME:TAG", value_parser = usage::value::<Reference>)]
    tag: Option<Reference>,
    /// The registry may have what is not redistributable
    #[arg(long)]
    private: bool,
}

/// An image that was asked for, with its base pinned.
pub struct ImageOrder {
    wishes: ImageWishes,
    /// `Some(None)` is no base, and `None` the build's.
    base: Option<Option<Arc<Step>>>,
}

impl ImageFlags {
    /// `None` unless `output` names an image. This comes before the build, which a mistake then does not cost.
    pub fn order(self, context: &Context, name: &str, output: Option<&Path>) -> Result<Option<ImageOrder>> {
        let Some(output) = output.map(|output| self.output(context, name, output)).transpose()?.flatten() else {
            let stray = message!("some of the flags are for an image, and --output names none")
                .hint("give it NAME.oci.tar or oci://HOST/REPOSITORY:TAG");
            return if self == Self::default() { Ok(None) } else { Err(stray.into()) };
        };
        let label = |text: &String| match text.split_once('=') {
            Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
            _ => Err(message!("`{text}` is not a label").hint("write --label NAME=VALUE")),
        };
        let wishes = ImageWishes {
            output,
            entrypoint: words("--entrypoint", self.entrypoint.as_deref())?,
            arguments: words("--cmd", self.cmd.as_deref())?,
            labels: self.labels.iter().map(label).collect::<std::result::Result<_, _>>()?,
        };

        let selection = context.select(&[name.to_owned()], Variants::Default)?.remove(0);
        if selection.target.platform.os != Os::Linux {
            return Err(message!("an image is for Linux, and this is `{name}` for {}", selection.target.platform)
                .hint("choose a Linux --platform, or give --output a directory or an archive such as NAME.zip")
                .into());
        }
        let declared = selection.graph.nodes[selection.graph.root].recipe.bundle.base.as_ref();
        let base = match self.image_base.as_deref() {
            None if declared.is_none() => return Ok(Some(ImageOrder { wishes, base: None })),
            None => declared_base(context, &selection)?,
            Some(SCRATCH) => None,
            Some(name) => Some(select_base(context, &selection, name)?),
        };
        Ok(Some(ImageOrder { wishes, base: Some(base.map(|base| pin(context, &[base])).transpose()?) }))
    }

    fn output(&self, context: &Context, name: &str, output: &Path) -> Result<Option<ImageOutput>> {
        let text = output.to_string_lossy();
        let Some((scheme, address)) = text.split_once("://") else {
            if !text.to_ascii_lowercase().ends_with(".oci.tar") {
                return Ok(None);
            }
            let plain = || name.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
            let name = self.tag.clone().map_or_else(|| plain().trim_matches(['-', '_']).parse(), Ok)?;
            if name.digest().is_some() {
                return Err(message!("--tag cannot choose the image's digest").hint("write NAME:TAG").into());
            }
            return Ok(Some(ImageOutput::Archive { path: output.to_owned(), name }));
        };
        let refuse = |why: &str| {
            let hint = "write --output oci://HOST/REPOSITORY:TAG, where HOST has a dot or a port";
            Err(message!("forge cannot push to {}: {why}", public_url(&text)).hint(hint).into())
        };
        // Docker's defaults would send it to Docker Hub.
        let has_host =
            address.split_once('/').is_some_and(|(host, _)| host.contains(['.', ':']) || host == "localhost");
        if !scheme.eq_ignore_ascii_case("oci") || !has_host {
            return refuse("it names no registry");
        }
        checkouts::refuse(context, "pushing an image")?;
        match address.parse::<Reference>()? {
            reference if reference.digest().is_some() => refuse("the image decides its own digest"),
            _ if self.tag.is_some() => refuse("--tag is for an archive"),
            _ if context.global.offline => Err(message!("--offline forbids pushing an image")
                .hint("leave it out, or write an archive with --output NAME.oci.tar")
                .into()),
            reference => Ok(Some(ImageOutput::Registry { reference, is_private: self.private })),
        }
    }
}

impl ImageOrder {
    pub fn write(self, context: &Context, built: &Built, bundle: &Bundle) -> Result<Image> {
        let Built { engine, plan, report, .. } = built;
        let base = self.base.unwrap_or_else(|| {
            let base = plan.shell().base.filter(|base| base.platform == plan.root.platform)?;
            let note =
                format!("the image lies on `{}`, with all that builds use; --image-base names another", base.name());
            context.terminal.status("Note", &note);
            Some(base)
        });
        let of_base = engine.realize(&base.iter().flat_map(prefix::base_steps).collect::<Vec<_>>())?;
        let base = base.as_ref().map(|base| (base, &of_base));
        let image = prefix::write_image(&engine.services, (plan, report), bundle, base, &self.wishes)?;

        let size = |only_written: bool| {
            let layers = Vec::from_iter(image.layers.iter().filter(|layer| layer.written || !only_written));
            format!("{} ({})", count(layers.len(), "layer"), bytes(layers.iter().map(|layer| layer.size).sum()))
        };
        match self.wishes.output {
            ImageOutput::Archive { .. } => {
                context.terminal.status("Wrote", &format!("{}: {}", image.digest, size(false)))
            }
            ImageOutput::Registry { .. } => {
                context.terminal.status("Pushed", &format!("{} of {}", size(true), size(false)))
            }
        }
        Ok(image)
    }
}

/// The recipe that `base` in the selection's `[bundle]` names, if it is for Linux.
pub(super) fn declared_base(context: &Context, of: &Selection) -> Result<Option<Selection>> {
    let recipe = &of.graph.nodes[of.graph.root].recipe;
    let is_wanted = |name: &&toml::Spanned<String>| of.target.platform.os == Os::Linux && name.get_ref() != SCRATCH;
    let Some(name) = recipe.bundle.base.as_ref().filter(is_wanted) else { return Ok(None) };
    select_base(context, of, name.get_ref()).map(Some).map_err(|error| match error.downcast_ref() {
        None | Some(RecipeError::Unknown { .. }) => recipe.error(name.span(), Message::of(&*error)).into(),
        Some(_) => error,
    })
}

/// The base `name`, for the selection's platform and with the options that its recipes settled on.
fn select_base(context: &Context, of: &Selection, name: &str) -> Result<Selection> {
    let mut target = Target { name: name.to_owned(), base: None, ..of.target.clone() };
    target.choices.project.extend(of.graph.options().into_iter().map(|(name, value)| (name.to_owned(), value.clone())));
    let graph = Graph::load(&context.project, &target)?;
    if !matches!(graph.nodes[graph.root].recipe.kind, Kind::Base(_)) {
        let hint = format!("name a recipe that has a [base] table, or \"{SCRATCH}\"");
        return Err(message!("`{name}` is not a base").hint(hint).into());
    }
    Ok(Selection { target, graph })
}

/// This too comes before the build, since a project's first pin changes its keys.
fn pin(context: &Context, base: &[Selection; 1]) -> Result<Arc<Step>> {
    let (engine, pins) = (context.engine()?, context.pins()?);
    context.admit(&engine, base)?;
    let plan = plan_all(&engine, &pins, base, Refresh::Nothing)?.remove(0);
    pins.save(&[])?;
    pins.changes().iter().for_each(|(_, pin)| context.terminal.status("Pinned", &pin.label()));
    Ok(plan.root)
}

fn words(flag: &str, text: Option<&str>) -> Result<Vec<String>> {
    let unclosed = || message!("{flag} has a quote that is not closed").hint("quote its words as for a shell");
    Ok(shlex::split(text.unwrap_or_default()).ok_or_else(unclosed)?)
}
