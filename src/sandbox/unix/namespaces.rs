//! Plans the calls that make a [`Sandbox`] out of Linux namespaces.
//!
//! The new root is entered before anything is mounted in it, so that a symlink in a base resolves
//! inside that base. Until the last step, this machine's files are under [`OUTSIDE`].

use std::ffi::{CStr, CString, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use super::Terminal;
use super::setup::{Call, Depth, Setup};
use crate::sandbox::{Mount, Network, Overlay, RootFs, Sandbox, User};

/// A small tmpfs that holds this machine's root at `host`, and the files that forge makes up.
const STAGE: &str = "/.forge-stage";
const OUTSIDE: &str = "/.forge-stage/host";

const SYSTEM_DIRECTORIES: [&str; 11] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/nix", "/gnu"];

const BUILDER_ID: u32 = 1000;

pub(super) fn plan(sandbox: &Sandbox, directory: &Path, terminal: Terminal) -> io::Result<Setup> {
    let mut plan = Plan::default();
    plan.enter_namespaces(sandbox)?;
    plan.enter_root(&sandbox.root)?;
    plan.mount_kernel_files(&sandbox.root)?;
    plan.name_user_and_host(sandbox)?;
    for mount in &sandbox.mounts {
        plan.mount(mount)?;
    }
    plan.doing("hide this machine's files");
    plan.call(Call::Unmount(c_string(STAGE)?));
    plan.call(Call::RemoveDirectory(c_string(STAGE)?));
    if !matches!(sandbox.root, RootFs::Changing { .. }) {
        plan.call(Call::ReadOnly { path: c_string("/")?, depth: Depth::ThisMount });
    }
    plan.doing(format!("enter {}", directory.display()));
    plan.call(Call::ChangeDirectory(c_string(directory)?));
    plan.doing("start the job");
    let first_of_job = plan.calls.len();
    plan.call(Call::Confine);
    if terminal == Terminal::Detached {
        plan.call(Call::LeaveTerminal);
    }
    if sandbox.user == User::Root {
        plan.call(Call::Filter(ignore_chown().map_err(io::Error::other)?));
    }
    let always = libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWUTS | libc::CLONE_NEWIPC;
    let network = if sandbox.network == Network::None { libc::CLONE_NEWNET } else { 0 };
    Ok(Setup { namespaces: always | network, calls: plan.calls, first_of_job })
}

#[derive(Default)]
struct Plan {
    calls: Vec<(Call, String)>,
    action: String,
}

impl Plan {
    fn doing(&mut self, action: impl Into<String>) {
        self.action = action.into();
    }

    fn call(&mut self, call: Call) {
        self.calls.push((call, self.action.clone()));
    }

    fn enter_namespaces(&mut self, sandbox: &Sandbox) -> io::Result<()> {
        use rustix::process::{getegid, geteuid};
        let inside = if sandbox.user == User::Root { 0 } else { BUILDER_ID };
        self.doing("make a user namespace");
        self.call(Call::FollowParent(format!("\nPPid:\t{}\n", fs_err::read_link("/proc/self")?.display())));
        self.call(Call::ResetUmask);
        self.write("/proc/self/setgroups", "deny")?;
        self.write("/proc/self/uid_map", format!("{inside} {} 1", geteuid().as_raw()))?;
        self.write("/proc/self/gid_map", format!("{inside} {} 1", getegid().as_raw()))?;
        self.call(Call::MakeMountsPrivate);
        self.call(Call::NameHost);
        if sandbox.network == Network::None {
            self.call(Call::StartLoopback);
        }
        Ok(())
    }

    fn enter_root(&mut self, root: &RootFs) -> io::Result<()> {
        self.doing("mount its root");
        // Pivoting moves the stage off /tmp again, so a store that is there stays in reach.
        self.mount_new(c"tmpfs", "/tmp", "mode=755")?;
        self.pivot("/tmp", "/tmp/host")?;
        let outside = |path: &Path| Ok::<_, io::Error>(below("/host", &fs_err::canonicalize(path)?));
        match root {
            RootFs::Host => self.mount_new(c"tmpfs", "/new", "mode=755")?,
            RootFs::Base(lower) => {
                let overlay = Overlay { upper: "/upper".into(), work: "/work".into() };
                self.make_directories(&overlay.upper)?;
                self.make_directories(&overlay.work)?;
                self.overlay(&outside(lower)?, &overlay, Path::new("/new"))?;
            }
            RootFs::Changing { lower, overlay } => {
                let overlay = Overlay { upper: outside(&overlay.upper)?, work: outside(&overlay.work)? };
                self.overlay(&outside(lower)?, &overlay, Path::new("/new"))?;
            }
        }
        self.pivot("/new", below("/new", Path::new(STAGE)))?;
        for directory in SYSTEM_DIRECTORIES.map(Path::new).into_iter().filter(|_| matches!(root, RootFs::Host)) {
            match std::fs::read_link(directory) {
                Ok(target) if target.starts_with("usr") || target.starts_with("/usr") => {
                    self.symlink(target, directory)?
                }
                _ if directory.exists() => {
                    self.mount(&Mount::ReadOnly { from: directory.into(), to: directory.into() })?
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn mount_kernel_files(&mut self, root: &RootFs) -> io::Result<()> {
        self.doing("mount /proc");
        self.mount_new(c"proc", "/proc", "")?;
        // When root runs forge, the job owns these.
        for path in ["/proc/sys", "/proc/sysrq-trigger"].into_iter().filter(|path| Path::new(path).exists()) {
            self.call(Call::Bind { from: c_string(path)?, to: c_string(path)? });
            self.call(Call::ReadOnly { path: c_string(path)?, depth: Depth::AllBelow });
        }
        self.doing("mount /dev");
        self.mount_new(c"tmpfs", "/dev", "mode=755")?;
        self.mount_new(c"tmpfs", "/dev/shm", "mode=1777")?;
        self.mount_new(c"devpts", "/dev/pts", "newinstance,ptmxmode=0666")?;
        self.symlink("pts/ptmx", "/dev/ptmx")?;
        self.symlink("/proc/self/fd", "/dev/fd")?;
        for (number, name) in ["stdin", "stdout", "stderr"].iter().enumerate() {
            self.symlink(format!("fd/{number}"), format!("/dev/{name}"))?;
        }
        let devices = ["null", "zero", "full", "random", "urandom", "tty"].map(|name| Path::new("/dev").join(name));
        for path in devices.into_iter().chain(["/sys".into()]).filter(|path| path.exists()) {
            self.mount(&Mount::ReadOnly { from: path.clone(), to: path })?;
        }
        self.doing("mount /tmp");
        self.mount_new(c"tmpfs", "/tmp", "mode=1777")?;
        if !matches!(root, RootFs::Changing { .. }) {
            self.mount_new(c"tmpfs", "/var/tmp", "mode=1777")?;
        }
        Ok(())
    }

    fn name_user_and_host(&mut self, sandbox: &Sandbox) -> io::Result<()> {
        let mut files = Vec::new();
        if sandbox.user == User::Builder {
            let passwd =
                "root:x:0:0::/root:/bin/sh\nbuilder:x:1000:1000::/tmp:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n";
            files.push(("passwd", passwd.to_owned()));
            files.push(("group", "root:x:0:\nbuilder:x:1000:\nnogroup:x:65534:\n".to_owned()));
            files.push(("hosts", "127.0.0.1 localhost forge\n::1 localhost\n".to_owned()));
        }
        if sandbox.network == Network::Host {
            files.retain(|(name, _)| *name != "hosts");
            let copy = |name| Some((name, std::fs::read_to_string(Path::new("/etc").join(name)).ok()?));
            files.extend(["hosts", "resolv.conf"].into_iter().filter_map(copy));
        }
        for (name, contents) in files {
            let (made, mut to) = (Path::new(STAGE).join(name), Path::new("/etc").join(name));
            if matches!(sandbox.root, RootFs::Host) {
                // The host's /etc is read-only, so the file goes wherever its own one is.
                let Ok(real) = to.canonicalize() else { continue };
                to = real;
            }
            self.doing(format!("make {}", to.display()));
            self.write(&made, contents)?;
            self.make_file(&to)?;
            self.call(Call::Bind { from: c_string(made)?, to: c_string(to)? });
        }
        Ok(())
    }

    fn mount(&mut self, mount: &Mount) -> io::Result<()> {
        let outside = |path: &Path| Ok::<_, io::Error>(below(OUTSIDE, &fs_err::canonicalize(path)?));
        match mount {
            Mount::ReadOnly { from, to } | Mount::Writable { from, to } => {
                self.doing(format!("mount {}", from.display()));
                if from.is_dir() { self.make_directories(to) } else { self.make_file(to) }?;
                self.call(Call::Bind { from: c_string(outside(from)?)?, to: c_string(to)? });
                if matches!(mount, Mount::ReadOnly { .. }) {
                    self.call(Call::ReadOnly { path: c_string(to)?, depth: Depth::AllBelow });
                }
                Ok(())
            }
            Mount::Overlay { lower, overlay, to } => {
                self.doing(format!("mount an overlay that writes to {}", overlay.upper.display()));
                self.overlay(
                    &outside(lower)?,
                    &Overlay { upper: outside(&overlay.upper)?, work: outside(&overlay.work)? },
                    to,
                )
            }
        }
    }

    fn overlay(&mut self, lower: &Path, overlay: &Overlay, at: &Path) -> io::Result<()> {
        // Without `volatile`, unmounting syncs the whole file system; the store syncs what it keeps.
        let mut options = b"userxattr,volatile".to_vec();
        for (name, path) in [("lowerdir", lower), ("upperdir", &overlay.upper), ("workdir", &overlay.work)] {
            options.extend(format!(",{name}=").bytes());
            for &byte in path.as_os_str().as_bytes() {
                options.extend(b",:\\".contains(&byte).then_some(b'\\').into_iter().chain([byte]));
            }
        }
        self.mount_new(c"overlay", at, OsStr::from_bytes(&options))
    }

    fn mount_new(&mut self, kind: &'static CStr, at: impl AsRef<Path>, options: impl AsRef<OsStr>) -> io::Result<()> {
        self.make_directories(at.as_ref())?;
        self.call(Call::Mount { kind, at: c_string(at.as_ref())?, options: c_string(options)? });
        Ok(())
    }

    fn pivot(&mut self, new_root: &str, old_root: impl AsRef<OsStr>) -> io::Result<()> {
        self.call(Call::MakeDirectory(c_string(&old_root)?));
        self.call(Call::Pivot { new_root: c_string(new_root)?, old_root: c_string(old_root)? });
        Ok(())
    }

    fn make_directories(&mut self, path: &Path) -> io::Result<()> {
        for directory in path.ancestors().collect::<Vec<_>>().into_iter().rev().skip(1) {
            self.call(Call::MakeDirectory(c_string(directory)?));
        }
        Ok(())
    }

    fn make_file(&mut self, path: &Path) -> io::Result<()> {
        self.make_directories(path.parent().unwrap_or(path))?;
        self.call(Call::MakeFile(c_string(path)?));
        Ok(())
    }

    fn symlink(&mut self, target: impl AsRef<OsStr>, path: impl AsRef<OsStr>) -> io::Result<()> {
        self.call(Call::Symlink { target: c_string(target)?, path: c_string(path)? });
        Ok(())
    }

    fn write(&mut self, path: impl AsRef<OsStr>, contents: impl Into<String>) -> io::Result<()> {
        self.call(Call::Write { path: c_string(path)?, contents: contents.into() });
        Ok(())
    }
}

fn below(directory: &str, path: &Path) -> PathBuf {
    Path::new(directory).join(path.strip_prefix("/").unwrap_or(path))
}

pub(super) fn c_string(text: impl AsRef<OsStr>) -> io::Result<CString> {
    Ok(CString::new(text.as_ref().as_bytes())?)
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
