//! What compiled files say about themselves.
//!
//! Only the parts that are asked for are read, so a library of many gigabytes costs a few pages.
//! A file that is not of the format, or is malformed, gives `None`; only the disk gives errors.

mod elf;
mod window;

pub use elf::{Elf, RunPath};
