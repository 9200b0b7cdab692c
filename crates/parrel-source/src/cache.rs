//! Downloads on disk: `sha256/<digest>` holds content, and `urls/<digest of a URL>` the digest that it gave.
//!
//! Content is verified on every read, so a damaged cache costs a download and no more.

use std::{
    fmt::Write as _,
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::Address;

const MOST_BYTES: u64 = 512 << 20;

pub struct Cache(pub PathBuf);

pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}

impl Cache {
    /// Goes by the URL even where the digest is known, so that knowing a digest gives nobody another's download.
    pub fn get(&self, address: &Address) -> Option<Vec<u8>> {
        let digest = fs::read_to_string(self.link(address)).ok()?;
        let is_wanted = address.sha256.as_ref().is_none_or(|wanted| *wanted == digest);
        let path = self.content().join(&digest);
        let bytes = fs::read(&path).ok().filter(|bytes| is_wanted && sha256(bytes) == digest)?;
        // The time tells which to evict. A read-only cache still works.
        let _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
        Some(bytes)
    }

    pub fn put(&self, address: &Address, bytes: &[u8]) -> io::Result<()> {
        let digest = sha256(bytes);
        replace(&self.content().join(&digest), bytes)?;
        replace(&self.link(address), digest.as_bytes())?;
        self.shrink_to(MOST_BYTES)
    }

    fn shrink_to(&self, most: u64) -> io::Result<()> {
        let describe = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), entry.path()))
        };
        let mut files: Vec<_> = fs::read_dir(self.content())?.flatten().filter_map(describe).collect();
        files.sort();
        let mut total = 0;
        for (_, size, path) in files.into_iter().rev() {
            total += size;
            if total > most {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    fn content(&self) -> PathBuf {
        self.0.join("sha256")
    }

    fn link(&self, address: &Address) -> PathBuf {
        self.0.join("urls").join(sha256(address.url.as_str().as_bytes()))
    }
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    let mut file = NamedTempFile::new_in(directory)?;
    file.write_all(bytes)?;
    file.persist(path).map(drop).map_err(|error| error.error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_goes_first() {
        let directory = tempfile::tempdir().unwrap();
        let cache = Cache(directory.path().into());
        let address = |name: &str| Address::parse(&format!("https://example.com/{name}")).unwrap();
        for name in ["used", "idle"] {
            cache.put(&address(name), name.as_bytes()).unwrap();
            File::open(cache.content().join(sha256(name.as_bytes())))
                .unwrap()
                .set_modified(SystemTime::UNIX_EPOCH)
                .unwrap();
        }
        cache.get(&address("used")).unwrap();
        cache.shrink_to(6).unwrap();
        assert_eq!(
            (cache.get(&address("used")), cache.get(&address("idle"))),
            (Some(b"used".to_vec()), None)
        );
    }
}
