//! A pack: one tree's manifest and contents, in objects called parts.
//!
//! Which bytes go into which frame, and which frames into which part, follows from the manifest
//! alone. So parts that different machines wrote, with different versions of zstd, make one pack.
//! A pack needs no signature: the manifest is checked against the tree's id, and each file
//! against the manifest.

mod decode;
mod encode;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod layout;
mod part;
#[cfg(test)]
mod tests;
mod workers;

pub(super) use decode::{Source, decode};
pub(super) use encode::Encoder;
pub(super) use layout::Layout;
pub(super) use part::{HEADER_BYTES, PartId, PartReader};
pub(super) use workers::Workers;

/// How many of one pack's parts travel at once.
pub(super) const TRANSFERS: usize = 8;
