//! CRDs, API versions and discovery.

use parrel_sandbox::{Fate, Options};
use serde_json::json;

use crate::{
    charts::{chart, serving, submit_with},
    fixtures::{archive, config_map, deployment, widget, widget_crd},
    harness::{Ref, Test, assert_has, eventually, expect_eq, message, run, uid},
    servers::{Authority, Message, Server},
};

const SIZE: &str = "size: {type: integer}";

fn widget_of(test: &Test) -> Ref {
    Ref::new(&format!("{}.example.com/v1", test.name), "Widget", &test.name, "w")
}

#[tokio::test]
async fn a_crd_and_its_first_object_arrive_together() {
    let mut test = Test::start().await;
    let addon = test.install(&(widget("v1", "size: 1") + &widget_crd(&["v1"], SIZE))).await;
    assert_eq!(test.get(&widget_of(&test)).await["spec"], json!({"size": 1}));

    // The object uses a field that its CRD gains in the same change.
    let crd = widget_crd(&["v1"], &format!("{SIZE}, colour: {{type: string}}"));
    test.install(&(widget("v1", "size: 1, colour: red") + &crd)).await;
    assert_eq!(test.get(&addon).await["status"]["revision"], 2);

    test.delete(&test.at("CustomResourceDefinition", "widgets.$NS.example.com")).await;
    test.events(&addon, "Repaired", 2).await;
    test.ready(&addon).await;
    assert_eq!(test.get(&widget_of(&test)).await["spec"]["colour"], "red");
    test.assert_quiet().await;
}

#[tokio::test]
async fn an_object_that_its_new_crd_refuses_stops_its_whole_stage() {
    let test = Test::start().await;
    let good = widget("v1", "size: 1").replace("name: w", "name: good");
    let addon = test.addon(&[widget_crd(&["v1"], SIZE), good, widget("v1", "sise: 1")].concat()).await;
    assert_has(
        &test.stalled(&addon, "InvalidManifest").await,
        &["Widget", "/w: spec.sise: field not declared"],
    );
    assert_eq!(test.list(&widget_of(&test).collection).await.len(), 0);
}

#[tokio::test]
async fn a_resource_goes_on_by_itself_when_the_api_that_it_needs_arrives() {
    let test = Test::start().await;
    let mark = test.mark().await;
    let addon = test.addon(&(config_map("a", "1") + &widget("v1", "size: 1"))).await;
    assert_has(&test.stalled(&addon, "UnknownKind").await, &["spec.source.inline:3", "no kind Widget"]);
    assert_eq!(test.object_writes_since(mark).await, [""; 0]);
    test.create(&widget_crd(&["v1"], SIZE)).await;
    test.ready(&addon).await;
}

#[tokio::test]
async fn a_change_of_api_version_is_no_new_object() {
    let test = Test::start().await;
    test.create(&widget_crd(&["v1", "v1beta1"], SIZE)).await;
    let manifests = |autoscaling: &str, widgets: &str, events: &str| {
        let about = if events == "v1" { "involvedObject" } else { "regarding" };
        let reporter = if events == "v1" { "reportingComponent" } else { "reportingController" };
        widget(widgets, "size: 1")
            + &format!(
                "{{apiVersion: autoscaling/{autoscaling}, kind: HorizontalPodAutoscaler, metadata: {{name: web}},
                  spec: {{maxReplicas: 3, scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: web}}}}}}\n---
                 {{apiVersion: {events}, kind: Event, metadata: {{name: note}}, {about}: {{kind: Pod, name: a, namespace: $NS}},
                  eventTime: '2020-01-01T00:00:00.000000Z', {reporter}: a, reportingInstance: a, action: A, reason: A, type: Normal}}"
            )
    };
    let objects = [test.at("HorizontalPodAutoscaler", "web"), widget_of(&test), test.at("Event", "note")];
    let uids = async || {
        futures::future::join_all(objects.iter().map(async |at| uid(&test.get(at).await).clone())).await
    };
    test.install(&manifests("v1", "v1beta1", "v1")).await;
    let (before, mark) = (uids().await, test.mark().await);
    test.install(&manifests("v2", "v1", "events.k8s.io/v1")).await;
    assert_eq!(uids().await, before);
    assert!(!test.requests_since(mark).await.iter().any(|request| request.verb == "delete"));
}

#[tokio::test]
async fn a_version_that_is_no_longer_served_does_not_block_removal() {
    let test = Test::start().await;
    test.create(&widget_crd(&["v1", "v1beta1"], SIZE)).await;
    let addon = test.install(&widget("v1beta1", "size: 1")).await;
    let crd = test.at("CustomResourceDefinition", "widgets.$NS.example.com");
    test.edit(&crd, json!([{"op": "replace", "path": "/spec/versions/1/served", "value": false}])).await;
    test.addon(&widget("v1beta1", "size: 2")).await;
    assert_has(&test.stalled(&addon, "UnknownKind").await, &["the versions of Widget are v1"]);
    test.uninstall(&addon).await;
    assert_eq!(test.find(&widget_of(&test)).await, None);
}

