//! Which absolute paths in a vendor's files mean the tree, and which mean the host.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use memchr::memmem;

use super::{PREFIX, RelocateError, inside};
use crate::tree::{Links, Tree, TreePath};

/// A directory that a vendor's files expect to be installed in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InstallRoot {
    /// Such as `/opt/rocm-6.1.0`, or `/` for a deb or an image that is taken whole.
    pub path: String,
    /// Where that directory now is in the tree.
    pub into: TreePath,
}

impl InstallRoot {
    /// Those of a recipe's `relocate`, each of which is the top of its tree.
    pub fn declared(paths: &[String]) -> Vec<Self> {
        paths.iter().map(|path| Self { path: path.clone(), into: TreePath::ROOT }).collect()
    }
}

/// What a directory that every system has, such as `/usr/include`, means where it is named.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standard {
    /// The host's, as in a script's `PATH`.
    Host,
    /// The tree's, as where a package says where it is installed.
    Own,
}

pub(super) struct Roots<'a> {
    /// Longest first, with no slash at the end: `/` is the empty string.
    roots: &'a [InstallRoot],
    trees: [&'a Tree; 2],
}

/// Checks the roots, and puts them in the form that [`Roots`] takes.
pub(super) fn ordered(roots: &[InstallRoot]) -> Result<Vec<InstallRoot>, RelocateError> {
    let trimmed = |root: &InstallRoot| match root.path.trim() {
        path if path.starts_with('/') => {
            Ok(InstallRoot { path: path.trim_end_matches('/').into(), into: root.into.clone() })
        }
        _ => Err(RelocateError::BadRoot(root.path.clone())),
    };
    let mut roots = roots.iter().map(trimmed).collect::<Result<Vec<_>, _>>()?;
    // Each deb brings the same one, and each root costs a search of every file.
    let mut seen = BTreeSet::new();
    roots.retain(|root| seen.insert((root.path.clone(), root.into.clone())));
    roots.sort_by_key(|root| Reverse(root.path.len()));
    Ok(roots)
}

impl<'a> Roots<'a> {
    pub fn new(ordered: &'a [InstallRoot], tree: &'a Tree, needs: &'a Tree) -> Self {
        Self { roots: ordered, trees: [tree, needs] }
    }

    /// Whether `place`, from the top of the tree, leads anywhere.
    pub fn exists(&self, place: &str) -> bool {
        self.trees.iter().any(|tree| tree.follow(place, Links::Contained).is_some())
    }

    /// A quick test that spares most files a rewrite.
    pub fn may_be_in(&self, text: &[u8]) -> bool {
        self.starts(text).next().is_some()
    }

    /// Where an absolute path is, from the top of the tree.
    pub fn place(&self, path: &str, standard: Standard) -> Option<String> {
        self.roots.iter().find_map(|root| {
            inside(path, &root.path).filter(|_| path.starts_with('/'))?;
            let rest = &path[root.path.len()..];
            let at = |middle: &str| format!("{}{middle}{rest}", root.into.as_str()).trim_start_matches('/').to_owned();
            if !is_standard(&root.path) {
                return Some(at(""));
            }
            if is_always_the_hosts(path) || (standard == Standard::Host && is_standard(path)) {
                return None;
            }
            // Debs name `/lib/x` and ship `usr/lib/x`, counting on the link between the two.
            let merged = root.path.is_empty() && ["/bin", "/sbin", "/lib"].iter().any(|top| path.starts_with(top));
            [Some(at("")), merged.then(|| at("/usr"))].into_iter().flatten().find(|place| self.exists(place))
        })
    }

