//! A build's result: exactly what it did to its prefix. What a tree cannot record is refused.

use std::collections::BTreeSet;

use super::workspace::Workspace;
use super::{ExecError, LocalExecutor, debug_sources, foreign, lost_links, pinned, unusable_paths};
use crate::action::{Action, BuildTask};
use crate::assembly::{Index, Part, carry_licences, merge, merge_for_build, merge_members, undo_side_effects};
use crate::recipe::Globs;
use crate::relocate::{self, BuildPlaces, InstallRoot};
use crate::report::{Reporter, count, message};
use crate::sandbox::Overlay;
use crate::source::is_entry_script;
use crate::store::{StoreError, StoredTree, marks_of_change};
use crate::tree::{Entry, Tree, TreePath};

const SET_USER_OR_GROUP: u32 = 0o6000;

pub(super) fn take(
    local: &LocalExecutor,
    action: &Action,
    task: &BuildTask,
    workspace: &Workspace,
    from_host: &Globs,
) -> Result<StoredTree, ExecError> {
    let Workspace { setup, merged, needs, changes, .. } = workspace;
    let (name, inputs, reporter) = (&task.name, &action.inputs, &*local.reporter);
    check_recordable(name, workspace, reporter)?;
    // What the recipe's own prefix will have without this result.
    let lasting = Vec::from_iter(inputs.needs.iter().filter(|need| !inputs.build_only.contains(&need.name)).cloned());
    let lasting = (!inputs.build_only.is_empty()).then(|| merge_for_build(&local.store, &lasting)).transpose()?;

    let import = local.store.import()?;
    let mut after = changes.import(&import, needs)?;
    undo_side_effects(needs, &mut after);
    let mut added = additions(task, needs, lasting.as_ref().unwrap_or(merged), &after)?;
    foreign::check(local, action, task, &import, &added, needs)?;
    if setup.is_pinned {
        pinned::check_result(&import, action, task, &added, needs)?;
    }
    pinned::remove_mentions(&import, setup, &mut added)?;
    let roots = InstallRoot::declared(&task.relocate);
    let (mut result, tied) = if cfg!(windows) {
        relocate::unpadded_result(&import, &added, &setup.prefix, needs, &roots)?
    } else {
        (relocate::build_result(&import, &added, &setup.prefix, needs, &roots)?, Vec::new())
    };
    unusable_paths::of_unpadded(name, &tied).iter().for_each(|warning| reporter.warn(warning));

    let sources = local.store.require(inputs.sources)?;
    if !cfg!(windows) {
        let tools = merge_members(&local.store, &inputs.tools)?;
        let found = relocate::unusable(
            &import,
            &added,
            &BuildPlaces { prefix: &setup.prefix, sources: &sources, tools: &tools },
        )?;
        unusable_paths::warnings(name, &found).iter().for_each(|warning| reporter.warn(warning));
    }

    if let Some(lasting) = &lasting {
        let is_rewritten =
            |path: &&TreePath| after.get(path).is_some() && added.get(path).is_none() && Index::at(path).is_none();
        let touched = changes.touched(needs)?.into_iter().filter(is_rewritten);
        let adopted = touched.filter_map(|path| Some((path, merged.get(path)?)));
        let adopted: Vec<_> = adopted.filter(|(path, entry)| lasting.get(path) != Some(entry)).collect();
        adopted.iter().try_for_each(|(path, entry)| result.insert((*path).clone(), (*entry).clone()))?;
        if let [(first, _), ..] = adopted[..] {
            let files = count(adopted.len(), "file");
            let hint = "the build wrote to them, which `chmod` and `touch` also do; \
                if it should not ship them, leave them alone";
            reporter.warn(
                &message!("the result of `{name}` has {files} that its build needs have too, such as `{first}`")
                    .hint(hint),
            );
        }
    }
    if result.is_empty() {
        reporter.warn(
            &message!("the build of `{name}` installed nothing").hint("a build's result is what it adds to $PREFIX"),
        );
    }
    debug_sources::carry(&import, setup, task, [merged, lasting.as_ref().unwrap_or(merged)], &mut result)?;
    let shelved = lasting.as_ref().map(|_| merge_members(&local.store, &inputs.needs)).transpose()?;
    carry_licences(&mut result, &sources, &shelved.unwrap_or_default(), &inputs.build_only)?;
    let result = import.commit(result)?;

    let (store, directory, lasting) = (&*local.store, &setup.inside, lasting.as_ref().unwrap_or(merged));
    let search = lost_links::Search { store, name, directory, result: &result, lasting, from_host };
    search.warnings(inputs)?.iter().for_each(|warning| reporter.warn(warning));
    Ok(result)
}

