//! `forge update --catalog`: taking the catalog's corrections into the project's copies.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use serde_json::{Value, json};

use super::context::{Context, Selection};
use super::lock::every_form;
use super::{Result, print, print_json};
use crate::document::mask_passwords;
use crate::lock::inherit_pins;
use crate::project::{CatalogCopy, Change, Corrections, Project, related};
use crate::recipe::Shelf;
use crate::report::{Message, Reporter, count, listed, message};

/// The copies that `names` must move with or, with no name, all.
pub(super) fn copies(context: &Context, names: &[String]) -> Result<Vec<CatalogCopy>> {
    let recipes = context.project.recipes();
    let mut copies = CatalogCopy::all(&recipes).collect::<std::result::Result<Vec<_>, _>>()?;
    for name in names.iter().filter(|name| copies.iter().all(|copy| copy.name != *name)) {
        context.project.template(name)?;
    }
    if !names.is_empty() {
        let related = related(&recipes, &copies, names);
        copies.retain(|copy| related.contains(copy.name));
    }
    Ok(copies)
}

/// Says which copies the catalog has corrections for, if any.
pub(super) fn old_copies(context: &Context) -> Option<Message> {
    // A file that cannot be read is reported by what uses it.
    let old = Vec::from_iter(CatalogCopy::all(&context.project.recipes()).flatten().filter(CatalogCopy::is_old));
    let files = listed(old.iter().map(|copy| format!("{}.toml", copy.name)));
    let message = message!("the catalog has corrections for {files} in recipes/, and its other recipes expect them");
    (!old.is_empty())
        .then(|| message.hint("run `forge update --catalog`, which keeps your edits; --dry-run shows the diff"))
}

pub(super) fn take(mut context: Context, names: &[String], dry_run: bool, json: bool) -> Result {
    if context.global.locked && !dry_run {
        return Err(message!("--locked forbids changing recipes")
            .hint("add --dry-run to see what would change")
            .into());
    }
    let copies = copies(&context, names)?;
    let corrections =
        Corrections::of(&context.project.recipes(), &Vec::from_iter(copies.iter().filter(|it| it.is_old())))?;
    if json {
        print_json(&json_of(&corrections))?;
    } else if dry_run {
        corrections.changes.iter().try_for_each(|(path, change)| print(diff(path, change)))?;
    }
    if !corrections.conflicts.is_empty() {
        if !dry_run {
            corrections.write_conflicts()?;
        }
        return Err(conflicts(&corrections, dry_run).into());
    }
    if corrections.changes.is_empty() {
        context.terminal.status("Checked", "the catalog has no corrections to take");
        return Ok(ExitCode::SUCCESS);
    }

    let before = overruled(&context)?;
    let selections = load_corrected(&mut context, &corrections)?;
    let terminal = &context.terminal;
    for (name, key) in overruled(&context)?.difference(&before) {
        let warning = message!("`{key}` in recipes/{name}.toml now loses to a [when] of a file that it extends");
        terminal.warn(&warning.hint("to have it win with any options, move it under [when.true] in that recipe"));
    }
    if dry_run {
        terminal.status("Would change", &count(corrections.changes.len(), "file"));
    } else {
        let pins = context.pins()?;
        corrections.write()?;
        for (path, change) in &corrections.changes {
            let (verb, rest) = match action(change) {
                "add" => ("Adding", " from the catalog"),
                "remove" => ("Removed", ", which the catalog has dropped"),
                "merge" => ("Merged", ", with your edits"),
                _ => ("Updated", ""),
            };
            terminal.status(verb, &format!("recipes/{path}{rest}"));
        }
        context.adopt(&selections)?;
        selections.iter().for_each(|selection| inherit_pins(&pins, &selection.graph));
        pins.save(&[])?;
    }
    corrections.notes.iter().for_each(|note| terminal.status("Note", note));
    let own = own_recipes_affected(&context, &corrections)?;
    if !own.is_empty() {
        terminal.status("Note", &format!("check your recipes that extend a corrected file: {}", listed(own)));
    }
    if !dry_run {
        terminal.status("Next", "forge lock, which pins what is new and drops what is unused");
    }
    Ok(ExitCode::SUCCESS)
}

