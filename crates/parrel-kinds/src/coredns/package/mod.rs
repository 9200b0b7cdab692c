//! The channel and the packages that are built in: one set of files, fitted to each release.

use parrel_sdk::Problem;

use super::corefile::{Release, migrate};

const STABLE: Release = Release(1, 14, 7);
/// The Corefile here is written for it.
const OLDEST: Release = Release(1, 3, 1);
/// The last patch of each minor of version 1, from 1.3 on.
const LAST_PATCHES: [u64; 13] = [1, 0, 2, 9, 1, 7, 4, 1, 4, 4, 2, 7, 0];
/// The releases that Kubernetes' own registry is known to have.
const PROMOTED: &str = "1.6.6 1.6.7 1.6.9 1.7.0 1.7.1 1.8.0 1.8.3 1.8.4 1.8.5 1.8.6 1.9.3 1.9.4 1.10.0 1.10.1 1.11.1 \
    1.11.3 1.11.4 1.12.0 1.12.1 1.12.4 1.13.0 1.13.1 1.14.0 1.14.1 1.14.2 1.14.3 1.14.6 1.14.7";

/// Their release did not end with an image on Docker Hub.
const UNPUBLISHED: [Release; 4] = [Release(1, 6, 8), Release(1, 8, 2), Release(1, 11, 2), Release(1, 14, 5)];

fn is_listed(release @ Release(major, minor, patch): Release) -> bool {
    let last = minor.checked_sub(OLDEST.1).and_then(|index| LAST_PATCHES.get(usize::try_from(index).ok()?));
    major == 1 && release >= OLDEST && last.is_some_and(|last| patch <= *last)
}

/// One that has come out since gets the package of the newest that is known.
fn release(version: &str) -> Option<Release> {
    Release::parse(version).filter(|it| (is_listed(*it) || *it > STABLE) && it.to_string() == version)
}

/// Refuses an image that cannot be pulled. Returns a warning.
pub fn check(release: Release, server_image: &str) -> Result<Option<String>, Problem> {
    if UNPUBLISHED.contains(&release) && server_image == image(release) {
        let next = Release(release.0, release.1, release.2 + 1);
        return Err(Problem::invalid("spec.version", format!("CoreDNS {release} has no image; use {next}")));
    }
    Ok((!is_listed(release)).then(|| {
        format!("CoreDNS {release} is newer than Parrel knows, so its Corefile is not migrated for what that release changed")
    }))
}

fn image(release: Release) -> String {
    if PROMOTED.split(' ').any(|version| version == release.to_string()) {
        format!("registry.k8s.io/coredns/coredns:v{release}")
    } else {
        format!("docker.io/coredns/coredns:{release}")
    }
}

fn objects(release: Release) -> String {
    let rule = if release >= Release(1, 8, 0) {
        "{apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}"
    } else {
        "{apiGroups: [''], resources: [nodes], verbs: [get]}"
    };
    let readiness = if release >= Release(1, 5, 0) {
        "{path: /ready, port: 8181}"
    } else {
        "{path: /health, port: 8080}"
    };
    include_str!("objects.yaml")
        .replace("$IMAGE", &image(release))
        .replace("$FURTHER_RULE", rule)
        .replace("$READINESS", readiness)
}

pub fn file(path: &str) -> Option<String> {
    if path == "stable" {
        return Some(format!("manifests: [{{version: {STABLE}}}]"));
    }
    let (version, name) = path.strip_prefix("packages/coredns/")?.split_once('/')?;
    match (release(version)?, name) {
        (_, "kustomization.yaml") => Some(include_str!("kustomization.yaml").into()),
        (release, "objects.yaml") => Some(objects(release)),
        (release, "Corefile") => migrate(include_str!("Corefile"), OLDEST, release).ok(),
        _ => None,
    }
}
