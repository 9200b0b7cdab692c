//! Prune and uninstall: in order, with no data lost, and never stuck without a word.

use parrel_sandbox::Options;
use serde_json::json;

use crate::{
    fixtures::{CLAIM, config_map, deployment, podinfo, widget, widget_crd},
    harness::{Ref, Test, assert_has, message, uid},
};

fn data() -> String {
    [CLAIM, &widget_crd(&["v1"], ""), "{apiVersion: v1, kind: Namespace, metadata: {name: $NS-more}}\n---\n"]
        .concat()
}

fn data_of(test: &Test) -> [Ref; 3] {
    [
        test.at("PersistentVolumeClaim", "data"),
        test.at("CustomResourceDefinition", "widgets.$NS.example.com"),
        test.at("Namespace", "$NS-more"),
    ]
}

async fn assert_alive(test: &Test, objects: &[Ref]) {
    for at in objects {
        assert_eq!(test.get(at).await["metadata"].get("deletionTimestamp"), None, "{at:?}");
    }
}

#[tokio::test]
async fn what_holds_data_stays_on_prune_and_is_listed_until_purged() {
    let mut test = Test::start().await;
    test.install(&(data() + &config_map("a", "1") + &config_map("b", "1"))).await;

    let mark = test.mark().await;
    for (manifests, reason) in [("# nothing\n---\n", "EmptyPlan"), ("{", "InvalidManifest")] {
        test.stalled(&test.addon(manifests).await, reason).await;
    }
    assert_eq!(test.object_writes_since(mark).await, [""; 0]);

    let addon = test.install(&config_map("a", "1")).await;
    assert_eq!(test.object_writes_since(mark).await, ["delete configmaps/b"]);
    let names = ["PersistentVolumeClaim", "CustomResourceDefinition widgets", "Namespace"];
    assert_has(&test.get(&addon).await["status"]["kept"].to_string(), &names);
    assert_has(&test.events(&addon, "Kept", 1).await[0], &names);
    test.assert_quiet().await;

    test.addon_with("a", &config_map("a", "1"), json!({"deletionPolicy": "Purge"})).await;
    for at in data_of(&test) {
        test.until_gone(&at).await;
    }
    assert_eq!(test.ready(&addon).await["status"].get("kept"), None);
}

#[tokio::test]
async fn what_holds_data_outlives_the_uninstall_and_is_picked_up_again() {
    let test = Test::start().await;
    let marked = config_map("precious, annotations: {parrel.dev/keep: 'true'}", "1");
    let manifests = data() + &marked + &config_map("a", "1");
    let addon = test.install(&manifests).await;
    let claim = test.get(&data_of(&test)[0]).await;
    test.uninstall(&addon).await;
    assert_alive(&test, &data_of(&test)).await;
    assert_eq!(test.names("ConfigMap").await, ["precious"]);
    assert_has(&test.events(&addon, "Kept", 1).await[0], &["PersistentVolumeClaim", "precious"]);
    assert_eq!(test.list(&test.at_in(&test.records_namespace(), "Secret", "").collection).await.len(), 0);

    let stranger = test.addon_with("b", CLAIM, json!({})).await;
    assert_has(&test.stalled(&stranger, "OwnershipConflict").await, &["no longer wants it"]);
    test.addon_with("a", &manifests, json!({"deletionPolicy": "Purge"})).await;
    test.ready(&addon).await;
    assert_eq!(uid(&test.get(&data_of(&test)[0]).await), uid(&claim));
    test.uninstall(&stranger).await;
    test.uninstall(&addon).await;
    for at in data_of(&test) {
        assert_eq!(test.find(&at).await, None);
    }
}

#[tokio::test]
async fn what_was_never_made_is_not_kept_though_its_type_cannot_be_watched() {
    let mut test = Test::shared().await.behind_proxy().started().await;
    let definer = test.install(&widget_crd(&["v1"], "")).await;
    test.operator().idle().await;
    let after_the_record = test.proxy().hold_after_writes(2);
    let precious = widget("v1", "").replace("name: w", "name: w, annotations: {parrel.dev/keep: 'true'}");
    let addon = test.addon_with("b", &precious, json!({})).await;
    after_the_record.reached().await;
    test.kill();
    test.proxy().reset();

    test.uninstall(&data_of(&test)[1]).await;
    test.delete(&addon).await;
    test.delete(&definer).await;
    test.restart().await;
    assert_eq!(test.events(&addon, "Uninstalled", 1).await, ["removed every object"]);
}

