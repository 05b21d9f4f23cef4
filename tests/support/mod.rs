//! Fixtures and servers, shared by the library's tests and the command line's.
//! Nothing here uses forge itself.
#![allow(dead_code, reason = "each of the two test programs uses a part")]

pub mod amd;

pub mod archives;

pub mod azurite;

pub mod conda;

pub mod git;

pub mod identities;

pub mod images;
pub mod likwid;

pub mod material;

pub mod namespaces;

pub mod registry;

pub mod repository;

pub mod server;

pub mod services;

pub mod slurm;

pub mod stack;

pub mod wine;
