//! Where channels and packages are: in the program, in a directory or on a web server.

use std::{convert::Infallible, fmt, sync::Arc};

use parrel_engine::Problem;
use parrel_source::{Access, Address, Depth, Directories, Fault, Fetcher, File};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::sources::problem;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// Each with its path.
pub type Files = Vec<(String, Vec<u8>)>;

pub enum Root {
    BuiltIn(fn(&str) -> Option<String>),
    /// Each with the setting that names it.
    Directory(Directories, &'static str),
    Server(String, Arc<Fetcher>, &'static str),
}

impl fmt::Display for Root {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::BuiltIn(_) => "this build",
            Self::Directory(_, setting) | Self::Server(.., setting) => setting,
        })
    }
}

impl Root {
    pub fn at(location: &str, setting: &'static str, fetcher: &Arc<Fetcher>) -> Self {
        if location.contains("://") {
            Self::Server(location.into(), fetcher.clone(), setting)
        } else {
            Self::Directory(Directories::new(setting, vec![location.into()]), setting)
        }
    }

    pub fn names(&self, directory: &str) -> Vec<String> {
        if let Self::Directory(root, _) = self { root.names(directory) } else { Vec::new() }
    }

    pub fn channel(&self, name: &str) -> Result<Option<Vec<u8>>, Problem> {
        self.read(name, |address| address)
    }

    /// One that never changes, and so is downloaded once.
    pub fn released_file(&self, path: &str) -> Result<Option<Vec<u8>>, Problem> {
        self.read(path, Address::of_release)
    }

    fn read(&self, path: &str, mark: fn(Address) -> Address) -> Result<Option<Vec<u8>>, Problem> {
        let read = match self {
            Self::BuiltIn(file) => return Ok(file(path).map(String::into_bytes)),
            Self::Directory(root, _) => root
                .manifests(path, Depth::Flat)
                .map(|files| files.into_iter().find(|it| it.name == path).map(|it| it.bytes)),
            Self::Server(base, fetcher, _) => {
                let (base, query) = base.split_at(base.find('?').unwrap_or(base.len()));
                let url =
                    format!("{}/{}{query}", base.trim_end_matches('/'), utf8_percent_encode(path, ESCAPED));
                let bytes = |file: &File| Ok::<_, Infallible>(file.bytes.clone());
                Address::parse(&url)
                    .and_then(|address| fetcher.file(&mark(address), &Access::default(), bytes))
                    .map(Result::ok)
            }
        };
        read.or_else(|error| {
            if error.fault() == Fault::Missing { Ok(None) } else { Err(problem(&self.to_string(), &error)) }
        })
    }

    /// All the files below `directory`, by their paths from there, if they can be listed.
    pub fn listed(&self, directory: &str) -> Result<Option<Files>, Problem> {
        let Self::Directory(root, _) = self else { return Ok(None) };
        let files = root
            .manifests(directory, Depth::Everything)
            .map_err(|error| problem(&self.to_string(), &error))?;
        let within = |file: File| (file.name.get(directory.len()..).unwrap_or_default().into(), file.bytes);
        Ok(Some(files.into_iter().map(within).collect()))
    }

    /// Those of a package that is no kustomization. Where files cannot be listed, that is `manifest.yaml`.
    pub fn manifests(&self, directory: &str) -> Result<Files, Problem> {
        if let Self::Directory(root, _) = self
            && root.has(directory)
        {
            let files =
                root.manifests(directory, Depth::Flat).map_err(|error| problem(&self.to_string(), &error))?;
            return Ok(files.into_iter().map(|file| (file.name, file.bytes)).collect());
        }
        let name = format!("{directory}/manifest.yaml");
        Ok(self.released_file(&name)?.map(|bytes| (name, bytes)).into_iter().collect())
    }
}
