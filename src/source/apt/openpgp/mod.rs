//! Reading OpenPGP's public keys and signatures, as RFC 9580 lays them out. Libraries do all the mathematics.

mod algorithms;
mod armour;
mod key;
mod packet;
mod signature;

pub use armour::{Cleartext, cleartext, packets_in};
pub use key::{Certificate, Key};
pub use signature::{Kind, Signature};

/// Why some bytes cannot be read.
pub type Malformed = &'static str;
