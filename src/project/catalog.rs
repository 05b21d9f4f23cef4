//! This repository's recipes and their pins, compiled in. A recipe's own files, if it has any, are
//! in the directory of its name. So are those of a file that recipes extend, such as `shared/ort`.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use include_dir::{Dir, DirEntry, File, include_dir};
use serde::Serialize;

use super::copies::labelled;
use crate::document::Document;
use crate::lockfile::Lockfile;
use crate::store::{hand_over, make_directories};

static RECIPES: Dir = include_dir!("$CARGO_MANIFEST_DIR/recipes");
static LOCKFILE: &[u8] = include_bytes!("../../lockfile.toml");

/// What the tests give a recipe in place of its downloads.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tested {
    Real,
    /// Real files, and a stand-in for the rest.
    Partly,
    StandIn,
}

/// A test holds this to each recipe's first row under "What is tested" in docs/reference/catalog.md.
const TESTED: &[(&str, Tested)] = &[
    ("android-ndk", Tested::Partly),
    ("aqlprofile", Tested::StandIn),
    ("ccache", Tested::Partly),
    ("cmake", Tested::Real),
    ("cuda", Tested::Partly),
    ("cudnn", Tested::Partly),
    ("gcc", Tested::Real),
    ("gcc-runtime", Tested::Real),
    ("gcc-sanitizers", Tested::Real),
    ("hello-cuda", Tested::Partly),
    ("hello-openvino", Tested::Real),
    ("katago", Tested::StandIn),
    ("likwid", Tested::Partly),
    ("meson", Tested::Real),
    ("mingw", Tested::Real),
    ("mingw-runtime", Tested::Real),
    ("ngc-tensorrt", Tested::Partly),
    ("ninja", Tested::Real),
    ("openvino", Tested::Real),
    ("openvino-toolkit", Tested::Partly),
    ("ort-android", Tested::Partly),
    ("ort-cpu", Tested::StandIn),
    ("ort-cuda", Tested::Partly),
    ("ort-directml", Tested::Partly),
    ("ort-migraphx", Tested::Partly),
    ("ort-openvino", Tested::Partly),
    ("ort-prebuilt", Tested::Partly),
    ("ort-tensorrt", Tested::Partly),
    ("protobuf", Tested::Partly),
    ("python", Tested::Real),
    ("rocblas", Tested::Partly),
    ("rocm", Tested::Partly),
    ("rocm-core", Tested::StandIn),
    ("rocprofiler", Tested::Partly),
    ("temurin", Tested::Partly),
    ("tensorrt", Tested::StandIn),
    ("ubuntu", Tested::Partly),
    ("vcpkg", Tested::Partly),
    ("zlib", Tested::Real),
];

impl Tested {
    pub fn of(name: &str) -> Option<Self> {
        TESTED.iter().find_map(|(listed, tested)| (*listed == name).then_some(*tested))
    }
}

pub(super) fn names() -> Vec<String> {
    let name = |file: &File| Some(file.path().to_str()?.strip_suffix(".toml")?.to_owned());
    let mut names: Vec<_> = RECIPES.files().filter_map(name).collect();
    names.sort();
    names
}

pub(super) fn recipe(name: &str) -> Option<&'static [u8]> {
    Some(RECIPES.get_file(format!("{name}.toml"))?.contents())
}

/// Each file's text, by its path in `recipes/`.
pub(super) fn files() -> BTreeMap<String, String> {
    let (mut files, mut due) = (BTreeMap::new(), vec![&RECIPES]);
    while let Some(directory) = due.pop() {
        let text = |file: &File| Some((file.path().to_str()?.replace('\\', "/"), file.contents_utf8()?.to_owned()));
        files.extend(directory.files().filter_map(text));
        due.extend(directory.dirs());
    }
    files
}

/// Empty if this forge was compiled beside a damaged lockfile, which then only costs a lookup.
pub(super) fn lockfile() -> Lockfile {
    let document = Document::from_bytes(Path::new("lockfile.toml"), LOCKFILE);
    document.and_then(|document| Lockfile::parse(&document)).unwrap_or_default()
}

/// The recipe comes last, so a copy that is cut short is taken up again.
pub(super) fn copy(name: &str, recipes: &Path) -> io::Result<()> {
    make_directories(recipes.join(name).parent().unwrap_or(recipes))?;
    RECIPES.get_entry(name).into_iter().try_for_each(|entry| copy_entry(entry, recipes))?;
    let text = labelled(name, &String::from_utf8_lossy(recipe(name).unwrap_or_default()));
    write_new(&recipes.join(format!("{name}.toml")), text.as_bytes())
}

fn copy_entry(entry: &DirEntry, recipes: &Path) -> io::Result<()> {
    let path = recipes.join(entry.path());
    match entry {
        DirEntry::Dir(directory) => {
            make_directories(&path)?;
            directory.entries().iter().try_for_each(|entry| copy_entry(entry, recipes))
        }
        DirEntry::File(file) => write_new(&path, file.contents()),
    }
}

/// A file that is there already is the user's, and stays.
fn write_new(path: &Path, contents: &[u8]) -> io::Result<()> {
    if path.exists() {
        return Ok(());
    }
    let draft = path.with_added_extension(format!("{}.new", std::process::id()));
    fs_err::write(&draft, contents)?;
    hand_over(&draft);
    fs_err::rename(draft, path)
}
