//! Composing a prefix, or finding that it is as it should be.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::bundle::{SUPPLIERS, describe_suppliers};
use super::environment::{Dialect, print_environment};
use super::findings::Findings;
use super::previous::{Previous, place};
use super::replace::{Kind, Replacement, key_of_path, settle_path};
use super::{Composed, Composition, DESCRIPTION, FORMAT, MANIFEST, Members, Prefix, PrefixError};
use crate::action::{Member, key_of};
use crate::assembly::{Exports, Location, merge_with_warnings, patched_for, toolchain_file};
use crate::digest::{Key, TreeId};
use crate::engine::{Outcome, Report, Services};
use crate::lockfile::BUILDER;
use crate::parallel;
use crate::plan::{Plan, Step};
use crate::store::{Store, StoredTree};
use crate::tree::{Entry, Mode, Tree, TreePath};

/// Where a prefix goes.
pub struct Place {
    pub directory: PathBuf,
    /// Stands for the recipe, variant and platform, if forge named the directory after them. Two of
    /// those can spell one name, and neither may replace the other's prefix.
    pub owner: Option<Key>,
    /// For when the directory is another's.
    pub otherwise: Option<PathBuf>,
}

/// What is to be at a path.
struct Wanted<'a> {
    plan: &'a Plan,
    results: &'a Members<'a>,
    members: Vec<Member>,
    path: String,
    owner: Option<Key>,
    key: Key,
}

/// Makes the prefix of the plan's recipe, and holds it. One that is already right is left alone. While it exists,
/// `gc` spares its trees and the `imports` that its recipes were read from.
pub fn compose(
    services: &Services,
    plan: &Plan,
    report: &Report,
    place: Place,
    imports: &[TreeId],
) -> Result<Prefix, PrefixError> {
    let (store, Place { directory, owner, otherwise }) = (&services.store, place);
    let (results, members) = (report.members([&plan.root])?, report.prefix([&plan.root])?);
    let path = settle_path(&directory)?;
    let waiting = || services.reporter.status("Waiting", &format!("for another forge that is using {path}"));
    let lock = store.lock(key_of_path(Path::new(&path)), waiting)?;
    let previous = Previous::read(Path::new(&path));
    if let Some(other) = previous.as_ref().filter(|it| it.composition.owner.zip(owner).is_some_and(|(a, b)| a != b)) {
        let (owner_name, name) = (other.composition.name.clone(), plan.root.name().to_owned());
        let directory = otherwise.ok_or(PrefixError::Taken { path: directory, owner: owner_name, name })?;
        drop(lock);
        return compose(services, plan, report, Place { directory, owner, otherwise: None }, imports);
    }
    let names = Vec::from_iter(results.iter().map(|(step, _)| {
        let bundle = &step.recipe.bundle;
        (step.key, step.label(), &bundle.loaded, &bundle.files, &bundle.exclude)
    }));
    let key = key_of("prefix", &(BUILDER, super::cmake::MODULES, &members, names, plan.root.platform, &path, owner));
    let key = plan.profile.iter().fold(key, |key, it| key_of("prefix in a profile", &(key, &it.name, &it.flags)));
    let prefix = match previous {
        Some(previous) if previous.composition.key == key && previous.is_intact() => {
            Replacement::clear(Path::new(&path))?;
            Prefix { path, composition: previous.composition, obstacle: None, lock: None }
        }
        previous => compose_anew(services, Wanted { plan, results: &results, members, path, owner, key }, previous)?,
    };
    let Composition { recipes, placed, .. } = &prefix.composition;
    let trees = recipes.iter().map(|recipe| recipe.tree).chain([*placed]).chain(imports.iter().copied());
    store.add_root(&prefix.path().join(DESCRIPTION), trees.collect())?;
    Ok(Prefix { lock: Some(lock), ..prefix })
}

