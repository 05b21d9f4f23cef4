//! Python packages for a root file system: wheels and source archives, kept whole for its own
//! Python to install. No package's code runs here.

use std::path::Path;

use super::client::{Pip, Saved};
use super::placeholder::Placeholder;
use super::{Libc, PipError, Target, WIDTH, check_requirements, pinned_file, unanswered};
use crate::digest::Fields;
use crate::parallel;
use crate::platform::Platform;
use crate::source::pip::PipSource;
use crate::source::{Download, Fetcher};
use crate::source::{PipFile, PipPin};
use crate::store::{Import, StoreError, StoredTree};
use crate::tree::{Entry, Mode, Tree, TreePath};

/// A pin with no answer yet. `root` identifies the pinned root that the packages go on.
pub fn root_question(requirements: &[String], root: String, platform: Platform) -> PipPin {
    let source = PipSource { requirements: requirements.to_vec(), python: String::new(), dependencies: true };
    PipPin { root: Some(root), ..unanswered(&source, platform) }
}

/// Has pip choose files for one root's Python. What it chooses is kept for [`fetch_files`].
pub struct Chooser<'a> {
    fetcher: &'a Fetcher<'a>,
    target: Target,
}

pub enum Choice {
    /// Sorted by name.
    Complete(Vec<PipFile>),
    /// The choice depends on what this source archive requires.
    Unexamined(PipFile),
}

impl<'a> Chooser<'a> {
    pub fn new(fetcher: &'a Fetcher<'a>, python: &str, libc: Libc, platform: Platform) -> Result<Self, PipError> {
        let mut target = Target::new(python, platform)?;
        target.libc = Some(libc);
        Ok(Self { fetcher, target })
    }

    /// Wheels for the requirements and all they need, whatever the root has.
    pub fn wheels(&self, requirements: &[String]) -> Result<Vec<PipFile>, PipError> {
        Ok(match self.resolve(requirements, None)? {
            Choice::Complete(files) => files,
            Choice::Unexamined(file) => return Err(PipError::NotAWheel(file.file)),
        })
    }

    /// What the root lacks of the requirements. In `facts`, `installed/` has the metadata of the
    /// root's packages, and `examined/FILE/` that of each source archive examined so far.
    pub fn packages(&self, requirements: &[String], facts: &Path) -> Result<Choice, PipError> {
        self.resolve(requirements, Some(facts))
    }

    fn resolve(&self, requirements: &[String], facts: Option<&Path>) -> Result<Choice, PipError> {
        check_requirements(requirements)?;
        if requirements.is_empty() {
            return Ok(Choice::Complete(Vec::new()));
        }
        let (fetcher, directory) = (self.fetcher, self.fetcher.store.scratch()?);
        let saved = {
            let _slot = fetcher.net.slot();
            Pip { fetcher, target: &self.target, directory: directory.path(), facts }.resolve(requirements, true)?
        };
        Ok(match saved {
            Saved::Archive(path) => {
                let (archive, placeholder) = (self.keep(&path)?, Placeholder::of(fetcher.store, &path));
                // Its build would download the wheel, and the sandbox has no network.
                if placeholder.only_downloads {
                    return Err(
                        placeholder.refusal(&format!("{} {} for {}", archive.name, archive.version, self.target))
                    );
                }
                Choice::Unexamined(archive)
            }
            Saved::All(paths) => {
                let mut files = parallel::try_map(&paths, WIDTH, |path| self.keep(path))?;
                files.sort_by(|a, b| a.name.cmp(&b.name));
                Choice::Complete(files)
            }
        })
    }

    fn keep(&self, path: &Path) -> Result<PipFile, PipError> {
        let package = pinned_file(path)?;
        let import = self.fetcher.store.import()?;
        let tree = whole(&import, path, &package)?;
        self.fetcher.file(&download(&package), &import.commit(tree)?)?;
        Ok(package)
    }
}

/// The pin's packages and tools, side by side. pip is started only for those that no store or
/// cache has.
pub fn fetch_files(fetcher: &Fetcher, pin: &PipPin) -> Result<StoredTree, PipError> {
    let target = Target::new(&pin.python, pin.platform)?;
    let files: Vec<_> = pin.packages.iter().chain(&pin.tools).collect();
    let trees = parallel::try_map(&files, WIDTH, |package| {
        fetcher.download(&download(package), |import| {
            let directory = fetcher.store.scratch()?;
            let path = Pip { fetcher, target: &target, directory: directory.path(), facts: None }.get(package)?;
            Ok::<_, PipError>(whole(import, &path, package)?)
        })
    })?;
    let mut all = Tree::default();
    trees.iter().try_for_each(|tree| all.graft(&TreePath::ROOT, tree)).map_err(StoreError::from)?;
    Ok(fetcher.store.import()?.commit(all)?)
}

fn whole(import: &Import, path: &Path, package: &PipFile) -> Result<Tree, StoreError> {
    let mut tree = Tree::default();
    tree.insert(TreePath::new(&package.file)?, Entry::File(import.add(fs_err::File::open(path)?, Mode::Plain)?))?;
    Ok(tree)
}

fn download(package: &PipFile) -> Download {
    let fields = Fields::default().with("python-package", &package.file).with("hash", &package.hash);
    Download { name: package.file.clone(), fields, redistributable: true }
}
