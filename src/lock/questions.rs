//! The pins that depend on other steps: the packages of a base, and the downloads that a source lists.

use super::{LockError, Locker, python};
use crate::engine::EngineError;
use crate::lockfile::Inquiry;
use crate::plan::{PinnedSource, Question, Wanted, revision1};
use crate::recipe::Recipe;
use crate::source::{AptPin, Pin, Prefetch, PrefetchPin, apt, prefetch};

const PIN_DEBS: &str = "pin the base's packages";
const PIN_LISTED: &str = "pin the listed downloads";

impl Locker<'_> {
    pub(super) fn answer(&self, question: &Question) -> Result<Pin, LockError> {
        let user = &question.user.name;
        let what = match &question.wanted {
            Wanted::Debs(_) => format!("the packages in the base of `{user}`"),
            Wanted::Python { .. } => format!("the Python packages in the base of `{user}`"),
            Wanted::Prefetch { list, source } if source.loaded.replacement().is_some() => {
                return Ok(self.listed_by_checkout(&question.user, list, source)?.into());
            }
            Wanted::Prefetch { list, .. } => format!("{} of `{user}`", list.list),
        };
        let resolve = || self.resolve(question).map_err(LockError::from);
        let (recipes, freshness) = (question.user.directory(), self.freshness(&question.user));
        let pin: Pin = self.pins.get(question.request(), &Inquiry { what: &what, recipes, freshness }, resolve)?;
        if let (Wanted::Debs(debs), Ok(pin)) = (&question.wanted, AptPin::try_from(pin.clone())) {
            let (checked, _) =
                self.engine.services.fetching(|fetcher| apt::check_root_pin(fetcher, &debs.request(), &pin));
            checked.map_err(EngineError::of_source(PIN_DEBS, user))?;
        }
        Ok(pin)
    }

    /// The list has a hash for each file, so `--locked` has nothing to forbid.
    fn listed_by_checkout(
        &self,
        user: &Recipe,
        list: &Prefetch,
        source: &PinnedSource,
    ) -> Result<PrefetchPin, EngineError> {
        let pins = self.pins.unused().into_iter().filter_map(|pin| PrefetchPin::try_from(pin).ok());
        let (known, tree) = (Vec::from_iter(pins.flat_map(|pin| pin.files)), self.engine.source(user, source)?);
        let (pinned, _) =
            self.engine.services.fetching(|fetcher| prefetch::pin_for_checkout(fetcher, list, &tree, &known));
        pinned.map_err(EngineError::of_source(PIN_LISTED, &user.name))
    }

    fn resolve(&self, Question { user, wanted }: &Question) -> Result<Pin, EngineError> {
        let (engine, services) = (self.engine, &self.engine.services);
        Ok(match wanted {
            Wanted::Debs(debs) => {
                let lower = debs.below.as_ref().map(|below| engine.base(below)).transpose()?;
                let lower = lower.as_ref().map(|lower| &*lower.tree);
                let (pinned, _) = services.fetching(|fetcher| apt::pin_root(fetcher, &debs.request(), lower));
                pinned.map_err(EngineError::of_source(PIN_DEBS, &user.name))?.into()
            }
            Wanted::Python { unanswered, below } => python::pin(engine, &user.name, below, unanswered.clone())?.into(),
            Wanted::Prefetch { list, source } => {
                let (tree, identity) = (engine.source(user, source)?, revision1::source_in_pins(source));
                let (pinned, _) = services.fetching(|fetcher| prefetch::pin(fetcher, list, &identity, &tree));
                pinned.map_err(EngineError::of_source(PIN_LISTED, &user.name))?.into()
            }
        })
    }
}