fn compose_anew(services: &Services, wanted: Wanted, previous: Option<Previous>) -> Result<Prefix, PrefixError> {
    let Wanted { plan, results, members, path, owner, key } = wanted;
    let (store, path_key) = (&*services.store, key_of_path(Path::new(&path)));
    let replacement = Replacement::begin(Kind::Prefix, Path::new(&path))?;
    let (merged, warnings) = merge_with_warnings(store, &members)?;
    warnings.iter().for_each(|warning| services.reporter.warn(warning));
    super::other_platform::warn(services, results)?;
    let mut exports = Exports::gather(&members, &merged, plan.root.platform)?;
    exports.profile = plan.profile.as_ref().map(|profile| profile.name.clone());
    if let Some(flags) = plan.profile_flags() {
        exports.add_profile((**flags).clone(), plan.root.platform);
    }
    let fill = || {
        let placed = with_own_files(store, plan, results, &members, &merged, &exports, &path)?;
        let previous = previous.or_else(|| Previous::recall(store, path_key, &placed));
        let (stamps, manifest) =
            rayon::join(|| place(store, &placed, replacement.path(), previous.as_ref()), || placed.to_manifest());
        Ok::<_, PrefixError>((placed.id(), stamps?, manifest, previous.and_then(|it| it.composition.lineage)))
    };
    let (filled, (findings, tree)) = parallel::beside(fill, || (Findings::of(store, &merged, results), merged.id()));
    let (placed, stamps, manifest, lineage) = filled?;
    let obstacle = findings?.report(services, plan, results);

    let composed = |(step, outcome): &(&Arc<Step>, &Outcome)| Composed {
        name: step.name().to_owned(),
        version: step.recipe.version.clone(),
        key: step.shown_key(),
        tree: outcome.tree.id(),
        checkouts: step.checkouts.iter().map(|copy| copy.directory.to_string_lossy().into_owned()).collect(),
    };
    let composition = Composition {
        format: FORMAT,
        name: plan.root.name().to_owned(),
        platform: plan.root.platform,
        owner,
        tree,
        recipes: results.iter().map(composed).collect(),
        placed,
        exports,
        key,
        stamps,
        lineage: lineage.or_else(|| Some(key_of("lineage", &format!("{:?}", SystemTime::now())))),
        loadable: obstacle.is_none(),
    };
    let description = serde_json::to_vec_pretty(&composition).map_err(io::Error::other)?;
    fs_err::write(replacement.path().join(MANIFEST), &manifest)?;
    Previous::describe(replacement.path(), &description)?;
    // First, so that a full store fails the command with the prefix as it was.
    Previous::remember(store, path_key, &description, &manifest)?;
    replacement.commit()?;
    Ok(Prefix { path, composition, obstacle, lock: None })
}

/// The merged tree as it must be at `path`, with the toolchain file and the environment.
fn with_own_files(
    store: &Store,
    plan: &Plan,
    results: &Members,
    members: &[Member],
    merged: &Tree,
    exports: &Exports,
    path: &str,
) -> Result<StoredTree, PrefixError> {
    if merged.get("forge").is_some() {
        return Err(PrefixError::Reserved(plan.root.name().to_owned()));
    }
    let import = store.import()?;
    let mut tree = patched_for(&import, merged.clone(), Path::new(path))?;
    let (script, dialect) =
        if cfg!(windows) { ("forge/env.ps1", Dialect::PowerShell) } else { ("forge/env.sh", Dialect::Sh) };
    let toolchain = toolchain_file(exports, plan.root.platform, Location::InPrefix);
    let cmake = super::cmake::files(&toolchain, results, members, merged);
    let own =
        [(SUPPLIERS, describe_suppliers(results)?), (script, print_environment(&exports.at(path), dialect, |_| None)?)];
    let batch = super::batch::movable_environment(exports, plan.root.platform);
    for (name, text) in own.into_iter().chain(cmake).chain(batch.map(|text| ("forge/env.cmd", text))) {
        tree.insert(TreePath::new(name)?, Entry::File(import.add_bytes(text.as_bytes(), Mode::Plain)?))?;
    }
    Ok(import.commit(tree)?)
}
