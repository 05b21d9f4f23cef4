//! Why a step has no result: the fields that differ from those of the nearest result it once had,
//! followed down through its inputs to the first cause.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::step::source_fields;
use super::{BuildError, Builder, Step, closure};
use crate::digest::{Fields, Key};
use crate::relocate::PREFIX;
use crate::store::Record;

/// Fields of a record that no key hashes.
pub(super) const CONTENT_KEY: &str = "content-key";
const WORDING: &str = "wording";

/// Longer values are not shown on a line.
const SHOWN_WIDTH: usize = 80;

/// One field that differs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Cause {
    /// Whose field it is.
    pub recipe: String,
    pub field: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

/// A step's fields in full: its own, its options, and the key and exports of each recipe that its
/// build can see.
pub(super) fn explanation(step: &Step) -> Fields {
    let mut fields = step.own.clone().with(WORDING, &step.recipe.wording);
    fields.nest("", &source_fields(&step.sources));
    step.recipe.options.iter().for_each(|(name, value)| fields.set(format!("option.{name}"), value));
    for (field, input) in visible_inputs(step) {
        if input.layer().is_none() {
            fields.nest(&format!("{field} "), &input.contribution());
        }
        fields.set(field, input.key);
    }
    fields
}

fn visible_inputs(step: &Step) -> Vec<(String, &Arc<Step>)> {
    let with_needs = |(part, input)| {
        if part == "from" { vec![input] } else { closure([input]) }.into_iter().map(move |it| (part, it))
    };
    let mut inputs: Vec<_> =
        step.inputs().flat_map(with_needs).map(|(part, input)| (format!("{part}.{}", input.name()), input)).collect();
    inputs.sort_by(|a, b| a.0.cmp(&b.0));
    inputs.dedup_by(|a, b| a.0 == b.0);
    inputs
}

impl Builder {
    /// What differs from the nearest result of the same recipe; `None` if the store has none.
    pub fn causes(&self, step: &Step) -> Result<Option<Vec<Cause>>, BuildError> {
        let now = explanation(step);
        let earlier = self.history().get(step.name()).into_iter().flatten().filter(|record| record.step == step.kind());
        let Some(nearest) = earlier.min_by_key(|record| differences(&record.fields, &now).len()) else {
            return Ok(None);
        };
        let mut causes = BTreeSet::new();
        self.follow(step, &nearest.fields, &mut causes, &mut HashSet::new())?;
        let mut seen = HashSet::new();
        let mut causes = Vec::from_iter(causes);
        causes.sort_by_key(|cause| (!cause.field.starts_with("option."), cause.recipe != step.name()));
        causes.retain(|cause| seen.insert(cause.identity()));
        Ok(Some(causes))
    }

    /// For a status line. Empty for a first build.
    pub(super) fn short_reason(&self, step: &Step) -> String {
        let Ok(Some(causes)) = self.causes(step) else { return String::new() };
        let Some(first) = causes.first() else {
            return "its result is damaged, or its needs were built again".to_owned();
        };
        let whose = if first.recipe == step.name() || first.field.starts_with("option.") {
            String::new()
        } else {
            format!("{}: ", first.recipe)
        };
        let more = if causes.len() > 1 { format!(", and {} more", causes.len() - 1) } else { String::new() };
        format!("{whose}{first}{more}")
    }

    /// The records that the store had before this run's builds, by recipe, the latest first.
    fn history(&self) -> &HashMap<String, Vec<Record>> {
        self.history.get_or_init(|| {
            let mut history = HashMap::<_, Vec<_>>::new();
            let records = self.store().records().unwrap_or_default().into_iter();
            records
                .filter(|record| record.fields.get(WORDING).is_some())
                .for_each(|record| history.entry(record.name.clone()).or_default().push(record));
            history
        })
    }

    fn follow(
        &self,
        step: &Step,
        old: &Fields,
        causes: &mut BTreeSet<Cause>,
        seen: &mut HashSet<Key>,
    ) -> Result<(), BuildError> {
        let now = explanation(step);
        let differing = differences(old, &now);
        let inputs: HashMap<_, _> = visible_inputs(step).into_iter().collect();
        let option_changed = differing.iter().any(|field| field.starts_with("option."));
        let only_rendered_anew = option_changed && old.get(WORDING) == now.get(WORDING);
        for field in &differing {
            let (before, after) = (old.get(field), now.get(field));
            if let (Some(input), Some(old_key)) = (inputs.get(*field), before.and_then(|key| key.parse().ok()))
                && let Some(record) =
                    self.store().record(old_key)?.filter(|record| record.fields.get(WORDING).is_some())
            {
                if seen.insert(input.key) {
                    self.follow(input, &record.fields, causes, seen)?;
                }
                continue;
            }
            let in_both = before.is_some() && after.is_some();
            if (only_rendered_anew && !stands_apart_from_options(field, in_both))
                || follows_from_another(field, &differing, old, &now)
            {
                continue;
            }
            // `need.zlib export.env.X` is zlib's field.
            let theirs = field.split_once(' ').and_then(|(input, field)| Some((inputs.get(input)?.name(), field)));
            let (recipe, field) = theirs.unwrap_or((step.name(), field));
            let shown = |value: &str| value.replace(PREFIX, "$PREFIX");
            causes.insert(Cause {
                recipe: recipe.to_owned(),
                field: field.to_owned(),
                old: before.map(shown),
                new: after.map(shown),
            });
        }
        Ok(())
    }
}

