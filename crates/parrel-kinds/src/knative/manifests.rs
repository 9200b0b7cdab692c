//! Chooses the objects of one version, before they are rewritten.

use std::collections::BTreeMap;

use parrel_sdk::{
    Cause, Problem,
    manifest::{Object, field_mut},
    sources::{self, Address, Depth},
};

use super::{
    releases::{Ingress, Loaded, Releases},
    spec::{Manifest, Spec},
};
use crate::versions::Version;

pub const PLACEHOLDER: &str = "${VERSION}";
pub const VERSION_LABEL: &str = "app.kubernetes.io/version";

pub struct Chosen {
    pub objects: Vec<Object>,
    /// For `status.manifests`.
    pub locations: Vec<String>,
    pub warnings: Vec<String>,
    /// The version of each ingress, by its name.
    pub ingresses: BTreeMap<&'static str, Version>,
}

/// `target` is where the walk that `version` is a step of will end.
pub fn choose(
    releases: &Releases,
    spec: &Spec,
    version: &Version,
    target: &Version,
    mut version_of: impl FnMut(Ingress) -> Result<Version, Problem>,
) -> Result<Chosen, Problem> {
    let is_custom = !spec.manifests.is_empty();
    let core = if is_custom {
        own(releases, "manifests", &spec.manifests, version)?
    } else {
        releases.serving(version)?
    };
    let additional = own(releases, "additionalManifests", &spec.additional_manifests, version)?;
    check_versions(&core.objects, &[version])?;
    check_versions(&additional.objects, &[version, target])?;

    let mut chosen = Chosen {
        objects: core.objects,
        locations: vec![core.location, additional.location],
        warnings: Vec::new(),
        ingresses: BTreeMap::new(),
    };
    let mut ingress_locations = Vec::new();
    for ingress in spec.ingresses() {
        let own_version = chosen.ingresses.entry(ingress.name()).or_insert(version_of(ingress)?);
        match releases.ingress(ingress, own_version) {
            Ok(loaded) => {
                chosen.objects.extend(loaded.objects);
                ingress_locations.push(loaded.location);
            }
            // Whoever brings their own release may bring the ingress with it.
            Err(problem) if is_custom && *problem.cause() == Cause::SourceMissing => {
                chosen.warnings.push(format!("left out: {problem}"));
            }
            Err(problem) => return Err(problem),
        }
    }
    chosen.locations.push(ingress_locations.join(","));
    if spec.has_guard() {
        let guard = releases.guard(version.minor)?;
        chosen.locations.push(guard.location);
        for object in guard.objects {
            overlay(&mut chosen.objects, object);
        }
    }
    for object in additional.objects {
        chosen.objects.retain(|earlier| !is_same(earlier, &object));
        chosen.objects.push(object);
    }
    chosen.locations.retain(|location| !location.is_empty());
    Ok(chosen)
}

fn own(
    releases: &Releases,
    field: &str,
    manifests: &[Manifest],
    version: &Version,
) -> Result<Loaded, Problem> {
    let (mut objects, mut locations) = (Vec::new(), Vec::new());
    for (index, manifest) in manifests.iter().enumerate() {
        let field = format!("spec.{field}[{index}].URL");
        let before = objects.len();
        for place in manifest.url.replace(PLACEHOLDER, &version.to_string()).split(',').map(str::trim) {
            if place.contains("://") {
                let address = Address::parse(place).map_err(|error| sources::problem(&field, &error))?;
                objects.extend(releases.sources.download(&field, &address, None)?);
                locations.push(address.to_string());
            } else {
                objects.extend(sources::read(&releases.sources.packages, &field, place, Depth::Flat)?);
                locations.push(place.into());
            }
        }
        if objects.len() == before {
            return Err(Problem::invalid(&field, "it holds no object"));
        }
    }
    Ok(Loaded { objects, location: locations.join(",") })
}

fn check_versions(objects: &[Object], allowed: &[&Version]) -> Result<(), Problem> {
    for object in objects {
        let labelled = object.label(VERSION_LABEL).and_then(Version::parse);
        if let Some(labelled) =
            labelled.filter(|labelled| allowed.iter().all(|version| version.minor != labelled.minor))
        {
            let place = object.origin().map(|origin| format!("{origin}: ")).unwrap_or_default();
            let cause =
                format!("{place}{} is labelled as version {labelled}, not {}", object.id(), allowed[0]);
            return Err(Problem::invalid("spec.version", cause));
        }
    }
    Ok(())
}

fn is_same(a: &Object, b: &Object) -> bool {
    a.id() == b.id() && a.body()["metadata"]["generateName"] == b.body()["metadata"]["generateName"]
}

/// Adds the object. If there is one of its name, that gains its labels, annotations and data and keeps the rest.
pub fn overlay(objects: &mut Vec<Object>, object: Object) {
    let Some(earlier) = objects.iter_mut().find(|earlier| is_same(earlier, &object)) else {
        return objects.push(object);
    };
    for path in [&["metadata", "labels"][..], &["metadata", "annotations"], &["data"]] {
        let entries = path.iter().fold(object.body(), |value, key| &value[key]);
        for (key, value) in entries.as_object().into_iter().flatten() {
            *field_mut(field_mut(earlier.body_mut(), path), &[key]) = value.clone();
        }
    }
}
