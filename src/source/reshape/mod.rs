//! Reshaping a source: `subdir`, `include` and `exclude`, `patches`, `substitute`, `move` and
//! `copy`, `link`, a wheel's scripts, `into`, in that order. Only patches, substitutions and those
//! scripts read a file's contents. A rule that matches nothing is an error.

mod arrange;
mod edit;
mod entry_points;
mod patch;
mod pattern;
mod select;
#[cfg(test)]
mod tests;
mod wish;

#[cfg(any(test, fuzzing))]
pub(crate) use patch::fuzz as patch_fuzz;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use toml::Spanned;

pub use entry_points::is_entry_script;
pub(super) use patch::read_patch;
pub use select::Selected;
pub use wish::Wish;

use crate::digest::{Fields, TreeId};
use crate::document::Span;
use crate::report::errors;
use crate::store::{Import, StoreError, StoredTree};
use crate::tree::{Entry, Links, Tree, TreeError, TreePath};

/// The reshaping keys, in the order that they apply.
#[derive(Clone, Debug, Default)]
pub struct Reshape {
    pub subdir: Option<Spanned<String>>,
    pub include: Vec<Spanned<String>>,
    pub exclude: Vec<Spanned<String>>,
    /// Absolute paths.
    pub patches: Vec<Spanned<PathBuf>>,
    pub substitute: Vec<Substitution>,
    /// From a glob to a path.
    pub moves: BTreeMap<Spanned<String>, String>,
    pub copies: BTreeMap<Spanned<String>, String>,
    /// From a name to its target.
    pub links: BTreeMap<Spanned<String>, String>,
    pub into: Option<Spanned<String>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "substitution"))]
pub struct Substitution {
    /// A glob of the files to change.
    #[cfg_attr(test, schemars(with = "String"))]
    pub file: Spanned<String>,
    /// The literal text to replace, wherever it occurs.
    pub from: String,
    /// What replaces it.
    pub to: String,
}

errors!(
    #[derive(Debug, thiserror::Error)]
    #[error("{fault}")]
    pub struct ReshapeError {
        span: Span,
        fault: Box<Fault>,
    }
);

impl ReshapeError {
    /// The rule at fault, in the recipe.
    pub fn span(&self) -> Span {
        self.span.clone()
    }
}

