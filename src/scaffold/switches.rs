//! Among the options that a build system reports, those for tests, examples and documents.

use std::collections::BTreeMap;

use serde::Deserialize;

/// From an option to the value that leaves its part out.
pub(super) type Switches = BTreeMap<String, &'static str>;

/// Options that end so, or in the plural, build what is not installed, and often download for it.
const EXTRAS: [&str; 14] = [
    "test",
    "testing",
    "testsuite",
    "unittest",
    "example",
    "sample",
    "demo",
    "bench",
    "benchmark",
    "fuzzer",
    "doc",
    "documentation",
    "doxygen",
    "tutorial",
];
/// Words that may follow one of those.
const FILLERS: [&str; 7] = ["build", "enable", "enabled", "suite", "programs", "apps", "target"];
const NEGATIONS: [&str; 4] = ["no", "disable", "skip", "without"];

/// From the lines of a `CMakeCache.txt`.
pub(super) fn of_cmake(cache: &str) -> Switches {
    let options = cache.lines().filter_map(|line| line.split_once(":BOOL="));
    let is_true = |value: &str| ["1", "on", "yes", "true", "y"].contains(&&*value.trim().to_lowercase());
    options.filter_map(|(name, value)| switch(name, is_true(value), ["false", "true"])).collect()
}

/// From what `meson introspect --buildoptions` prints.
pub(super) fn of_meson(json: &str) -> Switches {
    #[derive(Deserialize)]
    struct Reported {
        name: String,
        section: String,
        value: serde_json::Value,
    }
    let options: Vec<Reported> = serde_json::from_str(json).unwrap_or_default();
    let own = options.iter().filter(|option| option.section == "user");
    own.filter_map(|Reported { name, value, .. }| match value.as_str() {
        Some(state @ ("enabled" | "auto" | "disabled")) => switch(name, state != "disabled", ["disabled", "enabled"]),
        _ => switch(name, value.as_bool()?, ["false", "true"]),
    })
    .collect()
}

/// From what `./configure --help` prints, which does not tell the defaults.
pub(super) fn of_configure(help: &str) -> Switches {
    let flags = help
        .lines()
        .filter_map(|line| line.split(|c: char| c.is_whitespace() || "[=,".contains(c)).find(|it| !it.is_empty()));
    let features = flags.filter_map(|flag| flag.strip_prefix("--disable-").or(flag.strip_prefix("--enable-")));
    features.filter_map(|name| switch(name, true, ["no", "yes"])).collect()
}

/// The setting that leaves an extra out, unless the option has it already or is about something else.
fn switch(name: &str, is_set: bool, [unset, set]: [&'static str; 2]) -> Option<(String, &'static str)> {
    let words = words(name);
    let last = words.iter().rev().find(|word| !FILLERS.contains(&&***word))?;
    // In `SND_FLOAT_SAMPLES` they are of sound, and the option changes the library.
    let is_of_data = last.starts_with("sample")
        && words.len() > 2
        && !words
            .iter()
            .any(|word| ["build", "enable", "with", "install"].contains(&&**word) || NEGATIONS.contains(&&**word));
    let is_extra = EXTRAS.contains(&last.strip_suffix('s').unwrap_or(last)) && !is_of_data;
    let is_negative = words.iter().any(|word| NEGATIONS.contains(&&**word));
    // It goes into scripts and templates as it is. A subproject's has a colon, and may be gone.
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    (is_extra && is_plain && is_set != is_negative).then(|| (name.to_owned(), if is_set { unset } else { set }))
}

/// `JSON_BuildTests` is `json`, `build` and `tests`.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (previous, c) in std::iter::once(' ').chain(name.chars()).zip(name.chars()) {
        spaced.extend((previous.is_lowercase() && c.is_uppercase()).then_some('_'));
        spaced.push(c.to_ascii_lowercase());
    }
    spaced.split(['_', '-']).map(str::to_owned).collect()
}
