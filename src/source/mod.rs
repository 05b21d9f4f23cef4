//! Sources: reading them from a recipe, pinning them, fetching them into the store, and reshaping them.
//!
//! All of one kind is in its folder, behind the traits of `kind.rs`. `kinds.rs` lists the kinds.

pub mod apt;
mod checkout;
pub mod conda;
mod doubt;
pub mod fetch_content;
mod fetcher;
pub mod git;
mod handling;
pub mod image;
mod kind;
mod kinds;
mod local;
mod newer;
mod package;
pub mod parts;
pub mod path;
pub mod pip;
pub mod prefetch;
mod purl;
mod recipe;
mod recommended;
pub mod reshape;
mod skipped_links;
mod table;
pub mod url;

pub use apt::{AptPin, DebPin, Repository};
pub use conda::CondaPin;
pub use fetcher::{Download, Fetcher};
pub use git::GitPin;
pub use handling::Handling;
pub use image::ImagePin;
pub use kind::Pinned;
pub use kinds::{Origin, Pin, PinTables, SourceError};
pub use local::{Loaded, LocalFiles, Replacement};
pub use newer::{Newer, Outlook};
pub use package::Package;
pub use path::WorkingCopy;
pub use pip::{PipFile, PipPin};
pub use prefetch::{Prefetch, PrefetchPin};
pub use purl::Purl;
pub use recommended::Omissions;
pub use reshape::{Reshape, ReshapeError, Reshaped, Selected, Wish, is_entry_script};
pub use skipped_links::{SkippedLinks, Taken};
pub use table::SourceTable;
pub use url::UrlPin;

use crate::document::Span;

/// Where files come from, and how they are reshaped.
#[derive(Clone, Debug)]
pub struct Source {
    pub origin: Origin,
    pub reshape: Reshape,
    pub prefetch: Option<Prefetch>,
    /// The key that names the origin.
    pub span: Span,
}
