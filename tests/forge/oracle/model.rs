//! A project and its machine, as plain data. Most fields are a number that stands for some text.

use std::collections::{BTreeMap, BTreeSet};

/// One letter. The paths of a recipe's files begin with it, but for the file `shared`.
pub type Name = char;
pub type Names = BTreeSet<Name>;

/// The variables that `pass-env` may let in.
pub const PASSED: [&str; 2] = ["ONE", "TWO"];
/// The number of the text that fails a test which sees it, and a build which is given it as `$ONE`.
pub const POISON: usize = 9;

#[derive(Clone, Default)]
pub struct Model {
    /// Each after those that it draws on.
    pub recipes: Vec<Recipe>,
    /// The image of each base.
    pub bases: [usize; 2],
    /// The project's value of the one option.
    pub flavour: Option<usize>,
    pub machine: Machine,
    /// What is built.
    pub roots: Names,
    /// The chances, in percent, that a job gets a base and that a build becomes random.
    pub share_of_bases: usize,
    pub share_of_random: usize,
}

#[derive(Clone, Default)]
pub struct Machine {
    /// Without one there are no bases.
    pub sandbox: bool,
    /// Each id, and none, goes with another system header, as a runner's image would.
    pub host_id: Option<usize>,
    /// The version of the compiler behind a wrapper.
    pub compiler: usize,
    pub passed: [Value; 2],
    /// The text in each SDK's directory, and the one that a symlink leads to.
    pub sdks: [usize; 2],
    pub linked_sdk: usize,
}

#[derive(Clone, Copy, Default)]
pub enum Value {
    #[default]
    Unset,
    Empty,
    Text(usize),
    /// The path of the symlink to an SDK.
    Link,
}

#[derive(Clone, Default)]
pub struct Recipe {
    pub name: Name,
    pub description: usize,
    pub needs: Names,
    pub has_option: bool,
    pub sources: Sources,
    /// What it puts in the file `shared`, and whether that wins.
    pub shared: Option<usize>,
    pub overrides: bool,
    pub exports: Exports,
    /// A build and a test keep their settings while they are off.
    pub has_build: bool,
    pub build: Build,
    pub has_test: bool,
    pub test: Test,
}

#[derive(Clone, Default)]
pub struct Sources {
    pub text: usize,
    pub executable: bool,
    /// In a file that the source excludes.
    pub notes: usize,
    pub patch: Option<usize>,
    pub cuts: BTreeMap<Name, Part>,
    pub cut_from_base: Option<usize>,
}

/// What a cut takes of a build.
#[derive(Clone, Copy)]
pub enum Part {
    All,
    Seen,
    Mark,
    /// A file that is the same in every build.
    Fixed,
}

#[derive(Clone, Default)]
pub struct Exports {
    /// Search paths, where the order of the recipes shows.
    pub prepend: bool,
    /// Variables of its own name.
    pub own: Option<usize>,
    /// A variable that other recipes may export too.
    pub contested: Option<usize>,
}

/// What a build and a test both have.
#[derive(Clone, Default)]
pub struct Job {
    pub base: Option<usize>,
    pub tools: Names,
    pub env: Option<usize>,
    /// A line of the script that shows in the result.
    pub revision: usize,
}

#[derive(Clone, Default)]
pub struct Build {
    pub job: Job,
    pub needs: Names,
    pub pass_env: [bool; 2],
    /// A line of the script that changes nothing.
    pub comment: usize,
    /// It writes a mark that differs each time.
    pub random: bool,
    /// It looks at nothing, so its tree stays the same when its inputs change.
    pub blind: bool,
}

#[derive(Clone, Default)]
pub struct Test {
    pub job: Job,
    pub sources: Sources,
    /// It takes the build's base, tools and sources in place of its own.
    pub inherits: bool,
}

impl Model {
    pub fn recipe(&self, name: Name) -> &Recipe {
        self.recipes.iter().find(|recipe| recipe.name == name).unwrap()
    }

    /// These recipes and all that they need, each once and after its needs.
    pub fn with_needs(&self, names: &Names) -> Vec<Name> {
        let all = names.iter().flat_map(|name| self.with_needs(&self.recipe(*name).needs).into_iter().chain([*name]));
        let mut met = Names::new();
        all.filter(|name| met.insert(*name)).collect()
    }

    /// The recipes that building and testing the roots draws on.
    pub fn in_use(&self) -> Names {
        let mut names = self.roots.clone();
        for recipe in self.recipes.iter().rev() {
            let (build, test) = (&recipe.build, &recipe.test);
            if !names.contains(&recipe.name) {
                continue;
            }
            names.extend(recipe.needs.iter().chain(recipe.sources.cuts.keys()));
            if recipe.has_build {
                names.extend(build.needs.iter().chain(&build.job.tools));
            }
            if recipe.has_test && !test.inherits && self.roots.contains(&recipe.name) {
                names.extend(test.job.tools.iter().chain(test.sources.cuts.keys()));
            }
        }
        names
    }
}
