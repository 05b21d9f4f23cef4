//! Adding to a JSON file, and changing no byte of what it has.

use std::collections::HashMap;
use std::ops::Range;

use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::value::RawValue;

/// `text` with `item` at the end of the list that its top object has under `key`. The list is made if need be.
pub(super) fn with_item(text: &str, key: &str, item: &impl Serialize) -> serde_json::Result<String> {
    let span = |value: &RawValue| {
        let start = value.get().as_ptr().addr() - text.as_ptr().addr();
        start..start + value.get().len()
    };
    let top: &RawValue = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
    let fields: HashMap<String, &RawValue> = serde_json::from_str(top.get())?;
    let indents = text.lines().map(|line| &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]);
    let style = Style {
        indent: indents.into_iter().find(|indent| !indent.is_empty()).unwrap_or("  "),
        newline: if text.contains("\r\n") { "\r\n" } else { "\n" },
    };
    Ok(match fields.get(key) {
        Some(list) => style.append(text, span(list), 2, &style.render(item)?),
        None => style.append(text, span(top), 1, &format!("\"{key}\": {}", style.render(&[item])?)),
    })
}

struct Style<'a> {
    indent: &'a str,
    newline: &'a str,
}

impl Style<'_> {
    fn render(&self, value: &impl Serialize) -> serde_json::Result<String> {
        let mut serializer =
            Serializer::with_formatter(Vec::new(), PrettyFormatter::with_indent(self.indent.as_bytes()));
        value.serialize(&mut serializer)?;
        Ok(String::from_utf8_lossy(&serializer.into_inner()).into_owned())
    }

    /// `container` is a list or an object, whose members are `depth` levels deep.
    fn append(&self, text: &str, container: Range<usize>, depth: usize, member: &str) -> String {
        let (before, after) = text.split_at(text[..container.end - 1].trim_end().len());
        let line = |depth| format!("{}{}", self.newline, self.indent.repeat(depth));
        let comma = if before.len() > container.start + 1 { "," } else { "" };
        let closes_own_line = text[before.len()..container.end].contains('\n');
        let last = if closes_own_line { String::new() } else { line(depth - 1) };
        format!("{before}{comma}{0}{1}{last}{after}", line(depth), member.replace('\n', &line(depth)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    proptest! {
        #![proptest_config(crate::tree::tests::seeded())]

        #[test]
        fn an_item_is_only_inserted_however_the_file_is_spaced(
            gap in "( |\t|\n|\r\n){0,3}", items in prop::collection::vec("[\\]\\[{},\"é a]{0,5}", 0..3), key in "a|b",
        ) {
            let list = Vec::from_iter(items.iter().map(|item| json!(item).to_string())).join(&format!(",{gap}"));
            let old = format!("{gap}{{{gap}\"a\":{gap}[{gap}{list}{gap}],\"z\":{{\"b\":[]}}{gap}}}{gap}");
            let new = with_item(&old, &key, &json!({ "name": "]\n" })).unwrap();
            let mut expected: Value = serde_json::from_str(&old).unwrap();
            let list = expected.as_object_mut().unwrap().entry(key).or_insert(json!([]));
            list.as_array_mut().unwrap().push(json!({ "name": "]\n" }));
            prop_assert_eq!(serde_json::from_str::<Value>(&new).unwrap(), expected);
            let same = old.bytes().zip(new.bytes()).take_while(|(a, b)| a == b).count();
            prop_assert!(new.as_bytes().ends_with(&old.as_bytes()[same..]));
        }
    }
}
