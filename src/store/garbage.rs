//! What a collection removes, and the account of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::claims::Tag;
use super::sweep::{InUse, sweep};
use super::{KEPT, Retention, Store, StoreError, survey};

/// In the order in which they are removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Trash,
    Root,
    Record,
    Build,
    CompilerCache,
    Log,
    History,
    Memo,
    Checkout,
    Manifest,
    File,
    Lock,
}

/// What the store's bytes are told apart by, for its user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Part {
    Results,
    Builds,
    /// The build directories that `--source` keeps.
    Checkouts,
    CompilerCaches,
    Logs,
    Other,
}

impl Kind {
    fn part(self) -> Part {
        match self {
            Self::Record | Self::Checkout | Self::Manifest | Self::File => Part::Results,
            Self::Build => Part::Builds,
            Self::CompilerCache => Part::CompilerCaches,
            Self::Log => Part::Logs,
            Self::Trash | Self::Root | Self::History | Self::Memo | Self::Lock => Part::Other,
        }
    }
}

/// An entry of one of the store's directories.
pub(super) struct Item {
    pub kind: Kind,
    pub part: Part,
    pub path: PathBuf,
    pub bytes: u64,
    pub modified: SystemTime,
    tag: Option<Tag>,
    /// For a record: its name, and its tree's tag.
    pub result: Option<(String, Tag)>,
}

impl Item {
    /// `None` if it is gone. The caller measures a directory.
    pub fn of(kind: Kind, name: &str, path: PathBuf) -> Option<Self> {
        let metadata = std::fs::symlink_metadata(&path).ok()?;
        let bytes = if metadata.is_dir() { 0 } else { metadata.len() };
        let part = if kind == Kind::Build && path.join(KEPT).is_dir() { Part::Checkouts } else { kind.part() };
        Some(Self {
            kind,
            part,
            path,
            bytes,
            modified: metadata.modified().ok()?,
            tag: Tag::in_name(name),
            result: None,
        })
    }

    pub fn name(&self) -> std::borrow::Cow<'_, str> {
        self.path.file_name().unwrap_or_default().to_string_lossy()
    }

    pub fn idle_time(&self) -> Duration {
        self.modified.elapsed().unwrap_or_default()
    }

    /// A claim to any of them spares it.
    pub fn tags(&self) -> impl Iterator<Item = Tag> {
        self.tag.into_iter().chain(self.result.as_ref().map(|(_, tree)| *tree))
    }

    /// Whether it has been neither used nor written anew since it was found. A stored file's mtime cannot tell.
    pub fn is_unchanged(&self) -> bool {
        let modified = |path: &Path| std::fs::symlink_metadata(path).and_then(|metadata| metadata.modified());
        self.kind == Kind::File || modified(&self.path).is_ok_and(|modified| modified == self.modified)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Freed {
    /// The names of the results and downloads.
    pub results: Vec<String>,
    pub failed_builds: usize,
    pub kept_builds: usize,
    pub compiler_caches: usize,
    pub files: usize,
    pub bytes: u64,
    pub kept_bytes: u64,
    /// Both what is freed and what is kept.
    pub parts: BTreeMap<Part, u64>,
}

impl Freed {
    pub(super) fn keep(&mut self, part: Part, bytes: u64) {
        self.kept_bytes += bytes;
        *self.parts.entry(part).or_default() += bytes;
    }

    fn with<'a>(mut self, items: impl Iterator<Item = (&'a Item, bool)>) -> Self {
        for (item, is_removed) in items {
            if !is_removed {
                self.keep(item.part, item.bytes);
                continue;
            }
            self.bytes += item.bytes;
            *self.parts.entry(item.part).or_default() += item.bytes;
            self.results.extend(item.result.as_ref().map(|(name, _)| name.clone()));
            self.failed_builds += usize::from(item.part == Part::Builds);
            self.kept_builds += usize::from(item.part == Part::Checkouts);
            self.compiler_caches += usize::from(item.kind == Kind::CompilerCache);
            self.files += usize::from(item.kind == Kind::File);
        }
        self.results.sort();
        self.results.dedup();
        self
    }
}

/// What was not in use when the store was looked through. Finding it holds nobody up.
pub struct Garbage<'a> {
    pub(super) store: &'a Store,
    /// Sorted by kind.
    pub(super) items: Vec<Item>,
    pub(super) kept: Freed,
    pub(super) in_use: InUse,
}

impl<'a> Garbage<'a> {
    pub fn find(store: &'a Store, retention: Retention) -> Result<Self, StoreError> {
        survey::find(store, retention)
    }

    /// What [`Garbage::remove`] would free.
    pub fn summary(self) -> Freed {
        self.kept.with(self.items.iter().map(|item| (item, true)))
    }

    /// Spares what has come into use meanwhile. It calls `on_wait` if it has to wait for an import.
    pub fn remove(self, on_wait: impl FnOnce()) -> Result<Freed, StoreError> {
        let mut on_wait = Some(on_wait);
        let mut once = || on_wait.take().into_iter().for_each(|on_wait| on_wait());
        let removed = sweep(self.store, &self.items, self.in_use, &mut once)?;
        Ok(self.kept.with(self.items.iter().zip(removed)))
    }
}
