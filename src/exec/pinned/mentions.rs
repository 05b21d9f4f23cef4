//! A build copies the paths of what it found into its result: `/forge/machine/bin/sed` into a script,
//! or the sysroot's `libm.so` into a CMake package. These become what any machine understands.

use super::MACHINE;
use crate::binary::scan;
use crate::exec::ExecError;
use crate::exec::setup::JobSetup;
use crate::parallel;
use crate::store::{Contents, Import, StoreError};
use crate::tree::{Entry, File, Tree, TreePath};

/// The files that tell other builds how to link.
const PACKAGE_FILES: [&str; 3] = [".cmake", ".pc", ".la"];

pub(in crate::exec) fn remove(import: &Import, setup: &JobSetup, added: &mut Tree) -> Result<(), ExecError> {
    let machine = setup.is_pinned.then(|| format!("{}/{MACHINE}/", setup.inside));
    let sysroot = setup.compiler.as_ref().map(|compiler| compiler.sysroot.as_str());
    let edit = |(path, file): &(&TreePath, &File)| {
        let sysroot = sysroot.filter(|_| PACKAGE_FILES.iter().any(|end| path.as_str().ends_with(end)));
        let (needles, mut is_named) = (Vec::from_iter(machine.as_deref().into_iter().chain(sysroot)), false);
        if !needles.is_empty() {
            scan(import.open(file)?, &needles, |_, _, _| is_named = true)?;
        }
        if !is_named {
            return Ok(None);
        }
        let mut bytes = import.read(file)?;
        if let Some(machine) = &machine {
            bytes = without_machine(&bytes, machine);
        }
        if let Some((sysroot, text)) = sysroot.zip(str::from_utf8(&bytes).ok()) {
            bytes = without_sysroot(text, sysroot, path).into_bytes();
        }
        Ok::<_, StoreError>(Some(((*path).clone(), Entry::File(import.add_bytes(&bytes, file.mode)?))))
    };
    let edited: Result<Vec<_>, _> = parallel::compute(&Vec::from_iter(added.files()), edit).into_iter().collect();
    let links = added.iter().filter_map(|(path, entry)| match entry {
        Entry::Symlink(target) => {
            Some((path.clone(), Entry::Symlink(format!("/{}", target.strip_prefix(machine.as_ref()?)?))))
        }
        _ => None,
    });
    for (path, entry) in Vec::from_iter(edited?.into_iter().flatten().chain(links)) {
        added.insert(path, entry)?;
    }
    Ok(())
}

/// `machine` ends with a slash. A binary keeps its length.
fn without_machine(bytes: &[u8], machine: &str) -> Vec<u8> {
    let root = "/".repeat(if bytes.contains(&0) { machine.len() } else { 1 });
    bstr::ByteSlice::replace(bytes, machine, root)
}

/// A library of the sysroot becomes `-lNAME`, and a directory is that of whichever sysroot comes next: compilers
/// read a leading `=` so. CMake does not, and needs no word of the headers that every compiler finds.
fn without_sysroot(text: &str, sysroot: &str, file: &TreePath) -> String {
    let is_cmake = file.as_str().ends_with(".cmake");
    let mut parts = text.split(sysroot);
    let mut edited = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let end = part.find(|c: char| !c.is_ascii_alphanumeric() && !"/._+-".contains(c)).unwrap_or(part.len());
        let (path, rest) = part.split_at(end);
        let name = path.rsplit('/').next().and_then(|file| file.strip_prefix("lib"));
        match name.and_then(|name| name.strip_suffix(".so").or(name.strip_suffix(".a"))) {
            Some(name) => edited += &format!("-l{name}{rest}"),
            None if path.is_empty() => edited += &format!("/{rest}"),
            None if !is_cmake => edited += &format!("={part}"),
            None if path.trim_end_matches('/') == "/usr/include" => edited += rest,
            None => edited += part,
        }
    }
    edited
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sysroots_libraries_are_named_as_the_linker_would_find_them() {
        let text = r#"LINK "/s/usr/lib/libm.so;\$<LINK_ONLY:/s/usr/lib64/librt.a>" INCLUDE "/s/usr/include" ROOT "/s""#;
        let edited = |text, file| without_sysroot(text, "/s", &TreePath::new(file).unwrap());
        assert_eq!(edited(text, "a.cmake"), r#"LINK "-lm;\$<LINK_ONLY:-lrt>" INCLUDE "" ROOT "/""#);
        assert_eq!(edited("-I/s/usr/include -L/s/lib /s/lib/libm.so", "a.pc"), "-I=/usr/include -L=/lib -lm");
    }

    #[test]
    fn a_utility_gets_its_usual_path_and_a_binary_keeps_its_length() {
        assert_eq!(without_machine(b"#!/m/bin/sh\n/m/usr/bin/tr", "/m/"), b"#!/bin/sh\n/usr/bin/tr");
        assert_eq!(without_machine(b"\0/m/bin/sh\0", "/m/"), b"\0///bin/sh\0");
    }
}
