//! Noticing a download that is for another platform than its prefix, as when a recipe has one
//! address for them all. A vendor may ship files for several, so one that serves is enough.

use super::{Members, PrefixError};
use crate::binary::Fit;
use crate::engine::Services;
use crate::plan::Step;
use crate::platform::Platform;
use crate::report::message;
use crate::store::Contents;

/// Where programs and libraries are looked for.
const DIRECTORIES: [&str; 3] = ["bin", "lib", "lib64"];

/// What a build makes has been checked by then.
pub(super) fn warn(services: &Services, members: &Members) -> Result<(), PrefixError> {
    let is_checked = |step: &Step| step.stage().is_none() && step.platform != Platform::HOST;
    'members: for (step, outcome) in members.iter().filter(|(step, _)| is_checked(step)) {
        let mut first = None;
        for (path, file) in outcome.tree.files().filter(|(path, _)| DIRECTORIES.contains(&path.parent_str())) {
            match Fit::read(services.store.open(file)?, step.platform)? {
                Fit::Serves => continue 'members,
                Fit::IsFor(found) => first = first.or(Some((path, found))),
                Fit::NoCode => {}
            }
        }
        if let Some((path, found)) = first {
            let (name, platform) = (step.name(), step.platform);
            services
                .reporter
                .warn(&message!("`{name}` has no program or library for {platform}; `{path}` is for {found}").hint(
                    format!("give it a source under [when.'platform == \"{platform}\"'], or list it in `tools`"),
                ));
        }
    }
    Ok(())
}