errors!(
    #[derive(Debug, thiserror::Error)]
    pub(super) enum Fault {
        #[error(transparent)]
        Store(#[from] StoreError),
        #[error("{0}")]
        #[hint("paths are relative to the top of the source, and stay inside it")]
        Tree(#[from] TreeError),
        #[error("{0}")]
        #[hint("write a literal `[`, `{{`, `*` or `?` in brackets, as in `[*]`")]
        Glob(#[from] globset::Error),
        #[error("`{pattern}` matches no {wanted}")]
        #[hint("{there}")]
        NoMatch { pattern: String, wanted: &'static str, there: String },
        #[error("`subdir` matches several directories: {0}")]
        #[hint("narrow it to one")]
        Ambiguous(String),
        #[error("two different entries would be at `{0}`")]
        #[hint("exclude one, or move it elsewhere")]
        Clash(TreePath),
        #[error("`{0}` is larger than 64 MiB, which is forge's limit for editing a file")]
        #[hint("edit it in a build script")]
        TooLarge(String),
        #[error("`from` is empty")]
        #[hint("give the text to replace")]
        EmptyFrom,
        #[error("no file that `{pattern}` matches holds {from:?}")]
        #[hint("{hint}")]
        NotFound { pattern: String, from: String, hint: &'static str },
        #[error("{0}")]
        #[hint("a patch's path is relative to the recipe")]
        UnreadablePatch(std::io::Error),
        #[error("{name} does not apply: {why}")]
        #[hint("{hint}")]
        Patch { name: String, why: String, hint: String },
    }
);

/// Runs one rule, and blames it for any fault.
fn rule<T, R>(rule: &Spanned<T>, work: impl FnOnce(&T) -> Result<R, Fault>) -> Result<R, ReshapeError> {
    work(rule.get_ref()).map_err(|fault| ReshapeError { span: rule.span(), fault: Box::new(fault) })
}

#[derive(Clone, Debug)]
pub struct Reshaped {
    pub tree: Tree,
    /// Where `subdir` was in the source, as named and as resolved. Empty without `subdir`.
    pub roots: Vec<TreePath>,
    /// Where that directory is now.
    pub into: TreePath,
    /// What `move` has moved inside it.
    pub moved: BTreeMap<TreePath, TreePath>,
}

/// The reshaping keys, with the text of each patch.
pub struct Rules {
    reshape: Reshape,
    patches: Vec<Arc<[u8]>>,
    /// Whether a directory that is alone at the top becomes the top, as when CMake unpacks an archive.
    pub(super) unwraps: bool,
    /// Whether entry points get scripts.
    pub(super) has_wheels: bool,
}

impl Rules {
    pub(super) fn load(
        reshape: &Reshape,
        read: impl Fn(&Path) -> Result<Arc<[u8]>, Fault>,
    ) -> Result<Self, ReshapeError> {
        let patches = reshape.patches.iter().map(|patch| rule(patch, |path| read(path)));
        Ok(Self {
            reshape: reshape.clone(),
            patches: patches.collect::<Result<_, _>>()?,
            unwraps: false,
            has_wheels: false,
        })
    }

    pub fn subdir(glob: Option<&str>) -> Self {
        let subdir = glob.map(|glob| Spanned::new(Span::default(), glob.to_owned()));
        Self {
            reshape: Reshape { subdir, ..Reshape::default() },
            patches: Vec::new(),
            unwraps: false,
            has_wheels: false,
        }
    }

    /// As a `pip` source has them.
    #[must_use]
    pub fn for_wheels(self) -> Self {
        Self { has_wheels: true, ..self }
    }

    /// Edited files are added to `import`, through which those of `tree` must be readable.
    pub fn apply(&self, import: &Import, tree: &Tree, links: Links) -> Result<Reshaped, ReshapeError> {
        let unwrapped = self.unwraps.then(|| without_wrapper(tree)).flatten();
        self.apply_to_selection(import, select::select(unwrapped.as_ref().unwrap_or(tree), &self.reshape, links)?)
    }

    /// The rules that follow `exclude`.
    pub(super) fn apply_to_selection(&self, import: &Import, selected: Selected) -> Result<Reshaped, ReshapeError> {
        let (Self { reshape, patches, has_wheels, .. }, Selected { mut tree, roots }) = (self, selected);
        for (patch, text) in reshape.patches.iter().zip(patches) {
            rule(patch, |path| patch::apply(import, &mut tree, path, text))?;
        }
        for substitution in &reshape.substitute {
            rule(&substitution.file, |_| edit::substitute(import, &mut tree, substitution))?;
        }
        let (mut tree, moved) = arrange::move_and_copy(tree, reshape)?;
        for (name, target) in &reshape.links {
            rule(name, |name| {
                let place = arrange::through_links(&tree, TreePath::new(name)?)?;
                arrange::put(&mut tree, place, Entry::Symlink(target.clone()))
            })?;
        }
        if *has_wheels {
            rule(&Spanned::new(Span::default(), ()), |()| entry_points::add_scripts(import, &mut tree))?;
        }
        let Some(into) = &reshape.into else { return Ok(Reshaped { tree, roots, into: TreePath::ROOT, moved }) };
        rule(into, |into| {
            let (into, mut outer) = (TreePath::new(into)?, Tree::default());
            outer.graft(&into, &tree)?;
            Ok(Reshaped { tree: outer, roots, into, moved })
        })
    }

    /// For a checkout in place of an archive: takes from `subdir` the directory that wraps the archive's files.
    /// A pattern such as `zlib-*` could match another directory of a checkout.
    pub(super) fn forget_wrapper(&mut self, checkout: &Tree) {
        let Some(subdir) = &mut self.reshape.subdir else { return };
        let glob = subdir.get_ref().trim().trim_start_matches("./").trim_matches('/').to_owned();
        let (first, rest) = glob.split_once('/').unwrap_or((&glob, ""));
        let is_certain = !first.contains(['*', '?', '[', '{']) || without_wrapper(checkout).is_some();
        if is_certain && select::find_root(checkout, &glob, Links::Contained).is_ok() {
            return;
        }
        *subdir.get_mut() = rest.to_owned();
        self.reshape.subdir.take_if(|_| rest.is_empty());
    }

    /// The directory of `tree` that is taken, and where it goes.
    pub(super) fn places(&self, tree: &Tree) -> Result<(TreePath, TreePath), ReshapeError> {
        let Reshape { subdir, into, .. } = &self.reshape;
        let subdir = subdir.as_ref().map(|it| rule(it, |glob| Ok(select::find_root(tree, glob, Links::Contained)?.0)));
        let into = into.as_ref().map(|it| rule(it, |into| Ok(TreePath::new(into)?)));
        Ok((subdir.transpose()?.unwrap_or_default(), into.transpose()?.unwrap_or_default()))
    }

    /// The id of what `subdir`, `include` and `exclude` take from a directory. No later rule sees more.
    pub(super) fn selection_id(&self, directory: &StoredTree) -> Result<TreeId, ReshapeError> {
        let reshape = &self.reshape;
        if reshape.subdir.is_none() && reshape.include.is_empty() && reshape.exclude.is_empty() {
            return Ok(directory.id());
        }
        Ok(self.select(directory, Links::Contained)?.id())
    }

    pub(super) fn select(&self, tree: &Tree, links: Links) -> Result<Tree, ReshapeError> {
        Ok(select::select(tree, &self.reshape, links)?.tree)
    }

    /// The rules as fields of a key. A patch counts by its name and contents, not by where it lies.
    pub(super) fn fields(&self) -> Fields {
        let Reshape { subdir, include, exclude, patches, substitute, moves, copies, links, into } = &self.reshape;
        let mut fields = Fields::default();
        if self.unwraps {
            fields.set("unwraps", true);
        }
        for (key, value) in [("subdir", subdir), ("into", into)] {
            value.iter().for_each(|value| fields.set(key, value.get_ref()));
        }
        for (key, globs) in [("include", include), ("exclude", exclude)] {
            globs.iter().for_each(|glob| fields.set(format!("{key} {}", glob.get_ref()), true));
        }
        for (index, (patch, text)) in patches.iter().zip(&self.patches).enumerate() {
            fields.set(format!("patch.{index} {}", patch::name(patch.get_ref())), blake3::hash(text));
        }
        for (index, Substitution { file, from, to }) in substitute.iter().enumerate() {
            fields.set(format!("substitute.{index} {}", file.get_ref()), serde_json::json!([from, to]));
        }
        for (key, pairs) in [("move", moves), ("copy", copies), ("link", links)] {
            pairs.iter().for_each(|(from, to)| fields.set(format!("{key} {}", from.get_ref()), to));
        }
        fields
    }
}

fn without_wrapper(tree: &Tree) -> Option<Tree> {
    match tree.children(&TreePath::ROOT).collect::<Vec<_>>()[..] {
        [(wrapper, Entry::Directory)] => Some(tree.subtree(wrapper)),
        _ => None,
    }
}
