//! A large real release as a plain add-on.

use parrel_sandbox::Options;
use serde_json::json;

use crate::harness::{Test, shared, uid};

#[tokio::test]
async fn knative_serving_installs_upgrades_and_uninstalls_as_a_cluster_addon() {
    let Some(releases) = shared("upstream/knative") else { return };
    let test = Test::alone(Options::default().without_admission_webhooks()).await;
    let mut test = test.with_flags(&["--packages", releases.to_str().unwrap()]).started().await;
    let addon = |version: &str| {
        let spec = json!({"source": {"path": format!("knative-serving/{version}")}});
        json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "ClusterAddon", "metadata": {"name": "serving"}, "spec": spec})
    };
    let serving = test.submit(addon("1.22.1")).await;
    let installed = test.ready(&serving).await;
    assert_eq!((&installed["status"]["objects"], installed["status"].get("warnings")), (&json!(63), None));
    let (controller, jobs) =
        (test.at_in("knative-serving", "Deployment", "controller"), test.at_in("knative-serving", "Job", ""));
    let (before, old_jobs) = (test.get(&controller).await, test.list(&jobs.collection).await);
    test.assert_quiet().await;

    test.submit(addon("1.23.0")).await;
    test.ready(&serving).await;
    let (after, new_jobs) = (test.get(&controller).await, test.list(&jobs.collection).await);
    assert_eq!(
        (uid(&after), &after["metadata"]["labels"]["app.kubernetes.io/version"]),
        (uid(&before), &json!("1.23.0"))
    );
    assert_eq!((old_jobs.len(), new_jobs.len()), (2, 2));
    assert!(
        new_jobs
            .iter()
            .all(|job| job["status"]["succeeded"] == 1 && old_jobs.iter().all(|old| uid(old) != uid(job)))
    );
    test.assert_quiet().await;

    let mark = test.mark().await;
    test.uninstall(&serving).await;
    let deletes = test.object_writes_since(mark).await;
    let first = |plural: &str| deletes.iter().position(|delete| delete.contains(plural)).unwrap();
    assert!(
        ["mutatingwebhook", " certificates/", "deployments", "rolebindings", "serviceaccounts"]
            .map(first)
            .is_sorted(),
        "{deletes:?}"
    );
    // A delete is sent again if a controller has just written the object.
    assert_eq!(deletes.iter().collect::<std::collections::HashSet<_>>().len(), 63 - 12 - 1);
    let ours = async |collection: &str| {
        test.list(&format!("{collection}?labelSelector=parrel.dev/owner")).await.len()
    };
    assert_eq!(ours(&test.at("CustomResourceDefinition", "").collection).await, 12);
    assert_eq!(test.get(&test.at("Namespace", "knative-serving")).await["status"]["phase"], "Active");
    for kind in [
        "Deployment",
        "Service",
        "ConfigMap",
        "Secret",
        "Job",
        "ClusterRole",
        "ValidatingWebhookConfiguration",
    ] {
        assert_eq!(ours(&test.at_in("knative-serving", kind, "").collection).await, 0, "{kind}");
    }
}
