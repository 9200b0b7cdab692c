//! A pack on disk, with the place of each object in it. An object goes by the id that its content has, so none can
//! pass for another.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write},
    rc::Rc,
};

use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY as SHA1};

use super::{
    delta,
    entry::{self, Base, Form, Kind},
};
use crate::{stored::Stored, tree::Id};

const MOST_OBJECTS: usize = 500_000;
/// Finding the id of a delta takes its base and its result in memory. For one larger than this, that is put off
/// until an object is looked for and not found, since most are files that nobody will read.
const SMALL_DELTA: usize = 2 << 20;
const LARGEST_DELTA: usize = 32 << 20;
const LONGEST_CHAIN: usize = 10_000;

pub struct Pack {
    pub stored: Stored,
    /// Sorted.
    places: Vec<(Id, u64)>,
    /// The deltas that have no id yet, each with its offset. They are sorted.
    put_off: Vec<(Base, u64)>,
    /// The bytes that may yet be unpacked in finding their ids.
    bytes_left: u64,
}

type Object = (Kind, Vec<u8>);

pub enum Unread {
    Absent,
    /// The file on disk is no longer what it was.
    Lost,
}

pub fn damaged() -> String {
    "the pack that the server sent is damaged".into()
}

struct Hasher(Context);

impl Hasher {
    fn of_object(kind: Kind, size: usize) -> Self {
        let mut context = Context::new(&SHA1);
        context.update(format!("{} {size}\0", kind.name()).as_bytes());
        Self(context)
    }

    fn finish(self) -> Id {
        self.0.finish().as_ref().try_into().unwrap_or_default()
    }
}

impl Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn id_of(kind: Kind, bytes: &[u8]) -> Id {
    let mut hasher = Hasher::of_object(kind, bytes.len());
    hasher.0.update(bytes);
    hasher.finish()
}

fn has_its_checksum(stored: &Stored) -> Option<bool> {
    let (mut file, mut hasher, mut stated) =
        (stored.open().ok()?, Hasher(Context::new(&SHA1)), Id::default());
    io::copy(&mut (&mut file).take(stored.length.checked_sub(stated.len() as u64)?), &mut hasher).ok()?;
    file.read_exact(&mut stated).ok().map(|()| hasher.finish() == stated)
}

fn spend(bytes_left: &mut u64, size: usize) -> Result<(), String> {
    let left = bytes_left.checked_sub(size as u64);
    *bytes_left =
        left.ok_or("the pack that the server sent unpacks to more than four times the limit of a pack")?;
    Ok(())
}

impl Pack {
    /// It reads all of the file, and holds none of it. `most` bounds what that unpacks to.
    pub fn index(stored: Stored, most: u64) -> Result<Self, String> {
        if !has_its_checksum(&stored).ok_or_else(damaged)? {
            return Err("the pack that the server sent does not match its checksum".into());
        }
        let (mut file, mut head) = (BufReader::new(stored.open().map_err(|_| damaged())?), [0; 12]);
        let (Ok(()), [b'P', b'A', b'C', b'K', 0, 0, 0, 2 | 3, count @ ..]) =
            (file.read_exact(&mut head), head)
        else {
            return Err(damaged());
        };
        let count = u32::from_be_bytes(count) as usize;
        if count > MOST_OBJECTS {
            return Err(format!("it has more than the limit of {MOST_OBJECTS} files and directories"));
        }
        let mut pack = Self { stored, places: Vec::new(), put_off: Vec::new(), bytes_left: most };
        for _ in 0..count {
            parrel_memory::check();
            let offset = file.stream_position().map_err(|_| damaged())?;
            let (form, size) = entry::header(&mut file, offset).ok_or_else(damaged)?;
            spend(&mut pack.bytes_left, size)?;
            match form {
                Form::Whole(kind) => {
                    let mut hasher = Hasher::of_object(kind, size);
                    entry::inflate(&mut file, size, &mut hasher).ok_or_else(damaged)?;
                    pack.places.push((hasher.finish(), offset));
                }
                Form::Delta(base) => {
                    entry::inflate(&mut file, size, &mut io::sink()).ok_or_else(damaged)?;
                    pack.put_off.push((base, offset));
                }
            }
        }
        pack.places.sort_unstable();
        pack.put_off.sort_unstable();
        pack.with_deltas(SMALL_DELTA)
    }

    /// The memory that it takes.
    pub fn weight(&self) -> usize {
        size_of_val(&*self.places) + size_of_val(&*self.put_off)
    }

    pub fn has(&self, id: &Id) -> bool {
        self.offset(id).is_some()
    }

    /// The same pack with the ids of its large deltas too. Nothing if it has none.
    pub fn in_full(&self) -> Result<Option<Self>, String> {
        (!self.put_off.is_empty()).then(|| self.with_deltas(LARGEST_DELTA)).transpose()
    }

    pub fn read(&self, id: &Id) -> Result<Object, Unread> {
        let offset = self.offset(id).ok_or(Unread::Absent)?;
        let object = self.stored.open().ok().and_then(|file| self.read_at(&mut BufReader::new(file), offset));
        object.filter(|(kind, bytes)| id_of(*kind, bytes) == *id).ok_or(Unread::Lost)
    }

    fn offset(&self, id: &Id) -> Option<u64> {
        self.places.binary_search_by_key(&id, |(id, _)| id).ok().map(|index| self.places[index].1)
    }

