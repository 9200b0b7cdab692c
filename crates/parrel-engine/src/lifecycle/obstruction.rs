//! Which leftovers keep the new revision from working, so that they cannot wait for it to be healthy.
//!
//! Any other leftover stays until then: it may be all that still serves if the revision fails.

use parrel_manifest::{ObjectId, items};
use serde_json::Value;

use super::{Situation, patience};
use crate::{
    api::{ApiError, selects},
    health::PodState,
    plan::Target,
    problem::first_few,
    record::{Entry, Record, Role},
};

/// What the new revision cannot get on with.
pub enum Stuck {
    /// The API server refuses to write the object.
    Refused(ObjectId, ApiError),
    /// The workload's Pods do not become ready. `lacks_room` says that a quota or the nodes have been full for long.
    Waiting { id: ObjectId, lacks_room: bool },
}

pub fn is_suspected(at: &Situation) -> bool {
    let mut leftovers = at.record.with_role(Role::Leftover).peekable();
    leftovers.peek().is_some() && {
        let stuck = stuck(at);
        leftovers.any(|leftover| stuck.iter().any(|it| it.suspects(leftover)))
    }
}

pub fn stuck(at: &Situation) -> Vec<Stuck> {
    let refused = at.progress.refused.iter().map(|(id, error)| Stuck::Refused(id.clone(), error.clone()));
    let waiting = at.observed.lagging(at.record).filter(|(entry, unhealthy)| {
        entry.target.is_workload()
            && patience::is_short_over(at)
            && !at.observed.is_broken(entry.id(), unhealthy)
    });
    let waiting = waiting.map(|(entry, unhealthy)| {
        let pods = at.observed.seen.pods(entry.id(), &unhealthy.pods).unwrap_or_default();
        let mut unplaced =
            pods.iter().filter(|pod| pod.state == PodState::Unplaced).flat_map(|pod| &pod.cause);
        let is_full =
            unhealthy.message.contains("exceeded quota") || unplaced.any(|it| it.contains("Insufficient"));
        // An autoscaler may yet add a node, so this gets longer.
        Stuck::Waiting { id: entry.id().clone(), lacks_room: is_full && patience::is_last_over(at) }
    });
    refused.chain(waiting).collect()
}

/// Whether a dropped object could be why the server refuses `refused`, going by names alone.
pub fn may_cause(dropped: &Target, refused: &ObjectId, error: &ApiError) -> bool {
    if dropped.is_admission() {
        return error.is_denied_by_policy() || error.unreachable_webhook().is_some();
    }
    dropped.id.is(&refused.group, &refused.kind)
        && (error.is_allocated() || (error.is_denied_by_policy() && error.mentions(&dropped.id.name)))
}

impl Stuck {
    pub fn id(&self) -> &ObjectId {
        match self {
            Self::Refused(id, _) | Self::Waiting { id, .. } => id,
        }
    }

    /// Whether the leftover is worth reading.
    pub fn suspects(&self, leftover: &Entry) -> bool {
        match self {
            Self::Refused(id, error) => may_cause(&leftover.target, id, error),
            Self::Waiting { .. } => leftover.target.is_workload(),
        }
    }

    /// `old` is a live leftover that it suspects, and `new` is its own manifest.
    pub fn is_caused_by(&self, old: &Value, new: &Value) -> bool {
        let is_neighbour = old["metadata"]["namespace"] == new["metadata"]["namespace"];
        match self {
            Self::Refused(_, error) if error.is_allocated() => overlap(addresses(old), &addresses(new)),
            // A webhook's refusal names the webhook, and a policy's names the policy.
            Self::Refused(_, error) => {
                let names = items(&old["webhooks"]).iter().chain([&old["metadata"]]);
                names.filter_map(|it| it["name"].as_str()).any(|name| error.mentions(name))
            }
            Self::Waiting { lacks_room, .. } => {
                let [old, new] = [old, new].map(|workload| &workload["spec"]["template"]);
                let is_excluded =
                    *lacks_room || overlap(claims(old), &claims(new)) || repels(new, old) || repels(old, new);
                overlap(host_ports(old), &host_ports(new)) || (is_neighbour && is_excluded)
            }
        }
    }
}

