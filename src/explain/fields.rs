//! The fields that a record keeps to explain itself, and which of their differences are causes.
//!
//! ```text
//! script, source.1.pin, option.X   the step's own
//! uses.need.zlib                   a direct input
//! need.zlib                        the key of an input that the build can see, direct or not
//! need.zlib export.env.X           that input's face: its exports, needs, options and wording
//! ```

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::action::{Declaration, Edge, Task, key_of};
use crate::digest::Fields;
use crate::lockfile::BUILDER;
use crate::plan::{Step, closure, revision1};
use crate::recipe::HOST;

/// The record's other keys.
pub const CONTENT_KEY: &str = "content-key";
pub const EARLY_KEY: &str = "early-key";
/// Names a recipe that may not be redistributed, and some of whose files the result has.
pub const BORROWS_FROM: &str = "borrows-from";
/// The field of a result that was made while the machine was not as its key says.
pub const UNKEYED: &str = "unkeyed";
/// The builder revision that wrote the record. Those of the first release lack it.
pub const REVISION: &str = "revision";
pub(super) const WORDING: &str = "wording";
/// The name of the base that a build runs in.
pub(super) const BASE: &str = "base";
/// The name of the profile that a build has flags from. `release` has none.
pub(super) const PROFILE: &str = "profile";
pub(super) const HOST_ID: &str = "host.id";
/// Ends the field for the files that a passed variable names.
pub(super) const PASSED_FILES: &str = " files";
pub(super) const USES: &str = "uses.";

/// These only explain. The keys are hashes of the whole action, whatever is listed here.
pub fn explanation(step: &Step) -> Fields {
    let mut fields = Fields::default();
    // A base's layers are one thing to its user, so a package is found in whichever layer has it.
    let layers: Vec<_> = std::iter::successors(Some(step), |step| Some(&**step.layer()?.below()?)).collect();
    layers.iter().rev().for_each(|layer| fields.nest("", &revision1::own_fields(layer)));
    fields.set("builder", step.lockfile);
    fields.set(REVISION, BUILDER);
    fields.nest("", &with_patches_by_name(&revision1::source_fields(&step.sources)));
    fields.nest("", &as_rendered(step));
    if let Some(stage) = step.stage() {
        fields.set(BASE, stage.base.as_ref().map_or(HOST, |base| base.name()));
        fields.nest("", &since_revision_1(&stage.declared));
        step.profile().iter().for_each(|profile| fields.set(PROFILE, &profile.name));
    }
    for (edge, input) in step.inputs().filter(|(edge, _)| edge.brings_needs()) {
        fields.set(format!("{USES}{}.{}", edge.name(), input.name()), true);
    }
    for (field, input) in visible_inputs(step) {
        let mut face = as_rendered(input);
        if input.layer().is_none() && !field.starts_with("from.") {
            face.nest("", &revision1::exports(input));
            if let Some(compiler) = &input.recipe.export.compiler {
                face.set("export.compiler", format!("{} {}", compiler.bin, compiler.sysroot));
            }
            input.needs.iter().for_each(|need| face.set(format!("{USES}need.{}", need.name()), true));
        }
        fields.nest(&format!("{field} "), &face);
        fields.set(field, input.key);
    }
    fields
}

/// Fields are shown and pushed, and passed values may be secret, so those are hashed.
fn since_revision_1(declared: &Declaration) -> Fields {
    let mut fields = Fields::default();
    for (name, value) in &declared.passed {
        fields.set(format!("pass-env.{name}"), blake3::hash(value.as_bytes()));
        let paths: Vec<_> =
            declared.host.iter().flat_map(|host| &host.paths).filter(|it| it.variable == *name).collect();
        if !paths.is_empty() {
            fields.set(format!("pass-env.{name}{PASSED_FILES}"), key_of("paths", &paths));
        }
    }
    declared.host.iter().flat_map(|host| &host.id).for_each(|id| fields.set(HOST_ID, id));
    declared.host.iter().flat_map(|host| &host.cross_compilers).for_each(|cross| fields.nest("host.", cross));
    if let Some(profile) = &declared.profile {
        profile.build_type.iter().for_each(|it| fields.set("profile.build-type", it.name()));
        let lists = profile.lists().into_iter().filter(|(_, flags)| !flags.is_empty());
        lists.for_each(|(key, flags)| fields.set(format!("profile.{key}"), flags.join(" ")));
        if matches!(&declared.task, Task::Build(task) if task.debug_sources) {
            fields.set("profile.debug-sources", true);
        }
    }
    if let Task::Build(task) = &declared.task
        && !task.foreign.is_empty()
    {
        fields.set("foreign", task.foreign.patterns().join(" "));
    }
    fields
}

/// What tells a changed option from an edit.
fn as_rendered(step: &Step) -> Fields {
    let mut fields = Fields::default().with(WORDING, &step.recipe.wording);
    step.recipe.options.iter().for_each(|(name, value)| fields.set(format!("option.{name}"), value.as_typed()));
    fields
}

