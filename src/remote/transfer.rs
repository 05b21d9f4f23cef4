//! Moving trees and compiled objects, in either direction. Only what the other side lacks is sent,
//! and a tree is believed only if it hashes to its id.

use std::collections::HashSet;
use std::io::{self, Read, Write};
use std::time::SystemTime;

use super::wire::{Packet, Receiver, Sender, garbled, out_of_turn};
use crate::ccache::CompilerCache;
use crate::digest::TreeId;
use crate::store::{Contents, Store, StoreError, StoredTree};
use crate::tree::{File, Tree, TreePath};

const MAX_MANIFEST_BYTES: u64 = 2 << 30;

pub(super) struct Link<'a> {
    pub sender: Sender,
    pub receiver: Receiver<'a>,
}

impl Link<'_> {
    pub fn send_tree(&mut self, store: &Store, tree: &StoredTree) -> Result<(), StoreError> {
        let (manifest, files) = (tree.to_manifest(), distinct_files(tree));
        self.sender.packet(&Packet::Manifest(manifest.len() as u64))?;
        let sender = self.sender.clone();
        let mut data = sender.data();
        data.write_all(&manifest).and_then(|()| data.flush())?;
        for file in self.wanted_of(&files)? {
            // A file that was edited in the store keeps its place in the stream, and fails its hash.
            io::copy(&mut store.open(file)?.chain(io::repeat(0)).take(file.size), &mut data)?;
        }
        Ok(data.flush()?)
    }

    pub fn receive_tree(&mut self, store: &Store, id: TreeId) -> Result<StoredTree, StoreError> {
        let Packet::Manifest(length @ ..=MAX_MANIFEST_BYTES) = self.receiver.packet()? else {
            return Err(out_of_turn().into());
        };
        let mut manifest = Vec::new();
        self.receiver.by_ref().take(length).read_to_end(&mut manifest)?;
        let damaged = || garbled(&format!("the tree {} did not arrive as its id says", id.short())).into();
        if TreeId::from(blake3::hash(&manifest)) != id {
            return Err(damaged());
        }
        let (tree, import) = (Tree::from_manifest(&manifest)?, store.import()?);
        for file in self.ask_for(&distinct_files(&tree), |file| !import.has(file))? {
            let added = import.add(self.receiver.by_ref().take(file.size), file.mode)?;
            if (added.id, added.size) != (file.id, file.size) {
                return Err(damaged());
            }
        }
        import.commit(tree)
    }

    /// Each entry goes as its length and its bytes. One that has been evicted since has no bytes.
    pub fn send_entries(&mut self, cache: &CompilerCache, paths: &[TreePath]) -> io::Result<()> {
        self.sender.packet(&Packet::Entries(paths.iter().map(TreePath::to_string).collect()))?;
        let sender = self.sender.clone();
        let mut data = sender.data();
        for path in self.wanted_of(paths)? {
            let file = cache.read(path)?;
            let length = file.as_ref().map_or(Ok(0), |file| file.metadata().map(|metadata| metadata.len()))?;
            data.write_all(&length.to_le_bytes())?;
            file.map(|file| io::copy(&mut file.chain(io::repeat(0)).take(length), &mut data)).transpose()?;
        }
        data.flush()
    }

    /// Takes those of the entries just named that are not here, as last `used` then. Gives the others.
    pub fn receive_entries(
        &mut self,
        cache: &CompilerCache,
        names: &[String],
        used: SystemTime,
    ) -> io::Result<Vec<TreePath>> {
        let paths = names.iter().map(|name| TreePath::new(name).map_err(|_| garbled("an entry has no valid name")));
        let paths = paths.collect::<io::Result<Vec<_>>>()?;
        let present = Vec::from_iter(paths.iter().filter(|path| cache.has(path)).cloned());
        for path in self.ask_for(&paths, |path| !cache.has(path))? {
            let mut length = [0; 8];
            self.receiver.read_exact(&mut length)?;
            if length != [0; 8] {
                cache.write(path, self.receiver.by_ref().take(u64::from_le_bytes(length)), used)?;
            }
        }
        Ok(present)
    }

    fn ask_for<'t, T>(&mut self, offered: &'t [T], is_wanted: impl Fn(&T) -> bool) -> io::Result<Vec<&'t T>> {
        let (places, wanted) = offered.iter().enumerate().filter(|(_, item)| is_wanted(item)).unzip();
        self.sender.packet(&Packet::Wanted(places)).map(|()| wanted)
    }

    fn wanted_of<'t, T>(&mut self, offered: &'t [T]) -> io::Result<Vec<&'t T>> {
        let Packet::Wanted(places) = self.receiver.packet()? else { return Err(out_of_turn()) };
        places.into_iter().map(|place| offered.get(place).ok_or_else(out_of_turn)).collect()
    }
}

fn distinct_files(tree: &Tree) -> Vec<File> {
    let mut seen = HashSet::new();
    tree.files().map(|(_, file)| *file).filter(|file| seen.insert((file.id, file.mode, file.size))).collect()
}
