//! Which tags are later releases of the same thing: `v1.10.0` after `v1.9.2`, or `25.06-py3` after `25.03-py3`.

use rattler_conda_types::Version;

const PRE_RELEASES: [&str; 5] = ["alpha", "beta", "preview", "pre", "rc"];

/// A name as text, a version, and more text.
struct Tag<'a> {
    prefix: &'a str,
    numbers: usize,
    is_pre_release: bool,
    version: Version,
    suffix: &'a str,
}

pub fn has_version(name: &str) -> bool {
    version_in(name).is_some()
}

/// The highest of `tags` that is named like `current` and is above it. `same_depth` is for images,
/// where `3.12` follows the patch releases and `3.12.1` is no successor.
pub fn newest_tag<'a>(current: &str, tags: impl IntoIterator<Item = &'a str>, same_depth: bool) -> Option<&'a str> {
    let (start, separator) = version_in(current)?;
    let current = Tag::parse(current, start, separator)?;
    let is_later = |tag: &Tag| {
        let is_as_deep = tag.numbers == current.numbers || !same_depth && tag.numbers.min(current.numbers) > 1;
        (tag.prefix, tag.suffix) == (current.prefix, current.suffix)
            && is_as_deep
            && (current.is_pre_release || !tag.is_pre_release)
            && tag.version > current.version
    };
    let later =
        tags.into_iter().filter_map(|name| Some((Tag::parse(name, start, separator).filter(is_later)?.version, name)));
    later.max().map(|(_, name)| name)
}

/// Where the version starts, and what parts its numbers. Dots go first, for a name such as `bzip2-1.0.8`.
fn version_in(name: &str) -> Option<(usize, char)> {
    let starts = || {
        let digits = name.match_indices(|c: char| c.is_ascii_digit()).map(|(at, _)| at);
        digits.filter(|at| !name[..*at].ends_with(|c: char| c.is_ascii_digit()))
    };
    let parted = |separator| starts().find(|at| numbers(&name[*at..], separator).0.len() > 1).map(|at| (at, separator));
    ['.', '_', '-'].into_iter().find_map(parted).or_else(|| Some((starts().next()?, '.')))
}

fn digits(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()))
}

/// The numbers that `text` starts with, and the rest.
fn numbers(text: &str, separator: char) -> (Vec<&str>, &str) {
    let (mut found, mut rest, mut next) = (Vec::new(), text, Some(text));
    while let Some((number, after)) = next.map(digits).filter(|(number, _)| !number.is_empty()) {
        found.push(number);
        (rest, next) = (after, after.strip_prefix(separator));
    }
    (found, rest)
}

/// The `-rc.2` or `b1` that `text` starts with, as a version ends in it, and the rest.
fn pre_release(text: &str) -> Option<(String, &str)> {
    let bare = text.strip_prefix(['-', '.', '_']).unwrap_or(text);
    let (word, rest) = bare.split_at(bare.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(bare.len()));
    let (word, (number, after)) = (word.to_ascii_lowercase(), digits(rest.strip_prefix('.').unwrap_or(rest)));
    // Alone, these name a variant, as in an image's `1.2-dev`.
    let is_numbered = ["a", "b", "dev"].contains(&&*word) && !number.is_empty();
    (is_numbered || PRE_RELEASES.contains(&&*word))
        .then(|| (word + number, if number.is_empty() { rest } else { after }))
}

impl<'a> Tag<'a> {
    fn parse(name: &'a str, start: usize, separator: char) -> Option<Self> {
        let (prefix, rest) = name.split_at_checked(start)?;
        let (numbers, rest) = numbers(rest, separator);
        let pre_release = pre_release(rest);
        let is_pre_release = pre_release.is_some();
        let (stage, rest) = pre_release.unwrap_or((String::new(), rest));
        // A lone letter, as in `1.1.1w`, counts as one more number.
        let (stage, rest) = match rest.as_bytes() {
            [letter @ b'a'..=b'z'] if !is_pre_release => (format!(".{letter}"), ""),
            _ => (stage, rest),
        };
        // A build's number, as in `jdk-21.0.4+7`, is part of the version.
        let build =
            rest.strip_prefix(['+', '-']).map(digits).filter(|(build, rest)| !build.is_empty() && rest.is_empty());
        let (build, suffix) = build.map_or((String::new(), rest), |(build, _)| (format!("+{build}"), &rest[..1]));
        let version = format!("{}{stage}{build}", numbers.join(".")).parse().ok().filter(|_| !numbers.is_empty())?;
        Some(Self { prefix, numbers: numbers.len(), is_pre_release, version, suffix })
    }
}

#[test]
fn a_newer_tag_is_named_like_the_current_one() {
    for (current, tags, same_depth, newest) in [
        ("v1.9.2", "v1.10.0 v1.9.10 v2.0.0-rc1 v2.0.0b1 2.1.0 w3.0.0 v4.0.0-win v20240101", false, Some("v1.10.0")),
        ("v1.3", "v1.3.0 v1.2.13", false, None),
        ("v1.3", "v1.3.1", false, Some("v1.3.1")),
        ("v2.0.0-rc.2", "v2.0.0-rc.10 v2.0.0-beta.11", false, Some("v2.0.0-rc.10")),
        ("v2.0.0-RC2", "v2.0.0-RC3 v2.0.0", false, Some("v2.0.0")),
        ("bzip2-1.0.8", "bzip2-1.0.9 bzip3-2.0.0", false, Some("bzip2-1.0.9")),
        ("curl-8_9_1", "curl-8_10_0 tiny-curl-9_0_0", false, Some("curl-8_10_0")),
        ("2024-07-02", "2025-01-15 2023-12-01", false, Some("2025-01-15")),
        ("OpenSSL_1_1_1a", "OpenSSL_1_1_1 OpenSSL_1_1_1w OpenSSL_1_1_0z", false, Some("OpenSSL_1_1_1w")),
        ("b999", "b1000 b998 b2.1", false, Some("b1000")),
        ("jdk-21.0.4+7", "jdk-21.0.4+11 jdk-21.0.3+12", false, Some("jdk-21.0.4+11")),
        ("25.03-py3", "25.10-py3 26.01-py3-igpu 26.02-py2 latest é", true, Some("25.10-py3")),
        (
            "12.8.0-devel-ubuntu22.04",
            "12.9.1-devel-ubuntu22.04 13.0.0-devel-ubuntu24.04",
            true,
            Some("12.9.1-devel-ubuntu22.04"),
        ),
        ("3.12", "3.12.9 3.13 3.14.0 4", true, Some("3.13")),
        ("1.2-dev", "1.3-dev 1.4", true, Some("1.3-dev")),
        ("latest", "1.0", true, None),
    ] {
        assert_eq!(newest_tag(current, tags.split(' '), same_depth), newest, "{current}");
    }
}
