//! The pins of one run: looked up, added, and merged back into the file.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use parking_lot::Mutex;

use super::{BUILDER, ImportedPins, Lockfile};
use crate::digest::Fields;
use crate::document::Diagnostic;
use crate::platform::Platform;
use crate::report::errors;
use crate::source::{Fetcher, Origin, Pin, SourceError};
use crate::store::{Lock, hand_over};

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum LockfileError {
        #[error(transparent)]
        Invalid(#[from] Diagnostic),
        #[error("{} has no pin for {what}, and --locked forbids adding one", path.display())]
        #[hint("run `forge lock` and commit the file")]
        Unpinned { path: PathBuf, what: String },
        #[error("{} has a pin that no recipe uses, for {what}, and --locked forbids removing it", path.display())]
        #[hint("run `forge lock` and commit the file")]
        Unused { path: PathBuf, what: String },
        #[error("{} is not for builder {BUILDER}, and --locked forbids upgrading it", path.display())]
        #[hint("run `forge lock --upgrade` and commit the file")]
        Outdated { path: PathBuf },
        #[error("two imports pin {what} differently: {}, and {}", imports[0], imports[1])]
        #[hint("`forge update NAME`, for the recipe that has this source, gives this project a pin of its own")]
        Disputed { what: String, imports: [String; 2] },
        #[error("the import {import} has no pin for {what}, whose path starts there")]
        #[hint("run `forge lock` in that project")]
        UnpinnedThere { import: String, what: String },
        #[error("the path of {what} starts in the import {import}, so only that project can move its pin")]
        #[hint("run `forge update` there")]
        PinnedThere { import: String, what: String },
        #[error("could not write {}, which is as it was", path.display())]
        Write { path: PathBuf, source: io::Error },
    }
);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Locking {
    AddMissing,
    /// `--source`: what is missing is pinned for this run alone.
    Unsaved,
    /// `--locked`.
    Frozen,
}

/// Whether an existing pin will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Freshness {
    Pinned,
    /// Only that of an import will.
    Imported,
    Latest,
}

/// Who asks for a pin.
pub struct Inquiry<'a> {
    /// What to call the source in an error.
    pub what: &'a str,
    /// The `recipes/` of the project that has the source.
    pub recipes: &'a Path,
    pub freshness: Freshness,
}

pub struct Pins {
    path: PathBuf,
    locking: Locking,
    on_disk: Lockfile,
    exists: bool,
    /// Whether saving moves the file to this forge's builder.
    upgrades: bool,
    /// The catalog's pins, which a project takes over with its recipes.
    inherited: LazyLock<Lockfile>,
    pub imported: ImportedPins,
    /// Every pin that this run has asked for, but those that an import gave.
    used: Mutex<BTreeMap<Fields, Pin>>,
    /// The imports' pins that this run has moved.
    overruled: Mutex<BTreeMap<Fields, Pin>>,
}

impl Pins {
    pub fn open(path: &Path, locking: Locking, inherited: fn() -> Lockfile) -> Result<Self, LockfileError> {
        let exists = path.exists();
        let (on_disk, inherited) = (Lockfile::read(path)?, LazyLock::new(inherited));
        let (path, (imported, used, overruled)) = (path.to_owned(), Default::default());
        Ok(Self { path, locking, on_disk, exists, upgrades: false, inherited, imported, used, overruled })
    }

    /// With the imports' pins, and those of their `commits` that belong in this file.
    #[must_use]
    pub fn with_imports(self, imported: ImportedPins, commits: &[Pin]) -> Self {
        Self { imported, used: Mutex::new(commits.iter().map(|pin| (pin.request(), pin.clone())).collect()), ..self }
    }

    /// `None` if there is no file yet.
    pub fn builder(&self) -> Option<u32> {
        if self.upgrades { Some(BUILDER) } else { self.exists.then_some(self.on_disk.builder) }
    }

    /// Whether the file lacks this forge's builder, and will have it after [`Pins::save`].
    pub fn upgrade(&mut self) -> Result<bool, LockfileError> {
        self.upgrades = self.builder() != Some(BUILDER);
        if self.upgrades && self.locking == Locking::Frozen {
            return Err(LockfileError::Outdated { path: self.path.clone() });
        }
        Ok(self.upgrades)
    }

