//! Replicas that take turns, and operators that split the work.
//!
//! The bounds on a handover are checked by what makes them hold, not by a clock: a Lease that lasts longer than the
//! test's patience can only be taken if it was released. `make bench` times both kinds.

use jiff::Timestamp;
use parrel_sandbox::{Options, Proxy, Request, User};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    fixtures::{config_map, podinfo},
    harness::{Operator, Ref, Test, assert_has, eventually, expect_eq, parrel, run},
};

const USUAL_LEASE: &str = "--lease-duration=15";

/// Each has a user of its own, so that the audit log tells them apart.
struct Replica {
    operator: Operator,
    user: User,
    proxy: Proxy,
}

impl Replica {
    async fn start(test: &mut Test, until: &str) -> Self {
        let (flags, user) = (test.prepare().await, test.sandbox.user().unwrap());
        let proxy = test.sandbox.proxy(&user).unwrap();
        Self { operator: Operator::start_until(until, proxy.kubeconfig(), &flags, &[]).await, user, proxy }
    }

    async fn pair(lease: &str) -> (Test, Self, Self) {
        let mut test = Test::shared().await.with_flags(&["--leader-elect", lease]);
        let (leader, standby) =
            (Self::start(&mut test, "ready").await, Self::start(&mut test, "standing by").await);
        (test, leader, standby)
    }

    async fn until_leading(&self, is_leading: bool) {
        eventually(async || expect_eq(&self.operator.metric("parrel_leader").await, &is_leading.into()))
            .await;
    }
}

async fn work(user: &User) -> Vec<Request> {
    user.writes().await.unwrap().into_iter().filter(|write| write.resource != "leases").collect()
}

/// The last write of one had ended before the first of the other arrived.
async fn assert_took_turns(first: &User, second: &User) {
    let ended = work(first).await.iter().map(|write| write.completed.unwrap()).max().unwrap();
    let began = work(second).await.iter().map(|write| write.received).min().unwrap();
    assert!(ended < began, "{ended} is not before {began}");
}

fn lease_of(test: &Test) -> Ref {
    Ref::new("coordination.k8s.io/v1", "Lease", &test.records_namespace(), &test.installation_name())
}

fn time(lease: &Value, field: &str) -> Timestamp {
    lease["spec"][field].as_str().unwrap().parse().unwrap()
}

fn many(count: usize, value: &str) -> String {
    (0..count).map(|index| config_map(&format!("c{index}"), value)).collect()
}

#[tokio::test]
async fn a_standby_writes_nothing_and_takes_over_from_a_killed_leader_when_its_lease_lapses() {
    let (test, leader, standby) = Replica::pair(USUAL_LEASE).await;
    test.install(&config_map("a", "1")).await;
    assert_eq!(standby.operator.http("/readyz").await.0, 200);
    assert_eq!(standby.user.writes().await.unwrap(), []);

    // As when the leader's machine also ran the API server that the standby watches.
    standby.proxy.silence_watches();
    let unseen = test.get(&lease_of(&test)).await;
    test.until(&lease_of(&test), |lease| *lease != unseen).await;
    drop(leader.operator);
    let last = test.get(&lease_of(&test)).await;
    test.install(&config_map("a", "2")).await;
    let taken = test.get(&lease_of(&test)).await;
    assert_eq!(taken["spec"]["leaseTransitions"], 1);
    assert!(time(&taken, "acquireTime").duration_since(time(&last, "renewTime")).as_secs() >= 15);
    assert_took_turns(&leader.user, &standby.user).await;
}

#[tokio::test]
async fn sigterm_in_mid_apply_hands_over_without_waiting_for_the_lease() {
    let (test, mut leader, standby) = Replica::pair("--lease-duration=3600").await;
    let addon = test.addon(&many(150, "1")).await;
    test.until(&test.at("ConfigMap", "c0"), |_| true).await;
    assert!(leader.operator.terminate().await.success());
    test.ready(&addon).await;
    test.install(&config_map("a", "1")).await;
    assert_took_turns(&leader.user, &standby.user).await;
}

