//! Trying each reading of an address until one gives files.

use super::address::Address;
use super::names::required_name;
use super::{Kind, ScaffoldError, Scaffolder};
use crate::archive::{self, ArchiveError, Fault};
use crate::digest::Fields;
use crate::lockfile::{Freshness, Inquiry, LockfileError};
use crate::net::{NetError, omitted_from};
use crate::platform::Platform;
use crate::report::{AnyError, Failure, Message};
use crate::source::conda::{self, CondaPin, CondaSource};
use crate::source::git::{self, GitError, GitSource};
use crate::source::path::{self, PathError, PathSource};
use crate::source::pip::{self, PipSource};
use crate::source::url::{self, UrlError, UrlSource};
use crate::source::{Fetcher, GitPin, Handling, Pin, Pinned, PipPin, image, reshape};
use crate::store::{Contents, Store};
use crate::tree::{Entry, File, Links, Tree};

const MAX_CONTROL_BYTES: u64 = 1 << 20;

/// A source's files, before any reshaping.
pub(super) struct Obtained {
    pub address: Address,
    pub tree: Tree,
    pub links: Links,
    /// A deb's control file.
    pub control: Option<Vec<u8>>,
}

impl Obtained {
    /// Whether it is made to be installed, whatever build files lie in it.
    pub fn is_package(&self) -> bool {
        self.links == Links::Rooted
            || matches!(self.address.kind(), Kind::Pip | Kind::Conda)
            || self.address.handling() != Handling::Unpack
    }

    /// The files as a recipe with this `subdir` has them.
    pub fn cut(&self, store: &Store, subdir: Option<&str>) -> Result<Tree, ScaffoldError> {
        let (import, rules, is_pip) =
            (store.import()?, reshape::Rules::subdir(subdir), self.address.kind() == Kind::Pip);
        let reshaped = if is_pip { rules.for_wheels() } else { rules }.apply(&import, &self.tree, self.links);
        let tree = reshaped.map_err(|source| ScaffoldError::Subdir { address: self.address.to_string(), source })?.tree;
        // Only the scripts of entry points are new files.
        Ok(if is_pip { (*import.commit(tree)?).clone() } else { tree })
    }
}

/// What a failure says about the other readings.
enum Verdict {
    /// It is a file, and no archive.
    NoArchive,
    /// Another reading may work.
    Doubtful,
    Final,
}

