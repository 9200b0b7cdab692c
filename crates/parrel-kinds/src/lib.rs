//! The kinds built into Parrel. Each uses only the public [`Kind`](parrel_engine::Kind) trait, as yours would.

mod addon;
mod pod;
mod podinfo;
mod quantity;
#[cfg(test)]
mod testing;

use std::path::PathBuf;

use parrel_engine::AnyKind;

/// What the built-in kinds are told by whoever runs them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Settings {
    /// The directories in which a source's `path` is looked for, in order.
    pub packages: Vec<PathBuf>,
}

/// Every built-in kind.
pub fn all(settings: &Settings) -> Vec<AnyKind> {
    vec![AnyKind::new(addon::ClusterAddon::new(settings)), AnyKind::new(podinfo::MyAppResource)]
}