fn overlap<T: PartialEq>(some: Vec<T>, others: &[T]) -> bool {
    some.into_iter().any(|it| others.contains(&it))
}

fn addresses(service: &Value) -> Vec<&Value> {
    let spec = &service["spec"];
    let ports = items(&spec["ports"]).iter().map(|port| &port["nodePort"]);
    ports
        .chain([&spec["healthCheckNodePort"], &spec["clusterIP"]])
        .filter(|it| !it.is_null() && *it != "None")
        .collect()
}

/// A Pod on the host's network may listen on ports that it does not declare, so that counts as a port of its own.
fn host_ports(template: &Value) -> Vec<(i64, &str)> {
    let is_on_host = template["spec"]["hostNetwork"] == true;
    let ports =
        items(&template["spec"]["containers"]).iter().flat_map(|container| items(&container["ports"]));
    let mut ports: Vec<_> = ports
        .filter_map(|port| {
            let number = port[if is_on_host { "containerPort" } else { "hostPort" }].as_i64();
            Some((number.filter(|it| *it > 0)?, port["protocol"].as_str().unwrap_or("TCP")))
        })
        .collect();
    ports.extend((is_on_host && ports.is_empty()).then_some((0, "")));
    ports
}

fn claims(template: &Value) -> Vec<&str> {
    let volumes = items(&template["spec"]["volumes"]).iter();
    volumes.filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str()).collect()
}

fn repels(template: &Value, other: &Value) -> bool {
    let terms =
        &template["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let mut selectors = items(terms).iter().map(|term| &term["labelSelector"]);
    selectors.any(|selector| selector.is_object() && selects(selector, &other["metadata"]["labels"]))
}

/// What to add to the message of a revision that timed out, in case it waited for something that cannot be seen.
pub fn hint(record: &Record) -> String {
    let dropped = record.with_role(Role::Leftover).filter(|entry| entry.target.is_workload());
    match first_few(dropped.map(Entry::id), 3, ", ") {
        none if none.is_empty() => none,
        names => format!("; {names} ran on meanwhile, and may have to be deleted during the upgrade"),
    }
}

#[cfg(test)]
mod tests {
    use parrel_manifest::yaml;

    use super::*;

    /// Each line: the old Pod's spec | the new one's | whether the old one is in the way.
    const WORKLOADS: &str = "
{containers: [{ports: [{hostPort: 80}]}]} | {containers: [{ports: [{hostPort: 80, protocol: TCP}]}]} | true
{containers: [{ports: [{hostPort: 80}]}]} | {containers: [{ports: [{hostPort: 80, protocol: UDP}]}]} | false
{containers: [{ports: [{containerPort: 80}]}]} | {containers: [{ports: [{containerPort: 80}]}]} | false
{containers: [{ports: [{hostPort: 80}]}]} | {hostNetwork: true, containers: [{ports: [{containerPort: 80}]}]} | true
{hostNetwork: true} | {hostNetwork: true} | true
{volumes: [{persistentVolumeClaim: {claimName: a}}]} | {volumes: [{persistentVolumeClaim: {claimName: a}}]} | true
{volumes: [{persistentVolumeClaim: {claimName: a}}]} | {volumes: [{persistentVolumeClaim: {claimName: b}}]} | false
{} | {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: a}}}]}}} | true
{} | {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {app: b}}}]}}} | false
{} | {} | false
";

    #[test]
    fn a_workload_is_in_the_way_only_if_it_holds_what_the_new_one_needs() {
        let id = ObjectId::new("apps", "DaemonSet", None, "new");
        let workload = |spec: &str| {
            yaml::from_str(&format!("spec: {{template: {{metadata: {{labels: {{app: a}}}}, spec: {spec}}}}}"))
                .unwrap()
        };
        for row in WORKLOADS.trim().lines() {
            let [old, new, expected] = row.split(" | ").collect::<Vec<_>>()[..] else { panic!("{row}") };
            let is_caused = |lacks_room| {
                Stuck::Waiting { id: id.clone(), lacks_room }.is_caused_by(&workload(old), &workload(new))
            };
            assert_eq!((is_caused(false), is_caused(true)), (expected == "true", true), "{row}");
        }
    }
}
