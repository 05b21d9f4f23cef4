//! Getting a repository's refs, and one commit's objects into a temporary bare repository.

use std::path::Path;
use std::sync::OnceLock;

use git2::{AutotagOption, ConfigLevel, Direction, FetchOptions, Oid, RemoteCallbacks, Repository};

use super::location::Location;
use super::program::Program;
use super::refs::Refs;
use super::{Failure, transport};
use crate::net::{NetError, public_url};
use crate::report::Progress;
use crate::source::Fetcher;
use crate::store::Scratch;

/// A pack cannot be resumed, so one that breaks off is asked for again.
const PACK_ATTEMPTS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Depth {
    Shallow,
    Full,
}

pub(super) struct Remote<'a> {
    fetcher: &'a Fetcher<'a>,
    /// After mirrors.
    pub location: Location,
    scratch: Scratch,
}

/// Keeps libgit2 from the user's settings and within bounded memory. Every use of it here begins
/// with [`Remote::open`].
fn initialize() -> Result<(), git2::Error> {
    static DONE: OnceLock<Result<(), String>> = OnceLock::new();
    let configure = || {
        // SAFETY: these set libgit2's globals. Its other users wait on `DONE` until they are set.
        unsafe {
            for level in [ConfigLevel::ProgramData, ConfigLevel::System, ConfigLevel::XDG, ConfigLevel::Global] {
                git2::opts::set_search_path(level, "")?;
            }
            // Ownership guards against a repository's hooks and filters, and none is ever run.
            git2::opts::set_verify_owner_validation(false)?;
            git2::opts::set_cache_max_size(16 << 20)?;
            git2::opts::set_mwindow_size(8 << 20)?;
            git2::opts::set_mwindow_mapped_limit(64 << 20)?;
            transport::register()
        }
    };
    let done = DONE.get_or_init(|| configure().map_err(|error| error.message().to_owned()));
    done.as_ref().map_err(|message| git2::Error::from_str(message)).copied()
}

pub(super) fn open_local(path: &Path) -> Result<Repository, Failure> {
    Repository::open(path).map_err(|error| match error.code() {
        git2::ErrorCode::NotFound => Failure::NoRepository(path.to_owned()),
        _ => error.into(),
    })
}

impl<'a> Remote<'a> {
    pub fn open(fetcher: &'a Fetcher<'a>, url: &str) -> Result<Self, Failure> {
        initialize()?;
        let location = Location::parse(&fetcher.net.mirrored(url))?;
        if fetcher.net.is_offline() && !location.is_local() {
            return Err(NetError::Offline { url: public_url(url) }.into());
        }
        let scratch = fetcher.store.scratch()?;
        Repository::init_opts(scratch.path(), git2::RepositoryInitOptions::new().bare(true).external_template(false))?;
        Ok(Self { fetcher, location, scratch })
    }

