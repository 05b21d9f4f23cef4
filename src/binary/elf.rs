//! An ELF file as the loader sees it: through its program headers, which stripping leaves alone.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Seek};
use std::ops::Range;

use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, elf};

use super::window::{Fault, Parsed, Window, if_sound};

/// Bounds the dynamic table and the lists of versions. Real ones have a few dozen entries.
const MAX_ENTRIES: u64 = 4096;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Elf {
    /// `e_machine`.
    pub machine: u16,
    pub is_64: bool,
    pub interpreter: Option<String>,
    pub soname: Option<String>,
    pub needed: Vec<String>,
    pub rpath: Option<RunPath>,
    pub runpath: Option<RunPath>,
    /// The symbol versions that each needed library must define, less the weak ones.
    pub needed_versions: BTreeMap<String, BTreeSet<String>>,
    pub defined_versions: BTreeSet<String>,
}

/// A list of directories, and where in the file it is written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunPath {
    pub offset: u64,
    pub bytes: Vec<u8>,
}

impl RunPath {
    pub fn entries(&self) -> impl Iterator<Item = &[u8]> {
        self.bytes.split(|&byte| byte == b':').filter(|entry| !entry.is_empty())
    }

    /// Where in it the first symbol's name starts. Linkers store a name as the tail of a string that ends like it.
    pub fn first_symbol(&self, input: impl Read + Seek) -> io::Result<Option<usize>> {
        let mut window = Window::new(input)?;
        let mut find = || {
            let endian = window.value::<elf::FileHeader64<Endianness>>(0)?.endian()?;
            let [symbols, strings] = [".dynsym", ".dynstr"].map(|name| sections(&mut window, 0, &[name]));
            let (symbols, strings) = symbols?.pop().zip(strings?.pop()).ok_or(Fault::Malformed)?;
            let count = (symbols.end - symbols.start) / size_of::<elf::Sym64<Endianness>>() as u64;
            let symbols: Vec<elf::Sym64<Endianness>> = window.table(symbols.start, count)?;
            let starts = symbols.iter().map(|symbol| strings.start + u64::from(symbol.st_name.get(endian)));
            Ok(starts.filter_map(|start| usize::try_from(start.checked_sub(self.offset)?).ok()).min())
        };
        Ok(if_sound(find())?.flatten().filter(|start| *start < self.bytes.len()))
    }
}

impl Elf {
    /// `None` unless this is a dynamically linked program or library for a CPU.
    pub fn read(input: impl Read + Seek) -> io::Result<Option<Self>> {
        let mut window = Window::new(input)?;
        if_sound(is_64(&mut window).and_then(|is_64| match is_64 {
            true => parse::<elf::FileHeader64<Endianness>>(&mut window),
            false => parse::<elf::FileHeader32<Endianness>>(&mut window),
        }))
    }

    /// The directories that the loader reads: a RUNPATH hides the file's RPATH.
    pub fn run_path(&self) -> impl Iterator<Item = &str> {
        let list = self.runpath.as_ref().or(self.rpath.as_ref());
        list.into_iter().flat_map(RunPath::entries).filter_map(|entry| str::from_utf8(entry).ok())
    }

    /// The versions for whose want the loader would refuse this library. One that has none passes.
    pub fn lacks<'a>(&self, versions: &'a BTreeSet<String>) -> impl Iterator<Item = &'a String> {
        versions.iter().filter(|version| !self.defined_versions.is_empty() && !self.defined_versions.contains(*version))
    }

    /// Whether the loader would take `library` for this file, or pass over it.
    pub fn can_load(&self, library: &Self) -> bool {
        (self.machine, self.is_64) == (library.machine, library.is_64)
    }
}

/// Where the named sections of the 64-bit file at `start` lie. No other holds code for a GPU.
pub(super) fn sections(window: &mut Window<impl Read + Seek>, start: u64, names: &[&str]) -> Parsed<Vec<Range<u64>>> {
    let header: elf::FileHeader64<Endianness> = window.value(start)?;
    let endian = header.endian()?;
    if !header.is_supported() || header.e_shoff(endian) == 0 {
        return Err(Fault::Malformed);
    }
    // Numbers too large for the file's header are in the first section's.
    let table = start.saturating_add(header.e_shoff(endian));
    let first: elf::SectionHeader64<Endianness> = window.value(table)?;
    let count = Some(header.e_shnum(endian).into()).filter(|&count| count > 0).unwrap_or(first.sh_size(endian));
    let strings = Some(header.e_shstrndx(endian).0).filter(|&index| index != u16::MAX);
    let strings = strings.map_or(first.sh_link(endian) as usize, usize::from);

    let table: Vec<elf::SectionHeader64<Endianness>> = window.table(table, count)?;
    let file_size = window.size();
    let range = |section: &elf::SectionHeader64<_>| {
        let (offset, size) = section.file_range(endian)?;
        let offset = start.checked_add(offset)?;
        Some(offset..offset.checked_add(size).filter(|&end| end <= file_size)?)
    };
    let strings = table.get(strings).and_then(range).ok_or(Fault::Malformed)?;
    let strings = window.bytes(strings.start, strings.end - strings.start)?;
    let is_named = |section: &&elf::SectionHeader64<_>| {
        let text = strings.get(section.sh_name(endian) as usize..).unwrap_or_default();
        names.iter().any(|name| text.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(&[0])))
    };
    Ok(table.iter().filter(is_named).filter_map(range).take(MAX_ENTRIES as usize).collect())
}

