//! The fuzzer's targets for what a cache holds; see [`crate::fuzz`].

pub(crate) use super::pack::fuzz as pack;

/// No record is believed without its signature, and signing one changes nothing in it.
pub(crate) mod record {
    use std::sync::LazyLock;

    use crate::cache::SigningKey;
    use crate::cache::record::{SignedRecord, key_in, sign};
    use crate::digest::Key;
    use crate::store::Record;

    const KEY: [u8; 32] = [7; 32];

    /// Fixed, so that seeds stay signed from one run to the next.
    static SIGNER: LazyLock<SigningKey> =
        LazyLock::new(|| format!("ed25519-secret:{}=", "A".repeat(43)).parse().unwrap());

    pub fn run(input: &[u8]) -> bool {
        key_in(&String::from_utf8_lossy(input));
        let Ok(signed) = SignedRecord::parse("input", input) else { return false };
        let Ok(record) = signed.unverified() else { return false };
        assert_eq!(Record::from_json(&record.to_json()).as_ref(), Some(&record));
        let key = Key::from_bytes(KEY);
        let is_believed = signed.verify(key, &SIGNER.public()).is_ok();
        assert!(!is_believed || sign(key, &record, &SIGNER) == input);
        is_believed
    }

    #[cfg(test)]
    pub fn seeds() -> Vec<Vec<u8>> {
        use crate::digest::{Fields, TreeId};
        use crate::store::StepKind;

        let tree = TreeId::from_bytes([1; 32]);
        let mut full = Record::new(StepKind::Recipe, "é \"a\"", tree, Fields::default().with("script", "a\nb"));
        full.needs.insert("b".into(), tree);
        let bare = Record::new(StepKind::CompilerCache, "a", tree, Fields::default());
        [full, bare].map(|record| sign(Key::from_bytes(KEY), &record, &SIGNER)).into()
    }
}
