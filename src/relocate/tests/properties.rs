use proptest::prelude::*;

use super::super::pieces::{PIECE_BYTES, Pieces, contains};
use super::super::roots::{Roots, Standard};
use super::*;
use crate::binary::RunPath;
use crate::tree::Links;
use crate::tree::tests::{any_tree, seeded};

/// Text that is dense in what the rewriters look for.
fn any_text() -> impl Strategy<Value = Vec<u8>> {
    const WORDS: [&str; 30] = [
        PREFIX,
        "/opt/x",
        "/",
        "a",
        "..",
        " ",
        "\n",
        "\"",
        "\\",
        "(",
        ")",
        "#",
        "#!",
        "[[",
        "]]",
        "[=",
        "${",
        "}",
        "=",
        ":",
        "é",
        "macro(",
        "function(",
        "endmacro()",
        "set(",
        "set_property(",
        " IMPORTED_LOCATION ",
        "Libs: -L",
        "GROUP",
        ";",
    ];
    prop::collection::vec(prop::sample::select(&WORDS[..]), 0..40).prop_map(|words| words.concat().into_bytes())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_text_upsets_a_reader_and_only_mentions_change(text in any_text(), tree in any_tree()) {
        let (file, all) = (path("a/b"), roots::ordered(&[InstallRoot { path: "/".into(), into: path("") }]).unwrap());
        let roots = Roots::new(&all, &tree, &tree);
        imported::read(&text, &file, None);
        pkgconfig::adopt_root(roots.map(&text, pkgconfig::standard), &file, &roots);
        prop_assert!(shebang::relative(&text, &file).is_none_or(|(_, line)| line.len() <= 255 && !line.contains('\n')));
        let restored = ["CMAKE_CURRENT_LIST_DIR", "CMAKE_CURRENT_FUNCTION_LIST_DIR"]
            .iter()
            .fold(cmake::relative(&text, &file), |text, name| pieces::replace(&text, &format!("${{{name}}}/.."), PREFIX));
        prop_assert_eq!(&restored, &text);
        prop_assert_eq!(&cmake::patched(&text, PREFIX.as_bytes()), &text);
        let plain = pieces::replace(&text, PREFIX, "p");
        prop_assert_eq!(&linker_script::relative(&plain, &file), &plain);
    }

    #[test]
    fn mapping_a_root_is_undone_by_patching_it_back(text in any_text()) {
        let text = pieces::replace(&text, PREFIX, "p");
        let (roots, tree) = ([InstallRoot { path: "/opt/x".into(), into: path("") }], Tree::default());
        let mapped = Roots::new(&roots, &tree, &tree).map(&text, |_| Standard::Host);
        let tidy = |text: &[u8]| { let mut text = text.to_vec(); text.dedup_by(|a, b| (*a, *b) == (b'/', b'/')); text };
        prop_assert_eq!(tidy(&pieces::replace(&mapped, PREFIX, "/opt/x")), tidy(&text));
    }

    #[test]
    fn a_run_path_keeps_its_size_and_leads_to_the_same_places(
        places in prop::collection::btree_set("[ab](/[ab]){0,2}", 1..5),
        file in "[ab](/[ab]){0,3}",
    ) {
        let bytes = Vec::from_iter(places.iter().map(|place| format!("{PREFIX}/{place}"))).join(":").into_bytes();
        let (old, file, tree) = (RunPath { offset: 0, bytes }, path(&file), Tree::default());
        let new = run_path::relative(&old, &file, PREFIX, &Roots::new(&[], &tree, &tree), || None).unwrap().bytes;
        prop_assert!(new.len() == old.bytes.len() && !contains(&new, "/forge") && new.ends_with(&old.bytes[new.len() - 1..]));
        let new = String::from_utf8(new).unwrap().replace("$ORIGIN", &format!("./{}", file.parent()));
        let [new, _] = new.split('\0').collect::<Vec<_>>()[..] else { panic!("one terminator") };
        let reached = new.split(':').map(|entry| tree.resolve(entry, Links::Contained).unwrap().to_string());
        prop_assert_eq!(reached.collect::<Vec<_>>(), Vec::from_iter(places));
    }

    #[test]
    fn no_piece_ends_inside_the_prefix(back in 0..700_usize, line_break in prop::option::of(0..1000_usize)) {
        let mut text = vec![b'x'; PIECE_BYTES - back];
        line_break.into_iter().for_each(|at| text[at] = b'\n');
        text.extend(PREFIX.repeat(3).bytes());
        let mut pieces = Pieces::new(&text[..], text.len() as u64, PREFIX);
        let (mut joined, mut found) = (vec![], 0);
        while let Some(piece) = pieces.next().unwrap() {
            found += memchr::memmem::find_iter(piece, PREFIX).count();
            joined.extend_from_slice(piece);
        }
        prop_assert!(found == 3 && joined == text);
    }
}
