//! The simulated node under the real controllers.

use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, StatefulSet},
    batch::v1::Job,
    core::v1::{PersistentVolume, PersistentVolumeClaim, Pod, Service},
};
use kube::{
    Api,
    api::{DeleteParams, ListParams, Patch, PatchParams},
};
use parrel_sandbox::{FATE_ANNOTATION, Fate, PodMatch};
use serde_json::{Value, json};

use crate::fixtures::{create, eventually, namespace, shared, until, until_gone};

fn pod(name: &str, image: &str) -> Value {
    json!({
        "metadata": { "name": name, "labels": { "app": name } },
        "spec": { "containers": [{ "name": "main", "image": image }] },
    })
}

/// A Deployment, StatefulSet or DaemonSet.
pub fn workload(name: &str, image: &str) -> Value {
    json!({
        "metadata": { "name": name },
        "spec": { "selector": { "matchLabels": { "app": name } }, "template": pod(name, image) },
    })
}

fn job(name: &str, restart_policy: &str) -> Value {
    let mut template = pod(name, name);
    template["spec"]["restartPolicy"] = restart_policy.into();
    json!({ "metadata": { "name": name }, "spec": { "backoffLimit": 0, "template": template } })
}

fn has_condition(kind: &'static str) -> impl Fn(&Value) -> bool {
    move |object| {
        let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        conditions.any(|condition| condition["type"] == kind && condition["status"] == "True")
    }
}

fn container(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]
}

fn waits_for(reason: &'static str) -> impl Fn(&Value) -> bool {
    move |pod| container(pod)["state"]["waiting"]["reason"] == reason
}

async fn until_images(pods: &Api<Pod>, expected: &[&str]) {
    eventually(async || {
        let pods = pods.list(&ListParams::default()).await.unwrap().items;
        let images: Vec<_> =
            pods.iter().map(|pod| json!(pod)["spec"]["containers"][0]["image"].clone()).collect();
        if images == expected { Ok(()) } else { Err(format!("{images:?}")) }
    })
    .await;
}

#[tokio::test]
async fn a_rollout_waits_for_a_bad_image_and_deletion_removes_the_pods() {
    let sandbox = shared().await;
    let client = namespace(sandbox, "rollout").await;
    let pods = Api::<Pod>::default_namespaced(client.clone());
    let bad_image = PodMatch::any().namespace("rollout").image(":2");
    sandbox.node().set_fate(bad_image.clone(), Fate::ImagePullBackOff);
    let deployments = create::<Deployment>(&client, workload("web", "web:1")).await;
    until(&deployments, "web", |web| web["status"]["availableReplicas"] == 1).await;

    deployments.patch("web", &PatchParams::default(), &Patch::Merge(workload("web", "web:2"))).await.unwrap();
    let stuck = eventually(async || {
        let pods = pods.list(&ListParams::default()).await.unwrap().items;
        pods.iter().map(|pod| json!(pod)).find(waits_for("ImagePullBackOff")).ok_or(format!("{pods:?}"))
    })
    .await;
    assert_eq!(stuck["status"]["phase"], "Pending");
    assert_eq!(container(&stuck)["state"]["waiting"]["message"], "Back-off pulling image \"web:2\"");
    until(&deployments, "web", |web| {
        web["status"]["replicas"] == 2 && web["status"]["availableReplicas"] == 1
    })
    .await;

    sandbox.node().set_fate(bad_image, Fate::Run);
    until_images(&pods, &["web:2"]).await;
    deployments.delete("web", &DeleteParams::default()).await.unwrap();
    until_images(&pods, &[]).await;
}

