//! Links from a build's result to libraries that only the build had.

use std::collections::BTreeMap;

use super::ExecError;
use crate::action::{Edge, Trees};
use crate::inspect::DllOrigin;
use crate::inspect::loader::{self, Supply};
use crate::recipe::Globs;
use crate::relocate::{self, Link, PREFIX, inside};
use crate::report::{Message, listed, message};
use crate::store::{Store, StoredTree};
use crate::tree::{Links, Tree, TreePath};

/// A recipe that is not in the result's prefix.
struct Absent<'a> {
    name: &'a str,
    edge: Edge,
    tree: StoredTree,
}

pub(super) struct Search<'a> {
    pub store: &'a Store,
    pub name: &'a str,
    /// The build's directory, as the build saw it.
    pub directory: &'a str,
    pub result: &'a Tree,
    /// The needs that stay.
    pub lasting: &'a Tree,
    pub from_host: &'a Globs,
}

impl Search<'_> {
    /// One warning for each recipe that the result links to, and one for the build's own files.
    pub fn warnings(&self, inputs: &Trees) -> Result<Vec<Message>, ExecError> {
        let build_only = inputs.needs.iter().filter(|need| inputs.build_only.contains(&need.name));
        let members = build_only.map(|it| (it, Edge::BuildNeed)).chain(inputs.tools.iter().map(|it| (it, Edge::Tool)));
        let mut absent = Vec::new();
        for (member, edge) in members {
            absent.push(Absent { name: &member.name, edge, tree: self.store.require(member.tree)? });
        }
        let mut links = relocate::exported_links(self.store, self.result)?;
        let load = if absent.is_empty() { Default::default() } else { loader::check(self.store, self.result)? };
        let unmet = load.needs().filter(|(_, need)| need.supply == Supply::Host { expected: false });
        // A bundle says what to do about MinGW's runtime.
        let unmet = unmet.filter(|(_, need)| DllOrigin::of(&need.name.to_ascii_lowercase()).is_none());
        links.extend(unmet.map(|(file, need)| (&file.path, Link::Library(format!(":{}", need.name)))));

        let mut lost = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (file, link) in &links {
            let mut owner = None;
            for (index, recipe) in absent.iter().enumerate() {
                if owner.is_none() && self.supplies(recipe, link)? && !self.is_kept(link)? {
                    owner = Some(index);
                }
            }
            let is_temporary = matches!(link, Link::File(path) if self.in_build(path, &["src", "build"]).is_some());
            if owner.is_some() || is_temporary {
                lost.entry(owner).or_default().entry(shown(link)).or_insert(file);
            }
        }
        let warning = |(owner, links): (Option<usize>, BTreeMap<String, &&TreePath>)| {
            let links = listed(links.iter().map(|(link, file)| format!("`{file}` names {link}")));
            let start = format!("the result of `{}` links to", self.name);
            match owner.map(|index| &absent[index]) {
                Some(Absent { name, edge, .. }) => {
                    let key = if *edge == Edge::Tool { "build.tools" } else { "build.needs" };
                    message!("{start} `{name}`, which comes from `{key}` and so is not in its prefix: {links}").hint(
                        format!("add `{name}` to `needs`; or, if the machine is to supply it, name it in `from-host`"),
                    )
                }
                None => message!("{start} files that existed only during its build: {links}")
                    .hint("install them in $PREFIX, and link to them there"),
            }
        };
        Ok(lost.into_iter().map(warning).collect())
    }

    fn in_build<'p>(&self, path: &'p str, names: &[&str]) -> Option<&'p str> {
        names.iter().find_map(|name| inside(inside(path, self.directory)?, name))
    }

    /// Whether the recipe has what is linked, and the machine is not meant to.
    fn supplies(&self, Absent { name, edge, tree }: &Absent, link: &Link) -> Result<bool, ExecError> {
        let place = match link {
            Link::File(path) if *edge == Edge::Tool => self.in_build(path, &["tools"]),
            Link::File(path) => inside(path, PREFIX),
            _ => None,
        };
        if let Some(place) = place {
            return Ok(tree.follow(place, Links::Contained).is_some());
        }
        // A compiler's own libraries lie deeper, and every machine has those of the runtime.
        let is_in_reach = |path: &&TreePath| *edge != Edge::Tool || path.names().count() == 2 || is_package_file(path);
        let files: Vec<_> = files_for(link, tree).filter(is_in_reach).collect();
        let is_the_machines = |path: &&TreePath| {
            loader::is_expected_from_host(&path.file_name().replace(".a", ".so"))
                || TreePath::new(path.file_name()).is_ok_and(|name| self.from_host.matches(&name))
        };
        Ok(match link {
            _ if !files.is_empty() => !files.iter().any(is_the_machines),
            // CMake's own modules define `ZLIB::ZLIB` and the like.
            Link::Target(target) if *edge != Edge::Tool && is_named_after(target, name) => true,
            Link::Target(target) => relocate::defines_target(self.store, tree, target)?,
            _ => false,
        })
    }

    fn is_kept(&self, link: &Link) -> Result<bool, ExecError> {
        for tree in [self.result, self.lasting] {
            let is_there = match link {
                Link::File(path) => inside(path, PREFIX).is_some_and(|it| tree.follow(it, Links::Contained).is_some()),
                Link::Target(target) if relocate::defines_target(self.store, tree, target)? => true,
                _ => files_for(link, tree).next().is_some(),
            };
            if is_there {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The files of `tree` that a link by name would be found as.
fn files_for<'t>(link: &Link, tree: &'t Tree) -> impl Iterator<Item = &'t TreePath> {
    let (names, versioned) = match link {
        Link::File(_) => (vec![], None),
        Link::Library(name) if name.starts_with(':') => (vec![name[1..].to_owned()], None),
        Link::Library(name) | Link::Target(name) => {
            let names = [".a", ".so", ".dll.a"].map(|ending| format!("lib{name}{ending}"));
            ([&names[..], &[format!("{name}.lib")]].concat(), Some(format!("lib{name}.so.")))
        }
        Link::Package(name) => (vec![format!("{name}Config.cmake"), format!("{name}-config.cmake")], None),
        Link::Module(name) => (vec![format!("{name}.pc")], None),
    };
    tree.iter().map(|(path, _)| path).filter(move |path| {
        names.iter().any(|name| name.eq_ignore_ascii_case(path.file_name()))
            || versioned.as_ref().is_some_and(|start| path.file_name().starts_with(start))
    })
}

fn is_package_file(path: &TreePath) -> bool {
    path.as_str().ends_with(".pc") || (path.as_str().ends_with(".cmake") && !path.parent_str().ends_with("/Modules"))
}

fn is_named_after(target: &str, recipe: &str) -> bool {
    let stem = recipe.strip_prefix("lib").unwrap_or(recipe);
    target.split_once("::").is_some_and(|(space, _)| [recipe, stem].iter().any(|it| it.eq_ignore_ascii_case(space)))
}

fn shown(link: &Link) -> String {
    match link {
        Link::File(path) => path.rsplit('/').next().unwrap_or(path).to_owned(),
        Link::Library(name) => name.strip_prefix(':').map_or_else(|| format!("-l{name}"), str::to_owned),
        Link::Target(name) => name.clone(),
        Link::Package(name) => format!("the package {name}"),
        Link::Module(name) => format!("{name}.pc"),
    }
}
