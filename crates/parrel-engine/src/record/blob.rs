//! Compressed JSON, whole or in parts that each fit a Secret.

use std::io::{BufWriter, Read};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::digest::Digest;

const PART: usize = 768 * 1024;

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

    pub fn state(state: &impl Serialize) -> Self {
        Self::new(state, PART)
    }

    fn new(value: &impl Serialize, most_in_head: usize) -> Self {
        // Neither our types nor a Vec can fail here. If they did, the digest would be of bytes that do not unpack.
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        let _ = serde_json::to_writer(BufWriter::with_capacity(32 << 10, &mut encoder), value);
        let bytes = encoder.finish().unwrap_or_default();
        let parts = if bytes.len() <= most_in_head { 0 } else { bytes.len().div_ceil(PART) };
        Self { blob: Blob { digest: Digest::of_bytes(&bytes), parts }, bytes }
    }

    pub fn parts(&self) -> impl Iterator<Item = &[u8]> {
        self.bytes.chunks(PART).take(self.blob.parts)
    }
}

/// The length of the JSON, by gzip's trailer.
pub fn unpacked_length(bytes: &[u8]) -> usize {
    bytes.last_chunk().map_or(0, |length| u32::from_le_bytes(*length) as usize)
}

pub fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let mut json = Vec::new();
    GzDecoder::new(bytes).read_to_end(&mut json).ok()?;
    serde_json::from_slice(&json).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_packed_unpacks_unless_it_is_damaged() {
        let mut dice = fastrand::Rng::with_seed(1);
        for length in [0, 10, 5000, 2 * PART] {
            let text: String = (0..length).map(|_| dice.alphanumeric()).collect();
            let Packed { blob, bytes } = Packed::plan(&text);
            assert_eq!(blob, Packed::plan(&text).blob);
            assert_eq!(unpack(&bytes), Some(text));

            let mut flipped = bytes.clone();
            flipped[bytes.len() - 6] ^= 1;
            for damaged in [&flipped, &bytes[..bytes.len() / 2], b"no gzip at all", b""] {
                assert_eq!(unpack::<String>(damaged), None);
            }
        }
    }
}
