//! Running a job in new namespaces, under a first process that reaps and whose end ends them all.
//!
//! That process shares forge's memory, because copying it is half the cost of a small build. The
//! job cannot reach it there: the kernel lets no process look into one that has capabilities it
//! lacks. Until the job starts, both also borrow the `errno` of the calling thread, which waits.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io::{self, PipeReader};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::SeqCst};

use rustix::io::{Errno, retry_on_intr};
use rustix::process::{self, Pid, Signal, WaitOptions};

use super::namespaces::c_string;
use super::setup::{Setup, last_errno};
use super::supervisor;
use crate::sandbox::{Job, SandboxError};

/// Of 16 bytes, as a stack is aligned.
const STACK_WORDS: usize = 8 << 10;
const SHELL: &CStr = c"/bin/sh";
/// The descriptor whose closing says that the job has started, or never will.
const STARTED: RawFd = 3;

/// All that the new processes use. They may not allocate or lock.
struct Launch<'a> {
    setup: &'a Setup,
    /// What become the input, the output, the errors and [`STARTED`].
    descriptors: [RawFd; 4],
    /// The program, in each directory of the job's `PATH`.
    candidates: Vec<CString>,
    arguments: Vec<*const c_char>,
    /// `sh`, a place for the program, and the arguments: for a script with no `#!` line.
    shell_arguments: Vec<Cell<*const c_char>>,
    environment: Vec<*const c_char>,
    job_stack: *mut c_void,
    /// The index of the call that is being made; past the last, the program is being started.
    reached: AtomicUsize,
    failure: AtomicI32,
}

/// Runs the job to its end. With `read` it has no input, and `read` is given its output and errors.
pub(super) fn run(
    job: &Job,
    setup: &Setup,
    read: Option<impl FnOnce(PipeReader) -> io::Result<()>>,
) -> Result<ExitStatus, SandboxError> {
    let [candidates, arguments, environment] = texts(job).map_err(|error| job.not_started(error))?;
    let pointers =
        |texts: &[CString]| -> Vec<_> { texts.iter().map(|text| text.as_ptr()).chain([std::ptr::null()]).collect() };
    let open = || Ok((std::fs::File::open("/dev/null")?, io::pipe()?, io::pipe()?));
    let (nothing, (output, output_end), (started, started_end)) = open().map_err(|error| job.not_started(error))?;
    let descriptors = match read {
        Some(_) => [nothing.as_raw_fd(), output_end.as_raw_fd(), output_end.as_raw_fd(), started_end.as_raw_fd()],
        None => [0, 1, 2, started_end.as_raw_fd()],
    };
    let mut stacks = [(); 2].map(|()| Box::<[u128]>::new_uninit_slice(STACK_WORDS));
    let [first_stack, job_stack] = stacks.each_mut().map(|stack| stack.as_mut_ptr_range().end.cast());
    let launch = Launch {
        setup,
        descriptors,
        candidates,
        arguments: pointers(&arguments),
        shell_arguments: [SHELL.as_ptr()].into_iter().chain(pointers(&arguments)).map(Cell::new).collect(),
        environment: pointers(&environment),
        job_stack,
        reached: AtomicUsize::new(0),
        failure: AtomicI32::new(0),
    };

    // SAFETY: `first` is dropped, which waits for the process, before `launch` and `stacks` are.
    let first = unsafe { launch.start(be_first, first_stack, setup.namespaces) };
    let mut first = First(Some(first.map_err(|errno| setup.explain(job, 0, errno))?));
    drop((nothing, output_end, started_end));
    retry_on_intr(|| rustix::io::read(&started, &mut [0])).map_err(io::Error::from)?;
    if let failure @ 1.. = launch.failure.load(SeqCst) {
        return Err(setup.explain(job, launch.reached.load(SeqCst), Errno::from_raw_os_error(failure)));
    }
    read.map(|read| read(output)).transpose()?;
    Ok(first.wait()?)
}

fn texts(job: &Job) -> io::Result<[Vec<CString>; 3]> {
    let is_path = job.program.as_encoded_bytes().contains(&b'/');
    let search = if is_path { "" } else { job.env.get("PATH").map_or("/usr/bin:/bin", String::as_str) };
    Ok([
        std::env::split_paths(search).map(|it| c_string(it.join(&job.program))).collect::<io::Result<_>>()?,
        std::iter::once(&job.program).chain(&job.args).map(c_string).collect::<io::Result<_>>()?,
        job.env.iter().map(|(name, value)| c_string(format!("{name}={value}"))).collect::<io::Result<_>>()?,
    ])
}

