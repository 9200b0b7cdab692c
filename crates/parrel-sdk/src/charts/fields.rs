//! An object as a flat list of fields, each with a name that stays the same when others come and go.

use std::collections::{BTreeMap, HashMap};

use base64::{Engine, engine::general_purpose::STANDARD};
use parrel_manifest::{Object, ObjectId};
use serde_json::Value;

use super::{Output, digest};

/// A variable with one of these in its name is there to make Pods restart.
const RESTART_WORDS: [&str; 8] =
    ["DEPLOY", "NONCE", "RECREATE", "REDEPLOY", "RELOAD", "RESTART", "ROLL", "ROLLME"];
const SECRET_WORDS: [&str; 5] = ["KEY", "PASS", "PASSWORD", "SECRET", "TOKEN"];

/// One string, number or boolean of an object. A Secret's `stringData` appears as the `data` that it becomes.
pub struct Leaf {
    pointer: String,
    pub text: String,
}

/// By path: a JSON pointer in which a list item that has a name goes by that.
pub type Leaves = BTreeMap<String, Leaf>;

pub fn leaves(object: &Value) -> Leaves {
    let mut leaves = Leaves::new();
    collect(object, "", "", &mut leaves);
    if object["kind"] == "Secret" {
        let plain: Vec<_> = leaves.extract_if(.., |path, _| path.starts_with("/stringData/")).collect();
        for (path, Leaf { pointer, text }) in plain {
            leaves.insert(
                path.replacen("/stringData/", "/data/", 1),
                Leaf { pointer, text: STANDARD.encode(text) },
            );
        }
    }
    leaves
}

fn collect(value: &Value, path: &str, pointer: &str, leaves: &mut Leaves) {
    parrel_memory::check();
    let escaped = |key: &str| key.replace('~', "~0").replace('/', "~1");
    let text = match value {
        Value::Null => return,
        Value::Object(fields) => {
            for (key, field) in fields.iter().map(|(key, field)| (escaped(key), field)) {
                collect(field, &format!("{path}/{key}"), &format!("{pointer}/{key}"), leaves);
            }
            return;
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                let step =
                    item["name"].as_str().map_or_else(|| index.to_string(), |it| format!("={}", escaped(it)));
                collect(item, &format!("{path}/{step}"), &format!("{pointer}/{index}"), leaves);
            }
            return;
        }
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    leaves.insert(path.into(), Leaf { pointer: pointer.into(), text });
}

/// Gives a field another text, and leaves its type as it is.
pub fn set_text(object: &mut Object, path: &str, text: &str) {
    let Some(Leaf { pointer, .. }) = leaves(object.body()).remove(path) else { return };
    let text = if pointer.starts_with("/stringData/") { decoded(text) } else { Some(text.into()) };
    if let (Some(field), Some(text)) = (object.body_mut().pointer_mut(&pointer), text) {
        let number =
            serde_json::from_str(&text).ok().filter(|it: &Value| it.is_number() && field.is_number());
        *field = number.unwrap_or_else(|| text.into());
    }
}

pub fn decoded(text: &str) -> Option<String> {
    String::from_utf8(STANDARD.decode(text).ok()?).ok().filter(|text| !text.is_empty())
}

/// The text, and what it is in base64 for, as far down as that is text too. Some charts encode twice.
pub fn layers(text: &str) -> Vec<String> {
    std::iter::successors(Some(text.to_owned()), |text| decoded(text)).take(4).collect()
}

/// A Secret's values, as text.
pub fn secret_texts(secret: &Value) -> Vec<String> {
    let values = |field: &str| {
        secret[field].as_object().into_iter().flat_map(|it| it.values()).filter_map(Value::as_str)
    };
    let decoded = values("data")
        .map(|value| String::from_utf8_lossy(&STANDARD.decode(value).unwrap_or_default()).into());
    decoded.chain(values("stringData").map(String::from)).collect()
}

/// What a random value in a field is there for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Something may come to depend on it, as on a password.
    Value,
    /// As `Value`, but in a container, where a short one is only there to make Pods restart.
    Container,
    /// It is there to make Pods restart.
    Restart,
    /// It makes the object another one.
    Name,
}

