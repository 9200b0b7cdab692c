//! CoreDNS, and a Pod that asks it for a name several times a second from its install to the story's end.

use serde_json::{Value, json};

use super::{images::COREDNS_VERSION, target::Target};
use crate::harness::{Ref, assert_has, eventually, expect_eq, message};

pub const PODS: &str = "/api/v1/namespaces/kube-system/pods?labelSelector=k8s-app%3Dkube-dns";
pub const CLIENT: &str = "client";
/// Only ever looked up.
const ADDRESSES: [&str; 2] = ["198.51.100.7", "198.51.100.8"];

/// It adopts the DNS that a cluster came with, and never takes DNS away.
fn resource(target: &Target, corefile: Option<&str>, timeout: &str) -> Value {
    let controls = json!({"parrel.dev/adopt": "true", "parrel.dev/deletionPolicy": "Orphan", "parrel.dev/timeout": timeout});
    let mut spec = if target.has_stand_ins { json!({"version": COREDNS_VERSION}) } else { json!({}) };
    if let Some(corefile) = corefile {
        spec["corefile"] = corefile.into();
    }
    json!({
        "apiVersion": "addons.x-k8s.io/v1alpha1",
        "kind": "CoreDNS",
        "metadata": {"name": "dns", "namespace": "kube-system", "annotations": controls},
        "spec": spec,
    })
}

fn corefile_with(plugin: &str) -> String {
    format!(
        ".:53 {{
    errors
    health
    ready
    {plugin}
    kubernetes {{{{ .DNSDomain }}}} in-addr.arpa ip6.arpa {{
        fallthrough in-addr.arpa ip6.arpa
    }}
    forward . /etc/resolv.conf
}}
"
    )
}

fn corefile_naming(address: &str) -> String {
    corefile_with(&format!("hosts {{\n{address} new.parrel.test\nfallthrough\n}}"))
}

pub async fn install(target: &Target) -> Ref {
    let dns = target.apply_as("kubectl", resource(target, None, "5m")).await;
    tokio::join!(target.reason(&dns, "Healthy"), target.start_pod(CLIENT, include_str!("ask.sh")));
    every_query_was_answered(target).await;
    target.passed("CoreDNS answers another Pod");
    dns
}

/// From the first answer until some queries after this call.
pub async fn every_query_was_answered(target: &Target) {
    let count = async || {
        let log = target.kubectl(&["logs", CLIENT]).await?;
        let unanswered: Vec<_> = log.lines().filter(|line| !line.starts_with("answered")).collect();
        assert!(unanswered.is_empty(), "of {} queries: {unanswered:#?}", log.lines().count());
        let over = |protocol: &str| log.lines().filter(|line| line.ends_with(protocol)).count();
        Ok(over("udp").min(over("tcp")))
    };
    let enough = eventually(count).await + 3;
    eventually(async || expect_eq(&count().await?.min(enough), &enough)).await;
}

/// The webhook fails open, so it takes effect once its Service has an endpoint. A dry run stores nothing until then.
pub async fn a_corefile_that_cannot_be_parsed_is_refused_by_the_webhook(target: &Target, dns: &Ref) {
    let bad = resource(target, Some(".:53 {\n    health\n    ready\n"), "5m");
    let refusal = eventually(async || match target.try_apply("kubectl", &bad, "&dryRun=All").await {
        Ok(_) => Err("that it was accepted".into()),
        Err((_, refusal)) => Ok(refusal),
    })
    .await;
    assert_has(&refusal, &["admission webhook", "denied the request", "spec.corefile", "line"]);
    assert_eq!(target.get(dns).await["spec"]["corefile"], Value::Null);
    target.passed("the webhook refuses a bad Corefile");
}

/// Twice, since only the package's Corefile has a `lameduck` that keeps its server up for a while.
pub async fn a_new_corefile_is_served(target: &Target, dns: &Ref) {
    for address in ADDRESSES {
        let old = pods(target).await;
        target.apply_as("kubectl", resource(target, Some(&corefile_naming(address)), "5m")).await;
        target.reason(dns, "Healthy").await;
        eventually(async || expect_eq(&pods(target).await.into_iter().find(|pod| old.contains(pod)), &None))
            .await;
        assert_has(&look_up_new_name(target).await, &[address]);
        every_query_was_answered(target).await;
    }
    target.passed("DNS answers throughout two changes of Corefile");
}

/// Only the server can know that it has no such plugin.
pub async fn a_crash_reaches_status_and_the_upgrade_goes_back(target: &Target, dns: &Ref) {
    let good = pods(target).await;
    target.apply_as("kubectl", resource(target, Some(&corefile_with("no_such_plugin")), "30s")).await;
    let rolled_back = target.reason(dns, "RolledBack").await;
    assert_has(
        &message(&rolled_back),
        &["container coredns", "exit code 1 (Error)", "it said: ", "Unknown directive 'no_such_plugin'"],
    );
    eventually(async || expect_eq(&pods(target).await.len(), &good.len())).await;
    assert_eq!(pods(target).await, good);
    assert_has(&look_up_new_name(target).await, &[ADDRESSES[1]]);
    every_query_was_answered(target).await;
    target.passed("a crash reaches status, and the upgrade goes back");

    target.apply_as("kubectl", resource(target, Some(&corefile_naming(ADDRESSES[1])), "5m")).await;
    target.reason(dns, "Healthy").await;
}

async fn look_up_new_name(target: &Target) -> String {
    eventually(async || target.exec(CLIENT, &["nslookup", "-type=a", "new.parrel.test."]).await).await
}

async fn pods(target: &Target) -> Vec<Value> {
    target.list(PODS).await.iter().map(|pod| pod["metadata"]["name"].clone()).collect()
}
