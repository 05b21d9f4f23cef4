//! A tag that names another image now, and later tags.

use super::{ImageError, ImagePin, pulling};
use crate::source::newer::{has_version, newest_tag};
use crate::source::{Fetcher, Newer, Outlook};

pub(super) fn outlook(fetcher: &Fetcher, pin: &ImagePin) -> Result<Outlook, ImageError> {
    pulling(fetcher, &pin.image, |pull| {
        let tag = pull.reference.tag().filter(|tag| has_version(tag));
        if tag.is_none() && pull.reference.digest().is_some() {
            return Ok(Outlook::Unchecked("it names a digest, and no tag with a version".to_owned()));
        }
        let mut newer = Newer::moves(pin, &ImagePin { digest: pull.resolve(pin.platform)?, ..pin.clone() });
        let Some(tag) = tag else { return Ok(Outlook::Checked(newer)) };
        let tags = pull.repository.tags()?;
        // A mirror may serve manifests and have no list.
        if tags.is_empty() && newer.is_empty() {
            return Ok(Outlook::Unchecked("its registry or mirror lists no tags".to_owned()));
        }
        newer.extend(newest_tag(tag, tags.iter().map(String::as_str), true).map(|it| Newer::beyond("tag", tag, it)));
        Ok(Outlook::Checked(newer))
    })
}
