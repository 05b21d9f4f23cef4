//! gzip, xz, zstd and bzip2, told apart by their first bytes. Each may be several streams end to
//! end, as parallel compressors write them, and be padded with zeros, as bsdtar does in a pipe.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::sync::atomic::{AtomicBool, Ordering};

use bzip2::bufread::BzDecoder;
use flate2::bufread::GzDecoder;
use liblzma::stream::{Action, MtStreamBuilder, Status, Stream};
use zstd::stream::raw::{self, DParameter, Operation};

use super::{stream, tar};

const BUFFER_BYTES: usize = 128 << 10;
/// Room for one of the 24 MiB blocks that `xz -T` and `dpkg-deb` write, with its input and dictionary.
const XZ_THREAD_BYTES: u64 = 40 << 20;
/// More would take an import past 256 MB.
const XZ_MAX_THREADS: usize = 4;
/// `xz -9` needs 65 MiB, and `zstd --long=30` all of it.
const MAX_WINDOW_BYTES: u64 = 1 << 30;

/// The cause of an [`io::Error`] for a stream that is sound.
#[derive(Debug, thiserror::Error)]
#[error("it was compressed with a window of more than {} GiB, which is forge's limit", MAX_WINDOW_BYTES >> 30)]
pub struct WindowTooLarge;

#[derive(Clone, Copy)]
pub(super) enum Compression {
    Gzip,
    Xz,
    Zstd,
    Bzip2,
}

impl Compression {
    pub fn of(head: &[u8]) -> Option<Self> {
        match head {
            // A tar begins with a file's name, which can be anything.
            _ if tar::begins(head) => None,
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            // The second is a skippable frame, which pzstd puts first.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Some(Self::Bzip2),
            _ => None,
        }
    }
}

pub fn is_compressed(head: &[u8]) -> bool {
    Compression::of(head).is_some()
}

/// The bytes of `reader`, decompressed if they are compressed. Reading fails where they are cut
/// short or fail their check. The caller bounds how much it reads.
pub fn decompress<'a>(reader: impl Read + Send + 'a) -> Box<dyn Read + Send + 'a> {
    decoder(reader).unwrap_or_else(|error| Box::new(Failed(error)))
}

fn decoder<'a>(reader: impl Read + Send + 'a) -> io::Result<Box<dyn Read + Send + 'a>> {
    let (head, reader) = stream::peek(reader, tar::BLOCK)?;
    let Some(compression) = Compression::of(&head) else { return Ok(Box::new(reader)) };
    let input = BufReader::with_capacity(BUFFER_BYTES, reader);
    Ok(match compression {
        Compression::Gzip => Box::new(Streams::new(input, GzDecoder::new, GzDecoder::into_inner)),
        Compression::Xz => Box::new(Xz { input, stream: None, threads: XzThreads::claim(&head) }),
        Compression::Zstd => Box::new(Zstd::new(input)?),
        Compression::Bzip2 => Box::new(Streams::new(input, BzDecoder::new, BzDecoder::into_inner)),
    })
}

struct Failed(io::Error);

impl Read for Failed {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        let again = io::Error::new(self.0.kind(), self.0.to_string());
        Err(std::mem::replace(&mut self.0, again))
    }
}

/// Skips the zeros that may pad a stream, and says whether another follows.
fn another_stream(input: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let buffer = input.fill_buf()?;
        match buffer.iter().take_while(|byte| **byte == 0).count() {
            0 => return Ok(!buffer.is_empty()),
            zeros => input.consume(zeros),
        }
    }
}

/// A decoder for each stream in turn. The crates' own readers of several streams refuse padding.
struct Streams<R, D> {
    decoder: Option<D>,
    begin: fn(R) -> D,
    end: fn(D) -> R,
}

impl<R, D> Streams<R, D> {
    fn new(input: R, begin: fn(R) -> D, end: fn(D) -> R) -> Self {
        Self { decoder: Some(begin(input)), begin, end }
    }
}

impl<R: BufRead, D: Read> Read for Streams<R, D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.decoder {
            let count = decoder.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            if let Some(mut input) = self.decoder.take().map(self.end)
                && another_stream(&mut input)?
            {
                self.decoder = Some((self.begin)(input));
            }
        }
        Ok(0)
    }
}

/// One decoder serves all frames, as a layer may have one for each file.
struct Zstd<R> {
    input: R,
    decoder: raw::Decoder<'static>,
    in_frame: bool,
}

