//! MiniJinja templates and conditions, worked out on the parsed TOML itself, so that every value
//! keeps its place in its file.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use minijinja::value::ValueKind;
use toml::Spanned;
use toml::de::{DeArray, DeTable, DeValue};

use super::jinja::{self, Form, MAX_STEPS, Program, SIMPLIFY, plain_text};
use super::keys::Keys;
use super::layers::{self, Key};
use super::{Profile, Value};
use crate::document::{Diagnostic, Document, Span};
use crate::platform::Platform;
use crate::report::{Message, message, suggestion};

/// A recipe is rendered for each variant and platform. It may take this many steps each time,
const ORDINARY_STEPS: u64 = 10_000;
/// and this many more in all.
const MAX_EXTRA_STEPS: u64 = 10_000_000;

/// What `prefix`, `src` and `tools` render as.
#[derive(Clone, Copy)]
pub struct Places {
    pub prefix: &'static str,
    pub src: &'static str,
    pub tools: &'static str,
}

fn is_template(text: &str) -> bool {
    text.contains("{{") || text.contains("{%") || asks_for_lines(text)
}

fn asks_for_lines(text: &str) -> bool {
    text.trim_start().starts_with("{# lines #}")
}

/// If not, rendering leaves the table as it is.
pub(super) fn may_have_templates(table: &DeTable) -> bool {
    fn in_value(value: &Spanned<DeValue>) -> bool {
        match value.get_ref() {
            DeValue::String(text) => is_template(text),
            DeValue::Array(items) => items.iter().any(in_value),
            DeValue::Table(table) => may_have_templates(table),
            _ => false,
        }
    }
    table.iter().any(|(key, value)| is_template(key.get_ref()) || in_value(value))
}

fn jinja_value(value: &Value) -> minijinja::Value {
    match value {
        Value::Boolean(flag) => (*flag).into(),
        Value::Integer(number) => (*number).into(),
        Value::Text(text) => text.as_str().into(),
        Value::List(items) => items.iter().map(jinja_value).collect(),
    }
}

/// The names that a recipe's templates and conditions can use.
pub(super) struct Scope<'a> {
    document: &'a Document,
    names: Arc<BTreeMap<String, minijinja::Value>>,
    /// Those that the profile changes, and whether one has been read.
    of_profile: Vec<&'static str>,
    pub reads_profile: Cell<bool>,
    steps: Cell<u64>,
    /// Of all the recipe's renderings.
    extra_steps: &'a AtomicU64,
}

impl<'a> Scope<'a> {
    pub fn new(
        document: &'a Document,
        options: &BTreeMap<String, Value>,
        [platform, build_platform]: [Platform; 2],
        places: Places,
        profile: Option<&Profile>,
        extra_steps: &'a AtomicU64,
    ) -> Self {
        let given = [
            ("platform", &*platform.to_string()),
            ("build_platform", &*build_platform.to_string()),
            ("prefix", places.prefix),
            ("src", places.src),
            ("tools", places.tools),
        ];
        let (profile, release) = (Profile::in_templates(profile), Profile::in_templates(None));
        let changed = profile.iter().filter(|it| !release.contains(it) && !options.contains_key(it.0));
        let of_profile = changed.map(|(name, _)| *name).collect();
        let given = given.into_iter().chain(profile.iter().map(|(name, text)| (*name, text.as_str())));
        let given = given.map(|(name, text)| (name.to_owned(), text.into()));
        let options = options.iter().map(|(name, value)| (name.clone(), jinja_value(value)));
        let names = Arc::new(given.chain(options).collect());
        Self { document, names, of_profile, reads_profile: Cell::new(false), steps: Cell::new(0), extra_steps }
    }

