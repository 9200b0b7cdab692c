//! Metrics, alert rules and the dashboard.

use std::{collections::BTreeSet, process::Command};

use base64::{Engine, engine::general_purpose::STANDARD};
use parrel_manifest::{items, yaml};
use serde_json::{Value, json};

use crate::{
    fixtures::{config_map, podinfo},
    harness::{Test, assert_has, https, objects, parrel, promtool, run},
};

/// The rules, and the dashboard.
fn monitoring() -> (Value, Value) {
    let all = objects(&run(parrel().args(["manifests", "--monitoring", "--kinds=addon"]), "").unwrap());
    let of = |kind: &str| all.iter().find(|it| it["kind"] == kind).unwrap();
    let dashboard = of("ConfigMap")["data"]["parrel.json"].as_str().unwrap();
    (of("PrometheusRule")["spec"].clone(), serde_json::from_str(dashboard).unwrap())
}

#[tokio::test]
async fn promtool_accepts_the_metrics_and_every_query_names_one_that_exists() {
    let Some(promtool) = promtool() else { return };
    let test = Test::start().await;
    let addon = test.install(&config_map("a", "1")).await;
    test.delete(&test.at("ConfigMap", "a")).await;
    test.events(&addon, "Repaired", 1).await;
    test.stalled(
        &test.submit(podinfo(&test.name, "bad", json!({"image": {"tag": "a b"}}))).await,
        "InvalidSpec",
    )
    .await;
    test.operator().idle().await;
    let (_, metrics) = test.operator().http("/metrics").await;
    run(Command::new(&promtool).args(["check", "metrics"]), &metrics).unwrap();
    assert_has(&metrics, &[r#"parrel_resources{kind="MyAppResource",phase="Stalled"} 1"#]);
    let naming: Vec<_> = metrics.lines().filter(|line| line.contains(&test.name)).collect();
    let labels =
        format!(r#"kind="MyAppResource",resource_namespace="{}",name="bad",reason="InvalidSpec""#, test.name);
    assert_eq!(naming, [format!("parrel_resource_unready{{{labels}}} 1")]);

    let (mut rules, dashboard) = monitoring();
    let record = |panel: &Value| json!({"record": format!("panel{}", panel["id"]), "expr": panel["targets"][0]["expr"]});
    let panels: Value = items(&dashboard["panels"]).iter().map(record).collect();
    rules["groups"].as_array_mut().unwrap().push(json!({"name": "dashboard", "rules": panels}));
    let (file, queries) = (tempfile::NamedTempFile::new().unwrap(), yaml::to_string(&rules));
    std::fs::write(&file, &queries).unwrap();
    assert_has(
        &run(Command::new(&promtool).args(["check", "rules"]).arg(file.path()), "").unwrap(),
        &["17 rules"],
    );
    let words = queries.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
    let named: BTreeSet<_> = words.filter(|word| word.starts_with("parrel_")).collect();
    // This operator has no webhooks and no failing source; the tests of those read these two.
    let missing: Vec<_> = named.into_iter().filter(|name| !metrics.contains(&format!("\n{name}"))).collect();
    assert_eq!(missing, ["parrel_admissions_total", "parrel_source_failing"]);
}

#[test]
fn the_alerts_fire_when_they_should() {
    let (Some(promtool), directory) = (promtool(), tempfile::tempdir().unwrap()) else { return };
    let expect = |time: &str, alerts: &[&str]| {
        let samples: Value = alerts
            .iter()
            .map(|it| json!({"labels": format!("{{alertname=\"{it}\"}}"), "value": 1}))
            .collect();
        json!({"expr": "count by (alertname) (ALERTS{alertstate='firing'})", "eval_time": time, "exp_samples": samples})
    };
    let series = [
        ("parrel_leader{job='parrel'}", "1x60 0x60"),
        ("parrel_resources{job='parrel', kind='Addon', phase='Stalled'}", "0x60 1x60"),
        ("parrel_resources{job='parrel', kind='Addon', phase='Reconciling'}", "0x60 1x60"),
        ("parrel_repairs_total{job='parrel', kind='Addon'}", "0x60 0+2x60"),
        ("parrel_api_requests_total{job='parrel', code='200'}", "0+9x120"),
        ("parrel_api_requests_total{job='parrel', code='500'}", "0x60 0+9x60"),
        ("parrel_source_failing{job='parrel', kind='Addon', name='a'}", "_x60 1x60"),
        ("parrel_queued{job='parrel'}", "3x60 500x60"),
    ];
    let rules = monitoring().0;
    let all: Vec<_> =
        items(&rules["groups"][0]["rules"]).iter().map(|it| it["alert"].as_str().unwrap()).collect();
    let case = json!({
        "interval": "1m",
        "input_series": series.map(|(series, values)| json!({"series": series, "values": values})),
        "promql_expr_test": [expect("59m", &[]), expect("119m", &all)],
    });
    let write =
        |name, value: &Value| std::fs::write(directory.path().join(name), yaml::to_string(value)).unwrap();
    write("rules.yaml", &rules);
    write("test.yaml", &json!({"rule_files": ["rules.yaml"], "tests": [case]}));
    run(Command::new(promtool).current_dir(&directory).args(["test", "rules", "test.yaml"]), "").unwrap();
}

#[tokio::test]
async fn secure_metrics_go_only_to_those_whom_kubernetes_allows() {
    let test = Test::shared().await.only("myappresource").with_flags(&["--metrics-secure"]).started().await;
    let (name, namespace) = (test.installation_name(), test.records_namespace());
    let secret = test.until(&test.at_in(&namespace, "Secret", &format!("{name}-tls")), |_| true).await;
    // After its own write of status, the operator has surely seen the Secret.
    test.ready(&test.submit(podinfo(&test.name, "a", json!({}))).await).await;
    let trusted =
        String::from_utf8(STANDARD.decode(secret["data"]["ca.crt"].as_str().unwrap()).unwrap()).unwrap();
    let (address, host) = (test.operator().address_of("metrics"), format!("{name}.{namespace}.svc"));
    let scrape = async |token: Option<&str>| https(&address, &host, &trusted, "/metrics", token).await;

    let scraper = test.sandbox.user_without_rights().unwrap();
    assert_eq!(test.operator().http("/metrics").await.0, 404);
    for (token, code) in [(None, 401), (Some("made-up"), 401), (Some(scraper.token()), 403)] {
        assert_eq!(scrape(token).await.0, code);
    }
    let installer = run(parrel().args(["manifests", "--metrics-secure", "--name", &name]), "").unwrap();
    let role = format!("{name}-metrics-reader");
    test.apply_as(
        "installer",
        objects(&installer).into_iter().find(|it| it["metadata"]["name"] == role).unwrap(),
    )
    .await;
    test.kubectl(&["create", "clusterrolebinding", &role, "--clusterrole", &role, "--user", scraper.name()]);
    test.until_allowed(scraper.name(), json!({"nonResourceAttributes": {"path": "/metrics", "verb": "get"}}))
        .await;
    assert_has(&scrape(Some(scraper.token())).await.1, &["parrel_leader 1"]);
    assert!(!test.operator().log().contains(scraper.token()));
}
