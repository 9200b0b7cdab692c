//! The files that an add-on's package is among.

use std::path::{Path, PathBuf};

use parrel_engine::{Cause, Problem};
use parrel_kustomize::{FILE_NAMES, Package};
use parrel_source::{Depth, Directories, File};

use crate::sources;

pub enum Tree<'a> {
    Text(&'a str),
    Disk(&'a Directories),
    /// By their paths from the root.
    Fetched(Vec<File>),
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
pub fn only_directory(files: &[File]) -> &str {
    let first = files.first().and_then(|file| file.name.split_once('/')).map(|(directory, _)| directory);
    first.filter(|first| files.iter().all(|file| below(file, first).is_some())).unwrap_or_default()
}

fn below<'a>(file: &'a File, directory: &str) -> Option<&'a str> {
    if directory.is_empty() { Some(&file.name) } else { file.name.strip_prefix(directory)?.strip_prefix('/') }
}

fn has_ending(path: &str, endings: &[&str]) -> bool {
    endings.iter().any(|ending| path.to_ascii_lowercase().ends_with(ending))
}

impl Tree<'_> {
    pub fn has_file(&self, directory: &str, name: &str) -> bool {
        match self {
            Self::Text(_) => false,
            Self::Disk(packages) => packages.has(&format!("{directory}/{name}")),
            Self::Fetched(files) => files.iter().any(|file| below(file, directory) == Some(name)),
        }
    }

    pub fn is_archive(&self, path: &str) -> bool {
        let is_file = match self {
            Self::Fetched(files) => {
                files.iter().any(|file| file.name == path && file.bytes.starts_with(&[0x1f, 0x8b]))
            }
            _ => true,
        };
        is_file && has_ending(path, &[".tgz", ".tar.gz"])
    }

    /// The file at `path`, or all those below it, by their paths from there. `field` leads an error.
    pub fn files(&self, field: &str, path: &str) -> Result<Vec<File>, Problem> {
        let (files, path) = match self {
            Self::Text(_) => return Ok(Vec::new()),
            Self::Disk(packages) => {
                let located = |error| sources::problem(field, &error);
                let relative = packages.locate(path).map_err(located)?.1.to_string_lossy();
                (&packages.manifests(path, Depth::Everything).map_err(located)?, relative)
            }
            Self::Fetched(files) => (files, path.into()),
        };
        let within = |file: &File| {
            let name =
                if file.name == path { Some(&*file.name) } else { below(file, path.trim_end_matches('/')) }?;
            Some(File::new(name.into(), file.bytes.clone()))
        };
        let found: Vec<_> = files.iter().filter_map(within).collect();
        if found.is_empty() {
            return Err(Problem::of(
                Cause::SourceMissing,
                format!("{field}: the source has nothing at {path:?}"),
            )
            .retry_slowly());
        }
        Ok(found)
    }

    /// In the order of their names, without what is hidden.
    pub fn manifests(&self, field: &str, path: &str) -> Result<Vec<File>, Problem> {
        let mut files = match self {
            Self::Text(text) => return Ok(vec![File::new(field.into(), text.as_bytes().into())]),
            Self::Disk(packages) => {
                return packages
                    .manifests(path, Depth::Recursive)
                    .map_err(|error| sources::problem(field, &error));
            }
            Self::Fetched(all) if all.iter().any(|file| file.name == path) => return self.files(field, path),
            Self::Fetched(_) => self.files(field, path)?,
        };
        files.retain(|file| !file.name.split('/').any(|part| part.starts_with('.')));
        let is_of_a_package = |name: &str| name == "Chart.yaml" || FILE_NAMES.contains(&name);
        if let Some(inner) =
            files.iter().find(|file| file.name.rsplit('/').next().is_some_and(is_of_a_package))
        {
            let cause = format!("there is a {} below plain manifests; name its directory", inner.name);
            return Err(Problem::invalid(field, cause));
        }
        files.retain(|file| has_ending(&file.name, &[".yaml", ".yml", ".json"]));
        files.sort_by(|a, b| Path::new(&a.name).cmp(Path::new(&b.name)));
        Ok(files)
    }

    /// All that a kustomization at `path` may read, and the way to it from there.
    pub fn package(&self, field: &str, path: &str) -> Result<(Package<'static>, PathBuf), Problem> {
        let files = match self {
            Self::Disk(packages) => {
                let (root, relative) =
                    packages.locate(path).map_err(|error| sources::problem(field, &error))?;
                let package =
                    Package::on_disk(&root).map_err(|error| sources::invalid_kustomization(&error))?;
                return Ok((package, relative.into()));
            }
            Self::Text(_) => &[][..],
            Self::Fetched(files) => files,
        };
        Ok((Package::of_files(files.iter().map(|file| (file.name.clone(), file.bytes.clone()))), path.into()))
    }
}
