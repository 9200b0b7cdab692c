//! A download on disk, which costs no memory until it is read.

use std::{
    fs,
    io::{self, BufWriter, Read, Write},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::SystemTime,
};

use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempPath};

use crate::{
    Error, Fault,
    digest::{hex, sha256},
    format::TAR_BLOCK,
};

/// The bytes that all unfinished downloads may have on disk. Past it the node would evict the operator's Pod.
const MOST_UNFINISHED: u64 = 4 << 30;
static UNFINISHED: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Debug)]
pub struct Stored {
    place: Arc<Place>,
    pub length: u64,
    /// In hexadecimal.
    pub sha256: String,
}

#[derive(Debug)]
enum Place {
    /// The cache may evict it at any time.
    Lasting(PathBuf),
    Temporary(TempPath),
}

/// A file that is being written. It is deleted if it is not finished.
pub struct Spool {
    file: BufWriter<NamedTempFile>,
    hasher: Sha256,
    length: Length,
}

/// Counted among the [`UNFINISHED`] until it is dropped.
struct Length(u64);

impl Drop for Length {
    fn drop(&mut self) {
        UNFINISHED.fetch_sub(self.0, Relaxed);
    }
}

impl Spool {
    pub fn new(file: NamedTempFile) -> Self {
        Self { file: BufWriter::with_capacity(64 << 10, file), hasher: Sha256::new(), length: Length(0) }
    }

    pub fn fill(mut self, mut content: impl Read) -> io::Result<Stored> {
        io::copy(&mut content, &mut self)?;
        self.finish()
    }

    pub fn finish(self) -> io::Result<Stored> {
        let place = Arc::new(Place::Temporary(self.file.into_inner()?.into_temp_path()));
        Ok(Stored { place, length: self.length.0, sha256: hex(&self.hasher.finalize()) })
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.length.0 += bytes.len() as u64;
        if UNFINISHED.fetch_add(bytes.len() as u64, Relaxed) > MOST_UNFINISHED {
            let most = MOST_UNFINISHED >> 30;
            return Err(io::Error::other(format!(
                "unfinished downloads take the limit of {most} GiB of disk"
            )));
        }
        self.hasher.update(bytes);
        self.file.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Stored {
    /// A file that is already there. It is read once, for its digest.
    pub fn at(path: PathBuf) -> io::Result<Self> {
        let (mut file, mut hasher, mut length) = (fs::File::open(&path)?, Sha256::new(), 0);
        let mut buffer = vec![0; 64 << 10];
        while let count @ 1.. = file.read(&mut buffer)? {
            hasher.update(&buffer[..count]);
            length += count as u64;
        }
        Ok(Self { place: Arc::new(Place::Lasting(path)), length, sha256: hex(&hasher.finalize()) })
    }

    pub fn path(&self) -> &Path {
        match &*self.place {
            Place::Lasting(path) => path,
            Place::Temporary(path) => path,
        }
    }

    /// Moves a temporary file to where it is to stay.
    pub fn move_to(&self, path: PathBuf) -> io::Result<Self> {
        if matches!(*self.place, Place::Lasting(_)) {
            return Ok(self.clone());
        }
        fs::rename(self.path(), &path)?;
        Ok(Self { place: Arc::new(Place::Lasting(path)), ..self.clone() })
    }

    /// Whether it is still there. The cache goes by the time of the last such question when it evicts.
    pub fn is_kept(&self) -> bool {
        // A directory that is read-only still serves.
        self.open().map(|file| file.set_modified(SystemTime::now())).is_ok()
    }

    pub fn open(&self) -> io::Result<fs::File> {
        fs::File::open(self.path())
    }

    /// Enough of its start to tell its format.
    pub fn head(&self) -> Vec<u8> {
        let mut head = Vec::new();
        // Whoever goes on to read it meets the same error.
        let _ = self.open().and_then(|file| file.take(TAR_BLOCK as u64).read_to_end(&mut head));
        head
    }

    /// `subject` leads an error.
    pub fn bytes(&self, subject: &str) -> Result<Vec<u8>, Error> {
        parrel_memory::expect(self.length.try_into().unwrap_or(usize::MAX));
        fs::read(self.path())
            .ok()
            .filter(|bytes| sha256(bytes) == self.sha256)
            .ok_or_else(|| self.lost(subject))
    }

    /// For a file that no longer gives what it gave. It is deleted if it is ours, so that it is downloaded again.
    pub fn lost(&self, subject: &str) -> Error {
        if self.path().ends_with(&self.sha256) {
            let _ = fs::remove_file(self.path());
        }
        Error::new(Fault::Unavailable, subject, "its copy on disk has been lost or damaged")
    }
}
