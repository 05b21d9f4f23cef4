//! Writing to the caches. A pack's later parts go first, then its part 0, then the records, so
//! whoever finds an object also finds what it names. Each part is encoded once for all caches.

use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use super::pack::{Encoder, Layout, PartId, TRANSFERS};
use super::remote::{LAST_SIGNER, Remote, usable};
use super::warnings::Cause;
use super::{CacheError, Caches, PublicKey, SigningKey, file_list, record};
use crate::digest::Key;
use crate::parallel;
use crate::report::{Reporter, Silent, Unit, message};
use crate::store::{Maker, Record, StepKind, Store, StoredTree};

/// What a push did at one cache.
#[derive(Clone, Debug)]
pub enum Pushed {
    Uploaded {
        bytes: u64,
    },
    /// The cache had it already.
    Present,
    /// It is not redistributable, and the cache is not private.
    HeldBack,
    /// Another machine made it, and no cache has a signed record to copy. Only its pack is there.
    Unsigned,
    Failed(CacheError),
}

/// One cache's share of a push.
struct Target<'a> {
    remote: &'a Remote,
    bytes: AtomicU64,
    /// Set once the push has been held back or has failed.
    stopped: OnceLock<Pushed>,
}

/// A record as its signer wrote it.
struct Original {
    key: Key,
    signer: PublicKey,
    bytes: Vec<u8>,
}

impl<'a> Target<'a> {
    fn new(remote: &'a Remote, record: &Record, signer: PublicKey) -> Self {
        let stopped = if !record.redistributable && !remote.config.private {
            Pushed::HeldBack.into()
        } else if record.maker != Maker::Cache && !remote.config.keys.contains(&signer) {
            Pushed::Failed(CacheError::UntrustedSigner { signer }).into()
        } else {
            OnceLock::new()
        };
        Self { remote, bytes: AtomicU64::new(0), stopped }
    }

    fn is_going(&self) -> bool {
        self.stopped.get().is_none()
    }

    fn fail(&self, error: CacheError) {
        self.stopped.set(Pushed::Failed(error)).ok();
    }

    /// Takes a step, unless the push has stopped. An error stops it.
    fn attempt<T>(&self, step: impl FnOnce() -> Result<T, CacheError>) -> Option<T> {
        let step = || self.remote.check_reachable().and_then(|()| step().inspect_err(|error| self.remote.note(error)));
        self.is_going().then(step)?.map_err(|error| self.fail(error)).ok()
    }

    fn put(&self, name: &str, source: &Path, bytes: u64) -> Result<(), CacheError> {
        self.remote.backend.put(name, source)?;
        self.bytes.fetch_add(bytes, Ordering::Relaxed);
        Ok(())
    }

    fn outcome(self) -> (String, Pushed) {
        let done = match self.bytes.into_inner() {
            0 => Pushed::Present,
            bytes => Pushed::Uploaded { bytes },
        };
        (self.remote.name.clone(), self.stopped.into_inner().unwrap_or(done))
    }
}

/// One result on its way to the caches.
pub(super) struct Pusher<'a> {
    pub caches: &'a Caches,
    pub store: &'a Store,
    pub keys: &'a [Key],
    pub record: &'a Record,
    pub tree: &'a StoredTree,
    pub signer: &'a SigningKey,
}

