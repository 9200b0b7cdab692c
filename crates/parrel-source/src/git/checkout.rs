//! A commit's directories and files by their paths.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, HashMap},
    rc::Rc,
    sync::Arc,
};

use super::{
    Commit, Lack,
    entry::Kind,
    pack::{Pack, Unread, damaged},
};
use crate::{
    Entry, Error, Fault, Listed,
    digest::hex,
    tree::{Id, LONGEST_PATH},
    walk::{Layout, Node, Place, Walk},
};

const FILES_PER_REQUEST: usize = 1000;
const SUBMODULE: &str = "160000";
const MANIFEST_ENDINGS: [&str; 3] = [".yaml", ".yml", ".json"];

type Directory = Rc<BTreeMap<String, Node<Id>>>;

pub struct Checkout {
    commit: Arc<Commit>,
    pub may_download: bool,
    root: Cell<Option<Id>>,
    directories: RefCell<HashMap<Id, Directory>>,
    /// Beside the commit's own.
    packs: RefCell<Vec<Pack>>,
}

impl Checkout {
    pub fn new(commit: Arc<Commit>) -> Self {
        let (root, directories, packs) = Default::default();
        Self { commit, may_download: true, root, directories, packs }
    }

    pub fn find(&self, path: &str) -> Result<Option<Entry>, Error> {
        Ok(Walk::new(self).go_to(path)?.map(|place| match place.node {
            Node::File(id) => Entry::File(Listed { path: path.into(), id }),
            _ => Entry::Directory,
        }))
    }

    pub fn files_below(&self, directory: &str) -> Result<Vec<Listed>, Error> {
        Ok(Walk::new(self)
            .files_below(directory)?
            .into_iter()
            .map(|(path, id)| Listed { path, id })
            .collect())
    }

    /// The commit that the submodule at `path` is at, if there is one.
    pub fn submodule(&self, path: &str) -> Result<Option<String>, Error> {
        let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
        let Some(Place { node: Node::Directory(id), .. }) = Walk::new(self).go_to(parent)? else {
            return Ok(None);
        };
        let mut found = None;
        let note = |mode: &str, own: &str, id: Id| {
            found = found.or((mode == SUBMODULE && own == name).then_some(id));
        };
        each_entry(&self.object(Kind::Tree, &id)?, note).map_err(|cause| self.refused(&cause))?;
        Ok(found.map(|id| hex(&id)))
    }

    /// Sees to it that the files are on disk.
    pub fn gather(&self, files: &[Listed]) -> Result<(), Error> {
        sorted(files.iter().map(|file| file.id)).chunks(FILES_PER_REQUEST).try_for_each(|ids| self.open(ids))
    }

    pub fn read_among_neighbours(&self, file: &Listed) -> Result<Vec<u8>, Error> {
        let is_manifest = |name: &str| MANIFEST_ENDINGS.iter().any(|ending| name.ends_with(ending));
        let directory = match Walk::new(self).go_to(&file.path)? {
            Some(Place { trail, .. }) if is_manifest(&file.path) => {
                trail.last().map(|id| self.directory(id)).transpose()?
            }
            _ => None,
        };
        let neighbours = directory.iter().flat_map(|it| it.iter()).filter_map(|(name, node)| match node {
            Node::File(id) if is_manifest(name) => Some(*id),
            _ => None,
        });
        self.read_among(&file.id, neighbours)
    }

    /// One that has been [gathered](Self::gather).
    pub fn blob(&self, id: &Id) -> Result<Vec<u8>, Error> {
        self.object(Kind::Blob, id)
    }

    fn read_among(&self, id: &Id, others: impl Iterator<Item = Id>) -> Result<Vec<u8>, Error> {
        let all = sorted(others.chain([*id]));
        all.chunks(FILES_PER_REQUEST).filter(|ids| ids.contains(id)).try_for_each(|ids| self.open(ids))?;
        self.blob(id)
    }

    /// Opens the pack that has these files, if no open one has them.
    fn open(&self, ids: &[Id]) -> Result<(), Error> {
        if self.commit.has_files() || ids.iter().all(|id| self.packs.borrow().iter().any(|pack| pack.has(id)))
        {
            return Ok(());
        }
        let lack = Lack::of(ids);
        let part = match self.commit.part(&lack)? {
            None if self.may_download => self.commit.supply(&lack).and_then(|()| self.commit.part(&lack))?,
            None => return Err(Error::lacking(&self.commit.name, lack)),
            part => part,
        };
        self.packs.borrow_mut().extend(part);
        Ok(())
    }

