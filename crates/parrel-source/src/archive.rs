//! A tar archive on disk, with the place of each file in it.

use std::{
    collections::BTreeMap,
    io::{self, BufReader, Read, Write},
    os::unix::fs::FileExt,
};

use flate2::bufread::MultiGzDecoder;
use sha2::{Digest, Sha256};
use tar::EntryType;

use crate::{
    Error, Fault,
    cache::Cache,
    format::is_tar,
    stored::Stored,
    tree::{Entry, Id, LONGEST_PATH, Listed, MOST_FILES},
};

const APPLE_DOUBLE: [u8; 4] = [0, 5, 0x16, 7];
/// Of the headers and long names before one file's content.
const LONGEST_HEADING: u64 = 1 << 20;

pub struct Archive {
    /// Not compressed.
    pub stored: Stored,
    members: BTreeMap<Box<str>, Member>,
}

struct Member {
    offset: u64,
    length: usize,
    id: Id,
    /// Among the others. Helm applies the files of `crds/` in this order.
    place: usize,
}

/// The tar crate's own errors quote the content.
const DAMAGED: &str = "it is not a whole tar archive";

fn id_of(hasher: Sha256) -> Id {
    hasher.finalize().first_chunk().copied().unwrap_or_default()
}

impl Archive {
    /// `..`, absolute paths and links are refused. `name` leads an error, and `most` bounds what gzip unpacks to.
    pub fn open(name: &str, packed: &Stored, cache: &Cache, most: u64) -> Result<Self, Error> {
        let invalid = |cause: String| Error::new(Fault::Invalid, name, cause);
        let stored = if is_tar(&packed.head()) { packed.clone() } else { unzip(name, packed, cache, most)? };
        let members =
            members(BufReader::new(stored.open().map_err(|_| stored.lost(name))?)).map_err(invalid)?;
        let is_own = stored.sha256 != packed.sha256;
        Ok(Self { stored: if is_own { cache.put(stored, None) } else { stored }, members })
    }

    /// The memory of its list of files.
    pub fn weight(&self) -> usize {
        self.members.keys().map(|path| path.len() + 2 * size_of::<(Box<str>, Member)>()).sum()
    }

    fn below<'a>(&'a self, directory: &str) -> impl Iterator<Item = (&'a str, &'a Member)> {
        let prefix: Box<str> = if directory.is_empty() { "".into() } else { format!("{directory}/").into() };
        let from_there = self.members.range(prefix.clone()..);
        from_there.map_while(move |(path, member)| Some((path.strip_prefix(&*prefix)?, member)))
    }

    pub fn find(&self, path: &str) -> Option<Entry> {
        match self.members.get(path) {
            Some(member) => Some(Entry::File(Listed { path: path.into(), id: member.id })),
            None => (path.is_empty() || self.below(path).next().is_some()).then_some(Entry::Directory),
        }
    }

    pub fn names(&self, directory: &str) -> Vec<String> {
        let mut names: Vec<_> =
            self.below(directory).filter_map(|(path, _)| path.split('/').next()).collect();
        names.sort_unstable();
        names.dedup();
        names.into_iter().map(Into::into).collect()
    }

    pub fn files_below(&self, directory: &str) -> Vec<Listed> {
        let mut files: Vec<_> = self.below(directory).collect();
        files.sort_by_key(|(_, member)| member.place);
        let slash = if directory.is_empty() { "" } else { "/" };
        files
            .into_iter()
            .map(|(path, it)| Listed { path: [directory, slash, path].concat(), id: it.id })
            .collect()
    }

    /// Nothing if the archive on disk no longer has the file as it was.
    pub fn read(&self, file: &Listed) -> Option<Vec<u8>> {
        let member = self.members.get(file.path.as_str())?;
        parrel_memory::expect(member.length);
        let mut bytes = vec![0; member.length];
        self.stored.open().and_then(|archive| archive.read_exact_at(&mut bytes, member.offset)).ok()?;
        (id_of(Sha256::new_with_prefix(&bytes)) == member.id).then_some(bytes)
    }
}

