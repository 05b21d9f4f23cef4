//! forge builds native ML and GPU SDKs from pinned recipes into a hashed store, and composes
//! prefixes for CMake. `CONTRIBUTING.md` lists the modules, which import one way only.
//!
//! The interface is the command line, so [`main`] is all that this crate exports. Programs run
//! `forge` and read its `--json` output.

// The unit tests stand on bash and Linux's services. `tests/forge/windows` tests forge.exe.
#![cfg(any(unix, not(test)))]

mod action;
mod archive;
mod assembly;
mod binary;
mod cache;
mod ccache;
mod cli;
mod cmake;
mod digest;
mod document;
mod engine;
mod environment;
mod exec;
mod explain;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
mod host;
mod inspect;
mod lock;
mod lockfile;
mod net;
mod parallel;
mod plan;
mod platform;
mod prefix;
mod project;
mod publish;
mod recipe;
mod registry;
mod relocate;
mod remote;
mod report;
mod sandbox;
mod sbom;
mod scaffold;
mod source;
mod store;
mod tree;

#[cfg(test)]
#[path = "../tests/support/mod.rs"]
mod support;

/// Runs the command line. A program that calls this must do so first, since forge starts its own
/// program again to supervise each job.
pub fn main() -> std::process::ExitCode {
    sandbox::supervise_if_asked();
    cli::main()
}
