//! Composing a prefix, or finding that it is as it should be.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use rayon::prelude::*;

use super::environment::{Dialect, print_environment};
use super::replace::Replacement;
use super::{Composed, Composition, DESCRIPTION, FORMAT, MANIFEST, Prefix, PrefixError, findings};
use crate::build::{BuildError, Builder, Exports, Location, Outcome, Plan, Step, merge_recipes, toolchain_file};
use crate::digest::Fields;
use crate::store::{self, Contents, Sharing, Stamp, Store, StoredTree};
use crate::tree::{Entry, File, Mode, Tree, TreePath};

/// Makes `directory` the prefix of the plan's recipe. One that is already right is left alone.
pub fn compose(builder: &Builder, plan: &Plan, directory: &Path) -> Result<Prefix, PrefixError> {
    let store = builder.store();
    let members = builder.realize_closure([&plan.root])?;
    let path = super::replace::settle_path(directory)?;
    let directory = Path::new(&path);
    let mut fields = content_fields(&members).with("path", &path);
    members
        .iter()
        .for_each(|(step, _)| fields.set(format!("{} key", step.name()), format!("{} {}", step.key, step.label())));
    let key = fields.key("prefix");

    let _composer = store.lock(Fields::default().with("path", &path).key("prefix"), || ())?;
    let previous = Previous::read(directory);
    let composition = match previous {
        Some(previous) if previous.composition.key == key && previous.is_intact(directory) => previous.composition,
        previous => {
            let replacement = Replacement::begin(directory)?;
            let merged = merge_recipes(&members).map_err(BuildError::from)?;
            let exports = Exports::gather(&plan.members(), &merged, plan.root.platform)?;
            let placed = with_own_files(builder, plan, &merged, &exports, &path)?;
            let loadable = findings::report(builder, plan, &members, &merged)?;
            let stamps =
                place(store, &placed, replacement.path(), previous.as_ref().map(|previous| (previous, directory)))?;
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
                tree: merged.id(),
                recipes: members.iter().map(composed).collect(),
                placed: placed.id(),
                exports,
                key,
                stamps,
                loadable,
            };
            fs_err::write(replacement.path().join(MANIFEST), placed.to_manifest())?;
            fs_err::write(
                replacement.path().join(DESCRIPTION),
                serde_json::to_vec_pretty(&composition).map_err(io::Error::other)?,
            )?;
            replacement.commit()?;
            composition
        }
    };
    let trees = composition.recipes.iter().map(|recipe| recipe.tree).chain([composition.placed]);
    store.add_root(&directory.join(DESCRIPTION), trees.collect())?;
    Ok(Prefix { path, composition })
}

/// What decides a prefix's files and settings, wherever it is.
pub(super) fn content_fields(members: &[(&Arc<Step>, Outcome)]) -> Fields {
    let mut fields = Fields::default();
    for (step, outcome) in members {
        let needs = step.needs.iter().map(|need| need.name()).collect::<Vec<_>>().join(" ");
        let member =
            step.contribution().with("tree", outcome.tree.id()).with("platform", step.platform).with("needs", needs);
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
    let own = [
        ("forge/toolchain.cmake", toolchain_file(exports, plan.root.platform, Location::InPrefix)),
        ("forge/env.sh", print_environment(&exports.at(path), Dialect::Sh, |_| None)?),
    ];
    for (name, text) in own {
        tree.insert(TreePath::new(name)?, Entry::File(import.add_bytes(text.as_bytes(), Mode::Plain)?))?;
    }
    Ok(import.commit(tree)?)
}

/// What is at a prefix's path already.
pub(super) struct Previous {
    pub composition: Composition,
    pub tree: Tree,
}

impl Previous {
    pub fn read(directory: &Path) -> Option<Self> {
        let composition: Composition =
            serde_json::from_slice(&std::fs::read(directory.join(DESCRIPTION)).ok()?).ok()?;
        let manifest = std::fs::read(directory.join(MANIFEST)).ok()?;
        let sound = composition.format == FORMAT && composition.placed == blake3::hash(&manifest).into();
        Some(Self { tree: Tree::from_manifest(&manifest).ok().filter(|_| sound)?, composition })
    }

    fn is_intact(&self, directory: &Path) -> bool {
        store::is_placed(&self.tree, directory, &self.composition.stamps, &[DESCRIPTION, MANIFEST])
    }

    /// Whether the prefix holds this very file at `path`, untouched.
    fn holds(&self, directory: &Path, path: &TreePath, file: &File) -> bool {
        let stamp = self.composition.stamps.get(path).copied().unwrap_or(Stamp::stored(file));
        self.tree.get(path).and_then(Entry::as_file).is_some_and(|old| (old.id, old.mode) == (file.id, file.mode))
            && std::fs::symlink_metadata(directory.join(path.as_str()))
                .is_ok_and(|found| stamp.matches(&found, file.mode))
    }
}

/// Places the tree. Ninja and Make go by mtimes, so a file that differs from the previous prefix's
/// becomes a copy with the present time, and keeps that time for as long as it stays the same.
fn place(
    store: &Store,
    tree: &Tree,
    directory: &Path,
    previous: Option<(&Previous, &Path)>,
) -> Result<BTreeMap<TreePath, Stamp>, PrefixError> {
    let now = SystemTime::now();
    let files: Vec<_> = tree.files().filter(|_| previous.is_some()).collect();
    let own_stamp = |(path, file): &(&TreePath, &File)| {
        let (previous, old) = previous?;
        let kept = previous.holds(old, path, file);
        let stamp =
            if kept { *previous.composition.stamps.get(*path)? } else { Stamp { size: file.size, modified: now } };
        Some(((*path).clone(), (**file, stamp, kept.then(|| old.join(path.as_str())))))
    };
    let copies: BTreeMap<_, _> = files.par_iter().with_min_len(256).filter_map(own_stamp).collect();
    store.place(tree, directory, Sharing::ReflinksElseHardLinks, &|path| copies.contains_key(path))?;

    let copy = |(path, (file, stamp, kept)): (TreePath, (File, Stamp, Option<std::path::PathBuf>))| {
        let destination = directory.join(path.as_str());
        if kept.is_none_or(|old| std::fs::hard_link(old, &destination).is_err()) {
            let mut output = fs_err::File::create(&destination)?;
            io::copy(store.open(&file)?.file_mut(), output.file_mut())
                .and_then(|_| output.flush())
                .map_err(|error| store::naming(&destination, "write", error))?;
            output.file().set_modified(stamp.modified)?;
            output.set_permissions(store::read_only(file.mode))?;
        }
        // The file system may have rounded the time.
        Ok((path, Stamp::of(&fs_err::metadata(&destination)?)?))
    };
    copies.into_par_iter().map(copy).collect()
}
