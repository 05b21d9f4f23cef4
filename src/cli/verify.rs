//! `forge verify`: checking the store and its prefixes.

use std::process::ExitCode;

use clap::Args;

use super::context::Context;
use super::{Result, bytes, print, print_json};
use crate::prefix;
use crate::report::{Reporter, count, message};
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
            (false, false) => return Err(message!("found {damaged}").hint("run `forge verify --repair`").into()),
        }
        Ok(ExitCode::SUCCESS)
    }
}
