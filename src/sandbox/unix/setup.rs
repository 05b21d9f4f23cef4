//! The system calls that turn a forked child into a sandbox.
//!
//! They run between fork and exec in a copy of a threaded process, so they may not allocate or
//! lock: every string is made beforehand. All that a child can report is one error number, so the
//! index of the call that failed travels in its upper bits.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{MountFlags, MountPropagationFlags, UnmountFlags};
use rustix::process::{DumpableBehavior, Pid, Signal};
use rustix::thread::{CapabilitySet, UnshareFlags};

use super::supervisor;

pub(super) enum Call {
    Unshare(UnshareFlags),
    /// Dies with this process, which is the parent.
    FollowParent(Pid),
    /// Goes on in a child, while this process waits and then exits as the child did.
    Fork,
    /// Keeps the job out of this process's memory, which holds forge's environment.
    HideMemory,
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
    /// Takes away what would let the sandbox's root undo the mounts.
    ForbidMounting,
    Filter(seccompiler::BpfProgram),
}

#[derive(Clone, Copy)]
pub(super) enum Depth {
    ThisMount,
    AllBelow,
}

/// Calls in order, each with what it is for.
#[derive(Clone, Default)]
pub(super) struct Setup(Arc<Vec<(Call, String)>>);

impl Setup {
    pub(super) fn new(calls: Vec<(Call, String)>) -> Self {
        Self(Arc::new(calls))
    }

    pub(super) fn attach_to(&self, command: &duct::Expression) -> duct::Expression {
        let setup = self.clone();
        command.before_spawn(move |command| {
            let setup = setup.clone();
            // SAFETY: `perform` makes system calls only, on strings made before the fork.
            unsafe { command.pre_exec(move || setup.perform()) };
            Ok(())
        })
    }

    /// What was being done when a spawn failed with `error`, and the real cause.
    pub(super) fn failed_action(&self, error: &io::Error) -> Option<(String, io::Error)> {
        let code = error.raw_os_error()?;
        let (_, action) = self.0.get(usize::try_from(code >> 16).ok()?.checked_sub(1)?)?;
        Some((action.clone(), io::Error::from_raw_os_error(code & 0xffff)))
    }

    fn perform(&self) -> io::Result<()> {
        rustix::process::umask(Mode::from_raw_mode(0o022));
        for (number, (call, _)) in (1..).zip(self.0.iter()) {
            call.perform().map_err(|errno| io::Error::from_raw_os_error(number << 16 | errno.raw_os_error()))?;
        }
        Ok(())
    }
}

impl Call {
    fn perform(&self) -> Result<(), Errno> {
        use rustix::{fs, mount, process};
        let create = OFlags::WRONLY | OFlags::CREATE | OFlags::CLOEXEC;
        match self {
            // SAFETY: this process has one thread, so no other can be surprised.
            Self::Unshare(flags) => unsafe { rustix::thread::unshare_unsafe(*flags) },
            Self::FollowParent(parent) => supervisor::follow(*parent, Signal::KILL),
            Self::Fork => match supervisor::fork()? {
                Some(child) => supervisor::exit_with(child),
                None => process::set_parent_process_death_signal(Some(Signal::KILL)),
            },
            Self::HideMemory => process::set_dumpable_behavior(DumpableBehavior::NotDumpable),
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
            Self::ForbidMounting => rustix::thread::remove_capability_from_bounding_set(CapabilitySet::SYS_ADMIN),
            Self::Filter(program) => seccompiler::apply_filter(program).map_err(|_| last_errno()),
        }
    }
}

pub(super) fn last_errno() -> Errno {
    Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::INVAL)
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
