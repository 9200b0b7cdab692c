//! Objects and fields that cannot be changed in place.

use parrel_sandbox::Fate;
use serde_json::json;

use crate::{
    fixtures::{config_map, deployment, job, service},
    harness::{Test, assert_has, container, message, uid},
};

#[tokio::test]
async fn a_changed_job_runs_once_and_an_expired_one_never_again() {
    let mut test = Test::start().await;
    let at = test.at("Job", "migrate");
    test.install(&job("migrate", "migrate:1", "")).await;
    let (first, mark) = (test.get(&at).await, test.mark().await);
    test.install(&job("migrate", "migrate:2", "")).await;
    let second = test.get(&at).await;
    assert_ne!(uid(&first), uid(&second));
    assert_eq!(
        (&container(&second)["image"], &second["status"]["succeeded"]),
        (&json!("migrate:2"), &json!(1))
    );
    assert_eq!(test.object_writes_since(mark).await, ["delete jobs/migrate", "patch jobs/migrate"]);

    let expiring = job("migrate", "migrate:3", "ttlSecondsAfterFinished: 0,");
    let mark = test.mark().await;
    test.install(&expiring).await;
    test.until_gone(&at).await;
    test.assert_quiet().await;
    test.install(&(expiring + &config_map("other", "a"))).await;
    assert_eq!(
        test.object_writes_since(mark).await,
        // The second patch gives the Job its lifetime.
        ["delete jobs/migrate", "patch jobs/migrate", "patch jobs/migrate", "patch configmaps/other"]
    );
}

#[tokio::test]
async fn a_failed_job_stalls_with_its_reason_and_runs_again_when_asked() {
    let mut test = Test::start().await;
    test.set_fate("migrate", Fate::Fail);
    let addon = test.addon(&job("migrate", "migrate:1", "")).await;
    assert_has(
        &test.stalled(&addon, "Failed").await,
        &["Job", "migrate", "BackoffLimitExceeded", "exit code 1"],
    );
    test.assert_quiet().await;
    test.set_fate("migrate", Fate::Run);
    test.annotate(&addon, "reconcile", "1").await;
    test.ready(&addon).await;
}

#[tokio::test]
async fn a_changed_selector_is_found_before_any_write() {
    let test = Test::start().await;
    test.install(&(config_map("a", "1") + &deployment("web", "web:1", ""))).await;
    let mark = test.mark().await;
    let addon = test
        .addon(&(config_map("a", "2") + &deployment("web", "web:1", "").replace("app: web", "app: new")))
        .await;
    let subject = format!("spec.source.inline:3: Deployment {}/web", test.name);
    assert_eq!(
        test.stalled(&addon, "InvalidManifest").await,
        format!("{subject}: spec.selector: field is immutable")
    );
    assert_eq!(test.object_writes_since(mark).await, [""; 0]);

    test.delete(&test.at("Deployment", "web")).await;
    test.ready(&addon).await;
    assert_eq!(test.object_writes_since(mark).await, ["patch configmaps/a", "patch deployments/web"]);
}

#[tokio::test]
async fn deleting_the_refused_objects_lets_the_change_go_ahead_though_they_are_several_and_masked() {
    let test = Test::start().await;
    let manifests = |selector: &str| {
        let secret =
            "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {user: postgres}}\n---\n";
        let of = |name: &str| {
            deployment(name, "db:1", "").replace(&format!("app: {name}"), &format!("app: {selector}{name}"))
        };
        secret.to_owned() + &of("postgres") + &of("web")
    };
    test.install(&manifests("")).await;
    let (mark, addon) = (test.mark().await, test.addon(&manifests("new-")).await);
    assert_has(
        &test.stalled(&addon, "InvalidManifest").await,
        &["/[redacted]: spec.selector", "/web: spec.selector"],
    );

    test.delete(&test.at("Deployment", "web")).await;
    test.until(&addon, |live| message(live).contains("made again only with this change")).await;
    test.delete(&test.at("Deployment", "postgres")).await;
    test.ready(&addon).await;
    let mut writes = test.object_writes_since(mark).await;
    writes.sort();
    assert_eq!(writes, ["patch deployments/postgres", "patch deployments/web"]);
}

#[tokio::test]
async fn a_services_address_survives_and_a_change_of_it_is_reported() {
    let test = Test::start().await;
    let at = test.at("Service", "web");
    let assigned = async || {
        let live = test.get(&at).await;
        [uid(&live), &live["spec"]["clusterIP"], &live["spec"]["ports"][0]["nodePort"]].map(Clone::clone)
    };
    test.install(&service("web", "type: NodePort, clusterIP: '',")).await;
    let before = assigned().await;
    assert!(before[2].is_number());
    test.install(&service("web", "type: NodePort, sessionAffinity: ClientIP,")).await;
    test.edit(&at, json!({"spec": {"selector": {"app": "other"}}})).await;
    test.until(&at, |live| live["spec"]["selector"]["app"] == "web").await;
    assert_eq!(assigned().await, before);

    let addon = test.addon(&service("web", "type: NodePort, clusterIP: 127.96.0.99,")).await;
    assert_has(
        &test.stalled(&addon, "InvalidManifest").await,
        &["Service", "spec.clusterIP", "may not change"],
    );
    assert_eq!(assigned().await, before);
}
