//! A cache's packs: downloading a part, judging whether one is whole, and remembering damage.

use std::io::{Read, Seek, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Remote, usable};
use crate::cache::CacheError;
use crate::cache::backend::Body;
use crate::cache::pack::{HEADER_BYTES, PartId, PartReader, TRANSFERS};
use crate::digest::{Fields, Key, TreeId};
use crate::parallel;
use crate::store::{Store, naming};

/// A part up to this long comes whole with a push's question about it.
const PEEK_BYTES: u64 = 64 << 10;

/// A longer download waits on the store's disk for its turn to be decoded.
const SPOOL_MEMORY_BYTES: usize = 128 << 10;

/// How closely a part is looked at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::cache) enum Scrutiny {
    /// Its header and its length.
    Header,
    /// Also its hashes, where that is cheap: for a small part, or in a directory.
    Hashes,
}

impl Remote {
    /// A part, from this machine's memory or disks.
    pub(in crate::cache) fn download(
        &self,
        id: PartId,
        spool: &Path,
        abandoned: &AtomicBool,
    ) -> Result<Option<Body<'_>>, CacheError> {
        let Some(body) = self.timed(|| self.backend.get(&id.to_string()))? else { return Ok(None) };
        if self.is_directory() {
            return Ok(Some(body));
        }
        let mut body = body.take(PartId::MAX_BYTES);
        let mut copy = tempfile::spooled_tempfile_in(SPOOL_MEMORY_BYTES, spool);
        let in_spool = |error: std::io::Error| CacheError::in_store(naming(spool, "write in", error));
        let mut buffer = vec![0; SPOOL_MEMORY_BYTES];
        while !abandoned.load(Ordering::Relaxed) {
            match body.read(&mut buffer).map_err(CacheError::unreachable)? {
                0 => break,
                count => copy.write_all(&buffer[..count]).map_err(in_spool)?,
            }
        }
        copy.rewind().map_err(in_spool)?;
        Ok(Some(Box::new(copy)))
    }

    /// How many parts this part says that its pack has, or `None` if it is absent.
    fn inspect(&self, id: PartId, scrutiny: Scrutiny) -> Result<Option<u32>, CacheError> {
        let check = |input: &mut dyn Read| {
            let part = PartReader::new(input, id)?;
            let parts = part.parts;
            part.check().map(|()| parts)
        };
        if scrutiny == Scrutiny::Hashes && self.is_directory() {
            return self.backend.get(&id.to_string())?.map(|mut body| check(&mut body)).transpose();
        }
        let count = if scrutiny == Scrutiny::Hashes { PEEK_BYTES } else { HEADER_BYTES };
        let peek = self.ask(&id.to_string(), move |backend, name| backend.peek(name, count))?;
        let Some(peek) = peek else { return Ok(None) };
        if peek.size <= count {
            return check(&mut &peek.start[..]).map(Some);
        }
        let part = PartReader::new(&peek.start[..], id)?;
        if part.length == peek.size { Ok(Some(part.parts)) } else { Err(id.damaged("its length is wrong")) }
    }

    fn require_part(&self, id: PartId, parts: u32, scrutiny: Scrutiny) -> Result<(), CacheError> {
        match self.inspect(id, scrutiny)? {
            Some(found) if found == parts => Ok(()),
            Some(_) => Err(id.damaged("it miscounts the pack's parts")),
            None => Err(CacheError::Evicted(id.to_string())),
        }
    }

    /// `None` if the pack is absent; an error if only some of it is here.
    pub(in crate::cache) fn find_pack(&self, tree: TreeId, scrutiny: Scrutiny) -> Result<Option<()>, CacheError> {
        let Some(parts) = self.inspect(PartId { tree, index: 0 }, scrutiny)? else { return Ok(None) };
        let later: Vec<_> = (1..parts).map(|index| PartId { tree, index }).collect();
        parallel::try_map(&later, 2 * TRANSFERS, |&id| self.require_part(id, parts, scrutiny)).map(|_| Some(()))
    }

    /// Whether a pack is whole, as far as a push can tell cheaply.
    pub(in crate::cache) fn has_sound_pack(&self, store: &Store, tree: TreeId) -> Result<bool, CacheError> {
        Ok(!self.was_damaged(store, tree) && usable(self.find_pack(tree, Scrutiny::Hashes))?.flatten().is_some())
    }

    /// The parts that a push has to write.
    pub(in crate::cache) fn lacking_parts(
        &self,
        store: &Store,
        tree: TreeId,
        parts: u32,
    ) -> Result<Vec<u32>, CacheError> {
        let all: Vec<_> = (0..parts).collect();
        if self.was_damaged(store, tree) {
            return Ok(all);
        }
        let lacks = |&index: &u32| {
            let found = usable(self.require_part(PartId { tree, index }, parts, Scrutiny::Hashes))?;
            Ok(found.is_none().then_some(index))
        };
        parallel::try_map(&all, 2 * TRANSFERS, lacks).map(|lacking| lacking.into_iter().flatten().collect())
    }

    fn damage_memo(&self, tree: TreeId) -> Key {
        Fields::default().with("cache", &self.name).with("tree", tree).key("damaged pack")
    }

    fn was_damaged(&self, store: &Store, tree: TreeId) -> bool {
        self.damaged.lock().contains(&tree) || store.memo(self.damage_memo(tree)).is_some_and(|memo| !memo.is_empty())
    }

    /// Has the next push from this process or this store write the whole pack again.
    pub(in crate::cache) fn remember_damage(&self, store: &Store, tree: TreeId) {
        self.damaged.lock().insert(tree);
        // Without the memo, the next run to restore the pack sees the damage for itself.
        store.set_memo(self.damage_memo(tree), b"damaged").ok();
    }

    pub(in crate::cache) fn forget_damage(&self, store: &Store, tree: TreeId) {
        if self.was_damaged(store, tree) {
            self.damaged.lock().remove(&tree);
            store.set_memo(self.damage_memo(tree), b"").ok();
        }
    }
}
