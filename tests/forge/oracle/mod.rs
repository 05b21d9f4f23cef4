//! Whatever a store and a cache have been through, a build gives what an empty store would.
//!
//! A seed decides a small project and a sequence of steps, each of which edits it or disturbs the
//! store. Its builds write down all that they can see, so whatever a key lacks shows in the prefix.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `FORGE_TEST_SEQUENCES` | How many sequences to run; `scripts/oracle` sets it |
//! | `FORGE_TEST_SEED` | The first seed; the others count up from it |
//! | `FORGE_TEST_PROGRAM` | The forge to test, for a machine that has only this test program |

mod checks;
pub mod dice;
mod edits;
mod model;
mod outcome;
mod rendering;
mod runner;
mod steps;

use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use runner::{Rig, Runner, Tally};
use steps::Sequence;

const SHORT_RUN: u64 = 6;

#[test]
fn a_warm_store_gives_what_an_empty_one_does() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().expect(name));
    let (first, count) = (setting("FORGE_TEST_SEED", 0), setting("FORGE_TEST_SEQUENCES", SHORT_RUN));
    let rig = Rig::new();
    if !rig.has_sandbox {
        // Not `eprintln`, which the harness would swallow.
        let warning = "WARNING: this machine has no namespaces, so the oracle tests NO SANDBOX and NO BASES";
        writeln!(std::io::stderr(), "\n{warning}\n").unwrap();
    }

    let (next, tally, faults) = (AtomicU64::new(first), Mutex::new(Tally::new()), Mutex::new(Vec::new()));
    let work = || {
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for seed in seeds.take_while(|seed| *seed < first + count && faults.lock().is_empty()) {
            match run(&rig, seed) {
                Ok(counts) => {
                    counts.into_iter().for_each(|(what, more)| *tally.lock().entry(what).or_default() += more)
                }
                Err(report) => faults.lock().push((seed, report)),
            }
        }
    };
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().unwrap().get()).for_each(|_| _ = scope.spawn(work));
    });
    if let Some((_, report)) = faults.into_inner().into_iter().min() {
        panic!("{report}");
    }

    let tally = tally.into_inner();
    println!("{count} sequences passed: {tally:#?}");
    assert!(count < SHORT_RUN || tally["prefixes"] > tally["failures"], "most projects fail, which proves little");
}

fn run(rig: &Rig, seed: u64) -> Result<Tally, String> {
    let sequence = Sequence::new(seed, rig.has_sandbox);
    let mut runner = Runner::new(rig);
    for (index, step) in sequence.steps.iter().enumerate() {
        if let Err(fault) = runner.take(step) {
            return Err(format!(
                "seed {seed} fails at step {index}\n\n{}\n{fault}\n\n\
                 The files are kept in {}. To replay: FORGE_TEST_SEED={seed} scripts/oracle 1",
                sequence.story(index),
                runner.keep().display()
            ));
        }
    }
    Ok(runner.tally)
}
