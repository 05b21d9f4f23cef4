//! A model as files and variables.
//!
//! | A build of `x` installs | Which holds |
//! |---|---|
//! | `x.seen` | Its mark, and all that it saw. A file is between a line `<<< NAME` and a line `>>>`. |
//! | `x.mark` | `mark=` and 15 digits, which are random if the build is |
//! | `x.fixed` | A constant |
//! | `x.where` | The path of its prefix |
//!
//! A script never names its recipe's inputs, or an edit of those would also be an edit of the script.

use std::collections::BTreeMap;

use super::model::{Job, Machine, Model, Name, Names, PASSED, POISON, Part, Recipe, Sources, Value};

/// The functions that every script begins with.
pub const LOOK: &str = include_str!("look.sh");
/// Tags, and the text of each image's `/base-marker`. The last two differ only in their variables.
pub const IMAGES: [(&str, &str); 3] = [("0", "old\n"), ("1", "new\n"), ("2", "new\n")];
/// These stand for the sequence's directory and the registry's host.
pub const TOP: &str = "@top@";
pub const REGISTRY: &str = "@registry@";

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rendered {
    /// By their paths from [`TOP`].
    pub files: BTreeMap<String, File>,
    pub variables: BTreeMap<&'static str, String>,
    pub roots: Names,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum File {
    Text(String),
    Program(String),
    Link(String),
}

pub fn render(model: &Model) -> Rendered {
    let mut page = Page { model, out: Rendered { roots: model.roots.clone(), ..Rendered::default() } };
    page.machine(&model.machine);
    let options = model.flavour.map(|flavour| format!("options.flavour = '{}'\n", text(flavour)));
    page.text("project/forge.toml", options.unwrap_or_default());
    for (base, image) in model.bases.iter().enumerate().filter(|_| model.machine.sandbox) {
        let recipe = format!("base.image = '{REGISTRY}/base:{}'\n", IMAGES[*image].0);
        page.text(&format!("project/recipes/base{base}.toml"), recipe);
    }
    model.recipes.iter().for_each(|recipe| page.recipe(recipe));
    page.out
}

/// All of one length, so that an edit leaves a file's size as it was.
fn text(number: usize) -> String {
    if number == POISON { "poison".to_owned() } else { format!("text-{number}") }
}

fn list(names: &Names) -> String {
    format!("{:?}", Vec::from_iter(names))
}

struct Page<'a> {
    model: &'a Model,
    out: Rendered,
}

