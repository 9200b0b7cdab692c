//! What a hook does is not drift, and no revision cuts a hook short.

use parrel_sandbox::Fate;
use serde_json::{Value, json};

use super::{Side, Version, both, both_client_side};
use crate::{
    fixtures::{config_map, deployment, job, job_hook},
    harness::{assert_has, container, message, uid},
};

#[tokio::test]
async fn workloads_stay_scaled_down_while_a_hook_migrates() {
    let version = |image: &str| {
        let workloads =
            deployment("web", image, "replicas: 2,") + &deployment("worker", "worker", "replicas: 2,");
        workloads + &job_hook("migrate", "pre-upgrade", 0, "")
    };
    both(async |side| {
        side.deploy(version("web:1")).await;
        side.set_fate("migrate", Fate::Hold);
        let workloads = ["web", "worker"].map(|name| side.at("Deployment", name));
        let hook = side.as_hook("migrate", async || {
            for at in &workloads {
                side.patch_as("kubectl", &at.subresource("scale"), json!({"spec": {"replicas": 0}})).await;
                side.until(at, |live| live["status"]["replicas"].is_null()).await;
            }
            side.settle().await;
            for at in &workloads {
                assert_eq!(side.get(at).await["spec"]["replicas"], 0);
            }
        });
        tokio::join!(side.deploy(version("web:2")), hook);
        for at in &workloads {
            assert_eq!(side.get(at).await["spec"]["replicas"], 2);
        }
    })
    .await;
}

fn stores(placeholder: &str, image: &str) -> String {
    let data = format!("{{token: '', password: {placeholder}}}");
    format!("{{apiVersion: v1, kind: Secret, metadata: {{name: keys}}, stringData: {data}}}\n---\n")
        + &config_map("state", "unset")
        + &deployment("web", image, "")
        + &job_hook("seed", "post-install", 0, "hook-succeeded")
}

async fn install_and_seed(side: &Side) {
    side.set_fate("seed", Fate::Hold);
    let hook = side.as_hook("seed", async || {
        let filled = json!({"stringData": {"token": "only copy", "password": "chosen"}});
        side.patch_as("kubectl-patch", &side.at("Secret", "keys"), filled).await;
        side.patch_as("kubectl-patch", &side.at("ConfigMap", "state"), json!({"data": {"key": "seeded"}}))
            .await;
    });
    tokio::join!(side.deploy(stores("changeme", "web:1")), hook);
}

async fn stored(side: &Side) -> Value {
    json!([side.secret("keys").await, side.field("ConfigMap", "state", "/data/key").await])
}

#[tokio::test]
async fn what_a_hook_stores_with_kubectl_stays() {
    both_client_side(async |side| {
        install_and_seed(side).await;
        side.settle().await;
        assert_eq!(stored(side).await, json!([{"token": "only copy", "password": "chosen"}, "seeded"]));
    })
    .await;
}

#[tokio::test]
async fn what_a_hook_stored_gives_way_only_to_a_new_declaration() {
    let mut side = Side::parrel().await;
    install_and_seed(&side).await;
    side.test.assert_quiet().await;
    side.deploy(stores("changeme", "web:2")).await;
    assert_eq!(stored(&side).await, json!([{"token": "only copy", "password": "chosen"}, "seeded"]));
    side.deploy(stores("declared", "web:2")).await;
    assert_eq!(stored(&side).await, json!([{"token": "only copy", "password": "declared"}, "seeded"]));

    side.edit(&side.at("ConfigMap", "state"), json!({"data": {"key": "by hand"}})).await;
    side.settle().await;
    assert_eq!(side.field("ConfigMap", "state", "/data/key").await, "unset");
}

/// Each version's hook differs from the last.
fn migrating(number: u8, name: &str, moment: &str, timeout: &str) -> Version {
    let hook = job_hook(name, moment, 0, "").replace("name: app", &format!("name: v{number}"));
    Version::with(deployment("web", &format!("web:{number}"), "") + &hook, json!({"timeout": timeout}))
}

