//! The files that a build may read.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    fs,
    io::{self, Read},
    path::{Component, Path, PathBuf},
};

use crate::{
    Error,
    budget::Budget,
    error::{At, Result, fail},
    kustomization::FILE_NAMES,
};

/// All that a build can see. Neither `..`, an absolute path nor a link leads out of it.
pub struct Package<'a>(Store<'a>, Option<Box<Filter<'a>>>);

/// Given a file's path and its bytes, it gives the bytes that the build is to see. The error is a message.
type Filter<'a> = dyn Fn(&str, Vec<u8>) -> std::result::Result<Vec<u8>, String> + 'a;

/// The file at a path such as `base/a.yaml`, or nothing if there is none. The error is a message.
pub type Fetch<'a> = dyn Fn(&str) -> std::result::Result<Option<Vec<u8>>, String> + 'a;

/// Files that are read only when they are needed. A path is such as `base/a.yaml`, and the root's is empty. An error
/// is a message.
pub trait Files {
    /// Nothing if there is nothing at `path`.
    fn is_directory(&self, path: &str) -> std::result::Result<Option<bool>, String>;

    /// What is directly in a directory.
    fn names(&self, directory: &str) -> std::result::Result<Vec<String>, String>;

    /// The content of a file.
    fn read(&self, path: &str) -> std::result::Result<Vec<u8>, String>;
}

enum Store<'a> {
    Lazy(Box<dyn Files + 'a>),
    Disk(PathBuf),
    /// By paths that start with `/`.
    Memory(BTreeMap<PathBuf, Vec<u8>>),
    /// With the answers so far.
    Served(&'a Fetch<'a>, RefCell<BTreeMap<PathBuf, Option<Vec<u8>>>>),
}

/// Something in a package.
#[derive(Clone)]
pub(crate) struct Entry {
    /// With links followed.
    real: PathBuf,
    /// As messages name it.
    pub shown: PathBuf,
    /// From the directory that is being built.
    pub from_top: PathBuf,
    pub is_directory: bool,
}

impl Entry {
    pub fn at_url(url: &str) -> Self {
        Self { real: PathBuf::new(), shown: url.into(), from_top: url.into(), is_directory: false }
    }

    pub fn is_within(&self, directory: &Self) -> bool {
        self.real.starts_with(&directory.real)
    }
}

impl std::fmt::Display for Entry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.shown.as_os_str().is_empty() { f.write_str(".") } else { self.shown.display().fmt(f) }
    }
}

fn from_root(path: &Path) -> String {
    path.to_string_lossy().trim_start_matches('/').into()
}

/// Takes out `.` and `..` without looking at the disk.
fn clean(path: &Path) -> PathBuf {
    let mut cleaned = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if cleaned.file_name().is_some() => drop(cleaned.pop()),
            part => cleaned.push(part),
        }
    }
    cleaned
}

impl<'a> Package<'a> {
    /// Everything in and below `root`.
    pub fn on_disk(root: &Path) -> Result<Self> {
        Ok(Self(Store::Disk(root.canonicalize().at(root.display())?), None))
    }

