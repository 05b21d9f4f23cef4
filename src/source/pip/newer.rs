//! The wheels that the requirements would get now, and later versions of those that they name.

use std::collections::BTreeMap;

use rattler_conda_types::Version;

use super::client::Pip;
use super::name::{FileName, project_name, spelled_name};
use super::target::Target;
use super::{PipError, PipPin, check_requirements};
use crate::source::{Fetcher, Newer, Outlook, Pinned};

pub(super) fn outlook(fetcher: &Fetcher, pin: &PipPin) -> Result<Outlook, PipError> {
    check_requirements(&pin.requirements)?;
    let target = Target::new(&pin.python, pin.platform)?;
    let choose = |requirements: &[String], dependencies| {
        let (directory, _slot) = (fetcher.store.scratch()?, fetcher.net.slot());
        Pip { fetcher, target: &target, directory: directory.path(), facts: None }.choose(requirements, dependencies)
    };
    let files = choose(&pin.requirements, pin.dependencies)?;
    let (pinned, now) = (pin.versions(), versions(&files)?);
    let is_another_file = |name: &str| pin.packages.iter().any(|it| it.name == name && !files.contains(&it.file));
    let mut newer = Newer::moves_of(&pinned, &now, is_another_file);

    // As they are spelled, since pip 23.0 holds that against the metadata.
    let names = pin.requirements.iter().map(|requirement| spelled_name(requirement));
    let named = Vec::from_iter(names.filter(|name| pinned.contains_key(&project_name(name))).map(String::from));
    if !named.is_empty() {
        let order = |version: &String| version.parse::<Version>().ok();
        for (name, newest) in versions(&choose(&named, false)?)? {
            let is_beyond =
                |old: &&String| now.get(&name).into_iter().chain([*old]).all(|it| order(&newest) > order(it));
            newer.extend(pinned.get(&name).filter(is_beyond).map(|old| Newer::beyond(&name, old, &newest)));
        }
    }
    Ok(Outlook::Checked(newer))
}

fn versions(files: &[String]) -> Result<BTreeMap<String, String>, PipError> {
    files.iter().map(|file| FileName::of_wheel(file).map(|it| (it.project(), it.version.to_owned()))).collect()
}
