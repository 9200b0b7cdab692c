//! Downloads on disk: `sha256/<digest>` holds content, and `keys/<digest of a key>` the digest that it gave and a
//! note.
//!
//! Content is verified when it is read, so a damaged cache costs a download and no more.

use std::{
    fs::{self, DirBuilder, Permissions},
    io::{self, Read},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

use crate::{
    digest::{is_hex, sha256},
    stored::{Spool, Stored},
};

const MOST_BYTES: u64 = 2 << 30;
/// A file counts as at least this much, which bounds their number.
const LEAST_BYTES: u64 = 64 << 10;
const PRIVATE: u32 = 0o700;

/// With no directory it remembers nothing, and each download is a temporary file.
pub struct Cache(pub Option<PathBuf>);

impl Cache {
    /// The content and the note. It goes by the key even where the digest is known, so that knowing a digest gives
    /// nobody another's download.
    pub fn get(&self, key: &str) -> Option<(Stored, String)> {
        let root = self.0.as_ref()?;
        let (digest, note) = read_link(&link(root, key))?;
        let stored = Stored::at(content(root).join(&digest)).ok()?;
        (stored.sha256 == digest && stored.is_kept()).then_some((stored, note))
    }

    /// A file for a download. It is among the content, so that one which a killed process leaves is evicted in time.
    pub fn spool(&self) -> io::Result<Spool> {
        let beside_content = self.0.as_ref().and_then(|root| temporary_in(&content(root), PRIVATE).ok());
        Ok(Spool::new(beside_content.map_or_else(NamedTempFile::new, Ok)?))
    }

    /// Keeps a download, and with a key also the way to it and a note. A failure costs only a later download, so it
    /// is logged.
    pub fn put(&self, stored: Stored, key: Option<(&str, &str)>) -> Stored {
        let Some(root) = &self.0 else { return stored };
        let warn = |error: io::Error| tracing::warn!(cache = %root.display(), %error, "a download could not be cached");
        let Ok(kept) = stored.move_to(content(root).join(&stored.sha256)).map_err(warn) else {
            return stored;
        };
        let write =
            |(key, note)| replace(&link(root, key), format!("{}\n{note}", kept.sha256).as_bytes(), PRIVATE);
        key.map_or(Ok(()), write).and_then(|()| shrink_to(root, MOST_BYTES)).unwrap_or_else(warn);
        kept
    }
}

fn shrink_to(root: &Path, most: u64) -> io::Result<()> {
    let describe = |entry: fs::DirEntry| {
        let metadata = entry.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len().max(LEAST_BYTES), entry.path()))
    };
    let mut files: Vec<_> = fs::read_dir(content(root))?.flatten().filter_map(describe).collect();
    files.sort();
    let mut total = 0;
    for (_, size, path) in files.into_iter().rev() {
        total += size;
        if total > most {
            fs::remove_file(path)?;
        }
    }
    if total > most {
        for link in fs::read_dir(root.join("keys"))?.flatten().map(|entry| entry.path()) {
            if read_link(&link).is_some_and(|(digest, _)| !content(root).join(digest).exists()) {
                fs::remove_file(link)?;
            }
        }
    }
    Ok(())
}

fn content(root: &Path) -> PathBuf {
    root.join("sha256")
}

fn link(root: &Path, key: &str) -> PathBuf {
    root.join("keys").join(sha256(key.as_bytes()))
}

fn read_link(path: &Path) -> Option<(String, String)> {
    let text = fs::read_to_string(path).ok()?;
    let (digest, note) = text.split_once('\n')?;
    is_hex(digest, 64).then(|| (digest.into(), note.into()))
}

fn temporary_in(directory: &Path, mode: u32) -> io::Result<NamedTempFile> {
    DirBuilder::new().recursive(true).mode(mode).create(directory)?;
    NamedTempFile::new_in(directory)
}

/// Writes a file whole or not at all. `mode` is that of the directories that it makes.
pub fn replace(path: &Path, mut content: impl Read, mode: u32) -> io::Result<()> {
    let mut file = temporary_in(path.parent().unwrap_or(path), mode)?;
    io::copy(&mut content, &mut file)?;
    file.as_file().set_permissions(Permissions::from_mode(mode & 0o666))?;
    file.persist(path).map(drop).map_err(|error| error.error)
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn the_least_recently_used_goes_first() {
        let directory = tempfile::tempdir().unwrap();
        let cache = Cache(Some(directory.path().into()));
        let [used, idle] = ["used", "idle"].map(|name| {
            let stored =
                cache.put(cache.spool().unwrap().fill(name.as_bytes()).unwrap(), Some((name, "note")));
            stored.open().unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
            stored
        });
        assert_eq!(cache.get("used").unwrap().1, "note");
        shrink_to(directory.path(), LEAST_BYTES).unwrap();
        assert_eq!((used.bytes("").unwrap(), idle.is_kept()), (b"used".to_vec(), false));
        assert!(!link(directory.path(), "idle").exists());
    }
}