#[tokio::test]
async fn rules_change_existing_pods_and_the_last_one_wins() {
    let sandbox = shared().await;
    let client = namespace(sandbox, "fates").await;
    let here = || PodMatch::any().namespace("fates");
    sandbox.node().set_fate(here(), Fate::Hold);
    sandbox.node().set_fate(here().label("app", "free"), Fate::Run);
    create::<Pod>(&client, pod("free", "app:1")).await;
    let pods = create::<Pod>(&client, pod("held", "app:1")).await;
    let free = until(&pods, "free", has_condition("Ready")).await;
    assert_eq!(until(&pods, "held", waits_for("ContainerCreating")).await["status"]["phase"], "Pending");

    sandbox.node().set_fate(here(), Fate::Run);
    until(&pods, "held", has_condition("Ready")).await;

    sandbox.node().set_fate(here().label("app", "held"), Fate::CrashLoopBackOff);
    let crashing = until(&pods, "held", waits_for("CrashLoopBackOff")).await;
    assert!(!has_condition("Ready")(&crashing));
    assert_eq!(crashing["status"]["phase"], "Running");
    assert_eq!(container(&crashing)["lastState"]["terminated"]["exitCode"], 1);

    sandbox.node().set_fate(here().label("app", "held"), Fate::Hold);
    let unready = until(&pods, "held", |pod| container(pod)["state"]["running"].is_object()).await;
    assert_eq!(
        (&container(&unready)["ready"], &container(&unready)["restartCount"]),
        (&json!(false), &json!(1))
    );
    assert_eq!(json!(pods.get("free").await.unwrap()), free, "a Pod that keeps its fate is not written");
}

#[tokio::test]
async fn an_image_rule_stops_only_the_containers_with_that_image() {
    let sandbox = shared().await;
    let client = namespace(sandbox, "containers").await;
    let rule = |image| PodMatch::any().namespace("containers").image(image);
    sandbox.node().set_fate(rule("setup"), Fate::ImagePullBackOff);
    sandbox.node().set_fate(rule("extra"), Fate::CrashLoopBackOff);
    let mut manifest = pod("app", "app:1");
    manifest["spec"]["containers"]
        .as_array_mut()
        .unwrap()
        .push(json!({ "name": "extra", "image": "extra:1" }));
    manifest["spec"]["initContainers"] = json!([{ "name": "setup", "image": "setup:1" }, { "name": "mesh", "image": "mesh:1", "restartPolicy": "Always" }]);
    let pods = create::<Pod>(&client, manifest).await;

    let status = &until(&pods, "app", waits_for("PodInitializing")).await["status"];
    assert_eq!(status["initContainerStatuses"][0]["state"]["waiting"]["reason"], "ImagePullBackOff");

    sandbox.node().set_fate(rule("setup"), Fate::Run);
    let status = &until(&pods, "app", |pod| container(pod)["ready"] == true).await["status"];
    assert_eq!(status["initContainerStatuses"][0]["state"]["terminated"]["exitCode"], 0);
    assert!(status["initContainerStatuses"][1]["state"]["running"].is_object());
    assert_eq!(status["containerStatuses"][1]["state"]["waiting"]["reason"], "CrashLoopBackOff");
}

#[tokio::test]
async fn an_annotation_chooses_a_fate_and_a_misspelt_one_is_explained() {
    let client = namespace(shared().await, "annotated").await;
    for (name, fate) in [("crash", "CrashLoopBackOff"), ("typo", "Explode")] {
        let mut manifest = pod(name, "app:1");
        manifest["metadata"]["annotations"] = json!({ FATE_ANNOTATION: fate });
        create::<Pod>(&client, manifest).await;
    }
    let pods = Api::<Pod>::default_namespaced(client);
    until(&pods, "crash", waits_for("CrashLoopBackOff")).await;
    let typo = until(&pods, "typo", waits_for("CreateContainerConfigError")).await;
    let message = container(&typo)["state"]["waiting"]["message"].as_str().unwrap();
    assert!(message.contains("\"Explode\" is not a fate"), "{message}");
}