#[tokio::test]
async fn an_api_that_is_down_blocks_nothing_else_and_is_not_taken_for_removed() {
    let guard = |name: &str, api: &str| {
        format!(
            "{{{{ if .Capabilities.APIVersions.Has (print .Release.Namespace \".example.com/{api}\") }}}}\n{}{{{{ end }}}}",
            config_map(name, "1")
        )
    };
    let packages = chart(&[
        ("a.yaml", &guard("version", "v1")),
        ("b.yaml", &guard("kind", "v1/Widget")),
        ("c.yaml", &config_map("always", "1")),
    ]);
    let flags = ["--packages", packages.path().to_str().unwrap()];
    let mut test = Test::alone(Options::default()).await.with_flags(&flags).started().await;
    test.create(&widget_crd(&["v1"], SIZE)).await;
    let asking = submit_with(&test, json!({})).await;
    test.until(&test.at("ConfigMap", "kind"), |_| true).await;
    test.ready(&asking).await;
    let addon = test.install(&(config_map("a", "1") + &widget("v1", "size: 1"))).await;
    let before = test.get(&widget_of(&test)).await;

    // The group is now routed to a Service that does not exist.
    let route = test.at("APIService", "v1.$NS.example.com");
    let unmanaged = json!({"kube-aggregator.kubernetes.io/automanaged": null});
    let backend = json!({"service": {"name": "absent", "namespace": test.name, "port": 443}, "insecureSkipTLSVerify": true});
    test.edit(&route, json!({"metadata": {"labels": unmanaged}, "spec": backend})).await;
    test.until(&route, |route| route["status"]["conditions"][0]["status"] == "False").await;

    test.restart().await;
    let unrelated = test.addon_with("b", &config_map("b", "1"), json!({})).await;
    test.ready(&unrelated).await;
    test.uninstall(&unrelated).await;
    test.reason(&asking, "ApiUnavailable").await;
    assert_eq!(test.names("ConfigMap").await, ["a", "always", "kind", "version"]);
    test.edit(&test.at("ConfigMap", "a"), json!({"data": {"key": "edited"}})).await;
    test.until(&test.at("ConfigMap", "a"), |live| live["data"]["key"] == "1").await;

    test.addon(&config_map("a", "2")).await;
    test.until(&addon, |addon| message(addon).contains("deleting Widget")).await;
    test.kill();
    test.edit(&route, json!({"spec": {"service": null, "insecureSkipTLSVerify": null}})).await;
    let is_back = async || {
        test.send(http::Method::GET, &widget_of(&test).path(), "application/json", &json!(null)).await
    };
    let after = crate::harness::eventually(async || is_back().await.map_err(|(_, message)| message)).await;
    assert_eq!(uid(&after), uid(&before));
    test.restart().await;
    test.ready(&addon).await;
    assert_eq!(test.find(&widget_of(&test)).await, None);
}

#[tokio::test]
async fn a_crd_that_drops_a_stored_version_stops_before_any_write_until_that_is_migrated() {
    let test = Test::start().await;
    test.install(&(widget_crd(&["v1beta1"], SIZE) + &widget("v1beta1", "size: 1") + &config_map("a", "1")))
        .await;
    test.install(
        &(widget_crd(&["v1", "v1beta1"], SIZE) + &widget("v1beta1", "size: 1") + &config_map("a", "1")),
    )
    .await;
    let (before, mark) = (test.get(&widget_of(&test)).await, test.mark().await);

    let addon =
        test.addon(&(widget_crd(&["v1"], SIZE) + &widget("v1", "size: 1") + &config_map("a", "2"))).await;
    assert_has(
        &test.stalled(&addon, "StoredVersionInUse").await,
        &["CustomResourceDefinition widgets.", "v1beta1", "rewrite them"],
    );
    assert_eq!(test.object_writes_since(mark).await, [""; 0]);

    test.patch_as("migrator", &widget_of(&test), json!({})).await;
    let crd = test.at("CustomResourceDefinition", "widgets.$NS.example.com");
    test.patch_as("migrator", &crd.subresource("status"), json!({"status": {"storedVersions": ["v1"]}}))
        .await;
    test.ready(&addon).await;
    let after = test.get(&widget_of(&test)).await;
    assert_eq!((uid(&after), &after["spec"]), (uid(&before), &before["spec"]));
}

#[tokio::test]
async fn a_crd_may_gain_a_field_but_not_lose_one_that_is_in_use() {
    let test = Test::start().await;
    // The description makes it 700 KiB, which is too much for a client-side apply.
    let wide = widget_crd(
        &["v1"],
        &format!("{SIZE}, colour: {{type: string, description: {}}}", "x".repeat(700 << 10)),
    );
    let packaged = |manifests: String| manifests + &config_map("a", "1");
    test.install(&packaged(widget_crd(&["v1"], SIZE))).await;
    let addon = test.install(&packaged(wide)).await;
    let theirs = &crate::harness::objects(&widget("v1", "colour: red").replace("$NS", &test.name))[0];
    crate::harness::eventually(async || {
        test.try_apply("kubectl", theirs, "").await.map_err(|(_, message)| message)
    })
    .await;

    let mark = test.mark().await;
    test.addon(&packaged(widget_crd(&["v1"], SIZE))).await;
    assert_has(&test.stalled(&addon, "StoredFieldInUse").await, &["lacks spec.colour", "/w has"]);
    assert_eq!(test.object_writes_since(mark).await, [""; 0]);
    test.edit(&widget_of(&test), json!({"spec": {"colour": null}})).await;
    test.ready(&addon).await;
}

