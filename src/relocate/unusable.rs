//! Paths in a build's files that will not work in any prefix, whatever forge patches.

use std::collections::BTreeSet;
use std::io::{self, Read, Seek};

use rayon::prelude::*;

use super::placeholder::{alias, marker_length};
use super::roots::{may_precede_a_path, path_at};
use super::{DEBUG_SOURCES, PREFIX, RelocateError, inside, is_temporary, unpadded};
use crate::archive::{decompress, is_compressed};
use crate::binary::{scan, widened};
use crate::store::Contents;
use crate::tree::{Entry, File, Links, Mention, Mode, Tree, TreePath};

/// How much of a compressed file is looked at.
const MAX_EXPANDED_BYTES: u64 = 256 << 20;
/// What follows the build's directory in the first 16 bytes of [`PREFIX`], which is as much as a
/// compiler keeps together when it splits a string.
const START: &str = "/prefix___";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unusable {
    /// The prefix, where it is not patched. This says how it is written.
    Hidden(&'static str),
    /// This path in the prefix is too long for its use, once the prefix is padded.
    TooLong { path: String, of: &'static str },
    /// Data or a program of the build's own directories.
    Gone(String),
}

/// A build's prefix, and what its `$SRC` and `$TOOLS` held.
pub struct BuildPlaces<'a> {
    pub prefix: &'a str,
    pub sources: &'a Tree,
    pub tools: &'a Tree,
}

/// Reads every file of `tree`, which is not yet relocated, but for documentation.
pub fn unusable<'a>(
    contents: &dyn Contents,
    tree: &'a Tree,
    places: &BuildPlaces,
) -> Result<Vec<(&'a TreePath, Unusable)>, RelocateError> {
    let is_for_people =
        |path: &TreePath| path.parent().names().any(|name| ["doc", "docs", "man", "info"].contains(&name));
    let files: Vec<_> = tree.files().filter(|(path, _)| !is_for_people(path)).collect();
    let examine = |&(path, file): &(&'a TreePath, &File)| -> Result<Vec<_>, RelocateError> {
        let found = in_file(contents.open(file)?, places).map_err(RelocateError::io(path))?;
        Ok(found.into_iter().map(|it| (path, it)).collect())
    };
    Ok(files.par_iter().map(examine).collect::<Result<Vec<_>, _>>()?.concat())
}

fn in_file(mut input: impl Read + Seek + Send, places: &BuildPlaces) -> io::Result<BTreeSet<Unusable>> {
    let (directory, mut head, mut found) = (unpadded(places.prefix), Vec::new(), BTreeSet::new());
    let start = format!("{directory}{START}");
    input.by_ref().take(8192).read_to_end(&mut head)?;
    input.rewind()?;
    if head.starts_with(b"PK\x03\x04") || is_compressed(&head) {
        found.extend(is_in_compressed(input, &head, &start).then_some(Unusable::Hidden("inside compressed data")));
        return Ok(found);
    }
    let is_binary = head.contains(&0);
    let interpreter = head.strip_prefix(b"#!").and_then(|line| path_at(line.trim_ascii_start()));
    found.extend(interpreter.filter(|path| is_temporary(path, places.prefix)).map(|path| gone(path, directory)));

    let alias = alias(places.prefix);
    let needles = [
        format!("{directory}/").into_bytes(),
        widened(&start, 2),
        widened(&start, 4),
        start.replace('/', r"\/").into_bytes(),
    ];
    scan(input, &needles, |index, before, from| {
        let is_at = |text: &str| from.starts_with(text.as_bytes());
        found.extend(match index {
            1 | 2 => Some(Unusable::Hidden("in wide characters")),
            3 => Some(Unusable::Hidden("with its slashes escaped")),
            _ if is_at(places.prefix) || is_at(PREFIX) => too_long(before, &from[PREFIX.len()..]).filter(|_| is_binary),
            _ if alias.as_deref().is_some_and(is_at) || marker_length(from).is_some() => None,
            // In a binary, the bytes before a constant can be anything.
            _ if is_at(&start) => {
                (is_binary || may_precede_a_path(before)).then_some(Unusable::Hidden("cut short or in pieces"))
            }
            _ if is_binary && may_precede_a_path(before) => path_at(from)
                .filter(|path| from.get(path.len()) == Some(&0) && is_needed_at_run_time(path, places))
                .map(|path| gone(path, directory)),
            _ => None,
        });
    })?;
    Ok(found)
}

