//! Tests of the `forge` program, as its users run it.

#[path = "../support/mod.rs"]
mod support;
mod world;

mod building;
mod bundling;
mod compiler_cache;
mod long_builds;