fn check_recordable(name: &str, workspace: &Workspace, reporter: &dyn Reporter) -> Result<(), ExecError> {
    let (recipe, top) = (name.to_owned(), workspace.changes.directory());
    if !workspace.changes.is_in_place(&workspace.setup.directory) {
        return Err(ExecError::ReplacedPrefix { recipe });
    }
    for found in walkdir::WalkDir::new(top).min_depth(1).sort_by_file_name() {
        let found = found.map_err(|error| StoreError::Input(error.into()))?;
        let (kind, path) = (found.file_type(), found.path().strip_prefix(top).unwrap_or(found.path()).display());
        if !(kind.is_file() || kind.is_dir() || kind.is_symlink() || Overlay::is_removal(&found)) {
            return Err(ExecError::SpecialFile { recipe, path: path.to_string() });
        }
        let mode = || Some(marks_of_change(found.path(), &found.path().metadata().ok()?)?.2);
        if cfg!(unix) && kind.is_file() && mode().is_some_and(|mode| mode & SET_USER_OR_GROUP != 0) {
            reporter.warn(
                &message!("the build of `{name}` made `{path}` setuid or setgid, and the prefix's copy will not be")
                    .hint("a result keeps only the executable bit; set the others where the program is deployed"),
            );
        }
    }
    Ok(())
}

/// What `after` has that `before` lacks. Any other difference must be among the recipe's overrides,
/// and must come out the same when the result is merged with `lasting`.
fn additions(task: &BuildTask, before: &Tree, lasting: &Tree, after: &Tree) -> Result<Tree, ExecError> {
    let same = |a: &Entry, b: &Entry| match (a, b) {
        // Windows has no executable bit to keep.
        (Entry::File(a), Entry::File(b)) => a.id == b.id && (a.mode == b.mode || cfg!(windows)),
        _ => a == b,
    };
    let (recipe, mut added) = (task.name.clone(), Tree::default());
    let is_altered = |(path, old): &(&TreePath, &Entry)| after.get(path).is_none_or(|new| !same(old, new));
    let may_replace = |path: &&TreePath| {
        let is_file = |tree: &Tree| tree.get(path).and_then(Entry::as_file).is_some();
        (Index::at(path).is_some() && is_file(before) && is_file(after))
            || (is_entry_script(before, path) && after.get(path).is_some())
    };
    let (replaced, altered): (BTreeSet<_>, BTreeSet<_>) =
        before.iter().filter(is_altered).map(|(path, _)| path).partition(may_replace);
    if let Some(path) = altered.iter().find(|path| !task.overrides.matches(path)).map(|path| (*path).clone()) {
        let is_lost = after.get(&path).is_none() && lasting.get(&path).is_some();
        return Err(if is_lost {
            ExecError::RemovedNeed { recipe, path }
        } else {
            ExecError::ChangedNeed { recipe, path }
        });
    }
    for (path, entry) in after.iter().filter(|(path, _)| before.get(path).is_none() || altered.contains(path)) {
        added.insert(path.clone(), entry.clone())?;
    }
    if !altered.is_empty() {
        let needs = Part { name: "its needs", tree: lasting, overrides: &Globs::default(), above: BTreeSet::new() };
        let prefix =
            merge(&[needs, Part { name: &recipe, tree: &added, overrides: &task.overrides, above: [0].into() }])?;
        let below = altered.iter().flat_map(|path| prefix.below(path).map(|(path, _)| path).chain([*path]));
        if let Some(path) = below.into_iter().find(|path| prefix.get(path).is_some() && after.get(path).is_none()) {
            return Err(ExecError::RemovedNeed { recipe, path: path.clone() });
        }
    }
    // In a prefix, these take the place of the needs' without being declared.
    for (path, entry) in after.iter().filter(|(path, _)| replaced.contains(path)) {
        added.insert(path.clone(), entry.clone())?;
    }
    Ok(added)
}
