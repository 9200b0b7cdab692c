//! Revisions that do not become healthy.

use futures::future::join_all;
use parrel_sandbox::Fate;
use serde_json::json;

use crate::{
    fixtures::{CLAIM, config_map, deployment, job, service},
    harness::{Test, assert_has, condition, container, message, uid},
};

#[tokio::test]
async fn a_failed_upgrade_goes_back_deletes_nothing_that_ran_and_is_not_retried() {
    let mut test = Test::start().await;
    test.set_fate("broken", Fate::ImagePullBackOff);
    test.create(&config_map("theirs", "1")).await;
    let good =
        [deployment("web", "web:1", ""), config_map("old", "1"), job("once", "once:1", ""), CLAIM.into()]
            .concat();
    let bad = [
        deployment("web", "web:broken", ""),
        config_map("new", "1"),
        config_map("theirs", "1"),
        job("once", "once:2", ""),
        CLAIM.replace("1Gi", "2Gi"),
    ];
    let addon = test.install(&good).await;
    let web = test.at("Deployment", "web");
    let (before, mark) = (test.get(&web).await, test.mark().await);

    test.addon_with("a", &bad.concat(), json!({"timeout": "5s", "adopt": true, "deletionPolicy": "Purge"}))
        .await;
    let cause = test.stalled(&addon, "RolledBack").await;
    assert_has(
        &cause,
        &["went back to revision 1", "revision 2 failed: not healthy within 5s", "/web", "ImagePullBackOff"],
    );
    let after = test.get(&web).await;
    assert_eq!((uid(&after), &container(&after)["image"]), (uid(&before), &json!("web:1")));
    assert_eq!(test.names("ConfigMap").await, ["old", "theirs"]);
    let writes = test.object_writes_since(mark).await;
    let deletes: Vec<_> = writes.iter().filter(|write| write.starts_with("delete")).collect();
    assert_eq!(deletes, ["delete jobs/once", "delete configmaps/new"]);
    assert_eq!(writes.iter().filter(|write| *write == "patch jobs/once").count(), 1);
    test.assert_quiet().await;

    test.edit(
        &web,
        json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "other"}]),
    )
    .await;
    test.until(&web, |live| container(live)["image"] == "web:1").await;
    test.set_fate("broken", Fate::Run);
    test.annotate(&addon, "reconcile", "again").await;
    test.ready(&addon).await;
    assert_eq!(container(&test.get(&web).await)["image"], "web:broken");
}

#[tokio::test]
async fn a_corrected_spec_takes_effect_during_a_wait() {
    let test = Test::start().await;
    test.set_fate("stuck", Fate::Hold);
    let addon = test.install(&(deployment("web", "web:1", "") + &config_map("old", "1"))).await;
    test.addon_with(
        "a",
        &(deployment("web", "web:stuck", "") + &config_map("half", "1")),
        json!({"timeout": "1h"}),
    )
    .await;
    test.reason(&addon, "Progressing").await;
    assert_eq!(test.names("ConfigMap").await, ["half", "old"], "pruning waits for health");
    test.addon_with("a", &deployment("web", "web:2", ""), json!({"timeout": "1h"})).await;
    test.ready(&addon).await;
    assert_eq!(test.names("ConfigMap").await, [""; 0]);
}

#[tokio::test]
async fn a_policy_that_refuses_the_upgrade_changes_nothing_until_it_is_lifted() {
    let test = Test::start().await;
    let addon = test.install(&config_map("a", "1")).await;
    test.create("{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {services: 0}}}")
        .await;
    test.until(&test.at("ResourceQuota", "q"), |quota| quota["status"]["used"].is_object()).await;
    let mark = test.mark().await;
    test.until_refused(&service("probe", "")).await;
    test.addon(&(config_map("a", "2") + &service("web", ""))).await;
    assert_has(&test.stalled(&addon, "Refused").await, &["Service", "exceeded quota"]);
    assert_eq!(test.object_writes_since(mark).await, [""; 0]);
    test.delete(&test.at("ResourceQuota", "q")).await;
    test.ready(&addon).await;
}

#[tokio::test]
async fn an_upgrade_that_passes_the_dry_run_and_then_is_refused_goes_back() {
    let test = Test::start().await;
    test.create(&service("squatter", "")).await;
    let taken = test.get(&test.at("Service", "squatter")).await["spec"]["clusterIP"].clone();
    let addon = test.install(&config_map("a", "1")).await;
    let manifests = config_map("a", "2") + &service("web", &format!("clusterIP: {taken},"));
    test.addon_with("a", &manifests, json!({"timeout": "2s"})).await;
    assert_has(&test.stalled(&addon, "RolledBack").await, &["Service", "already allocated"]);
    assert_eq!(test.get(&test.at("ConfigMap", "a")).await["data"]["key"], "1");
    assert_eq!(test.get(&test.addon(&config_map("a", "1")).await).await["status"]["revision"], 3);
    assert_eq!(test.ready(&addon).await["status"]["revision"], 3);
}

