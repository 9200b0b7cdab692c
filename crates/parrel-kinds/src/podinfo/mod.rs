//! `MyAppResource`: the podinfo web application, with Redis as its cache if asked.

mod spec;
#[cfg(test)]
mod tests;

use parrel_sdk::{Api, Context, Kind, Phase, Plan, Problem, Report, Resource};
use serde_json::{Value, json};
use spec::{Image, Redis, Resources, Spec, Status};

use crate::{
    pod::{
        check_service_name, literal_variable, restricted_container, restricted_pod, serves_until_unrouted,
    },
    quantity::Quantity,
};

const PODINFO_REPOSITORY: &str = "ghcr.io/stefanprodan/podinfo";
const PODINFO_TAG: &str = "6.14.1";
const REDIS_REPOSITORY: &str = "docker.io/library/redis";
const REDIS_TAG: &str = "7.4.12-alpine";
const REDIS_PORT: u16 = 6379;
/// A selector cannot change, so taking over the original operator's Deployments means keeping its label.
const NAME_LABEL: &str = "app.kubernetes.io/name";
const SERVICE_LABEL: &str = "myappresource.podinfo.podinfo.com/name";

pub struct MyAppResource;

impl Kind for MyAppResource {
    type Spec = Spec;
    type Status = Status;

    fn api(&self) -> Api {
        Api::namespaced("podinfo.podinfo.com/v1alpha1", "MyAppResource", "myappresources")
            .describe("Runs the podinfo web application, optionally with Redis as its cache.")
            .replaces_finalizer("myappresource.podinfo.podinfo.com")
            .manages("", &["services"])
            .manages("apps", &["deployments"])
            .manages("networking.k8s.io", &["networkpolicies"])
    }

    fn defaults(&self, _: &Resource<Spec>) -> Value {
        json!({"replicaCount": 1, "image": {"repository": PODINFO_REPOSITORY}, "redis": {"enabled": false}})
    }

    fn validate(&self, Resource { name, spec, .. }: &Resource<Spec>) -> Result<(), Problem> {
        let redis = spec.redis.as_ref().filter(|redis| redis.enabled);
        check_service_name("metadata.name", name, if redis.is_some() { "-redis" } else { "" })?;
        if spec.replica_count.is_some_and(i32::is_negative) {
            return Err(Problem::invalid("spec.replicaCount", "must not be negative"));
        }
        podinfo_image(spec)?;
        redis.map(redis_image).transpose()?;
        resources("spec.resources", spec.resources.as_ref())?;
        resources("spec.redis.resources", redis.and_then(|it| it.resources.as_ref())).map(drop)
    }

    fn plan(&self, resource: &Resource<Spec>, context: &mut Context) -> Result<Plan, Problem> {
        let name = &resource.name;
        let redis = resource.spec.redis.as_ref().filter(|redis| redis.enabled);
        let mut plan = Plan::new();
        plan.set_version(
            given(resource.spec.image.as_ref().and_then(|it| it.tag.as_deref())).unwrap_or(PODINFO_TAG),
        );
        plan.add_json(podinfo(resource, redis.is_some(), context)?)?;
        plan.add_json(service(name, name, &[("http", 9898), ("grpc", 9999)]))?;
        if let Some(redis) = redis {
            plan.add_json(redis_deployment(name, redis, context)?)?;
            plan.add_json(service(name, &redis_name(name), &[("redis", REDIS_PORT)]))?;
            plan.add_json(redis_policy(name))?;
        }
        Ok(plan)
    }

    fn status(&self, report: &Report) -> Status {
        let is_well = report.phase() == Phase::Suspended
            && report.applied().next().is_some()
            && report.unready().next().is_none();
        Status { ready: report.phase() == Phase::Ready || is_well }
    }
}

fn redis_name(name: &str) -> String {
    format!("{name}-redis")
}

fn podinfo(resource: &Resource<Spec>, has_redis: bool, context: &Context) -> Result<Value, Problem> {
    let Resource { name, namespace, spec, .. } = resource;
    let replicas = spec.replica_count.unwrap_or(1);
    // With no cluster domain, the Pod's search path finds the Service on any cluster.
    let cache = has_redis.then(|| format!("tcp://{}.{namespace}.svc:{REDIS_PORT}", redis_name(name)));
    let variables = [
        ("PODINFO_UI_COLOR", spec.ui.as_ref().and_then(|ui| ui.color.as_deref())),
        ("PODINFO_UI_MESSAGE", spec.ui.as_ref().and_then(|ui| ui.message.as_deref())),
        ("PODINFO_CACHE_SERVER", cache.as_deref()),
    ];
    let variables: Vec<_> =
        variables.iter().filter_map(|(name, value)| Some(literal_variable(name, given(*value)?))).collect();
    let container = json!({
        "name": "podinfo",
        "image": podinfo_image(spec)?,
        "command": ["./podinfo", "--port=9898", "--port-metrics=9797", "--grpc-port=9999"],
        "ports": [
            {"name": "http", "containerPort": 9898},
            {"name": "http-metrics", "containerPort": 9797},
            {"name": "grpc", "containerPort": 9999},
        ],
        "env": (!variables.is_empty()).then_some(variables),
        "livenessProbe": {"httpGet": {"path": "/healthz", "port": "http"}},
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": "http"}, "periodSeconds": 5},
        "lifecycle": serves_until_unrouted(),
        "resources": resources("spec.resources", spec.resources.as_ref())?,
    });
    Ok(deployment(name, name, replicas, container, restricted_pod(context, 100, 101)?))
}

