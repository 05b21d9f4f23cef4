//! Finding and comparing the parts of a TOML file, however they are spelled.

use serde_json::{Value as Json, json};
use toml_edit::visit_mut::{VisitMut, visit_table_mut};
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, Value};

#[derive(Clone, PartialEq)]
pub enum Step {
    Key(String),
    Index(usize),
}

pub type Route = Vec<Step>;

pub fn joined(route: &[Step], step: Step) -> Route {
    route.iter().cloned().chain([step]).collect()
}

pub fn at<'a>(root: &'a Item, route: &[Step]) -> Option<&'a Item> {
    route.iter().try_fold(root, |item, step| match step {
        Step::Key(key) => item.get(key),
        Step::Index(index) => item.get(index),
    })
}

pub fn at_mut<'a>(root: &'a mut Item, route: &[Step]) -> Option<&'a mut Item> {
    route.iter().try_fold(root, |item, step| match step {
        Step::Key(key) => item.as_table_like_mut()?.get_mut(key),
        Step::Index(index) => item.get_mut(index),
    })
}

pub fn entries(item: &Item) -> impl Iterator<Item = (&str, &Item)> {
    item.as_table_like().into_iter().flat_map(|table| table.iter())
}

pub fn elements(item: &Item) -> impl Iterator<Item = &Item> {
    (0..).map_while(move |index: usize| item.get(index))
}

/// What an item says, without its layout and comments.
pub fn meaning(item: &Item) -> Json {
    match item.as_value() {
        _ if item.is_table_like() => Json::Object(entries(item).map(|(key, it)| (key.into(), meaning(it))).collect()),
        None | Some(Value::Array(_)) => elements(item).map(meaning).collect(),
        Some(Value::String(text)) => json!(text.value()),
        Some(other) => json!({ "": bare(other) }),
    }
}

pub fn bare(value: &Value) -> String {
    value.clone().decorated("", "").to_string()
}

pub fn same(a: Option<&Item>, b: Option<&Item>) -> bool {
    a.map(meaning) == b.map(meaning)
}

/// How many of a table's keys have the same value in another.
pub fn likeness(table: &Item, other: &Item) -> usize {
    entries(table).filter(|(key, item)| same(Some(item), other.get(key))).count()
}

/// Every table in `item`, which is at `route`.
pub fn tables(item: &Item, route: Route) -> Vec<(Route, &Item)> {
    let by_key = entries(item).map(|(key, inner)| (Step::Key(key.to_owned()), inner));
    let steps = by_key.chain(elements(item).enumerate().map(|(index, inner)| (Step::Index(index), inner)));
    let mut all = Vec::from_iter(steps.flat_map(|(step, inner)| tables(inner, joined(&route, step))));
    all.extend(item.is_table_like().then_some((route, item)));
    all
}

/// For another file, where its tables' places in this one mean nothing.
pub fn detached(item: &Item) -> Item {
    struct Detach;
    impl VisitMut for Detach {
        fn visit_table_mut(&mut self, table: &mut Table) {
            table.set_position(None);
            visit_table_mut(self, table);
        }
    }
    let mut item = item.clone();
    Detach.visit_item_mut(&mut item);
    item
}

/// A file that has only `item`, at `route`.
pub fn excerpt(route: &[Step], item: &Item) -> String {
    let wrap = |inner: Item, step: &Step| match step {
        Step::Key(key) => {
            let mut table = Table::from_iter([(key.as_str(), inner)]);
            table.set_implicit(true);
            Item::Table(table)
        }
        Step::Index(_) => Item::ArrayOfTables(ArrayOfTables::from_iter(inner.into_table())),
    };
    DocumentMut::from(route.iter().rev().fold(detached(item), wrap).into_table().unwrap_or_default()).to_string()
}
