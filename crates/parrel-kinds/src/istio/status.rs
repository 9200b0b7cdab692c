//! The state names that the original operator's users read, and the revisions.

use parrel_sdk::{Phase, Problem, Report};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{mesh::Mesh, usage::Usage};

pub const ACTIVE: &str = "IstioInstalledActive";
/// A note.
pub const REVISIONS: &str = "revisions";

#[derive(Debug, Serialize, JsonSchema)]
pub struct Status {
    /// `IstioInstalledActive` when it is ready. The `Ready` condition has the details.
    active: String,
    /// The last version that became healthy, or the file name of its main chart.
    version: Option<String>,
    /// The control planes, the one with the default tag first.
    revisions: Option<Vec<Revision>>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
struct Revision {
    /// As `istio.io/rev` names it.
    name: String,
    /// Its release of Istio.
    version: String,
    /// How many workloads have Pods on it.
    workloads: usize,
    /// How many namespaces name it.
    namespaces: usize,
    /// The tags that point at it.
    tags: Vec<String>,
}

pub fn revisions(mesh: &Mesh, usage: &Usage) -> Value {
    let revisions = mesh.planes().map(|plane| {
        let users = usage.of(&plane.revision);
        let default = (plane.revision == mesh.active.revision).then(|| super::mesh::DEFAULT.into());
        Revision {
            name: plane.revision.clone(),
            version: plane.version.to_string(),
            workloads: users.workloads,
            namespaces: users.namespaces,
            tags: default.into_iter().chain(users.tags).collect(),
        }
    });
    json!(revisions.collect::<Vec<_>>())
}

pub fn status(report: &Report) -> Status {
    let is_applied =
        report.applied().next().is_some() && report.unready().all(|id| report.applied().any(|it| it == id));
    let active = match (report.phase(), report.problem().map_or("", Problem::reason)) {
        (Phase::Ready, _) => ACTIVE,
        (Phase::Suspended, _) => "Suspended",
        (Phase::Uninstalling, _) => "UninstallingIstio",
        (Phase::Stalled, "InvalidSpec" | "SourceMissing" | "VersionNotEligible" | "InjectionDisabled") => {
            "InvalidIstioCRSpec"
        }
        (Phase::Stalled, "TimedOut" | "Failed") if is_applied => "PostInstallChecksFailed",
        (Phase::Stalled, _) => "InstallationFailed",
        (_, "") if is_applied => "PostInstallChecks",
        _ => "InstallingIstio",
    };
    Status {
        active: active.into(),
        version: report.reached().map(Into::into),
        revisions: report.note(REVISIONS).and_then(|revisions| Deserialize::deserialize(revisions).ok()),
    }
}
