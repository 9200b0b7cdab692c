//! The resource that takes over a Helm release.

use parrel_sdk::{Value, json};

/// An add-on that adopts the release `name`, still without its source and values. With an `account` it is a tenant's.
pub fn adopting_addon(name: &str, namespace: &str, account: Option<&str>) -> Value {
    let (kind, metadata, spec) = match account {
        Some(account) => (
            "Addon",
            json!({"name": name, "namespace": namespace}),
            json!({"adopt": true, "serviceAccountName": account}),
        ),
        // The resource's name must be the only one in the cluster, so it may have to change. The release's must not.
        None => (
            "ClusterAddon",
            json!({"name": name}),
            json!({"adopt": true, "namespace": namespace, "releaseName": name}),
        ),
    };
    json!({"apiVersion": "parrel.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec})
}
