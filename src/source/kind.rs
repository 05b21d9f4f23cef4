//! What a kind of source must say about itself. No method has a default, so none can be forgotten.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;

use super::doubt::Doubt;
use super::parts::Parts;
use super::table::Place;
use super::{Fetcher, Outlook, Package, Pin};
use crate::digest::{Checksum, Fields};
use crate::document::Diagnostic;
use crate::platform::Platform;
use crate::report::Failure;
use crate::tree::{Links, Tree};

/// An origin, as a recipe gives it.
pub trait Kind: Sized {
    /// The key that names the origin in a `[[source]]`.
    const NAME: &str;
    /// The keys at which one value may stand for a list of one.
    const LISTS: &[&str];
    /// Its keys as written. The comment on each field is what editors show for it.
    type Table: DeserializeOwned;

    fn read(table: Self::Table, place: &Place) -> Result<Self, Diagnostic>;

    /// In words, with no credential.
    fn describe(&self) -> String;

    /// The same for a key, without the directories of this machine. Filed results are found by this text.
    fn identify(&self) -> String;

    fn packaging(&self) -> Packaging;

    /// Whatever else decides its files, or whether it gives any, and is not in its pin.
    fn later_fields(&self) -> Fields;
}

/// What a source's files come as, where that changes how they are laid out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Packaging {
    /// A download, which may wrap all its files in one directory.
    Archive,
    Wheels,
    /// Packages with placeholders for their prefix.
    Conda,
    Other,
}

/// A kind whose files are fixed by an entry of the lockfile.
pub trait Pinnable: Kind {
    type Pin: Pinned;
    type Error: Failure;

    /// What the lockfile is asked for.
    fn request(&self, platform: Platform) -> Fields;

    /// The pin that an earlier release filed for it under another request, if `find` has one that is its own.
    fn former_pin(&self, fetcher: &Fetcher, find: &dyn Fn(&Fields) -> Option<Self::Pin>) -> Option<Self::Pin>;

    /// Whether its request has a path that starts at its recipe.
    fn is_relative(&self) -> bool;

    /// `None` if all origins with its request give the same files.
    fn doubt(&self) -> Option<Doubt>;

    /// What the origin has now.
    fn resolve(&self, fetcher: &Fetcher, platform: Platform) -> Result<Self::Pin, Self::Error>;

    /// What the origin has that is newer than the pin. It downloads as little as it can.
    fn outlook(&self, fetcher: &Fetcher, pin: &Self::Pin) -> Result<Outlook, Self::Error>;

    /// The pinned files, which are then in the store.
    fn fetch(&self, fetcher: &Fetcher, pin: &Self::Pin) -> Result<(Tree, Links), Self::Error>;

    /// The downloads that its files come in, if a file list can name them. It must if its pins may be held back.
    fn parts<'a>(&'a self, fetcher: &'a Fetcher<'a>, pin: &'a Self::Pin) -> Result<Parts<'a>, Self::Error>;
}

/// One kind of lockfile entry: a question, and the answer that is pinned.
pub trait Pinned {
    /// The question. Its source works out the same fields without the network, to look the pin up.
    fn request(&self) -> Fields;

    /// What a pin shares with the one that replaces it under another request, as when its base has moved.
    fn subject(&self) -> Option<Fields>;

    /// The platform that the pin is for, unless it is the same for all.
    fn platform(&self) -> Option<Platform>;

    /// What to call the source in a message.
    fn label(&self) -> String;

    /// The answer for a key, without dates or file names that can change while the bytes do not.
    fn fields(&self) -> Fields;

    /// The answer in short, for `forge update`: each thing pinned, and its version or hash.
    fn versions(&self) -> BTreeMap<String, String>;

    /// The hash of each thing whose bytes can change while its version stays.
    fn hashes(&self) -> BTreeMap<&str, &Checksum>;

    /// The pin less what changes each time that it is made.
    fn undated(&self) -> Pin;

    /// Whether it only repeats a hash or commit from the recipe, which nothing has checked yet.
    fn repeats_recipe(&self) -> bool;

    /// Whether a cache that is not private may hold its files, unless the recipe says otherwise.
    fn is_redistributable(&self) -> bool;

    /// The debs that its files expect of the system.
    fn system_needs(&self) -> &[String];

    /// Its entries in a bill of materials. `version` is the recipe's.
    fn packages(&self, version: Option<&str>) -> Vec<Package>;
}
