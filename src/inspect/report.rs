//! Everything that `forge inspect` says of a prefix.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rayon::prelude::*;
use serde::Serialize;

use super::gpu::{self, Answer, GpuFile, Served, Service};
use super::linked::{LoadReport, Supply};
use super::{GpuTarget, InspectError, loader};
use crate::digest::TreeId;
use crate::relocate::{self, Finding, Leftover};
use crate::store::Contents;
use crate::tree::{Tree, TreePath};

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Report {
    pub tree: TreeId,
    /// Largest first.
    pub sizes: Vec<Size>,
    #[serde(flatten)]
    pub load: LoadReport,
    /// The recipe of each file in `load` and `gpu`.
    pub recipes: BTreeMap<TreePath, String>,
    /// Each library that is left to the host, and whether it is expected there.
    pub from_host: BTreeMap<String, bool>,
    /// What the host's C and C++ runtimes must offer, by `GLIBC`, `GLIBCXX` and `CXXABI`.
    pub floors: BTreeMap<String, Floor>,
    /// Libraries that are held or needed in more than one major version, with each one's name.
    pub several_majors: BTreeMap<String, BTreeSet<String>>,
    pub gpu: Vec<GpuFile>,
    pub leftovers: Vec<Leftover>,
    pub dangling: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Size {
    pub recipe: String,
    pub files: usize,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Floor {
    pub version: String,
    /// The first file that needs it.
    pub file: TreePath,
}

/// Reads every file of a composed tree. `owners` are the recipes that it was composed of.
pub fn report(
    contents: &dyn Contents,
    tree: &Tree,
    owners: &[(&str, &Tree)],
    sysroots: &[TreePath],
) -> Result<Report, InspectError> {
    let load = loader::check_outside(contents, tree, sysroots)?;
    let gpu = gpu::files(contents, tree)?;
    let entries: Vec<_> = tree.iter().collect();
    let leftovers =
        entries.par_iter().filter_map(|(path, entry)| relocate::leftover(contents, path, entry).transpose());

    let size = |(recipe, tree): &(&str, &Tree)| Size {
        recipe: (*recipe).into(),
        files: tree.files().count(),
        bytes: tree.size(),
    };
    let mut sizes: Vec<_> = owners.iter().map(size).collect();
    sizes.sort_by(|a, b| (b.bytes, &a.recipe).cmp(&(a.bytes, &b.recipe)));
    let from_host = load.needs().filter_map(|(_, need)| match need.supply {
        Supply::Host { expected } => Some((need.name.clone(), expected)),
        _ => None,
    });
    let listed = load.files.iter().map(|file| &file.path).chain(gpu.iter().map(|file| &file.path));
    Ok(Report {
        tree: tree.id(),
        sizes,
        recipes: recipes_of(tree, owners, listed),
        from_host: from_host.collect(),
        floors: floors(&load),
        several_majors: several_majors(&load),
        leftovers: leftovers.collect::<Result<_, _>>()?,
        dangling: relocate::dangling(contents, tree)?,
        gpu,
        load,
    })
}

impl Report {
    /// Takes the libraries that recipes declare to come from the host as expected there.
    pub fn expect_from_host(&mut self, is_declared: impl Fn(&str) -> bool) {
        self.from_host.iter_mut().for_each(|(name, expected)| *expected |= is_declared(name));
        for need in self.load.files.iter_mut().flat_map(|file| &mut file.needs) {
            if let Supply::Host { expected } = &mut need.supply {
                *expected = self.from_host[&need.name];
            }
        }
    }

    /// One sentence for each thing that `--strict` fails on.
    pub fn findings(&self) -> Vec<String> {
        let mut findings = self.load.problems();
        for (name, files) in self.load.unexpected_from_host() {
            let others = if files.len() > 1 { format!(" and {} more", files.len() - 1) } else { String::new() };
            findings.push(format!("no recipe supplies {name}, which is needed by `{}`{others}", files[0]));
        }
        for (library, names) in &self.several_majors {
            let names = Vec::from_iter(names.iter().map(String::as_str)).join(", ");
            findings.push(format!("{library} comes in several major versions: {names}"));
        }
        findings.extend(self.leftovers.iter().filter(|it| !it.in_binary).map(Leftover::to_string));
        findings.extend(self.dangling.iter().map(Finding::to_string));
        findings
    }

    /// Looks at each file that has code for cards of the target's maker.
    pub fn answer(&self, target: &GpuTarget) -> Answer {
        let served = |file: &GpuFile| Some(Served { path: file.path.clone(), service: target.service(&file.code)? });
        let files: Vec<_> = self.gpu.iter().filter_map(served).collect();
        let served = !files.is_empty() && files.iter().all(|file| file.service != Service::Unserved);
        Answer { target: target.to_string(), served, files }
    }
}

/// The one of `owners` that each of these paths of the composed `tree` came from.
pub fn recipes_of<'a>(
    tree: &Tree,
    owners: &[(&str, &Tree)],
    paths: impl Iterator<Item = &'a TreePath>,
) -> BTreeMap<TreePath, String> {
    // Composing moves some files, such as those behind an expanded symlink.
    let by_contents: HashMap<_, _> =
        owners.iter().rev().flat_map(|(recipe, tree)| tree.files().map(move |(_, file)| (file.id, recipe))).collect();
    let recipe = |path: &TreePath| {
        let entry = tree.get(path)?;
        let in_place = owners.iter().find(|(_, owner)| owner.get(path) == Some(entry)).map(|(recipe, _)| recipe);
        let recipe = in_place.or_else(|| by_contents.get(&entry.as_file()?.id).copied())?;
        Some((path.clone(), (*recipe).to_owned()))
    };
    paths.filter_map(recipe).collect()
}

fn floors(load: &LoadReport) -> BTreeMap<String, Floor> {
    let mut highest = BTreeMap::new();
    for (file, need) in load.needs().filter(|(_, need)| matches!(need.supply, Supply::Host { .. })) {
        for (family, number) in need.versions.iter().filter_map(|version| version_number(version)) {
            if ["GLIBC", "GLIBCXX", "CXXABI"].contains(&family)
                && highest.get(family).is_none_or(|(it, _)| number > *it)
            {
                highest.insert(family, (number, &file.path));
            }
        }
    }
    let floor = |(family, (number, file)): (&str, (Vec<u32>, &TreePath))| {
        let version = Vec::from_iter(number.iter().map(u32::to_string)).join(".");
        (family.to_owned(), Floor { version, file: file.clone() })
    };
    highest.into_iter().map(floor).collect()
}

/// `GLIBC_2.38` as its family and numbers.
pub(super) fn version_number(version: &str) -> Option<(&str, Vec<u32>)> {
    if version == "GLIBC_ABI_DT_RELR" {
        return Some(("GLIBC", vec![2, 36]));
    }
    let (family, number) = version.rsplit_once('_')?;
    Some((family, number.split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?))
}

fn several_majors(load: &LoadReport) -> BTreeMap<String, BTreeSet<String>> {
    let held =
        load.files.iter().filter(|file| !loader::is_in_stubs(&file.path)).filter_map(|file| file.soname.as_ref());
    let mut libraries = BTreeMap::<_, BTreeMap<_, _>>::new();
    for name in held.chain(load.needs().map(|(_, need)| &need.name)).filter(|name| !loader::is_expected_from_host(name))
    {
        if let Some((library, major)) = major(name) {
            libraries.entry(library.to_ascii_lowercase()).or_default().entry(major).or_insert(name);
        }
    }
    libraries.retain(|_, majors| majors.len() > 1);
    libraries.into_iter().map(|(library, majors)| (library, majors.into_values().cloned().collect())).collect()
}

/// From `libcudart.so.12.8` or `cudart64_12.dll`.
fn major(name: &str) -> Option<(&str, u32)> {
    let (library, version) = name.split_once(".so.").or_else(|| name.strip_suffix(".dll")?.rsplit_once("64_"))?;
    Some((library, version.split(['.', '_']).next()?.parse().ok()?))
}
