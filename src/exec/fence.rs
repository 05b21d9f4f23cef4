//! Keeping a job with no sandbox from what lies above its directory. Many tools look for their
//! settings, or for the top of a project, in every directory up to the root, and the store may be
//! inside a user's project or home.

use std::path::Path;

use super::setup::JobSetup;
use super::{ExecError, LocalExecutor};
use crate::action::Action;
use crate::report::message;

/// Files of which tools read only the nearest, with contents that change nothing.
const NEAREST: [(&[&str], &str, &str); 12] = [
    (&[".editorconfig"], ".editorconfig", "root = true\n"),
    (&[".clang-format", "_clang-format"], ".clang-format", "BasedOnStyle: LLVM\n"),
    (&[".clang-tidy"], ".clang-tidy", "InheritParentConfig: false\n"),
    (&["rustfmt.toml", ".rustfmt.toml"], "rustfmt.toml", ""),
    (&["clippy.toml", ".clippy.toml"], "clippy.toml", ""),
    (&["pyproject.toml"], "pyproject.toml", ""),
    (&["pyproject.toml", "ruff.toml", ".ruff.toml"], "ruff.toml", ""),
    (&["pyproject.toml", "uv.toml"], "uv.toml", ""),
    (&["pyproject.toml", "pytest.ini", "tox.ini", "setup.cfg", "conftest.py"], "pytest.ini", "[pytest]\n"),
    (&["package.json"], "package.json", "{}\n"),
    (&["Directory.Build.props"], "Directory.Build.props", "<Project/>\n"),
    (&["Directory.Build.targets"], "Directory.Build.targets", "<Project/>\n"),
];

/// What nothing hides, by the file that shows that a source uses the tool.
const IN_REACH: [(&str, &[&str]); 3] = [
    ("Cargo.toml", &[".cargo/config.toml", ".cargo/config", "rust-toolchain.toml", "rust-toolchain"]),
    ("package.json", &["node_modules"]),
    ("go.mod", &["go.work"]),
];

pub(super) fn set_up(
    local: &LocalExecutor,
    setup: &mut JobSetup,
    action: &Action,
    name: &str,
) -> Result<(), ExecError> {
    let real = crate::platform::real_path(&setup.directory)?;
    let above = |names: &[&str]| {
        let candidates = real.ancestors().skip(1).flat_map(|directory| names.iter().map(|name| directory.join(name)));
        candidates.into_iter().find(|path| path.exists())
    };
    for (_, file, contents) in NEAREST.into_iter().filter(|(names, ..)| above(names).is_some()) {
        fs_err::write(real.join(file), contents)?;
    }
    let mut set = |name: &str, path: &Path| setup.env.insert(name.to_owned(), path.to_string_lossy().into_owned());
    set("GIT_CEILING_DIRECTORIES", real.parent().unwrap_or(&real));
    if above(&["Cargo.toml"]).is_some() {
        // Cargo looks for a workspace no further than its home.
        set("CARGO_HOME", &real);
    }

    let sources = local.store.manifest(action.inputs.sources)?.unwrap_or_default();
    let used = IN_REACH.into_iter().filter(|(sign, _)| sources.files().any(|(path, _)| path.file_name() == *sign));
    for path in used.filter_map(|(_, names)| above(names)) {
        local.reporter.warn(
            &message!("`{name}` runs without a sandbox, and its tools will find {} above it", path.display())
                .hint("no key holds that; set FORGE_STORE to a directory that is not below it"),
        );
    }
    Ok(())
}
