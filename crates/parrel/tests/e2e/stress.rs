//! An API server that is idle, crowded, late, cut off or busy.

use std::time::Duration;

use futures::future::join_all;
use parrel_sandbox::{Options, Outcome};
use serde_json::json;

use crate::{
    fixtures::{config_map, deployment, job, podinfo},
    harness::{Test, describe, eventually, expect_eq},
};

#[tokio::test]
async fn an_idle_operator_sends_no_request_and_a_restart_writes_nothing() {
    let mut test = Test::alone(Options::default()).await.started().await;
    test.install(&(config_map("a", "1") + &job("once", "once:1", ""))).await;
    test.ready(&test.submit(podinfo(&test.name, "app", json!({"redis": {"enabled": true}}))).await).await;
    let mark = test.mark().await;
    // The window is the measurement.
    tokio::time::sleep(Duration::from_secs(30)).await;
    assert_eq!(test.requests_since(mark).await.iter().map(describe).collect::<Vec<_>>(), [""; 0]);

    test.assert_quiet().await;
    let requests = test.requests_since(mark).await;
    let of_objects = requests.iter().filter(|request| request.namespace == test.name || request.dry_run);
    assert_eq!(
        of_objects.map(describe).collect::<Vec<_>>(),
        [""; 0],
        "a restart needs only lists and watches"
    );
}

#[tokio::test]
async fn an_install_of_four_objects_takes_at_most_14_requests_and_a_change_of_one_7() {
    let test = Test::start().await;
    let manifests = |name: &str, value| {
        let others = (1..4).map(|number| config_map(&format!("{name}{number}"), "1"));
        others
            .chain([config_map(name, value)])
            .collect::<String>()
            .replace("{name:", "{namespace: $NS, name:")
    };
    // The first starts the watch, which all share.
    test.install(&manifests("first", "1")).await;
    for (value, most) in [("1", 14), ("2", 7)] {
        let mark = test.mark().await;
        test.ready(&test.addon_with("b", &manifests("second", value), json!({"namespace": ""})).await).await;
        test.operator().idle().await;
        let mut requests = test.requests_since(mark).await;
        // Other tests' CRDs make it discover again.
        requests.retain(|request| !request.resource.is_empty());
        assert!(requests.len() <= most, "{:#?}", requests.iter().map(describe).collect::<Vec<_>>());
    }
}

#[tokio::test]
async fn an_edit_that_the_watch_has_not_yet_shown_survives_an_upgrade() {
    let test = Test::shared().await.behind_proxy().started().await;
    let addon = test.install(&config_map("a", "1")).await;
    let (map, mark) = (test.at("ConfigMap", "a"), test.mark().await);
    test.proxy().reset();
    // The record is the upgrade's first write, so the check has read the object by then.
    let barrier = test.proxy().hold_before_write(1);
    test.addon(&config_map("a", "2")).await;
    barrier.reached().await;
    test.proxy().silence_watches();
    test.patch_as("another-controller", &map, json!({"data": {"theirs": "x"}})).await;
    test.proxy().reset();
    test.ready(&addon).await;

    assert_eq!(test.get(&map).await["data"]["theirs"], "x");
    let mut writes = test.requests_since(mark).await;
    writes.retain(|request| request.is_write() && request.resource == "configmaps");
    assert_eq!(writes.iter().map(|write| write.code).collect::<Vec<_>>(), [Some(409), Some(200)]);
}

#[tokio::test]
async fn a_flood_in_one_namespace_does_not_hold_up_another() {
    let mut test = Test::start().await;
    test.kill();
    // All are refused, which takes a pass like any other. A list has the lone one last.
    let [crowd, lone] = ["crowd", "lone"].map(|tenant| format!("{}-{tenant}", test.name));
    for namespace in [&crowd, &lone] {
        test.create(&format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {namespace}}}}}")).await;
    }
    let submit = async |namespace: &str, number: usize| {
        let metadata = json!({"name": format!("r{number}"), "namespace": namespace});
        let spec = json!({"source": {"inline": config_map(&format!("r{number}"), "1")}});
        test.submit(
            json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "Addon", "metadata": metadata, "spec": spec}),
        )
        .await
    };
    join_all((0..60).map(|number| submit(&crowd, number))).await;
    let addon = submit(&lone, 0).await;
    let mark = test.mark().await;
    test.restart().await;
    test.stalled(&addon, "Refused").await;

    let mut checks = test.requests_since(mark).await;
    checks.retain(|request| request.dry_run);
    let ahead = checks.iter().position(|check| check.namespace == lone).unwrap();
    assert!(ahead < 30, "{ahead} went first");
}