impl Scaffolder<'_> {
    pub(super) fn obtain(&self, readings: Vec<Address>) -> Result<Obtained, ScaffoldError> {
        let shown = readings[0].to_string();
        let mut failures = Vec::new();
        let mut readings = readings.into_iter().peekable();
        while let Some(address) = readings.next() {
            let is_git = matches!(address, Address::Git { .. });
            let error = match self.fetch(address) {
                Ok(obtained) => return Ok(obtained),
                Err(error) => error,
            };
            match verdict(&error) {
                Verdict::NoArchive if readings.peek().is_some() => {}
                Verdict::NoArchive | Verdict::Final => return Err(error),
                Verdict::Doubtful => {
                    failures.push((if is_git { "repository" } else { "download" }, error));
                    // The same request would fail again.
                    readings.next_if(|next| !is_git && matches!(next, Address::Url { .. }));
                }
            }
        }
        let is_forbidden =
            |error: &ScaffoldError| matches!(error, ScaffoldError::Locked(_)) || self.fetcher.net.is_offline();
        if failures.len() == 1 || failures.iter().all(|(_, error)| is_forbidden(error)) {
            return Err(failures.pop().expect("a reading was tried").1);
        }
        failures.sort_by_key(|(what, _)| *what);
        let described: Vec<_> = failures.iter().map(|(what, error)| (what, Message::of(error))).collect();
        let lines = described
            .iter()
            .map(|(what, why)| format!("\n  as a {what}: {}", why.text().lines().next().unwrap_or_default()));
        let failures = Message::from(String::from_iter(lines)).with_hints(described[0].1.hints());
        Err(ScaffoldError::Neither { address: shown, failures })
    }

    fn fetch(&self, mut address: Address) -> Result<Obtained, ScaffoldError> {
        let (fetcher, store) = (self.fetcher, self.fetcher.store);
        let (tree, links, control) = match &address {
            Address::Url { url, hash, handling } => {
                let stated = Vec::from_iter(hash.clone());
                let source = UrlSource { urls: vec![url.clone()], stated, handling: *handling };
                let anew = self.anew_if_shared(url, &url::request(&source));
                // A stated hash pins with no download, and a pin that fails must not be kept.
                let pin = self.pin(&address, url::request(&source), || {
                    let pin = url::pin(fetcher, &source)?;
                    url::fetch(fetcher, &source, &pin).map(|_| pin)
                })?;
                let fetched = url::fetch(anew.as_ref().unwrap_or(fetcher), &source, &pin).map_err(of_source)?;
                (fetched.tree, fetched.links, fetched.control.and_then(|file| read_control(store, &file)))
            }
            Address::Path { path, handling: Handling::Unpack, .. } if archive::is_deb(path) => {
                let import = store.import()?;
                let deb = archive::unpack_file(&import, path, &path.to_string_lossy()).map_err(of_source)?;
                let control = deb.control.get("control").and_then(Entry::as_file);
                let control = control.and_then(|file| read_control(&import, file));
                ((*import.commit(deb.tree)?).clone(), Links::Rooted, control)
            }
            Address::Path { path, handling, .. } => {
                let imported = path::import(store, &PathSource { path: path.clone(), handling: *handling });
                ((*imported.map_err(of_source)?.tree).clone(), Links::Contained, None)
            }
            Address::Git { url, written, rev } => {
                let rev = rev.clone().unwrap_or_else(|| "HEAD".to_owned());
                let request = GitPin::request_for(written, &rev);
                let anew = self.anew_if_shared(url, &request);
                let (directory, recipe_directory) = (self.project.recipes(), self.project.recipes());
                let source =
                    GitSource { url: url.clone(), directory, recipe_directory, rev, submodules: true, lfs: true };
                // A whole commit pins with no look at the server, so only fetching shows that it is one's.
                let pin = self.pin(&address, request, || {
                    let pin = GitPin { url: written.clone(), ..git::pin(fetcher, &source)? };
                    git::fetch(fetcher, &source, &pin).map(|_| pin)
                })?;
                let tree = git::fetch(anew.as_ref().unwrap_or(fetcher), &source, &pin);
                ((*tree.map_err(of_source)?).clone(), Links::Contained, None)
            }
            Address::Image(reference) => {
                let platform = self.image_platform();
                let request = image::request(reference, platform);
                let pin = self.pin(&address, request, || image::pin(fetcher, reference, platform))?;
                ((*image::fetch(fetcher, &pin).map_err(of_source)?).clone(), Links::Rooted, None)
            }
            Address::Pip(requirement) => {
                let (source, platform) = (PipSource::of(requirement), self.platform.unwrap_or(Platform::HOST));
                let resolve = || pip::pin(fetcher, &source, platform).map_err(of_source);
                let exactly = |pin| with_exact_requirement(pin, requirement);
                let pin = self.pin_exactly(&address, pip::request(&source, platform), resolve, exactly)?;
                address = Address::Pip(pin.requirements.concat());
                ((*pip::fetch(fetcher, &pin).map_err(of_source)?).clone(), Links::Contained, None)
            }
            Address::Conda { spec, channel } => {
                let source = CondaSource::of(std::slice::from_ref(spec), channel.as_deref(), &self.project.recipes());
                let (source, platform) = (source.map_err(of_source)?, self.platform.unwrap_or(Platform::HOST));
                let resolve = || conda::pin(fetcher, &source, platform).map_err(of_source);
                let pin =
                    self.pin_exactly(&address, source.question(platform).request(), resolve, CondaPin::exactly)?;
                address = Address::Conda { spec: pin.request.concat(), channel: channel.clone() };
                ((*conda::fetch(fetcher, &source, &pin).map_err(of_source)?).clone(), Links::Contained, None)
            }
        };
        Ok(Obtained { address, tree, links, control })
    }

    /// What `resolve` chooses, as the pin of the request that `exactly` makes to name that very version.
    fn pin_exactly<P: Pinned + Into<Pin> + TryFrom<Pin>>(
        &self,
        address: &Address,
        request: Fields,
        resolve: impl FnOnce() -> Result<P, ScaffoldError>,
        exactly: impl Fn(P) -> P,
    ) -> Result<P, ScaffoldError> {
        let file = |pin| {
            let pin = exactly(pin);
            self.pin(address, pin.request(), || Ok::<_, ScaffoldError>(pin))
        };
        // The lockfile keeps a pin under its own request, so the looser one leaves none behind.
        file(self.pin(address, request, || file(resolve()?))?)
    }

    /// An address with a token may find the pin of one with another, and must then show that it has those files.
    fn anew_if_shared(&self, url: &str, request: &Fields) -> Option<Fetcher<'_>> {
        let is_shared = self.pins.has(request) && !omitted_from(url).is_empty();
        (is_shared && !self.fetcher.net.is_offline()).then(|| self.fetcher.anew())
    }

    /// A pin that the project has already stays, as it would for a recipe that is written by hand.
    fn pin<P: Into<Pin> + TryFrom<Pin>, E: Failure>(
        &self,
        address: &Address,
        request: Fields,
        resolve: impl FnOnce() -> Result<P, E>,
    ) -> Result<P, ScaffoldError> {
        let (what, recipes) = (address.to_string(), self.project.recipes());
        let inquiry = Inquiry { what: &what, recipes: &recipes, freshness: Freshness::Pinned };
        let resolve = || resolve().map_err(of_source);
        let pin = match address {
            // An import's pin for a path of this machine would be for another place.
            Address::Git { written: place, .. } | Address::Conda { channel: Some(place), .. }
                if recipes.join(place).is_dir() =>
            {
                self.pins.own(request, &inquiry, resolve)
            }
            _ => self.pins.get(request, &inquiry, resolve),
        };
        match pin {
            Err(ScaffoldError::Lockfile(LockfileError::Unpinned { what, .. })) => Err(ScaffoldError::Locked(what)),
            other => other,
        }
    }
}

