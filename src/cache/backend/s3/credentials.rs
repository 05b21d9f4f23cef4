//! Who forge is to S3: the keys in the environment, else the profile, else a role, else nobody.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use object_store::RetryConfig;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsCredential, AwsCredentialProvider};
use tokio::runtime::Runtime;

use super::process::Process;
use super::profile::Profile;
use super::web_identity::WebIdentity;
use crate::cache::CacheError;
use crate::environment::Environment;
use crate::net::Net;
use crate::report::{causes, message};

/// The variables that describe a container's or an instance's role, and the setting that each is to `object_store`.
const ROLE_SETTINGS: [(&str, AmazonS3ConfigKey); 4] = [
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", AmazonS3ConfigKey::ContainerCredentialsRelativeUri),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", AmazonS3ConfigKey::ContainerCredentialsFullUri),
    ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", AmazonS3ConfigKey::ContainerAuthorizationTokenFile),
    ("AWS_EC2_METADATA_SERVICE_ENDPOINT", AmazonS3ConfigKey::MetadataEndpoint),
];

pub(super) enum Origin {
    Nobody,
    Keys(Arc<AwsCredential>),
    Process(Process),
    WebIdentity(WebIdentity),
    /// A container's role, which the environment names.
    Container,
    /// The role of the EC2 instance, if this is one and has one.
    Instance,
}

impl Origin {
    /// `at_aws` is false for a look-alike, to which an instance's role would mean nothing.
    pub fn of(env: &Environment, profile: &Profile, at_aws: bool) -> Result<Self, CacheError> {
        let has = |name| env.get(name).is_some();
        let is_true = |name| env.get(name).is_some_and(|value| value.trim().eq_ignore_ascii_case("true"));
        Ok(if is_true("AWS_SKIP_SIGNATURE") {
            Self::Nobody
        } else if let Some(keys) = given_keys(|name| env.get(name))? {
            Self::Keys(keys)
        } else if let Some(role) = WebIdentity::from_file(env) {
            Self::WebIdentity(role)
        } else if let Some(process) = Process::delegated(profile) {
            Self::Process(process)
        } else if let Some(keys) = given_keys(|name| profile.get(&name.to_lowercase()))? {
            Self::Keys(keys)
        } else if let Some(process) = Process::named_by(profile) {
            Self::Process(process)
        } else if let Some(role) = WebIdentity::from_github(env, at_aws) {
            Self::WebIdentity(role)
        } else if has("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")
            || (has("AWS_CONTAINER_CREDENTIALS_FULL_URI") && has("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"))
        {
            Self::Container
        } else if at_aws && !is_true("AWS_EC2_METADATA_DISABLED") {
            Self::Instance
        } else {
            Self::Nobody
        })
    }
}

/// The keys among some settings, which `get` finds by the names of their variables.
fn given_keys<'a>(get: impl Fn(&str) -> Option<&'a str>) -> Result<Option<Arc<AwsCredential>>, CacheError> {
    let names = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
    match names.map(|name| get(name).map(|value| value.trim().to_owned())) {
        [None, None, _] => Ok(None),
        [Some(key_id), Some(secret_key), token] => Ok(Some(Arc::new(AwsCredential { key_id, secret_key, token }))),
        [key_id, ..] => Err(CacheError::Unreachable(
            message!("{} is not set", if key_id.is_none() { names[0] } else { names[1] }).hint(
                "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither, in the environment or the profile",
            ),
        )),
    }
}

pub(super) struct Credentials {
    env: Environment,
    origin: Origin,
    /// What takes over from keys that were given, once S3 has said that they have expired.
    successor: Option<WebIdentity>,
    have_expired: AtomicBool,
    role: OnceLock<Result<Role, CacheError>>,
}

/// Keeps a role's keys, and renews them before they expire.
struct Role {
    provider: AwsCredentialProvider,
    runtime: Runtime,
}

impl Credentials {
    pub fn new(env: &Environment, profile: &Profile, at_aws: bool) -> Result<Self, CacheError> {
        let origin = Origin::of(env, profile, at_aws)?;
        let successor = WebIdentity::from_file(env).or_else(|| WebIdentity::from_github(env, at_aws));
        let successor = successor.filter(|_| matches!(origin, Origin::Keys(_)));
        Ok(Self { env: env.clone(), origin, successor, have_expired: AtomicBool::new(false), role: OnceLock::new() })
    }

    /// Gives up the keys that were given, and says whether a role takes their place.
    pub fn replace_expired(&self) -> bool {
        self.have_expired.store(true, Ordering::Relaxed);
        self.successor.is_some()
    }

    /// The keys to sign the next request with, or `None` to send it unsigned.
    pub fn current(&self, net: &Net, region: &str) -> Result<Option<Arc<AwsCredential>>, CacheError> {
        let role = |retries| self.role.get_or_init(|| Role::assume(&self.env, region, retries)).as_ref();
        let keys = match &self.origin {
            Origin::Nobody => return Ok(None),
            Origin::Keys(keys) => match &self.successor {
                Some(role) if self.have_expired.load(Ordering::Relaxed) => role.keys(net, region)?,
                _ => keys.clone(),
            },
            Origin::Process(process) => process.keys(&self.env)?,
            Origin::WebIdentity(role) => role.keys(net, region)?,
            Origin::Container => role(4).map_err(Clone::clone)?.keys()?,
            // Off EC2 nothing answers for the instance, and each attempt costs a second.
            Origin::Instance => match role(1) {
                Ok(role) => role.keys()?,
                Err(_) => return Ok(None),
            },
        };
        let fits_a_header = |text: &String| text.bytes().all(|byte| byte.is_ascii_graphic());
        if !fits_a_header(&keys.key_id) || !keys.token.iter().all(fits_a_header) {
            return Err(CacheError::Unreachable(
                message!("the AWS key id or session token holds a character that none can")
                    .hint("check AWS_ACCESS_KEY_ID and AWS_SESSION_TOKEN"),
            ));
        }
        Ok(Some(keys))
    }
}

impl Role {
    fn assume(env: &Environment, region: &str, max_retries: usize) -> Result<Self, CacheError> {
        crate::net::install_tls();
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name("unused")
            .with_region(region)
            .with_retry(RetryConfig { max_retries, ..Default::default() });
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

/// Gives only the innermost cause: the outer ones quote the request.
fn no_role(error: object_store::Error) -> CacheError {
    let cause = causes(&error).pop().unwrap_or_default();
    let cause = cause.split('?').next().unwrap_or_default();
    CacheError::Unreachable(
        message!("the AWS role gave no keys: {cause}")
            .hint("check the role's trust policy and the AWS_ variables that name it"),
    )
}
