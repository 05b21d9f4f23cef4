//! A cache in a bucket of S3, or of a server that speaks its protocol.
//!
//! No write is conditional. Runners that race write packs of the same tree, or records that are
//! each sound, so the last may win.

mod address;
mod answer;
mod bucket;
mod credentials;
mod process;
mod profile;
mod role;
mod signature;
#[cfg(test)]
mod tests;
mod upload;
mod web_identity;

use std::convert::identity;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use reqwest::Method;
use serde::Deserialize;

use super::transfer::{first_bytes, read_peek};
use super::{Backend, Body, Inventory, Listed, Peek};
use crate::cache::CacheError;
use crate::cache::warnings::{Cause, Warnings};
use crate::environment::Environment;
use crate::net::Net;
use crate::report::message;
use answer::{Failure, not_s3, parse};
use bucket::Bucket;

pub struct S3 {
    name: String,
    /// Empty, or with a slash at its end.
    prefix: String,
    net: Net,
    env: Environment,
    /// Set up on first use, since that reads the user's files.
    bucket: OnceLock<Result<Bucket, CacheError>>,
    warnings: Arc<Warnings>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    #[serde(default)]
    contents: Vec<Object>,
    is_truncated: bool,
    next_continuation_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Object {
    key: String,
    size: u64,
    last_modified: String,
}

impl S3 {
    pub(in crate::cache) fn new(
        bucket: &str,
        prefix: &str,
        net: &Net,
        env: &Environment,
        warnings: &Arc<Warnings>,
    ) -> Self {
        let prefix = if prefix.is_empty() { String::new() } else { format!("{prefix}/") };
        let (name, net, env) = (bucket.to_owned(), net.clone(), env.clone());
        Self { name, prefix, net, env, bucket: OnceLock::new(), warnings: warnings.clone() }
    }

    fn bucket(&self) -> Result<&Bucket, CacheError> {
        self.bucket.get_or_init(|| Bucket::new(&self.name, &self.net, &self.env)).as_ref().map_err(Clone::clone)
    }

    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    /// `None` if the answer says that the object is absent.
    fn found<T>(&self, outcome: Result<T, Failure>) -> Result<Option<T>, CacheError> {
        let Err(Failure::Complaint(complaint)) = &outcome else { return Ok(Some(outcome?)) };
        match (complaint.status.as_u16(), &*complaint.code) {
            (404, code) if code != "NoSuchBucket" => Ok(None),
            // A lifecycle rule has archived it, and a push may as well write it again.
            (403, "InvalidObjectState") => Ok(None),
            (403, "AccessDenied" | "") => {
                let predicate = message!("answers 403, which forge takes for a miss").hint(
                    "S3 says that of an absent object unless s3:ListBucket is allowed; \
                     if nothing is ever found, check the AWS keys, profile or role",
                );
                self.warnings.tell(Cause::Forbidden, predicate);
                Ok(None)
            }
            _ => Ok(Some(outcome?)),
        }
    }
}

impl Backend for S3 {
    fn get(&self, name: &str) -> Result<Option<Body<'_>>, CacheError> {
        let found = self.found(self.bucket()?.send(Method::GET, &self.key(name), &[], identity))?;
        let Some((response, call)) = found else { return Ok(None) };
        Ok(Some(Box::new(self.net.resuming(response, move |client| call.request(client, identity)))))
    }

    fn peek(&self, name: &str, count: u64) -> Result<Option<Peek>, CacheError> {
        let outcome = self.bucket()?.send(Method::GET, &self.key(name), &[], |get| first_bytes(get, count));
        self.found(outcome)?.map(|(response, _)| read_peek(response, count)).transpose()
    }

    fn put(&self, name: &str, source: &Path) -> Result<(), CacheError> {
        upload::put(self.bucket()?, &self.key(name), source)
    }

    fn inventory(&self) -> Option<&dyn Inventory> {
        Some(self)
    }
}

impl Inventory for S3 {
    fn list(&self) -> Result<Vec<Listed>, CacheError> {
        let (mut listed, mut token) = (Vec::new(), None);
        loop {
            let mut query = vec![("delimiter", "/"), ("list-type", "2"), ("prefix", &self.prefix)];
            query.extend(token.as_deref().map(|token| ("continuation-token", token)));
            let page: Page = parse(self.bucket()?.send(Method::GET, "", &query, identity)?.0)?;
            for object in page.contents {
                let written = humantime::parse_rfc3339_weak(&object.last_modified).map_err(|_| not_s3())?;
                let name = object.key.strip_prefix(&self.prefix).ok_or_else(not_s3)?.to_owned();
                listed.push(Listed { name, size: object.size, written });
            }
            if !page.is_truncated {
                return Ok(listed);
            }
            token = Some(page.next_continuation_token.filter(|next| Some(next) != token.as_ref()).ok_or_else(not_s3)?);
        }
    }

    fn delete(&self, name: &str) -> Result<(), CacheError> {
        match self.bucket()?.send(Method::DELETE, &self.key(name), &[], identity) {
            Err(Failure::Complaint(complaint)) if complaint.status == 404 => Ok(()),
            outcome => Ok(outcome.map(drop)?),
        }
    }
}
