//! A directory that stands in for the network.
//!
//! Each source has a directory under `sources/`. The names of the files in it begin with `@`, which no part of a
//! URL does once it is escaped, so one source's files are never taken for another's directory.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{
    Address, Error, Fault, GitRef, Location, cache::replace, digest::sha256, location::is_oci,
    oci::Reference, session::Package, stored::Stored, versions::Wanted,
};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'+');
/// Whoever fills a mirror is seldom the user that serves it.
const READABLE: u32 = 0o755;

/// Where a mirror keeps one location.
pub struct Shelf<'a> {
    location: &'a Location,
    directory: PathBuf,
    selector: Selector<'a>,
    extension: &'static str,
}

enum Selector<'a> {
    Revision(String),
    /// The name of a file that holds the revision.
    Pointer(String),
    Version(Wanted<'a>),
}

impl<'a> Shelf<'a> {
    pub fn new(mirror: &Path, location: &'a Location) -> Result<Self, Error> {
        let pointer = |kind: &str, name: &str| Selector::Pointer(format!("@{kind}={}", escape(name)));
        let (kind, url, selector, extension) = match location {
            Location::Url(url) if is_oci(url) => {
                let reference = Reference::parse(url)?;
                let selector = reference
                    .digest
                    .clone()
                    .map_or_else(|| pointer("tag", &reference.tag), Selector::Revision);
                ("oci", reference.registry.below(&reference.repository).url, selector, "")
            }
            Location::Url(url) => {
                let address = Address::parse(url)?;
                let selector = match (&address.sha256, address.url.query()) {
                    (Some(hex), _) => Selector::Revision(format!("sha256:{hex}")),
                    // A query may choose the file, and may be a credential.
                    (None, Some(query)) => pointer("query", &sha256(query.as_bytes())),
                    (None, None) => Selector::Pointer("@latest".into()),
                };
                ("files", address.url, selector, "")
            }
            Location::Chart { repo, name, version } => {
                let wanted =
                    Wanted::parse(version).map_err(|cause| Error::new(Fault::Invalid, location, cause))?;
                let repository = if is_oci(repo) {
                    let reference = Reference::of_chart(repo, name)?;
                    reference.registry.below(&reference.repository)
                } else {
                    Address::of_repository(repo)?.below(name)
                };
                ("charts", repository.url, Selector::Version(wanted), ".tgz")
            }
            Location::Git { url, reference, has_submodules } => {
                let selector = match (reference.commit(), reference) {
                    (Some(id), _) => Selector::Revision(id),
                    (None, GitRef::Head) => Selector::Pointer("@head".into()),
                    (None, GitRef::Branch(name)) => pointer("branch", name),
                    (None, GitRef::Tag(name)) => pointer("tag", name),
                    (None, GitRef::Semver(range)) => pointer("semver", range),
                    (None, GitRef::Any(name) | GitRef::Commit(name)) => pointer("ref", name),
                };
                let over_ssh = location.repository().filter(|it| it.ssh_user.is_some());
                let url =
                    over_ssh.map_or(url.clone(), |it| format!("https://{}/{}", it.authority(), it.path));
                (
                    if *has_submodules { "git-whole" } else { "git" },
                    Address::of_repository(&url)?.url,
                    selector,
                    ".tgz",
                )
            }
        };
        let port = url.port().map(|port| format!("+{port}")).unwrap_or_default();
        let host = format!("{}{port}", url.host_str().unwrap_or_default());
        let parts = ["sources", kind, &host].into_iter().chain(url.path().split('/'));
        let directory = mirror.join(parts.filter(|part| !part.is_empty()).map(escape).collect::<PathBuf>());
        Ok(Self { location, directory, selector, extension })
    }

    pub fn read(&self) -> Result<Package, Error> {
        let unread = |path: &Path, error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => self.missing(&format!("there is no {}", path.display())),
            _ => Error::new(Fault::Refused, path.display(), error),
        };
        let revision = match &self.selector {
            Selector::Revision(revision) => revision.clone(),
            Selector::Pointer(name) => {
                let path = self.directory.join(name);
                fs::read_to_string(&path).map_err(|error| unread(&path, error))?.trim().into()
            }
            Selector::Version(wanted) => {
                wanted.choose(&self.versions(), String::as_str).map_err(|cause| self.missing(&cause))?.clone()
            }
        };
        let path = self.content(&revision);
        let stored = Stored::at(path.clone()).map_err(|error| unread(&path, error))?;
        let is_file = matches!(self.location, Location::Url(url) if !is_oci(url));
        if is_file && revision != format!("sha256:{}", stored.sha256) {
            return Err(Error::new(Fault::Refused, path.display(), "its SHA-256 is not the one in its name"));
        }
        Ok(Package { revision, stored })
    }

    pub fn write(&self, package: &Package) -> Result<(), Error> {
        let unwritten = |path: &Path, error: io::Error| Error::new(Fault::Refused, path.display(), error);
        let path = self.content(&package.revision);
        package
            .stored
            .open()
            .and_then(|file| replace(&path, file, READABLE))
            .map_err(|error| unwritten(&path, error))?;
        match &self.selector {
            Selector::Pointer(name) => {
                let (path, pointer) = (self.directory.join(name), format!("{}\n", package.revision));
                replace(&path, pointer.as_bytes(), READABLE).map_err(|error| unwritten(&path, error))
            }
            _ => Ok(()),
        }
    }

    fn content(&self, revision: &str) -> PathBuf {
        self.directory.join(format!("@{}{}", escape(&revision.replace(':', "-")), self.extension))
    }

    fn versions(&self) -> Vec<String> {
        let version = |name: &str| Some(name.strip_prefix('@')?.strip_suffix(self.extension)?.to_string());
        let entries = fs::read_dir(&self.directory).into_iter().flatten().flatten();
        let mut versions: Vec<_> = entries.filter_map(|entry| version(entry.file_name().to_str()?)).collect();
        versions.sort();
        versions
    }

    fn missing(&self, cause: &str) -> Error {
        Error::new(Fault::Missing, self.location, format!("it is not in the mirror: {cause}"))
    }
}

/// One name in a path, whatever the text.
fn escape(text: &str) -> String {
    let name = utf8_percent_encode(text, ESCAPED).to_string();
    name.strip_prefix('.').map_or_else(|| name.clone(), |rest| format!("%2E{rest}"))
}
