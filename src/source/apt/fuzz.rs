//! The fuzzer's target for a repository's text; see [`crate::fuzz`]. The input is read as a field
//! of relations, as an index and as a Release file.

use super::index::{Field, Index};
use super::relation::{Relation, Version};
use super::release::Release;

pub fn run(input: &[u8]) -> bool {
    let index = Index::read(input).unwrap();
    let kept = Index::from_memo(index.to_memo("source"), "source").unwrap();
    assert_eq!(kept.stanzas().count(), index.stanzas().count());
    let has_package = index
        .stanzas()
        .any(|stanza| Version::parse(stanza.get(Field::Version)).is_some() && relations(stanza.get(Field::Depends)));
    let has_indexes = Release::parse(input).is_ok_and(|release| !release.indexes.is_empty());
    relations(&String::from_utf8_lossy(input)) || has_package || has_indexes
}

/// Relations read back as they are shown, and their versions are in a total order.
fn relations(field: &str) -> bool {
    let Ok(relations) = Relation::parse_list(field) else { return false };
    for relation in &relations {
        assert_eq!(Relation::parse(&relation.to_string()).as_ref(), Some(relation));
    }
    let bounds = relations.iter().flat_map(|relation| &relation.0).filter_map(|atom| atom.bound.as_ref());
    let versions: Vec<_> = bounds.map(|bound| &bound.version).take(3).collect();
    if let [a, b, c] = versions[..] {
        let (ab, bc) = (a.cmp(b), b.cmp(c));
        assert_eq!(ab, b.cmp(a).reverse());
        if ab == bc || ab.is_eq() || bc.is_eq() {
            assert_eq!(a.cmp(c), ab.then(bc));
        }
    }
    true
}

#[cfg(test)]
pub fn seeds() -> Vec<Vec<u8>> {
    let release = format!(
        "Origin: a\nDate: Sat, 01 Feb 2025 10:00:00 UTC\nValid-Until: Sat, 01 Feb 2025 10:00:00 +0100\n\
         Acquire-By-Hash: yes\n# c\nSHA256:\n {} 12 ./main/Packages.xz\n",
        "ab".repeat(32)
    );
    let index =
        "\u{feff}Package: a\r\nVersion: 1:2.0-1\r\nDepends: b (>= 1),\r\n\tc\r\n\r\nPackage: b\nProvides: c (= 1)\n";
    ["a (>= 1:2.3~rc1-4) | b:any (<< 2+b1), c:i386=1.0a", "a(<1),b (>> 01.), c(<=1-0)", index, &release]
        .map(Vec::from)
        .into()
}

/// The input is read as keys, and as a text that they may have signed.
pub mod openpgp {
    use crate::source::apt::keyring::{Keyring, Signed};

    pub fn run(input: &[u8]) -> bool {
        let (mut keyring, now) = (Keyring::default(), std::time::UNIX_EPOCH);
        let (text, keys) = input.split_at(memchr::memchr(0, input).unwrap_or(0));
        keyring.add(keys.get(1..).unwrap_or_default());
        let detached = || Signed::detached(b"text".into(), input);
        Signed::inline(text).or_else(|_| detached()).is_ok_and(|signed| keyring.verify(&signed, now).is_ok())
    }

    /// With the key in binary, so that a changed byte is one of a packet.
    #[cfg(test)]
    pub fn seeds() -> Vec<Vec<u8>> {
        use crate::source::apt::{openpgp::packets_in, tests::VERSION_6};
        let [text, key] = VERSION_6.map(str::as_bytes);
        vec![[text, &[0], &packets_in(key).remove(0).unwrap()].concat()]
    }
}
