//! `forge push`, and the report that `forge build --push` ends with too.

use std::collections::{BTreeMap, BTreeSet};

use clap::Args;
use serde_json::{Value, json};

use super::context::{Context, Variants};
use super::{Result, Terminal, bytes, exit_code, print_json};
use crate::publish::{PushLog, Resumed};
use crate::report::{Message, Reporter, count, listed, message};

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
    /// Print what was uploaded and what was held back, as JSON
    #[arg(long)]
    json: bool,
}

impl Push {
    pub fn run(self, context: &Context) -> Result {
        let names = context.or_all(&self.names)?;
        let mut selections = if self.matrix || self.names.is_empty() {
            context.select_with_variants(&names)
        } else {
            context.select(&names, Variants::Default)
        }?;
        let asked_for = selections.len();
        if self.names.is_empty() && context.profile_name().is_none() {
            for profile in context.project.config.profiles.all().flatten() {
                // A recipe that does not load in a profile was not built in it.
                let loaded =
                    names.chunks(1).flat_map(|name| context.select_with_variants_in(Some(&profile.name), name));
                selections.extend(loaded.flatten());
            }
        }
        let engine = context.engine()?;
        let publisher =
            context.publisher(&engine.services, if self.resumed { Resumed::Pushed } else { Resumed::HeldBack })?;
        let pins = context.pins()?;
        let mut unbuilt = BTreeSet::new();
        for (number, plan) in context.plan(&engine, &pins, &selections)?.iter().enumerate() {
            if self.sources {
                publisher.push_sources(&engine.downloads(plan)?)?;
            }
            let missing = publisher.push_stored(plan)?;
            unbuilt.extend(missing.iter().filter(|_| number < asked_for).map(|step| step.label()));
        }
        let mut success = report_pushes(&context.terminal, &publisher.log());
        if !unbuilt.is_empty() {
            let message = message!("not built here, and so not pushed: {}", listed(&unbuilt))
                .hint("`forge build --push` builds and pushes");
            if self.names.is_empty() || self.sources {
                context.terminal.warn(&message);
            } else {
                context.terminal.error(&message);
                success = false;
            }
        }
        if self.json {
            print_json(&as_json(&publisher.log()))?;
        }
        Ok(exit_code(success))
    }
}

fn as_json(log: &PushLog) -> Value {
    let groups = |by_reason: &BTreeMap<Message, BTreeSet<String>>| {
        let group = |(reason, results): (&Message, _)| json!({ "reason": reason.text(), "results": results });
        by_reason.iter().map(group).collect::<Value>()
    };
    json!({
        "uploaded": log.uploaded,
        "uploaded-bytes": log.bytes,
        "present": log.present,
        "held-back": groups(&log.held_back),
        "listed": log.listed,
        "unlisted": groups(&log.unlisted),
        "failed": groups(&log.failed),
    })
}

/// Says what the pushes came to, and whether none failed.
pub fn report_pushes(terminal: &Terminal, log: &PushLog) -> bool {
    for (reason, labels) in &log.held_back {
        terminal.warn(&reason.clone().after(format!("held back {}: ", listed(labels))));
    }
    for (reason, labels) in &log.unlisted {
        terminal.warn(&reason.clone().after(format!("no file list was pushed for {}: ", listed(labels))));
    }
    if !log.listed.is_empty() {
        let note = format!("the files of {}, for runners to take from the vendor", listed(&log.listed));
        terminal.status("Listed", &note);
    }
    for (cause, labels) in &log.failed {
        terminal.error(&cause.clone().after(format!("could not push {} to ", listed(labels))));
    }
    let already = match log.present.difference(&log.uploaded).count() {
        0 => String::new(),
        present => format!("; the caches had {present} already"),
    };
    terminal.status("Pushed", &format!("{} ({}){already}", count(log.uploaded.len(), "result"), bytes(log.bytes)));
    log.failed.is_empty()
}
