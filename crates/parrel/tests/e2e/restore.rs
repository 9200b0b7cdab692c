//! A backup in a new control plane: new UIDs, no status, and every field the restorer's.

use std::path::Path;

use parrel_manifest::items;
use parrel_sandbox::Options;
use serde_json::{Value, json};

use crate::{
    harness::{Ref, Test, container, describe, objects, read, repository},
    model::{Release, Spec, serving},
};

const NAMESPACED: [&str; 6] =
    ["Secret", "ConfigMap", "PersistentVolumeClaim", "Service", "Deployment", "Ingress"];

/// As a backup tool takes it, which leaves out what has run to its end.
pub async fn backup(test: &Test, resources: &[&Ref]) -> Vec<Value> {
    let mut uris = vec![test.at_in(&test.records_namespace(), "Secret", "").collection];
    uris.extend(NAMESPACED.map(|kind| test.at(kind, "").collection));
    uris.extend(resources.iter().map(|it| it.collection.clone()));
    let mut all = Vec::new();
    for uri in uris {
        let list = test.send(http::Method::GET, &uri, "application/json", &Value::Null).await.unwrap();
        for item in items(&list["items"]).iter().filter(|it| it["metadata"]["name"] != "kube-root-ca.crt") {
            let kept = ["name", "namespace", "labels", "annotations", "finalizers"];
            let mut object = item.clone();
            object["metadata"].as_object_mut().unwrap().retain(|key, _| kept.contains(&key.as_str()));
            object["metadata"]["annotations"]
                .as_object_mut()
                .into_iter()
                .for_each(|it| it.retain(|key, _| !key.starts_with("pv.")));
            if let Some(Value::Object(spec)) = object.get_mut("spec") {
                spec.retain(|key, _| !["clusterIP", "clusterIPs", "volumeName"].contains(&key.as_str()));
            }
            object.as_object_mut().unwrap().remove("status");
            object["apiVersion"] = list["apiVersion"].clone();
            object["kind"] = list["kind"].as_str().unwrap().trim_end_matches("List").into();
            all.push(object);
        }
    }
    all
}

async fn restore(test: &mut Test, backup: &[Value]) {
    test.prepare().await;
    for object in backup {
        test.create_object("restorer", object).await;
    }
    test.restart().await;
}

#[tokio::test]
async fn nothing_is_installed_again_and_no_generated_value_changes() {
    let start = async || serving(Test::alone(Options::default()).await).only("clusteraddon,fruitscatalogg1");
    let (mut old, mut new) = tokio::join!(async { start().await.started().await }, start());
    let mut release = Release::new("r".into());
    for number in [1, 2] {
        release.submit(&old, Spec::sound(number)).await;
        old.ready(&release.resource(&old)).await;
    }
    let catalog =
        old.submit(objects(&read(repository().join("config/samples/fruits-catalog.yaml"))).remove(0)).await;
    old.ready(&catalog).await;
    old.kill();
    let saved = backup(&old, &[&release.resource(&old), &catalog]).await;

    new.rename_to(&old.name).await;
    restore(&mut new, &saved).await;
    let addon = release.resource(&new);
    assert_eq!(new.ready(&addon).await["status"]["revision"], 2);
    assert_eq!(new.ready(&catalog).await["status"]["revision"], 1);
    new.assert_quiet().await;
    let mut writes = new.user.writes().await.unwrap();
    writes.retain(|it| {
        !["events", "leases"].contains(&it.resource.as_str()) && (it.verb != "patch" || it.code == Some(201))
    });
    assert_eq!(writes.iter().map(describe).collect::<Vec<_>>(), [""; 0]);
    for before in saved.iter().filter(|it| it["metadata"]["namespace"] == new.name) {
        let after = new.get(&new.ref_of(before)).await;
        assert_eq!(
            (&after["data"], &after["spec"]["template"]),
            (&before["data"], &before["spec"]["template"])
        );
    }

    let secrets = new.names("Secret").await;
    release.submit(&new, Spec::sound(3)).await;
    new.ready(&addon).await;
    assert_eq!(new.names("ConfigMap").await, ["r-a", "r-main"]);
    assert_eq!(new.get(&new.at("ConfigMap", "r-main")).await["data"].get("s2"), None);
    assert_eq!(new.names("Secret").await, secrets);
    new.uninstall(&addon).await;
    assert_eq!(new.names("ConfigMap").await, [""; 0]);
    assert!(new.find(&new.at("PersistentVolumeClaim", "r-data")).await.is_some());
}

