//! What one download may cost.

use std::time::Duration;

/// What one download may cost.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// Of a file, a chart or an OCI layer.
    pub bytes: u64,
    /// Of a Helm repository's index, which is not held in memory.
    pub index_bytes: u64,
    /// Of the pack that holds one git commit.
    pub pack_bytes: u64,
    /// Of an archive once it is unpacked, which is on disk.
    pub unpacked_bytes: u64,
    /// For one try, from connecting to the last byte. A git pack may take ten times that, but not pause for longer.
    pub time: Duration,
    /// While the server is down, busy or cut off. A try that runs out of time is the last.
    pub tries: u32,
    /// Before the second try. It doubles, and yields to `Retry-After`.
    pub pause: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            bytes: 32 << 20,
            index_bytes: 256 << 20,
            pack_bytes: 1 << 30,
            unpacked_bytes: 1 << 30,
            time: Duration::from_mins(1),
            tries: 3,
            pause: Duration::from_millis(250),
        }
    }
}
