//! What the name of a file or a tag says: its format, its subject, its version and its platform.

use std::ops::Range;

use crate::platform::{Arch, Os, Platform};
use crate::project::is_name;

pub(super) const HEADER_EXTENSIONS: [&str; 5] = ["h", "hh", "hpp", "hxx", "cuh"];
const ARCHIVES: [&str; 19] = [
    ".tar.gz",
    ".tar.xz",
    ".tar.zst",
    ".tar.zstd",
    ".tar.bz2",
    ".tar",
    ".tgz",
    ".txz",
    ".tzst",
    ".tbz",
    ".tbz2",
    ".zip",
    ".whl",
    ".nupkg",
    ".deb",
    ".ddeb",
    ".aar",
    ".crate",
    ".vsix",
];
/// These name the program that serves a download, or a processor.
const NO_EXTENSIONS: [&str; 8] = ["php", "asp", "aspx", "cgi", "jsp", "amd64", "arm64", "aarch64"];
const LINUXES: [&str; 9] =
    ["linux", "manylinux", "musllinux", "ubuntu", "debian", "rhel", "centos", "almalinux", "sles"];
/// Words in a file's name that say how it was packed, and not what it is.
const PACKAGING: [&str; 16] = [
    "x86", "x64", "amd64", "arm64", "aarch64", "win", "win64", "windows", "android", "gnu", "musl", "unknown", "bin",
    "src", "source", "release",
];
const NO_NAMES: [&str; 8] = ["main", "master", "head", "latest", "download", "archive", "source", "release"];
const PRERELEASES: [&str; 6] = ["rc", "alpha", "beta", "dev", "post", "pre"];

/// The name without its ending, if that is an archive's.
pub(super) fn archive_stem(name: &str) -> Option<&str> {
    let lower = name.to_ascii_lowercase();
    ARCHIVES.iter().find_map(|ending| lower.strip_suffix(ending)).map(|stem| &name[..stem.len()])
}

/// In lower case. `tool-1.2` and `tool.linux-x64` have none, and `libx.so.1` has `so`.
pub(super) fn extension(name: &str) -> Option<String> {
    let last = if name.contains(".so.") { "so".to_owned() } else { name.rsplit_once('.')?.1.to_ascii_lowercase() };
    let is_word =
        last.starts_with(|c: char| c.is_ascii_alphabetic()) && last.chars().all(|c| c.is_ascii_alphanumeric());
    Some(last).filter(|last| (is_word || last == "7z") && !NO_EXTENSIONS.contains(&&**last))
}

pub(super) fn stem(name: &str) -> &str {
    let without_extension =
        || name.to_ascii_lowercase().rfind(&format!(".{}", extension(name)?)).map(|end| &name[..end]);
    archive_stem(name).or_else(without_extension).unwrap_or(name)
}

/// What comes before the version, less the platform: `onnxruntime-linux-x64-gpu-1.28.0` is `onnxruntime-gpu`.
pub(super) fn name_in(stem: &str) -> Option<String> {
    let before = find_version(stem).map_or(stem, |version| without_v(&stem[..version.start]));
    let own = words(before).enumerate().take_while(|(index, word)| *index == 0 || !word.starts_with(char::is_numeric));
    let is_packaging = |word: &String| PACKAGING.contains(&&**word) || is_linux(word) || is_commit(word);
    let own: Vec<_> = own.map(|(_, word)| word).filter(|word| !is_packaging(word)).collect();
    whole_name(&own.join("-")).filter(|name| !NO_NAMES.contains(&&**name) && name.contains(char::is_alphabetic))
}

/// What precedes a number, less the `v` of `v1.2`.
fn without_v(before: &str) -> &str {
    before.strip_suffix(['v', 'V']).unwrap_or(before)
}

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric() && c != '+').filter(|word| !word.is_empty()).map(str::to_lowercase)
}

