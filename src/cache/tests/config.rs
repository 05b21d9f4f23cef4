//! URLs, keys and records, as text.

use proptest::prelude::*;

use super::*;
use crate::cache::config::Location;
use crate::cache::record::SignedRecord;
use crate::digest::TreeId;
use crate::tree::tests::seeded;

#[test]
fn a_url_is_shown_in_one_form_and_without_its_login() {
    for (written, shown) in [
        (" ./cache/ ", "/project/cache"),
        ("/mnt/cache", "/mnt/cache"),
        ("file:///mnt/a%20b", "/mnt/a b"),
        ("HTTPS://user:hunter2@Cache.test/a/b/", "https://cache.test/a/b"),
        ("s3://bucket", "s3://bucket"),
        ("s3://bucket/a/b/", "s3://bucket/a/b"),
        (
            "https://acme.blob.core.windows.net/cache/a%20b/?sp=r&sig=hunter2",
            "https://acme.blob.core.windows.net/cache/a b",
        ),
        ("azure+http://127.0.0.1:1/account/cache", "http://127.0.0.1:1/account/cache"),
        ("oci://registry.test/Acme/cache", "oci://registry.test/acme/cache"),
    ] {
        let url = written.parse::<CacheUrl>().unwrap().relative_to(Path::new("/project"));
        assert_eq!((url.to_string(), format!("{url:?}")), (shown.into(), shown.into()));
    }
}

#[test]
fn a_bad_url_is_refused_without_being_repeated() {
    for url in [
        "",
        "ftp://hunter2@cache.test",
        "https://user:hunter2/x@cache.test",
        "https://cache.test/?token=hunter2",
        "https://acme.blob.core.windows.net/?sig=hunter2",
        "https://acme.blob.core.windows.net/cache?sp=hunter2",
        "https://acme.blob.core.windows.net/cache/blob?sr=b&sig=hunter2",
        "http://127.0.0.1:1/account?sig=hunter2",
        "acme.blob.core.windows.net/cache?sig=hunter2",
        "sp=r&sig=hunter2",
        "AccountName=acme;AccountKey=hunter2",
        "s3:///prefix",
        "s3://key:hunter2@bucket",
        "s3://server:9000/bucket",
        "oci://registry.test",
        "oci://acme/cache",
        "oci://registry.test/cache:tag",
    ] {
        assert!(!url.parse::<CacheUrl>().expect_err(url).to_string().contains("hunter2"));
    }
}

#[test]
fn a_container_is_known_by_azure_s_host_or_its_sas_and_names_its_account() {
    let account = |url: &str| match url.parse::<CacheUrl>().unwrap().0 {
        Location::Azure(container) => Some(format!("{} {}", container.account, container.name)),
        _ => None,
    };
    for url in [
        "https://acme.blob.core.windows.net/cache/a",
        "https://acme.z7.blob.storage.azure.net/cache",
        "http://azurite/acme/cache?sig=a",
        "azure+http://host.docker.internal:10000/acme/cache",
    ] {
        assert_eq!(account(url).as_deref(), Some("acme cache"), "{url}");
    }
    assert_eq!(account("https://acme.blob.core.windows.net.cache.test/cache"), None);
}

#[test]
fn a_list_of_urls_is_not_split_inside_a_sas() {
    let urls =
        ["a", "https://a.test/c?spr=https,http&sig=s", "https://b.test/c?sig=s&spr=https", "http://c.test", "http"];
    assert_eq!(CacheUrl::split_list(&format!("{},\r\n", urls.join(","))), urls);
}

#[test]
fn a_mistake_in_the_table_is_pointed_at() {
    let good = TEAM.public();
    let config: CacheConfig = toml::from_str(&format!("url = 'cache'\nkeys = ['{good}']")).unwrap();
    assert_eq!(config, CacheConfig::new("cache".parse().unwrap(), vec![good]));
    for (text, culprit) in [
        ("url = 'ftp://x'".to_owned(), "'ftp://x'"),
        (format!("url = 'a'\nkeys = ['{good}', 'ed25519:AA']"), "'ed25519:AA'"),
        ("url = 'a'\nprivat = true".to_owned(), "privat"),
    ] {
        assert_eq!(&text[toml::from_str::<CacheConfig>(&text).unwrap_err().span().unwrap()], culprit);
    }
}

#[test]
fn keys_survive_pasting_and_are_not_taken_for_each_other() {
    let (secret, public) = (TEAM.expose(), TEAM.public());
    let pasted = format!("\u{feff} {}\r\n{}\r\n", &secret[..30], &secret[30..]);
    assert_eq!(pasted.parse::<SigningKey>().unwrap().public(), public);
    assert_eq!(format!(" {public}\n").parse::<PublicKey>().unwrap(), public);
    assert!(matches!(secret.parse::<PublicKey>(), Err(ConfigError::SecretAsPublic)));
    assert!(matches!(public.to_string().parse::<SigningKey>(), Err(ConfigError::PublicAsSecret)));
    let shown = format!("{:?} {:?}", *TEAM, secret[..50].parse::<SigningKey>());
    assert!(!shown.contains(&secret[20..40]));
}

/// `fixture/` was pushed by the first forge. Every later one must read it.
#[test]
fn a_cache_of_format_1_is_read() {
    let signer: SigningKey = format!("ed25519-secret:{}=", "A".repeat(43)).parse().unwrap();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/cache/tests/fixture");
    let place = Place::directory(&fixture).configured(|cache| cache.keys = vec![signer.public()]);
    let builder = place.runner();
    let mut library = vec![7; 41 * MIB];
    library[40 * MIB] = 8;
    let large = store_files(&builder.store, &[("bin/tool", &b"#!/bin/sh\n"[..]), ("lib/a.so", &library), ("z", b"z")]);
    for built in [builder.small("small"), builder.result("large", large)] {
        assert!(place.runner().gets(&built));
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_record_reads_back_under_its_own_key_and_signer_only(name: String, value: String, key: [u8; 32]) {
        let record = Record::new(StepKind::Recipe, &name, TreeId::from_bytes(key), Fields::default().with(&name, value));
        let bytes = record::sign(Key::from_bytes(key), &record, &TEAM);
        let signed = SignedRecord::parse("record", &bytes).unwrap();
        prop_assert!(signed.verify(Key::from_bytes(key.map(|byte| !byte)), &TEAM.public()).is_err());
        prop_assert!(signed.verify(Key::from_bytes(key), &SigningKey::generate().public()).is_err());
        prop_assert_eq!(signed.verify(Key::from_bytes(key), &TEAM.public()).unwrap(), record);
    }

    #[test]
    fn an_edited_record_is_refused(place: prop::sample::Index, removed in 0..4_usize, added in "[ 0+\r\n=1A]{0,3}") {
        let key = Key::from_bytes([1; 32]);
        let sound = record::sign(key, &Record::new(StepKind::Test, "a", Tree::default().id(), Fields::default()), &TEAM);
        let (mut bytes, start) = (sound.clone(), place.index(sound.len()));
        bytes.splice(start..sound.len().min(start + removed), added.bytes());
        let read = SignedRecord::parse("record", &bytes).and_then(|signed| signed.verify(key, &TEAM.public()));
        prop_assert_eq!(read.is_ok(), bytes == sound);
    }
}
