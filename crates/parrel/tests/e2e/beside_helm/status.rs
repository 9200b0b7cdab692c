//! Status gives the real cause.

use parrel_sandbox::Fate;
use serde_json::json;

use super::{Side, Version, workload};
use crate::{
    fixtures::{config_map, deployment},
    harness::{assert_has, condition, message},
    webhooks::release,
};

#[tokio::test]
async fn a_crashed_containers_last_words_are_shown_without_its_secrets() {
    let mut side = Side::parrel().await;
    side.create(
        "{apiVersion: v1, kind: Secret, metadata: {name: theirs}, stringData: {key: not-in-the-plan}}",
    )
    .await;
    side.set_fate("web", Fate::CrashLoopBackOff);
    let secret =
        "{apiVersion: v1, kind: Secret, metadata: {name: ours}, stringData: {key: of-the-chart}}\n---\n";
    let env = "envFrom: [{secretRef: {name: theirs}}], env: [{name: API_TOKEN, value: written-inline}],";
    let addon = side.offer(workload("Deployment", "web", "web", "", env) + secret).await;
    side.until(&addon, |live| message(live).contains("CrashLoopBackOff")).await;

    let said = "bad value for timeout: of-the-chart not-in-the-plan written-inline";
    let words = json!([{"op": "add", "path": "/status/containerStatuses/0/lastState/terminated/message", "value": said}]);
    side.patch_as("kubelet", &side.at("Pod", &side.names("Pod").await[0]).subresource("status"), words).await;
    let live = side.until(&addon, |live| message(live).contains("it said")).await;
    assert!(
        message(&live).ends_with("it said: bad value for timeout: [redacted] [redacted] [redacted]"),
        "{live}"
    );
    side.test.assert_quiet().await;
}

#[tokio::test]
async fn a_rollback_blames_the_new_pod_that_never_became_ready() {
    let side = Side::parrel().await;
    side.deploy(deployment("web", "web:1", "")).await;
    let old = side.names("Pod").await.remove(0);
    side.set_fate("web:2", Fate::Hold);
    let addon = side.offer(Version::with(deployment("web", "web:2", ""), json!({"timeout": "5s"}))).await;
    let cause = side.stalled(&addon, "RolledBack").await;
    assert_has(&cause, &["1 of 2 replicas are not ready", "Pod web-", "has not started"]);
    assert!(!cause.contains(&old) && !cause.contains("old"), "{cause}");
}

#[tokio::test]
async fn a_webhook_that_is_rolling_out_is_no_deadlock_and_a_true_one_is_said_once_and_tried_seldom() {
    let side = Side::parrel().await;
    let version = |number: &str| {
        (0..12).fold(release(number), |all, index| all + &config_map(&format!("map{index}"), number))
    };
    side.deploy(version("1")).await;
    side.until_guarded().await;
    side.set_fate("hook:2", Fate::Hold);
    let addon = side.offer(version("2")).await;
    let live = side.until(&addon, |live| message(live).contains("will be written when")).await;
    assert_eq!(condition(&live, "Reconciling")["status"], "True");

    side.set_fate("hook", Fate::CrashLoopBackOff);
    let told = side.stalled(&addon, "WebhookDeadlock").await;
    assert_eq!(
        (told.matches("cannot be written").count(), told.matches("and 10 more").count()),
        (1, 1),
        "{told}"
    );

    // Each change of a Pod starts a pass, and none of those passes tries all the objects again.
    let mark = side.mark().await;
    for fate in [Fate::ImagePullBackOff, Fate::CrashLoopBackOff].repeat(2) {
        side.set_fate("hook", fate);
        side.until(&addon, |live| live["status"]["unready"].to_string().contains(&format!("{fate:?}"))).await;
    }
    let tries = side
        .requests_since(mark)
        .await
        .iter()
        .filter(|it| it.resource == "configmaps" && it.verb == "patch")
        .count();
    assert!(tries < 13, "{tries} tries");

    side.delete(&side.at("ValidatingWebhookConfiguration", "$NS")).await;
    side.until(&side.at("ConfigMap", "map11"), |live| live["data"]["key"] == "2").await;
}
