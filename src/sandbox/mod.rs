//! Running a step. A [`Job`] is plain data: a command, its environment, and what it may see.
//!
//! However forge ends, its jobs end with it, and so does everything they started.

#![cfg_attr(windows, expect(dead_code, reason = "a sandbox is described there, and never made"))]

mod gpu;
mod overlay;
#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;
mod view;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;

pub use gpu::Gpu;
pub use overlay::Overlay;
pub use system::{become_program, can_confine, supervise_if_asked};
pub(crate) use system::{is_shortage, start_launcher, start_tied};
pub use view::View;

use crate::report::errors;
use crate::store::{Store, StoreError};

/// Longer lines of output are handed on in pieces.
const MAX_LINE_BYTES: u64 = 1 << 20;

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum SandboxError {
        #[error("the sandbox could not {action}: {cause}")]
        #[hint("{remedy}")]
        Setup { action: String, cause: io::Error, remedy: String },
        #[cfg_attr(unix, expect(dead_code))]
        #[error("Windows has no sandbox")]
        NotOnWindows,
        #[error("could not find out whether this machine allows a sandbox")]
        Undecided(#[source] Arc<Self>),
        #[error("could not run `{program}`")]
        Run { program: String, source: io::Error },
        #[error("could not run `{program}`, because the copy of forge that supervises it did not start")]
        Supervisor { program: String, source: io::Error },
        #[error(transparent)]
        Store(#[from] StoreError),
    }
);

impl SandboxError {
    /// Whether the machine has only run short of descriptors, processes or memory. That is no
    /// refusal of a sandbox, and neither is the loss of a supervisor before it could ask for one.
    pub fn is_shortage(&self) -> bool {
        match self {
            Self::Setup { cause, .. } | Self::Run { source: cause, .. } => system::is_shortage(cause),
            Self::Supervisor { .. } => true,
            Self::NotOnWindows | Self::Undecided(_) | Self::Store(_) => false,
        }
    }
}

impl From<io::Error> for SandboxError {
    fn from(error: io::Error) -> Self {
        Self::Store(error.into())
    }
}

#[derive(Clone, Debug)]
pub struct Job {
    /// Looked up on the job's own `PATH`.
    pub program: OsString,
    pub args: Vec<OsString>,
    /// The whole environment.
    pub env: BTreeMap<String, String>,
    pub directory: PathBuf,
    /// With none, the job sees this machine as it is.
    pub sandbox: Option<Sandbox>,
    /// With these, and where [`can_confine`], it reads and runs no file but at or below them, and opens no
    /// TCP connection outside a sandbox.
    pub readable: Option<Vec<PathBuf>>,
}

/// A file system, a user and a network of a job's own. `/dev`, `/proc`, a read-only `/sys` and an
/// empty `/tmp` are always there.
#[derive(Clone, Debug)]
pub struct Sandbox {
    pub root: RootFs,
    /// Made in order, with their mount points.
    pub mounts: Vec<Mount>,
    pub user: User,
    pub network: Network,
}

impl Sandbox {
    /// Where on this machine the job finds `path`, unless it has changed that through an overlay.
    pub fn outside(&self, path: &Path) -> PathBuf {
        let mounted = self.mounts.iter().rev().find_map(|mount| match mount {
            Mount::ReadOnly { from, to } | Mount::Writable { from, to } => Some(from.join(path.strip_prefix(to).ok()?)),
            Mount::View { view, to, .. } => Some(view.directory().join(path.strip_prefix(to).ok()?)),
            Mount::Handler { .. } => None,
        });
        mounted.unwrap_or_else(|| match &self.root {
            RootFs::Host => path.to_owned(),
            RootFs::Base(root) | RootFs::Changing { lower: root, .. } => {
                root.join(path.strip_prefix("/").unwrap_or(path))
            }
        })
    }
}

#[derive(Clone, Debug)]
pub enum RootFs {
    /// This machine's system directories, read-only: no home, no `/run`, no workspace.
    Host,
    /// A directory, read-only.
    Base(PathBuf),
    /// A directory whose changes go to an overlay. Mount points are among the changes.
    Changing { lower: PathBuf, overlay: Overlay },
}

#[derive(Clone, Debug)]
pub enum Mount {
    ReadOnly {
        from: PathBuf,
        to: PathBuf,
    },
    Writable {
        from: PathBuf,
        to: PathBuf,
    },
    /// With no overlay for its changes, it is read-only.
    View {
        view: Arc<View>,
        overlay: Option<Overlay>,
        to: PathBuf,
    },
    /// `program` is started in place of any file that begins with one of `starts`, and is given its path.
    Handler {
        starts: Vec<String>,
        program: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum User {
    /// Uid 1000, named `builder`, whoever runs forge.
    Builder,
    /// Uid 0, for package scripts. There is no other user, so `chown` succeeds and does nothing.
    Root,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Network {
    /// Only a loopback of its own.
    None,
    Host,
}

impl Job {
    /// Runs with no input, handing on each line of output and of errors, with its line ending.
    pub fn run(&self, on_line: impl FnMut(&[u8])) -> Result<ExitStatus, SandboxError> {
        system::run(self, on_line)
    }

    /// Runs with forge's own input and output.
    pub fn attach(&self) -> Result<ExitStatus, SandboxError> {
        system::attach(self)
    }

    fn not_started(&self, source: io::Error) -> SandboxError {
        SandboxError::Run { program: self.program.to_string_lossy().into_owned(), source }
    }
}

fn read_lines(output: impl Read, mut on_line: impl FnMut(&[u8])) -> io::Result<()> {
    let (mut lines, mut line) = (BufReader::new(output), Vec::new());
    while (&mut lines).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        on_line(&line);
        line.clear();
    }
    Ok(())
}

/// Whether this machine lets this user make a sandbox.
pub fn probe_namespaces() -> Result<(), SandboxError> {
    probe(Vec::new(), ":").map(drop)
}

/// Whether the store's file system can hold an [`Overlay`]. NFS and a container's own root cannot.
pub fn probe_overlays(store: &Store) -> Result<(), SandboxError> {
    let (view, changes) = (View::Copies(store.scratch()?), store.scratch()?);
    let overlay = Some(Overlay::new(changes.path())?);
    probe(vec![Mount::View { view: view.into(), overlay, to: "/probe".into() }], ":").map(drop)
}

/// Whether a job can read a [`View`]'s stand-ins.
pub fn probe_stand_ins(store: &Store) -> Result<bool, SandboxError> {
    let directory = store.scratch()?;
    fs_err::write(directory.path().join("file"), "stored\n")?;
    let view = View::StandIns(directory).into();
    probe(
        vec![Mount::View { view, overlay: None, to: "/probe".into() }],
        "read word </probe/file; [ x$word = xstored ]",
    )
}

/// Whether a sandbox can have a [`Mount::Handler`], and still run this machine's programs.
pub fn probe_handlers() -> Result<bool, SandboxError> {
    probe(vec![Mount::Handler { starts: vec!["#!/probe".to_owned()], program: "/bin/sh".to_owned() }], ":")
}

/// Whether `script` succeeds.
fn probe(mounts: Vec<Mount>, script: &str) -> Result<bool, SandboxError> {
    let sandbox = Some(Sandbox { root: RootFs::Host, mounts, user: User::Builder, network: Network::None });
    let args = vec!["-c".into(), script.into()];
    let job =
        Job { program: "/bin/sh".into(), args, env: BTreeMap::new(), directory: "/".into(), sandbox, readable: None };
    Ok(job.run(|_| ())?.success())
}
