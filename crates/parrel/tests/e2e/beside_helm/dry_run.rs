//! A refusal in the dry run is final only if nothing earlier in the same revision could cure it.

use parrel_sandbox::Fate;
use serde_json::json;

use super::{Side, Version, both};
use crate::{
    fixtures::{CLAIM, config_map, deployment, job_hook, service, widget, widget_crd},
    harness::{assert_has, eventually, uid},
};

fn reselected(manifest: &str) -> String {
    manifest.replace("{app: web}", "{app: web, tier: front}")
}

fn stateful_set(size: &str) -> String {
    let claim = format!(
        "{{metadata: {{name: data}}, spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: {size}}}}}}}}}"
    );
    deployment("db", "db:1", &format!("volumeClaimTemplates: [{claim}],"))
        .replace("Deployment", "StatefulSet")
}

#[tokio::test]
async fn a_hook_deletes_the_workloads_whose_fixed_fields_change() {
    both(async |side| {
        side.deploy(deployment("web", "web:1", "") + &stateful_set("1Gi")).await;
        let (web, db) = (side.at("Deployment", "web"), side.at("StatefulSet", "db"));
        side.set_fate("clear", Fate::Hold);
        let next = [
            reselected(&deployment("web", "web:1", "")),
            stateful_set("2Gi"),
            job_hook("clear", "pre-upgrade", 0, ""),
        ];
        let hook = side.as_hook("clear", async || {
            side.delete(&web).await;
            side.delete_with(&db, "Orphan").await;
            side.until_gone(&db).await;
        });
        tokio::join!(side.deploy(next.concat()), hook);
        assert_eq!(side.field("Deployment", "web", "/spec/selector/matchLabels/tier").await, "front");
        let size = "/spec/volumeClaimTemplates/0/spec/resources/requests/storage";
        assert_eq!(side.field("StatefulSet", "db", size).await, "2Gi");
    })
    .await;
}

#[tokio::test]
async fn a_hook_is_no_excuse_for_bad_input_and_one_that_cures_nothing_changes_no_object() {
    let side = Side::parrel().await;
    side.deploy(config_map("a", "1") + &deployment("web", "web:1", "")).await;
    let rest = config_map("a", "2") + &job_hook("migrate", "pre-upgrade", 0, "");
    let (mark, web) = (side.mark().await, side.at("Deployment", "web"));
    let negative = deployment("web", "web:1", "replicas: -1,");
    for bad in [
        reselected(&negative),
        negative,
        deployment("Web", "web:1", ""),
        deployment("web", "web:1", "replicsa: 1,"),
    ] {
        side.stalled(&side.offer(rest.clone() + &bad).await, "InvalidManifest").await;
    }
    assert_eq!(side.object_writes_since(mark).await, [""; 0]);

    let addon = side.offer(rest + &reselected(&deployment("web", "web:1", ""))).await;
    assert_has(&side.stalled(&addon, "RolledBack").await, &["spec.selector", "immutable"]);
    assert_eq!(side.object_writes_since(mark).await, ["patch jobs/migrate", "delete jobs/migrate"]);

    let before = side.get(&web).await;
    side.delete(&web).await;
    side.ready(&addon).await;
    assert_ne!(uid(&side.get(&web).await), uid(&before));
    assert_eq!(side.field("ConfigMap", "a", "/data/key").await, "2");
}

#[tokio::test]
async fn a_range_and_a_quota_are_raised_with_what_needs_them() {
    let limits = |size: &str, services: u8| {
        format!(
            "{{apiVersion: v1, kind: LimitRange, metadata: {{name: l}},
              spec: {{limits: [{{type: PersistentVolumeClaim, max: {{storage: {size}}}}}]}}}}\n---
{{apiVersion: v1, kind: ResourceQuota, metadata: {{name: q}}, spec: {{hard: {{services: {services}}}}}}}\n---\n"
        )
    };
    both(async |side| {
        side.deploy(limits("1Gi", 0)).await;
        let claim = CLAIM.replace("1Gi", "5Gi");
        side.until(&side.at("ResourceQuota", "q"), |quota| quota["status"]["used"].is_object()).await;
        side.until_refused(&claim).await;
        side.until_refused(&service("web", "")).await;
        side.deploy_racing(limits("5Gi", 1) + &claim + &service("web", "")).await;
        assert_eq!(
            [side.names("Service").await, side.names("PersistentVolumeClaim").await],
            [["web"], ["data"]]
        );
    })
    .await;
}

