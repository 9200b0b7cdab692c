//! The files that an add-on's package is among.

use std::{path::PathBuf, rc::Rc};

use parrel_engine::{Cause, Problem};
use parrel_kustomize::Package;
use parrel_source::{Depth, Directories, Entry, File, Listed};

use super::copy::{self, Copy};
use crate::sources;

pub enum Tree<'a> {
    Text(&'a str),
    Disk(&'a Directories),
    Fetched(Rc<Copy>),
}

/// Nothing if it leads out of the root.
pub fn join(directory: &str, path: &str) -> Option<String> {
    let mut parts: Vec<_> = directory.split('/').filter(|part| !part.is_empty()).collect();
    for part in path.split('/').filter(|part| !["", "."].contains(part)) {
        if part == ".." {
            parts.pop()?;
        } else {
            parts.push(part);
        }
    }
    let root = if directory.starts_with('/') { "/" } else { "" };
    Some([root, &parts.join("/")].concat())
}

/// An archive often has everything in one directory. Otherwise this is empty.
pub fn only_directory(copy: &Copy) -> Result<String, Problem> {
    let [name] = &copy.ask(|tree| tree.names(""))?[..] else { return Ok(String::new()) };
    Ok(if copy.ask(|tree| tree.find(name))? == Some(Entry::Directory) { name.clone() } else { String::new() })
}

pub fn below<'a>(path: &'a str, directory: &str) -> Option<&'a str> {
    if directory.is_empty() { Some(path) } else { path.strip_prefix(directory)?.strip_prefix('/') }
}

fn nothing_at(field: &str, path: &str) -> Problem {
    Problem::of(Cause::SourceMissing, format!("{field}: the source has nothing at {path:?}")).retry_slowly()
}

/// The file at `path`, or all those below it.
fn listed(copy: &Copy, field: &str, path: &str) -> Result<Vec<Listed>, Problem> {
    let found = match copy.ask(|tree| tree.find(path))? {
        Some(Entry::File(file)) => vec![file],
        _ => copy.ask(|tree| tree.files_below(path))?,
    };
    if found.is_empty() { Err(nothing_at(field, path)) } else { Ok(found) }
}

/// Names each file by its path from `path`, unless it is that one itself.
fn within(files: Vec<File>, path: &str) -> Vec<File> {
    let renamed = |file: File| {
        let name = if file.name == path { path } else { below(&file.name, path.trim_end_matches('/'))? };
        Some(File::new(name.into(), file.bytes))
    };
    files.into_iter().filter_map(renamed).collect()
}

pub fn has_ending(path: &str, endings: &[&str]) -> bool {
    endings.iter().any(|ending| path.to_ascii_lowercase().ends_with(ending))
}

impl Tree<'_> {
    pub fn has_file(&self, directory: &str, name: &str) -> Result<bool, Problem> {
        Ok(match self {
            Self::Text(_) => false,
            Self::Disk(packages) => {
                packages.has(&std::path::Path::new(directory).join(name).to_string_lossy())
            }
            Self::Fetched(copy) => {
                let path = if directory.is_empty() { name.into() } else { format!("{directory}/{name}") };
                matches!(copy.ask(|tree| tree.find(&path))?, Some(Entry::File(_)))
            }
        })
    }

    pub fn is_archive(&self, path: &str) -> Result<bool, Problem> {
        let is_named_so = has_ending(path, &[".tgz", ".tar.gz"]);
        let (Self::Fetched(copy), true) = (self, is_named_so) else { return Ok(is_named_so) };
        let Some(Entry::File(file)) = copy.ask(|tree| tree.find(path))? else { return Ok(false) };
        let read = copy.ask(|tree| tree.read(std::slice::from_ref(&file)))?;
        Ok(read.iter().all(|file| file.bytes.starts_with(&[0x1f, 0x8b])))
    }

    /// The file at `path`, or all those below it, by their paths from there. `field` leads an error.
    pub fn files(&self, field: &str, path: &str) -> Result<Vec<File>, Problem> {
        let found = match self {
            Self::Text(_) => return Ok(Vec::new()),
            Self::Disk(packages) => {
                let located = |error| sources::problem(field, &error);
                let relative = packages.locate(path).map_err(located)?.1.to_string_lossy();
                within(packages.manifests(path, Depth::Everything).map_err(located)?, &relative)
            }
            Self::Fetched(copy) => {
                let files = listed(copy, field, path)?;
                within(copy.ask(|tree| tree.read(&files))?, path)
            }
        };
        if found.is_empty() { Err(nothing_at(field, path)) } else { Ok(found) }
    }

    /// `path` as it is called from the root, and likewise the file that is there or those below it.
    pub fn paths(&self, field: &str, path: &str) -> Result<(String, Vec<String>), Problem> {
        Ok(match self {
            Self::Text(_) => (path.into(), vec![path.into()]),
            Self::Disk(packages) => {
                let located = |error| sources::problem(field, &error);
                let tidy = |path: &str| join("", path).unwrap_or_default();
                let files = packages.manifests(path, Depth::Names).map_err(located)?;
                let relative = packages.locate(path).map_err(located)?.1.to_string_lossy();
                (tidy(&relative), files.iter().map(|file| tidy(&file.name)).collect())
            }
            Self::Fetched(copy) => {
                (path.into(), listed(copy, field, path)?.into_iter().map(|it| it.path).collect())
            }
        })
    }

    /// Files that are known to be there, each named by its path.
    pub fn read(&self, field: &str, paths: &[String]) -> Result<Vec<File>, Problem> {
        let mut files = Vec::new();
        match self {
            Self::Text(text) => files.push(File::new(field.into(), text.as_bytes().into())),
            Self::Disk(packages) => {
                for path in paths {
                    files.extend(
                        packages
                            .manifests(path, Depth::Flat)
                            .map_err(|error| sources::problem(field, &error))?,
                    );
                }
            }
            Self::Fetched(copy) => {
                let found = paths
                    .iter()
                    .map(|path| listed(copy, field, path))
                    .collect::<Result<Vec<_>, _>>()?
                    .concat();
                files = copy.ask(|tree| tree.read(&found))?;
            }
        }
        Ok(files)
    }

    /// All that a kustomization at `path` may read, and the way to it from there.
    pub fn package(&self, field: &str, path: &str) -> Result<(Package<'static>, PathBuf), Problem> {
        match self {
            Self::Text(text) => {
                Ok((Package::of_files([(field.into(), text.as_bytes().into())]), path.into()))
            }
            Self::Fetched(copy) => Ok((Package::of(copy::Package(copy.clone())), path.into())),
            Self::Disk(packages) => {
                let (root, relative) =
                    packages.locate(path).map_err(|error| sources::problem(field, &error))?;
                let package =
                    Package::on_disk(&root).map_err(|error| sources::invalid_kustomization(&error))?;
                Ok((package, relative.into()))
            }
        }
    }
}
