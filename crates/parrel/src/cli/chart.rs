//! A chart's directory on this machine, with the dependencies that it lacks.

use std::path::Path;

use anyhow::Context;
use parrel_sdk::{recipe::with_dependencies, sources::problem};
use parrel_source::{Access, Depth, Directories, Fetcher, File, Limits};

use super::settings::Settings;

#[derive(Clone, Copy, PartialEq)]
pub enum Versions {
    /// Those of `Chart.lock`, as for an add-on and for `helm dependency build`.
    Locked,
    /// The newest in each range, as for `helm dependency update`.
    Newest,
}

/// The directory is not changed.
pub fn files_with_dependencies(directory: &Path, versions: Versions) -> anyhow::Result<Vec<File>> {
    let directory = directory.canonicalize().with_context(|| directory.display().to_string())?;
    let fetcher = Fetcher::new(Settings::default().places()?.cache, Limits::default());
    let read = |path: &str| {
        let files = Directories::new("the chart", vec![path.into()]).manifests(".", Depth::Everything);
        let mut files = files.map_err(|error| problem(path, &error))?;
        for file in &mut files {
            file.name = file.name.trim_start_matches("./").into();
        }
        files.retain(|it| {
            versions == Versions::Locked || !["Chart.lock", "requirements.lock"].contains(&&*it.name)
        });
        Ok(files)
    };
    let download = |subject: &str, location: &_| {
        fetcher.fetch(location, &Access::default()).map_err(|error| problem(subject, &error))
    };
    Ok(with_dependencies(&directory.to_string_lossy(), read, download)?)
}