/// The forms of the recipes that the corrections reach, as they will be. Each that loads now must load then.
fn load_corrected(context: &mut Context, corrections: &Corrections) -> Result<Vec<Selection>> {
    let (names, drafts) = (context.project.names()?, corrections.drafts());
    context.project.try_drafts(drafts.clone());
    let mut selections = match every_form(context, &names) {
        Ok(selections) => selections,
        Err(_) => {
            context.project.try_drafts(BTreeMap::new());
            let sound =
                Vec::from_iter(names.into_iter().filter(|it| every_form(context, std::slice::from_ref(it)).is_ok()));
            context.project.try_drafts(drafts.clone());
            every_form(context, &sound).map_err(|error| {
                Message::of(&*error)
                    .after("no file was changed, because a recipe would not load with the corrections: ")
                    .hint("undo that edit or move that recipe aside, take the corrections, and then put it back")
            })?
        }
    };
    selections.retain(|selection| {
        let mut files = selection.graph.nodes.iter().flat_map(|node| node.recipe.document.files());
        files.any(|file| drafts.contains_key(file.path()))
    });
    Ok(selections)
}

/// Each of the user's own recipes with each key of it that a condition may replace.
fn overruled(context: &Context) -> Result<BTreeSet<(String, String)>> {
    let (names, catalog) = (context.project.own_names()?, Project::catalog_names());
    let own = names.iter().filter(|name| !catalog.contains(name)).filter_map(|it| context.project.template(it).ok());
    Ok(own.flat_map(|it| it.overruled().into_iter().map(move |key| (it.name.clone(), key))).collect())
}

fn own_recipes_affected(context: &Context, corrections: &Corrections) -> Result<Vec<String>> {
    let (drafts, catalog) = (corrections.drafts(), Project::catalog_names());
    let is_affected = |name: &String| {
        let template = context.project.template(name);
        template.is_ok_and(|template| template.document.files().any(|file| drafts.contains_key(file.path())))
    };
    Ok(context.project.names()?.into_iter().filter(|name| !catalog.contains(name) && is_affected(name)).collect())
}

fn conflicts(corrections: &Corrections, dry_run: bool) -> Message {
    let files = listed(corrections.conflicts.keys().map(|path| format!("recipes/{path}")));
    let message = message!("your edits and the catalog's corrections conflict in {files}, so no recipe was changed");
    if dry_run {
        return message.hint("without --dry-run, forge writes a .merge file for you to settle");
    }
    let sides = listed(corrections.conflicts.values().map(|(side, _)| format!("recipes/{side}")));
    message.hint(format!("settle the parts between <<<<<<< and >>>>>>> in {sides}, and run this command again"))
}

fn action(change: &Change) -> &'static str {
    match change {
        Change { old: None, .. } => "add",
        Change { new: None, .. } => "remove",
        Change { is_merged: true, .. } => "merge",
        _ => "replace",
    }
}

fn diff(path: &str, Change { old, new, .. }: &Change) -> String {
    let name = |text: &Option<String>, side| {
        text.as_ref().map_or("/dev/null".to_owned(), |_| format!("{side}/recipes/{path}"))
    };
    let mut options = diffy::DiffOptions::new();
    options.set_original_filename(name(old, "a")).set_modified_filename(name(new, "b"));
    let [old, new] = [old, new].map(|text| text.as_deref().unwrap_or_default());
    mask_passwords(&options.create_patch(old, new).to_string())
}

fn json_of(corrections: &Corrections) -> Value {
    let file = |path: &String| format!("recipes/{path}");
    let change = |(path, it): (&String, _)| json!({ "file": file(path), "action": action(it), "diff": diff(path, it) });
    let conflicts = corrections.conflicts.iter().map(|(path, it)| json!({ "file": file(path), "merge": file(&it.0) }));
    let changes = Value::from_iter(corrections.changes.iter().map(change));
    json!({ "changes": changes, "conflicts": Value::from_iter(conflicts) })
}
