//! Small manifests. Each ends its document, so they can be joined with `+` or `concat`.

use serde_json::{Value, json};

pub fn config_map(name: &str, value: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{key: '{value}'}}}}\n---\n"
    )
}

/// `spec` is more fields of its spec, each followed by a comma.
pub fn deployment(name: &str, image: &str, spec: &str) -> String {
    format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: {name}}}, spec: {{{spec} selector: {{matchLabels: {{app: {name}}}}},
          template: {{metadata: {{labels: {{app: {name}}}}}, spec: {{containers: [{{name: app, image: '{image}'}}]}}}}}}}}\n---\n"
    )
}

pub fn service(name: &str, spec: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: Service, metadata: {{name: {name}}},
          spec: {{{spec} selector: {{app: {name}}}, ports: [{{name: http, port: 80}}]}}}}\n---\n"
    )
}

pub fn job(name: &str, image: &str, spec: &str) -> String {
    format!(
        "{{apiVersion: batch/v1, kind: Job, metadata: {{name: {name}}}, spec: {{{spec} backoffLimit: 0,
          template: {{spec: {{restartPolicy: Never, containers: [{{name: app, image: '{image}'}}]}}}}}}}}\n---\n"
    )
}

pub const CLAIM: &str = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}\n---\n";

/// The CRD of `Widget` in the group `$NS.example.com`. `fields` are the properties of its spec.
pub fn widget_crd(versions: &[&str], fields: &str) -> String {
    let version = |name: &&str| {
        let schema =
            format!("{{type: object, properties: {{spec: {{type: object, properties: {{{fields}}}}}}}}}");
        format!(
            "{{name: {name}, served: true, storage: {}, schema: {{openAPIV3Schema: {schema}}}}}",
            *name == versions[0]
        )
    };
    format!(
        "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: widgets.$NS.example.com}},
          spec: {{group: $NS.example.com, scope: Namespaced, names: {{kind: Widget, plural: widgets}}, versions: [{}]}}}}\n---\n",
        versions.iter().map(version).collect::<Vec<_>>().join(", ")
    )
}

pub fn widget(version: &str, spec: &str) -> String {
    format!(
        "{{apiVersion: $NS.example.com/{version}, kind: Widget, metadata: {{name: w}}, spec: {{{spec}}}}}\n---\n"
    )
}

pub fn podinfo(namespace: &str, name: &str, spec: Value) -> Value {
    let mut resource = json!({
        "apiVersion": "podinfo.podinfo.com/v1alpha1",
        "kind": "MyAppResource",
        "metadata": {"name": name, "namespace": namespace},
    });
    resource["spec"] = spec;
    resource
}

/// The chart `c`, with one template.
pub fn chart_archive(version: &str, template: &str) -> Vec<u8> {
    let metadata = format!("{{apiVersion: v2, name: c, version: {version}}}");
    let values = "defaults: {gone: 1, kept: 1}";
    archive(&[("c/Chart.yaml", &metadata), ("c/values.yaml", values), ("c/templates/all.yaml", template)])
}

pub fn archive(files: &[(&str, &str)]) -> Vec<u8> {
    let mut builder =
        tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (path, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        builder.append_data(&mut header, path, text.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap().finish().unwrap()
}

pub fn hook(manifest: &str, events: &str, weight: i32, deletion: &str) -> String {
    let mut object = crate::harness::objects(manifest).remove(0);
    object["metadata"]["annotations"] =
        json!({"helm.sh/hook": events, "helm.sh/hook-weight": weight.to_string()});
    if !deletion.is_empty() {
        object["metadata"]["annotations"]["helm.sh/hook-delete-policy"] = deletion.into();
    }
    format!("{}---\n", parrel_manifest::yaml::to_string(&object))
}

pub fn job_hook(name: &str, events: &str, weight: i32, deletion: &str) -> String {
    hook(&job(name, name, ""), events, weight, deletion)
}