#[tokio::test]
async fn with_nothing_to_go_back_to_a_failed_revision_stays_and_can_still_become_healthy() {
    let mut test = Test::start().await;
    test.set_fate("web", Fate::CrashLoopBackOff);
    let controls = json!({"timeout": "1s", "rollback": false});
    for image in ["web:1", "web:2"] {
        test.set_fate(image, Fate::CrashLoopBackOff);
        let addon = test.addon_with("a", &deployment("web", image, ""), controls.clone()).await;
        test.stalled(&addon, "TimedOut").await;
        test.until(&addon, |addon| message(addon).contains("CrashLoopBackOff, last exit code 1")).await;
        test.assert_quiet().await;
        assert_eq!(container(&test.get(&test.at("Deployment", "web")).await)["image"], image);
        test.set_fate(image, Fate::Run);
        test.ready(&addon).await;
    }
}

#[tokio::test]
async fn old_pods_do_not_make_an_upgrade_ready_and_status_has_the_new_pods_reason() {
    let test = Test::start().await;
    test.set_fate("broken", Fate::ImagePullBackOff);
    test.install(&deployment("web", "web:1", "replicas: 2,")).await;
    let addon = test.addon(&deployment("web", "web:broken", "replicas: 2,")).await;
    let waiting = test.until(&addon, |addon| message(addon).contains("ImagePullBackOff")).await;
    assert_has(
        &message(&waiting),
        &[&format!("Deployment {}/web: 1 of 2 replicas are updated; Pod web-", test.name)],
    );
    assert_eq!(
        ["Ready", "Reconciling", "Stalled"].map(|name| &condition(&waiting, name)["status"]),
        ["False", "True", "False"]
    );
    assert_eq!(test.get(&test.at("Deployment", "web")).await["status"]["availableReplicas"], 2);
}

#[tokio::test]
async fn fifty_waiting_resources_do_not_hold_up_a_healthy_one() {
    let test = Test::start().await;
    test.set_fate("stuck", Fate::Hold);
    let submit = async |index: usize| {
        let name = format!("stuck{index}");
        test.addon_with(&name, &deployment(&name, "stuck", ""), json!({"timeout": "1h"})).await
    };
    let waiting = join_all((0..50).map(submit)).await;
    let healthy = test.install(&deployment("web", "web:1", "")).await;
    for addon in &waiting {
        test.reason(addon, "Progressing").await;
    }
    // Waiting takes no worker.
    test.operator().idle().await;
    test.ready(&healthy).await;
}

#[tokio::test]
async fn a_rollback_takes_back_all_that_it_can() {
    let test = Test::start().await;
    test.set_fate("broken", Fate::CrashLoopBackOff);
    let addon = test.install(&(config_map("a", "1") + &deployment("web", "web:1", ""))).await;
    let frozen = config_map("a", "2").replace(" data:", " immutable: true, data:");
    test.addon_with("a", &(frozen + &deployment("web", "web:broken", "")), json!({"timeout": "1s"})).await;
    assert_has(
        &test.stalled(&addon, "RollbackFailed").await,
        &["going back failed too", "ConfigMap", "immutable"],
    );
    assert_eq!(container(&test.get(&test.at("Deployment", "web")).await)["image"], "web:1");
}

#[tokio::test]
async fn drift_that_cannot_be_undone_is_reported_and_fails_no_upgrade() {
    let test = Test::start().await;
    let addon = test.install(&(config_map("a", "1") + CLAIM)).await;
    let claim = test.at("PersistentVolumeClaim", "data");
    test.edit(&claim, json!({"spec": {"resources": {"requests": {"storage": "5Gi"}}}})).await;
    test.edit(&test.at("ConfigMap", "a"), json!({"immutable": true, "data": {"key": "frozen"}})).await;
    assert_has(&test.stalled(&addon, "RepairFailed").await, &["cannot undo a change to", "ConfigMap"]);

    test.addon(&(config_map("a", "1") + &CLAIM.replace("1Gi", "6Gi") + &deployment("web", "web:1", "")))
        .await;
    test.events(&addon, "Upgraded", 1).await;
    assert_eq!(test.get(&claim).await["spec"]["resources"]["requests"]["storage"], "6Gi");
    test.delete(&test.at("ConfigMap", "a")).await;
    test.ready(&addon).await;
}
