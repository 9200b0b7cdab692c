//! Files as a gzipped tar archive whose bytes depend on nothing else.

use std::{
    io::{self, BufWriter, Write},
    path::Path,
};

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};

use crate::tree::Node;

/// More is a debug build or a test's database, where waiting costs more than bytes do.
const MOST_BYTES_TO_PACK_WELL: usize = 48 << 20;

pub struct Blob {
    pub bytes: Vec<u8>,
    pub digest: String,
}

pub struct Layer {
    pub blob: Blob,
    /// Of the archive before compression.
    pub diff_id: String,
}

impl Blob {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { digest: digest(&Sha256::digest(&bytes)), bytes }
    }

    pub fn descriptor(&self, media_type: &str) -> Value {
        json!({"mediaType": media_type, "digest": self.digest, "size": self.bytes.len()})
    }

    /// In an OCI layout.
    pub fn path(&self) -> String {
        format!("blobs/{}", self.digest.replace(':', "/"))
    }
}

impl Layer {
    pub fn pack(nodes: &[(&Path, &Node)]) -> io::Result<Self> {
        let size: usize = nodes.iter().map(|(_, node)| content(node).len()).sum();
        let level = if size > MOST_BYTES_TO_PACK_WELL { Compression::fast() } else { Compression::default() };
        let sink = Hashing(Sha256::new(), GzEncoder::new(Vec::new(), level));
        let mut archive = tar::Builder::new(BufWriter::with_capacity(1 << 20, sink));
        for (path, node) in nodes {
            append(&mut archive, path.strip_prefix("/").unwrap_or(path), node)?;
        }
        let Hashing(hash, gzip) =
            archive.into_inner()?.into_inner().map_err(io::IntoInnerError::into_error)?;
        Ok(Self { blob: Blob::new(gzip.finish()?), diff_id: digest(&hash.finalize()) })
    }
}

fn append(archive: &mut tar::Builder<impl Write>, path: &Path, node: &Node) -> io::Result<()> {
    let mut header = match node {
        Node::Directory { mode, owner } => header(EntryType::Directory, *mode, *owner),
        Node::File { is_executable: false, .. } => header(EntryType::Regular, 0o644, 0),
        Node::File { .. } | Node::Binary(_) => header(EntryType::Regular, 0o755, 0),
        Node::Link(target) => {
            return archive.append_link(&mut header(EntryType::Symlink, 0o777, 0), path, target);
        }
    };
    header.set_size(content(node).len() as u64);
    archive.append_data(&mut header, path, content(node))
}

pub fn header(kind: EntryType, mode: u32, owner: u32) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_uid(owner.into());
    header.set_gid(owner.into());
    header.set_mtime(0);
    header.set_size(0);
    header
}

fn content(node: &Node) -> &[u8] {
    match node {
        Node::File { bytes, .. } | Node::Binary(bytes) => bytes,
        Node::Directory { .. } | Node::Link(_) => &[],
    }
}

fn digest(hash: &[u8]) -> String {
    format!("sha256:{}", base16ct::lower::encode_string(hash))
}

struct Hashing<W>(Sha256, W);

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        self.1.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush()
    }
}
