//! A cache whose objects are written here, from the formats' descriptions, and signed by a trusted key.

use std::path::PathBuf;

use base64::prelude::*;
use ring::signature::Ed25519KeyPair;

use crate::world::{Ran, World};

const SEED: [u8; 32] = [0; 32];

/// The key that signs the tests' caches and the committed ones.
pub fn signing_key() -> String {
    format!("ed25519-secret:{}", BASE64_STANDARD.encode(SEED))
}

/// From lines such as `directory` and `link -> target`, in the order given.
pub fn manifest(format: u8, lines: &[&str]) -> Vec<u8> {
    let text = |text: &str| [&(text.len() as u16).to_le_bytes(), text.as_bytes()].concat();
    let entries = lines.iter().flat_map(|line| match line.split_once(" -> ") {
        Some((path, target)) => [vec![b'l'], text(path), text(target)].concat(),
        None => [vec![b'd'], text(line)].concat(),
    });
    b"forge-tree".iter().copied().chain([format]).chain(entries).collect()
}

/// A project whose `sdk` has been built and pushed.
pub struct Planted {
    pub world: World,
}

impl Planted {
    pub fn new() -> Self {
        let mut world = World::new();
        let cache = world.beside("cache");
        world.set("FORGE_CACHE", cache).set("FORGE_SIGNING_KEY", signing_key()).set("FORGE_HOST_ID", "test");
        world.recipe("sdk", "build.script = 'echo built >$PREFIX/built'").build("sdk --push");
        Self { world }
    }

    /// One for each of the result's two keys.
    pub fn records(&self) -> Vec<PathBuf> {
        let listed = self.world.shell("ls ../cache/record-*").success().stdout;
        listed.lines().map(|path| self.world.project.join(path)).collect()
    }

    /// Makes the tree of this manifest, which names no file, the cached result. Gives its pack.
    pub fn plant(&self, manifest: &[u8]) -> PathBuf {
        self.plant_frame(blake3::hash(manifest), &zstd::encode_all(manifest, 1).unwrap())
    }

    pub fn plant_frame(&self, tree: blake3::Hash, frame: &[u8]) -> PathBuf {
        for path in self.records() {
            let old = fs_err::read_to_string(&path).unwrap();
            let mut record: serde_json::Value = serde_json::from_str(old.splitn(3, '\n').last().unwrap()).unwrap();
            record["tree"] = tree.to_string().into();
            let (json, key) = (record.to_string(), path.to_str().unwrap().rsplit('-').nth(1).unwrap());
            let signed = [b"forge cache record 1\0", &hex::decode(key).unwrap()[..], json.as_bytes()].concat();
            let signature = BASE64_STANDARD.encode(Ed25519KeyPair::from_seed_unchecked(&SEED).unwrap().sign(&signed));
            fs_err::write(path, format!("forge-record 1\n{signature}\n{json}")).unwrap();
        }
        let section = [&(frame.len() as u32).to_le_bytes(), &blake3::hash(frame).as_bytes()[..], frame].concat();
        let length = (59 + section.len() as u64).to_le_bytes();
        let pack = [&b"forge-pack\x01"[..], tree.as_bytes(), &[0; 4], &1_u32.to_le_bytes(), &length, &section].concat();
        let path = self.world.beside(&format!("cache/pack-{tree}-0"));
        fs_err::write(&path, pack).unwrap();
        path
    }

    /// Builds with an empty store, after the shell's `setup`. The cache must have been a warning and a miss.
    #[track_caller]
    pub fn assert_missed(&self, setup: &str) -> Ran {
        let ran = self.world.shell(&format!("rm -rf ../store .forge; {setup}\nforge build sdk")).success();
        assert_eq!((ran.subjects("Building"), &*self.world.read(".forge/sdk/built")), (vec!["sdk"], "built\n"));
        ran.says("warning: ")
    }
}

#[test]
fn a_sound_planted_result_is_restored() {
    let cache = Planted::new();
    cache.plant(&manifest(1, &["a", "a/b -> c"]));
    let script = "rm -rf ../store; forge build sdk >/dev/null; readlink .forge/sdk/a/b";
    assert_eq!(cache.world.shell(script).success().stdout, "c\n");
}
