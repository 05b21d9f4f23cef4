//! Who forge is to S3: the keys in the environment, else a role, else nobody.

use std::sync::{Arc, OnceLock};

use object_store::RetryConfig;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsCredential, AwsCredentialProvider};
use tokio::runtime::Runtime;

use crate::cache::CacheError;
use crate::environment::Environment;

/// The variables that describe a role, and the setting that each is to `object_store`.
const ROLE_SETTINGS: [(&str, AmazonS3ConfigKey); 8] = [
    ("AWS_WEB_IDENTITY_TOKEN_FILE", AmazonS3ConfigKey::WebIdentityTokenFile),
    ("AWS_ROLE_ARN", AmazonS3ConfigKey::RoleArn),
    ("AWS_ROLE_SESSION_NAME", AmazonS3ConfigKey::RoleSessionName),
    ("AWS_ENDPOINT_URL_STS", AmazonS3ConfigKey::StsEndpoint),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", AmazonS3ConfigKey::ContainerCredentialsRelativeUri),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", AmazonS3ConfigKey::ContainerCredentialsFullUri),
    ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", AmazonS3ConfigKey::ContainerAuthorizationTokenFile),
    ("AWS_EC2_METADATA_SERVICE_ENDPOINT", AmazonS3ConfigKey::MetadataEndpoint),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Origin {
    Nobody,
    Keys,
    /// A web identity or a container's role, which the environment names.
    Role,
    /// The role of the EC2 instance, if this is one and has one.
    Instance,
}

impl Origin {
    /// `at_aws` is false for a look-alike, to which an instance's role would mean nothing.
    fn of(env: &Environment, at_aws: bool) -> Self {
        let has = |name| env.get(name).is_some();
        let is_true = |name| env.get(name).is_some_and(|value| value.trim().eq_ignore_ascii_case("true"));
        if is_true("AWS_SKIP_SIGNATURE") {
            Self::Nobody
        } else if has("AWS_ACCESS_KEY_ID") || has("AWS_SECRET_ACCESS_KEY") {
            Self::Keys
        } else if (has("AWS_WEB_IDENTITY_TOKEN_FILE") && has("AWS_ROLE_ARN"))
            || has("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")
            || (has("AWS_CONTAINER_CREDENTIALS_FULL_URI") && has("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"))
        {
            Self::Role
        } else if at_aws && !is_true("AWS_EC2_METADATA_DISABLED") {
            Self::Instance
        } else {
            Self::Nobody
        }
    }
}

pub(super) struct Credentials {
    env: Environment,
    origin: Origin,
    role: OnceLock<Result<Role, CacheError>>,
}

/// Keeps a role's keys, and renews them before they expire.
struct Role {
    provider: AwsCredentialProvider,
    runtime: Runtime,
}

impl Credentials {
    pub(super) fn new(env: &Environment, at_aws: bool) -> Self {
        Self { env: env.clone(), origin: Origin::of(env, at_aws), role: OnceLock::new() }
    }

    /// The keys to sign the next request with, or `None` to send it unsigned.
    pub(super) fn current(&self, region: &str) -> Result<Option<Arc<AwsCredential>>, CacheError> {
        let role = || self.role.get_or_init(|| Role::assume(&self.env, region, self.origin)).as_ref();
        let keys = match self.origin {
            Origin::Nobody => return Ok(None),
            Origin::Instance if role().is_err() => return Ok(None),
            Origin::Keys => self.given_keys()?,
            Origin::Role | Origin::Instance => role().map_err(Clone::clone)?.keys()?,
        };
        let fits_a_header = |text: &String| text.bytes().all(|byte| byte.is_ascii_graphic());
        if !fits_a_header(&keys.key_id) || !keys.token.iter().all(fits_a_header) {
            return Err(CacheError::Unreachable(
                "the AWS key id or session token holds a character that none can\n\
                 hint: check AWS_ACCESS_KEY_ID and AWS_SESSION_TOKEN"
                    .into(),
            ));
        }
        Ok(Some(keys))
    }

    fn given_keys(&self) -> Result<Arc<AwsCredential>, CacheError> {
        let get = |name| self.env.get(name).map(|value| value.trim().to_owned());
        let need = |name| {
            get(name).ok_or_else(|| {
                CacheError::Unreachable(format!(
                    "{name} is not set\nhint: set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither"
                ))
            })
        };
        let (key_id, secret_key) = (need("AWS_ACCESS_KEY_ID")?, need("AWS_SECRET_ACCESS_KEY")?);
        Ok(Arc::new(AwsCredential { key_id, secret_key, token: get("AWS_SESSION_TOKEN") }))
    }
}

impl Role {
    fn assume(env: &Environment, region: &str, origin: Origin) -> Result<Self, CacheError> {
        // It fails only if a provider is installed already.
        #[expect(deprecated, reason = "ring is the provider that forge is built with")]
        rustls::crypto::ring::default_provider().install_default().ok();
        // Off EC2 nothing answers for the instance, and each attempt costs a second.
        let retry = RetryConfig { max_retries: if origin == Origin::Instance { 1 } else { 4 }, ..Default::default() };
        let mut builder = AmazonS3Builder::new().with_bucket_name("unused").with_region(region).with_retry(retry);
        for (variable, setting) in ROLE_SETTINGS {
            if let Some(value) = env.get(variable) {
                builder = builder.with_config(setting, value.trim());
            }
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let provider = builder.build().map_err(no_role)?.credentials().clone();
        let role = Self { provider, runtime: runtime.map_err(CacheError::unreachable)? };
        role.keys().map(|_| role)
    }

    fn keys(&self) -> Result<Arc<AwsCredential>, CacheError> {
        self.runtime.block_on(self.provider.get_credential()).map_err(no_role)
    }
}

/// Gives only the innermost cause: the outer ones quote the request, with its identity token.
fn no_role(error: object_store::Error) -> CacheError {
    let cause = crate::report::causes_and_hints(&error).0.pop().unwrap_or_default();
    let cause = cause.split('?').next().unwrap_or_default();
    CacheError::Unreachable(format!(
        "the AWS role gave no keys: {cause}\nhint: check the role's trust policy and the AWS_ variables that name it"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_beat_a_role_and_only_aws_is_offered_an_instances_role() {
        let origin = |names: &[&str], at_aws| Origin::of(&names.iter().map(|name| (name, "true")).collect(), at_aws);
        let web = ["AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE"];
        assert_eq!(origin(&[web[0], web[1], "AWS_ACCESS_KEY_ID"], true), Origin::Keys);
        assert_eq!(origin(&web, false), Origin::Role);
        assert_eq!(origin(&["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"], true), Origin::Role);
        assert_eq!(origin(&[], true), Origin::Instance);
        assert_eq!(origin(&[], false), Origin::Nobody);
        assert_eq!(origin(&["AWS_EC2_METADATA_DISABLED"], true), Origin::Nobody);
        assert_eq!(origin(&["AWS_SKIP_SIGNATURE", "AWS_ACCESS_KEY_ID"], true), Origin::Nobody);
    }
}
