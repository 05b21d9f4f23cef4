//! `--source NAME=DIR`: the checkouts that replace recipes' sources.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{Context, Selection};
use crate::action::key_of;
use crate::cli::Result;
use crate::platform::real_path;
use crate::report::{Message, Reporter, message, suggestion};
use crate::source::WorkingCopy;
use crate::store::{hand_over, make_directories, optional};

const GENERATION: &str = "generation";

/// For a command or a flag that would let something made from a checkout leave this machine.
pub fn refuse(context: &Context, what: &str) -> Result<()> {
    if context.global.source.is_empty() {
        return Ok(());
    }
    Err(message!("{what} does not take --source, because what is made from a checkout stays on this machine")
        .hint("commit the change, and give the recipe that commit or a patch")
        .into())
}

/// Checks `--source` against the selections, and gives the checkouts.
pub fn find(context: &Context, selections: &[Selection]) -> Result<Vec<WorkingCopy>> {
    let recipes = || selections.iter().flat_map(|selection| &selection.graph.nodes).map(|node| &node.recipe);
    let mut copies = Vec::<WorkingCopy>::new();
    for (name, given) in &context.global.source {
        let Some(recipe) = recipes().find(|recipe| recipe.name == *name) else {
            let roots = BTreeSet::from_iter(selections.iter().map(|selection| &selection.target.name));
            let error = message!("--source names `{name}`, which this build does not use")
                .with_hints(suggestion(name, recipes().map(|recipe| &recipe.name)))
                .with_hints(roots.first().map(|root| format!("`forge graph {root}` shows the recipes that it uses")));
            return Err(error.into());
        };
        if recipe.sources.is_empty() {
            let hint = "--source replaces the first [[source]] of a recipe";
            return Err(message!("`{name}` has no source to replace").hint(hint).into());
        }
        let directory = directory(context, name, given)?;
        match copies.iter().find(|copy| copy.recipe == *name) {
            Some(same) if same.directory == directory => continue,
            Some(_) => return Err(message!("--source names two directories for `{name}`").hint("give one").into()),
            None => {}
        }
        let notes = notes(context, name)?;
        context.terminal.status("Using", &format!("{name} from {}", directory.display()));
        copies.push(WorkingCopy { recipe: name.clone(), directory, generation: generation(&notes)?, notes });
    }
    Ok(copies)
}

/// Makes the next build of each checkout begin from nothing.
pub fn start_anew(context: &Context) -> Result<()> {
    for (name, _) in &context.global.source {
        optional(fs_err::remove_file(notes(context, name)?.join(GENERATION)))?;
    }
    Ok(())
}

fn directory(context: &Context, name: &str, given: &str) -> std::result::Result<PathBuf, Message> {
    // Some shells do not expand it after `NAME=`.
    let in_home = Path::new(given).strip_prefix("~").ok().and_then(|rest| Some(context.env.home()?.join(rest)));
    let path = in_home.unwrap_or_else(|| context.directory.join(given));
    real_path(&path).ok().filter(|path| path.is_dir() && !given.is_empty()).ok_or_else(|| {
        message!("--source {name}={given} names no directory")
            .hint(format!("give the top of a checkout; a relative path starts at {}", context.directory.display()))
    })
}

fn notes(context: &Context, name: &str) -> io::Result<PathBuf> {
    Ok(context.project.state_directory()?.join(format!("{name}.checkout")))
}

/// It is made on first use. Of two processes that make it at once, both take the first one's.
fn generation(notes: &Path) -> io::Result<String> {
    let path = notes.join(GENERATION);
    if !path.exists() {
        make_directories(notes)?;
        let fresh = key_of(GENERATION, &(notes.to_string_lossy(), SystemTime::now(), std::process::id()));
        let mut draft = tempfile::Builder::new().make_in(notes, |path| std::fs::File::create_new(path))?;
        draft.write_all(&fresh.short().as_bytes()[..8])?;
        if let Err(refusal) = draft.persist_noclobber(&path)
            && !path.exists()
        {
            return Err(refusal.error);
        }
        hand_over(&path);
    }
    fs_err::read_to_string(path)
}
