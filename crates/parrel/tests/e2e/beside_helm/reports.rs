//! What users of Helm, Flux and Argo CD have reported about upgrades, hooks and drift. Each test names its report.

use parrel_sandbox::Fate;
use serde_json::{Value, json};

use super::{Side, Version, both, both_client_side, workload};
use crate::{
    fixtures::{config_map, deployment, hook, job, job_hook, service},
    harness::{container, message, uid},
};

const ACCOUNT: &str = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: app}}\n---\n";

/// <https://github.com/helm/helm/issues/12123>
#[tokio::test]
async fn a_dropped_account_does_not_come_back_through_its_deprecated_field() {
    let side = Side::parrel().await;
    side.deploy(workload("Deployment", "web", "web:1", "serviceAccountName: app,", "") + ACCOUNT).await;
    side.deploy(deployment("web", "web:1", "")).await;
    assert_eq!(side.field("Deployment", "web", "/spec/template/spec/serviceAccountName").await, Value::Null);
}

/// <https://github.com/helm/charts/issues/16174>
#[tokio::test]
async fn an_upgrade_that_drops_a_dead_webhook_is_not_stopped_by_it() {
    let side = Side::parrel().await;
    side.deploy(crate::webhooks::release("1")).await;
    side.until_guarded().await;
    side.deploy(config_map("settings", "2")).await;
    assert_eq!(side.field("ConfigMap", "settings", "/data/key").await, "2");
}

/// <https://github.com/sysdiglabs/charts/pull/1217>
#[tokio::test]
async fn a_later_hook_fills_in_an_object_that_the_chart_also_declares() {
    let version = |image: &str| {
        let filled = hook(&config_map("mode", "strict"), "post-install,post-upgrade", 0, "");
        config_map("mode", "lax") + &filled + &deployment("web", image, "")
    };
    both_client_side(async |side| {
        for image in ["web:1", "web:2"] {
            side.deploy(version(image)).await;
            side.settle().await;
            assert_eq!(side.field("ConfigMap", "mode", "/data/key").await, "strict");
        }
    })
    .await;
}

/// <https://github.com/airbytehq/airbyte/issues/18731>
#[tokio::test]
async fn an_account_that_is_a_hook_keeps_its_tokens_through_an_upgrade() {
    let (side, mut uids) = (Side::parrel().await, Vec::new());
    for value in ["1", "2"] {
        side.deploy(hook(ACCOUNT, "pre-install,pre-upgrade", 0, "") + &config_map("a", value)).await;
        uids.push(side.field("ServiceAccount", "app", "/metadata/uid").await);
    }
    assert_eq!(uids[0], uids[1]);
}

/// <https://github.com/helm/helm/issues/11608>
#[tokio::test]
async fn an_object_that_becomes_a_hook_is_not_pruned() {
    let side = Side::parrel().await;
    side.deploy(config_map("settings", "1")).await;
    let early = hook(&config_map("settings", "2"), "pre-upgrade", 0, "") + &config_map("rest", "1");
    side.set_fate("migrate", Fate::Fail);
    side.stalled(&side.offer(early.clone() + &job_hook("migrate", "pre-upgrade", 1, "")).await, "RolledBack")
        .await;
    assert_eq!(side.field("ConfigMap", "settings", "/data/key").await, "1");
    side.deploy(early).await;
    assert_eq!(side.field("ConfigMap", "settings", "/data/key").await, "2");
}

/// <https://github.com/sentry-kubernetes/charts/issues/217>
#[tokio::test]
async fn a_hook_that_becomes_an_ordinary_object_runs_on() {
    let side = Side::parrel().await;
    side.deploy(config_map("a", "1") + &hook(&deployment("relay", "relay:1", ""), "post-install", 0, ""))
        .await;
    let (relay, next) =
        (side.at("Deployment", "relay"), config_map("a", "1") + &deployment("relay", "relay:2", ""));
    let before = side.get(&relay).await;
    side.set_fate("broken", Fate::ImagePullBackOff);
    let failing = next.clone() + &deployment("web", "broken", "");
    side.stalled(&side.offer(Version::with(failing, json!({"timeout": "2s"}))).await, "RolledBack").await;
    side.deploy(next).await;
    let after = side.get(&relay).await;
    assert_eq!(
        (uid(&after), &after["metadata"]["annotations"]["helm.sh/hook"]),
        (uid(&before), &Value::Null)
    );
}

