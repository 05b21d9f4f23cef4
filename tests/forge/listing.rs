//! What `forge list` says of how the catalog's recipes were tested.

use std::collections::BTreeMap;

use serde_json::json;

use crate::world::World;

/// Each recipe's first row under "What is tested", as `list --json` would sum it up.
fn documented() -> BTreeMap<String, &'static str> {
    let page = fs_err::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference/catalog.md")).unwrap();
    let section = page.split("\n## ").find(|section| section.starts_with("What is tested\n")).unwrap();
    let mut documented = BTreeMap::new();
    for row in section.lines().filter(|line| line.starts_with("| `")) {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        let tested = match [cells[2], cells[3]].map(|cell| ["", "None"].contains(&cell)) {
            [true, _] => "stand-in",
            [false, true] => "real",
            [false, false] => "partly",
        };
        for name in cells[1].split(", ").filter_map(|item| item.strip_prefix('`')?.split('`').next()) {
            documented.entry(name.to_owned()).or_insert(tested);
        }
    }
    documented
}

#[test]
fn every_catalog_recipe_says_how_it_was_tested_as_the_manual_does() {
    let (listed, mut documented) = (World::new().forge("list --catalog --json").success().json(), documented());
    let mut faults = Vec::new();
    for recipe in listed.as_array().unwrap() {
        let name = recipe["name"].as_str().unwrap();
        let Some(tested) = documented.remove(name) else {
            faults.push(format!("give `{name}` a row under \"What is tested\" in docs/reference/catalog.md"));
            continue;
        };
        if recipe["tested"] != tested {
            let variant: String = tested.split('-').map(|word| word[..1].to_uppercase() + &word[1..]).collect();
            faults.push(format!(
                "by its first row in docs/reference/catalog.md, TESTED in src/project/catalog.rs must have (\"{name}\", Tested::{variant})"
            ));
        }
    }
    faults.extend(
        documented.keys().map(|name| format!("docs/reference/catalog.md has a row for `{name}`, which is no recipe")),
    );
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn the_catalog_s_table_has_a_column_for_it_and_a_project_s_copy_makes_no_such_claim() {
    let world = World::new();
    let (table, listed) =
        (world.forge("list --catalog").success().stdout, world.forge("list --catalog --json").success().json());
    let column = table.find("Tested").unwrap();
    for recipe in listed.as_array().unwrap().iter().filter(|recipe| !recipe["tested"].is_null()) {
        let row = table.lines().find(|row| row.split(' ').next() == recipe["name"].as_str()).unwrap();
        let words = json!({ "real": "real files  ", "partly": "in part  ", "stand-in": "stand-in  " });
        assert!(row[column..].starts_with(words[recipe["tested"].as_str().unwrap()].as_str().unwrap()), "{row}");
    }

    world.recipe("zlib", "version = '0.1'\ndescription = 'Edited'\nplatforms = 'linux-aarch64'");
    assert_eq!(world.forge("list").success().stdout, "zlib  0.1  Edited\n");
    let own = &world.forge("list --json").success().json()[0];
    assert_eq!([&own["tested"], &own["platforms"]], [&json!(null), &json!(["linux-aarch64"])]);
}
