//! Killed while it replaces a Job, the operator resumes unaided. Other tests crash it in the same way.

use crate::{
    fixtures::{config_map, deployment, job, service},
    harness::{Test, container, is_exhaustive},
};

fn version(number: u8) -> String {
    let (own, image) = (format!("only{number}"), format!("app:{number}"));
    [
        config_map("common", &own),
        config_map(&own, "1"),
        service(&own, ""),
        deployment("web", &image, ""),
        job("migrate", &image, ""),
    ]
    .concat()
}

async fn assert_at(test: &Test, number: u8) {
    let (own, image) = (format!("only{number}"), format!("app:{number}"));
    assert_eq!(
        (test.names("ConfigMap").await, test.names("Service").await),
        (vec!["common".into(), own.clone()], vec![own.clone()])
    );
    assert_eq!(test.get(&test.at("ConfigMap", "common")).await["data"]["key"], own);
    for workload in [test.at("Deployment", "web"), test.at("Job", "migrate")] {
        assert_eq!(container(&test.get(&workload).await)["image"], image);
    }
}

/// Kills the operator once the server has done `writes` of those that `change` causes. False if there were fewer.
pub async fn crash_during(test: &mut Test, writes: usize, change: impl AsyncFnOnce(&Test)) -> bool {
    test.operator().idle().await;
    crash_after(test, writes, change).await
}

/// As [`crash_during`], when the operator is already at work.
pub async fn crash_after(test: &mut Test, writes: usize, change: impl AsyncFnOnce(&Test)) -> bool {
    let barrier = test.proxy().hold_after_writes(writes);
    let crashed = tokio::select! {
        () = barrier.reached() => true,
        () = change(test) => false,
    };
    test.kill();
    test.proxy().reset();
    crashed
}

pub fn crash_points(first: usize, step: usize) -> impl Iterator<Item = usize> {
    if is_exhaustive() { (1..).step_by(1) } else { (first..).step_by(step) }
}

#[tokio::test]
async fn an_upgrade_resumes_from_every_write() {
    let mut test = Test::shared().await.behind_proxy().started().await;
    for writes in crash_points(1, 3) {
        let addon = test.install(&version(1)).await;
        let crashed =
            crash_during(&mut test, writes, async |test| drop(test.install(&version(2)).await)).await;
        test.restart().await;
        test.ready(&addon).await;
        assert_at(&test, 2).await;
        if !crashed {
            return assert!(writes > 10, "the upgrade took only {writes} writes");
        }
    }
}

#[tokio::test]
async fn a_half_done_upgrade_is_pruned_when_the_spec_changes_meanwhile() {
    let mut test = Test::shared().await.behind_proxy().started().await;
    for writes in crash_points(2, 3) {
        let addon = test.install(&version(1)).await;
        let crashed =
            crash_during(&mut test, writes, async |test| drop(test.install(&version(2)).await)).await;
        // Going back to what was there is the case in which the least seems to have changed.
        let next = if writes % 2 == 0 { 1 } else { 3 };
        test.addon(&version(next)).await;
        test.restart().await;
        test.ready(&addon).await;
        assert_at(&test, next).await;
        if !crashed {
            return assert!(writes > 10, "the upgrade took only {writes} writes");
        }
    }
}
