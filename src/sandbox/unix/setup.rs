//! The system calls that turn a new process into a sandbox.
//!
//! They run before exec, beside forge's threads and in their memory, so they may not allocate or
//! lock: every string is made beforehand.

use std::ffi::{CStr, CString, c_int};
use std::io;
use std::os::fd::AsRawFd;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{MountFlags, MountPropagationFlags, UnmountFlags};
use rustix::process::Signal;
use rustix::thread::{CapabilitySet, remove_capability_from_bounding_set};

use super::remedy;
use crate::sandbox::{Job, SandboxError};

pub(super) enum Call {
    /// Dies with the parent. It is still alive if `/proc/self/status` has this line.
    FollowParent(String),
    ResetUmask,
    Write {
        path: CString,
        contents: String,
    },
    MakeDirectory(CString),
    /// An empty file to mount on, unless something is there.
    MakeFile(CString),
    RemoveDirectory(CString),
    Symlink {
        target: CString,
        path: CString,
    },
    MakeMountsPrivate,
    Mount {
        kind: &'static CStr,
        at: CString,
        options: CString,
    },
    Bind {
        from: CString,
        to: CString,
    },
    ReadOnly {
        path: CString,
        depth: Depth,
    },
    Unmount(CString),
    Pivot {
        new_root: CString,
        old_root: CString,
    },
    ChangeDirectory(CString),
    NameHost,
    StartLoopback,
    LeaveTerminal,
    /// Takes away what would let the sandbox's root undo the mounts, or look into its first process.
    Confine,
    Filter(seccompiler::BpfProgram),
}

#[derive(Clone, Copy)]
pub(super) enum Depth {
    ThisMount,
    AllBelow,
}

pub(super) struct Setup {
    /// The flags of `clone` that make them.
    pub namespaces: c_int,
    /// In order, each with what it is for.
    pub calls: Vec<(Call, String)>,
    /// The calls from this one on are the job's own, and the others the first process's.
    pub first_of_job: usize,
}

impl Setup {
    /// The error for a failure at the call `index`, or after the last.
    pub fn explain(&self, job: &Job, index: usize, errno: Errno) -> SandboxError {
        let cause = io::Error::from(errno);
        match self.calls.get(index) {
            Some((_, action)) => {
                SandboxError::Setup { action: action.clone(), remedy: remedy::for_this_machine(&cause), cause }
            }
            None => job.not_started(cause),
        }
    }
}

impl Call {
    pub(super) fn perform(&self) -> Result<(), Errno> {
        use rustix::{fs, mount, process};
        let create = OFlags::WRONLY | OFlags::CREATE | OFlags::CLOEXEC;
        match self {
            Self::FollowParent(line) => follow_parent(line),
            Self::ResetUmask => {
                process::umask(Mode::from_raw_mode(0o022));
                Ok(())
            }
            Self::Write { path, contents } => {
                rustix::io::write(fs::open(path, create, Mode::from_raw_mode(0o644))?, contents.as_bytes()).map(drop)
            }
            Self::MakeDirectory(path) => {
                fs::stat(path).map(drop).or_else(|_| fs::mkdir(path, Mode::from_raw_mode(0o755)))
            }
            Self::MakeFile(path) => fs::stat(path).map(drop).or_else(|_| {
                // A dangling symlink, as images have for resolv.conf, is in the way.
                fs::unlink(path).ok();
                fs::open(path, create, Mode::from_raw_mode(0o644)).map(drop)
            }),
            Self::RemoveDirectory(path) => fs::rmdir(path),
            Self::Symlink { target, path } => fs::symlink(target, path),
            Self::MakeMountsPrivate => {
                mount::mount_change(c"/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
            }
            Self::Mount { kind, at, options } => mount::mount(*kind, at, *kind, MountFlags::NOSUID, options.as_c_str()),
            Self::Bind { from, to } => mount::mount_bind_recursive(from, to),
            Self::ReadOnly { path, depth } => make_read_only(path, *depth),
            Self::Unmount(path) => mount::unmount(path, UnmountFlags::DETACH),
            Self::Pivot { new_root, old_root } => {
                process::pivot_root(new_root, old_root).and_then(|()| process::chdir(c"/"))
            }
            Self::ChangeDirectory(path) => process::chdir(path),
            Self::NameHost => rustix::system::sethostname(b"forge"),
            Self::StartLoopback => start_loopback(),
            Self::LeaveTerminal => process::setsid().map(drop),
            Self::Confine => [CapabilitySet::SYS_ADMIN, CapabilitySet::SYS_PTRACE]
                .into_iter()
                .try_for_each(remove_capability_from_bounding_set),
            Self::Filter(program) => seccompiler::apply_filter(program).map_err(|_| last_errno()),
        }
    }
}

pub(super) fn last_errno() -> Errno {
    Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::INVAL)
}

/// `getppid` would not do: the parent has no id in the new namespace.
fn follow_parent(line: &str) -> Result<(), Errno> {
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    let mut status = [0; 512];
    let length =
        rustix::io::read(rustix::fs::open(c"/proc/self/status", OFlags::CLOEXEC, Mode::empty())?, &mut status)?;
    if status[..length].windows(line.len()).any(|found| found == line.as_bytes()) { Ok(()) } else { Err(Errno::SRCH) }
}

fn make_read_only(path: &CStr, depth: Depth) -> Result<(), Errno> {
    let attributes = libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let flags = match depth {
        Depth::ThisMount => 0,
        Depth::AllBelow => libc::AT_RECURSIVE,
    };
    let size = size_of_val(&attributes);
    // SAFETY: both pointers are valid for the call, and `size` is that of the structure.
    let result =
        unsafe { libc::syscall(libc::SYS_mount_setattr, libc::AT_FDCWD, path.as_ptr(), flags, &attributes, size) };
    if result == 0 { Ok(()) } else { Err(last_errno()) }
}

fn start_loopback() -> Result<(), Errno> {
    let socket = rustix::net::socket(rustix::net::AddressFamily::INET, rustix::net::SocketType::DGRAM, None)?;
    let mut ifr_name = [0; libc::IFNAMSIZ];
    ifr_name[..2].copy_from_slice(&[b'l' as libc::c_char, b'o' as libc::c_char]);
    let request = libc::ifreq { ifr_name, ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as _ } };
    // SAFETY: SIOCSIFFLAGS reads one `ifreq`.
    let result = unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) };
    if result == 0 { Ok(()) } else { Err(last_errno()) }
}
