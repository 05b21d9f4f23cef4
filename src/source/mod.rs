//! Sources: pinning them, fetching them into the store, and reshaping them.

pub mod apt;
mod checkout;
mod fetcher;
pub mod git;
pub mod image;
pub mod path;
pub mod pip;
pub mod prefetch;
pub mod reshape;
pub mod url;

pub use fetcher::{Download, Fetcher};