impl<R> Zstd<R> {
    fn new(input: R) -> io::Result<Self> {
        let mut decoder = raw::Decoder::new()?;
        decoder.set_parameter(DParameter::WindowLogMax(MAX_WINDOW_BYTES.ilog2()))?;
        Ok(Self { input, decoder, in_frame: false })
    }
}

impl<R: BufRead> Read for Zstd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !buffer.is_empty() && (self.in_frame || another_stream(&mut self.input)?) {
            let input = self.input.fill_buf()?;
            let at_end = input.is_empty();
            // The crate gives an error's text alone.
            let step = self.decoder.run_on_buffers(input, buffer).map_err(|error| {
                if error.to_string().contains("too much memory") { io::Error::other(WindowTooLarge) } else { error }
            })?;
            self.input.consume(step.bytes_read);
            self.in_frame = step.remaining > 0;
            if step.bytes_written > 0 {
                return Ok(step.bytes_written);
            }
            if at_end && self.in_frame {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(0)
    }
}

/// liblzma's threaded decoder stops after one stream, so each gets its own.
struct Xz<R> {
    input: R,
    stream: Option<Stream>,
    threads: Option<XzThreads>,
}

impl<R: BufRead> Read for Xz<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !buffer.is_empty() {
            let stream = match &mut self.stream {
                Some(stream) => stream,
                None if !another_stream(&mut self.input)? => break,
                none => none.insert(xz_stream(self.threads.as_ref())?),
            };
            let input = self.input.fill_buf()?;
            let action = if input.is_empty() { Action::Finish } else { Action::Run };
            let before = (stream.total_in(), stream.total_out());
            let status = stream.process(input, buffer, action).map_err(|error| match error {
                liblzma::stream::Error::MemLimit => io::Error::other(WindowTooLarge),
                other => other.into(),
            })?;
            let count = (stream.total_out() - before.1) as usize;
            self.input.consume((stream.total_in() - before.0) as usize);
            match status {
                Status::StreamEnd => self.stream = None,
                // This is liblzma's "no progress is possible".
                Status::MemNeeded => return Err(ErrorKind::UnexpectedEof.into()),
                _ => {}
            }
            if count > 0 {
                return Ok(count);
            }
        }
        Ok(0)
    }
}

fn xz_stream(threads: Option<&XzThreads>) -> Result<Stream, liblzma::stream::Error> {
    let count = crate::parallel::cores().min(XZ_MAX_THREADS);
    match threads {
        None => Stream::new_stream_decoder(MAX_WINDOW_BYTES, 0),
        Some(_) => MtStreamBuilder::new()
            .threads(count as u32)
            .timeout_ms(0)
            .memlimit_threading(XZ_THREAD_BYTES * count as u64)
            .memlimit_stop(MAX_WINDOW_BYTES)
            .decoder(),
    }
}

/// The right to decode blocks side by side. That holds whole blocks in memory, so one stream in
/// the process has it at a time, however many debs are being unpacked.
struct XzThreads;

static XZ_THREADS_TAKEN: AtomicBool = AtomicBool::new(false);

impl XzThreads {
    fn claim(head: &[u8]) -> Option<Self> {
        // Compressors cut blocks at a round size; a first block of any other size is the only one.
        let several_blocks = first_block_size(head)?.is_multiple_of(64 << 10);
        (several_blocks && crate::parallel::cores() > 1 && !XZ_THREADS_TAKEN.swap(true, Ordering::Acquire))
            .then(|| Self)
    }
}

impl Drop for XzThreads {
    fn drop(&mut self) {
        XZ_THREADS_TAKEN.store(false, Ordering::Release);
    }
}

/// The expanded size of an xz file's first block, if its header states both sizes. Only such
/// blocks can be decoded side by side.
fn first_block_size(head: &[u8]) -> Option<u64> {
    let (flags, sizes) = head.get(13..)?.split_first()?;
    let expanded = sizes.split_inclusive(|byte| byte & 0x80 == 0).nth(1).filter(|_| flags & 0xc0 == 0xc0)?;
    Some(expanded.iter().rev().fold(0, |size, byte| size << 7 | u64::from(byte & 0x7f)))
}

/// The format before xz, which old debs use.
pub(super) fn legacy_lzma(reader: impl Read + Send) -> io::Result<impl Read + Send> {
    Ok(liblzma::read::XzDecoder::new_stream(reader, Stream::new_lzma_decoder(MAX_WINDOW_BYTES)?))
}