#[tokio::test]
async fn watches_are_selective_shared_and_end_with_their_last_user() {
    let test = Test::start().await;
    let secret = |name: &str| format!("{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}}}\n---\n");
    let watched = async || {
        let watches = test.user.open_watches().await.unwrap();
        let mut resources: Vec<_> = watches.into_iter().map(|watch| watch.resource).collect();
        resources.retain(|resource| ["secrets", "configmaps", "pods"].contains(&resource.as_str()));
        resources.sort();
        resources
    };
    let first = test.addon_with("a", &(secret("a") + &config_map("a", "1")), json!({})).await;
    let second = test.addon_with("b", &secret("b"), json!({})).await;
    test.ready(&first).await;
    test.ready(&second).await;
    eventually(async || expect_eq(&watched().await, &vec!["configmaps".into(), "secrets".into()])).await;
    test.uninstall(&first).await;
    eventually(async || expect_eq(&watched().await, &vec!["secrets".into()])).await;
    test.uninstall(&second).await;
    eventually(async || expect_eq(&watched().await, &vec![])).await;

    // So unrelated Secrets never reach the operator, however many there are. The benchmark has the memory.
    let requests = test.requests_since(0).await;
    let mut reads = requests.iter().filter(|request| {
        request.resource == "secrets" && ["list", "watch"].contains(&request.verb.as_str())
    });
    assert_eq!(reads.find(|read| !read.uri.contains("labelSelector=parrel.dev")), None);
}

#[tokio::test]
async fn late_events_repeat_nothing_and_take_no_status_back() {
    let test = Test::shared().await.behind_proxy().started().await;
    let version = |number: u8| {
        [
            config_map(&format!("only{number}"), "1"),
            job("once", &format!("once:{number}"), ""),
            deployment("web", &format!("web:{number}"), ""),
        ]
        .concat()
    };
    let addon = test.install(&version(1)).await;
    test.proxy().delay_watch_events(Duration::from_secs(5));
    let mark = test.mark().await;

    test.addon(&version(2)).await;
    let seen = std::cell::Cell::new((0, 0));
    let never_back = |addon: &serde_json::Value| {
        let now = ["observedGeneration", "revision"].map(|field| addon["status"][field].as_i64().unwrap());
        let before = seen.replace(now.into());
        assert!(now[0] >= before.0 && now[1] >= before.1, "{before:?}, then {now:?}");
        crate::harness::is_current(addon) && addon["status"]["conditions"][0]["reason"] == "Healthy"
    };
    test.until(&addon, never_back).await;
    // This edit's event comes after every earlier one of its type, so once it is answered they have all been seen.
    test.delete(&test.at("ConfigMap", "only2")).await;
    test.until(&test.at("ConfigMap", "only2"), |_| true).await;
    test.operator().idle().await;

    assert_eq!(test.until(&addon, never_back).await["status"]["revision"], 2);
    let mut writes = test.object_writes_since(mark).await;
    writes.sort();
    let expected = [
        "delete configmaps/only1",
        "delete jobs/once",
        "patch configmaps/only2",
        "patch configmaps/only2",
        "patch deployments/web",
        "patch jobs/once",
    ];
    assert_eq!(writes, expected);
}

#[tokio::test]
async fn a_deleted_object_returns_whatever_became_of_the_watch() {
    let test = Test::alone(Options::default().without_watch_cache())
        .await
        .behind_proxy()
        .with_flags(&["--watch-silence=3"])
        .started()
        .await;
    let addon = test.install(&config_map("a", "1")).await;
    let map = test.at("ConfigMap", "a");

    let mark = test.mark().await;
    test.proxy().refuse_watches();
    test.proxy().cut_watches();
    test.delete(&map).await;
    test.create(&config_map("moves-history-on", "1")).await;
    test.sandbox.compact().await.unwrap();
    assert_eq!(test.find(&map).await, None);
    test.proxy().resume_watches();
    test.until(&map, |_| true).await;
    assert!(
        test.requests_since(mark)
            .await
            .iter()
            .any(|request| request.verb == "list" && request.resource == "configmaps")
    );

    test.proxy().silence_watches();
    test.delete(&map).await;
    test.until(&map, |_| true).await;

    test.sandbox.restart_api_server().await.unwrap();
    test.delete(&map).await;
    test.until(&map, |_| true).await;
    test.addon(&config_map("a", "2")).await;
    test.ready(&addon).await;
}

#[tokio::test]
async fn with_a_third_of_requests_refused_a_hundred_resources_converge() {
    let test = Test::shared().await.behind_proxy().started().await;
    let submit = async |index: usize, value: &str| {
        let name = format!("r{index}");
        test.addon_with(&name, &config_map(&name, value), json!({"timeout": "2s"})).await
    };
    // Half are upgrades, with a timeout shorter than the refusals make them take.
    for addon in join_all((0..50).map(|index| submit(index, "1"))).await {
        test.ready(&addon).await;
    }
    test.operator().idle().await;
    test.proxy().reset();
    test.proxy().throttle(1.0 / 3.0, 1, 38);
    for (index, addon) in join_all((0..100).map(|index| submit(index, "2"))).await.iter().enumerate() {
        assert_eq!(test.ready(addon).await["status"]["revision"], if index < 50 { 2 } else { 1 });
    }

    // A path that names one object is asked for by one pass, so its next request is the retry.
    let log = test.proxy().log();
    let refused = log.iter().enumerate().filter(|(_, request)| {
        matches!(request.outcome, Outcome::Throttled { .. }) && request.path.contains("/configmaps/r")
    });
    let pauses: Vec<_> = refused
        .map(|(index, request)| {
            log[index + 1..].iter().find(|later| later.path == request.path).unwrap().at - request.at
        })
        .collect();
    assert!(pauses.len() > 30 && pauses.iter().all(|pause| *pause >= Duration::from_secs(1)), "{pauses:?}");
}
