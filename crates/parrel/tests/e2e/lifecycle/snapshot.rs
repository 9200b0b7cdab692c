//! A release's objects after one step, without what differs between any two clusters.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

/// By kind and name.
pub type Objects = BTreeMap<String, Described>;

pub struct Snapshot {
    pub objects: Objects,
    /// The Jobs and Pods that the step made.
    pub ran: Vec<String>,
    pub has_volumes: bool,
}

#[derive(Clone)]
pub struct Described {
    pub kind: String,
    pub uid: Value,
    pub annotations: Value,
    /// Each scalar and each empty list or mapping, by its path.
    pub fields: BTreeMap<String, String>,
}

/// What the cluster fills in.
const ASSIGNED: [&str; 14] = [
    "/metadata/annotations/deployment.kubernetes.io/",
    "/metadata/annotations/deprecated.daemonset.",
    "/metadata/annotations/kubernetes.io/service-account.uid",
    "/metadata/annotations/pv.kubernetes.io/",
    "/metadata/annotations/volume.beta.kubernetes.io/storage-provisioner",
    "/metadata/annotations/volume.kubernetes.io/",
    "/metadata/creationTimestamp",
    "/metadata/generation",
    "/metadata/resourceVersion",
    "/metadata/uid",
    "/spec/clusterIP",
    "/spec/healthCheckNodePort",
    "/spec/nodeName",
    "/spec/volumeName",
];

/// By which each tool knows its objects.
fn is_mark(path: &str) -> bool {
    [
        "/metadata/annotations/meta.helm.sh/",
        "/metadata/annotations/parrel.dev/",
        "/metadata/labels/parrel.dev/",
    ]
    .iter()
    .any(|start| path.starts_with(start))
        || path == "/metadata/labels/app.kubernetes.io/managed-by"
}

pub fn describe(mut object: Value) -> (String, Described) {
    let kind = object["kind"].as_str().unwrap().to_owned();
    let metadata = object["metadata"].as_object_mut().unwrap();
    metadata.remove("managedFields");
    let (name, uid) = (metadata["name"].clone(), metadata.get("uid").cloned().unwrap_or_default());
    let annotations = metadata.get("annotations").cloned().unwrap_or_default();
    let is_filled_in = |field: &str| match field {
        "status" => true,
        "rules" => object["aggregationRule"].is_object(),
        "data" => object["type"] == "kubernetes.io/service-account-token",
        _ => false,
    };
    let mut fields = BTreeMap::new();
    for (key, field) in object.as_object().unwrap().iter().filter(|(key, _)| !is_filled_in(key)) {
        match (key.as_str(), field) {
            ("stringData", Value::Object(texts)) => fields.extend(texts.iter().map(|(key, text)| {
                (format!("/data/{key}"), STANDARD.encode(text.as_str().unwrap_or_default()))
            })),
            _ => flatten(field, &format!("/{key}"), &mut fields),
        }
    }
    fields.retain(|path, text| {
        let is_assigned = ASSIGNED.iter().any(|start| path.starts_with(start)) && text != "None";
        let is_of_this_run = ["controller-uid", "/nodePort"].iter().any(|ending| path.ends_with(ending));
        let is_token = kind == "Pod" && text.starts_with("kube-api-access-");
        !is_assigned && !is_of_this_run && !is_token && !is_mark(path) && path != "/metadata/annotations"
    });
    let namespace = object["metadata"]["namespace"].as_str().filter(|it| *it != "ns");
    let name = format!(
        "{kind} {}{}",
        namespace.map(|it| format!("{it}/")).unwrap_or_default(),
        name.as_str().unwrap()
    );
    (name, Described { kind, uid, annotations, fields })
}

fn flatten(value: &Value, path: &str, fields: &mut BTreeMap<String, String>) {
    match value {
        Value::Object(map) if !map.is_empty() => {
            map.iter().for_each(|(key, it)| flatten(it, &format!("{path}/{key}"), fields));
        }
        Value::Array(list) if !list.is_empty() => {
            list.iter().enumerate().for_each(|(index, it)| flatten(it, &format!("{path}/{index}"), fields));
        }
        Value::String(text) => drop(fields.insert(path.into(), text.clone())),
        other => drop(fields.insert(path.into(), other.to_string())),
    }
}

impl Described {
    pub fn is_hook(&self) -> bool {
        self.annotations["helm.sh/hook"].is_string()
    }

    /// Whether it is a Job that may go at any moment.
    pub fn expires(&self) -> bool {
        self.kind == "Job"
            && (self.fields.contains_key("/spec/ttlSecondsAfterFinished")
                || self.annotations["parrel.dev/withheld-ttl"].is_string())
    }

    pub fn pod_template(&self) -> Vec<(&String, &String)> {
        let is_workload = ["Deployment", "StatefulSet", "DaemonSet"].contains(&self.kind.as_str());
        self.fields.iter().filter(|(path, _)| is_workload && path.starts_with("/spec/template/")).collect()
    }
}
