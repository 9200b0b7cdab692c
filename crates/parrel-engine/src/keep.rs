//! Which objects stay on prune and uninstall because of what they are, or of how they are marked.

use parrel_manifest::ObjectId;
use serde_json::Value;

use crate::names;

const HELM: &str = "helm.sh/resource-policy";
const FLUX: &str = "kustomize.toolkit.fluxcd.io/prune";
const ARGO_CD: &str = "argocd.argoproj.io/sync-options";

/// Whether deleting the object could destroy what Parrel never made.
pub fn holds_data(id: &ObjectId, body: &Value) -> bool {
    is_marked_kept(body)
        || id.is("apiextensions.k8s.io", "CustomResourceDefinition")
        || (id.group.is_empty()
            && ["Namespace", "PersistentVolume", "PersistentVolumeClaim"].contains(&id.kind.as_str()))
}

/// Whether a manifest or a live object has the keep marker of Parrel, Helm, Flux or Argo CD.
pub fn is_marked_kept(object: &Value) -> bool {
    let marks = ["annotations", "labels"].iter().filter_map(|map| object["metadata"][map].as_object());
    marks.flatten().any(|(key, value)| is_keep_marker(key, value))
}

/// Whether a live object outlives a prune, because it is marked or would take a claim with it. A `StatefulSet` is
/// made to let go of its claims instead, since nobody wants its Pods to run on.
pub fn is_spared(id: &ObjectId, live: &Value, owns_claim: bool) -> bool {
    is_marked_kept(live) || (owns_claim && !id.is("apps", "StatefulSet"))
}

/// Whether deleting `container` would delete the objects of this type in this namespace.
pub fn holds(container: &ObjectId, group: &str, plural: &str, namespace: Option<&str>) -> bool {
    match (container.group.as_str(), container.kind.as_str()) {
        ("", "Namespace") => namespace == Some(&container.name),
        (_, "CustomResourceDefinition") => container.name.split_once('.') == Some((plural, group)),
        _ => false,
    }
}

/// Whether a label or an annotation of this name can be a keep marker.
pub fn is_keep_key(key: &str) -> bool {
    [names::KEEP, HELM, FLUX, ARGO_CD].contains(&key)
}

fn is_keep_marker(key: &str, value: &Value) -> bool {
    let is = |text: &str, word: &str| text.trim().eq_ignore_ascii_case(word);
    let text = value.as_str().unwrap_or_default();
    match key {
        names::KEEP => is(text, "true"),
        HELM => is(text, "keep"),
        FLUX => is(text, "disabled"),
        // With `confirm`, Argo CD asks a person first, and Parrel has nobody to ask.
        ARGO_CD => text.split(',').any(|option| {
            ["Prune=false", "Delete=false", "Prune=confirm", "Delete=confirm"]
                .iter()
                .any(|word| is(option, word))
        }),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_tools_marker_counts_and_its_opposite_does_not() {
        let cases = [
            ("annotations", "parrel.dev/keep", "true", true),
            ("annotations", "parrel.dev/keep", "false", false),
            ("annotations", "helm.sh/resource-policy", " Keep", true),
            ("annotations", "helm.sh/resource-policy", "delete", false),
            ("annotations", "kustomize.toolkit.fluxcd.io/prune", "disabled", true),
            ("labels", "kustomize.toolkit.fluxcd.io/prune", "Disabled", true),
            ("labels", "kustomize.toolkit.fluxcd.io/prune", "enabled", false),
            ("annotations", "argocd.argoproj.io/sync-options", "Prune=false", true),
            ("annotations", "argocd.argoproj.io/sync-options", "Replace=true, Delete=false", true),
            ("annotations", "argocd.argoproj.io/sync-options", "PruneLast=false,Validate=false", false),
        ];
        for (map, key, value, is_kept) in cases {
            assert_eq!(is_marked_kept(&json!({"metadata": {map: {key: value}}})), is_kept, "{key}: {value}");
        }
    }
}
