//! gzip on every core. Each block is compressed by itself, so the bytes do not depend on the threads.
//! They are one gzip member all the same, since some readers stop after the first.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver};

use flate2::{Compress, Compression, Crc, FlushCompress};

const BLOCK_BYTES: usize = 1 << 20;
/// With no name, no time and no system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
/// An empty block that is marked as the last.
const END: [u8; 2] = [3, 0];

/// It waits for rayon's threads, so it must not be used on one.
pub(super) struct Gzip<W> {
    output: W,
    block: Vec<u8>,
    under_way: VecDeque<Receiver<io::Result<Vec<u8>>>>,
    crc: Crc,
}

impl<W: Write> Gzip<W> {
    pub fn new(mut output: W) -> io::Result<Self> {
        output.write_all(&HEADER)?;
        Ok(Self { output, block: Vec::new(), under_way: VecDeque::new(), crc: Crc::new() })
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.end_block(0)?;
        self.output.write_all(&[&END[..], &self.crc.sum().to_le_bytes(), &self.crc.amount().to_le_bytes()].concat())?;
        Ok(self.output)
    }

    /// Starts on the block, and writes earlier ones until at most `left` are under way.
    fn end_block(&mut self, left: usize) -> io::Result<()> {
        let block = std::mem::replace(&mut self.block, Vec::with_capacity(BLOCK_BYTES));
        self.crc.update(&block);
        let (sender, receiver) = mpsc::channel();
        rayon::spawn(move || drop(sender.send(deflate(&block))));
        self.under_way.push_back(receiver);
        for receiver in self.under_way.drain(..self.under_way.len().saturating_sub(left)) {
            self.output.write_all(&receiver.recv().map_err(io::Error::other)??)?;
        }
        Ok(())
    }
}

impl<W: Write> Write for Gzip<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.block.len() == BLOCK_BYTES {
            self.end_block(2 * rayon::current_num_threads())?;
        }
        let count = bytes.len().min(BLOCK_BYTES - self.block.len());
        self.block.extend_from_slice(&bytes[..count]);
        Ok(count)
    }

    /// Ending a block early would change the bytes.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Ends on a whole byte, so that another block can follow.
fn deflate(block: &[u8]) -> io::Result<Vec<u8>> {
    let mut packed = Vec::with_capacity(block.len() + block.len() / 4 + 1024);
    let mut compress = Compress::new(Compression::default(), false);
    compress.compress_vec(block, &mut packed, FlushCompress::Sync)?;
    if compress.total_in() != block.len() as u64 || packed.len() == packed.capacity() {
        return Err(io::Error::other("a block grew more than deflate allows"));
    }
    Ok(packed)
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn any_length_is_one_member_whose_bytes_do_not_depend_on_the_writes() {
        let mut noise = vec![0; 2 * BLOCK_BYTES + 1];
        blake3::Hasher::new().finalize_xof().fill(&mut noise[BLOCK_BYTES / 2..]);
        for length in [0, 1, BLOCK_BYTES - 1, BLOCK_BYTES, noise.len()] {
            let [whole, pieces] = [usize::MAX, 7919].map(|size| {
                let mut gzip = Gzip::new(Vec::new()).unwrap();
                noise[..length].chunks(size).for_each(|piece| gzip.write_all(piece).and(gzip.flush()).unwrap());
                gzip.finish().unwrap()
            });
            let mut read = Vec::new();
            flate2::read::GzDecoder::new(&whole[..]).read_to_end(&mut read).unwrap();
            assert!(whole == pieces && read == noise[..length], "{length}");
        }
    }
}
