//! Debs: an `ar` archive of `debian-binary`, a control tar and a data tar.

use std::io::{self, BufRead, Read};

use super::stream::Exactly;
use super::{Fault, Format, Sieve, Unpacked, compression, members, tar};
use crate::store::{Contents, Import, Need};
use crate::tree::{Entry, Links, Tree, TreeError, TreePath};

pub(super) const MAGIC: &[u8] = b"!<arch>\n";

/// `sieve` is for the payload.
pub(super) fn read(
    import: &Import,
    sieve: &Sieve,
    input: &mut (impl BufRead + Send),
    deb: &str,
) -> Result<Unpacked, Fault> {
    Exactly::new(&mut *input, MAGIC.len() as u64).skip()?;
    let (name, size) = member_header(input)?;
    if name != "debian-binary" {
        return Err(Fault::unrecognised(MAGIC));
    }
    let mut version = Exactly::new(&mut *input, size.next_multiple_of(2));
    let mut major = [0; 2];
    version.read_exact(&mut major)?;
    if major != *b"2." {
        return Err(Fault::Unsupported { entry: name, what: "states a deb format other than 2".to_owned() });
    }
    version.skip()?;
    let control = part(import, &Sieve::All, input, "control.tar")?;
    let room = |bytes| import.store().require_room(deb, Need::about(bytes));
    let _room = installed_size(import, &control).filter(|_| matches!(sieve, Sieve::All)).map(room).transpose()?;
    Ok(Unpacked { tree: part(import, sieve, input, "data.tar")?, format: Format::Deb, control })
}

/// In bytes. Debian's policy calls it an estimate, and some vendors leave it out.
fn installed_size(import: &Import, control: &Tree) -> Option<u64> {
    let file = control.follow_file("control", Links::Contained).filter(|file| file.size < 1 << 20)?;
    let text = String::from_utf8_lossy(&import.read(file).ok()?).to_ascii_lowercase();
    text.lines().find_map(|line| line.strip_prefix("installed-size:"))?.trim().parse::<u64>().ok()?.checked_mul(1024)
}

/// The next member's tree. The format lets members whose names begin with `_` come between.
fn part(import: &Import, sieve: &Sieve, input: &mut (impl BufRead + Send), wanted: &str) -> Result<Tree, Fault> {
    loop {
        let (name, size) = member_header(input)?;
        if name.starts_with('_') {
            Exactly::new(&mut *input, size.next_multiple_of(2)).skip()?;
            continue;
        }
        if !name.starts_with(wanted) {
            return Err(Fault::damaged(format!("it has `{}` where a deb has `{wanted}`", name.escape_debug())));
        }
        let data = Exactly::new(&mut *input, size);
        let members = match name.strip_prefix(wanted) {
            // The one compression that has no magic number.
            Some(".lzma") => tar::read_rooted(import, sieve, compression::legacy_lzma(data)?),
            _ => tar::read_rooted(import, sieve, data),
        };
        let members = members.map_err(|fault| match fault {
            Fault::Unknown(_) => Fault::Unsupported { entry: name, what: "has an unknown compression".to_owned() },
            other => other,
        })?;
        // Like dpkg, this does not miss the padding after the last member.
        io::copy(&mut input.take(size % 2), &mut io::sink())?;
        return members::assemble(members);
    }
}

fn member_header(input: &mut impl Read) -> Result<(String, u64), Fault> {
    let mut header = [0; 60];
    input.read_exact(&mut header)?;
    let name = String::from_utf8_lossy(&header[..16]).trim_end().trim_end_matches('/').to_owned();
    let size = str::from_utf8(&header[48..58]).ok().and_then(|digits| digits.trim().parse().ok());
    let size = size.filter(|_| header.ends_with(b"`\n")).ok_or_else(|| Fault::damaged("an ar header is malformed"))?;
    Ok((name, size))
}

/// Lays a deb's payload over a root file system, as dpkg does: a directory and a symlink to one
/// never replace each other. So with `lib -> usr/lib`, a package's `lib/x` lands in `usr/lib`.
/// Other entries replace what is there.
pub fn install(root: &mut Tree, payload: &Tree) -> Result<(), TreeError> {
    for (path, entry) in payload.iter() {
        let parent = root.resolve(path.parent_str(), Links::Rooted);
        let parent = parent.ok_or_else(|| TreeError::NotADirectory { path: path.clone(), parent: path.parent() })?;
        let place = parent.join(path.file_name())?;
        match (root.get(&place), entry) {
            (Some(Entry::Directory), Entry::Symlink(_)) => {}
            (Some(Entry::Symlink(_)), Entry::Directory) => {
                let target = root.resolve(&place, Links::Rooted);
                let directory = target.filter(|target| !matches!(root.get(target), Some(Entry::File(_))));
                root.insert(directory.unwrap_or(place), Entry::Directory)?;
            }
            // `usr/bin/x -> /bin/x` would take the place of its own target.
            (Some(Entry::File(_)), Entry::Symlink(target))
                if root.resolve(route(&parent, target), Links::Rooted).as_ref() == Some(&place) => {}
            _ => root.insert(place, entry.clone())?,
        }
    }
    Ok(())
}

/// The path that a symlink in `directory` names.
fn route(directory: &TreePath, target: &str) -> String {
    if target.starts_with('/') { target.to_owned() } else { format!("{directory}/{target}") }
}
