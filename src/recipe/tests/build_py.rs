//! The catalog's ONNX Runtime recipes run CMake themselves. This holds their settings against those that
//! the real `build.py` gives CMake for the same job, as `tests/real/build-py.toml` lists them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::Deserialize;

use super::*;
use crate::support::material::{bash, ort_source};

type Settings = BTreeMap<String, String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Comparison {
    /// What every job gives `build.py`.
    flags: String,
    job: Vec<Job>,
    difference: BTreeMap<String, Difference>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Job {
    recipe: String,
    platform: Option<String>,
    #[serde(default)]
    with: BTreeMap<String, String>,
    flags: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Difference {
    /// The recipe's value, if it has one.
    recipe: Option<String>,
    why: String,
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

struct Catalog;

impl Shelf for Catalog {
    fn template(&self, name: &str) -> Result<Arc<Template>, RecipeError> {
        let document = Document::read(&in_repository(&format!("recipes/{name}.toml")))?.unwrap();
        Ok(Arc::new(Template::parse(name, document, &|path, _| Document::read(path))?))
    }
}

impl Job {
    fn is_for_windows(&self) -> bool {
        self.platform.as_deref() == Some("windows-x86_64")
    }

    fn recipe_arguments(&self) -> Vec<String> {
        let platform = self.platform.as_deref().unwrap_or("linux-x86_64");
        let target = Target {
            profile: None,
            name: self.recipe.clone(),
            platform: platform.parse().unwrap(),
            build_platform: if self.is_for_windows() { platform } else { "linux-x86_64" }.parse().unwrap(),
            choices: Choices { with: self.with.clone(), ..Choices::default() },
            base: None,
            // `build.py` wants each SDK's directory to exist.
            places: Places { prefix: "/usr", src: "/src", tools: "/tools" },
        };
        let graph = Graph::load(&Catalog, &target).unwrap_or_else(|error| panic!("{}", describe(&error)));
        let CMake { defines, args, .. } = cmake(&graph.nodes[graph.root].recipe);
        let defines = defines.iter().map(|(name, value)| format!("-D{name}={value}"));
        ["-DCMAKE_BUILD_TYPE=Release".to_owned()].into_iter().chain(defines).chain(args.clone()).collect()
    }

    fn build_py_arguments(&self, source: &Path, common: &str) -> Vec<String> {
        let (directory, script) = (tempfile::tempdir().unwrap(), in_repository("tests/real/build_py.py"));
        let system = if self.is_for_windows() { "windows" } else { "linux" };
        let run = format!("python3 -B {script:?} {source:?} {system} {common} {} >&2; cat arguments", self.flags);
        bash(directory.path(), &run).lines().map(str::to_owned).collect()
    }
}

/// What the arguments set, with the defaults that the real `CMakeLists.txt` gives to the rest of its options.
fn settings(source: &Path, arguments: &[String], is_for_windows: bool) -> Settings {
    let declarations = fs_err::read_to_string(source.join("cmake/CMakeLists.txt")).unwrap();
    let is_option = |line: &&str| line.starts_with("option(") || line.starts_with("cmake_dependent_option(");
    let options = Vec::from_iter(declarations.lines().filter(is_option)).join("\n");
    let script = tempfile::NamedTempFile::new().unwrap();
    let text = format!(
        r#"cmake_minimum_required(VERSION 3.25)
           include(CMakeDependentOption)
           set(WIN32 {is_for_windows})
           {options}
           get_cmake_property(names VARIABLES)
           list(FILTER names INCLUDE REGEX "^onnxruntime_[A-Za-z0-9_]+$")
           foreach(name IN LISTS names)
             message("-D${{name}}=${{${{name}}}}")
           endforeach()"#
    );
    fs_err::write(&script, text).unwrap();
    let defines = arguments.iter().map(String::as_str).filter(|argument| argument.starts_with("-D"));
    let cmake = duct::cmd("cmake", defines.chain(["-P", script.path().to_str().unwrap()]));
    let evaluated = cmake.stderr_to_stdout().read().unwrap();

    let mut settings = Settings::new();
    for argument in arguments.iter().map(String::as_str).chain(evaluated.lines()) {
        let (name, value) = argument.strip_prefix("-D").and_then(|it| it.split_once('=')).unwrap_or((argument, "ON"));
        let value = match value {
            "true" => "ON",
            "false" | "" => "OFF",
            other => other,
        };
        settings.insert(name.to_owned(), value.to_owned());
    }
    // Its own variables are off unless set. A dependency's may be on.
    settings.retain(|name, value| !name.starts_with("onnxruntime_") || value != "OFF");
    settings
}

#[test]
#[ignore = "needs CMake and Debian's source of ONNX Runtime; run scripts/test"]
fn the_onnx_runtime_recipes_differ_from_build_py_only_for_a_listed_reason() {
    let listed = fs_err::read_to_string(in_repository("tests/real/build-py.toml")).unwrap();
    let (listed, source): (Comparison, _) = (toml::from_str(&listed).unwrap(), ort_source());
    let (mut unexplained, mut unused) = (Vec::new(), BTreeSet::from_iter(listed.difference.keys()));
    for job in &listed.job {
        let [ours, theirs] = [job.recipe_arguments(), job.build_py_arguments(&source, &listed.flags)]
            .map(|arguments| settings(&source, &arguments, job.is_for_windows()));
        assert_eq!(theirs["onnxruntime_BUILD_SHARED_LIB"], "ON");
        for name in BTreeSet::from_iter(ours.keys().chain(theirs.keys())) {
            let (ours, theirs) = (ours.get(name), theirs.get(name));
            let explains = |it: &Difference| it.recipe.as_ref() == ours && !it.why.is_empty();
            if ours != theirs && listed.difference.get(name).is_some_and(explains) {
                unused.remove(name);
            } else if ours != theirs {
                let Job { recipe, platform, with, .. } = job;
                unexplained.push(format!("{recipe} {platform:?} {with:?}: {name} is {ours:?}, and not {theirs:?}"));
            }
        }
    }
    assert!(unexplained.is_empty(), "{}", unexplained.join("\n"));
    assert!(unused.is_empty(), "these are no differences: {unused:?}");

    let compared = BTreeSet::from_iter(listed.job.iter().map(|job| format!("{}.toml\n", job.recipe)));
    assert_eq!(
        String::from_iter(compared),
        bash(&in_repository("recipes"), "LC_ALL=C; grep -l '\"shared/ort.toml' *.toml")
    );
}