/// A file that only looks compressed, or is damaged, names nothing further.
fn is_in_compressed(input: impl Read + Seek + Send, head: &[u8], needle: &str) -> bool {
    let (mut is_there, mut budget) = (false, MAX_EXPANDED_BYTES);
    let mut search = |data: &mut dyn Read| {
        let mut data = data.take(budget);
        scan(&mut data, &[needle], |_, _, _| is_there = true).ok();
        budget = data.limit();
    };
    if is_compressed(head) {
        search(&mut decompress(input));
    } else if let Ok(mut archive) = zip::ZipArchive::new(input) {
        for index in 0..archive.len() {
            archive.by_index(index).iter_mut().for_each(|member| search(member));
        }
    }
    is_there
}

/// Whether a relocated file looks for something in its prefix. A header's name in an assertion does not count,
/// and nor does debug information.
pub fn is_tied_to_prefix(contents: &dyn Contents, path: &TreePath, file: &File) -> Result<bool, RelocateError> {
    if file.mention != Some(Mention::Binary) {
        return Ok(file.mention.is_some());
    }
    let (mut is_tied, mut names_headers, mut has_sources) = (false, false, false);
    scan(contents.open(file)?, &[PREFIX], |_, _, from| {
        let path = path_at(&from[PREFIX.len()..]).unwrap_or_default();
        match path.split('/').nth(1) {
            Some(DEBUG_SOURCES) => has_sources = true,
            Some("include") => names_headers |= !is_source_code(path),
            _ => is_tied = true,
        }
    })
    .map_err(RelocateError::io(path))?;
    Ok(is_tied || (names_headers && !has_sources))
}

/// Judges a binary's mention of the prefix by what surrounds it.
fn too_long(before: &[u8], after: &[u8]) -> Option<Unusable> {
    let path = path_at(after)?;
    let name = path.rsplit('/').next()?;
    let is_in_run = path.split('/').any(|name| name == "run");
    let is_socket = [".sock", ".socket", ".ipc"].iter().any(|end| name.ends_with(end))
        || (is_in_run && name.contains("sock"))
        || ["unix:", "unix://", "ipc://"].iter().any(|scheme| before.ends_with(scheme.as_bytes()));
    let of = match before.trim_ascii_end().ends_with(b"#!") {
        true => "a `#!` line, which holds 255",
        false if is_socket && !path.contains("/systemd/") => "a socket's address, which holds 107",
        false => return None,
    };
    Some(Unusable::TooLong { path: path.to_owned(), of })
}

/// Binaries also name their source files, the directories of those, and their compilers, and none of that is opened.
fn is_needed_at_run_time(path: &str, places: &BuildPlaces) -> bool {
    const DATA: &str = "bin cfg cl conf csv dat db glsl ini json lua onnx pem png spv toml ttf txt xml yaml yml";
    const BUILDERS: [&str; 9] = ["cc", "++", "clang", "fortran", "flang", "make", "ninja", "meson", "rustc"];
    let is_data = |path: &TreePath| has_extension(path.file_name(), DATA) && path.file_name() != "CMakeLists.txt";
    // `$SRC/data/%s`
    let path = path.split_once('%').and_then(|(start, _)| start.rsplit_once('/')).map_or(path, |(start, _)| start);
    let find = |name: &str, tree: &Tree| {
        let place = inside(inside(path, unpadded(places.prefix))?, name)?;
        let place = tree.resolve(place, Links::Contained).filter(|place| !place.is_root())?;
        let files = || tree.below(&place).filter(|(_, entry)| entry.as_file().is_some()).map(|(path, _)| path);
        Some(match tree.get(&place)? {
            Entry::File(file) if name == "tools" && file.mode == Mode::Executable => {
                !is_source_code(place.file_name()) && !BUILDERS.iter().any(|it| place.file_name().contains(it))
            }
            Entry::File(_) => is_data(&place),
            _ => files().any(is_data) && !files().any(|path| is_source_code(path.file_name())),
        })
    };
    find("src", places.sources).or_else(|| find("tools", places.tools)).unwrap_or(false)
}

/// With the variable's name in place of the directory.
fn gone(path: &str, directory: &str) -> Unusable {
    let rest = inside(path, directory).unwrap_or(path);
    let (name, rest) = rest.split_once('/').unwrap_or((rest, ""));
    Unusable::Gone(format!("${}/{rest}", name.to_ascii_uppercase()))
}

pub fn is_source_code(name: &str) -> bool {
    const CODE: &str = "asm bat c cc cmake cpp cs cu cuh cxx def f f90 go h hh hip hpp hxx in inc inl ipp java js m4 \
        pl proto py pyx rs s sh tcc";
    has_extension(name, CODE)
}

fn has_extension(name: &str, extensions: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, own)| extensions.split(' ').any(|it| it.eq_ignore_ascii_case(own)))
}
