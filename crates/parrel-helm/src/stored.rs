//! One revision of a release, as Helm stores it in a Secret or a `ConfigMap`.

use std::io::Read;

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::read::GzDecoder;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::{Chart, Values};

const LARGEST: u64 = 64 << 20;

/// One revision of a release that Helm installed. It has no `Debug`, since it holds secrets.
#[derive(Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct StoredRelease {
    /// Where its objects are. The record itself may be elsewhere.
    pub namespace: String,
    /// The revision's number.
    pub version: u32,
    /// The values that its user gave.
    pub config: Json,
    /// Its objects as YAML, without its hooks.
    pub manifest: String,
    hooks: Option<Vec<Hook>>,
    info: Info,
    chart: StoredChart,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Hook {
    manifest: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Info {
    description: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredChart {
    metadata: Json,
    templates: Option<Vec<File>>,
    files: Option<Vec<File>>,
    values: Json,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct File {
    name: String,
    data: Option<String>,
}

impl StoredRelease {
    /// Reads the Secret or the `ConfigMap` that holds a revision.
    pub fn read(holder: &Json) -> Option<Self> {
        let mut packed = STANDARD.decode(holder["data"]["release"].as_str()?).ok()?;
        if holder["type"].is_string() {
            packed = STANDARD.decode(packed).ok()?;
        }
        let mut json = Vec::new();
        GzDecoder::new(&packed[..]).take(LARGEST).read_to_end(&mut json).ok()?;
        parrel_memory::expect_json(&json);
        serde_json::from_slice(&json).ok()
    }

    /// The name and the version of its chart.
    pub fn chart(&self) -> [&str; 2] {
        ["name", "version"].map(|key| self.chart.metadata[key].as_str().unwrap_or_default())
    }

    /// The YAML of each hook.
    pub fn hooks(&self) -> impl Iterator<Item = &str> {
        self.hooks.iter().flatten().map(|hook| hook.manifest.as_str())
    }

    /// Whether it was rendered as an install. A release that is installed again keeps counting.
    pub fn is_install(&self) -> bool {
        self.version <= 1 || self.info.description == "Install complete"
    }

    /// For a rollback, the revision whose objects it has.
    pub fn restores(&self) -> Option<u32> {
        self.info.description.strip_prefix("Rollback to ")?.parse().ok()
    }

    /// Whether it was made from this chart and these values. Helm stores no subchart, so those are not compared.
    pub fn is_of(&self, chart: &Chart, values: &Values) -> bool {
        let stored = || self.chart.templates.iter().chain(&self.chart.files).flatten();
        let is_same = |path: &str, text: &[u8]| {
            let file = stored().find(|file| file.name == path)?;
            Some(STANDARD.decode(file.data.as_deref().unwrap_or_default()).is_ok_and(|data| data == text))
        };
        let defaults = Json::Object(Values::from_json(self.chart.values.clone()).0);
        self.chart() == [chart.name(), chart.version()]
            && Values::from_json(self.config.clone()) == *values
            && self.chart.templates.iter().flatten().count() == chart.templates.len()
            && chart.templates.iter().all(|it| is_same(&it.path, &it.text) == Some(true))
            && chart.files.iter().all(|(path, text)| is_same(path, text) != Some(false))
            && is_within(&chart.values.clone().into(), &defaults)
    }

    /// The JSON pointers of the values that were integers. The record does not say, but a large one prints as
    /// `1000000` where a float prints as `1e+06`.
    pub fn integers(&self) -> Vec<String> {
        let mut found = Vec::new();
        self.find_integers(&self.config, "", &mut found);
        found
    }

    fn find_integers(&self, value: &Json, pointer: &str, found: &mut Vec<String>) {
        match value {
            Json::Object(fields) => fields.iter().for_each(|(key, field)| {
                let token = key.replace('~', "~0").replace('/', "~1");
                self.find_integers(field, &format!("{pointer}/{token}"), found);
            }),
            Json::Array(items) => items.iter().enumerate().for_each(|(index, item)| {
                self.find_integers(item, &format!("{pointer}/{index}"), found);
            }),
            _ => {
                let large = value.as_i64().filter(|number| number.unsigned_abs() >= 1_000_000);
                let is_integer = large.is_some_and(|number| {
                    let as_float = format!("{number:e}");
                    let (digits, exponent) = as_float.split_once('e').unwrap_or_default();
                    self.manifest.contains(&number.to_string())
                        && !self.manifest.contains(&format!("{digits}e+{exponent:0>2}"))
                });
                found.extend(is_integer.then(|| pointer.into()));
            }
        }
    }
}

/// Helm stores a chart's defaults with those of its subcharts merged in, and without some of the nulls.
fn is_within(ours: &Json, stored: &Json) -> bool {
    match ours {
        Json::Object(fields) => fields.iter().all(|(key, field)| is_within(field, &stored[key])),
        _ => ours.is_null() || ours == stored,
    }
}