impl Page<'_> {
    fn text(&mut self, path: &str, text: String) {
        self.out.files.insert(path.to_owned(), File::Text(text));
    }

    fn program(&mut self, path: &str, line: &str) {
        self.out.files.insert(path.to_owned(), File::Program(format!("#!/bin/sh\n{line}\n")));
    }

    fn machine(&mut self, machine: &Machine) {
        self.program("machine/image/bin/gcc", &format!("exec {TOP}/machine/image/real/gcc \"$@\""));
        self.program("machine/image/real/gcc", &format!("echo 'gcc (Test) 1{}.1.0'", machine.compiler));
        self.text("machine/image/include/system.h", format!("{:?}\n", machine.host_id));
        for (sdk, number) in machine.sdks.iter().enumerate() {
            self.text(&format!("machine/sdk-{sdk}/include/sdk.h"), text(*number) + "\n");
        }
        self.out.files.insert("machine/sdk".to_owned(), File::Link(format!("sdk-{}", machine.linked_sdk)));

        let variables = &mut self.out.variables;
        variables.insert("PATH", format!("{TOP}/machine/image/bin:/usr/bin:/bin"));
        variables.extend(machine.host_id.map(|id| ("FORGE_HOST_ID", format!("image-{id}"))));
        variables.extend((!machine.sandbox).then(|| ("FORGE_NO_SANDBOX", "true".to_owned())));
        for (name, value) in PASSED.into_iter().zip(machine.passed) {
            let value = match value {
                Value::Unset => continue,
                Value::Empty => String::new(),
                Value::Text(number) => text(number),
                Value::Link => format!("{TOP}/machine/sdk"),
            };
            variables.insert(name, value);
        }
    }

    fn recipe(&mut self, recipe: &Recipe) {
        let (name, exports) = (recipe.name, &recipe.exports);
        let mut lines = vec![
            format!("description = '{}'", text(recipe.description)),
            format!("needs = {}", list(&recipe.needs)),
            self.sources(name, &name.to_string(), &recipe.sources),
        ];
        lines.extend(recipe.has_option.then(|| "options.flavour = 'plain'".to_owned()));
        lines.extend(recipe.overrides.then(|| "overrides = 'shared'".to_owned()));
        if exports.prepend {
            lines.push(format!("export.prepend = {{ PATH = '{name}-bin', CMAKE_MODULE_PATH = '{name}-cmake' }}"));
        }
        if let Some(own) = exports.own {
            let flavour = if recipe.has_option { "-{{ flavour }}" } else { "" };
            let table = if own == 0 { "cmake" } else { "env" };
            lines.push(format!("export.{table}.FROM_{name} = '{}{flavour}'", text(own)));
        }
        lines.extend(exports.contested.map(|number| format!("export.env.CONTESTED = '{}'", text(number))));
        if recipe.has_build {
            lines.extend(build(recipe));
        } else if let Some(number) = recipe.shared {
            self.text(&format!("project/files/{name}/shared"), text(number) + "\n");
        }
        if recipe.has_test {
            lines.extend(self.test(recipe));
        }
        self.text(&format!("project/recipes/{name}.toml"), lines.join("\n") + "\n");
    }

    /// Writes the files into `directory`, and gives the recipe's `source` key.
    fn sources(&mut self, name: Name, directory: &str, sources: &Sources) -> String {
        let path = |file: &str| format!("project/files/{directory}/{file}");
        let kind = if sources.executable { File::Program } else { File::Text };
        self.out.files.insert(path(&format!("{name}.txt")), kind(text(sources.text) + "\n"));
        self.text(&path("notes"), text(sources.notes) + "\n");
        self.text(&path(&format!("{name}.patched")), "not\n".to_owned());
        self.program(&path(&format!("{name}-bin/who")), &format!("echo {name}"));
        let mut patches = Vec::new();
        if let Some(number) = sources.patch {
            let patch = format!("--- a/{name}.patched\n+++ b/{name}.patched\n@@ -1 +1 @@\n-not\n+{}\n", text(number));
            self.text(&format!("project/recipes/{directory}.patch"), patch);
            patches.push(format!("{directory}.patch"));
        }

        let mut tables = vec![format!("path = '../files/{directory}', exclude = 'notes', patches = {patches:?}")];
        for (whole, part) in &sources.cuts {
            let ending = match part {
                Part::All => None,
                Part::Seen => Some("seen"),
                Part::Mark => Some("mark"),
                Part::Fixed => Some("fixed"),
            };
            let ending = ending.filter(|_| self.model.recipe(*whole).has_build);
            let include = ending.map(|ending| format!(", include = '{whole}.{ending}'")).unwrap_or_default();
            tables.push(format!("recipe = '{whole}', into = '{name}-{whole}'{include}"));
        }
        if let Some(base) = sources.cut_from_base {
            tables.push(format!("recipe = 'base{base}', into = '{name}-base', include = 'base-marker'"));
        }
        format!("source = [\n{}]", String::from_iter(tables.iter().map(|table| format!("  {{ {table} }},\n"))))
    }

    /// The test prints what it sees besides the prefix, on lines that begin with `NAME saw `.
    fn test(&mut self, recipe: &Recipe) -> Vec<String> {
        let (name, test) = (recipe.name, &recipe.test);
        let mut lines = vec!["[test]".to_owned()];
        if !test.inherits {
            lines.extend(base_and_tools(&test.job));
            lines.push(self.sources(name, &format!("{name}-test"), &test.sources));
        }
        lines.extend(env(&test.job));
        lines.push(script(&[
            format!("{{ echo revision {}; look; }} >\"$TMPDIR/seen\"", test.job.revision),
            format!("mapfile -t lines <\"$TMPDIR/seen\"; printf '{name} saw %s\\n' \"${{lines[@]}}\""),
            "list prefix \"$PREFIX\" >>\"$TMPDIR/seen\"; load \"$TMPDIR/seen\"".to_owned(),
            "if [[ $text == *poison* ]]; then echo the test is poisoned; false; fi".to_owned(),
        ]));
        lines
    }
}

fn build(recipe: &Recipe) -> Vec<String> {
    let (name, build) = (recipe.name, &recipe.build);
    let digits = if build.random { "$RANDOM $RANDOM $RANDOM" } else { "0 0 0" };
    let look = if build.blind { "" } else { "look; list prefix \"$PREFIX\"; " };
    let mut commands = vec![
        format!("# {}", text(build.comment)),
        "if [[ ${ONE-} == poison ]]; then echo the build is poisoned; false; fi".to_owned(),
        format!("printf -v mark mark=%05d%05d%05d {digits}"),
        format!("{{ echo $mark; echo revision {}; {look}}} >\"$TMPDIR/seen\"", build.job.revision),
        format!("load \"$TMPDIR/seen\"; cd \"$PREFIX\"; printf %s \"$text\" >{name}.seen"),
        format!("echo $mark >{name}.mark; echo fixed >{name}.fixed; echo \"$PREFIX\" >{name}.where"),
    ];
    commands.extend(recipe.shared.map(|number| format!("rm -f shared; echo {} >shared", text(number))));

    let passed = Vec::from_iter(PASSED.into_iter().zip(build.pass_env).filter_map(|(name, on)| on.then_some(name)));
    let mut lines = vec!["[build]".to_owned(), format!("needs = {}", list(&build.needs))];
    lines.extend(base_and_tools(&build.job).into_iter().chain(env(&build.job)));
    lines.extend([format!("pass-env = {passed:?}"), script(&commands)]);
    lines
}

fn base_and_tools(job: &Job) -> [String; 2] {
    let base = job.base.map_or("host".to_owned(), |base| format!("base{base}"));
    [format!("base = '{base}'"), format!("tools = {}", list(&job.tools))]
}

fn env(job: &Job) -> Option<String> {
    job.env.map(|number| format!("env.SETTING = '{}'", if number == 0 { String::new() } else { text(number) }))
}

fn script(commands: &[String]) -> String {
    format!("script = '''\n{LOOK}{}\n'''", commands.join("\n"))
}
