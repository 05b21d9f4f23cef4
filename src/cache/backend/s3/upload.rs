//! Writing one object, whole or in chunks.

use std::convert::identity;
use std::path::Path;

use reqwest::Method;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, ETAG};
use serde::Deserialize;

use super::answer::{Complaint, Failure, not_s3, parse};
use super::bucket::Bucket;
use crate::cache::CacheError;
use crate::cache::backend::transfer::{file_size, with_file};
use crate::net::{RequestBuilder, header_text};
use crate::parallel;

/// A longer object is uploaded in chunks of this size, side by side.
const CHUNK_BYTES: u64 = 8 << 20;
const CHUNKS_AT_ONCE: usize = 4;

/// An object is some tens of megabytes at most, so after passing trouble it begins again.
const ATTEMPTS: usize = 3;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Started {
    upload_id: String,
}

pub(super) fn put(bucket: &Bucket, key: &str, source: &Path) -> Result<(), CacheError> {
    let size = file_size(source)?;
    for _ in 1..ATTEMPTS {
        match attempt(bucket, key, source, size) {
            Err(Failure::Complaint(complaint)) if complaint.may_pass() => {}
            outcome => return Ok(outcome?),
        }
    }
    Ok(attempt(bucket, key, source, size)?)
}

fn attempt(bucket: &Bucket, key: &str, source: &Path, size: u64) -> Result<(), Failure> {
    if size <= CHUNK_BYTES {
        return bucket.send(Method::PUT, key, &[], |put| with_file(put, source, &(0..size))).map(drop);
    }
    let (started, _) = bucket.send(Method::POST, key, &[("uploads", "")], |post| post.header(CONTENT_LENGTH, 0))?;
    let Started { upload_id } = parse(started)?;
    put_chunks(bucket, key, &upload_id, source, size).inspect_err(|_| {
        // The chunks are paid for until this, or until the bucket's own rule ends the upload.
        bucket.send(Method::DELETE, key, &[("uploadId", &upload_id)], identity).ok();
    })
}

fn put_chunks(bucket: &Bucket, key: &str, upload: &str, source: &Path, size: u64) -> Result<(), Failure> {
    let numbers: Vec<_> = (1..=size.div_ceil(CHUNK_BYTES)).collect();
    let receipts = parallel::try_map(&numbers, CHUNKS_AT_ONCE, |&number| {
        let range = (number - 1) * CHUNK_BYTES..size.min(number * CHUNK_BYTES);
        let query = [("partNumber", &*number.to_string()), ("uploadId", upload)];
        let (response, _) = bucket.send(Method::PUT, key, &query, |put| with_file(put, source, &range))?;
        let tag = quick_xml::escape::partial_escape(header_text(&response, ETAG).ok_or_else(not_s3)?);
        Ok::<_, Failure>(format!("<Part><PartNumber>{number}</PartNumber><ETag>{tag}</ETag></Part>"))
    })?;
    let list = format!("<CompleteMultipartUpload>{}</CompleteMultipartUpload>", receipts.concat());
    let with_list = |post: RequestBuilder| post.header(CONTENT_TYPE, "application/xml").body(list.clone());
    // S3 sends its 200 before it knows the outcome.
    let outcome: Complaint = parse(bucket.send(Method::POST, key, &[("uploadId", upload)], with_list)?.0)?;
    if outcome.code.is_empty() { Ok(()) } else { Err(Failure::Complaint(outcome)) }
}
