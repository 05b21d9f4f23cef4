//! Getting a repository's refs, and one commit's objects into a temporary bare repository.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use git2::{AutotagOption, ConfigLevel, Direction, FetchOptions, Oid, RemoteCallbacks, Repository};

use super::location::Location;
use super::program::Program;
use super::refs::{self, Refs};
use super::{Failure, transport};
use crate::net::{NetError, may_pass, public_url};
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

/// Keeps libgit2 from the user's settings and within bounded memory. Every use of it begins here.
pub(in crate::source) fn initialize() -> Result<(), git2::Error> {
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

enum Local {
    Opened(Repository),
    /// It has an extension that libgit2 lacks, such as reftable, so only `git` finds its refs.
    Extended(PathBuf),
}

/// Like git, this takes `NAME` for `NAME.git` where there is no `NAME`.
fn open_local(path: &Path) -> Result<Local, Failure> {
    for candidate in [path.to_owned(), path.with_added_extension("git")] {
        match Repository::open(&candidate) {
            Ok(repository) => return Ok(Local::Opened(repository)),
            Err(error) if error.code() == git2::ErrorCode::NotFound => {}
            Err(error) if error.message().contains("unsupported extension") => return Ok(Local::Extended(candidate)),
            Err(error) => return Err(error.into()),
        }
    }
    Err(Failure::NoRepository(path.to_owned()))
}

fn local_refs(repository: &Repository) -> Result<Refs, Failure> {
    let peeled = |reference: git2::Reference| {
        let name = String::from_utf8(reference.name_bytes().to_vec()).ok()?;
        Some((name, refs::peel(repository, reference.resolve().ok()?.target()?).ok()?))
    };
    let all = repository.references()?.chain([repository.find_reference("HEAD")]);
    let listing: Vec<_> = all.flatten().filter_map(peeled).collect();
    Ok(Refs::from_listing(listing.iter().map(|(name, id)| (name.as_str(), *id))))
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
            Location::Local(path) => match open_local(path)? {
                Local::Opened(repository) => local_refs(&repository),
                Local::Extended(path) => self.program().list(&path.to_string_lossy()),
            },
        }
    }

    /// A repository that holds `commit`, for as long as this remote lives. It asks for ever more:
    /// the commit alone, a ref that is at it, all branches and tags, and all other refs.
    pub fn fetch(&self, commit: Oid, progress: &dyn Progress) -> Result<Repository, Failure> {
        let missing = || Failure::MissingCommit(commit.to_string());
        if let Location::Local(path) = &self.location {
            let objects = self.common_directory(path)?.join("objects");
            let alternates = self.scratch.path().join("objects/info/alternates");
            fs_err::write(alternates, objects.as_os_str().as_encoded_bytes())?;
            return self.holding(commit)?.ok_or_else(missing);
        }
        let shallow = |source: &str| self.fetch_shallow(source, commit, progress);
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

    /// `None` if the server refuses, in git's words or with a status. What else is wrong shows in the listing.
    fn fetch_shallow(&self, source: &str, commit: Oid, progress: &dyn Progress) -> Result<Option<Repository>, Failure> {
        match self.transfer(&[&format!("+{source}:refs/pinned")], Depth::Shallow, progress) {
            Ok(()) => self.holding(commit),
            Err(Failure::Git(_) | Failure::Incomplete | Failure::Program { .. }) => Ok(None),
            // A server in trouble has refused nothing, and would only be asked for all its history.
            Err(Failure::Net(NetError::Status { status, .. })) if !may_pass(status) => Ok(None),
            Err(failure) => Err(failure),
        }
    }

    /// Where the local repository at `path` keeps its objects, and those of LFS.
    pub fn common_directory(&self, path: &Path) -> Result<PathBuf, Failure> {
        match open_local(path)? {
            Local::Opened(repository) => Ok(repository.commondir().to_owned()),
            Local::Extended(path) => self.program().common_directory(&path),
        }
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
