//! What can go wrong with a git source.

use crate::net::{NetError, public_url};
use crate::report::{Message, errors};
use crate::store::StoreError;
use crate::tree::{TreeError, TreePath};

errors!(
    #[derive(Debug, thiserror::Error)]
    #[error("cannot fetch {url}: {failure}")]
    pub struct GitError {
        /// Without credentials.
        pub url: String,
        pub failure: Box<Failure>,
    }
);

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum Failure {
        #[error(transparent)]
        Net(#[from] NetError),
        #[error(transparent)]
        Store(#[from] StoreError),
        #[error(transparent)]
        Io(#[from] std::io::Error),
        #[error("{0}")]
        #[hint("pin a commit without that entry")]
        Tree(#[from] TreeError),
        #[error("{}", .0.message())]
        #[hint("check that `git clone` can fetch it")]
        Git(git2::Error),
        #[error("it is not a repository's address: {0}")]
        #[hint("write https://HOST/PATH, USER@HOST:PATH or a local path")]
        BadUrl(String),
        #[error("the server does not speak git's smart protocol there")]
        #[hint("use the address that `git clone` takes")]
        NotSmart,
        #[error("there is no repository at {}", .0.display())]
        #[hint("check the path; a bundle must be cloned first, and a path in an imported repository cannot leave it")]
        NoRepository(std::path::PathBuf),
        #[error("`{0}` is not on PATH, and forge needs it for this repository")]
        #[hint("install it, or use an https:// address")]
        MissingProgram(String),
        #[error("`{name}` failed: {said}")]
        #[hint("check that `git ls-remote` can reach the repository")]
        Program { name: String, said: String },
        #[error("`{rev}` is ambiguous")]
        #[hint("write {names}")]
        Ambiguous { rev: String, names: String },
        #[error("`{rev}` looks like an abbreviated commit")]
        #[hint("write all 40 digits, which `git rev-parse {rev}` prints")]
        Abbreviated { rev: String },
        #[error("`{0}` is an expression, not a commit, tag or branch")]
        #[hint("write the commit, which `git rev-parse` prints")]
        Expression(String),
        #[error("it has no tag or branch `{rev}`")]
        #[hints(near)]
        #[hint("`git ls-remote` lists those that it has")]
        UnknownRev { rev: String, near: Option<String> },
        #[error("it has no commit {0}")]
        #[hint("check that the commit was pushed; if history was rewritten on purpose, run `forge update`")]
        MissingCommit(String),
        #[error("it names its objects by SHA-256, which forge does not read")]
        #[hint("use an archive of the commit as a `url`")]
        Sha256,
        #[error("it has the commit, but not all of its files")]
        #[hint("a partial clone lacks them; use the address that it was cloned from")]
        Incomplete,
        #[error("`{0}` is larger than 2 GiB, which is forge's limit for a file in git")]
        #[hint("keep it in Git LFS")]
        TooLarge(TreePath),
        #[error("its {name} cannot be read: {why}")]
        #[hint("mend it, or pin another commit")]
        Settings { name: &'static str, why: String },
        #[error("its submodule `{path}` is refused: {why}")]
        #[hint("set `submodules = false`, and add those that the build needs as sources")]
        Submodule { path: TreePath, why: &'static str },
        #[error("the LFS file `{path}` {why}")]
        #[hint("if the build does not need its LFS files, set `lfs = false`")]
        Lfs { path: TreePath, why: Message },
        #[error("the stored copy of the commit is damaged")]
        #[hint("run `forge verify --repair`")]
        Damaged,
    }
);

impl From<git2::Error> for Failure {
    fn from(error: git2::Error) -> Self {
        match (error.class(), error.code()) {
            (git2::ErrorClass::Odb, git2::ErrorCode::NotFound) => Self::Incomplete,
            _ if error.message().contains("object format 'sha256'") => Self::Sha256,
            _ => Self::Git(error),
        }
    }
}

impl Failure {
    pub(super) fn at(self, url: &str) -> GitError {
        GitError { url: public_url(url), failure: Box::new(self) }
    }
}
