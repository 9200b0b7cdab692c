//! A directory of this machine, with the files that a commit of it would have.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    process::Command,
};

use crate::{
    Entry, Error, Fault, Listed,
    tree::Id,
    walk::{Layout, Node, Walk},
};

pub struct WorkingTree {
    root: PathBuf,
    /// Each path, with what is directly in it. The root is the first.
    places: Vec<(PathBuf, BTreeMap<String, Node<usize>>)>,
}

/// Only git knows which files it tracks in spite of `.gitignore`. Outside a checkout, all count.
fn paths_in(directory: &Path) -> io::Result<Vec<PathBuf>> {
    if !directory.join(".git").exists() {
        return fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect();
    }
    let mut git = Command::new("git");
    let listed = git
        .args(["ls-files", "-z", "--cached", "--others", "--exclude-standard"])
        .current_dir(directory)
        .output();
    let listed = listed.map_err(|error| io::Error::other(format!("cannot run git: {error}")))?;
    if !listed.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(&listed.stderr).trim().to_owned()));
    }
    Ok(String::from_utf8_lossy(&listed.stdout)
        .split_terminator('\0')
        .map(|path| directory.join(path))
        .collect())
}

impl WorkingTree {
    pub fn open(root: &Path) -> Result<Self, Error> {
        let mut tree = Self { root: root.into(), places: vec![(root.into(), BTreeMap::new())] };
        let mut pending = vec![root.to_owned()];
        while let Some(directory) = pending.pop() {
            for path in paths_in(&directory)
                .map_err(|error| Error::new(Fault::Invalid, directory.display(), error))?
            {
                // A file that has been deleted is tracked until that is staged.
                match fs::symlink_metadata(&path) {
                    Ok(found) if found.is_dir() => pending.push(path),
                    Ok(found) if found.is_symlink() => tree.add(&path, Node::Link),
                    Ok(found) if found.is_file() => tree.add(&path, Node::File),
                    _ => {}
                }
            }
        }
        Ok(tree)
    }

    fn add(&mut self, path: &Path, node: fn(usize) -> Node<usize>) {
        let (mut here, mut names) = (0, path.strip_prefix(&self.root).unwrap_or(path).iter().peekable());
        while let Some(name) = names.next() {
            let (next, whole) = (self.places.len(), self.places[here].0.join(name));
            let fresh = if names.peek().is_some() { Node::Directory(next) } else { node(next) };
            let (Node::Directory(found) | Node::File(found) | Node::Link(found)) =
                *self.places[here].1.entry(name.to_string_lossy().into()).or_insert(fresh);
            self.places.extend((found == next).then(|| (whole, BTreeMap::new())));
            here = found;
        }
    }

    pub fn name(&self) -> &str {
        self.root.to_str().unwrap_or_default()
    }

    pub fn find(&self, path: &str) -> Result<Option<Entry>, Error> {
        Ok(Walk::new(self).go_to(path)?.map(|place| match place.node {
            Node::File(_) => Entry::File(Listed { path: path.into(), id: Id::default() }),
            _ => Entry::Directory,
        }))
    }

    pub fn files_below(&self, directory: &str) -> Result<Vec<Listed>, Error> {
        Ok(Walk::new(self)
            .files_below(directory)?
            .into_iter()
            .map(|(path, _)| Listed { path, id: Id::default() })
            .collect())
    }

    pub fn read(&self, file: &Listed) -> Result<Vec<u8>, Error> {
        fs::read(self.root.join(&file.path)).map_err(|error| Error::new(Fault::Refused, &file.path, error))
    }
}

impl Layout for WorkingTree {
    type Key = usize;

    fn root(&self) -> Result<usize, Error> {
        Ok(0)
    }

    fn names(&self, directory: usize) -> Result<Vec<String>, Error> {
        Ok(self.places[directory].1.keys().cloned().collect())
    }

    fn child(&self, directory: usize, name: &str) -> Result<Option<Node<usize>>, Error> {
        Ok(self.places[directory].1.get(name).copied())
    }

    fn target(&self, _: usize, link: usize) -> Result<String, Error> {
        Ok(fs::read_link(&self.places[link].0).unwrap_or_default().to_string_lossy().into())
    }

    fn refused(&self, cause: &str) -> Error {
        Error::new(Fault::Refused, self.root.display(), cause)
    }
}
