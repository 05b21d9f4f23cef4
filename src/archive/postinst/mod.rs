//! The links that a deb leaves to its `postinst`, found by reading the script, never by running it.

mod link;
mod shell;
mod state;

use std::collections::HashSet;

use crate::store::{Contents, StoreError};
use crate::tree::{Links, Tree};
pub use link::{Alternative, ScriptedLink};
use state::State;

pub const POSTINST: &str = "postinst";
const MAX_SCRIPT_BYTES: u64 = 4 << 20;
const MAX_LINKS: usize = 10_000;

/// What `ln`, `cp -s` and `update-alternatives` would make, given a deb's control files.
pub fn scripted_links(contents: &dyn Contents, control: &Tree) -> Result<Vec<ScriptedLink>, StoreError> {
    match control.follow_file(POSTINST, Links::Contained).filter(|file| file.size <= MAX_SCRIPT_BYTES) {
        Some(file) => Ok(in_script(&String::from_utf8_lossy(&contents.read(file)?))),
        None => Ok(vec![]),
    }
}

fn in_script(script: &str) -> Vec<ScriptedLink> {
    let (mut state, mut found, mut set) = (State::new(), Vec::new(), HashSet::new());
    for words in shell::commands(script) {
        let start = words.iter().position(|word| !state.lead(word));
        // `find` and `xargs` run a command that their own words end in.
        let is_runner = |start: &usize| ["find", "xargs"].contains(&program(&words[*start]));
        let inner = start.filter(is_runner).and_then(|_| words.iter().position(|word| program(word) == "ln"));
        let Some((first, arguments)) = inner.or(start).and_then(|start| words[start..].split_first()) else { continue };
        if let ("for", [name, _in, items @ ..]) = (&**first, arguments) {
            state.variables.begin_loop(name, items);
            continue;
        }
        let name = state.variables.expand(std::slice::from_ref(first)).concat().pop().unwrap_or_default();
        let arguments = || state.variables.expand(arguments).into_iter();
        let links = match program(name.split(' ').next().unwrap_or_default()) {
            "ln" => arguments().flat_map(|words| of_ln_in(&state, &words)).collect(),
            "cp" => {
                arguments().filter(|words| has_flag(words, 's', "--symbolic-link")).flat_map(|it| of_ln(&it)).collect()
            }
            "update-alternatives" | "alternatives" => {
                set.extend(arguments().filter_map(|words| set_in(&words)));
                arguments().flat_map(|words| of_alternatives(&words)).collect()
            }
            command @ ("cd" | "pushd" | "popd") => {
                // In a loop it has several operands, so the directory is unknown.
                let operand = <[_; 1]>::try_from(Vec::from_iter(arguments())).ok().and_then(|[mut words]| words.pop());
                state.change_directory(command, operand.as_deref());
                continue;
            }
            _ => Vec::new(),
        };
        let links = links.into_iter().take(MAX_LINKS - found.len());
        found.extend(links.map(|it| ScriptedLink { link: state.path(&it.link), ..it }));
    }
    for offer in found.iter_mut().filter_map(|link| link.alternative.as_mut()) {
        if set.contains(&(offer.name.clone(), offer.choice.clone())) {
            offer.priority = Some(i64::MAX);
        }
    }
    let mut seen = HashSet::new();
    found.retain(|link| seen.insert(link.clone()));
    found
}

