//! One entry of a pack: an object, or the changes that make one from another.

use std::io::{self, BufRead, Read, Write};

use flate2::bufread::ZlibDecoder;

use super::delta::{byte, number};
use crate::tree::Id;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Commit,
    Tree,
    Blob,
    Tag,
}

/// What a delta is against.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Base {
    Offset(u64),
    Id(Id),
}

pub enum Form {
    Whole(Kind),
    Delta(Base),
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Commit => "commit",
            Self::Tree => "tree",
            Self::Blob => "blob",
            Self::Tag => "tag",
        }
    }
}

/// The entry's form, and the size of what follows once that is inflated. `offset` is where the entry starts.
pub fn header(pack: &mut impl Read, offset: u64) -> Option<(Form, usize)> {
    let first = byte(pack)?;
    let high = if first & 0x80 == 0 { 0 } else { number(pack)? };
    let size = high.checked_mul(16)? | usize::from(first & 0xf);
    let form = match first >> 4 & 7 {
        1 => Form::Whole(Kind::Commit),
        2 => Form::Whole(Kind::Tree),
        3 => Form::Whole(Kind::Blob),
        4 => Form::Whole(Kind::Tag),
        6 => Form::Delta(Base::Offset(offset.checked_sub(distance(pack)?)?)),
        7 => {
            let mut id = Id::default();
            pack.read_exact(&mut id).ok()?;
            Form::Delta(Base::Id(id))
        }
        _ => return None,
    };
    Some((form, size))
}

/// Seven bits to a byte, the highest first, and one is added at each step so that no number has two spellings.
fn distance(pack: &mut impl Read) -> Option<u64> {
    let mut total = 0;
    loop {
        let next = byte(pack)?;
        total |= u64::from(next & 0x7f);
        if next & 0x80 == 0 {
            return Some(total);
        }
        total = total.checked_add(1)?.checked_mul(128)?;
    }
}

/// Leaves `pack` at the next entry. Nothing unless there are just `size` bytes.
pub fn inflate(pack: &mut impl BufRead, size: usize, into: &mut impl Write) -> Option<()> {
    let copied = io::copy(&mut ZlibDecoder::new(pack).take((size as u64).saturating_add(1)), into).ok()?;
    (copied == size as u64).then_some(())
}
