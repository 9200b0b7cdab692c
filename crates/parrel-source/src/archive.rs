//! A tar archive on disk, with the place of each file in it.

use std::{
    collections::{BTreeMap, BTreeSet},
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
    walk::{Layout, Node, Walk},
};

const APPLE_DOUBLE: [u8; 4] = [0, 5, 0x16, 7];
/// Of the headers and long names before one file's content.
const LONGEST_HEADING: u64 = 1 << 20;

pub struct Archive {
    /// Not compressed.
    pub stored: Stored,
    /// What messages call it.
    pub name: String,
    members: BTreeMap<Box<str>, Member>,
}

#[derive(Clone)]
enum Member {
    File(Extent),
    /// With where it leads.
    Link(Box<str>),
}

#[derive(Clone, Copy)]
struct Extent {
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
    /// A name that is absolute or has `..` is refused. `name` leads an error, and `most` bounds what gzip unpacks to.
    pub fn open(name: &str, packed: &Stored, cache: &Cache, most: u64) -> Result<Self, Error> {
        let invalid = |cause: String| Error::new(Fault::Invalid, name, cause);
        let stored = if is_tar(&packed.head()) { packed.clone() } else { unzip(name, packed, cache, most)? };
        let members =
            members(BufReader::new(stored.open().map_err(|_| stored.lost(name))?)).map_err(invalid)?;
        let is_own = stored.sha256 != packed.sha256;
        Ok(Self { stored: if is_own { cache.put(stored, None) } else { stored }, name: name.into(), members })
    }

    /// The memory of its list of files.
    pub fn weight(&self) -> usize {
        let target = |member: &Member| if let Member::Link(target) = member { target.len() } else { 0 };
        self.members
            .iter()
            .map(|(path, it)| path.len() + target(it) + 2 * size_of::<(Box<str>, Member)>())
            .sum()
    }

    pub fn find(&self, path: &str) -> Result<Option<Entry>, Error> {
        Ok(Walk::new(&self).go_to(path)?.map(|place| match self.extent(place.node) {
            Some(extent) => Entry::File(Listed { path: path.into(), id: extent.id }),
            None => Entry::Directory,
        }))
    }

    pub fn files_below(&self, directory: &str) -> Result<Vec<Listed>, Error> {
        let files = Walk::new(&self).files_below(directory)?.into_iter();
        let mut files: Vec<_> =
            files.filter_map(|(path, key)| Some((path, self.extent(Node::File(key))?))).collect();
        files.sort_by_key(|(_, extent)| extent.place);
        Ok(files.into_iter().map(|(path, extent)| Listed { path, id: extent.id }).collect())
    }

    /// Nothing if the archive on disk no longer has the file as it was.
    pub fn read(&self, file: &Listed) -> Option<Vec<u8>> {
        let extent = self.extent(Walk::new(&self).go_to(&file.path).ok()??.node)?;
        parrel_memory::expect(extent.length);
        let mut bytes = vec![0; extent.length];
        self.stored.open().and_then(|archive| archive.read_exact_at(&mut bytes, extent.offset)).ok()?;
        (id_of(Sha256::new_with_prefix(&bytes)) == extent.id).then_some(bytes)
    }

    fn extent(&self, node: Node<&str>) -> Option<Extent> {
        let Node::File(path) = node else { return None };
        if let Member::File(extent) = self.members.get(path)? { Some(*extent) } else { None }
    }

    /// The whole paths of the members that begin with `prefix`.
    fn paths(&self, prefix: Box<str>) -> impl Iterator<Item = &str> {
        self.members
            .range(prefix.clone()..)
            .map(|(path, _)| &**path)
            .take_while(move |path| path.starts_with(&*prefix))
    }
}

/// A key is a member's path, or for a directory the part of one up to its slash.
impl<'a> Layout for &'a Archive {
    type Key = &'a str;

    fn root(&self) -> Result<&'a str, Error> {
        Ok("")
    }

    fn names(&self, directory: &str) -> Result<Vec<String>, Error> {
        let below = self.paths(directory.into()).filter_map(|path| path[directory.len()..].split('/').next());
        Ok(below.collect::<BTreeSet<_>>().into_iter().map(Into::into).collect())
    }

    fn child(&self, directory: &str, name: &str) -> Result<Option<Node<&'a str>>, Error> {
        let path = [directory, name].concat();
        Ok(match self.members.get_key_value(&*path) {
            Some((path, Member::File(_))) => Some(Node::File(path)),
            Some((path, Member::Link(_))) => Some(Node::Link(path)),
            None => self
                .paths(format!("{path}/").into())
                .next()
                .map(|below| Node::Directory(&below[..=path.len()])),
        })
    }

    fn target(&self, _: &str, link: &str) -> Result<String, Error> {
        Ok(if let Some(Member::Link(target)) = self.members.get(link) {
            target.to_string()
        } else {
            String::new()
        })
    }

    fn refused(&self, cause: &str) -> Error {
        Error::new(Fault::Invalid, &self.name, cause)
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
        let target =
            entry.link_name_bytes().filter(|target| target.len() <= LONGEST_PATH).unwrap_or_default();
        let (name, target) = (tidy(&path), String::from_utf8_lossy(&target).into_owned());
        // An archive is updated by appending, so the last entry of a name counts.
        let place = if let Some(Member::File(earlier)) = members.get(&name) { earlier.place } else { count };
        let member = match entry.header().entry_type() {
            _ if path.len() > LONGEST_PATH => {
                return refused(&format!("has a name longer than the limit of {LONGEST_PATH} bytes"));
            }
            // The oldest format marks a directory by its name alone.
            EntryType::Regular if path.ends_with('/') => continue,
            EntryType::Regular | EntryType::Continuous => {
                let (mut hasher, mut length, mut is_apple_double) = (Sha256::new(), 0, false);
                while let read @ 1.. = entry.read(&mut buffer).map_err(damaged)? {
                    is_apple_double |= length == 0 && buffer[..read].starts_with(&APPLE_DOUBLE);
                    hasher.update(&buffer[..read]);
                    length += read;
                }
                if length as u64 != entry.size() {
                    return refused("is cut short");
                }
                // The tar of macOS writes a file's extended attributes beside it.
                if is_apple_double && name.rsplit('/').next().is_some_and(|last| last.starts_with("._")) {
                    continue;
                }
                Member::File(Extent { offset: entry.raw_file_position(), length, id: id_of(hasher), place })
            }
            EntryType::Symlink => Member::Link(target.into()),
            // A hard link names an earlier entry, from the root.
            EntryType::Link => match members.get(&tidy(&target)).filter(|_| !target.starts_with('/')) {
                Some(Member::File(extent)) => Member::File(Extent { place, ..*extent }),
                Some(link) => link.clone(),
                None => continue,
            },
            EntryType::Directory
            | EntryType::XGlobalHeader
            | EntryType::Fifo
            | EntryType::Char
            | EntryType::Block => continue,
            _ => return refused("is not a plain file"),
        };
        if !name.is_empty() {
            members.insert(name, member);
        }
    }
    Ok(members)
}

fn tidy(path: &str) -> Box<str> {
    path.split('/').filter(|part| !["", "."].contains(part)).collect::<Vec<_>>().join("/").into()
}
