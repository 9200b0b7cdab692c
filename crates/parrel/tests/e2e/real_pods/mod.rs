//! The operator as a Pod, installing software that really runs.
//!
//! The story is told on the cluster of `PARREL_TEST_KUBECONFIG`, with the operator's image `IMG` and the public
//! images. Without that variable the test starts a sealed node, and runs itself again inside with it set.

mod dns;
mod images;
mod mongodb;
mod podinfo;
mod sandbox;
mod target;

use std::{env, path::Path};

use parrel_sandbox::RealPods;
use serde_json::{Value, json};

use crate::harness::{assert_has, eventually, expect_eq, needed, parrel, run};
use target::{KUBECONFIG_VARIABLE, STAND_INS_VARIABLE, Target};

const OPERATOR_PODS: &str = "/api/v1/namespaces/parrel-system/pods";
const STORY: &str = "real_pods::the_operator_runs_as_a_pod_and_what_it_installs_works";

/// Without root or the node's programs the test is skipped.
fn has_node() -> bool {
    RealPods::check().map_err(|lack| needed(None, &lack.to_string())).is_ok()
}

#[tokio::test]
async fn the_operator_runs_as_a_pod_and_what_it_installs_works() {
    match env::var_os(KUBECONFIG_VARIABLE).filter(|path| !path.is_empty()) {
        Some(kubeconfig) => Box::pin(story(&Target::connect(Path::new(&kubeconfig)).await)).await,
        None => story_on_a_sealed_node(),
    }
}

fn story_on_a_sealed_node() {
    let Some(programs) = has_node().then(images::Programs::find).flatten() else { return };
    let dir = tempfile::tempdir().unwrap();
    let script = format!(
        r#"ctr -n k8s.io images tag "$IMG" "$NEXT_IMG" && {KUBECONFIG_VARIABLE}="$KUBECONFIG" exec "$@""#
    );
    let mut command = parrel();
    command.args(["sandbox", "--real-pods"]);
    for archive in programs.write_images(dir.path()) {
        command.arg("--load").arg(archive);
    }
    command
        .args(["--", "sh", "-c", &script, "sh"])
        .arg(env::current_exe().unwrap())
        .args(["--exact", STORY, "--nocapture"])
        .envs([("IMG", images::OPERATOR), ("NEXT_IMG", images::NEXT_OPERATOR), (STAND_INS_VARIABLE, "1")]);
    let output = run(&mut command, "").unwrap_or_else(|output| panic!("on the sealed node:\n{output}"));
    println!("{output}");
    assert_has(&output, &["1 passed"]);
}

async fn story(target: &Target) {
    target.parrel(&["install", "--image", &target.image]).await;
    the_api_server_is_reached_past_a_proxy(target).await;
    assert_eq!(operator(target).await.image, target.image);
    target.passed("the operator runs");

    let dns = dns::install(target).await;
    let corefiles = async {
        dns::a_corefile_that_cannot_be_parsed_is_refused_by_the_webhook(target, &dns).await;
        dns::a_new_corefile_is_served(target, &dns).await;
        dns::a_crash_reaches_status_and_the_upgrade_goes_back(target, &dns).await;
    };
    tokio::join!(
        corefiles,
        podinfo::a_value_is_cached_in_redis(target),
        mongodb::the_generated_password_opens_data_that_outlives_the_resource(target),
    );

    let pods = target.settled_pods().await;
    upgrade(target).await;
    assert_eq!(target.settled_pods().await, pods);
    target.passed("an upgrade of the operator restarts nothing else");

    target.parrel(&["uninstall"]).await;
    eventually(async || expect_eq(&target.list(OPERATOR_PODS).await.len(), &0)).await;
    dns::every_query_was_answered(target).await;
    assert_eq!(target.settled_pods().await, pods);
    target.passed("everything runs on without the operator");

    target.delete(&target.at("Namespace", "$NS")).await;
}

/// The proxy is a closed port of the Pod's own, and stays set for the rest of the story.
async fn the_api_server_is_reached_past_a_proxy(target: &Target) {
    let deployment = ["--namespace=parrel-system", "deployment/parrel"];
    let proxy = ["HTTPS_PROXY=http://127.0.0.1:1"];
    target.kubectl(&[&["set", "env"][..], &deployment, &proxy].concat()).await.unwrap();
    let status = [&["rollout", "status", "--timeout=10s"][..], &deployment].concat();
    eventually(async || target.kubectl(&status).await).await;
}

struct Operator {
    pods: Vec<Value>,
    image: String,
}

/// Once all its Pods are ready and have one image.
async fn operator(target: &Target) -> Operator {
    eventually(async || {
        let pods = target.list(OPERATOR_PODS).await;
        let image = pods.first().ok_or("no Pod")?["spec"]["containers"][0]["image"].clone();
        for pod in &pods {
            expect_eq(&pod["metadata"]["deletionTimestamp"], &json!(null))?;
            expect_eq(&pod["spec"]["containers"][0]["image"], &image)?;
            expect_eq(&pod["status"]["containerStatuses"][0]["ready"], &json!(true))?;
            assert_eq!(pod["status"]["containerStatuses"][0]["restartCount"], 0, "{:#}", pod["status"]);
        }
        let pods = pods.iter().map(|pod| pod["metadata"]["uid"].clone()).collect();
        Ok(Operator { pods, image: image.as_str().unwrap().into() })
    })
    .await
}

/// With no second image to go to, a new flag rolls the operator.
async fn upgrade(target: &Target) {
    let before = operator(target).await;
    let next = env::var("NEXT_IMG").ok().filter(|image| !image.is_empty());
    match &next {
        Some(image) => target.parrel(&["install", "--image", image]).await,
        None => target.parrel(&["install", "--image", &target.image, "--", "--log-level=debug"]).await,
    };
    let after = operator(target).await;
    assert_eq!(after.image, next.unwrap_or(before.image));
    assert!(after.pods.iter().all(|pod| !before.pods.contains(pod)));

    // Each waits until the new operator has planned the resource afresh.
    for (namespace, resource) in [
        ("kube-system", "coredns/dns"),
        (&target.namespace, "myappresource/web"),
        (&target.namespace, "fruitscatalogg1/orchard"),
    ] {
        target.parrel(&["reconcile", "--namespace", namespace, resource]).await;
    }
}