fn differences<'a>(old: &'a Fields, new: &'a Fields) -> BTreeSet<&'a str> {
    let names = old.iter().chain(new.iter()).map(|(name, _)| name);
    names.filter(|name| ![WORDING, CONTENT_KEY].contains(name) && old.get(name) != new.get(name)).collect()
}

/// Whether a field can differ for a reason of its own when the recipe's text is the same.
fn stands_apart_from_options(field: &str, in_both: bool) -> bool {
    let mut parts = field.split(['.', ' ']);
    match parts.next() {
        Some("option" | "host" | "pass-env" | "builder" | "platform" | "build-platform") => true,
        Some("source") => in_both && matches!(parts.nth(1), Some("files" | "patch")),
        _ => false,
    }
}

/// A source's pin moves with its origin, the listed downloads with its pin, and a need's exports
/// come and go with the need.
fn follows_from_another(field: &str, differing: &BTreeSet<&str>, old: &Fields, new: &Fields) -> bool {
    if let ["source", number, rule, ..] = field.split('.').collect::<Vec<_>>()[..] {
        let differs = |other| differing.contains(format!("source.{number}.{other}").as_str());
        let whole_source = [old, new].iter().any(|fields| fields.get(&format!("source.{number}.origin")).is_none());
        return rule != "origin"
            && (whole_source || (rule == "pin" && differs("origin")) || (rule == "prefetch" && differs("pin")));
    }
    field.split_once(' ').is_some_and(|(input, _)| old.get(input).is_some() != new.get(input).is_some())
}

impl Cause {
    /// Equal for causes that are one and the same. An option is shared by name, so it is one cause
    /// however many recipes declare it.
    pub fn identity(&self) -> (String, String) {
        (if self.field.starts_with("option.") { String::new() } else { self.recipe.clone() }, self.field.clone())
    }

    /// What kind of thing changed, in a word or two.
    fn subject(&self) -> String {
        let parts: Vec<_> = self.field.splitn(4, '.').collect();
        let rest = self.field.split_once('.').map_or("", |(_, rest)| rest);
        match parts[..] {
            ["option", ..] => format!("`{rest}`"),
            ["source", number, "origin"] => format!("source {number}"),
            ["source", number, "files"] => format!("the files of source {number}"),
            ["source", number, "pin"] => format!("the pin of source {number}"),
            ["source", _, "pin", package] => format!("the pin of `{package}`"),
            ["source", _, "patch", patch] => {
                format!("the patch `{}`", patch.split_once(' ').map_or(patch, |(_, name)| name))
            }
            ["pin"] => "the image's pin".to_owned(),
            ["pin", ..] => format!("the pin of `{rest}`"),
            ["host", ..] => format!("the host compiler `{rest}`"),
            [part @ ("need" | "build-need" | "tool" | "base"), ..] => format!("the {part} `{rest}`"),
            ["from", ..] => format!("the source `{rest}`"),
            _ => format!("`{}`", self.field),
        }
    }

    /// A value without its hashes, if what is left is short.
    fn readable(value: &str) -> Option<String> {
        let is_hash = |word: &str| {
            let digits = word.trim_matches(['(', ')']).rsplit(':').next().unwrap_or_default();
            digits.len() >= 16 && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        let words = value.split(' ').filter(|word| !is_hash(word)).collect::<Vec<_>>().join(" ");
        (!words.is_empty() && words.len() <= SHOWN_WIDTH && !words.contains('\n')).then_some(words)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = self.subject();
        let is_script = ["script", "cmake.before", "cmake.after"].contains(&self.field.as_str());
        let readable = |value: &str| {
            if self.field.starts_with("option.") { Some(value.to_owned()) } else { Self::readable(value) }
        };
        match (self.old.as_deref().map(readable), self.new.as_deref().map(readable)) {
            (None, _) => write!(f, "{subject} was added"),
            (_, None) => write!(f, "{subject} was removed"),
            (Some(Some(old)), Some(Some(new))) if old != new && !is_script => write!(f, "{subject}: {old} to {new}"),
            _ => write!(f, "{subject} changed"),
        }
    }
}
