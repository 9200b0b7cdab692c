//! Charts from files and URLs, each parsed once for all the resources that use it.

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use parking_lot::Mutex;
use parrel_engine::Problem;
use parrel_helm::Chart;
use parrel_source::{Depth, Directories, File};

use super::invalid;
use crate::sources;

/// An upgrade of Istio has up to fifteen in use.
const CHARTS_KEPT: usize = 24;
const BYTES_KEPT: usize = 10 << 20;

/// The charts last used, by the digest of their files.
#[derive(Default)]
pub struct Charts {
    /// Its keys are secret, so nobody can make two charts collide.
    hasher: RandomState,
    recent: Mutex<Vec<(u64, Arc<Chart>)>>,
}

impl Charts {
    /// An archive or a directory. `subject` leads an error.
    pub fn at(&self, directories: &Directories, subject: &str, path: &str) -> Result<Arc<Chart>, Problem> {
        let files =
            directories.manifests(path, Depth::Everything).map_err(|it| sources::problem(subject, &it))?;
        self.parse(path, files)
    }

    /// One archive, or the files of a directory.
    pub fn parse(&self, name: &str, files: Vec<File>) -> Result<Arc<Chart>, Problem> {
        let digest =
            self.hasher.hash_one(files.iter().map(|file| (&file.name, &file.bytes)).collect::<Vec<_>>());
        let known =
            self.recent.lock().iter().find(|(known, _)| *known == digest).map(|(_, chart)| chart.clone());
        parrel_memory::working_on(name);
        let loaded = || load(files).map(Arc::new).map_err(|error| invalid(&format!("{name}: {error}")));
        let chart = known.map_or_else(loaded, Ok)?;
        let (mut recent, mut bytes_left) = (self.recent.lock(), BYTES_KEPT);
        recent.retain(|(known, _)| *known != digest);
        recent.insert(0, (digest, chart.clone()));
        recent.truncate(CHARTS_KEPT);
        // Rendering adds to a chart, so each is weighed anew.
        recent.retain(|(_, chart)| {
            bytes_left.checked_sub(chart.weight()).inspect(|left| bytes_left = *left).is_some()
        });
        Ok(chart)
    }
}

fn load(files: Vec<File>) -> Result<Chart, parrel_helm::Error> {
    // The shortest name of a `Chart.yaml` is that of the chart's own.
    let own = files.iter().filter_map(|file| file.name.strip_suffix("Chart.yaml")).map(str::len).min();
    if let (None, [archive]) = (own, &files[..]) {
        return Chart::from_archive(&archive.bytes);
    }
    let within = |file: &File| file.name.get(own.unwrap_or(0)..).unwrap_or_default().to_owned();
    Chart::from_files(files.into_iter().map(|file| (within(&file), file.bytes)).collect())
}
