//! The caches and keys that variables and `forge.toml` name.

use std::sync::Arc;

use super::Context;
use crate::cache::{CacheConfig, CacheUrl, PublicKey, SigningKey};
use crate::cli::Result;
use crate::engine::Services;
use crate::publish::{Publisher, Resumed};
use crate::report::{Failure, Message, message};

impl Context {
    pub fn publisher(&self, services: &Arc<Services>, resumed: Resumed) -> Result<Publisher> {
        Ok(Publisher::new(services.clone(), self.signer()?, resumed))
    }

    /// The key to push with, once there is somewhere to push to.
    fn signer(&self) -> Result<SigningKey> {
        if !self.caches()?.iter().any(|cache| cache.push) {
            return Err(message!("there is no cache to push to")
                .hint("add a [[cache]] to forge.toml, or set FORGE_CACHE")
                .into());
        }
        let missing = message!("pushing takes a signing key")
            .hint("set FORGE_SIGNING_KEY to the secret that `forge key new` prints");
        parse("FORGE_SIGNING_KEY", self.env.get("FORGE_SIGNING_KEY").ok_or(missing)?)
    }

    /// Those of `FORGE_CACHE`, then those of `forge.toml`.
    pub fn caches(&self) -> Result<Vec<CacheConfig>> {
        let list = |name| self.env.get(name).unwrap_or_default();
        let keys = list("FORGE_CACHE_KEYS").split(',').flat_map(str::split_whitespace);
        let keys = keys.map(|key| parse("FORGE_CACHE_KEYS", key));
        let keys = keys.collect::<Result<Vec<PublicKey>>>()?;
        let private = self
            .env
            .get("FORGE_CACHE_PRIVATE")
            .is_some_and(|flag| ["1", "true", "yes", "on"].contains(&&*flag.trim().to_lowercase()));
        let mut caches = Vec::new();
        for url in CacheUrl::split_list(list("FORGE_CACHE")) {
            let mut cache = CacheConfig::new(parse("FORGE_CACHE", &url)?, Vec::new()).relative_to(&self.directory);
            if let Some(known) = self.project.config.caches.iter().find(|known| known.url == cache.url) {
                cache = CacheConfig { url: cache.url.with_login_of(&known.url), ..known.clone() };
            }
            cache.private |= private;
            caches.push(cache);
        }
        caches.extend(self.project.config.caches.iter().cloned());
        // Whoever holds the secret trusts it, unless told whom to trust.
        let own = self
            .env
            .get("FORGE_SIGNING_KEY")
            .and_then(|secret| secret.parse::<SigningKey>().ok())
            .map(|key| key.public());
        for cache in &mut caches {
            cache.keys.extend(keys.iter().filter(|key| !cache.keys.contains(key)).cloned().collect::<Vec<_>>());
            cache.keys.extend(own.filter(|_| cache.keys.is_empty()));
        }
        Ok(caches)
    }
}

fn parse<T: std::str::FromStr<Err: Failure>>(variable: &str, text: &str) -> Result<T> {
    Ok(text.parse().map_err(|error| Message::of(&error).after(format!("{variable} is not usable: ")))?)
}
