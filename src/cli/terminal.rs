//! The one owner of stderr: progress bars on a terminal, and plain lines anywhere else.

use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anstyle::{AnsiColor, Style};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use parking_lot::Mutex;

use crate::report::{Progress, Reporter, Silent, Unit, causes_and_hints};

/// How often a log that is not a terminal hears of long work.
const HEARTBEAT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verbosity {
    Quiet,
    Normal,
    Verbose,
}

pub struct Terminal {
    verbosity: Verbosity,
    bars: Option<Arc<MultiProgress>>,
}

fn bold(color: AnsiColor) -> Style {
    color.on_default().bold()
}

/// There is nowhere left to report a failure to write to stderr.
fn write_line(line: &str) {
    anstream::stderr().write_all(format!("{line}\n").as_bytes()).ok();
}

fn status_line(verb: &str, subject: &str) -> String {
    let style = bold(AnsiColor::Green);
    format!("{style}{verb:>12}{style:#} {subject}")
}

impl Terminal {
    pub fn new(verbosity: Verbosity) -> Self {
        let animated = std::io::stderr().is_terminal()
            && std::env::var_os("CI").is_none()
            && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        Self { verbosity, bars: animated.then(Arc::default) }
    }

    pub fn error(&self, error: &dyn std::error::Error) {
        let (causes, hints) = causes_and_hints(error);
        self.labelled("error", AnsiColor::Red, &causes.join("\n  cause: "), &hints);
    }

    fn labelled(&self, label: &str, color: AnsiColor, message: &str, hints: &[String]) {
        let (style, hint_style) = (bold(color), bold(AnsiColor::Cyan));
        let hints: String = hints.iter().map(|hint| format!("\n{hint_style}hint:{hint_style:#} {hint}")).collect();
        self.line(&format!("{style}{label}:{style:#} {message}{hints}"));
    }

    pub fn line(&self, line: &str) {
        match &self.bars {
            Some(bars) => bars.suspend(|| write_line(line)),
            None => write_line(line),
        }
    }
}

impl Reporter for Terminal {
    fn status(&self, verb: &str, subject: &str) {
        if self.verbosity != Verbosity::Quiet {
            self.line(&status_line(verb, subject));
        }
    }

    fn warn(&self, message: &str) {
        let mut parts = message.split("\nhint: ").map(str::to_owned);
        self.labelled("warning", AnsiColor::Yellow, &parts.next().unwrap_or_default(), &parts.collect::<Vec<_>>());
    }

    fn start(&self, verb: &str, subject: &str, unit: Unit) -> Box<dyn Progress> {
        self.status(verb, subject);
        let name = subject.split(" (").next().unwrap_or(subject).to_owned();
        match &self.bars {
            _ if self.verbosity == Verbosity::Quiet => Box::new(Silent),
            Some(bars) => Box::new(Bar::new(bars, verb, name, unit)),
            None => {
                Box::new(Heartbeat { verb: verb.to_owned(), name, unit, state: Mutex::new((0, None, Instant::now())) })
            }
        }
    }

    fn output(&self, subject: &str, line: &str) {
        if self.verbosity == Verbosity::Verbose {
            let style = Style::new().dimmed();
            self.line(&format!("{style}{subject} |{style:#} {line}"));
        }
    }
}

struct Bar {
    bar: ProgressBar,
    unit: Unit,
}

impl Bar {
    fn new(bars: &MultiProgress, verb: &str, name: String, unit: Unit) -> Self {
        let bar =
            Self { bar: bars.add(ProgressBar::no_length()).with_prefix(verb.to_owned()).with_message(name), unit };
        bar.style(if unit == Unit::Bytes { "{spinner} {bytes} {bytes_per_sec}" } else { "{spinner} {elapsed}" });
        bar.bar.enable_steady_tick(Duration::from_millis(120));
        bar
    }

    fn style(&self, figures: &str) {
        let style = ProgressStyle::with_template(&format!("{{prefix:>12.cyan.bold}} {{wide_msg}} {figures}"));
        self.bar.set_style(style.expect("the templates are valid").progress_chars("=> "));
    }
}

impl Progress for Bar {
    fn set_total(&self, total: u64) {
        if self.bar.length().is_none() {
            self.style(match self.unit {
                Unit::Bytes => "[{bar:14}] {bytes}/{total_bytes} {bytes_per_sec}",
                Unit::Steps => "[{bar:14}] {pos}/{len} {elapsed}",
            });
        }
        self.bar.set_length(total);
    }

    fn advance(&self, amount: u64) {
        self.bar.inc(amount);
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

/// A line now and then, so that a long build does not look hung.
struct Heartbeat {
    verb: String,
    name: String,
    unit: Unit,
    /// What is done, of what total, and when that was last said.
    state: Mutex<(u64, Option<u64>, Instant)>,
}

impl Progress for Heartbeat {
    fn set_total(&self, total: u64) {
        self.state.lock().1 = Some(total);
    }

    fn advance(&self, amount: u64) {
        let (done, total, said) = &mut *self.state.lock();
        *done += amount;
        if said.elapsed() >= HEARTBEAT {
            *said = Instant::now();
            let figure = |number| if self.unit == Unit::Bytes { super::bytes(number) } else { format!("{number}") };
            let total = total.map(|total| format!(" of {}", figure(total))).unwrap_or_default();
            write_line(&status_line(&self.verb, &format!("{}: {}{total}", self.name, figure(*done))));
        }
    }
}
