//! apt repositories: choosing debs from a signed index, and fetching them by their hashes.
//!
//! Trust runs from a key to the Release file, to each index, to each deb. Only pinning walks that
//! chain: a pin holds the debs' hashes, so fetching needs no index and no key.
//!
//! ```text
//! resolve ── listing ── release, keyring, index  what a repository offers
//!  │            └────── transport ── machine     forge's HTTP, or this machine's apt
//!  ├──────── root ───── sources                  what a root has, and the repositories that it lists
//!  └──────── solve ──── universe, relation       which packages
//! fetch ── merge, links                          the debs, unpacked or whole
//!  └───── servers ── snapshot                     who has a deb that its repository has dropped
//! ```

mod error;
mod fetch;
mod first_release;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod index;
mod keyring;
mod links;
mod listing;
mod machine;
mod merge;
mod newer;
mod openpgp;
mod origin;
mod part;
mod pin;
mod relation;
mod release;
mod resolve;
mod root;
mod servers;
mod snapshot;
mod solve;
mod sources;
#[cfg(test)]
pub(crate) mod tests;
mod transport;
mod universe;

pub use error::AptError;
pub use fetch::{deb_file_name, fetch, fetch_debs};
pub use keyring::Distrust;
pub use origin::{AptSource, Repository};
pub use part::parts;
pub use pin::{AptPin, DebPin};
pub use resolve::{RootPackages, check_root_pin, pin, pin_root, request, root_request};
