//! The mirror that this machine's apt is set up for.
//!
//! apt does the transfers, so its proxies, logins and methods apply. It runs with a state
//! directory of its own and without the machine's hooks: it needs no root and changes nothing.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::AptError;
use super::sources::{self, SourceEntry};
use crate::net::{NetError, public_url};
use crate::source::Fetcher;
use crate::store::{Scratch, StoreError};

const ALIASES: [&str; 5] = ["stable", "oldstable", "testing", "unstable", "sid"];

pub(super) struct MachineMirror {
    apt_get: PathBuf,
    helper: PathBuf,
    entry: SourceEntry,
}

impl MachineMirror {
    /// The mirror of the machine's own distribution that would serve `suite`.
    pub fn find(fetcher: &Fetcher<'_>, suite: &str, architecture: &str) -> Result<Self, AptError> {
        let program = |name| fetcher.env.which(name).ok_or_else(|| AptError::NoMirror("is not installed".to_owned()));
        let (apt_get, apt_config) = (program("apt-get")?, program("apt-config")?);
        let asked =
            "shell ROOT Dir/d LIST Dir::Etc::sourcelist/f PARTS Dir::Etc::sourceparts/d METHODS Dir::Bin::methods/d";
        let settings = variables(&run(fetcher, &apt_config, asked.split(' ').map(OsStr::new))?);
        let setting = |name: &str| PathBuf::from(settings.get(name).cloned().unwrap_or_default());

        let mut lists: Vec<_> =
            std::fs::read_dir(setting("PARTS")).into_iter().flatten().flatten().map(|it| it.path()).collect();
        lists.sort();
        // What this user cannot read, or apt cannot parse, is not the mirror.
        let read = |path: PathBuf| sources::parse(&path.to_string_lossy(), &std::fs::read(&path).ok()?).ok();
        let entries = std::iter::once(setting("LIST")).chain(lists).filter_map(read).flatten();

        let system = variables(&std::fs::read_to_string(setting("ROOT").join("etc/os-release")).unwrap_or_default());
        let codename = system.get("UBUNTU_CODENAME").or(system.get("VERSION_CODENAME"));
        let entry = choose(entries, codename.map_or(series(suite), String::as_str), suite, architecture);
        let entry = entry.ok_or_else(|| AptError::NoMirror("lists no mirror of its distribution".to_owned()))?;
        Ok(Self { apt_get, helper: setting("METHODS").with_file_name("apt-helper"), entry })
    }

    pub fn url(&self) -> &str {
        &self.entry.url
    }

    /// The suite's `InRelease` or `Release`, once `apt-get update` has accepted it with the machine's keys.
    pub fn release(&self, fetcher: &Fetcher<'_>, suite: &str) -> Result<Vec<u8>, AptError> {
        self.check_online(fetcher, self.url())?;
        let state = fetcher.store.scratch()?;
        let settings = self.prepare_state(state.path(), suite).map_err(StoreError::from)?;
        let path_option = |name: &str, path: &str| format!("-o{name}={}", state.path().join(path).display());
        let options = [
            path_option("Dir::Etc::sourcelist", "none.list"),
            path_option("Dir::Etc::sourceparts", "sources"),
            path_option("Dir::State::lists", "lists"),
            path_option("Dir::State::status", "none.list"),
            path_option("Dir::Cache", "cache"),
        ];
        let arguments = [OsStr::new("update"), OsStr::new("-qq"), OsStr::new("-c"), settings.as_os_str()];
        let output = run(fetcher, &self.apt_get, arguments.into_iter().chain(options.iter().map(OsStr::new)))?;
        let mut lists = fs_err::read_dir(state.path().join("lists")).map_err(StoreError::from)?.flatten();
        match lists.find(|file| file.file_name().as_encoded_bytes().ends_with(b"Release")) {
            Some(file) => Ok(fs_err::read(file.path()).map_err(StoreError::from)?),
            None => Err(AptError::Apt { command: "apt-get update".to_owned(), output }),
        }
    }

