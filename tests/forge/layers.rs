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
