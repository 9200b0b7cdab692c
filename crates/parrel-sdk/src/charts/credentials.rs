//! Which of a chart's Secrets must outlive an uninstall, because nothing could make them again.

use parrel_engine::HookDeletion;
use parrel_manifest::{Object, ObjectId};
use serde_json::Value;

use super::{
    Output,
    fields::{Field, secret_texts},
};

/// Fields by which any object asks for a volume, or mounts one that exists.
const VOLUME_FIELDS: [&str; 3] = ["persistentVolumeClaim", "volumeClaimTemplate", "volumeClaimTemplates"];
/// Those by which a custom resource asks its operator for one.
const CUSTOM_VOLUME_FIELDS: [&str; 6] =
    ["persistence", "pvcTemplate", "storage", "storageClass", "storageClassName", "volumeSpec"];

pub fn uses_volumes<'a>(mut objects: impl Iterator<Item = &'a Object>) -> bool {
    objects.any(|object| {
        let is_custom = object.group().contains('.') && !object.group().ends_with(".k8s.io");
        let names =
            |key: &str| VOLUME_FIELDS.contains(&key) || (is_custom && CUSTOM_VOLUME_FIELDS.contains(&key));
        object.is("", "PersistentVolumeClaim")
            || (object.kind() != "CustomResourceDefinition" && has_field(&object.body()["spec"], &names))
    })
}

fn has_field(value: &Value, names: &dyn Fn(&str) -> bool) -> bool {
    let is_set =
        |field: &Value| !matches!(field, Value::Null) && field.as_array().is_none_or(|it| !it.is_empty());
    match value {
        Value::Object(fields) => {
            fields.iter().any(|(key, it)| (names(key) && is_set(it)) || has_field(it, names))
        }
        Value::Array(items) => items.iter().any(|item| has_field(item, names)),
        _ => false,
    }
}

/// The Secrets that stay if they hold something generated.
pub fn candidates(output: &Output) -> impl Iterator<Item = &Object> {
    let has_volumes = uses_volumes(output.with_hooks());
    // Certificates open no volume, and are made again together.
    let opens_volumes = move |secret: &&Object| {
        let texts = secret_texts(secret.body());
        let is_certificate = texts.iter().all(|text| text.starts_with("-----BEGIN "))
            && texts.iter().any(|text| text.starts_with("-----BEGIN CERTIFICATE"));
        has_volumes && !is_certificate
    };
    // Helm leaves a hook's object too, and charts choose a hook for a Secret in order to have it kept.
    let hooks = output.hooks.iter().filter(|hook| !hook.deletion.contains(&HookDeletion::Succeeded));
    output
        .objects
        .iter()
        .filter(opens_volumes)
        .chain(hooks.map(|hook| &hook.object))
        .filter(|it| it.is("", "Secret"))
}

pub fn to_keep(output: &Output, generated: &[Field]) -> Vec<ObjectId> {
    let holds =
        |id: &ObjectId| generated.iter().any(|field| field.object == *id && field.path.starts_with("/data/"));
    candidates(output).map(Object::id).filter(holds).collect()
}
