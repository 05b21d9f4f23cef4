//! NVIDIA's fat binaries and cubins. An entry's header is never compressed, and says what its code is for.

use std::io::{Read, Seek};

use bstr::ByteSlice;

use super::elf;
use super::gpu::{CodeKind, Found, GpuCode, MAX_TARGETS};
use super::window::{Fault, Parsed, Window, if_sound};

/// The magic number and the version.
pub(super) const FAT_BINARY: &[u8] = b"\x50\xed\x55\xba\x01\x00";

const ARCHITECTURE_SPECIFIC: u64 = 1 << 20;
const FAMILY_SPECIFIC: u64 = 1 << 21;
const MAX_EMPTY_BYTES: u64 = 8 << 10;

/// Gives the length of the fat binary at `start`.
pub(super) fn fat_binary(window: &mut Window<impl Read + Seek>, start: u64, found: &mut Found) -> Parsed<u64> {
    let mut at = start + window.number(start + 6, 2)?;
    let end = at.checked_add(window.number(start + 8, 8)?).filter(|&end| end <= window.size());
    let end = end.ok_or(Fault::Malformed)?;
    while at < end && found.len() < MAX_TARGETS {
        let (kind, header, payload) = (window.number(at, 2)?, window.number(at + 4, 4)?, window.number(at + 8, 8)?);
        let (number, flags) = (window.number(at + 28, 4)?, window.number(at + 40, 8)?);
        if header < 48 {
            return Err(Fault::Malformed);
        }
        let suffix = match flags {
            _ if flags & ARCHITECTURE_SPECIFIC != 0 => "a",
            _ if flags & FAMILY_SPECIFIC != 0 => "f",
            _ => "",
        };
        let code = match kind {
            1 => Some((CodeKind::Ptx, "compute")),
            2 => Some((CodeKind::Sass, "sm")),
            8 => Some((CodeKind::Lto, "lto")),
            _ => None,
        };
        if let Some((kind, name)) = code {
            let code = GpuCode { kind, target: format!("{name}_{number}{suffix}") };
            if !found.contains(&code) && !is_empty_cubin(window, at + header, payload)? {
                found.insert(code);
            }
        }
        at = (at + header).saturating_add(payload);
    }
    Ok(end - start)
}

/// nvcc leaves one for its default card in a library that has no kernels, or keeps them elsewhere as cuFFT does.
fn is_empty_cubin(window: &mut Window<impl Read + Seek>, start: u64, length: u64) -> Parsed<bool> {
    if length == 0 || length > MAX_EMPTY_BYTES {
        return Ok(false);
    }
    let (payload, mut unpacked) = (window.bytes(start, length)?, Vec::new());
    let mut unpack =
        || zstd::Decoder::with_buffer(&payload[..])?.single_frame().take(MAX_EMPTY_BYTES).read_to_end(&mut unpacked);
    let cubin = if unpack().is_ok_and(|length| (length as u64) < MAX_EMPTY_BYTES) { &unpacked } else { &payload };
    Ok(cubin.starts_with(b"\x7fELF")
        && ![".text.", ".nv.global", ".nv.constant"].iter().any(|it| cubin.contains_str(it)))
}

pub(super) fn cubin(window: &mut Window<impl Read + Seek>, start: u64, abi: u8, flags: u32) -> Parsed<GpuCode> {
    let (number, mut is_specific) = match abi {
        ..8 => (flags & 0xff, flags & 0x800 != 0),
        _ => (flags >> 8 & 0xff, flags & 0x8 != 0),
    };
    // CUDA 13 moved the mark into the first record of this section.
    if let Some([section, ..]) = if_sound(elf::sections(window, start, &[".nv.compat"]))?.as_deref() {
        is_specific |= window.bytes(section.start, 3)? == [2, 9, 1];
    }
    Ok(GpuCode { kind: CodeKind::Sass, target: format!("sm_{number}{}", if is_specific { "a" } else { "" }) })
}