async fn image(side: &Side) -> Value {
    container(&side.get(&side.at("Deployment", "web")).await)["image"].clone()
}

#[tokio::test]
async fn the_next_revision_waits_for_a_hook_that_runs() {
    for (moment, second) in
        [("pre-upgrade", "migrate"), ("pre-upgrade", "migrate-3"), ("post-upgrade", "migrate")]
    {
        let mut side = Side::parrel().await;
        side.deploy(migrating(1, "migrate", moment, "5m")).await;
        side.set_fate("migrate", Fate::Hold);
        side.offer(migrating(2, "migrate", moment, "5m")).await;
        side.until(&side.at("Job", "migrate"), |job| job["status"]["active"] == 1).await;

        let mark = side.mark().await;
        let addon = side.offer(migrating(3, second, moment, "5m")).await;
        assert_has(&message(&side.reason(&addon, "HookRunning").await), &[moment, "/migrate of revision 2"]);
        side.test.assert_quiet().await;
        side.annotate(&addon, "rollback-to", "1").await;
        side.settle().await;
        side.annotate(&addon, "rollback-to", Value::Null).await;
        side.settle().await;
        assert_eq!(side.object_writes_since(mark).await, [""; 0]);

        side.set_fate("migrate", Fate::Run);
        assert_eq!(side.ready(&addon).await["status"]["revision"], 3);
        assert_eq!((image(&side).await, side.names("Job").await), (json!("web:3"), vec![second.into()]));
    }
}

#[tokio::test]
async fn a_corrected_spec_does_not_wait_for_a_hook_that_cannot_run() {
    let side = Side::parrel().await;
    side.deploy(migrating(1, "migrate", "pre-upgrade", "1h")).await;
    side.set_fate("typo", Fate::ImagePullBackOff);
    side.offer(migrating(2, "typo", "pre-upgrade", "1h")).await;
    side.until(&side.at("Job", "typo"), |_| true).await;
    side.deploy(migrating(3, "migrate", "pre-upgrade", "1h")).await;
    assert_eq!(side.names("Job").await, ["migrate"]);
}

#[tokio::test]
async fn a_hook_that_outlasts_its_timeout_ends_by_itself_or_by_a_person() {
    let side = Side::parrel().await;
    side.deploy(migrating(1, "slow", "pre-upgrade", "5m")).await;
    for number in [2, 3] {
        side.set_fate("slow", Fate::Hold);
        let addon = side.offer(migrating(number, "slow", "pre-upgrade", "5s")).await;
        assert_has(&side.stalled(&addon, "TimedOut").await, &["/slow still runs after 5s", "delete it"]);
        if number == 2 {
            side.set_fate("slow", Fate::Run);
            side.ready(&addon).await;
        } else {
            side.delete(&side.at("Job", "slow")).await;
            assert_has(&side.stalled(&addon, "RolledBack").await, &["was deleted before it had finished"]);
        }
        assert_eq!(image(&side).await, "web:2");
    }
}

#[tokio::test]
async fn a_rollback_lets_a_plain_job_finish() {
    let side = Side::parrel().await;
    side.deploy(deployment("web", "web:1", "")).await;
    side.set_fate("backfill", Fate::Hold);
    let next = deployment("web", "web:2", "") + &job("backfill", "backfill", "") + &config_map("script", "1");
    let addon = side.offer(Version::with(next, json!({"timeout": "5s"}))).await;
    let first = side.until(&side.at("Job", "backfill"), |_| true).await;
    side.stalled(&addon, "RolledBack").await;
    side.operator().idle().await;
    assert_eq!(uid(&side.get(&side.at("Job", "backfill")).await), uid(&first));
    assert_eq!((image(&side).await, side.names("ConfigMap").await), (json!("web:1"), vec!["script".into()]));
    assert_has(&side.get(&addon).await["status"]["unready"].to_string(), &["backfill"]);
    side.set_fate("backfill", Fate::Run);
    side.until_gone(&side.at("ConfigMap", "script")).await;
}
