//! The caller's environment variables, as a value. Only the command line reads the real ones.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

#[derive(Clone, Default)]
pub struct Environment(BTreeMap<OsString, OsString>);

impl Environment {
    /// A variable that is set, not empty, and text.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.get_os(name)?.to_str()
    }

    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.get_os(name).map(PathBuf::from)
    }

    pub fn home(&self) -> Option<PathBuf> {
        self.path(if cfg!(windows) { "USERPROFILE" } else { "HOME" })
    }

    /// Finds a program on this environment's `PATH`.
    pub fn which(&self, program: &str) -> Option<PathBuf> {
        self.which_all(program).next()
    }

    /// Each program of this name on `PATH`, in order.
    pub fn which_all(&self, program: &str) -> impl Iterator<Item = PathBuf> {
        which::which_in_global(program, self.get_os("PATH")).into_iter().flatten()
    }

    /// Every variable, for a program that acts on the user's behalf, such as pip or git.
    pub fn iter(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        self.0.iter().map(|(name, value)| (name.as_os_str(), value.as_os_str()))
    }

    /// A variable that is set, to anything.
    pub fn exactly(&self, name: &str) -> Option<&OsStr> {
        if cfg!(windows) {
            Some(self.iter().find(|(other, _)| other.eq_ignore_ascii_case(name))?.1)
        } else {
            Some(self.0.get(OsStr::new(name))?)
        }
    }

    fn get_os(&self, name: &str) -> Option<&OsStr> {
        self.exactly(name).filter(|value| !value.is_empty())
    }
}

impl<N: Into<OsString>, V: Into<OsString>> FromIterator<(N, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(variables: I) -> Self {
        Self(variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}