pub(super) fn whole_name(text: &str) -> Option<String> {
    let name = text.to_lowercase().replace(|c: char| !c.is_alphanumeric() && !"-_.+".contains(c), "-");
    Some(name.trim_matches(['-', '_', '.']).to_owned()).filter(|name| is_name(name) && name.len() <= 100)
}

/// The package that a requirement for pip names, as indexes spell it.
pub(super) fn required_name(requirement: &str) -> String {
    let mut words = requirement.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c));
    words.next().unwrap_or_default().to_ascii_lowercase().replace(['_', '.'], "-")
}

pub(super) fn plain_version(text: &str) -> Option<String> {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || ".+~-_".contains(c));
    Some(text.to_owned()).filter(|text| is_plain && !text.is_empty())
}

fn is_linux(word: &str) -> bool {
    LINUXES.contains(&word.trim_end_matches(|c: char| c.is_ascii_digit()))
}

pub(super) fn is_commit(word: &str) -> bool {
    word.len() >= 7 && word.chars().all(|c| c.is_ascii_hexdigit()) && word.contains(|c: char| c.is_ascii_digit())
}

pub(super) fn platform_in(text: &str) -> Option<Platform> {
    let words: Vec<_> = words(&text.replace("x86_64", "x64").replace("x86-64", "x64")).collect();
    let has = |names: &[&str]| words.iter().any(|word| names.contains(&&**word));
    let is_linux = words.iter().any(|word| is_linux(word)) && !has(&["android"]);
    let os = if has(&["win", "win64", "windows"]) { Os::Windows } else { is_linux.then_some(Os::Linux)? };
    let arch = [(Arch::X86_64, ["x64", "amd64"]), (Arch::Aarch64, ["aarch64", "arm64"])];
    arch.into_iter().find(|(_, names)| has(names)).map(|(arch, _)| Platform { os, arch })
}

pub(super) fn version_in(text: &str) -> Option<String> {
    find_version(text).map(|range| text[range].to_owned())
}

/// The first dotted number that is a word of its own or, with none, a date or a build's number.
fn find_version(text: &str) -> Option<Range<usize>> {
    let begins_word = |at: &usize| {
        let before = without_v(&text[..*at]);
        let continues_number = before.strip_suffix('.').is_some_and(|rest| rest.ends_with(char::is_numeric));
        // `sdk-ubuntu-22.04-1.2`, but not the `cuda_12.8` that is all about CUDA.
        let previous = Vec::from_iter(words(before));
        let is_another_s =
            matches!(&previous[..], [_, .., last] if ["ubuntu", "debian", "cuda", "rocm"].contains(&&**last));
        !before.ends_with(char::is_alphanumeric) && !continues_number && !is_another_s
    };
    let starts = text.match_indices(|c: char| c.is_ascii_digit()).map(|(at, _)| at).filter(begins_word);
    let found: Vec<_> = starts.map(|start| start..start + version_length(&text[start..])).collect();
    let is_long_number =
        |range: &&Range<usize>| range.len() >= 4 && !text[range.end..].starts_with(char::is_alphanumeric);
    found
        .iter()
        .find(|range| text[(*range).clone()].contains('.'))
        .or_else(|| found.iter().find(is_long_number))
        .cloned()
}

/// Of the dotted numbers that `text` begins with, and a suffix such as `-rc1`.
fn version_length(text: &str) -> usize {
    let digits = |from: usize| from + text[from..].bytes().take_while(u8::is_ascii_digit).count();
    let mut end = digits(0);
    while text[end..].starts_with('.') && digits(end + 1) > end + 1 {
        end = digits(end + 1);
    }
    let word = end + usize::from(text[end..].starts_with(['-', '.']));
    let suffix = PRERELEASES.iter().find(|suffix| text[word..].starts_with(**suffix));
    let suffix = suffix.map(|suffix| (word + suffix.len(), digits(word + suffix.len())));
    // Without a number, `-dev` is more often a kind of package.
    suffix.filter(|(letters, numbered)| numbered > letters).map_or(end, |(_, numbered)| numbered)
}
