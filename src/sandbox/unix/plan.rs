//! What a [`Sandbox`] is made of on this machine. Paths are looked up here, in forge, because the
//! machine's files are out of sight while the sandbox is made.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::handlers;
use crate::sandbox::{Mount, Network, Overlay, RootFs, Sandbox, User, View};

const SYSTEM_DIRECTORIES: [&str; 11] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/nix", "/gnu"];

/// Its paths are `OsString`s, which JSON carries even when they are not UTF-8.
#[derive(Serialize, Deserialize)]
pub(super) struct Plan {
    pub as_root: bool,
    pub has_own_network: bool,
    pub top: Top,
    /// In the order they are made.
    pub items: Vec<(OsString, Item)>,
    pub handlers: Vec<String>,
}

/// What is mounted at `/`.
#[derive(Serialize, Deserialize)]
pub(super) enum Top {
    Empty,
    ReadOnly(OsString),
    Changing(OverlayPaths),
}

/// What is made at one path of the sandbox.
#[derive(Serialize, Deserialize)]
pub(super) enum Item {
    Bind {
        from: OsString,
        writable: bool,
    },
    Overlay(OverlayPaths),
    FileSystem {
        kind: String,
        options: String,
    },
    /// What is already there, made read-only.
    Protected,
    Symlink(OsString),
    File(String),
}

#[derive(Serialize, Deserialize)]
pub(super) struct OverlayPaths {
    pub lower: OsString,
    /// Whether `lower` only gives the bytes to a layer of stand-ins.
    pub has_stand_ins: bool,
    /// The upper and the work directory.
    pub changes: Option<[OsString; 2]>,
}

impl OverlayPaths {
    fn of(lower: &Path, overlay: Option<&Overlay>) -> io::Result<Self> {
        let changes = overlay.map(|it| io::Result::Ok([real(&it.upper)?, real(&it.work)?])).transpose()?;
        Ok(Self { lower: real(lower)?, has_stand_ins: false, changes })
    }
}

impl Plan {
    pub fn of(sandbox: &Sandbox) -> io::Result<Self> {
        let top = match &sandbox.root {
            RootFs::Host => Top::Empty,
            RootFs::Base(lower) => Top::ReadOnly(real(lower)?),
            RootFs::Changing { lower, overlay } => Top::Changing(OverlayPaths::of(lower, Some(overlay))?),
        };
        let (as_root, has_own_network) = (sandbox.user == User::Root, sandbox.network == Network::None);
        let mut plan = Self { as_root, has_own_network, top, items: Vec::new(), handlers: Vec::new() };
        if matches!(sandbox.root, RootFs::Host) {
            plan.add_system_directories()?;
        }
        plan.add_kernel_files()?;
        plan.add_names(sandbox);
        for mount in &sandbox.mounts {
            match mount {
                Mount::ReadOnly { from, to } => plan.add(to, Item::Bind { from: real(from)?, writable: false }),
                Mount::Writable { from, to } => plan.add(to, Item::Bind { from: real(from)?, writable: true }),
                Mount::View { view, overlay, to } => {
                    let has_stand_ins = matches!(**view, View::StandIns(_));
                    let paths = OverlayPaths { has_stand_ins, ..OverlayPaths::of(view.directory(), overlay.as_ref())? };
                    let is_plain = !has_stand_ins && overlay.is_none();
                    plan.add(
                        to,
                        if is_plain { Item::Bind { from: paths.lower, writable: false } } else { Item::Overlay(paths) },
                    );
                }
                Mount::Handler { starts, program } => {
                    for start in starts {
                        plan.handlers.push(handlers::rule(plan.handlers.len(), start, program));
                    }
                }
            }
        }
        Ok(plan)
    }

    fn add(&mut self, path: impl Into<OsString>, item: Item) {
        self.items.push((path.into(), item));
    }

    fn add_file_system(&mut self, path: &str, kind: &str, options: &str) {
        self.add(path, Item::FileSystem { kind: kind.to_owned(), options: options.to_owned() });
    }

    /// Shows a path of this machine, read-only, if the machine has it.
    fn show(&mut self, path: &str) -> io::Result<()> {
        if Path::new(path).exists() {
            self.add(path, Item::Bind { from: real(Path::new(path))?, writable: false });
        }
        Ok(())
    }

    fn add_system_directories(&mut self) -> io::Result<()> {
        for directory in SYSTEM_DIRECTORIES {
            match std::fs::read_link(directory) {
                Ok(target) if target.starts_with("usr") || target.starts_with("/usr") => {
                    self.add(directory, Item::Symlink(target.into()));
                }
                _ => self.show(directory)?,
            }
        }
        Ok(())
    }

    fn add_kernel_files(&mut self) -> io::Result<()> {
        self.add_file_system("/proc", "proc", "");
        // When root runs forge, the job owns these.
        for path in ["/proc/sys", "/proc/sysrq-trigger"].into_iter().filter(|path| Path::new(path).exists()) {
            self.add(path, Item::Protected);
        }
        self.add_file_system("/dev", "tmpfs", "mode=755");
        self.add_file_system("/dev/shm", "tmpfs", "mode=1777");
        self.add_file_system("/dev/pts", "devpts", "newinstance,ptmxmode=0666");
        self.add("/dev/ptmx", Item::Symlink("pts/ptmx".into()));
        self.add("/dev/fd", Item::Symlink("/proc/self/fd".into()));
        for (number, name) in ["stdin", "stdout", "stderr"].iter().enumerate() {
            self.add(format!("/dev/{name}"), Item::Symlink(format!("fd/{number}").into()));
        }
        for path in ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/sys"] {
            self.show(path)?;
        }
        self.add_file_system("/tmp", "tmpfs", "mode=1777");
        if !matches!(self.top, Top::Changing(_)) {
            self.add_file_system("/var/tmp", "tmpfs", "mode=1777");
        }
        Ok(())
    }

    /// The files in `/etc` that name users and hosts.
    fn add_names(&mut self, sandbox: &Sandbox) {
        let mut files = Vec::new();
        if sandbox.user == User::Builder {
            let passwd =
                "root:x:0:0::/root:/bin/sh\nbuilder:x:1000:1000::/tmp:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n";
            files.push(("/etc/passwd", passwd.to_owned()));
            files.push(("/etc/group", "root:x:0:\nbuilder:x:1000:\nnogroup:x:65534:\n".to_owned()));
            files.push(("/etc/hosts", "127.0.0.1 localhost forge\n::1 localhost\n".to_owned()));
        }
        if sandbox.network == Network::Host {
            files.retain(|(path, _)| *path != "/etc/hosts");
            let copy = |path| Some((path, std::fs::read_to_string(path).ok()?));
            files.extend(["/etc/hosts", "/etc/resolv.conf"].into_iter().filter_map(copy));
        }
        for (path, contents) in files {
            // The host's /etc is read-only, so the file goes wherever its own one is.
            let place =
                if matches!(sandbox.root, RootFs::Host) { std::fs::canonicalize(path) } else { Ok(path.into()) };
            if let Ok(place) = place {
                self.add(place, Item::File(contents));
            }
        }
    }
}

fn real(path: &Path) -> io::Result<OsString> {
    fs_err::canonicalize(path).map(PathBuf::into_os_string)
}
