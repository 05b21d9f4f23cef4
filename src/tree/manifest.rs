//! A tree's one encoding. Its BLAKE3 is the tree's id, so decoding accepts nothing else.
//!
//! After `forge-tree` and a format byte come the entries, sorted by path:
//!
//! ```text
//! 'd' path
//! 'l' path target
//! 'f' path flags:u8 size:u64 blake3:[u8; 32]     flags: 1 executable, 2 text mention, 4 binary mention, 6 placeholder
//! ```
//!
//! The format is 2 if a file has a placeholder. Any other tree has format 1, and the same id in every release.
//! Numbers are little-endian; a path or target is its length as a `u16`, then UTF-8.

use std::collections::HashSet;

use super::{Entry, File, Mention, Mode, Tally, Tree, TreeError, TreePath};
use crate::digest::FileId;

const MAGIC: &[u8] = b"forge-tree";

impl Tree {
    fn format(&self) -> u8 {
        if self.files().any(|(_, file)| file.mention == Some(Mention::Placeholder)) { 2 } else { 1 }
    }

    pub fn to_manifest(&self) -> Vec<u8> {
        let mut bytes = [MAGIC, &[self.format()]].concat();
        for (path, entry) in self.iter() {
            bytes.push(match entry {
                Entry::Directory => b'd',
                Entry::Symlink(_) => b'l',
                Entry::File(_) => b'f',
            });
            push_text(&mut bytes, path.as_str());
            match entry {
                Entry::Directory => {}
                Entry::Symlink(target) => push_text(&mut bytes, target),
                Entry::File(file) => {
                    let mention = match file.mention {
                        None => 0,
                        Some(Mention::Text) => 2,
                        Some(Mention::Binary) => 4,
                        Some(Mention::Placeholder) => 6,
                    };
                    bytes.push(u8::from(file.mode == Mode::Executable) | mention);
                    bytes.extend(file.size.to_le_bytes());
                    bytes.extend(file.id.as_bytes());
                }
            }
        }
        bytes
    }

    pub fn from_manifest(bytes: &[u8]) -> Result<Tree, TreeError> {
        let mut input = Input(bytes.strip_prefix(MAGIC).ok_or(TreeError::BadManifest("it is not a manifest"))?);
        let format = match input.array()? {
            [format @ (1 | 2)] => format,
            [0] => return Err(TreeError::BadManifest("its format is 0")),
            [newer] => return Err(TreeError::NewerManifest(newer)),
        };
        let (mut entries, mut directories, mut tally) = (Vec::new(), HashSet::from([""]), Tally::default());
        let (mut previous, mut known_parent) = ("", "");
        while !input.0.is_empty() {
            let [kind] = input.array()?;
            let name = input.text()?;
            let entry = match kind {
                b'd' => Entry::Directory,
                b'l' => Entry::Symlink(input.text()?.to_owned()),
                b'f' => Entry::File(input.file()?),
                _ => return Err(TreeError::BadManifest("an entry is of no known kind")),
            };
            let path = TreePath::new(name)?;
            if path.as_str() != name || name <= previous {
                return Err(TreeError::BadManifest("its paths are not normal and sorted"));
            }
            previous = name;
            let parent = &name[..path.parent_str().len()];
            if parent != std::mem::replace(&mut known_parent, parent) && !directories.contains(parent) {
                return Err(TreeError::BadManifest("an entry has no parent"));
            }
            tally.add(entry.text_bytes(&path))?;
            entry.check_target(&path)?;
            directories.extend((entry == Entry::Directory).then_some(name));
            entries.push((path, entry));
        }
        let tree = Tree { entries: entries.into_iter().collect(), tally };
        if tree.format() == format {
            Ok(tree)
        } else {
            Err(TreeError::BadManifest("its format does not fit its files"))
        }
    }
}

fn push_text(bytes: &mut Vec<u8>, text: &str) {
    let length = u16::try_from(text.len()).expect("a tree's paths and targets are at most 4095 bytes");
    bytes.extend(length.to_le_bytes());
    bytes.extend(text.as_bytes());
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    const CUT: TreeError = TreeError::BadManifest("it ends inside an entry");

    fn array<const N: usize>(&mut self) -> Result<[u8; N], TreeError> {
        let (head, rest) = self.0.split_first_chunk().ok_or(Self::CUT)?;
        self.0 = rest;
        Ok(*head)
    }

    fn text(&mut self) -> Result<&'a str, TreeError> {
        let length = u16::from_le_bytes(self.array()?);
        let bytes = self.0.split_off(..usize::from(length)).ok_or(Self::CUT)?;
        str::from_utf8(bytes).map_err(|_| TreeError::BadManifest("a name is not UTF-8"))
    }

    fn file(&mut self) -> Result<File, TreeError> {
        let [flags] = self.array()?;
        let mention = match flags & !1 {
            0 => None,
            2 => Some(Mention::Text),
            4 => Some(Mention::Binary),
            6 => Some(Mention::Placeholder),
            _ => return Err(TreeError::BadManifest("a file has unknown flags")),
        };
        let mode = if flags & 1 == 0 { Mode::Plain } else { Mode::Executable };
        let size = u64::from_le_bytes(self.array()?);
        Ok(File { id: FileId::from_bytes(self.array()?), size, mode, mention })
    }
}
