//! What is special about a build that draws on a checkout: its directory stays, and it leaves compile commands.

use super::{Engine, EngineError, Outcome, Provenance};
use crate::action::key_of;
use crate::digest::Key;
use crate::exec::Keeping;
use crate::explain::CONTENT_KEY;
use crate::plan::{Stage, Step, closure};
use crate::store::optional;

/// `None` for a step that draws on no checkout.
pub(super) fn keeping<'a>(step: &'a Step, stage: &'a Stage) -> Option<Keeping<'a>> {
    step.is_local().then(|| {
        let needs = closure(step.needs.iter().chain(&stage.build_needs));
        let changing = needs.into_iter().filter(|need| need.is_local()).map(|need| need.name()).collect();
        Keeping { checkout: step.checkout(), changing, is_clean: false, is_repeated: false }
    })
}

/// Names the directory by the project and the variant, so that a changed recipe replaces it.
pub(super) fn directory(step: &Step, stage: &Stage) -> Key {
    let notes = Vec::from_iter(step.checkouts.iter().map(|copy| copy.notes.to_string_lossy()));
    let surroundings = Vec::from_iter(stage.base.iter().chain(&stage.tools).map(|input| input.name()));
    let options = Vec::from_iter(step.options_below().into_iter().map(|(name, value)| (name, value.as_typed())));
    let profile = step.recipe.profile.as_ref().map(|profile| &profile.name);
    key_of("kept directory", &(notes, step.name(), step.platform, profile, options, surroundings))
}

/// Remembers the compile commands of a build, and brings them back with its result, as after a switch of branch.
pub(super) fn match_commands(engine: &Engine, step: &Step, outcome: &Outcome) -> Result<(), EngineError> {
    let Some((checkout, build)) = step.checkout().zip(outcome.record.fields.get(CONTENT_KEY)) else { return Ok(()) };
    let (store, path) = (&engine.services.store, checkout.copy.compile_commands());
    let (of_build, present) = (key_of("compile commands", &build), optional(fs_err::read(&path))?);
    // Most edits leave them as they are, so they are kept by their hash.
    let hash = |text: &[u8]| Key::from(blake3::hash(text));
    if outcome.provenance == Provenance::Built {
        let Some(text) = present else { return Ok(()) };
        let key = hash(&text);
        if store.memo(key).as_ref() != Some(&text) {
            store.set_memo(key, &text)?;
        }
        return Ok(store.set_memo(of_build, key.as_bytes())?);
    }
    let key = store.memo(of_build).and_then(|bytes| bytes.try_into().ok()).map(Key::from_bytes);
    let remembered = key.and_then(|key| store.memo(key).filter(|text| hash(text) == key));
    if let Some(text) = remembered.filter(|text| present.as_ref() != Some(text)) {
        fs_err::write(path, text)?;
    }
    Ok(())
}
