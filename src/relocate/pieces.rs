//! Reading a file of any size in pieces, none of which ends in the middle of a path.

use std::io::{self, Read};

use memchr::memmem;

pub(super) const PIECE_BYTES: usize = 1 << 20;

pub(super) struct Pieces<'a, R> {
    input: R,
    buffer: Vec<u8>,
    /// How much of the buffer the last piece was.
    given: usize,
    whole: &'a str,
}

impl<'a, R: Read> Pieces<'a, R> {
    /// Pieces end at a line break or a NUL. Where a megabyte has neither, `whole` is still never cut.
    pub fn new(input: R, size: u64, whole: &'a str) -> Self {
        Self { input, buffer: Vec::with_capacity(size.min(PIECE_BYTES as u64) as usize), given: 0, whole }
    }

    pub fn next(&mut self) -> io::Result<Option<&mut [u8]>> {
        self.buffer.drain(..self.given);
        let room = PIECE_BYTES - self.buffer.len();
        let at_end = (&mut self.input).take(room as u64).read_to_end(&mut self.buffer)? < room;
        self.given = if at_end { self.buffer.len() } else { self.cut() };
        Ok((self.given > 0).then(|| &mut self.buffer[..self.given]))
    }

    fn cut(&self) -> usize {
        if let Some(last) = memchr::memrchr2(0, b'\n', &self.buffer) {
            return last + 1;
        }
        let cut = self.buffer.len() - self.whole.len();
        let near = cut - self.whole.len();
        memmem::find(&self.buffer[near..], self.whole.as_bytes()).map_or(cut, |start| near + start)
    }
}

pub(super) fn contains(text: &[u8], needle: &str) -> bool {
    memmem::find(text, needle.as_bytes()).is_some()
}

/// `text`, with what `with` gives for each place where `needle` starts.
pub(super) fn replace_each<'a>(text: &[u8], needle: &str, mut with: impl FnMut(usize) -> &'a [u8]) -> Vec<u8> {
    let mut output = Vec::with_capacity(text.len());
    let mut copied = 0;
    for start in memmem::find_iter(text, needle.as_bytes()) {
        output.extend_from_slice(&text[copied..start]);
        output.extend_from_slice(with(start));
        copied = start + needle.len();
    }
    output.extend_from_slice(&text[copied..]);
    output
}

pub(super) fn replace(text: &[u8], needle: &str, with: impl AsRef<[u8]>) -> Vec<u8> {
    bstr::ByteSlice::replace(text, needle, with)
}

/// `text`, with a backslash before each of the `special` bytes.
pub(super) fn backslashed(text: &[u8], special: &[u8]) -> Vec<u8> {
    text.iter().flat_map(|byte| special.contains(byte).then_some(b'\\').into_iter().chain([*byte])).collect()
}

/// Replaces `needle` by bytes of the same length.
pub(super) fn overwrite(text: &mut [u8], needle: &str, with: &[u8]) {
    let starts: Vec<_> = memmem::find_iter(text, needle.as_bytes()).collect();
    for start in starts {
        text[start..start + needle.len()].copy_from_slice(with);
    }
}

/// Bytes that take the place of as many in a binary file.
pub(super) struct Edit {
    pub offset: u64,
    pub bytes: Vec<u8>,
}

impl Edit {
    /// Makes the part of the change that falls in `piece`, which begins at `start` in the file.
    pub fn apply(&self, piece: &mut [u8], start: u64) {
        let from = self.offset.max(start);
        let to = (self.offset + self.bytes.len() as u64).min(start + piece.len() as u64);
        if from < to {
            let part = |origin: u64| (from - origin) as usize..(to - origin) as usize;
            piece[part(start)].copy_from_slice(&self.bytes[part(self.offset)]);
        }
    }
}