/// <https://github.com/helm/helm/issues/12157>
#[tokio::test]
async fn a_renamed_ingress_is_not_stopped_as_a_duplicate_of_itself() {
    let side = Side::parrel().await;
    side.guard(&["ingresses"], |cluster, object| {
        Box::pin(async move {
            let other = cluster
                .names("Ingress")
                .await
                .into_iter()
                .find(|name| object["metadata"]["name"] != **name)?;
            Some(format!("the host is already defined in ingress ns/{other}"))
        })
    })
    .await;
    for name in ["old", "new"] {
        let spec = "{rules: [{host: a.example.com}]}";
        side.deploy(format!(
            "{{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {{name: {name}}}, spec: {spec}}}"
        ))
        .await;
        assert_eq!(side.names("Ingress").await, [name]);
    }
}

/// <https://github.com/oracle/weblogic-kubernetes-operator/pull/2208>
#[tokio::test]
async fn a_renamed_service_keeps_its_node_port() {
    let side = Side::parrel().await;
    // Kubernetes assigns the lowest ports last.
    for name in ["old", "new"] {
        side.deploy(service(name, "type: NodePort,").replace("port: 80", "port: 80, nodePort: 30019")).await;
        assert_eq!(side.names("Service").await, [name]);
    }
}

/// <https://github.com/apache/camel-k/issues/2212> and <https://github.com/kubernetes/kubernetes/issues/91670>
#[tokio::test]
async fn a_port_and_a_hosts_address_may_be_repeated() {
    let aliases = "hostAliases: [{ip: 127.0.0.9, hostnames: [a]}, {ip: 127.0.0.9, hostnames: [b]}],";
    both_client_side(async |side| {
        side.deploy(workload(
            "Deployment",
            "web",
            "web:1",
            aliases,
            "ports: [{containerPort: 80}, {containerPort: 80}],",
        ))
        .await;
        let aliases = side.field("Deployment", "web", "/spec/template/spec/hostAliases").await;
        let names: Vec<_> =
            aliases.as_array().unwrap().iter().flat_map(|it| it["hostnames"].as_array().unwrap()).collect();
        assert_eq!(names, ["a", "b"]);
    })
    .await;
}

/// <https://github.com/argoproj/argo-cd/issues/19126>
#[tokio::test]
async fn a_job_that_is_declared_suspended_may_be_started() {
    both(async |side| {
        side.set_fate("restore", Fate::Hold);
        side.deploy(job("restore", "restore", "suspend: true,")).await;
        side.edit(&side.at("Job", "restore"), json!({"spec": {"suspend": false}})).await;
        side.settle().await;
        side.set_fate("restore", Fate::Run);
        side.until(&side.at("Job", "restore"), |job| job["status"]["succeeded"] == 1).await;
    })
    .await;
}

/// <https://github.com/argoproj/argo-cd/issues/10600>
#[tokio::test]
async fn a_suspended_hook_has_not_succeeded() {
    let side = Side::parrel().await;
    let addon = side
        .offer(config_map("a", "1") + &hook(&job("gate", "gate", "suspend: true,"), "pre-install", 0, ""))
        .await;
    side.until(&addon, |live| message(live).contains("hook has not finished")).await;
    assert_eq!(side.names("ConfigMap").await, [""; 0]);
    side.patch_as("kueue", &side.at("Job", "gate"), json!({"spec": {"suspend": false}})).await;
    side.ready(&addon).await;
}

/// <https://github.com/rancher/rancher/issues/32963>
#[tokio::test]
async fn variables_that_were_sorted_are_put_back_in_order() {
    let side = Side::parrel().await;
    side.deploy(workload(
        "Deployment",
        "web",
        "web:1",
        "",
        "env: [{name: Z, value: x}, {name: A, value: $(Z)}],",
    ))
    .await;
    let (web, env) = (side.at("Deployment", "web"), "/spec/template/spec/containers/0/env");
    side.patch_as(
        "rancher",
        &web,
        json!([{"op": "move", "from": format!("{env}/1"), "path": format!("{env}/0")}]),
    )
    .await;
    side.until(&web, |live| container(live)["env"][0]["name"] == "Z").await;
}

/// <https://github.com/airbytehq/airbyte/issues/35500>
#[tokio::test]
async fn a_bare_pod_that_has_finished_lets_the_release_be_upgraded() {
    let pod = |label: &str| {
        format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: setup, labels: {{chart: {label}}}}}, spec: {{restartPolicy: Never,
              tolerations: [{{key: x, operator: Exists}}], containers: [{{name: app, image: setup}}]}}}}"
        )
    };
    both_client_side(async |side| {
        side.until(&side.at("ServiceAccount", "default"), |_| true).await;
        side.deploy(pod("first")).await;
        let before = side.until(&side.at("Pod", "setup"), |pod| pod["status"]["phase"] == "Succeeded").await;
        side.deploy(pod("second")).await;
        let after = side.get(&side.at("Pod", "setup")).await;
        assert_eq!((uid(&after), &after["metadata"]["labels"]["chart"]), (uid(&before), &json!("second")));
    })
    .await;
}
