//! `forge push`, `plan`, `key` and `cache`: sharing results between machines.

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::Duration;

use bytesize::ByteSize;
use clap::{Args, Subcommand};
use serde_json::json;

use super::context::{Context, Selection, Variants};
use super::lock::{every_form, plan_all};
use super::{Result, bytes, exit_code, print, print_json};
use crate::build::{self, Builder, Missing, Refresh, Settings};
use crate::cache::{CacheConfig, CacheUrl, Caches, Retention, SigningKey};
use crate::digest::Fields;
use crate::platform::Platform;
use crate::prefix;
use crate::report::{Reporter, count, describe};

/// Sign results with FORGE_SIGNING_KEY, and upload them to the caches
#[derive(Args)]
#[command(after_help = "Example:\n  FORGE_CACHE=/mnt/cache forge push --sources")]
pub struct Push {
    /// The recipes to push, with all they draw on [default: whatever is built]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Push sources and bases too, so that everything can be rebuilt from the cache alone
    #[arg(long)]
    sources: bool,
    /// Push every variant of the recipes' matrices, as is done with no NAME
    #[arg(long)]
    matrix: bool,
    /// Push the results of resumed builds too
    #[arg(long)]
    resumed: bool,
    #[arg(long)]
    json: bool,
}

/// Print what no cache holds, in dependency order, as a CI matrix in JSON
#[derive(Args)]
#[command(after_help = "Example:\n  echo \"matrix=$(forge plan ci --stage 0)\" >>\"$GITHUB_OUTPUT\"")]
pub struct Plan {
    /// The recipes that are wanted [default: all, in every variant]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Take the default variant alone, rather than every variant of a [matrix]
    #[arg(long, conflicts_with = "matrix")]
    no_matrix: bool,
    /// Take every variant, which is the default
    #[arg(long, hide = true)]
    matrix: bool,
    /// Print one stage alone; stage 0 can start now, and each later one waits for the one before
    #[arg(long, value_name = "N")]
    stage: Option<usize>,
    /// The output is always JSON
    #[arg(long, hide = true)]
    json: bool,
}

#[derive(Subcommand)]
pub enum Key {
    /// Make a key pair: the public half for forge.toml, the secret for FORGE_SIGNING_KEY
    #[command(after_help = "Example:\n  forge key new --json")]
    New {
        #[arg(long)]
        json: bool,
    },
}

#[derive(Subcommand)]
pub enum Cache {
    /// Print a key that changes whenever the recipes' results would, for a CI system's own cache
    #[command(after_help = "Example:\n  forge cache key hello-openvino")]
    Key {
        #[arg(value_name = "NAME")]
        names: Vec<String>,
    },
    Prune(Prune),
}

/// Remove old results from a directory or a bucket, keeping those that the project uses
#[derive(Args)]
#[command(after_help = "Example:\n  forge cache prune --older-than 30d --max-size 200GiB")]
#[command(group(clap::ArgGroup::new("limit").required(true).multiple(true)))]
pub struct Prune {
    /// The cache [default: the first]
    url: Option<CacheUrl>,
    /// Remove results that were pushed longer ago, such as 30d
    #[arg(long, group = "limit", value_name = "AGE", value_parser = humantime::parse_duration)]
    older_than: Option<Duration>,
    /// Remove the oldest results until the rest fit, such as 200GiB
    #[arg(long, group = "limit", value_name = "SIZE")]
    max_size: Option<ByteSize>,
    /// Remove nothing, and say what would go
    #[arg(long)]
    dry_run: bool,
    #[arg(long)]
    json: bool,
}

/// The recipes in their default form and in every variant.
fn all_variants(context: &Context, names: &[String]) -> Result<Vec<Selection>> {
    let mut selections = context.select(names, Variants::All)?;
    let with_matrix: BTreeSet<_> =
        selections.iter().filter(|it| !it.target.choices.variant.is_empty()).map(|it| it.target.name.clone()).collect();
    selections.extend(context.select(&Vec::from_iter(with_matrix), Variants::Default)?);
    Ok(selections)
}

