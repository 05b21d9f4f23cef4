//! What can go wrong with a cache. Whoever shows an error names the cache.

use std::io;
use std::sync::Arc;

use super::PublicKey;
use crate::report::{Failure, Message, errors};
use crate::store::StoreError;

errors!(
    #[derive(Clone, Debug, thiserror::Error)]
    pub enum CacheError {
        /// It did not answer, or went on failing or throttling through every retry.
        #[error("{0}")]
        Unreachable(Message),
        /// It would not serve one request, and may serve others.
        #[error("{0}")]
        Refused(Message),
        #[error("it is not a directory, and forge is offline")]
        #[hint("run the command without --offline")]
        Offline,
        #[error("`{0}` is gone")]
        #[hint("a push from a machine that has the result repairs the entry")]
        Evicted(String),
        #[error("`{object}` is damaged: {why}")]
        #[hint("a push from a machine that has the result repairs the entry")]
        Damaged { object: String, why: &'static str },
        #[error("`{object}` has format {format}, which is newer than this forge reads")]
        #[hint("upgrade forge")]
        Newer { object: String, format: u32 },
        #[error("it does not trust the signing key, so nobody would use what is pushed")]
        #[hint("check FORGE_SIGNING_KEY, or add \"{signer}\" to the cache's `keys` or to FORGE_CACHE_KEYS")]
        UntrustedSigner { signer: PublicKey },
        #[error("it is past the limits of a cache entry: 2 TiB of files, a manifest of 96 MiB and a record of 4 MiB")]
        #[hint("split the recipe, or leave files out with `exclude`")]
        TooLarge,
        #[error("a web server cannot be pruned, as it lists nothing")]
        #[hint("use the server's own retention rules; deleting any object is safe")]
        NotPrunable,
        /// It will not delete one object, and may delete others.
        #[error("{0}")]
        Undeletable(Message),
        #[error("it is not one of the project's caches")]
        #[hint("name it in forge.toml or FORGE_CACHE")]
        NotConfigured,
        /// This machine's store is at fault, and not the cache.
        #[error(transparent)]
        Store(Arc<StoreError>),
    }
);

impl CacheError {
    pub(super) fn damaged(object: &str, why: &'static str) -> Self {
        Self::Damaged { object: object.to_owned(), why }
    }

    pub(super) fn unreachable(error: impl Failure) -> Self {
        Self::Unreachable(Message::of(&error))
    }

    pub(super) fn refused(error: impl Failure) -> Self {
        Self::Refused(Message::of(&error))
    }

    /// For a file in the store, temporary or not.
    pub(super) fn in_store(error: io::Error) -> Self {
        StoreError::Io(error).into()
    }

    /// Whether the object is of no use, so that a push should replace it.
    pub(super) fn calls_for_repair(&self) -> bool {
        matches!(self, Self::Evicted(_) | Self::Damaged { .. } | Self::Newer { .. })
    }
}

impl From<StoreError> for CacheError {
    fn from(error: StoreError) -> Self {
        Self::Store(Arc::new(error))
    }
}

errors!(
    /// A cache's URL or a key that cannot be read. No message repeats what may be a secret.
    #[derive(Debug, thiserror::Error)]
    pub enum ConfigError {
        #[error("the cache's URL is not valid: {0}")]
        #[hint("give a path, or a URL such as https://host/path, s3://bucket/prefix or oci://host/repository")]
        Url(String),
        #[error("a public key is `ed25519:` and 44 characters of base64")]
        #[hint("`forge key new` makes one")]
        PublicKey,
        #[error("a signing key is `ed25519-secret:` and 44 characters of base64")]
        #[hint("`forge key new` makes one")]
        SigningKey,
        #[error("this is a signing key, where its public key belongs")]
        #[hint("if others have seen it, make a new one")]
        SecretAsPublic,
        #[error("this is a public key, which cannot sign")]
        #[hint("use the secret that `forge key new` printed with it")]
        PublicAsSecret,
    }
);
