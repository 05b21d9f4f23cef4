//! Making a sandbox's namespaces, and its first process, whose end ends all others in it.

use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::process::{self, Pid, Signal};
use rustix::thread::{CapabilitySet, UnshareFlags};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use super::plan::Plan;
use super::remedy::MAKE_NAMESPACE;
use super::request::{Failure, doing};
use super::{handlers, mounts};

const BUILDER_ID: u32 = 1000;

/// Which of the two processes has returned from [`enter`].
pub(super) enum Side {
    /// The caller. It must keep the lifeline open for as long as it lives.
    Outside { first: Pid, lifeline: UnixStream },
    /// The sandbox's first process, in `directory` and ready to start the job.
    Inside,
}

/// Forks, so the caller must have no other thread.
pub(super) fn enter(plan: &Plan, directory: &Path) -> Result<Side, Failure> {
    if !plan.handlers.is_empty() {
        // Only a namespace's root may register them, and the builder's has none.
        doing(MAKE_NAMESPACE, become_user(0, UnshareFlags::NEWNS))?;
        doing("register its handlers of scripts", handlers::register(&plan.handlers))?;
    }
    doing(MAKE_NAMESPACE, unshare(plan))?;
    let (lifeline, far_end) = doing("start its first process", UnixStream::pair())?;
    if let Some(first) = doing("start its first process", fork())? {
        return Ok(Side::Outside { first, lifeline });
    }
    drop(lifeline);
    doing("start its first process", die_with_parent(far_end))?;
    mounts::enter(plan)?;
    doing(format!("enter {}", directory.display()), std::env::set_current_dir(directory))?;
    doing("start the job", confine(plan))?;
    Ok(Side::Inside)
}

fn unshare(plan: &Plan) -> io::Result<()> {
    let mut flags = UnshareFlags::NEWNS | UnshareFlags::NEWPID | UnshareFlags::NEWUTS | UnshareFlags::NEWIPC;
    flags.set(UnshareFlags::NEWNET, plan.has_own_network);
    become_user(if plan.as_root { 0 } else { BUILDER_ID }, flags)?;
    rustix::system::sethostname(b"forge")?;
    if plan.has_own_network { start_loopback() } else { Ok(()) }
}

/// Enters a new user namespace as its only user and group, `inside`, and makes the `others` with it.
fn become_user(inside: u32, others: UnshareFlags) -> io::Result<()> {
    let (user, group) = (process::geteuid().as_raw(), process::getegid().as_raw());
    // SAFETY: the table of descriptors is not among what is unshared.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWUSER | others) }?;
    std::fs::write("/proc/self/setgroups", "deny")?;
    std::fs::write("/proc/self/uid_map", format!("{inside} {user} 1"))?;
    std::fs::write("/proc/self/gid_map", format!("{inside} {group} 1"))
}

/// The child's id in the parent, and `None` in the child.
fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: the supervisor has one thread.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        id => Ok(Pid::from_raw(id)),
    }
}

/// The parent may be dead already, which only the lifeline shows: it has no id in this namespace.
fn die_with_parent(mut lifeline: UnixStream) -> io::Result<()> {
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    lifeline.set_nonblocking(true)?;
    match lifeline.read(&mut [0]) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(()),
        _ => Err(rustix::io::Errno::SRCH.into()),
    }
}

fn start_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(rustix::net::AddressFamily::INET, rustix::net::SocketType::DGRAM, None)?;
    let mut ifr_name = [0; libc::IFNAMSIZ];
    ifr_name[..2].copy_from_slice(&[b'l' as libc::c_char, b'o' as libc::c_char]);
    let request = libc::ifreq { ifr_name, ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as _ } };
    // SAFETY: SIOCSIFFLAGS reads one `ifreq`.
    let result = unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Keeps from the job what would let the sandbox's root undo the mounts. The first process still
/// has those capabilities, so the kernel lets no job look into it, or reach forge's file through it.
fn confine(plan: &Plan) -> io::Result<()> {
    for capability in [CapabilitySet::SYS_ADMIN, CapabilitySet::SYS_PTRACE] {
        rustix::thread::remove_capability_from_bounding_set(capability)?;
    }
    if plan.as_root {
        seccompiler::apply_filter(&ignore_chown().map_err(io::Error::other)?)
            .map_err(|_| io::Error::last_os_error())?;
    }
    Ok(())
}

/// Answers every `chown` with error number 0, which is success.
fn ignore_chown() -> Result<BpfProgram, seccompiler::BackendError> {
    #[cfg(target_arch = "x86_64")]
    let calls = [libc::SYS_fchown, libc::SYS_fchownat, libc::SYS_chown, libc::SYS_lchown];
    #[cfg(not(target_arch = "x86_64"))]
    let calls = [libc::SYS_fchown, libc::SYS_fchownat];
    let rules = calls.into_iter().map(|call| (call, Vec::new())).collect();
    SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Errno(0), std::env::consts::ARCH.try_into()?)?
        .try_into()
}
