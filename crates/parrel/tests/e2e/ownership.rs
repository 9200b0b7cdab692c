//! Nothing is touched that is not ours.

use std::time::Duration;

use futures::future::join_all;
use serde_json::json;

use crate::{
    fixtures::{config_map, deployment, podinfo, service},
    harness::{Test, assert_has, condition, eventually, is_current, uid},
};

#[tokio::test]
async fn many_resources_converge_together_and_a_namesake_is_never_touched() {
    let test = Test::start().await;
    let namespaces: Vec<_> = (0..20).map(|index| format!("{}-{index}", test.name)).collect();
    for namespace in &namespaces {
        test.create(&format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {namespace}}}}}")).await;
    }
    // One is in a resource's way. The other has the name that its Redis would have, were that on.
    test.create(&(service("taken", "") + &deployment("app0-redis", "theirs", "replicas: 0,"))).await;
    let namesakes = [test.at("Service", "taken"), test.at("Deployment", "app0-redis")];
    let (before, mark) = (join_all(namesakes.iter().map(|at| test.get(at))).await, test.mark().await);

    let blocked = test.submit(podinfo(&test.name, "taken", json!({}))).await;
    let together = (0..20).map(|index| {
        podinfo(&test.name, &format!("app{index}"), json!({"redis": {"enabled": index % 2 == 1}}))
    });
    let apart = namespaces.iter().map(|namespace| podinfo(namespace, "app", json!({})));
    let resources = join_all(together.chain(apart).map(|resource| test.submit(resource))).await;
    for resource in &resources {
        assert_eq!(test.ready(resource).await["status"]["ready"], true);
    }
    assert_eq!(test.names("Deployment").await.len(), 20 + 10 + 1);
    assert_has(
        &test.stalled(&blocked, "OwnershipConflict").await,
        &["Service", "/taken exists", "parrel.dev/adopt"],
    );

    join_all(resources.iter().chain([&blocked]).map(|resource| test.uninstall(resource))).await;
    assert_eq!(
        (test.names("Deployment").await, test.names("Service").await),
        (vec!["app0-redis".into()], vec!["taken".into()])
    );
    let writes = test.object_writes_since(mark).await;
    assert!(
        !writes.iter().any(|write| write.ends_with("/taken") || write.ends_with("/app0-redis")),
        "{writes:?}"
    );
    for (at, before) in namesakes.iter().zip(before) {
        let after = test.get(at).await;
        assert_eq!((uid(&after), &after["spec"]), (uid(&before), &before["spec"]));
    }
}

#[tokio::test]
async fn of_two_resources_that_want_one_object_the_second_names_the_first() {
    let mut test = Test::start().await;
    for round in 0..5 {
        // Both are there when the operator starts, so they race.
        test.kill();
        let manifests =
            |own: &str| ["x", "y", "z", own].map(|name| config_map(&format!("{name}{round}"), own)).concat();
        let rivals = [
            test.addon_with("a", &manifests("a"), json!({})).await,
            test.addon_with("b", &manifests("b"), json!({})).await,
        ];
        test.restart().await;
        let reason = async |index: usize| {
            let live = test.get(&rivals[index]).await;
            condition(&live, "Ready")["reason"]
                .as_str()
                .filter(|_| is_current(&live))
                .unwrap_or_default()
                .to_owned()
        };
        let (winner, loser, value) =
            eventually(async || match (reason(0).await.as_str(), reason(1).await.as_str()) {
                ("Healthy", "OwnershipConflict") => Ok((&rivals[0], &rivals[1], "a")),
                ("OwnershipConflict", "Healthy") => Ok((&rivals[1], &rivals[0], "b")),
                other => Err(format!("{other:?}")),
            })
            .await;
        assert_has(
            &test.stalled(loser, "OwnershipConflict").await,
            &[&format!("belongs to ClusterAddon {}", winner.name)],
        );

        let mark = test.mark().await;
        test.edit(loser, json!({"spec": {"adopt": true}})).await;
        test.stalled(loser, "OwnershipConflict").await;
        test.uninstall(loser).await;
        assert_eq!(test.object_writes_since(mark).await, [""; 0]);
        assert_eq!(test.names("ConfigMap").await.len(), 4);
        assert_eq!(test.get(&test.at("ConfigMap", &format!("x{round}"))).await["data"]["key"], value);
        test.uninstall(winner).await;
    }
}

#[tokio::test]
async fn an_object_that_someone_replaced_with_their_own_is_theirs() {
    let mut test = Test::start().await;
    let addon = test.install(&(config_map("a", "ours") + &config_map("b", "ours"))).await;
    test.kill();
    test.delete(&test.at("ConfigMap", "a")).await;
    test.create(&config_map("a", "theirs")).await;
    let mark = test.mark().await;
    test.restart().await;
    assert_has(
        &test.stalled(&addon, "OwnershipConflict").await,
        &["/a exists and was not made for this resource"],
    );
    test.uninstall(&addon).await;
    assert_eq!(test.object_writes_since(mark).await, ["delete configmaps/b"]);
}

