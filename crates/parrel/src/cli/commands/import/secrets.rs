//! Which of a release's values are secret. A doubtful one is, since that costs only some convenience.

use base64::{Engine, engine::general_purpose::STANDARD};
use parrel_helm::StoredRelease;
use parrel_manifest::read_objects;
use serde_json::{Map, Value};

/// A shorter text could be in a Secret by chance.
const SHORTEST: usize = 4;
/// A key that holds one of these names a secret, or a mapping of secrets.
const SECRET_WORDS: [&str; 9] =
    ["apikey", "cookie", "credential", "passphrase", "passwd", "password", "private", "secret", "token"];
const SECRET_ENDINGS: [&str; 6] = ["dsn", "key", "pass", "pw", "pwd", "salt"];
/// A key with one of these only says where a secret is.
const POINTER_ENDINGS: [&str; 8] =
    ["file", "keyref", "name", "namespace", "path", "secretref", "topologykey", "pullsecrets"];

/// Moves the secret values out of `values`, and returns them if there are any.
pub fn take(values: &mut Value, release: &StoredRelease) -> Option<Value> {
    let documents = [release.manifest.as_str()].into_iter().chain(release.hooks());
    let objects = documents.flat_map(|text| read_objects("", text.as_bytes()).unwrap_or_default());
    let mut stored = Vec::new();
    for secret in objects.filter(|object| object.is("", "Secret")) {
        for map in ["data", "stringData"].iter().filter_map(|field| secret.body()[field].as_object()) {
            let texts = map.values().filter_map(Value::as_str);
            let decoded =
                |text: &str| String::from_utf8_lossy(&STANDARD.decode(text).unwrap_or_default()).into_owned();
            stored.extend(texts.flat_map(|text| [text.to_owned(), decoded(text)]));
        }
    }
    split(values, false, &stored)
}

/// A list is moved whole, since a later file of values would replace it.
fn split(values: &mut Value, is_named: bool, stored: &[String]) -> Option<Value> {
    let mut secrets = Map::new();
    values.as_object_mut()?.retain(|key, value| {
        let is_named = names_a_secret(key, is_named);
        let taken = match value {
            Value::Object(_) => split(value, is_named, stored),
            _ => holds_a_secret(value, is_named, stored).then(|| value.take()),
        };
        let is_left = taken.is_none() || value.as_object().is_some_and(|rest| !rest.is_empty());
        secrets.extend(taken.map(|taken| (key.clone(), taken)));
        is_left
    });
    (!secrets.is_empty()).then(|| secrets.into())
}

fn names_a_secret(key: &str, is_within_one: bool) -> bool {
    let key = key.to_lowercase().replace(['-', '_'], "");
    let is_pointer =
        key.starts_with("existing") || POINTER_ENDINGS.iter().any(|ending| key.ends_with(ending));
    let is_secret = SECRET_WORDS.iter().any(|word| key.contains(word))
        || SECRET_ENDINGS.iter().any(|ending| key.ends_with(ending));
    !is_pointer && (is_secret || is_within_one)
}

fn holds_a_secret(value: &Value, is_named: bool, stored: &[String]) -> bool {
    let text = match value {
        Value::Null | Value::Bool(_) => return false,
        Value::Array(items) => return items.iter().any(|item| holds_a_secret(item, is_named, stored)),
        Value::Object(fields) => {
            // Such as a variable, whose name is one of its fields; or a toleration, whose `key` is no secret.
            let is_named = is_named || value["name"].as_str().is_some_and(|name| names_a_secret(name, false));
            let is_secret = |key: &str| key != "key" && key != "valueFrom" && names_a_secret(key, is_named);
            return fields.iter().any(|(key, field)| holds_a_secret(field, is_secret(key), stored));
        }
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
    };
    let is_stored = text.len() >= SHORTEST && stored.iter().any(|secret| secret.contains(text.trim()));
    !text.is_empty() && (is_named || is_stored || has_credentials(&text))
}

/// Whether a text has a private key, a URL with a password, or a line such as `password = x`.
fn has_credentials(text: &str) -> bool {
    let has_login = |rest: &str| {
        let authority = rest.split(['/', ' ', '\n']).next().unwrap_or_default();
        authority.split_once('@').is_some_and(|(login, _)| login.contains(':'))
    };
    let is_setting = |part: &str| {
        part.split_once([':', '=']).is_some_and(|(key, value)| {
            !value.trim().is_empty()
                && !key.contains('/')
                && names_a_secret(key.trim().trim_matches('"'), false)
        })
    };
    text.contains("PRIVATE KEY-----")
        || text.split("://").skip(1).any(has_login)
        || text.split(['\n', '&', '?', ';']).any(is_setting)
}

#[cfg(test)]
mod tests {
    use parrel_manifest::yaml;

    use super::*;

    #[test]
    fn secrets_are_told_by_their_key_their_form_or_where_the_chart_put_them() {
        let cases = [
            ("auth: {rootPassword: a}", true),
            ("auth: {pin_code: in-a-secret}", true),
            ("auth: {password: 1234}", true),
            ("secrets: {s3: {id: a}}", true),
            ("aws: {secretAccessKey: a}", true),
            ("url: 'postgres://user:a@host/db'", true),
            ("config: \"[db]\\npassword = a\"", true),
            ("env: [{name: A, value: a}, {name: DB_PASSWORD, value: b}]", true),
            ("args: ['--api-token=a']", true),
            ("url: 'postgres://host:5432/db'", false),
            ("image: 'example.com/sealed-secrets:1'", false),
            ("auth: {existingSecret: db, secretName: db, usePassword: true, password: ''}", false),
            ("env: [{name: DB_PASSWORD, valueFrom: {secretKeyRef: {name: db, key: a}}}]", false),
            ("tolerations: [{key: gpu}]", false),
        ];
        for (text, is_secret) in cases {
            let whole = yaml::from_str(text).unwrap();
            let mut rest = whole.clone();
            let taken = split(&mut rest, false, &["user:in-a-secret".into()]);
            let expected = if is_secret { (Some(whole), serde_json::json!({})) } else { (None, whole) };
            assert_eq!((taken, rest), expected, "{text}");
        }
    }
}
