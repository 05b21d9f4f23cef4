//! What goes into a key.

use std::cmp::Ordering;
use std::fmt::{self, Display, Write};

use serde::de::{DeserializeSeed, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Key;

/// The named values that a [`Key`] is the hash of, in the order of their names.
///
/// All lie in one string, since allocating each would be most of a build with nothing to do.
#[derive(Clone, Default)]
pub struct Fields {
    text: String,
    sorted: Vec<Field>,
}

/// Where in the text a name begins, its value begins, and that ends.
#[derive(Clone, Copy)]
struct Field(usize, usize, usize);

impl Field {
    fn name(self, text: &str) -> &str {
        &text[self.0..self.1]
    }
}

impl Fields {
    pub fn set(&mut self, name: impl Display, value: impl Display) {
        let field = Field(self.text.len(), self.append(name), self.append(value));
        self.file(field);
    }

    #[must_use]
    pub fn with(mut self, name: impl Display, value: impl Display) -> Self {
        self.set(name, value);
        self
    }

    /// Adds all of `other`, each name preceded by `scope`.
    pub fn nest(&mut self, scope: &str, other: &Fields) {
        self.text.reserve(other.text.len() + other.sorted.len() * scope.len());
        for (name, value) in other.iter() {
            let start = self.text.len();
            self.text.extend([scope, name, value]);
            self.file(Field(start, self.text.len() - value.len(), self.text.len()));
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        let Field(_, start, end) = self.sorted[self.find(name).ok()?];
        Some(&self.text[start..end])
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.sorted.iter().map(|field| (field.name(&self.text), &self.text[field.1..field.2]))
    }

    /// `purpose` keeps equal fields of different kinds of step apart.
    pub fn key(&self, purpose: &str) -> Key {
        let mut message = Vec::with_capacity(self.text.len() + 16 * self.sorted.len() + 64);
        let fields = self.iter().flat_map(|(name, value)| [name, value]);
        for text in ["forge key 1", purpose].into_iter().chain(fields) {
            message.extend((text.len() as u64).to_le_bytes());
            message.extend(text.as_bytes());
        }
        blake3::hash(&message).into()
    }

    /// Gives the text's new length.
    fn append(&mut self, text: impl Display) -> usize {
        write!(self.text, "{text}").expect("a string takes any text");
        self.text.len()
    }

    fn find(&self, name: &str) -> Result<usize, usize> {
        match self.sorted.last() {
            Some(last) if last.name(&self.text) < name => Err(self.sorted.len()),
            _ => self.sorted.binary_search_by(|field| field.name(&self.text).cmp(name)),
        }
    }

    fn file(&mut self, field: Field) {
        match self.find(field.name(&self.text)) {
            Ok(index) => self.sorted[index] = field,
            Err(index) => self.sorted.insert(index, field),
        }
    }
}

impl PartialEq for Fields {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Eq for Fields {}

impl PartialOrd for Fields {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Fields {
    fn cmp(&self, other: &Self) -> Ordering {
        self.iter().cmp(other.iter())
    }
}

impl fmt::Debug for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl Serialize for Fields {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Fields {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of strings")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        let Self { text, sorted } = &mut self;
        while let (start, Some(middle)) = (text.len(), map.next_key_seed(Append(text))?) {
            sorted.push(Field(start, middle, map.next_value_seed(Append(text))?));
        }
        // Sorted once, so that names in any order are read as quickly.
        sorted.sort_by_key(|field| field.name(text));
        sorted.dedup_by_key(|field| field.name(text));
        Ok(self)
    }
}

/// Reads a string onto the end of another, and gives the new length.
struct Append<'a>(&'a mut String);

impl<'de> DeserializeSeed<'de> for Append<'_> {
    type Value = usize;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<usize, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for Append<'_> {
    type Value = usize;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E>(self, text: &str) -> Result<usize, E> {
        self.0.push_str(text);
        Ok(self.0.len())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;
    use crate::tree::tests::seeded;

    #[test]
    fn moving_text_between_name_and_value_changes_the_key() {
        let key = |name, value| Fields::default().with(name, value).key("step");
        assert_ne!(key("ab", "c"), key("a", "bc"));
    }

    #[test]
    fn the_purpose_is_part_of_the_key() {
        assert_ne!(Fields::default().key("recipe"), Fields::default().key("content"));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn fields_are_a_sorted_map(pairs in prop::collection::vec(("[aé\"]{0,3}", "[bé\n]{0,2}"), 0..20)) {
            let fields = pairs.iter().fold(Fields::default(), |fields, (name, value)| fields.with(name, value));
            let map = BTreeMap::from_iter(pairs);
            prop_assert!(map.iter().all(|(name, value)| fields.get(name) == Some(value)));
            let json = serde_json::to_string(&fields).unwrap();
            prop_assert_eq!(&json, &serde_json::to_string(&map).unwrap());
            let mut nested = Fields::default();
            nested.nest("", &serde_json::from_str(&json).unwrap());
            prop_assert_eq!(nested.key(""), fields.key(""));
        }
    }
}