fn program(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

fn has_flag(words: &[String], short: char, long: &str) -> bool {
    words.iter().any(|word| word == long || (word.starts_with('-') && !word.starts_with("--") && word.contains(short)))
}

/// Only a plain symlink's target starts at the link. Otherwise it starts where the script is.
fn of_ln_in(state: &State, words: &[String]) -> Vec<ScriptedLink> {
    let is_plain = has_flag(words, 's', "--symbolic") && !has_flag(words, 'r', "--relative");
    let start_here = |link: ScriptedLink| {
        let target = state.path(&link.target);
        ScriptedLink {
            target: if target.starts_with(['/', '$', '`']) { target } else { format!("$PWD/{target}") },
            ..link
        }
    };
    of_ln(words).into_iter().map(|link| if is_plain { link } else { start_here(link) }).collect()
}

fn of_ln(words: &[String]) -> Vec<ScriptedLink> {
    let is_operand = |word: &&String| !word.starts_with('-') && *word != ";";
    let mut operands = Vec::from_iter(words.iter().filter(is_operand).map(String::as_str));
    let named = words.iter().find_map(|word| word.strip_prefix("--target-directory="));
    let option = words.iter().position(|word| has_flag(std::slice::from_ref(word), 't', "--target-directory"));
    let given = option.map(|option| words[..option].iter().filter(is_operand).count());
    let directory = match (named, given, &operands[..]) {
        (Some(directory), ..) => directory,
        (_, Some(place), _) if place < operands.len() => operands.remove(place),
        (.., [target, link]) if !link.ends_with('/') && *link != "." => {
            let enters_directory = !has_flag(words, 'T', "--no-target-directory");
            return vec![ScriptedLink {
                link: (*link).to_owned(),
                target: (*target).to_owned(),
                enters_directory,
                alternative: None,
            }];
        }
        (.., [] | [_]) => ".",
        _ => operands.pop().unwrap_or_default(),
    };
    let inside =
        |target: &str| format!("{}/{}", directory.trim_end_matches('/'), program(target.trim_end_matches('/')));
    operands
        .into_iter()
        .map(|it| ScriptedLink { link: inside(it), target: it.to_owned(), enters_directory: false, alternative: None })
        .collect()
}

fn of_alternatives(words: &[String]) -> Vec<ScriptedLink> {
    let install = words.array_windows::<5>().find(|[option, ..]| option == "--install");
    let alternative = install.map(|[_, _link, name, choice, priority]| Alternative {
        name: name.clone(),
        choice: choice.clone(),
        priority: priority.parse().ok(),
    });
    let installs = words.array_windows::<4>().filter(|[option, ..]| option == "--install" || option == "--slave");
    let link = |[_, link, _name, target]: &[String; 4]| ScriptedLink {
        link: link.clone(),
        target: target.clone(),
        enters_directory: false,
        alternative: alternative.clone(),
    };
    installs.map(link).collect()
}

/// `update-alternatives --set NAME PATH` beats every priority.
fn set_in(words: &[String]) -> Option<(String, String)> {
    let [_, name, choice] = words.array_windows::<3>().find(|[option, ..]| option == "--set")?;
    Some((name.clone(), choice.clone()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::tree::tests::seeded;

    fn links(script: &str) -> String {
        in_script(script).iter().map(|it| format!("{}>{}", it.link, it.target)).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn links_are_found_however_a_script_makes_them() {
        for (script, expected) in [
            ("if [ ! -e /l ]; then /bin/ln -sf -- t \\\r\n  '/l' 2>/dev/null; fi # ln -s no /no", "/l>t"),
            ("R=/o\nfor i in a b; do ln -s \"../$i\" \"${R}/$i\" || true; done", "/o/a>../a /o/b>../b"),
            ("all=(\n \"a\"\n b )\nf() {\n for i in \"${all[@]}\"\n do ln -s $i /$i; done\n}", "/a>a /b>b"),
            ("(cd \"$DPKG_ROOT/o\" && ln -s x.1 x && ln -s /t/y)", "/o/x>x.1 /o/y>/t/y"),
            (
                "ln -st /d /t/a; ln -s /t/b /t/c /e; cp -s /t/d /f/; cp /no /no",
                "/d/a>/t/a /e/b>/t/b /e/c>/t/c /f/d>/t/d",
            ),
            ("cd /o; ln -r -s -f d/a e/a; ln d/b e/b; ln -s d/c e/c", "/o/e/a>/o/d/a /o/e/b>/o/d/b /o/e/c>d/c"),
            ("ln -s $(ls /a | head -1) ${TO:-/o}/$2", "/o/$2>$(ls /a | head -1)"),
            ("find /t -name '*.so' -exec ln -s {} /l/ \\;", "/l/{}>{}"),
            ("update-alternatives --install /b b \\\n /i/b 100 --slave /c c /i/c;", "/b>/i/b /c>/i/c"),
            ("cd /a; D=x; (cd /b; D=y; ln -s t $D); ln -s t $D; ln -s t /c", "/b/y>t /a/x>t /c>t"),
            ("cd /a; pushd /b; ln -s t x; popd; ln -s t y; cd c; cd -; ln -s t z", "/b/x>t /a/y>t /a/z>t"),
            (
                "(cd /a; case $1 in b) ln -s t x;; (c) ln -s t y;; esac; ln -s t z); ln -s t w",
                "/a/x>t /a/y>t /a/z>t w>t",
            ),
            ("cd /a; if b; then cd /b; ln -s t x; else ln -s t y; fi; ln -s t z", "/b/x>t y>t z>t"),
            ("D=/a; if b; then D=/b; E=/e; ln -s t $D/x; fi; ln -s t $D/y; ln -s t $E/z", "/b/x>t $D/y>t /e/z>t"),
            ("for d in /a /b; do cd $d; ln -s t x; done; ln t /y", "x>t /y>$PWD/t"),
            ("echo run ln -s a /b\ncat <<-'END'\nln -s a /c's\n\tEND\necho \"x\nln -s a /d\"; ln -s a /e", "/e>a"),
        ] {
            assert_eq!(links(script), expected, "{script}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_script_makes_it_panic_or_hang(script in r#"(ln |-t |for a in |a=|cd |if |fi |case |popd |<<|[$]a|[-${}()'"`\\/ \n;#>é:]){0,40}"#) {
            in_script(&script);
        }
    }
}
