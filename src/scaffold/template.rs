//! Templates and globs that mean exactly some text.

/// A template that renders as `text`.
pub(super) fn literal(text: &str) -> String {
    text.replace('{', "{{ '{' }}")
}

/// A template that renders as `text` at this version, and follows the version from there.
pub(super) fn versioned(text: &str, version: Option<&str>) -> String {
    let spellings = version.map(spellings).unwrap_or_default();
    let (mut template, mut copied) = (String::new(), 0);
    for (at, _) in text.char_indices() {
        let is_here = |(spelling, _): &&(String, _)| at >= copied && stands_alone(text, at, spelling);
        if let Some((spelling, expression)) = spellings.iter().find(is_here) {
            template += &format!("{}{{{{ {expression} }}}}", literal(&text[copied..at]));
            copied = at + spelling.len();
        }
    }
    template + &literal(&text[copied..])
}

pub(super) fn mentions(text: &str, version: &str) -> bool {
    versioned(text, Some(version)) != literal(text)
}

/// The ways in which addresses write a version, each with the expression that gives it.
fn spellings(version: &str) -> Vec<(String, &'static str)> {
    let mut spellings = vec![(version.to_owned(), "version")];
    spellings.push((version.replace('+', "%2B"), "version | replace('+', '%2B')"));
    spellings.push((version.replace('+', "%2b"), "version | replace('+', '%2b')"));
    if version.matches('.').count() >= 2 {
        spellings.push((version.replace('.', "_"), "version | replace('.', '_')"));
    }
    spellings
}

/// Whether `version` is at this place, and is not part of a longer number.
fn stands_alone(text: &str, at: usize, version: &str) -> bool {
    let Some(after) = text[at..].strip_prefix(version) else { return false };
    let before = &text[..at];
    let is_digit = |c: char| c.is_ascii_digit();
    let follows_number = before.strip_suffix('.').unwrap_or(before).ends_with(is_digit) && !before.ends_with("%20");
    !follows_number && !after.strip_prefix('.').unwrap_or(after).starts_with(is_digit)
}

/// A glob that matches only `text`. Spaces at a glob's ends would be trimmed.
pub(super) fn glob(text: &str) -> String {
    let escape = |(at, c): (usize, char)| match c {
        '\\' => r"\\".to_owned(),
        '*' | '?' | '[' | ']' | '{' | '}' => format!("[{c}]"),
        _ if c.is_whitespace() && (at == 0 || at + c.len_utf8() == text.len()) => format!("{{{c}}}"),
        _ => c.to_string(),
    };
    text.char_indices().map(escape).collect()
}