#[tokio::test]
async fn copies_of_our_labels_survive_upgrade_uninstall_and_a_lost_record() {
    let mut test = Test::start().await;
    test.install(&(config_map("a", "1") + &config_map("b", "1"))).await;
    let ours = &test.get(&test.at("ConfigMap", "a")).await["metadata"];
    let metadata = json!({"name": "copy", "labels": ours["labels"], "annotations": ours["annotations"]});
    test.create_object("copier", &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}))
        .await;

    let addon = test.install(&config_map("a", "2")).await;
    assert_eq!(test.names("ConfigMap").await, ["a", "copy"]);
    test.kill();
    crate::records::lose_records(&test).await;
    test.restart().await;
    test.uninstall(&addon).await;
    assert_eq!(test.names("ConfigMap").await, ["copy"]);
}

#[tokio::test]
async fn adoption_is_asked_for_keeps_the_pods_and_inherits_the_fields() {
    let mut test = Test::start().await;
    let manifests = deployment("web", "web:1", "") + &service("web", "") + crate::fixtures::CLAIM;
    let owned = "name: web, ownerReferences: [{apiVersion: v1, kind: Namespace, name: $NS, uid: UID, controller: true}]}, spec: {";
    let owned = owned.replace("UID", uid(&test.get(&test.at("Namespace", "$NS")).await).as_str().unwrap());
    let older =
        deployment("web", "web:1", "replicas: 3, minReadySeconds: 1,").replace("name: web}, spec: {", &owned);
    test.create_as("helm", &(older + &service("web", "") + crate::fixtures::CLAIM)).await;
    test.until(&test.at("PersistentVolumeClaim", "data"), |claim| claim["status"]["phase"] == "Bound").await;
    let web = test.at("Deployment", "web");
    let before = test.get(&web).await;

    let addon = test.addon(&manifests).await;
    assert_has(&test.stalled(&addon, "OwnershipConflict").await, &["spec.adopt: true"]);
    test.addon_with("a", &manifests, json!({"adopt": true})).await;
    test.ready(&addon).await;
    let after = test.get(&web).await;
    assert_eq!((uid(&after), &after["spec"]["template"]), (uid(&before), &before["spec"]["template"]));
    assert_eq!((&after["spec"]["replicas"], after["spec"].get("minReadySeconds")), (&json!(3), None));
    assert_eq!(after["metadata"].get("ownerReferences"), None);
    test.events(&addon, "Adopted", 1).await;
    test.assert_quiet().await;
}

#[tokio::test]
async fn a_namespace_that_exists_is_used_and_never_written_even_by_purge() {
    let test = Test::start().await;
    let mark = test.mark().await;
    let addon =
        test.addon_with("a", &config_map("a", "1"), json!({"deletionPolicy": "Purge", "adopt": true})).await;
    test.ready(&addon).await;
    test.uninstall(&addon).await;
    assert_eq!(test.object_writes_since(mark).await, ["patch configmaps/a", "delete configmaps/a"]);
}

#[tokio::test]
async fn a_namespace_that_one_resource_only_needs_goes_to_one_that_declares_it() {
    let mut test = Test::shared().await.behind_proxy().started().await;
    // So the reply to the second resource's write is the first news of it.
    test.proxy().delay_watch_events(Duration::from_millis(500));
    let namespace = format!("{}-common", test.name);
    let first = test.addon_with("a", &config_map("a", "1"), json!({"namespace": namespace})).await;
    test.ready(&first).await;
    let declared = "{apiVersion: v1, kind: Namespace, metadata: {name: $NS-common, labels: {team: blue}}}";
    test.ready(&test.addon_with("b", declared, json!({})).await).await;
    test.until(&first, |first| first["status"]["objects"] == 1).await;
    test.ready(&first).await;
    test.assert_quiet().await;
}

#[tokio::test]
async fn an_edit_that_a_rival_reads_before_the_watch_tells_of_it_is_repaired() {
    let test = Test::shared().await.behind_proxy().started().await;
    let (manifests, at) = (config_map("a", "1"), test.at("ConfigMap", "a"));
    test.install(&manifests).await;
    test.ready(&test.addon_with("b", &config_map("b", "1"), json!({})).await).await;
    test.stalled(&test.addon_with("b", &manifests, json!({})).await, "OwnershipConflict").await;
    test.operator().idle().await;
    // The rival reads it at each retry.
    test.proxy().silence_watches();
    test.edit(&at, json!({"data": {"key": "edited"}})).await;
    test.until(&at, |live| live["data"]["key"] == "1").await;
}

#[tokio::test]
async fn a_restored_object_keeps_what_another_controller_had_put_in_it() {
    let mut test = Test::start().await;
    let addon = test.install(&config_map("a", "1")).await;
    let at = test.at("ConfigMap", "a");
    let mut backup = test.patch_as("filler", &at, json!({"data": {"filled": "2"}})).await;
    backup["metadata"]
        .as_object_mut()
        .unwrap()
        .retain(|field, _| ["name", "labels", "annotations"].contains(&field.as_str()));
    test.kill();
    test.delete(&at).await;
    test.create_object("velero", &backup).await;
    test.restart().await;
    test.until(&at, |live| live["metadata"]["managedFields"].to_string().contains("Apply")).await;
    test.operator().idle().await;
    assert_eq!(test.get(&at).await["data"], backup["data"]);
    test.uninstall(&addon).await;
    assert_eq!(test.find(&at).await, None);
}

#[tokio::test]
async fn resources_that_are_refused_the_same_object_stay_quiet() {
    let mut test = Test::start().await;
    let taken = config_map("taken", "a");
    test.create(&taken).await;
    for name in ["a", "b", "c"] {
        test.stalled(&test.addon_with(name, &taken, json!({})).await, "OwnershipConflict").await;
    }
    test.assert_quiet().await;
}
