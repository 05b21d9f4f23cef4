//! `forge du` and `gc`: what uses the disk, and freeing it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use bytesize::ByteSize;
use clap::Args;
use serde::Serialize;
use serde_json::json;

use super::context::Context;
use super::{Result, bytes, print, print_json};
use crate::report::{Reporter, count};
use crate::store::{Freed, Garbage, Part, Retention, Store, size_of_directory};

const PARTS: [(Part, &str); 6] = [
    (Part::Results, "results and downloads"),
    (Part::Builds, "directories of running and failed builds"),
    (Part::Checkouts, "build directories that --source keeps"),
    (Part::CompilerCaches, "compiler caches"),
    (Part::Logs, "logs"),
    (Part::Other, "package indexes, temporary files and forge's own notes"),
];

/// Show the size of the store, and the prefixes that keep it from `gc`
#[derive(Args)]
#[command(after_help = "Example:\n  forge du")]
pub struct Du {
    /// Print the sizes as JSON
    #[arg(long)]
    json: bool,
}

/// Remove from the store what no existing prefix uses
#[derive(Args)]
#[command(after_help = "Example:\n  forge gc --older-than 14d --max-size 50GiB")]
pub struct Gc {
    /// Keep what was used more recently than this, such as 14d
    #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
    older_than: Option<Duration>,
    /// Keep the most recently used results, and then failed builds, that fit in this size, such as 50GiB
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_size: Option<u64>,
    /// Remove nothing, and say what would go
    #[arg(long)]
    dry_run: bool,
    /// Print what goes as JSON
    #[arg(long)]
    json: bool,
}

/// A size with its unit. Taking `50` for bytes would remove everything.
pub fn size(text: &str) -> std::result::Result<u64, String> {
    match text.parse::<ByteSize>() {
        Ok(size) if text.contains(char::is_alphabetic) || text.trim() == "0" => Ok(size.0),
        _ => Err("expected a number and a unit, such as 50GiB".to_owned()),
    }
}

#[derive(Serialize)]
struct PrefixSize {
    path: PathBuf,
    bytes: u64,
}

impl PrefixSize {
    /// `description` is the prefix's `forge/prefix.json`.
    fn of(description: &Path) -> Option<Self> {
        let path = description.ancestors().nth(2)?.to_owned();
        Some(Self { bytes: size_of_directory(&path), path })
    }
}

impl Du {
    pub fn run(self, context: &Context) -> Result {
        let store = Store::open_to_collect(&context.store_path()?)?;
        let unused = Garbage::find(&store, Retention::default())?.summary();
        let mut prefixes: Vec<_> = store.roots()?.iter().filter_map(|root| PrefixSize::of(root)).collect();
        prefixes.sort_by_cached_key(|prefix| (Reverse(prefix.bytes), prefix.path.clone()));
        let parts = PARTS.map(|(part, name)| (part, name, unused.parts.get(&part).copied().unwrap_or(0)));
        if self.json {
            print_json(&json!({
                "store": store.root().to_string_lossy(),
                "used-bytes": unused.kept_bytes,
                "unused-bytes": unused.bytes,
                "parts": BTreeMap::from_iter(parts.map(|(part, _, size)| (part, size))),
                "prefixes": prefixes,
            }))?;
            return Ok(ExitCode::SUCCESS);
        }
        let row = |size, what: &str| format!("{:>12}  {what}\n", bytes(size));
        let mut text = format!("The store, at {}\n", store.root().display());
        text += &row(unused.kept_bytes, "in use; to free it, delete prefixes and run `forge gc`");
        text += &row(unused.bytes, &format!("for `forge gc` to free ({})", contents(&unused)));
        text += "\nWhat it holds\n";
        text.extend(parts.iter().filter(|(.., size)| *size > 0).map(|(_, name, size)| row(*size, name)));
        if !prefixes.is_empty() {
            text += "\nPrefixes, which share their files with the store where they can\n";
            text.extend(prefixes.iter().map(|prefix| row(prefix.bytes, &prefix.path.to_string_lossy())));
        }
        print(text)?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Gc {
    pub fn run(self, context: &Context) -> Result {
        let store = Store::open_to_collect(&context.store_path()?)?;
        let garbage = Garbage::find(&store, Retention { max_age: self.older_than, max_size: self.max_size })?;
        let waiting = || context.terminal.status("Waiting", "for another process's import to finish");
        let freed = if self.dry_run { garbage.summary() } else { garbage.remove(waiting)? };
        if self.json {
            print_json(&json!({
                "results": freed.results,
                "failed-builds": freed.failed_builds,
                "kept-builds": freed.kept_builds,
                "compiler-caches": freed.compiler_caches,
                "files": freed.files,
                "freed-bytes": freed.bytes,
                "kept-bytes": freed.kept_bytes,
            }))?;
        } else if self.dry_run {
            print(freed.results.iter().map(|name| format!("{name}\n")).collect::<String>())?;
        }
        let summary = format!("{} ({}), keeping {}", bytes(freed.bytes), contents(&freed), bytes(freed.kept_bytes));
        context.terminal.status(if self.dry_run { "Would free" } else { "Freed" }, &summary);
        if !store.roots()?.is_empty() {
            context.terminal.status("Note", "what prefixes use is kept; `forge du` lists them");
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// "5 results, 2 failed builds".
fn contents(freed: &Freed) -> String {
    let others = [
        (freed.failed_builds, "failed build"),
        (freed.kept_builds, "kept build"),
        (freed.compiler_caches, "compiler cache"),
    ];
    let others = others.iter().filter(|(number, _)| *number > 0).map(|(number, noun)| count(*number, noun));
    others.fold(count(freed.results.len(), "result"), |list, more| format!("{list}, {more}"))
}
