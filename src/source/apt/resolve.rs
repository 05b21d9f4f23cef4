//! From a request to a pin, for a source or for a root file system.

use std::collections::BTreeSet;
use std::time::SystemTime;

use globset::{Glob, GlobSet};

use super::AptError;
use super::index::{Field, Index};
use super::keyring::Keyring;
use super::listing::{Listing, NamedBy, Suite, Trust, is_flat};
use super::pin::ArchivePin;
use super::relation::{Relation, is_package_name};
use super::root::Root;
use super::snapshot::Distribution;
use super::solve::{Purpose, solve};
use super::sources::with_architecture;
use super::transport::{Transport, normal_url};
use super::universe::{Package, Standing, Universe};
use crate::digest::{Algorithm, Fields};
use crate::parallel;
use crate::platform::{Os, Platform};
use crate::report::message;
use crate::source::Fetcher;
use crate::source::apt::AptSource;
use crate::source::{AptPin, DebPin, Pinned, Repository, SourceError};
use crate::tree::{Tree, TreePath};

/// Packages to install in a root file system.
#[derive(Clone, Copy, Debug)]
pub struct RootPackages<'a> {
    /// Each is a name, `name=version`, or a Debian relation such as a source's system need.
    pub packages: &'a [String],
    /// It comes before the repositories that the root below lists.
    pub repository: Option<&'a Repository>,
    /// Text that identifies the pinned root below. With none, the packages make a new root.
    pub below: Option<&'a str>,
    pub platform: Platform,
}

/// What the source's pin is filed under.
pub fn request(source: &AptSource, platform: Platform) -> Fields {
    source_question(source, platform).request()
}

/// What the pin of these packages is filed under.
pub fn root_request(wanted: &RootPackages<'_>) -> Fields {
    root_question(wanted).request()
}

/// Resolves a source within its repository alone.
pub fn pin(fetcher: &Fetcher<'_>, source: &AptSource, platform: Platform) -> Result<AptPin, AptError> {
    let question = source_question(source, platform);
    check(&question)?;
    let purpose = Purpose::Source { without: &without_patterns(&question)? };
    answer(fetcher, question, &[suite(fetcher, &source.repository, platform)?], &Index::default(), purpose)
}

pub(super) fn without_patterns(pin: &AptPin) -> Result<GlobSet, AptError> {
    let globs = pin.without.iter().map(|pattern| Glob::new(pattern)).collect::<Result<Vec<_>, _>>();
    globs.and_then(GlobSet::new).map_err(AptError::BadPattern)
}

/// Resolves packages for a root. `lower` is the tree that `wanted.below` identifies.
pub fn pin_root(fetcher: &Fetcher<'_>, wanted: &RootPackages<'_>, lower: Option<&Tree>) -> Result<AptPin, AptError> {
    let pin = resolve_root(fetcher, wanted, lower)?;
    if let Some(doubt) = wanted.repository.and_then(Repository::doubt) {
        doubt.settle(fetcher, &pin)?;
    }
    Ok(pin)
}

/// Makes sure that a root's pin is its repository's, and not that of an address with another token.
pub fn check_root_pin(fetcher: &Fetcher<'_>, wanted: &RootPackages<'_>, pin: &AptPin) -> Result<(), SourceError> {
    let Some(doubt) = wanted.repository.and_then(Repository::doubt) else { return Ok(()) };
    Ok(doubt.check(fetcher, pin, |fetcher| super::fetch_debs(fetcher, wanted.repository, pin))?)
}

