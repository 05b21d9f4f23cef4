//! How `gc` and the processes that use the store keep out of each other's way, with no lock between them.
//!
//! A process *claims* a thing, in `tmp/PROCESS/claims`, and then reads what `gc` has announced. `gc`
//! *announces* a batch, in `locks/batch`, then reads the claims, and removes what is not claimed. Each
//! writes before it reads, so at least one sees the other: either `gc` spares the thing, or the process
//! waits for the batch to end, and only then looks whether the thing is there.
//!
//! The first release knows nothing of this. Its `gc` takes the collection lock alone, so imports still
//! share that lock. While one of its processes is in the store, each batch takes the lock alone too.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::layout::Layout;
use super::lock::{CollectionPaused, Lock};
use super::{disk, presence};

/// In a process's directory.
pub(super) const CLAIMS: &str = "claims";
/// A build's directory on Windows is named by no more of its key.
const TAG_DIGITS: usize = 12;
/// Waiting on a lock instead would miss the moment between two batches.
const POLL: Duration = Duration::from_millis(2);

/// The start of the hash that names a file, a tree or a key. Two things that share one are only
/// spared together. Its size divides a disk block, so a full disk never leaves half of one in a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Tag([u8; 8]);

impl Tag {
    pub fn of(hash: &[u8; 32]) -> Self {
        Self(std::array::from_fn(|index| if index < TAG_DIGITS / 2 { hash[index] } else { 0 }))
    }

    /// Of an entry in one of the store's directories, if it is named by a hash.
    pub fn in_name(name: &str) -> Option<Self> {
        let digits: Vec<_> = name.bytes().filter(|byte| *byte != b'/').take(TAG_DIGITS).collect();
        let mut tag = [0; 8];
        hex::decode_to_slice(digits, &mut tag[..TAG_DIGITS / 2]).ok().map(|()| Self(tag))
    }

    pub fn all_in(list: &[u8]) -> impl Iterator<Item = Self> {
        list.as_chunks().0.iter().copied().map(Self)
    }

    fn list(tags: &[Self]) -> Vec<u8> {
        tags.iter().flat_map(|tag| tag.0).collect()
    }
}

/// One process's claims, which last as long as it does.
pub(super) struct Claims {
    list: fs_err::File,
    batch: fs_err::File,
    batch_lock: PathBuf,
}

impl Claims {
    pub fn begin(layout: &Layout, directory: &Path) -> io::Result<Self> {
        let open = |path| fs_err::OpenOptions::new().create(true).append(true).read(true).open(path);
        Ok(Self { list: open(directory.join(CLAIMS))?, batch: open(layout.batch())?, batch_lock: layout.batch_lock() })
    }

    /// After this, `gc` removes none of them. Whether they exist is to be checked afterwards.
    pub fn add(&self, tags: &[Tag]) -> io::Result<()> {
        (&self.list).write_all(&Tag::list(tags))?;
        // With the lock free, the announcement is of a `gc` that was killed.
        while self.is_announced(tags)? && Lock::try_shared(&self.batch_lock)?.is_none() {
            std::thread::sleep(POLL);
        }
        Ok(())
    }

    fn is_announced(&self, tags: &[Tag]) -> io::Result<bool> {
        if self.batch.metadata()?.len() == 0 {
            return Ok(false);
        }
        let batch = fs_err::read(self.batch.path())?;
        Ok(match tags {
            [tag] => Tag::all_in(&batch).any(|announced| announced == *tag),
            _ => !HashSet::<_>::from_iter(Tag::all_in(&batch)).is_disjoint(&tags.iter().copied().collect()),
        })
    }
}

/// While this exists, nobody begins to use what it was begun with, so what is not yet claimed may go.
pub(super) struct Batch {
    _announcement: Option<Announcement>,
    exclusion: Exclusion,
}

/// What keeps away the processes that read no announcement.
#[expect(dead_code, reason = "the locks are held for their drop")]
enum Exclusion {
    /// The first release is not in the store, and cannot enter.
    FirstRelease(CollectionPaused, Lock),
    /// Nobody imports, or begins to use a tree.
    Imports(Lock),
}

impl Batch {
    /// It waits for imports, and calls `on_wait`, only beside the first release or on a full disk.
    pub fn begin(layout: &Layout, tags: &[Tag], on_wait: &mut dyn FnMut()) -> io::Result<Self> {
        loop {
            let (paused, no_entry) = (CollectionPaused::begin(layout)?, Lock::shared(&layout.entry_lock())?);
            if !presence::has_first_release(layout)?
                && let Some(announcement) = disk::if_room(Announcement::make(layout, tags))?
            {
                let exclusion = Exclusion::FirstRelease(paused, no_entry);
                return Ok(Self { _announcement: Some(announcement), exclusion });
            }
            drop((paused, no_entry));
            if let Some(alone) = Lock::try_exclusive(&layout.collection_lock())? {
                let announcement = disk::if_room(Announcement::make(layout, tags))?;
                return Ok(Self { _announcement: announcement, exclusion: Exclusion::Imports(alone) });
            }
            on_wait();
            std::thread::sleep(10 * POLL);
        }
    }

    /// Otherwise a process may hold a key's lock, or take one meanwhile, without a claim.
    pub fn sees_every_claim(&self) -> bool {
        matches!(self.exclusion, Exclusion::FirstRelease(..))
    }
}

struct Announcement {
    batch: fs_err::File,
    _one_at_a_time: Lock,
}

impl Announcement {
    fn make(layout: &Layout, tags: &[Tag]) -> io::Result<Self> {
        let lock = Lock::exclusive(&layout.batch_lock(), || ())?;
        // In place, since every process has it open. One that reads half of it has made its claim already.
        let mut announcement = Self { batch: fs_err::File::create(layout.batch())?, _one_at_a_time: lock };
        announcement.batch.write_all(&Tag::list(tags))?;
        Ok(announcement)
    }
}

impl Drop for Announcement {
    fn drop(&mut self) {
        self.batch.set_len(0).ok();
    }
}
