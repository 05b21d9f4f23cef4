//! Telling one compiler from another, by its bytes and by the version that it reports.
//!
//! Asking takes longer than all the rest of a build with nothing to do, so an answer is remembered
//! for as long as the program's file stays the same. That is sound only for a program that holds the
//! version which it prints. Any other may be a wrapper, and is asked on every run.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::{Variables, if_usable, system};
use crate::action::key_of;
use crate::parallel;
use crate::store::{Stamp, Store, StoreError, marks_of_change};

const ASKED_AT_ONCE: usize = 3;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Compiler {
    /// The line of `--version` that has the number.
    pub banner: String,
    hash: String,
    may_be_wrapper: bool,
}

impl fmt::Display for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.banner, self.hash)
    }
}

/// Asks each of `programs`, by name, as a job with these `variables` would run it.
pub(super) fn identify(
    store: &Store,
    programs: &[(&str, PathBuf)],
    variables: &Variables,
) -> Result<BTreeMap<String, Compiler>, StoreError> {
    let stamp = |program: &Path| {
        let metadata = std::fs::metadata(program).ok()?;
        Some((program.to_string_lossy().into_owned(), Stamp::of(&metadata).ok(), marks_of_change(program, &metadata)))
    };
    if programs.is_empty() {
        return Ok(BTreeMap::new());
    }
    let key = key_of("compilers", &Vec::from_iter(programs.iter().map(|(name, program)| (name, stamp(program)))));
    let remembered: Option<BTreeMap<String, Compiler>> =
        store.memo(key).and_then(|it| serde_json::from_slice(&it).ok());
    let identify = |(name, program): &(&str, PathBuf)| {
        let compiler = match remembered.as_ref().and_then(|remembered| remembered.get(*name)) {
            Some(known) if known.may_be_wrapper => {
                Compiler { banner: banner(&version_text(store, program, variables)?), ..known.clone() }
            }
            Some(known) => known.clone(),
            None => examine(program, &version_text(store, program, variables)?)?,
        };
        Ok::<_, StoreError>((name.to_string(), compiler))
    };
    let is_quick = remembered.as_ref().is_some_and(|all| all.values().all(|compiler| !compiler.may_be_wrapper));
    let compilers =
        BTreeMap::from_iter(parallel::try_map(programs, if is_quick { 1 } else { ASKED_AT_ONCE }, identify)?);
    if remembered.is_none() {
        serde_json::to_vec(&compilers).ok().map(|memo| store.set_memo(key, &memo).ok());
    }
    Ok(compilers)
}

fn examine(program: &Path, version_text: &str) -> Result<Compiler, StoreError> {
    let bytes = if_usable(program, "read", std::fs::read(program))?.unwrap_or_default();
    let hash = blake3::hash(&bytes).to_hex()[..16].to_owned();
    let banner = banner(version_text);
    let is_known = holds_version(&bytes, &banner) || holds_variant(&bytes, version_text);
    Ok(Compiler { may_be_wrapper: !is_known, banner, hash })
}

/// A script may name a versioned directory, so it must hold the whole line. A compiled program puts
/// the line together from pieces.
fn holds_version(program: &[u8], banner: &str) -> bool {
    let numbers = banner.split(|c: char| !c.is_ascii_digit() && c != '.').map(|number| number.trim_matches('.'));
    let longest = numbers.filter(|number| number.contains('.')).max_by_key(|number| number.len());
    let sign = longest.map(|number| if program.starts_with(b"#!") { banner } else { number });
    sign.is_some_and(|sign| memmem::find(program, sign.as_bytes()).is_some())
}

/// Debian's MinGW calls its version `12-posix`, with no dot.
fn holds_variant(program: &[u8], version_text: &str) -> bool {
    let last = version_text.lines().next().and_then(|line| line.rsplit(' ').next()).unwrap_or_default();
    let is_variant = last.starts_with(|c: char| c.is_ascii_digit()) && last.contains('-');
    is_variant && !program.starts_with(b"#!") && memmem::find(program, format!("\0{last}\0").as_bytes()).is_some()
}

fn banner(version_text: &str) -> String {
    let line = version_text.lines().find(|line| line.contains('.') && line.contains(|c: char| c.is_ascii_digit()));
    line.unwrap_or_default().trim().to_owned()
}

fn version_text(store: &Store, program: &Path, variables: &Variables) -> Result<String, StoreError> {
    // Wrappers such as ccache want a home, and a job has an empty one.
    let home = store.scratch()?;
    let variables =
        [("HOME".to_owned(), home.path().to_string_lossy().into_owned())].into_iter().chain(variables.clone());
    let asked = system::version_command(program).env("LC_ALL", "C").full_env(variables);
    let output = if_usable(program, "run", asked.stdin_null().stdout_capture().unchecked().run())?;
    Ok(output.map(|ran| String::from_utf8_lossy(&ran.stdout).into_owned()).unwrap_or_default())
}

#[test]
fn only_a_program_that_holds_its_version_is_believed_unchanged() {
    let banner = "gcc (Debian 12.2.0-14) 12.2.0";
    assert!(holds_version(b"\x7fELF\0%s %s\x0012.2.0\0", banner));
    assert!(holds_version(format!("#!/bin/sh\necho '{banner}'").as_bytes(), banner));
    assert!(!holds_version(b"\x7fELF\0ccache 4.7.5\0", banner));
    assert!(!holds_version(b"#!/bin/sh\nexec /opt/gcc-12.2.0/bin/gcc", banner));
    assert!(!holds_version(b"\x7fELF", ""));
    let mingw = "x86_64-w64-mingw32-gcc (GCC) 12-posix\nCopyright (C) 2022 Free Software Foundation, Inc.";
    assert!(holds_variant(b"\x7fELF\x0012-posix\0", mingw));
    assert!(!holds_variant(b"\x7fELF\0/opt/12-posix/gcc\0", mingw));
}