#[tokio::test]
async fn a_file_in_crds_is_upgraded_first_and_neither_rolled_back_nor_uninstalled() {
    let packages = tempfile::tempdir().unwrap();
    let test = serving(&packages).await;
    test.set_fate("broken", Fate::ImagePullBackOff);
    let submit = async |file: &str, fields: &str, image: &str| {
        let archive = archive(&[
            ("c/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}"),
            ("c/crds/widgets.yaml", &widget_crd(&["v1"], fields).replace("$NS", &test.name)),
            ("c/crds/guard.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: guard}}"),
            ("c/templates/web.yaml", &deployment("web", image, "")),
        ]);
        std::fs::write(packages.path().join(file), archive).unwrap();
        let spec = json!({"namespace": test.name, "source": {"path": file}, "timeout": "5s"});
        test.submit(json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "ClusterAddon", "metadata": {"name": test.name}, "spec": spec})).await
    };
    test.ready(&submit("1.tgz", SIZE, "web:1").await).await;
    let mark = test.mark().await;
    let addon = submit("2.tgz", &format!("{SIZE}, colour: {{type: string}}"), "web:broken").await;
    test.stalled(&addon, "RolledBack").await;
    assert_has(&test.object_writes_since(mark).await[0], &["patch customresourcedefinitions/"]);
    let crd = test.get(&test.at("CustomResourceDefinition", "widgets.$NS.example.com")).await;
    assert_has(&crd["spec"].to_string(), &["colour"]);
    test.uninstall(&addon).await;
    assert_eq!(
        (test.names("ConfigMap").await, test.names("Deployment").await),
        (vec!["guard".into()], vec![])
    );
}

#[tokio::test]
async fn an_upgrade_leaves_a_version_or_a_kind_that_is_no_longer_served() {
    let test = Test::start().await;
    test.create(&widget_crd(&["v1", "v1beta1"], SIZE)).await;
    test.install(&widget("v1beta1", "size: 1")).await;
    let before = test.get(&widget_of(&test)).await;
    let crd = test.at("CustomResourceDefinition", "widgets.$NS.example.com");
    test.edit(&crd, json!([{"op": "replace", "path": "/spec/versions/1/served", "value": false}])).await;
    test.install(&widget("v1", "size: 2")).await;
    let after = test.get(&widget_of(&test)).await;
    assert_eq!((uid(&after), &after["spec"]["size"]), (uid(&before), &json!(2)));

    test.delete(&crd).await;
    test.until_gone(&crd).await;
    test.uninstall(&test.install(&config_map("a", "1")).await).await;
}

/// An aggregated server that lists its resources as OpenShift's does, and stores nothing.
#[tokio::test(flavor = "multi_thread")]
async fn of_two_resources_of_one_kind_an_object_goes_to_the_one_that_stores_it() {
    let resource = |name, verbs: &[&str]| json!({"name": name, "singularName": "", "namespaced": true, "kind": "Template", "verbs": verbs});
    let all = ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];
    let resources = [resource("processedtemplates", &["create"]), resource("templates", &all)];
    let listed = json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": "template.openshift.io/v1", "resources": resources});
    let server = Server::start(&Authority::new(), move |request| match request.path() {
        "/apis/template.openshift.io/v1" => {
            Message::ok(listed.to_string()).with("content-type", "application/json")
        }
        _ => Message::response(404),
    });
    let test = Test::alone(Options::default()).await.only("clusteraddon").started().await;
    let port = server.host.rsplit(':').next().unwrap();
    test.create(&format!(
        "{{apiVersion: v1, kind: Service, metadata: {{name: api}}, spec: {{type: ExternalName, externalName: localhost}}}}\n---\n\
         {{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {{name: v1.template.openshift.io}},
          spec: {{group: template.openshift.io, version: v1, groupPriorityMinimum: 100, versionPriority: 1,
                 insecureSkipTLSVerify: true, service: {{name: api, namespace: $NS, port: {port}}}}}}}"
    ))
    .await;
    let template = |name| {
        format!("{{apiVersion: template.openshift.io/v1, kind: Template, metadata: {{name: {name}}}}}")
    };
    test.addon(&template("by-operator")).await;
    let mut paths = Vec::new();
    eventually(async || {
        drop(run(&mut test.cli(&["apply", "-f", "-"]), &template("by-command")));
        paths.extend(server.take_requests().iter().map(|request| request.path().to_owned()));
        expect_eq(
            &["/by-operator", "/by-command"].map(|name| paths.iter().any(|it| it.ends_with(name))),
            &[true; 2],
        )
    })
    .await;
    assert!(paths.iter().all(|path| !path.contains("processedtemplates")), "{paths:?}");
}
