//! `forge verify` and `doctor`: checking the store and the machine.

use std::process::ExitCode;

use clap::Args;
use serde::Serialize;

use super::context::Context;
use super::{Result, bytes, exit_code, print, print_json};
use crate::build::{Builder, Host};
use crate::cache::CacheConfig;
use crate::prefix;
use crate::report::{Reporter, count, describe};
use crate::sandbox;
use crate::store::Audit;

/// Rehash every file in the store and in its prefixes
#[derive(Args)]
#[command(after_help = "Example:\n  forge verify --repair")]
pub struct Verify {
    /// Remove what is damaged, so that the next build fetches or builds it again
    #[arg(long)]
    repair: bool,
    /// Print the counts and the damage as JSON
    #[arg(long)]
    json: bool,
}

/// Check what this machine can do, and say how to mend what it cannot
#[derive(Args)]
#[command(after_help = "Example:\n  forge doctor")]
pub struct Doctor {
    /// Print the checks as JSON
    #[arg(long)]
    json: bool,
}

impl Verify {
    pub fn run(self, context: &Context) -> Result {
        let store = context.store()?;
        let mut audit = Audit::of(&store)?;
        prefix::verify(&store, &mut audit)?;
        if self.repair {
            audit.repair()?;
        }
        if self.json {
            print_json(&audit)?;
        } else {
            let faults = audit
                .damaged
                .iter()
                .flat_map(|(name, faults)| faults.iter().map(move |fault| format!("{name}: {fault}\n")));
            print(faults.collect::<String>())?;
        }
        context.terminal.status("Verified", &format!("{} ({})", count(audit.files, "file"), bytes(audit.bytes)));
        let damaged = count(audit.damaged.len(), "damaged item");
        match (audit.damaged.is_empty(), self.repair) {
            (true, _) => {}
            (false, true) => {
                context.terminal.status("Removed", &format!("{damaged}; the next build brings back what it needs"))
            }
            (false, false) => return Err(format!("found {damaged}\nhint: run `forge verify --repair`").into()),
        }
        Ok(ExitCode::SUCCESS)
    }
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
    fn new(name: &'static str, result: std::result::Result<String, String>) -> Self {
        let status = if result.is_ok() { Status::Ok } else { Status::Warning };
        Self { name, status, detail: result.unwrap_or_else(|problem| problem) }
    }
}

impl Doctor {
    pub fn run(self, context: &Context) -> Result {
        let checks = match context.builder(context.settings()) {
            Ok(builder) => examine(context, &builder),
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
            print(format!("{status:8} {name:9} {}\n", detail.replace('\n', &format!("\n{:19}", ""))))?;
        }
        Ok(exit_code(checks.iter().all(|check| check.status != Status::Error)))
    }
}

fn examine(context: &Context, builder: &Builder) -> Vec<Check> {
    let store = builder.store();
    let mut checks = vec![Check::new("store", Ok(store.root().display().to_string()))];
    let without = "pinned bases cannot be used, and host builds are not isolated";
    let namespaces = sandbox::probe_namespaces().map_err(|error| format!("{without}:\n{}", describe(&error)));
    let layers = namespaces.is_ok().then(|| sandbox::probe_overlays(store));
    checks.push(Check::new("sandbox", namespaces.map(|()| "user namespaces are allowed".to_owned())));
    checks.extend(layers.map(|layers| {
        let without =
            |error| format!("debs cannot be installed in bases, and builds copy their needs:\n{}", describe(&error));
        Check::new("overlays", layers.map(|()| "the store's file system takes them".to_owned()).map_err(without))
    }));

    let compiler = builder.host().compiler().map(str::to_owned);
    let none =
        || format!("no C++ compiler, which host builds need\nhint: install one, such as {}", Host::WHERE_TO_GET_ONE);
    checks.push(Check::new("compiler", compiler.ok_or_else(none)));
    let version = |program: &str, args: &[&str]| {
        let output = duct::cmd(context.env.which(program)?, args).stdin_null().stderr_null().read().ok()?;
        Some(output.lines().next()?.split(" from ").next()?.to_owned())
    };
    for (name, found, user) in [
        (
            "pip",
            ["python3", "python"].iter().find_map(|python| version(python, &["-m", "pip", "--version"])),
            "`pip` sources need\nhint: install Python with pip, which Debian calls python3-pip",
        ),
        ("git", version("git", &["--version"]), "only `git` sources over SSH need\nhint: install git"),
    ] {
        checks.push(Check::new(name, found.ok_or_else(|| format!("no {name}, which {user}"))));
    }
    checks.extend(builder.services.caches.configs().map(|cache| Check::new("cache", examine_cache(cache))));
    checks
}

fn examine_cache(CacheConfig { url, keys, .. }: &CacheConfig) -> std::result::Result<String, String> {
    if keys.is_empty() {
        Err(format!("{url} has no trusted key, so nothing is read from it\nhint: add `keys`, or set FORGE_CACHE_KEYS"))
    } else if url.as_directory().is_some_and(|directory| !directory.exists()) {
        Err(format!("{url} does not exist\nhint: check the path; the first push makes the directory"))
    } else {
        Ok(format!("{url}, with {}", count(keys.len(), "trusted key")))
    }
}
