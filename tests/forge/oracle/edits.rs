//! Random models, and random edits to them.
//!
//! An edit draws one aspect anew, and a new model is all of them drawn. What makes a project fail
//! is rare, since a sequence that is stuck on a failure shows little.

use super::dice::Dice;
use super::model::{Job, Model, Name, Names, POISON, Part, Recipe, Sources, Value};
use super::rendering::{IMAGES, render};

/// What an edit of a recipe has to go by.
struct Draw<'a> {
    dice: &'a mut Dice,
    before: &'a Model,
    /// The recipes that it may draw on.
    below: Vec<Name>,
}

type RecipeEdit = fn(&mut Recipe, &mut Draw);
type ModelEdit = fn(&mut Model, &mut Dice);

/// Each with its weight.
const RECIPE_EDITS: &[(usize, RecipeEdit)] = &[
    (1, |it, draw| it.has_build = draw.dice.percent(75)),
    (1, |it, draw| it.has_test = draw.dice.percent(50)),
    (1, |it, draw| it.description = draw.dice.below(3)),
    (1, |it, draw| it.has_option = draw.dice.percent(40)),
    (2, |it, draw| it.shared = draw.dice.maybe(20, 2)),
    (1, |it, draw| it.overrides = draw.dice.percent(80)),
    (1, |it, draw| it.exports.prepend = draw.dice.percent(80)),
    (2, |it, draw| it.exports.own = draw.dice.maybe(50, 3)),
    (1, |it, draw| it.exports.contested = draw.dice.maybe(15, 2)),
    (4, |it, draw| draw.edge(&mut it.needs, 70)),
    (2, |it, draw| draw.edge(&mut it.build.needs, 35)),
    (3, |it, draw| draw.edge(&mut it.build.job.tools, 70)),
    (3, |it, draw| draw.cut(&mut it.sources, 60)),
    (10, |it, draw| draw.reorder(&mut it.needs)),
    (2, change_kind_of_edge),
    (5, |it, draw| draw.sources(&mut it.sources)),
    (4, |it, draw| draw.job(&mut it.build.job)),
    (2, |it, draw| it.build.pass_env = [draw.dice.percent(60), draw.dice.percent(40)]),
    (8, |it, draw| it.build.comment = draw.dice.below(3)),
    (1, |it, draw| it.build.random = draw.dice.percent(draw.before.share_of_random)),
    (1, |it, draw| it.build.blind = draw.dice.percent(15)),
    (1, |it, draw| it.test.inherits = draw.dice.percent(25)),
    (2, |it, draw| draw.edge(&mut it.test.job.tools, 50)),
    (1, |it, draw| draw.cut(&mut it.test.sources, 30)),
    (2, |it, draw| draw.sources(&mut it.test.sources)),
    (2, |it, draw| draw.job(&mut it.test.job)),
];

const MODEL_EDITS: &[(usize, ModelEdit)] = &[
    (2, |it, dice| it.bases[dice.below(2)] = dice.below(IMAGES.len())),
    (2, |it, dice| it.flavour = dice.maybe(60, 2)),
    (2, |it, dice| it.machine.host_id = dice.maybe(90, 2)),
    (1, |it, dice| it.machine.compiler = dice.below(2)),
    (4, |it, dice| it.machine.passed[0] = value(dice)),
    (2, |it, dice| it.machine.passed[1] = value(dice)),
    (2, |it, dice| it.machine.linked_sdk = dice.below(2)),
    (2, |it, dice| it.machine.sdks[it.machine.linked_sdk] = dice.below(3)),
];

pub fn new_model(dice: &mut Dice, sandbox: bool, share_of_random: usize) -> Model {
    // Fetching a base is most of what a sequence costs, so not all have one.
    let share_of_bases = if dice.percent(40) && sandbox { 60 } else { 0 };
    let mut model = Model { share_of_bases, share_of_random, ..Model::default() };
    model.machine.sandbox = sandbox;
    model.machine.sdks = [0, 1];
    // forge goes by the order of names, so that must not be the order of the graph.
    let mut names = Vec::from_iter(('a'..='e').take(4 + dice.below(2)));
    while !names.is_empty() {
        model.recipes.push(Recipe { name: names.remove(dice.below(names.len())), ..Recipe::default() });
        let index = model.recipes.len() - 1;
        for (_, edit) in RECIPE_EDITS.iter().chain(RECIPE_EDITS) {
            edit_recipe(&mut model, index, *edit, dice);
        }
        edit_recipe(&mut model, index, add_edges, dice);
    }
    MODEL_EDITS.iter().for_each(|(_, edit)| edit(&mut model, dice));
    model.roots = roots(&model, dice);
    model
}

