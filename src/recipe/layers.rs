//! The tables that make one recipe: the files that it `extends`, its own file, and the `[when]`
//! tables of them all. Each is laid over those before it by the same rules.

use std::collections::BTreeSet;

use toml::Spanned;
use toml::de::{DeArray, DeString, DeTable, DeValue};

use super::keys::{FIXED, INCIDENTAL, Keys};
use crate::document::{Diagnostic, Document, Span};
use crate::report::message;
use crate::source::SourceTable;

const FORMAT: u32 = 1;

pub(super) type Key<'i> = Spanned<DeString<'i>>;

/// A recipe's files as one table, but for the `when` of each, which take option values.
#[derive(Default)]
pub(super) struct Layers<'i> {
    pub table: DeTable<'i>,
    pub when: Vec<Spanned<DeValue<'i>>>,
}

impl<'i> Layers<'i> {
    pub fn of(document: &'i Document) -> Result<Self, Diagnostic> {
        document.files().try_fold(Self::default(), |layers, file| layers.with(file.table()?.into_inner(), document))
    }

    /// Each file by itself, with `document`'s own last.
    pub fn of_each(document: &'i Document) -> Result<Vec<Self>, Diagnostic> {
        document.files().map(|file| Self::default().with(file.table()?.into_inner(), document)).collect()
    }

    /// Lays one file of `document` on top.
    pub fn with(mut self, mut file: DeTable<'i>, document: &Document) -> Result<Self, Diagnostic> {
        document.check_format(&file, FORMAT)?;
        wrap_lone_values(&mut file, Keys::Forge);
        self.when.extend(file.remove("when"));
        if self.table.is_empty() {
            self.table = file;
        } else {
            merge(&mut self.table, file);
        }
        Ok(self)
    }

    /// The keys, such as `source.subdir`, that `document` itself gives a plain value, and that a condition in a file
    /// which it extends would replace.
    pub fn overruled(document: &Document) -> Result<BTreeSet<String>, Diagnostic> {
        let (mut own, mut conditional) = (BTreeSet::new(), BTreeSet::new());
        let mut files = Layers::of_each(document)?;
        files.pop().inspect(|layers| add_leaves(&layers.table, "", &mut own));
        for when in files.iter().flat_map(|layers| &layers.when) {
            conditions(when, document)?.iter().for_each(|(_, changes)| add_leaves(changes, "", &mut conditional));
        }
        Ok(&own & &conditional)
    }

    /// A hash of what the files say about the result.
    pub fn wording(&self) -> String {
        let mut hasher = blake3::Hasher::new();
        let essential = self.table.iter().filter(|(key, _)| !INCIDENTAL.contains(&key.get_ref().as_ref()));
        essential.map(|(_, value)| value).chain(&self.when).for_each(|value| hash(value.get_ref(), &mut hasher));
        hasher.finalize().to_hex()[..16].to_owned()
    }
}

/// Lists are added to, and so have none, but for the tables of `source`.
fn add_leaves(table: &DeTable, above: &str, leaves: &mut BTreeSet<String>) {
    for (key, value) in table {
        let name = format!("{above}{}", key.get_ref());
        let is_leaf = !(value.get_ref().is_array() || value.get_ref().is_table());
        let items = value.get_ref().as_array().map_or(std::slice::from_ref(value), |items| items);
        let tables = items.iter().filter_map(|item| item.get_ref().as_table());
        tables.for_each(|table| add_leaves(table, &format!("{name}."), leaves));
        leaves.extend(is_leaf.then_some(name));
    }
}

fn hash(value: &DeValue, hasher: &mut blake3::Hasher) {
    match value {
        DeValue::Table(table) => table.iter().for_each(|(key, value)| {
            hasher.update(key.get_ref().as_bytes());
            hash(value.get_ref(), hasher);
        }),
        DeValue::Array(items) => items.iter().for_each(|item| hash(item.get_ref(), hasher)),
        DeValue::String(text) => drop(hasher.update(text.as_bytes())),
        other => drop(hasher.update(format!("{other:?}").as_bytes())),
    }
    hasher.update(&[0]);
}

