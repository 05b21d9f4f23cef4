//! Warnings of the paths in a build's result that will not work from its prefix.

use std::collections::BTreeMap;

use crate::relocate::{PREFIX, Unusable};
use crate::report::{Message, count, message};
use crate::tree::TreePath;

const HINT: &str = "have the program find its files from its own path, or from a variable in [export]";

/// For a prefix with no padding, as on Windows, and the files that name it.
pub(super) fn of_unpadded(name: &str, tied: &[TreePath]) -> Option<Message> {
    let (first, files) = (tied.first()?, count(tied.len(), "file"));
    let text =
        message!("the build of `{name}` wrote its %PREFIX% into {files} that forge cannot patch, such as `{first}`");
    Some(text.hint(HINT))
}

/// One warning for each kind, which names the first file.
pub(super) fn warnings(name: &str, found: &[(&TreePath, Unusable)]) -> Vec<Message> {
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for (file, unusable) in found {
        let kind = match unusable {
            Unusable::Hidden(how) | Unusable::TooLong { of: how, .. } => how,
            Unusable::Gone(_) => "gone",
        };
        kinds.entry(kind).or_default().push((file, unusable));
    }
    let warning = |mut found: Vec<(&&TreePath, &Unusable)>| {
        found.dedup_by_key(|(file, _)| *file);
        let &(file, unusable) = found.first()?;
        let others =
            if found.len() > 1 { format!(" (as in {})", count(found.len() - 1, "other file")) } else { String::new() };
        let message = match unusable {
            Unusable::Hidden(how) => {
                message!("holds the build's $PREFIX {how}, where forge cannot patch it{others}").hint(HINT)
            }
            Unusable::TooLong { path, of } => message!(
                "has `$PREFIX{path}` compiled in{others}. forge pads the prefix with slashes to {} bytes, \
                 which is too long for {of}",
                PREFIX.len()
            )
            .hint("configure the build with a path outside $PREFIX, or give the program this path when it runs"),
            Unusable::Gone(path) => message!("names `{path}`, which existed only during the build{others}")
                .hint("install it in $PREFIX or take it from `needs`, and name it there"),
        };
        Some(message.after(format!("`{file}` of `{name}` ")))
    };
    kinds.into_values().filter_map(warning).collect()
}
