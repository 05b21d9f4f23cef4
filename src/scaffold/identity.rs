//! A source's name, version and platform, from its own metadata or else from its address.

use std::ops::Range;

use super::address::{Address, path_start};
use super::contents;
use super::layout::is_prefix_directory;
use super::obtain::Obtained;
use super::template::mentions;
use crate::platform::{Arch, Os, Platform};
use crate::project::is_name;
use crate::registry::Reference;
use crate::store::Store;
use crate::tree::TreePath;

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

#[derive(Debug, Default, PartialEq)]
pub(super) struct Identity {
    pub name: Option<String>,
    pub version: Option<String>,
    pub description: Option<String>,
    pub license: Option<String>,
    pub platform: Option<Platform>,
}

impl Identity {
    pub fn of(obtained: &Obtained, store: &Store, subdir: Option<&str>) -> Self {
        let guessed = Self::of_address(&obtained.address, subdir);
        let metadata = obtained.tree.files().map(|(path, _)| path.as_str()).find(|path| is_wheel_metadata(path));
        let stated = match (&obtained.control, metadata) {
            (Some(control), _) => Self::of_control(&String::from_utf8_lossy(control), &obtained.address.to_string()),
            (None, Some(path)) => Self::of_wheel(&contents::read(store, &obtained.tree, path)),
            (None, None) => Self::default(),
        };
        let top = match Vec::from_iter(obtained.tree.children(&TreePath::ROOT))[..] {
            [(only, _)] if obtained.address.kind() == super::Kind::Archive && !is_prefix_directory(only.as_str()) => {
                Self::of_stem(only.as_str())
            }
            _ => Self::default(),
        };
        stated.or(guessed).or(top)
    }

    /// The name that the recipe gets whatever its files say.
    pub fn certain_name(readings: &[Address], subdir: Option<&str>) -> Option<String> {
        let [only] = readings else { return None };
        Self::of_address(only, subdir).name.filter(|_| !only.to_string().contains(".deb"))
    }

    fn or(self, other: Self) -> Self {
        Self {
            name: self.name.or(other.name),
            version: self.version.or(other.version),
            description: self.description.or(other.description),
            license: self.license.or(other.license),
            platform: self.platform.or(other.platform),
        }
    }

    pub fn of_address(address: &Address, subdir: Option<&str>) -> Self {
        let text = address.to_string().replace('\\', "/");
        let path = text[path_start(&text)..].split('?').next().unwrap_or_default();
        let decoded = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
        let names: Vec<_> = decoded.split(['/', ':']).filter(|name| !matches!(*name, "" | ".git")).collect();
        let (last, above) = names.split_last().map_or(("", &[][..]), |(last, above)| (*last, above));
        match address {
            Address::Git { rev, .. } => Self {
                name: whole_name(last.strip_suffix(".git").unwrap_or(last)),
                version: rev.as_deref().and_then(version_in),
                ..Self::default()
            },
            Address::Image(reference) => reference.parse().map(|it| Self::of_image(&it, subdir)).unwrap_or_default(),
            Address::Path { .. } => Self::of_stem(stem(last)),
            Address::Url { .. } => {
                // `owner/name/archive/v1.2.tar.gz` and `owner/name/releases/download/v1.2/linux.zip`
                let page = above.iter().position(|name| ["archive", "releases", "-"].contains(name));
                let name = page.filter(|at| *at >= 2).and_then(|at| whole_name(above[at - 1]));
                let version = above.iter().rev().find_map(|name| version_in(name).filter(|it| it.contains('.')));
                Self::of_stem(stem(last)).or(Self { name, version, ..Self::default() })
            }
        }
    }

    /// What is cut out of an image is called as its directory is: `usr/local/cuda` is `cuda`.
    fn of_image(reference: &Reference, subdir: Option<&str>) -> Self {
        let directory = subdir.and_then(|glob| glob.rsplit('/').find(|name| !name.is_empty()));
        let directory = directory.filter(|name| !is_prefix_directory(name) && !["usr", "local", "opt"].contains(name));
        let image = || reference.name().rsplit('/').next().and_then(whole_name);
        Self {
            name: directory.and_then(|name| Self::of_stem(name).name).or_else(image),
            version: reference.tag().and_then(version_in),
            ..Self::default()
        }
    }

