//! Which charts a spec installs, where, and with what values.

use parrel_sdk::{
    Problem, Untyped,
    charts::{Release, Values},
    check_namespace,
    manifest::field_mut,
};
use serde_json::{Value, json};

use super::spec::{Gateway, NodeAgent, Spec};

const PROFILES: [&str; 5] = ["ambient", "demo", "preview", "remote", "stable"];
const PLATFORMS: [&str; 6] = ["gke", "k3d", "k3s", "microk8s", "minikube", "openshift"];
/// The schema of the gateway's chart refuses the other charts' values.
const FOR_GATEWAYS: [&str; 4] = ["compatibilityVersion", "global", "platform", "profile"];
/// Parrel sets these, since they say which control plane serves.
const RESERVED: [&str; 3] = ["revision", "revisionTags", "defaultRevision"];

pub struct Component {
    pub chart: &'static str,
    pub release: String,
    pub namespace: String,
    pub values: Value,
}

/// The charts' own `profile` and `platform`, for a name that `istioctl` takes or a platform's.
fn profile_and_platform(name: &str) -> Option<(Option<&str>, Option<&str>)> {
    match name.split_once('-') {
        Some((platform, profile)) if PLATFORMS.contains(&platform) && PROFILES.contains(&profile) => {
            Some((Some(profile), Some(platform)))
        }
        _ if PROFILES.contains(&name) => Some((Some(name), None)),
        _ if PLATFORMS.contains(&name) => Some((None, Some(name))),
        _ => ["", "default", "minimal"].contains(&name).then_some((None, None)),
    }
}

pub fn check(spec: &Spec) -> Result<(), Problem> {
    if profile_and_platform(spec.profile.as_deref().unwrap_or_default()).is_none() {
        let (profiles, platforms) = (PROFILES.join(", "), PLATFORMS.join(", "));
        let cause =
            format!("must be default, one of {profiles}, one of {platforms}, or such as openshift-ambient");
        return Err(Problem::invalid("spec.profile", cause));
    }
    if spec.restart_batch_size == Some(0) {
        return Err(Problem::invalid("spec.restartBatchSize", "must be at least 1"));
    }
    for (field, values) in own_values(spec) {
        if let Some(key) = RESERVED.iter().find(|key| !values[key].is_null()) {
            return Err(Problem::invalid(
                &format!("{field}.{key}"),
                "Parrel names the revisions; see spec.updateStrategy",
            ));
        }
    }
    for (name, agent) in [("cni", &spec.cni), ("ztunnel", &spec.ztunnel)] {
        check_namespace(&format!("spec.{name}.namespace"), &agent_namespace(spec, agent.as_ref()))?;
    }
    let gateways = gateways(spec);
    for (index, gateway) in gateways.iter().enumerate() {
        let field = format!("spec.gateways[{index}]");
        check_namespace(&format!("{field}.namespace"), &gateway.namespace)?;
        Release::new(&gateway.release, "")
            .check_name()
            .map_err(|it| Problem::invalid(&format!("{field}.name"), it))?;
        if gateways[..index]
            .iter()
            .any(|other| (&other.release, &other.namespace) == (&gateway.release, &gateway.namespace))
        {
            return Err(Problem::invalid(&field, "an earlier gateway has the same name and namespace"));
        }
    }
    Ok(())
}

