//! Rewrites a manifest into the form that server-side apply handles well, without changing what it means.

use base64::{Engine, engine::general_purpose::STANDARD};
use parrel_manifest::{Object, items_mut, type_name};
use serde_json::{Map, Value};

use super::duplicates;
use crate::{api::builtin, digest::Digest, names};

/// What the server writes; a manifest has these when it was exported from a cluster.
const SERVER_METADATA: [&str; 8] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
];
/// Mappings of text, in which the server reads a null as an empty string.
const TEXT_MAPS: [&str; 5] = ["annotations", "binaryData", "data", "labels", "stringData"];

/// Returns warnings, or the field and cause that make the object unusable.
pub fn normalize(object: &mut Object) -> Result<Vec<String>, String> {
    let mut warnings = Vec::new();
    object.remove(&["status"]);
    for field in SERVER_METADATA {
        object.remove(&["metadata", field]);
    }
    for annotation in [names::LAST_APPLIED, names::OWNER, names::CONTENT] {
        object.remove(&["metadata", "annotations", annotation]);
    }
    object.remove(&["metadata", "labels", names::OWNER]);
    if object.remove(&["metadata", "ownerReferences"]).is_some_and(|owners| owners.get(0).is_some()) {
        warnings
            .push("metadata.ownerReferences is left out, so that garbage collection cannot remove it".into());
    }

    if object.is("apiextensions.k8s.io", "CustomResourceDefinition") || !builtin::is_builtin(object.group()) {
        // In these a null can be a value.
        drop_nulls(&mut object.body_mut()["metadata"]);
    } else {
        drop_nulls(object.body_mut());
        duplicates::merge(object.body_mut(), &mut warnings);
    }
    drop_empty_ca_bundles(object);
    match (object.group(), object.kind()) {
        ("", "Secret") => fold_string_data(object)?,
        ("", "Service") => drop_unassigned_addresses(object),
        ("rbac.authorization.k8s.io", "ClusterRole") if object.body()["aggregationRule"].is_object() => {
            object.remove(&["rules"]);
        }
        _ => {}
    }
    if object.name().is_empty() {
        name_by_content(object);
    }
    Ok(warnings)
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            for (name, field) in fields {
                match field {
                    Value::Object(texts) if TEXT_MAPS.contains(&name.as_str()) => {
                        texts.values_mut().filter(|text| text.is_null()).for_each(|text| *text = "".into());
                    }
                    other => drop_nulls(other),
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// An empty bundle is a place for an injector to fill, not a value to restore.
fn drop_empty_ca_bundles(object: &mut Object) {
    let drop_from = |holder: Option<&mut Value>| {
        if let Some(Value::Object(holder)) = holder {
            // "Cg==" is a lone newline, the placeholder that kubebuilder projects use.
            holder.retain(|name, value| name != "caBundle" || !matches!(value.as_str(), Some("" | "Cg==")));
        }
    };
    match object.group() {
        "admissionregistration.k8s.io" => {
            for webhook in items_mut(object.body_mut(), "/webhooks") {
                drop_from(webhook.get_mut("clientConfig"));
            }
        }
        "apiextensions.k8s.io" => {
            drop_from(object.body_mut().pointer_mut("/spec/conversion/webhook/clientConfig"));
        }
        "apiregistration.k8s.io" => drop_from(object.body_mut().get_mut("spec")),
        _ => {}
    }
}

/// `stringData` is never stored, so its keys could be neither repaired nor removed. The checks are made here
/// because the server's own would quote the values.
fn fold_string_data(secret: &mut Object) -> Result<(), String> {
    let mut data = Map::new();
    for field in ["data", "stringData"] {
        let entries = match secret.remove(&[field]) {
            None => continue,
            Some(Value::Object(entries)) => entries,
            Some(other) => return Err(format!("{field} must be a mapping, not {}", type_name(&other))),
        };
        for (key, value) in entries {
            let Value::String(text) = value else {
                return Err(format!(
                    "{field}.{key} must be a string (put it in quotes), not {}",
                    type_name(&value)
                ));
            };
            let bytes = match field {
                "data" => decode(&text)
                    .ok_or_else(|| format!("data.{key} is not base64; use stringData for text"))?,
                _ => text.into_bytes(),
            };
            data.insert(key, STANDARD.encode(bytes).into());
        }
    }
    if !data.is_empty() {
        secret.set(&["data"], Value::Object(data));
    }
    Ok(())
}

/// As Go decodes it: line breaks are skipped, and stray bits at the end are allowed.
fn decode(text: &str) -> Option<Vec<u8>> {
    use base64::engine::{GeneralPurpose, general_purpose::PAD};
    let lenient = GeneralPurpose::new(&base64::alphabet::STANDARD, PAD.with_decode_allow_trailing_bits(true));
    lenient.decode(text.replace(['\r', '\n'], "")).ok()
}

fn drop_unassigned_addresses(service: &mut Object) {
    if service.body()["spec"]["clusterIP"] == "" {
        service.remove(&["spec", "clusterIP"]);
    }
    for port in items_mut(service.body_mut(), "/spec/ports").iter_mut().filter_map(Value::as_object_mut) {
        port.retain(|name, value| name != "nodePort" || *value != 0);
    }
}

/// Gives an object with only a `generateName` a name that stays the same until its content changes.
fn name_by_content(object: &mut Object) {
    const LONGEST_PREFIX: usize = 63 - 8;
    let suffix = Digest::<4>::of(object.body());
    let prefix = object.remove(&["metadata", "generateName"]).unwrap_or_default();
    let prefix = prefix.as_str().unwrap_or_default();
    object.set_name(&format!("{}{suffix}", &prefix[..prefix.floor_char_boundary(LONGEST_PREFIX)]));
}

#[cfg(test)]
mod tests {
    use parrel_manifest::yaml;
    use serde_json::json;

    use super::*;

    fn normalized(api_version: &str, kind: &str, rest: &str) -> Result<(Value, Vec<String>), String> {
        let text = format!("apiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: a}}\n{rest}");
        let mut object = Object::new(yaml::from_str(&text).unwrap()).unwrap();
        normalize(&mut object).map(|warnings| (object.into_body(), warnings))
    }

    #[test]
    fn string_data_is_folded_over_data() {
        let (body, _) =
            normalized("v1", "Secret", "data: {a: YQ==, b: \"Yg\\n==\"}\nstringData: {a: z, c: }").unwrap();
        assert_eq!(body["data"], json!({"a": "eg==", "b": "Yg==", "c": ""}));
        assert_eq!(body.get("stringData"), None);
    }

    #[test]
    fn a_wrong_secret_names_the_key_and_not_the_value() {
        assert_eq!(
            normalized("v1", "Secret", "stringData: {pin: 123456}").unwrap_err(),
            "stringData.pin must be a string (put it in quotes), not a number"
        );
        assert_eq!(
            normalized("v1", "Secret", "data: {key: hunter2!}").unwrap_err(),
            "data.key is not base64; use stringData for text"
        );
    }

    #[test]
    fn the_later_variable_wins() {
        let spec =
            "spec: {containers: [{name: c, env: [{name: A, value: '1'}, {name: B}, {name: A, value: '2'}]}]}";
        let (body, warnings) = normalized("v1", "Pod", spec).unwrap();
        assert_eq!(body["spec"]["containers"][0]["env"], json!([{"name": "B"}, {"name": "A", "value": "2"}]));
        assert_eq!(warnings, ["container c sets the variable A twice; the later one counts"]);
    }

    #[test]
    fn a_null_is_kept_only_where_it_can_be_a_value() {
        let spec = "spec: {clusterIP: '', type: null, ports: [{port: 1, nodePort: 0}]}\nstatus: {}";
        let (service, _) = normalized("v1", "Service", spec).unwrap();
        assert_eq!((&service["spec"], service.get("status")), (&json!({"ports": [{"port": 1}]}), None));
        let (custom, _) = normalized("example.com/v1", "App", "spec: {values: {probe: null}}").unwrap();
        assert_eq!(custom["spec"], json!({"values": {"probe": null}}));
    }

    #[test]
    fn a_generated_name_follows_the_content_and_fits_a_label() {
        let name = |prefix: &str, image: &str| {
            let body = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"generateName": prefix}, "spec": image});
            let mut job = Object::new(body).unwrap();
            normalize(&mut job).unwrap();
            job.name().to_owned()
        };
        assert!(name("migrate-", "a").starts_with("migrate-"));
        assert_eq!(name("migrate-", "a"), name("migrate-", "a"));
        assert_ne!(name("migrate-", "a"), name("migrate-", "b"));
        assert_eq!(name(&"m".repeat(70), "a").len(), 63);
    }
}
