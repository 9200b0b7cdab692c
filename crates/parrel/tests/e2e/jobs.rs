//! A plain Job runs once for each change of what it runs.

use parrel_sandbox::Fate;
use serde_json::{Value, json};

use crate::{
    fixtures::{config_map, job},
    harness::{Test, uid},
};

async fn runs(test: &Test) -> usize {
    test.user
        .writes()
        .await
        .unwrap()
        .iter()
        .filter(|it| it.resource == "jobs" && it.code == Some(201))
        .count()
}

#[tokio::test]
async fn a_job_that_finishes_while_the_operator_is_down_expires_only_when_that_is_recorded() {
    let mut test = Test::start().await;
    test.set_fate("job", Fate::Hold);
    let (addon, at) =
        (test.addon(&job("once", "job", "ttlSecondsAfterFinished: 0,")).await, test.at("Job", "once"));
    let running = test.until(&at, |live| live["status"]["active"] == 1).await;
    assert_eq!(running["spec"]["ttlSecondsAfterFinished"], Value::Null);
    test.kill();
    test.set_fate("job", Fate::Run);
    test.until(&at, |live| live["status"]["completionTime"].is_string()).await;
    test.restart().await;
    test.until_gone(&at).await;
    test.ready(&addon).await;
    test.assert_quiet().await;
    assert_eq!(runs(&test).await, 1);
    assert_eq!(test.events(&addon, "Repaired", 0).await, [""; 0]);
}

#[tokio::test]
async fn a_job_whose_labels_alone_change_does_not_run_again() {
    let mut test = Test::start().await;
    let jobs = |label: u32, image: &str| {
        let labelled = |name: &str, spec: &str| {
            job(name, image, spec)
                .replace(
                    &format!("{{name: {name}}}"),
                    &format!("{{name: {name}, labels: {{chart: v{label}}}}}"),
                )
                .replace("template: {", &format!("template: {{metadata: {{labels: {{chart: v{label}}}}}, "))
        };
        labelled("stays", "") + &labelled("expires", "ttlSecondsAfterFinished: 0,") + &config_map("a", "")
    };
    let at = test.at("Job", "stays");
    test.install(&jobs(1, "job:1")).await;
    test.until_gone(&test.at("Job", "expires")).await;
    let first = test.get(&at).await;
    test.install(&jobs(2, "job:1")).await;
    let second = test.get(&at).await;
    assert_eq!((uid(&second), &second["metadata"]["labels"]["chart"]), (uid(&first), &json!("v2")));
    test.assert_quiet().await;
    assert_eq!(runs(&test).await, 2);

    test.install(&jobs(2, "job:2")).await;
    assert_eq!(runs(&test).await, 4);
}
