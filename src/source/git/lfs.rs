//! Git LFS files, by the batch API or from a local repository, with no `git-lfs` program.
//! Each is checked against its pointer's SHA-256 and size.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::path::Path;

use reqwest::StatusCode;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use super::location::{Location, Ssh};
use super::remote::{Remote, open_local};
use super::{Failure, snapshot, transport};
use crate::digest::{Algorithm, Checksum, ChecksumReader};
use crate::net::{DOWNLOADS, Net, NetError, RequestBuilder};
use crate::parallel;
use crate::report::{Progress, ProgressReader};
use crate::source::Fetcher;
use crate::store::{Import, StoreError};
use crate::tree::{Entry, File, Mode, Tree, TreePath};

const MAX_POINTER_BYTES: usize = 1024;
/// What hosts accept in one request.
const BATCH_OBJECTS: usize = 100;
const MAX_ANSWER_BYTES: u64 = 16 << 20;
const MEDIA_TYPE: &str = "application/vnd.git-lfs+json";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Pointer {
    oid: Checksum,
    size: u64,
}

impl Pointer {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let text = str::from_utf8(Some(bytes).filter(|it| it.len() <= MAX_POINTER_BYTES)?).ok()?;
        let value = |key: &str| text.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        text.starts_with("version https://git-lfs.github.com/spec/v1").then_some(())?;
        Some(Self { oid: Algorithm::Sha256.parse(value("oid sha256:")?).ok()?, size: value("size ")?.parse().ok()? })
    }
}

/// One object, and the first of the paths that it goes to.
struct Wanted<'a> {
    path: &'a TreePath,
    pointer: &'a Pointer,
    mode: Mode,
}

/// Where to send a request, as the batch API and `git-lfs-authenticate` both say it.
#[derive(Deserialize)]
struct Action {
    href: String,
    header: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
struct Batch {
    objects: Vec<Offer>,
}

#[derive(Deserialize)]
struct Offer {
    oid: String,
    actions: Option<HashMap<String, Action>>,
    error: Option<Refusal>,
}

#[derive(Deserialize)]
struct Refusal {
    message: String,
}

/// The files that replace `pointers` in `files`, as a tree of their own.
pub(super) fn import(
    fetcher: &Fetcher,
    url: &str,
    files: &Tree,
    pointers: &[(TreePath, Pointer)],
    import: &Import,
    progress: &dyn Progress,
) -> Result<Tree, Failure> {
    let mode_of = |path| files.get(path).and_then(Entry::as_file).map_or(Mode::Plain, |file| file.mode);
    let distinct: BTreeMap<_, _> = pointers.iter().rev().map(|(path, it)| ((it, mode_of(path)), path)).collect();
    let wanted: Vec<_> = distinct.iter().map(|(&(pointer, mode), path)| Wanted { path, pointer, mode }).collect();
    let bytes = wanted.iter().fold(0, |sum, it| it.pointer.size.saturating_add(sum));
    fetcher.store.require_room("the download of its LFS files", bytes)?;
    progress.set_total(bytes);
    let receiver = Receiver { import, progress };

    let mut remote = Remote::open(fetcher, url)?;
    let configured = snapshot::settings(files, ".lfsconfig", fetcher.store)?.remove("lfs.url");
    if let Some(configured) = &configured {
        if Location::parse(configured)?.is_local() && !Location::parse(url)?.is_local() {
            return Err(Failure::Settings { name: ".lfsconfig", why: "it names a path on this machine".into() });
        }
        // A local repository's own objects need no server.
        if !matches!(&remote.location, Location::Local(path) if has_all(path, &wanted)) {
            remote = Remote::open(fetcher, configured)?;
        }
    }
    let mut received = Vec::new();
    for batch in wanted.chunks(BATCH_OBJECTS) {
        // Asked for each batch, because what SSH grants expires.
        let endpoint = match &remote.location {
            Location::Local(path) => {
                received.extend(receiver.copy(path, batch)?);
                continue;
            }
            Location::Http(url) if configured.is_some() => Action { href: url.to_string(), header: None },
            Location::Http(url) => beside(url),
            Location::Daemon(url) => over_https(url.host_str().unwrap_or_default(), url.path(), fetcher.net)?,
            Location::Ssh(ssh) => over_ssh(&remote, ssh, fetcher.net)?,
        };
        received.extend(receiver.download(fetcher.net, &endpoint, batch)?);
    }

    let received: BTreeMap<_, _> = distinct.into_keys().zip(received).collect();
    let mut tree = Tree::default();
    for (path, pointer) in pointers {
        tree.insert(path.clone(), Entry::File(received[&(pointer, mode_of(path))]))?;
    }
    Ok(tree)
}

/// The server that goes with a repository: `NAME.git/info/lfs`.
fn beside(repository: &Url) -> Action {
    let suffix = if repository.path().trim_end_matches('/').ends_with(".git") { "" } else { ".git" };
    Action { href: transport::below(repository, &format!("{suffix}/info/lfs")).into(), header: None }
}

fn over_https(host: &str, path: &str, net: &Net) -> Result<Action, Failure> {
    Ok(beside(&parse_url(&net.mirrored(&format!("https://{host}/{}", path.trim_start_matches('/'))))?))
}

fn over_ssh(remote: &Remote, ssh: &Ssh, net: &Net) -> Result<Action, Failure> {
    let granted = remote.program().lfs_authenticate(ssh).ok().and_then(|text| serde_json::from_str(&text).ok());
    granted.map_or_else(|| over_https(ssh.destination.rsplit('@').next().unwrap_or_default(), &ssh.path, net), Ok)
}

fn parse_url(text: &str) -> Result<Url, Failure> {
    Url::parse(text).map_err(|error| Failure::BadUrl(format!("its LFS server's address has a fault: {error}")))
}

fn object_path(repository: &git2::Repository, pointer: &Pointer) -> std::path::PathBuf {
    let hex = pointer.oid.hex();
    repository.commondir().join("lfs/objects").join(&hex[..2]).join(&hex[2..4]).join(&hex)
}

fn has_all(path: &Path, wanted: &[Wanted]) -> bool {
    open_local(path).is_ok_and(|repository| wanted.iter().all(|it| object_path(&repository, it.pointer).is_file()))
}

impl Action {
    fn sign(&self, request: RequestBuilder) -> RequestBuilder {
        self.header.iter().flatten().fold(request, |request, (name, value)| request.header(name, value))
    }
}

impl Wanted<'_> {
    fn fail(&self, why: impl Into<String>) -> Failure {
        Failure::Lfs { path: self.path.clone(), why: why.into() }
    }
}

