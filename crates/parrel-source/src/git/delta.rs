//! An object that a pack gives as changes to another.

use std::io::Read;

pub fn byte(rest: &mut impl Read) -> Option<u8> {
    let mut byte = [0];
    rest.read_exact(&mut byte).ok().map(|()| byte[0])
}

/// Seven bits to a byte, the lowest first.
pub fn number(rest: &mut impl Read) -> Option<usize> {
    let mut total = 0;
    for shift in (0..usize::BITS - 7).step_by(7) {
        let next = byte(rest)?;
        total |= usize::from(next & 0x7f) << shift;
        if next & 0x80 == 0 {
            return Some(total);
        }
    }
    None
}

/// Of its base and of its result.
pub fn sizes(mut delta: &[u8]) -> Option<(usize, usize)> {
    Some((number(&mut delta)?, number(&mut delta)?))
}

pub fn apply(base: &[u8], mut delta: &[u8]) -> Option<Vec<u8>> {
    let rest = &mut delta;
    let (base_size, size) = (number(rest)?, number(rest)?);
    parrel_memory::expect(size);
    let mut result = Vec::with_capacity(size);
    while let Some(command) = byte(rest) {
        let piece = if command & 0x80 == 0 {
            rest.split_off(..usize::from(command))?
        } else {
            let (start, length) = (sparse(rest, command & 0xf)?, sparse(rest, command >> 4 & 7)?);
            base.get(start..)?.get(..if length == 0 { 0x10000 } else { length })?
        };
        if piece.is_empty() || result.len() + piece.len() > size {
            return None;
        }
        result.extend_from_slice(piece);
    }
    (base.len() == base_size && result.len() == size).then_some(result)
}

/// A number of which only the bytes marked in `present` are written.
fn sparse(rest: &mut &[u8], present: u8) -> Option<usize> {
    let mut places = (0..4).filter(|place| present >> place & 1 == 1);
    places.try_fold(0, |total, place| Some(total | usize::from(byte(rest)?) << (8 * place)))
}
