//! Fetching pinned packages. Each is a download of its own, named by its hash, so pins and channels share it.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::{self, BufWriter, Read, Write};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use url::Url;

use super::{CondaError, CondaPackage, CondaPin, CondaSource, package};
use crate::archive;
use crate::digest::{Algorithm, ChecksumReader, Fields};
use crate::net::{DOWNLOADS, NetError, public_url};
use crate::parallel;
use crate::report::{Progress, ProgressReader, Unit, count, message};
use crate::source::{Download, Fetcher, Pinned};
use crate::store::{Need, StoreError, StoredTree, marks_of_change};
use crate::tree::{Entry, Links, Tree, TreePath};

/// Longer than the coarsest tick of a file system's clock.
const SETTLED: Duration = Duration::from_secs(3);

/// The packages' files, laid over each other in the order of their names.
pub fn fetch(fetcher: &Fetcher, source: &CondaSource, pin: &CondaPin) -> Result<StoredTree, CondaError> {
    let unpacked = download_all(fetcher, source, pin)?;
    let import = fetcher.store.import()?;
    let (mut all, mut owners) = (Tree::default(), HashMap::new());
    for pinned in &pin.packages {
        let (name, files) = (&pinned.name, package::lay_out(&import, pinned, &unpacked[&*pinned.name])?);
        if let Some((path, kept)) = clash(&all, &files, name) {
            let owner = owners.get(path).map_or("another", |owner: &&String| owner);
            let warning = message!("the conda packages {owner} and {name} differ at {path}, and {kept} is kept");
            fetcher.reporter.warn(&warning.hint("leave one of them out with `without`"));
        }
        owners.extend(files.iter().map(|(path, _)| (path.clone(), name)));
        if let Some(script) = package::link_script(name, &files) {
            let hint = "if the package needs what it does, do that with `link` or in a [build]";
            fetcher.reporter.warn(&message!("forge does not run `{script}`, of the conda package {name}").hint(hint));
        }
        archive::install(&mut all, &files).map_err(|cause| CondaError::Layout { package: name.clone(), cause })?;
    }
    Ok(import.commit(all)?)
}

/// The first entry of the package `name` that meets another in `all`, and which is kept. A directory may meet a link to one.
fn clash<'a>(all: &Tree, files: &'a Tree, name: &str) -> Option<(&'a TreePath, String)> {
    files.iter().find_map(|(path, new)| {
        let place = all.locate(path, Links::Contained)?.ok()?;
        match (all.get(&place).filter(|old| *old != new)?, new) {
            (_, Entry::Directory) if all.follow(&place, Links::Contained) == Some(new) => None,
            (Entry::Directory, Entry::Symlink(_)) => Some((path, "the directory".to_owned())),
            _ => Some((path, format!("{name}'s"))),
        }
    })
}

/// The largest start first, so that none is left to finish alone.
fn download_all<'a>(
    fetcher: &Fetcher,
    source: &CondaSource,
    pin: &'a CondaPin,
) -> Result<HashMap<&'a str, StoredTree>, CondaError> {
    let is_missing = |pinned: &&CondaPackage| !matches!(fetcher.store.record(download_of(pinned).key()), Ok(Some(_)));
    let missing = Vec::from_iter(pin.packages.iter().filter(is_missing).map(|pinned| pinned.size));
    let bytes = missing.iter().copied().fold(0, u64::saturating_add);
    let _room = fetcher.store.require_room(pin.label(), Need::compressed(bytes))?;
    let progress = OnceLock::new();
    let start = || {
        let subject = format!("{} ({})", pin.label(), count(missing.len(), "package"));
        let progress = fetcher.reporter.start("Fetching", &subject, Unit::Bytes);
        progress.set_total(bytes);
        progress
    };
    let mut queue = Vec::from_iter(&pin.packages);
    queue.sort_by_key(|pinned| Reverse(pinned.size));
    let trees = parallel::try_map(&queue, DOWNLOADS, |&pinned| {
        let url = address(fetcher, source, pinned).ok_or_else(|| CondaError::BadPin(pinned.name.clone()))?;
        let tree = fetcher.download(&download_of(pinned), |import| {
            let (progress, shown) = (&**progress.get_or_init(start), public_url(&url));
            if let Some((path, marks)) = settled_file(fetcher, &url) {
                check(fetcher, &url, pinned, &mut io::sink(), progress)?;
                let tree = package::unpack(import, pinned, &path, &shown)?;
                let is_as_checked = settled_file(fetcher, &url).is_some_and(|(_, now)| now == marks);
                return if is_as_checked { Ok(tree) } else { Err(NetError::Changed { url: shown }.into()) };
            }
            let scratch = fetcher.store.scratch()?;
            let path = scratch.path().join("package");
            check(fetcher, &url, pinned, &mut fs_err::File::create(&path).map_err(StoreError::Io)?, progress)?;
            package::unpack(import, pinned, &path, &shown)
        });
        Ok::<_, CondaError>((&*pinned.name, tree?))
    });
    Ok(trees?.into_iter().collect())
}

fn download_of(pinned: &CondaPackage) -> Download {
    let fields =
        Fields::default().with("conda package", &pinned.hash).with("for windows", package::is_for_windows(pinned));
    Download { name: format!("{} {}", pinned.name, pinned.version), fields, redistributable: true }
}

/// `None` for a pin that forge cannot have written.
fn address(fetcher: &Fetcher, source: &CondaSource, pinned: &CondaPackage) -> Option<String> {
    let mut channels = source.channels.iter();
    let channel = channels.find(|channel| pinned.channel.as_ref().is_none_or(|name| *name == channel.name))?;
    let is_sound = TreePath::new(&pinned.file).is_ok() && pinned.hash.algorithm() != Algorithm::Sha1;
    is_sound.then(|| channel.address(fetcher.net, &pinned.file))
}

/// A package on this machine that needs no copy, since any change to it would show in these marks.
fn settled_file(fetcher: &Fetcher, url: &str) -> Option<(PathBuf, (Duration, u64, u32))> {
    let path = Url::parse(&fetcher.net.mirrored(url)).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()?;
    let marks @ (changed, ..) = marks_of_change(&path, &path.metadata().ok()?)?;
    (changed + SETTLED < SystemTime::UNIX_EPOCH.elapsed().ok()?).then_some((path, marks))
}

/// A zip's index is at its end, so the whole package is checked, and goes to `copy`, before any of it is unpacked.
fn check(
    fetcher: &Fetcher,
    url: &str,
    pinned: &CondaPackage,
    copy: &mut dyn Write,
    progress: &dyn Progress,
) -> Result<(), CondaError> {
    // One byte more than is due shows that the file is another, without reading all of it.
    let mut input = ProgressReader::new(fetcher.net.open(url)?, progress).take(pinned.size.saturating_add(1));
    let mut hashed = ChecksumReader::new(&mut input, [pinned.hash.algorithm()]);
    let mut output = BufWriter::with_capacity(256 << 10, copy);
    io::copy(&mut hashed, &mut output).and_then(|_| output.flush()).map_err(|error| {
        match NetError::from_read(error) {
            NetError::File(error) => CondaError::from(StoreError::Io(error)),
            error => error.into(),
        }
    })?;
    let found = hashed.finish().map_err(NetError::from_read)?.remove(0);
    if found == pinned.hash {
        return Ok(());
    }
    let found = if input.limit() == 0 { format!("more than {} bytes", pinned.size) } else { found.to_string() };
    Err(CondaError::Changed { url: public_url(url), locked: pinned.hash.clone(), found })
}
