//! The operator's memory and the time that a repair takes, with the podinfo sample installed. Linux only.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a benchmark fails by panicking")]

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/e2e/harness/mod.rs"]
mod harness;

use std::{pin::pin, time::Instant};

use futures::{StreamExt, TryStreamExt, stream};
use harness::{Test, container, objects, read, repository};
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{Api, WatchEvent, WatchParams};
use parrel_sandbox::Options;
use serde_json::json;

const REPAIRS: usize = 100;
const UNRELATED_SECRETS: usize = 20_000;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let mut test = Test::alone(Options::default()).await.started().await;
    println!("idle: {}", memory(&test));
    let sample =
        test.submit(objects(&read(repository().join("config/samples/podinfo.yaml"))).remove(0)).await;
    test.ready(&sample).await;
    println!("with the sample installed: {}", memory(&test));

    let (mut times, mark) = (Vec::new(), test.mark().await);
    for round in 0..REPAIRS {
        times.push(repair(&test, round).await);
        test.operator().idle().await;
        test.ready(&sample).await;
    }
    times.sort_by(f64::total_cmp);
    println!(
        "repair of a Deployment's image, {REPAIRS} times: median {:.1} ms, worst {:.1} ms",
        times[REPAIRS / 2],
        times[REPAIRS - 1]
    );
    let requests = test.requests_since(mark).await;
    let conflicts = requests.iter().filter(|request| request.code == Some(409)).count();
    println!("they took {} requests, of which {conflicts} were conflicts", requests.len());
    println!("after those repairs: {}", memory(&test));

    let addon = test.install("{apiVersion: v1, kind: Secret, metadata: {name: managed}}").await;
    test.assert_quiet().await;
    println!("restarted, managing a Secret: {}", memory(&test));
    let filler = "x".repeat(10 * 1024);
    let secret = |index| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": format!("s{index}")}, "stringData": {"a": filler}});
    stream::iter(0..UNRELATED_SECRETS)
        .for_each_concurrent(8, async |index| drop(test.create_object("filler", &secret(index)).await))
        .await;
    test.assert_quiet().await;
    test.ready(&addon).await;
    println!("restarted among {UNRELATED_SECRETS} unrelated Secrets of 10 KiB: {}", memory(&test));
}

/// Milliseconds from sending the edit until a watch shows the declared image again.
async fn repair(test: &Test, round: usize) -> f64 {
    let at = test.at("Deployment", "hello");
    let before = test.get(&at).await;
    let deployments = Api::<Deployment>::namespaced(test.sandbox.client().unwrap(), &test.name);
    let (this_one, from) = (
        WatchParams::default().fields("metadata.name=hello"),
        before["metadata"]["resourceVersion"].as_str().unwrap(),
    );
    let mut changes = pin!(deployments.watch(&this_one, from).await.unwrap());

    let started = Instant::now();
    let edit = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": format!("edited:{round}")}]);
    let edited = test.edit(&at, edit).await["metadata"]["generation"].as_i64();
    loop {
        if let WatchEvent::Modified(live) = changes.try_next().await.unwrap().unwrap()
            && live.metadata.generation > edited
            && container(&json!(live))["image"] == container(&before)["image"]
        {
            return started.elapsed().as_secs_f64() * 1000.0;
        }
    }
}

fn memory(test: &Test) -> String {
    let status = read(format!("/proc/{}/status", test.operator().id()));
    let mebibytes = |field: &str| {
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    };
    format!("{:.1} MiB resident, {:.1} MiB at the peak", mebibytes("VmRSS:"), mebibytes("VmHWM:"))
}
