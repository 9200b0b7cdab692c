//! Where the files of a release are: at Knative's addresses, or in a mirror.

use std::sync::Arc;

use parrel_sdk::{
    Problem,
    manifest::Object,
    sources::{self, Address, Depth, Sources},
};

use crate::versions::{Minor, NOT_ELIGIBLE, Version};

pub const OFFICIAL: &str = "https://knative-releases.storage.googleapis.com";

/// The newest known patch of each minor: of Serving, then of each `Ingress` in order.
const CATALOGUE: [(Minor, u32, [u32; 4]); 4] = [
    (Minor(1, 20), 3, [4, 4, 1, 1]),
    (Minor(1, 21), 3, [4, 5, 1, 1]),
    (Minor(1, 22), 1, [1, 2, 1, 1]),
    (Minor(1, 23), 0, [0, 0, 0, 0]),
];
const SERVING_FILES: [&str; 4] =
    ["serving-crds.yaml", "serving-core.yaml", "serving-hpa.yaml", "serving-post-install-jobs.yaml"];
/// It goes with every minor in the catalogue.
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
    /// With a mirror, nothing else can be had.
    pub fn known(&self) -> Vec<Version> {
        if self.sources.mirror.is_empty() {
            return CATALOGUE.iter().map(|(minor, patch, _)| Version::new(*minor, *patch)).collect();
        }
        let mut known: Vec<_> = self
            .sources
            .mirror
            .names("knative/knative-serving")
            .iter()
            .filter_map(|name| Version::parse(name))
            .collect();
        known.sort();
        known
    }

    pub fn serving(&self, version: &Version) -> Result<Loaded, Problem> {
        self.load(&format!("knative-serving/{version}"), "serving", version, &SERVING_FILES)
    }

    pub fn ingress(&self, ingress: Ingress, minor: Minor) -> Result<Loaded, Problem> {
        let patch = CATALOGUE
            .iter()
            .find(|(known, ..)| *known == minor)
            .map_or(0, |(.., patches)| patches[ingress as usize]);
        let name = ingress.name();
        self.load(
            &format!("ingress/{minor}/{name}"),
            &format!("net-{name}"),
            &Version::new(minor, patch),
            &[&ingress.file()],
        )
    }

    pub fn guard(&self, minor: Minor) -> Result<Loaded, Problem> {
        if !CATALOGUE.iter().any(|(known, ..)| *known == minor) {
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
