//! The packages that the request would get now, and later versions of those that it names.

use rattler_conda_types::Version;

use super::{CondaError, CondaPin, CondaSource, solve};
use crate::source::{Fetcher, Newer, Outlook};

pub(super) fn outlook(fetcher: &Fetcher, source: &CondaSource, pin: &CondaPin) -> Result<Outlook, CondaError> {
    let now = solve::pin(fetcher, source, pin.platform)?;
    let mut newer = Newer::moves(pin, &now);
    let named = Vec::from_iter(source.specs.values().filter_map(|spec| spec.name.as_exact()));
    for package in pin.packages.iter().filter(|package| named.iter().any(|name| name.as_normalized() == package.name)) {
        let chosen = now.packages.iter().filter(|it| it.name == package.name).chain([package]);
        let reached = chosen.filter_map(|it| it.version.parse::<Version>().ok()).max();
        let versions = solve::versions(fetcher, source, pin.platform, &package.name)?.into_iter();
        let newest = versions.filter(|it| is_pre_release(&package.version) || !is_pre_release(&it.to_string())).max();
        if let Some(newest) = newest.filter(|newest| Some(newest) > reached.as_ref()) {
            newer.push(Newer::beyond(&package.name, &package.version, &newest.to_string()));
        }
    }
    Ok(Outlook::Checked(newer))
}

/// A last letter alone is none, as in tzdata's `2025b`.
fn is_pre_release(version: &str) -> bool {
    let is_numbered = |(at, _): (usize, &str)| version[at + 1..].starts_with(|c: char| c.is_ascii_digit());
    ["alpha", "beta", "dev", "pre", "rc"].iter().any(|word| version.contains(word))
        || version.match_indices(['a', 'b']).any(is_numbered)
}