fn with_exact_requirement(pin: PipPin, requirement: &str) -> PipPin {
    let chosen = pin.packages.iter().find(|it| required_name(&it.name) == required_name(requirement));
    let package = requirement.split(['=', '<', '>', '~', '!', '(', ';']).next().unwrap_or_default().trim();
    let exact = chosen.map_or_else(|| requirement.to_owned(), |it| format!("{package}=={}", it.version));
    PipPin { requirements: vec![exact], ..pin }
}

fn of_source(error: impl Into<AnyError>) -> ScaffoldError {
    ScaffoldError::Source(error.into())
}

fn read_control(contents: &dyn Contents, file: &File) -> Option<Vec<u8>> {
    (file.size <= MAX_CONTROL_BYTES).then(|| contents.read(file).ok())?
}

fn verdict(error: &ScaffoldError) -> Verdict {
    let error = match error {
        ScaffoldError::Source(error) => error,
        ScaffoldError::Locked(_) => return Verdict::Doubtful,
        _ => return Verdict::Final,
    };
    let of_archive = |error: &ArchiveError| match error.fault {
        Fault::Unknown(_) => Verdict::NoArchive,
        Fault::Html => Verdict::Doubtful,
        _ => Verdict::Final,
    };
    let of_net = |error: &NetError| match error {
        NetError::Status { .. } | NetError::Redirect { .. } | NetError::Offline { .. } => Verdict::Doubtful,
        _ => Verdict::Final,
    };
    match (error.downcast_ref(), error.downcast_ref(), error.downcast_ref::<GitError>().map(|it| &*it.failure)) {
        (Some(UrlError::Archive(error)), ..) | (_, Some(PathError::Archive(error)), _) => of_archive(error),
        (Some(UrlError::Net(error)), ..) | (.., Some(git::Failure::Net(error))) => of_net(error),
        (Some(UrlError::Html(_)), ..) | (.., Some(git::Failure::NotSmart | git::Failure::Git(_))) => Verdict::Doubtful,
        _ => Verdict::Final,
    }
}
