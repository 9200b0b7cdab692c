//! Scalars and nulls on their way from a chart's values, or from a manifest, to the server.

use std::{fs, process::Command};

use http::Method;
use serde_json::{Value, json};

use crate::{
    charts::{chart, serving, submit_with},
    fixtures::{widget, widget_crd},
    harness::{Ref, Test, helm, objects},
};

/// Installs the chart, and checks each ConfigMap against what the real helm renders. Returns the data of `shown`.
async fn shown_as_by_helm(defaults: &str, given: Value, templates: &str) -> Option<(Test, Value)> {
    let helm = helm()?;
    let packages = chart(&[("all.yaml", templates)]);
    let (app, file) = (packages.path().join("app"), packages.path().join("given.json"));
    fs::write(app.join("values.yaml"), defaults).unwrap();
    fs::write(&file, given.to_string()).unwrap();
    let mut command = Command::new(helm);
    command.args(["template", "r"]).arg(&app).arg("-f").arg(file).env_clear().env("HOME", packages.path());
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let expected = objects(&String::from_utf8(output.stdout).unwrap());

    let test = serving(&packages).await;
    test.ready(&submit_with(&test, json!({"values": given})).await).await;
    for map in expected.iter().filter(|object| object["kind"] == "ConfigMap") {
        assert_eq!(test.get(&test.ref_of(map)).await["data"], map["data"]);
    }
    let shown = test.get(&test.at("ConfigMap", "shown")).await["data"].clone();
    Some((test, shown))
}

#[tokio::test]
async fn scalars_are_read_as_yaml_1_1() {
    let defaults = "
base: &base {mode: 0755, on: yes}
merged: {<<: *base, thousand: 1e3}
quoted: ['no', '0755', '1e3']
text: |
  above
  ---
  below
";
    let templates = "
apiVersion: v1
kind: ConfigMap
metadata: {name: shown}
data:
  merged: {{ toJson .Values.merged | quote }}
  quoted: {{ toYaml .Values.quoted | quote }}
  text: |
    {{- .Values.text | nindent 4 }}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: modes}
spec:
  schedule: '@yearly'
  suspend: on
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never,
    containers: [{name: app, image: app, args: {{ toJson .Values.quoted }} }],
    volumes: [{name: a, secret: {secretName: a, defaultMode: 0755}}, {name: b, secret: {secretName: b, defaultMode: {{ .Values.base.mode }} }}]}}}}
";
    let Some((test, shown)) = shown_as_by_helm(defaults, json!({"a": 1}), templates).await else { return };
    assert_eq!(shown["merged"], r#"{"mode":493,"thousand":1000,"true":true}"#);
    assert_eq!(shown["quoted"], "- \"no\"\n- \"0755\"\n- \"1e3\"");
    assert_eq!(shown["text"], "above\n---\nbelow\n");
    let spec = test.get(&Ref::new("batch/v1", "CronJob", &test.name, "modes")).await["spec"].clone();
    let pod = &spec["jobTemplate"]["spec"]["template"]["spec"];
    assert_eq!(
        (&spec["suspend"], &pod["containers"][0]["args"]),
        (&json!(true), &json!(["no", "0755", "1e3"]))
    );
    assert_eq!([0, 1].map(|index| &pod["volumes"][index]["secret"]["defaultMode"]), [493, 493]);
}

#[tokio::test]
async fn large_numbers_are_floats_in_values_and_exact_in_manifests() {
    let templates = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: shown}
data:
{{- range $source := list "defaults" "given" }}
  {{ $source }}: '{{ range get $.Values $source }}{{ . }} {{ kindIs "float64" . }} {{ int64 . }} {{ toYaml . }}, {{ end }}'
{{- end }}
"#;
    let numbers = json!([999_999, 1_000_000, 9_007_199_254_740_993_u64]);
    let defaults = format!("defaults: {numbers}");
    let Some((test, shown)) = shown_as_by_helm(&defaults, json!({"given": numbers}), templates).await else {
        return;
    };
    assert_eq!(shown["given"], shown["defaults"]);
    assert!(
        shown["given"]
            .as_str()
            .unwrap()
            .starts_with("999999 true 999999 999999, 1e+06 true 1000000 1000000, 9.007199254740992e+15")
    );

    let exact = widget("v1", "size: 9007199254740993");
    test.install(&(widget_crd(&["v1"], "size: {type: integer}") + &exact)).await;
    let at = Ref::new(&format!("{}.example.com/v1", test.name), "Widget", &test.name, "w");
    test.edit(&at, json!({"spec": {"size": 9_007_199_254_740_992_u64}})).await;
    test.until(&at, |widget| widget["spec"]["size"] == numbers[2]).await;

    let manifests = widget_crd(&["v1"], "size: {type: integer}") + &exact;
    for (patch, size) in [
        ("[{op: replace, path: /spec/size, value: 9007199254740995}]", 9_007_199_254_740_995_u64),
        ("{kind: Widget, metadata: {name: w}, spec: {size: 9007199254740997}}", 9_007_199_254_740_997),
    ] {
        let patches = json!({"patches": [{"target": {"kind": "Widget"}, "patch": patch}]});
        test.ready(&test.addon_with("a", &manifests, patches).await).await;
        assert_eq!(test.get(&at).await["spec"]["size"], size);
    }
}

#[tokio::test]
async fn a_default_can_be_unset_however_the_resource_is_written() {
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: shown}, data: {keys: '{{ keys .Values.probe | sortAlpha }}'}}";
    let packages = chart(&[("shown.yaml", template)]);
    fs::write(packages.path().join("app/values.yaml"), "probe: {a: 1, b: 1, c: 1, d: 1}").unwrap();
    let test = serving(&packages).await;
    let shows = async |keys: &str| {
        test.until(&test.at("ConfigMap", "shown"), |map| map["data"]["keys"] == keys).await;
    };

    let spec = json!({"namespace": test.name, "source": {"path": "app"}, "values": {"probe": {"a": null}}, "unset": ["probe.b"]});
    let metadata = json!({"name": test.name, "labels": {"parrel.dev/shard": test.name}});
    let resource = json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "ClusterAddon", "metadata": metadata, "spec": spec});
    let addon = test.ref_of(&resource);
    test.send(Method::POST, &addon.collection, "application/json", &resource).await.unwrap();
    shows("[c d]").await;

    // Client-side apply sends a merge patch, in which a null removes itself.
    let patch = json!({"spec": {"values": {"probe": {"a": null}}, "unset": ["probe.c"]}});
    test.patch_as("kubectl-client-side-apply", &addon, patch).await;
    shows("[a b d]").await;

    submit_with(&test, json!({"values": {"probe": {"b": null}}, "unset": ["probe.d"]})).await;
    shows("[a c]").await;
}

#[tokio::test]
async fn a_custom_resource_keeps_only_the_nulls_that_its_schema_allows() {
    let test = Test::start().await;
    let fields = "text: {type: string}, maybe: {type: string, nullable: true}, open: {type: object, x-kubernetes-preserve-unknown-fields: true}";
    let nulls = widget("v1", "text: null, maybe: null, open: {a: null}");
    test.install(&(widget_crd(&["v1"], fields) + &nulls)).await;
    test.ready(&test.addon_with("b", &nulls.replace("name: w", "name: apart"), json!({})).await).await;
    for name in ["w", "apart"] {
        let at = Ref::new(&format!("{}.example.com/v1", test.name), "Widget", &test.name, name);
        assert_eq!(test.get(&at).await["spec"], json!({"maybe": null, "open": {"a": null}}));
    }
}
