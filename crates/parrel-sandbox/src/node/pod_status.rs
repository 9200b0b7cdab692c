//! The status that a kubelet would report for a Pod with a given fate. No I/O.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, ContainerStatus, Pod, PodSpec, PodStatus};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::fate::{FATE_ANNOTATION, Fate, Rules};

const CRASH_LOOP: &str = "CrashLoopBackOff";

/// What one container is doing.
#[derive(Clone, Debug, PartialEq)]
enum State {
    Waiting { reason: &'static str, message: Option<String> },
    Running { ready: bool },
    Exited { code: i32 },
}

/// A container, what was last reported of it, and what is to be reported now.
struct Report<'a> {
    container: &'a Container,
    before: Option<&'a ContainerStatus>,
    state: State,
}

/// The status to merge into the Pod's, or `None` if it already shows its fate or has ended.
pub(super) fn next(pod: &Pod, rules: &Rules, now: Timestamp) -> Option<Value> {
    let (spec, status) = unfinished(pod)?;
    let policy = spec.restart_policy.as_deref().unwrap_or("Always");
    let has_started = status.phase.as_deref() == Some("Running");
    let initializing = State::Waiting { reason: "PodInitializing", message: None };

    let mut blocked = false;
    let init = reports(
        spec.init_containers.as_deref(),
        status.init_container_statuses.as_deref(),
        |container, before| {
            if blocked {
                return initializing.clone();
            }
            // Init containers do not run again once the Pod has started.
            let fate = if has_started { Fate::Run } else { rules.init_fate(pod, image(container)) };
            blocked = fate != Fate::Run;
            let policy = container.restart_policy.as_deref().unwrap_or(if policy == "Always" && !blocked {
                "OnFailure"
            } else {
                policy
            });
            state_for(fate, policy, pod, container, before)
        },
    );
    let main =
        reports(
            Some(&spec.containers),
            status.container_statuses.as_deref(),
            |container, before| match rules.fate(pod, image(container)) {
                _ if blocked => initializing.clone(),
                Ok(fate) => state_for(fate, policy, pod, container, before),
                Err(error) => State::Waiting {
                    reason: "CreateContainerConfigError",
                    message: Some(format!("annotation {FATE_ANNOTATION}: {error}")),
                },
            },
        );
    if init.iter().chain(&main).all(Report::is_current) {
        return None;
    }

    let failed = |report: &Report| matches!(report.state, State::Exited { code } if code != 0);
    let exited = main.iter().all(|report| matches!(report.state, State::Exited { .. }));
    let phase = if init.iter().any(failed) || (exited && main.iter().any(failed)) {
        "Failed"
    } else if exited {
        "Succeeded"
    } else if has_started || main.iter().all(Report::has_run) {
        "Running"
    } else {
        "Pending"
    };
    Some(render(status, phase, !blocked, &init, &main, now))
}

/// The status of a Pod that was stopped by its deletion, or `None` if it had already ended.
pub(super) fn killed(pod: &Pod, now: Timestamp) -> Option<Value> {
    let (spec, status) = unfinished(pod)?;
    let stop = |_: &Container, before: Option<&ContainerStatus>| State::Exited {
        code: exit_code(before).unwrap_or(143),
    };
    let init = reports(spec.init_containers.as_deref(), status.init_container_statuses.as_deref(), stop);
    let main = reports(Some(&spec.containers), status.container_statuses.as_deref(), stop);
    Some(render(status, "Failed", true, &init, &main, now))
}

fn unfinished(pod: &Pod) -> Option<(&PodSpec, &PodStatus)> {
    let status =
        pod.status.as_ref().filter(|status| !matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")));
    pod.spec.as_ref().zip(status)
}

fn reports<'a>(
    containers: Option<&'a [Container]>,
    statuses: Option<&'a [ContainerStatus]>,
    mut decide: impl FnMut(&Container, Option<&ContainerStatus>) -> State,
) -> Vec<Report<'a>> {
    let report = |container: &'a Container| {
        let before = statuses.unwrap_or_default().iter().find(|status| status.name == container.name);
        Report { container, before, state: decide(container, before) }
    };
    containers.unwrap_or_default().iter().map(report).collect()
}

fn state_for(
    fate: Fate,
    policy: &str,
    pod: &Pod,
    container: &Container,
    before: Option<&ContainerStatus>,
) -> State {
    if let Some(code) = exit_code(before) {
        return State::Exited { code };
    }
    match (fate, policy) {
        (Fate::Run, "Always") => State::Running { ready: true },
        (Fate::Run, _) => State::Exited { code: 0 },
        (Fate::Hold, _) if before.is_some_and(|before| before.container_id.is_some()) => {
            State::Running { ready: false }
        }
        (Fate::Hold, _) => State::Waiting { reason: "ContainerCreating", message: None },
        (Fate::ImagePullBackOff, _) => State::Waiting {
            reason: "ImagePullBackOff",
            message: Some(format!("Back-off pulling image \"{}\"", image(container))),
        },
        (Fate::CrashLoopBackOff, "Never") | (Fate::Fail, "Never" | "OnFailure") => State::Exited { code: 1 },
        (Fate::CrashLoopBackOff | Fate::Fail, _) => State::Waiting {
            reason: CRASH_LOOP,
            message: Some(format!(
                "back-off 10s restarting failed container={} pod={}_{}({})",
                container.name,
                pod.name_any(),
                pod.namespace().unwrap_or_default(),
                pod.uid().unwrap_or_default(),
            )),
        },
    }
}

