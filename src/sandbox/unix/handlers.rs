//! Programs that start the files which begin in a given way: a `binfmt_misc` of the sandbox's own,
//! which Linux has from 6.7. The machine's handlers then do not apply in the sandbox.

use std::io;
use std::os::fd::IntoRawFd;

use rustix::fs::{Mode, OFlags};
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};

/// What `register` takes. `program` has no colon.
pub(super) fn rule(number: usize, start: &str, program: &str) -> String {
    let magic: String = start.bytes().map(|byte| format!("\\x{byte:02x}")).collect();
    format!(":forge-{number}:M::{magic}::{program}:")
}

/// The caller must be root of its user namespace. The rules hold in those below it too.
pub(super) fn register(rules: &[String]) -> io::Result<()> {
    let context = fsopen("binfmt_misc", FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_create(&context)?;
    let mount = fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())?;
    let register = rustix::fs::openat(&mount, "register", OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
    for rule in rules {
        rustix::io::write(&register, rule.as_bytes())?;
    }
    // The rules go with the mount, so it stays open for as long as this process lives.
    let _ = mount.into_raw_fd();
    Ok(())
}
