//! Choosing the packages, with rattler's solver.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rattler_conda_types::package::{BuildString, DistArchiveIdentifier};
use rattler_conda_types::{GenericVirtualPackage, PackageName, PackageRecord, RepoDataRecord, Version};
use rattler_solve::resolvo::Solver;
use rattler_solve::{SolveError, SolverImpl, SolverTask};

use super::channel::Channel;
use super::index::Index;
use super::{CondaError, CondaPackage, CondaPin, CondaSource};
use crate::digest::Algorithm;
use crate::platform::{Arch, Os, Platform};
use crate::source::Fetcher;

/// What a machine is taken to have unless the recipe says otherwise: on Linux, what RHEL 8 has.
const LINUX: [(&str, &str); 3] = [("unix", "0"), ("linux", "4.18"), ("glibc", "2.28")];
const WINDOWS: [(&str, &str); 1] = [("win", "10")];

/// A channel, and its indexes by their directories.
struct Indexed<'a> {
    channel: &'a Channel,
    indexes: Vec<(&'static str, Arc<Index>)>,
}

pub fn pin(fetcher: &Fetcher, source: &CondaSource, platform: Platform) -> Result<CondaPin, CondaError> {
    let subdir = subdir(platform)?;
    let channels = source.channels.iter().map(|channel| Indexed::read(fetcher, channel, subdir));
    let candidates = candidates(source, &channels.collect::<Result<Vec<_>, _>>()?, subdir)?;
    let task = SolverTask {
        specs: source.specs.values().cloned().collect(),
        virtual_packages: virtual_packages(source, platform),
        ..SolverTask::from_iter([&candidates])
    };
    let solved = Solver.solve(task).map_err(|error| match error {
        SolveError::Unsolvable(reasons) => CondaError::Unsolvable(reasons.join("\n").trim_end().to_owned()),
        other => CondaError::Unsolvable(other.to_string()),
    });
    let mut records = solved?.records;
    records.sort_by(|a, b| a.package_record.name.cmp(&b.package_record.name));
    let python = records.iter().map(|it| &it.package_record).find(|it| it.name.as_normalized() == "python");
    let site_packages = python.and_then(|python| site_packages(python, platform));
    let packages = records.iter().map(|record| pinned(source, record, site_packages.as_ref()));
    Ok(CondaPin { packages: packages.collect::<Result<_, _>>()?, ..source.question(platform) })
}

/// Every version of a package, in the first channel that has its name.
pub(super) fn versions(
    fetcher: &Fetcher,
    source: &CondaSource,
    platform: Platform,
    name: &str,
) -> Result<Vec<Version>, CondaError> {
    for channel in &source.channels {
        let records = Indexed::read(fetcher, channel, subdir(platform)?)?.records(name)?;
        if !records.is_empty() {
            return Ok(records.iter().map(|record| record.package_record.version.version().clone()).collect());
        }
    }
    Ok(Vec::new())
}

fn subdir(platform: Platform) -> Result<&'static str, CondaError> {
    match (platform.os, platform.arch) {
        (Os::Linux, Arch::X86_64) => Ok("linux-64"),
        (Os::Linux, Arch::Aarch64) => Ok("linux-aarch64"),
        (Os::Windows, Arch::X86_64) => Ok("win-64"),
        (Os::Windows, Arch::Aarch64) => Ok("win-arm64"),
        (Os::Android, _) => Err(CondaError::Platform(platform)),
    }
}

impl<'a> Indexed<'a> {
    fn read(fetcher: &Fetcher, channel: &'a Channel, subdir: &'static str) -> Result<Self, CondaError> {
        let mut indexes = Vec::new();
        for subdir in [subdir, "noarch"] {
            indexes.extend(fetcher.conda_indexes.get(fetcher, channel, subdir)?.map(|index| (subdir, index)));
        }
        if indexes.is_empty() { Err(CondaError::NoIndex(channel.name.clone())) } else { Ok(Self { channel, indexes }) }
    }

    fn records(&self, name: &str) -> Result<Vec<RepoDataRecord>, CondaError> {
        let mut all = Vec::new();
        for (subdir, index) in &self.indexes {
            for (file, record) in index.records(name)? {
                let Some(identifier) = DistArchiveIdentifier::try_from_filename(&file) else { continue };
                all.push(RepoDataRecord {
                    package_record: PackageRecord { subdir: (*subdir).to_owned(), ..record },
                    url: self
                        .channel
                        .url
                        .join(&format!("{subdir}/{file}"))
                        .unwrap_or_else(|_| self.channel.url.clone()),
                    identifier,
                    channel: Some(self.channel.name.clone()),
                });
            }
        }
        Ok(all)
    }
}