fn resolve_root(fetcher: &Fetcher<'_>, wanted: &RootPackages<'_>, lower: Option<&Tree>) -> Result<AptPin, AptError> {
    let question = root_question(wanted);
    check(&question)?;
    let named = wanted.repository.map(|repository| move || suite(fetcher, repository, wanted.platform));
    let Some(tree) = lower else {
        let named = named.ok_or_else(|| AptError::UnfitBase("has neither an image nor a repository".to_owned()))?;
        return answer(fetcher, question, &[named()?], &Index::default(), Purpose::NewRoot);
    };
    let root = Root { store: fetcher.store, tree };
    let installed = root.installed()?;
    let from = |suites: &[Suite]| answer(fetcher, question.clone(), suites, &installed, Purpose::ExistingRoot);
    // No index is read that is not needed: an old image's own sources are often gone.
    if let Ok(complete) = from(&[]) {
        return Ok(complete);
    }
    let own = || root.suites(wanted.platform.arch.debian_name());
    let Some(named) = named else { return from(&own()?) };
    let mut suites = vec![named()?];
    match from(&suites) {
        Err(lack @ (AptError::NoSuchPackage { .. } | AptError::Unsatisfiable { .. })) => {
            suites.extend(own().map_err(|_| lack)?);
            from(&suites)
        }
        answer => answer,
    }
}

pub(super) fn source_question(source: &AptSource, platform: Platform) -> AptPin {
    AptPin { without: sorted(&source.without), ..question(&source.packages, Some(&source.repository), platform) }
}

fn root_question(wanted: &RootPackages<'_>) -> AptPin {
    let root = Some(wanted.below.unwrap_or("nothing").to_owned());
    AptPin { root, ..question(wanted.packages, wanted.repository, wanted.platform) }
}

/// A pin with no answer yet.
fn question(packages: &[String], repository: Option<&Repository>, platform: Platform) -> AptPin {
    let with_components = repository.filter(|repository| !is_flat(repository.suite.trim()));
    AptPin {
        request: sorted(packages),
        without: Vec::new(),
        platform,
        url: repository.and_then(|repository| repository.url.as_deref()).map(normal_url),
        suite: repository.map(|repository| repository.suite.trim().to_owned()),
        components: with_components.map(|repository| sorted(&repository.components)).unwrap_or_default(),
        root: None,
        distribution: None,
        date: None,
        signed_by: Vec::new(),
        system_needs: Vec::new(),
        archives: Vec::new(),
        packages: Vec::new(),
    }
}

fn sorted(texts: &[String]) -> Vec<String> {
    texts.iter().map(|text| text.trim().to_owned()).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Refuses what is wrong whatever the repository holds, before the network is touched.
fn check(question: &AptPin) -> Result<(), AptError> {
    if question.platform.os != Os::Linux {
        return Err(AptError::NotLinux(question.platform));
    }
    relations(&question.request).map(drop)
}

pub(super) fn relations(request: &[String]) -> Result<Vec<Relation<'_>>, AptError> {
    request.iter().map(|text| Relation::parse(text).ok_or_else(|| AptError::BadRequest(text.clone()))).collect()
}

pub(super) fn suite(fetcher: &Fetcher<'_>, repository: &Repository, platform: Platform) -> Result<Suite, AptError> {
    let trust = match (&repository.key, &repository.url) {
        _ if repository.trusted => Trust::Unchecked,
        (Some(key), _) => Trust::Keys(Keyring::load(fetcher, key)?),
        (None, Some(_)) => Trust::Keys(Keyring::default()),
        (None, None) => Trust::MachineKeys,
    };
    let architecture = platform.arch.debian_name();
    Ok(Suite {
        transport: Transport::to(fetcher, repository, architecture)?,
        name: with_architecture(repository.suite.trim(), architecture),
        components: sorted(&repository.components),
        trust,
        named_by: NamedBy::Recipe,
    })
}

fn answer(
    fetcher: &Fetcher<'_>,
    pin: AptPin,
    suites: &[Suite],
    installed: &Index,
    purpose: Purpose<'_>,
) -> Result<AptPin, AptError> {
    let listings = parallel::try_map(suites, 4, |suite| suite.list(fetcher, pin.platform.arch.debian_name()))?;
    choose(fetcher, pin, suites, &listings, installed, purpose)
}

