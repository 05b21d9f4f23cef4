//! What a user should hear about a prefix that was just composed. None of it is an error.

use std::collections::BTreeSet;

use super::{Members, Prefix, PrefixError};
use crate::assembly::merge_members;
use crate::engine::{Report, Services};
use crate::inspect::{HostLibraries, loader};
use crate::plan::{PinnedSource, Plan};
use crate::platform::Platform;
use crate::relocate;
use crate::report::{Message, message};
use crate::store::Store;
use crate::tree::{Tree, TreePath};

/// How many findings of one kind are listed; `forge inspect` has them all.
const LISTED: usize = 6;

pub(super) struct Findings {
    load: loader::LoadReport,
    dangling: Vec<relocate::Finding>,
}

impl Findings {
    pub fn of(store: &Store, merged: &Tree, members: &Members) -> Result<Self, PrefixError> {
        let (load, dangling) = rayon::join(
            || loader::check_outside(store, merged, &sysroots(members)),
            || relocate::dangling(store, merged),
        );
        Ok(Self { load: load?, dangling: dangling? })
    }

    /// Tells the user, and gives what keeps this machine from loading the prefix.
    pub fn report(&self, services: &Services, plan: &Plan, members: &Members) -> Option<Message> {
        let (name, reporter) = (plan.root.name(), &services.reporter);
        for (step, _) in members.iter().filter(|(step, _)| step.recipe.document.text().trim().is_empty()) {
            let path = step.recipe.document.path().display();
            reporter.warn(
                &message!("{path} is empty, so it brings nothing").hint("give it a [[source]], `needs` or a [build]"),
            );
        }
        let warn = |findings: Vec<String>, what: &str, hint: &str| {
            if !findings.is_empty() {
                reporter.warn(&message!("the prefix of `{name}` {what}:{}", first_few(&findings)).hint(hint));
            }
        };
        warn(
            self.dangling.iter().map(|finding| relocate::abbreviate(&finding.to_string(), relocate::PREFIX)).collect(),
            "names paths that it does not have",
            "a recipe's `move`, `link`, `substitute` or `relocate` mends this",
        );
        warn(
            self.load.problems(),
            "has libraries that will not load as they should",
            "`move` or `link` them into lib/",
        );

        let note = |kind: &str, needs: Vec<&str>| {
            if !needs.is_empty() {
                reporter
                    .status("Note", &format!("parts of {name} need these {kind} from the host: {}", needs.join(", ")));
            }
        };
        let packages = members.iter().flat_map(|(step, _)| &step.sources).flat_map(PinnedSource::system_needs);
        note("libraries", Vec::from_iter(self.load.unexpected_from_host().into_keys()));
        note("packages", Vec::from_iter(BTreeSet::from_iter(packages.map(String::as_str))));
        obstacle(services, plan, members, &self.load)
    }
}

/// The directories that the compilers among `members` declare as their sysroots.
pub fn sysroots(members: &Members) -> Vec<TreePath> {
    let declared = members.iter().filter_map(|(step, _)| Some(&*step.recipe.export.compiler.as_ref()?.sysroot));
    declared.filter_map(|path| TreePath::new(relocate::inside(path, relocate::PREFIX).unwrap_or(path)).ok()).collect()
}

pub(super) fn first_few(findings: &[String]) -> String {
    let more = (findings.len() > LISTED).then(|| format!("and {} more", findings.len() - LISTED));
    findings.iter().take(LISTED).chain(&more).map(|line| format!("\n  {line}")).collect()
}

/// Says in one line why this machine cannot load what was built, if it cannot.
pub fn warn_if_unloadable(
    services: &Services,
    plan: &Plan,
    report: &Report,
    prefix: &Prefix,
) -> Result<(), PrefixError> {
    if prefix.composition.loadable {
        return Ok(());
    }
    let mut found = prefix.obstacle.clone();
    if found.is_none() {
        // The machine may have gained the library since.
        let members = report.members([&plan.root])?;
        let merged = merge_members(&services.store, &report.prefix([&plan.root])?)?;
        let load = loader::check_outside(&*services.store, &merged, &sysroots(&members))?;
        found = obstacle(services, plan, &members, &load);
    }
    found.inspect(|obstacle| services.reporter.warn(obstacle));
    Ok(())
}

/// Looks at what builds made and at the recipe's own programs and libraries. A vendor's plug-ins,
/// which serve hardware that most machines lack, are left out.
fn obstacle(services: &Services, plan: &Plan, members: &Members, load: &loader::LoadReport) -> Option<Message> {
    if plan.root.platform != Platform::HOST {
        return None;
    }
    let is_plug_in = |path: &TreePath| ["plugin", "providers"].iter().any(|word| path.file_name().contains(word));
    let is_made = |path: &TreePath| {
        let mut owners = members.iter().filter(|(_, outcome)| outcome.tree.get(path).is_some());
        owners.any(|(step, _)| step.stage().is_some() || (step.key == plan.root.key && !is_plug_in(path)))
    };
    let library_path = services.host.env().get("LD_LIBRARY_PATH").into_iter().flat_map(std::env::split_paths);
    HostLibraries::this_machine(library_path.collect()).cannot_load(load, is_made).map(Message::from)
}
