//! What an operator with many resources costs once they are installed.

use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use serde_json::{Map, Value, json};

use crate::{
    stage::{
        Site, Stage, cpu_seconds, peak_mebibytes, rounded, server_times, tally, until_ready, without_leases,
    },
    stopwatch::{median_and_worst, repair},
};

const IDLE_FOR: Duration = Duration::from_secs(30);
const REPAIRS: usize = 100;
const UPGRADES: usize = 10;
/// Enough that a thousand still wait when the last of the timings begins.
const FLOOD: usize = 1400;
const REPAIRS_IN_FLOOD: usize = 10;
const EDITS: [(&str, &str); 3] = [
    ("ConfigMap", "/data/greeting"),
    ("Service", "/spec/ports/0/targetPort"),
    ("Deployment", "/spec/template/spec/containers/0/image"),
];

pub async fn measure(stage: &mut Stage, size: usize, bar: &ProgressBar) -> Value {
    let mut figures = Map::new();
    bar.set_message("idle");
    figures.insert("idle".into(), idle(stage).await);
    bar.set_message("restart");
    figures.insert("restart".into(), restart(stage, size, bar).await);
    bar.set_message("repairs");
    figures.insert("repairMs".into(), repairs(stage, size, bar).await);
    figures.insert("upgrade".into(), upgrades(stage).await);
    bar.set_message("flood");
    figures.insert("flood".into(), flood(stage, size).await);
    figures.into()
}

async fn idle(stage: &Stage) -> Value {
    let (mark, operator) = (stage.test.mark().await, stage.test.operator());
    let before = cpu_seconds(operator);
    tokio::time::sleep(IDLE_FOR).await;
    json!({
        "percentOfCore": rounded((cpu_seconds(operator) - before) / IDLE_FOR.as_secs_f64() * 100.0),
        "requests": tally(&stage.test.requests_since(mark).await),
    })
}

async fn repairs(stage: &Stage, size: usize, bar: &ProgressBar) -> Value {
    bar.set_length((REPAIRS * EDITS.len()) as u64);
    let mut figures = Map::new();
    for (kind, field) in EDITS {
        let (mut times, mark) = (Vec::new(), stage.test.mark().await);
        for site in Site::all(0..size).step_by(size / REPAIRS) {
            times.push(repair(&stage.test, &stage.at(&site, kind), field).await);
            stage.test.operator().idle().await;
            bar.inc(1);
        }
        let (mut summary, requests) = (summary(times), without_leases(stage.test.requests_since(mark).await));
        summary["serverMs"] = json!(server_times(&requests));
        figures.insert(kind.into(), summary);
    }
    bar.set_position(0);
    until_ready(&[stage.test.operator()], size, bar).await;
    figures.into()
}

fn summary(times: Vec<f64>) -> Value {
    let (median, worst) = median_and_worst(times);
    json!({"median": rounded(median), "worst": rounded(worst)})
}

/// Changes the `ConfigMap` alone. Returns the milliseconds until that is Ready.
async fn upgrade(stage: &Stage, site: &Site) -> f64 {
    let (addon, started) = (stage.at(site, "Addon"), Instant::now());
    stage.test.edit(&addon, json!({"spec": {"values": {"greeting": "hello again"}}})).await;
    stage.test.reason(&addon, "Healthy").await;
    started.elapsed().as_secs_f64() * 1000.0
}

async fn upgrades(stage: &Stage) -> Value {
    let mark = stage.test.mark().await;
    for site in Site::all(1..1 + UPGRADES) {
        upgrade(stage, &site).await;
    }
    stage.test.operator().idle().await;
    let requests = without_leases(stage.test.requests_since(mark).await);
    json!({"upgrades": UPGRADES, "requests": requests.len(), "requestsByType": tally(&requests)})
}

/// Once with nothing changed, and once with an object of the site that is listed last deleted meanwhile.
async fn restart(stage: &mut Stage, size: usize, bar: &ProgressBar) -> Value {
    stage.test.take_operator().terminate().await;
    let (mark, started) = (stage.test.mark().await, Instant::now());
    stage.test.restart().await;
    until_ready(&[stage.test.operator()], size, bar).await;
    let (seconds, peak) = (started.elapsed().as_secs_f64(), peak_mebibytes(stage.test.operator()));
    let (writes, reads): (Vec<_>, Vec<_>) = without_leases(stage.test.requests_since(mark).await)
        .into_iter()
        .partition(|it| it.is_write() || it.dry_run);

    stage.test.take_operator().terminate().await;
    let map = stage.at(&Site::numbered(size - 1), "ConfigMap");
    stage.test.delete(&map).await;
    let started = Instant::now();
    stage.test.restart().await;
    stage.test.until(&map, |_| true).await;
    let repaired = started.elapsed().as_secs_f64();
    until_ready(&[stage.test.operator()], size, bar).await;
    json!({
        "seconds": rounded(seconds),
        "peakMiB": peak,
        "writes": writes.len(),
        "reads": reads.len(),
        "readsByType": tally(&reads),
        "repairedAfterSeconds": rounded(repaired),
    })
}

/// The first team asks for many installs at once, and the last has an object edited and a change to make.
async fn flood(stage: &Stage, size: usize) -> Value {
    let of_first_team = |site: Site| stage.addon(&Site { name: site.name, ..Site::numbered(0) });
    stage.create(Site::all(size..size + FLOOD).map(of_first_team)).await;
    let (kind, field) = EDITS[1];
    let mut times = Vec::new();
    for site in Site::all(size - REPAIRS_IN_FLOOD..size) {
        times.push(repair(&stage.test, &stage.at(&site, kind), field).await);
    }
    let change = upgrade(stage, &Site::numbered(size - 1)).await;
    let queued = stage.test.operator().metric("parrel_queued").await;
    json!({"repairMs": summary(times), "otherTenantsUpgradeMs": rounded(change), "stillQueued": queued})
}
