//! What is done to a package's objects: images, labels and patches, and then the check of the Corefile.

use parrel_sdk::{
    Overlay, Problem, Untyped,
    manifest::{Object, items, items_mut},
};
use serde_json::{Value, json};

use super::{
    NAMESPACE,
    cluster::{config_map_of, server},
    corefile::{self, Probe, Release},
};

pub const RESOURCE_LABEL: &str = "addons.x-k8s.io/coredns";

pub struct Images {
    pub registry: Option<String>,
    pub pull_secret: Option<String>,
}

impl Images {
    pub fn apply(&self, object: &mut Object) {
        let pod = object.body_mut().pointer_mut("/spec/template/spec").filter(|it| it.is_object());
        let Some(pod) = pod else { return };
        if let Some(secret) = &self.pull_secret {
            pod["imagePullSecrets"] = json!([{"name": secret}]);
        }
        let Some(registry) = &self.registry else { return };
        for list in ["/containers", "/initContainers"] {
            for image in items_mut(pod, list).iter_mut().filter_map(|container| container.get_mut("image")) {
                let name = image.as_str().and_then(|it| it.splitn(3, '/').last()).unwrap_or_default();
                *image = format!("{}/{name}", registry.trim_end_matches('/')).into();
            }
        }
    }
}

/// A label's value is shorter than a name may be.
pub fn label_of(resource: &str) -> &str {
    resource[..resource.floor_char_boundary(63)].trim_end_matches(['-', '.'])
}

pub fn patch(objects: Vec<Object>, patches: &[Untyped]) -> Result<Vec<Object>, Problem> {
    let (mut overlay, mut objects) =
        (Overlay::new(NAMESPACE), objects.into_iter().map(Some).collect::<Vec<_>>());
    let mut apply = || {
        for (index, patch) in patches.iter().enumerate() {
            overlay
                .add_patch(&format!("spec.patches[{index}]"), json!({"patch": json!(patch).to_string()}))?;
        }
        overlay.apply(&mut objects)
    };
    apply().map_err(|error| Problem::new("InvalidSpec", error.to_string()))?;
    Ok(objects.into_iter().flatten().collect())
}

/// Checks the Corefile that would be mounted, against the probes that would be made. Returns a warning.
pub fn check(objects: &[Object], release: Option<Release>) -> Result<Option<&'static str>, String> {
    let mounted = objects.iter().find_map(|deployment| {
        let name = config_map_of(deployment)?;
        let config_map = objects.iter().find(|it| it.is("", "ConfigMap") && it.name() == name)?;
        Some((server(deployment)?, config_map.body()["data"]["Corefile"].as_str().unwrap_or_default()))
    });
    let Some((container, text)) = mounted else { return Ok(None) };
    let probes = ["liveness", "readiness", "startup"].into_iter().filter_map(|name| {
        let request = &container[format!("{name}Probe")]["httpGet"];
        let named = |port: &&Value| port["name"] == request["port"];
        let port = request["port"]
            .as_u64()
            .or_else(|| items(&container["ports"]).iter().find(named)?["containerPort"].as_u64());
        Some(Probe { name, path: request["path"].as_str()?, port: port? })
    });
    corefile::check(text, release, &probes.collect::<Vec<_>>())
}
