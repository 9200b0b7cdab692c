//! Bytes to text: UTF-8, or UTF-16 with a byte order mark, as Windows PowerShell writes it.

use std::borrow::Cow;

use super::Fault;

pub(super) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Fault> {
    match bytes {
        [0xFF, 0xFE, 0, 0, ..] | [0, ..] | [_, 0, ..] => Err(fault_after(b"")),
        [0xFF, 0xFE, rest @ ..] => decode_utf16(rest, u16::from_le_bytes).map(Cow::Owned),
        [0xFE, 0xFF, rest @ ..] => decode_utf16(rest, u16::from_be_bytes).map(Cow::Owned),
        _ => str::from_utf8(bytes)
            .map(Cow::Borrowed)
            .map_err(|error| fault_after(&bytes[..error.valid_up_to()])),
    }
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Fault> {
    let (pairs, odd_byte) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(character.map_err(|_| fault_after(text.as_bytes()))?);
    }
    if odd_byte.is_empty() { Ok(text) } else { Err(fault_after(text.as_bytes())) }
}

fn fault_after(valid: &[u8]) -> Fault {
    Fault {
        line: valid.split(|&byte| byte == b'\n').count(),
        column: None,
        cause: "the text is neither UTF-8 nor UTF-16 with a byte order mark; save the file as UTF-8".into(),
    }
}