    pub fn program(&self) -> Program<'_> {
        Program { environment: self.fetcher.env, repository: self.scratch.path() }
    }

    pub fn list(&self) -> Result<Refs, Failure> {
        match &self.location {
            Location::Http(url) => transport::with_remote(self.fetcher.net, url, &self.repository()?, |remote| {
                remote.connect(Direction::Fetch)?;
                advertised(remote)
            }),
            Location::Ssh(ssh) => self.program().list(&ssh.url),
            Location::Daemon(url) => self.program().list(url.as_str()),
            Location::Local(path) => {
                let repository = open_local(path)?;
                let peeled = |reference: git2::Reference| {
                    Some((
                        String::from_utf8(reference.name_bytes().to_vec()).ok()?,
                        reference.peel_to_commit().ok()?.id(),
                    ))
                };
                let all = repository.references()?.chain([repository.find_reference("HEAD")]);
                let listing: Vec<_> = all.flatten().filter_map(peeled).collect();
                Ok(Refs::from_listing(listing.iter().map(|(name, id)| (name.as_str(), *id))))
            }
        }
    }

    /// A repository that holds `commit`, for as long as this remote lives. It asks for ever more:
    /// the commit alone, a ref that is at it, all branches and tags, and all other refs.
    pub fn fetch(&self, commit: Oid, progress: &dyn Progress) -> Result<Repository, Failure> {
        let missing = || Failure::MissingCommit(commit.to_string());
        if let Location::Local(path) = &self.location {
            let objects = open_local(path)?.commondir().join("objects");
            let alternates = self.scratch.path().join("objects/info/alternates");
            fs_err::write(alternates, objects.as_os_str().as_encoded_bytes())?;
            return self.holding(commit)?.ok_or_else(missing);
        }
        let shallow = |source: &str| match self.transfer(&[&format!("+{source}:refs/pinned")], Depth::Shallow, progress)
        {
            Ok(()) => self.holding(commit),
            // A refusal comes in git's words or as a status. What else is wrong shows in the listing.
            Err(Failure::Git(_) | Failure::Program { .. } | Failure::Net(NetError::Status { .. })) => Ok(None),
            Err(failure) => Err(failure),
        };
        if let Some(repository) = shallow(&commit.to_string())? {
            return Ok(repository);
        }
        if let Some(repository) = self.list()?.tip(commit).map(shallow).transpose()?.flatten() {
            return Ok(repository);
        }
        // A shallow attempt may have left a boundary that would cut the history short.
        if self.scratch.path().join("shallow").exists() {
            fs_err::remove_dir_all(self.scratch.path())?;
            Repository::init_bare(self.scratch.path())?;
        }
        let usual = ["+refs/heads/*:refs/all/heads/*", "+refs/tags/*:refs/all/tags/*"];
        for refspecs in [&usual[..], &["+refs/*:refs/all/*", "+HEAD:refs/head"]] {
            self.transfer(refspecs, Depth::Full, progress)?;
            if let Some(repository) = self.holding(commit)? {
                return Ok(repository);
            }
        }
        Err(missing())
    }

    fn repository(&self) -> Result<Repository, Failure> {
        Ok(Repository::open_bare(self.scratch.path())?)
    }

    fn holding(&self, commit: Oid) -> Result<Option<Repository>, Failure> {
        let repository = self.repository()?;
        let present = repository.odb()?.exists(commit);
        Ok(present.then_some(repository))
    }

    fn transfer(&self, refspecs: &[&str], depth: Depth, progress: &dyn Progress) -> Result<(), Failure> {
        let url = match &self.location {
            Location::Http(url) => url,
            Location::Ssh(ssh) => return self.program().fetch(&ssh.url, refspecs, depth),
            Location::Daemon(url) => return self.program().fetch(url.as_str(), refspecs, depth),
            Location::Local(_) => return Ok(()),
        };
        let download = |remote: &mut git2::Remote| {
            let mut counted = 0;
            let mut callbacks = RemoteCallbacks::new();
            callbacks.transfer_progress(|state| {
                let before = std::mem::replace(&mut counted, state.received_bytes());
                progress.advance(counted.saturating_sub(before) as u64);
                true
            });
            let mut options = FetchOptions::new();
            options.remote_callbacks(callbacks).download_tags(AutotagOption::None);
            remote.download(refspecs, Some(options.depth(i32::from(depth == Depth::Shallow))))
        };
        let mut attempt = 1;
        loop {
            match transport::with_remote(self.fetcher.net, url, &self.repository()?, download) {
                Err(Failure::Net(NetError::Interrupted { .. })) if attempt < PACK_ATTEMPTS => attempt += 1,
                outcome => return outcome,
            }
        }
    }
}

fn advertised(remote: &git2::Remote) -> Result<Refs, git2::Error> {
    Ok(Refs::from_listing(remote.list()?.iter().map(|head| (head.name(), head.oid()))))
}
