//! Jobs on Linux: in namespaces, or else under a supervisor.

mod namespaces;
mod remedy;
mod setup;
mod supervisor;
#[cfg(test)]
mod tests;

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};

use walkdir::os::unix::{FileTypeExt, MetadataExt};

use super::{Job, SandboxError, read_lines};

/// Whether a job has the terminal.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Terminal {
    Detached,
    Attached,
}

pub fn run(job: &Job, on_line: impl FnMut(&[u8])) -> Result<ExitStatus, SandboxError> {
    let (command, setup) = command(job, Terminal::Detached)?;
    let output = command.stdin_null().stderr_to_stdout().reader().map_err(|error| explain(job, &setup, error))?;
    read_lines(&output, on_line)?;
    Ok(output.try_wait()?.expect("duct waits for the job at the end of its output").status)
}

pub fn attach(job: &Job) -> Result<ExitStatus, SandboxError> {
    let (command, setup) = command(job, Terminal::Attached)?;
    Ok(command.run().map_err(|error| explain(job, &setup, error))?.status)
}

/// Returns only if the program cannot start. Signals and the exit status are otherwise its own.
pub fn become_program(mut command: Command) -> io::Error {
    command.exec()
}

fn command(job: &Job, terminal: Terminal) -> Result<(duct::Expression, setup::Setup), SandboxError> {
    let command = duct::cmd(&job.program, &job.args).full_env(&job.env).unchecked();
    Ok(match &job.sandbox {
        Some(sandbox) => {
            let setup = namespaces::plan(sandbox, &job.directory, terminal)?;
            (setup.attach_to(&command), setup)
        }
        None if terminal == Terminal::Attached => (command.dir(&job.directory), setup::Setup::default()),
        None => (supervisor::attach_to(&command.dir(&job.directory)), setup::Setup::default()),
    })
}

fn explain(job: &Job, setup: &setup::Setup, error: io::Error) -> SandboxError {
    match setup.failed_action(&error) {
        Some((action, cause)) => SandboxError::Setup { action, remedy: remedy::for_this_machine(&cause), cause },
        None => job.not_started(error),
    }
}

/// A deletion is a character device numbered 0; a directory made anew is marked opaque.
pub fn hides_lower(entry: &walkdir::DirEntry) -> bool {
    let kind = entry.file_type();
    let mut mark = [0];
    (kind.is_char_device() && entry.metadata().is_ok_and(|metadata| metadata.rdev() == 0))
        || (kind.is_dir()
            && rustix::fs::lgetxattr(entry.path(), "user.overlay.opaque", &mut mark).is_ok()
            && mark == *b"y")
}
