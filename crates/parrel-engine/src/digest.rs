//! Short, stable digests. They are stored, so the method may not change.

use std::{fmt, io, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest as _, Sha256};

/// The first `N` bytes of a SHA-256, written in hexadecimal.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest<const N: usize = 8>([u8; N]);

impl<const N: usize> Digest<N> {
    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self::finish(Sha256::new_with_prefix(bytes))
    }

    /// The digest of a value's compact JSON, in which mappings are sorted.
    pub fn of(value: &impl Serialize) -> Self {
        let mut hasher = Hasher(Sha256::new());
        // The hasher accepts every write, and no type that we hash has keys that are not text.
        let _ = serde_json::to_writer(&mut hasher, value);
        Self::finish(hasher.0)
    }

    /// As [`Self::of`], but nothing for an empty list.
    pub fn of_any(values: &[impl Serialize]) -> Option<Self> {
        (!values.is_empty()).then(|| Self::of(&values))
    }

    fn finish(hasher: Sha256) -> Self {
        let hash = hasher.finalize();
        Self(std::array::from_fn(|index| hash[index]))
    }
}

struct Hasher(Sha256);

impl io::Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<const N: usize> fmt::Display for Digest<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl<const N: usize> fmt::Debug for Digest<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("not a digest")]
pub struct NotADigest;

impl<const N: usize> FromStr for Digest<N> {
    type Err = NotADigest;

    fn from_str(text: &str) -> Result<Self, NotADigest> {
        if text.len() != 2 * N || !text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(NotADigest);
        }
        let mut bytes = [0; N];
        for (index, byte) in bytes.iter_mut().enumerate() {
            *byte = u8::from_str_radix(&text[2 * index..2 * index + 2], 16).map_err(|_| NotADigest)?;
        }
        Ok(Self(bytes))
    }
}

impl<const N: usize> Serialize for Digest<N> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de, const N: usize> Deserialize<'de> for Digest<N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn is_the_start_of_sha256_over_sorted_json() {
        assert_eq!(Digest::<8>::of_bytes(b"abc").to_string(), "ba7816bf8f01cfea");
        let value = serde_json::json!({"b": 1, "a": [true]});
        assert_eq!(Digest::<8>::of(&value), Digest::of_bytes(br#"{"a":[true],"b":1}"#));
    }

    #[test]
    fn parses_only_what_it_writes() {
        assert_eq!("ba7816bf8f01cfea".parse::<Digest>().unwrap(), Digest::of_bytes(b"abc"));
        for text in ["", "ba7816bf", "ba7816bf8f01cfez", "éa7816bf8f01cfe"] {
            assert!(text.parse::<Digest>().is_err(), "{text}");
        }
    }
}
