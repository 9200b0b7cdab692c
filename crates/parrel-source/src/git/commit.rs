//! One commit of a repository, as far as it is on disk.
//!
//! A server that has git's filters first sends the commit's directories alone. Files follow in small packs, as they are
//! read. Such a pack goes by the ids that were asked for, so it also serves each later commit that has the same files.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

use super::{
    pack::Pack,
    remote::{Home, Remote, Tip, Want},
};
use crate::{
    Access, Error, Fault,
    digest::{hex, sha256},
    fetcher::Shared,
    session::{Package, Session},
    stored::Stored,
    tree::Id,
};

/// The note in the cache on a pack that has no files.
const WITHOUT_FILES: &str = "without files";

/// Files that a server has yet to send.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lack {
    /// Sorted.
    ids: Arc<[Id]>,
}

pub struct Commit {
    pub id: String,
    /// What messages call it.
    pub name: String,
    origin: Origin,
    state: Mutex<State>,
}

/// Where more of a commit comes from.
pub struct Origin {
    pub fetcher: Arc<Shared>,
    pub access: Access,
    pub home: Home,
    /// What the cache calls that.
    pub url: String,
    pub tip: Tip,
    /// Others find the commit through this, for as long as it is held.
    #[expect(dead_code, reason = "it only has to be held")]
    pub turn: Arc<Mutex<Weak<Commit>>>,
}

struct State {
    pack: Arc<Pack>,
    has_files: bool,
    /// The packs of files that have been downloaded, which the cache may have failed to keep.
    parts: HashMap<String, Stored>,
}

impl Lack {
    pub(crate) fn of(ids: &[Id]) -> Self {
        Self { ids: ids.into() }
    }

    fn name(&self) -> String {
        sha256(self.ids.as_flattened())
    }
}

impl Commit {
    /// From the cache if it is there. `remote` is the server, if it has been greeted.
    pub fn fetch(name: String, origin: Origin, remote: Option<&Remote>) -> Result<Self, Error> {
        let (pack, has_files) = origin.pack(&name, remote, true)?;
        let state = State { pack: Arc::new(pack), has_files, parts: HashMap::new() };
        Ok(Self { id: origin.tip.commit.clone(), name, origin, state: Mutex::new(state) })
    }

    pub fn pack(&self) -> Arc<Pack> {
        self.state.lock().pack.clone()
    }

    /// Whether its own pack has all that it ever will.
    pub fn has_files(&self) -> bool {
        self.state.lock().has_files
    }

    /// The pack with these files, if it is on disk.
    pub fn part(&self, lack: &Lack) -> Result<Option<Pack>, Error> {
        let (session, name) = (self.origin.session()?, lack.name());
        let held = self.state.lock().parts.get(&name).cloned().filter(Stored::is_kept);
        let stored = held.or_else(|| Some(session.cached(&session.key(&self.origin.key_of_part(&name)))?.0));
        let index = |stored: Stored| {
            self.origin.index(&self.name, stored.clone()).map_err(|_| stored.lost(&self.name))
        };
        stored.map(index).transpose()
    }

    pub fn supply(&self, lack: &Lack) -> Result<(), Error> {
        let (session, name) = (self.origin.session()?, lack.name());
        let mut is_refused = false;
        let download = || {
            let ids: Vec<_> = lack.ids.iter().map(|id| hex(id)).collect();
            let stored = Remote::open(&session, &self.origin.home)?.pack(Want::Files(&ids))?;
            let pack = stored.map(|stored| self.origin.index(&self.name, stored)).transpose()?;
            is_refused = pack.is_none();
            let pack =
                pack.ok_or_else(|| Error::new(Fault::Missing, &self.name, "the server gives no file by id"))?;
            Ok(Package { revision: String::new(), stored: pack.stored })
        };
        match session.once(&self.origin.key_of_part(&name), download) {
            Ok(Package { stored, .. }) => drop(self.state.lock().parts.insert(name, stored)),
            // Some servers leave files out when asked to, and then will not give them one by one.
            Err(_) if is_refused => {
                let (pack, has_files) = self.origin.pack(&self.name, None, false)?;
                *self.state.lock() = State { pack: Arc::new(pack), has_files, parts: HashMap::new() };
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

impl Origin {
    fn session(&self) -> Result<Session<'_>, Error> {
        self.fetcher.session(&self.access)
    }

    fn key_of_part<'a>(&'a self, name: &'a str) -> [&'a str; 3] {
        ["files", self.url.as_str(), name]
    }

    fn index(&self, name: &str, stored: Stored) -> Result<Pack, Error> {
        let most = self.fetcher.limits.pack_bytes.saturating_mul(4).max(self.fetcher.limits.unpacked_bytes);
        Pack::index(stored, most).map_err(|cause| Error::new(Fault::Refused, name, cause))
    }

    /// The commit's own pack, and whether that has its files.
    fn pack(&self, name: &str, remote: Option<&Remote>, may_filter: bool) -> Result<(Pack, bool), Error> {
        let (session, Tip { object, commit }, mut indexed) = (self.session()?, &self.tip, None);
        let mut download = |remote: &Remote| {
            let is_filtered = may_filter && remote.has_filters();
            let stored = remote.pack(Want::Commit { object, is_filtered })?.ok_or_else(|| {
                Error::new(Fault::Missing, name, "the server does not have the commit, or gives none by id")
            })?;
            let pack = indexed.insert(self.index(name, stored)?);
            if !super::id(commit.as_bytes()).is_some_and(|id| pack.has(&id)) {
                let cause = format!("the server sent no commit that has the id {commit}");
                return Err(Error::new(Fault::Refused, name, cause));
            }
            Ok(Package {
                revision: if is_filtered { WITHOUT_FILES } else { "" }.into(),
                stored: pack.stored.clone(),
            })
        };
        let key = [if may_filter { "pack" } else { "whole pack" }, self.url.as_str(), commit];
        let Package { revision, stored } = session.once(&key, || match remote {
            Some(remote) => download(remote),
            None => download(&Remote::open(&session, &self.home)?),
        })?;
        let mut pack = indexed.map_or_else(|| self.index(name, stored.clone()), Ok)?;
        pack.stored = stored;
        Ok((pack, revision != WITHOUT_FILES))
    }
}