/// The first process, until it has been waited for.
struct First(Option<Pid>);

impl First {
    fn wait(&mut self) -> io::Result<ExitStatus> {
        let process = self.0.take().expect("a process is waited for once");
        let ended = retry_on_intr(|| process::waitpid(Some(process), WaitOptions::empty()))?;
        Ok(ExitStatus::from_raw(ended.expect("the wait blocks").1.as_raw()))
    }
}

impl Drop for First {
    fn drop(&mut self) {
        if let Some(process) = self.0 {
            process::kill_process(process, Signal::KILL).ok();
            self.wait().ok();
        }
    }
}

extern "C" fn be_first(launch: *mut c_void) -> c_int {
    // SAFETY: `Launch::start` passes itself.
    let launch = unsafe { &*launch.cast::<Launch>() };
    set_signals_blocked(libc::SIG_BLOCK);
    let job = launch.take_descriptors().and_then(|()| launch.perform(0..launch.setup.first_of_job)).and_then(|()| {
        // SAFETY: this process stands still until the job has memory of its own.
        unsafe { launch.start(be_job, launch.job_stack, libc::CLONE_VFORK) }
    });
    match job {
        Ok(job) => supervisor::exit_with(job),
        Err(errno) => launch.fail(errno),
    }
}

extern "C" fn be_job(launch: *mut c_void) -> c_int {
    // SAFETY: `Launch::start` passes itself.
    let launch = unsafe { &*launch.cast::<Launch>() };
    // SAFETY: this only undoes the runtime's ignoring of the signal.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    set_signals_blocked(libc::SIG_UNBLOCK);
    let failure = launch.perform(launch.setup.first_of_job..launch.setup.calls.len()).err();
    launch.fail(failure.unwrap_or_else(|| launch.execute()))
}

impl Launch<'_> {
    /// # Safety
    /// `self` and the stack must outlive the process's use of them.
    unsafe fn start(
        &self,
        entry: extern "C" fn(*mut c_void) -> c_int,
        stack: *mut c_void,
        flags: c_int,
    ) -> Result<Pid, Errno> {
        let this = std::ptr::from_ref(self).cast_mut().cast();
        // SAFETY: the caller's promise.
        let id = unsafe { libc::clone(entry, stack, flags | libc::CLONE_VM | libc::SIGCHLD, this) };
        Pid::from_raw(id.max(0)).ok_or_else(last_errno)
    }

    /// Leaves open only the job's own, and not those that forge has opened or inherited.
    fn take_descriptors(&self) -> Result<(), Errno> {
        for (from, to) in self.descriptors.into_iter().zip(0..).filter(|(from, to)| from != to) {
            // SAFETY: this process has a table of descriptors to itself.
            if unsafe { libc::dup3(from, to, if to == STARTED { libc::O_CLOEXEC } else { 0 }) } < 0 {
                return Err(last_errno());
            }
        }
        supervisor::close_from(STARTED + 1);
        Ok(())
    }

    fn perform(&self, calls: std::ops::Range<usize>) -> Result<(), Errno> {
        for index in calls.clone() {
            self.reached.store(index, SeqCst);
            self.setup.calls[index].0.perform()?;
        }
        self.reached.store(calls.end, SeqCst);
        Ok(())
    }

    /// Returns only if no candidate starts, with the most telling reason.
    fn execute(&self) -> Errno {
        let mut reason = Errno::NOENT;
        for program in &self.candidates {
            // SAFETY: both lists are of C strings, and end in a null pointer.
            unsafe { libc::execve(program.as_ptr(), self.arguments.as_ptr(), self.environment.as_ptr()) };
            if last_errno() == Errno::NOEXEC {
                self.shell_arguments[1].set(program.as_ptr());
                // SAFETY: as above; a cell is laid out like what it holds.
                unsafe {
                    libc::execve(SHELL.as_ptr(), self.shell_arguments.as_ptr().cast(), self.environment.as_ptr())
                };
            }
            match last_errno() {
                Errno::NOENT | Errno::NOTDIR => {}
                other => reason = other,
            }
        }
        reason
    }

    fn fail(&self, errno: Errno) -> c_int {
        self.failure.store(errno.raw_os_error(), SeqCst);
        1
    }
}

/// forge's handlers must not run in the first process, whatever the job sends it.
fn set_signals_blocked(how: c_int) {
    let mut all = MaybeUninit::uninit();
    // SAFETY: the set is filled before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::sigprocmask(how, all.as_ptr(), std::ptr::null_mut());
    }
}
