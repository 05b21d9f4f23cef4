//! The debs that the request would get now, and later versions of those that it names.

use super::index::{Field, Index};
use super::relation::Version;
use super::resolve::{choose, relations, source_question, suite, without_patterns};
use super::solve::Purpose;
use super::universe::{Standing, Universe};
use super::{AptError, AptPin, AptSource};
use crate::source::{Fetcher, Newer, Outlook};

pub(super) fn outlook(fetcher: &Fetcher, source: &AptSource, pin: &AptPin) -> Result<Outlook, AptError> {
    let architecture = pin.platform.arch.debian_name();
    let suites = [suite(fetcher, &source.repository, pin.platform)?];
    let listings = [suites[0].list(fetcher, architecture)?];
    let purpose = Purpose::Source { without: &without_patterns(pin)? };
    let now = choose(fetcher, source_question(source, pin.platform), &suites, &listings, &Index::default(), purpose);

    let mut universe = Universe::new(architecture);
    listings[0].indexes.iter().for_each(|index| universe.add(index, Standing::Available, 0));
    let relations = relations(&pin.request)?;
    let named =
        pin.packages.iter().filter(|deb| relations.iter().flat_map(|it| &it.0).any(|atom| atom.name == deb.name));
    let beyond = Vec::from_iter(named.filter_map(|deb| {
        let newest = &universe[*universe.versions(&deb.name).first()?];
        let chosen = now.iter().flat_map(|now| &now.packages).filter(|it| it.name == deb.name);
        let is_beyond = chosen.chain([deb]).all(|it| newest.version() > Version::parse(&it.version));
        is_beyond.then(|| Newer::beyond(&deb.name, &deb.version, newest.stanza.get(Field::Version)))
    }));
    let moves = match now {
        Ok(now) => Newer::moves(pin, &now),
        // A distribution drops a version when it publishes the next.
        Err(AptError::NoSuchPackage { .. } | AptError::Unsatisfiable { .. }) if !beyond.is_empty() => Vec::new(),
        Err(error) => return Err(error),
    };
    Ok(Outlook::Checked(moves.into_iter().chain(beyond).collect()))
}
