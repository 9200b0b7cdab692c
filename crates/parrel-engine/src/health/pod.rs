//! Why a Pod is not running.

use parrel_manifest::items;
use serde_json::Value;

use super::{Health, condition, explain};

pub fn pod(pod: &Value) -> Health {
    let trouble = |otherwise: &str| pod_trouble(pod).unwrap_or_else(|| otherwise.into());
    match pod["status"]["phase"].as_str() {
        Some("Succeeded") => Health::Healthy,
        Some("Failed") => Health::Failed(trouble("has failed")),
        _ if condition(pod, "Ready", "True").is_some() => Health::Healthy,
        _ => Health::Waiting(trouble("is not ready")),
    }
}

/// Nothing for a Pod that is well, or only starting.
pub fn pod_trouble(pod: &Value) -> Option<String> {
    let status = &pod["status"];
    let mut containers =
        items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
    containers
        .find_map(|container| {
            Some(format!("container {}: {}", container["name"].as_str()?, container_trouble(container)?))
        })
        .or_else(|| condition(pod, "PodScheduled", "False").map(explain))
        .or_else(|| status["reason"].is_string().then(|| explain(status)))
}

/// A container's last words are left out: they are its own output, and may hold anything.
fn container_trouble(container: &Value) -> Option<String> {
    let exit = |state: &Value| {
        let ended = &state["terminated"];
        let code = ended["exitCode"].as_i64().filter(|code| *code != 0)?;
        Some(format!("exit code {code} ({})", ended["reason"].as_str().unwrap_or("Error")))
    };
    let (state, last_exit) = (&container["state"], exit(&container["lastState"]));
    match (state["waiting"]["reason"].as_str(), last_exit) {
        (Some("ContainerCreating" | "PodInitializing"), _) => None,
        (Some("CrashLoopBackOff"), Some(exit)) => Some(format!("CrashLoopBackOff, last {exit}")),
        (Some(_), _) => Some(explain(&state["waiting"])),
        _ if container["ready"] == true => None,
        (None, last_exit) if state["terminated"].is_null() => {
            last_exit.map(|exit| format!("restarted after {exit}"))
        }
        (None, _) => exit(state),
    }
}