fn unzip(name: &str, packed: &Stored, cache: &Cache, most: u64) -> Result<Stored, Error> {
    let unwritten =
        |error: io::Error| Error::new(Fault::Unavailable, name, format!("it cannot be unpacked: {error}"));
    let file = BufReader::new(packed.open().map_err(|_| packed.lost(name))?);
    let (mut stream, mut spool) = (MultiGzDecoder::new(file).take(most), cache.spool().map_err(unwritten)?);
    let mut buffer = vec![0; 64 << 10];
    loop {
        match stream.read(&mut buffer) {
            Ok(0) if stream.limit() == 0 => {
                let cause = format!("it unpacks to more than the limit of {} MiB", most >> 20);
                return Err(Error::new(Fault::Invalid, name, cause));
            }
            Err(_) if stream.get_ref().header().is_some() => {
                return Err(Error::new(Fault::Invalid, name, DAMAGED));
            }
            // What follows gzip's checksum and has no gzip header is padding.
            Ok(0) | Err(_) => return spool.finish().map_err(unwritten),
            Ok(count) => spool.write_all(&buffer[..count]).map_err(unwritten)?,
        }
    }
}

/// Bounds what the tar crate reads by itself, which it holds in memory.
struct Allowed<'a, R>(R, &'a std::cell::Cell<u64>);

impl<R: Read> Read for Allowed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.set(self.1.get().checked_sub(count as u64).ok_or(io::ErrorKind::InvalidData)?);
        Ok(count)
    }
}

fn members(tar: impl Read) -> Result<BTreeMap<Box<str>, Member>, String> {
    let (allowed, damaged) = (LONGEST_HEADING.into(), |_: io::Error| DAMAGED.to_owned());
    let (mut archive, mut members) =
        (tar::Archive::new(Allowed(tar, &allowed)), BTreeMap::<_, Member>::new());
    let mut buffer = vec![0; 64 << 10];
    for (count, entry) in archive.entries().map_err(damaged)?.enumerate() {
        if count >= MOST_FILES {
            return Err(format!("it has more than the limit of {MOST_FILES} entries"));
        }
        parrel_memory::check();
        let mut entry = entry.map_err(damaged)?;
        allowed.set(entry.size().saturating_add(LONGEST_HEADING));
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let refused =
            |cause: &str| Err(format!("the entry \"{:.200}\" {cause}", path.escape_debug().to_string()));
        if path.starts_with(['/', '\\']) || path.split(['/', '\\']).any(|part| part == "..") {
            return refused("leads out of the archive");
        }
        match entry.header().entry_type() {
            _ if path.len() > LONGEST_PATH => {
                return refused(&format!("has a name longer than the limit of {LONGEST_PATH} bytes"));
            }
            EntryType::Directory | EntryType::XGlobalHeader => continue,
            // The oldest format marks a directory by its name alone.
            EntryType::Regular if path.ends_with('/') => continue,
            EntryType::Regular | EntryType::Continuous => {}
            EntryType::Symlink | EntryType::Link => return refused("is a link"),
            _ => return refused("is not a plain file"),
        }
        let (mut hasher, mut length, mut is_apple_double) = (Sha256::new(), 0, false);
        while let read @ 1.. = entry.read(&mut buffer).map_err(damaged)? {
            is_apple_double |= length == 0 && buffer[..read].starts_with(&APPLE_DOUBLE);
            hasher.update(&buffer[..read]);
            length += read;
        }
        if length as u64 != entry.size() {
            return refused("is cut short");
        }
        let parts: Vec<_> = path.split('/').filter(|part| !["", "."].contains(part)).collect();
        // The tar of macOS writes a file's extended attributes beside it.
        if parts.last().is_none_or(|name| name.starts_with("._") && is_apple_double) {
            continue;
        }
        // An archive is updated by appending, so the last entry of a name counts.
        let path: Box<str> = parts.join("/").into();
        let place = members.get(&path).map_or(count, |earlier| earlier.place);
        members.insert(path, Member { offset: entry.raw_file_position(), length, id: id_of(hasher), place });
    }
    Ok(members)
}
