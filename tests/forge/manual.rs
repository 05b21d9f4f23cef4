//! The manual and the help, as they are printed.
//!
//! Every TOML block is a file of its page's project, named by its first line or else a recipe. Each
//! recipe is loaded and then built, unless it names a remote host or [`CASES`] says otherwise.

use std::path::Path;

use crate::world::World;

const TOP: &str = env!("CARGO_MANIFEST_DIR");

#[derive(Clone, Copy)]
enum Trial {
    Build,
    /// It takes wheels from the registry.
    BuildOnline,
    /// The same, but its page shows it failing with this text.
    FailOnline(&'static str),
    /// It takes a vendor's host or a whole distribution, which other tests stand in for.
    Load,
}

/// Text that tells an example, what its page takes for granted above it, and how it is tried.
const CASES: [(&str, &str, Trial); 9] = [
    (r#"path = "..""#, "", Trial::Load),
    (r#"{ suite = "trixie" }"#, "", Trial::Load),
    (r#"base = "trixie""#, "", Trial::Load),
    (r#"tools = ["gcc", "#, "", Trial::Load),
    (r#"conda = ["cuda-nvcc"#, "", Trial::Load),
    (r#"needs = ["ninja"]"#, "", Trial::BuildOnline),
    (r#""bin/ninja""#, "needs = 'ninja'", Trial::FailOnline("above its limit of 300000")),
    (r#"source = { path = "app" }"#, "", Trial::BuildOnline),
    (r#"needs = ["openvino"]"#, "", Trial::Load),
];

/// The files that the examples' `path` sources and imports name.
const FILES: [(&str, &str); 6] = [
    ("../team/recipes/lib.toml", ""),
    ("recipes/sdk/sdk.h", "header"),
    ("recipes/sdk/sdk-1/inc/sdk.h", "header"),
    ("recipes/sdk/sdk-1/inc/NOTES.md", ""),
    ("recipes/app/app.c", "int main(void) {}"),
    ("recipes/app/CMakeLists.txt", "project(app C)\nadd_executable(app app.c)\ninstall(TARGETS app)"),
];

pub struct Example {
    pub page: String,
    pub line: usize,
    pub file: String,
    pub text: String,
}

impl Example {
    fn case(&self) -> (&'static str, Trial) {
        let is_remote = ["https://", "image ="].iter().any(|sign| self.text.contains(sign));
        let listed = CASES.iter().find(|(sign, ..)| self.text.contains(sign));
        listed.map_or(("", if is_remote { Trial::Load } else { Trial::Build }), |(_, above, trial)| (above, *trial))
    }

    fn recipe(&self) -> Option<&str> {
        self.file.strip_prefix("recipes/")?.strip_suffix(".toml").filter(|name| !name.contains('/'))
    }
}

fn pages() -> Vec<String> {
    let entries = walkdir::WalkDir::new(Path::new(TOP).join("docs")).into_iter().map(Result::unwrap);
    let files = entries.filter(|entry| entry.file_type().is_file());
    let docs = files.map(|file| file.path().strip_prefix(TOP).unwrap().display().to_string());
    docs.chain(["README.md", "CONTRIBUTING.md"].map(str::to_owned)).collect()
}

fn read(page: impl AsRef<Path>) -> String {
    fs_err::read_to_string(Path::new(TOP).join(page)).unwrap()
}

pub fn examples() -> Vec<Example> {
    let mut examples = Vec::new();
    for page in pages() {
        let whole = read(&page);
        for (at, fence) in whole.match_indices("```toml\n") {
            let (line, text) =
                (whole[..at].lines().count() + 1, whole[at + fence.len()..].split("```").next().unwrap());
            let named =
                text.trim_start().strip_prefix("# ").and_then(|rest| rest.split([' ', ';', ':', ',', '\n']).next());
            let file = named.filter(|name| name.ends_with(".toml"));
            let file = file.map_or(format!("recipes/line-{line}.toml"), str::to_owned);
            examples.push(Example { page: page.clone(), line, file, text: text.to_owned() });
        }
    }
    examples
}

fn write(world: &World, example: &Example) {
    let mut text = format!("{}\n{}", example.case().0, example.text);
    if text.contains("ed25519:...") {
        text = text.replace("ed25519:...", world.forge("key new --json").success().json()["public"].as_str().unwrap());
    }
    world.write(&example.file, text);
}

/// A project with the pages' recipes.
fn project_of(pages: &[&str]) -> World {
    let world = World::new();
    FILES.iter().for_each(|(path, text)| _ = world.write(path, text));
    let is_wanted = |example: &&Example| pages.contains(&&*example.page) && example.file.starts_with("recipes/");
    examples().iter().filter(is_wanted).for_each(|example| write(&world, example));
    world
}

#[track_caller]
fn run(world: &World, example: &Example, arguments: &str) {
    write(world, example);
    let ran = world.forge(arguments);
    assert_eq!(ran.code, Some(0), "{}:{}: {}", example.page, example.line, ran.stderr);
}

#[test]
fn every_example_loads_and_those_that_need_no_network_build() {
    let examples = examples();
    for (sign, ..) in CASES {
        assert!(examples.iter().any(|example| example.text.contains(sign)), "no example has `{sign}`");
    }
    for example in &examples {
        let world = project_of(&[&example.page]);
        match (example.recipe(), example.case().1) {
            (Some(name), Trial::Build) => run(&world, example, &format!("build {name} --matrix --offline")),
            (Some(name), _) => run(&world, example, &format!("graph {name} --offline")),
            (None, _) if example.file == "forge.toml" => run(&world, example, "list --offline"),
            (None, _) => {
                let path = format!("\"{}\"", example.file.trim_start_matches("recipes/"));
                let extends = |other: &Example| other.page == example.page && other.text.contains(&path);
                assert!(examples.iter().any(extends), "nothing tries {}:{}", example.page, example.line);
            }
        }
    }
}

#[test]
#[ignore = "needs pip; run scripts/test"]
fn the_examples_that_take_wheels_build() {
    for example in
        examples().iter().filter(|example| matches!(example.case().1, Trial::BuildOnline | Trial::FailOnline(_)))
    {
        let world = project_of(&[&example.page]).on_shared_store();
        let build = format!("build {} --matrix", example.recipe().unwrap());
        match example.case().1 {
            Trial::FailOnline(text) => drop(world.forge(&build).failure().says(text)),
            _ => run(&world, example, &build),
        }
    }
}

#[test]
fn the_example_recipes_do_what_their_pages_say() {
    let world = project_of(&["docs/reference/recipes.md", "docs/reference/sources.md"]);
    let is_settings = |it: &Example| it.page == "docs/reference/settings.md" && it.file == "forge.toml";
    write(&world, &examples().into_iter().find(is_settings).unwrap());
    assert_eq!(world.forge("run greeter").success().stdout, "good day\n");
    assert_eq!(world.forge("env flags --with lto=true --json").success().json()["FLAGS"], "-O2 -flto");
    let stricter = world.forge("env stricter --json").success().json();
    assert_eq!([&stricter["CFLAGS"], &stricter["LANGUAGE"]], ["-Wall -Wextra", "c17"]);

    let prefix = world.build("headers");
    assert_eq!(world.read(prefix.join("include/sdk/sdk.h")), "header");
    assert!(!prefix.join("include/NOTES.md").exists());
}

/// A page's text outside its blocks of code.
fn prose(page: impl AsRef<Path>) -> String {
    read(page).split("```").step_by(2).collect()
}

/// The anchors that GitHub gives to a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|c| c.is_alphanumeric() || "-_".contains(*c)).collect()
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_link_in_the_manual_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in pages() {
        let (text, path) = (prose(&page), Path::new(TOP).join(&page));
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            if !target.exists() || !(anchor.is_empty() || anchors(&target).iter().any(|it| it == anchor)) {
                broken.push(format!("{page}: {link}"));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

/// Every command that the help lists, such as `cache prune`, and first `""` for forge itself.
pub fn commands(world: &World) -> Vec<String> {
    let (mut commands, mut next) = (vec![String::new()], 0);
    while let Some(parent) = commands.get(next).cloned() {
        let help = world.forge(&format!("{parent} --help")).success().stdout;
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
        let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        let names = names.filter(|name| !["", "help"].contains(name));
        commands.extend(names.map(|name| format!("{parent} {name}").trim().to_owned()));
        next += 1;
    }
    commands
}

#[test]
fn every_command_s_help_has_an_example_and_fits_80_columns() {
    let (wide, mut narrow, mut faults) = (World::new(), World::new(), Vec::new());
    narrow.set("COLUMNS", "80");
    let commands = commands(&wide);
    assert!(commands.contains(&"cache prune".to_owned()), "{commands:?}");
    for arguments in commands.iter().flat_map(|command| [format!("{command} -h"), format!("{command} --help")]) {
        let [whole, help] = [&wide, &narrow].map(|world| world.forge(&arguments).success().stdout);
        let example = |help: &str| Some(help.split_once("\nExample")?.1.to_owned()).filter(|it| it.contains("forge "));
        if example(&help).is_none() || example(&help) != example(&whole) {
            faults.push(format!("{arguments}: its example is missing, or has a line that is wrapped"));
        }
        faults.extend(help.lines().filter(|line| line.chars().count() > 80).map(|line| format!("{arguments}: {line}")));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
