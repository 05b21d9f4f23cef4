//! Composing a prefix, or finding that it is as it should be.

use std::io;
use std::path::Path;
use std::sync::Arc;

use super::environment::{Dialect, print_environment};
use super::findings::Findings;
use super::previous::{Previous, place};
use super::replace::{Replacement, key_of_path, settle_path};
use super::{Composed, Composition, DESCRIPTION, FORMAT, MANIFEST, Prefix, PrefixError};
use crate::build::{BuildError, Builder, Exports, Location, Outcome, Plan, Step, merge_recipes, toolchain_file};
use crate::digest::{Fields, Key};
use crate::parallel;
use crate::store::StoredTree;
use crate::tree::{Entry, Mode, Tree, TreePath};

type Members<'a> = [(&'a Arc<Step>, Outcome)];

/// Makes `directory` the prefix of the plan's recipe. One that is already right is left alone.
pub fn compose(builder: &Builder, plan: &Plan, directory: &Path) -> Result<Prefix, PrefixError> {
    let members = builder.realize_closure([&plan.root])?;
    let path = settle_path(directory)?;
    let directory = Path::new(&path);
    let _composer = builder.store().lock(key_of_path(directory), || ())?;
    let key = composition_key(&members, &path);
    let prefix = match Previous::read(directory) {
        Some(previous) if previous.composition.key == key && previous.is_intact() => {
            Replacement::clear(directory)?;
            Prefix { path, composition: previous.composition, obstacle: None }
        }
        previous => compose_anew(builder, plan, &members, path, previous)?,
    };
    let Composition { recipes, placed, .. } = &prefix.composition;
    let trees = recipes.iter().map(|recipe| recipe.tree).chain([*placed]);
    builder.store().add_root(&prefix.path().join(DESCRIPTION), trees.collect())?;
    Ok(prefix)
}

fn compose_anew(
    builder: &Builder,
    plan: &Plan,
    members: &Members,
    path: String,
    previous: Option<Previous>,
) -> Result<Prefix, PrefixError> {
    let (store, path_key) = (builder.store(), key_of_path(Path::new(&path)));
    let replacement = Replacement::begin(Path::new(&path))?;
    let merged = merge_recipes(members).map_err(BuildError::from)?;
    let exports = Exports::gather(&plan.members(), &merged, plan.root.platform)?;
    let fill = || {
        let placed = with_own_files(builder, plan, &merged, &exports, &path)?;
        let previous = previous.or_else(|| Previous::recall(store, path_key, &placed));
        let (stamps, manifest) =
            rayon::join(|| place(store, &placed, replacement.path(), previous.as_ref()), || placed.to_manifest());
        Ok::<_, PrefixError>((placed.id(), stamps?, manifest))
    };
    let (filled, (findings, tree)) = parallel::beside(fill, || (Findings::of(builder, &merged), merged.id()));
    let (placed, stamps, manifest) = filled?;
    let obstacle = findings?.report(builder, plan, members);

    let composed = |(step, outcome): &(&Arc<Step>, Outcome)| Composed {
        name: step.name().to_owned(),
        version: step.recipe.version.clone(),
        key: step.key,
        tree: outcome.tree.id(),
    };
    let composition = Composition {
        format: FORMAT,
        name: plan.root.name().to_owned(),
        platform: plan.root.platform,
        tree,
        recipes: members.iter().map(composed).collect(),
        placed,
        exports,
        key: composition_key(members, &path),
        stamps,
        loadable: obstacle.is_none(),
    };
    let description = serde_json::to_vec_pretty(&composition).map_err(io::Error::other)?;
    fs_err::write(replacement.path().join(MANIFEST), &manifest)?;
    Previous::describe(replacement.path(), &description)?;
    // First, so that a full store fails the command with the prefix as it was.
    Previous::remember(store, path_key, &description, &manifest)?;
    replacement.commit()?;
    Ok(Prefix { path, composition, obstacle })
}

fn composition_key(members: &Members, path: &str) -> Key {
    let mut fields = content_fields(members).with("path", path);
    for (step, _) in members {
        fields.set(format!("{} key", step.name()), format!("{} {}", step.key, step.label()));
    }
    fields.key("prefix")
}

/// What decides a prefix's files and settings, wherever it is.
pub(super) fn content_fields(members: &Members) -> Fields {
    let mut fields = Fields::default();
    for (step, outcome) in members {
        let member = step.contribution_with(outcome.tree.id()).with("platform", step.platform);
        fields.nest(&format!("{} ", step.name()), &member);
    }
    fields
}

/// The merged tree as it must be at `path`, with the toolchain file and the environment.
fn with_own_files(
    builder: &Builder,
    plan: &Plan,
    merged: &Tree,
    exports: &Exports,
    path: &str,
) -> Result<StoredTree, PrefixError> {
    if merged.get("forge").is_some() {
        return Err(PrefixError::Reserved(plan.root.name().to_owned()));
    }
    let import = builder.store().import()?;
    let mut tree = crate::build::patched_for(&import, merged.clone(), Path::new(path))?;
    let (script, dialect) =
        if cfg!(windows) { ("forge/env.ps1", Dialect::PowerShell) } else { ("forge/env.sh", Dialect::Sh) };
    let own = [
        ("forge/toolchain.cmake", toolchain_file(exports, plan.root.platform, Location::InPrefix)),
        (script, print_environment(&exports.at(path), dialect, |_| None)?),
    ];
    let batch = super::batch::movable_environment(exports, plan.root.platform);
    for (name, text) in own.into_iter().chain(batch.map(|text| ("forge/env.cmd", text))) {
        tree.insert(TreePath::new(name)?, Entry::File(import.add_bytes(text.as_bytes(), Mode::Plain)?))?;
    }
    Ok(import.commit(tree)?)
}