impl Push {
    pub fn run(self, context: &Context) -> Result {
        let names = context.or_all(&self.names)?;
        let selections = if self.matrix || self.names.is_empty() {
            all_variants(context, &names)
        } else {
            context.select(&names, Variants::Default)
        }?;
        let builder = context.builder(Settings { signer: Some(context.signer()?), ..context.settings() })?;
        if self.resumed {
            builder.push_resumed();
        }
        let pins = context.pins()?;
        let mut unbuilt = BTreeSet::new();
        for plan in &context.plan(&builder, &pins, &selections)? {
            if self.sources {
                builder.push_sources(plan)?;
            }
            match builder.push_stored(plan)? {
                absent if absent.is_empty() => prefix::push_test(&builder, plan)?,
                absent => unbuilt.extend(absent.iter().map(|step| step.label())),
            }
        }
        let mut success = report_pushes(context, &builder);
        if !unbuilt.is_empty() {
            let message = format!(
                "not built here, and so not pushed: {}\nhint: `forge build --push` builds and pushes",
                listed(&unbuilt)
            );
            if self.names.is_empty() || self.sources {
                context.terminal.warn(&message);
            } else {
                context.terminal.error(&*super::Error::from(message));
                success = false;
            }
        }
        if self.json {
            print_json(&builder.push_log())?;
        }
        Ok(exit_code(success))
    }
}

fn listed(labels: &BTreeSet<String>) -> String {
    Vec::from_iter(labels.iter().map(String::as_str)).join(", ")
}

/// Says what the builder's pushes came to, and whether none failed.
pub fn report_pushes(context: &Context, builder: &Builder) -> bool {
    let log = builder.push_log();
    for (reason, labels) in &log.held_back {
        context.terminal.warn(&format!("held back {}: {reason}", listed(labels)));
    }
    for (cause, labels) in &log.failed {
        context.terminal.error(&*super::Error::from(format!("could not push {} to {cause}", listed(labels))));
    }
    let present = log.present.difference(&log.uploaded).count();
    let summary =
        format!("{} ({}); the caches had {present} already", count(log.uploaded.len(), "result"), bytes(log.bytes));
    context.terminal.status("Pushed", &summary);
    log.failed.is_empty()
}

impl Plan {
    pub fn run(self, context: &Context) -> Result {
        let selections = context.select(&context.or_all(&self.names)?, Variants::of_flag(!self.no_matrix))?;
        let builder = context.builder(context.settings())?;
        let plans = context.plan(&builder, &context.pins()?, &selections)?;
        let missing = builder.missing_from_caches(&plans);
        let unshared = missing.iter().map(|missing| missing.step).filter(|step| !builder.may_be_cached(step));
        let unshared: BTreeSet<_> = unshared.map(|step| step.label()).collect();
        if builder.services.caches.is_empty() {
            context.terminal.warn(
                "there is no cache, so everything is missing\nhint: add a [[cache]] to forge.toml, or set FORGE_CACHE",
            );
        } else if !unshared.is_empty() {
            context.terminal.warn(&format!(
                "no cache is given {}, so every runner builds its own\n\
                 hint: host builds take a FORGE_HOST_ID, and what is not redistributable takes a private cache",
                listed(&unshared)
            ));
        }
        let entries = missing.iter().filter(|missing| self.stage.is_none_or(|stage| missing.stage == stage));
        let entries = entries.map(|missing| matrix_entry(context, missing)).collect::<Result<Vec<_>>>()?;
        print(format!("{}\n", json!({ "include": entries })))?;
        Ok(ExitCode::SUCCESS)
    }
}

/// With the arguments of the `forge build` that makes this very step.
fn matrix_entry(context: &Context, missing: &Missing) -> Result<serde_json::Value> {
    let step = missing.step;
    let options = step.options_below();
    let mut target = context.target(step.name(), Default::default(), [step.platform, Platform::HOST]);
    target.choices.with.clear();
    let mut with = std::collections::BTreeMap::new();
    // One option can bring in recipes with others, so values are given until the graphs agree.
    loop {
        let graph = crate::recipe::Graph::load(&context.project, &target).ok();
        let usual = graph.as_ref().map(|graph| graph.options());
        let differs =
            |name: &str, value| usual.as_ref().is_none_or(|usual| usual.get(name).is_some_and(|usual| *usual != value));
        let more: Vec<_> =
            options.iter().filter(|(name, value)| !with.contains_key(*name) && differs(name, **value)).collect();
        if more.is_empty() {
            break;
        }
        with.extend(more.into_iter().map(|(name, value)| (*name, *value)));
        target.choices.variant = with.iter().map(|(name, value)| (name.to_string(), (*value).clone())).collect();
    }
    let mut args = vec![step.name().to_owned()];
    args.extend(with.iter().flat_map(|(name, value)| ["--with".to_owned(), format!("{name}={}", value.as_typed())]));
    args.extend(
        (step.platform != Platform::HOST)
            .then(|| ["--platform".to_owned(), step.platform.to_string()])
            .into_iter()
            .flatten(),
    );
    args.extend(context.global.base.iter().flat_map(|base| ["--base".to_owned(), base.clone()]));
    Ok(json!({
        "name": step.name(),
        "with": with,
        "platform": step.platform,
        "key": step.key,
        "stage": missing.stage,
        "needs": missing.after,
        "args": args.iter().map(|arg| build::quote(arg)).collect::<Vec<_>>().join(" "),
    }))
}

