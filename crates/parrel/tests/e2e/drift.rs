//! Hand edits and deletes are undone, by writing that object alone.

use serde_json::{Value, json};

use crate::{
    fixtures::{config_map, deployment, service},
    harness::{Ref, Test, assert_has, container, describe, objects, uid},
};

const WEB: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: app
          image: web:1
          ports: [{name: http, containerPort: 8080}]
          env: [{name: A, value: a}, {name: B, value: b}]
          readinessProbe: {httpGet: {path: /, port: http}}
          volumeMounts: [{name: data, mountPath: /data}]
          resources: {limits: {memory: 100Mi}}
      volumes: [{name: data, emptyDir: {}}]
---
";

/// Waits for the edit to be undone, and checks that nothing else was written but an Event and status.
async fn assert_undone(test: &Test, addon: &Ref, object: &Ref, edit: Option<Value>) {
    let (before, mark) = (test.get(object).await, test.mark().await);
    let essence = |object: &Value| {
        let mut essence = object.clone();
        essence["metadata"] = object["metadata"]["labels"].clone();
        essence["status"] = Value::Null;
        // A Service that is made again gets a new address.
        if let (None, Some(Value::Object(spec))) = (&edit, essence.get_mut("spec")) {
            spec.retain(|field, _| !field.starts_with("clusterIP"));
        }
        essence
    };
    match &edit {
        Some(edit) => assert_ne!(essence(&test.edit(object, edit.clone()).await), essence(&before), "{edit}"),
        None => test.delete(object).await,
    }
    let after = test.until(object, |live| essence(live) == essence(&before)).await;
    assert_eq!(uid(&after) == uid(&before), edit.is_some());
    test.operator().idle().await;
    test.ready(addon).await;
    let requests = test.requests_since(mark).await;
    let writes = requests.iter().filter(|request| {
        request.is_write() && request.resource != "events" && request.subresource != "status"
    });
    let writes: Vec<_> = writes.map(describe).collect();
    let own = format!("patch {}/{}", object.collection.rsplit('/').next().unwrap(), object.name);
    assert!(!writes.is_empty() && writes.iter().all(|write| *write == own), "{edit:?}: {writes:?}");
}

#[tokio::test]
async fn edits_that_a_forced_apply_cannot_undo_are_undone() {
    let mut test = Test::start().await;
    let addon = test.install(&(WEB.to_owned() + &service("web", "type: ClusterIP,"))).await;
    let replace = |path: &str, value: Value| json!([{"op": "replace", "path": format!("/spec/template/spec/{path}"), "value": value}]);
    let port = json!([{"op": "replace", "path": "/spec/ports/0/port", "value": 81}]);
    for edit in [port, json!({"spec": {"type": "LoadBalancer", "loadBalancerSourceRanges": ["127.0.0.0/8"]}})]
    {
        assert_undone(&test, &addon, &test.at("Service", "web"), Some(edit)).await;
    }
    for edit in [
        replace("containers/0/ports/0/containerPort", json!(9090)),
        replace(
            "containers/0/env/0",
            json!({"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}),
        ),
        replace("containers/0/readinessProbe", json!({"tcpSocket": {"port": 8080}})),
        replace("volumes/0", json!({"name": "data", "configMap": {"name": "other"}})),
        replace("containers/0/name", json!("renamed")),
        replace(
            "containers/0/resources",
            json!({"limits": {"memory": "1Gi"}, "requests": {"memory": "500Mi"}}),
        ),
        replace("containers/0/volumeMounts/0/mountPath", json!("/elsewhere")),
        replace("containers/0/env", json!([{"name": "B", "value": "b"}, {"name": "A", "value": "a"}])),
        replace("containers/0/env", json!([{"name": "B", "value": "b"}])),
        replace("containers", json!([{"name": "other", "image": "other:1"}])),
    ] {
        assert_undone(&test, &addon, &test.at("Deployment", "web"), Some(edit)).await;
    }
    test.assert_quiet().await;
}

#[tokio::test]
async fn every_object_comes_back_from_a_delete_or_a_lost_label() {
    let mut test = Test::start().await;
    let rest = "
{apiVersion: v1, kind: ServiceAccount, metadata: {name: web}}
---
{apiVersion: v1, kind: Secret, metadata: {name: web}, stringData: {a: b}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}, rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]}
";
    let manifests =
        [WEB, &service("web", ""), &config_map("web", "a"), rest].concat().replace("$NS", &test.name);
    let addon = test.install(&manifests).await;
    for object in objects(&manifests) {
        let object = test.ref_of(&object);
        assert_undone(&test, &addon, &object, None).await;
        for label in [Value::Null, json!("someone-else")] {
            assert_undone(
                &test,
                &addon,
                &object,
                Some(json!({"metadata": {"labels": {"parrel.dev/owner": label}}})),
            )
            .await;
        }
    }
    test.assert_quiet().await;
}

