//! Where the files of a release are: at Knative's addresses, or in a mirror.

use std::sync::Arc;

use parrel_sdk::{
    Context, Problem, Resource,
    manifest::Object,
    sources::{self, Address, Depth, Listing, Sources},
};

use super::spec::Spec;
use crate::versions::{Known, Minor, NOT_ELIGIBLE, Version};

pub const OFFICIAL: &str = "https://knative-releases.storage.googleapis.com";

/// The patch of each minor that Parrel is tested with: of Serving, then of each `Ingress` in order.
const CATALOGUE: [(Minor, u32, [u32; 4]); 4] = [
    (Minor(1, 20), 3, [4, 4, 1, 1]),
    (Minor(1, 21), 3, [4, 5, 1, 1]),
    (Minor(1, 22), 1, [1, 2, 1, 1]),
    (Minor(1, 23), 0, [0, 0, 0, 0]),
];
const SERVING_FILES: [&str; 4] =
    ["serving-crds.yaml", "serving-core.yaml", "serving-hpa.yaml", "serving-post-install-jobs.yaml"];
/// Its last release, which goes with every minor from the first in the catalogue on.
const GUARD: (Minor, u32) = (Minor(0, 6), 1);
const GUARD_FILES: [&str; 5] = [
    "gate-account.yaml",
    "guard-service.yaml",
    "guardian-crd.yaml",
    "queue-proxy.yaml",
    "service-account.yaml",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ingress {
    Istio,
    Contour,
    Kourier,
    GatewayApi,
}

impl Ingress {
    pub fn name(self) -> &'static str {
        ["istio", "contour", "kourier", "gateway-api"][self as usize]
    }

    fn file(self) -> String {
        if self == Self::Kourier { "kourier.yaml".into() } else { format!("net-{}.yaml", self.name()) }
    }
}

/// Some objects, and where they came from.
#[derive(Default)]
pub struct Loaded {
    pub objects: Vec<Object>,
    pub location: String,
}

pub struct Releases {
    pub sources: Arc<Sources>,
    /// Stands for [`OFFICIAL`].
    pub base: String,
}

impl Releases {
    /// The source is asked only if `is_needed`. With a mirror, nothing else can be had.
    pub fn known(
        &self,
        is_needed: bool,
        resource: &Resource<Spec>,
        context: &mut Context,
    ) -> Result<Known, Problem> {
        let table = Known::some(CATALOGUE.map(|(minor, patch, _)| (minor, patch)));
        if !self.sources.mirror.is_empty() {
            return Ok(Known::all(&self.sources.mirror.names("knative/knative-serving")));
        }
        if is_needed { self.listed("serving", table, resource, context) } else { Ok(table) }
    }

    /// The release of an ingress that goes with one of Serving. It has patches of its own, and takes a newer one only
    /// when Serving's version changes, so `in_use` is what runs with this very version.
    pub fn version_of(
        &self,
        ingress: Ingress,
        serving: &Version,
        in_use: Option<Version>,
        resource: &Resource<Spec>,
        context: &mut Context,
    ) -> Result<Version, Problem> {
        let row = CATALOGUE.iter().find(|(minor, ..)| *minor == serving.minor);
        let tested = Version::new(serving.minor, row.map_or(0, |(.., patches)| patches[ingress as usize]));
        let is_in_table = row.is_some_and(|(_, patch, _)| serving.patch <= Some(*patch));
        if in_use.is_some() || is_in_table || !self.sources.mirror.is_empty() {
            return Ok(in_use.into_iter().fold(tested, Version::max));
        }
        let listed = self.listed(&format!("net-{}", ingress.name()), Known::default(), resource, context)?;
        Ok(listed.newest_of(serving.minor).max(tested))
    }

    fn listed(
        &self,
        project: &str,
        table: Known,
        resource: &Resource<Spec>,
        context: &mut Context,
    ) -> Result<Known, Problem> {
        let listing = Listing::Bucket { url: &self.base, prefix: &format!("{project}/previous/") };
        table.or_listed(listing, &self.sources, resource, context)
    }

    pub fn serving(&self, version: &Version) -> Result<Loaded, Problem> {
        self.load(&format!("knative-serving/{version}"), "serving", version, &SERVING_FILES)
    }

    pub fn ingress(&self, ingress: Ingress, version: &Version) -> Result<Loaded, Problem> {
        let name = ingress.name();
        self.load(
            &format!("ingress/{}/{name}", version.minor),
            &format!("net-{name}"),
            version,
            &[&ingress.file()],
        )
    }

    pub fn guard(&self, minor: Minor) -> Result<Loaded, Problem> {
        if minor < CATALOGUE[0].0 {
            let cause = format!(
                "spec.security.securityGuard: no release of it is known to work with Serving {minor}"
            );
            return Err(Problem::new(NOT_ELIGIBLE, cause));
        }
        self.load(
            &format!("security-guard/{}", GUARD.0),
            "security-guard",
            &Version::new(GUARD.0, GUARD.1),
            &GUARD_FILES,
        )
    }

    fn load(
        &self,
        in_mirror: &str,
        project: &str,
        version: &Version,
        files: &[&str],
    ) -> Result<Loaded, Problem> {
        let subject = format!("{project} {version}");
        if !self.sources.mirror.is_empty() {
            let location = format!("knative/{in_mirror}");
            return Ok(Loaded {
                objects: sources::read(&self.sources.mirror, &subject, &location, Depth::Flat)?,
                location,
            });
        }
        let directory = format!("{}/{project}/previous/v{version}", self.base.trim_end_matches('/'));
        let address = |url: &str| Address::parse(url).map_err(|error| sources::problem(&subject, &error));
        let mut objects = Vec::new();
        for (file, number) in files.iter().zip(1..) {
            let copy = format!("knative/{in_mirror}/{number}-{file}");
            objects.extend(self.sources.download(
                &subject,
                &address(&format!("{directory}/{file}"))?.of_release(),
                Some(&copy),
            )?);
        }
        Ok(Loaded { objects, location: address(&directory)?.to_string() })
    }
}
