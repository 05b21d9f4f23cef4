//! Addressing and signing a bucket's requests. They travel through [`Net`], so they have the
//! retries, proxies and certificates of all others.

use std::io::Read;
use std::sync::Arc;

use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::{HttpRequest, HttpRequestBody};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::credentials::Credentials;
use crate::cache::CacheError;
use crate::cache::backend::http::{broke_off, by_status};
use crate::environment::Environment;
use crate::net::{Client, Net, RequestBuilder, Response};

const ESCAPED_IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const ESCAPED_IN_KEY: &AsciiSet = &ESCAPED_IN_QUERY.remove(b'/');

/// A page of a listing is about a third of a megabyte.
const MAX_ANSWER_BYTES: u64 = 8 << 20;

pub(super) struct Bucket {
    pub(super) net: Net,
    name: String,
    endpoint: Option<String>,
    /// Corrected when S3 says that the bucket is elsewhere.
    region: Mutex<String>,
    credentials: Credentials,
}

/// A request that can be signed afresh for each attempt.
pub(super) struct Call {
    method: Method,
    url: Url,
    region: String,
    keys: Option<Arc<AwsCredential>>,
}

impl Call {
    pub(super) fn request(&self, client: &Client) -> RequestBuilder {
        let mut signed = HttpRequest::new(HttpRequestBody::empty());
        if let (Some(keys), Ok(uri)) = (&self.keys, self.url.as_str().parse()) {
            (*signed.method_mut(), *signed.uri_mut()) = (self.method.clone(), uri);
            // Every object carries hashes of its own, so the body needs no second pass.
            let authorizer = AwsAuthorizer::new(keys, "s3", &self.region).with_sign_payload(false);
            authorizer.try_authorize(&mut signed, None).expect("object_store is built with ring");
        }
        client.request(self.method.clone(), self.url.clone()).headers(signed.into_parts().0.headers)
    }
}

impl Bucket {
    pub(super) fn new(name: &str, net: &Net, env: &Environment) -> Self {
        let first = |names: &[&str]| names.iter().find_map(|name| env.get(name)).map(|value| value.trim().to_owned());
        let endpoint = first(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]);
        let at_aws = endpoint.as_ref().is_none_or(|endpoint| {
            let host = Url::parse(endpoint).ok().and_then(|url| url.host_str().map(str::to_owned)).unwrap_or_default();
            host.ends_with(".amazonaws.com") || host.ends_with(".amazonaws.com.cn")
        });
        let region = first(&["AWS_REGION", "AWS_DEFAULT_REGION"]).unwrap_or_else(|| "us-east-1".into());
        let credentials = Credentials::new(env, at_aws);
        Self { net: net.clone(), name: name.to_owned(), endpoint, region: region.into(), credentials }
    }

    fn url(&self, region: &str, key: &str, query: &[(&str, &str)]) -> Result<Url, CacheError> {
        let (name, key) = (&self.name, utf8_percent_encode(key, ESCAPED_IN_KEY));
        let aws = format!("s3.{region}.amazonaws.com{}", if region.starts_with("cn-") { ".cn" } else { "" });
        let address = match &self.endpoint {
            Some(endpoint) => format!("{}/{name}/{key}", endpoint.trim_end_matches('/')),
            // The certificate does not cover a name with a dot.
            None if name.contains('.') => format!("https://{aws}/{name}/{key}"),
            None => format!("https://{name}.{aws}/{key}"),
        };
        let usable = |url: &Url| is_region(region) && matches!(url.scheme(), "http" | "https");
        let mut url = Url::parse(&address).ok().filter(usable).ok_or_else(|| {
            CacheError::Unreachable(
                "its endpoint or its region is not valid\n\
                 hint: AWS_ENDPOINT_URL is like https://host:9000, and AWS_REGION like eu-west-1"
                    .into(),
            )
        })?;
        let pair = |(name, value): &(&str, &str)| format!("{name}={}", utf8_percent_encode(value, ESCAPED_IN_QUERY));
        let query = query.iter().map(pair).collect::<Vec<_>>().join("&");
        url.set_query(Some(&*query).filter(|query| !query.is_empty()));
        Ok(url)
    }

    /// Sends a request, which `complete` may add a body or headers to. Any status is the caller's.
    pub(super) fn send(
        &self,
        method: Method,
        key: &str,
        query: &[(&str, &str)],
        complete: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<(Response, Call), CacheError> {
        let attempt = |region: String| {
            let url = self.url(&region, key, query)?;
            let call = Call { method: method.clone(), url, keys: self.credentials.current(&region)?, region };
            Ok::<_, CacheError>((self.net.send(|client| complete(call.request(client)))?, call))
        };
        let region = self.region.lock().clone();
        let (response, call) = attempt(region)?;
        let named = response.headers().get("x-amz-bucket-region").and_then(|region| region.to_str().ok());
        match named.filter(|named| is_region(named) && *named != call.region) {
            Some(region) if matches!(response.status().as_u16(), 301 | 400) => {
                *self.region.lock() = region.to_owned();
                attempt(region.to_owned())
            }
            _ => Ok((response, call)),
        }
    }
}

