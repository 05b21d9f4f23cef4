//! `forge bundle`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use serde_json::json;

use super::building::Built;
use super::context::Context;
use super::image::ImageFlags;
use super::{Result, Terminal, bytes, print, print_json};
use crate::inspect::DllOrigin;
use crate::prefix::{self, Wishes};
use crate::report::{Reporter, count, listed, message};

/// Gather a recipe's program and all it loads, to run without forge
#[derive(Args)]
#[command(
    after_help = "Example:\n  forge bundle hello-openvino --output hello.tar.gz\n  forge bundle app --output app.oci.tar --image-base runtime"
)]
pub struct Bundle {
    /// The recipe
    name: String,
    /// A directory; a .tar.gz, .tar.zst, .tar or .zip; or an image, as NAME.oci.tar or oci://HOST/NAME:TAG [default: beside the prefix]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Bundle these programs of the prefix instead of the recipe's
    #[arg(long = "program", value_name = "GLOB")]
    programs: Vec<String>,
    /// Add these files of the prefix
    #[arg(long = "file", value_name = "GLOB")]
    files: Vec<String>,
    /// Leave these out, with what only they need
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Print the path, the files and what the host must supply, as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    image: ImageFlags,
}

impl Bundle {
    pub fn run(self, context: &Context) -> Result {
        let wishes = Wishes { programs: self.programs, files: self.files, exclude: self.exclude.try_into()? };
        let order = self.image.order(context, &self.name, self.output.as_deref())?;
        self.output.iter().filter(|_| order.is_none()).try_for_each(|path| prefix::check_output(path))?;
        let built = Built::new(context, &self.name)?;
        if let members @ [_, ..] = &Vec::from_iter(built.plan.members().into_iter().filter(|it| it.is_local()))[..] {
            let names = listed(members.iter().map(|step| step.name()));
            context
                .terminal
                .warn(&message!("the bundle is made from a checkout, and not as the lockfile pins: {names}"));
        }
        let usual = built.prefix()?.path().with_added_extension("bundle");
        let bundle = prefix::bundle(&built.engine.services, &built.plan, &built.report, &wishes)?;
        let image = order.map(|order| order.write(context, &built, &bundle)).transpose()?;
        let path = match &image {
            Some(image) => PathBuf::from(&image.place),
            None => prefix::write_bundle(&built.engine.services, &bundle.tree, &self.output.unwrap_or(usual))?,
        };
        context.terminal.status(
            "Bundled",
            &format!("{} ({})", count(bundle.tree.files().count(), "file"), bytes(bundle.tree.size())),
        );
        match image {
            // An image's base has been checked for what a bundle leaves to the machine.
            Some(_) => note_named(&context.terminal, &bundle),
            None => note_origins(&context.terminal, &bundle),
        }
        if self.json {
            let files: Vec<_> = bundle.tree.files().map(|(path, _)| path).collect();
            let mut fields = json!({
                "path": path,
                "tree": bundle.tree.id(),
                "files": files,
                "named": bundle.named,
                "from-host": bundle.from_host,
                "dlls": bundle.dlls,
            });
            if let Some(image) = &image {
                (fields["digest"], fields["layers"]) = (json!(image.digest), json!(image.layers));
            }
            print_json(&fields)?;
        } else {
            print(format!("{}\n", path.display()))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Says why the bundle has some of its files, and what it leaves to the machine.
pub(super) fn note_origins(terminal: &Terminal, bundle: &prefix::Bundle) {
    note_named(terminal, bundle);
    if !bundle.from_host.is_empty() {
        terminal
            .status("Note", &format!("parts of the bundle need these from the host: {}", bundle.from_host.join(", ")));
    }
    bundle.dlls.iter().for_each(|(origin, names)| report_dlls(terminal, *origin, names));
}

fn note_named(terminal: &Terminal, bundle: &prefix::Bundle) {
    if !bundle.named.is_empty() {
        let names = listed(bundle.named.keys().map(|path| path.file_name()));
        terminal.status("Note", &format!("it has these because its binaries name them: {names}"));
    }
}

fn report_dlls(terminal: &Terminal, origin: DllOrigin, names: &BTreeSet<String>) {
    let (api_sets, named): (Vec<_>, Vec<_>) = names.iter().cloned().partition(|name| name.contains("-ms-"));
    let counted = (!api_sets.is_empty()).then(|| count(api_sets.len(), "API set"));
    let names = Vec::from_iter(named.into_iter().chain(counted)).join(", ");
    let supplier = match origin {
        DllOrigin::Windows => "Windows",
        DllOrigin::Msvc => "Microsoft's Visual C++ Redistributable, which must be installed",
        DllOrigin::Driver => "the GPU driver",
        DllOrigin::Mingw => {
            let hint = "add `mingw-runtime` to the recipe's `needs`, or link with -static";
            return terminal.warn(&message!("the bundle lacks MinGW's runtime: {names}").hint(hint));
        }
    };
    terminal.status("Note", &format!("the bundle takes these from {supplier}: {names}"));
}
