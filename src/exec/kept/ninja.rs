//! Reading what Ninja keeps in a build directory.

use std::collections::HashMap;
use std::path::Path;

use memchr::memmem;

use crate::platform::with_slashes;
use crate::tree::TreePath;

pub(super) const RULES: &str = "build.ninja";
pub(super) const DEPENDENCIES: &str = ".ninja_deps";
pub(super) const LOG: &str = ".ninja_log";
/// With the version of the format, which Ninja has had since 1.9.
const SIGNATURE: &[u8] = b"# ninjadeps\n\x04\0\0\0";
const IS_LIST: u32 = 1 << 31;

/// Whether `build` is Ninja's, and one of the `sources` is no input of any step. A command may still read that file.
pub(super) fn is_any_unknown(build: &Path, sources: &[&TreePath]) -> bool {
    let mut unknown = Vec::from_iter(sources.iter().map(|path| format!("/src/{path}")));
    let log = std::fs::read(build.join(DEPENDENCIES)).unwrap_or_default();
    let read = Dependencies::parse(&log).unwrap_or_default().paths;
    unknown.retain(|path| !read.iter().any(|read| with_slashes(read).ends_with(path)));
    if unknown.is_empty() {
        return false;
    }
    let Ok(rules) = std::fs::read(build.join(RULES)) else { return false };
    let edges = || rules.split(|byte| *byte == b'\n').filter(|line| line.starts_with(b"build "));
    let names = |edge: &[u8], path: &str| {
        memmem::find_iter(edge, path).any(|at| edge.get(at + path.len()).is_none_or(u8::is_ascii_whitespace))
    };
    unknown.iter().any(|path| !edges().any(|edge| names(edge, path)))
}

/// The text of the variables, such as the flags, that `rules` set for each step. It is filed by the first output.
pub(super) fn variables(rules: &str) -> HashMap<String, &str> {
    let step = |text| {
        let (line, rest): (&str, &str) = str::split_once(text, '\n')?;
        let output = line.replace("$ ", "\0").split([' ', ':']).next()?.replace('\0', " ");
        let length = rest.split_inclusive('\n').take_while(|line| line.starts_with(' ')).map(str::len).sum();
        Some((output.replace('\\', "/"), &rest[..length]))
    };
    rules.split("\nbuild ").skip(1).filter_map(step).collect()
}

/// The record of the files that each compiler read.
#[derive(Default)]
pub(super) struct Dependencies<'a> {
    pub paths: Vec<&'a str>,
    /// By the object. Both are places in `paths`.
    read: HashMap<usize, Vec<usize>>,
}

impl<'a> Dependencies<'a> {
    /// A record is its length and then a padded path with a checksum, or else an object, its mtime, and its inputs.
    pub fn parse(log: &'a [u8]) -> Option<Self> {
        let (mut rest, mut paths, mut read) = (log.strip_prefix(SIGNATURE)?, Vec::new(), HashMap::new());
        while let Some((head, after)) = rest.split_first_chunk() {
            let head = u32::from_le_bytes(*head);
            let record;
            (record, rest) = after.split_at_checked((head & !IS_LIST) as usize)?;
            if head & IS_LIST == 0 {
                paths.push(str::from_utf8(record.split_last_chunk::<4>()?.0).ok()?.trim_end_matches('\0'));
            } else {
                let mut numbers = record.as_chunks().0.iter().map(|bytes| u32::from_le_bytes(*bytes) as usize);
                read.insert(numbers.next()?, numbers.skip(2).collect());
            }
        }
        Some(Self { paths, read })
    }

    /// Each object by its path in the build directory, with the places in `paths` of what it read.
    pub fn objects(&self) -> impl Iterator<Item = (TreePath, &[usize])> {
        self.read.iter().filter_map(|(object, inputs)| {
            let path = self.paths.get(*object).filter(|path| path.ends_with(".o") || path.ends_with(".obj"))?;
            Some((TreePath::new(path).ok()?, &inputs[..]))
        })
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::tree::tests::seeded())]

    #[test]
    fn a_log_that_a_job_has_damaged_causes_no_panic(bytes in proptest::collection::vec(proptest::sample::select(vec![0u8, 0, 0, 4, 8, 128]), 0..40)) {
        Dependencies::parse(&[SIGNATURE, &bytes].concat()).map(|log| log.objects().count());
    }

    #[test]
    fn each_step_has_its_own_variables(names in proptest::collection::btree_set("[a-c]( ?[a-c]){0,2}", 0..4)) {
        let step = |name: &String| format!("\nbuild {}.o: C x\n  FLAGS = {name}\n\n# Next\n", name.replace(' ', "$ "));
        let rules = String::from_iter(names.iter().map(step));
        let expected = HashMap::from_iter(names.iter().map(|name| (format!("{name}.o"), format!("  FLAGS = {name}\n"))));
        let found: HashMap<_, _> = variables(&rules).into_iter().map(|(output, text)| (output, text.to_owned())).collect();
        proptest::prop_assert_eq!(found, expected);
    }
}