#[tokio::test]
async fn what_happened_while_the_operator_was_down_is_undone() {
    let mut test = Test::start().await;
    let addon = test
        .install(&["edited", "deleted", "unlabelled", "untouched"].map(|name| config_map(name, "a")).concat())
        .await;
    test.kill();
    test.edit(&test.at("ConfigMap", "edited"), json!({"data": {"key": "b"}})).await;
    test.edit(
        &test.at("ConfigMap", "unlabelled"),
        json!({"metadata": {"labels": null, "annotations": null}}),
    )
    .await;
    test.delete(&test.at("ConfigMap", "deleted")).await;
    let mark = test.mark().await;
    test.restart().await;
    test.events(&addon, "Repaired", 3).await;
    let mut writes = test.object_writes_since(mark).await;
    writes.sort();
    assert_eq!(
        writes,
        ["patch configmaps/deleted", "patch configmaps/edited", "patch configmaps/unlabelled"]
    );
    assert_eq!(test.get(&test.at("ConfigMap", "edited")).await["data"]["key"], "a");
}

#[tokio::test]
async fn a_hand_edit_is_undone_and_named_and_the_rest_is_left() {
    let mut test = Test::start().await;
    let ignore = json!({"ignore": [{"kind": "Deployment", "paths": ["spec.template.spec.containers[name=app].env[name=B]", "metadata.annotations"]}]});
    let addon = test.addon_with("a", WEB, ignore.clone()).await;
    test.ready(&addon).await;
    let web = test.at("Deployment", "web");
    let edits = json!([
        {"op": "replace", "path": "/spec/template/spec/containers/0/env/1/value", "value": "mine"},
        {"op": "add", "path": "/metadata/labels/team", "value": "blue"},
        {"op": "add", "path": "/metadata/annotations/parrel.dev~1content", "value": "never ignored"},
    ]);
    test.edit(&web, edits).await;
    test.events(&addon, "Repaired", 1).await;
    test.patch_as("kubectl", &web.subresource("scale"), json!({"spec": {"replicas": 5}})).await;

    let live = test.until(&web, |live| live["spec"]["replicas"] == 1).await;
    assert_eq!(
        (&container(&live)["env"][1]["value"], &live["metadata"]["labels"]["team"]),
        (&json!("mine"), &json!("blue"))
    );
    let shown = |addon: &Value| {
        addon["status"]["additions"][0]["fields"].to_string().contains("metadata.labels.team")
    };
    test.until(&addon, shown).await;
    test.until(&web, |live| {
        live["status"]["observedGeneration"] == live["metadata"]["generation"]
            && live["status"]["replicas"] == 1
    })
    .await;
    test.ready(&addon).await;
    test.assert_quiet().await;
    let expected = format!("Deployment {}/web: spec.replicas was set by kubectl", test.name);
    assert_eq!(test.events(&addon, "Repaired", 2).await[1..], [expected]);

    test.addon_with("a", &WEB.replace("web:1", "web:2"), ignore).await;
    test.ready(&addon).await;
    assert_eq!(container(&test.get(&web).await)["env"][1]["value"], "mine");
    test.install(&WEB.replace("web:1", "web:2")).await;
    assert_eq!(container(&test.get(&web).await)["env"][1]["value"], "b");
}

#[tokio::test]
async fn strict_removes_what_people_add_and_leaves_what_controllers_add() {
    let mut test = Test::start().await;
    let addon = test.install(WEB).await;
    let web = test.at("Deployment", "web");
    let add = |path: &str, value: Value| json!([{"op": "add", "path": path, "value": value}]);
    test.patch_as(
        "injector",
        &web,
        add("/spec/template/spec/containers/0/env/-", json!({"name": "INJECTED", "value": "x"})),
    )
    .await;
    test.edit(&web, add("/spec/template/spec/containers/-", json!({"name": "debug", "image": "debug"})))
        .await;
    test.until(&addon, |addon| {
        addon["status"]["additions"].as_array().is_some_and(|additions| additions.len() == 2)
    })
    .await;

    test.annotate(&addon, "drift", "Strict").await;
    test.until(&web, |live| live["spec"]["template"]["spec"]["containers"].get(1).is_none()).await;
    test.edit(&web, add("/metadata/labels/team", json!("blue"))).await;
    let live = test.until(&web, |live| live["metadata"]["labels"]["team"].is_null()).await;
    assert_eq!(container(&live)["env"][2]["name"], "INJECTED");
    test.until(&addon, |addon| addon["status"]["additions"].get(1).is_none()).await;
    test.ready(&addon).await;
    test.assert_quiet().await;
}

