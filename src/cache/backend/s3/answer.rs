//! Reading S3's answers, which are XML, and its accounts of failure.

use std::sync::Arc;

use reqwest::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::signature::AccessKeys;
use crate::cache::CacheError;
use crate::cache::backend::renewal::{Issued, instant};
use crate::cache::backend::transfer::{answered, by_status, read_answer};
use crate::net::{Response, header_text};
use crate::report::message;

/// What S3 asks to have tried again, under a status that does not say so. An upload is also
/// unknown when its completion was repeated because the first answer was lost.
const PASSING: [&str; 6] =
    ["RequestTimeout", "IncompleteBody", "OperationAborted", "NoSuchUpload", "InternalError", "SlowDown"];

pub(super) enum Failure {
    Complaint(Complaint),
    Other(CacheError),
}

/// Only its code is shown, as the rest of what S3 says may quote credentials.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Complaint {
    #[serde(skip)]
    pub status: StatusCode,
    pub code: String,
    /// Where the bucket is, if the request was for another region.
    pub region: Option<String>,
}

impl Complaint {
    pub fn of(response: Response) -> Self {
        let (status, region) = (response.status(), header_text(&response, "x-amz-bucket-region").map(str::to_owned));
        let said: Self = parse(response).unwrap_or_default();
        Self { status, region: region.or(said.region), code: said.code }
    }

    /// A server's error has had its retries already.
    pub fn may_pass(&self) -> bool {
        !self.status.is_server_error() && PASSING.contains(&&*self.code)
    }

    pub fn is_expiry(&self) -> bool {
        matches!(&*self.code, "ExpiredToken" | "TokenRefreshRequired")
    }

    fn hint(&self) -> &'static str {
        match (&*self.code, self.status.as_u16()) {
            _ if self.is_expiry() => {
                "renew the AWS session and run `forge push`, or name a role or a profile, whose keys forge renews \
                 itself; on GitHub Actions, set AWS_ROLE_ARN and give the job the permission `id-token: write`"
            }
            ("NoSuchBucket", _) => "make the bucket, or check its name and AWS_ENDPOINT_URL",
            ("RequestTimeTooSkewed", _) => "set this machine's clock",
            ("InvalidRegionName", _) => "set AWS_REGION to one that the server has; R2 takes `auto`",
            ("InvalidAccessKeyId" | "SignatureDoesNotMatch" | "InvalidToken", _) => {
                "check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN, or the AWS profile"
            }
            (_, 401 | 403) => {
                "give AWS keys, a profile or a role with s3:GetObject and s3:ListBucket; \
                 a push needs s3:PutObject, and a prune s3:DeleteObject"
            }
            (_, 408 | 429 | 500..) => "try again later",
            _ if self.may_pass() => "try again later",
            _ => "check the bucket's name, AWS_REGION and AWS_ENDPOINT_URL",
        }
    }
}

impl From<CacheError> for Failure {
    fn from(error: CacheError) -> Self {
        Self::Other(error)
    }
}

impl From<Failure> for CacheError {
    fn from(failure: Failure) -> Self {
        let complaint = match failure {
            Failure::Complaint(complaint) => complaint,
            Failure::Other(error) => return error,
        };
        let said = answered(complaint.status, &complaint.code);
        by_status(complaint.status, message!("it {said}").hint(complaint.hint()))
    }
}

/// As STS, a `credential_process` and the services of roles give them.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Keys {
    access_key_id: String,
    secret_access_key: String,
    #[serde(alias = "Token")]
    session_token: Option<String>,
    expiration: Option<String>,
}

impl Keys {
    /// `None` if their expiry is not a time.
    pub fn issued(self) -> Option<Issued<Arc<AccessKeys>>> {
        let expires = match self.expiration {
            Some(text) => Some(instant(&text)?),
            None => None,
        };
        let token = self.session_token.filter(|token| !token.is_empty());
        let keys = AccessKeys { id: self.access_key_id, secret: self.secret_access_key, token };
        Some(Issued { login: Arc::new(keys), expires })
    }
}

pub(super) fn parse<T: DeserializeOwned>(response: Response) -> Result<T, CacheError> {
    quick_xml::de::from_reader(&read_answer(response)?[..]).map_err(|_| not_s3())
}

pub(super) fn not_s3() -> CacheError {
    CacheError::Refused(message!("its answer is not one that S3 gives").hint("check AWS_ENDPOINT_URL"))
}