#[tokio::test]
async fn a_leader_that_is_cut_off_stops_writing_in_time_and_stands_by() {
    let (test, leader, mut standby) = Replica::pair(USUAL_LEASE).await;
    let addon = test.install(&many(20, "0")).await;
    leader.proxy.cut_off("/leases");
    // There is work for as long as it would take any.
    let mut round = 0;
    eventually(async || {
        round += 1;
        test.addon(&many(20, &round.to_string())).await;
        expect_eq(&standby.operator.metric("parrel_leader").await, &1)
    })
    .await;
    test.addon(&many(20, "last")).await;
    test.ready(&addon).await;
    assert_took_turns(&leader.user, &standby.user).await;
    assert_has(&leader.operator.log(), &["the Lease is lost"]);
    assert_eq!(leader.operator.http("/readyz").await.0, 200);

    leader.proxy.reset();
    standby.operator.terminate().await;
    leader.until_leading(true).await;
    test.install(&config_map("a", "1")).await;
}

#[tokio::test]
async fn a_leader_that_was_paused_writes_nothing_when_it_wakes() {
    let (test, leader, standby) = Replica::pair(USUAL_LEASE).await;
    let addon = test.addon(&many(150, "1")).await;
    test.until(&test.at("ConfigMap", "c0"), |_| true).await;
    leader.operator.idle().await;
    leader.operator.signal(Signal::STOP);
    test.addon(&many(20, "2")).await;
    test.ready(&addon).await;
    leader.operator.signal(Signal::CONT);
    leader.until_leading(false).await;
    assert_took_turns(&leader.user, &standby.user).await;
}

#[tokio::test]
async fn the_lease_is_renewed_though_a_third_of_requests_are_refused() {
    let mut test = Test::shared().await.with_flags(&["--leader-elect"]);
    let leader = Replica::start(&mut test, "ready").await;
    let first = test.get(&lease_of(&test)).await;
    leader.proxy.throttle(1.0 / 3.0, 0, 38);
    test.install(&many(40, "1")).await;
    let term = |lease: &Value| time(lease, "renewTime").duration_since(time(&first, "renewTime")).as_secs();
    test.until(&lease_of(&test), |lease| term(lease) > 10).await;
    assert!(!leader.operator.log().contains("the Lease is lost"));
}

#[tokio::test]
async fn operators_for_different_namespaces_lead_at_once_and_keep_to_their_own() {
    let mut test = Test::alone(Options::default()).await.with_flags(&["--leader-elect"]);
    for name in ["a", "b", "c", "unserved"] {
        test.create(&format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}}}}}")).await;
    }
    let mut operators = Vec::new();
    for namespaces in ["a,b", "c"] {
        test.flags.splice(1.., ["--namespace".into(), namespaces.into()]);
        operators.push((namespaces, Replica::start(&mut test, "ready").await));
    }
    let unserved = test.submit(podinfo("unserved", "web", json!({}))).await;
    for namespace in ["a", "b", "c"] {
        test.ready(&test.submit(podinfo(namespace, "web", json!({}))).await).await;
    }
    assert_eq!(test.get(&unserved).await["status"], Value::Null);
    for (namespaces, replica) in &operators {
        let is_own = |it: &Request| {
            ["", "parrel-system"].into_iter().chain(namespaces.split(',')).any(|own| own == it.namespace)
        };
        assert!(work(&replica.user).await.iter().all(is_own));
    }

    // A new list of one namespace says nothing of the other.
    test.sandbox.compact().await.unwrap();
    for namespace in ["a", "b"] {
        let service = test.at_in(namespace, "Service", "web");
        test.delete(&service).await;
        test.until(&service, |_| true).await;
    }
    let refusal = run(parrel().args(["run", "--namespace=a", "--kinds=clusteraddon"]), "").unwrap_err();
    assert_has(&refusal, &["clusteraddon: it is cluster-scoped"]);
}

#[tokio::test]
async fn a_kind_whose_crd_is_absent_holds_up_no_other_and_is_served_when_it_comes() {
    let mut test = Test::alone(Options::default()).await.with_flags(&["--skip-crds", "--leader-elect"]);
    run(&mut test.cli(&["install", "--crds-only", "--kinds=clusteraddon"]), "").unwrap();
    test.restart().await;
    test.install(&config_map("a", "1")).await;
    assert_has(&test.operator().log(), &["it is not installed", "myappresources.podinfo.podinfo.com"]);
    run(&mut test.cli(&["install", "--crds-only", "--kinds=myappresource"]), "").unwrap();
    test.ready(&test.submit(podinfo(&test.name, "web", json!({}))).await).await;
}
