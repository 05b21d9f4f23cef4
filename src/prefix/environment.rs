//! A prefix's environment, as text for each kind of shell. Values stay text in all of them.

use super::PrefixError;
use crate::assembly::Exports;
use crate::exec::quote;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Sh,
    Fish,
    PowerShell,
    Cmd,
    /// The file that `$GITHUB_ENV` names.
    GitHub,
}

/// The shells extend a search path as it is when they read the text. GitHub's file cannot, so it
/// takes the values that `current` gives now.
pub fn print_environment(
    exports: &Exports,
    dialect: Dialect,
    current: impl Fn(&str) -> Option<String>,
) -> Result<String, PrefixError> {
    let mut text = String::new();
    if dialect == Dialect::GitHub {
        exports.variables(current)?.iter().for_each(|(name, value)| text += &github(name, value));
        return Ok(text);
    }
    let settings = exports.env.iter().map(|(name, value)| (name.as_str(), value.clone(), Change::Set));
    let paths = exports.search_paths()?.into_iter().map(|(name, first)| (name, first, Change::Prepend));
    let flags = exports.added_flags.iter().map(|(name, last)| (name.as_str(), last.clone(), Change::AddFlags));
    for (name, value, change) in settings.chain(paths).chain(flags) {
        text += &match dialect {
            Dialect::Fish => fish(name, &value, change),
            Dialect::PowerShell => powershell(name, &value, change),
            Dialect::Cmd => cmd(name, &value, change)?,
            _ => sh(name, &value, change),
        };
        text.push('\n');
    }
    if dialect == Dialect::Cmd {
        return Ok(if text.is_ascii() { text } else { in_utf8(&text) }.replace('\n', "\r\n"));
    }
    Ok(text)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Change {
    Set,
    Prepend,
    AddFlags,
}

fn sh(name: &str, value: &str, change: Change) -> String {
    let quoted = quote(value);
    match change {
        Change::Set => format!("export {name}={quoted}"),
        Change::Prepend => format!("export {name}={quoted}\"${{{name}:+:${name}}}\""),
        Change::AddFlags => format!("export {name}=\"${{{name}:+${name} }}\"{quoted}"),
    }
}

fn fish(name: &str, value: &str, change: Change) -> String {
    let quoted = format!("'{}'", value.replace('\\', r"\\").replace('\'', r"\'"));
    match change {
        Change::Set => format!("set -gx --unpath {name} {quoted}"),
        Change::Prepend => format!("set -gx --path {name} {quoted} (string match -v '' -- ${name}); or true"),
        Change::AddFlags => format!("set -gx {name} (string join -n -- ' ' ${name} {quoted}); or true"),
    }
}

fn powershell(name: &str, value: &str, change: Change) -> String {
    // PowerShell reads a program's output by the console's code page and line by line, so all but
    // printable ASCII goes as numbers.
    let spelled = |unit: u16| match u8::try_from(unit) {
        Ok(b'\'') => "''".to_owned(),
        Ok(byte @ b' '..=b'~') => char::from(byte).to_string(),
        _ => format!("' + [char]{unit:#x} + '"),
    };
    let quoted = format!("'{}'", value.encode_utf16().map(spelled).collect::<String>());
    match change {
        Change::Set => format!("$env:{name} = {quoted}"),
        Change::AddFlags => format!("$env:{name} = (\"$env:{name} \" + {quoted}).Trim()"),
        Change::Prepend => {
            format!("$env:{name} = {quoted} + $(if ($env:{name}) {{ [IO.Path]::PathSeparator + $env:{name} }})")
        }
    }
}

/// For a batch file.
fn cmd(name: &str, value: &str, change: Change) -> Result<String, PrefixError> {
    if let Some(character) = value.chars().find(|c| matches!(c, '"' | '\n' | '\r')) {
        return Err(PrefixError::Unprintable { name: name.to_owned(), dialect: "cmd", character });
    }
    let rest = if change == Change::Prepend { format!(";%{name}%") } else { String::new() };
    let before = if change == Change::AddFlags { format!("%{name}% ") } else { String::new() };
    Ok(format!("@set \"{name}={before}{}{rest}\"", value.replace('%', "%%")))
}

/// cmd reads each line of a batch file by the console's code page of that moment.
fn in_utf8(lines: &str) -> String {
    let save = r#"@for /f "tokens=2 delims=:." %%p in ('chcp') do @set FORGE_CODE_PAGE=%%p"#;
    format!("{save}\n@chcp 65001 >nul\n{lines}@chcp %FORGE_CODE_PAGE% >nul\n@set FORGE_CODE_PAGE=\n")
}

fn github(name: &str, value: &str) -> String {
    if !value.contains(['\n', '\r']) {
        return format!("{name}={value}\n");
    }
    // No text holds its own hash.
    let end = blake3::hash(value.as_bytes());
    format!("{name}<<{end}\n{value}\n{end}\n")
}
