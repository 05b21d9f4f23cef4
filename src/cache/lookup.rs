//! Asking the caches what they have. Whatever goes wrong with one is a warning and a miss.

use super::remote::{Remote, Scrutiny};
use super::{Caches, PublicKey};
use crate::digest::{Key, TreeId};
use crate::parallel;
use crate::store::{Maker, Record};

/// How many of one lookup's questions are asked at once.
const QUESTIONS: usize = 32;

enum Question<'a> {
    Record(&'a Remote, &'a PublicKey),
    LastSigner(&'a Remote),
}

pub(super) fn records(caches: &Caches, key: Key) -> Vec<Record> {
    let mut questions = Vec::new();
    for remote in caches.readable() {
        questions.extend(remote.config.keys.iter().map(|signer| Question::Record(remote, signer)));
        questions.extend((!remote.knows_last_signer()).then_some(Question::LastSigner(remote)));
    }
    let answers = parallel::map(&questions, QUESTIONS, |question| match question {
        Question::Record(remote, signer) => {
            remote.or_miss(remote.record(key, signer)).inspect(|record| remote.promise(record))
        }
        Question::LastSigner(remote) => remote.last_signer().and(None),
    });
    let mut records = Vec::new();
    for mut record in answers.into_iter().flatten() {
        record.maker = Maker::Cache;
        if !records.contains(&record) {
            records.push(record);
        }
    }
    if records.is_empty() {
        caches.readable().for_each(Remote::explain_miss);
    }
    records
}

pub(super) fn holds(caches: &Caches, tree: TreeId) -> bool {
    let remotes: Vec<_> = caches.readable().collect();
    let holds = |remote: &&Remote| remote.or_miss(remote.find_pack(tree, Scrutiny::Header)).is_some();
    parallel::map(&remotes, QUESTIONS, holds).contains(&true)
}
