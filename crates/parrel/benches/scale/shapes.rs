//! Other shapes of work than many small resources in one process.

use std::{collections::HashSet, time::Instant};

use indicatif::ProgressBar;
use jiff::Timestamp;
use parrel_sandbox::{Options, Request};
use serde_json::{Value, json};

use crate::{
    contenders::helm_install,
    harness::{Operator, Test, shared},
    stage::{
        OPERATOR_FLAGS, Site, Stage, cpu_seconds, is_object_write, peak_mebibytes, rounded,
        until_crds_are_old, until_ready, without_leases,
    },
    stopwatch::median_and_worst,
};

const SINGLE_ROUNDS: usize = 21;
const KNATIVE_ROUNDS: u64 = 3;
const SHARDS: [&str; 3] = ["a", "b", "c"];
const SITES_PER_SHARD: usize = 1000;

/// Parrel and helm in turn install one site, on a cluster where nothing else happens.
pub async fn single(bar: &ProgressBar) -> Value {
    let mut stage = Stage::new(2 * SINGLE_ROUNDS).await;
    stage.test.restart().await;
    until_crds_are_old(&stage.test).await;
    let (test, helm) = (&stage.test, stage.test.sandbox.user().unwrap());
    let (mut ours, mut helms) = (Vec::new(), Vec::new());
    for round in 0..SINGLE_ROUNDS {
        let (addon, mark) = (stage.addon(&Site::numbered(2 * round)), test.mark().await);
        let started = Timestamp::now();
        test.create_object("tenant", &addon).await;
        stage.node.until_started(2 * round + 1).await;
        until_ready(&[test.operator()], round + 1, bar).await;
        ours.push(cost(started, &without_leases(test.requests_since(mark).await)));

        let mark = helm.requests().await.unwrap().len();
        let started = Timestamp::now();
        helm_install(&stage, &helm, Site::numbered(2 * round + 1)).await;
        stage.node.until_started(2 * round + 2).await;
        helms.push(cost(started, &helm.requests().await.unwrap()[mark..]));
    }
    let summary = |costs: &[(f64, usize)]| {
        let (first, later) = costs.split_first().unwrap();
        json!({
            "first": {"ms": rounded(first.0), "requests": first.1},
            "medianMs": rounded(median_and_worst(later.iter().map(|(time, _)| *time).collect()).0),
            "mostRequests": later.iter().map(|(_, requests)| requests).max(),
        })
    };
    json!({"parrel": summary(&ours), "helm": summary(&helms)})
}

/// The milliseconds until the server had made the last object, and the number of requests.
fn cost(started: Timestamp, requests: &[Request]) -> (f64, usize) {
    let made = requests.iter().filter(|it| is_object_write(it)).filter_map(|it| it.completed).max().unwrap();
    (made.duration_since(started).as_millis_f64(), requests.len())
}

/// With Kourier, the real controllers and the sandbox's own node.
pub async fn knative(bar: &ProgressBar) -> Value {
    let Some(mirror) = shared("upstream") else { return Value::Null };
    let (mut times, mut objects) = (Vec::new(), Value::Null);
    bar.set_length(KNATIVE_ROUNDS);
    for _ in 0..KNATIVE_ROUNDS {
        let test = Test::alone(Options::default().without_admission_webhooks()).await;
        let test = test.with_flags(&["--mirror", mirror.to_str().unwrap()]).started().await;
        test.create("{apiVersion: v1, kind: Namespace, metadata: {name: knative-serving}}").await;
        until_crds_are_old(&test).await;
        let resource = json!({
            "apiVersion": "operator.knative.dev/v1beta1",
            "kind": "KnativeServing",
            "metadata": {"name": "knative-serving", "namespace": "knative-serving"},
            "spec": {"ingress": {"kourier": {"enabled": true}}},
        });
        let started = Instant::now();
        objects = test.ready(&test.submit(resource).await).await["status"]["objects"].take();
        times.push(started.elapsed().as_secs_f64());
        bar.inc(1);
    }
    let (median, worst) = median_and_worst(times);
    json!({"objects": objects, "seconds": rounded(median), "worstSeconds": rounded(worst)})
}

/// One resource with so many `ConfigMap`s.
pub async fn large(objects: usize) -> Value {
    let test = Test::alone(Options::default()).await.started().await;
    until_crds_are_old(&test).await;
    let map = |number| {
        format!("---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c{number}}}, data: {{a: b}}}}\n")
    };
    let manifests: String = (0..objects).map(map).collect();
    let (operator, hidden) = (test.operator(), ProgressBar::hidden());
    let (cpu_before, started) = (cpu_seconds(operator), Instant::now());
    test.addon(&manifests).await;
    until_ready(&[operator], 1, &hidden).await;
    json!({
        "seconds": rounded(started.elapsed().as_secs_f64()),
        "cpuSeconds": rounded(cpu_seconds(operator) - cpu_before),
        "peakMiB": peak_mebibytes(operator),
    })
}

pub async fn shards(bar: &ProgressBar) -> Value {
    let size = SHARDS.len() * SITES_PER_SHARD;
    let (stage, mut users, mut operators) = (Stage::new(size).await, Vec::new(), Vec::new());
    for shard in SHARDS {
        let user = stage.test.sandbox.user().unwrap();
        let flags: Vec<_> = OPERATOR_FLAGS.into_iter().chain(["--shard", shard]).map(String::from).collect();
        operators.push(Operator::start(user.kubeconfig(), &flags, &[]).await);
        users.push(user);
    }
    until_crds_are_old(&stage.test).await;
    let addons = Site::all(0..size).zip(SHARDS.iter().cycle()).map(|(site, shard)| {
        let mut addon = stage.addon(&site);
        addon["metadata"]["labels"] = json!({"parrel.dev/shard": shard});
        addon
    });
    let (operators, started): (Vec<_>, _) = (operators.iter().collect(), Instant::now());
    tokio::join!(stage.create(addons), until_ready(&operators, size, bar));
    let seconds = started.elapsed().as_secs_f64();

    let mut writes = Vec::new();
    for user in &users {
        writes.extend(user.requests().await.unwrap().into_iter().filter(is_object_write));
    }
    let objects: HashSet<_> = writes.iter().map(|it| (&it.resource, &it.namespace, &it.name)).collect();
    json!({
        "seconds": rounded(seconds),
        "objects": objects.len(),
        "writesOfObjects": writes.len(),
        "peakMiB": operators.into_iter().map(peak_mebibytes).collect::<Vec<_>>(),
    })
}
