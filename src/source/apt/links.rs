//! Making the links that the debs' `postinst` scripts would, for a source with `scripted-links`.

use std::collections::HashMap;

use crate::archive::{Alternative, ScriptedLink};
use crate::tree::{Entry, Tree};

/// Adds each link that a script spells out, whose target is there and whose place is free. Scripts' conditions
/// and order are unknown, so links that contend for a place stay out, to be reported with the others.
pub(super) fn make(tree: &mut Tree, links: &[ScriptedLink]) {
    let chosen = choose_alternatives(links);
    let is_chosen = |offer: &Alternative| chosen[&*offer.name] == Some(&offer.choice);
    let links = Vec::from_iter(links.iter().filter(|link| link.alternative.as_ref().is_none_or(is_chosen)));
    // A link may lead through an earlier one, so the contended places are found by a trial.
    let mut trial = tree.clone();
    add(&mut trial, &links);
    let contended = Vec::from_iter(links.iter().filter_map(|link| link.displaces(&trial)));
    let is_settled = |link: &&ScriptedLink| link.ends(&trial).is_some_and(|(place, _)| !contended.contains(&place));
    add(tree, &Vec::from_iter(links.iter().copied().filter(is_settled)));
}

fn add(tree: &mut Tree, links: &[&ScriptedLink]) {
    for link in links {
        if let Some((place, _)) = link.ends(tree).filter(|(place, _)| tree.get(place).is_none()) {
            // One that a tree cannot hold stays out too.
            tree.insert(place, Entry::Symlink(link.target.clone())).ok();
        }
    }
}

/// For each name, the choice with the highest priority, if the scripts show which that is.
fn choose_alternatives(links: &[ScriptedLink]) -> HashMap<&str, Option<&String>> {
    let mut offers = HashMap::<_, Vec<_>>::new();
    for offer in links.iter().filter_map(|link| link.alternative.as_ref()) {
        offers.entry(&*offer.name).or_default().push(offer);
    }
    let chosen = offers.into_iter().map(|(name, offers)| {
        let best = offers.iter().max_by_key(|offer| offer.priority).filter(|best| {
            let is_beaten = |offer: &&Alternative| offer.priority.is_some() && offer.priority < best.priority;
            offers.iter().all(|offer| offer.choice == best.choice || is_beaten(offer))
        });
        (name, best.map(|best| &best.choice))
    });
    chosen.collect()
}
