//! The record: large, lost, damaged and too new.

use serde_json::{Value, json};

use crate::{
    fixtures::{config_map, deployment},
    harness::{Ref, Test, uid},
};

async fn records(test: &Test) -> Vec<Ref> {
    let at = |secret: &Value| {
        test.at_in(&test.records_namespace(), "Secret", secret["metadata"]["name"].as_str().unwrap())
    };
    test.list(&test.at_in(&test.records_namespace(), "Secret", "").collection).await.iter().map(at).collect()
}

pub async fn lose_records(test: &Test) {
    let records = records(test).await;
    assert!(!records.is_empty());
    for record in records {
        test.delete(&record).await;
    }
}

#[tokio::test]
async fn a_lost_record_is_rebuilt_and_still_prunes() {
    let mut test = Test::start().await;
    let addon = test
        .install(&[config_map("a", "1"), config_map("b", "1"), deployment("web", "web:1", "")].concat())
        .await;
    let before = test.get(&test.at("Deployment", "web")).await;
    test.kill();
    lose_records(&test).await;
    test.addon(&(config_map("a", "1") + &deployment("web", "web:1", ""))).await;
    let mark = test.mark().await;
    test.restart().await;
    assert_eq!(test.ready(&addon).await["status"]["revision"], 2);
    assert_eq!(test.object_writes_since(mark).await, ["delete configmaps/b"]);
    assert_eq!(uid(&test.get(&test.at("Deployment", "web")).await), uid(&before));
}

#[tokio::test]
async fn repair_goes_on_when_the_record_is_lost_or_damaged_under_a_running_operator() {
    let mut test = Test::start().await;
    let addon = test.install(&config_map("a", "1")).await;
    let map = test.at("ConfigMap", "a");
    lose_records(&test).await;
    test.delete(&map).await;
    test.until(&map, |live| live["data"]["key"] == "1").await;
    test.ready(&addon).await;

    test.kill();
    test.edit(&records(&test).await[0], json!({"data": {"state": "bm9uc2Vuc2U="}})).await;
    test.edit(&map, json!({"data": {"key": "edited"}})).await;
    test.restart().await;
    test.until(&map, |live| live["data"]["key"] == "1").await;
    test.uninstall(&addon).await;
    assert_eq!((test.find(&map).await, records(&test).await.len()), (None, 0));
}

#[tokio::test]
async fn a_record_of_a_later_format_is_left_alone() {
    let mut test = Test::start().await;
    let addon = test.install(&config_map("a", "1")).await;
    test.kill();
    let record = &records(&test).await[0];
    let before = test.edit(record, json!({"data": {"format": "OTk="}})).await;
    test.addon(&config_map("a", "2")).await;
    test.restart().await;
    test.stalled(&addon, "RecordTooNew").await;
    assert_eq!(
        (test.get(record).await, &test.get(&test.at("ConfigMap", "a")).await["data"]["key"]),
        (before, &json!("1"))
    );
}

#[tokio::test]
async fn a_plan_past_the_size_of_a_secret_is_split_and_history_stays_bounded() {
    let packages = tempfile::tempdir().unwrap();
    let mut test =
        Test::shared().await.with_flags(&["--packages", packages.path().to_str().unwrap()]).started().await;
    let mut dice = fastrand::Rng::with_seed(1);
    let mut noise = || std::iter::repeat_with(|| dice.alphanumeric()).take(400_000).collect::<String>();
    let large: String = (0..4).map(|index| config_map(&format!("large{index}"), &noise())).collect();
    let mut addon = None;
    for version in 1..=7 {
        let file = format!("{version}.yaml");
        std::fs::write(packages.path().join(&file), large.clone() + &config_map("version", &file)).unwrap();
        let spec = json!({"namespace": test.name, "source": {"path": file}});
        let resource = json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "ClusterAddon", "metadata": {"name": test.name}, "spec": spec});
        test.ready(addon.insert(test.submit(resource).await)).await;
    }
    // The head, and two parts for each of five revisions.
    assert_eq!(records(&test).await.len(), 1 + 5 * 2);

    test.assert_quiet().await;
    let map = test.at("ConfigMap", "large3");
    let before = test.get(&map).await;
    test.delete(&map).await;
    test.until(&map, |live| live["data"] == before["data"]).await;
    test.uninstall(&addon.unwrap()).await;
    assert_eq!(records(&test).await.len(), 0);
}
