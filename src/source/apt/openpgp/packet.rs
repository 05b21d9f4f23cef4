//! The framing of packets, and the numbers in them.

use super::Malformed;

pub(super) const SIGNATURE: u8 = 2;
pub(super) const SECRET_KEY: u8 = 5;
pub(super) const PUBLIC_KEY: u8 = 6;
pub(super) const USER_ID: u8 = 13;
pub(super) const PUBLIC_SUBKEY: u8 = 14;
pub(super) const USER_ATTRIBUTE: u8 = 17;

/// Bytes that are read from their front. Each method gives `None` past their end.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    /// A big-endian number of up to four bytes.
    pub fn number(&mut self, width: usize) -> Option<u32> {
        Some(self.take(width)?.iter().fold(0, |number, byte| number << 8 | u32::from(*byte)))
    }

    /// Bytes that follow their count, which takes `width` bytes.
    pub fn counted(&mut self, width: usize) -> Option<&'a [u8]> {
        let length = self.number(width)?;
        self.take(length as usize)
    }

    /// A big number, which follows the count of its bits.
    pub fn integer(&mut self) -> Option<&'a [u8]> {
        let bits = self.number(2)?;
        self.take(bits.div_ceil(8) as usize)
    }

    /// Bytes that follow a count of one, two or five bytes.
    pub fn sized(&mut self) -> Option<&'a [u8]> {
        let length = match usize::from(self.byte()?) {
            short @ ..192 => short,
            255 => return self.counted(4),
            high => ((high - 192) << 8) + usize::from(self.byte()?) + 192,
        };
        self.take(length)
    }

    fn packet(&mut self) -> Option<(u8, &'a [u8])> {
        let head = self.byte()?;
        match (head >> 6, head & 3) {
            // Only data comes in parts.
            (0b11, _) if (224..255).contains(self.0.first()?) => None,
            (0b11, _) => Some((head & 0x3f, self.sized()?)),
            (0b10, 3) => Some((head >> 2 & 0xf, self.take(self.0.len())?)),
            (0b10, width) => Some((head >> 2 & 0xf, self.counted(1 << width)?)),
            _ => None,
        }
    }
}

/// The tag and the body of each packet. Nothing follows an error.
pub(super) fn packets(bytes: &[u8]) -> impl Iterator<Item = Result<(u8, &[u8]), Malformed>> {
    let mut reader = Reader(bytes);
    std::iter::from_fn(move || {
        let packet = (!reader.0.is_empty()).then(|| reader.packet())?;
        if packet.is_none() {
            reader.0 = &[];
        }
        Some(packet.ok_or("it is not OpenPGP data, or is cut short"))
    })
}
