//! Three ways to install the same sites. Each is timed until the node has made every Deployment available, and Parrel
//! until it has also said so.

use std::{process::Stdio, time::Instant};

use futures::{StreamExt, stream};
use http::Request;
use indicatif::ProgressBar;
use parrel_sandbox::User;
use serde_json::{Value, json};
use wait4::{ResourceUsage, Wait4};

use crate::{
    day_two,
    harness::{objects, run},
    stage::{
        AT_ONCE, Site, Stage, cpu_seconds, helm, peak_mebibytes, rounded, tally, until_crds_are_old,
        until_ready, without_leases,
    },
};

const HELMS_AT_ONCE: usize = 8;

#[derive(Clone, Copy)]
pub enum Contender {
    Floor,
    Parrel,
    Helm,
}

impl Contender {
    pub const ALL: [Self; 3] = [Self::Floor, Self::Parrel, Self::Helm];

    pub fn name(self) -> &'static str {
        match self {
            Self::Floor => "floor",
            Self::Parrel => "parrel",
            Self::Helm => "helm",
        }
    }

    pub async fn race(self, size: usize, bar: &ProgressBar) -> Value {
        let stage = Stage::new(size).await;
        bar.set_length(size as u64);
        match self {
            Self::Floor => floor(&stage, size, bar).await,
            Self::Parrel => Box::pin(parrel(stage, size, bar)).await,
            Self::Helm => helm_cli(&stage, size, bar).await,
        }
    }
}

async fn parrel(mut stage: Stage, size: usize, bar: &ProgressBar) -> Value {
    let mut figures = install(&mut stage, size, |addon| addon, bar).await;
    if size >= 1000 {
        figures["then"] = Box::pin(day_two::measure(&mut stage, size, bar)).await;
    }
    figures
}

/// Parrel alone, with Services that get no address: the API server takes longer for each one that it has given out.
pub async fn headless(size: usize, bar: &ProgressBar) -> Value {
    let without_address = |mut addon: Value| {
        addon["spec"]["values"] = json!({"headless": true});
        addon
    };
    install(&mut Stage::new(size).await, size, without_address, bar).await
}

async fn install(stage: &mut Stage, size: usize, adapt: fn(Value) -> Value, bar: &ProgressBar) -> Value {
    stage.test.restart().await;
    until_crds_are_old(&stage.test).await;
    let (mark, operator) = (stage.test.mark().await, stage.test.operator());
    let (idle, cpu_before, started) = (peak_mebibytes(operator), cpu_seconds(operator), Instant::now());
    let operators = [operator];
    tokio::join!(
        stage.create(Site::all(0..size).map(|site| adapt(stage.addon(&site)))),
        until_ready(&operators, size, bar)
    );
    let (seconds, cpu) = (started.elapsed().as_secs_f64(), cpu_seconds(operator) - cpu_before);
    let requests = without_leases(stage.test.requests_since(mark).await);
    json!({
        "seconds": rounded(seconds),
        "cpuSeconds": rounded(cpu),
        "idleMiB": idle,
        "peakMiB": peak_mebibytes(operator),
        "requests": requests.len(),
        "requestsByType": tally(&requests),
    })
}

/// One apply for each object, rendered beforehand, with no check, order or record.
async fn floor(stage: &Stage, size: usize, bar: &ProgressBar) -> Value {
    let rendered = run(helm().args(["template", "placeholder"]).arg(&stage.archive), "").unwrap();
    let mut applies = Vec::new();
    for site in Site::all(0..size) {
        for mut object in objects(&rendered.replace("placeholder", &site.name)) {
            object["metadata"]["namespace"] = site.namespace.as_str().into();
            let uri = format!("{}?fieldManager=floor", stage.test.ref_of(&object).path());
            let request = Request::patch(uri).header("content-type", "application/apply-patch+yaml");
            applies.push(request.body(object.to_string().into_bytes()).unwrap());
        }
    }
    bar.set_length(applies.len() as u64);
    let user = stage.test.sandbox.user().unwrap();
    let (client, started) = (user.client().unwrap(), Instant::now());
    let apply = async |request| {
        client.request_text(request).await.unwrap();
        bar.inc(1);
    };
    stream::iter(applies).for_each_concurrent(AT_ONCE, apply).await;
    stage.node.until_started(size).await;
    let seconds = started.elapsed().as_secs_f64();
    json!({"seconds": rounded(seconds), "requests": user.requests().await.unwrap().len()})
}

/// With no figure for memory, since the peak that the kernel gives for a child includes this process's.
async fn helm_cli(stage: &Stage, size: usize, bar: &ProgressBar) -> Value {
    let (user, started) = (stage.test.sandbox.user().unwrap(), Instant::now());
    let installs = stream::iter(Site::all(0..size)).map(|site| helm_install(stage, &user, site));
    let costs: Vec<_> = installs.buffer_unordered(HELMS_AT_ONCE).inspect(|_| bar.inc(1)).collect().await;
    stage.node.until_started(size).await;
    json!({
        "seconds": rounded(started.elapsed().as_secs_f64()),
        "cpuSeconds": rounded(costs.iter().map(|it| (it.utime + it.stime).as_secs_f64()).sum()),
        "requests": user.requests().await.unwrap().len(),
    })
}

pub async fn helm_install(stage: &Stage, user: &User, site: Site) -> ResourceUsage {
    let mut command = helm();
    command.args(["install", &site.name, "--namespace", &site.namespace]).arg(&stage.archive);
    command.env("KUBECONFIG", user.kubeconfig()).stdout(Stdio::null());
    command.env("KUBECACHEDIR", stage.test.sandbox.dir().join("discovery"));
    let ended = tokio::task::spawn_blocking(move || command.spawn()?.wait4()).await.unwrap().unwrap();
    assert!(ended.status.success(), "helm could not install {}", site.name);
    ended.rusage
}
