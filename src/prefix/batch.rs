//! `forge/env.cmd`: the environment of a Windows prefix that is composed on another system. Its
//! path on Windows is not known, so the file finds the prefix from its own.

use super::environment::{Dialect, print_environment};
use crate::assembly::Exports;
use crate::platform::{Os, Platform};
use crate::relocate::PREFIX;

const FIND_PREFIX: &str = "@for %%d in (\"%~dp0..\") do @set \"FORGE_PREFIX=%%~fd\"\r\n";

/// `None` for any other prefix, and for one that exports what a batch file cannot hold.
pub(super) fn movable_environment(exports: &Exports, platform: Platform) -> Option<String> {
    if platform.os != Os::Windows || Platform::HOST.os == Os::Windows {
        return None;
    }
    let mut exports = exports.clone();
    exports.env.remove("WINEPATH");
    exports.prepend.entry("PATH".to_owned()).or_default().extend(["bin", "lib"].map(|name| format!("{PREFIX}/{name}")));
    for paths in exports.prepend.values_mut().filter(|paths| !paths.is_empty()) {
        let parts = paths.join(";").split(PREFIX).map(|part| part.replace('/', r"\")).collect::<Vec<_>>();
        *paths = vec![parts.join(PREFIX)];
    }
    let settings = print_environment(&exports, Dialect::Cmd, |_| None).ok()?;
    Some(FIND_PREFIX.to_owned() + &settings.replace(PREFIX, "%FORGE_PREFIX%"))
}
