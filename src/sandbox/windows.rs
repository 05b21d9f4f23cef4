//! Jobs on Windows. There is no sandbox; a job object ends what a job started.

use std::io::{self, ErrorKind};
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::OnceLock;

use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE};
use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, TH32CS_SNAPTHREAD, THREADENTRY32, Thread32First, Thread32Next,
};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK, JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectExtendedLimitInformation,
    SetInformationJobObject,
};
use windows_sys::Win32::System::LibraryLoader::SetDllDirectoryW;
use windows_sys::Win32::System::Threading::{
    CREATE_NO_WINDOW, CREATE_SUSPENDED, OpenProcess, OpenThread, PROCESS_SET_QUOTA, PROCESS_TERMINATE, ResumeThread,
    THREAD_SUSPEND_RESUME,
};

use super::{Job, SandboxError, read_lines};

pub fn run(job: &Job, on_line: impl FnMut(&[u8])) -> Result<ExitStatus, SandboxError> {
    let mut command = command(job)?;
    let (output, input) = io::pipe()?;
    command.stdin(Stdio::null()).stderr(input.try_clone()?).stdout(input);
    // With a hidden console of its own, a script can change the code page.
    let (mut child, group) = start(command, CREATE_NO_WINDOW, 0).map_err(|error| job.not_started(error))?;
    std::thread::scope(|scope| {
        // The output ends only when what the job left running has ended too.
        let waiter = scope.spawn(move || (child.wait(), drop(group)).0);
        read_lines(output, on_line)?;
        Ok(waiter.join().expect("waiting does not panic")?)
    })
}

pub fn attach(job: &Job) -> Result<ExitStatus, SandboxError> {
    in_foreground(command(job)?, 0).map_err(|error| job.not_started(error))
}

/// Windows cannot replace a process, so forge waits, and then exits as the program did. What the
/// program starts may outlive it.
pub fn become_program(mut command: Command, prefix: &Path) -> io::Error {
    // Windows has an old onnxruntime.dll and DirectML.dll, which beat `PATH` but not this. Children inherit it.
    let directory: Vec<_> = prefix.join("bin").as_os_str().encode_wide().chain([0]).collect();
    // SAFETY: the name ends in a NUL.
    unsafe { SetDllDirectoryW(directory.as_ptr()) };
    let path = command.get_envs().find(|(name, _)| name.eq_ignore_ascii_case("PATH")).and_then(|(_, path)| path);
    // Left to itself, Rust finds only an `.exe`, and no `.cmd`.
    if let Ok(program) = which::which_in(command.get_program(), path, ".") {
        let mut found = Command::new(program);
        found.args(command.get_args()).envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command = found;
    }
    match in_foreground(command, JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK) {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(error) => error,
    }
}

/// For a program that forge runs as its user would, such as pip. It dies with forge, and so does
/// all that it starts.
pub fn start_tied(command: &duct::Expression) -> io::Result<duct::Handle> {
    static GROUP: OnceLock<OwnedHandle> = OnceLock::new();
    let suspended = command.before_spawn(|command| {
        command.creation_flags(CREATE_SUSPENDED);
        Ok(())
    });
    let fresh = group(0)?;
    let (group, handle) = (GROUP.get_or_init(|| fresh), suspended.start()?);
    handle.pids().into_iter().try_for_each(|process| admit(group, process)).inspect_err(|_| drop(handle.kill()))?;
    Ok(handle)
}

/// A job object does here what a supervisor does on Linux.
pub fn supervise_if_asked() {}

pub fn can_confine() -> bool {
    false
}

pub use start_tied as start_launcher;

pub fn is_shortage(_: &io::Error) -> bool {
    false
}

/// There are no overlays.
pub fn hides_lower(_: &walkdir::DirEntry) -> bool {
    false
}

fn command(job: &Job) -> Result<Command, SandboxError> {
    if job.sandbox.is_some() {
        return Err(SandboxError::NotOnWindows);
    }
    let program = which::which_in(&job.program, job.env.get("PATH"), &job.directory);
    let mut command = Command::new(program.map_err(|_| job.not_started(ErrorKind::NotFound.into()))?);
    command.args(&job.args).env_clear().envs(&job.env).current_dir(&job.directory);
    Ok(command)
}

/// Ctrl-C reaches every process of the console, and is the program's to answer.
fn in_foreground(command: Command, limits: u32) -> io::Result<ExitStatus> {
    unsafe extern "system" fn handled(_: u32) -> i32 {
        1
    }
    // SAFETY: the handler does nothing.
    unsafe { SetConsoleCtrlHandler(Some(handled), 1) };
    let (mut child, _group) = start(command, 0, limits)?;
    child.wait()
}

/// Starts the process in a group of its own.
fn start(mut command: Command, flags: u32, limits: u32) -> io::Result<(Child, OwnedHandle)> {
    let group = group(limits)?;
    let mut child = command.creation_flags(flags | CREATE_SUSPENDED).spawn()?;
    admit(&group, child.id()).inspect_err(|_| drop(child.kill()))?;
    Ok((child, group))
}

/// A job object, which kills its members when the handle closes, as it does when forge dies.
fn group(limits: u32) -> io::Result<OwnedHandle> {
    // SAFETY: both the attributes and the name are optional.
    let group = owned(unsafe { CreateJobObjectW(std::ptr::null(), std::ptr::null()) })?;
    let mut settings = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    settings.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | limits;
    let (address, size) = ((&raw const settings).cast(), size_of_val(&settings) as u32);
    // SAFETY: the handle is open, and the settings are of the class and the size that are given.
    check(unsafe { SetInformationJobObject(group.as_raw_handle(), JobObjectExtendedLimitInformation, address, size) })?;
    Ok(group)
}

/// Puts a process in the group and lets it run. It was started suspended, so that no child of its escapes.
fn admit(group: &OwnedHandle, process: u32) -> io::Result<()> {
    // SAFETY: it takes no pointers.
    let opened = owned(unsafe { OpenProcess(PROCESS_SET_QUOTA | PROCESS_TERMINATE, 0, process) })?;
    // SAFETY: both handles are open.
    check(unsafe { AssignProcessToJobObject(group.as_raw_handle(), opened.as_raw_handle()) })?;
    resume(process)
}

/// Rust keeps the handle of the first thread to itself, so the thread is looked up.
fn resume(process: u32) -> io::Result<()> {
    // SAFETY: it takes no pointers.
    let threads = owned(unsafe { CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0) })?;
    let mut thread = THREADENTRY32 { dwSize: size_of::<THREADENTRY32>() as u32, ..Default::default() };
    // SAFETY: the handle is open, and the entry states its size.
    check(unsafe { Thread32First(threads.as_raw_handle(), &mut thread) })?;
    while thread.th32OwnerProcessID != process {
        // SAFETY: as above.
        check(unsafe { Thread32Next(threads.as_raw_handle(), &mut thread) })?;
    }
    // SAFETY: it takes no pointers.
    let thread = owned(unsafe { OpenThread(THREAD_SUSPEND_RESUME, 0, thread.th32ThreadID) })?;
    // SAFETY: the handle is open.
    check((unsafe { ResumeThread(thread.as_raw_handle()) } != u32::MAX).into())
}

/// Takes what a call has just returned.
fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    check((!handle.is_null() && handle != INVALID_HANDLE_VALUE).into())?;
    // SAFETY: the handle is valid, and nothing else has it.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

fn check(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
