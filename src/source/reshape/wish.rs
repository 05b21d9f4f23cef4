//! What somebody will take from a source, known before the source is fetched.

use globset::GlobMatcher;
use toml::Spanned;

use super::select::{self, Selected};
use super::{Reshape, ReshapeError, pattern};
use crate::document::Span;
use crate::tree::{Entry, File, Links, Tree, TreePath};

/// A file up to this size is cheaper to keep on a weak suspicion than its layer is to read again.
const SMALL_BYTES: u64 = 1 << 20;

/// A source's `subdir`, `include` and `exclude`.
#[derive(Clone)]
pub struct Wish {
    reshape: Reshape,
    included: Vec<GlobMatcher>,
    excluded: Vec<GlobMatcher>,
    /// Of file names alone. A link such as Debian's alternatives often leads to a like name elsewhere.
    names: Vec<GlobMatcher>,
}

impl Wish {
    pub fn of(reshape: &Reshape) -> Self {
        let tidy = |glob: &Spanned<String>| Some(pattern::tidy(glob.get_ref()).ok()?.as_str().to_owned());
        let subdir = reshape.subdir.as_ref().and_then(tidy).filter(|subdir| !subdir.is_empty());
        // `cuda` may prove to be a link to `cuda-12.8`, and `lib` to `usr/lib`.
        let top = subdir.map_or(String::new(), |it| format!("{it}{}/", if it.ends_with('*') { "" } else { "*" }));
        let with_contents = |globs: &[String]| {
            let whole = globs.iter().flat_map(|glob| [format!("{top}{glob}"), format!("{top}{glob}/**")]);
            matchers(whole.flat_map(|glob| [format!("usr/{glob}"), glob]))
        };
        let [include, exclude] =
            [&reshape.include, &reshape.exclude].map(|globs| Vec::from_iter(globs.iter().filter_map(tidy)));
        let names = include.iter().filter_map(|glob| glob.rsplit('/').next()).filter(|name| !name.starts_with('*'));
        Self {
            reshape: reshape.clone(),
            included: if include.is_empty() { with_contents(&["*".to_owned()]) } else { with_contents(&include) },
            excluded: with_contents(&exclude),
            names: matchers(names.map(str::to_owned)),
        }
    }

    /// For the file that opening `path` reaches.
    pub fn of_file(path: &str) -> Self {
        let glob = globset::escape(path).replace('\\', r"\\");
        // No glob can say a path with `..` in it, so that wishes for everything.
        let include = pattern::tidy(&glob).is_ok().then(|| Spanned::new(Span::default(), glob));
        Self::of(&Reshape { include: Vec::from_iter(include), ..Reshape::default() })
    }

    pub fn takes_everything(&self) -> bool {
        let Reshape { subdir, include, exclude, .. } = &self.reshape;
        subdir.is_none() && include.is_empty() && exclude.is_empty()
    }

    /// Whether it will probably take this file of a layer. A wrong guess costs time or room, and changes no result.
    pub fn is_likely(&self, path: &TreePath, size: u64) -> bool {
        let any = |globs: &[GlobMatcher], text: &str| globs.iter().any(|glob| glob.is_match(text));
        (any(&self.included, path.as_str()) && !any(&self.excluded, path.as_str()))
            || (size <= SMALL_BYTES && any(&self.names, path.file_name()))
    }

    /// What it takes from `source`, and each of those files with its path there.
    pub fn select(&self, source: &Tree, links: Links) -> Result<(Selected, Vec<(TreePath, File)>), ReshapeError> {
        let (selected, mut paths) = select::select_and_trace(source, &self.reshape, links)?;
        paths.sort();
        let with_file = |path| source.get(&path).and_then(Entry::as_file).map(|file| (path, *file));
        Ok((selected, paths.into_iter().filter_map(with_file).collect()))
    }
}

/// A glob that is wrong is reported when its source is reshaped.
fn matchers(globs: impl Iterator<Item = String>) -> Vec<GlobMatcher> {
    globs.filter_map(|glob| pattern::matcher(&glob).ok()).collect()
}

impl PartialEq for Wish {
    fn eq(&self, other: &Self) -> bool {
        let [a, b] = [self, other].map(|Self { reshape, .. }| (&reshape.subdir, &reshape.include, &reshape.exclude));
        a == b
    }
}
