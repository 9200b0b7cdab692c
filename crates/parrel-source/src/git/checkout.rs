//! A commit's directories and files by their paths, with links followed as far as they stay in the repository.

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
    tree::{Id, LONGEST_PATH, MOST_FILES},
};

const DEEPEST: usize = 128;
const MOST_LINKS_IN_A_ROW: usize = 16;
/// Trees that repeat each other make far more entries than a pack has objects.
const MOST_STEPS: usize = 4 * MOST_FILES;
const FILES_PER_REQUEST: usize = 1000;
const MANIFEST_ENDINGS: [&str; 3] = [".yaml", ".yml", ".json"];

#[derive(Clone, Copy)]
enum Node {
    File(Id),
    Directory(Id),
    Link(Id),
}

type Directory = Rc<BTreeMap<String, Node>>;

/// The directories that lead from the root to one.
type Trail = Vec<Id>;

pub struct Checkout {
    commit: Arc<Commit>,
    pub may_download: bool,
    root: Cell<Option<Id>>,
    directories: RefCell<HashMap<Id, Directory>>,
    /// Beside the commit's own.
    packs: RefCell<Vec<Pack>>,
    /// Since the present question was asked.
    steps: Cell<usize>,
}

impl Checkout {
    pub fn new(commit: Arc<Commit>) -> Self {
        let (root, directories, packs, steps) = Default::default();
        Self { commit, may_download: true, root, directories, packs, steps }
    }

    pub fn find(&self, path: &str) -> Result<Option<Entry>, Error> {
        Ok(self.go_to(path)?.map(|(_, node)| match node {
            Node::File(id) => Entry::File(Listed { path: path.into(), id }),
            _ => Entry::Directory,
        }))
    }

    pub fn names(&self, directory: &str) -> Result<Vec<String>, Error> {
        let Some((_, Node::Directory(id))) = self.go_to(directory)? else { return Ok(Vec::new()) };
        Ok(self.directory(&id)?.keys().cloned().collect())
    }

    pub fn files_below(&self, directory: &str) -> Result<Vec<Listed>, Error> {
        let mut files = Vec::new();
        if let Some((trail, Node::Directory(_))) = self.go_to(directory)? {
            let prefix = if directory.is_empty() { String::new() } else { format!("{directory}/") };
            // A link to a directory above this one would lead back into it.
            self.list(&prefix, &trail, &mut trail[..trail.len() - 1].to_vec(), &mut files)?;
        }
        Ok(files)
    }

    /// Sees to it that the files are on disk.
    pub fn gather(&self, files: &[Listed]) -> Result<(), Error> {
        sorted(files.iter().map(|file| file.id)).chunks(FILES_PER_REQUEST).try_for_each(|ids| self.open(ids))
    }

