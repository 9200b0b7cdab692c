//! Manifests in directories that the administrator has named. Nothing outside those can be read.

use std::{
    fs,
    io::{self, Read},
    path::{Component, Path, PathBuf},
};

use crate::{Error, Fault, File};

const MOST_BYTES: u64 = 64 << 20;
const MOST_FILES: usize = 10_000;
/// More than the deepest chart has, and fewer than the links that Linux follows in one path.
const DEEPEST: usize = 38;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
/// Read as plain manifests, these would install something other than what their authors meant.
const OTHER_FORMATS: [(&str, &str); 4] = [
    ("Chart.yaml", "a Helm chart"),
    ("kustomization.yaml", "a kustomization"),
    ("kustomization.yml", "a kustomization"),
    ("Kustomization", "a kustomization"),
];

/// Some directories, searched in order.
#[derive(Clone, Debug)]
pub struct Directories {
    flag: &'static str,
    roots: Vec<PathBuf>,
}

/// Whether a directory's subdirectories are read too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// Only its own files.
    Flat,
    /// All below it.
    Recursive,
    /// All below it, whatever their names: the files of a package.
    Everything,
    /// All below it that is not hidden, and each `.sourceignore`, with no content.
    Names,
}

impl Directories {
    /// `flag` is what the user calls them, such as `--packages`.
    pub fn new(flag: &'static str, roots: Vec<PathBuf>) -> Self {
        Self { flag, roots }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.roots.is_empty()
    }

    /// The file at `path`, or the manifests in the directory there, in the order of their names.
    /// `path` is relative to one of the directories, or absolute and within one.
    pub fn manifests(&self, path: &str, depth: Depth) -> Result<Vec<File>, Error> {
        let (root, relative) = self.locate(path)?;
        let mut reader =
            Reader { flag: self.flag, root, depth, files: Vec::new(), bytes_left: MOST_BYTES, visited: 0 };
        reader.visit(relative, 0)?;
        Ok(reader.files)
    }

    /// Whether there is anything at `path`.
    pub fn has(&self, path: &str) -> bool {
        self.locate(path).is_ok()
    }

    /// The names in the directory at `path`; none if there is no such directory.
    pub fn names(&self, path: &str) -> Vec<String> {
        let entries =
            self.locate(path).ok().and_then(|(root, relative)| fs::read_dir(root.join(relative)).ok());
        entries
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok())
            .collect()
    }

    /// The directory that has `path`, with links followed, and the way to it from there.
    pub fn locate<'a>(&self, text: &'a str) -> Result<(PathBuf, &'a Path), Error> {
        let (path, flag) = (Path::new(text), self.flag);
        let within = |root: &PathBuf| {
            let resolved = root.canonicalize().ok()?;
            let relative = [&resolved, root]
                .into_iter()
                .find_map(|root| path.strip_prefix(root).ok().filter(|_| path.is_absolute()));
            Some((resolved, relative.or(Some(path).filter(|path| path.is_relative()))?))
        };
        let mut candidates = self.roots.iter().filter_map(within).peekable();
        if text.is_empty()
            || path.components().any(|part| part == Component::ParentDir)
            || (path.is_absolute() && candidates.peek().is_none())
        {
            return Err(Error::new(
                Fault::Invalid,
                format!("{text:?}"),
                format!("a path must be within a {flag} directory, with no .."),
            ));
        }
        candidates.find(|(root, relative)| root.join(relative).exists()).ok_or_else(|| {
            let cause = if self.is_empty() {
                format!("no {flag} directory was given")
            } else {
                format!("it is in no {flag} directory")
            };
            Error::new(Fault::Missing, text, cause)
        })
    }
}

struct Reader {
    flag: &'static str,
    root: PathBuf,
    depth: Depth,
    files: Vec<File>,
    bytes_left: u64,
    visited: usize,
}

impl Reader {
    fn visit(&mut self, relative: &Path, level: usize) -> Result<(), Error> {
        let failed = |error: io::Error| Error::new(Fault::Refused, relative.display(), error);
        let invalid = |cause: String| Err(Error::new(Fault::Invalid, relative.display(), cause));
        // Links are followed, since a mounted ConfigMap is made of them, but only within the directory.
        let path = self.root.join(relative).canonicalize().map_err(failed)?;
        self.visited += 1;
        if !path.starts_with(&self.root) {
            return invalid(format!("it is a link that leads out of the {} directory", self.flag));
        }
        if level > DEEPEST || self.visited > MOST_FILES {
            return invalid(format!(
                "it is beyond the limit of {DEEPEST} levels and {MOST_FILES} files; is there a loop of links?"
            ));
        }
        if path.is_file() && self.depth == Depth::Names {
            self.files.push(File { name: relative.display().to_string(), bytes: Vec::new() });
            return Ok(());
        } else if path.is_file() {
            let mut bytes = Vec::new();
            fs::File::open(&path)
                .and_then(|file| file.take(self.bytes_left + 1).read_to_end(&mut bytes))
                .map_err(failed)?;
            let Some(left) = self.bytes_left.checked_sub(bytes.len() as u64) else {
                return invalid(format!("it takes the package past {} MiB", MOST_BYTES >> 20));
            };
            self.bytes_left = left;
            self.files.push(File { name: relative.display().to_string(), bytes });
            return Ok(());
        }
        let takes_all = matches!(self.depth, Depth::Everything | Depth::Names);
        let is_shown =
            |name: &Path| name == ".sourceignore" || !name.as_os_str().as_encoded_bytes().starts_with(b".");
        let takes_hidden = self.depth == Depth::Everything;
        if let Some((file, format)) =
            OTHER_FORMATS.iter().find(|(file, _)| !takes_all && path.join(file).exists())
        {
            return invalid(format!("it is {format} (it has a {file}), not plain manifests"));
        }
        let entries =
            fs::read_dir(&path).and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
        let mut names: Vec<_> = entries.map_err(failed)?;
        names.sort();
        for name in names.iter().map(Path::new).filter(|name| takes_hidden || is_shown(name)) {
            let is_manifest = name
                .extension()
                .is_some_and(|has| EXTENSIONS.iter().any(|known| has.eq_ignore_ascii_case(known)));
            let is_wanted =
                if path.join(name).is_dir() { self.depth == Depth::Recursive } else { is_manifest };
            if is_wanted || takes_all {
                self.visit(&relative.join(name), level + 1)?;
            }
        }
        Ok(())
    }
}