fn image(container: &Container) -> &str {
    container.image.as_deref().unwrap_or_default()
}

fn exit_code(status: Option<&ContainerStatus>) -> Option<i32> {
    Some(status?.state.as_ref()?.terminated.as_ref()?.exit_code)
}

impl Report<'_> {
    fn is_crashing(&self) -> bool {
        matches!(self.state, State::Waiting { reason: CRASH_LOOP, .. })
    }

    fn has_run(&self) -> bool {
        !matches!(self.state, State::Waiting { .. })
            || self.is_crashing()
            || self.before.is_some_and(|before| before.container_id.is_some())
    }

    fn is_current(&self) -> bool {
        let Some((before, state)) = self.before.and_then(|before| Some((before, before.state.as_ref()?)))
        else {
            return false;
        };
        before.image == image(self.container)
            && match &self.state {
                State::Waiting { reason, message } => state.waiting.as_ref().is_some_and(|waiting| {
                    waiting.reason.as_deref() == Some(reason) && waiting.message == *message
                }),
                State::Running { ready } => state.running.is_some() && before.ready == *ready,
                State::Exited { .. } => state.terminated.is_some(),
            }
    }

    fn render(&self, ready: bool, now: Timestamp) -> Value {
        if self.is_current() {
            return json!(self.before);
        }
        let exited = |code| {
            let reason = if code == 0 { "Completed" } else { "Error" };
            json!({ "terminated": { "exitCode": code, "reason": reason, "startedAt": now, "finishedAt": now } })
        };
        let state = match &self.state {
            State::Waiting { reason, message } => {
                json!({ "waiting": { "reason": reason, "message": message } })
            }
            State::Running { .. } => json!({ "running": { "startedAt": now } }),
            State::Exited { code } => exited(*code),
        };
        let last_state = self.before.and_then(|before| before.last_state.as_ref());
        json!({
            "name": self.container.name,
            "image": image(self.container),
            "imageID": if self.has_run() { image(self.container) } else { "" },
            "containerID": self.has_run().then(|| format!("simulated://{}", self.container.name)),
            "ready": ready,
            "started": matches!(self.state, State::Running { .. }),
            "restartCount": self.before.map_or(0, |before| before.restart_count).saturating_add(self.is_crashing().into()),
            "state": state,
            "lastState": if self.is_crashing() { exited(1) } else { json!(last_state) },
        })
    }
}

fn render(
    before: &PodStatus,
    phase: &str,
    initialized: bool,
    init: &[Report],
    main: &[Report],
    now: Timestamp,
) -> Value {
    let is_ready = |report: &Report| report.state == State::Running { ready: true };
    let unready: Vec<&str> =
        main.iter().filter(|report| !is_ready(report)).map(|report| &*report.container.name).collect();
    let not_ready = match phase {
        "Succeeded" => Some(("PodCompleted", None)),
        "Failed" => Some(("PodFailed", None)),
        _ if unready.is_empty() => None,
        _ => Some((
            "ContainersNotReady",
            Some(format!("containers with unready status: [{}]", unready.join(" "))),
        )),
    };
    let ours = [
        ("PodScheduled", None),
        ("Initialized", (!initialized).then_some(("ContainersNotInitialized", None))),
        ("ContainersReady", not_ready.clone()),
        ("Ready", not_ready),
    ];

    let earlier = before.conditions.as_deref().unwrap_or_default();
    let others = earlier.iter().filter(|condition| ours.iter().all(|(kind, _)| condition.type_ != *kind));
    let mut conditions: Vec<Value> = others.map(|condition| json!(condition)).collect();
    for (kind, problem) in ours {
        let status = if problem.is_none() { "True" } else { "False" };
        let unchanged =
            earlier.iter().find(|condition| condition.type_ == kind && condition.status == status);
        let since = unchanged
            .and_then(|condition| condition.last_transition_time.as_ref())
            .map_or(now, |time| time.0);
        let (reason, message) = problem.unzip();
        conditions.push(json!({
            "type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": since,
        }));
    }

    // A kubelet calls an init container ready once it has completed.
    let init = init
        .iter()
        .map(|report| report.render(is_ready(report) || report.state == State::Exited { code: 0 }, now));
    json!({
        "phase": phase,
        "startTime": before.start_time.as_ref().map_or(now, |time| time.0),
        "conditions": conditions,
        "initContainerStatuses": init.collect::<Vec<_>>(),
        "containerStatuses": main.iter().map(|report| report.render(is_ready(report), now)).collect::<Vec<_>>(),
    })
}
