//! `forge key` and `cache`: setting a cache up, and keeping it small.

use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, Subcommand};
use serde_json::json;

use super::context::Context;
use super::disk::size;
use super::lock::{every_form_in_every_profile, plan_all};
use super::{Result, bytes, print, print_json};
use crate::cache::{CacheConfig, CacheUrl, Caches, Retention, SigningKey};
use crate::digest::Fields;
use crate::engine::is_listable;
use crate::lock::Refresh;
use crate::plan::revision1;
use crate::platform::Platform;
use crate::publish::keys_in_use;
use crate::report::{Message, Reporter, count, message};

#[derive(Subcommand)]
#[command(after_help = "Example:\n  forge key new")]
pub enum Key {
    /// Make a key pair: the public half for forge.toml, the secret for FORGE_SIGNING_KEY
    #[command(after_help = "Example:\n  forge key new --json")]
    New {
        /// Print the two halves as JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(Subcommand)]
#[command(
    after_help = "Example:\n  forge cache prune --older-than 30d\n\nA cache is shared between machines; `forge gc` frees this machine's store."
)]
pub enum Cache {
    /// Print a key that changes whenever the recipes' results would, for a CI system's own cache
    #[command(after_help = "Example:\n  forge cache key hello-openvino")]
    Key {
        /// The recipes that the cache is for [default: all]
        #[arg(value_name = "NAME")]
        names: Vec<String>,
    },
    Prune(Prune),
}

/// Remove old results from a cache, keeping those that the project uses
#[derive(Args)]
#[command(after_help = "Example:\n  forge cache prune --older-than 30d --max-size 200GiB")]
#[command(group(clap::ArgGroup::new("limit").required(true).multiple(true)))]
pub struct Prune {
    /// The cache [default: the first]
    #[arg(value_parser = super::usage::value::<CacheUrl>)]
    url: Option<CacheUrl>,
    /// Remove results that were pushed longer ago, such as 30d
    #[arg(long, group = "limit", value_name = "AGE", value_parser = humantime::parse_duration)]
    older_than: Option<Duration>,
    /// Remove the oldest results until the rest fit, such as 200GiB
    #[arg(long, group = "limit", value_name = "SIZE", value_parser = size)]
    max_size: Option<u64>,
    /// Remove nothing, and say what would go
    #[arg(long)]
    dry_run: bool,
    /// Print the counts as JSON
    #[arg(long)]
    json: bool,
}

impl Key {
    pub fn run(self, context: &Context) -> Result {
        let Self::New { json } = self;
        let key = SigningKey::generate();
        if json {
            print_json(&json!({ "public": key.public().to_string(), "secret": key.expose() }))?;
        } else {
            print(format!("public: {}\nsecret: {}\n", key.public(), key.expose()))?;
            context.terminal.status("Note", "the public key goes in a cache's `keys` or FORGE_CACHE_KEYS");
            context.terminal.status("Note", "the secret goes in FORGE_SIGNING_KEY; forge keeps no copy");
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
        let engine = context.engine()?;
        let plans = context.plan(&engine, &context.pins()?, &context.select_with_variants(&names)?)?;
        let mut fields = Fields::default().with("host", engine.services.host.id().unwrap_or_default());
        // Such a cache's entries never change, and one that holds only a retired key's records is of no use.
        let trusted = engine.services.caches.configs().flat_map(|cache| &cache.keys);
        trusted.for_each(|key| fields.set(format!("trusts {key}"), true));
        for (number, plan) in plans.iter().enumerate() {
            // Until the lockfile is upgraded, the entry that the first release saved still serves.
            let own = plan.is_of_revision1().then(|| revision1::plan_fields(plan));
            fields.nest(&format!("{number} "), &own.unwrap_or_else(|| Fields::default().with("plan", plan.key())));
        }
        print(format!("forge-{}-{}\n", Platform::HOST, fields.key("cache")))?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Prune {
    fn run(self, context: &Context) -> Result {
        let first = context.caches()?.into_iter().next().map(|cache| cache.url);
        let url = self.url.map(|url| url.relative_to(&context.directory)).or(first);
        let url = url.ok_or(
            message!("there is no cache to prune").hint("name one, add a [[cache]] to forge.toml, or set FORGE_CACHE"),
        )?;
        let engine = context.engine()?;
        let names = context.project.names()?;
        let plans =
            plan_all(&engine, &context.pins()?, &every_form_in_every_profile(context, &names)?, Refresh::Nothing)?;
        if engine.services.host.id().is_none() && plans.iter().flat_map(|plan| plan.steps()).any(|it| it.host_bound) {
            context.terminal.warn(
                &message!("with no FORGE_HOST_ID, the project's host builds are pruned like any old result")
                    .hint("prune on a machine like those that push them, with their FORGE_HOST_ID"),
            );
        }
        let retention = Retention {
            older_than: self.older_than,
            max_size: self.max_size,
            keep: plans.iter().flat_map(|plan| keys_in_use(&engine.services, plan)).collect(),
            withdrawn: plans
                .iter()
                .flat_map(|plan| plan.steps())
                .filter(|it| !is_listable(it))
                .map(|it| it.key)
                .collect(),
            keep_tests: names.into_iter().collect(),
            dry_run: self.dry_run,
        };
        // Pruning believes no record, so it needs no keys, and the cache need not be one of the project's.
        let config = CacheConfig::new(url.clone(), Vec::new());
        let caches = Caches::new([config], &engine.services.net, &context.env, context.terminal.clone());
        let pruned = caches
            .prune(&url, &retention)
            .map_err(|error| Message::of(&error).after(format!("could not prune {url}: ")))?;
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
