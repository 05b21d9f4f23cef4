//! From the paths that a build sees to those that its user can open.

use crate::exec::setup::JobSetup;
use crate::platform::with_slashes;
use crate::source::Replacement;

/// What stands around a path in a compiler's message or arguments.
const AROUND: [char; 12] = [' ', '\t', '\n', '\r', '=', ',', ';', ':', '\'', '"', '(', ')'];

/// A line of the build's output, with the checkout's paths for the files that it has.
pub(in crate::exec) fn in_checkout(line: &str, setup: &JobSetup, checkout: &Replacement) -> String {
    replace(line, &format!("{}/src", setup.inside), &|rest| place_in(checkout, rest))
}

/// Where the checkout has the file that `rest` begins with, which follows `$SRC` in some text.
pub(super) fn place_in(checkout: &Replacement, rest: &str) -> Option<String> {
    let within = match checkout.into.as_str() {
        "" => rest,
        into => rest.strip_prefix('/')?.strip_prefix(into).filter(|within| ends_name(within))?,
    };
    let top = with_slashes(&checkout.copy.directory.join(checkout.subdir.as_str()).to_string_lossy());
    let top = top.trim_end_matches('/');
    // A name may have spaces in it.
    let ends = [within.find(AROUND), within.find([':', '\n']), Some(within.len())];
    let exists = |end: usize| std::fs::exists(format!("{top}{}", &within[..end])).unwrap_or(false);
    ends.into_iter().flatten().any(exists).then(|| format!("{top}{within}"))
}

/// Gives `change` what follows each mention of the directory `old`, up to the next, and takes its answer for both.
pub(super) fn replace(text: &str, old: &str, change: &dyn Fn(&str) -> Option<String>) -> String {
    let mut parts = text.split(old);
    let mut changed = parts.next().unwrap_or_default().to_owned();
    for rest in parts {
        let begins_path = !changed.rsplit(AROUND).next().unwrap_or_default().contains('/');
        let new = (begins_path && ends_name(rest)).then(|| change(rest)).flatten();
        changed += &new.unwrap_or_else(|| format!("{old}{rest}"));
    }
    changed
}

fn ends_name(rest: &str) -> bool {
    rest.is_empty() || rest.starts_with(['/', '\\']) || rest.starts_with(AROUND)
}
