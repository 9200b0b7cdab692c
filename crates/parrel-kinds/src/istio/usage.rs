//! What uses each revision: Pods, namespaces and tags.

use parrel_sdk::{
    Context, Problem, Survey,
    manifest::{ObjectId, items},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    components::gateways,
    mesh::{DEFAULT, Mesh, Plane},
};

pub const REVISION_LABEL: &str = "istio.io/rev";

const PODS: Survey =
    Survey::new("v1", "Pod", pod).with_fields("status.phase!=Succeeded,status.phase!=Failed");
const NAMESPACES: Survey = Survey::new("v1", "Namespace", namespace);
const TAGS: Survey = Survey::new("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", tag);
const INJECTORS: Survey =
    Survey::new("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", injector);

pub struct Usage {
    workloads: Vec<Workload>,
    namespaces: Vec<Namespace>,
    tags: Vec<Tag>,
    /// The revisions that inject, whoever installed them.
    injectors: Vec<String>,
}

/// What has Pods on a revision.
#[derive(Serialize, Deserialize)]
struct Workload {
    id: ObjectId,
    revision: String,
    /// The revision or tag that its Pods ask for.
    asks_for: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Namespace {
    name: String,
    /// Nothing where injection is turned off.
    asks_for: Option<String>,
    /// The one that decides it, as `key=value`.
    label: String,
}

#[derive(Serialize, Deserialize)]
struct Tag {
    name: String,
    revision: String,
}

pub struct Users {
    pub workloads: usize,
    pub namespaces: usize,
    pub tags: Vec<String>,
}

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(Into::into)
}

fn pod(metadata: &Value) -> Option<Value> {
    let (labels, annotations) = (&metadata["labels"], &metadata["annotations"]);
    let status =
        annotations["sidecar.istio.io/status"].as_str().and_then(|it| serde_json::from_str::<Value>(it).ok());
    // Istio's own Pods name their revision too.
    if status.is_none() && [labels, annotations].iter().any(|it| it["sidecar.istio.io/inject"] == "false") {
        return None;
    }
    let asks_for = text(&labels[REVISION_LABEL]);
    let injected = status.map(|status| text(&status["revision"]).unwrap_or_else(|| DEFAULT.into()));
    let revision = text(&annotations[REVISION_LABEL]).or(injected).or_else(|| asks_for.clone())?;
    Some(json!(Workload { id: controller(metadata)?, revision, asks_for }))
}

fn controller(pod: &Value) -> Option<ObjectId> {
    let namespace = pod["namespace"].as_str();
    let Some(owner) = items(&pod["ownerReferences"]).iter().find(|owner| owner["controller"] == true) else {
        return Some(ObjectId::new("", "Pod", namespace, pod["name"].as_str()?));
    };
    let (kind, name) = (owner["kind"].as_str()?, owner["name"].as_str()?);
    let hash = pod["labels"]["pod-template-hash"].as_str().filter(|_| kind == "ReplicaSet");
    let group = parrel_sdk::manifest::split_api_version(owner["apiVersion"].as_str()?).0;
    Some(match hash.and_then(|hash| name.strip_suffix(hash)?.strip_suffix('-')) {
        Some(deployment) => ObjectId::new(group, "Deployment", namespace, deployment),
        None => ObjectId::new(group, kind, namespace, name),
    })
}

/// `istio-injection` outranks `istio.io/rev`.
fn namespace(metadata: &Value) -> Option<Value> {
    let (asks_for, label) = if let Some(injection) = metadata["labels"]["istio-injection"].as_str() {
        ((injection == "enabled").then(|| DEFAULT.into()), format!("istio-injection={injection}"))
    } else {
        let revision = text(&metadata["labels"][REVISION_LABEL])?;
        (Some(revision.clone()), format!("{REVISION_LABEL}={revision}"))
    };
    Some(json!(Namespace { name: text(&metadata["name"])?, asks_for, label }))
}

