//! The one owner of stderr: progress bars on a terminal, and plain lines anywhere else.

use std::collections::HashSet;
use std::io::{IsTerminal, Write};
use std::sync::{Arc, Once, Weak};
use std::time::{Duration, Instant};

use anstyle::{AnsiColor, Style};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use parking_lot::Mutex;

use super::Error;
use super::wrap::{columns, wrap};
use crate::report::{Failure, Message, Progress, Reporter, Silent, Unit, causes, duration};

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
    bars: Option<MultiProgress>,
    heartbeat: Heartbeat,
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
    let subject = wrap(subject, columns(std::io::stderr()).saturating_sub(13)).join(&format!("\n{:13}", ""));
    format!("{style}{verb:>12}{style:#} {subject}")
}

/// `label: text`, with the label in colour.
fn labelled_text(label: &str, color: AnsiColor, text: &str) -> String {
    let (style, lines) = (bold(color), wrap(&format!("{label}: {text}"), columns(std::io::stderr())).join("\n"));
    format!("{style}{label}:{style:#}{}", &lines[label.len() + 1..])
}

impl Terminal {
    pub fn new(verbosity: Verbosity) -> Self {
        let animated = std::io::stderr().is_terminal()
            && std::env::var_os("CI").is_none()
            && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        Self { verbosity, bars: animated.then(MultiProgress::new), heartbeat: Heartbeat::new() }
    }

    pub fn error(&self, error: &dyn Failure) {
        self.labelled("error", AnsiColor::Red, &causes(error).join("\n  cause: "), Message::of(error).hints());
    }

    /// Each once, however many recipes it stopped.
    pub fn errors<'a>(&self, errors: impl IntoIterator<Item = &'a Error>) {
        let mut shown = HashSet::new();
        for error in errors.into_iter().filter(|error| shown.insert(Message::of(&***error))) {
            self.error(&**error);
        }
    }

    fn labelled(&self, label: &str, color: AnsiColor, message: &str, hints: &[String]) {
        let of_owner = hint_of_denial(message);
        let hints = of_owner.iter().chain(hints).map(|hint| labelled_text("hint", AnsiColor::Cyan, hint));
        self.line(&Vec::from_iter([labelled_text(label, color, message)].into_iter().chain(hints)).join("\n"));
    }

    pub fn line(&self, line: &str) {
        match &self.bars {
            Some(bars) => bars.suspend(|| write_line(line)),
            None => write_line(line),
        }
    }
}

/// Any call on a file may meet what root left there, and each names its paths in quotes.
fn hint_of_denial(message: &str) -> Option<String> {
    let is_denied = ["Permission denied", "Operation not permitted"].iter().any(|cause| message.contains(cause));
    let mut paths = message.split(['`', '"']).skip(1).step_by(2).filter(|_| is_denied);
    paths.find_map(|path| crate::store::hint_of_owner(&std::path::absolute(path).ok()?))
}

impl Reporter for Terminal {
    fn status(&self, verb: &str, subject: &str) {
        if self.verbosity != Verbosity::Quiet {
            self.line(&status_line(verb, subject));
        }
    }

    fn warn(&self, message: &Message) {
        self.labelled("warning", AnsiColor::Yellow, message.text(), message.hints());
    }

    fn start(&self, verb: &str, subject: &str, unit: Unit) -> Box<dyn Progress> {
        self.status(verb, subject);
        let name = subject.split(" (").next().unwrap_or(subject).to_owned();
        match &self.bars {
            _ if self.verbosity == Verbosity::Quiet => Box::new(Silent),
            Some(bars) => Box::new(Bar::new(bars, verb, name, unit)),
            None => Box::new(self.heartbeat.watch(verb, name, unit)),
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

/// A line now and then for all long work, so that a build which prints nothing does not look hung.
struct Heartbeat {
    tasks: Arc<Mutex<Vec<Weak<Task>>>>,
    beating: Once,
}

struct Task {
    verb: String,
    name: String,
    unit: Unit,
    started: Instant,
    /// What is done, and of what total.
    counts: Mutex<(u64, Option<u64>)>,
}

impl Heartbeat {
    fn new() -> Self {
        Self { tasks: Arc::default(), beating: Once::new() }
    }

    /// The task is reported until it is dropped.
    fn watch(&self, verb: &str, name: String, unit: Unit) -> Arc<Task> {
        let task =
            Arc::new(Task { verb: verb.to_owned(), name, unit, started: Instant::now(), counts: Mutex::default() });
        let mut tasks = self.tasks.lock();
        tasks.retain(|task| task.strong_count() > 0);
        tasks.push(Arc::downgrade(&task));
        self.beating.call_once(|| {
            let tasks = self.tasks.clone();
            // The work matters more than the news of it.
            std::thread::Builder::new().spawn(move || beat(&tasks)).ok();
        });
        task
    }
}

fn beat(tasks: &Mutex<Vec<Weak<Task>>>) {
    loop {
        std::thread::sleep(HEARTBEAT);
        let running: Vec<_> = tasks.lock().iter().filter_map(Weak::upgrade).collect();
        for task in running.iter().filter(|task| task.started.elapsed() >= HEARTBEAT / 2) {
            write_line(&status_line(&task.verb, &task.news(task.started.elapsed())));
        }
    }
}

impl Task {
    fn news(&self, elapsed: Duration) -> String {
        let figure = |number| if self.unit == Unit::Bytes { super::bytes(number) } else { format!("{number}") };
        let done = match *self.counts.lock() {
            (0, None) => "still running".to_owned(),
            (done, None) => figure(done),
            (done, Some(total)) => format!("{} of {}", figure(done), figure(total)),
        };
        format!("{}: {done} after {}", self.name, duration(elapsed))
    }
}

impl Progress for Arc<Task> {
    fn set_total(&self, total: u64) {
        self.counts.lock().1 = Some(total);
    }

    fn advance(&self, amount: u64) {
        self.counts.lock().0 += amount;
    }
}

#[test]
fn a_log_hears_of_work_that_counts_nothing() {
    let task = Heartbeat::new().watch("Building", "ort".to_owned(), Unit::Steps);
    assert_eq!(task.news(Duration::from_secs(90)), "ort: still running after 1m 30s");
    task.set_total(9);
    task.advance(2);
    assert_eq!(task.news(Duration::from_secs(120)), "ort: 2 of 9 after 2m");
}
