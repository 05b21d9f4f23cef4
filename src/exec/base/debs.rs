//! Installs debs in a root file system, by that root's own dpkg and the packages' own scripts.
//!
//! They run in the sandbox, over an overlay, so the machine needs neither root nor dpkg and only
//! what they changed is hashed. A new root starts as the plain files of its essential packages,
//! which is enough for dpkg to run and install them properly.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use globset::{Glob, GlobSet};

use super::installer::{self, Failure};
use crate::action::{Action, Deb};
use crate::archive::{self, ArchiveError};
use crate::parallel;
use crate::platform::{Arch, Platform};
use crate::report::{Reporter, Unit, count, errors};
use crate::sandbox::{Job, Mount, Network, Overlay, RootFs, Sandbox, SandboxError, User};
use crate::store::{Contents, Store, StoreError, StoredTree};
use crate::tree::{Entry, Mode, Tree, TreeError, TreePath};

/// Under the sandbox's own `/tmp`, so that the mount point is no change to the root.
const DEBS: &str = "/tmp/debs";

/// In a new root these go in one by one, before the rest: the scripts of others count on them.
const FIRST: [&str; 6] = ["base-passwd", "base-files", "dpkg", "libc6", "mawk", "debconf"];

/// What tells of the time, the machine or chance, and what is there only while dpkg runs. Each
/// stays as the root below has it.
const VARYING: [&str; 14] = [
    "etc/machine-id",
    "etc/ssh/ssh_host_*",
    "etc/ssl/*/ssl-cert-snakeoil.*",
    "run/*",
    "usr/sbin/policy-rc.d",
    "var/backups/*",
    "var/cache/debconf/*-old",
    "var/cache/fontconfig/*",
    "var/cache/ldconfig/*",
    "var/cache/man/*",
    "var/lib/dbus/machine-id",
    "var/lib/dpkg/*-old",
    "var/log/*",
    "var/tmp/*",
];

