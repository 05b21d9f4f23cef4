//! The order of the modules, as docs/design.md draws it.

use std::collections::BTreeMap;
use std::path::Path;

#[test]
fn each_module_imports_only_from_the_rows_above_its_own() {
    let top = Path::new(env!("CARGO_MANIFEST_DIR"));
    let design = fs_err::read_to_string(top.join("docs/design.md")).unwrap();
    let rows = design.split_once("| Modules |").unwrap().1.lines().skip(2).take_while(|line| line.starts_with('|'));
    let mut row_of = BTreeMap::new();
    for (row, line) in rows.enumerate() {
        row_of.extend(line.split('|').nth(1).unwrap().split('`').skip(1).step_by(2).map(|module| (module, row)));
    }

    let mut imports = 0;
    for file in walkdir::WalkDir::new(top.join("src")).into_iter().map(Result::unwrap) {
        let path = file.path().strip_prefix(top.join("src")).unwrap().to_str().unwrap();
        let Some(stem) = path.strip_suffix(".rs") else { continue };
        let module = stem.split('/').next().unwrap();
        if ["lib", "main"].contains(&module) || stem.split('/').any(|name| name == "tests" || name == "fuzz") {
            continue;
        }
        let own_row = row_of.get(module).unwrap_or_else(|| panic!("docs/design.md lacks `{module}`"));
        let text = fs_err::read_to_string(file.path()).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let code = Vec::from_iter(code.lines().filter(|line| !line.trim_start().starts_with("//"))).concat();
        for rest in code.split("crate::").skip(1) {
            let imported = rest.split(|c: char| !c.is_ascii_lowercase()).next().unwrap();
            assert!(!imported.is_empty(), "src/{path} must import each module on a line of its own");
            let is_above = row_of.get(imported).is_some_and(|row| row < own_row);
            assert!(imported == module || is_above, "src/{path} imports `{imported}`");
            imports += 1;
        }
    }
    assert!(imports > 300, "only {imports} imports were found");
}

/// A kind of source is its folder and its line in `kinds.rs`. Nothing else may depend on which kinds there are.
#[test]
fn only_its_own_folder_and_the_list_name_a_kind_of_source() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/source");
    let list = fs_err::read_to_string(source.join("kinds.rs")).unwrap();
    let lines = list.split_once("\nkinds! {\n").unwrap().1.lines().take_while(|line| *line != "}");
    let mut kinds = Vec::from_iter(lines.map(|line| line.trim().split('(').next().unwrap()));
    assert!(kinds.contains(&"Git") && kinds.iter().all(|kind| source.join(kind.to_lowercase()).is_dir()), "{kinds:?}");
    kinds.extend(["Recipe", "Path"]);

    let src = source.parent().unwrap();
    for file in walkdir::WalkDir::new(src).into_iter().map(Result::unwrap) {
        let path = file.path().strip_prefix(src).unwrap().to_str().unwrap();
        let Some(stem) = path.strip_suffix(".rs") else { continue };
        let is_in = |folder: &str| stem.split('/').any(|name| name == folder);
        // `forge add` guesses a kind from an address.
        if ["source/kinds", "source/mod"].contains(&stem) || ["scaffold", "tests", "fuzz"].into_iter().any(is_in) {
            continue;
        }
        let text = fs_err::read_to_string(file.path()).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let words = Vec::from_iter(code.split(|c: char| !c.is_alphanumeric() && !"_:".contains(c)));
        let is_named = |name: &str| words.iter().any(|word| format!("::{word}::").contains(&format!("::{name}::")));
        for kind in &kinds {
            let is_own = stem.starts_with(&format!("source/{}/", kind.to_lowercase()));
            // Bases are made of these, and `local` reads what lies on this machine.
            let is_in_bases = ["Image", "Apt", "Pip"].contains(kind) && !stem.starts_with("source/");
            let is_local = *kind == "Path" && stem == "source/local";
            let mut names = vec![format!("Origin::{kind}"), format!("SourceError::{kind}")];
            names.extend((!is_local).then(|| format!("{kind}Source")));
            if !is_in_bases || ["recipe", "lockfile", "sbom", "project", "cli"].into_iter().any(is_in) {
                names.extend([format!("Pin::{kind}"), format!("{kind}Pin")]);
            }
            for name in names.iter().filter(|_| !is_own) {
                assert!(!is_named(name), "src/{path} names `{name}`");
            }
        }
    }
}
