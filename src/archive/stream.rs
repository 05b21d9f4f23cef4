//! Readers that the formats share.

use std::io::{self, BufRead, Chain, Cursor, ErrorKind, Read};
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};

const CHUNK_BYTES: usize = 256 << 10;
const CHUNKS_AHEAD: usize = 8;

pub(super) type Peeked<R> = Chain<Cursor<Vec<u8>>, R>;

/// Up to `count` first bytes, and a reader that still begins with them.
pub(super) fn peek<R: Read>(mut reader: R, count: usize) -> io::Result<(Vec<u8>, Peeked<R>)> {
    let mut head = Vec::with_capacity(count);
    reader.by_ref().take(count as u64).read_to_end(&mut head)?;
    Ok((head.clone(), Cursor::new(head).chain(reader)))
}

/// Keeps the reader's own error, which the decoders above it reword.
pub(super) struct Watched<R> {
    reader: R,
    failure: Option<io::Error>,
}

impl<R> Watched<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, failure: None }
    }

    pub fn failure(self) -> Option<io::Error> {
        self.failure
    }
}

impl<R: Read> Read for Watched<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.reader.read(buffer) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => {
                    self.failure.get_or_insert(error);
                    return Err(io::Error::other("the input failed"));
                }
                count => return count,
            }
        }
    }
}

/// The next so many bytes of a reader. Unlike [`io::Take`], it fails if there are fewer.
pub(super) struct Exactly<R>(io::Take<R>);

impl<R: Read> Exactly<R> {
    pub fn new(reader: R, count: u64) -> Self {
        Self(reader.take(count))
    }

    /// Discards what is left.
    pub fn skip(mut self) -> io::Result<()> {
        io::copy(&mut self, &mut io::sink()).map(drop)
    }
}

impl<R: Read> Read for Exactly<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if !buffer.is_empty() && self.0.limit() > 0 => Err(ErrorKind::UnexpectedEof.into()),
            count => Ok(count),
        }
    }
}

/// Gives `consume` the bytes of `reader`, which a thread of its own reads a little ahead. This is
/// one stage of the pipeline: whatever `reader` computes overlaps with the work of `consume`.
pub(super) fn read_ahead<T, E: From<io::Error>>(
    reader: impl Read + Send,
    consume: impl FnOnce(&mut Ahead) -> Result<T, E>,
) -> Result<T, E> {
    let (fill, filled) = sync_channel(CHUNKS_AHEAD);
    let (spend, spent) = channel();
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, move || produce(reader, &fill, &spent))?;
        // Dropped before the scope waits, which stops the producer.
        let mut ahead = Ahead { filled, spend, chunk: Cursor::default() };
        consume(&mut ahead)
    })
}

fn produce(mut reader: impl Read, fill: &SyncSender<io::Result<Vec<u8>>>, spent: &Receiver<Vec<u8>>) {
    loop {
        let mut chunk = spent.try_recv().ok().filter(|chunk| !chunk.is_empty()).unwrap_or_else(|| vec![0; CHUNK_BYTES]);
        let mut length = 0;
        let end = loop {
            match reader.read(&mut chunk[length..]) {
                Ok(0) => break Some(Ok(())),
                Ok(count) if length + count == chunk.len() => break None,
                Ok(count) => length += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => break Some(Err(error)),
            }
        };
        if end.is_some() {
            chunk.truncate(length);
        }
        if !chunk.is_empty() && fill.send(Ok(chunk)).is_err() {
            return;
        }
        if let Some(end) = end {
            if let Err(error) = end {
                fill.send(Err(error)).ok();
            }
            return;
        }
    }
}

pub(super) struct Ahead {
    filled: Receiver<io::Result<Vec<u8>>>,
    spend: Sender<Vec<u8>>,
    chunk: Cursor<Vec<u8>>,
}

impl BufRead for Ahead {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.chunk.fill_buf()?.is_empty()
            && let Ok(next) = self.filled.recv()
        {
            self.spend.send(std::mem::replace(&mut self.chunk, Cursor::new(next?)).into_inner()).ok();
        }
        self.chunk.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        self.chunk.consume(count);
    }
}

impl Read for Ahead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.chunk.read(buffer)
    }
}
