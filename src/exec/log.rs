//! Running a job into its log, with progress from Ninja's step counts and a diagnosis if it fails.

use std::collections::VecDeque;
use std::io::Write;

use super::setup::JobSetup;
use super::{ExecError, LocalExecutor, Resources, downloads, kept};
use crate::report::{Progress, Unit};
use crate::sandbox::Job;

const TAIL_LINES: usize = 25;
const TAIL_WIDTH: usize = 400;

/// What compilers and shells print when the kernel kills a process for its memory.
const OUT_OF_MEMORY: [&str; 11] = [
    "Killed signal terminated program",
    "internal compiler error: Killed",
    "unable to execute command: Killed",
    "died due to signal 9",
    "terminated with signal 9",
    "virtual memory exhausted",
    "out of memory allocating",
    "LLVM ERROR: out of memory",
    "[code=137]",
    "] Error 137",
    "] Killed",
];

/// A job, and what to call it.
pub(super) struct Logged<'a> {
    /// `build`, `slice`, `configuration` or `test`.
    pub what: &'static str,
    pub verb: &'a str,
    pub subject: &'a str,
    pub setup: &'a JobSetup,
    pub job: Job,
}

/// What is kept of the output as it passes.
#[derive(Default)]
struct Gist {
    tail: VecDeque<String>,
    /// The first command that Ninja reports as failed, which other jobs' output may push out of the tail.
    first_failure: Vec<String>,
    steps_done: u64,
    out_of_memory: bool,
    missing_program: Option<String>,
}

pub(super) fn run(local: &LocalExecutor, resources: &Resources, logged: Logged) -> Result<(), ExecError> {
    let Logged { what, verb, subject, setup, job } = logged;
    let (name, path) = (resources.name, local.store.log_path(resources.log));
    let mut log = local.store.begin_log(resources.log)?;
    let progress = local.reporter.start(verb, subject, Unit::Steps);
    let (mut gist, mut written) = (Gist::default(), Ok(()));
    let status = job.run(|bytes| {
        let mut line = crate::relocate::abbreviate(&String::from_utf8_lossy(bytes), &setup.prefix);
        if let Some(checkout) = resources.keeping.as_ref().and_then(|keeping| keeping.checkout) {
            line = kept::in_checkout(&line, setup, checkout);
        }
        written = std::mem::replace(&mut written, Ok(())).and_then(|()| log.write_all(line.as_bytes()));
        local.reporter.output(name, line.trim_end());
        gist.read(line.trim_end(), &*progress);
    })?;
    written?;
    super::pinned::check_utilities(setup, name)?;
    if status.success() {
        return Ok(());
    }
    gist.out_of_memory |= status.code() == Some(137);
    let asked = format!("{name}{}", resources.choices);
    let next = match what {
        "build" if resources.keeping.is_some() => format!(
            "its directory stays for the next build, unless that has --clean; \
             `forge shell {asked} --failed` with the same --source enters it"
        ),
        "build" => format!("`forge shell {asked} --failed` enters its directory, and --resume goes on from there"),
        "configuration" => {
            format!("without --configure-only, it leaves a directory for `forge shell {asked} --failed`")
        }
        "slice" => format!("`forge build {asked}` with no slices leaves a directory that a shell can enter"),
        _ if setup.is_cross => "this machine cannot run another platform's programs; pass --no-test, or head the \
                                test [when.'platform == build_platform'.test]"
            .to_owned(),
        _ => format!("`forge shell {asked}` opens a shell with its prefix, to try the test's commands in"),
    };
    gist.missing_program.take_if(|_| setup.is_cross && what == "test");
    let hints = downloads::diagnosis(setup, &path).into_iter().chain(gist.diagnosis(setup)).chain([next]).collect();
    let status =
        if gist.out_of_memory { "killed, most likely for lack of memory".to_owned() } else { status.to_string() };
    Err(ExecError::Failed { what, recipe: name.to_owned(), status, tail: gist.excerpt(), log: path, hints })
}

