//! Pushing the file lists of results that a public cache may not hold.

use super::Publisher;
use crate::action::key_of;
use crate::cache::{ListPush, Pushed};
use crate::engine::{Outcome, file_list, is_listable};
use crate::plan::Step;
use crate::store::Maker;

pub(super) fn push(publisher: &Publisher, step: &Step, outcome: &Outcome) {
    let (services, label, tree) = (&*publisher.services, step.label(), outcome.tree.id());
    // forge signs only what this machine made.
    if !is_listable(step)
        || outcome.record.maker != Maker::ThisMachine
        || !publisher.sent.lock().insert((key_of("file list", &step.key), tree))
    {
        return;
    }
    let push = ListPush { store: &services.store, key: step.key, tree, signer: &publisher.signer };
    let _pushing = publisher.pushing.read_recursive();
    let outcomes = match services.caches.push_list(&push, || file_list(services, step, outcome)) {
        Ok(outcomes) => outcomes,
        Err(why) => {
            publisher.log.lock().unlisted.entry(why).or_default().insert(label);
            return;
        }
    };
    publisher.log_failures(&format!("the file list of {label}"), &outcomes);
    let mut log = publisher.log.lock();
    for (_, pushed) in outcomes {
        if let Pushed::Uploaded { bytes } = pushed {
            log.bytes += bytes;
        }
        if matches!(pushed, Pushed::Uploaded { .. } | Pushed::Present) {
            log.listed.insert(label.clone());
        }
    }
}
