//! Reading Azure's listings and refusals. Of a refusal only the code is read, as its text quotes the signature.

use std::time::SystemTime;

use serde::Deserialize;

use super::login::Proof;
use crate::cache::CacheError;
use crate::cache::backend::Listed;
use crate::cache::backend::renewal::instant;
use crate::cache::backend::transfer::{answered, by_status, read_answer};
use crate::cache::container::Sas;
use crate::net::{Response, header_text};
use crate::report::message;

const CODE: &str = "x-ms-error-code";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Page {
    blobs: Blobs,
    #[serde(default)]
    pub next_marker: String,
}

#[derive(Deserialize)]
struct Blobs {
    #[serde(default, rename = "Blob")]
    all: Vec<Blob>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Blob {
    name: String,
    properties: Properties,
}

#[derive(Deserialize)]
struct Properties {
    #[serde(rename = "Last-Modified")]
    written: String,
    #[serde(rename = "Content-Length")]
    size: u64,
}

impl Page {
    pub fn read(response: Response) -> Result<Self, CacheError> {
        quick_xml::de::from_reader(&read_answer(response)?[..]).map_err(|_| not_azure())
    }

    pub fn objects(&self, prefix: &str) -> Result<Vec<Listed>, CacheError> {
        let listed = |Blob { name, properties }: &Blob| {
            let written = httpdate::parse_http_date(&properties.written).ok()?;
            Some(Listed { name: name.strip_prefix(prefix)?.to_owned(), size: properties.size, written })
        };
        self.blobs.all.iter().map(|blob| listed(blob).ok_or_else(not_azure)).collect()
    }
}

/// Another 404 is for the container, or hides a private one from a stranger.
pub(super) fn is_absent(response: &Response) -> bool {
    response.status() == 404 && header_text(response, CODE).is_none_or(|code| code == "BlobNotFound")
}

pub(super) fn refusal(response: &Response, proof: &Proof) -> CacheError {
    let (status, code) = (response.status(), header_text(response, CODE).unwrap_or_default());
    let hint = match (code, status.as_u16(), proof) {
        ("ContainerNotFound", ..) => "make the container, or check its name",
        ("BlobArchived", ..) => "have the lifecycle rule delete old blobs, and not archive them",
        (_, 408 | 429 | 500.., _) => "try again later",
        (_, 401 | 403 | 404 | 409, Proof::None) => {
            "end the URL with a SAS, or set AZURE_STORAGE_SAS_TOKEN, which a cache gets if it is pushed to or private"
        }
        (_, 403, Proof::Sas(sas)) if has_expired(sas) => "its SAS has expired; make a new one",
        (_, 401 | 403, Proof::Sas(_)) => {
            "check the SAS or the account key, and the account's firewall; \
             a SAS needs the permission r to read, w to push, and l and d to prune"
        }
        (_, 401, Proof::Bearer(_)) => "the token has expired, or is not for this account's tenant and Azure Storage",
        (_, 403, Proof::Bearer(_)) => {
            "give the identity the role Storage Blob Data Contributor, and check the account's firewall"
        }
        _ => "check the container's URL",
    };
    by_status(status, message!("it {}", answered(status, code)).hint(hint))
}

/// Its end may be given to the day, the minute or the second.
fn has_expired(sas: &Sas) -> bool {
    let Some(end) = sas.field("se") else { return false };
    let forms = [format!("{end}T00:00:00Z"), end.replace('Z', ":00Z"), end];
    forms.iter().find_map(|form| instant(form)).is_some_and(|end| end <= SystemTime::now())
}

pub(super) fn not_azure() -> CacheError {
    CacheError::Refused(message!("its answer is not one that Azure gives").hint("check the container's URL"))
}
