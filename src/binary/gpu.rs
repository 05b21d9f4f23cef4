//! The GPU code in a file: in the sections where compilers put it, or standing alone.

use std::collections::BTreeSet;
use std::fmt;
use std::io::{self, Read, Seek};
use std::ops::Range;

use memchr::memmem;
use serde::Serialize;

use super::window::{Fault, Parsed, Window, if_sound};
use super::{amd, cuda, elf, pe};

const SECTIONS: [&str; 3] = [".nv_fatbin", "__nv_relfatbin", ".hip_fatbin"];
const CONTAINERS: [&[u8]; 3] = [cuda::FAT_BINARY, amd::BUNDLE, amd::COMPRESSED_BUNDLE];

/// The compilers know fewer than a hundred targets each.
pub(super) const MAX_TARGETS: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct GpuCode {
    pub kind: CodeKind,
    /// As its compiler names it: `sm_90a`, `compute_89`, `gfx90a:xnack-`, `gfx11-generic`.
    pub target: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum CodeKind {
    /// NVIDIA's machine code.
    Sass,
    /// What NVIDIA's driver compiles when it loads the file.
    Ptx,
    /// What only NVIDIA's linker reads.
    Lto,
    /// AMD's machine code.
    Amdgcn,
    /// What AMD's runtime compiles when it loads the file.
    Spirv,
}

impl fmt::Display for GpuCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.target)
    }
}

pub(super) type Found = BTreeSet<GpuCode>;

/// The code in a program, library, object, static archive, fat binary, offload bundle, cubin or
/// code object. What precedes a malformed part still counts.
pub fn gpu_code(input: impl Read + Seek) -> io::Result<BTreeSet<GpuCode>> {
    let mut window = Window::new(input)?;
    let mut found = Found::new();
    if_sound(file(&mut window, &mut found))?;
    Ok(found)
}

fn file(window: &mut Window<impl Read + Seek>, found: &mut Found) -> Parsed<()> {
    match &window.bytes(0, 32)?[..] {
        [0x7f, b'E', b'L', b'F', ..] => object(window, 0, found),
        [b'M', b'Z', ..] => pe::sections(window, &SECTIONS)?.into_iter().try_for_each(|it| section(window, it, found)),
        magic if magic.starts_with(b"!<arch>\n") => {
            each_member(window, |window, start| if_sound(object(window, start, found)).map(drop))
        }
        magic if CONTAINERS.iter().any(|it| magic.starts_with(it)) => section(window, 0..window.size(), found),
        _ => Ok(()),
    }
}

/// Gives `visit` the start of each file in a static archive.
pub(super) fn each_member<R: Read + Seek>(
    window: &mut Window<R>,
    mut visit: impl FnMut(&mut Window<R>, u64) -> io::Result<()>,
) -> Parsed<()> {
    let mut at = 8;
    while at < window.size() {
        let header: object::archive::Header = window.value(at)?;
        let size = str::from_utf8(&header.size).ok().and_then(|size| size.trim().parse::<u64>().ok());
        at += size_of_val(&header) as u64;
        visit(window, at)?;
        at += size.ok_or(Fault::Malformed)?.next_multiple_of(2);
    }
    Ok(())
}

fn object(window: &mut Window<impl Read + Seek>, start: u64, found: &mut Found) -> Parsed<()> {
    let header: object::elf::FileHeader64<object::LittleEndian> = window.value(start)?;
    let (abi, flags) = (header.e_ident.abi_version, header.e_flags.get(object::LittleEndian).0);
    match header.e_machine.get(object::LittleEndian) {
        _ if header.e_ident.magic != object::elf::ELFMAG => {}
        object::elf::EM_AMDGPU => found.extend([amd::code_object(abi, flags)]),
        object::elf::EM_CUDA => found.extend([cuda::cubin(window, start, abi, flags)?]),
        _ => elf::sections(window, start, &SECTIONS)?.into_iter().try_for_each(|it| section(window, it, found))?,
    }
    Ok(())
}

/// The linker joins one container for each source file, with padding between them.
fn section(window: &mut Window<impl Read + Seek>, mut range: Range<u64>, found: &mut Found) -> Parsed<()> {
    const STEP: u64 = 4096;
    while !range.is_empty() && found.len() < MAX_TARGETS {
        let near = window.bytes(range.start, (range.end - range.start).min(STEP + amd::BUNDLE.len() as u64))?;
        let first = CONTAINERS.iter().filter_map(|magic| Some((memmem::find(&near, magic)? as u64, *magic))).min();
        let Some((start, magic)) = first.map(|(skip, magic)| (range.start + skip, magic)) else {
            range.start += STEP;
            continue;
        };
        let length = match magic {
            cuda::FAT_BINARY => cuda::fat_binary(window, start, found),
            amd::BUNDLE => window.stream(start, |input| amd::bundle(input, found))?,
            _ => amd::compressed_bundle(window, start, found),
        };
        range.start = start.saturating_add(if_sound(length)?.unwrap_or(0).max(magic.len() as u64));
    }
    Ok(())
}
