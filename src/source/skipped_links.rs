//! Telling of the links that a deb's `postinst` would have made, where a recipe's files lack them.

use std::collections::BTreeMap;

use super::{Loaded, Reshaped};
use crate::archive::ScriptedLink;
use crate::report::{Message, count, message};
use crate::tree::{Entry, Links, Tree, TreePath};

/// Where a system keeps its settings, state and manuals. No build looks there in a prefix.
const IGNORED: [&str; 10] = [
    "etc",
    "var",
    "run",
    "tmp",
    "dev",
    "usr/doc",
    "usr/share/doc",
    "usr/share/man",
    "usr/share/info",
    "usr/lib/systemd",
];
const HINT: &str = "declare those that matter with `link`, or give an `apt` source `scripted-links = true`";
const MAX_SHOWN: usize = 20;
/// What a stand-in for a link points to, before its number.
const MARK: &str = "/skipped link ";

/// The links of one deb.
#[derive(Clone)]
pub struct SkippedLinks {
    pub deb: String,
    pub links: Vec<ScriptedLink>,
}

/// A source's files, before and after its rules.
pub struct Taken<'a> {
    pub loaded: &'a Loaded,
    pub payload: &'a Tree,
    pub reshaped: &'a Reshaped,
    /// The recipe's `relocate` roots, which stand for the prefix.
    pub relocated: &'a [String],
}

impl SkippedLinks {
    pub fn warning(&self, taken: &Taken) -> Option<Message> {
        let (mut marked, mut placed, mut missing) = (None, Vec::new(), BTreeMap::new());
        for (number, link) in self.links.iter().enumerate() {
            match self.place(link, taken) {
                Place::Needless => {}
                Place::Unknown => _ = missing.insert(number, link),
                Place::At(path) => {
                    let marked = marked.get_or_insert_with(|| taken.payload.clone());
                    placed.extend(marked.insert(path, Entry::Symlink(format!("{MARK}{number}"))).ok().map(|()| number));
                }
            }
        }
        // `subdir`, `include` and `exclude` decide whether the recipe would have taken a link.
        match marked.and_then(|marked| taken.loaded.select(&marked, Links::Rooted)) {
            None => missing.extend(placed.into_iter().map(|number| (number, &self.links[number]))),
            Some(selected) => missing.extend(selected.iter().filter_map(|(path, entry)| {
                let Entry::Symlink(target) = entry else { return None };
                let number: usize = target.strip_prefix(MARK)?.parse().ok()?;
                let is_lacking =
                    |link: &ScriptedLink| !taken.has(path.as_str()) || link.displaces(taken.payload).is_some();
                Some((number, self.links.get(number).filter(|link| is_lacking(link))?))
            })),
        }
        let mut lines = Vec::from_iter(missing.values().map(|it| format!("\n  {} -> {}", it.link, it.target)));
        if lines.len() > MAX_SHOWN {
            lines.splice(MAX_SHOWN.., [format!("\n  and {} more", missing.len() - MAX_SHOWN)]);
        }
        let (deb, links) = (&self.deb, count(missing.len(), "link"));
        let warning =
            message!("a source runs no script, so the postinst of {deb} did not make {links}:{}", lines.concat());
        (!missing.is_empty()).then(|| warning.hint(HINT))
    }

    fn place(&self, scripted: &ScriptedLink, taken: &Taken) -> Place {
        let ScriptedLink { link, target, enters_directory, .. } = scripted;
        let is_within = |path: &str, top: &str| crate::relocate::inside(path, top.trim_end_matches('/')).is_some();
        let is_ignored = |path: &str| IGNORED.iter().any(|top| is_within(path, &format!("/{top}")));
        // Such a link serves systems that keep /bin and /usr/bin apart.
        let joins_usr = link.trim_start_matches("/usr") == target.trim_start_matches("/usr");
        if is_ignored(link) || is_ignored(target) || joins_usr {
            return Place::Needless;
        }
        if let Some(path) = scripted.displaces(taken.payload) {
            return Place::At(path);
        }
        let below = taken.relocated.iter().filter_map(|root| crate::relocate::inside(link, root.trim_end_matches('/')));
        if let Some(rest) = below.min_by_key(|rest| rest.len()) {
            let is_there = rest.is_empty() || taken.has(rest) || taken.has(link);
            return if is_there { Place::Needless } else { Place::Unknown };
        }
        // It may lie behind another link of the script's, as /opt/sdk/bin does behind /opt/sdk.
        let behind = self.links.iter().filter(|other| other.target.starts_with('/')).find_map(|other| {
            let rest = crate::relocate::inside(link, &other.link).filter(|rest| !rest.is_empty())?;
            Some(format!("{}/{rest}", other.target))
                .filter(|_| taken.payload.get(other.link.trim_matches('/')).is_none())
        });
        let mut link = behind.unwrap_or_else(|| link.clone());
        if *enters_directory && taken.payload.get(link.trim_matches('/')) == Some(&Entry::Directory) {
            link = format!("{link}/{}", target.rsplit('/').next().unwrap_or(target));
        }
        let is_known = |(directory, _): &(&str, &str)| link.starts_with('/') && !directory.contains(['$', '`', '*']);
        let resolve =
            |(directory, name): (&str, &str)| taken.payload.resolve(directory, Links::Rooted)?.join(name).ok();
        match link.rsplit_once('/').filter(is_known).and_then(resolve) {
            Some(path) if taken.payload.get(&path).is_some() => Place::Needless,
            Some(path) => Place::At(path),
            None => Place::Unknown,
        }
    }
}

enum Place {
    Needless,
    /// The script's variables hide it.
    Unknown,
    /// In the deb's files.
    At(TreePath),
}

impl Taken<'_> {
    /// Whether the recipe has something at this path of its selection.
    fn has(&self, path: &str) -> bool {
        let Reshaped { tree, into, .. } = self.reshaped;
        into.join(path.trim_start_matches('/')).is_ok_and(|path| tree.get(path).is_some())
    }
}
