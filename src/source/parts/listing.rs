//! The members of a part that was read and not kept, as a memo. With it, another cut of the same
//! image reads only the layers that it takes files from.

use serde::{Deserialize, Serialize};

use crate::archive::{Member, MemberKind};
use crate::digest::{Fields, FileId, Key};
use crate::store::{Store, StoreError};
use crate::tree::{Entry, File, Mode, TreePath};

#[derive(Serialize, Deserialize)]
enum Line {
    Directory,
    /// Its hash, its size, and whether it is executable.
    File(FileId, u64, bool),
    Symlink(String),
    HardLink(TreePath),
}

fn key_of(download: Key) -> Key {
    Fields::default().with("download", download).with("format", 1).key("members")
}

pub(super) fn remember(store: &Store, download: Key, members: &[Member]) -> Result<(), StoreError> {
    let line = |kind: &MemberKind| match kind {
        MemberKind::Entry(Entry::Directory) => Line::Directory,
        MemberKind::Entry(Entry::File(file)) => Line::File(file.id, file.size, file.mode == Mode::Executable),
        MemberKind::Entry(Entry::Symlink(target)) => Line::Symlink(target.clone()),
        MemberKind::HardLink(target) => Line::HardLink(target.clone()),
    };
    let lines = Vec::from_iter(members.iter().map(|member| (&member.path, line(&member.kind))));
    let packed = zstd::bulk::compress(&serde_json::to_vec(&lines).expect("lines are plain data"), 1)?;
    // A listing decides what a cut holds, so a damaged one must not pass.
    store.set_memo(key_of(download), &[&blake3::hash(&packed).as_bytes()[..], &packed].concat())
}

pub(super) fn recall(store: &Store, download: Key) -> Option<Vec<Member>> {
    let memo = store.memo(key_of(download))?;
    let (_, packed) = memo.split_first_chunk().filter(|(hash, packed)| blake3::hash(packed).as_bytes() == *hash)?;
    let lines: Vec<(TreePath, Line)> = serde_json::from_slice(&zstd::decode_all(packed).ok()?).ok()?;
    let kind = |line| match line {
        Line::Directory => MemberKind::Entry(Entry::Directory),
        Line::File(id, size, is_executable) => {
            let mode = if is_executable { Mode::Executable } else { Mode::Plain };
            MemberKind::Entry(Entry::File(File { id, size, mode, mention: None }))
        }
        Line::Symlink(target) => MemberKind::Entry(Entry::Symlink(target)),
        Line::HardLink(target) => MemberKind::HardLink(target),
    };
    Some(lines.into_iter().map(|(path, line)| Member { path, kind: kind(line) }).collect())
}