fn is_region(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

/// S3's account of a failure. Only its code is shown, as the rest may quote credentials.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Complaint {
    pub(super) code: String,
}

impl Complaint {
    pub(super) fn of(response: Response) -> Self {
        parse(response).unwrap_or_default()
    }

    pub(super) fn into_error(self, status: StatusCode) -> CacheError {
        let code: String = self.code.chars().filter(char::is_ascii_alphanumeric).take(64).collect();
        let hint = match (&*code, status.as_u16()) {
            ("NoSuchBucket", _) => "make the bucket, or check its name and AWS_ENDPOINT_URL",
            ("ExpiredToken", _) => "renew the AWS session, or name a role, whose keys forge renews itself",
            ("RequestTimeTooSkewed", _) => "set this machine's clock",
            ("InvalidAccessKeyId" | "SignatureDoesNotMatch" | "InvalidToken", _) => {
                "check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN"
            }
            (_, 401 | 403) => {
                "give AWS keys or a role with s3:GetObject, s3:ListBucket and, to push, s3:PutObject; \
                 `aws configure export-credentials --format env` prints a profile's keys"
            }
            (_, 408 | 429 | 500..) => "try again later",
            _ => "check the bucket's name, AWS_REGION and AWS_ENDPOINT_URL",
        };
        let code = if code.is_empty() { code } else { format!(" ({code})") };
        by_status(status, format!("it answered {status}{code}\nhint: {hint}"))
    }
}

pub(super) fn accepted((response, _): (Response, Call)) -> Result<Response, CacheError> {
    match response.status() {
        status if status.is_success() => Ok(response),
        status => Err(Complaint::of(response).into_error(status)),
    }
}

pub(super) fn parse<T: DeserializeOwned>(response: Response) -> Result<T, CacheError> {
    let mut xml = Vec::new();
    response.take(MAX_ANSWER_BYTES).read_to_end(&mut xml).map_err(broke_off)?;
    quick_xml::de::from_reader(&xml[..]).map_err(|_| not_s3())
}

pub(super) fn not_s3() -> CacheError {
    CacheError::Refused("its answer is not one that S3 gives\nhint: check AWS_ENDPOINT_URL".into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::{Connectivity, Mirrors};

    #[test]
    fn a_bucket_is_addressed_by_its_region_or_its_endpoint() {
        let url = |name, region, variables: &[(&str, &str)]| {
            let env = variables.iter().copied().collect();
            let bucket = Bucket::new(name, &Net::new(&env, Mirrors::default(), Connectivity::Offline), &env);
            bucket.url(region, "a b/c+d", &[("id", "x/y=")]).map(String::from).ok()
        };
        let at = |base: &str| Some(format!("{base}/a%20b/c%2Bd?id=x%2Fy%3D"));
        assert_eq!(url("sdk", "eu-west-1", &[]), at("https://sdk.s3.eu-west-1.amazonaws.com"));
        assert_eq!(url("sdk.ci", "cn-north-1", &[]), at("https://s3.cn-north-1.amazonaws.com.cn/sdk.ci"));
        let both = [("AWS_ENDPOINT_URL", "http://127.0.0.1:1"), ("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:2/\n")];
        assert_eq!(url("sdk", "auto", &both), at("http://127.0.0.1:2/sdk"));
        assert_eq!(url("sdk", "elsewhere.test/", &[]), None);
        assert_eq!(url("sdk", "auto", &[("AWS_ENDPOINT_URL", "minio:9000")]), None);
    }
}