/// Wherever the two are written.
pub(super) fn is_same(one: &DeValue, other: &DeValue) -> bool {
    let [one, other] = [one, other].map(|value| {
        let mut hasher = blake3::Hasher::new();
        hash(value, &mut hasher);
        hasher.finalize()
    });
    one == other
}

/// Whether the value that is written at `span` is still anywhere in `table`.
pub(super) fn has_value_at(table: &DeTable, span: &Span) -> bool {
    let mut values = table.values().flat_map(|it| it.get_ref().as_array().into_iter().flatten().chain([it]));
    values.any(|it| it.span() == *span || it.get_ref().as_table().is_some_and(|table| has_value_at(table, span)))
}

fn wrap_lone_values(table: &mut DeTable, keys: Keys) {
    for (key, value) in table.iter_mut() {
        let key = key.get_ref().as_ref();
        if keys.is_list(key) && !value.get_ref().is_array() {
            *value = Spanned::new(value.span(), DeValue::Array(DeArray::from_iter([value.clone()])));
        }
        wrap_inside(value.get_mut(), keys.inside(key));
    }
}

fn wrap_inside(value: &mut DeValue, keys: Keys) {
    match value {
        DeValue::Table(table) => wrap_lone_values(table, keys),
        DeValue::Array(items) => items.iter_mut().for_each(|item| wrap_inside(item.get_mut(), keys)),
        _ => {}
    }
}

/// One file's `[when]` tables, in its order.
pub(super) fn conditions<'a, 'i>(
    when: &'a Spanned<DeValue<'i>>,
    document: &Document,
) -> Result<Vec<(&'a Key<'i>, &'a DeTable<'i>)>, Diagnostic> {
    let misshapen = |span| document.error(span, message!("expected a table").hint("write [when.'EXPRESSION']"));
    let mut conditions = Vec::new();
    for (condition, changes) in when.get_ref().as_table().ok_or_else(|| misshapen(when.span()))? {
        let changes = changes.get_ref().as_table().ok_or_else(|| misshapen(changes.span()))?;
        if let Some(key) = changes.keys().find(|key| FIXED.contains(&key.get_ref().as_ref())) {
            let message = message!("`{key}` cannot depend on a condition").hint("move it out of [when]");
            return Err(document.error(key.span(), message));
        }
        conditions.push((condition, changes));
    }
    conditions.sort_by_key(|(condition, _)| condition.span().start);
    Ok(conditions)
}

/// Tables merge, arrays append, and other values replace. An option's default always replaces, and
/// a source with no origin is part of the one that it meets.
pub(super) fn merge<'i>(table: &mut DeTable<'i>, changes: DeTable<'i>) {
    for (key, change) in changes {
        let (span, name) = (change.span(), key.get_ref().as_ref());
        match (table.get_mut(name).map(Spanned::get_mut), change.into_inner()) {
            (Some(DeValue::Table(present)), DeValue::Table(changes)) if ["options", "matrix"].contains(&name) => {
                present.extend(changes)
            }
            (Some(DeValue::Table(present)), DeValue::Table(changes)) => merge(present, changes),
            (Some(DeValue::Array(present)), DeValue::Array(more)) => {
                let mut more = more.into_iter().peekable();
                if let (Some(DeValue::Table(last)), "source") = (present.last_mut().map(Spanned::get_mut), name)
                    && let Some(DeValue::Table(first)) = more.peek().map(Spanned::get_ref)
                    && !(SourceTable::has_origin(last) && SourceTable::has_origin(first))
                {
                    merge(last, first.clone());
                    more.next();
                }
                more.for_each(|item| present.push(item))
            }
            (_, value) => drop(table.insert(key, Spanned::new(span, value))),
        }
    }
}
