//! The objects in a pack. Each is filed under the id that its content has, so none can pass for another.

use std::{collections::HashMap, io::Read};

use flate2::bufread::ZlibDecoder;
use ring::digest::{self, SHA1_FOR_LEGACY_USE_ONLY as SHA1};

use super::delta::{self, byte, number};
use crate::{
    content::{MOST_BYTES, MOST_FILES, too_large},
    digest::hex,
};

pub const ID_BYTES: usize = 20;
const HEADER_BYTES: usize = 12;

/// By id, in hexadecimal.
pub type Objects = HashMap<String, Object>;

pub struct Object {
    /// `commit`, `tree`, `blob` or `tag`.
    pub kind: &'static str,
    pub bytes: Vec<u8>,
}

/// What a delta is against.
#[derive(PartialEq, Eq, Hash)]
enum Base {
    Offset(usize),
    Id(String),
}

enum Entry {
    Whole(&'static str),
    Delta(Base),
}

pub fn damaged() -> String {
    "the pack that the server sent is damaged".into()
}

pub fn objects(pack: &[u8]) -> Result<Objects, String> {
    let (body, checksum) = pack.split_last_chunk::<ID_BYTES>().ok_or_else(damaged)?;
    if digest::digest(&SHA1, body).as_ref() != checksum {
        return Err("the pack that the server sent does not match its checksum".into());
    }
    let Some(([b'P', b'A', b'C', b'K', 0, 0, 0, 2 | 3, count @ ..], mut rest)) =
        body.split_first_chunk::<HEADER_BYTES>()
    else {
        return Err(damaged());
    };
    let count = u32::from_be_bytes(*count) as usize;
    if count > 2 * MOST_FILES {
        return Err(format!("it has more than the limit of {MOST_FILES} files"));
    }
    let mut bytes_left = MOST_BYTES;
    let mut spend = |size: usize| {
        bytes_left = bytes_left.checked_sub(size as u64).ok_or_else(too_large)?;
        Ok::<_, String>(())
    };
    let (mut ready, mut waiting) = (Vec::new(), HashMap::<_, Vec<_>>::new());
    for _ in 0..count {
        let offset = body.len() - rest.len();
        let (entry, size) = header(&mut rest, offset).ok_or_else(damaged)?;
        spend(size)?;
        let bytes = inflate(&mut rest, size).ok_or_else(damaged)?;
        match entry {
            Entry::Whole(kind) => ready.push((offset, Object { kind, bytes })),
            Entry::Delta(base) => waiting.entry(base).or_default().push((offset, bytes)),
        }
    }
    let mut objects = Objects::new();
    while let Some((offset, object)) = ready.pop() {
        let id = object.id();
        let bases = [Base::Offset(offset), Base::Id(id.clone())];
        for (offset, delta) in bases.iter().filter_map(|base| waiting.remove(base)).flatten() {
            spend(delta::result_size(&delta).ok_or_else(damaged)?)?;
            let bytes = delta::apply(&object.bytes, &delta).ok_or_else(damaged)?;
            ready.push((offset, Object { kind: object.kind, bytes }));
        }
        objects.insert(id, object);
    }
    if waiting.is_empty() { Ok(objects) } else { Err(damaged()) }
}

impl Object {
    fn id(&self) -> String {
        let mut hash = digest::Context::new(&SHA1);
        hash.update(format!("{} {}\0", self.kind, self.bytes.len()).as_bytes());
        hash.update(&self.bytes);
        hex(hash.finish().as_ref())
    }
}

fn header(rest: &mut &[u8], offset: usize) -> Option<(Entry, usize)> {
    let first = byte(rest)?;
    let high = if first & 0x80 == 0 { 0 } else { number(rest)? };
    let size = high.checked_mul(16)? | usize::from(first & 0xf);
    let entry = match first >> 4 & 7 {
        1 => Entry::Whole("commit"),
        2 => Entry::Whole("tree"),
        3 => Entry::Whole("blob"),
        4 => Entry::Whole("tag"),
        6 => Entry::Delta(Base::Offset(offset.checked_sub(distance(rest)?)?)),
        7 => Entry::Delta(Base::Id(hex(rest.split_off(..ID_BYTES)?))),
        _ => return None,
    };
    Some((entry, size))
}

/// Seven bits to a byte, the highest first, and one is added at each step so that no number has two spellings.
fn distance(rest: &mut &[u8]) -> Option<usize> {
    let mut total = 0;
    loop {
        let next = byte(rest)?;
        total |= usize::from(next & 0x7f);
        if next & 0x80 == 0 {
            return Some(total);
        }
        total = total.checked_add(1)?.checked_mul(128)?;
    }
}

fn inflate(rest: &mut &[u8], size: usize) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(size);
    ZlibDecoder::new(rest).take(size as u64 + 1).read_to_end(&mut bytes).ok()?;
    (bytes.len() == size).then_some(bytes)
}

#[cfg(test)]
mod tests {
    use flate2::{Compression, read::ZlibEncoder};

    use super::*;

    /// Without its checksum.
    fn body(entries: &[(&[u8], &[u8])]) -> Vec<u8> {
        let mut body = [b"PACK\0\0\0\x02", &u32::try_from(entries.len()).unwrap().to_be_bytes()[..]].concat();
        for (header, content) in entries {
            body.extend_from_slice(header);
            ZlibEncoder::new(*content, Compression::none()).read_to_end(&mut body).unwrap();
        }
        body
    }

    fn read(body: &[u8]) -> Result<Objects, String> {
        objects(&[body, digest::digest(&SHA1, body).as_ref()].concat())
    }

    #[test]
    fn a_delta_may_come_before_its_base_and_no_damage_causes_a_panic() {
        let header = [&[0x76], digest::digest(&SHA1, b"blob 5\0hello").as_ref()].concat();
        let body = body(&[(&header, b"\x05\x05\x90\x04\x01!"), (&[0x35], b"hello")]);
        assert!(read(&body).unwrap().values().any(|object| object.bytes == b"hell!"));
        for at in 0..body.len() {
            assert!(read(&body[..at]).is_err(), "{at}");
            for value in [0, 0x60, 0x7f, 0x80, 0xff] {
                let mut changed = body.clone();
                changed[at] = value;
                assert!(read(&changed).map_or(true, |objects| objects.len() <= 2));
            }
        }
    }

    #[test]
    fn sizes_in_a_pack_are_judged_before_anything_is_unpacked() {
        let huge_blob = body(&[(&[0xb0, 0xff, 0xff, 0xff, 0x7f], b"")]);
        let huge_delta = body(&[(&[0x31], b"x"), (&[0x66, 13], b"\x01\xff\xff\xff\xff\x7f")]);
        assert_eq!([read(&huge_blob).err(), read(&huge_delta).err()], [Some(too_large()), Some(too_large())]);
    }
}
