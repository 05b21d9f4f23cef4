//! One difference, in words.

use std::fmt;

use super::fields::{BASE, PASSED_FILES, PROFILE, UNKEYED, USES, source_rule};
use crate::recipe::RELEASE;
use crate::relocate::PREFIX;

/// Longer values are not shown on a line.
const SHOWN_WIDTH: usize = 100;
const SHOWN_DIGITS: usize = 12;

/// One field that differs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    /// Whose field it is.
    pub recipe: String,
    pub field: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

impl Cause {
    pub(super) fn new(recipe: &str, field: &str, old: Option<&str>, new: Option<&str>) -> Self {
        let shown = |value: &str| value.replace(PREFIX, "$PREFIX");
        let [old, new] = [old, new].map(|value| value.or((field == PROFILE).then_some(RELEASE)));
        let field = field.strip_prefix(USES).unwrap_or(field).to_owned();
        Self { recipe: recipe.to_owned(), field, old: old.map(shown), new: new.map(shown) }
    }

    /// Whether it is one cause however many recipes have it: an option is shared by name, and all
    /// builds on this machine have its compilers and variables.
    pub(super) fn is_shared(&self) -> bool {
        ["option.", PROFILE, "host.", "pass-env.", "builder"].iter().any(|start| self.field.starts_with(start))
    }

    /// What kind of thing changed, in a word or two.
    fn subject(&self) -> String {
        if let Some((number, rule)) = source_rule(&self.field) {
            let whole = self.field.splitn(3, '.').last().unwrap_or(rule);
            return match (rule, whole.split_once(['.', ' ']).map(|(_, name)| name)) {
                ("origin", _) => format!("source {number}"),
                ("files", _) => format!("the files of source {number}"),
                ("patches", _) => format!("the order of the patches of source {number}"),
                ("pin", None) => format!("the pin of source {number}"),
                ("pin", Some(package)) => format!("the pin of `{package}`"),
                ("patch", Some(name)) => format!("the patch `{name}`"),
                _ => format!("`{whole}` of source {number}"),
            };
        }
        match self.field.split_once('.').unwrap_or((&self.field, "")) {
            ("option", name) => format!("`{name}`"),
            (PROFILE, "") => "the profile".to_owned(),
            (PROFILE, key) => format!("the profile's `{key}`"),
            (BASE, "") => "the base".to_owned(),
            ("pin", "") => "the image's pin".to_owned(),
            ("pin", package) => format!("the pin of `{package}`"),
            ("host", "ldd") => "the host's C library".to_owned(),
            ("host", "ld") => "the host's linker".to_owned(),
            ("host", "id") => "FORGE_HOST_ID".to_owned(),
            ("host", program) => format!("the host compiler `{program}`"),
            ("pass-env", name) => match name.strip_suffix(PASSED_FILES) {
                Some(name) => format!("what the variable `{name}` names"),
                None => format!("the variable `{name}`"),
            },
            ("builder", "") => "the lockfile's `builder`".to_owned(),
            (part @ ("need" | "build-need" | "tool" | "base"), name) => format!("the {part} `{name}`"),
            ("from", name) => format!("the source `{name}`"),
            _ => format!("`{}`", self.field),
        }
    }

    /// The two values in a form that fits on a line and tells them apart, if there is one.
    fn values(&self, old: &str, new: &str) -> Option<[String; 2]> {
        let quoted = |value: &str| if value.is_empty() { "\"\"".to_owned() } else { value.to_owned() };
        if self.field.starts_with("option.") {
            return Some([old, new].map(quoted));
        }
        if ["script", "cmake.before", "cmake.after"].contains(&self.field.as_str()) {
            return None;
        }
        let fits = |value: &String| !value.is_empty() && value.len() <= SHOWN_WIDTH && !value.contains('\n');
        // A commit or a published hash can be looked up; forge's own hashes say nothing.
        let rule = source_rule(&self.field).map_or(self.field.split('.').next(), |(_, rule)| Some(rule));
        let digits: &[_] = if matches!(rule, Some("pin" | "origin" | "prefetch")) { &[0, SHOWN_DIGITS] } else { &[0] };
        let forms = digits.iter().map(|digits| [old, new].map(|value| with_hashes_cut(&quoted(value), *digits)));
        forms.into_iter().find(|[old, new]| old != new && fits(old) && fits(new))
    }
}

/// With no digits, a hash is left out.
fn with_hashes_cut(value: &str, digits: usize) -> String {
    let words = value.split(' ').filter_map(|word| {
        let hex = word.trim_matches(['(', ')']).rsplit(':').next().unwrap_or_default();
        let is_hash = hex.len() >= 16 && hex.bytes().all(|byte| byte.is_ascii_hexdigit());
        if is_hash { (digits > 0).then(|| &hex[..digits]) } else { Some(word) }
    });
    words.collect::<Vec<_>>().join(" ")
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = self.subject();
        match (&self.old, &self.new) {
            _ if self.field == UNKEYED => f.write_str("passed files changed while it was last made"),
            (None, _) => write!(f, "{subject} was added"),
            (_, None) => write!(f, "{subject} was removed"),
            (Some(old), Some(new)) => match self.values(old, new) {
                Some([old, new]) => write!(f, "{subject}: {old} to {new}"),
                None => write!(f, "{subject} changed"),
            },
        }
    }
}