    /// Files by their paths, such as `base/kustomization.yaml`.
    pub fn of_files(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Self {
        let rooted = |(path, bytes): (String, _)| (clean(&Path::new("/").join(path)), bytes);
        Self(Store::Memory(files.into_iter().map(rooted).collect()), None)
    }

    /// Files that cost nothing until they are read, as in a large repository.
    pub fn of(files: impl Files + 'a) -> Self {
        Self(Store::Lazy(Box::new(files)), None)
    }

    /// Files that can be asked for but not listed, as on a web server. It can hold no chart.
    pub fn served_by(fetch: &'a Fetch<'a>) -> Self {
        Self(Store::Served(fetch, RefCell::default()), None)
    }

    /// Has each file put through `filter` when it is read.
    pub fn filtered(
        self,
        filter: impl Fn(&str, Vec<u8>) -> std::result::Result<Vec<u8>, String> + 'a,
    ) -> Self {
        Self(self.0, Some(Box::new(filter)))
    }

    /// Only for a package that is served.
    fn fetch(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        let Store::Served(fetch, answers) = &self.0 else { return Ok(None) };
        if let Some(answer) = answers.borrow().get(path) {
            return Ok(answer.clone());
        }
        let answer = fetch(&from_root(path)).map_err(Error::new)?;
        answers.borrow_mut().insert(path.into(), answer.clone());
        Ok(answer)
    }

    /// A server may answer for a directory with a page, so a directory is known by its kustomization.
    fn serves_directory(&self, path: &Path) -> Result<bool> {
        let is_plainly_a_file =
            path.extension().is_some_and(|it| it == "yaml" || it == "yml" || it == "json");
        for name in FILE_NAMES.iter().filter(|_| !is_plainly_a_file) {
            if self.fetch(&path.join(name))?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn root(&self) -> &Path {
        match &self.0 {
            Store::Disk(root) => root,
            Store::Lazy(_) | Store::Memory(_) | Store::Served(..) => Path::new("/"),
        }
    }

    /// The directory to build: `path` is relative to the root, or absolute.
    pub(crate) fn top(&self, path: &Path, shown: &Path) -> Result<Entry> {
        let root =
            Entry { real: self.root().into(), shown: "".into(), from_top: "".into(), is_directory: true };
        match self.find(&root, path).at(shown.display())? {
            Some(top) if top.is_directory => Ok(Entry { shown: clean(shown), from_top: "".into(), ..top }),
            Some(_) => fail("it is a file; give the directory of a kustomization").at(shown.display()),
            None => fail("there is no such directory").at(shown.display()),
        }
    }

    /// What `path` names, seen from `directory`.
    pub(crate) fn find(&self, directory: &Entry, path: &Path) -> Result<Option<Entry>> {
        let named = clean(&directory.real.join(path));
        // Before the disk is asked, so that the answer does not tell what is there.
        let climbs_out = || named.components().any(|part| part == Component::ParentDir);
        if !named.starts_with(self.root()) || climbs_out() {
            return fail("it is outside the package");
        }
        let (real, is_directory) = match &self.0 {
            Store::Disk(_) => match fs::symlink_metadata(&named) {
                // Following links takes a call for each level, and the directory's own are followed already.
                Ok(it) if !it.is_symlink() && named.parent() == Some(&directory.real) => (named, it.is_dir()),
                Ok(_) => {
                    let real = named.canonicalize().ok().filter(|real| real.starts_with(self.root()));
                    let real = real.ok_or_else(|| Error::new("it is a link to nothing in the package"))?;
                    (real.clone(), real.is_dir())
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
                Err(error) => return fail(error),
            },
            Store::Memory(files) => match files.range(named.clone()..).next() {
                Some((first, _)) if first.starts_with(&named) => (named.clone(), *first != named),
                _ => return Ok(None),
            },
            Store::Lazy(files) => match files.is_directory(&from_root(&named)).map_err(Error::new)? {
                Some(is_directory) => (named, is_directory),
                None => return Ok(None),
            },
            Store::Served(..) if self.serves_directory(&named)? => (named, true),
            Store::Served(..) if self.fetch(&named)?.is_some() => (named, false),
            Store::Served(..) => return Ok(None),
        };
        let [shown, from_top] = [&directory.shown, &directory.from_top].map(|base| clean(&base.join(path)));
        Ok(Some(Entry { real, shown, from_top, is_directory }))
    }

    pub(crate) fn read(&self, file: &Entry, budget: &Budget) -> Result<Vec<u8>> {
        let bytes = match &self.0 {
            _ if file.is_directory => return fail("it is a directory, not a file"),
            Store::Disk(_) => read_at_most(&file.real, budget.left_to_read() + 1).map_err(Error::new)?,
            Store::Lazy(files) => files.read(&from_root(&file.real)).map_err(Error::new)?,
            Store::Memory(files) => files.get(&file.real).cloned().unwrap_or_default(),
            Store::Served(..) => self.fetch(&file.real)?.unwrap_or_default(),
        };
        budget.read(bytes.len())?;
        let Some(filter) = &self.1 else { return Ok(bytes) };
        filter(&file.shown.to_string_lossy(), bytes).map_err(Error::new)
    }

    /// Every file below `directory`, by its path from there.
    pub(crate) fn read_all(&self, directory: &Entry, budget: &Budget) -> Result<Vec<(String, Vec<u8>)>> {
        let (mut files, mut pending) = (Vec::new(), vec![(directory.clone(), PathBuf::new())]);
        while let Some((entry, path)) = pending.pop() {
            if !entry.is_directory {
                files.push((path.to_string_lossy().into(), self.read(&entry, budget).at(&entry)?));
                continue;
            }
            // This ends a loop of links.
            budget.read(path.as_os_str().len())?;
            for name in self.names(&entry).at(&entry)? {
                let found = self.find(&entry, &name).at(entry.shown.join(&name).display())?;
                pending.extend(found.map(|found| (found, path.join(name))));
            }
        }
        Ok(files)
    }

    fn names(&self, directory: &Entry) -> io::Result<Vec<PathBuf>> {
        let files = match &self.0 {
            Store::Disk(_) => {
                return fs::read_dir(&directory.real)?.map(|entry| Ok(entry?.file_name().into())).collect();
            }
            Store::Lazy(files) => {
                let names = files.names(&from_root(&directory.real)).map_err(io::Error::other)?;
                return Ok(names.into_iter().map(Into::into).collect());
            }
            Store::Served(..) => return Err(io::Error::other("its files cannot be listed")),
            Store::Memory(files) => files,
        };
        let below = files.range(directory.real.clone()..);
        let below = below.map_while(|(path, _)| path.strip_prefix(&directory.real).ok()?.iter().next());
        let mut names: Vec<PathBuf> = below.map(Into::into).collect();
        names.dedup();
        Ok(names)
    }
}

fn read_at_most(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let metadata = fs::metadata(path)?;
    // Opening a pipe would wait for ever.
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::with_capacity(usize::try_from(metadata.len()).map_or(limit, |it| it.min(limit)));
    fs::File::open(path)?.take(limit as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}
