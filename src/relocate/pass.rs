//! One pass over a tree: its symlinks first, then its files side by side.

use std::collections::HashSet;
use std::io::{Read, Write};

use rayon::prelude::*;

use super::pieces::{Edit, Pieces, contains, overwrite, replace};
use super::placeholder::Move;
use super::roots::{self, InstallRoot, Roots, Standard};
use super::{
    MAX_PARSED_BYTES, PREFIX, RelocateError, alias, cmake, in_prefix, linker_script, pkgconfig, run_path, shebang,
    way_to,
};
use crate::binary::{Elf, untied_build_id};
use crate::parallel;
use crate::store::{Contents, Import};
use crate::tree::{Entry, File, Links, Mention, Tree, TreePath};

/// Relocates what a build added to its prefix. `built_at` is [`PREFIX`] or a path from
/// [`padded`](super::padded), and `needs` is what the prefix held before.
pub fn build_result(
    import: &Import,
    tree: &Tree,
    built_at: &str,
    needs: &Tree,
    roots: &[InstallRoot],
) -> Result<Tree, RelocateError> {
    if built_at.len() != PREFIX.len() {
        return Err(RelocateError::BuildDirectory { directory: built_at.into(), why: "its path is not padded" });
    }
    relocate(import, tree, Some(built_at), needs, roots)
}

/// Relocates a tree that no build made. Binaries, and files that already carry a mention, stay as they are.
pub fn vendor(import: &Import, tree: &Tree, roots: &[InstallRoot]) -> Result<Tree, RelocateError> {
    relocate(import, tree, None, &Tree::default(), roots)
}

/// Relocates the files that name the prefix, such as [`adopt`](super::adopt) marks, once `roots` say where reshaping has put them.
pub fn settle(import: &Import, tree: &Tree, roots: &[InstallRoot]) -> Result<Tree, RelocateError> {
    let (nothing, moved) = (Tree::default(), Move(roots));
    let (roots, linked_elsewhere) = (Roots::new(&[], tree, &nothing), linked_elsewhere(tree, &nothing));
    let pass = Pass { import, built_at: None, aliases: None, roots, linked_elsewhere, files_by_build_id: false };
    let settled = |&(path, file): &(&TreePath, &File)| match file.mention {
        Some(Mention::Text) if file.size > MAX_PARSED_BYTES => {
            pass.rewrite(path, file, Mention::Text, |piece, _| moved.in_text(piece))
        }
        Some(Mention::Text) => pass.small_text(path, file, moved.in_text(&import.read(file)?)),
        Some(Mention::Placeholder) if !moved.is_none() => moved.in_binary(import, path, file),
        Some(Mention::Placeholder | Mention::Binary) | None => Ok(*file),
    };
    let marked = Vec::from_iter(tree.files().filter(|(_, file)| file.mention.is_some()));
    let mut tree = tree.clone();
    for ((path, _), file) in marked.iter().zip(parallel::compute(&marked, settled)) {
        tree.insert((*path).clone(), Entry::File(file?))?;
    }
    Ok(tree)
}

fn relocate(
    import: &Import,
    tree: &Tree,
    built_at: Option<&str>,
    needs: &Tree,
    roots: &[InstallRoot],
) -> Result<Tree, RelocateError> {
    let roots = roots::ordered(roots)?;
    let mut tree = with_relative_links(tree, built_at.unwrap_or(PREFIX), needs, &roots)?;
    let files_by_build_id = tree.iter().any(|(path, _)| path.file_name() == ".build-id");
    let (mapping, linked_elsewhere) = (Roots::new(&roots, &tree, needs), linked_elsewhere(&tree, needs));
    let aliases = built_at.and_then(alias).zip(alias(PREFIX));
    let pass = Pass { import, built_at, aliases, roots: mapping, linked_elsewhere, files_by_build_id };
    // With no root to look for, only a vendor's `.pc` files can change.
    let is_read = |path: &TreePath, file: &File| {
        built_at.is_some() || (file.mention.is_none() && (!roots.is_empty() || pkgconfig::is_one(path)))
    };
    let files: Vec<_> = tree.files().filter(|(path, file)| file.size > 0 && is_read(path, file)).collect();
    let change = |&(path, old): &(&TreePath, &File)| match pass.file(path, old) {
        Ok(new) => (new != *old).then(|| Ok((path.clone(), new))),
        Err(error) => Some(Err(error)),
    };
    // `parallel::compute` goes by the count, and a few libraries that are read whole can be gigabytes.
    let changed: Result<Vec<_>, _> = match &files[..] {
        [only] => change(only).into_iter().collect(),
        files => files.par_iter().filter_map(change).collect(),
    };
    for (path, file) in changed? {
        tree.insert(path, Entry::File(file))?;
    }
    Ok(tree)
}