fn is_64(window: &mut Window<impl Read + Seek>) -> Parsed<bool> {
    match &window.bytes(0, 5)?[..] {
        b"\x7fELF\x01" => Ok(false),
        b"\x7fELF\x02" => Ok(true),
        _ => Err(Fault::Malformed),
    }
}

fn parse<H: FileHeader<Endian = Endianness>>(window: &mut Window<impl Read + Seek>) -> Parsed<Elf> {
    let header: H = window.value(0)?;
    let endian = header.endian()?;
    if matches!(header.e_machine(endian), elf::EM_AMDGPU | elf::EM_CUDA) {
        return Err(Fault::Malformed);
    }
    let segments: Vec<H::ProgramHeader> = window.table(header.e_phoff(endian).into(), header.e_phnum(endian).into())?;
    let of_type = |kind| segments.iter().filter(move |segment| segment.p_type(endian) == kind);
    let in_file = |address: u64| {
        let inside = |segment: &H::ProgramHeader| {
            let (offset, size) = segment.file_range(endian);
            offset.checked_add(address.checked_sub(segment.p_vaddr(endian).into()).filter(|&skip| skip < size)?)
        };
        of_type(elf::PT_LOAD).find_map(inside).ok_or(Fault::Malformed)
    };

    let (offset, size) = of_type(elf::PT_DYNAMIC).next().ok_or(Fault::Malformed)?.file_range(endian);
    let table: Vec<H::Dyn> = window.table(offset, (size / size_of::<H::Dyn>() as u64).min(MAX_ENTRIES))?;
    let entries = table.iter().map(|entry| (entry.tag(endian), entry.val(endian)));
    let entries: Vec<_> = entries.take_while(|&(tag, _)| tag != elf::DT_NULL).collect();
    let strings = entries.iter().find(|&&(tag, _)| tag == elf::DT_STRTAB).ok_or(Fault::Malformed)?;
    let strings = in_file(strings.1)?;
    if strings > window.size() {
        return Err(Fault::Malformed);
    }

    let mut file = Elf { machine: header.e_machine(endian).0, is_64: header.is_type_64(), ..Elf::default() };
    if let Some(segment) = of_type(elf::PT_INTERP).next() {
        file.interpreter = Some(window.string(segment.p_offset(endian).into())?);
    }
    for (tag, value) in entries {
        let offset = strings.saturating_add(value);
        match tag {
            elf::DT_NEEDED => file.needed.push(window.string(offset)?),
            elf::DT_SONAME => file.soname = Some(window.string(offset)?),
            elf::DT_RPATH => file.rpath = Some(RunPath { offset, bytes: window.terminated(offset)? }),
            elf::DT_RUNPATH => file.runpath = Some(RunPath { offset, bytes: window.terminated(offset)? }),
            elf::DT_VERNEED if file.needed_versions.is_empty() => {
                file.needed_versions = needed_versions(window, endian, in_file(value)?, strings)?;
            }
            elf::DT_VERDEF if file.defined_versions.is_empty() => {
                file.defined_versions = defined_versions(window, endian, in_file(value)?, strings)?;
            }
            _ => {}
        }
    }
    Ok(file)
}

fn needed_versions(
    window: &mut Window<impl Read + Seek>,
    endian: Endianness,
    start: u64,
    strings: u64,
) -> Parsed<BTreeMap<String, BTreeSet<String>>> {
    let mut libraries = BTreeMap::<_, BTreeSet<_>>::new();
    for (offset, need) in chain(window, start, |need: &elf::Verneed<_>| need.vn_next.get(endian))? {
        let versions = libraries.entry(window.string(strings + u64::from(need.vn_file.get(endian)))?).or_default();
        let first = offset + u64::from(need.vn_aux.get(endian));
        for (_, version) in chain(window, first, |version: &elf::Vernaux<_>| version.vna_next.get(endian))? {
            let name = window.string(strings + u64::from(version.vna_name.get(endian)))?;
            if version.vna_flags.get(endian).0 & elf::VER_FLG_WEAK.0 == 0 {
                versions.insert(name);
            }
        }
    }
    Ok(libraries)
}

fn defined_versions(
    window: &mut Window<impl Read + Seek>,
    endian: Endianness,
    start: u64,
    strings: u64,
) -> Parsed<BTreeSet<String>> {
    let definitions = chain(window, start, |definition: &elf::Verdef<_>| definition.vd_next.get(endian))?;
    let name = |(offset, definition): (u64, elf::Verdef<_>)| {
        let name: elf::Verdaux<Endianness> = window.value(offset + u64::from(definition.vd_aux.get(endian)))?;
        window.string(strings + u64::from(name.vda_name.get(endian)))
    };
    definitions.into_iter().map(name).collect()
}

/// The records of a list in which each gives the distance to the next, with their offsets.
fn chain<T: object::Pod>(
    window: &mut Window<impl Read + Seek>,
    mut offset: u64,
    next: impl Fn(&T) -> u32,
) -> Parsed<Vec<(u64, T)>> {
    let mut records = vec![];
    for _ in 0..MAX_ENTRIES {
        let record = window.value(offset)?;
        records.push((offset, record));
        match next(&record) {
            0 => return Ok(records),
            distance => offset += u64::from(distance),
        }
    }
    Err(Fault::Malformed)
}