    pub fn read_among_neighbours(&self, file: &Listed) -> Result<Vec<u8>, Error> {
        let is_manifest = |name: &str| MANIFEST_ENDINGS.iter().any(|ending| name.ends_with(ending));
        let directory = match self.go_to(&file.path)? {
            Some((trail, _)) if is_manifest(&file.path) => {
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

    fn refused(&self, cause: impl std::fmt::Display) -> Error {
        Error::new(Fault::Refused, &self.commit.name, cause)
    }

    /// What is at `path`, and the trail to the directory that it is or is in.
    fn go_to(&self, path: &str) -> Result<Option<(Trail, Node)>, Error> {
        self.steps.set(0);
        let (mut trail, mut links_left) = (vec![self.root()?], MOST_LINKS_IN_A_ROW);
        let found = self.resolve(&mut trail, if path.is_empty() { "." } else { path }, &mut links_left)?;
        Ok(found.map(|node| (trail, node)))
    }

    fn root(&self) -> Result<Id, Error> {
        if let Some(root) = self.root.get() {
            return Ok(root);
        }
        let commit = self.object(Kind::Commit, &super::id(self.commit.id.as_bytes()).unwrap_or_default())?;
        let root = commit.strip_prefix(b"tree ").and_then(|rest| super::id(rest.get(..2 * size_of::<Id>())?));
        self.root.set(root);
        root.ok_or_else(|| self.refused(damaged()))
    }

    /// Adds the files of the last directory of `trail`, under the name `prefix`. `open` are the directories that are
    /// being listed, since a link back into one would never end.
    fn list(
        &self,
        prefix: &str,
        trail: &[Id],
        open: &mut Vec<Id>,
        files: &mut Vec<Listed>,
    ) -> Result<(), Error> {
        let Some(id) = trail.last().filter(|id| !open.contains(id)) else { return Ok(()) };
        if open.len() > DEEPEST {
            return Err(self.refused(format!("it is deeper than the limit of {DEEPEST} directories")));
        }
        open.push(*id);
        for name in self.directory(id)?.keys() {
            let (path, mut trail, mut links_left) =
                (format!("{prefix}{name}"), trail.to_vec(), MOST_LINKS_IN_A_ROW);
            if path.len() > LONGEST_PATH {
                return Err(
                    self.refused(format!("a path in it is longer than the limit of {LONGEST_PATH} bytes"))
                );
            }
            match self.resolve(&mut trail, name, &mut links_left)? {
                Some(Node::File(id)) => files.push(Listed { path, id }),
                Some(_) => self.list(&format!("{path}/"), &trail, open, files)?,
                None => {}
            }
        }
        open.pop();
        Ok(())
    }

    /// Follows `path` from the end of `trail`, and moves the trail along. Nothing, if it leaves the repository.
    fn resolve(&self, trail: &mut Trail, path: &str, links_left: &mut usize) -> Result<Option<Node>, Error> {
        if path.is_empty() || path.starts_with('/') {
            return Ok(None);
        }
        let mut file = None;
        for name in path.split('/') {
            parrel_memory::check();
            self.steps.update(|steps| steps + 1);
            if self.steps.get() > MOST_STEPS {
                return Err(self.refused(format!("it has more than the limit of {MOST_FILES} files")));
            }
            let Some(here) = trail.last().filter(|_| file.is_none()) else { return Ok(None) };
            let here = self.directory(here)?;
            match (name, here.get(name)) {
                ("" | ".", _) => {}
                ("..", _) => drop(trail.pop()),
                (_, Some(Node::Directory(id))) => trail.push(*id),
                (_, Some(Node::Link(id))) if *links_left > 0 => {
                    *links_left -= 1;
                    match self.resolve(trail, &self.target(id, &here)?, links_left)? {
                        None => return Ok(None),
                        Some(Node::Directory(_)) => {}
                        found => file = found,
                    }
                }
                (_, Some(found @ Node::File(_))) => file = Some(*found),
                _ => return Ok(None),
            }
        }
        Ok(file.or_else(|| trail.last().copied().map(Node::Directory)))
    }

    /// Where a link leads. It is empty if that is too long to be a path.
    fn target(&self, link: &Id, directory: &Directory) -> Result<String, Error> {
        let links =
            directory.values().filter_map(|it| if let Node::Link(id) = it { Some(*id) } else { None });
        let target = Some(self.read_among(link, links)?).filter(|target| target.len() <= LONGEST_PATH);
        Ok(String::from_utf8_lossy(&target.unwrap_or_default()).into())
    }

    fn directory(&self, id: &Id) -> Result<Directory, Error> {
        if let Some(directory) = self.directories.borrow().get(id) {
            return Ok(directory.clone());
        }
        let directory = Rc::new(entries(&self.object(Kind::Tree, id)?).map_err(|cause| self.refused(cause))?);
        self.directories.borrow_mut().insert(*id, Rc::clone(&directory));
        Ok(directory)
    }

    fn object(&self, kind: Kind, id: &Id) -> Result<Vec<u8>, Error> {
        let (own, mut packs) = (self.commit.pack(), self.packs.borrow_mut());
        if !own.has(id) && !packs.iter().any(|pack| pack.has(id)) {
            let in_full = packs.iter().chain([&*own]).filter_map(|pack| pack.in_full().transpose());
            let in_full: Vec<_> = in_full.collect::<Result<_, _>>().map_err(|cause| self.refused(cause))?;
            packs.extend(in_full);
        }
        let pack = packs.iter().rfind(|pack| pack.has(id)).unwrap_or(&own);
        match pack.read(id) {
            Ok((found, bytes)) if found == kind => Ok(bytes),
            Err(Unread::Lost) => Err(pack.stored.lost(&self.commit.name)),
            _ => Err(self.refused(format!("the server sent no {} that has the id {}", kind.name(), hex(id)))),
        }
    }
}

fn sorted(ids: impl Iterator<Item = Id>) -> Vec<Id> {
    let mut ids: Vec<_> = ids.collect();
    ids.sort_unstable();
    ids.dedup();
    ids
}

fn entries(mut rest: &[u8]) -> Result<BTreeMap<String, Node>, String> {
    let mut entries = BTreeMap::new();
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
        let node = match mode.trim_start_matches('0') {
            "40000" => Node::Directory,
            "120000" => Node::Link,
            // A submodule.
            "160000" => continue,
            _ => Node::File,
        };
        entries.insert(name.to_string(), node(*id));
    }
    Ok(entries)
}
