//! The kustomize layout: a directory for each part, and `default` for the whole.

use parrel_manifest::Object;
use serde_json::json;

use crate::{Error, Files, Installation, installation::Part};

const MONITORING: &str = "prometheus";

/// Monitoring is always written, and is a part of `default` only if it was asked for.
pub fn layout(installation: &Installation) -> Result<Files, Error> {
    let (mut whole, mut files, mut bases) = (installation.clone(), Files::default(), Vec::new());
    whole.values.monitoring = true;
    for Part { name, objects } in whole.parts()?.into_iter().filter(|part| !part.objects.is_empty()) {
        // The CRDs have a directory with no kustomization in it, as kubebuilder's have, for `kubectl apply -f`.
        let groups: Vec<(String, &[Object])> = if name == "crd" {
            objects.chunks(1).map(|crd| (format!("bases/{}", crd_file(crd[0].name())), crd)).collect()
        } else {
            vec![(format!("{name}.yaml"), &objects)]
        };
        for (file, objects) in &groups {
            files.add_yaml(format!("{name}/{file}"), objects.iter().map(Object::body));
        }
        add_kustomization(&mut files, name, groups.into_iter().map(|(file, _)| file).collect());
        bases.extend((name != MONITORING || installation.values.monitoring).then(|| format!("../{name}")));
    }
    let (namespace, guard) =
        (crate::namespace::namespace_object(installation)?, crate::namespace::namespace_guard(installation)?);
    files.add_yaml("default/namespace.yaml", [&namespace].into_iter().chain(&guard).map(Object::body));
    bases.insert(0, "namespace.yaml".into());
    add_kustomization(&mut files, "default", bases);
    Ok(files)
}

/// `GROUP_PLURAL.yaml`, as kubebuilder names it.
pub fn crd_file(name: &str) -> String {
    let (plural, group) = name.split_once('.').unwrap_or_default();
    format!("{group}_{plural}.yaml")
}

fn add_kustomization(files: &mut Files, directory: &str, resources: Vec<String>) {
    let mut kustomization = json!({"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"});
    kustomization["resources"] = resources.into();
    files.add_yaml(format!("{directory}/kustomization.yaml"), [&kustomization]);
}
