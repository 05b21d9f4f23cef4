//! What a build starts from, and the content key, which names that by its files.

use std::sync::Arc;

use super::sources::Gathered;
use super::{BuildError, Builder, Outcome, Stage, Step, closure};
use crate::digest::{Fields, Key};

pub(super) struct Ingredients<'a> {
    pub sources: Gathered,
    pub needs: Vec<(&'a Arc<Step>, Outcome)>,
    pub tools: Vec<(&'a Arc<Step>, Outcome)>,
}

impl Builder {
    pub(super) fn ingredients<'a>(&self, step: &'a Step, stage: &'a Stage) -> Result<Ingredients<'a>, BuildError> {
        Ok(Ingredients {
            sources: self.gather(&step.recipe, &step.sources)?,
            needs: self.realize_closure(step.needs.iter().chain(&stage.needs))?,
            tools: self.realize_closure(&stage.tools)?,
        })
    }
}

impl Ingredients<'_> {
    /// A base keeps its recipe key, so that it is not fetched to ask.
    pub fn content_key(&self, step: &Step, stage: &Stage) -> Key {
        let mut fields: Fields = step.own.clone().with("sources", self.sources.tree.id());
        stage.base.iter().for_each(|base| fields.set("base", base.key));
        fields.set("run-time needs", closure(&step.needs).iter().map(|need| need.name()).collect::<Vec<_>>().join(" "));
        for (part, members) in [("need", &self.needs), ("tool", &self.tools)] {
            for (member, outcome) in members {
                fields.nest(&format!("{part} {} ", member.name()), &member.contribution_with(outcome.tree.id()));
            }
        }
        fields.key("content")
    }
}