/// What the spec gives for every chart but the gateways', with its field.
fn own_values(spec: &Spec) -> [(&'static str, Value); 5] {
    [
        ("spec.values", spec.values.as_ref()),
        ("spec.base.values", spec.base.as_ref().and_then(|it| it.values.as_ref())),
        ("spec.istiod.values", spec.istiod.as_ref().and_then(|it| it.values.as_ref())),
        ("spec.cni.values", spec.cni.as_ref().and_then(|it| it.values.as_ref())),
        ("spec.ztunnel.values", spec.ztunnel.as_ref().and_then(|it| it.values.as_ref())),
    ]
    .map(|(field, values)| (field, json!(values)))
}

/// The field that gives every version the same image.
pub fn pinned_tag(spec: &Spec) -> Option<String> {
    own_values(spec).into_iter().find_map(|(field, values)| {
        let pointer =
            ["/global/tag", "/pilot/tag", "/tag"].into_iter().find(|it| values.pointer(it).is_some())?;
        Some(format!("{field}{}", pointer.replace('/', ".")))
    })
}

/// What decides the injected proxy's image, besides the version.
pub fn proxy_image(spec: &Spec) -> String {
    let values = istiod(spec).values;
    let parts = ["/global/hub", "/global/proxy/image", "/global/tag", "/global/variant", "/profile"];
    let parts = parts.iter().filter_map(|pointer| values.pointer(pointer).filter(|it| !it.is_null()));
    parts.map(|part| part.as_str().map_or_else(|| part.to_string(), Into::into)).collect::<Vec<_>>().join(" ")
}

fn merge(base: &mut Value, over: Option<&Untyped>) {
    let mut values = Values::from_json(base.take());
    values.merge(Values::from_json(json!(over)));
    *base = values.into_json();
}

fn common(spec: &Spec) -> Value {
    let (profile, platform) =
        profile_and_platform(spec.profile.as_deref().unwrap_or_default()).unwrap_or_default();
    let mut values = json!({});
    for (path, value) in [(&["profile"][..], profile), (&["global", "platform"], platform)] {
        if let Some(value) = value {
            *field_mut(&mut values, path) = value.into();
        }
    }
    if spec.namespace() != "istio-system" {
        values["istioNamespace"] = spec.namespace().into();
        *field_mut(&mut values, &["global", "istioNamespace"]) = spec.namespace().into();
    }
    merge(&mut values, spec.values.as_ref());
    values
}

fn has(spec: &Spec, setting: &str, value: &str) -> bool {
    let values = common(spec);
    values[setting] == value || values["global"][setting] == value
}

fn component(spec: &Spec, chart: &'static str, release: &str, own: Option<&Untyped>) -> Component {
    let mut values = common(spec);
    merge(&mut values, own);
    Component { chart, release: release.into(), namespace: spec.namespace().into(), values }
}

pub fn base(spec: &Spec) -> Component {
    component(spec, "base", "istio-base", spec.base.as_ref().and_then(|it| it.values.as_ref()))
}

pub fn istiod(spec: &Spec) -> Component {
    let mut istiod =
        component(spec, "istiod", "istiod", spec.istiod.as_ref().and_then(|it| it.values.as_ref()));
    let is_set =
        [&istiod.values["cni"], &istiod.values["pilot"]["cni"]].iter().any(|it| !it["enabled"].is_null());
    if spec.cni.as_ref().is_some_and(|cni| cni.enabled != Some(false)) && !is_set {
        *field_mut(&mut istiod.values, &["pilot", "cni", "enabled"]) = true.into();
    }
    istiod
}

fn agent_namespace(spec: &Spec, agent: Option<&NodeAgent>) -> String {
    let default = if has(spec, "platform", "openshift") { "kube-system" } else { spec.namespace() };
    agent.and_then(|it| it.namespace.as_deref()).filter(|name| !name.is_empty()).unwrap_or(default).into()
}

/// The CNI agent, then ztunnel, where they are wanted.
pub fn node_agents(spec: &Spec) -> [Option<Component>; 2] {
    let is_ambient = has(spec, "profile", "ambient");
    let agent = |chart, release, agent: Option<&NodeAgent>, is_needed: bool| {
        agent.map_or(is_needed, |agent| agent.enabled != Some(false)).then(|| Component {
            namespace: agent_namespace(spec, agent),
            ..component(spec, chart, release, agent.and_then(|it| it.values.as_ref()))
        })
    };
    let ztunnel = agent("ztunnel", "ztunnel", spec.ztunnel.as_ref(), is_ambient);
    let needs_cni = is_ambient || ztunnel.is_some() || has(spec, "platform", "openshift");
    [agent("cni", "istio-cni", spec.cni.as_ref(), needs_cni), ztunnel]
}

pub fn gateways(spec: &Spec) -> Vec<Component> {
    let gateway = |gateway: &Gateway| {
        let mut values = common(spec);
        values
            .as_object_mut()
            .into_iter()
            .for_each(|values| values.retain(|key, _| FOR_GATEWAYS.contains(&key.as_str())));
        merge(&mut values, gateway.values.as_ref());
        let namespace =
            gateway.namespace.as_deref().filter(|name| !name.is_empty()).unwrap_or(spec.namespace());
        Component { chart: "gateway", release: gateway.name.clone(), namespace: namespace.into(), values }
    };
    spec.gateways().iter().map(gateway).collect()
}