impl Key {
    pub fn run(self, context: &Context) -> Result {
        let Self::New { json } = self;
        let key = SigningKey::generate();
        if json {
            print_json(&json!({ "public": key.public().to_string(), "secret": key.expose() }))?;
        } else {
            print(format!("public: {}\nsecret: {}\n", key.public(), key.expose()))?;
            context
                .terminal
                .status("Note", "list the public key in the cache's `keys`; keep the secret in FORGE_SIGNING_KEY");
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Cache {
    pub fn run(self, context: &Context) -> Result {
        let names = match self {
            Self::Prune(prune) => return prune.run(context),
            Self::Key { names } => context.or_all(&names)?,
        };
        let builder = context.builder(context.settings())?;
        let plans = context.plan(&builder, &context.pins()?, &all_variants(context, &names)?)?;
        let mut fields = Fields::default().with("host", context.settings().host_id.unwrap_or_default());
        // Such a cache's entries never change, and one that holds only a retired key's records is of no use.
        let trusted = builder.services.caches.configs().flat_map(|cache| &cache.keys);
        trusted.for_each(|key| fields.set(format!("trusts {key}"), true));
        for (number, plan) in plans.iter().enumerate() {
            let test = plan.root.recipe.test.as_ref().and_then(|test| test.script.as_deref()).unwrap_or_default();
            let test_fields = plan.test.as_ref().map(build::TestStep::fields).unwrap_or_default();
            fields.nest(&format!("{number} "), &test_fields.with("recipe", plan.root.closure_key).with("script", test));
        }
        print(format!("forge-{}-{}\n", Platform::HOST, fields.key("cache")))?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Prune {
    fn run(self, context: &Context) -> Result {
        let first = context.caches()?.into_iter().next().map(|cache| cache.url);
        let url = self.url.map(|url| url.relative_to(&context.directory)).or(first);
        let url =
            url.ok_or("there is no cache to prune\nhint: name one, add a [[cache]] to forge.toml, or set FORGE_CACHE")?;
        let builder = context.builder(context.settings())?;
        let names = context.project.names()?;
        let plans = plan_all(&builder, &context.pins()?, &every_form(context, &names)?, Refresh::Nothing)?;
        if context.settings().host_id.is_none() && plans.iter().flat_map(|plan| plan.steps()).any(|it| it.host_bound) {
            context.terminal.warn(
                "the project's host builds are not among the results that are kept in any case\n\
                 hint: prune on a machine like those that push them, with their FORGE_HOST_ID",
            );
        }
        let retention = Retention {
            older_than: self.older_than,
            max_size: self.max_size.map(|size| size.0),
            keep: plans.iter().flat_map(|plan| builder.shared_keys(plan)).collect(),
            keep_tests: names.into_iter().collect(),
            dry_run: self.dry_run,
        };
        // Pruning believes no record, so it needs no keys, and the cache need not be one of the project's.
        let config = CacheConfig::new(url.clone(), Vec::new());
        let caches = Caches::new([config], &builder.services.net, &context.env, context.terminal.clone());
        let pruned =
            caches.prune(&url, &retention).map_err(|error| format!("could not prune {url}: {}", describe(&error)))?;
        if self.json {
            print_json(&pruned)?;
        }
        let summary = format!(
            "{} ({}), keeping {}",
            count(pruned.packs, "result"),
            bytes(pruned.freed_bytes),
            bytes(pruned.kept_bytes)
        );
        context.terminal.status(if self.dry_run { "Would remove" } else { "Removed" }, &summary);
        Ok(ExitCode::SUCCESS)
    }
}
