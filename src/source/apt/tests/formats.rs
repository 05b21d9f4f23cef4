use std::io::Read;

use proptest::prelude::*;

use super::*;
use crate::source::apt::index::{Field, Index};
use crate::source::apt::keyring::{Keyring, Signed};
use crate::source::apt::relation::{Relation, Version};
use crate::source::apt::release::Release;
use crate::source::apt::sources::{self, SourceEntry};
use crate::tree::tests::seeded;

const VERSION: &str = "([01]:)?[01][01a.+~]{0,3}(-[01a.~]{1,2}){0,2}";

#[test]
fn a_missing_number_is_zero() {
    assert_eq!(Version::parse("1.a"), Version::parse("1.a0"));
    assert!(Version::parse("1.a0~") < Version::parse("1.a"));
}

#[test]
fn an_index_reads_alike_however_it_was_saved() {
    let text = "\u{feff}package: a \r\nDescription: x\r\n Depends: no\r\nDEPENDS: b,\r\n\tc\r\n \r\n\r\n\
                Origin: x\r\n\r\nPackage: d";
    let index = Index::read(text.as_bytes()).unwrap();
    let read: Vec<_> = index.stanzas().map(|it| (it.get(Field::Package), it.get(Field::Depends))).collect();
    assert_eq!((read, index.strays()), (vec![("a", "b, c"), ("", ""), ("d", "")], 1));
}

#[test]
fn an_endless_line_is_refused() {
    let error = Index::read(b"Package: ".chain(std::io::repeat(b'a'))).err().unwrap();
    assert_says(&error.to_string(), &["4 MiB"]);
}

#[test]
fn a_memo_that_is_cut_short_or_of_another_index_is_a_miss() {
    let memo = Index::read(index(&["a 1", "b 1"]).as_bytes()).unwrap().to_memo("one");
    assert_eq!(Index::from_memo(memo.clone(), "one").unwrap().stanzas().count(), 2);
    assert!(Index::from_memo(memo.clone(), "two").is_none());
    assert!((0..memo.len()).all(|length| Index::from_memo(memo[..length].to_vec(), "one").is_none()));
}

#[test]
fn both_forms_of_a_source_list_say_the_same() {
    let list = "# deb http://off.invalid a main\r\ndeb-src http://m.invalid/d a main\r\n\
                deb [ arch=amd64,arm64 signed-by=/k.gpg ] http://m.invalid/d a main extra # why\r\n";
    let deb822 = "# note\nTypes: deb deb-src\n# inside\nURIs: http://m.invalid/d\nSuites: a\nComponents: main extra\n\
                  Architectures: amd64 arm64\nSigned-By: /k.gpg\n\n\
                  Types: deb\nURIs: http://off.invalid\nSuites: a\nEnabled: no\n";
    let expected = [SourceEntry {
        url: "http://m.invalid/d".to_owned(),
        suite: "a".to_owned(),
        components: strings(&["main", "extra"]),
        architectures: strings(&["amd64", "arm64"]),
        signed_by: Some("/k.gpg".to_owned()),
        ..SourceEntry::default()
    }];
    assert_eq!(sources::parse("x.list", list.as_bytes()).unwrap(), expected);
    assert_eq!(sources::parse("x.sources", deb822.as_bytes()).unwrap(), expected);
    assert_eq!(sources::parse("x.list.save", list.as_bytes()).unwrap(), []);
    assert_eq!(sources::parse("x.sources", b"# all gone\n").unwrap(), []);
}

#[test]
fn a_sources_options_are_read_as_apt_reads_them() {
    let list =
        "deb [arch=\"i386\" arch+=arm64,amd64 arch-=arm64 trusted=true check-valid-until=No] http://m.invalid ./";
    let deb822 = "Types: deb\nURIs: http://m.invalid\nSuites: ./\nArchitectures: i386\nArchitectures-Add: arm64 amd64\n\
                  Architectures-Remove: arm64\nTrusted: Yes\nCheck-Date: off\n\n\
                  Types: deb\nURIs: http://off.invalid\nSuites: a\nEnabled: false\n";
    let entries = sources::parse("x.list", list.as_bytes()).unwrap();
    assert_eq!(sources::parse("x.sources", deb822.as_bytes()).unwrap(), entries);
    assert!(entries[0].trusted && entries[0].may_be_stale);
    assert_eq!(["amd64", "arm64", "riscv64"].map(|it| entries[0].serves(it)), [true, false, false]);
    for ignored in ["a.d/.hidden.list", "a.d/x (copy).list"] {
        assert_eq!(sources::parse(ignored, list.as_bytes()).unwrap(), []);
    }
}

#[test]
fn a_date_is_read_as_archives_write_it() {
    let expected = humantime::parse_rfc3339("2025-02-01T07:08:09Z").ok();
    for date in [
        "Sat, 01 Feb 2025 07:08:09 UTC",
        "Sat, 01 Feb 2025  7:08:09 UTC",
        "Sat, 1 Feb 2025 08:08:09 +0100",
        "Mon., 01 Feb 2025 07:08:09 GMT",
        "01 Feb 2025 07:08:09 Z",
    ] {
        let release = Release::parse(format!("Date: {date}\nValid-Until: {date}\n").as_bytes()).unwrap();
        assert_eq!([release.date, release.valid_until], [expected; 2], "{date}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    #[ignore = "needs dpkg; run scripts/test"]
    fn versions_are_ordered_as_dpkg_orders_them(
        stem in VERSION, ends in ["[01a.~]{0,2}", "[01a.~]{0,2}"], other in VERSION
    ) {
        let [a, b] = ends.map(|end| format!("{stem}{end}"));
        for b in [b, other] {
            let order = Version::parse(&a).unwrap().cmp(&Version::parse(&b).unwrap());
            let operator = ["lt", "eq", "gt"][(order as i8 + 1) as usize];
            let dpkg = duct::cmd!("dpkg", "--compare-versions", &a, operator, &b);
            prop_assert!(dpkg.run().is_ok(), "{a} {operator} {b}");
        }
    }

    #[test]
    fn a_relation_reads_back_as_it_is_written(
        text in "[ab](:(any|i386))? ?(\\( ?(<<|>=|=) ?[12]~?\\))?( ?\\| ?c\\+\\+)?"
    ) {
        let relation = Relation::parse(text.trim()).unwrap();
        let written = relation.to_string();
        prop_assert_eq!(Relation::parse(&written).unwrap(), relation);
    }

    #[test]
    fn no_text_makes_a_parser_panic(
        text in "(Package|SHA256|Date|Types|Packages|deb|\
                 -----BEGIN PGP (SIGNED MESSAGE|PUBLIC KEY BLOCK)-----|[ \t\r\n:(|)=<\\[\\]#a1é-]){0,30}"
    ) {
        Relation::parse_list(&text).ok();
        Index::read(text.as_bytes()).unwrap();
        Release::parse(text.as_bytes()).ok();
        sources::parse("a.list", text.as_bytes()).unwrap();
        sources::parse("a.sources", text.as_bytes()).ok();
        prop_assert!(Signed::inline(text.as_bytes()).is_err());
        let mut keyring = Keyring::default();
        keyring.add(text.as_bytes());
        prop_assert!(keyring.is_empty());
    }
}
