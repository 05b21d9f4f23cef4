//! OpenPGP data as text. Its checksum is not checked, as RFC 9580 asks.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use super::Malformed;

const BEGIN: &str = "-----BEGIN PGP ";
const END: &str = "-----END PGP ";
const MESSAGE: &[u8] = b"-----BEGIN PGP SIGNED MESSAGE-----";
const SIGNATURE: &[u8] = b"-----BEGIN PGP SIGNATURE-----";
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// The packets of a binary file, or else those of each armoured block in it.
pub fn packets_in(file: &[u8]) -> Vec<Result<Vec<u8>, Malformed>> {
    let text = String::from_utf8_lossy(file);
    let blocks = Vec::from_iter(text.split(BEGIN).skip(1).map(|block| Ok(decode(block)?.0)));
    if blocks.is_empty() { vec![Ok(file.to_vec())] } else { blocks }
}

/// `block` starts inside its first line. Also gives what follows its last.
fn decode(block: &str) -> Result<(Vec<u8>, &str), Malformed> {
    let (body, last) = block.split_once(END).ok_or("its armour has no end")?;
    let is_data = |line: &&str| !(line.contains(':') || (line.starts_with('=') && line.len() == "=abcd".len()));
    let data: String = body.lines().skip(1).map(str::trim).filter(is_data).collect();
    let rest = last.split_once("-----").map_or("", |(_, rest)| rest);
    Ok((BASE64.decode(data).map_err(|_| "its armour is damaged")?, rest))
}

pub struct Cleartext {
    /// In the form that was signed.
    pub text: Vec<u8>,
    /// Those of its signatures.
    pub packets: Vec<u8>,
}

/// `None` if it is no signed text.
pub fn cleartext(file: &[u8]) -> Option<Result<Cleartext, Malformed>> {
    let rest = file.trim_ascii_start().strip_prefix(MESSAGE)?;
    Some(split_cleartext(rest))
}

fn split_cleartext(rest: &[u8]) -> Result<Cleartext, Malformed> {
    let blanks = |line: &[u8]| line.iter().rev().take_while(|byte| b" \t\r".contains(byte)).count();
    let mut lines = rest.split(|byte| *byte == b'\n').map(|line| &line[..line.len() - blanks(line)]);
    let is_alone = lines.next().is_some_and(<[u8]>::is_empty);
    // Any other header could pass for a part of the text.
    if !(is_alone && lines.by_ref().take_while(|line| !line.is_empty()).all(|line| line.starts_with(b"Hash:"))) {
        return Err("it has text before its signed part");
    }
    let mut text = Vec::new();
    for line in lines.by_ref().take_while(|line| *line != SIGNATURE) {
        text.push(match line {
            [b'-'] => &[][..],
            [b'-', b' ', escaped @ ..] => escaped,
            [b'-', ..] => return Err("its signed part has a line that starts with a dash"),
            _ => line,
        });
    }
    let block = lines.fold(String::new(), |block, line| block + "\n" + &String::from_utf8_lossy(line));
    match decode(&block)? {
        (packets, after) if after.trim().is_empty() => Ok(Cleartext { text: text.join(&b"\r\n"[..]), packets }),
        _ => Err("it has text after its signature"),
    }
}
