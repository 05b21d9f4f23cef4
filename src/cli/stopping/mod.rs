//! Ending a build early without losing its work: at `--stop-after`, or when a signal asks for it.
//!
//! Either way the work is saved from another thread, and the process then ends, which ends its jobs.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::sync::{Arc, mpsc};
use std::thread::Builder;
use std::time::{Duration, Instant};

use parking_lot::RwLock;

use super::context::Context;
use super::{Result, Terminal, push};
use crate::publish::Publisher;
use crate::report::{Reporter, duration, message};

/// `EX_TEMPFAIL`: try again.
const STOPPED: i32 = 75;
/// GitHub's runners kill a cancelled step after 7.5 seconds.
const GRACE: Duration = Duration::from_millis(6500);
const SAVE_EVERY: Duration = Duration::from_secs(180);

/// Dropping it waits for a stop that has begun, so that the command does not end under it, and
/// lets no other begin.
pub struct Stopping(Arc<RwLock<()>>);

impl Stopping {
    pub fn arrange(
        context: &Context,
        publisher: Option<&Arc<Publisher>>,
        started: Instant,
        limit: Option<Duration>,
    ) -> Result<Self> {
        let stopping = Self(Arc::default());
        // These threads outlive the command, and must not keep the store from clearing up.
        let publisher = publisher.map(Arc::downgrade);
        if let Some(publisher) = publisher.clone() {
            let (interval, saver) = (save_interval(context)?, publisher.clone());
            Builder::new().spawn(move || Publisher::keep_saving(&saver, interval))?;
            let (gate, terminal) = (stopping.0.clone(), context.terminal.clone());
            system::before_ending(move || {
                std::mem::forget(gate.read_recursive());
                publisher.upgrade().into_iter().for_each(|publisher| save_in_haste(&terminal, publisher));
            })?;
        }
        if let Some(limit) = limit {
            let (gate, terminal) = (stopping.0.clone(), context.terminal.clone());
            Builder::new().spawn(move || {
                std::thread::sleep(limit.saturating_sub(started.elapsed()));
                let _stopping = gate.read_recursive();
                std::process::exit(stop(&terminal, publisher.and_then(|it| it.upgrade()).as_deref(), limit))
            })?;
        }
        Ok(stopping)
    }
}

impl Drop for Stopping {
    fn drop(&mut self) {
        std::mem::forget(self.0.write());
    }
}

fn save_interval(context: &Context) -> Result<Duration> {
    let Some(text) = context.env.get("FORGE_SAVE_EVERY") else { return Ok(SAVE_EVERY) };
    let interval = humantime::parse_duration(text.trim()).ok().filter(|interval| !interval.is_zero());
    Ok(interval.ok_or_else(|| {
        message!("FORGE_SAVE_EVERY is `{text}`, which is no time").hint("write one such as 90s or 5m")
    })?)
}

fn save_in_haste(terminal: &Terminal, publisher: Arc<Publisher>) {
    let (done, saved) = mpsc::channel();
    Builder::new().spawn(move || done.send(publisher.wind_down())).ok();
    if saved.recv_timeout(GRACE).is_err() {
        terminal.warn(&message!("there was no time to finish the last push").hint("`forge push` here sends the rest"));
    }
}

/// Gives the exit code.
fn stop(terminal: &Terminal, publisher: Option<&Publisher>, limit: Duration) -> i32 {
    terminal.status("Stopping", &format!("after {}", duration(limit)));
    let is_saved = publisher.is_none_or(|it| it.wind_down() & push::report_pushes(terminal, &it.log()));
    let next = match publisher {
        Some(_) if is_saved => {
            "the same command on any runner goes on from the finished results, and from the objects of recipes that have ccache = true"
        }
        Some(_) => {
            "not all of its work is in the caches; mend the cause and run `forge push` here, or go on here with --resume"
        }
        None => "--resume goes on from here; with --push, another runner could",
    };
    terminal.warn(&message!("the build was stopped by --stop-after, and has no result yet").hint(next));
    if is_saved { STOPPED } else { 1 }
}
