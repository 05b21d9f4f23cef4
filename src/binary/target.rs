//! The system and the processor that a program, a library or an object file is for.

use std::io::{self, Read, Seek};

use super::window::{Fault, Parsed, Window, if_sound};
use super::{Elf, processor_name};
use crate::platform::{Arch, Os, Platform};

const ARCHIVE: &[u8] = b"!<arch>\n";
const MEMBER_HEADER_BYTES: u64 = 60;
/// An archive begins with tables, and perhaps with code for a GPU.
const MAX_MEMBERS: usize = 64;

/// Whether a file is of use on a platform.
pub enum Fit {
    /// It is no code for a CPU.
    NoCode,
    Serves,
    /// Such as `linux-riscv64`.
    IsFor(String),
}

impl Fit {
    pub fn read(mut input: impl Read + Seek, platform: Platform) -> io::Result<Self> {
        let Some(Target { is_windows, processor }) = Target::read(&mut input)? else { return Ok(Self::NoCode) };
        let is_for_glibc = |elf: Elf| elf.needed.iter().any(|name| name == "libc.so.6");
        let os = match platform.os {
            _ if is_windows => Os::Windows,
            Os::Android if !Elf::read(input)?.is_some_and(is_for_glibc) => Os::Android,
            _ => Os::Linux,
        };
        let runs = processor == platform.arch.name() || (processor, platform.arch) == ("x86", Arch::X86_64);
        Ok(if os == platform.os && runs { Self::Serves } else { Self::IsFor(format!("{}-{processor}", os.name())) })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Target {
    is_windows: bool,
    processor: &'static str,
}

impl Target {
    /// `None` unless the file is code for a CPU. A static library goes by its first such member.
    fn read(input: impl Read + Seek) -> io::Result<Option<Self>> {
        let window = &mut Window::new(input)?;
        if_sound(window.bytes(0, 8).and_then(|start| match &start[..] {
            ARCHIVE => of_archive(window),
            [b'M', b'Z', ..] => of_image(window),
            _ => of_elf(window, 0),
        }))
    }

    fn known(is_windows: bool, machine: u64) -> Parsed<Self> {
        let processor = u16::try_from(machine).ok().and_then(processor_name).ok_or(Fault::Malformed)?;
        Ok(Self { is_windows, processor })
    }
}

fn of_elf(window: &mut Window<impl Read + Seek>, start: u64) -> Parsed<Target> {
    match window.bytes(start, 20)?[..] {
        [0x7f, b'E', b'L', b'F', _, 1, .., low, high] | [0x7f, b'E', b'L', b'F', _, 2, .., high, low] => {
            Target::known(false, u16::from_le_bytes([low, high]).into())
        }
        _ => Err(Fault::Malformed),
    }
}

fn of_image(window: &mut Window<impl Read + Seek>) -> Parsed<Target> {
    let start = window.number(0x3c, 4)?;
    if window.bytes(start, 4)? != b"PE\0\0" {
        return Err(Fault::Malformed);
    }
    Target::known(true, window.number(start + 4, 2)?)
}

fn of_archive(window: &mut Window<impl Read + Seek>) -> Parsed<Target> {
    let mut offset = ARCHIVE.len() as u64;
    for _ in 0..MAX_MEMBERS {
        let (header, start) = (window.bytes(offset, MEMBER_HEADER_BYTES)?, offset + MEMBER_HEADER_BYTES);
        let size = str::from_utf8(&header[48..58]).ok().and_then(|text| text.trim().parse::<u64>().ok());
        let is_table = header[0] == b'/' && !header[1].is_ascii_digit();
        // A COFF object has no mark but its processor, whose numbers are larger than ELF's.
        let of_coff = |machine| if machine > 0xff { Target::known(true, machine) } else { Err(Fault::Malformed) };
        if !is_table
            && let Some(target) = if_sound(of_elf(window, start).or_else(|_| of_coff(window.number(start, 2)?)))?
        {
            return Ok(target);
        }
        offset = start + size.ok_or(Fault::Malformed)?.next_multiple_of(2);
    }
    Err(Fault::Malformed)
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::tree::tests::seeded())]

    #[test]
    fn an_archive_is_for_what_its_first_object_is_for_and_a_cut_one_for_nothing_else(
        tables in proptest::collection::vec(0..9usize, 0..4),
        cut in 0..400usize,
    ) {
        let member = |name: &str, bytes: &[u8]| {
            [format!("{name:48}{:<10}`\n", bytes.len()).as_bytes(), bytes, &b"\n"[..bytes.len() % 2]].concat()
        };
        let mut archive = ARCHIVE.to_vec();
        tables.iter().for_each(|size| archive.extend(member("/", &vec![0x64; *size])));
        archive.extend(member("a.o/", &[&b"\x7fELF\x02\x01"[..], &[0; 12], &[183, 0]].concat()));
        let expected = (cut >= archive.len()).then_some(Target { is_windows: false, processor: "aarch64" });
        archive.truncate(cut);
        proptest::prop_assert_eq!(Target::read(io::Cursor::new(archive)).unwrap(), expected);
    }
}
