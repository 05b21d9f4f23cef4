//! The forked copies of forge that stand between it and a job, so that nothing outlives it.
//! Like all code between fork and exec, they may not allocate or lock.

use std::os::unix::process::CommandExt;

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};

use super::setup::last_errno;

/// For a job with no namespaces: a supervisor kills all that it started when it, or forge, ends.
pub(super) fn attach_to(command: &duct::Expression) -> duct::Expression {
    let forge = process::getpid();
    command.before_spawn(move |command| {
        // SAFETY: `supervise` makes system calls only.
        unsafe { command.pre_exec(move || Ok(supervise(forge)?)) };
        Ok(())
    })
}

/// Returns only in the job.
fn supervise(forge: Pid) -> Result<(), Errno> {
    process::umask(rustix::fs::Mode::from_raw_mode(0o022));
    // In a session of its own, the supervisor survives a kill of forge's whole group.
    process::setsid()?;
    // SAFETY: a `sigset_t` is plain data, and each call gets valid pointers.
    let awaited = unsafe {
        let mut awaited = std::mem::zeroed();
        libc::sigemptyset(&mut awaited);
        libc::sigaddset(&mut awaited, libc::SIGTERM);
        libc::sigaddset(&mut awaited, libc::SIGCHLD);
        libc::sigprocmask(libc::SIG_BLOCK, &awaited, std::ptr::null_mut());
        awaited
    };
    process::set_child_subreaper(Some(process::getpid())).ok();
    follow(forge, Signal::TERM)?;
    let Some(job) = fork()? else {
        // SAFETY: as above.
        unsafe { libc::sigprocmask(libc::SIG_UNBLOCK, &awaited, std::ptr::null_mut()) };
        return process::setpgid(None, None);
    };
    // Whichever of the two gets here first makes the group.
    process::setpgid(Some(job), Some(job)).ok();
    close_from(3);
    let code = loop {
        // SAFETY: as above.
        if unsafe { libc::sigwaitinfo(&awaited, std::ptr::null_mut()) } == libc::SIGTERM {
            break 128 + libc::SIGTERM;
        }
        let mut ended = std::iter::from_fn(|| process::wait(WaitOptions::NOHANG).ok()?);
        if let Some((_, status)) = ended.find(|(child, _)| *child == job) {
            break exit_code(status);
        }
    };
    process::kill_process_group(job, Signal::KILL).ok();
    while kill_children() == Some(true) && process::wait(WaitOptions::empty()).is_ok() {}
    exit(code)
}

/// Whether there were any. Those that left the job's group, as Ninja's commands do, become this
/// process's children when their parents die.
fn kill_children() -> Option<bool> {
    use rustix::fs::{Mode, OFlags, open};
    let mut buffer = [0; 4096];
    let list = open(c"/proc/thread-self/children", OFlags::RDONLY, Mode::empty()).ok()?;
    let length = rustix::io::read(list, &mut buffer).ok()?;
    // Each id ends in a space, unless the buffer has cut it short.
    let (whole, _) = str::from_utf8(&buffer[..length]).ok()?.rsplit_once(' ')?;
    let children = whole.split(' ').filter_map(|id| Pid::from_raw(id.parse().ok()?));
    Some(children.fold(false, |any, child| process::kill_process(child, Signal::KILL).is_ok() | any))
}

/// Asks for `signal` when `parent` dies, which it may already have.
fn follow(parent: Pid, signal: Signal) -> Result<(), Errno> {
    process::set_parent_process_death_signal(Some(signal))?;
    if process::getppid() == Some(parent) { Ok(()) } else { exit(1) }
}

/// The child's id in the parent, and `None` in the child.
fn fork() -> Result<Option<Pid>, Errno> {
    // SAFETY: the caller is already a forked child, with one thread.
    match unsafe { libc::fork() } {
        -1 => Err(last_errno()),
        id => Ok(Pid::from_raw(id)),
    }
}

/// Reaps children, as the first process of a namespace must, until `child` ends.
pub(super) fn exit_with(child: Pid) -> ! {
    close_from(3);
    loop {
        match process::wait(WaitOptions::empty()) {
            Ok(Some((ended, status))) if ended == child => exit(exit_code(status)),
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => exit(1),
        }
    }
}

/// A process that never execs keeps every descriptor: locks, other jobs' pipes, and the one whose
/// closing tells forge that the job has started.
pub(super) fn close_from(first: i32) {
    // SAFETY: nothing in this process uses a descriptor afterwards.
    unsafe {
        if libc::syscall(libc::SYS_close_range, first, u32::MAX, 0) != 0 {
            // Kernels before 5.9, which is where builds run without namespaces.
            let limit = process::getrlimit(process::Resource::Nofile).current.unwrap_or(1024);
            for descriptor in first..limit.min(1 << 16) as i32 {
                libc::close(descriptor);
            }
        }
    }
}

/// As a shell reports it.
fn exit_code(status: WaitStatus) -> i32 {
    status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)).unwrap_or(1)
}

fn exit(code: i32) -> ! {
    // SAFETY: `_exit` runs none of the handlers that belong to the real forge.
    unsafe { libc::_exit(code) }
}
