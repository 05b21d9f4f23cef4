//! One link that a script would make, and where that is in a tree.

use serde::{Deserialize, Serialize};

use crate::tree::{Entry, Links, Tree, TreePath};

/// A variable whose value the script does not show stays in these paths as it is spelled.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ScriptedLink {
    pub link: String,
    pub target: String,
    /// Whether the link goes inside `link`, if that is a directory.
    pub enters_directory: bool,
    /// The offer to `update-alternatives` that the link is part of.
    pub alternative: Option<Alternative>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Alternative {
    pub name: String,
    /// The main link's target.
    pub choice: String,
    /// `None` if the script does not show it.
    pub priority: Option<i64>,
}

impl ScriptedLink {
    /// Where the link would lie and where it would lead, if the script spells both out and `tree` has the target.
    pub fn ends(&self, tree: &Tree) -> Option<(TreePath, TreePath)> {
        let Self { link, target, enters_directory, .. } = self;
        if !link.starts_with('/') || [link, target].iter().any(|path| path.contains(['$', '`', '*', '?', '{'])) {
            return None;
        }
        let (directory, name) = match tree.get(link.trim_matches('/')) {
            Some(Entry::Directory) if *enters_directory => (&**link, target.trim_end_matches('/').rsplit('/').next()?),
            _ => link.rsplit_once('/')?,
        };
        let directory = tree.resolve(directory, Links::Rooted)?;
        let start = if target.starts_with('/') { "" } else { directory.as_str() };
        let end = tree.resolve(format!("{start}/{target}"), Links::Rooted).filter(|end| tree.get(end).is_some())?;
        Some((directory.join(name).ok()?, end))
    }

    /// The link's place, if something else lies there that `ln` may have been meant to replace.
    pub fn displaces(&self, tree: &Tree) -> Option<TreePath> {
        let (place, end) = self.ends(tree).filter(|_| self.alternative.is_none())?;
        (tree.get(&place).is_some() && tree.resolve(&place, Links::Rooted) != Some(end)).then_some(place)
    }
}
