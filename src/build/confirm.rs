//! Holding the versions that a recipe claims against what its tree really has.

use super::{BuildError, Builder, Step};
use crate::digest::Fields;
use crate::recipe::{Evidence, Version};
use crate::sandbox::{Job, Network, Root, Sandbox, User};
use crate::store::{Contents, StoredTree};
use crate::tree::Links;

const MAX_FILE_BYTES: u64 = 16 << 20;

impl Builder {
    pub(super) fn confirm(&self, step: &Step, tree: &StoredTree) -> Result<(), BuildError> {
        // The layers of a base share its recipe, which speaks of the last that it declares.
        if step.layer().is_some_and(|layer| !layer.completes(&step.recipe)) {
            return Ok(());
        }
        for (name, evidence) in &step.recipe.confirm {
            let claim = &step.recipe.provides[name.get_ref()];
            let (place, shown) = self.read_evidence(step, tree, evidence)?;
            let problem = match shown.as_deref().and_then(Version::find) {
                Some(real) if Version::find(claim).is_some_and(|claimed| agree(&claimed, &real)) => continue,
                Some(real) => format!("{place} says {real}\nhint: correct the recipe's version, or its source"),
                None => format!("{place} shows no version\nhint: correct where [confirm] looks"),
            };
            return Err(step
                .recipe
                .error(name.span(), format!("`{}` claims {name} {claim}, but {problem}", step.name()))
                .into());
        }
        Ok(())
    }

    /// Where the version should be, and the text that is there.
    fn read_evidence(
        &self,
        step: &Step,
        tree: &StoredTree,
        evidence: &Evidence,
    ) -> Result<(String, Option<String>), BuildError> {
        let read = |path: &str| {
            let file = tree.follow_file(path, Links::Rooted).filter(|file| file.size <= MAX_FILE_BYTES);
            file.map(|file| self.store().read(file).map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
                .transpose()
        };
        Ok(match evidence {
            Evidence::File(file) => (format!("`{file}`"), read(file)?),
            Evidence::Macros { file, names } => {
                let join = |text: String| {
                    names.iter().map(|name| macro_value(&text, name)).collect::<Option<Vec<_>>>().map(|it| it.join("."))
                };
                (format!("`{file}`"), read(file)?.and_then(join))
            }
            Evidence::Variable(name) => (format!("its image's {name}"), self.image_env(step)?.0.remove(name)),
            Evidence::Script(script) => (format!("`{}`", script.trim()), Some(self.ask_base(step, tree, script)?)),
        })
    }

    fn ask_base(&self, step: &Step, tree: &StoredTree, script: &str) -> Result<String, BuildError> {
        let key = Fields::default().with("tree", tree.id()).with("script", script).key("evidence");
        if let Some(memo) = self.store().memo(key).filter(|memo| !memo.is_empty()) {
            return Ok(String::from_utf8_lossy(&memo).into_owned());
        }
        self.require_sandbox(step.name())?;
        let root = Root::Base(self.store().checkout(tree, &step.recipe.label())?);
        let sandbox = Some(Sandbox { root, mounts: Vec::new(), user: User::Builder, network: Network::None });
        let job = Job {
            program: "sh".into(),
            args: vec!["-c".into(), script.into()],
            env: self.base_env(step)?,
            directory: "/".into(),
            sandbox,
        };
        let mut output = Vec::new();
        if !job.run(|line| output.extend(line))?.success() {
            return Ok(String::new());
        }
        self.store().set_memo(key, &output)?;
        Ok(String::from_utf8_lossy(&output).into_owned())
    }
}

/// Either may be the more exact: 12.8 agrees with 12.8.1.012.
fn agree(a: &Version, b: &Version) -> bool {
    a.compare_to(b).is_eq() || b.compare_to(a).is_eq()
}

/// The number that a header defines `name` as, directly or through other macros.
fn macro_value<'a>(header: &'a str, name: &'a str) -> Option<&'a str> {
    let definition = |name: &&str| {
        let words = header.lines().filter_map(|line| Some(line.trim_start().strip_prefix('#')?.split_whitespace()));
        words.into_iter().find_map(|mut words| {
            (words.next() == Some("define") && words.next() == Some(name)).then(|| words.next())?
        })
    };
    let values =
        std::iter::successors(Some(name), definition).take(16).map(|value| value.trim_matches(['(', ')', '"']));
    values.into_iter().find(|value| value.starts_with(|c: char| c.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_macro_is_followed_to_its_number() {
        let header = "#define TRT_MAJOR_ENTERPRISE 10\r\n# define NV_TENSORRT_MAJOR TRT_MAJOR_ENTERPRISE //!< major\r\n#define A A\n";
        assert_eq!(["NV_TENSORRT_MAJOR", "A", "B"].map(|name| macro_value(header, name)), [Some("10"), None, None]);
    }
}