    pub fn has(&self, request: &Fields) -> bool {
        self.on_disk.pins.contains_key(request)
    }

    /// The pin of an origin that has one: from a lockfile if that pin is its own, and otherwise from the origin.
    pub fn of_origin<E: From<LockfileError>>(
        &self,
        fetcher: &Fetcher,
        origin: &Origin,
        platform: Platform,
        inquiry: &Inquiry,
        failed: impl Fn(SourceError) -> E,
    ) -> Result<Option<Pin>, E> {
        let pin = self.unchecked(fetcher, origin, platform, inquiry, &failed)?;
        pin.iter().try_for_each(|pin| origin.check_pin(fetcher, pin)).map_err(failed)?;
        Ok(pin)
    }

    /// The same, without making sure that the pin is not that of an address with another token.
    pub fn unchecked<E: From<LockfileError>>(
        &self,
        fetcher: &Fetcher,
        origin: &Origin,
        platform: Platform,
        inquiry: &Inquiry,
        failed: impl Fn(SourceError) -> E,
    ) -> Result<Option<Pin>, E> {
        let Some(mut request) = origin.request(platform) else { return Ok(None) };
        // The same relative path is another place in each project, so only that project's pin is for it.
        let is_relative = origin.is_relative();
        if let Some(home) = self.imported.at(inquiry.recipes).next().filter(|_| is_relative) {
            if inquiry.freshness == Freshness::Latest {
                return Err(
                    LockfileError::PinnedThere { import: home.label.clone(), what: inquiry.what.to_owned() }.into()
                );
            }
            let find = |request: &Fields| home.lockfile.pins.get(request).cloned();
            let lacking = || LockfileError::UnpinnedThere { import: home.label.clone(), what: inquiry.what.to_owned() };
            return Ok(Some(find(&request).or_else(|| origin.former_pin(fetcher, find)).ok_or_else(lacking)?));
        }
        if inquiry.freshness == Freshness::Pinned
            && !self.has(&request)
            && !self.used.lock().contains_key(&request)
            && let Some(former) = origin.former_pin(fetcher, |request| self.on_disk.pins.get(request).cloned())
        {
            request = former.request();
        }
        let resolve = || origin.resolve(fetcher, platform).map_err(&failed);
        if is_relative { self.own(request, inquiry, resolve) } else { self.get(request, inquiry, resolve) }.map(Some)
    }

    /// The pin for `request`: this project's, else an import's, else from `resolve`.
    pub fn get<P: Into<Pin> + TryFrom<Pin>, E: From<LockfileError>>(
        &self,
        request: Fields,
        inquiry: &Inquiry,
        resolve: impl FnOnce() -> Result<P, E>,
    ) -> Result<P, E> {
        let is_own = self.has(&request) || self.used.lock().contains_key(&request);
        match (!is_own).then(|| self.imported.find(&request, inquiry.recipes).transpose()).flatten() {
            Some(found) if inquiry.freshness != Freshness::Latest => Ok(of_kind(found?)),
            Some(Ok(theirs)) => {
                self.overruled.lock().insert(request.clone(), theirs.clone());
                let moved = |new: Pin| if new.undated() == theirs.undated() { theirs.clone() } else { new };
                self.own(request, inquiry, || resolve().map(P::into).map(moved)).map(of_kind)
            }
            _ => self.own(request, inquiry, resolve),
        }
    }

    /// The same, with no regard to imports.
    pub fn own<P: Into<Pin> + TryFrom<Pin>, E: From<LockfileError>>(
        &self,
        request: Fields,
        Inquiry { what, freshness, .. }: &Inquiry,
        resolve: impl FnOnce() -> Result<P, E>,
    ) -> Result<P, E> {
        let used = self.used.lock().get(&request).cloned();
        let pinned = |file: &Lockfile| file.pins.get(&request).filter(|_| *freshness == Freshness::Pinned).cloned();
        let pin = match used.or_else(|| pinned(&self.on_disk)) {
            Some(pin) => pin,
            None if self.locking == Locking::Frozen => {
                return Err(LockfileError::Unpinned { path: self.path.clone(), what: (*what).to_owned() }.into());
            }
            None => pinned(&self.inherited).map_or_else(|| resolve().map(P::into), Ok)?,
        };
        Ok(of_kind(self.used.lock().entry(request).or_insert(pin).clone()))
    }