#[tokio::test]
async fn strict_ends_a_removal_that_was_cut_off_between_its_two_writes() {
    let mut test = Test::shared().await.behind_proxy().started().await;
    let addon = test.addon_with("a", &config_map("a", "1"), json!({"drift": "Strict"})).await;
    test.ready(&addon).await;
    test.mark().await;
    let (object, barrier) = (test.at("ConfigMap", "a"), test.proxy().hold_after_writes(1));
    test.edit(&object, json!({"data": {"added": "by hand"}})).await;
    barrier.reached().await;
    test.kill();
    assert_eq!(test.get(&object).await["data"]["added"], "by hand");
    test.proxy().reset();
    test.restart().await;
    test.until(&object, |live| live["data"]["added"].is_null()).await;
}

#[tokio::test]
async fn manifests_that_only_client_side_apply_took() {
    let mut test = Test::start().await;
    let awkward =
        "[{name: A, value: first}, {name: A, value: last}]\n          stdin: false\n          args: []";
    let manifest = WEB
        .replace("[{name: A, value: a}, {name: B, value: b}]", awkward)
        .replace("memory: 100Mi", "cpu: 1000m, memory: 1024Mi");
    let addon = test.install(&manifest).await;
    let web = test.at("Deployment", "web");
    let before = test.get(&web).await;
    assert_eq!(container(&before)["env"], json!([{"name": "A", "value": "last"}]));
    assert_has(
        &test.get(&addon).await["status"]["warnings"].to_string(),
        &["Deployment", "variable A twice"],
    );

    // The generation moves, so the operator compares, and must not take `1` for a change of `1000m`.
    let mark = test.mark().await;
    test.edit(&web, json!({"spec": {"minReadySeconds": 0, "revisionHistoryLimit": 3}})).await;
    test.until(&addon, |addon| addon["status"]["additions"].is_array()).await;
    assert_eq!(test.object_writes_since(mark).await, [""; 0]);

    assert!(before["spec"]["strategy"]["rollingUpdate"].is_object());
    test.install(&manifest.replace("replicas: 1", "replicas: 1\n  strategy: {type: Recreate}")).await;
    let after = test.get(&web).await;
    assert_eq!((&after["spec"]["strategy"], uid(&after)), (&json!({"type": "Recreate"}), uid(&before)));
    assert_undone(&test, &addon, &web, Some(json!({"spec": {"strategy": {"type": "RollingUpdate"}}}))).await;
    test.assert_quiet().await;
}

#[tokio::test]
async fn string_data_is_pruned_and_repaired() {
    let mut test = Test::start().await;
    let secret = |key: &str| {
        format!("{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, stringData: {{{key}: hunter2}}}}")
    };
    test.install(&secret("old")).await;
    let addon = test.install(&secret("new")).await;
    let at = test.at("Secret", "s");
    assert_eq!(test.get(&at).await["data"], json!({"new": "aHVudGVyMg=="}));
    assert_undone(&test, &addon, &at, Some(json!({"data": {"new": "b3RoZXI="}}))).await;
    test.assert_quiet().await;
}

#[tokio::test]
async fn a_suspended_resource_is_left_alone_until_it_is_resumed() {
    let mut test = Test::start().await;
    let addon = test.install(&(config_map("a", "1") + &deployment("web", "web:1", ""))).await;
    test.annotate(&addon, "suspend", "true").await;
    test.reason(&addon, "Suspended").await;
    let mark = test.mark().await;
    test.delete(&test.at("Deployment", "web")).await;
    test.addon(&(config_map("a", "2") + &deployment("web", "web:1", ""))).await;
    test.reason(&addon, "Suspended").await;
    // Controls that cannot be read do not end the suspension either.
    test.annotate(&addon, "timeout", "soon").await;
    test.restart().await;
    test.stalled(&addon, "InvalidSpec").await;
    assert_eq!(test.object_writes_since(mark).await, [""; 0]);

    test.edit(&addon, json!({"metadata": {"annotations": null}})).await;
    test.ready(&addon).await;
    assert_eq!(test.get(&test.at("ConfigMap", "a")).await["data"]["key"], "2");
    assert_eq!(test.names("Deployment").await, ["web"]);
}

#[tokio::test]
async fn awkward_text_arrives_as_it_was_written() {
    let mut test = Test::start().await;
    let awkward = "é 🚀 \u{7f} \u{85} \u{2028} \u{feff} <&> \\ \" \t\r\n";
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a.b"}, "data": {"key": awkward, "on": "0755"}});
    let escaped: String = map
        .to_string()
        .encode_utf16()
        .map(|unit| match u8::try_from(unit) {
            Ok(ascii @ ..0x7f) => char::from(ascii).to_string(),
            _ => format!("\\u{unit:04x}"),
        })
        .collect();
    test.install(&escaped).await;
    assert_eq!(test.get(&test.at("ConfigMap", "a.b")).await["data"], map["data"]);
    test.assert_quiet().await;
}
