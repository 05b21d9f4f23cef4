//! Making `#!$PREFIX/bin/perl` work during a build. Linux reads 255 bytes of that line, and the
//! prefix alone is longer, so a small script reads the line in its place.

use super::setup::JobSetup;
use super::{ExecError, LocalExecutor};
use crate::action::Action;
use crate::platform::Platform;
use crate::sandbox::Mount;
use crate::store::make_writable;
use crate::tree::Mode;

const FILE: &str = "first-line.sh";
const STARTS: [&str; 4] = ["#!", "#! ", "#!/usr/bin/env ", "#! /usr/bin/env "];
/// How much of the prefix the kernel compares.
const COMPARED_BYTES: usize = 32;

/// The kernel gives it the script and its arguments.
const HANDLER: &str = r#"#!/bin/sh
read -r forge_program forge_argument <"$1"
[ "$forge_program" != '#!' ] || read -r forge_argument forge_program forge_argument <"$1"
exec "${forge_program#\#!}" ${forge_argument:+"$forge_argument"} "$@"
"#;

/// bash takes a script that the kernel refuses for one of its own, and reads `$BASH_ENV` first. A
/// script for bash is left to it, since the prefix's bash would come here again.
const BASH_ENV: &str = r#"if [[ -f $0 && -x $0 ]] && IFS= read -rn 4096 forge_line <"$0" &&
  [[ $forge_line =~ ^#!\ *("$forge_prefix"/[^[:space:]]+)[[:space:]]*(.*[^[:space:]])? && ${BASH_REMATCH[1]} != */bash ]]; then
  exec "${BASH_REMATCH[1]}" ${BASH_REMATCH[2]:+"${BASH_REMATCH[2]}"} "$0" "$@"
fi
unset forge_line forge_prefix
"#;

/// The programs of another platform's prefix do not run, and the machine's emulators stay as they are.
pub(super) fn set_up(local: &LocalExecutor, setup: &mut JobSetup, action: &Action) -> Result<(), ExecError> {
    if cfg!(windows) || action.declared.platform != Platform::HOST {
        return Ok(());
    }
    let (path, inside) = (setup.directory.join(FILE), format!("{}/{FILE}", setup.inside));
    if setup.sandbox.is_some() && local.namespaces.allow_handlers() {
        fs_err::write(&path, HANDLER)?;
        make_writable(&fs_err::File::open(&path)?, Mode::Executable)?;
        let starts = STARTS.map(|start| format!("{start}{}", &setup.prefix[..COMPARED_BYTES]));
        setup.mount(Mount::Handler { starts: starts.into(), program: inside });
    } else {
        fs_err::write(&path, format!("forge_prefix={}\n{BASH_ENV}", super::quote(&setup.prefix)))?;
        // bash expands the value as if it stood in double quotes.
        let escaped = inside.replace('\\', r"\\").replace('$', r"\$").replace('`', r"\`");
        setup.env.entry("BASH_ENV".to_owned()).or_insert(escaped);
    }
    Ok(())
}