impl Purpose {
    fn of(path: &str) -> Self {
        let steps: Vec<_> = path.split('/').skip(1).collect();
        let is_restart_variable = |name: &str| {
            let name = name.to_uppercase();
            let has = |words: &[&str]| name.split(['=', '_', '-', '.']).any(|word| words.contains(&word));
            has(&RESTART_WORDS) && !has(&SECRET_WORDS)
        };
        match steps[..] {
            ["metadata", "name" | "generateName"] => Self::Name,
            ["metadata", ..] => Self::Value,
            _ if steps.contains(&"volumeClaimTemplates") => Self::Value,
            [.., "metadata" | "podMetadata", "annotations" | "labels", _]
            | [.., "podAnnotations" | "podLabels", _] => Self::Restart,
            [.., "env", name, "value"] if is_restart_variable(name) => Self::Restart,
            _ if steps.iter().any(|step| matches!(*step, "containers" | "initContainers")) => Self::Container,
            _ => Self::Value,
        }
    }

    pub fn is_lasting(self) -> bool {
        matches!(self, Self::Value | Self::Container)
    }
}

/// A field of one of a render's objects.
#[derive(Clone)]
pub struct Field {
    /// The digest of `object` and `path`.
    pub id: String,
    pub object: ObjectId,
    pub api_version: String,
    pub path: String,
    pub purpose: Purpose,
    pub text: String,
    /// Its text in the render that this one was compared with, if it is there.
    pub other: Option<String>,
}

pub fn field_id(object: &ObjectId, path: &str) -> String {
    digest(&(object, path))
}

/// The fields of `ours` that `other` lacks, or gives another text. An object that `other` lacks is left out.
pub fn differing(ours: &Output, other: &Output) -> Vec<Field> {
    let mut twins: HashMap<_, _> = other.with_hooks().map(|object| (object.id(), object)).collect();
    let pairs: Vec<_> = ours.with_hooks().map(|object| (object, twins.get(&object.id()).copied())).collect();
    for (object, _) in &pairs {
        twins.remove(&object.id());
    }
    // An object whose name is random is paired by its place among the others of its kind.
    let mut renamed: Vec<_> = other.with_hooks().filter(|object| twins.contains_key(&object.id())).collect();
    let mut fields = Vec::new();
    for (object, twin) in pairs {
        let next_renamed = || Some(renamed.remove(renamed.iter().position(|it| it.kind() == object.kind())?));
        let Some(twin) = twin.or_else(next_renamed).filter(|twin| !twin.is_like(object)) else {
            continue;
        };
        let (id, mut others) = (object.id(), leaves(twin.body()));
        for (path, Leaf { text, .. }) in leaves(object.body()) {
            let other = others.remove(&path).map(|leaf| leaf.text);
            if other.as_ref() != Some(&text) {
                let (purpose, api_version) = (Purpose::of(&path), object.api_version().into());
                fields.push(Field {
                    id: field_id(&id, &path),
                    object: id.clone(),
                    api_version,
                    path,
                    purpose,
                    text,
                    other,
                });
            }
        }
    }
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fields_place_says_what_a_random_value_is_for() {
        let container = "/spec/template/spec/containers/=app";
        let cases = [
            ("/data/password".into(), Purpose::Value),
            ("/metadata/annotations/id".into(), Purpose::Value),
            ("/metadata/name".into(), Purpose::Name),
            ("/spec/template/metadata/annotations/rollme".into(), Purpose::Restart),
            ("/spec/jobTemplate/spec/template/metadata/labels/at".into(), Purpose::Restart),
            ("/spec/podAnnotations/rollme".into(), Purpose::Restart),
            ("/spec/volumeClaimTemplates/0/metadata/labels/id".into(), Purpose::Value),
            (format!("{container}/env/=FORCE_RESTART/value"), Purpose::Restart),
            (format!("{container}/env/=DEPLOY_TOKEN/value"), Purpose::Container),
            (format!("{container}/env/=CONTROLLER_ID/value"), Purpose::Container),
        ];
        for (path, purpose) in cases {
            assert_eq!(Purpose::of(&path), purpose, "{path}");
        }
    }
}
