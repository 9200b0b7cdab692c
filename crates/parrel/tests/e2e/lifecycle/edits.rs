//! The values of a chart's life: those that it installs with, one of them changed, and more replicas.

use std::path::Path;

use flate2::read::GzDecoder;
use parrel_helm::{Chart, NoCluster, Release, Values};
use parrel_manifest::{field_mut, yaml};
use serde_json::{Value, json};

use crate::harness::read;

const MARK: &str = "changed-by-the-test";

pub struct Edits {
    pub base: Value,
    /// Nothing if no value was found that reaches an object.
    pub changed: Option<Value>,
    pub scaled: Option<Value>,
}

impl Edits {
    pub fn of(archive: &Path) -> Self {
        let (chart, base) = (Chart::from_path(archive).unwrap(), base_values(archive));
        let render = |values: &Value| {
            let (release, cluster) =
                (Release::new("rel", "ns"), &mut NoCluster::new(Some("v1.34.0"), Vec::new()));
            let rendered = chart.render(&release, &Values::from_json(values.clone()), cluster).ok()?;
            Some(rendered.manifests.into_iter().map(|manifest| manifest.text).collect::<Vec<_>>().join("\n"))
        };
        let mut all = Values::from_json(defaults(archive));
        all.merge(Values::from_json(base.clone()));
        let mut fields = Vec::new();
        collect(&all.into_json(), &[], &mut fields);

        let with = |values: &Value, path: &[String], value: Value| {
            let mut values = values.clone();
            *field_mut(&mut values, &path.iter().map(String::as_str).collect::<Vec<_>>()) = value;
            values
        };
        // One that leaves the Pod templates alone comes first, since it shows best which Pods restart unasked.
        let mut marks: Vec<_> =
            fields.iter().filter(|(_, value)| *value == json!({}) || value.is_null()).collect();
        marks.retain(|(path, _)| path.join(".").to_lowercase().ends_with("annotations"));
        marks.sort_by_key(|(path, _)| (!path.join(".").to_lowercase().contains("service"), path.len()));
        let marked =
            marks.iter().take(20).map(|(path, _)| with(&base, path, json!({"example.com/mark": MARK})));
        let renamed = fields.iter().filter(|(path, _)| path.ends_with(&["tag".into()]));
        let mut candidates = marked.chain(renamed.take(5).map(|(path, _)| with(&base, path, MARK.into())));
        let changed = candidates.find(|values| render(values).is_some_and(|text| text.contains(MARK)));

        let before = changed.as_ref().unwrap_or(&base);
        let counts = |values: &Value| {
            let text = render(values)?;
            Some(
                text.lines()
                    .filter(|line| line.starts_with("  replicas:"))
                    .map(String::from)
                    .collect::<Vec<_>>(),
            )
        };
        let is_count =
            |path: &[String]| path.last().is_some_and(|key| key == "replicas" || key == "replicaCount");
        let more = fields.iter().filter(|(path, _)| is_count(path)).filter_map(|(path, value)| {
            Some(with(before, path, (value.as_f64().filter(|count| *count > 0.0)? + 1.0).into()))
        });
        let now = counts(before);
        let scaled = more.take(20).find(|values| counts(values).is_some_and(|counts| Some(counts) != now));
        Self { base, changed, scaled }
    }
}

/// None, unless the chart needs some. Then they are the first of its author's that helm renders.
fn base_values(archive: &Path) -> Value {
    let (corpus, name) = (archive.parent().unwrap(), archive.file_name().unwrap().to_str().unwrap());
    let cases = read(corpus.join("cases.tsv"));
    let files: Vec<_> =
        cases.lines().filter_map(|line| line.strip_prefix(name)?.split('\t').nth(1)).collect();
    match files.first().filter(|_| !files.contains(&"-")) {
        Some(file) => yaml::from_str(&read(corpus.join(file))).unwrap(),
        None => json!({}),
    }
}

fn defaults(archive: &Path) -> Value {
    let mut files = tar::Archive::new(GzDecoder::new(std::fs::File::open(archive).unwrap()));
    let is_own = |path: &Path| path.components().count() == 2 && path.ends_with("values.yaml");
    let file = files.entries().unwrap().map(Result::unwrap).find(|file| is_own(&file.path().unwrap()));
    let mut values = Values::default();
    let text = file.map(|file| std::io::read_to_string(file).unwrap()).unwrap_or_default();
    values.merge_file("values.yaml", text.as_bytes()).unwrap();
    values.into_json()
}

/// Each value with its path, the shallowest of a mapping first.
fn collect(values: &Value, path: &[String], fields: &mut Vec<(Vec<String>, Value)>) {
    let below = |key: &String| [path, std::slice::from_ref(key)].concat();
    let entries = || values.as_object().into_iter().flatten();
    fields.extend(entries().map(|(key, value)| (below(key), value.clone())));
    entries().for_each(|(key, value)| collect(value, &below(key), fields));
}