    /// Takes over the catalog's pin for `request`, if it has one and neither the project nor an import does.
    pub fn inherit(&self, request: Fields) {
        let is_wanted = !self.has(&request) && !self.imported.has(&request) && self.locking != Locking::Frozen;
        if let Some(pin) = self.inherited.pins.get(&request).filter(|_| is_wanted) {
            self.used.lock().insert(request, pin.clone());
        }
    }

    /// The pins that this run has asked for, and that belong in this file.
    pub fn used(&self) -> Vec<Pin> {
        self.used.lock().values().cloned().collect()
    }

    /// The pins that this run added or moved, each with what it replaces.
    pub fn changes(&self) -> Vec<(Option<Pin>, Pin)> {
        let overruled = self.overruled.lock().clone();
        let old = |request| self.on_disk.pins.get(request).or_else(|| overruled.get(request)).cloned();
        let used = self.used.lock().clone();
        used.iter()
            .map(|(request, pin)| (old(request), pin.clone()))
            .filter(|(old, new)| old.as_ref() != Some(new))
            .collect()
    }

    /// The pins in the file that this run has not asked for.
    pub fn unused(&self) -> Vec<Pin> {
        let used = self.used.lock();
        self.on_disk
            .pins
            .iter()
            .filter(|(request, _)| !used.contains_key(request))
            .map(|(_, pin)| pin.clone())
            .collect()
    }

    /// Saves the new pins that took a download or a lookup. One that only repeats a recipe or the
    /// catalog waits for [`Pins::save`], so that a mistyped hash or a missing pip changes nothing.
    pub fn save_resolved(&self) -> Result<(), LockfileError> {
        let was_resolved = |pin: &Pin| !pin.repeats_recipe() && self.inherited.pins.get(&pin.request()) != Some(pin);
        self.write(self.changes().into_iter().map(|(_, pin)| pin).filter(was_resolved).collect(), &[], false)
    }

    /// Saves all new pins, and removes `dropped`.
    pub fn save(&self, dropped: &[Pin]) -> Result<(), LockfileError> {
        if let (Locking::Frozen, [pin, ..]) = (self.locking, dropped) {
            return Err(LockfileError::Unused { path: self.path.clone(), what: pin.label() });
        }
        self.write(self.changes().into_iter().map(|(_, pin)| pin).collect(), dropped, self.upgrades)
    }

    /// Applies the changes to the file as it is now, since another process may have added to it.
    fn write(&self, added: Vec<Pin>, dropped: &[Pin], upgrade: bool) -> Result<(), LockfileError> {
        if self.locking == Locking::Unsaved || (added.is_empty() && dropped.is_empty() && !upgrade) {
            return Ok(());
        }
        let failed = |source| LockfileError::Write { path: self.path.clone(), source };
        let state = super::state_directory(self.path.parent().unwrap_or(Path::new("."))).map_err(failed)?;
        let lock = state.join(".lockfile.lock");
        let _writer = Lock::exclusive(&lock, || ()).map_err(failed)?;
        hand_over(&lock);
        let before = Lockfile::read(&self.path)?;
        let mut lockfile = before.clone();
        let dropped: BTreeSet<_> = dropped.iter().map(|pin| pin.request()).collect();
        lockfile.pins.retain(|request, _| !dropped.contains(request));
        lockfile.pins.extend(added.into_iter().map(|pin| (pin.request(), pin)));
        if upgrade {
            lockfile.builder = BUILDER;
        } else if lockfile == before {
            return Ok(());
        }
        let replace = || {
            let draft = self.path.with_file_name(".lockfile.toml.new");
            let _cleanup = tempfile::TempPath::try_from_path(&draft)?;
            let mut file = fs_err::File::create(&draft)?;
            hand_over(&draft);
            file.write_all(lockfile.to_text().as_bytes())?;
            file.sync_all()?;
            drop(file);
            fs_err::rename(&draft, &self.path)
        };
        replace().map_err(failed)
    }
}

fn of_kind<P: TryFrom<Pin>>(pin: Pin) -> P {
    pin.try_into().ok().expect("each kind of pin has requests with fields of its own")
}
