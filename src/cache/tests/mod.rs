//! Runners that share caches, and results for them to push.

mod config;
mod contract;
mod directory;
mod mock;
mod network;
mod prune;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use parking_lot::Mutex;

use super::*;
use crate::digest::{Fields, Key};
use crate::net::{Connectivity, Mirrors};
use crate::report::{Progress, Silent, Unit, describe};
use crate::store::tests::TestStore;
use crate::store::{Contents, Maker, Record, StepKind, StoredTree};
use crate::tree::tests::path;
use crate::tree::{Entry, Mode, Tree};

pub const MIB: usize = 1 << 20;

static TEAM: LazyLock<SigningKey> = LazyLock::new(SigningKey::generate);

#[derive(Default)]
struct Warned(Mutex<Vec<String>>);

impl Reporter for Warned {
    fn status(&self, _: &str, _: &str) {}

    fn warn(&self, message: &crate::report::Message) {
        self.0.lock().push(describe(message));
    }

    fn start(&self, _: &str, _: &str, _: Unit) -> Box<dyn Progress> {
        Box::new(Silent)
    }
}

/// Where a cache is, and what a runner needs in its environment to use it.
#[derive(Clone)]
struct Place {
    configs: Vec<CacheConfig>,
    env: Vec<(String, String)>,
    connectivity: Connectivity,
}

impl Place {
    fn at(url: &str) -> Self {
        let configs = vec![CacheConfig::new(url.parse().unwrap(), vec![TEAM.public()])];
        Self { configs, env: Vec::new(), connectivity: Connectivity::Online }
    }

    fn directory(path: &Path) -> Self {
        Self::at(path.to_str().unwrap())
    }

    fn with(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    fn configured(mut self, change: impl Fn(&mut CacheConfig)) -> Self {
        self.configs.iter_mut().for_each(change);
        self
    }

    fn then(mut self, next: &Place) -> Self {
        self.configs.extend(next.configs.clone());
        self
    }

    fn runner(&self) -> Runner {
        self.runner_with(TestStore::default())
    }

    /// A new process on an old store.
    fn runner_with(&self, store: TestStore) -> Runner {
        // A bucket with no keys would otherwise ask this machine's metadata address for a role.
        let no_metadata = ("AWS_EC2_METADATA_DISABLED".to_owned(), "true".to_owned());
        let env: Environment = self.env.iter().cloned().chain([no_metadata]).collect();
        let net = Net::new(&env, Mirrors::default(), self.connectivity);
        let warned = Arc::new(Warned::default());
        Runner { caches: Caches::new(self.configs.clone(), &net, &env, warned.clone()), store, warned }
    }
}

struct Runner {
    store: TestStore,
    caches: Caches,
    warned: Arc<Warned>,
}

struct Built {
    key: Key,
    record: Record,
    tree: StoredTree,
}

impl Runner {
    fn result(&self, name: &str, tree: StoredTree) -> Built {
        let fields = Fields::default().with("name", name);
        Built { key: fields.key("recipe"), record: Record::new(StepKind::Recipe, name, tree.id(), fields), tree }
    }

    /// A result whose pack is one small object.
    fn small(&self, name: &str) -> Built {
        self.result(name, self.store.add(&[&format!("lib/a.so = {name}"), "lib/a.so.1 -> a.so", "empty", "share/"]))
    }

    /// A result of three parts: the manifest, a split file's start, and its end with a group.
    fn large(&self, name: &str) -> Built {
        let mut library = noise(name, MIB / 4);
        library.resize(41 * MIB, 7);
        library.extend(noise("the end", MIB / 4));
        self.result(name, store_files(&self.store, &[("include/a.h", name.as_bytes()), ("lib/a.so", &library)]))
    }

    fn push_as(&self, built: &Built, signer: &SigningKey) -> Vec<Pushed> {
        let pushed = self.caches.push(&self.store, &[built.key], &built.record, &built.tree, signer);
        pushed.into_iter().map(|(_, pushed)| pushed).collect()
    }

    fn push(&self, built: &Built) -> Pushed {
        self.push_as(built, &TEAM).remove(0)
    }

    #[track_caller]
    fn upload(&self, built: &Built) -> u64 {
        match self.push(built) {
            Pushed::Uploaded { bytes } => bytes,
            other => panic!("{other:?}"),
        }
    }

    #[track_caller]
    fn failure(&self, built: &Built) -> String {
        match self.push(built) {
            Pushed::Failed(error) => describe(&error),
            other => panic!("{other:?}"),
        }
    }

    /// What a build does with its caches. Whatever is restored is hashed again here.
    fn pull(&self, key: Key) -> Option<StoredTree> {
        let restore = |record: Record| self.caches.restore(&self.store, record.tree, &record.name).unwrap();
        let tree = self.caches.lookup(key).into_iter().find_map(restore)?;
        for (_, file) in tree.files() {
            assert_eq!(file.id, blake3::hash(&self.store.read(file).unwrap()).into());
        }
        Some(tree)
    }

    fn gets(&self, built: &Built) -> bool {
        self.pull(built.key).inspect(|tree| assert_eq!(**tree, *built.tree)).is_some()
    }

    fn warnings(&self) -> Vec<String> {
        self.warned.0.lock().clone()
    }

    #[track_caller]
    fn assert_warned_once(&self, words: &str) {
        let warnings = self.warnings();
        assert!(matches!(&warnings[..], [only] if only.contains(words)), "{warnings:#?}");
    }

    #[track_caller]
    fn assert_quiet(&self) {
        assert_eq!(self.warnings(), [""; 0]);
    }
}

/// Bytes that do not compress.
pub fn noise(seed: &str, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().update(seed.as_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}

pub fn store_files(store: &TestStore, files: &[(impl AsRef<str>, &[u8])]) -> StoredTree {
    let (import, mut tree) = (store.import().unwrap(), Tree::default());
    for (name, bytes) in files {
        let mode = if name.as_ref().starts_with("bin/") { Mode::Executable } else { Mode::Plain };
        tree.insert(path(name.as_ref()), Entry::File(import.add_bytes(bytes, mode).unwrap())).unwrap();
    }
    import.commit(tree).unwrap()
}

/// A directory cache, whose objects a test can get at.
struct Shelf {
    root: tempfile::TempDir,
    place: Place,
}

impl Shelf {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        Self { place: Place::directory(root.path()), root }
    }

    fn runner(&self) -> Runner {
        self.place.runner()
    }

    fn part(&self, built: &Built, index: u32) -> PathBuf {
        self.root.path().join(format!("pack-{}-{index}", built.tree.id()))
    }

    fn record(&self, built: &Built) -> PathBuf {
        self.root.path().join(record::name(built.key, &TEAM.public()))
    }

    fn count(&self, prefix: &str) -> usize {
        let names = fs_err::read_dir(self.root.path()).unwrap().map(|entry| entry.unwrap().file_name());
        names.filter(|name| name.to_str().unwrap().starts_with(prefix)).count()
    }
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs_err::read(path).unwrap();
    change(&mut bytes);
    fs_err::write(path, bytes).unwrap();
}

fn cut(path: &Path) {
    edit(path, |bytes| bytes.truncate(bytes.len() / 2));
}

fn alter(path: &Path) {
    edit(path, |bytes| *bytes.iter_mut().nth_back(20).unwrap() ^= 1);
}

fn delete(path: &Path) {
    fs_err::remove_file(path).unwrap();
}
