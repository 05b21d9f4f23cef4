//! Making the user's edits again, key by key, in the catalog's new file.

use std::collections::BTreeMap;

use toml_edit::{Array, ArrayOfTables, DocumentMut, Item, Table, Value};

use super::items::{self, Route, Step, bare, detached, elements, entries, excerpt, joined, likeness, meaning, same};
use super::marked;

pub struct Replay<'a> {
    base: &'a Item,
    theirs: &'a Item,
    /// Whether the catalog's file has this option from one that it extends.
    inherits: &'a dyn Fn(&str) -> bool,
    pub result: DocumentMut,
    /// The user's, the base's and the catalog's value for each key that holds a placeholder.
    disputed: Vec<[Option<String>; 3]>,
    /// Marked edits that have no line of the new file to go with.
    homeless: String,
}

impl<'a> Replay<'a> {
    pub fn run(base: &'a Item, mine: &Item, theirs: &'a DocumentMut, inherits: &'a dyn Fn(&str) -> bool) -> Self {
        let (disputed, homeless) = Default::default();
        let mut replay = Self { base, theirs: theirs.as_item(), inherits, result: theirs.clone(), disputed, homeless };
        replay.table(base, mine, &[], Some(Route::new()));
        replay
    }

    pub fn is_clean(&self) -> bool {
        self.disputed.is_empty() && self.homeless.is_empty()
    }

    /// With markers around each conflict.
    pub fn text(&self) -> String {
        let mark = |line: &str| {
            let mut holders =
                self.disputed.iter().enumerate().map(|(n, sides)| (format!("\"{}\"", placeholder(n)), sides));
            let Some((holder, sides)) = holders.find(|(holder, _)| line.contains(holder)) else {
                return line.to_owned();
            };
            let [mine, base, theirs] =
                sides.clone().map(|it| it.map(|it| line.replace(&holder, &it)).unwrap_or_default());
            marked(&mine, &base, &theirs)
        };
        self.result.to_string().split_inclusive('\n').map(mark).collect::<String>() + &self.homeless
    }

    /// `old` is the base's table at `route`, `new` is the user's, and `expected` is its place if it has not moved.
    fn table(&mut self, old: &Item, new: &Item, route: &[Step], expected: Option<Route>) {
        let place = self.locate(old, expected);
        for (key, _) in entries(new).chain(entries(old).filter(|(key, _)| new.get(key).is_none())) {
            let (was, is, step) = (old.get(key), new.get(key), Step::Key(key.to_owned()));
            let (route, inner) = (joined(route, step.clone()), place.as_ref().map(|place| joined(place, step)));
            let now = inner.as_ref().and_then(|inner| items::at(self.theirs, inner));
            match (was, is) {
                _ if same(was, is) || now.is_some() && same(now, is) => {}
                (Some(was), Some(is)) if was.is_table_like() && is.is_table_like() => {
                    self.table(was, is, &route, inner)
                }
                (None, Some(is)) if is.is_table_like() && now.is_some_and(Item::is_table_like) => {
                    self.table(&Item::Table(Table::new()), is, &route, inner);
                }
                (Some(was), Some(is)) if !same(now, Some(was)) && are_paired(was, is) => {
                    self.list(was, is, &route, inner)
                }
                _ => self.key(key, [is, was, now], &route, place.as_deref()),
            }
        }
    }

    /// The catalog may have moved a table, as under a condition. It is then the one that is most like it.
    fn locate(&self, old: &Item, expected: Option<Route>) -> Option<Route> {
        let is_in_list = matches!(expected.as_deref(), Some([.., Step::Index(_)]));
        if !is_in_list && expected.as_ref().and_then(|it| items::at(self.theirs, it)).is_some_and(Item::is_table_like) {
            return expected;
        }
        let others = Vec::from_iter(items::tables(self.base, Route::new()).into_iter().map(|(_, table)| table));
        let mut by_rank = BTreeMap::<_, Vec<_>>::new();
        for (route, table) in items::tables(self.theirs, Route::new()) {
            let alike = likeness(old, table);
            if 2 * alike >= entries(old).count().max(1) && others.iter().all(|other| likeness(other, table) <= alike) {
                by_rank.entry((alike, Some(&route) == expected.as_ref())).or_default().push(route);
            }
        }
        by_rank.pop_last().filter(|(_, best)| best.len() == 1).and_then(|(_, mut best)| best.pop())
    }