#[tokio::test]
async fn purge_spares_a_namespace_that_another_resource_lives_in() {
    let test = Test::start().await;
    let namespace = format!("{}-common", test.name);
    let first = test
        .addon_with("a", &config_map("a", "1"), json!({"namespace": namespace, "deletionPolicy": "Purge"}))
        .await;
    test.ready(&first).await;
    test.ready(&test.addon_with("b", &config_map("b", "1"), json!({"namespace": namespace})).await).await;
    test.uninstall(&first).await;
    assert_alive(&test, &[test.at("Namespace", &namespace), test.at_in(&namespace, "ConfigMap", "b")]).await;
}

#[tokio::test]
async fn uninstall_needs_no_source_and_names_what_blocks_it() {
    let packages = tempfile::tempdir().unwrap();
    let mut test =
        Test::shared().await.with_flags(&["--packages", packages.path().to_str().unwrap()]).started().await;
    let manifests =
        [widget_crd(&["v1"], ""), widget("v1", ""), deployment("controller", "a", ""), config_map("a", "1")]
            .concat();
    std::fs::write(packages.path().join("app.yaml"), manifests.replace("$NS", &test.name)).unwrap();
    let spec = json!({"namespace": test.name, "source": {"path": "app.yaml"}});
    let addon = json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "ClusterAddon", "metadata": {"name": test.name}, "spec": spec});
    let addon = test.submit(addon).await;
    test.ready(&addon).await;
    let held = Ref::new(&format!("{}.example.com/v1", test.name), "Widget", &test.name, "w");
    for object in [&held, &addon] {
        let mut finalizers =
            parrel_manifest::items(&test.get(object).await["metadata"]["finalizers"]).to_vec();
        finalizers.push("example.com/cleanup".into());
        test.patch_as("controller", object, json!({"metadata": {"finalizers": finalizers}})).await;
    }

    std::fs::remove_file(packages.path().join("app.yaml")).unwrap();
    test.restart().await;
    test.stalled(&addon, "SourceMissing").await;
    test.delete(&addon).await;
    assert_has(&message(&test.reason(&addon, "Uninstalling").await), &["Widget", "example.com/cleanup"]);
    test.assert_quiet().await;
    assert_alive(&test, &[test.at("Deployment", "controller"), test.at("ConfigMap", "a")]).await;

    let mark = test.mark().await;
    test.patch_as("controller", &held, json!({"metadata": {"finalizers": null}})).await;
    test.until(&addon, |addon| addon["metadata"]["finalizers"] == json!(["example.com/cleanup"])).await;
    assert_eq!(
        test.object_writes_since(mark).await,
        ["delete deployments/controller", "delete configmaps/a"]
    );
}

#[tokio::test]
async fn orphaning_leaves_everything_running() {
    let test = Test::start().await;
    let by_policy = test.addon_with("a", &config_map("a", "1"), json!({"deletionPolicy": "Orphan"})).await;
    let by_cascade = test.addon_with("b", &config_map("b", "1"), json!({})).await;
    test.ready(&by_policy).await;
    test.ready(&by_cascade).await;
    let mark = test.mark().await;
    test.uninstall(&by_policy).await;
    test.delete_with(&by_cascade, "Orphan").await;
    test.events(&by_cascade, "Orphaned", 1).await;
    test.operator().idle().await;
    assert_eq!(test.object_writes_since(mark).await, [""; 0]);

    let heir =
        test.addon_with("c", &(config_map("a", "2") + &config_map("b", "2")), json!({"adopt": true})).await;
    test.ready(&heir).await;
}

#[tokio::test]
async fn deleting_a_kinds_crd_leaves_its_workloads_running() {
    let test = Test::alone(Options::default()).await.started().await;
    test.ready(&test.submit(podinfo(&test.name, "app", json!({}))).await).await;
    let crd = test.at("CustomResourceDefinition", "myappresources.podinfo.podinfo.com");
    test.uninstall(&crd).await;
    assert_alive(&test, &[test.at("Deployment", "app"), test.at("Service", "app")]).await;
    test.install(&config_map("other-kinds-go-on", "1")).await;
}

#[tokio::test]
async fn a_namespace_with_a_resource_in_it_can_be_deleted() {
    let test = Test::start().await;
    test.ready(&test.submit(podinfo(&test.name, "app", json!({"redis": {"enabled": true}}))).await).await;
    test.uninstall(&test.at("Namespace", "$NS")).await;
    assert_eq!(test.list(&test.at_in(&test.records_namespace(), "Secret", "").collection).await.len(), 0);
}
