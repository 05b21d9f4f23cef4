//! How long forge waits for a server, as the caller's environment says.

use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;

use super::NetError;
use crate::environment::Environment;

const STALL_SECONDS: u16 = 60;
const PATIENCE_SECONDS: u16 = if cfg!(test) { 1 } else { 60 };

#[derive(Clone, Copy)]
pub struct Limits {
    /// How long a server may stay silent.
    pub stall: Duration,
    /// How long a request is tried again.
    pub patience: Duration,
    /// How often it is tried again, in place of how long.
    pub retries: Option<u16>,
    /// In bytes a second.
    pub min_speed: u64,
}

impl Limits {
    pub(super) fn new(env: &Environment, usual_min_speed: u64) -> Result<Self, NetError> {
        let number = |name| setting::<u16>(env, name, "a whole number up to 65535");
        let speed = setting::<ByteSize>(env, "FORGE_HTTP_MIN_SPEED", "a size, such as 8KiB")?;
        Ok(Self {
            stall: Duration::from_secs(number("FORGE_HTTP_TIMEOUT")?.unwrap_or(STALL_SECONDS).max(1).into()),
            patience: Duration::from_secs(number("FORGE_HTTP_PATIENCE")?.unwrap_or(PATIENCE_SECONDS).into()),
            retries: number("FORGE_HTTP_RETRIES")?,
            min_speed: speed.map_or(usual_min_speed, |speed| speed.as_u64()),
        })
    }
}

fn setting<T: FromStr>(env: &Environment, name: &str, expected: &str) -> Result<Option<T>, NetError> {
    let refuse = |text| NetError::Setting {
        name: name.to_owned(),
        why: format!("`{text}` is not {expected}"),
        hint: "correct it or unset it",
    };
    env.get(name).map(|text| text.trim().parse().map_err(|_| refuse(text))).transpose()
}