fn tag(metadata: &Value) -> Option<Value> {
    let labels = &metadata["labels"];
    Some(json!(Tag { name: text(&labels["istio.io/tag"])?, revision: text(&labels[REVISION_LABEL])? }))
}

fn injector(metadata: &Value) -> Option<Value> {
    text(&metadata["labels"][REVISION_LABEL]).map(Value::from)
}

impl Users {
    pub fn is_empty(&self) -> bool {
        self.workloads + self.namespaces + self.tags.len() == 0
    }
}

impl Usage {
    pub fn survey(context: &Context) -> Result<Self, Problem> {
        fn all<T: DeserializeOwned>(context: &Context, survey: &Survey) -> Result<Vec<T>, Problem> {
            Ok(context.survey(survey)?.into_iter().filter_map(|it| serde_json::from_value(it).ok()).collect())
        }
        Ok(Self {
            workloads: all(context, &PODS)?,
            namespaces: all(context, &NAMESPACES)?,
            tags: all(context, &TAGS)?,
            injectors: all(context, &INJECTORS)?,
        })
    }

    /// The label of a namespace that keeps every control plane from injecting its Pods, whatever those ask for.
    pub fn label_against_injection(&self, namespace: &str, mesh: &Mesh) -> Option<&str> {
        let Namespace { asks_for, label, .. } = self.namespaces.iter().find(|it| it.name == namespace)?;
        let exists = |name: &String| {
            name == DEFAULT
                || mesh.planes().any(|plane| plane.revision == *name)
                || self.injectors.contains(name)
                || self.tags.iter().any(|tag| tag.name == *name)
        };
        (!asks_for.as_ref().is_some_and(exists)).then_some(label)
    }

    /// Apart from the default tag and the namespaces that follow it.
    pub fn of(&self, revision: &str) -> Users {
        let mut workloads: Vec<_> =
            self.workloads.iter().filter(|it| it.revision == revision).map(|it| &it.id).collect();
        workloads.sort();
        workloads.dedup();
        let names =
            |namespace: &&Namespace| revision != DEFAULT && namespace.asks_for.as_deref() == Some(revision);
        let tags = self.tags.iter().filter(|tag| tag.revision == revision && tag.name != DEFAULT);
        Users {
            workloads: workloads.len(),
            namespaces: self.namespaces.iter().filter(names).count(),
            tags: tags.map(|tag| tag.name.clone()).collect(),
        }
    }

    /// The workloads on one of `others` whose next Pods would be on `active`. Its gateways roll with the plan.
    pub fn restartable(&self, others: &[Plane], active: &Plane) -> Vec<ObjectId> {
        let leads_to_active = |name: &str| {
            [DEFAULT, &active.revision].contains(&name)
                || self.tags.iter().any(|tag| tag.name == name && tag.revision == active.revision)
        };
        let follows = |workload: &Workload| match self
            .namespaces
            .iter()
            .find(|it| Some(&it.name) == workload.id.namespace.as_ref())
        {
            Some(namespace) => namespace.asks_for.as_deref().is_some_and(leads_to_active),
            None => workload.asks_for.as_deref().is_none_or(leads_to_active),
        };
        let gateways = gateways(&active.spec);
        let is_gateway = |id: &ObjectId| {
            gateways.iter().any(|it| {
                Some(&it.namespace) == id.namespace.as_ref()
                    && it.values["name"].as_str().unwrap_or(&it.release) == id.name
            })
        };
        let stale = self
            .workloads
            .iter()
            .filter(|it| others.iter().any(|plane| plane.revision == it.revision) && follows(it));
        let mut ids: Vec<_> = stale.map(|workload| workload.id.clone()).collect();
        ids.retain(|id| {
            ["Deployment", "StatefulSet", "DaemonSet"].iter().any(|kind| id.is("apps", kind))
                && !is_gateway(id)
        });
        ids.sort();
        ids.dedup();
        ids
    }
}