/// The files in `formats/1` were stored by the first release. They must never change, and this must keep passing.
#[tokio::test]
async fn what_format_1_stored_is_opened_whole() {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/formats/1");
    let test = Test::alone(Options::default()).await.only("clusteraddon");
    let mut test = test.with_flags(&["--packages", stored.to_str().unwrap()]);
    test.rename_to("shop").await;
    restore(&mut test, &objects(&read(stored.join("backup.yaml")))).await;

    let (addon, secret, web) =
        (test.at("ClusterAddon", "shop"), test.at("Secret", "shop"), test.at("Deployment", "shop"));
    let status = test.reason(&addon, "RolledBack").await["status"].take();
    let outcomes: Vec<_> = items(&status["history"]).iter().map(|it| &it["outcome"]).collect();
    assert_eq!(outcomes, ["Healthy", "Healthy", "Failed", "Healthy"]);
    assert_eq!(status["kept"], json!(["PersistentVolumeClaim shop/old"]));
    test.assert_quiet().await;
    assert_eq!(test.names("Job").await, [""; 0], "neither the Job nor a hook runs again");

    let password = test.get(&secret).await["data"].take();
    let noise = test.at("ConfigMap", "noise");
    let large = test.get(&noise).await["data"].take();
    for (object, data) in [(&secret, &password), (&noise, &large)] {
        test.delete(object).await;
        test.until(object, |live| live["data"] == *data).await;
    }
    test.annotate(&addon, "rollback-to", "1").await;
    test.until(&web, |live| container(live)["image"] == "shop:1").await;
    test.edit(&addon, json!({"spec": {"values": {"version": 5, "fails": false}}})).await;
    test.ready(&addon).await;
    assert_eq!(test.get(&secret).await["data"], password);
    test.uninstall(&addon).await;
    assert_eq!(
        (test.names("Deployment").await, test.names("PersistentVolumeClaim").await),
        (vec![], vec!["old".into()])
    );
}

/// `charts.yaml` has two releases of the chart `safe`: one that the first release of Parrel installed and upgraded,
/// and one that it adopted from helm.
#[tokio::test]
async fn generated_values_in_format_1_survive_the_operators_upgrade_and_all_that_follows() {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/formats/1");
    let test = Test::alone(Options::default()).await.only("clusteraddon");
    let mut test = test.with_flags(&["--packages", stored.to_str().unwrap()]);
    test.rename_to("safe").await;
    let saved = objects(&read(stored.join("charts.yaml")));
    restore(&mut test, &saved).await;
    let saved = |kind: &str, name: &str| {
        saved.iter().find(|it| it["kind"] == kind && it["metadata"]["name"] == name).unwrap().clone()
    };
    let assert_secrets_stay = async |test: &Test, release: &str, names: &[&str]| {
        for name in names.iter().map(|name| format!("{release}-{name}")) {
            let live = test.get(&test.at("Secret", &name)).await;
            for (key, value) in saved("Secret", &name)["data"].as_object().unwrap() {
                assert_eq!(live["data"][key], *value, "{name}: {key}");
            }
        }
    };
    let all = ["users", "blind", "tls", "hook"];
    for (release, revision) in [("made", 2), ("adopted", 1)] {
        assert_eq!(test.ready(&test.at("ClusterAddon", release)).await["status"]["revision"], revision);
        assert_secrets_stay(&test, release, &all).await;
        let template = test.get(&test.at("Deployment", release)).await["spec"]["template"].take();
        assert_eq!(template, saved("Deployment", release)["spec"]["template"]);
    }
    test.assert_quiet().await;
    assert!(test.user.writes().await.unwrap().iter().all(|write| write.resource != "jobs"));

    for (release, revision) in [("made", 2), ("adopted", 1)] {
        let (addon, web) = (test.at("ClusterAddon", release), test.at("Deployment", release));
        test.edit(&addon, json!({"spec": {"values": {"version": 3, "users": ["guest", "admin"]}}})).await;
        test.ready(&addon).await;
        assert_secrets_stay(&test, release, &all).await;
        let users = test.secret(&format!("{release}-users")).await;
        assert_ne!(users["guest"], users["admin"]);

        test.annotate(&addon, "rollback-to", revision.to_string()).await;
        test.reason(&addon, "RolledBack").await;
        assert_eq!(
            test.get(&web).await["spec"]["template"],
            saved("Deployment", release)["spec"]["template"]
        );
        assert_secrets_stay(&test, release, &all).await;

        test.uninstall(&addon).await;
        assert_eq!(test.find(&web).await, None);
        assert_secrets_stay(&test, release, &["users", "blind", "hook"]).await;
    }
}
