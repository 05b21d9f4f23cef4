//! Clang's offload bundles and AMD's code objects.

use std::io::{Read, Seek};

use super::gpu::{CodeKind, Found, GpuCode, MAX_TARGETS};
use super::window::{Fault, Parsed, Window};

pub(super) const BUNDLE: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
pub(super) const COMPRESSED_BUNDLE: &[u8] = b"CCOB";

const MAX_ID_BYTES: u64 = 256;

/// The processors by their `EF_AMDGPU_MACH` numbers, from 0x20 on, eight to a line.
const PROCESSORS: &str = "\
    600 601 700 701 702 703 704 - \
    801 802 803 810 900 902 904 906 \
    908 909 90c 1010 1011 1012 1030 1031 \
    1032 1033 602 705 805 1035 1034 90a \
    940 1100 1013 1150 1103 1036 1101 1102 \
    1200 1250 1151 941 942 - 1201 950 \
    - 9-generic 10-1-generic 10-3-generic 11-generic 1152 - - \
    1153 12-generic 1251 - - - - 9-4-generic";

/// Reads a bundle's table, and gives the bundle's length.
pub(super) fn bundle(mut input: impl Read, found: &mut Found) -> Parsed<u64> {
    fn next<const N: usize>(input: &mut impl Read) -> Parsed<[u8; N]> {
        let mut bytes = [0; N];
        input.read_exact(&mut bytes).map_err(|_| Fault::Malformed)?;
        Ok(bytes)
    }
    let number = |input: &mut _| next(input).map(u64::from_le_bytes);
    if next::<{ BUNDLE.len() }>(&mut input)? != BUNDLE {
        return Err(Fault::Malformed);
    }
    let mut end = 0;
    for _ in 0..number(&mut input)?.min(MAX_TARGETS as u64) {
        let (offset, size, length) = (number(&mut input)?, number(&mut input)?, number(&mut input)?);
        let mut id = String::new();
        if length > MAX_ID_BYTES || (&mut input).take(length).read_to_string(&mut id).is_err() {
            return Err(Fault::Malformed);
        }
        end = offset.saturating_add(size).max(end);
        found.extend(entry(&id).filter(|_| size > 0));
    }
    Ok(end)
}

/// From an id such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`.
fn entry(id: &str) -> Option<GpuCode> {
    if id.contains("-spirv64-") {
        return Some(GpuCode { kind: CodeKind::Spirv, target: "amdgcnspirv".into() });
    }
    let target = &id[id.find("-gfx")? + 1..];
    target
        .bytes()
        .all(|byte| byte.is_ascii_graphic())
        .then(|| GpuCode { kind: CodeKind::Amdgcn, target: target.into() })
}

/// Decodes no more than the table. Gives the length on disk, which version 1 does not state.
pub(super) fn compressed_bundle(window: &mut Window<impl Read + Seek>, start: u64, found: &mut Found) -> Parsed<u64> {
    let (header, length) = match window.number(start + 4, 2)? {
        1 => (20, 20),
        2 => (24, window.number(start + 8, 4)?),
        3 => (32, window.number(start + 8, 8)?),
        _ => return Err(Fault::Malformed),
    };
    let method = window.number(start + 6, 2)?;
    window.stream(start + header, |input| match method {
        0 => bundle(flate2::bufread::ZlibDecoder::new(input), found),
        1 => {
            let mut decoder = zstd::Decoder::with_buffer(input)?;
            // Clang's window spans the whole bundle; only its first block is ever touched.
            decoder.window_log_max(30)?;
            bundle(decoder, found)
        }
        _ => Err(Fault::Malformed),
    })??;
    Ok(length)
}

pub(super) fn code_object(abi: u8, flags: u32) -> GpuCode {
    let number = (flags & 0xff) as usize;
    let processor = number.checked_sub(0x20).and_then(|index| PROCESSORS.split(' ').nth(index));
    let mut target =
        processor.filter(|&name| name != "-").map_or(format!("amdgcn-{number:#x}"), |name| format!("gfx{name}"));
    for (feature, shift, old_bit) in [("sramecc", 10, 0x200), ("xnack", 8, 0x100)] {
        // From code object version 4, a feature is unsupported, either way, off or on.
        match if abi >= 2 { flags >> shift & 3 } else { u32::from(flags & old_bit != 0) * 3 } {
            2 => target.extend([":", feature, "-"]),
            3 => target.extend([":", feature, "+"]),
            _ => {}
        }
    }
    GpuCode { kind: CodeKind::Amdgcn, target }
}