/// Keys number the patches, so that a new first one would seem to change them all.
fn with_patches_by_name(numbered: &Fields) -> Fields {
    let mut fields = Fields::default();
    let mut append = |field: String, value: &str| {
        let joined = fields.get(&field).map_or(value.to_owned(), |earlier| format!("{earlier} {value}"));
        fields.set(field, joined);
    };
    for (field, value) in numbered.iter() {
        match source_rule(field).zip(field.split_once(' ')) {
            Some(((number, "patch"), (_, name))) => {
                append(format!("source.{number}.patch {name}"), value);
                append(format!("source.{number}.patches"), name);
            }
            _ => append(field.to_owned(), value),
        }
    }
    fields
}

/// Each recipe that the step's build can see, by its field.
pub(super) fn visible_inputs(step: &Step) -> Vec<(String, &Arc<Step>)> {
    let with_needs = |(edge, input): (Edge, _)| {
        if edge.brings_needs() { closure([input]) } else { vec![input] }.into_iter().map(move |it| (edge.name(), it))
    };
    let direct = step.inputs().filter(|_| step.layer().is_none());
    let mut inputs: Vec<_> =
        direct.flat_map(with_needs).map(|(part, input)| (format!("{part}.{}", input.name()), input)).collect();
    inputs.sort_by(|a, b| a.0.cmp(&b.0));
    inputs.dedup_by(|a, b| a.0 == b.0);
    inputs
}

/// The fields that are not about an input's key or face.
pub(super) fn own(fields: &Fields) -> Fields {
    let is_own = |(field, _): &(&str, &str)| {
        field.split_once('.').is_none_or(|(part, _)| Edge::ALL.iter().all(|edge| edge.name() != part))
    };
    fields.iter().filter(is_own).fold(Fields::default(), |own, (field, value)| own.with(field, value))
}

/// The face of one input.
pub(super) fn of_input(fields: &Fields, input: &str) -> Fields {
    let inner = fields.iter().filter_map(|(field, value)| Some((field.strip_prefix(input)?.strip_prefix(' ')?, value)));
    inner.fold(Fields::default(), |face, (field, value)| face.with(field, value))
}

/// `source.2.pin.zlib` as `2` and `pin`.
pub(super) fn source_rule(field: &str) -> Option<(&str, &str)> {
    let (number, rest) = field.strip_prefix("source.")?.split_once('.')?;
    Some((number, rest.split(['.', ' ']).next()?))
}

pub(super) struct Comparison<'a> {
    pub old: &'a Fields,
    pub new: &'a Fields,
    pub differing: BTreeSet<&'a str>,
}

impl<'a> Comparison<'a> {
    pub fn new(old: &'a Fields, new: &'a Fields) -> Self {
        let is_known =
            |field: &str| old.get(REVISION).is_some() || !(field == HOST_ID || field.ends_with(PASSED_FILES));
        let counts = |field: &&str| {
            ![CONTENT_KEY, EARLY_KEY, REVISION, BORROWS_FROM].contains(field)
                && field.rsplit(' ').next() != Some(WORDING)
                && is_known(field)
        };
        let fields = old.iter().chain(new.iter()).map(|(field, _)| field).filter(counts);
        Self { old, new, differing: fields.filter(|field| old.get(field) != new.get(field)).collect() }
    }

    /// Whether the recipe's text is the same, and an option is not.
    pub fn is_only_rendered_anew(&self) -> bool {
        self.old.get(WORDING) == self.new.get(WORDING) && self.differing.iter().any(|it| it.starts_with("option."))
    }

    pub fn first_causes(&self) -> Vec<&'a str> {
        let rendered_anew = self.is_only_rendered_anew();
        let is_first = |field: &&str| (!rendered_anew || self.stands_apart_from_options(field)) && !self.follows(field);
        self.differing.iter().copied().filter(is_first).collect()
    }

    fn is_in_both(&self, field: &str) -> bool {
        self.old.get(field).is_some() && self.new.get(field).is_some()
    }

    /// Whether a field can differ for a reason of its own when the recipe's text is the same.
    fn stands_apart_from_options(&self, field: &str) -> bool {
        match source_rule(field) {
            Some((_, rule)) => matches!(rule, "files" | "patch") && self.is_in_both(field),
            None => ["option", PROFILE, "host", "pass-env", "builder", "platform", "build-platform"]
                .contains(&field.split('.').next().unwrap_or(field)),
        }
    }

    /// The host's compilers come and go with the base, flags with the profile, CMake's settings with a script,
    /// a source's rules with the source, its pin with its origin, and its listed downloads with its pin.
    fn follows(&self, field: &str) -> bool {
        let Some((number, rule)) = source_rule(field) else {
            let is_other_command = self.differing.contains("script") && !self.is_in_both("script");
            return (field.starts_with("host.") && self.differing.contains(BASE))
                || (field.starts_with("profile.") && self.differing.contains(PROFILE))
                || (field.starts_with("cmake.") && is_other_command);
        };
        let differs = |rule| self.differing.iter().any(|other| source_rule(other) == Some((number, rule)));
        match rule {
            "origin" => false,
            _ if !self.is_in_both(&format!("source.{number}.origin")) => true,
            "pin" => differs("origin"),
            "files" => ["origin", "subdir", "include", "exclude"].into_iter().any(differs),
            "prefetch" => differs("pin"),
            "patches" => differs("patch"),
            _ => false,
        }
    }
}
