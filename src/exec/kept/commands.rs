//! `compile_commands.json` for a checkout, with paths that exist outside the build.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::{paths, read_json, remove, replace};
use crate::action::{Action, Member, key_of};
use crate::assembly::{HEADER_VARIABLES, merge_members};
use crate::exec::ExecError;
use crate::exec::setup::JobSetup;
use crate::platform::{with_own_separators, with_slashes};
use crate::sandbox::RootFs;
use crate::source::Replacement;
use crate::store::{self, Sharing, Store};

const NAME: &str = "compile_commands.json";

/// `translated` keeps the work for as long as the build's own file stays. Gives whether the project had none.
pub(super) fn leave(
    store: &Store,
    setup: &JobSetup,
    action: &Action,
    checkout: &Replacement,
    translated: &Path,
) -> Result<bool, ExecError> {
    let Some(own) = find(&setup.directory) else { return Ok(false) };
    let notes = &checkout.copy.notes;
    // These are mounted for the job alone, and its directory is no place for links to the store's files.
    if setup.sandbox.is_some() {
        lay_out(store, &action.inputs.needs, &notes.join("prefix"))?;
        lay_out(store, &action.inputs.tools, &notes.join("tools"))?;
    }
    let modified = |path: &Path| path.symlink_metadata().and_then(|found| found.modified()).ok();
    if modified(translated) <= modified(&own) {
        let Some(mut entries) = read_json::<Vec<Map<String, Value>>>(&own) else { return Ok(false) };
        let mut translator = Translator { setup, checkout, known: HashMap::new() };
        entries.iter_mut().for_each(|entry| translator.entry(entry));
        replace(translated, &serde_json::to_vec_pretty(&entries).map_err(std::io::Error::from)?)?;
    }
    let (path, text) = (checkout.copy.compile_commands(), fs_err::read(translated)?);
    let present = store::optional(fs_err::read(&path))?;
    // clangd reads it again whenever it is written.
    if present.as_ref() != Some(&text) {
        replace(&path, &text)?;
        store::hand_over(&path);
    }
    Ok(present.is_none())
}

/// A script may build in a directory of its own choice.
fn find(directory: &Path) -> Option<PathBuf> {
    let at_depth = |(name, depth)| walkdir::WalkDir::new(directory.join(name)).min_depth(depth).max_depth(depth);
    let found = [("build", 1), ("build", 2), ("src", 1), ("src", 2)].into_iter().flat_map(at_depth);
    found.flatten().find(|found| found.file_name() == NAME && found.file_type().is_file()).map(|it| it.into_path())
}

fn lay_out(store: &Store, members: &[Member], place: &Path) -> Result<(), ExecError> {
    let (mark, id) = (place.with_added_extension("id"), key_of("members", &members).to_string());
    // Variants that are built at once share the place.
    let _only_maker = store.lock(key_of("headers", &place.to_string_lossy()), || ())?;
    if !(place.is_dir() && std::fs::read_to_string(&mark).is_ok_and(|found| found == id)) {
        remove(&mark)?;
        remove(place)?;
        store::make_directories(place)?;
        store.place(&merge_members(store, members)?, place, Sharing::ReflinksElseHardLinks, &|_| false)?;
        fs_err::write(&mark, id)?;
        [place, &mark].into_iter().for_each(store::hand_over);
    }
    Ok(())
}

struct Translator<'a> {
    setup: &'a JobSetup,
    checkout: &'a Replacement,
    /// Most arguments are in most commands, and each costs a look at the checkout.
    known: HashMap<String, String>,
}

impl Translator<'_> {
    fn entry(&mut self, entry: &mut Map<String, Value>) {
        // A path of the user's may need quotes where the build's did not. cmd's quoting is not a shell's.
        let command = entry.get("command").and_then(Value::as_str).filter(|_| cfg!(unix));
        if let Some(words) = command.and_then(shlex::split) {
            entry.remove("command");
            entry.insert("arguments".to_owned(), words.into());
        }
        // The compiler finds the needs by a variable, which an editor lacks. With `=`, it looks in the base.
        let headers = self.setup.env.get(HEADER_VARIABLES[0]).into_iter().flat_map(|list| list.split(':'));
        if let Some(Value::Array(words)) = entry.get_mut("arguments") {
            for directory in headers.filter(|directory| !directory.is_empty()) {
                let is_in_base = self.base().is_some() && !directory.starts_with(&self.setup.inside);
                words.extend([
                    Value::from("-isystem"),
                    format!("{}{directory}", if is_in_base { "=" } else { "" }).into(),
                ]);
            }
        }
        let build = format!("{}/build", self.setup.inside);
        let is_at_top = entry.get("directory").and_then(Value::as_str) == Some(&build);
        for value in entry.values_mut() {
            match value {
                Value::Array(words) => words.iter_mut().for_each(|word| self.word(word, is_at_top)),
                word => self.word(word, is_at_top),
            }
        }
        if let Some(root) = self.base()
            && let Some(Value::Array(words)) = entry.get_mut("arguments")
        {
            words.insert(words.len().min(1), format!("--sysroot={}", root.display()).into());
        }
    }

    fn base(&self) -> Option<&Path> {
        if let RootFs::Base(root) = &self.setup.sandbox.as_ref()?.root { Some(root) } else { None }
    }

    /// Meson names the sources from the top of `$BUILD`.
    fn word(&mut self, word: &mut Value, is_at_top: bool) {
        let Value::String(text) = word else { return };
        let top = format!("{}/src", self.setup.inside);
        if is_at_top {
            *text = paths::replace(text, "../src", &|rest| Some(format!("{top}{rest}")));
        }
        if !self.known.contains_key(text) {
            self.known.insert(text.clone(), self.outside(&text.replace(&with_own_separators(&top), &top)));
        }
        *text = self.known[text].clone();
    }

    fn outside(&self, text: &str) -> String {
        let (setup, notes) = (self.setup, &self.checkout.copy.notes);
        let shown = |path: &Path, rest: &str| format!("{}{rest}", with_slashes(&path.to_string_lossy()));
        let mounted = [(&setup.prefix[setup.inside.len()..], "prefix"), ("/tools", "tools")];
        paths::replace(text, &setup.inside, &|rest| {
            let in_checkout = rest.strip_prefix("/src").and_then(|rest| paths::place_in(self.checkout, rest));
            let mut mounted = mounted.iter().filter(|_| setup.sandbox.is_some());
            let laid_out = || mounted.find_map(|(path, name)| Some(shown(&notes.join(name), rest.strip_prefix(path)?)));
            in_checkout.or_else(laid_out).or_else(|| Some(shown(&setup.directory, rest)))
        })
    }
}