fn with_relative_links(
    tree: &Tree,
    built_at: &str,
    needs: &Tree,
    roots: &[InstallRoot],
) -> Result<Tree, RelocateError> {
    let mut tree = tree.clone();
    // Whether a link's target exists can depend on another absolute link, so it takes rounds.
    loop {
        let roots = Roots::new(roots, &tree, needs);
        let relative = |(path, entry): (&TreePath, &Entry)| {
            let Entry::Symlink(target) = entry else { return None };
            let place = in_prefix(target, built_at).map(str::to_owned);
            Some((path.clone(), way_to(&place.or_else(|| roots.place(target, Standard::Own))?, path)))
        };
        let links: Vec<_> = tree.iter().filter_map(relative).collect();
        if links.is_empty() {
            return Ok(tree);
        }
        links.into_iter().try_for_each(|(path, target)| tree.insert(path, Entry::Symlink(target)))?;
    }
}

/// What a symlink shows at another depth, where `..` would lead elsewhere for a tool that does not
/// resolve the link.
fn linked_elsewhere(tree: &Tree, needs: &Tree) -> HashSet<TreePath> {
    let shown = |owner: &Tree, link: &TreePath| {
        let target = owner.resolve(link, Links::Contained)?;
        let is_file = tree.get(&target).is_some_and(|entry| entry.as_file().is_some());
        let is_moved =
            if is_file { target.parent() != link.parent() } else { target.names().count() != link.names().count() };
        (is_moved && !target.is_root()).then_some(target)
    };
    let in_one = |owner: &Tree| -> Vec<_> {
        let links = owner.iter().filter(|(_, entry)| matches!(entry, Entry::Symlink(_)));
        links.filter_map(|(link, _)| shown(owner, link)).collect()
    };
    [tree, needs].into_iter().flat_map(in_one).collect()
}

struct Pass<'a> {
    import: &'a Import<'a>,
    /// `None` for a vendor's tree.
    built_at: Option<&'a str>,
    /// The short path of the prefix, in the build and in the sandbox.
    aliases: Option<(String, String)>,
    roots: Roots<'a>,
    linked_elsewhere: HashSet<TreePath>,
    /// Whether the tree has debug files that are found by their binaries' build ids.
    files_by_build_id: bool,
}

/// What one reading of a file shows.
#[derive(Default)]
struct Survey {
    is_binary: bool,
    /// By either of its paths.
    names_prefix: bool,
    names_alias: bool,
    may_name_root: bool,
}