/// `listings` are those of `suites`.
pub(super) fn choose(
    fetcher: &Fetcher<'_>,
    mut pin: AptPin,
    suites: &[Suite],
    listings: &[Listing],
    installed: &Index,
    purpose: Purpose<'_>,
) -> Result<AptPin, AptError> {
    let architecture = pin.platform.arch.debian_name();
    let mut universe = Universe::new(architecture);
    universe.add(installed, Standing::Installed, 0);
    for (number, listing) in listings.iter().enumerate() {
        let standing = Standing::of_suite(pin.suite.is_some() && number > 0, listing.release.not_automatic);
        listing.indexes.iter().for_each(|index| universe.add(index, standing, number));
    }
    let place = if let [suite] = suites { suite.label() } else { "the base's apt".to_owned() };
    let solution = solve(&universe, &relations(&pin.request)?, purpose, &place)?;

    for (_, pattern) in pin.without.iter().enumerate().filter(|(number, _)| !solution.used_patterns.contains(number)) {
        fetcher.reporter.warn(&message!("`{pattern}` in `without` matches no dependency of {}", pin.label()));
    }
    for (&id, &round) in &solution.packages {
        let number = universe[id].repository;
        let url = (pin.suite.is_none() || number > 0).then(|| suites[number].transport.public_url());
        pin.packages.push(deb(&universe[id], url, round)?);
    }
    pin.packages.sort_by(|a, b| a.name.cmp(&b.name));
    pin.system_needs = solution.system_needs.into_iter().collect();
    pin.signed_by = sorted(&listings.iter().filter_map(|listing| listing.signer.clone()).collect::<Vec<_>>());
    if let Some(listing) = listings.first().filter(|_| listings.len() == 1 || pin.suite.is_some()) {
        pin.distribution = listing.release.origin.clone();
        pin.date = listing.release.date.map(rfc3339);
    }
    let urls: BTreeSet<_> = pin.packages.iter().filter_map(|deb| deb.url.as_ref().or(pin.url.as_ref())).collect();
    pin.archives = urls.into_iter().filter_map(|url| archive(url, architecture, suites, listings)).collect();
    Ok(pin)
}

/// The repository at `url`, if all that was read there is a distribution's.
fn archive(url: &str, architecture: &str, suites: &[Suite], listings: &[Listing]) -> Option<ArchivePin> {
    let address = with_architecture(url, architecture);
    let there: Vec<_> =
        suites.iter().zip(listings).filter(|(suite, _)| suite.transport.public_url() == address).collect();
    let signer = |(suite, listing): &(&Suite, &Listing)| match &suite.trust {
        Trust::Keys(keyring) => Distribution::of_key_owners(&keyring.owners(listing.signer.as_ref()?)),
        Trust::MachineKeys | Trust::Unchecked => None,
    };
    let by_key = || there.iter().map(signer).reduce(|a, b| a.filter(|_| a == b))?;
    // The suites share a pool, which had every pinned deb when the last of them was published.
    let date = there.iter().filter_map(|(_, listing)| listing.release.date).max().map(rfc3339);
    Some(ArchivePin { url: url.to_owned(), distribution: Distribution::of_url(url).or_else(by_key)?, date })
}

fn rfc3339(date: SystemTime) -> String {
    humantime::format_rfc3339_seconds(date).to_string()
}

fn deb(package: &Package<'_>, url: Option<String>, round: Option<u32>) -> Result<DebPin, AptError> {
    let field = |field| package.stanza.get(field);
    let bad = |defect| AptError::BadPackage { package: package.label(), defect };
    if !is_package_name(package.name) || package.version().is_none() {
        return Err(bad("a name or a version that Debian does not allow"));
    }
    let file = TreePath::new(field(Field::Filename)).ok().filter(|path| !path.is_root());
    let hash = Algorithm::Sha256.parse(field(Field::Sha256)).or_else(|_| Algorithm::Sha512.parse(field(Field::Sha512)));
    Ok(DebPin {
        name: package.name.to_owned(),
        version: field(Field::Version).to_owned(),
        file: file.ok_or_else(|| bad("no Filename inside the repository"))?.to_string(),
        size: field(Field::Size).parse().map_err(|_| bad("no Size"))?,
        hash: hash.map_err(|_| bad("no SHA256 or SHA512"))?,
        url,
        round,
    })
}
