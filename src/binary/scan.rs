//! Finding bytes in a stream of any length.

use std::io::{self, Read};

use memchr::memmem::Finder;

const CHUNK_BYTES: usize = 1 << 20;
/// How much is shown on each side of a needle's start.
const MARGIN_BYTES: usize = 1024;

/// Gives `visit` each place where a needle starts: the needle's index, what lies before, and what
/// lies from there on.
pub fn scan(
    mut input: impl Read,
    needles: &[impl AsRef<[u8]>],
    mut visit: impl FnMut(usize, &[u8], &[u8]),
) -> io::Result<()> {
    let finders: Vec<_> = needles.iter().map(Finder::new).collect();
    let (mut buffer, mut start) = (Vec::new(), 0);
    loop {
        let is_last = input.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut buffer)? < CHUNK_BYTES;
        let end = if is_last { buffer.len() } else { buffer.len() - MARGIN_BYTES };
        for (index, finder) in finders.iter().enumerate() {
            for at in finder.find_iter(&buffer[start..]).map(|at| start + at).take_while(|&at| at < end) {
                let around = at.saturating_sub(MARGIN_BYTES)..buffer.len().min(at + MARGIN_BYTES);
                visit(index, &buffer[around.start..at], &buffer[at..around.end]);
            }
        }
        if is_last {
            return Ok(());
        }
        buffer.drain(..end - MARGIN_BYTES);
        start = MARGIN_BYTES;
    }
}

/// ASCII `text` in little-endian characters of `width` bytes.
pub fn widened(text: &str, width: usize) -> Vec<u8> {
    text.bytes().flat_map(|byte| std::iter::once(byte).chain(std::iter::repeat_n(0, width - 1))).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::tree::tests::seeded())]

        #[test]
        fn a_needle_is_seen_once_and_whole_wherever_a_chunk_ends(
            edge in prop::sample::select(vec![CHUNK_BYTES - MARGIN_BYTES, CHUNK_BYTES]),
            back in 0..24_usize,
            tail in prop::sample::select(vec![0, 1, 3000]),
        ) {
            let bytes = [&vec![0; edge - back][..], b"before|needle|after", &vec![0; tail]].concat();
            let mut seen = vec![];
            scan(&bytes[..], &["absent", "|needle"], |index, before, from| {
                seen.push((index, before.ends_with(b"\0before"), from.starts_with(b"|needle|after")));
            })?;
            prop_assert_eq!(seen, [(1, true, true)]);
        }
    }
}
