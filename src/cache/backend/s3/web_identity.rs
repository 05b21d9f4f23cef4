//! A role's keys, which STS gives for a job's identity token. They last an hour.

use std::sync::Arc;

use serde::Deserialize;

use super::address::aws_endpoint;
use super::answer::Keys;
use super::signature::AccessKeys;
use crate::cache::CacheError;
use crate::cache::backend::identity::{Identity, trade};
use crate::cache::backend::renewal::{Issued, Renewed};
use crate::cache::backend::transfer::answered;
use crate::environment::Environment;
use crate::net::Net;
use crate::report::{Message, message};

const ENDPOINT: &str = "AWS_ENDPOINT_URL_STS";

pub(super) struct WebIdentity {
    role: String,
    session: String,
    endpoint: Option<String>,
    identity: Identity,
    keys: Renewed<Arc<AccessKeys>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Answer {
    assume_role_with_web_identity_result: Option<Granted>,
    error: Option<Refusal>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Granted {
    credentials: Keys,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Refusal {
    code: String,
}

impl WebIdentity {
    pub fn from_file(env: &Environment) -> Option<Self> {
        Self::new(env, Identity::File(env.get("AWS_WEB_IDENTITY_TOKEN_FILE")?.trim().into()), "WebIdentitySession")
    }

    /// A look-alike has no use for the keys of AWS's own STS. The session is named as by
    /// `configure-aws-credentials`, as a trust policy may ask for that.
    pub fn from_github(env: &Environment, at_aws: bool) -> Option<Self> {
        Self::new(env, Identity::from_github(env)?, "GitHubActions").filter(|role| at_aws || role.endpoint.is_some())
    }

    fn new(env: &Environment, identity: Identity, session: &str) -> Option<Self> {
        let get = |name| Some(env.get(name)?.trim().to_owned());
        let session = get("AWS_ROLE_SESSION_NAME").unwrap_or_else(|| session.to_owned());
        Some(Self { role: get("AWS_ROLE_ARN")?, session, endpoint: get(ENDPOINT), identity, keys: Renewed::new() })
    }

    pub fn keys(&self, net: &Net, region: &str) -> Result<Arc<AccessKeys>, CacheError> {
        let failure = |why: Message| CacheError::Unreachable(why.after("the AWS role gave no keys: "));
        self.keys.current(|| self.assume(net, region).map_err(failure))
    }

    fn assume(&self, net: &Net, region: &str) -> Result<Issued<Arc<AccessKeys>>, Message> {
        let audience = if region.starts_with("cn-") { "sts.amazonaws.com.cn" } else { "sts.amazonaws.com" };
        let form = [
            ("Action", "AssumeRoleWithWebIdentity"),
            ("Version", "2011-06-15"),
            ("RoleArn", &self.role),
            ("RoleSessionName", &self.session),
            ("WebIdentityToken", &self.identity.token(net, audience)?),
        ];
        let endpoint = self.endpoint.clone().unwrap_or_else(|| aws_endpoint("sts", region));
        let (status, xml) = trade(net, &endpoint, ENDPOINT, &form)?;
        let answer: Answer = quick_xml::de::from_reader(&xml[..]).unwrap_or_default();
        answer.assume_role_with_web_identity_result.and_then(|granted| granted.credentials.issued()).ok_or_else(|| {
            let code = answer.error.map(|refusal| refusal.code).unwrap_or_default();
            message!("STS {}", answered(status, &code))
                .hint("check AWS_ROLE_ARN, and that the role's trust policy admits this job's identity")
        })
    }
}