#[tokio::test]
async fn jobs_complete_fail_and_lose_their_pods() {
    let sandbox = shared().await;
    let client = namespace(sandbox, "jobs").await;
    sandbox.node().set_fate(PodMatch::any().namespace("jobs").image("bad"), Fate::Fail);
    sandbox.node().set_fate(PodMatch::any().namespace("jobs").image("slow"), Fate::Hold);
    for (name, policy) in
        [("good-1", "Never"), ("good-2", "OnFailure"), ("bad-1", "Never"), ("bad-2", "OnFailure")]
    {
        let jobs = create::<Job>(&client, job(name, policy)).await;
        until(&jobs, name, has_condition(if name.starts_with("good") { "Complete" } else { "Failed" })).await;
    }

    let jobs = create::<Job>(&client, job("slow", "Never")).await;
    until(&jobs, "slow", |job| job["status"]["active"] == 1).await;
    let pods = Api::<Pod>::default_namespaced(client);
    pods.delete_collection(&DeleteParams::default(), &ListParams::default()).await.unwrap();
    until(&jobs, "slow", has_condition("Failed")).await;
    until_images(&pods, &[]).await;
}

#[tokio::test]
async fn a_daemon_set_runs_on_the_node() {
    let client = namespace(shared().await, "daemons").await;
    let mut manifest = workload("agent", "agent:1");
    manifest["spec"]["template"]["spec"]["nodeSelector"] = json!({ "kubernetes.io/os": "linux" });
    let sets = create::<DaemonSet>(&client, manifest).await;
    let set = until(&sets, "agent", |set| set["status"]["numberAvailable"] == 1).await;
    assert_eq!(set["status"]["desiredNumberScheduled"], 1);
}

#[tokio::test]
async fn a_stateful_sets_claim_is_bound_grown_and_released() {
    let client = namespace(shared().await, "storage").await;
    let size =
        |size| json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": size } } });
    let mut manifest = workload("db", "db:1");
    manifest["spec"]["replicas"] = 2.into();
    manifest["spec"]["volumeClaimTemplates"] =
        json!([{ "metadata": { "name": "data" }, "spec": size("1Gi") }]);
    let sets = create::<StatefulSet>(&client, manifest).await;
    until(&sets, "db", |set| set["status"]["readyReplicas"] == 2).await;

    let claims = Api::<PersistentVolumeClaim>::default_namespaced(client.clone());
    let claim = until(&claims, "data-db-1", |claim| claim["status"]["phase"] == "Bound").await;
    claims
        .patch("data-db-1", &PatchParams::default(), &Patch::Merge(json!({ "spec": size("2Gi") })))
        .await
        .unwrap();
    until(&claims, "data-db-1", |claim| claim["status"]["capacity"]["storage"] == "2Gi").await;

    sets.delete("db", &DeleteParams::default()).await.unwrap();
    claims.delete("data-db-1", &DeleteParams::default()).await.unwrap();
    until_gone(&claims, "data-db-1").await;
    until_gone(&Api::<PersistentVolume>::all(client), claim["spec"]["volumeName"].as_str().unwrap()).await;
}

#[tokio::test]
async fn a_load_balancer_gets_a_loopback_address() {
    let client = namespace(shared().await, "balancers").await;
    let manifest = json!({ "metadata": { "name": "web" }, "spec": { "type": "LoadBalancer", "ports": [{ "port": 80 }] } });
    let services = create::<Service>(&client, manifest).await;
    let service = until(&services, "web", |web| web["status"]["loadBalancer"]["ingress"].is_array()).await;
    assert!(service["status"]["loadBalancer"]["ingress"][0]["ip"].as_str().unwrap().starts_with("127.97."));
}

#[tokio::test]
async fn many_pods_become_ready_together() {
    let client = namespace(shared().await, "many").await;
    let mut manifest = workload("web", "web:1");
    manifest["spec"]["replicas"] = 100.into();
    let deployments = create::<Deployment>(&client, manifest).await;
    until(&deployments, "web", |web| web["status"]["availableReplicas"] == 100).await;
}