    /// A list of tables that the user has edited in place, or added to.
    fn list(&mut self, old: &Item, new: &Item, route: &[Step], place: Option<Route>) {
        for (index, (was, is)) in elements(old).zip(elements(new)).enumerate() {
            let expected = place.as_ref().map(|place| joined(place, Step::Index(index)));
            self.table(was, is, &joined(route, Step::Index(index)), expected);
        }
        let added = elements(new).skip(elements(old).count()).filter_map(|it| detached(it).into_table().ok());
        let added = ArrayOfTables::from_iter(added);
        let list = place.and_then(|place| items::at_mut(self.result.as_item_mut(), &place)?.as_array_of_tables_mut());
        match list {
            Some(list) => list.extend(added),
            None if added.is_empty() => {}
            None => self.leave_over(route, Some(&Item::ArrayOfTables(added)), None),
        }
    }

    /// `place` is that of the key's table in the new file.
    fn key(&mut self, key: &str, sides: [Option<&Item>; 3], route: &[Step], place: Option<&[Step]>) {
        let [is, was, now] = sides;
        let Some(place) = place else { return self.leave_over(route, is, was) };
        let is_inherited =
            now.is_none() && is.is_some() && place == [Step::Key("options".into())] && (self.inherits)(key);
        let is_on_own_line = items::at(self.theirs, place).is_some_and(Item::is_table)
            && sides.iter().flatten().all(|item| item.is_value());
        if same(now, was) || is_inherited {
            self.set(place, key, is.map(detached));
        } else if let Some(both) = merge_values(sides) {
            self.set(place, key, Some(both.into()));
        } else if is_on_own_line {
            self.set(place, key, Some(placeholder(self.disputed.len()).into()));
            self.disputed.push(sides.map(|item| item?.as_value().map(bare)));
        } else {
            self.leave_over(route, is, was);
        }
    }

    fn set(&mut self, place: &[Step], key: &str, item: Option<Item>) {
        let Some(table) = items::at_mut(self.result.as_item_mut(), place).and_then(Item::as_table_like_mut) else {
            return;
        };
        match (table.get_mut(key), item) {
            (Some(Item::Value(slot)), Some(Item::Value(mut value))) => {
                *value.decor_mut() = slot.decor().clone();
                *slot = value;
            }
            (_, Some(mut item)) => {
                item.as_value_mut().into_iter().for_each(|value| value.decor_mut().clear());
                table.insert(key, item);
            }
            (_, None) => drop(table.remove(key)),
        }
    }

    fn leave_over(&mut self, route: &[Step], is: Option<&Item>, was: Option<&Item>) {
        let [mine, base] = [is, was].map(|item| item.map(|item| excerpt(route, item)).unwrap_or_default());
        let advice = "# The catalog has moved, rewritten or dropped this part. Fit your edit into the text above.\n";
        self.homeless += &format!("\n{}", marked(&mine, &base, advice));
    }
}

fn placeholder(number: usize) -> String {
    format!("forge's conflict {number}")
}

/// Whether each table of the list `old` still has its place in `new`.
fn are_paired(old: &Item, new: &Item) -> bool {
    let has_its_place = |(index, was): (usize, &Item)| {
        new.get(index).is_some_and(|is| elements(new).all(|other| likeness(was, other) <= likeness(was, is)))
    };
    elements(old).next().is_some()
        && elements(old).chain(elements(new)).all(Item::is_table_like)
        && elements(old).enumerate().all(has_its_place)
}

/// A script by its lines, or a list by its items.
fn merge_values(sides: [Option<&Item>; 3]) -> Option<Value> {
    let [mine, base, theirs] = [sides[0]?, sides[1]?, sides[2]?];
    if let [Some(mine), Some(base), Some(theirs)] = [mine, base, theirs].map(Item::as_str) {
        return diffy::merge(base, mine, theirs).ok().map(Value::from);
    }
    let line = |item: &Item| format!("{}\n", meaning(item));
    let lines = |list: &Item| list.is_array().then(|| elements(list).map(line).collect::<String>());
    let merged = diffy::merge(&lines(base)?, &lines(mine)?, &lines(theirs)?).ok()?;
    let item = |text: &str| elements(mine).chain(elements(theirs)).find(|it| line(it) == text)?.as_value().cloned();
    let mut list = merged.split_inclusive('\n').map(item).collect::<Option<Array>>()?;
    list.fmt();
    Some(list.into())
}
