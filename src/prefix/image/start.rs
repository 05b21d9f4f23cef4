//! The program that an image starts, and whether it can.

use std::collections::BTreeSet;

use super::{ImageError, ImageWishes, PLACE};
use crate::binary::elf_machine;
use crate::inspect::loader::{LoadReport, is_in_stubs};
use crate::inspect::{Lacks, Startup};
use crate::platform::Platform;
use crate::prefix::Bundle;
use crate::prefix::findings::first_few;
use crate::report::{Reporter, message};
use crate::tree::{Links, Mode, TreePath};

/// The whole paths of the bundle's programs.
fn programs(bundle: &Bundle) -> impl Iterator<Item = String> {
    let is_program = |path: &&TreePath| {
        bundle.tree.follow_file(path, Links::Contained).is_some_and(|file| file.mode == Mode::Executable)
    };
    bundle.programs.iter().filter(is_program).map(|path| format!("{PLACE}/{path}"))
}

/// The one that was asked for, else the program with the recipe's name, else the first. It has a word at least.
pub(super) fn entrypoint(bundle: &Bundle, name: &str, wishes: &ImageWishes) -> Result<Vec<String>, ImageError> {
    let mut words = wishes.entrypoint.clone();
    match words.first_mut() {
        Some(path) if path.contains('/') && !path.starts_with('/') => *path = format!("{PLACE}/{path}"),
        Some(_) => {}
        None => {
            let usual = programs(bundle).min_by_key(|path| !path.ends_with(&format!("/{name}")));
            words.push(usual.ok_or_else(|| ImageError::NoProgram(name.to_owned()))?);
        }
    }
    Ok(words)
}

#[derive(Default)]
pub(super) struct Lacking {
    /// What the entry point or a program needs, and any part of the C and C++ runtimes.
    fatal: Lacks,
    /// What only a plug-in needs, which may be for other hardware.
    others: Lacks,
}

pub(super) fn lacking(
    startup: &mut Startup,
    bundle: &Bundle,
    load: &LoadReport,
    entrypoint: &str,
    platform: Platform,
) -> Result<Lacking, ImageError> {
    let mut lacking = Lacking::default();
    for program in programs(bundle).chain([entrypoint.to_owned()]) {
        lacking.fatal.extend(startup.program(&program)?);
    }
    let machine = elf_machine(platform.arch.name());
    let files = Vec::from_iter(load.files.iter().filter(|it| Some(it.machine) == machine && !is_in_stubs(&it.path)));
    let directories = BTreeSet::from_iter(files.iter().map(|file| format!("{PLACE}/{}", file.path.parent())));
    let directories = Vec::from_iter(directories);
    for file in files {
        let path = format!("{PLACE}/{}", file.path);
        let lacks = if file.is_program { startup.program(&path)? } else { startup.library(&path, &directories)? };
        for (what, lack) in lacks {
            let list = if lack.is_runtime { &mut lacking.fatal } else { &mut lacking.others };
            list.entry(what).or_insert(lack);
        }
    }
    Ok(lacking)
}

impl Lacking {
    /// For an image of the recipe `name`.
    pub fn report(&self, name: &str, base: Option<&str>, reporter: &dyn Reporter) -> Result<(), ImageError> {
        let list = |lacks: &Lacks| {
            first_few(&Vec::from_iter(lacks.iter().map(|(what, lack)| format!("{what}, for {}", lack.user))))
        };
        if !self.fatal.is_empty() {
            let (name, lacks) = (name.to_owned(), list(&self.fatal));
            return Err(match base {
                Some(base) => ImageError::CannotStart { name, base: base.to_owned(), lacks },
                None => ImageError::NeedsBase { name, lacks },
            });
        }
        if !self.others.is_empty() {
            reporter.warn(
                &message!("parts of the image will not load, because it lacks:{}", list(&self.others))
                    .hint("add the packages to the base's `apt`, or leave out what needs them with --exclude"),
            );
        }
        Ok(())
    }
}
