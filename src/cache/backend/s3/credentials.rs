//! Who forge is to S3: the keys in the environment, else the profile, else a role, else nobody.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use super::process::Process;
use super::profile::Profile;
use super::role::Role;
use super::signature::AccessKeys;
use super::web_identity::WebIdentity;
use crate::cache::CacheError;
use crate::environment::Environment;
use crate::net::Net;
use crate::report::message;

pub(super) enum Origin {
    Nobody,
    Keys(Arc<AccessKeys>),
    Process(Process),
    WebIdentity(WebIdentity),
    /// A container's role, which the environment names.
    Container(Role),
    /// The role of the EC2 instance, if this is one and has one.
    Instance(Role),
}

impl Origin {
    /// `at_aws` is false for a look-alike, to which an instance's role would mean nothing.
    pub fn of(env: &Environment, profile: &Profile, at_aws: bool) -> Result<Self, CacheError> {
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
        } else if let Some(role) = Role::of_container(env) {
            Self::Container(role)
        } else if at_aws && !is_true("AWS_EC2_METADATA_DISABLED") {
            Self::Instance(Role::of_instance(env))
        } else {
            Self::Nobody
        })
    }
}

/// The keys among some settings, which `get` finds by the names of their variables.
fn given_keys<'a>(get: impl Fn(&str) -> Option<&'a str>) -> Result<Option<Arc<AccessKeys>>, CacheError> {
    let names = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
    match names.map(|name| get(name).map(|value| value.trim().to_owned())) {
        [None, None, _] => Ok(None),
        [Some(id), Some(secret), token] => Ok(Some(Arc::new(AccessKeys { id, secret, token }))),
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
    /// Whether the instance gave keys when it was first asked.
    is_on_ec2: OnceLock<bool>,
}

impl Credentials {
    pub fn new(env: &Environment, profile: &Profile, at_aws: bool) -> Result<Self, CacheError> {
        let origin = Origin::of(env, profile, at_aws)?;
        let successor = WebIdentity::from_file(env).or_else(|| WebIdentity::from_github(env, at_aws));
        let successor = successor.filter(|_| matches!(origin, Origin::Keys(_)));
        Ok(Self {
            env: env.clone(),
            origin,
            successor,
            have_expired: AtomicBool::new(false),
            is_on_ec2: OnceLock::new(),
        })
    }

    /// Gives up the keys that were given, and says whether a role takes their place.
    pub fn replace_expired(&self) -> bool {
        self.have_expired.store(true, Ordering::Relaxed);
        self.successor.is_some()
    }

    /// The keys to sign the next request with, or `None` to send it unsigned.
    pub fn current(&self, net: &Net, region: &str) -> Result<Option<Arc<AccessKeys>>, CacheError> {
        let keys = match &self.origin {
            Origin::Nobody => return Ok(None),
            Origin::Keys(keys) => match &self.successor {
                Some(role) if self.have_expired.load(Ordering::Relaxed) => role.keys(net, region)?,
                _ => keys.clone(),
            },
            Origin::Process(process) => process.keys(&self.env)?,
            Origin::WebIdentity(role) => role.keys(net, region)?,
            Origin::Container(role) => role.keys(net)?,
            Origin::Instance(role) if *self.is_on_ec2.get_or_init(|| role.keys(net).is_ok()) => role.keys(net)?,
            Origin::Instance(_) => return Ok(None),
        };
        let fits_a_header = |text: &String| text.bytes().all(|byte| byte.is_ascii_graphic());
        if !fits_a_header(&keys.id) || !keys.token.iter().all(fits_a_header) {
            return Err(CacheError::Unreachable(
                message!("the AWS key id or session token holds a character that none can")
                    .hint("check AWS_ACCESS_KEY_ID and AWS_SESSION_TOKEN"),
            ));
        }
        Ok(Some(keys))
    }
}
