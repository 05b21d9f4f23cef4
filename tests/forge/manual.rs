//! The manual's example files, as they are printed.

use std::path::Path;

use crate::world::World;

/// A project with each TOML block of the pages whose first line names its file.
fn project_of(pages: &[&str]) -> World {
    let world = World::new();
    for page in pages {
        let text = fs_err::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(page)).unwrap();
        for block in text.split("```toml\n# ").skip(1) {
            let (file, rest) = block.split_once('\n').unwrap();
            world.write(file, rest.split_once("```").unwrap().0);
        }
    }
    world
}

#[test]
fn the_example_recipes_do_what_their_pages_say() {
    let world = project_of(&["docs/recipes.md", "docs/sources.md", "docs/commands.md"]);
    assert_eq!(world.forge("run greeter").success().stdout, "good day\n");
    assert_eq!(world.forge("env flags --with lto=true --json").success().json()["FLAGS"], "-O2 -flto");
    let stricter = world.forge("env stricter --json").success().json();
    assert_eq!([&stricter["CFLAGS"], &stricter["LANGUAGE"]], ["-Wall -Wextra", "c17"]);

    world.write("recipes/sdk/sdk-1/inc/sdk.h", "header").write("recipes/sdk/sdk-1/inc/NOTES.md", "");
    let prefix = world.build("headers");
    assert_eq!(world.read(prefix.join("include/sdk/sdk.h")), "header");
    assert!(!prefix.join("include/NOTES.md").exists());
}

#[test]
fn the_readme_s_recipe_loads_with_its_tools_from_the_catalog() {
    let graph = project_of(&["README.md"]).forge("graph zlib").success().stdout;
    assert!(graph.starts_with("zlib 1.3.1\n") && graph.contains("ninja"), "{graph}");
}

#[test]
fn every_link_in_the_manual_leads_to_a_file() {
    let top = Path::new(env!("CARGO_MANIFEST_DIR"));
    for page in
        fs_err::read_dir(top.join("docs")).unwrap().map(|entry| entry.unwrap().path()).chain([top.join("README.md")])
    {
        let text = fs_err::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split([')', '#']).next().unwrap());
        for link in links.filter(|link| !link.is_empty() && !link.contains("://")) {
            assert!(page.with_file_name(link).exists(), "{} links to {link}", page.display());
        }
    }
}
