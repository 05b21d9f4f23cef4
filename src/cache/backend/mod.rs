//! Where a cache's objects lie. A back end only gets and puts bytes by name: signing, packing and
//! checking are written once, above it. A name is a valid file name, URL segment and OCI tag.

mod azure;
mod directory;
mod http;
mod identity;
mod oci;
mod renewal;
mod s3;
mod transfer;

use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

pub(super) use directory::UNFINISHED;

use super::config::Location;
use super::warnings::Warnings;
use super::{CacheConfig, CacheError, CacheUrl};
use crate::environment::Environment;
use crate::net::Net;
use crate::report::Message;

pub type Body<'a> = Box<dyn Read + Send + 'a>;

pub trait Backend: Send + Sync {
    /// `None` means absent; a cache that cannot be asked is an error.
    fn get(&self, name: &str) -> Result<Option<Body<'_>>, CacheError>;

    /// An object's length and its first `count` bytes, without the cost of getting the rest.
    fn peek(&self, name: &str, count: u64) -> Result<Option<Peek>, CacheError>;

    /// Stores the bytes of the file `source`, in place of any object of that name.
    fn put(&self, name: &str, source: &Path) -> Result<(), CacheError>;

    /// For a back end that can list and delete.
    fn inventory(&self) -> Option<&dyn Inventory>;
}

pub trait Inventory: Sync {
    fn list(&self) -> Result<Vec<Listed>, CacheError>;

    /// Deleting what is absent succeeds.
    fn delete(&self, name: &str) -> Result<(), CacheError>;
}

#[derive(Debug, PartialEq, Eq)]
pub struct Peek {
    pub size: u64,
    pub start: Vec<u8>,
}

#[derive(Debug)]
pub struct Listed {
    pub name: String,
    pub size: u64,
    pub written: SystemTime,
}

/// What makes the place a poor cache, going on from its name.
pub fn caution(url: &CacheUrl) -> Option<Message> {
    if let Location::Oci(reference) = &url.0 { oci::caution(reference) } else { None }
}

pub(super) fn open(config: &CacheConfig, net: &Net, env: &Environment, warnings: &Arc<Warnings>) -> Arc<dyn Backend> {
    // A cache that is public and only read may be a stranger's, and has no need of a login.
    let logins = Some(env).filter(|_| config.push || config.private);
    let token = logins.and_then(|env| env.get("FORGE_CACHE_TOKEN")).map(str::trim);
    match &config.url.0 {
        Location::Directory(path) => Arc::new(directory::Directory(path.clone())),
        Location::Http(url) => Arc::new(http::Http::new(url, token, net, warnings)),
        Location::S3 { bucket, prefix } => Arc::new(s3::S3::new(bucket, prefix, net, env, warnings)),
        Location::Azure(container) => Arc::new(azure::Azure::new(container, logins, net)),
        Location::Oci(reference) => Arc::new(oci::Oci::new(reference, token, net, env, warnings)),
    }
}
