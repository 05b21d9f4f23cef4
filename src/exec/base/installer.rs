//! Running a root's own installer, so that it does the same each time and its failure can be shown.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::process::ExitStatus;

use crate::sandbox::{Job, SandboxError};

/// The first dates /etc/shadow, and makes Python check its bytecode by hash, as a tree keeps no times.
const REPEATABLE: [(&str, &str); 2] = [("SOURCE_DATE_EPOCH", "1700000000"), ("PYTHONHASHSEED", "0")];

/// How many of the last lines a failure quotes.
const QUOTED_LINES: usize = 30;

#[derive(Debug)]
pub struct Failure {
    status: ExitStatus,
    last_lines: VecDeque<String>,
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "({}):", self.status)?;
        self.last_lines.iter().try_for_each(|line| write!(formatter, "\n  {line}"))
    }
}

/// Of two values for a name, the later wins.
pub fn environment<'a>(own: impl IntoIterator<Item = (&'a str, &'a str)>) -> BTreeMap<String, String> {
    own.into_iter().chain(REPEATABLE).map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

pub fn run(job: &Job, mut on_line: impl FnMut(&[u8])) -> Result<Result<(), Failure>, SandboxError> {
    let mut last_lines = VecDeque::new();
    let status = job.run(|line| {
        on_line(line);
        if last_lines.len() == QUOTED_LINES {
            last_lines.pop_front();
        }
        last_lines.push_back(String::from_utf8_lossy(line).trim_end().to_owned());
    })?;
    Ok(if status.success() { Ok(()) } else { Err(Failure { status, last_lines }) })
}