impl Pass<'_> {
    fn file(&self, path: &TreePath, file: &File) -> Result<File, RelocateError> {
        let survey = self.survey(path, file)?;
        if survey.is_binary {
            return self.built_at.map_or(Ok(*file), |built_at| self.binary(path, file, built_at, &survey));
        }
        if !survey.names_prefix && !survey.may_name_root && !pkgconfig::is_one(path) {
            return Ok(File { mention: None, ..*file });
        }
        if file.size > MAX_PARSED_BYTES {
            return self.rewrite(path, file, Mention::Text, |piece, start| {
                let text = self.roots.map(&self.without_alias(piece.to_vec()), |_| Standard::Host);
                if start == 0 { with_relative_shebang(text, path) } else { text }
            });
        }
        self.small_text(path, file, self.import.read(file)?)
    }

    /// `file`, with what becomes of `text` in it.
    fn small_text(&self, path: &TreePath, file: &File, text: Vec<u8>) -> Result<File, RelocateError> {
        let new = self.text(path, text);
        let is_same = file.id == blake3::hash(&new).into();
        let mention = contains(&new, PREFIX).then_some(Mention::Text);
        Ok(File { mention, ..if is_same { *file } else { self.import.add_bytes(&new, file.mode)? } })
    }

    fn pieces(&self, file: &File) -> Result<Pieces<'_, fs_err::File>, RelocateError> {
        Ok(Pieces::new(self.import.open(file)?, file.size, self.built_at.unwrap_or(PREFIX)))
    }

    fn survey(&self, path: &TreePath, file: &File) -> Result<Survey, RelocateError> {
        let mut survey = Survey::default();
        let mut pieces = self.pieces(file)?;
        while let Some(piece) = pieces.next().map_err(RelocateError::io(path))? {
            survey.is_binary = survey.is_binary || memchr::memchr(0, piece).is_some();
            survey.may_name_root = survey.may_name_root || (!survey.is_binary && self.roots.may_be_in(piece));
            survey.names_alias |= self.aliases.as_ref().is_some_and(|(alias, _)| contains(piece, alias));
            // With no sandbox, debug information still names the usual prefix.
            let names = |built_at| contains(piece, built_at) || (built_at != PREFIX && contains(piece, PREFIX));
            survey.names_prefix |= survey.names_alias || self.built_at.is_some_and(names);
            if survey.is_binary && (survey.names_alias || self.built_at.is_none()) {
                break;
            }
        }
        Ok(survey)
    }

    fn text(&self, path: &TreePath, mut text: Vec<u8>) -> Vec<u8> {
        self.normalize(&mut text);
        let text = self.without_alias(text);
        let mut above = std::iter::successors(Some(path.clone()), |at| (!at.is_root()).then(|| at.parent()));
        let has_one_depth = !above.any(|at| self.linked_elsewhere.contains(&at));
        if cmake::is_one(path) {
            let text = self.roots.map(&text, cmake::standard);
            if has_one_depth { cmake::relative(&text, path) } else { text }
        } else if pkgconfig::is_one(path) {
            let text = pkgconfig::adopt_root(self.roots.map(&text, pkgconfig::standard), path, &self.roots);
            if has_one_depth { pkgconfig::relative(&text, path) } else { text }
        } else {
            match self.roots.map(&text, |_| Standard::Host) {
                text if has_one_depth && linker_script::is_one(path, &text) => linker_script::relative(&text, path),
                text => with_relative_shebang(text, path),
            }
        }
    }

    fn binary(&self, path: &TreePath, file: &File, built_at: &str, survey: &Survey) -> Result<File, RelocateError> {
        let failed = RelocateError::io(path);
        let mut edits = vec![];
        if let Some(elf) = Elf::read(self.import.open(file)?).map_err(&failed)? {
            for old in [elf.rpath, elf.runpath].into_iter().flatten() {
                let first_symbol = || old.first_symbol(self.import.open(file).ok()?).ok()?;
                edits.extend(run_path::relative(&old, path, built_at, &self.roots, first_symbol));
            }
            if (survey.names_prefix || !edits.is_empty()) && !self.files_by_build_id {
                edits.extend(self.renewed_build_id(path, file, &edits)?);
            }
        } else if survey.names_prefix {
            // A script with an archive appended, whose offsets must hold.
            let mut head = vec![];
            self.import.open(file)?.take(4096).read_to_end(&mut head).map_err(&failed)?;
            self.normalize(&mut head);
            if let Some((length, line)) = shebang::relative(&head, path).filter(|&(length, _)| length < head.len()) {
                let mut bytes = line.into_bytes();
                bytes.resize(length, b' ');
                edits.push(Edit { offset: 0, bytes });
            }
        }
        if edits.is_empty() && (built_at == PREFIX || !survey.names_prefix) {
            let mention = if survey.names_alias { Mention::Placeholder } else { Mention::Binary };
            return Ok(File { mention: survey.names_prefix.then_some(mention), ..*file });
        }
        self.rewrite(path, file, Mention::Binary, |piece, start| {
            edits.iter().for_each(|edit| edit.apply(piece, start));
            piece.to_vec()
        })
    }

    /// The linker hashed the paths that the build really had. This id hashes the file as `edits`
    /// leave it, so that the same build gives the same bytes in any directory.
    fn renewed_build_id(&self, path: &TreePath, file: &File, edits: &[Edit]) -> Result<Option<Edit>, RelocateError> {
        let failed = RelocateError::io(path);
        let Some(place) = untied_build_id(self.import.open(file)?).map_err(&failed)? else { return Ok(None) };
        let mut id = Edit { offset: place.start, bytes: vec![0; (place.end - place.start) as usize] };
        let mut pieces = self.pieces(file)?;
        let (mut hasher, mut start) = (blake3::Hasher::new(), 0);
        while let Some(piece) = pieces.next().map_err(&failed)? {
            self.normalize(piece);
            edits.iter().chain([&id]).for_each(|edit| edit.apply(piece, start));
            hasher.update(piece);
            start += piece.len() as u64;
        }
        hasher.finalize_xof().fill(&mut id.bytes);
        Ok(Some(id))
    }

    /// Streams the file through `change`, which is given each piece and its offset.
    fn rewrite(
        &self,
        path: &TreePath,
        file: &File,
        kind: Mention,
        change: impl Fn(&mut [u8], u64) -> Vec<u8>,
    ) -> Result<File, RelocateError> {
        let failed = RelocateError::io(path);
        let mut pieces = self.pieces(file)?;
        let mut writer = self.import.writer()?;
        let (mut start, mut mention) = (0, None);
        while let Some(piece) = pieces.next().map_err(&failed)? {
            self.normalize(piece);
            let new = change(piece, start);
            start += piece.len() as u64;
            if self.aliases.as_ref().is_some_and(|(_, marker)| contains(&new, marker)) {
                mention = Some(Mention::Placeholder);
            }
            mention = mention.or_else(|| contains(&new, PREFIX).then_some(kind));
            writer.write_all(&new).map_err(&failed)?;
        }
        Ok(File { mention, ..writer.finish(file.mode)? })
    }

    /// Makes a build without namespaces read like one with them.
    fn normalize(&self, bytes: &mut [u8]) {
        if let Some(built_at) = self.built_at.filter(|&built_at| built_at != PREFIX) {
            overwrite(bytes, built_at, PREFIX.as_bytes());
            self.aliases.iter().for_each(|(alias, marker)| overwrite(bytes, alias, marker.as_bytes()));
        }
    }

    /// Text has room for the whole prefix.
    fn without_alias(&self, text: Vec<u8>) -> Vec<u8> {
        self.aliases.iter().fold(text, |text, (_, marker)| replace(&text, marker, PREFIX))
    }
}

fn with_relative_shebang(mut text: Vec<u8>, path: &TreePath) -> Vec<u8> {
    if let Some((length, line)) = shebang::relative(&text, path) {
        text.splice(..length, line.into_bytes());
    }
    text
}