#[tokio::test]
async fn a_pod_gets_its_limits_from_a_range_of_the_same_revision() {
    let range = |cpu: u8| {
        format!(
            "{{apiVersion: v1, kind: LimitRange, metadata: {{name: l}},
              spec: {{limits: [{{type: Container, default: {{cpu: {cpu}}}}}]}}}}\n---\n"
        )
    };
    both(async |side| {
        side.until(&side.at("ServiceAccount", "default"), |_| true).await;
        side.deploy(range(1)).await;
        let pod = "{apiVersion: v1, kind: Pod, metadata: {name: big},
          spec: {containers: [{name: app, image: big, resources: {requests: {cpu: 2}}}]}}";
        side.until_refused(pod).await;
        side.deploy_racing(range(2) + pod).await;
        assert_eq!(side.field("Pod", "big", "/spec/containers/0/resources/limits/cpu").await, "2");
    })
    .await;
}

#[tokio::test]
async fn another_owners_webhook_wants_a_secret_that_the_chart_brings() {
    let version = |secret: &str| {
        let naming = format!("{{name: web, annotations: {{secret: {secret}}}}}");
        (deployment("web", "web:1", "") + &service("web", "")).replace("{name: web}", &naming)
            + &format!("{{apiVersion: v1, kind: Secret, metadata: {{name: {secret}}}}}")
    };
    both(async |side| {
        side.guard(&["deployments", "services"], |cluster, object| {
            Box::pin(async move {
                let name = object["metadata"]["annotations"]["secret"].as_str()?;
                cluster.find(&cluster.at("Secret", name)).await.is_none().then(|| format!("no Secret {name}"))
            })
        })
        .await;
        side.deploy(version("first")).await;
        side.deploy(version("second")).await;
        assert_eq!(side.field("Deployment", "web", "/metadata/annotations/secret").await, "second");
    })
    .await;
}

#[tokio::test]
async fn a_denial_that_nothing_could_cure_writes_nothing_and_one_that_stays_goes_back() {
    let side = Side::parrel().await;
    side.guard(&["deployments"], |_, object| {
        Box::pin(async move { object.to_string().contains(":latest").then(|| "pin the image".into()) })
    })
    .await;
    side.deploy(config_map("a", "1") + &deployment("web", "web:1", "")).await;
    let (mark, latest) = (side.mark().await, deployment("web", "web:latest", ""));
    let addon = side.offer(config_map("a", "1") + &latest).await;
    assert_has(&side.stalled(&addon, "Refused").await, &["pin the image"]);
    assert_eq!(side.object_writes_since(mark).await, [""; 0]);

    side.offer(Version::with(config_map("a", "2") + &latest, json!({"timeout": "2s"}))).await;
    assert_has(&side.stalled(&addon, "RolledBack").await, &["pin the image"]);
    assert_eq!(side.field("ConfigMap", "a", "/data/key").await, "1");
}

/// <https://github.com/helm/helm/issues/8339>
#[tokio::test]
async fn a_hook_upgrades_the_crd_that_a_resource_needs() {
    both(async |side| {
        side.create(&widget_crd(&["v1"], "size: {type: integer}")).await;
        side.deploy_racing(widget("v1", "size: 1")).await;
        side.set_fate("crds", Fate::Hold);
        let next = widget("v1", "size: 1, colour: red");
        let hook = side.as_hook("crds", async || {
            let path = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/colour";
            side.patch_as(
                "kubectl",
                &side.widget_crd(),
                json!([{"op": "add", "path": path, "value": {"type": "string"}}]),
            )
            .await;
            eventually(async || {
                side.try_apply("probe", &side.object(&next), "&dryRun=All").await.map_err(|it| it.1)
            })
            .await;
        });
        tokio::join!(side.deploy(next.clone() + &job_hook("crds", "pre-upgrade", 0, "")), hook);
        assert_eq!(side.get(&side.widget("v1")).await["spec"]["colour"], "red");
    })
    .await;
}
