//! The directory of installed programs.
//!
//! One process at a time installs, into a staging directory that is renamed into place when it is
//! complete. The cache is therefore either whole or absent, whenever that process is killed.

use std::{
    fs::{self, File},
    io,
    path::{self, Path, PathBuf},
};

use super::{
    API_SERVER, CONTROLLER_MANAGER, ETCD, KUBECTL, KUBERNETES_MINOR, Sources, conda, download, find,
};
use crate::{Error, Result};

const STAGING_PREFIX: &str = "staging-";

/// The directory that holds all the programs, installed now if it does not.
pub(super) async fn ensure(sources: &Sources) -> Result<PathBuf> {
    let cache = sources.cache.as_ref().ok_or_else(|| {
        Error::Usage("there is no home directory to keep the control plane in; set PARREL_CACHE_DIR".into())
    })?;
    let root = path::absolute(cache.join("sandbox")).map_err(Error::file("locate", cache))?;
    let prefix = root.join(format!("kubernetes-{KUBERNETES_MINOR}"));
    if missing_program(&prefix).is_some() {
        let _lock = lock(&root).await.map_err(Error::file("lock", &root))?;
        // Whoever held the lock may have done the work.
        if missing_program(&prefix).is_some() {
            remove_leftovers(&root, &prefix);
            install(sources, &root, &prefix).await?;
        }
    }
    Ok(prefix.join("bin"))
}

async fn install(sources: &Sources, root: &Path, prefix: &Path) -> Result<()> {
    let staging = tempfile::Builder::new().prefix(STAGING_PREFIX).tempdir_in(root);
    let staging = staging.map_err(Error::file("write in", root))?;
    let publish = |staged: &Path| fs::rename(staged, prefix).map_err(Error::file("create", prefix));
    let mut failures = Vec::new();

    for name in conda::INSTALLERS {
        let Some(installer) = find(&sources.path, name) else { continue };
        let staged = staging.path().join(name);
        match (conda::install(&installer, &staged).await, missing_program(&staged)) {
            (Ok(()), None) => return publish(&staged),
            (Ok(()), Some(program)) => failures.push(format!("{name} did not install {program}")),
            (Err(error), _) => failures.push(error.to_string()),
        }
    }
    if failures.is_empty() {
        failures.push(format!("none of {} is on PATH", conda::INSTALLERS.join(", ")));
    }

    let staged = staging.path().join("releases");
    match download::install(sources, &staged.join("bin")).await {
        Ok(()) => return publish(&staged),
        Err(error) => failures.push(error.to_string()),
    }
    Err(Error::Install { failures })
}

fn missing_program(prefix: &Path) -> Option<&'static str> {
    [ETCD, API_SERVER, CONTROLLER_MANAGER, KUBECTL]
        .into_iter()
        .find(|name| find([prefix.join("bin")], name).is_none())
}

/// Held until the file is closed, which the kernel does if the process dies.
async fn lock(root: &Path) -> io::Result<File> {
    fs::create_dir_all(root)?;
    let file = File::create(root.join("lock"))?;
    tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await?
}

/// Clears interrupted installs and a damaged cache. What stays in the way is reported by the rename.
fn remove_leftovers(root: &Path, prefix: &Path) {
    for entry in fs::read_dir(root).into_iter().flatten().flatten() {
        if entry.path() == prefix || entry.file_name().to_string_lossy().starts_with(STAGING_PREFIX) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
