//! Compressed JSON, whole or in parts that each fit a Secret.

use std::{
    cell::RefCell,
    io::{Cursor, Read},
};

use flate2::{Compress, Compression, FlushCompress, Status, bufread::GzDecoder};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::digest::Digest;

const PART: usize = 768 * 1024;

// Their tables are large and aligned, and glibc before 2.38 cannot use such a block again for the next one. With a new
// coder for each record, the heap grew by 35 KiB a resource.
thread_local! {
    static ENCODER: RefCell<Compress> = RefCell::new(Compress::new_gzip(Compression::default(), 15));
    static DECODER: RefCell<GzDecoder<Cursor<Vec<u8>>>> = RefCell::new(GzDecoder::new(Cursor::default()));
}

/// Where some compressed bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    pub digest: Digest,
    /// How many Secrets of its own it has; 0 if it is in the record's head.
    pub parts: usize,
}

pub struct Packed {
    pub blob: Blob,
    pub bytes: Vec<u8>,
}

impl Packed {
    /// A small plan rides in the head, which saves a request. Heads are listed at start, so a large one does not.
    pub fn plan(plan: &impl Serialize) -> Self {
        Self::new(plan, 8 * 1024)
    }

    pub(super) fn state(state: &impl Serialize) -> Self {
        Self::new(state, PART)
    }

    fn new(value: &impl Serialize, most_in_head: usize) -> Self {
        // Neither our types nor the encoder can fail here. If they did, the digest would be of bytes that do not unpack.
        let bytes = gzip(&serde_json::to_vec(value).unwrap_or_default());
        let parts = if bytes.len() <= most_in_head { 0 } else { bytes.len().div_ceil(PART) };
        Self { blob: Blob { digest: Digest::of_bytes(&bytes), parts }, bytes }
    }

    pub(super) fn parts(&self) -> impl Iterator<Item = &[u8]> {
        self.bytes.chunks(PART).take(self.blob.parts)
    }
}

fn gzip(mut rest: &[u8]) -> Vec<u8> {
    ENCODER.with_borrow_mut(|encoder| {
        encoder.reset();
        let (mut bytes, whole) = (Vec::new(), rest);
        loop {
            bytes.reserve(rest.len() / 4 + 1024);
            if !matches!(encoder.compress_vec(rest, &mut bytes, FlushCompress::Finish), Ok(Status::Ok)) {
                return bytes;
            }
            rest = &whole[usize::try_from(encoder.total_in()).unwrap_or(whole.len())..];
        }
    })
}

pub(super) fn unpack<T: DeserializeOwned>(bytes: Vec<u8>) -> Option<T> {
    let mut json = Vec::new();
    let read = DECODER.with_borrow_mut(|decoder| {
        decoder.reset(Cursor::new(bytes));
        let read = decoder.read_to_end(&mut json);
        *decoder.get_mut() = Cursor::default();
        read
    });
    read.ok().and_then(|_| serde_json::from_slice(&json).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_packed_unpacks_whatever_the_coders_met_before() {
        let mut dice = fastrand::Rng::with_seed(1);
        for length in [0, 10, 5000, 2 * PART, 10] {
            let text: String = (0..length).map(|_| dice.alphanumeric()).collect();
            let Packed { blob, bytes } = Packed::plan(&text);
            assert_eq!(blob, Packed::plan(&text).blob);
            assert_eq!(unpack(bytes.clone()), Some(text));

            let mut flipped = bytes.clone();
            flipped[bytes.len() - 6] ^= 1;
            for damaged in [flipped, bytes[..bytes.len() / 2].into(), b"no gzip at all".into(), Vec::new()] {
                assert_eq!(unpack::<String>(damaged), None);
            }
        }
    }
}