    pub fn learn_version(&mut self, table: &DeTable) -> Result<(), Diagnostic> {
        let Some(version) = table.get("version") else { return Ok(()) };
        let text = match version.get_ref() {
            DeValue::String(text) => self.render(text, version.span())?.unwrap_or_else(|| text.to_string()),
            DeValue::Integer(number) => number.to_string(),
            DeValue::Float(number) => number.to_string(),
            _ => return Ok(()),
        };
        Arc::make_mut(&mut self.names).insert("version".to_owned(), text.trim().into());
        Ok(())
    }

    pub fn holds(&self, condition: &Key) -> Result<bool, Diagnostic> {
        let span = condition.span();
        let program = Program::new(condition.get_ref(), Form::Expression).map_err(self.at(&span))?;
        Ok(self.run(&program, &span)?.is_true())
    }

    /// `None` for text that is no template.
    fn render(&self, text: &str, span: Span) -> Result<Option<String>, Diagnostic> {
        if !is_template(text) {
            return Ok(None);
        }
        let rendered = self.run(&Program::new(text, Form::Template).map_err(self.at(&span))?, &span)?.to_string();
        self.spend(rendered.len().saturating_sub(text.len()) as u64, &span)?;
        Ok(Some(rendered))
    }

    /// Lays `layers` over each other, and renders them. Keys come first, so that a later layer replaces what it means to.
    pub fn render_layers<'i>(&self, layers: Vec<DeTable<'i>>) -> Result<DeTable<'i>, Diagnostic> {
        let (mut merged, mut clashes) = (DeTable::new(), Vec::new());
        for layer in layers {
            layers::merge(&mut merged, self.render_keys(layer, Keys::Forge, &mut clashes)?);
        }
        if let Some((key, _)) = clashes.iter().find(|(_, value)| layers::has_value_at(&merged, value)) {
            let message = message!("two keys of this table become `{key}`, and their values differ");
            return Err(self.document.error(key.span(), message.hint("rename one, or move it to a [when] table")));
        }
        // It may be made from an earlier layer's, and so must be rendered only once.
        let version = merged.remove_entry("version").map(|(key, mut value)| {
            if let (DeValue::String(text), Some(learnt)) = (value.get_mut(), self.names.get("version")) {
                *text = learnt.to_string().into();
            }
            (key, value)
        });
        self.render_values(&mut merged, Keys::Forge)?;
        merged.extend(version);
        Ok(merged)
    }

    /// Adds to `clashes` each key that displaces another with a different value, and where its own value is.
    fn render_keys<'i>(
        &self,
        table: DeTable<'i>,
        keys: Keys,
        clashes: &mut Vec<(Key<'i>, Span)>,
    ) -> Result<DeTable<'i>, Diagnostic> {
        let mut rendered = DeTable::new();
        for (mut key, mut value) in table {
            let inside = keys.inside(key.get_ref());
            let mut descend = |value: &mut DeValue<'i>| match value {
                DeValue::Table(table) => self.render_keys(std::mem::take(table), inside, clashes).map(|it| *table = it),
                _ => Ok(()),
            };
            match value.get_mut() {
                DeValue::Array(items) => items.iter_mut().map(Spanned::get_mut).try_for_each(descend)?,
                other => descend(other)?,
            }
            if let Some(name) = self.render(key.get_ref(), key.span())? {
                *key.get_mut() = name.into();
            }
            if let Some(other) = rendered.get(&key) {
                let mut both = [other.clone(), value.clone()];
                let are_rendered = both.iter_mut().all(|it| self.render_value(it, inside).is_ok());
                if !are_rendered || !layers::is_same(both[0].get_ref(), both[1].get_ref()) {
                    clashes.push((key.clone(), value.span()));
                }
            }
            rendered.insert(key, value);
        }
        Ok(rendered)
    }

    fn render_values(&self, table: &mut DeTable, keys: Keys) -> Result<(), Diagnostic> {
        let mut entries = table.iter_mut().filter(|(key, _)| !keys.is_script(key.get_ref()));
        entries.try_for_each(|(key, value)| self.render_value(value, keys.inside(key.get_ref())))
    }

    fn render_value(&self, value: &mut Spanned<DeValue>, keys: Keys) -> Result<(), Diagnostic> {
        let span = value.span();
        match value.get_mut() {
            DeValue::String(text) => self.render(text, span)?.into_iter().for_each(|rendered| *text = rendered.into()),
            DeValue::Array(items) => {
                for mut item in std::mem::replace(items, DeArray::new()) {
                    if let Some(texts) = self.spread(&item)? {
                        texts.for_each(|text| items.push(Spanned::new(item.span(), DeValue::String(text.into()))));
                    } else {
                        self.render_value(&mut item, keys)?;
                        items.push(item);
                    }
                }
            }
            DeValue::Table(table) => self.render_values(table, keys)?,
            _ => {}
        }
        Ok(())
    }

    /// The items that a list's item stands for, if it is one `{{ expression }}` that gives a list, or a template
    /// that asks for an item for each of its lines.
    fn spread(&self, item: &Spanned<DeValue>) -> Result<Option<std::vec::IntoIter<String>>, Diagnostic> {
        if let Some(text) = item.get_ref().as_str().map(str::trim).filter(|text| asks_for_lines(text)) {
            let rendered = self.render(text, item.span())?.unwrap_or_default();
            let lines = rendered.lines().map(str::trim).filter(|line| !line.is_empty());
            return Ok(Some(Vec::from_iter(lines.map(str::to_owned)).into_iter()));
        }
        let inside = item.get_ref().as_str().and_then(|text| text.strip_prefix("{{")?.strip_suffix("}}"));
        let Some(Ok(program)) = inside.map(|text| Program::new(text, Form::Expression)) else { return Ok(None) };
        let span = item.span();
        let value = self.run(&program, &span)?;
        if !matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable) {
            return Ok(None);
        }
        let fail = |error| self.document.error(span.clone(), jinja::explain(error));
        let text_of = |item| {
            let text = plain_text(&item).map_err(fail)?;
            self.spend(text.len() as u64 + 1, &span).map(|()| text)
        };
        Ok(Some(value.try_iter().map_err(fail)?.map(text_of).collect::<Result<Vec<_>, _>>()?.into_iter()))
    }

    fn run(&self, program: &Program, span: &Span) -> Result<minijinja::Value, Diagnostic> {
        // This also finds a misspelling in a branch that is not taken.
        if let Some(unknown) = program.names.iter().filter(|name| !self.names.contains_key(*name)).min() {
            let hint = suggestion(unknown, self.names.keys());
            let hint = hint.unwrap_or_else(|| "declare it in this recipe's [options]".into());
            return Err(self.document.error(span.clone(), message!("`{unknown}` is not defined").hint(hint)));
        }
        if program.names.iter().any(|name| self.of_profile.contains(&name.as_str())) {
            self.reads_profile.set(true);
        }
        let (value, steps) =
            program.run(&minijinja::Value::from_dyn_object(self.names.clone())).map_err(self.at(span))?;
        self.spend(steps, span).map(|()| value)
    }

    /// Each byte that a template adds to the recipe is a step too.
    fn spend(&self, steps: u64, span: &Span) -> Result<(), Diagnostic> {
        let total = self.steps.get() + steps;
        self.steps.set(total);
        if total > MAX_STEPS {
            return Err(self.document.error(span.clone(), jinja::too_many_steps()));
        }
        let extra = steps.min(total.saturating_sub(ORDINARY_STEPS));
        if extra > 0 && self.extra_steps.fetch_add(extra, Ordering::Relaxed) + extra > MAX_EXTRA_STEPS {
            let message =
                message!("the recipe's variants together take more than {MAX_EXTRA_STEPS} steps, which is the limit");
            return Err(self.document.error(span.clone(), message.hint(SIMPLIFY)));
        }
        Ok(())
    }

    fn at(&self, span: &Span) -> impl Fn(Message) -> Diagnostic {
        move |message| self.document.error(span.clone(), message)
    }
}
