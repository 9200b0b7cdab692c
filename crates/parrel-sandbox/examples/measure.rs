//! Times a start, a rollout of many Pods, a restart and a stop: `cargo run --example measure -- [PODS]`.

use std::{error::Error, time::Instant};

use k8s_openapi::api::apps::v1::Deployment;
use kube::{Api, api::PostParams, runtime::wait::await_condition};
use parrel_sandbox::Sandbox;
use serde_json::json;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let pods: i32 = std::env::args().nth(1).map_or(Ok(1000), |count| count.parse())?;
    let mut started = Instant::now();
    let mut lap = |what: &str| {
        println!("{what}: {:.2?}", started.elapsed());
        started = Instant::now();
    };

    let sandbox = Sandbox::start().await?;
    lap("start");

    let labels = json!({ "app": "web" });
    let template = json!({ "metadata": { "labels": labels }, "spec": { "containers": [{ "name": "web", "image": "web" }] } });
    let spec = json!({ "replicas": pods, "selector": { "matchLabels": labels }, "template": template });
    let web = serde_json::from_value(json!({ "metadata": { "name": "web" }, "spec": spec }))?;
    let deployments = Api::<Deployment>::default_namespaced(sandbox.client()?);
    deployments.create(&PostParams::default(), &web).await?;
    let available = |web: Option<&Deployment>| {
        web.and_then(|web| web.status.as_ref()?.available_replicas).unwrap_or(0) == pods
    };
    await_condition(deployments, "web", available).await?;
    lap(&format!("{pods} Pods available"));

    sandbox.restart_api_server().await?;
    lap("restart the API server");
    drop(sandbox);
    lap("stop");
    Ok(())
}
