//! The operator's Namespace. It holds the records, so it must outlive the installer that makes it.

use parrel_manifest::Object;
use serde_json::json;

use crate::{Error, Installation};

/// It has no security label, since it may be a namespace that others use too.
pub(crate) fn namespace_object(installation: &Installation) -> Result<Object, Error> {
    let annotations = json!({
        "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
        "kustomize.toolkit.fluxcd.io/prune": "disabled",
    });
    let metadata = json!({"name": installation.namespace, "annotations": annotations});
    Object::new(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})).map_err(Error::of)
}

/// A policy that refuses to delete the Namespace. `kubectl delete -f` knows no keep marker, but it goes through
/// a file in order, so it is refused the Namespace and then deletes this policy with all the rest.
pub(crate) fn namespace_guard(installation: &Installation) -> Result<[Object; 2], Error> {
    let (product, name) = (&installation.product.name, format!("{}-records", installation.values.name));
    let labels =
        json!({"app.kubernetes.io/name": product, "app.kubernetes.io/instance": installation.values.name});
    let object = |kind: &str, spec| {
        let metadata = json!({"name": name, "labels": labels});
        let api_version = "admissionregistration.k8s.io/v1";
        Object::new(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}))
            .map_err(Error::of)
    };
    let rule = json!({
        "apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"],
        "resources": ["namespaces"], "resourceNames": [installation.namespace],
    });
    let message = format!(
        "this namespace holds the records of {product}, so it stays; it can be deleted once {product} is uninstalled"
    );
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "false", "reason": "Forbidden", "message": message}],
    });
    Ok([
        object("ValidatingAdmissionPolicy", policy)?,
        object(
            "ValidatingAdmissionPolicyBinding",
            json!({"policyName": name, "validationActions": ["Deny"]}),
        )?,
    ])
}
