//! forge builds native ML and GPU SDKs from pinned recipes into a hashed store, and composes
//! prefixes for CMake. `docs/design.md` draws the modules, which import one way only.
//!
//! An error's message may end in lines that begin with `hint: `, which give the next step.

// The unit tests stand on bash and Linux's services. `tests/forge/windows` tests forge.exe.
#![cfg(any(unix, not(test)))]

pub mod archive;
pub mod binary;
pub mod build;
pub mod cache;
pub mod cli;
pub mod digest;
pub mod document;
pub mod environment;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod inspect;
pub mod lockfile;
pub mod net;
pub mod parallel;
pub mod platform;
pub mod prefix;
pub mod project;
pub mod recipe;
pub mod registry;
pub mod relocate;
pub mod report;
pub mod sandbox;
pub mod sbom;
pub mod source;
pub mod store;
pub mod tree;

#[cfg(test)]
#[path = "../tests/support/mod.rs"]
mod support;
