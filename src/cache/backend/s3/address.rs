//! Where a bucket is: at AWS in some region, or at an endpoint that the user names.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

use super::profile::Profile;
use crate::cache::CacheError;
use crate::environment::Environment;
use crate::report::message;

const ESCAPED_IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const ESCAPED_IN_KEY: &AsciiSet = &ESCAPED_IN_QUERY.remove(b'/');

/// How a region's name begins, and the domain of its services.
const DOMAINS: [(&str, &str); 3] = [("cn-", "amazonaws.com.cn"), ("eusc-", "amazonaws.eu"), ("", "amazonaws.com")];

pub(super) struct Address {
    bucket: String,
    endpoint: Option<String>,
    /// Whether the bucket's name goes before the host's, and not in the path.
    in_host: bool,
    /// The one to try first.
    pub region: String,
}

impl Address {
    pub fn new(bucket: &str, env: &Environment, profile: &Profile) -> Self {
        let first = |names: &[&str]| names.iter().find_map(|name| env.get(name)).map(str::trim);
        let endpoint = first(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]).or(profile.endpoint());
        let region = first(&["AWS_REGION", "AWS_DEFAULT_REGION"]).or(profile.get("region")).unwrap_or("us-east-1");
        // No certificate covers a name with a dot, and old buckets have capitals and underscores.
        let is_label = bucket.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
        let in_host = match profile.addressing_style() {
            Some("path") => false,
            Some("virtual") => is_label,
            _ => is_label && endpoint.is_none(),
        };
        Self { bucket: bucket.to_owned(), endpoint: endpoint.map(str::to_owned), in_host, region: region.to_owned() }
    }

    pub fn is_at_aws(&self) -> bool {
        let Some(endpoint) = &self.endpoint else { return true };
        let host = Url::parse(endpoint).ok().and_then(|url| url.host_str().map(str::to_owned)).unwrap_or_default();
        DOMAINS.iter().any(|(_, domain)| host.ends_with(&format!(".{domain}")))
    }

    pub fn url(&self, region: &str, key: &str, query: &[(&str, &str)]) -> Result<Url, CacheError> {
        let (bucket, key) = (&self.bucket, utf8_percent_encode(key, ESCAPED_IN_KEY));
        let endpoint = self.endpoint.clone().unwrap_or_else(|| aws_endpoint("s3", region));
        let address = match endpoint.trim_end_matches('/') {
            server if self.in_host => format!("{}/{key}", server.replacen("://", &format!("://{bucket}."), 1)),
            server => format!("{server}/{bucket}/{key}"),
        };
        let usable = |url: &Url| is_region(region) && matches!(url.scheme(), "http" | "https");
        let mut url = Url::parse(&address).ok().filter(usable).ok_or_else(|| {
            CacheError::Unreachable(
                message!("its endpoint or its region is not valid")
                    .hint("AWS_ENDPOINT_URL is like https://host:9000, and AWS_REGION like eu-west-1"),
            )
        })?;
        let pair = |(name, value): &(&str, &str)| format!("{name}={}", utf8_percent_encode(value, ESCAPED_IN_QUERY));
        let query = query.iter().map(pair).collect::<Vec<_>>().join("&");
        url.set_query(Some(&*query).filter(|query| !query.is_empty()));
        Ok(url)
    }
}

pub(super) fn aws_endpoint(service: &str, region: &str) -> String {
    let (_, domain) = DOMAINS.iter().find(|(start, _)| region.starts_with(start)).expect("the last fits any region");
    format!("https://{service}.{region}.{domain}")
}

pub(super) fn is_region(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}
