//! Which files belong together, whatever the options: those that a recipe extends or draws on, in the
//! project's version or the catalog's, and the others that extend the same files.

use std::collections::BTreeSet;
use std::path::Path;

use super::{CatalogCopy, versions};
use crate::document::Document;

/// `names`, and the names of all that must move with them.
pub fn related(recipes: &Path, copies: &[CatalogCopy], names: &[String]) -> BTreeSet<String> {
    let tables = |name: &str| {
        let file = format!("{name}.toml");
        let own = Document::read(&recipes.join(&file)).ok().flatten().map(|it| it.text().to_owned());
        let texts = own.into_iter().chain(versions::current(name).and_then(|mut files| files.remove(&file)));
        Vec::from_iter(texts.filter_map(|text| text.parse::<toml::Table>().ok()))
    };
    let extends = |name: &str| Vec::from_iter(tables(name).iter().flat_map(|table| extended(name, table)));
    let old = Vec::from_iter(copies.iter().filter(|copy| copy.is_old()).map(|copy| (copy.name, extends(copy.name))));
    let (mut found, mut due) = (BTreeSet::new(), names.to_vec());
    while let Some(name) = due.pop() {
        if found.insert(name.clone()) {
            due.extend(extends(&name));
            due.extend(old.iter().filter(|(_, files)| files.contains(&name)).map(|(other, _)| (*other).to_owned()));
            tables(&name).iter().for_each(|table| drawn_on(table, &mut due));
        }
    }
    found
}

/// What the file `name` extends, as names in `recipes/`.
pub(super) fn extended(name: &str, table: &toml::Table) -> Vec<String> {
    let resolve = |path: &str| {
        let mut parts = Vec::from_iter(name.split('/'));
        parts.pop();
        for part in path.trim().strip_suffix(".toml")?.split('/').filter(|part| *part != ".") {
            if part == ".." {
                parts.pop()?;
            } else {
                parts.push(part);
            }
        }
        Some(parts.join("/"))
    };
    table.get("extends").into_iter().flat_map(one_or_many).filter_map(|it| resolve(it.as_str()?)).collect()
}

fn drawn_on(table: &toml::Table, names: &mut Vec<String>) {
    for (key, value) in table.iter().flat_map(|(key, value)| one_or_many(value).iter().map(move |it| (key, it))) {
        match value {
            toml::Value::Table(inner) => drawn_on(inner, names),
            toml::Value::String(name) if ["needs", "tools", "runtime", "base", "recipe"].contains(&&**key) => {
                match name.trim().split_once('{') {
                    None => names.push(name.trim().to_owned()),
                    // `ort-{{ ort }}` can be any of several.
                    Some((start, _)) => {
                        names.extend(versions::names().filter(|it| it.starts_with(start)).map(String::from))
                    }
                }
            }
            _ => {}
        }
    }
}

fn one_or_many(value: &toml::Value) -> &[toml::Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}