impl Pusher<'_> {
    pub fn push(&self) -> Vec<(String, Pushed)> {
        let Self { caches, store, keys, record, tree, signer } = *self;
        assert_eq!(record.tree, tree.id(), "a record is pushed with its own tree");
        let remotes = caches.remotes.iter().filter(|remote| remote.config.push);
        let targets: Vec<_> = remotes.map(|remote| Target::new(remote, record, signer.public())).collect();
        self.push_pack(&targets);
        parallel::map(&targets, targets.len(), |target| {
            if record.maker == Maker::Cache {
                return target.attempt(|| self.pass_on(target));
            }
            target.attempt(|| parallel::try_map(keys, keys.len(), |&key| self.push_record(target, key)))?;
            announce(target.remote, store, &signer.public());
            Some(())
        });
        targets.into_iter().map(Target::outcome).collect()
    }

    /// Gives a cache that lacks them the records of another machine's result, as they were signed.
    /// Only one who has signed the tree under one of its keys, or in a file list, signs it under the others.
    fn pass_on(&self, target: &Target) -> Result<(), CacheError> {
        let Self { store, keys, record, signer, .. } = *self;
        for trusted in &target.remote.config.keys {
            if let Some(old) = usable(target.remote.record(keys[0], trusted))?.flatten()
                && still_serves(target.remote, store, &old, record)?
            {
                return Ok(());
            }
        }
        let originals = self.originals();
        if originals.iter().any(|original| original.signer == signer.public())
            || (!record.redistributable && file_list::is_signed(self.caches, keys[0], record.tree, &signer.public()))
        {
            return keys.iter().try_for_each(|&key| self.push_record(target, key));
        }
        for Original { key, signer, bytes } in &originals {
            put_record(target, store, &record::name(*key, signer), bytes)?;
            announce(target.remote, store, signer);
        }
        if originals.iter().all(|original| original.key != keys[0]) {
            target.stopped.set(Pushed::Unsigned).ok();
        }
        Ok(())
    }

    /// The trusted records that the caches have for the tree under its keys.
    fn originals(&self) -> Vec<Original> {
        let Self { caches, keys, tree, .. } = *self;
        let signers =
            caches.readable().flat_map(|remote| remote.config.keys.iter().map(move |signer| (remote, *signer)));
        let questions: Vec<_> = signers.flat_map(|place| keys.iter().map(move |key| (place, *key))).collect();
        let answers = parallel::map(&questions, TRANSFERS, |&((remote, signer), key)| {
            let (record, bytes) = remote.or_miss(remote.signed_record(key, &signer))?;
            (record.tree == tree.id()).then_some(Original { key, signer, bytes })
        });
        answers.into_iter().flatten().collect()
    }

    fn push_record(&self, target: &Target, key: Key) -> Result<(), CacheError> {
        let Self { store, record: new, signer, .. } = *self;
        if let Some(old) = usable(target.remote.record(key, &signer.public()))?.flatten()
            && still_serves(target.remote, store, &old, new)?
        {
            return Ok(());
        }
        put_record(target, store, &record::name(key, &signer.public()), &record::sign(key, new, signer))
    }

    fn push_pack(&self, targets: &[Target]) {
        if targets.iter().any(Target::is_going)
            && let Err(error) = self.push_parts(targets)
        {
            targets.iter().for_each(|target| target.fail(error.clone()));
        }
        for target in targets.iter().filter(|target| target.is_going()) {
            target.remote.forget_damage(self.store, self.tree.id());
        }
    }

    /// An error here is this machine's; a cache's own stops only its target.
    fn push_parts(&self, targets: &[Target]) -> Result<(), CacheError> {
        let Self { caches, store, record, tree, .. } = *self;
        let layout = Layout::of(tree)?;
        let lacking = parallel::map(targets, targets.len(), |target| {
            target.attempt(|| target.remote.lacking_parts(store, tree.id(), layout.part_count())).unwrap_or_default()
        });
        let takers = |index: u32| {
            let lacks =
                |(target, parts): &(&Target, &Vec<u32>)| target.is_going() && parts.binary_search(&index).is_ok();
            targets.iter().zip(&lacking).filter(lacks).map(|(target, _)| target).collect::<Vec<_>>()
        };
        let wanted: Vec<_> = (0..layout.part_count()).filter(|&index| !takers(index).is_empty()).collect();
        if wanted.is_empty() {
            return Ok(());
        }

        let subject = if record.step == StepKind::Test { "the test of " } else { "" };
        // A compiler cache goes in many small trees, and its saver speaks for them all.
        let reporter: &dyn Reporter = if record.step == StepKind::CompilerCache { &Silent } else { &*caches.reporter };
        let progress = reporter.start("Pushing", &format!("{subject}{}", record.name), Unit::Bytes);
        progress.set_total(wanted.iter().map(|&index| layout.part_bytes(index)).sum());
        let encoder = Encoder::new(store, tree, &layout, &wanted, &caches.workers)?;
        let spool = store.scratch()?;
        let send = |&index: &u32| {
            let takers = takers(index);
            if takers.is_empty() {
                return Ok(());
            }
            let object = PartId { tree: tree.id(), index }.to_string();
            let path = spool.path().join(&object);
            let bytes = encoder.write(index, &path)?;
            parallel::map(&takers, takers.len(), |target| {
                let _upload = caches.uploads.acquire();
                target.attempt(|| target.put(&object, &path, bytes))
            });
            progress.advance(layout.part_bytes(index));
            fs_err::remove_file(path).map_err(CacheError::in_store)
        };
        let (head, later) = wanted.split_at(usize::from(wanted[0] == 0));
        parallel::try_map(later, TRANSFERS.max(caches.workers.width()), send)?;
        head.iter().try_for_each(send)
    }
}

fn put_record(target: &Target, store: &Store, name: &str, signed: &[u8]) -> Result<(), CacheError> {
    if signed.len() as u64 > record::MAX_BYTES {
        return Err(CacheError::TooLarge);
    }
    put_bytes(target.remote, store, name, signed)?;
    target.bytes.fetch_add(signed.len() as u64, Ordering::Relaxed);
    Ok(())
}

/// An older record stays, so that all runners go on getting the same build, unless a pack that
/// only it names is gone or damaged.
fn still_serves(remote: &Remote, store: &Store, old: &Record, new: &Record) -> Result<bool, CacheError> {
    if new.step == StepKind::CompilerCache {
        // It is no build, and the latest has the most in it.
        return Ok(old == new);
    }
    let is_ours = |tree| tree == new.tree || new.needs.values().any(|&need| need == tree);
    for &tree in [&old.tree].into_iter().chain(old.needs.values()) {
        if !is_ours(tree) && !remote.has_sound_pack(store, tree)? {
            return Ok(false);
        }
    }
    Ok(true)
}

pub(super) fn put_bytes(remote: &Remote, store: &Store, name: &str, bytes: &[u8]) -> Result<(), CacheError> {
    let spool = store.scratch()?;
    let path = spool.path().join(name);
    fs_err::write(&path, bytes).map_err(CacheError::in_store)?;
    remote.backend.put(name, &path)
}

/// Tells this user and later readers, once in a run, of a signer that they may not trust.
pub(super) fn announce(remote: &Remote, store: &Store, signer: &PublicKey) {
    if !remote.config.keys.contains(signer) {
        let predicate = message!("does not trust the key of the records that are copied to it")
            .hint(format!("its readers need \"{signer}\" among the cache's `keys`"));
        remote.warnings.tell(Cause::UntrustedPush, predicate);
    }
    if !remote.announced.swap(true, Ordering::Relaxed) && remote.last_signer() != Some(*signer) {
        // The result is saved without it.
        put_bytes(remote, store, LAST_SIGNER, format!("{signer}\n").as_bytes()).ok();
    }
}
