//! Generated `ConfigMaps` and Secrets, and the hashes in their names.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use parrel_manifest::{Origin, yaml::Node};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Behavior;
use crate::{
    build::Place,
    error::{At, Result, fail},
    go_json,
    kustomization::Pairs,
    resource::Resource,
};

const BASE64_LINE: usize = 70;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DataSpec {
    pub name: String,
    pub namespace: String,
    behavior: String,
    literals: Vec<String>,
    files: Vec<String>,
    envs: Vec<String>,
    env: String,
    options: GeneratorOptions,
    #[serde(rename = "type")]
    secret_type: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct GeneratorOptions {
    labels: Pairs,
    annotations: Pairs,
    disable_name_suffix_hash: bool,
    immutable: bool,
}

type Data = BTreeMap<String, Vec<u8>>;

impl DataSpec {
    pub fn behavior(&self) -> Behavior {
        match self.behavior.as_str() {
            "merge" => Behavior::Merge,
            "replace" => Behavior::Replace,
            _ => Behavior::Create,
        }
    }

    /// `kind` is `ConfigMap` or `Secret`.
    pub fn generate(
        &self,
        kind: &str,
        common: &GeneratorOptions,
        place: &Place,
        origin: Origin,
    ) -> Result<Resource> {
        if self.name.is_empty() {
            return fail("name is missing");
        }
        let mut body = json!({"apiVersion": "v1", "kind": kind});
        if kind == "Secret" {
            body["type"] = if self.secret_type.is_empty() { "Opaque" } else { &self.secret_type }.into();
            body["data"] = json!({});
        }
        for (key, bytes) in self.data(place)? {
            let (map, text) = match String::from_utf8(bytes) {
                Ok(text) if kind != "Secret" => ("data", text),
                Ok(text) => ("data", encode(text.as_bytes())),
                Err(error) => {
                    (if kind == "Secret" { "data" } else { "binaryData" }, encode(error.as_bytes()))
                }
            };
            body[map][key] = text.into();
        }
        if self.options.immutable || common.immutable {
            body["immutable"] = true.into();
        }
        let mut resource = Resource::new(body.into(), origin);
        resource.set_metadata("name", &self.name);
        resource.set_metadata("namespace", &self.namespace);
        for options in [common, &self.options] {
            for (map, pairs) in [("labels", &options.labels), ("annotations", &options.annotations)] {
                for (key, value) in pairs {
                    resource.mark(map, key, value);
                }
            }
        }
        resource.needs_hash = !self.options.disable_name_suffix_hash && !common.disable_name_suffix_hash;
        Ok(resource)
    }

    fn data(&self, place: &Place) -> Result<Data> {
        let mut data = Data::new();
        let mut add = |key: &str, bytes: Vec<u8>| match data.insert(key.into(), bytes) {
            Some(_) => fail(format_args!("the key {key} is given twice")),
            None => Ok(()),
        };
        for file in self.envs.iter().chain([&self.env].into_iter().filter(|file| !file.is_empty())) {
            let (entry, bytes) = place.read(file)?;
            for line in parrel_manifest::read_text(&bytes).at(&entry)?.lines().map(str::trim_start) {
                let line = line.trim_start_matches('\u{FEFF}');
                let (key, value) = line.split_once('=').unwrap_or((line, ""));
                if !key.is_empty() && !key.starts_with('#') {
                    add(key, value.into()).at(&entry)?;
                }
            }
        }
        for (index, literal) in self.literals.iter().enumerate() {
            let Some((key, value)) = literal.split_once('=').filter(|(key, _)| !key.is_empty()) else {
                return fail(format_args!("literals[{index}] must be KEY=VALUE"));
            };
            let unquoted =
                ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
            add(key, unquoted.unwrap_or(value).into())?;
        }
        for (index, source) in self.files.iter().enumerate() {
            let (key, file) =
                source.split_once('=').unwrap_or((source.rsplit('/').next().unwrap_or(source), source));
            if key.is_empty() || file.is_empty() || file.contains('=') {
                return fail(format_args!("files[{index}] must be PATH or KEY=PATH"));
            }
            add(key, place.read(file)?.1)?;
        }
        Ok(data)
    }
}

/// What fills a line or more is broken into lines, which the hash then depends on.
fn encode(bytes: &[u8]) -> String {
    let text = STANDARD.encode(bytes);
    if text.len() < BASE64_LINE {
        return text;
    }
    (0..text.len())
        .step_by(BASE64_LINE)
        .flat_map(|at| [&text[at..text.len().min(at + BASE64_LINE)], "\n"])
        .collect()
}

/// Ten characters that follow from the content and cannot spell a word.
fn content_hash(body: &Node) -> String {
    let field = |name: &str| match &body[name] {
        map @ Node::Map(_) => Value::from(map.clone()),
        other => other.scalar().unwrap_or_default().into(),
    };
    let kind = body["kind"].text();
    let mut content = json!({"kind": kind, "name": "", "data": field("data")});
    let further = if kind == "Secret" { "stringData" } else { "binaryData" };
    if body[further].fields().is_some() {
        content[further] = field(further);
    }
    match kind {
        "Secret" => content["type"] = field("type"),
        "ConfigMap" => {}
        _ => content = body.clone().into(),
    }
    let hex = base16ct::lower::encode_string(&Sha256::digest(go_json::write(&content, false))[..5]);
    hex.chars().map(|digit| "013ae".find(digit).map_or(digit, |at| char::from(b"ghkmt"[at]))).collect()
}

pub fn add_hashes(resources: &mut [Resource]) {
    for resource in resources.iter_mut().filter(|resource| resource.needs_hash) {
        let name = format!("{}-{}", resource.name(), content_hash(&resource.body));
        resource.remember_id();
        resource.set_metadata("name", &name);
    }
}