/// Makes one change that shows in a file or a variable.
pub fn edit(model: &mut Model, dice: &mut Dice) {
    let (before, in_use) = (render(model), model.in_use());
    let indexes = Vec::from_iter((0..model.recipes.len()).filter(|index| in_use.contains(&model.recipes[*index].name)));
    // Few recipes can be reordered, so all are tried.
    if dice.percent(30) {
        indexes.iter().for_each(|index| edit_recipe(model, *index, reorder_inputs, dice));
    }
    while render(model) == before {
        if dice.percent(15) {
            dice.weighted(MODEL_EDITS)(model, dice);
        } else {
            edit_recipe(model, dice.pick(&indexes), dice.weighted(RECIPE_EDITS), dice);
        }
    }
}

/// Mostly the topmost recipe, and now and then two at once.
pub fn roots(model: &Model, dice: &mut Dice) -> Names {
    let (last, count) = (model.recipes.len() - 1, 1 + usize::from(dice.percent(20)));
    (0..count).map(|_| model.recipes[dice.maybe(30, last).unwrap_or(last)].name).collect()
}

fn edit_recipe(model: &mut Model, index: usize, edit: RecipeEdit, dice: &mut Dice) {
    let before = &model.clone();
    let below = before.recipes[..index].iter().map(|recipe| recipe.name).collect();
    edit(&mut model.recipes[index], &mut Draw { dice, before, below });
}

/// Two builds can mix only where two routes lead to one recipe, and only tools that do not need
/// each other have more than one order.
fn add_edges(recipe: &mut Recipe, draw: &mut Draw) {
    if draw.dice.percent(draw.before.share_of_random) {
        recipe.needs.extend(draw.input().into_iter().chain(draw.below.last().copied()));
        draw.cut(&mut recipe.sources, 100);
        return;
    }
    if draw.below.len() == 1 {
        recipe.needs.clear();
    }
    recipe.build.job.tools.extend(draw.below.iter().filter(|_| draw.dice.percent(75)));
}

fn reorder_inputs(recipe: &mut Recipe, draw: &mut Draw) {
    for names in [&mut recipe.build.job.tools, &mut recipe.build.needs, &mut recipe.test.job.tools] {
        draw.reorder(names);
    }
}

/// The same input, in another part.
fn change_kind_of_edge(recipe: &mut Recipe, draw: &mut Draw) {
    let kinds = [&mut recipe.needs, &mut recipe.build.needs, &mut recipe.build.job.tools];
    if let Some(name) = draw.input()
        && kinds[draw.dice.below(3)].remove(&name)
    {
        kinds[draw.dice.below(3)].insert(name);
    }
}

/// Few texts, so that an edit often goes back to an earlier one.
fn text(dice: &mut Dice) -> usize {
    if dice.percent(4) { POISON } else { dice.below(3) }
}

fn value(dice: &mut Dice) -> Value {
    let text = Value::Text(text(dice));
    dice.weighted(&[(2, Value::Unset), (2, Value::Empty), (1, text), (3, Value::Link)])
}

impl Draw<'_> {
    fn input(&mut self) -> Option<Name> {
        (!self.below.is_empty()).then(|| self.dice.pick(&self.below))
    }

    fn base(&mut self) -> Option<usize> {
        self.dice.maybe(self.before.share_of_bases, 2)
    }

    fn edge(&mut self, names: &mut Names, chance: usize) {
        let Some(name) = self.input() else { return };
        names.remove(&name);
        names.extend(self.dice.percent(chance).then_some(name));
    }

    /// Adds or drops a recipe that the others need in any case, so that the same trees come in another order.
    fn reorder(&mut self, names: &mut Names) {
        let order = self.before.with_needs(names);
        let toggled = order.iter().map(|name| &*names ^ &Names::from([*name]));
        let reordered = Vec::from_iter(toggled.filter(|names| {
            let new = self.before.with_needs(names);
            new.len() == order.len() && new != order
        }));
        if !reordered.is_empty() {
            *names = reordered[self.dice.below(reordered.len())].clone();
        }
    }

    fn cut(&mut self, sources: &mut Sources, chance: usize) {
        let Some(name) = self.input() else { return };
        let part = self.dice.pick(&[Part::All, Part::Seen, Part::Mark, Part::Fixed]);
        sources.cuts.remove(&name);
        sources.cuts.extend(self.dice.percent(chance).then_some((name, part)));
    }

    fn sources(&mut self, sources: &mut Sources) {
        match self.dice.below(6) {
            0 => sources.executable = self.dice.percent(50),
            1 => sources.notes = self.dice.below(3),
            2 => sources.cut_from_base = self.base(),
            3 => sources.patch = self.dice.maybe(75, 3),
            _ => sources.text = text(self.dice),
        }
    }

    fn job(&mut self, job: &mut Job) {
        match self.dice.below(3) {
            0 => job.base = self.base(),
            1 => job.env = self.dice.maybe(60, 3),
            _ => job.revision = self.dice.below(3),
        }
    }
}
