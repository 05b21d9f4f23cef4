//! AWS's Signature Version 4, for a request to S3.

use std::time::SystemTime;

use reqwest::Method;
use ring::{digest, hmac};
use url::Url;

/// Every object carries hashes of its own, so the body needs no second pass.
const PAYLOAD: &str = "UNSIGNED-PAYLOAD";

pub(super) struct AccessKeys {
    pub id: String,
    pub secret: String,
    pub token: Option<String>,
}

/// What is signed. The URL is escaped as [`super::address`] does it.
pub(super) struct Subject<'a> {
    pub method: &'a Method,
    pub url: &'a Url,
    pub content_type: Option<&'a str>,
    pub region: &'a str,
}

impl AccessKeys {
    /// The headers that the request takes besides its own.
    pub fn sign(&self, subject: &Subject, now: SystemTime) -> Vec<(&'static str, String)> {
        let Subject { method, url, content_type, region } = subject;
        let time = humantime::format_rfc3339_seconds(now).to_string().replace(['-', ':'], "");
        let mut added = vec![("x-amz-content-sha256", PAYLOAD.to_owned()), ("x-amz-date", time.clone())];
        added.extend(self.token.clone().map(|token| ("x-amz-security-token", token)));

        // In the order of their names.
        let own = [
            ("content-type", *content_type),
            ("host", Some(&url[url::Position::BeforeHost..url::Position::AfterPort])),
        ];
        let own = own.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let headers = Vec::from_iter(own.chain(added.iter().map(|(name, value)| (*name, value.as_str()))));
        let names = Vec::from_iter(headers.iter().map(|(name, _)| *name)).join(";");
        let lines = String::from_iter(headers.iter().map(|(name, value)| format!("{name}:{value}\n")));
        let mut query = Vec::from_iter(url.query().into_iter().flat_map(|query| query.split('&')));
        query.sort_by_key(|pair| pair.split_once('='));
        let request = format!("{method}\n{}\n{}\n{lines}\n{names}\n{PAYLOAD}", url.path(), query.join("&"));

        let scope = format!("{}/{region}/s3/aws4_request", &time[.."YYYYMMDD".len()]);
        let hash = hex::encode(digest::digest(&digest::SHA256, request.as_bytes()));
        let text = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{hash}");
        let step = |key: Vec<u8>, part: &str| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes()).as_ref().to_vec()
        };
        let signature = hex::encode(scope.split('/').chain([&*text]).fold(format!("AWS4{}", self.secret).into(), step));
        let proof =
            format!("AWS4-HMAC-SHA256 Credential={}/{scope}, SignedHeaders={names}, Signature={signature}", self.id);
        added.push(("authorization", proof));
        added
    }
}
