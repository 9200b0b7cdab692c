//! The operator's memory, and the time that a repair and a handover take, with the podinfo sample installed. Linux only.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a benchmark fails by panicking")]

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/e2e/harness/mod.rs"]
mod harness;
mod stopwatch;

use std::time::Instant;

use futures::{StreamExt, stream};
use harness::{Operator, Test, eventually, expect_eq, objects, read, repository};
use parrel_sandbox::Options;
use rustix::process::Signal;
use serde_json::json;
use stopwatch::{median_and_worst, repair};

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

    for (kind, field) in
        [("Deployment", "/spec/template/spec/containers/0/image"), ("Service", "/spec/ports/0/targetPort")]
    {
        let (mut times, mark) = (Vec::new(), test.mark().await);
        for _ in 0..REPAIRS {
            times.push(repair(&test, &test.at(kind, "hello"), field).await);
            test.operator().idle().await;
            test.ready(&sample).await;
        }
        let ((median, worst), requests) = (median_and_worst(times), test.requests_since(mark).await.len());
        println!(
            "{REPAIRS} repairs of a {kind}: median {median:.1} ms, worst {worst:.1} ms, {requests} requests"
        );
    }
    println!("after those repairs: {}", memory(&test));

    test.kill();
    for (signal, rounds) in [(Signal::TERM, 20), (Signal::KILL, 5)] {
        let (median, worst) = median_and_worst(handovers(&mut test, signal, rounds).await);
        println!("{rounds} handovers after {signal:?}: median {median:.2} s, worst {worst:.2} s");
    }
    test.restart().await;

    let addon = test.install("{apiVersion: v1, kind: Secret, metadata: {name: managed}}").await;
    test.assert_quiet().await;
    println!("restarted, managing a Secret: {}", memory(&test));
    let peak = test.operator().kibibytes("VmHWM");
    let filler = "x".repeat(10 * 1024);
    let secret = |index| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": format!("s{index}")}, "stringData": {"a": filler}});
    stream::iter(0..UNRELATED_SECRETS)
        .for_each_concurrent(8, async |index| drop(test.create_object("filler", &secret(index)).await))
        .await;
    test.assert_quiet().await;
    test.ready(&addon).await;
    println!("restarted among {UNRELATED_SECRETS} unrelated Secrets of 10 KiB: {}", memory(&test));
    assert!(test.operator().kibibytes("VmHWM") < peak + 10 * 1024, "unrelated Secrets cost memory");
}

/// Seconds from the signal until the standby has put back a Service that was deleted just after it.
async fn handovers(test: &mut Test, signal: Signal, rounds: usize) -> Vec<f64> {
    let flags = [test.prepare().await, vec!["--leader-elect".into()]].concat();
    let (service, mut times) = (test.at("Service", "hello"), Vec::new());
    let start = async |until| Operator::start_until(until, test.user.kubeconfig(), &flags, &[]).await;
    let mut leader = start("ready").await;
    for _ in 0..rounds {
        let standby = start("standing by").await;
        let started = Instant::now();
        leader.signal(signal);
        leader.terminate().await;
        test.delete(&service).await;
        while test.find(&service).await.is_none() {}
        times.push(started.elapsed().as_secs_f64());
        eventually(async || expect_eq(&standby.count_ready().await, &1)).await;
        leader = standby;
    }
    leader.terminate().await;
    times
}

fn memory(test: &Test) -> String {
    let mebibytes = |field| f64::from(test.operator().kibibytes(field)) / 1024.0;
    format!("{:.1} MiB resident, {:.1} MiB at the peak", mebibytes("VmRSS"), mebibytes("VmHWM"))
}
