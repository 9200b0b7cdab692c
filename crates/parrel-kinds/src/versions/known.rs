//! The releases that can be installed without being named in full.

use parrel_sdk::{
    Context, Problem, Resource, names,
    sources::{Listing, Sources},
};

use super::{Minor, Version};

#[derive(Clone, Debug, Default)]
pub struct Known {
    /// Oldest first.
    pub versions: Vec<Version>,
    /// Whether the source itself has said what it has.
    pub is_complete: bool,
    /// Why the source did not say, where that should pass.
    pub warning: Option<String>,
}

impl Known {
    /// All that a mirror or a listing holds.
    pub fn all(names: &[String]) -> Self {
        let mut versions: Vec<_> = names.iter().filter_map(|name| Version::parse(name)).collect();
        versions.sort();
        Self { versions, is_complete: true, warning: None }
    }

    /// Parrel's own table, which a later release may have overtaken.
    pub fn some(versions: impl IntoIterator<Item = (Minor, u32)>) -> Self {
        let versions = versions.into_iter().map(|(minor, patch)| Version::new(minor, patch)).collect();
        Self { versions, ..Self::default() }
    }

    /// The stable releases in a listing, or these if the source cannot be listed.
    pub fn or_listed<S>(
        self,
        listing: Listing,
        sources: &Sources,
        resource: &Resource<S>,
        context: &mut Context,
    ) -> Result<Self, Problem> {
        let request = resource.annotations.get(names::RECONCILE).cloned();
        let request = request.map(|request| (format!("{}/{}", resource.namespace, resource.name), request));
        match sources.list("spec.version", listing, request, context) {
            Ok(names) => {
                let mut listed = Self::all(&names);
                listed.versions.retain(Version::is_stable);
                Ok(if listed.versions.is_empty() { self } else { listed })
            }
            Err(problem) if problem.reason() == "Downloading" => Err(problem),
            Err(problem) if problem.reason() == "SourceUnavailable" => {
                Ok(Self { warning: Some(format!("a newer release may have been missed; {problem}")), ..self })
            }
            // A plain server of files has no listing, or forbids one.
            Err(_) => Ok(self),
        }
    }

    /// Every minor begins with a patch 0, so that is the one to take where no other is known.
    pub fn newest_of(&self, minor: Minor) -> Version {
        self.versions.iter().filter(|it| it.minor == minor).max().cloned().unwrap_or(Version::new(minor, 0))
    }
}
