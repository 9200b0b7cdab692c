//! Base 64, base 32 and checksums.

pub use base16ct::lower::encode_string as hex;
use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, GeneralPurposeConfig},
};
use ring::digest;

use crate::{Library, Text};

/// Go does not mind stray bits in the last character.
pub const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);
const BASE32: &[u8; 32] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";

pub fn add(library: &mut Library) {
    library.add("b64enc", |text: Text| BASE64.encode(&*text));
    library.add("b64dec", |text: Text| from_base64(&text).unwrap_or_else(|at| illegal(64, at)));
    library.add("b32enc", |text: Text| to_base32(&text));
    library.add("b32dec", |text: Text| from_base32(&unbroken(&text)).unwrap_or_else(|at| illegal(32, at)));
    library
        .add("sha1sum", |text: Text| hex(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, &text).as_ref()));
    library.add("sha256sum", |text: Text| sha256(&text));
    library.add("sha512sum", |text: Text| hex(digest::digest(&digest::SHA512, &text).as_ref()));
    library.add("adler32sum", |text: Text| {
        let (low, high) = text.iter().fold((1, 0), |(low, high), byte| {
            let low = (low + u32::from(*byte)) % 65521;
            (low, (high + low) % 65521)
        });
        (high << 16 | low).to_string()
    });
}

pub fn sha256(bytes: &[u8]) -> String {
    hex(digest::digest(&digest::SHA256, bytes).as_ref())
}

/// Sprig gives the error as the result.
fn illegal(base: u8, at: usize) -> Vec<u8> {
    format!("illegal base{base} data at input byte {at}").into()
}

fn unbroken(text: &[u8]) -> Vec<u8> {
    text.iter().copied().filter(|byte| !b"\r\n".contains(byte)).collect()
}

/// The error is the offset that Go blames.
pub fn from_base64(text: &[u8]) -> Result<Vec<u8>, usize> {
    BASE64.decode(text).or_else(|_| BASE64.decode(unbroken(text))).map_err(|_| {
        let is_digit = |byte: u8| byte.is_ascii_alphanumeric() || b"+/".contains(&byte);
        let mut rest =
            text.iter().copied().enumerate().filter(|(_, byte)| !b"\r\n".contains(byte)).peekable();
        let digits = std::iter::from_fn(|| rest.next_if(|(_, byte)| is_digit(*byte))).count() % 4;
        match (rest.next(), rest.next(), digits) {
            (None, ..) => text.len() - digits,
            (Some((_, b'=')), Some((_, b'=')), 2) => rest.next().map_or(text.len(), |(at, _)| at),
            (Some((_, b'=')), next, 2 | 3) => next.map_or(text.len(), |(at, _)| at + digits - 3),
            (Some((at, _)), ..) => at,
        }
    })
}

fn to_base32(bytes: &[u8]) -> Vec<u8> {
    let group = |chunk: &[u8]| {
        let bits = chunk.iter().fold(0, |bits, byte| bits << 8 | u64::from(*byte)) << (8 * (5 - chunk.len()));
        std::array::from_fn::<_, 8, _>(|index| {
            if index * 5 < chunk.len() * 8 { BASE32[(bits >> (35 - 5 * index) & 31) as usize] } else { b'=' }
        })
    };
    bytes.chunks(5).flat_map(group).collect()
}

fn from_base32(text: &[u8]) -> Result<Vec<u8>, usize> {
    let mut bytes = Vec::new();
    for start in (0..text.len()).step_by(8) {
        let rest = &text[start..];
        let digits = rest.iter().take(8).map_while(|byte| BASE32.iter().position(|digit| digit == byte));
        let (count, bits) = digits.fold((0, 0), |(count, bits), digit| (count + 1, bits << 5 | digit as u64));
        bytes.extend(&(bits << (5 * (8 - count))).to_be_bytes()[3..3 + count * 5 / 8]);
        match rest.get(count) {
            _ if count == 8 => {}
            None => return Err(start),
            Some(b'=') if count >= 2 && rest.len() - count <= 8 => {
                let padding = rest.get(count..8).ok_or(text.len())?;
                return match padding.iter().position(|byte| *byte != b'=') {
                    Some(stray) => Err(start + count + stray - 1),
                    None if count % 3 == 0 => Err(start + count),
                    None => Ok(bytes),
                };
            }
            Some(_) => return Err(start + count),
        }
    }
    Ok(bytes)
}
