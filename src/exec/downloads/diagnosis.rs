//! Finding, in the log of a job that failed, the download that it could not make.

use std::io::{BufRead, BufReader};
use std::path::Path;

use super::is_offline;
use super::notes::{Dependency, Notes, source_table};
use crate::exec::setup::JobSetup;
use crate::net::public_url;

/// What CMake, git, curl, wget, Python and Meson print when they reach no server.
const UNREACHABLE: [&str; 9] = [
    "Each download failed",
    "Failed to clone repository",
    "fatal: unable to access '",
    "Could not resolve host",
    "Couldn't resolve host",
    "unable to resolve host",
    "Temporary failure in name resolution",
    "Network is unreachable",
    "Trying after a delay...",
];

/// A hint that names the download and says how to pin it, if the job tried one with no network.
pub(in crate::exec) fn diagnosis(setup: &JobSetup, log: &Path) -> Option<String> {
    let log = fs_err::File::open(log).ok().filter(|_| is_offline(setup))?;
    let (wanted, mut signs) = (Notes::read(setup).wanted, Signs::default());
    for line in BufReader::new(log).split(b'\n').map_while(Result::ok) {
        signs.read(String::from_utf8_lossy(&line).trim(), &wanted);
    }
    let named = signs.named.filter(|_| signs.is_unreachable);
    let (name, address, source) = match (signs.failed.or(named), signs.wrap.filter(|_| signs.is_unreachable)) {
        (Some(dependency), _) => (dependency.name.clone(), dependency.public(), dependency.source()),
        (None, Some(wrap)) => wrap.described(),
        (None, None) => {
            let general = "it tried to download something, and a build has no network; add that as a [[source]]";
            return signs.is_unreachable.then(|| general.to_owned());
        }
    };
    Some(format!(
        "it tried to download `{name}` from {address}, and a build has no network; pin it in the recipe:\n{source}"
    ))
}

#[derive(Default)]
struct Signs<'a> {
    is_unreachable: bool,
    /// The first dependency whose download is said to have failed.
    failed: Option<&'a Dependency>,
    /// The last one whose address is in the log.
    named: Option<&'a Dependency>,
    is_meson: bool,
    /// The directory that git last cloned into.
    clone: Option<String>,
    wrap: Option<Wrap>,
}

impl<'a> Signs<'a> {
    fn read(&mut self, line: &str, wanted: &'a [Dependency]) {
        self.is_unreachable |= UNREACHABLE.iter().any(|sign| line.contains(sign));
        self.failed = self.failed.or_else(|| wanted.iter().find(|it| says_failed(line, &it.name)));
        self.named = wanted.iter().find(|it| line.contains(&format!("'{}'", it.address))).or(self.named);

        self.is_meson |= line == "The Meson build system";
        if let Some(directory) = quoted_after(line, "Cloning into '") {
            self.clone = Some(directory.to_owned());
        }
        if self.is_meson {
            self.wrap = Wrap::in_line(line, self.clone.as_deref()).or(self.wrap.take());
        }
    }
}

/// In the words of Ninja, Make or CMake.
fn says_failed(line: &str, name: &str) -> bool {
    let is_step = |step| line.contains(&format!("/{name}{step}")) && !line.contains("-download-");
    let is_failure = line.starts_with("FAILED: ") || line.contains(": *** [");
    let lacks_cpm = || line.starts_with("Unknown CMake command \"CPM") || line.starts_with("file DOWNLOAD");
    (is_failure && ["-download", "-populate-download"].into_iter().any(is_step))
        || line.ends_with(&format!("could not find git for clone of {name}"))
        || line.ends_with(&format!("could not find git for clone of {name}-populate"))
        || (name == "CPM.cmake" && lacks_cpm())
}

fn quoted_after<'a>(line: &'a str, start: &str) -> Option<&'a str> {
    Some(line.split_once(start)?.1.split_once('\'')?.0)
}

/// A subproject that Meson downloads.
enum Wrap {
    File { name: String, address: String },
    Git { directory: String, address: String },
}

impl Wrap {
    fn in_line(line: &str, clone: Option<&str>) -> Option<Self> {
        if let Some(address) = quoted_after(line, "fatal: unable to access '") {
            let address = public_url(address.trim_end_matches('/'));
            let directory = clone.or(address.trim_end_matches(".git").rsplit('/').next())?.to_owned();
            return Some(Self::Git { directory, address });
        }
        // Inside a subproject, its name and a bar begin each line.
        match line.split_once("Downloading ")?.1.split(' ').collect::<Vec<_>>()[..] {
            [name, "source" | "patch", "from", address] => {
                Some(Self::File { name: name.to_owned(), address: public_url(address) })
            }
            _ => None,
        }
    }

    /// Its name, its address and what to write.
    fn described(self) -> (String, String, String) {
        match self {
            Self::File { name, address } => {
                let keys = [
                    ("url", (&*address).into()),
                    ("unpack", false.into()),
                    ("into", "subprojects/packagecache".into()),
                ];
                let rest = format!("if {name}.wrap gives the file another name, rename it with `move`");
                (name, address, format!("{}\n{rest}", source_table(&keys)))
            }
            Self::Git { directory, address } => {
                let keys = [("git", (&*address).into()), ("into", format!("subprojects/{directory}").into())];
                (directory, address, format!("{}\nwith the `revision` of its wrap file as `rev`", source_table(&keys)))
            }
        }
    }
}