impl Gist {
    fn read(&mut self, line: &str, progress: &dyn Progress) {
        let counted = step_count(line);
        if let Some((done, total)) = counted.filter(|(done, _)| *done > self.steps_done) {
            progress.set_total(total);
            progress.advance(done - std::mem::replace(&mut self.steps_done, done));
        }
        self.out_of_memory |= line == "Killed" || OUT_OF_MEMORY.iter().any(|sign| line.contains(sign));
        if let Some(start) = line.strip_suffix(": command not found") {
            self.missing_program = start.rsplit(' ').next().map(str::to_owned);
        }
        if let Some((start, _)) = line.split_once("' is not recognized as an internal or external command") {
            self.missing_program = Some(start.trim_start_matches('\'').to_owned());
        }
        let shown: String = line.chars().take(TAIL_WIDTH).collect();
        let collecting = !self.first_failure.is_empty() || line.starts_with("FAILED: ");
        if collecting && counted.is_none() && self.first_failure.len() < TAIL_LINES {
            self.first_failure.push(shown.clone());
        }
        if self.tail.len() == TAIL_LINES {
            self.tail.pop_front();
        }
        self.tail.push_back(shown);
    }

    fn excerpt(&self) -> String {
        let pushed_out = self.first_failure.first().is_some_and(|first| !self.tail.contains(first));
        let gap = ["...".to_owned()];
        let earlier = self.first_failure.iter().chain(&gap).filter(|_| pushed_out);
        let lines: Vec<_> = earlier.chain(&self.tail).map(|line| format!("  | {line}")).collect();
        if lines.is_empty() { "  (it printed nothing)".to_owned() } else { lines.join("\n") }
    }

    fn diagnosis(&self, setup: &JobSetup) -> Option<String> {
        if self.out_of_memory {
            let jobs = &setup.env["JOBS"];
            Some(format!("it ran with JOBS={jobs}; set or raise `memory-per-job` in [build], or lower --jobs"))
        } else if setup.is_pinned {
            let missing = self.missing_program.iter().map(|program| format!("`{program}` was not found; "));
            Some(format!(
                "{}with a pinned compiler, this machine gives only a shell and basic utilities: add other programs \
                 to `tools`, and libraries to `needs`",
                String::from_iter(missing)
            ))
        } else if let Some(program) = &self.missing_program {
            Some(format!(
                "`{program}` was not found; add a recipe that has it to `tools`, or its package to `apt` for a \
                 pinned base, or to this machine for a host build"
            ))
        } else {
            (self.tail.is_empty() && !cfg!(windows))
                .then(|| "`set -x` at the top of the script shows which command fails".to_owned())
        }
    }
}

/// From Ninja's `[12/340] …`, or `[ 45%] …` of CMake's makefiles.
fn step_count(line: &str) -> Option<(u64, u64)> {
    let (count, _) = line.strip_prefix('[')?.split_once(']')?;
    let (done, total) = count.split_once('/').or_else(|| Some((count.strip_suffix('%')?, "100")))?;
    Some((done.trim().parse().ok()?, total.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Silent;

    #[test]
    fn the_first_failure_is_shown_however_much_follows_it() {
        let mut gist = Gist::default();
        let noise = std::iter::repeat_n("warning: from another job", 100);
        ["[1/9] a", "FAILED: a.o", "a.c:1: error: this"]
            .into_iter()
            .chain(noise)
            .for_each(|line| gist.read(line, &Silent));
        assert!(gist.excerpt().starts_with("  | FAILED: a.o\n  | a.c:1: error: this\n"));
    }

    #[test]
    fn steps_are_counted_from_ninja_and_make() {
        assert_eq!(
            [step_count("[12/340] Building"), step_count("[ 45%] Linking"), step_count("[x] y")],
            [Some((12, 340)), Some((45, 100)), None]
        );
    }
}
