//! A download has no list of versions, unless it is a release of a repository, as on GitHub or Gitea.

use super::UrlSource;
use crate::report::Message;
use crate::source::newer::has_version;
use crate::source::{Fetcher, Outlook, git};

pub(super) fn outlook(fetcher: &Fetcher, source: &UrlSource) -> Outlook {
    let is_mirrored = |url: &str| fetcher.net.mirrored(url) != url;
    // Whoever has a mirror for the download does not mean its host to be asked.
    let url = &source.urls[0];
    match release(url).filter(|(repository, tag)| has_version(tag) && (is_mirrored(repository) || !is_mirrored(url))) {
        None => Outlook::Unchecked("a URL has no list of versions".to_owned()),
        Some((repository, tag)) => match git::newer_tag(fetcher, repository, tag) {
            Ok(newer) => Outlook::Checked(Vec::from_iter(newer)),
            // That there is a repository was only a guess.
            Err(error) => Outlook::Unchecked(Message::of(&error).text().to_owned()),
        },
    }
}

/// The repository and the tag in `https://HOST/OWNER/NAME/releases/download/TAG/FILE` or `.../archive/TAG.tar.gz`.
fn release(url: &str) -> Option<(&str, &str)> {
    let (at, _) = url.match_indices('/').nth(4).filter(|_| url.starts_with("http"))?;
    let (repository, rest) = url.split_at(at);
    if let Some(rest) = rest.strip_prefix("/releases/download/") {
        return Some((repository, rest.rsplit_once('/')?.0));
    }
    let file = rest.strip_prefix("/archive/refs/tags/").or(rest.strip_prefix("/archive/"))?;
    Some((repository, file.strip_suffix(".tar.gz").or(file.strip_suffix(".zip"))?))
}
