//! Sparse files, in GNU tar's old form and its three pax forms. Holes become zeros.

use std::io::{self, Read};

use tar::{GnuExtSparseHeader, GnuSparseHeader, Header};

use super::BLOCK;
use super::header::Record;
use crate::archive::Fault;

const MAX_RUNS: usize = 1 << 20;

pub(super) struct SparseMap {
    /// With the holes.
    pub size: u64,
    /// The offset and the length of each run of data, in turn. `None` if the data begins with them.
    numbers: Option<Vec<u64>>,
}

fn malformed() -> Fault {
    Fault::damaged("its map of holes is malformed")
}

pub(super) fn number(digits: &[u8]) -> Result<u64, Fault> {
    let parsed = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
    parsed.ok_or_else(|| Fault::damaged("a number in a pax header is malformed"))
}

impl SparseMap {
    /// Reads the further blocks of the map, which lie between the header and the data.
    pub fn from_gnu(header: &Header, input: &mut impl Read) -> Result<Self, Fault> {
        let gnu = header.as_gnu().ok_or_else(malformed)?;
        let mut numbers = vec![];
        let mut add = |runs: &[GnuSparseHeader]| {
            for run in runs.iter().filter(|run| !run.is_empty()) {
                numbers.extend([run.offset()?, run.length()?]);
            }
            if numbers.len() > 2 * MAX_RUNS { Err(malformed()) } else { Ok(()) }
        };
        add(&gnu.sparse)?;
        let mut extended = gnu.is_extended();
        while extended {
            let mut more = GnuExtSparseHeader::new();
            input.read_exact(more.as_mut_bytes())?;
            add(more.sparse())?;
            extended = more.is_extended();
        }
        Ok(Self { size: gnu.real_size()?, numbers: Some(numbers) })
    }

    pub fn from_pax(records: &[Record]) -> Result<Option<Self>, Fault> {
        let (mut size, mut numbers, mut in_data) = (None, vec![], false);
        for (key, value) in records {
            match key.strip_prefix(b"GNU.sparse.").unwrap_or_default() {
                b"size" | b"realsize" => size = Some(number(value)?),
                b"major" => in_data = number(value)? > 0,
                b"offset" | b"numbytes" => numbers.push(number(value)?),
                b"map" => numbers = value.split(|byte| *byte == b',').map(number).collect::<Result<_, _>>()?,
                _ => {}
            }
        }
        Ok(size.map(|size| Self { size, numbers: (!in_data).then_some(numbers) }))
    }

    /// The whole file, from the member's data.
    pub fn expand<R: Read>(self, mut data: R) -> Result<impl Read, Fault> {
        let numbers = self.numbers.map_or_else(|| read_map(&mut data), Ok)?;
        let (pairs, []) = numbers.as_chunks() else { return Err(malformed()) };
        let mut stretches = vec![];
        let mut end = 0;
        for &[offset, length] in pairs.iter().chain(&[[self.size, 0]]) {
            stretches.push((offset.checked_sub(end).ok_or_else(malformed)?, length));
            end = offset.checked_add(length).ok_or_else(malformed)?;
        }
        stretches.reverse();
        Ok(Expanded { data, stretches })
    }
}

/// A count and then that many pairs, a number to a line, padded to a block.
fn read_map(data: &mut impl Read) -> Result<Vec<u64>, Fault> {
    let mut consumed = 0_usize;
    let mut line = || {
        let (mut digits, mut byte) = (vec![], [0]);
        while digits.len() <= 20 {
            data.read_exact(&mut byte)?;
            consumed += 1;
            if byte == *b"\n" {
                return number(&digits);
            }
            digits.extend(byte);
        }
        Err(malformed())
    };
    let runs = Some(line()?).filter(|runs| *runs <= MAX_RUNS as u64).ok_or_else(malformed)?;
    let numbers = (0..2 * runs).map(|_| line()).collect::<Result<_, _>>()?;
    data.read_exact(&mut [0; BLOCK][..consumed.wrapping_neg() % BLOCK])?;
    Ok(numbers)
}

struct Expanded<R> {
    data: R,
    /// The lengths of a hole and of the data after it, last first.
    stretches: Vec<(u64, u64)>,
}

impl<R: Read> Read for Expanded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.stretches.pop_if(|stretch| *stretch == (0, 0)).is_some() {}
        let Some((hole, run)) = self.stretches.last_mut() else { return Ok(0) };
        let in_hole = *hole > 0;
        let left = if in_hole { hole } else { run };
        let count = (*left).min(buffer.len() as u64) as usize;
        if in_hole {
            buffer[..count].fill(0);
        } else {
            self.data.read_exact(&mut buffer[..count])?;
        }
        *left -= count as u64;
        Ok(count)
    }
}
