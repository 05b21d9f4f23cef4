//! Tests of the `forge` program, as its users run it. They run on Linux, and forge.exe under Wine.
#![cfg(unix)]

#[path = "../support/mod.rs"]
mod support;
mod vendors;
mod world;

mod adding;
mod android;
mod bad_input;
mod bases;
mod building;
mod bundling;
mod caching;
mod canary;
mod catalog;
mod combining;
mod compatibility;
mod compiler_cache;
mod composing;
mod conda;
mod configuring;
mod cuda;
mod daily;
mod debs;
mod downstream;
mod explaining;
mod exports;
mod guarantees;
mod hardship;
mod inspecting;
mod installing;
mod keys;
mod layers;
mod listing;
mod lockfiles;
mod long_builds;
mod manual;
mod many_machines;
mod mistakes;
mod onnx_runtime;
mod oracle;
mod origins;
mod ort_cuda;
mod outputs;
mod pinned_compiler;
mod pins;
mod python;
mod real_builds;
mod recommends;
mod rocm;
mod runners;
mod sbom;
mod trixie;
mod upkeep;
mod windows;
