//! Why a job gave no result.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::base::{DebsError, PythonError};
use crate::assembly::AssemblyError;
use crate::host::NoCompiler;
use crate::inspect::InspectError;
use crate::platform::Platform;
use crate::relocate::RelocateError;
use crate::report::{Message, errors};
use crate::sandbox::SandboxError;
use crate::store::StoreError;
use crate::tree::{TreeError, TreePath};

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum ExecError {
        #[error("the {what} of `{recipe}` failed ({status}); the end of its log:\n{tail}")]
        #[hint("the whole log is at {}", log.display())]
        #[hints(hints)]
        Failed { what: &'static str, recipe: String, status: String, tail: String, log: PathBuf, hints: Vec<String> },
        /// A script that was asked for a version, with the last line that it printed.
        #[error("failed: {0}")]
        NoAnswer(String),
        #[error("no cache has `{recipe}` as {platform} builds it")]
        #[hint("build it there with --push, or leave out --build-platform")]
        OtherMachine { recipe: String, platform: Platform },
        #[error("`{recipe}` was planned for a machine that differs from this one in its {difference}")]
        #[hint("plan and run it on machines that are alike, or build it in a pinned base")]
        OtherHost { recipe: String, difference: String },
        #[error("`{recipe}` was planned by a forge of builder revision {revision}")]
        #[hint("use one version of forge for both")]
        OtherRevision { recipe: String, revision: u32 },
        #[error("this machine's {program} changed between the planning of `{recipe}` and the end of its job")]
        #[hint("run the command again when nothing is being installed")]
        CompilerChanged { recipe: String, program: String },
        #[error("the files in {path}, which {variable} names, changed while `{recipe}` could read them")]
        #[hint("run the command again when nothing is writing there")]
        HostChanged { recipe: String, variable: String, path: String },
        #[error("this machine has no GPU: {}",
            if cfg!(windows) { "System32 has no vendor's driver" } else { "/dev has no nvidia0, dri/renderD*, accel or dxg" })]
        #[hint("load the driver, or give the container the devices")]
        NoGpu,
        #[error("`{recipe}` has ccache = true, and its build has no `ccache` program")]
        #[hint("add \"ccache\" to `tools` or to `apt` in [build], or install it for a host build")]
        NoCcache { recipe: String },
        #[error("`{recipe}` runs in a pinned base, which needs the sandbox")]
        #[hint("--base gcc uses a pinned compiler instead, and --base host this machine's")]
        NoSandbox { recipe: String, source: Option<Arc<SandboxError>> },
        #[error("the build of `{recipe}` changed `{path}`, which belongs to its needs")]
        #[hint("if that is intended, add overrides = [\"{path}\"] to the recipe")]
        ChangedNeed { recipe: String, path: TreePath },
        #[error(
            "the build of `{recipe}` removed `{path}`, which belongs to its needs and would still be in its prefix"
        )]
        #[hint("leave it there, or need a recipe that cuts the other with `exclude`")]
        RemovedNeed { recipe: String, path: TreePath },
        #[error("the build of `{recipe}` left `{path}` in $PREFIX, and it is not a file, a symlink or a directory")]
        #[hint("a result cannot hold a socket, a FIFO or a device; remove it at the end of the script")]
        SpecialFile { recipe: String, path: String },
        #[error("the build of `{recipe}` removed $PREFIX itself, or made it a link")]
        #[hint("install into that directory")]
        ReplacedPrefix { recipe: String },
        #[error("`{recipe}` has no failed build to enter")]
        #[hint("one is found by its sources, needs and options, until it succeeds or `forge gc` runs")]
        #[hint("give the build's --with, --profile and --platform; for a test that failed, leave out --failed")]
        NoFailedBuild { recipe: String },
        #[error("`{recipe}` is built for {platform}, and its build has no cross compiler `{compiler}`")]
        #[hint("install it on this machine or in the base, or add a tool that exports a `toolchain` file")]
        NoCrossCompiler { recipe: String, platform: Platform, compiler: String },
        /// A build cannot be sliced or depends on its machine, or a remote says why its job failed.
        #[error(transparent)]
        Refused(Message),
        /// A remote's job died each time.
        #[error(transparent)]
        Lost(Message),
        /// A result has binaries for another platform.
        #[error(transparent)]
        Foreign(Message),
        #[error(transparent)]
        NoCompiler(#[from] NoCompiler),
        #[error(transparent)]
        Debs(#[from] DebsError),
        #[error(transparent)]
        Python(#[from] PythonError),
        #[error(transparent)]
        Assembly(#[from] AssemblyError),
        #[error(transparent)]
        Relocate(#[from] RelocateError),
        #[error(transparent)]
        Inspect(#[from] InspectError),
        #[error(transparent)]
        Sandbox(#[from] SandboxError),
        #[error(transparent)]
        Store(#[from] StoreError),
    }
);

impl From<io::Error> for ExecError {
    fn from(error: io::Error) -> Self {
        Self::Store(error.into())
    }
}

impl From<TreeError> for ExecError {
    fn from(error: TreeError) -> Self {
        Self::Store(error.into())
    }
}
