//! A branch that has moved, and later tags.

use super::refs::{Refs, full_commit};
use super::remote::Remote;
use super::{GitError, GitPin, GitSource, address};
use crate::source::newer::{has_version, newest_tag};
use crate::source::{Fetcher, Newer, Outlook};

const TAGS: &str = "refs/tags/";

pub(super) fn outlook(fetcher: &Fetcher, source: &GitSource, pin: &GitPin) -> Result<Outlook, GitError> {
    let refs = list(fetcher, &address(source))?;
    if let Some(commit) = full_commit(&source.rev) {
        let own = Vec::from_iter(refs.below(TAGS).filter(|(tag, id)| *id == commit && has_version(tag)).map(|it| it.0));
        if own.is_empty() {
            return Ok(Outlook::Unchecked("its `rev` is a commit that no version's tag names".to_owned()));
        }
        // The commit of a release is often that of its last candidate too.
        let mut last = own.iter().filter(|tag| newest_tag(tag, own.iter().copied(), false).is_none());
        return Ok(Outlook::Checked(Vec::from_iter(last.find_map(|tag| later(&refs, TAGS, "tag", tag)))));
    }
    let commit = refs.resolve(&source.rev).map_err(|failure| failure.at(&source.url))?.to_string();
    let mut newer = Newer::moves(pin, &GitPin { commit, ..pin.clone() });
    for (space, what) in [(TAGS, "tag"), ("refs/heads/", "branch")] {
        let name = [space, &space["refs/".len()..]].iter().find_map(|it| source.rev.strip_prefix(*it));
        let name = name.unwrap_or(&source.rev);
        if refs.below(space).any(|(other, _)| other == name) {
            newer.extend(later(&refs, space, what, name));
        }
    }
    Ok(Outlook::Checked(newer))
}

/// What the repository at `url` has after `tag`.
pub fn newer_tag(fetcher: &Fetcher, url: &str, tag: &str) -> Result<Option<Newer>, GitError> {
    let refs = list(fetcher, url)?;
    refs.resolve(&format!("{TAGS}{tag}")).map_err(|failure| failure.at(url))?;
    Ok(later(&refs, TAGS, "tag", tag))
}

fn list(fetcher: &Fetcher, url: &str) -> Result<Refs, GitError> {
    Remote::open(fetcher, url).and_then(|remote| remote.list()).map_err(|failure| failure.at(url))
}

fn later(refs: &Refs, space: &str, what: &str, name: &str) -> Option<Newer> {
    newest_tag(name, refs.below(space).map(|(name, _)| name), false).map(|newest| Newer::beyond(what, name, newest))
}
