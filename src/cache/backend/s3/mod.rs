//! A cache in a bucket of S3, or of a server that speaks its protocol.

mod bucket;
mod credentials;

use std::convert::identity;
use std::path::Path;
use std::sync::Arc;

use reqwest::Method;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, ETAG};
use serde::Deserialize;

use super::http::{file_size, first_bytes, read_peek, with_file};
use super::{Backend, Body, Inventory, Listed, Peek};
use crate::cache::CacheError;
use crate::cache::warnings::{Cause, Warnings};
use crate::environment::Environment;
use crate::net::{Net, RequestBuilder, Response};
use crate::parallel;
use bucket::{Bucket, Complaint, accepted, not_s3, parse};

/// A longer object is uploaded in chunks of this size, side by side.
const CHUNK_BYTES: u64 = 8 << 20;
const CHUNKS_AT_ONCE: usize = 4;

pub struct S3 {
    bucket: Bucket,
    /// Empty, or with a slash at its end.
    prefix: String,
    warnings: Arc<Warnings>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Started {
    upload_id: String,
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
        Self { bucket: Bucket::new(bucket, net, env), prefix, warnings: warnings.clone() }
    }

    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    /// `None` if the answer says that the object is absent.
    fn found(&self, response: Response) -> Result<Option<Response>, CacheError> {
        let status = response.status();
        if matches!(status.as_u16(), 200 | 206 | 416) {
            return Ok(Some(response));
        }
        let complaint = Complaint::of(response);
        match (status.as_u16(), &*complaint.code) {
            (404, code) if code != "NoSuchBucket" => Ok(None),
            (403, "AccessDenied" | "") => {
                let predicate = "answers 403, which forge takes for a miss\n\
                     hint: S3 says that of an absent object unless s3:ListBucket is allowed; \
                     if nothing is ever found, check the AWS keys or role";
                self.warnings.tell(Cause::Forbidden, predicate);
                Ok(None)
            }
            _ => Err(complaint.into_error(status)),
        }
    }

    fn put_in_chunks(&self, key: &str, upload: &str, source: &Path, size: u64) -> Result<(), CacheError> {
        let numbers: Vec<_> = (1..=size.div_ceil(CHUNK_BYTES)).collect();
        let receipts = parallel::try_map(&numbers, CHUNKS_AT_ONCE, |&number| {
            let range = (number - 1) * CHUNK_BYTES..size.min(number * CHUNK_BYTES);
            let query = [("partNumber", &*number.to_string()), ("uploadId", upload)];
            let response = accepted(self.bucket.send(Method::PUT, key, &query, |put| with_file(put, source, &range))?)?;
            let tag = response.headers().get(ETAG).and_then(|tag| tag.to_str().ok()).ok_or_else(not_s3)?;
            let tag = quick_xml::escape::partial_escape(tag);
            Ok::<_, CacheError>(format!("<Part><PartNumber>{number}</PartNumber><ETag>{tag}</ETag></Part>"))
        })?;
        let list = format!("<CompleteMultipartUpload>{}</CompleteMultipartUpload>", receipts.concat());
        let with_list = |post: RequestBuilder| post.header(CONTENT_TYPE, "application/xml").body(list.clone());
        let response = accepted(self.bucket.send(Method::POST, key, &[("uploadId", upload)], with_list)?)?;
        // S3 sends its 200 before it knows the outcome.
        let status = response.status();
        let complaint: Complaint = parse(response)?;
        if complaint.code.is_empty() { Ok(()) } else { Err(complaint.into_error(status)) }
    }
}

impl Backend for S3 {
    fn get(&self, name: &str) -> Result<Option<Body<'_>>, CacheError> {
        let (response, call) = self.bucket.send(Method::GET, &self.key(name), &[], identity)?;
        let resuming =
            |response| Box::new(self.bucket.net.resuming(response, move |client| call.request(client))) as Body;
        Ok(self.found(response)?.map(resuming))
    }

    fn peek(&self, name: &str, count: u64) -> Result<Option<Peek>, CacheError> {
        let (response, _) = self.bucket.send(Method::GET, &self.key(name), &[], |get| first_bytes(get, count))?;
        self.found(response)?.map(|response| read_peek(response, count)).transpose()
    }

    fn put(&self, name: &str, source: &Path) -> Result<(), CacheError> {
        let (key, size) = (self.key(name), file_size(source)?);
        if size <= CHUNK_BYTES {
            return accepted(self.bucket.send(Method::PUT, &key, &[], |put| with_file(put, source, &(0..size)))?)
                .map(drop);
        }
        let started =
            self.bucket.send(Method::POST, &key, &[("uploads", "")], |post| post.header(CONTENT_LENGTH, 0))?;
        let Started { upload_id } = parse(accepted(started)?)?;
        self.put_in_chunks(&key, &upload_id, source, size).inspect_err(|_| {
            // The chunks are paid for until this, or until the bucket's own rule ends the upload.
            self.bucket.send(Method::DELETE, &key, &[("uploadId", &upload_id)], identity).ok();
        })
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
            let page: Page = parse(accepted(self.bucket.send(Method::GET, "", &query, identity)?)?)?;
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
        let answer = self.bucket.send(Method::DELETE, &self.key(name), &[], identity)?;
        if answer.0.status() == 404 { Ok(()) } else { accepted(answer).map(drop) }
    }
}