    /// `text`, with [`PREFIX`] in every path that means the tree.
    pub fn map(&self, text: &[u8], standard: impl Fn(&[u8]) -> Standard) -> Vec<u8> {
        let mut starts: Vec<_> = self.starts(text).collect();
        starts.sort_unstable();
        let mut output = Vec::with_capacity(text.len());
        let mut copied = 0;
        for start in starts {
            let Some(path) = path_at(&text[start..]).filter(|_| start >= copied) else { continue };
            let near = &text[start.saturating_sub(256)..start];
            let line = memchr::memrchr(b'\n', near).map_or(near, |end| &near[end + 1..]);
            let Some(place) = self.place(path, standard(line)) else { continue };
            output.extend_from_slice(&text[copied..start]);
            output.extend_from_slice(PREFIX.as_bytes());
            if !place.is_empty() || path.ends_with('/') {
                output.push(b'/');
            }
            output.extend_from_slice(place.as_bytes());
            copied = start + path.len();
        }
        output.extend_from_slice(&text[copied..]);
        output
    }

    fn starts(&self, text: &[u8]) -> impl Iterator<Item = usize> {
        let needles = self.roots.iter().map(|root| if root.path.is_empty() { "/" } else { &root.path });
        needles.flat_map(move |needle| memmem::find_iter(text, needle.as_bytes())).filter(move |&start| {
            text.get(start + 1).is_some_and(|&next| is_in_name(next)) && may_precede_a_path(&text[..start])
        })
    }
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_-+.~@%".contains(&byte)
}

/// The path that `text` begins with, as far as its names are written out in full.
pub(super) fn path_at(text: &[u8]) -> Option<&str> {
    let length = text.iter().take(4096).take_while(|&&byte| byte == b'/' || is_in_name(byte)).count();
    let path = str::from_utf8(&text[..length]).ok()?;
    match text.get(length) {
        Some(b'$' | b'*' | b'?' | b'{' | b'[') => path.rfind('/').filter(|&end| end > 0).map(|end| &path[..=end]),
        // A full stop ends a sentence.
        _ if !path.ends_with("/.") && !path.ends_with("..") => Some(path.strip_suffix('.').unwrap_or(path)),
        _ => Some(path),
    }
}

/// Whether a slash after `before` begins a path, and does not continue one.
pub(super) fn may_precede_a_path(before: &[u8]) -> bool {
    let word = before.iter().rev().take(64).take_while(|&&byte| is_in_name(byte)).count();
    match (&before[..before.len() - word], &before[before.len() - word..]) {
        ([.., b'/' | b'$'], _) | ([.., b'}' | b')' | b'*' | b'<'], []) => false,
        // `"$DESTDIR"/opt/x`
        ([quoted @ .., b'"' | b'\''], []) => {
            let name = quoted.iter().rev().take(64).take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_');
            let rest = &quoted[..quoted.len() - name.count()];
            !matches!(rest, [.., b'$' | b'}' | b')'])
        }
        (_, [] | b"-I" | b"-L" | b"-B" | b"-R" | b"-isystem" | b"-idirafter" | b"-iquote") => true,
        // `${ROCM_PATH:-/opt/rocm}`
        (rest, b"-") => rest.ends_with(b":"),
        _ => false,
    }
}

/// Whether every Linux system has this directory, so that naming it says nothing of one package.
pub(super) fn is_standard(path: &str) -> bool {
    const NAMES: [&str; 23] = [
        "usr",
        "local",
        "opt",
        "etc",
        "var",
        "home",
        "root",
        "bin",
        "sbin",
        "lib",
        "lib32",
        "lib64",
        "libexec",
        "include",
        "share",
        "src",
        "man",
        "doc",
        "cmake",
        "pkgconfig",
        "log",
        "cache",
        "locale",
    ];
    path.split('/').all(|name| matches!(name, "" | "." | "..") || NAMES.contains(&name) || is_multiarch(name))
}

fn is_multiarch(name: &str) -> bool {
    matches!(name.split('-').collect::<Vec<_>>()[..], [_, "linux", abi] if abi.starts_with("gnu") || abi == "musl")
}

fn is_always_the_hosts(path: &str) -> bool {
    let shell = matches!(path.strip_prefix("/usr").unwrap_or(path), "/bin/sh" | "/bin/bash" | "/bin/env");
    shell
        || ["/dev", "/proc", "/sys", "/run", "/tmp", "/var/tmp", "/var/run"]
            .iter()
            .any(|top| inside(path, top).is_some())
}
