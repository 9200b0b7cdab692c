//! What a field manager's name tells of it.

use crate::names;

/// Tools that write when a person tells them to. A browser or a script's HTTP library counts as one.
const HAND_TOOLS: [&str; 14] = [
    "before-first-apply",
    "curl",
    "dashboard",
    "freelens",
    "headlamp",
    "helm",
    "k9s",
    "kubectl",
    "lens",
    "mozilla",
    "node-fetch",
    "openapi-generator",
    "python-requests",
    "unknown",
];

pub fn is_person(manager: &str) -> bool {
    let manager = manager.to_ascii_lowercase();
    manager == "oc"
        || (manager != "helm-controller" && HAND_TOOLS.iter().any(|tool| manager.starts_with(tool)))
}

/// Whether a person must have been at the keyboard, so that the write cannot have come from a hook's Job.
pub fn is_interactive(manager: &str) -> bool {
    let manager = manager.to_ascii_lowercase();
    ["dashboard", "freelens", "headlamp", "k9s", "kubectl-edit", "lens", "mozilla"]
        .iter()
        .any(|tool| manager.starts_with(tool))
}

/// The HPA controller writes as `kube-controller-manager`.
pub fn is_autoscaler(manager: &str) -> bool {
    manager == "kube-controller-manager"
        || ["autoscaler", "hpa", "keda"].iter().any(|word| manager.contains(word))
}

/// Managers whose fields are bookkeeping that nobody needs to be told of.
pub fn is_bookkeeper(manager: &str) -> bool {
    let known = [
        names::FIELD_MANAGER,
        names::HANDOVER_MANAGER,
        names::CREATION_MANAGER,
        "clusterrole-aggregation-controller",
        "kube-apiserver",
        "kube-controller-manager",
        "kube-scheduler",
        "kubelet",
    ];
    known.contains(&manager)
}