const ENVIRONMENT: [(&str, &str); 5] = [
    ("PATH", "/usr/sbin:/usr/bin:/sbin:/bin:/tmp/bin"),
    ("HOME", "/tmp"),
    ("LC_ALL", "C"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("DEBCONF_NONINTERACTIVE_SEEN", "true"),
];

const PREAMBLE: &str = r#"
rm -f /usr/sbin/policy-rc.d
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d
mkdir /tmp/bin
ln -s /usr/bin/mawk /tmp/bin/awk
run() { dpkg --force-unsafe-io --force-confdef --force-confold --abort-after=1 "$@"; }
# The whole set is consistent, but the steps on the way to it need not be.
step() { run --force-depends --force-breaks --force-conflicts "$@"; }
"#;

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum DebsError {
        #[error("dpkg could not install the base's packages {0}")]
        #[hint(
            "scripts run with no network and no user but root; leave out a package that needs more, \
             or take it from an image"
        )]
        Dpkg(Failure),
        #[error("the base is for {0}, and its packages' scripts cannot run on this machine")]
        #[hint("prepare it on a machine of that platform")]
        Foreign(Platform),
        #[error("the files of {package} do not fit in the root: {cause}")]
        #[hint("take the base from an image instead")]
        Layout { package: String, cause: TreeError },
        #[error("the debs that were fetched lack {0}")]
        #[hint("run `forge verify --repair`")]
        Absent(String),
        #[error(transparent)]
        Archive(#[from] ArchiveError),
        #[error(transparent)]
        Sandbox(#[from] SandboxError),
        #[error(transparent)]
        Store(#[from] StoreError),
    }
);

/// The action's base, or a new root, with `debs` configured in it.
pub fn install(store: &Store, reporter: &dyn Reporter, action: &Action, debs: &[Deb]) -> Result<StoredTree, DebsError> {
    let files = store.require(action.inputs.sources)?;
    let lower = match &action.inputs.base {
        Some(base) => store.require(base.tree)?,
        None => seed(store, action.declared.platform, debs, &files)?,
    };
    let changes = store.scratch()?;
    let overlay = Overlay::new(changes.path())?;
    let (root, archives) = (store.temporary_checkout(&lower)?, store.temporary_checkout(&files)?);
    let sandbox = Sandbox {
        root: RootFs::Changing { lower: root.path().to_owned(), overlay: overlay.clone() },
        mounts: vec![Mount::ReadOnly { from: archives.path().to_owned(), to: DEBS.into() }],
        user: User::Root,
        network: Network::None,
    };
    run_dpkg(reporter, debs, sandbox)?;
    let import = store.import()?;
    let root = without_varying(overlay.over(&lower, &import)?, &lower).map_err(StoreError::from)?;
    Ok(import.commit(root)?)
}

/// The files of round 0, under a merged `/usr`, and an empty package database.
fn seed(store: &Store, platform: Platform, debs: &[Deb], files: &Tree) -> Result<StoredTree, DebsError> {
    let import = store.import()?;
    let mut root = Tree::default();
    let mut add =
        |path: &str, entry| TreePath::new(path).and_then(|it| root.insert(it, entry)).map_err(StoreError::from);
    for name in ["bin", "sbin", "lib"].into_iter().chain((platform.arch == Arch::X86_64).then_some("lib64")) {
        add(&format!("usr/{name}"), Entry::Directory)?;
        add(name, Entry::Symlink(format!("usr/{name}")))?;
    }
    add("var/lib/dpkg/status", Entry::File(import.add_bytes(b"", Mode::Plain)?))?;
    let essential: Vec<_> = debs.iter().filter(|deb| deb.round == Some(0)).collect();
    let unpack = |deb: &&Deb| {
        let file = files.get(&deb.file).and_then(Entry::as_file).ok_or_else(|| DebsError::Absent(deb.file.clone()))?;
        Ok::<_, DebsError>(archive::unpack_file(&import, &store.path_of(file), &deb.file)?)
    };
    let cores = crate::parallel::cores();
    for (deb, unpacked) in essential.iter().zip(parallel::try_map(&essential, cores.min(8), unpack)?) {
        let misfit = |cause| DebsError::Layout { package: deb.name.clone(), cause };
        archive::install(&mut root, &unpacked.tree).map_err(misfit)?;
    }
    Ok(import.commit(root)?)
}

fn run_dpkg(reporter: &dyn Reporter, debs: &[Deb], sandbox: Sandbox) -> Result<(), DebsError> {
    // Each command is an argument of its own, because Linux bounds the length of one.
    let shell = ["-ec", "for command; do eval \"$command\"; done", "sh"].map(Into::into);
    let job = Job {
        program: "/bin/sh".into(),
        args: shell.into_iter().chain(script(debs).into_iter().map(Into::into)).collect(),
        env: installer::environment(ENVIRONMENT),
        directory: DEBS.into(),
        sandbox: Some(sandbox),
        readable: None,
    };
    let subject = count(debs.len(), "package");
    let progress = reporter.start("Installing", &subject, Unit::Steps);
    progress.set_total(2 * debs.len() as u64);
    let count = |line: &[u8]| {
        if line.starts_with(b"Unpacking ") || line.starts_with(b"Setting up ") {
            progress.advance(1);
        }
    };
    installer::run(&job, count)?.map_err(DebsError::Dpkg)
}

/// Shell commands, in order.
fn script(debs: &[Deb]) -> Vec<String> {
    let word = |deb: &Deb| format!(" './{}'", deb.file.replace('\'', r"'\''"));
    let is_first = |deb: &Deb| deb.round == Some(0) && FIRST.contains(&&*deb.name);
    let mut commands = vec![PREAMBLE.to_owned()];
    for name in FIRST {
        let deb = debs.iter().find(|deb| deb.name == name && is_first(deb));
        commands.extend(deb.map(|deb| format!("step --install{}", word(deb))));
    }
    let mut rounds: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for deb in debs.iter().filter(|deb| !is_first(deb)) {
        rounds.entry(deb.round).or_default().push(word(deb));
    }
    let mut rounds = rounds.into_values().peekable();
    while let Some(words) = rounds.next() {
        commands.extend(words.chunks(500).map(|words| format!("step --unpack{}", words.concat())));
        commands.extend(rounds.peek().map(|_| "step --configure --pending".to_owned()));
    }
    commands.push("run --configure --pending".to_owned());
    commands
}

/// Directories stay, because programs expect their own under `/var/log` and `/var/cache`.
fn without_varying(mut root: Tree, lower: &Tree) -> Result<Tree, TreeError> {
    let varying = GlobSet::new(VARYING.map(|it| Glob::new(it).expect("the patterns are constants")));
    let varying = varying.expect("the patterns are few");
    let changed = root.iter().filter(|(path, entry)| **entry != Entry::Directory && lower.get(path) != Some(entry));
    let paths: Vec<_> = changed.map(|(path, _)| path).filter(|path| varying.is_match(path.as_str())).cloned().collect();
    for path in paths {
        match lower.get(&path) {
            Some(entry) => root.insert(path, entry.clone())?,
            None => drop(root.remove(&path)),
        }
    }
    Ok(root)
}

#[test]
fn varying_files_stay_as_the_root_below_has_them() {
    use crate::tree::tests::tree;
    let lower = tree(&["var/log/dpkg.log = old", "usr/sbin/policy-rc.d = the image's"]);
    let after = tree(&["var/log/dpkg.log = new", "var/log/apt/x.log", "usr/sbin/policy-rc.d = ours", "etc/a"]);
    let expected = tree(&["var/log/dpkg.log = old", "var/log/apt/", "usr/sbin/policy-rc.d = the image's", "etc/a"]);
    assert_eq!(without_varying(after, &lower).unwrap(), expected);
}
