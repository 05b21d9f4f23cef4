//! What must hold after each step.

use std::collections::{BTreeMap, BTreeSet};

use super::model::{Model, Name, PASSED, Value};
use super::outcome::{Files, Outcome};

const MAX_LINES_SHOWN: usize = 60;

/// The same failure, or the same files but for random marks.
pub fn same_as_cold(warm: &Outcome, cold: &Outcome) -> Result<(), String> {
    let (warm_files, cold_files) = match (&warm.prefix, &cold.prefix) {
        (Ok(warm), Ok(cold)) => (warm, cold),
        (Err(warm), Err(cold)) if warm == cold => return Ok(()),
        (warm, cold) => {
            let [warm, cold] = [warm, cold].map(|prefix| prefix.as_ref().map(|_| "a prefix"));
            return Err(format!("it gives {warm:?}, and with an empty store {cold:?}"));
        }
    };
    for path in BTreeSet::from_iter(warm_files.keys().chain(cold_files.keys())) {
        let [warm, cold] = [warm_files, cold_files].map(|files| files.get(path).map_or("(absent)\n", String::as_str));
        same_text(&format!("`{path}`"), warm, cold)?;
    }
    let cold_saw = cold.test_saw.as_deref().unwrap_or_default();
    warm.test_saw.iter().try_for_each(|saw| same_text("what the test saw", saw, cold_saw))
}

fn same_text(what: &str, warm: &str, cold: &str) -> Result<(), String> {
    let (warm, cold) = (unmarked(warm), unmarked(cold));
    if warm == cold {
        return Ok(());
    }
    Err(format!("{what} differs from an empty store's (-):\n{}", difference(&cold, &warm, 2)))
}

fn unmarked(text: &str) -> String {
    text.split_inclusive('\n').map(|line| if line.starts_with("mark=") { "mark\n" } else { line }).collect()
}

/// A variable that never reaches a build is missed by an empty store too, so the model must tell.
pub fn variables_arrive(model: &Model, files: &Files) -> Result<(), String> {
    for recipe in &model.recipes {
        let seen = files.get(&format!("{}.seen", recipe.name)).map(|seen| files_in(seen)).unwrap_or_default();
        let Some((_, variables)) = seen.iter().find(|(name, _)| *name == "variables") else { continue };
        for ((name, value), is_passed) in PASSED.iter().zip(model.machine.passed).zip(recipe.build.pass_env) {
            let found = variables.lines().find_map(|line| line.strip_prefix(&format!("declare -x {name}=")));
            let is_right = match if is_passed { value } else { Value::Unset } {
                Value::Unset => found.is_none(),
                Value::Empty => found == Some("\"\""),
                Value::Text(_) | Value::Link => found.is_some_and(|found| found != "\"\""),
            };
            if !is_right {
                return Err(format!("the build of `{}` saw ${name} as {found:?}", recipe.name));
            }
        }
    }
    Ok(())
}

/// The runs of tests that passed: the very files of the prefix, and all else that the test saw.
/// A pass may be reused with no fetch of the test's tools, so their marks do not count.
#[derive(Default)]
pub struct Passes(BTreeSet<(Files, String)>);

impl Passes {
    /// Notes a pass, or holds a reused one to those noted. Gives whether one was reused.
    pub fn check(&mut self, warm: &Outcome, cold: &Outcome) -> Result<bool, String> {
        let (Ok(files), Some(would_see)) = (&warm.prefix, &cold.test_saw) else { return Ok(false) };
        // It lists each recipe's build needs, which may change while no recipe's files do.
        let files = &Files::from_iter(files.clone().into_iter().filter(|(path, _)| path != "forge/suppliers.json"));
        let pass = (files.clone(), unmarked(would_see));
        if warm.test_saw.is_some() {
            self.0.insert(pass);
            return Ok(false);
        }
        if self.0.contains(&pass) {
            return Ok(true);
        }
        Err(match self.0.iter().find(|(earlier, _)| earlier == files) {
            Some((_, saw)) => {
                format!("its test was not run, and saw (-) when it passed:\n{}", difference(saw, &pass.1, 2))
            }
            None => "its test was not run, and has never passed on these very files".to_owned(),
        })
    }
}

/// All that the prefix has of a recipe, or that its members saw of it along needs and cuts, is of one build.
pub fn one_build_of_each(model: &Model, files: &Files) -> Result<(), String> {
    let mut builds = Builds { model, first: BTreeMap::new() };
    files.iter().try_for_each(|(path, text)| builds.visit(path, text, path))
}

struct Builds<'a> {
    model: &'a Model,
    /// For each recipe, the first mark and the first notes met, and the route to them.
    first: BTreeMap<(Name, &'static str), (&'a str, String)>,
}

impl<'a> Builds<'a> {
    fn visit(&mut self, path: &str, text: &'a str, route: &str) -> Result<(), String> {
        let Some((stem, ending @ ("seen" | "mark"))) = path.rsplit_once('.') else { return Ok(()) };
        let author = stem.chars().last().unwrap();
        self.meet((author, "mark"), text.lines().next().unwrap(), route)?;
        if ending == "mark" {
            return Ok(());
        }
        // Two builds with no random mark of their own differ if those of their tools did.
        self.meet((author, "seen"), text, route)?;
        let needs = self.model.with_needs(&self.model.recipe(author).needs);
        for (path, text) in files_in(text) {
            let is_bound = match path.split_once('/') {
                Some(("src", _)) => true,
                Some(("prefix", inside)) => inside.starts_with(|holder| needs.contains(&holder)),
                _ => false,
            };
            if is_bound {
                self.visit(path, text, &format!("{route} -> {path}"))?;
            }
        }
        Ok(())
    }

    fn meet(&mut self, what: (Name, &'static str), text: &'a str, route: &str) -> Result<(), String> {
        match self.first.entry(what).or_insert_with(|| (text, route.to_owned())) {
            (first, _) if *first == text => Ok(()),
            (_, other) => Err(format!("its prefix mixes two builds of `{}`:\n  {other}\n  {route}", what.0)),
        }
    }
}

/// The names and texts of the files that a build wrote down, less those inside them.
fn files_in(seen: &str) -> Vec<(&str, &str)> {
    let (mut files, mut open, mut offset) = (Vec::new(), Vec::new(), 0);
    for line in seen.split_inclusive('\n') {
        if let Some(path) = line.strip_prefix("<<< ") {
            open.push((path.trim_end(), offset + line.len()));
        } else if line == ">>>\n" {
            let (path, start) = open.pop().unwrap();
            files.extend(open.is_empty().then(|| (path, &seen[start..offset])));
        }
        offset += line.len();
    }
    files
}

/// The first lines of a diff, indented.
pub fn difference(old: &str, new: &str, context: usize) -> String {
    let patch = diffy::DiffOptions::new().set_context_len(context).create_patch(old, new).to_string();
    let lines = patch.lines().skip(2).filter(|line| context > 0 || !line.starts_with("@@"));
    lines.take(MAX_LINES_SHOWN).map(|line| format!("  {line}\n")).collect()
}
