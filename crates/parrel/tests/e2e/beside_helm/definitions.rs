//! Objects with no single owner: what is in `crds/`, and what comes with a namespace.

use serde_json::{Value, json};

use super::{Side, Version, both};
use crate::{
    fixtures::{config_map, widget_crd},
    harness::{Test, assert_has, shared, uid},
};

/// A CRD whose spec has a field for each letter.
fn definition(fields: &str) -> String {
    widget_crd(
        &["v1"],
        &fields.chars().map(|name| format!("{name}: {{type: string}}")).collect::<Vec<_>>().join(", "),
    )
}

fn release(name: &'static str, fields: &str) -> Version {
    Version { crds: definition(fields), release: Some(name), ..config_map(name, fields).into() }
}

async fn fields(side: &Side) -> String {
    let pointer = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";
    side.get(&side.widget_crd())
        .await
        .pointer(pointer)
        .unwrap()
        .as_object()
        .unwrap()
        .keys()
        .cloned()
        .collect()
}

#[tokio::test]
async fn a_second_release_installs() {
    both(async |side| {
        side.deploy(release("one", "ab")).await;
        side.deploy(release("two", "ab")).await;
        side.remove("one").await;
        assert_eq!(fields(side).await, "ab");
    })
    .await;
}

#[tokio::test]
async fn a_release_installs_beside_the_platforms_crds() {
    super::both_client_side(async |side| {
        side.create(&definition("ab")).await;
        let before = side.get(&side.widget_crd()).await;
        side.deploy(release("r", "a")).await;
        side.deploy(release("r", "abc")).await;
        side.deploy(Version {
            controls: json!({"adopt": true, "deletionPolicy": "Purge"}),
            ..release("r", "a")
        })
        .await;
        side.remove("r").await;
        let after = side.get(&side.widget_crd()).await;
        assert_eq!((uid(&after), &after["spec"]), (uid(&before), &before["spec"]));
    })
    .await;
}

#[tokio::test]
async fn a_shared_crd_only_moves_forward_and_nobody_fights() {
    let mut side = Side::parrel().await;
    let steps = [
        ("one", "a", "a"),
        ("two", "ab", "ab"),
        ("one", "ab", "ab"),
        ("two", "a", "ab"),
        // This drops a field, so it waits until no other release declares that.
        ("two", "bc", "ab"),
        ("one", "bc", "bc"),
        ("one", "ab", "bc"),
    ];
    for (index, (name, declared, expected)) in steps.into_iter().enumerate() {
        side.deploy(release(name, declared)).await;
        side.operator().idle().await;
        assert_eq!(fields(&side).await, expected, "step {index}");
    }
    let warnings = side.get(&side.resource("one")).await["status"]["warnings"].to_string();
    assert_has(&warnings, &["lacks a version or a field that is declared here"]);
    side.test.assert_quiet().await;
}

#[tokio::test]
async fn a_crd_that_was_upgraded_with_kubectl_is_not_repaired() {
    let side = Side::parrel().await;
    side.deploy(release("r", "a")).await;
    side.apply_as("kubectl", side.object(&definition("ab"))).await;
    side.settle().await;
    assert_eq!(fields(&side).await, "ab");
    side.deploy(release("r", "abc")).await;
    assert_eq!(fields(&side).await, "abc");
}

#[tokio::test]
async fn a_shared_crd_lasts_as_long_as_its_last_user_though_another_operator_serves_that() {
    let (first, second) = (Side::parrel().await, Side::parrel().await);
    let purging = |name| {
        let crds = definition("a").replace("$NS", &first.name);
        Version { crds, controls: json!({"deletionPolicy": "Purge"}), ..release(name, "") }
    };
    first.deploy(purging("one")).await;
    second.deploy(purging("two")).await;
    let before = first.get(&first.widget_crd()).await;
    first.remove("one").await;
    assert_eq!(uid(&first.get(&first.widget_crd()).await), uid(&before));
    second.remove("two").await;
    assert_eq!(first.find(&first.widget_crd()).await, None);
}

#[tokio::test]
async fn a_borrowed_crd_is_made_again_when_its_owner_has_gone() {
    let side = Side::parrel().await;
    side.deploy(release("one", "a")).await;
    side.deploy(release("two", "a")).await;
    side.remove("one").await;
    let before = side.get(&side.widget_crd()).await;
    side.delete(&side.widget_crd()).await;
    side.until(&side.widget_crd(), |after| uid(after) != uid(&before)).await;
    side.ready(&side.resource("two")).await;
}

#[tokio::test]
async fn two_releases_of_traefik_begin_at_once() {
    let Some(charts) = shared("corpus/charts") else { return };
    let flags = ["--packages", charts.to_str().unwrap()];
    let mut test = Test::alone(parrel_sandbox::Options::default()).await.with_flags(&flags).started().await;
    let submit = async |name: &str| {
        let spec = json!({"namespace": name, "source": {"path": "traefik.tgz"}});
        test.submit(json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "ClusterAddon", "metadata": {"name": name}, "spec": spec})).await
    };
    for addon in <[_; 2]>::from(tokio::join!(submit("inner"), submit("outer"))) {
        assert_eq!(test.ready(&addon).await["status"]["warnings"], Value::Null);
    }
    test.assert_quiet().await;
}

#[tokio::test]
async fn a_chart_declares_the_default_account_of_its_own_namespace() {
    let manifests = "{apiVersion: v1, kind: Namespace, metadata: {name: $NS-own}}\n---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: $NS-own}, automountServiceAccountToken: false}";
    both(async |side| {
        let account = side.at_in(&format!("{}-own", side.name), "ServiceAccount", "default");
        side.deploy(manifests).await;
        assert_eq!(side.get(&account).await["automountServiceAccountToken"], false);
        if side.is_parrel() {
            side.remove("r").await;
            side.until(&account, |live| live["automountServiceAccountToken"].is_null()).await;
            side.deploy(manifests).await;
            assert_eq!(side.get(&account).await["automountServiceAccountToken"], false);
        }
        side.until(&side.at("ServiceAccount", "default"), |_| true).await;
        let theirs = format!(
            "{manifests}\n---\n{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: default}}}}"
        );
        assert_has(&side.try_deploy(theirs).await.unwrap_err(), &["default", "exists"]);
    })
    .await;
}