    fn read_at(&self, file: &mut BufReader<File>, mut offset: u64) -> Option<Object> {
        let mut chain = Vec::new();
        let (kind, mut bytes) = loop {
            match entry_at(file, offset)? {
                (Form::Whole(kind), size) => break (kind, inflated(file, size)?),
                _ if chain.len() > LONGEST_CHAIN => return None,
                (Form::Delta(Base::Offset(base)), _) => chain.push(std::mem::replace(&mut offset, base)),
                (Form::Delta(Base::Id(base)), _) => {
                    chain.push(std::mem::replace(&mut offset, self.offset(&base)?));
                }
            }
        };
        for offset in chain.into_iter().rev() {
            let (_, size) = entry_at(file, offset)?;
            bytes = delta::apply(&bytes, &inflated(file, size)?)?;
        }
        Some((kind, bytes))
    }

    /// The same pack with the ids of those deltas whose bases and results have at most `largest` bytes.
    fn with_deltas(&self, largest: usize) -> Result<Self, String> {
        let mut file = BufReader::new(self.stored.open().map_err(|_| damaged())?);
        let (mut places, mut bytes_left) = (self.places.clone(), self.bytes_left);
        let mut is_done = vec![false; self.put_off.len()];
        // Each delta that is due, with its base unless that is the root.
        let mut due: Vec<(usize, Option<Rc<Object>>)> = Vec::new();
        for (id, start) in &self.places {
            let mut root = None;
            due.extend(self.deltas_against(id, *start).map(|index| (index, None)));
            while let Some((index, base)) = due.pop() {
                let offset = self.put_off[index].1;
                let (_, size) = entry_at(&mut file, offset).ok_or_else(damaged)?;
                if is_done[index] || size > largest {
                    continue;
                }
                let changes = inflated(&mut file, size).ok_or_else(damaged)?;
                let (base_size, size) = delta::sizes(&changes).ok_or_else(damaged)?;
                if base_size.max(size) > largest {
                    continue;
                }
                spend(&mut bytes_left, size)?;
                let base = match base.or_else(|| root.clone()) {
                    Some(base) => base,
                    None => {
                        Rc::clone(root.insert(Rc::new(self.read_at(&mut file, *start).ok_or_else(damaged)?)))
                    }
                };
                let object = Rc::new((base.0, delta::apply(&base.1, &changes).ok_or_else(damaged)?));
                let id = id_of(object.0, &object.1);
                due.extend(self.deltas_against(&id, offset).map(|index| (index, Some(object.clone()))));
                places.push((id, offset));
                is_done[index] = true;
            }
        }
        places.sort_unstable();
        places.shrink_to_fit();
        let put_off =
            self.put_off.iter().zip(is_done).filter(|(_, is_done)| !is_done).map(|(it, _)| *it).collect();
        Ok(Self { stored: self.stored.clone(), places, put_off, bytes_left })
    }

    /// Their places in `put_off`.
    fn deltas_against(&self, id: &Id, offset: u64) -> impl Iterator<Item = usize> {
        [Base::Id(*id), Base::Offset(offset)].into_iter().flat_map(|base| {
            let before = |is_inclusive: bool| {
                self.put_off.partition_point(|(it, _)| *it < base || (is_inclusive && *it == base))
            };
            before(false)..before(true)
        })
    }
}

fn entry_at(file: &mut BufReader<File>, offset: u64) -> Option<(Form, usize)> {
    file.seek(SeekFrom::Start(offset)).ok()?;
    entry::header(file, offset)
}

fn inflated(file: &mut impl BufRead, size: usize) -> Option<Vec<u8>> {
    parrel_memory::expect(size);
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size).ok()?;
    entry::inflate(file, size, &mut bytes).map(|()| bytes)
}

#[cfg(test)]
mod tests {
    use flate2::{Compression, read::ZlibEncoder};
    use ring::digest::digest;

    use super::*;
    use crate::cache::Cache;

    /// Without its checksum.
    fn body(entries: &[(&[u8], &[u8])]) -> Vec<u8> {
        let mut body = [b"PACK\0\0\0\x02", &u32::try_from(entries.len()).unwrap().to_be_bytes()[..]].concat();
        for (header, content) in entries {
            body.extend_from_slice(header);
            ZlibEncoder::new(*content, Compression::none()).read_to_end(&mut body).unwrap();
        }
        body
    }

    fn index(body: &[u8]) -> Result<Pack, String> {
        let whole = [body, digest(&SHA1, body).as_ref()].concat();
        Pack::index(Cache(None).spool().unwrap().fill(&*whole).unwrap(), 1 << 20)
    }

    #[test]
    fn a_delta_may_come_before_its_base_and_no_damage_causes_a_panic() {
        let header = [&[0x76][..], &id_of(Kind::Blob, b"hello")].concat();
        let body = body(&[(&header, b"\x05\x05\x90\x04\x01!"), (&[0x35], b"hello")]);
        assert_eq!(index(&body).unwrap().read(&id_of(Kind::Blob, b"hell!")).ok().unwrap().1, b"hell!");
        for at in 0..body.len() {
            assert!(index(&body[..at]).is_err(), "{at}");
            for value in [0, 0x60, 0x7f, 0x80, 0xff] {
                let mut changed = body.clone();
                changed[at] = value;
                assert!(
                    index(&changed)
                        .map_or(true, |pack| pack.places.iter().all(|(id, _)| pack.read(id).is_ok()))
                );
            }
        }
    }

    #[test]
    fn sizes_in_a_pack_are_judged_before_anything_is_unpacked() {
        let huge_blob = index(&body(&[(&[0xb0, 0xff, 0xff, 0xff, 0x7f], b"")]));
        assert!(huge_blob.err().unwrap().contains("unpacks to more than"));
        let huge_delta =
            index(&body(&[(&[0x31], b"x"), (&[0x66, 13], b"\x01\xff\xff\xff\xff\x7f")])).unwrap();
        assert_eq!(huge_delta.in_full().unwrap().unwrap().places.len(), 1);
    }
}
