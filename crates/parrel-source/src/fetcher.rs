//! Fetches any location, from the network or a mirror.

use std::{path::PathBuf, sync::Arc, time::Instant};

use crate::{
    Access, Address, Content, Error, Fault, Fetched, File, Limits, Location,
    cache::Cache,
    content::unpack,
    git, helm,
    location::is_oci,
    mirror::Shelf,
    oci,
    session::{Package, Session},
    turns::Turns,
    versions::Wanted,
    web,
};

/// Fetches any location. Between fetches it holds no connection, thread or content.
pub struct Fetcher {
    cache: Option<Cache>,
    limits: Limits,
    mirror: Option<Mirror>,
    /// When a fetch ended and how, for those who were waiting on it.
    fetches: Turns<Option<(Instant, Result<Package, Error>)>>,
    downloads: Turns,
}

enum Mirror {
    Serving(PathBuf),
    Filling(PathBuf),
}

impl Fetcher {
    /// With a `cache` directory, content is downloaded once.
    pub fn new(cache: Option<PathBuf>, limits: Limits) -> Self {
        let (fetches, downloads) = Default::default();
        Self { cache: cache.map(Cache), limits, mirror: None, fetches, downloads }
    }

    /// Serves everything from `directory`, whatever the access, and never uses the network.
    pub fn from_mirror(self, directory: PathBuf) -> Self {
        Self { mirror: Some(Mirror::Serving(directory)), ..self }
    }

    /// Also writes what it fetches to `directory`, for [`Self::from_mirror`].
    pub fn filling_mirror(self, directory: PathBuf) -> Self {
        Self { mirror: Some(Mirror::Filling(directory)), ..self }
    }

    /// What is at `location` now. It is cheap when nothing has changed.
    pub fn fetch(&self, location: &Location, access: &Access) -> Result<Fetched, Error> {
        let invalid = |cause: &str| Error::new(Fault::Invalid, location, cause);
        if access.public_key.is_some() && !is_oci(location.url()) {
            return Err(invalid("only oci:// content can be verified with a public key"));
        }
        if matches!(location, Location::Chart { name, .. } if !helm::is_name(name)) {
            return Err(invalid("a chart's name must be letters, digits and . _ - /"));
        }
        let Package { revision, bytes } = match &self.mirror {
            None => self.shared(location, access)?,
            Some(Mirror::Serving(directory)) => Shelf::new(directory, location)?.read()?,
            Some(Mirror::Filling(directory)) => {
                let package = self.shared(location, access)?;
                Shelf::new(directory, location)?.write(&package)?;
                package
            }
        };
        let content = match location {
            Location::Git { .. } => Content::Tree(unpack(&bytes).map_err(|cause| invalid(&cause))?),
            Location::Chart { repo, name, .. } => {
                let found =
                    Location::Chart { repo: repo.clone(), name: name.clone(), version: revision.clone() };
                Content::File(File { name: found.to_string(), bytes })
            }
            Location::Url(_) => Content::File(File { name: location.to_string(), bytes }),
        };
        Ok(Fetched { revision, content })
    }

    /// Gives one file to `read`. It is kept for good, in the cache or the mirror, only if that succeeds, since an
    /// error page may be sent with status 200. The copy of a URL that may change is always cached, and revalidated.
    pub fn file<T, E>(
        &self,
        address: &Address,
        access: &Access,
        read: impl Fn(&File) -> Result<T, E>,
    ) -> Result<Result<T, E>, Error> {
        let location = address.location();
        match &self.mirror {
            None => self.download(address, access, read),
            Some(Mirror::Serving(directory)) => Ok(read(&File {
                name: address.to_string(),
                bytes: Shelf::new(directory, &location)?.read()?.bytes,
            })),
            Some(Mirror::Filling(directory)) => {
                match self.download(address, access, |file| Ok((read(file)?, file.bytes.clone())))? {
                    Ok((content, bytes)) => {
                        Shelf::new(directory, &location)?.write(&web::package(bytes)).map(|()| Ok(content))
                    }
                    Err(unreadable) => Ok(Err(unreadable)),
                }
            }
        }
    }

    /// As [`Self::file`], for a caller that has its own place in a mirror. It always uses the network or the cache.
    pub fn download<T, E>(
        &self,
        address: &Address,
        access: &Access,
        read: impl Fn(&File) -> Result<T, E>,
    ) -> Result<Result<T, E>, Error> {
        let session = Session::new(access, &self.limits, self.cache.as_ref(), &self.downloads)?;
        let file = |bytes| File { name: address.to_string(), bytes };
        if !address.is_release && address.sha256.is_none() {
            return Ok(read(&file(web::download(&session, address)?)));
        }
        let key = session.key(&["release", address.url.as_str()]);
        let turn = self.downloads.of(&key);
        let _ours = turn.lock();
        if let Some((bytes, _)) = session.cached(&key).filter(|(bytes, _)| address.verify(bytes).is_ok()) {
            return Ok(read(&file(bytes)));
        }
        let file = file(web::download(&session, address)?);
        Ok(read(&file).inspect(|_| session.keep(&key, &file.bytes, "")))
    }

    /// Those who ask while a fetch is under way share its outcome, so a slow server is waited for once.
    fn shared(&self, location: &Location, access: &Access) -> Result<Package, Error> {
        let asked = Instant::now();
        let session = Session::new(access, &self.limits, self.cache.as_ref(), &self.downloads)?;
        let identity = location.identity();
        let turn = self.fetches.of(&session.key(&identity));
        let mut last = turn.lock();
        if let Some((_, outcome)) = last.as_ref().filter(|(ended, _)| *ended > asked) {
            return outcome.clone();
        }
        let fetch = || from_network(&session, location);
        let outcome = if location.is_pinned() { session.once(&identity, fetch) } else { fetch() };
        let has_waiters = Arc::strong_count(&turn) > 1;
        *last = has_waiters.then(|| (Instant::now(), outcome.clone()));
        outcome
    }
}

fn from_network(session: &Session, location: &Location) -> Result<Package, Error> {
    match location {
        Location::Url(url) if is_oci(url) => oci::fetch(session, url),
        Location::Url(url) => web::fetch(session, url),
        Location::Chart { repo, name, version } => {
            let wanted =
                Wanted::parse(version).map_err(|cause| Error::new(Fault::Invalid, location, cause))?;
            let fetch = if is_oci(repo) { oci::fetch_chart } else { helm::fetch };
            fetch(session, location, name, &wanted)
        }
        Location::Git { reference, .. } => git::fetch(session, location, reference),
    }
}
