//! The order of the modules, as CONTRIBUTING.md lists it, and the size of the types.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

#[test]
fn each_module_imports_only_from_the_rows_above_its_own() {
    let top = Path::new(env!("CARGO_MANIFEST_DIR"));
    let design = fs_err::read_to_string(top.join("CONTRIBUTING.md")).unwrap();
    let rows = design.split_once("| Modules |").unwrap().1.lines().skip(2).take_while(|line| line.starts_with('|'));
    let mut row_of = BTreeMap::new();
    for (row, line) in rows.enumerate() {
        row_of.extend(line.split('|').nth(1).unwrap().split('`').skip(1).step_by(2).map(|module| (module, row)));
    }

    let mut imports = 0;
    for (module, path, code) in product_files() {
        let own_row = row_of.get(&*module).unwrap_or_else(|| panic!("CONTRIBUTING.md lacks `{module}`"));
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

/// Each row is some modules, and words that their code must not have.
#[test]
fn only_an_executor_starts_a_job_and_the_planner_touches_nothing() {
    // The packs of `cache` have jobs of another kind, and that module lies beside the sandbox.
    let is_outside_exec = |module: &str| !["exec", "sandbox", "cache"].contains(&module);
    let reads_the_report = |module: &str| ["publish", "explain", "prefix", "sbom"].contains(&module);
    let is_pure = |module: &str| ["plan", "action"].contains(&module);
    type Rule<'a> = (&'a dyn Fn(&str) -> bool, &'a [&'a str]);
    let rules: [Rule; 3] = [
        (&is_outside_exec, &["Job"]),
        (&reads_the_report, &["realize", "run_in_base", "Executor", "LocalExecutor"]),
        (
            &is_pure,
            &["fs", "fs_err", "process", "duct", "Store", "Net", "Fetcher", "Host", "Environment", "SystemTime"],
        ),
    ];
    let mut checked = [0; 3];
    for (module, path, code) in product_files() {
        for ((_, words), checked) in rules.iter().zip(&mut checked).filter(|((applies, _), _)| applies(&module)) {
            let used = BTreeSet::from_iter(code.split(|c: char| !c.is_alphanumeric() && c != '_'));
            let found = Vec::from_iter(words.iter().filter(|word| used.contains(**word)));
            assert!(found.is_empty(), "src/{path} uses {found:?}");
            *checked += 1;
        }
    }
    assert!(checked.iter().all(|files| *files > 8), "{checked:?}");
}

#[test]
fn no_type_has_methods_in_more_than_three_files() {
    let mut files_of: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (module, path, code) in product_files() {
        for name in code.lines().filter_map(implemented_type) {
            files_of.entry((module.clone(), name.to_owned())).or_default().insert(path.clone());
        }
    }
    assert!(files_of.len() > 150, "only {} types were found", files_of.len());
    files_of.retain(|_, files| files.len() > 3);
    assert!(files_of.is_empty(), "split these types by job: {files_of:#?}");
}

/// The type whose own methods this line opens: `Pull` for `impl<'a> super::Pull<'a> {`.
fn implemented_type(line: &str) -> Option<&str> {
    let rest = line.trim_start().strip_prefix("impl").filter(|rest| rest.starts_with([' ', '<']))?;
    let mut depth = 0;
    let (start, _) = rest.char_indices().find(|&(at, c)| {
        depth += i32::from(c == '<') - i32::from(c == '>' && !rest[..at].ends_with('-'));
        depth == 0 && c == ' '
    })?;
    let header = rest[start..].trim_start().trim_start_matches("dyn ");
    header.split(['<', ' ']).next()?.rsplit("::").next().filter(|_| !header.contains(" for "))
}

#[test]
fn only_a_type_s_own_methods_are_counted() {
    for line in ["impl A {", "impl A<'_> {", "    impl<F: Fn() -> Vec<u8>, T> super::A<F, T>", "impl dyn A {"] {
        assert_eq!(implemented_type(line), Some("A"), "{line}");
    }
    for line in ["impl Drop for A {", "impl<T> From<T> for A<T> {", "implicit = 1;", "// impl A {"] {
        assert_eq!(implemented_type(line), None, "{line}");
    }
}

/// The top module, path and code of each file under `src`, without tests and comments.
fn product_files() -> impl Iterator<Item = (String, String, String)> {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    walkdir::WalkDir::new(&top).into_iter().map(Result::unwrap).filter_map(move |file| {
        let path = file.path().strip_prefix(&top).unwrap().to_str().unwrap();
        let stem = path.strip_suffix(".rs")?;
        let module = stem.split('/').next().unwrap();
        if ["lib", "main"].contains(&module) || stem.split('/').any(|name| name == "tests" || name == "fuzz") {
            return None;
        }
        let text = fs_err::read_to_string(file.path()).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let code = Vec::from_iter(code.lines().filter(|line| !line.trim_start().starts_with("//"))).join("\n");
        Some((module.to_owned(), path.to_owned(), code))
    })
}