struct Receiver<'a> {
    import: &'a Import<'a>,
    progress: &'a dyn Progress,
}

impl Receiver<'_> {
    fn copy(&self, path: &Path, batch: &[Wanted]) -> Result<Vec<File>, Failure> {
        let repository = open_local(path)?;
        let paths: Vec<_> = batch.iter().map(|it| (it, object_path(&repository, it.pointer))).collect();
        parallel::try_map(&paths, DOWNLOADS, |(wanted, path)| {
            let absent = |error| format!("is not in the repository: {error}\nhint: run `git lfs fetch --all` there");
            self.take(wanted, fs_err::File::open(path).map_err(|error| wanted.fail(absent(error)))?)
        })
    }

    fn download(&self, net: &Net, endpoint: &Action, batch: &[Wanted]) -> Result<Vec<File>, Failure> {
        let url = transport::below(&parse_url(&endpoint.href)?, "/objects/batch");
        let objects: Vec<_> =
            batch.iter().map(|it| json!({"oid": it.pointer.oid.hex(), "size": it.pointer.size})).collect();
        let body = json!({"operation": "download", "transfers": ["basic"], "objects": objects}).to_string();
        let response = net.send(|client| {
            let request = client.post(url.clone()).header(ACCEPT, MEDIA_TYPE).header(CONTENT_TYPE, MEDIA_TYPE);
            endpoint.sign(request.body(body.clone()))
        })?;
        if response.status() != StatusCode::OK {
            return Err(batch[0].fail(format!("cannot be had: {}", NetError::status(&response))));
        }
        let answer: Batch = serde_json::from_reader(std::io::BufReader::new(response.take(MAX_ANSWER_BYTES)))
            .map_err(|_| batch[0].fail("cannot be had: the server's answer is not that of the batch API"))?;
        parallel::try_map(batch, DOWNLOADS, |wanted| {
            let offer = answer.objects.iter().find(|offer| offer.oid == wanted.pointer.oid.hex());
            let Some(action) = offer.and_then(|offer| offer.actions.as_ref()?.get("download")) else {
                let said = offer.and_then(|offer| offer.error.as_ref()).map_or("no reason given", |it| &it.message);
                return Err(wanted.fail(format!("is not offered by the server: {}", said.escape_debug())));
            };
            let mut target = parse_url(&action.href)?;
            // The repository's login also opens the objects that its own server holds.
            if target.origin() == url.origin() && target.username().is_empty() {
                target.set_username(url.username()).and_then(|()| target.set_password(url.password())).ok();
            }
            self.take(wanted, net.download(|client| action.sign(client.get(target.clone())))?)
        })
    }

    fn take(&self, wanted: &Wanted, input: impl Read) -> Result<File, Failure> {
        let Pointer { oid, size } = wanted.pointer;
        let input = ProgressReader::new(input.take(size.saturating_add(1)), self.progress);
        let mut input = ChecksumReader::new(input, [Algorithm::Sha256]);
        let file = self.import.add(&mut input, wanted.mode).map_err(|error| match error {
            StoreError::Input(error) => Failure::Net(NetError::from_read(error)),
            other => other.into(),
        })?;
        let found = input.finish()?.remove(0);
        if found != *oid || file.size != *size {
            return Err(wanted.fail(format!("does not match its pointer\n  pointer: {oid}\n    found: {found}")));
        }
        Ok(file)
    }
}