    /// From a name such as `onnxruntime-linux-x64-gpu-1.28.0`.
    fn of_stem(stem: &str) -> Self {
        let version = find_version(stem);
        let before = &stem[..version.as_ref().map_or(stem.len(), |range| range.start)];
        let before = if version.is_some() { before.strip_suffix(['v', 'V']).unwrap_or(before) } else { before };
        let is_packaging = |word: &String| PACKAGING.contains(&&**word) || is_linux(word);
        let own =
            words(before).enumerate().take_while(|(index, word)| *index == 0 || !word.starts_with(char::is_numeric));
        let own: Vec<_> = own.map(|(_, word)| word).filter(|word| !is_packaging(word) && !is_commit(word)).collect();
        Self {
            name: whole_name(&own.join("-"))
                .filter(|name| !NO_NAMES.contains(&&**name) && name.contains(char::is_alphabetic)),
            version: version.map(|range| stem[range].to_owned()),
            platform: platform_in(stem),
            ..Self::default()
        }
    }

    /// The version keeps Debian's revision where the address has it, so that one edit moves both.
    fn of_control(control: &str, address: &str) -> Self {
        let version = header(control, "Version").map(|text| text.split_once(':').map_or(text, |(_, rest)| rest));
        let version = version.map(|whole| match whole.rsplit_once('-') {
            Some((upstream, _)) if !mentions(address, whole) => upstream,
            _ => whole,
        });
        Self {
            name: header(control, "Package").and_then(whole_name),
            version: version.and_then(plain_version),
            description: header(control, "Description").map(str::to_owned),
            license: None,
            platform: header(control, "Architecture").and_then(|arch| format!("linux-{arch}").parse().ok()),
        }
    }

    fn of_wheel(metadata: &str) -> Self {
        Self {
            name: header(metadata, "Name").and_then(|name| whole_name(&name.replace(['_', '.'], "-"))),
            version: header(metadata, "Version").and_then(plain_version),
            description: header(metadata, "Summary").map(str::to_owned),
            license: header(metadata, "License-Expression").map(str::to_owned),
            platform: None,
        }
    }
}

fn is_wheel_metadata(path: &str) -> bool {
    path.strip_suffix(".dist-info/METADATA").is_some_and(|name| !name.contains('/'))
}

/// The first line of a field, among those before the first empty line.
fn header<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let fields = text.trim_start().lines().take_while(|line| !line.is_empty()).filter_map(|line| line.split_once(':'));
    let mut values = fields.filter(|(field, _)| field.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim());
    values.next().filter(|value| !value.is_empty() && !value.contains(char::is_control))
}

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

fn stem(name: &str) -> &str {
    let without_extension =
        || name.to_ascii_lowercase().rfind(&format!(".{}", extension(name)?)).map(|end| &name[..end]);
    archive_stem(name).or_else(without_extension).unwrap_or(name)
}

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric() && c != '+').filter(|word| !word.is_empty()).map(str::to_lowercase)
}

fn whole_name(text: &str) -> Option<String> {
    let name = text.to_lowercase().replace(|c: char| !c.is_alphanumeric() && !"-_.+".contains(c), "-");
    Some(name.trim_matches(['-', '_', '.']).to_owned()).filter(|name| is_name(name) && name.len() <= 100)
}

fn plain_version(text: &str) -> Option<String> {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || ".+~-_".contains(c));
    Some(text.to_owned()).filter(|text| is_plain && !text.is_empty())
}

fn is_linux(word: &str) -> bool {
    LINUXES.contains(&word.trim_end_matches(|c: char| c.is_ascii_digit()))
}

pub(super) fn is_commit(word: &str) -> bool {
    word.len() >= 7 && word.chars().all(|c| c.is_ascii_hexdigit()) && word.contains(|c: char| c.is_ascii_digit())
}

fn platform_in(text: &str) -> Option<Platform> {
    let words: Vec<_> = words(&text.replace("x86_64", "x64").replace("x86-64", "x64")).collect();
    let has = |names: &[&str]| words.iter().any(|word| names.contains(&&**word));
    let os = match () {
        () if has(&["android"]) => return None,
        () if has(&["win", "win64", "windows"]) => Os::Windows,
        () if words.iter().any(|word| is_linux(word)) => Os::Linux,
        () => return None,
    };
    let arch = [(Arch::X86_64, ["x64", "amd64"]), (Arch::Aarch64, ["aarch64", "arm64"])];
    arch.into_iter().find(|(_, names)| has(names)).map(|(arch, _)| Platform { os, arch })
}

fn version_in(text: &str) -> Option<String> {
    find_version(text).map(|range| text[range].to_owned())
}

/// The first dotted number that is a word of its own or, with none, a date or a build's number.
fn find_version(text: &str) -> Option<Range<usize>> {
    let begins_word = |at: &usize| {
        let before = text[..*at].strip_suffix(['v', 'V']).unwrap_or(&text[..*at]);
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
