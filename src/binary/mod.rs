//! What compiled files say about themselves.
//!
//! But for [`scan()`], only the parts that are asked for are read, so a library of many gigabytes costs a few pages.
//! A file that is not of the format, or is malformed, has no facts; only the disk gives errors.

mod amd;
mod build_id;
mod cuda;
mod debug_strings;
mod elf;
mod gpu;
mod pe;
mod processor;
mod scan;
mod target;
#[cfg(test)]
pub(crate) mod tests;
mod window;

pub use build_id::untied_build_id;
pub use debug_strings::debug_strings;
pub use elf::{Elf, RunPath};
pub use gpu::{CodeKind, GpuCode, gpu_code};
pub use pe::{Pe, PeImport};
pub use processor::{elf_machine, processor_name};
pub use scan::{scan, widened};
pub use target::Fit;
