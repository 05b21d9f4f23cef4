//! Enough of the shell's language to see a script's commands. Nothing is run, and every branch counts.

use std::collections::{HashMap, HashSet};
use std::iter::Peekable;
use std::str::Chars;

/// Loops and variables can multiply a command without end.
const MAX_EXPANSIONS: usize = 256;
const MAX_WORD_BYTES: usize = 4096;

/// The words of each simple command, without quotes, redirections or here-documents. Variables and
/// substitutions stay as they are spelled, and a parenthesis is a command of its own.
pub(super) fn commands(script: &str) -> Vec<Vec<String>> {
    let script = script.replace("\r\n", "\n");
    let (mut rest, mut commands) = (script.chars().peekable(), Vec::new());
    let (mut words, mut document_ends) = (Vec::<String>::new(), Vec::new());
    while let Some(&next) = rest.peek() {
        match next {
            ' ' | '\t' => _ = rest.next(),
            '#' => while rest.next_if(|c| *c != '\n').is_some() {},
            '\n' | ';' | '&' | '|' | '(' | ')' => {
                rest.next();
                commands.extend(Some(std::mem::take(&mut words)).filter(|words| !words.is_empty()));
                commands.extend("()".contains(next).then(|| vec![next.to_string()]));
                if next == '\n' {
                    document_ends.drain(..).for_each(|end: String| skip_document(&mut rest, &end));
                }
            }
            '<' | '>' => {
                let operator = String::from_iter(std::iter::from_fn(|| rest.next_if(|c| "<>&-".contains(*c))));
                words.pop_if(|descriptor| descriptor == "1" || descriptor == "2");
                while rest.next_if_eq(&' ').is_some() {}
                let operand = word(&mut rest);
                document_ends.extend((operator == "<<" || operator == "<<-").then_some(operand));
            }
            _ => words.extend(Some(word(&mut rest)).filter(|word| !word.is_empty())),
        }
    }
    commands.extend(Some(words).filter(|words| !words.is_empty()));
    commands
}

fn skip_document(rest: &mut Peekable<Chars>, end: &str) {
    while rest.peek().is_some() && String::from_iter(rest.by_ref().take_while(|c| *c != '\n')).trim() != end {}
}

/// An array's items become one word, with spaces between them.
fn word(rest: &mut Peekable<Chars>) -> String {
    let (mut word, mut quote, mut in_array) = (String::new(), None, false);
    loop {
        let opens_array = quote.is_none() && word.ends_with('=') && rest.next_if_eq(&'(').is_some();
        in_array |= opens_array;
        let Some(next) = rest.next_if(|c| quote.is_some() || in_array || !" \t\n;&|()<>".contains(*c)) else { break };
        match (next, quote) {
            (_, Some(open)) if next == open => quote = None,
            (_, Some('\'')) => word.push(next),
            ('\\', _) => word.extend(rest.next().filter(|c| *c != '\n')),
            ('\'' | '"', None) => quote = Some(next),
            (')', None) => break,
            ('`', _) => word.extend("`".chars().chain(rest.by_ref().take_while(|c| *c != '`')).chain(['`'])),
            ('$', _) if matches!(rest.peek(), Some('(' | '{')) => {
                word.push('$');
                let mut depth = 0;
                for inner in rest.by_ref() {
                    word.push(inner);
                    depth += i32::from("({".contains(inner)) - i32::from(")}".contains(inner));
                    if depth == 0 {
                        break;
                    }
                }
            }
            _ => word.push(next),
        }
    }
    word
}

/// The values that each variable takes: one, or a loop's several.
pub(super) struct Variables {
    values: HashMap<String, Vec<String>>,
    /// Each assignment's variable, with the values that it replaced.
    history: Vec<(String, Option<Vec<String>>)>,
}

impl Variables {
    pub fn new() -> Self {
        Self { values: HashMap::from([("DPKG_ROOT".to_owned(), vec![String::new()])]), history: Vec::new() }
    }

    fn set(&mut self, name: &str, values: Vec<String>) {
        self.history.push((name.to_owned(), self.values.insert(name.to_owned(), values)));
    }

    pub fn assignments(&self) -> usize {
        self.history.len()
    }

    /// Takes back all but the first `kept` assignments.
    pub fn undo(&mut self, kept: usize) {
        for (name, before) in self.history.drain(kept..).rev() {
            match before {
                Some(values) => self.values.insert(name, values),
                None => self.values.remove(&name),
            };
        }
    }

    /// Makes unknown each variable that had other values after the first `sure` assignments.
    pub fn doubt(&mut self, sure: usize) {
        let mut seen = HashSet::new();
        let firsts = Vec::from_iter(self.history.drain(sure..).filter(|(name, _)| seen.insert(name.clone())));
        for (name, before) in firsts {
            if before.is_some() && before.as_ref() != self.values.get(&name) {
                self.values.insert(name.clone(), vec![format!("${name}")]);
            }
            self.history.push((name, before));
        }
    }

    /// Whether `word` is an assignment.
    pub fn assign(&mut self, word: &str) -> bool {
        let is_name = |name: &str| !name.is_empty() && name_at(name) == name;
        let Some((name, value)) = word.split_once('=').filter(|(name, _)| is_name(name)) else { return false };
        self.set(name, self.expand(&[value.to_owned()]).concat());
        true
    }

    pub fn begin_loop(&mut self, name: &str, items: &[String]) {
        let items = self.expand(items).concat();
        let items = items.iter().flat_map(|item| item.split_whitespace()).take(MAX_EXPANSIONS);
        self.set(name, items.map(str::to_owned).collect());
    }

    /// The command, once for each choice among the values of its variables.
    pub fn expand(&self, words: &[String]) -> Vec<Vec<String>> {
        let mut names = Vec::from_iter(words.iter().flat_map(|word| word.split('$').skip(1)).map(referred));
        names.sort_unstable();
        names.dedup();
        let mut choices = vec![HashMap::new()];
        for (name, values) in names.into_iter().filter_map(|name| self.values.get_key_value(name)) {
            let extended = choices.iter().flat_map(|choice: &HashMap<&str, &str>| {
                values.iter().map(|value| choice.clone().into_iter().chain([(&**name, &**value)]).collect())
            });
            choices = extended.take(MAX_EXPANSIONS).collect();
        }
        choices.iter().map(|choice| words.iter().map(|word| substitute(word, choice)).collect()).collect()
    }
}

fn name_at(text: &str) -> &str {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap_or_default()
}

/// The variable that the text after a `$` names.
fn referred(text: &str) -> &str {
    name_at(text.strip_prefix('{').unwrap_or(text))
}

fn substitute(word: &str, values: &HashMap<&str, &str>) -> String {
    let mut parts = word.split('$');
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let name = referred(part);
        let (modifier, rest) = match part.strip_prefix('{').and_then(|inner| inner.split_once('}')) {
            Some((inner, rest)) => (&inner[name.len()..], rest),
            None if part.starts_with('{') => ("?", ""),
            None => ("", &part[name.len()..]),
        };
        let default = modifier.strip_prefix(":-").or(modifier.strip_prefix(":="));
        let value = values.get(name).copied().filter(|_| default.is_some() || ["", "[@]", "[*]"].contains(&modifier));
        match value.or(default.filter(|_| !name.starts_with(|c: char| c.is_ascii_digit()))) {
            Some(value) if text.len() + value.len() <= MAX_WORD_BYTES => text.extend([value, rest]),
            _ => text.extend(["$", part]),
        }
    }
    text
}
