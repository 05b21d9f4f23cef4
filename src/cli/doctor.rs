//! `forge doctor`: checking the machine and the project.

use clap::Args;
use serde::Serialize;

use super::context::Context;
use super::corrections::old_copies;
use super::wrap::{columns, wrap};
use super::{Result, exit_code, print, print_json};
use crate::cache::{CacheConfig, caution};
use crate::engine::Services;
use crate::explain::REVISION;
use crate::host::WHERE_TO_GET_ONE;
use crate::lockfile::BUILDER;
use crate::report::{Message, count, describe, message};
use crate::sandbox;
use crate::store::{Record, StepKind, Store};

/// Check what this machine can do, and say how to mend what it cannot
#[derive(Args)]
#[command(after_help = "Example:\n  forge doctor")]
pub struct Doctor {
    /// Print the checks as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    status: Status,
    detail: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// Some recipes will not work.
    Warning,
    /// Nothing will.
    Error,
}

impl Check {
    fn new(name: &'static str, result: std::result::Result<String, Message>) -> Self {
        let status = if result.is_ok() { Status::Ok } else { Status::Warning };
        Self { name, status, detail: result.unwrap_or_else(|problem| describe(&problem)) }
    }
}

impl Doctor {
    pub fn run(self, context: &Context) -> Result {
        let checks = match context.services() {
            Ok(services) => examine(context, &services),
            Err(error) => vec![Check { name: "store", status: Status::Error, detail: describe(&*error) }],
        };
        if self.json {
            print_json(&checks)?;
        }
        for Check { name, status, detail } in checks.iter().filter(|_| !self.json) {
            let status = match status {
                Status::Ok => "ok",
                Status::Warning => "warning",
                Status::Error => "error",
            };
            print(format!(
                "{status:8} {name:9} {}\n",
                wrap(detail, columns(std::io::stdout()).saturating_sub(19)).join(&format!("\n{:19}", ""))
            ))?;
        }
        Ok(exit_code(checks.iter().all(|check| check.status != Status::Error)))
    }
}

fn examine(context: &Context, services: &Services) -> Vec<Check> {
    let store = &*services.store;
    let mut checks = vec![Check::new("store", Ok(store.root().display().to_string()))];
    let without = "pinned bases cannot be used, and host builds are not isolated";
    let namespaces = sandbox::probe_namespaces().map_err(|error| Message::of(&error).after(format!("{without}:\n")));
    let layers = namespaces.is_ok().then(|| sandbox::probe_overlays(store));
    checks.push(Check::new("sandbox", namespaces.map(|()| "user namespaces are allowed".to_owned())));
    checks.extend(layers.map(|layers| {
        let without =
            |error| Message::of(&error).after("debs cannot be installed in bases, and builds copy their needs:\n");
        Check::new("overlays", layers.map(|()| "the store's file system takes them".to_owned()).map_err(without))
    }));

    let compiler = services.host.compiler().map(str::to_owned);
    let none =
        || message!("no C++ compiler, which host builds need").hint(format!("install one, such as {WHERE_TO_GET_ONE}"));
    checks.push(Check::new("compiler", compiler.ok_or_else(none)));
    let version = |program: &str, args: &[&str]| {
        let output = duct::cmd(context.env.which(program)?, args).stdin_null().stderr_null().read().ok()?;
        Some(output.lines().next()?.split(" from ").next()?.to_owned())
    };
    for (name, found, user) in [
        (
            "pip",
            ["python3", "python"].iter().find_map(|python| version(python, &["-m", "pip", "--version"])),
            message!("`pip` sources need").hint("install Python with pip, which Debian calls python3-pip"),
        ),
        ("git", version("git", &["--version"]), message!("only `git` sources over SSH need").hint("install git")),
    ] {
        checks.push(Check::new(name, found.ok_or_else(|| user.after(format!("no {name}, which ")))));
    }
    checks.extend(services.caches.configs().map(|cache| Check::new("cache", examine_cache(cache))));
    checks.extend(examine_lockfile(context, store).map(|result| Check::new("lockfile", result)));
    checks.extend(old_copies(context).map(|warning| Check::new("recipes", Err(warning))));
    checks
}

/// A project with no lockfile is told to upgrade only if the store has something that it could be misled by.
fn examine_lockfile(context: &Context, store: &Store) -> Option<std::result::Result<String, Message>> {
    let is_former = |record: &Record| {
        record.step == StepKind::Recipe
            && record.fields.iter().next().is_some()
            && record.fields.get(REVISION).is_none()
    };
    let has_former = || store.records().is_ok_and(|records| records.iter().any(is_former));
    match context.pins().map(|pins| pins.builder()) {
        Err(error) => Some(Err(Message::of(&*error))),
        Ok(Some(BUILDER)) => Some(Ok(format!("builder {BUILDER}"))),
        Ok(None) if !context.project.names().is_ok_and(|names| !names.is_empty()) || !has_former() => None,
        Ok(_) => {
            Some(Err(message!("results of forge's first release are still used, and its keys missed some inputs")
                .hint("run `forge lock --upgrade`, which moves no pin and rebuilds them once")))
        }
    }
}

fn examine_cache(CacheConfig { url, keys, .. }: &CacheConfig) -> std::result::Result<String, Message> {
    if let Some(caution) = caution(url) {
        Err(caution.after(format!("{url} ")))
    } else if keys.is_empty() {
        Err(message!("{url} has no trusted key, so nothing is read from it")
            .hint("add `keys`, or set FORGE_CACHE_KEYS"))
    } else if url.as_directory().is_some_and(|directory| !directory.exists()) {
        Err(message!("{url} does not exist").hint("check the path; the first push makes the directory"))
    } else {
        Ok(format!("{url}, with {}", count(keys.len(), "trusted key")))
    }
}
