//! One module for each command, and the flags that several share.

pub mod render;
pub mod run;
pub mod sandbox;
pub mod status;

use std::path::PathBuf;

use anyhow::{Context, ensure};
use parrel_engine::AnyKind;
use parrel_kinds::Settings;

#[derive(clap::Args)]
pub struct Sources {
    /// A directory in which a source's path is looked for; may be repeated
    #[arg(long, value_name = "DIR")]
    packages: Vec<PathBuf>,
}

impl Sources {
    pub fn kinds(&self) -> anyhow::Result<Vec<AnyKind>> {
        for directory in &self.packages {
            ensure!(directory.is_dir(), "--packages {}: no such directory", directory.display());
        }
        let mut settings = Settings::default();
        settings.packages.clone_from(&self.packages);
        Ok(parrel_kinds::all(&settings))
    }
}

/// A kind by its name or its plural, in any case.
pub fn find_kind<'a>(kinds: &'a [AnyKind], name: &str) -> anyhow::Result<&'a AnyKind> {
    let is_named = |kind: &&AnyKind| {
        [kind.api().kind(), kind.api().plural()].iter().any(|known| known.eq_ignore_ascii_case(name))
    };
    kinds
        .iter()
        .find(is_named)
        .with_context(|| format!("there is no kind {name}; the kinds are {}", kind_names(kinds)))
}

pub fn kind_names(kinds: &[AnyKind]) -> String {
    kinds.iter().map(|kind| kind.api().kind().to_lowercase()).collect::<Vec<_>>().join(", ")
}