    fn directory(&self, id: &Id) -> Result<Directory, Error> {
        if let Some(directory) = self.directories.borrow().get(id) {
            return Ok(directory.clone());
        }
        let directory =
            Rc::new(entries(&self.object(Kind::Tree, id)?).map_err(|cause| self.refused(&cause))?);
        self.directories.borrow_mut().insert(*id, Rc::clone(&directory));
        Ok(directory)
    }

    fn object(&self, kind: Kind, id: &Id) -> Result<Vec<u8>, Error> {
        let (own, mut packs) = (self.commit.pack(), self.packs.borrow_mut());
        if !own.has(id) && !packs.iter().any(|pack| pack.has(id)) {
            let in_full = packs.iter().chain([&*own]).filter_map(|pack| pack.in_full().transpose());
            let in_full: Vec<_> = in_full.collect::<Result<_, _>>().map_err(|cause| self.refused(&cause))?;
            packs.extend(in_full);
        }
        let pack = packs.iter().rfind(|pack| pack.has(id)).unwrap_or(&own);
        match pack.read(id) {
            Ok((found, bytes)) if found == kind => Ok(bytes),
            Err(Unread::Lost) => Err(pack.stored.lost(&self.commit.name)),
            _ => {
                Err(self.refused(&format!("the server sent no {} that has the id {}", kind.name(), hex(id))))
            }
        }
    }
}

impl Layout for Checkout {
    type Key = Id;

    fn root(&self) -> Result<Id, Error> {
        if let Some(root) = self.root.get() {
            return Ok(root);
        }
        let commit = self.object(Kind::Commit, &super::id(self.commit.id.as_bytes()).unwrap_or_default())?;
        let root = commit.strip_prefix(b"tree ").and_then(|rest| super::id(rest.get(..2 * size_of::<Id>())?));
        self.root.set(root);
        root.ok_or_else(|| self.refused(&damaged()))
    }

    fn names(&self, directory: Id) -> Result<Vec<String>, Error> {
        Ok(self.directory(&directory)?.keys().cloned().collect())
    }

    fn child(&self, directory: Id, name: &str) -> Result<Option<Node<Id>>, Error> {
        Ok(self.directory(&directory)?.get(name).copied())
    }

    fn target(&self, directory: Id, link: Id) -> Result<String, Error> {
        let directory = self.directory(&directory)?;
        let links =
            directory.values().filter_map(|it| if let Node::Link(id) = it { Some(*id) } else { None });
        let target = Some(self.read_among(&link, links)?).filter(|target| target.len() <= LONGEST_PATH);
        Ok(String::from_utf8_lossy(&target.unwrap_or_default()).into())
    }

    fn refused(&self, cause: &str) -> Error {
        Error::new(Fault::Refused, &self.commit.name, cause)
    }
}

fn sorted(ids: impl Iterator<Item = Id>) -> Vec<Id> {
    let mut ids: Vec<_> = ids.collect();
    ids.sort_unstable();
    ids.dedup();
    ids
}

fn entries(tree: &[u8]) -> Result<BTreeMap<String, Node<Id>>, String> {
    let mut entries = BTreeMap::new();
    each_entry(tree, |mode, name, id| {
        let node = match mode {
            "40000" => Node::Directory,
            "120000" => Node::Link,
            SUBMODULE => return,
            _ => Node::File,
        };
        entries.insert(name.to_string(), node(id));
    })?;
    Ok(entries)
}

/// Gives `take` the mode, the name and the id of each.
fn each_entry(mut rest: &[u8], mut take: impl FnMut(&str, &str, Id)) -> Result<(), String> {
    while !rest.is_empty() {
        parrel_memory::check();
        let end = rest.iter().position(|byte| *byte == 0).ok_or_else(damaged)?;
        let entry = rest.split_off(..=end + size_of::<Id>()).and_then(<[u8]>::split_last_chunk);
        let (heading, id) = entry.ok_or_else(damaged)?;
        let heading = String::from_utf8_lossy(&heading[..end]);
        let (mode, name) = heading.split_once(' ').ok_or_else(damaged)?;
        if ["", ".", ".."].contains(&name) || name.contains('/') {
            let name = name.escape_debug().to_string();
            return Err(format!("the entry \"{name:.200}\" leads out of its directory"));
        }
        take(mode.trim_start_matches('0'), name, *id);
    }
    Ok(())
}
