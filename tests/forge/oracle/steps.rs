//! A sequence: what happens to a project, its stores and its cache, and how to tell that.

use std::collections::BTreeSet;

use super::dice::Dice;
use super::edits;
use super::model::{Model, Name};
use super::rendering::{File, LOOK, Rendered, render};

const STEPS: usize = 10;
const STORES: usize = 3;

pub struct Sequence {
    pub steps: Vec<Step>,
}

/// The files become those of `model`, the chores are done, and the model's roots are built. A step
/// makes several changes, since a build after each would mend it before the next could add to it.
pub struct Step {
    pub model: Model,
    pub chores: Vec<Chore>,
    pub build_pushes: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Chore {
    Collect,
    DeletePrefixes,
    /// Builds one recipe with no cache and no test, as another runner might have at the same time.
    BuildAlone(Name),
    Push,
    /// Of a recipe's records in the cache and the packs that they name, those whose bits are set.
    Evict {
        recipe: Name,
        records: usize,
        packs: usize,
    },
    UseStore(usize),
    DeleteStore,
}

impl Sequence {
    pub fn new(seed: u64, has_sandbox: bool) -> Self {
        let dice = &mut Dice::new(seed);
        let sandbox = dice.percent(85) && has_sandbox;
        // Keys are best tried by many edits, and the choice among builds by many random builds.
        let (share_of_edits, share_of_random) = dice.pick(&[(10, 70), (50, 30), (85, 0)]);
        let mut model = edits::new_model(dice, sandbox, share_of_random);
        let mut steps = vec![Step { model: model.clone(), chores: Vec::new(), build_pushes: dice.percent(50) }];
        while steps.len() < STEPS {
            let mut chores = Vec::new();
            for _ in 0..=usize::from(dice.percent(35)) {
                if !dice.percent(share_of_edits) {
                    chores.extend(draw_chores(&model, dice));
                } else if dice.percent(15) {
                    model = steps[dice.below(steps.len())].model.clone();
                } else {
                    edits::edit(&mut model, dice);
                }
            }
            if dice.percent(15) {
                model.roots = edits::roots(&model, dice);
            }
            steps.push(Step { model: model.clone(), chores, build_pushes: dice.percent(30) });
        }
        Self { steps }
    }

    /// The project, and each step up to `last`.
    pub fn story(&self, last: usize) -> String {
        let (mut story, mut before) = (String::new(), Rendered::default());
        for (index, step) in self.steps[..=last].iter().enumerate() {
            let after = render(&step.model);
            story += &format!("== step {index}\n{}", changes(&before, &after));
            story.extend(step.chores.iter().map(|chore| format!("{chore:?}\n")));
            story += &format!("Build {:?}{}\n", after.roots, if step.build_pushes { " and push" } else { "" });
            before = after;
        }
        story
    }
}

fn draw_chores(model: &Model, dice: &mut Dice) -> Vec<Chore> {
    use Chore::*;
    // Mostly one that is not a root, which leaves the roots to be put together from several builds.
    let weight = |name| if model.roots.contains(&name) { 1 } else { 5 };
    let recipe = dice.weighted(&Vec::from_iter(model.in_use().into_iter().map(|name| (weight(name), name))));
    let store = UseStore(dice.below(STORES));
    let evict = Evict { recipe, records: dice.pick(&[0, 0x55, 0xaa, 0xff]), packs: dice.pick(&[0, 0x55, 0xff, 0xff]) };
    let choices: [(usize, &[Chore]); 11] = [
        (3, &[Collect]),
        (1, &[DeletePrefixes]),
        (2, &[DeletePrefixes, Collect]),
        (4, &[DeletePrefixes, BuildAlone(recipe), Collect]),
        (2, &[Push]),
        (1, &[evict]),
        (3, &[Push, evict, DeleteStore]),
        (2, &[store]),
        (2, &[store, BuildAlone(recipe)]),
        (3, &[DeleteStore, BuildAlone(recipe), Push, store]),
        (1, &[DeleteStore]),
    ];
    dice.weighted(&choices).to_vec()
}

/// The variables, and the lines of files, that differ.
fn changes(before: &Rendered, after: &Rendered) -> String {
    let mut text = String::new();
    if before.variables != after.variables {
        text += &format!("variables: {:?}\n", after.variables);
    }
    for path in BTreeSet::from_iter(before.files.keys().chain(after.files.keys())) {
        let [old, new] = [before, after].map(|rendered| match rendered.files.get(path) {
            None => String::new(),
            Some(File::Text(text)) => text.replace(LOOK, ""),
            Some(File::Program(text)) => format!("(executable)\n{text}"),
            Some(File::Link(target)) => format!("-> {target}\n"),
        });
        if old != new {
            text += &format!("{path}\n{}", super::checks::difference(&old, &new, 0));
        }
    }
    text
}
