//! Running an [`Action`](crate::action::Action) on another machine.
//!
//! For each job a launcher, such as `srun` or `ssh`, starts `forge remote-job` there, and the two talk
//! through its standard input and output. That is all the far machine needs: no network, no cache,
//! no project and no key.
//!
//! ```text
//! far                                     near
//!  a greeting, with its version  ──▶
//!                                ◀──  the order: an action and its resources
//!  the trees that it lacks       ──▶
//!                                ◀──  those trees, and then the compiler cache
//!  log lines, compiled objects   ──▶
//!  the result, or why it failed  ──▶
//! ```
//!
//! The far side ends, and its job with it, as soon as its input does.

mod far;
mod launch;
mod near;
mod order;
mod slots;
#[cfg(test)]
mod tests;
mod transfer;
mod wire;

pub use far::{Surroundings, serve};
pub use launch::SUBCOMMAND;
pub use near::RemoteExecutor;
