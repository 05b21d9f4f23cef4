//! What the two sides send each other: a line of greeting, and then frames.
//!
//! A frame is a byte for its kind, a length as a little-endian `u32`, the payload and a newline,
//! since `srun` holds output back until a line ends. Packets and events are JSON, and data is zstd.

use std::io::{self, BufRead, Cursor, Read, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::order::{Made, Order};
use crate::digest::TreeId;
use crate::lockfile::BUILDER;
use crate::report::Message;

const GREETING: &str = "forge-remote-job ";
/// Stands for this file and for what is sent in what order.
const PROTOCOL: u32 = 1;
/// How much a login script may print before the greeting.
const MAX_NOISE_BYTES: u64 = 1 << 20;
const MAX_FRAME_BYTES: u32 = 256 << 20;
const DATA_BYTES: usize = 1 << 20;

/// One turn of the conversation.
#[derive(Serialize, Deserialize)]
pub(super) enum Packet {
    Order(Box<Order>),
    Lacking(Vec<TreeId>),
    /// A tree's manifest of so many bytes follows.
    Manifest(u64),
    /// The names of a compiler cache's entries.
    Entries(Vec<String>),
    /// The places, among the files or entries just named, of those to send.
    Wanted(Vec<usize>),
    Made(Made),
}

/// News for the user, which may come between any two frames.
#[derive(Serialize, Deserialize)]
pub(super) enum Event {
    Status {
        verb: String,
        subject: String,
    },
    Started {
        verb: String,
        subject: String,
    },
    Total(u64),
    Advanced(u64),
    Output(String),
    Warning(Message),
    /// The end of the conversation.
    Failed(Message),
}

pub(super) enum Frame {
    Packet(Packet),
    Event(Event),
    Data(Vec<u8>),
}

/// The two sides must agree in all of it.
pub(super) fn version() -> String {
    format!("{} (builder {BUILDER}, protocol {PROTOCOL})", env!("CARGO_PKG_VERSION"))
}

/// The version of the far side, or `None` if its output ends before any greeting.
pub(super) fn read_greeting(input: &mut impl BufRead) -> Option<String> {
    let mut lines = input.take(MAX_NOISE_BYTES).split(b'\n').map_while(Result::ok);
    lines.find_map(|line| Some(String::from_utf8_lossy(&line).split_once(GREETING)?.1.to_owned()))
}

pub(super) fn garbled(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

impl Frame {
    pub fn read(input: &mut impl Read) -> io::Result<Self> {
        let mut header = [0; 5];
        input.read_exact(&mut header)?;
        let [kind, length @ ..] = header;
        let length = u32::from_le_bytes(length);
        if !b"PED".contains(&kind) || length > MAX_FRAME_BYTES {
            return Err(garbled("something else than forge wrote into the stream"));
        }
        let mut payload = vec![0; length as usize + 1];
        input.read_exact(&mut payload)?;
        match (payload.pop(), kind) {
            (Some(b'\n'), b'P') => Ok(Self::Packet(serde_json::from_slice(&payload)?)),
            (Some(b'\n'), b'E') => Ok(Self::Event(serde_json::from_slice(&payload)?)),
            (Some(b'\n'), _) => Ok(Self::Data(zstd::bulk::decompress(&payload, DATA_BYTES)?)),
            _ => Err(garbled("the stream was changed on its way")),
        }
    }
}

/// Threads may share it. Only one of them sends packets and data at a time.
#[derive(Clone)]
pub(super) struct Sender(Arc<Mutex<Box<dyn Write + Send>>>);

impl Sender {
    pub fn new(output: impl Write + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(Box::new(output))))
    }

    pub fn greet(&self) -> io::Result<()> {
        self.write(format!("{GREETING}{}\n", version()).as_bytes())
    }

    pub fn packet(&self, packet: &Packet) -> io::Result<()> {
        self.frame(b'P', &serde_json::to_vec(packet)?)
    }

    /// If the link is gone, the reading side learns of it.
    pub fn event(&self, event: &Event) {
        serde_json::to_vec(event).ok().map(|json| self.frame(b'E', &json));
    }

    /// For bytes that the other side knows the number of. It must be flushed.
    pub fn data(&self) -> impl Write {
        io::BufWriter::with_capacity(DATA_BYTES, DataFrames(self))
    }

    fn frame(&self, kind: u8, payload: &[u8]) -> io::Result<()> {
        let length = u32::try_from(payload.len()).map_err(io::Error::other)?;
        self.write(&[&[kind][..], &length.to_le_bytes(), payload, b"\n"].concat())
    }

    fn write(&self, bytes: &[u8]) -> io::Result<()> {
        let mut output = self.0.lock();
        output.write_all(bytes).and_then(|()| output.flush()).map_err(broken)
    }
}

struct DataFrames<'a>(&'a Sender);

impl Write for DataFrames<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(DATA_BYTES)];
        self.0.frame(b'D', &zstd::bulk::compress(bytes, 1)?).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Tells a failure of the link from one of this machine's disk.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Broken(io::Error);

fn broken(error: io::Error) -> io::Error {
    io::Error::other(Broken(error))
}

/// The link's own error, if that is what `error` is.
pub(super) fn as_broken(error: &io::Error) -> Option<&io::Error> {
    let own = || (error.kind() == io::ErrorKind::InvalidData).then_some(error);
    error.get_ref()?.downcast_ref::<Broken>().map(|Broken(error)| error).or_else(own)
}

/// Reading it gives the data that comes next.
pub(super) struct Receiver<'a> {
    /// It never gives an event.
    next: Box<dyn FnMut() -> io::Result<Frame> + Send + 'a>,
    data: Cursor<Vec<u8>>,
}

impl<'a> Receiver<'a> {
    pub fn new(
        mut frames: impl FnMut() -> io::Result<Frame> + Send + 'a,
        mut on_event: impl FnMut(Event) -> io::Result<()> + Send + 'a,
    ) -> Self {
        let next = move || loop {
            match frames().map_err(broken)? {
                Frame::Event(event) => on_event(event)?,
                other => return Ok(other),
            }
        };
        Self { next: Box::new(next), data: Cursor::default() }
    }

    pub fn discard(&mut self) -> io::Result<()> {
        (self.next)().map(drop)
    }

    pub fn packet(&mut self) -> io::Result<Packet> {
        if let Frame::Packet(packet) = (self.next)()? { Ok(packet) } else { Err(out_of_turn()) }
    }
}

impl Read for Receiver<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.data.fill_buf()?.is_empty() && !buffer.is_empty() {
            let Frame::Data(data) = (self.next)()? else { return Err(out_of_turn()) };
            self.data = Cursor::new(data);
        }
        self.data.read(buffer)
    }
}

pub(super) fn out_of_turn() -> io::Error {
    garbled("the other side spoke out of turn")
}
