//! Which part each wanted file comes from.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::archive::{Member, MemberKind};
use crate::report::{Message, message};
use crate::tree::{Entry, File, Links, Tree, TreePath};

/// The files to take from each of `listings`, by its index. `taken` has their paths in `source`.
///
/// Any part with the right bytes would do. The one that is chosen has them at the most similar
/// path, and is the last such, since that is the copy which the source has. An empty file needs no part.
pub fn trace<'t>(
    listings: &[Vec<Member>],
    source: &Tree,
    taken: impl IntoIterator<Item = &'t (TreePath, File)>,
) -> Result<BTreeMap<usize, BTreeSet<File>>, Message> {
    let taken = Vec::from_iter(taken.into_iter().filter(|(_, file)| file.size > 0));
    let mut holders: HashMap<_, _> = taken.iter().map(|(_, file)| (file, Vec::new())).collect();
    let mut hard_links = HashMap::new();
    for (index, members) in listings.iter().enumerate() {
        for Member { path, kind } in members {
            match kind {
                MemberKind::Entry(Entry::File(file)) => {
                    holders.get_mut(file).into_iter().for_each(|holders| holders.push((index, locate(source, path))));
                }
                MemberKind::HardLink(target) => drop(hard_links.insert(locate(source, path), locate(source, target))),
                MemberKind::Entry(_) => {}
            }
        }
    }
    let mut orders = BTreeMap::<_, BTreeSet<_>>::new();
    for (path, file) in taken {
        let Some(holders) = holders.remove(file) else { continue };
        let likeness = |other: &TreePath| {
            let shared_names = path.names().rev().zip(other.names().rev()).take_while(|(a, b)| a == b).count();
            (path == other, hard_links.get(path) == Some(other), shared_names)
        };
        let best = holders.into_iter().max_by_key(|(index, other)| (likeness(other), *index));
        let (index, _) = best.ok_or_else(|| message!("`{path}` is in no layer or deb as it is here"))?;
        orders.entry(index).or_default().insert(*file);
    }
    Ok(orders)
}

/// Where a member came to lie, since a part may write through a symlink such as `lib`.
fn locate(source: &Tree, member: &TreePath) -> TreePath {
    source.locate(member, Links::Rooted).and_then(Result::ok).unwrap_or_else(|| member.clone())
}