    /// Lays out a state directory whose one source has no index to fetch, and gives its settings file.
    fn prepare_state(&self, state: &Path, suite: &str) -> io::Result<PathBuf> {
        for directory in ["sources", "lists/partial", "cache"] {
            fs_err::create_dir_all(state.join(directory))?;
        }
        let suite: String = suite.split_whitespace().collect();
        let mut source = format!("Types: deb\nURIs: {}\nSuites: {suite}\nComponents: main\n", self.url());
        source += "Targets: Packages\nTargets-Remove: Packages\n";
        if self.entry.trusted {
            source += "Trusted: yes\n";
        }
        if self.entry.may_be_stale {
            source += "Check-Valid-Until: no\n";
        }
        if let Some(keys) = &self.entry.signed_by {
            let lines =
                keys.trim().lines().map(|line| if line.is_empty() { " .\n".to_owned() } else { format!(" {line}\n") });
            source += &format!("Signed-By:{}", lines.collect::<String>());
        }
        fs_err::write(state.join("sources/mirror.sources"), source)?;
        fs_err::write(state.join("none.list"), "")?;
        let settings = state.join("apt.conf");
        let hooks = ["Pre-Invoke", "Post-Invoke", "Post-Invoke-Success", "Post-Invoke-Stats"];
        let cleared = hooks.map(|hook| format!("#clear APT::Update::{hook};\n")).concat();
        let rest = "APT::Update::Error-Mode \"any\";\nDir::Cache::pkgcache \"\";\nDir::Cache::srcpkgcache \"\";\n";
        fs_err::write(&settings, cleared + rest)?;
        Ok(settings)
    }

    /// `None` if the mirror has no such file.
    pub fn download(&self, fetcher: &Fetcher<'_>, url: &str) -> Result<Option<Box<dyn Read + Send>>, AptError> {
        self.check_online(fetcher, url)?;
        let directory = fetcher.store.scratch()?;
        let path = directory.path().join("download");
        let arguments = [OsStr::new("-qq"), OsStr::new("download-file"), OsStr::new(url), path.as_os_str()];
        match run(fetcher, &self.helper, arguments) {
            Ok(_) => {
                let file = fs_err::File::open(path).map_err(StoreError::from)?;
                Ok(Some(Box::new(Downloaded { file, _directory: directory })))
            }
            Err(AptError::Apt { output, .. })
                if [" 404 ", " 410 ", "File not found"].iter().any(|it| output.contains(it)) =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    fn check_online(&self, fetcher: &Fetcher<'_>, url: &str) -> Result<(), NetError> {
        let needs_network = !url.starts_with("file:");
        if needs_network && fetcher.net.is_offline() { Err(NetError::Offline { url: public_url(url) }) } else { Ok(()) }
    }
}

struct Downloaded {
    file: fs_err::File,
    _directory: Scratch,
}

impl Read for Downloaded {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read(buffer)
    }
}

/// `trixie` for `trixie-backports`.
fn series(suite: &str) -> &str {
    suite.split(['-', '/']).next().unwrap_or(suite)
}

/// Vendors name their suites after the distribution's too, but sign them with keys of their own.
/// Ubuntu keeps some architectures on mirrors of their own.
pub(super) fn choose(
    entries: impl Iterator<Item = SourceEntry>,
    codename: &str,
    suite: &str,
    architecture: &str,
) -> Option<SourceEntry> {
    let is_security = |suite: &str| suite.ends_with("-security");
    entries
        .filter(|entry| series(&entry.suite) == codename || ALIASES.contains(&series(&entry.suite)))
        .filter(|entry| entry.components.iter().any(|component| component == "main"))
        .min_by_key(|entry| {
            let distribution_keys = ["debian-archive", "ubuntu-archive"];
            let is_vendors =
                entry.signed_by.as_ref().is_some_and(|it| !distribution_keys.iter().any(|name| it.contains(name)));
            let misfits = (series(&entry.suite) != codename, is_security(&entry.suite) != is_security(suite));
            let is_port = entry.url.contains("ports") && !entry.architectures.is_empty();
            (is_vendors, !entry.serves(architecture), misfits, !is_port)
        })
}

/// The `NAME='value'` lines of `apt-config shell` and of os-release.
fn variables(text: &str) -> HashMap<String, String> {
    let words = text.lines().flat_map(shlex::Shlex::new);
    words.filter_map(|word| word.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()))).collect()
}

/// The program's output, without the logins of the URLs in it.
fn run<'a>(
    fetcher: &Fetcher<'_>,
    program: &Path,
    arguments: impl IntoIterator<Item = &'a OsStr>,
) -> Result<String, AptError> {
    let command =
        duct::cmd(program, arguments).full_env(fetcher.env.iter().chain([(OsStr::new("LC_ALL"), OsStr::new("C"))]));
    let failed = |output| AptError::Apt { command: program.display().to_string(), output };
    let finished = crate::sandbox::start_tied(&command.stdin_null().stderr_to_stdout().stdout_capture().unchecked());
    let finished = finished.and_then(duct::Handle::into_output).map_err(|error| failed(error.to_string()))?;
    let output = String::from_utf8_lossy(&finished.stdout);
    // Run as root, apt remarks that its own user cannot write to the store.
    let lines = output.lines().filter(|line| !line.contains("unsandboxed as root"));
    let lines: Vec<_> = lines.map(|line| line.split(' ').map(public_url).collect::<Vec<_>>().join(" ")).collect();
    if finished.status.success() { Ok(lines.join("\n")) } else { Err(failed(lines.join("\n"))) }
}