/// Every record of every name that the request can lead to.
fn candidates(
    source: &CondaSource,
    channels: &[Indexed],
    subdir: &'static str,
) -> Result<Vec<RepoDataRecord>, CondaError> {
    let name_of = |spec: &str| PackageName::normalized_name_from_matchspec_str(spec).into_owned();
    let exact = source.specs.values().filter_map(|spec| spec.name.as_exact());
    let requested = BTreeSet::from_iter(exact.map(|name| name.as_normalized().to_owned()));
    let (mut seen, mut due, mut all) = (requested.clone(), requested.clone(), Vec::new());
    while let Some(name) = due.pop_first() {
        let mut found = channels.iter().map(|channel| channel.records(&name));
        let records = found.find(|records| !records.as_ref().is_ok_and(Vec::is_empty)).transpose()?;
        if records.is_none() && requested.contains(&name) {
            return Err(unknown(name, channels, subdir));
        }
        for mut record in records.into_iter().flatten() {
            let PackageRecord { depends, constrains, extra_depends, .. } = &mut record.package_record;
            // If the recipe asks for one that it leaves out of others, the versions must still agree.
            constrains.extend(depends.extract_if(.., |spec| source.left_out.is_match(name_of(spec))));
            let names = depends.iter().chain(extra_depends.values().flatten()).map(|spec| name_of(spec));
            due.extend(names.filter(|name| seen.insert(name.clone())));
            all.push(record);
        }
    }
    Ok(all)
}

fn unknown(name: String, channels: &[Indexed], subdir: &'static str) -> CondaError {
    let names = channels.iter().flat_map(|channel| &channel.indexes).flat_map(|(_, index)| index.names());
    let nearest = names.map(|other| (strsim::damerau_levenshtein(&name, other), other)).min();
    let hint = match nearest.filter(|(distance, _)| *distance <= 2) {
        Some((_, other)) => format!("did you mean `{other}`?"),
        None => "check the name, and the source's `channel`".to_owned(),
    };
    let channels = Vec::from_iter(channels.iter().map(|indexed| &*indexed.channel.name)).join(" or ");
    CondaError::Unknown { name, channels, subdir, hint }
}

fn virtual_packages(source: &CondaSource, platform: Platform) -> Vec<GenericVirtualPackage> {
    let usual = if platform.os == Os::Windows { &WINDOWS[..] } else { &LINUX };
    let usual = usual.iter().chain(&[("archspec", "1")]).filter_map(|(name, it)| Some((*name, it.parse().ok()?)));
    let stated = source.virtual_packages.iter().map(|(name, version)| (&**name, version.clone()));
    let package = |(name, version): (&str, Version)| GenericVirtualPackage {
        name: PackageName::new_unchecked(format!("__{name}")),
        version,
        build_string: BuildString::new_unchecked(if name == "archspec" { platform.arch.name() } else { "0" }),
    };
    BTreeMap::from_iter(usual.chain(stated)).into_iter().map(package).collect()
}

fn site_packages(python: &PackageRecord, platform: Platform) -> Option<String> {
    let (major, minor) = python.version.as_major_minor()?;
    let usual = match platform.os {
        Os::Windows => "Lib/site-packages".to_owned(),
        Os::Linux | Os::Android => format!("lib/python{major}.{minor}/site-packages"),
    };
    Some(python.python_site_packages_path.clone().unwrap_or(usual))
}

fn pinned(
    source: &CondaSource,
    found: &RepoDataRecord,
    site_packages: Option<&String>,
) -> Result<CondaPackage, CondaError> {
    let record = &found.package_record;
    let (name, file) = (record.name.as_normalized().to_owned(), format!("{}/{}", record.subdir, found.identifier));
    let hash = record.sha256.and_then(|hash| Algorithm::Sha256.parse(&hex::encode(hash)).ok());
    let (hash, size) = hash.zip(record.size).ok_or_else(|| CondaError::Unhashed(file.clone()))?;
    let site_packages =
        record.noarch.is_python().then(|| site_packages.ok_or_else(|| CondaError::NoPython(name.clone())));
    Ok(CondaPackage {
        site_packages: site_packages.transpose()?.cloned(),
        channel: found.channel.clone().filter(|channel| source.channels.first().is_none_or(|it| it.name != *channel)),
        version: record.version.to_string(),
        name,
        file,
        size,
        hash,
    })
}