/// One replica: several servers behind one Service would each hold a part of the cache.
fn redis_deployment(name: &str, redis: &Redis, context: &Context) -> Result<Value, Problem> {
    let container = json!({
        "name": "redis",
        "image": redis_image(redis)?,
        "args": ["--save", "", "--appendonly", "no"],
        "ports": [{"name": "redis", "containerPort": REDIS_PORT}],
        "livenessProbe": {"tcpSocket": {"port": "redis"}},
        "readinessProbe": {"exec": {"command": ["redis-cli", "ping"]}, "periodSeconds": 5},
        "resources": resources("spec.redis.resources", redis.resources.as_ref())?,
    });
    let mut deployment =
        deployment(name, &redis_name(name), 1, container, restricted_pod(context, 999, 1000)?);
    deployment["spec"]["strategy"] = json!({"type": "Recreate"});
    Ok(deployment)
}

fn deployment(resource: &str, name: &str, replicas: i32, mut container: Value, security: Value) -> Value {
    container["securityContext"] = restricted_container();
    container["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    let mut pod = json!({
        "automountServiceAccountToken": false,
        // A Service named `podinfo` would set PODINFO_PORT, which podinfo reads as its own option.
        "enableServiceLinks": false,
        "containers": [container],
        "volumes": [{"name": "data", "emptyDir": {}}],
    });
    pod["securityContext"] = security;
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "labels": {NAME_LABEL: resource}},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {NAME_LABEL: name}},
            "template": {"metadata": {"labels": {NAME_LABEL: name}}, "spec": pod},
        },
    })
}

fn service(resource: &str, name: &str, ports: &[(&str, u16)]) -> Value {
    let ports: Vec<_> =
        ports.iter().map(|(name, port)| json!({"name": name, "port": port, "targetPort": name})).collect();
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name, "labels": {SERVICE_LABEL: resource}},
        "spec": {"selector": {NAME_LABEL: name}, "ports": ports},
    })
}

fn redis_policy(name: &str) -> Value {
    json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": redis_name(name), "labels": {NAME_LABEL: name}},
        "spec": {
            "podSelector": {"matchLabels": {NAME_LABEL: redis_name(name)}},
            "policyTypes": ["Ingress"],
            "ingress": [{
                "from": [{"podSelector": {"matchLabels": {NAME_LABEL: name}}}],
                "ports": [{"protocol": "TCP", "port": REDIS_PORT}],
            }],
        },
    })
}

fn podinfo_image(spec: &Spec) -> Result<String, Problem> {
    image("spec.image", spec.image.as_ref(), PODINFO_REPOSITORY, PODINFO_TAG)
}

fn redis_image(redis: &Redis) -> Result<String, Problem> {
    image("spec.redis.image", redis.image.as_ref(), REDIS_REPOSITORY, REDIS_TAG)
}

/// The API server takes any text as an image, so a slip here would otherwise show only in a Pod that cannot start.
fn image(field: &str, image: Option<&Image>, repository: &str, tag: &str) -> Result<String, Problem> {
    let repository = given(image.and_then(|it| it.repository.as_deref())).unwrap_or(repository);
    let tag = given(image.and_then(|it| it.tag.as_deref())).unwrap_or(tag);
    let made_of =
        |text: &str, others: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c));
    let has_tag = repository.rsplit('/').next().is_some_and(|last| last.contains(':'));
    if !made_of(repository, "._-/:[]") || has_tag {
        return Err(Problem::invalid(
            &format!("{field}.repository"),
            format!("{repository:?} is not an image name without a tag"),
        ));
    }
    let (name, digest) = match tag.split_once('@') {
        Some((name, digest)) => (name, digest),
        None if tag.starts_with("sha256:") => ("", tag),
        None => (tag, ""),
    };
    if !made_of(name, "._-") || name.starts_with(['.', '-']) || name.len() > 128 || !made_of(digest, ":") {
        return Err(Problem::invalid(
            &format!("{field}.tag"),
            format!("{tag:?} is not a tag of letters, digits, '.', '_' and '-'"),
        ));
    }
    let part =
        |mark: char, text: &str| given(Some(text)).map(|text| format!("{mark}{text}")).unwrap_or_default();
    Ok(format!("{repository}{}{}", part(':', name), part('@', digest)))
}

/// Zero means "not given", as it does to the scheduler.
fn resources(field: &str, resources: Option<&Resources>) -> Result<Option<Value>, Problem> {
    let Some(resources) = resources else { return Ok(None) };
    let amount = |name: &str, resource: &str, quantity: Option<&Quantity>| -> Result<_, Problem> {
        let Some(quantity) = quantity else { return Ok(None) };
        Ok((quantity.amount(&format!("{field}.{name}"))? > 0.0).then(|| json!({resource: quantity.text()})))
    };
    let requests = amount("cpuRequest", "cpu", resources.cpu_request.as_ref())?;
    let limits = amount("memoryLimit", "memory", resources.memory_limit.as_ref())?;
    Ok((requests.is_some() || limits.is_some()).then(|| json!({"requests": requests, "limits": limits})))
}

fn given(text: Option<&str>) -> Option<&str> {
    text.filter(|text| !text.is_empty())
}
