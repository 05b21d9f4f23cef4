//! Pinned files on a machine that has uv and no pip.
//!
//! uv cannot save a file as it is, and does nothing without a Python. So forge reads uv's settings
//! and itself asks the indexes that they name. That takes no choice: the pin has the file's name and
//! its hash. The public index is left to a pip that uv provides.

mod page;
mod settings;

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use url::Url;

use super::{FileName, PipError};
use crate::digest::ChecksumReader;
use crate::net::{NetError, public_url};
use crate::report::{ProgressReader, Unit};
use crate::source::{Fetcher, PipFile};
use crate::store::StoreError;
use settings::{Index, Layout};

/// The arguments that make uv a Python with pip.
pub(super) const AS_PYTHON: [&str; 6] = ["run", "--quiet", "--no-project", "--with", "pip", "python"];

const MAX_PAGE_BYTES: u64 = 64 << 20;
const HTML: &str = "application/vnd.pypi.simple.v1+html, text/html;q=0.9";

/// Saves the pinned file in `directory`, from the first index that has it with the pinned hash.
/// `None` if only the public index is left to ask.
pub(super) fn get(fetcher: &Fetcher, package: &PipFile, directory: &Path) -> Result<Option<PathBuf>, PipError> {
    let project = FileName::parse(&package.file)?.project();
    let working_directory = std::path::absolute(".").map_err(StoreError::from)?;
    let indexes = settings::indexes(fetcher.env, &working_directory, &project)?;
    let (path, mut mismatch) = (directory.join(&package.file), None);
    for index in &indexes.named {
        let Some(link) = find(fetcher, index, &project, &package.file)? else { continue };
        let body = fetcher.net.open(link.as_str())?;
        let progress = fetcher.reporter.start("Fetching", &package.file, Unit::Bytes);
        if let Some(length) = body.length() {
            progress.set_total(length);
        }
        let mut input = ChecksumReader::new(ProgressReader::new(body, &*progress), [package.hash.algorithm()]);
        let mut file = fs_err::File::create(&path).map_err(StoreError::from)?;
        io::copy(&mut input, &mut file).map_err(|error| match NetError::from_read(error) {
            NetError::File(error) => PipError::from(StoreError::from(error)),
            other => other.into(),
        })?;
        match input.finish().map_err(NetError::from_read)?.remove(0) {
            found if found == package.hash => return Ok(Some(path)),
            found => mismatch = Some(found),
        }
    }
    let file = package.file.clone();
    Err(match mismatch {
        Some(found) => PipError::Mismatch { file, expected: package.hash.clone(), found },
        None if indexes.then_public => return Ok(None),
        None => {
            let asked = indexes.named.iter().map(|index| format!("\n  {}", public_url(index.url.as_str()))).collect();
            PipError::NotListed { file, asked }
        }
    })
}

/// The file's address, with the index's login if it is on the index's server.
fn find(fetcher: &Fetcher, index: &Index, project: &str, file: &str) -> Result<Option<Url>, NetError> {
    let below = |url: &Url, names: &[&str]| {
        let mut url = url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(names);
        }
        url
    };
    let address = match (index.layout, index.url.to_file_path().ok().filter(|_| index.url.scheme() == "file")) {
        (Layout::Flat, Some(path)) if path.is_dir() => {
            return Ok(path.join(file).is_file().then(|| below(&index.url, &[file])));
        }
        (Layout::Flat, _) => index.url.clone(),
        (Layout::ByProject, Some(_)) => below(&index.url, &[project, "index.html"]),
        (Layout::ByProject, None) => below(&index.url, &[project, ""]),
    };
    let has_login = index.url.authority().contains('@');
    let (address, html) = match read_page(fetcher, &address) {
        Err(error) if error.is_not_found() => return Ok(None),
        // A public bucket, as PyTorch's, says this of what it lacks.
        Err(NetError::Status { status, .. }) if status == 403 && !has_login => return Ok(None),
        page => page?,
    };
    let mut link = page::link_to(file, &html, &address);
    if let Some(link) = link.as_mut().filter(|link| has_login && link.origin() == index.url.origin()) {
        link.set_username(index.url.username()).and(link.set_password(index.url.password())).ok();
    }
    Ok(link)
}

/// Where the page turned out to be, and its text.
fn read_page(fetcher: &Fetcher, address: &Url) -> Result<(Url, String), NetError> {
    let mirrored = fetcher.net.mirrored(address.as_str());
    let mut bytes = Vec::new();
    let found_at = if mirrored.starts_with("file:") {
        bytes = fetcher.net.read(address.as_str(), MAX_PAGE_BYTES)?;
        address.clone()
    } else {
        let response = fetcher.net.send(|client| client.get(&mirrored).header("Accept", HTML))?;
        if !response.status().is_success() {
            return Err(NetError::status(&response));
        }
        let found_at = response.url().clone();
        let body = fetcher.net.resuming(response, |client| client.get(&mirrored).header("Accept", HTML));
        if body.take(MAX_PAGE_BYTES + 1).read_to_end(&mut bytes).map_err(NetError::from_read)? as u64 > MAX_PAGE_BYTES {
            return Err(NetError::TooLong { url: public_url(&mirrored), limit: MAX_PAGE_BYTES });
        }
        found_at
    };
    Ok((found_at, String::from_utf8_lossy(&bytes).into_owned()))
}
