//! What `scripts/fuzz` runs. A target takes any bytes, and panics only where forge is at fault.
//!
//! Its seeds are made by forge's own encoders or by a compiler. Only tests and the fuzzer compile
//! any of this. What the fuzzer finds becomes an ordinary test, beside the code that was wrong.

mod archive;
mod binary;
mod manifest;
mod relocation;

use crate::cache::fuzz::{pack, record};
use crate::exec::fuzz as ninja;
use crate::source::apt::fuzz as apt;
use crate::source::apt::fuzz::openpgp;
use crate::source::conda::fuzz as conda;
use crate::source::reshape::patch_fuzz as patch;
use crate::store::Store;

pub struct Target {
    pub name: &'static str,
    /// Whether the input was taken as sound.
    pub run: fn(&[u8]) -> bool,
    #[cfg(test)]
    seeds: fn() -> Vec<Vec<u8>>,
}

macro_rules! targets {
    ($($module:ident),*) => {
        &[$(Target { name: stringify!($module), run: $module::run, #[cfg(test)] seeds: $module::seeds }),*]
    };
}

pub const TARGETS: &[Target] =
    targets![manifest, pack, record, apt, openpgp, conda, binary, relocation, archive, patch, ninja];

/// Lends a store that is replaced now and then, as a new one costs more than most inputs do.
pub(crate) fn with_store<T>(work: impl FnOnce(&Store) -> T) -> T {
    const USES: usize = 1000;
    thread_local!(static LENT: std::cell::Cell<Option<(Store, tempfile::TempDir, usize)>> = const { std::cell::Cell::new(None) });
    let (store, directory, uses) = LENT.take().filter(|(.., uses)| *uses < USES).unwrap_or_else(|| {
        let directory = tempfile::tempdir().unwrap();
        (Store::open(directory.path()).unwrap(), directory, 0)
    });
    let outcome = work(&store);
    LENT.set(Some((store, directory, uses + 1)));
    outcome
}

/// Also writes the seeds below `FORGE_FUZZ_CORPUS`, if that is set.
#[test]
fn every_target_takes_its_seeds_as_sound() {
    for target in TARGETS {
        for (number, seed) in (target.seeds)().iter().enumerate() {
            assert!((target.run)(seed), "seed {number} of {}", target.name);
            if let Some(corpus) = std::env::var_os("FORGE_FUZZ_CORPUS") {
                let directory = std::path::Path::new(&corpus).join(target.name);
                fs_err::create_dir_all(&directory).unwrap();
                fs_err::write(directory.join(format!("seed-{number}")), seed).unwrap();
            }
        }
    }
}
